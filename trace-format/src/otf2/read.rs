//! Reading the records of one file.

use std::iter::FusedIterator;

use super::chunk::{self, CHUNK_SIZES, Chunks, Header};
use super::event::code;
use super::usual::Usual;
use super::wire::Decoder;
use super::{Body, Definition, List, LocalDefinition, Record, anchor};
use crate::{ByteOrder, Error, ErrorKind, Result};

/// The kinds of file in an archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// `NAME.otf2`, for [`Anchor::parse`](super::Anchor::parse).
    Anchor,
    /// `NAME.def`, for [`Reader::definitions`].
    Definitions,
    /// `NAME/LOCATION.def`, for [`Reader::local_definitions`].
    LocalDefinitions,
    /// `NAME/LOCATION.evt`, for [`Reader::records`].
    Events,
}

impl FileKind {
    /// Tells a file's kind by its bytes. One without any record passes for local definitions.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        if anchor::order_of(bytes).is_some() {
            return Some(Self::Anchor);
        }
        if Header::parse(bytes).filter(|header| header.first == 1)?.last > 0 {
            return Some(Self::Events);
        }
        let mut records = Reader::new(bytes).ok()?.local_definitions().flatten();
        let is_global = records.any(|record| matches!(record, LocalDefinition::Unknown { .. }));
        Some(if is_global { Self::Definitions } else { Self::LocalDefinitions })
    }
}

/// Reads an event file or a definition file.
///
/// Its iterators yield an error for each damaged part, and go on with the next chunk.
#[derive(Clone, Debug)]
pub struct Reader<'a>(Chunks<'a>);

impl<'a> Reader<'a> {
    /// A reader that finds the chunk size in the file itself, and so needs no anchor.
    ///
    /// # Errors
    ///
    /// If the bytes do not start with a chunk.
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        match Header::parse(bytes) {
            Some(_) => Ok(Self::with_chunk_size(bytes, 0)),
            None => Err(Error::new(ErrorKind::NotATrace, "not an OTF2 event or definition file")),
        }
    }

    /// A reader that takes the anchor's chunk size, if that is one of [`CHUNK_SIZES`]. It gets past
    /// damage even in the first chunk.
    pub fn with_chunk_size(bytes: &'a [u8], size: u64) -> Self {
        let size =
            if CHUNK_SIZES.contains(&size) { size as usize } else { chunk::find_size(bytes) };
        Self(Chunks::new(bytes, size))
    }

    /// The events of `NAME/LOCATION.evt`.
    pub fn records(&self) -> Records<'a> {
        Records { chunks: self.0.clone(), time: 0 }
    }

    /// The records of `NAME.def`.
    pub fn definitions(&self) -> impl Iterator<Item = Result<Definition<'a>>> + use<'a> {
        definitions(self.0.clone(), Definition::decode)
    }

    /// The records of `NAME/LOCATION.def`.
    pub fn local_definitions(&self) -> impl Iterator<Item = Result<LocalDefinition<'a>>> + use<'a> {
        definitions(self.0.clone(), LocalDefinition::decode)
    }
}

fn definitions<'a, T>(
    mut chunks: Chunks<'a>,
    decode: fn(u8, &mut Decoder<'a>) -> Option<T>,
) -> impl Iterator<Item = Result<T>> {
    std::iter::from_fn(move || {
        Some(chunks.peek()?.and_then(|code| {
            let offset = chunks.offset();
            let body = chunks.records.u8().and_then(|_| chunks.records.body());
            body.and_then(|mut body| decode(code, &mut body)).ok_or_else(|| chunks.damage(offset))
        }))
    })
}

/// The events of one location: see [`Reader::records`].
#[derive(Clone, Debug)]
pub struct Records<'a> {
    chunks: Chunks<'a>,
    time: u64,
}

impl<'a> Records<'a> {
    /// Moves up to the next event, and returns its time.
    #[inline(always)]
    pub(super) fn next_time(&mut self) -> Option<Result<u64>> {
        loop {
            match self.chunks.peek()? {
                Ok(code::TIME) => {}
                other => return Some(other.map(|_| self.time)),
            }
            let mut rest = self.chunks.records;
            match rest.u8().and_then(|_| rest.u64()) {
                Some(time) => (self.time, self.chunks.records.rest) = (time, rest.rest),
                None => return Some(Err(self.chunks.damage(self.chunks.offset()))),
            }
        }
    }

    /// A copy of the position, from which the usual events can be taken quickly.
    #[inline(always)]
    pub(super) fn usual(&self) -> Usual<'a> {
        let Decoder { rest, order } = self.chunks.records;
        let rest = if order == ByteOrder::Little { rest } else { &[] };
        Usual { rest, time: self.time, taken: 0 }
    }

    /// Moves to where a copy from [`Self::usual`] has got.
    #[inline(always)]
    pub(super) fn catch_up(&mut self, usual: Usual<'a>) {
        if usual.taken > 0 {
            self.time = usual.time;
            self.advance(usual.rest, usual.taken);
        }
    }

    /// After [`Self::next_time`], takes the event, whatever it is.
    pub(super) fn take_record(&mut self) -> Result<Record<'a>> {
        let mut rest = self.chunks.records;
        match decode(&mut rest, self.time) {
            Some(record) => {
                self.advance(rest.rest, 1);
                Ok(record)
            }
            None => Err(self.chunks.damage(self.chunks.offset())),
        }
    }

    #[inline(never)]
    fn next_unusual(&mut self) -> Option<Result<Record<'a>>> {
        Some(self.next_time()?.and_then(|_| self.take_record()))
    }

    #[inline(always)]
    fn advance(&mut self, rest: &'a [u8], events: u64) {
        self.chunks.records.rest = rest;
        if let Some(promised) = &mut self.chunks.promised {
            *promised = promised.wrapping_sub(events);
        }
    }
}

#[inline(always)]
fn decode<'a>(bytes: &mut Decoder<'a>, time: u64) -> Option<Record<'a>> {
    let (mut code, mut attributes) = (bytes.u8()?, List::default());
    if code == code::ATTRIBUTES {
        attributes = bytes.body()?.attributes()?;
        code = bytes.u8()?;
    }
    // The type bytes below the first event's belong to the framing.
    if code < 10 {
        return None;
    }
    let mut body = if code::is_bare(code) { *bytes } else { bytes.body()? };
    let record = Record { time, attributes, body: Body::decode(code, &mut body)? };
    if code::is_bare(code) {
        *bytes = body;
    }
    Some(record)
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let mut usual = self.usual();
        let Some(body) = usual.take_event() else { return self.next_unusual() };
        self.catch_up(usual);
        Some(Ok(Record::new(usual.time, body)))
    }
}

impl FusedIterator for Records<'_> {}
