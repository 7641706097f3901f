//! One rank's records, one at a time, from a plain log or from the pieces of a packed one.

use std::io::Cursor;

use super::layout::{Layout, Piece};
use super::part::{LONGEST, Part, Step, Steps};
use super::records_of;
use crate::clog2::index::Stretch;
use crate::clog2::note::Note;
use crate::clog2::padding::Padding;
use crate::clog2::raw::RawRecord;
use crate::clog2::record::{code, padding_offset};
use crate::clog2::{Preamble, Record, Writer, preamble};
use crate::{Excerpt, Result};

/// By how much the padding of a record is higher than it says, by the offset of its end.
pub type Amendments = [(u64, u32)];

#[derive(Clone, Debug)]
pub struct Records<'a> {
    file: &'a [u8],
    preamble: &'a Preamble,
    /// A log has one of these two.
    stretches: &'a [Stretch],
    pieces: &'a [Piece],
    /// What is left of the current one.
    plain: &'a [u8],
    steps: Steps<'a>,
    /// Where the next record would be in the plain log. Each block but the first says where it is.
    offset: u64,
    /// Those of the records to come, in order.
    amendments: &'a Amendments,
}

impl<'a> Records<'a> {
    pub fn new(
        (file, preamble): (&'a [u8], &'a Preamble),
        stretches: &'a [Stretch],
        pieces: &'a [Piece],
        amendments: &'a Amendments,
    ) -> Self {
        let steps = Steps::new(Part { dictionary: &[], steps: &[] }, preamble.byte_order);
        Self {
            file,
            preamble,
            stretches,
            pieces,
            plain: &[],
            steps,
            offset: preamble::LENGTH as u64,
            amendments,
        }
    }

    #[inline(always)]
    pub fn next(&mut self, buffer: &mut [u8; LONGEST]) -> Option<Step<'a>> {
        let mut step = match self.steps.next(buffer) {
            Some(step) => step,
            None => self.next_of_any(buffer)?,
        };
        if !self.amendments.is_empty() {
            self.amend(&mut step, buffer);
        }
        Some(step)
    }

    #[inline(never)]
    fn next_of_any(&mut self, buffer: &mut [u8; LONGEST]) -> Option<Step<'a>> {
        let (order, block_size) = (self.preamble.byte_order, self.preamble.block_size as usize);
        self.steps = Steps::new(Part { dictionary: &[], steps: &[] }, order);
        loop {
            if let Some(entry) = RawRecord::take_ordinary(&mut self.plain, order) {
                return Some(Step { time: entry.time(), entry, is_changed: false });
            } else if !self.plain.is_empty() {
                // Only a stretch goes on after the end of a block.
                let offset = self.plain.as_ptr().addr().wrapping_sub(self.file.as_ptr().addr());
                let used = offset.wrapping_sub(preamble::LENGTH) % block_size;
                self.plain = self.plain.get(block_size - used..).unwrap_or_default();
            } else if let Some(stretch) = self.stretches.split_off_first() {
                self.plain = &self.file[stretch.bytes()];
            } else {
                match self.pieces.split_off_first()? {
                    Piece::Block(bytes) => self.plain = &self.file[bytes.clone()],
                    Piece::Bridge(bytes, ..) => (self.plain, self.offset) = (bytes, 0),
                    Piece::Part(frame) => {
                        self.steps = Steps::new(frame.part(self.file), order);
                        if let Some(step) = self.steps.next(buffer) {
                            return Some(step);
                        }
                    }
                }
            }
        }
    }

    #[cold]
    fn amend(&mut self, step: &mut Step<'a>, buffer: &mut [u8; LONGEST]) {
        let offset = &mut self.offset;
        let (entry, order) = (step.entry, self.preamble.byte_order);
        let record = if step.is_changed { RawRecord::parse(buffer, order) } else { Some(entry) };
        if let Some(Note::Block(block)) = record.and_then(Note::of) {
            *offset = preamble::LENGTH as u64 + block * u64::from(self.preamble.block_size);
        }
        *offset += entry.length() as u64;
        while let [(end, by), later @ ..] = self.amendments
            && end <= offset
        {
            self.amendments = later;
            if end == offset && entry.code == code::MESSAGE {
                if !std::mem::replace(&mut step.is_changed, true) {
                    buffer[..entry.length()].copy_from_slice(entry.bytes());
                }
                Padding::raise(&mut buffer[padding_offset(entry.code)..], *by);
            }
        }
    }
}

/// The amendments of a packed log, in order.
pub fn amendments(file: &[u8], preamble: &Preamble, pieces: &[Piece]) -> Vec<(u64, u32)> {
    let stored = pieces.iter().map(|piece| match piece {
        Piece::Block(bytes) => &file[bytes.clone()],
        Piece::Part(frame) => frame.part(file).dictionary,
        Piece::Bridge(..) => &[],
    });
    let notes =
        stored.flat_map(|bytes| records_of(bytes, preamble.byte_order)).filter_map(Note::of);
    let amendment = |note| if let Note::Amend(end, by) = note { Some((end, by)) } else { None };
    let mut amendments: Vec<_> = notes.filter_map(amendment).collect();
    amendments.sort_unstable();
    amendments
}

/// Hands `out` the plain log that a packed one stands for, a block at a time. It has no table.
pub fn unpack(
    file: &[u8],
    preamble: &Preamble,
    mut out: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let layout = Layout::of(file, preamble, Excerpt::Whole);
    let amendments = amendments(file, preamble, &layout.pieces);
    let mut records = Records::new((file, preamble), &[], &layout.pieces, &amendments);
    let plain = Preamble { is_packed: false, ..preamble.clone() };
    let (mut writer, mut buffer) = (Writer::new(Cursor::new(Vec::new()), plain)?, [0; LONGEST]);
    while let Some(Step { time, entry, is_changed }) = records.next(&mut buffer) {
        let record =
            RawRecord::parse(&buffer, preamble.byte_order).filter(|_| is_changed).unwrap_or(entry);
        match Note::of(record) {
            Some(Note::Amend(..) | Note::Block(_)) => {}
            _ => writer.copy(&Record { time, ..record.decode() }, record.bytes())?,
        }
        writer.drain(&mut out)?;
    }
    writer.stop(layout.is_complete)?;
    writer.drain(&mut out)
}
