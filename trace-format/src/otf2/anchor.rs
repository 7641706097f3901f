//! The anchor file, which stands for the whole archive.

use super::chunk::{self, CHUNK_SIZES};
use super::wire::{Decoder, Encoder, marked_order, order_mark};
use crate::{ByteOrder, Error, ErrorKind, Result};

const MAGIC: &[u8] = b"OTF2\0";
const ANCHOR_VERSION: u8 = 3;
const TRACE_FORMAT: u8 = 2;
const PLAIN_FILES: u8 = 1;
const SION: u8 = 2;
const UNCOMPRESSED: u8 = 1;

/// The contents of `NAME.otf2`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Anchor<'a> {
    /// The order of the anchor's own numbers. Each chunk of the other files states its own.
    pub byte_order: ByteOrder,
    /// The major, minor and patch version of the library that wrote the archive.
    pub version: [u8; 3],
    /// The bytes in a chunk of an event file.
    pub event_chunk_size: u64,
    /// The bytes in a chunk of a definition file.
    pub definition_chunk_size: u64,
    /// How the locations' data is stored: 1 in plain files, 2 in SION containers, 3 not at all.
    pub substrate: u8,
    /// 1 for none, or 2 for zlib.
    pub compression: u8,
    /// How many locations there are.
    pub locations: u64,
    /// How many records `NAME.def` has.
    pub definitions: u64,
    /// The name of the machine.
    pub machine: &'a [u8],
    /// The program that wrote the archive.
    pub creator: &'a [u8],
    /// Any text about the run.
    pub description: &'a [u8],
    /// Pairs of a name and a value.
    pub properties: Vec<(&'a [u8], &'a [u8])>,
    /// A number that tells archives apart.
    pub trace_id: u64,
}

impl<'a> Anchor<'a> {
    /// The anchor of an archive of version 3.0 in plain files, with chunks of the smallest size.
    pub fn new(locations: u64, definitions: u64) -> Self {
        Self {
            byte_order: ByteOrder::NATIVE,
            version: [3, 0, 0],
            event_chunk_size: *CHUNK_SIZES.start(),
            definition_chunk_size: *CHUNK_SIZES.start(),
            substrate: PLAIN_FILES,
            compression: UNCOMPRESSED,
            locations,
            definitions,
            machine: b"",
            creator: b"",
            description: b"",
            properties: Vec::new(),
            trace_id: 0,
        }
    }

    /// Reads an anchor file.
    ///
    /// # Errors
    ///
    /// If the bytes are no anchor, stop early, or are of a later format than OTF2 3 writes.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let order = order_of(bytes)
            .ok_or_else(|| Error::new(ErrorKind::NotATrace, "not an OTF2 anchor file"))?;
        let mut fields = Decoder { rest: &bytes[2 + MAGIC.len()..], order };
        if let &[_, format, ..] = fields.rest
            && format > TRACE_FORMAT
        {
            let message = format!(
                "the archive has OTF2's trace format {format}, and only those up to {TRACE_FORMAT} are read"
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Self::decode(&mut fields)
            .ok_or_else(|| Error::new(ErrorKind::Cut, "the anchor stops early").at(bytes.len()))
    }

    fn decode(fields: &mut Decoder<'a>) -> Option<Self> {
        let (anchor_version, _format) = (fields.u8()?, fields.u8()?);
        let mut anchor = Self {
            byte_order: fields.order,
            version: [fields.u8()?, fields.u8()?, fields.u8()?],
            event_chunk_size: fields.u64()?,
            definition_chunk_size: fields.u64()?,
            substrate: fields.u8()?,
            compression: fields.u8()?,
            locations: fields.u64()?,
            definitions: fields.u64()?,
            machine: fields.text()?,
            creator: fields.text()?,
            description: fields.text()?,
            properties: Vec::new(),
            trace_id: 0,
        };
        if anchor_version >= 2 {
            for _ in 0..fields.u32()? {
                anchor.properties.push((fields.text()?, fields.text()?));
            }
            anchor.trace_id = fields.u64()?;
        }
        Some(anchor)
    }

    /// The bytes of the anchor file.
    ///
    /// # Errors
    ///
    /// If one of its strings has a NUL.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut out = Encoder::new(self.byte_order);
        out.bytes.extend([chunk::START, order_mark(self.byte_order)]);
        out.bytes.extend([MAGIC, &[ANCHOR_VERSION, TRACE_FORMAT], &self.version].concat());
        out.u64(self.event_chunk_size);
        out.u64(self.definition_chunk_size);
        out.bytes.extend([self.substrate, self.compression]);
        out.u64(self.locations);
        out.u64(self.definitions);
        [self.machine, self.creator, self.description].into_iter().for_each(|text| out.text(text));
        out.u32(self.properties.len() as u32);
        for (name, value) in &self.properties {
            out.text(name);
            out.text(value);
        }
        out.u64(self.trace_id);
        // There are no snapshots and no thumbnails.
        out.u32(0);
        out.u32(0);
        out.bytes.extend([chunk::END_OF_FILE, 1, 0]);
        if out.has_failed {
            return Err(Error::new(ErrorKind::InvalidInput, "a string of the anchor has a NUL"));
        }
        Ok(out.bytes)
    }

    /// Fails, naming the cause, unless the events are in plain files.
    pub(super) fn check_readable(&self) -> Result<()> {
        let message = match (self.substrate, self.compression) {
            (SION, _) => {
                "the archive keeps its events in SION containers, which are not read; record the run with SCOREP_TRACING_USE_SION=false"
            }
            (PLAIN_FILES, UNCOMPRESSED) => return Ok(()),
            (PLAIN_FILES, _) => {
                "the archive uses OTF2's own zlib compression, which is not read; record the run without it"
            }
            _ => "the archive was written without a substrate, so it has no events",
        };
        Err(Error::new(ErrorKind::Unsupported, message))
    }
}

/// The byte order of an anchor, if `bytes` start like one.
pub(super) fn order_of(bytes: &[u8]) -> Option<ByteOrder> {
    match bytes {
        [chunk::START, mark, rest @ ..] if rest.starts_with(MAGIC) => marked_order(*mark),
        _ => None,
    }
}
