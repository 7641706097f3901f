//! The values in records that are more than a plain number.

use std::fmt;

use super::wire::Decoder;

/// The value of an attribute or a property, which is stored with its type.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the variants for numbers are named after their types")]
pub enum Value {
    U8(u8),
    U16(u16),
    U32(u32),
    U64(u64),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    F32(f32),
    F64(f64),
    /// The id of a definition. Type 11 is a string, and 20 a source code location.
    Id {
        value_type: u8,
        id: u32,
    },
    /// The id of a location, which is type 13, or a value of a type that is not known.
    Wide {
        value_type: u8,
        bits: u64,
    },
}

impl Value {
    /// The number by which OTF2 knows the value's type.
    pub fn value_type(self) -> u8 {
        match self {
            Self::U8(_) => 1,
            Self::U16(_) => 2,
            Self::U32(_) => 3,
            Self::U64(_) => 4,
            Self::I8(_) => 5,
            Self::I16(_) => 6,
            Self::I32(_) => 7,
            Self::I64(_) => 8,
            Self::F32(_) => 9,
            Self::F64(_) => 10,
            Self::Id { value_type, .. } | Self::Wide { value_type, .. } => value_type,
        }
    }
}

/// One value of a `Metric` event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MetricValue {
    /// 4 for `u64`, 8 for `i64` or 10 for `f64`.
    pub value_type: u8,
    /// The bits of a number of that type.
    pub bits: u64,
}

impl MetricValue {
    /// The number, rounded if it is an integer beyond 2⁵³.
    pub fn to_f64(self) -> f64 {
        match self.value_type {
            8 => self.bits.cast_signed() as f64,
            10 => f64::from_bits(self.bits),
            _ => self.bits as f64,
        }
    }
}

impl From<f64> for MetricValue {
    fn from(value: f64) -> Self {
        Self { value_type: 10, bits: value.to_bits() }
    }
}

/// The global ids of a location's local ids. An id that is not listed is the same in both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IdMap<'a> {
    /// The global ids of the local ids 0, 1, 2 and so on.
    Dense(List<'a, u64>),
    /// Pairs of a local and a global id.
    Sparse(List<'a, (u64, u64)>),
}

/// A list in a record, which is an iterator over its items.
///
/// One that was read decodes the file's bytes as it goes. To write one, make it from a slice.
#[derive(Clone, Copy)]
pub struct List<'a, T>(Items<'a, T>);

#[derive(Clone, Copy)]
enum Items<'a, T> {
    Given(&'a [T]),
    Stored { bytes: Decoder<'a>, count: usize, item: fn(&mut Decoder<'_>) -> Option<T> },
}

impl<'a, T> List<'a, T> {
    /// Takes `count` items from `bytes`, if they are all there.
    #[inline(always)]
    pub(super) fn decode(
        bytes: &mut Decoder<'a>,
        count: u64,
        item: fn(&mut Decoder<'_>) -> Option<T>,
    ) -> Option<Self> {
        let (start, count) = (*bytes, usize::try_from(count).ok()?);
        (0..count).try_for_each(|_| item(bytes).map(drop))?;
        Some(Self(Items::Stored { bytes: start, count, item }))
    }
}

impl<T> Default for List<'_, T> {
    fn default() -> Self {
        Self(Items::Given(&[]))
    }
}

impl<'a, T> From<&'a [T]> for List<'a, T> {
    fn from(items: &'a [T]) -> Self {
        Self(Items::Given(items))
    }
}

impl<T: Copy> Iterator for List<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        match &mut self.0 {
            Items::Given(items) => items.split_off_first().copied(),
            Items::Stored { bytes, count, item } => {
                *count = count.checked_sub(1)?;
                item(bytes)
            }
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let count = match self.0 {
            Items::Given(items) => items.len(),
            Items::Stored { count, .. } => count,
        };
        (count, Some(count))
    }
}

impl<T: Copy> ExactSizeIterator for List<'_, T> {}

impl<T: Copy + PartialEq> PartialEq for List<'_, T> {
    fn eq(&self, other: &Self) -> bool {
        Iterator::eq(*self, *other)
    }
}

impl<T: Copy + fmt::Debug> fmt::Debug for List<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(*self).finish()
    }
}

/// A field of any record, for programs that show records without knowing each kind.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Field<'a> {
    /// A number of all ones, which OTF2 calls undefined.
    Undefined,
    /// An integer or an id.
    Unsigned(u64),
    /// An integer that may be negative.
    Signed(i64),
    /// A floating-point number.
    Real(f64),
    /// A string, which declares no encoding.
    Text(&'a [u8]),
    /// A list, or a pair in one.
    List(Vec<Field<'a>>),
}

impl From<u8> for Field<'_> {
    fn from(value: u8) -> Self {
        Self::Unsigned(value.into())
    }
}

impl From<u32> for Field<'_> {
    fn from(value: u32) -> Self {
        if value == u32::MAX { Self::Undefined } else { Self::Unsigned(value.into()) }
    }
}

impl From<u64> for Field<'_> {
    fn from(value: u64) -> Self {
        if value == u64::MAX { Self::Undefined } else { Self::Unsigned(value) }
    }
}

impl From<i64> for Field<'_> {
    fn from(value: i64) -> Self {
        Self::Signed(value)
    }
}

impl From<f64> for Field<'_> {
    fn from(value: f64) -> Self {
        Self::Real(value)
    }
}

impl<'a> From<&'a [u8]> for Field<'a> {
    fn from(text: &'a [u8]) -> Self {
        Self::Text(text)
    }
}

impl From<Value> for Field<'_> {
    fn from(value: Value) -> Self {
        match value {
            Value::U8(value) => value.into(),
            Value::U16(value) => Self::Unsigned(value.into()),
            Value::U32(value) => Self::Unsigned(value.into()),
            Value::U64(value) => Self::Unsigned(value),
            Value::I8(value) => Self::Signed(value.into()),
            Value::I16(value) => Self::Signed(value.into()),
            Value::I32(value) => Self::Signed(value.into()),
            Value::I64(value) => Self::Signed(value),
            Value::F32(value) => Self::Real(value.into()),
            Value::F64(value) => Self::Real(value),
            Value::Id { id, .. } => id.into(),
            Value::Wide { bits, .. } => bits.into(),
        }
    }
}

impl From<MetricValue> for Field<'_> {
    fn from(value: MetricValue) -> Self {
        match value.value_type {
            8 => Self::Signed(value.bits.cast_signed()),
            10 => Self::Real(value.to_f64()),
            _ => Self::Unsigned(value.bits),
        }
    }
}

impl<A: Into<Self>, B: Into<Self>> From<(A, B)> for Field<'_> {
    fn from((first, second): (A, B)) -> Self {
        Self::List(vec![first.into(), second.into()])
    }
}

impl<T: Copy + Into<Self>> From<List<'_, T>> for Field<'_> {
    fn from(list: List<'_, T>) -> Self {
        Self::List(list.map(T::into).collect())
    }
}

impl From<IdMap<'_>> for Field<'_> {
    fn from(map: IdMap<'_>) -> Self {
        match map {
            IdMap::Dense(ids) => ids.into(),
            IdMap::Sparse(pairs) => pairs.into(),
        }
    }
}
