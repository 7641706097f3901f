//! Numbers and fixed-width strings as the binary formats store them.

use byteorder::{BE, ByteOrder as _, LE};

use crate::Time;

/// The order of the bytes in a file's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ByteOrder {
    /// Least significant first.
    Little,
    /// Most significant first.
    Big,
}

impl ByteOrder {
    /// This machine's order.
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };

    /// Calls `work` with this order. Inlined, it gets a copy of its own for the native order, which
    /// need not test the order for each field.
    #[inline(always)]
    pub(crate) fn specialise<T>(self, work: impl FnOnce(Self) -> T) -> T {
        // Without `black_box` the compiler would join the two calls again.
        if self == Self::NATIVE { work(Self::NATIVE) } else { work(std::hint::black_box(self)) }
    }
}

/// The fields of a record whose length has been checked, read by offset.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Fields<'a> {
    pub bytes: &'a [u8],
    pub order: ByteOrder,
}

impl<'a> Fields<'a> {
    #[inline(always)]
    pub fn i32(self, at: usize) -> i32 {
        match self.order {
            ByteOrder::Little => LE::read_i32(&self.bytes[at..at + 4]),
            ByteOrder::Big => BE::read_i32(&self.bytes[at..at + 4]),
        }
    }

    #[inline(always)]
    pub fn i64(self, at: usize) -> i64 {
        self.f64(at).to_bits() as i64
    }

    #[inline(always)]
    pub fn f64(self, at: usize) -> f64 {
        match self.order {
            ByteOrder::Little => LE::read_f64(&self.bytes[at..at + 8]),
            ByteOrder::Big => BE::read_f64(&self.bytes[at..at + 8]),
        }
    }

    #[inline(always)]
    pub fn time(self, at: usize) -> Time {
        Time::from_seconds(self.f64(at))
    }

    /// The string in a field of `width` bytes, without its NUL and the junk after that.
    pub fn text(self, at: usize, width: usize) -> &'a [u8] {
        until_nul(&self.bytes[at..at + width])
    }
}

/// The zeroed bytes of a record, filled in by offset.
pub(crate) struct FieldsMut<'a> {
    pub bytes: &'a mut [u8],
    pub order: ByteOrder,
}

impl FieldsMut<'_> {
    #[inline(always)]
    pub fn i32(&mut self, at: usize, value: i32) {
        match self.order {
            ByteOrder::Little => LE::write_i32(&mut self.bytes[at..at + 4], value),
            ByteOrder::Big => BE::write_i32(&mut self.bytes[at..at + 4], value),
        }
    }

    /// Fills consecutive integer fields.
    #[inline(always)]
    pub fn i32s<const N: usize>(&mut self, at: usize, values: [i32; N]) {
        for (index, value) in values.into_iter().enumerate() {
            self.i32(at + 4 * index, value);
        }
    }

    #[inline(always)]
    pub fn i64(&mut self, at: usize, value: i64) {
        self.f64(at, f64::from_bits(value as u64));
    }

    #[inline(always)]
    pub fn f64(&mut self, at: usize, value: f64) {
        match self.order {
            ByteOrder::Little => LE::write_f64(&mut self.bytes[at..at + 8], value),
            ByteOrder::Big => BE::write_f64(&mut self.bytes[at..at + 8], value),
        }
    }

    /// Copies as much of `bytes` as fits in `width`.
    #[inline]
    pub fn raw(&mut self, at: usize, width: usize, bytes: &[u8]) {
        let length = bytes.len().min(width);
        self.bytes[at..at + length].copy_from_slice(&bytes[..length]);
    }
}

pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// Text from a trace, which declares no encoding.
pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
