//! How OTF2 stores numbers and strings. Each encoding has a method of the same name in
//! [`Decoder`] and in [`Encoder`], by which the tables of records refer to it.

use crate::ByteOrder;

/// The count byte that stands for a number of all ones, and the length byte that a `u64` follows.
pub(super) const ESCAPE: u8 = 0xff;

/// The byte that says in which order the numbers of a chunk or an anchor are.
pub(super) fn order_mark(order: ByteOrder) -> u8 {
    match order {
        ByteOrder::Little => 0x42,
        ByteOrder::Big => 0x23,
    }
}

pub(super) fn marked_order(mark: u8) -> Option<ByteOrder> {
    [ByteOrder::Little, ByteOrder::Big].into_iter().find(|&order| order_mark(order) == mark)
}

/// Takes values from the front of some bytes. A method gives `None` if the value is not there.
#[derive(Clone, Copy, Debug)]
pub(super) struct Decoder<'a> {
    pub rest: &'a [u8],
    pub order: ByteOrder,
}

impl<'a> Decoder<'a> {
    /// The next `N` bytes, least significant first.
    #[inline(always)]
    pub fn fixed<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (&(mut bytes), rest) = self.rest.split_first_chunk::<N>()?;
        self.rest = rest;
        if self.order == ByteOrder::Big {
            bytes.reverse();
        }
        Some(bytes)
    }

    #[inline(always)]
    pub fn u8(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.fixed().map(u32::from_le_bytes)
    }

    #[inline(always)]
    pub fn u64(&mut self) -> Option<u64> {
        self.fixed().map(u64::from_le_bytes)
    }

    pub fn f64(&mut self) -> Option<f64> {
        self.u64().map(f64::from_bits)
    }

    #[inline(always)]
    pub fn c32(&mut self) -> Option<u32> {
        self.compressed(4).map(|bits| bits as u32)
    }

    #[inline(always)]
    pub fn c64(&mut self) -> Option<u64> {
        self.compressed(8)
    }

    pub fn s64(&mut self) -> Option<i64> {
        self.c64().map(u64::cast_signed)
    }

    /// A count of at most `width`, and that many bytes. Most numbers have no more than two.
    #[inline(always)]
    fn compressed(&mut self, width: u8) -> Option<u64> {
        let is_little = self.order == ByteOrder::Little;
        let (value, rest) = match *self.rest {
            [1, value, ref rest @ ..] => (value.into(), rest),
            [0, ref rest @ ..] => (0, rest),
            [2, low, high, ref rest @ ..] if is_little => {
                (u16::from_le_bytes([low, high]).into(), rest)
            }
            [ESCAPE, ref rest @ ..] => (u64::MAX, rest),
            [count, ref rest @ ..] if count <= width => {
                let (digits, rest) = rest.split_at_checked(count.into())?;
                (join(digits, self.order), rest)
            }
            _ => return None,
        };
        self.rest = rest;
        Some(value)
    }

    /// A length, and a decoder of that many bytes.
    #[inline(always)]
    pub fn body(&mut self) -> Option<Self> {
        let length = match self.u8()? {
            ESCAPE => usize::try_from(self.u64()?).ok()?,
            length => length.into(),
        };
        Some(Self { rest: self.rest.split_off(..length)?, order: self.order })
    }

    pub fn text(&mut self) -> Option<&'a [u8]> {
        let length = self.rest.iter().position(|&byte| byte == 0)?;
        self.rest.split_off(..=length).map(|text| &text[..length])
    }
}

/// The number that at most eight bytes stand for.
#[inline(never)]
fn join(digits: &[u8], order: ByteOrder) -> u64 {
    let append = |value: u64, &digit: &u8| value << 8 | u64::from(digit);
    match order {
        ByteOrder::Little => digits.iter().rfold(0, append),
        ByteOrder::Big => digits.iter().fold(0, append),
    }
}

/// Appends values to some bytes.
#[derive(Debug)]
pub(super) struct Encoder {
    pub bytes: Vec<u8>,
    pub order: ByteOrder,
    /// Whether it was given a value that its encoding cannot hold.
    pub has_failed: bool,
}

impl Encoder {
    pub fn new(order: ByteOrder) -> Self {
        Self { bytes: Vec::new(), order, has_failed: false }
    }

    /// Appends the low `count` bytes of `value`.
    #[inline]
    pub fn fixed(&mut self, value: u64, count: usize) {
        let end = self.bytes.len() + count;
        self.bytes.extend_from_slice(&match self.order {
            ByteOrder::Little => value.to_le_bytes(),
            ByteOrder::Big => value.unbounded_shl(64 - 8 * count as u32).to_be_bytes(),
        });
        self.bytes.truncate(end);
    }

    #[inline]
    pub fn u8(&mut self, value: u8) {
        self.bytes.push(value);
    }

    pub fn u32(&mut self, value: u32) {
        self.fixed(value.into(), 4);
    }

    pub fn u64(&mut self, value: u64) {
        self.fixed(value, 8);
    }

    pub fn f64(&mut self, value: f64) {
        self.u64(value.to_bits());
    }

    #[inline(never)]
    pub fn c32(&mut self, value: u32) {
        if value == u32::MAX { self.u8(ESCAPE) } else { self.compressed(value.into()) }
    }

    #[inline(never)]
    pub fn c64(&mut self, value: u64) {
        if value == u64::MAX { self.u8(ESCAPE) } else { self.compressed(value) }
    }

    pub fn s64(&mut self, value: i64) {
        self.compressed(value.cast_unsigned());
    }

    #[inline]
    pub fn compressed(&mut self, value: u64) {
        let count = (u64::BITS - value.leading_zeros()).div_ceil(8);
        self.u8(count as u8);
        self.fixed(value, count as usize);
    }

    /// Appends what `fill` does, with its length in front.
    pub fn body(&mut self, fill: impl FnOnce(&mut Self)) {
        self.u8(ESCAPE);
        let start = self.bytes.len();
        fill(self);
        let length = self.bytes.len() - start;
        if length < usize::from(ESCAPE) {
            self.bytes[start - 1] = length as u8;
        } else {
            self.u64(length as u64);
            self.bytes[start..].rotate_right(size_of::<u64>());
        }
    }

    pub fn text(&mut self, text: &[u8]) {
        self.has_failed |= text.contains(&0);
        self.bytes.extend_from_slice(text);
        self.u8(0);
    }
}
