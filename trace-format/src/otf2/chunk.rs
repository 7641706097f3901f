//! The chunks of which every file but the anchor is made.

use std::ops::RangeInclusive;

use super::wire::{Decoder, Encoder, marked_order, order_mark};
use crate::{ByteOrder, Error, ErrorKind, Result};

pub(super) const END_OF_CHUNK: u8 = 0;
pub(super) const END_OF_FILE: u8 = 2;
pub(super) const START: u8 = 3;

/// The chunk sizes that OTF2 allows.
pub const CHUNK_SIZES: RangeInclusive<u64> = 256 << 10..=16 << 20;

/// The start of a chunk.
#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub order: ByteOrder,
    /// The numbers of the chunk's first and last event, counting from 1 through the file.
    pub first: u64,
    pub last: u64,
}

impl Header {
    pub const LENGTH: usize = 18;

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let [START, mark, rest @ ..] = bytes else { return None };
        let mut fields = Decoder { rest, order: marked_order(*mark)? };
        Some(Self { order: fields.order, first: fields.u64()?, last: fields.u64()? })
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let mut out = Encoder::new(self.order);
        out.bytes.extend([START, order_mark(self.order)]);
        out.u64(self.first);
        out.u64(self.last);
        out.bytes
    }
}

/// Finds a file's chunk size without its anchor, as the place where its second chunk starts.
pub(super) fn find_size(bytes: &[u8]) -> usize {
    let (least, most) = (*CHUNK_SIZES.start() as usize, *CHUNK_SIZES.end() as usize);
    let next = Header::parse(bytes).map(|header| header.last.wrapping_add(1));
    let starts_chunk = |&offset: &usize| {
        bytes[offset - 1] == END_OF_CHUNK
            && Header::parse(&bytes[offset..]).is_some_and(|header| Some(header.first) == next)
    };
    // Any size is allowed, but tracers use round ones.
    let sizes = least..bytes.len().min(most);
    sizes.clone().step_by(least).chain(sizes).find(starts_chunk).unwrap_or(most)
}

/// A position in a file's chunks.
#[derive(Clone, Debug)]
pub(super) struct Chunks<'a> {
    /// What is left of the current chunk.
    pub records: Decoder<'a>,
    /// The events that the chunk's header promises and that have yet to be taken. It is `None`
    /// where there is no current chunk, as at the start and after damage.
    pub promised: Option<u64>,
    bytes: &'a [u8],
    size: usize,
    /// Where the current chunk ends.
    end: usize,
    is_finished: bool,
}

impl<'a> Chunks<'a> {
    pub fn new(bytes: &'a [u8], size: usize) -> Self {
        let records = Decoder { rest: &[], order: ByteOrder::NATIVE };
        Self { records, promised: None, bytes, size, end: 0, is_finished: false }
    }

    /// The type byte of the next record, which is not taken.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<Result<u8>> {
        match self.records.rest.first() {
            None | Some(&(END_OF_CHUNK | END_OF_FILE)) => self.cross_edge(),
            Some(&code) => Some(Ok(code)),
        }
    }

    #[cold]
    fn cross_edge(&mut self) -> Option<Result<u8>> {
        while !self.is_finished {
            let (code, offset) = (self.records.rest.first().copied(), self.offset());
            match code {
                Some(END_OF_FILE) if self.promised == Some(0) && self.end == self.bytes.len() => {
                    self.is_finished = true;
                }
                Some(END_OF_CHUNK) if self.promised == Some(0) => self.promised = None,
                Some(END_OF_CHUNK | END_OF_FILE) if self.promised.is_some() => {
                    self.is_finished = self.end == self.bytes.len();
                    let message = "the chunk ends here, but not after the events that it declares";
                    return Some(Err(self.abandon(ErrorKind::Corrupt, message, offset)));
                }
                Some(code) if self.promised.is_some() => return Some(Ok(code)),
                _ if self.end == self.bytes.len() => return Some(Err(self.cut(offset))),
                _ if self.promised.is_some() => return Some(Err(self.damage(offset))),
                _ => {
                    if let Err(error) = self.enter_next() {
                        return Some(Err(error));
                    }
                }
            }
        }
        self.records.rest = &[];
        None
    }

    fn enter_next(&mut self) -> Result<()> {
        let start = self.end;
        self.end = self.bytes.len().min(start + self.size);
        let chunk = &self.bytes[start..self.end];
        let Some(Header { order, first, last }) = Header::parse(chunk) else {
            return Err(match chunk.len() {
                ..Header::LENGTH => self.cut(start),
                _ => self.abandon(ErrorKind::Corrupt, "no chunk starts here", start),
            });
        };
        self.records = Decoder { rest: &chunk[Header::LENGTH..], order };
        self.promised = Some(last.wrapping_sub(first).wrapping_add(1));
        Ok(())
    }

    /// Where in the file the next record starts.
    #[inline(always)]
    pub fn offset(&self) -> usize {
        self.end - self.records.rest.len()
    }

    /// Gives up the chunk, in which the record at `offset` cannot be read.
    #[cold]
    pub fn damage(&mut self, offset: usize) -> Error {
        if self.end == self.bytes.len() && !self.bytes.ends_with(&[END_OF_FILE, 1]) {
            return self.cut(offset);
        }
        self.is_finished = self.end == self.bytes.len();
        let message = "this record makes no sense, so the rest of its chunk is skipped";
        self.abandon(ErrorKind::Corrupt, message, offset)
    }

    fn cut(&mut self, offset: usize) -> Error {
        self.is_finished = true;
        self.abandon(ErrorKind::Cut, "the file stops before its end marker", offset)
    }

    fn abandon(&mut self, kind: ErrorKind, message: &str, offset: usize) -> Error {
        (self.records.rest, self.promised) = (&[], None);
        Error::new(kind, message).at(offset)
    }
}
