//! Frames: a part or a checkpoint, behind a header by which it can be found anywhere in a file.

use std::ops::Range;

use super::part::{self, Part};
use crate::bytes::{Fields, FieldsMut};
use crate::clog2::raw::RawRecord;
use crate::{ByteOrder, Time};

const MAGIC: &[u8; 4] = b"\x89PK3";
const HEADER: usize = 48;

/// Every frame starts at a multiple of this.
const ALIGNMENT: usize = 8;

/// What a header says of the content.
#[derive(Clone, Debug)]
pub struct Label {
    /// The blocks that it stands for. A checkpoint has none, and comes before the first of the range.
    pub blocks: Range<u64>,
    /// The time of the last record so far.
    pub time: Time,
    /// Whether the log ends with it.
    pub is_last: bool,
    /// Whether the log has begun to write over older frames.
    pub has_dropped: bool,
}

/// What a header says of the bytes after it.
#[derive(Clone, Copy, Debug)]
pub struct Content {
    length: usize,
    dictionary: usize,
    events: u64,
}

/// Makes the frame of some records in `out`, but for its header.
pub fn encode<'a>(records: impl Iterator<Item = RawRecord<'a>>, out: &mut Vec<u8>) -> Content {
    let mut events = 0;
    out.clear();
    out.resize(HEADER, 0);
    let dictionary = part::pack(records.inspect(|&it| events += it.event_count(true)), out);
    let length = out.len() - HEADER;
    out.resize(out.len().next_multiple_of(ALIGNMENT), 0);
    Content { length, dictionary, events }
}

/// Fills in the header of a frame.
pub fn label(frame: &mut [u8], Content { length, dictionary, events }: Content, label: &Label) {
    let checksum = crc32fast::hash(&frame[HEADER..][..length]);
    let mut f = FieldsMut { bytes: frame, order: ByteOrder::Little };
    f.raw(0, 4, MAGIC);
    f.i32s(8, [checksum as i32, length as i32, dictionary as i32, events as i32]);
    f.i64(24, label.blocks.start as i64);
    let flags = i32::from(label.is_last) | i32::from(label.has_dropped) << 1;
    f.i32s(32, [(label.blocks.end - label.blocks.start) as i32, flags]);
    f.f64(40, label.time.seconds());
    f.i32(4, crc32fast::hash(&f.bytes[8..HEADER]) as i32);
}

/// A frame whose header is sound.
#[derive(Clone, Debug)]
pub struct Frame {
    pub label: Label,
    /// How many events its records stand for.
    pub events: u32,
    /// Where the dictionary is in the file. The steps go on from there to `end`.
    pub dictionary: Range<usize>,
    end: usize,
    checksum: u32,
}

impl Frame {
    /// All frames from `offset` on. Between them may lie zeros, or what is left of older ones.
    pub fn all(file: &[u8], mut offset: usize) -> Vec<Self> {
        let mut frames = Vec::new();
        while offset < file.len() {
            let frame = Self::at(file, offset);
            offset = frame.as_ref().map_or(offset + 1, |it| it.end).next_multiple_of(ALIGNMENT);
            frames.extend(frame);
        }
        frames
    }

    #[inline]
    fn at(file: &[u8], offset: usize) -> Option<Self> {
        let bytes = file[offset..].get(..HEADER).filter(|bytes| bytes.starts_with(MAGIC))?;
        let f = Fields { bytes, order: ByteOrder::Little };
        let number = |at| f.i32(at) as u32;
        let (first, start) = (u64::try_from(f.i64(24)).ok()?, offset + HEADER);
        let (blocks, time) = (first..first + u64::from(number(32)), f.time(40));
        let frame = Self {
            label: Label {
                blocks,
                time,
                is_last: number(36) & 1 != 0,
                has_dropped: number(36) & 2 != 0,
            },
            events: number(20),
            dictionary: start..start.checked_add(number(16) as usize)?,
            end: start.checked_add(number(12) as usize)?,
            checksum: number(8),
        };
        let fits = frame.dictionary.end <= frame.end && frame.end <= file.len() && first < 1 << 44;
        (fits && time.is_plausible() && number(4) == crc32fast::hash(&bytes[8..])).then_some(frame)
    }

    pub fn is_checkpoint(&self) -> bool {
        self.label.blocks.is_empty()
    }

    /// Whether all of it was written, and is as it was. This reads it.
    pub fn is_intact(&self, file: &[u8]) -> bool {
        crc32fast::hash(&file[self.dictionary.start..self.end]) == self.checksum
    }

    pub fn length(&self) -> usize {
        self.end - self.dictionary.start
    }

    pub fn part<'a>(&self, file: &'a [u8]) -> Part<'a> {
        Part {
            dictionary: &file[self.dictionary.clone()],
            steps: &file[self.dictionary.end..self.end],
        }
    }
}
