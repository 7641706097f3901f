//! Reading legacy CLOG records from borrowed bytes.

use std::iter::FusedIterator;

use super::{Body, Record};
use crate::bytes::Fields;
use crate::legacy::files::starts_like_a_log;
use crate::{ByteOrder, Error, ErrorKind, Result};

const SMALL_BLOCK: usize = 1024;
const LARGE_BLOCK: usize = 65_536;
const HEADER_LENGTH: usize = 24;
const LONGEST_RECORD: usize = 80;

/// A legacy CLOG file.
#[derive(Clone, Debug)]
pub struct Reader<'a>(Records<'a>);

impl<'a> Reader<'a> {
    /// Recognises the file in `bytes`.
    ///
    /// # Errors
    ///
    /// If the bytes do not start with a record of a possible time and rank, or if what follows
    /// that is no record.
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        Records::new(bytes).map(Self)
    }

    /// The bytes in a block. The file does not say: they are told from where its first block ends.
    pub fn block_size(&self) -> usize {
        self.0.block_size
    }

    /// The records in file order.
    pub fn records(&self) -> Records<'a> {
        self.0.clone()
    }
}

/// The records of a legacy CLOG file, end markers included.
///
/// An error is damage, and not the end: the rest of that block is skipped and reading goes on with
/// the next. A file without its end-of-log record ends with an [`ErrorKind::Cut`].
#[derive(Clone, Debug)]
pub struct Records<'a> {
    file: &'a [u8],
    block_size: usize,
    /// Where the next record is and where its block ends, until the log is over.
    position: Option<(usize, usize)>,
}

impl<'a> Records<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Result<Self> {
        let records = Self::with_blocks(bytes, block_size(bytes));
        if starts_like_a_log(records.clone(), |first| (first.time, first.rank)) {
            Ok(records)
        } else {
            Err(Error::new(ErrorKind::NotATrace, "not a legacy CLOG file"))
        }
    }

    fn with_blocks(file: &'a [u8], block_size: usize) -> Self {
        Self { file, block_size, position: Some((0, block_size)) }
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (at, block_end) = self.position.take()?;
        let next_block = Some((block_end, block_end + self.block_size));
        let rest = self.file.get(at..block_end.min(self.file.len())).unwrap_or_default();
        let Some((record, length)) = parse(rest) else {
            let error = if at + LONGEST_RECORD > self.file.len() {
                Error::new(ErrorKind::Cut, "the log has no end record")
            } else {
                self.position = next_block;
                Error::new(ErrorKind::Corrupt, "no record is here; the rest of the block is lost")
            };
            return Some(Err(error.at(at.min(self.file.len()))));
        };
        self.position = match record.body {
            Body::EndLog if starts_record(self.file, block_end) => {
                self.position = next_block;
                let message = "an end of log stands before the last block";
                return Some(Err(Error::new(ErrorKind::Corrupt, message).at(at)));
            }
            Body::EndLog => None,
            Body::EndBlock => next_block,
            _ => Some((at + length, block_end)),
        };
        Some(Ok(record))
    }
}

impl FusedIterator for Records<'_> {}

/// Blocks are small if the first run of records stops within one, and that size yields more records.
fn block_size(file: &[u8]) -> usize {
    let mut at = 0;
    while let Some((record, length)) = parse(&file[at..]) {
        at += length;
        // Whatever follows the end of a log that has one large block is junk.
        if at > SMALL_BLOCK || (record.body == Body::EndLog && file.len() == LARGE_BLOCK) {
            return LARGE_BLOCK;
        }
        if matches!(record.body, Body::EndBlock | Body::EndLog) {
            break;
        }
    }
    let head = &file[..file.len().min(2 * LARGE_BLOCK)];
    let yield_of = |size| Records::with_blocks(head, size).flatten().count();
    if yield_of(SMALL_BLOCK) > yield_of(LARGE_BLOCK) { SMALL_BLOCK } else { LARGE_BLOCK }
}

fn starts_record(file: &[u8], at: usize) -> bool {
    file.get(at..).and_then(parse).is_some()
}

/// The record that `bytes` start with, and its length.
#[inline]
fn parse(bytes: &[u8]) -> Option<(Record<'_>, usize)> {
    let header = Fields { bytes: bytes.get(..HEADER_LENGTH)?, order: ByteOrder::Big };
    let length = usize::try_from(header.i32(12)).ok()?.checked_mul(8)?;
    let f = Fields { bytes: bytes.get(HEADER_LENGTH..length)?, ..header };
    let word = |index: usize| f.i32(4 * index);
    let body = match (header.i32(8), f.bytes.len()) {
        (-2, 0) => Body::EndLog,
        (-1, 0) => Body::EndBlock,
        (1, 32) => {
            Body::Raw { event: word(0), data: word(1), source: word(2), text: f.text(16, 16) }
        }
        (2, 24) => {
            let [event, tag, peer, comm, bytes, source] = std::array::from_fn(word);
            Body::Message { event, tag, peer, comm, bytes, source }
        }
        (3, 24) => {
            let [event, root, comm, bytes, source] = std::array::from_fn(word);
            Body::Collective { event, root, comm, bytes, source }
        }
        (4, 16) => Body::Comm { event: word(0), parent: word(1), comm: word(2), source: word(3) },
        (5, 24) => Body::EventDef { event: word(0), name: f.text(8, 16) },
        (6, 56) => {
            let [state, start, end] = std::array::from_fn(word);
            Body::StateDef { state, start, end, color: f.text(16, 24), name: f.text(40, 16) }
        }
        (7, 48) => Body::Source { id: word(0), line: word(1), file: f.text(8, 40) },
        (8, 8) => Body::Shift(f.f64(0)),
        _ => return None,
    };
    Some((Record { time: header.time(0), rank: header.i32(16), body }, length))
}
