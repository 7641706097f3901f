//! What our logs keep in the four bytes of an event or a message that MPE leaves unused.

use crate::ByteOrder;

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
/// It holds a value: the number of a call site at the start of a state or in an instant, and the
/// sends that are passed over in a receive. Or it holds a request, which a send starts and any
/// other record completes, and a value of 16 bits.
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

    /// The same with a value that is one higher, if that fits.
    #[cfg(feature = "mmap")]
    pub fn incremented(self) -> Self {
        Self(self.0 + u32::from(self.value() < self.largest_value()))
    }

    #[inline(always)]
    fn largest_value(self) -> u32 {
        if self.request().is_some() { 0xffff } else { Self::HAS_REQUEST - 1 }
    }
}
