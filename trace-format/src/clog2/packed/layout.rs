//! Putting the blocks and frames of a packed log in order, and bridging what is missing.

use std::ops::Range;

use super::checkpoint::Checkpoint;
use super::frame::Frame;
use super::{line_of, records_of};
use crate::clog2::note::Note;
use crate::clog2::raw::RawRecord;
use crate::clog2::record::code;
use crate::clog2::{Preamble, preamble};
use crate::{Excerpt, Time};

/// A stretch of a log's records.
#[derive(Debug)]
pub enum Piece {
    /// The bytes of a plain block up to its last record.
    Block(Range<usize>),
    Part(Frame),
    /// The records that stand for the blocks from this number up to a checkpoint.
    Bridge(Vec<u8>, u64, Frame),
}

/// A stretch of time that a log has no records of, though it was not asked to skip them.
#[derive(Debug)]
pub struct Gap {
    pub start: Time,
    /// It has none if the log cannot be read on. `start` is then some time after that point.
    pub end: Option<Time>,
    /// Whether the log wrote over it, at its size limit. If not, the file is damaged.
    pub is_dropped: bool,
}

#[derive(Debug, Default)]
pub struct Layout {
    pub pieces: Vec<Piece>,
    pub gaps: Vec<Gap>,
    /// Whether the log has its end.
    pub is_complete: bool,
    /// Whether an excerpt has skipped any of it.
    pub is_excerpt: bool,
}

impl Layout {
    pub fn of(file: &[u8], preamble: &Preamble, excerpt: Excerpt) -> Self {
        let blocks = Blocks { file, preamble };
        let ring = preamble.buffered_blocks.max(1) as u64;
        let mut frames = Frame::all(file, blocks.start(ring));
        let has_dropped = frames.iter().any(|frame| frame.label.has_dropped);
        frames.sort_by_key(|frame| (frame.label.blocks.start, frame.label.blocks.end));
        let skipped = skip_chapters(&mut frames, file, preamble, excerpt);
        frames.retain(|frame| frame.is_intact(file));

        let first = blocks.read(0);
        let mut layout = Self { pieces: vec![Piece::Block(first.records)], ..Self::default() };
        layout.is_excerpt = skipped.iter().any(|blocks| !blocks.is_empty());
        let rank =
            records_of(blocks.of(0), preamble.byte_order).next().map_or(0, |it| line_of(it).1);
        // The latest checkpoint, and how many pieces come before it.
        let mut latest = None::<(Frame, usize)>;
        let (mut next, newest) = (1, frames.last().map(|frame| frame.label.clone()));
        for frame in frames {
            let Range { start, end } = frame.label.blocks;
            if frame.is_checkpoint() && start >= next {
                if start > next {
                    let Some((from, pieces)) = latest else { break };
                    if !skipped.contains(&(from.label.blocks.start..start)) {
                        let is_dropped = has_dropped && layout.gaps.is_empty();
                        let (start, end) = (from.label.time, Some(frame.label.time));
                        layout.gaps.push(Gap { start, end, is_dropped });
                    }
                    let [earlier, later] = [&from, &frame].map(|it| read(it, file, preamble));
                    let bridge = earlier.bridge(&later, preamble.byte_order, rank);
                    layout.pieces.truncate(pieces);
                    layout.pieces.push(Piece::Bridge(
                        bridge,
                        from.label.blocks.start,
                        frame.clone(),
                    ));
                }
                (latest, next) = (Some((frame, layout.pieces.len())), start);
            } else if start == next {
                (layout.is_complete, next) = (frame.label.is_last, end);
                layout.pieces.push(Piece::Part(frame));
            }
        }
        match newest.filter(|label| label.blocks.end > next) {
            Some(label) => {
                layout.gaps.push(Gap { start: label.time, end: None, is_dropped: false })
            }
            None if layout.is_complete => {}
            None => layout.add_ring(&blocks, ring, next),
        }
        layout
    }

    /// Adds the plain blocks from the number `next` on, which had not been packed yet.
    fn add_ring(&mut self, blocks: &Blocks<'_>, ring: u64, next: u64) {
        let in_file = (1..ring).take_while(|&slot| blocks.start(slot) < blocks.file.len());
        let mut found: Vec<_> = in_file.map(|slot| blocks.read(slot)).collect();
        found.retain(|block| block.number >= next && !block.records.is_empty());
        found.sort_by_key(|block| block.number);
        for (block, expected) in found.into_iter().zip(next..) {
            if block.number != expected {
                return self.gaps.push(Gap { start: block.time, end: None, is_dropped: false });
            }
            self.pieces.push(Piece::Block(block.records));
            if !block.is_full {
                break;
            }
        }
    }
}

fn read(frame: &Frame, file: &[u8], preamble: &Preamble) -> Checkpoint {
    let label = &frame.label;
    Checkpoint::read(frame.part(file), preamble.byte_order, label.blocks.start, label.time)
}

/// Removes the frames between checkpoints that the `excerpt` has no use for, and returns the blocks
/// that are gone. The first and the last chapter always stay, since they have the pings and the end.
fn skip_chapters(
    frames: &mut Vec<Frame>,
    file: &[u8],
    preamble: &Preamble,
    excerpt: Excerpt,
) -> Vec<Range<u64>> {
    let checkpoints = Vec::from_iter(frames.iter().filter(|it| it.is_checkpoint()).skip(1));
    let Some((&first, &last)) = checkpoints.first().zip(checkpoints.last()) else {
        return Vec::new();
    };
    let latest =
        |is_early: &dyn Fn(&Frame) -> bool| checkpoints.iter().copied().rfind(|it| is_early(it));
    let (start, end) = match excerpt {
        Excerpt::Whole => return Vec::new(),
        Excerpt::Between(from, until) => {
            let end = checkpoints.iter().copied().find(|it| it.label.time > until);
            (latest(&|it| it.label.time < from), end)
        }
        Excerpt::Latest(mut bytes) => {
            let oldest = frames.iter().rfind(|frame| {
                bytes = bytes.saturating_sub(frame.length() as u64);
                bytes == 0
            });
            let block = oldest.map(|frame| frame.label.blocks.start);
            let start = block
                .map(|block| checkpoints.iter().copied().find(|it| it.label.blocks.start >= block));
            (start.map(|start| start.unwrap_or(last)), None)
        }
    };
    // Messages that a checkpoint has not counted could not be paired after it.
    let may_end_at =
        |it: &&Frame| it.is_intact(file) && read(it, file, preamble).counts.are_whole();
    let stretches = [
        Some(first).zip(start.filter(may_end_at)),
        end.zip(end.and(Some(last)).filter(may_end_at)),
    ];
    let blocks = |(from, to): (&Frame, &Frame)| from.label.blocks.start..to.label.blocks.start;
    let skipped = Vec::from_iter(stretches.into_iter().flatten().map(blocks));
    frames.retain(|frame| {
        let blocks = &frame.label.blocks;
        !skipped.iter().any(|gone| gone.start < blocks.end && blocks.start < gone.end)
    });
    skipped
}

/// The plain blocks of a packed log.
struct Blocks<'a> {
    file: &'a [u8],
    preamble: &'a Preamble,
}

struct Block {
    number: u64,
    records: Range<usize>,
    /// The time of its first record.
    time: Time,
    is_full: bool,
}

impl<'a> Blocks<'a> {
    fn start(&self, slot: u64) -> usize {
        let start = preamble::LENGTH as u64 + slot * u64::from(self.preamble.block_size);
        start.min(self.file.len() as u64) as usize
    }

    fn of(&self, slot: u64) -> &'a [u8] {
        &self.file[self.start(slot)..self.start(slot + 1)]
    }

    /// A block that has no note of its number counts as the first, which is not in the ring.
    fn read(&self, slot: u64) -> Block {
        let (bytes, order) = (self.of(slot), self.preamble.byte_order);
        let first = records_of(bytes, order).next();
        let length: usize = records_of(bytes, order).map(RawRecord::length).sum();
        Block {
            number: if let Some(Note::Block(number)) = first.and_then(Note::of) {
                number
            } else {
                0
            },
            records: self.start(slot)..self.start(slot) + length,
            time: first.map(RawRecord::time).unwrap_or_default(),
            is_full: RawRecord::parse(&bytes[length..], order)
                .is_some_and(|it| it.code == code::END_BLOCK),
        }
    }
}
