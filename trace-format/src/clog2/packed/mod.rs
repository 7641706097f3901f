//! Packed logs: what a rank's log becomes once it outgrows a few megabytes.
//!
//! ```text
//! preamble | first block | ring of blocks | frames
//! ```
//!
//! The rank goes on writing plain blocks, but into a ring. Each few blocks that it has finished become
//! a [`part`], which is read in place like the blocks, and is about a tenth of their size. After each
//! few parts comes a [`checkpoint`]. Parts and checkpoints are stored in [`frame`]s.
//!
//! At its size limit, a log writes its frames over the oldest ones that follow its start. Nothing
//! says where anything is, so nothing can be out of date when the rank is killed or the file is
//! copied: every frame and block has its number, and a reader finds the [`layout`] from those.
//! The checkpoints on both sides of any stretch that is missing tell what happened in it.

pub(crate) mod checkpoint;
pub(crate) mod frame;
pub(crate) mod layout;
pub(crate) mod part;
pub(crate) mod records;

use super::note::Note;
use super::padding::Padding;
use super::raw::RawRecord;
use super::record::code;
use super::{Body, Record};
use crate::{ByteOrder, Time};

/// The ordinary records that `bytes` start with.
pub(crate) fn records_of(
    mut bytes: &[u8],
    order: ByteOrder,
) -> impl Iterator<Item = RawRecord<'_>> {
    std::iter::from_fn(move || RawRecord::take_ordinary(&mut bytes, order))
}

/// Whether a record must be read before any event, and in the order of the log.
#[inline]
pub(crate) fn is_declaration(record: RawRecord<'_>) -> bool {
    match record.code {
        code::EVENT | code::CARGO | code::MESSAGE | code::COLLECTIVE => false,
        code::SOURCE => matches!(Note::of(record), Some(Note::Piece(..) | Note::Amend(..))),
        _ => true,
    }
}

/// Records that are made here, and not by the program.
#[derive(Debug)]
pub(crate) struct Made {
    pub bytes: Vec<u8>,
    pub order: ByteOrder,
    /// The time of the next one.
    pub time: Time,
}

impl Made {
    pub fn new(order: ByteOrder, time: Time) -> Self {
        Self { bytes: Vec::new(), order, time }
    }

    pub fn push(
        &mut self,
        (comm, rank): (i32, i32),
        thread: u32,
        body: Body<'_>,
        padding: Padding,
    ) {
        let (start, thread) = (self.bytes.len(), thread as i32);
        self.bytes.resize(start + body.record_length(), 0);
        let record = Record { time: self.time, comm, rank, thread, body };
        record.encode(&mut self.bytes[start..], self.order, padding);
    }

    pub fn note(&mut self, line: (i32, i32), thread: u32, note: Note<'_>) {
        self.push(line, thread, note.encode().body(), Padding::default());
    }

    /// Adds a record of the log, with the new time.
    pub fn copy(&mut self, record: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(record);
        set_time(&mut self.bytes[start..], self.order, self.time);
    }
}

#[inline]
fn set_time(bytes: &mut [u8], order: ByteOrder, time: Time) {
    crate::bytes::FieldsMut { bytes, order }.f64(0, time.seconds());
}

/// The communicator of a record, and the rank in it.
#[inline]
pub(crate) fn line_of(record: RawRecord<'_>) -> (i32, i32) {
    (record.line().0, record.line().1 as i32)
}
