//! What our logs keep in the four bytes of an event or a message that MPE leaves unused.

use crate::ByteOrder;

/// A receive that passes over so many sends has none.
pub(super) const NO_SEND: i32 = (1 << 24) - 1;

/// The meaning of a file's padding, which the constant `TRACE_PADDING_VERSION` declares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Convention {
    /// It is junk.
    #[default]
    Unused,
    /// Version 1: that of a receive counts the sends that it passes over, in this byte order.
    Overtakes(ByteOrder),
    /// Version 2: it is a [`Padding`].
    Full,
}

/// Padding of version 2. It is little-endian in every file, since MPE's tools do not swap it.
///
/// It holds a value: the number of a call site at the start of a state or in an instant, the sends
/// that are passed over in a receive, and in a send 1 if no message left. Or it holds a request,
/// which a send starts and any other record completes, and a value of 16 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Padding(pub u32);

impl Padding {
    pub const HAS_REQUEST: u32 = 1 << 31;

    #[inline(always)]
    pub fn of(value: u32) -> Self {
        Self(value.min(Self::HAS_REQUEST - 1))
    }

    /// The same with a request, if both fit and the value has room to grow.
    #[inline(always)]
    pub fn with_request(self, request: u32) -> Option<Self> {
        ((request | self.0) < 1 << 15).then_some(Self(Self::HAS_REQUEST | request << 16 | self.0))
    }

    #[inline(always)]
    pub fn request(self) -> Option<u32> {
        (self.0 & Self::HAS_REQUEST != 0).then_some(self.0 >> 16 & 0x7fff)
    }

    #[inline(always)]
    pub fn value(self) -> u32 {
        self.0 & self.largest_value()
    }

    /// Raises the value of the padding that `bytes` start with, by as much of `by` as fits.
    pub fn raise(bytes: &mut [u8], by: u32) {
        if let Some(bytes) = bytes.first_chunk_mut() {
            let padding = Self(u32::from_le_bytes(*bytes));
            *bytes = (padding.0 + by.min(padding.largest_value() - padding.value())).to_le_bytes();
        }
    }

    #[inline(always)]
    fn largest_value(self) -> u32 {
        if self.request().is_some() { 0xffff } else { Self::HAS_REQUEST - 1 }
    }
}
