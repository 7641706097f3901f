//! The framing that IRLOG and DLOG share: records that start with their type and whole length.

use std::io::Write;

use crate::bytes::{Fields, FieldsMut};
use crate::{ByteOrder, Error, ErrorKind, Result};

/// The bytes of a type and a length.
pub(crate) const PREFIX: usize = 8;

/// The longest record of either format.
const LONGEST: usize = 96;

/// The type of the record that ends a log.
pub(crate) const END_LOG: i32 = 1;

pub(crate) const ORDERS: [ByteOrder; 2] = [ByteOrder::Little, ByteOrder::Big];

/// The records of a file, each with its prefix.
///
/// After damage it goes on at the next place where two records stand in a row. It also goes on
/// after an end of log, so that files which were joined end to end lose nothing.
#[derive(Clone, Debug)]
pub(crate) struct Frames<'a> {
    file: Fields<'a>,
    offset: usize,
    /// Whether the format has a record of this type and length.
    exists: fn(i32, usize) -> bool,
    /// Whether the file may stop here without being reported as cut.
    may_stop: bool,
}

impl<'a> Frames<'a> {
    /// The records in the byte order, if any, in which the file starts with one.
    pub fn new(bytes: &'a [u8], exists: fn(i32, usize) -> bool) -> Option<Self> {
        ORDERS
            .map(|order| Self { file: Fields { bytes, order }, offset: 0, exists, may_stop: false })
            .into_iter()
            .find(|frames| frames.length_at(0).is_some())
    }

    pub fn order(&self) -> ByteOrder {
        self.file.order
    }

    /// The length of the record whose prefix is at `offset`. The file may stop short of it.
    #[inline]
    pub fn length_at(&self, offset: usize) -> Option<usize> {
        self.file.bytes.get(offset..offset + PREFIX)?;
        let length = self.file.i32(offset + 4) as usize;
        (self.exists)(self.file.i32(offset), length).then_some(length)
    }

    #[cold]
    fn skip_damage(&mut self) -> Error {
        let (at, end) = (self.offset, self.file.bytes.len());
        let is_cut = end - at < PREFIX || self.length_at(at).is_some();
        let resumes = |&offset: &usize| {
            self.length_at(offset).is_some_and(|length| {
                offset + length == end || self.length_at(offset + length).is_some()
            })
        };
        self.offset = if is_cut { end } else { (at + 1..end).find(resumes).unwrap_or(end) };
        self.may_stop |= is_cut;
        let error = match end - at {
            0 => Error::new(ErrorKind::Cut, "the log has no end record"),
            _ if is_cut => Error::new(ErrorKind::Cut, "the file stops inside a record"),
            _ => {
                Error::new(ErrorKind::Corrupt, format!("{} bytes are no record", self.offset - at))
            }
        };
        error.at(at)
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = Result<Fields<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let rest = &self.file.bytes[self.offset..];
        if rest.is_empty() && self.may_stop {
            return None;
        }
        let Some(bytes) = self.length_at(self.offset).and_then(|length| rest.get(..length)) else {
            return Some(Err(self.skip_damage()));
        };
        let record = Fields { bytes, order: self.file.order };
        self.offset += bytes.len();
        self.may_stop = record.i32(0) == END_LOG;
        Some(Ok(record))
    }
}

/// An output for short runs of fields.
#[derive(Debug)]
pub(crate) struct Sink<W> {
    pub out: W,
    pub order: ByteOrder,
}

impl<W: Write> Sink<W> {
    /// Writes `length` bytes, which are zeros but for what `fill` sets.
    #[inline]
    pub fn put(&mut self, length: usize, fill: impl FnOnce(&mut FieldsMut<'_>)) -> Result<()> {
        let bytes = &mut [0; LONGEST][..length];
        fill(&mut FieldsMut { bytes, order: self.order });
        Ok(self.out.write_all(bytes)?)
    }

    pub fn i32s<const N: usize>(&mut self, values: [i32; N]) -> Result<()> {
        self.put(4 * N, |f| f.i32s(0, values))
    }

    pub fn finish(mut self) -> Result<W> {
        self.out.flush()?;
        Ok(self.out)
    }
}
