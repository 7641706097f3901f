//! How OTF2 stores numbers, strings and lists. Each encoding has a method of the same name in
//! [`Decoder`] and in [`Encoder`], by which the tables of records refer to it.

use super::value::{IdMap, List, MetricValue, Value};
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
    fn fixed<const N: usize>(&mut self) -> Option<[u8; N]> {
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

    pub fn typed(&mut self) -> Option<Value> {
        Some(match self.u8()? {
            1 => Value::U8(self.u8()?),
            2 => Value::U16(u16::from_le_bytes(self.fixed()?)),
            3 => Value::U32(self.c32()?),
            4 => Value::U64(self.c64()?),
            5 => Value::I8(self.u8()?.cast_signed()),
            6 => Value::I16(i16::from_le_bytes(self.fixed()?)),
            7 => Value::I32(self.c32()?.cast_signed()),
            8 => Value::I64(self.s64()?),
            9 => Value::F32(f32::from_bits(self.u32()?)),
            10 => Value::F64(self.f64()?),
            value_type @ (11 | 12 | 14..=25) => Value::Id { value_type, id: self.c32()? },
            value_type => Value::Wide { value_type, bits: self.c64()? },
        })
    }

    pub fn ids(&mut self) -> Option<List<'a, u32>> {
        let count = self.c32()?;
        List::decode(self, count.into(), |item| item.c32())
    }

    pub fn few_ids(&mut self) -> Option<List<'a, u32>> {
        let count = self.u8()?;
        List::decode(self, count.into(), |item| item.c32())
    }

    pub fn members(&mut self) -> Option<List<'a, u64>> {
        let count = self.c32()?;
        List::decode(self, count.into(), |item| item.c64())
    }

    pub fn readings(&mut self) -> Option<List<'a, MetricValue>> {
        let count = self.u8()?;
        List::decode(self, count.into(), |item| {
            Some(MetricValue { value_type: item.u8()?, bits: item.c64()? })
        })
    }

    pub fn properties(&mut self) -> Option<List<'a, (u8, Value)>> {
        let count = self.u8()?;
        List::decode(self, count.into(), |item| Some((item.u8()?, item.typed()?)))
    }

    pub fn attributes(&mut self) -> Option<List<'a, (u32, Value)>> {
        let count = self.c32()?;
        List::decode(self, count.into(), |item| Some((item.c32()?, item.typed()?)))
    }

    pub fn id_map(&mut self) -> Option<IdMap<'a>> {
        let count = self.c64()?;
        Some(match self.u8()? {
            0 => IdMap::Dense(List::decode(self, count, |item| item.c64())?),
            _ => IdMap::Sparse(List::decode(self, count, |item| Some((item.c64()?, item.c64()?)))?),
        })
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
    fn fixed(&mut self, value: u64, count: usize) {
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
    fn compressed(&mut self, value: u64) {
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

    pub fn typed(&mut self, value: Value) {
        self.u8(value.value_type());
        match value {
            Value::U8(value) => self.u8(value),
            Value::U16(value) => self.fixed(value.into(), 2),
            Value::U32(value) | Value::Id { id: value, .. } => self.c32(value),
            Value::U64(value) | Value::Wide { bits: value, .. } => self.c64(value),
            Value::I8(value) => self.u8(value.cast_unsigned()),
            Value::I16(value) => self.fixed(value.cast_unsigned().into(), 2),
            Value::I32(value) => self.compressed(value.cast_unsigned().into()),
            Value::I64(value) => self.s64(value),
            Value::F32(value) => self.u32(value.to_bits()),
            Value::F64(value) => self.f64(value),
        }
    }

    fn count<T: TryFrom<usize> + Default>(&mut self, count: usize) -> T {
        let count = T::try_from(count);
        self.has_failed |= count.is_err();
        count.unwrap_or_default()
    }

    pub fn ids(&mut self, ids: List<'_, u32>) {
        let count = self.count(ids.len());
        self.c32(count);
        ids.for_each(|id| self.c32(id));
    }

    pub fn few_ids(&mut self, ids: List<'_, u32>) {
        let count = self.count(ids.len());
        self.u8(count);
        ids.for_each(|id| self.c32(id));
    }

    pub fn members(&mut self, members: List<'_, u64>) {
        let count = self.count(members.len());
        self.c32(count);
        members.for_each(|member| self.c64(member));
    }

    pub fn readings(&mut self, values: List<'_, MetricValue>) {
        let count = self.count(values.len());
        self.u8(count);
        for MetricValue { value_type, bits } in values {
            self.u8(value_type);
            self.c64(bits);
        }
    }

    pub fn properties(&mut self, properties: List<'_, (u8, Value)>) {
        let count = self.count(properties.len());
        self.u8(count);
        for (property, value) in properties {
            self.u8(property);
            self.typed(value);
        }
    }

    pub fn attributes(&mut self, attributes: List<'_, (u32, Value)>) {
        let count = self.count(attributes.len());
        self.c32(count);
        for (attribute, value) in attributes {
            self.c32(attribute);
            self.typed(value);
        }
    }

    pub fn id_map(&mut self, map: IdMap<'_>) {
        match map {
            IdMap::Dense(ids) => {
                self.c64(ids.len() as u64);
                self.u8(0);
                ids.for_each(|id| self.c64(id));
            }
            IdMap::Sparse(pairs) => {
                self.c64(pairs.len() as u64);
                self.u8(1);
                pairs.flat_map(<[u64; 2]>::from).for_each(|id| self.c64(id));
            }
        }
    }
}
