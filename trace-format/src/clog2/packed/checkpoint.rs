//! Checkpoints, and the records that stand for all that lies between two of them.
//!
//! A checkpoint is a list of records, in three sections:
//!
//! 1. All that has happened since the log started: the declarations, each with the number of its
//!    block as its time; the counts of halves and of collective calls; and the summaries. A note of a
//!    dropped stretch, which has the seconds that the rank has run, ends the section.
//! 2. The records that would end all open states and requests, and then a pause.
//! 3. The records that would resume, and start those states and the posted receives again.

use std::collections::BTreeMap;

use super::part::{Part, Steps};
use super::{Made, is_declaration, line_of, records_of};
use crate::clog2::counts::Counts;
use crate::clog2::note::Note;
use crate::{ByteOrder, Measure, Sums, Time};

/// A thread, a start event, the number of a call site, and a measure.
pub type Key = (u32, i32, u32, Measure);

#[derive(Default)]
pub struct Checkpoint {
    time: Time,
    /// The first block after it.
    block: u64,
    declarations: Vec<u8>,
    pub counts: Counts,
    sums: BTreeMap<Key, Sums>,
    seconds_run: f64,
    closing: Vec<u8>,
    opening: Vec<u8>,
}

impl Checkpoint {
    pub fn read(part: Part<'_>, order: ByteOrder, block: u64, time: Time) -> Self {
        let (mut checkpoint, mut bytes) = (Self { block, time, ..Self::default() }, Vec::new());
        Steps::new(part, order).unpack(&mut bytes);
        let mut records = records_of(&bytes, order);
        for record in records.by_ref() {
            match Note::of(record) {
                Some(Note::Skip(skip)) => checkpoint.counts.add(line_of(record), skip),
                Some(Note::Summary(measure, event, site, sums)) => {
                    let key = (record.thread(), event, site, measure);
                    checkpoint.sums.insert(key, Sums::decode(sums));
                }
                Some(Note::Dropped(seconds)) => {
                    checkpoint.seconds_run = seconds;
                    break;
                }
                _ if is_declaration(record) => checkpoint.declarations.extend(record.bytes()),
                _ => {}
            }
        }
        let closing = records.by_ref().take_while(|&it| Note::of(it) != Some(Note::Pause));
        closing.for_each(|record| checkpoint.closing.extend(record.bytes()));
        records.for_each(|record| checkpoint.opening.extend(record.bytes()));
        checkpoint
    }

    /// The records that lead from this checkpoint to a `later` one, for the log of `rank`.
    pub fn bridge(&self, later: &Self, order: ByteOrder, rank: i32) -> Vec<u8> {
        let (mut made, world) = (Made::new(order, self.time), (0, rank));
        let is_summary = |&record: &_| matches!(Note::of(record), Some(Note::Summary(..)));
        let closing = || records_of(&self.closing, order);
        closing().filter(|it| !is_summary(it)).for_each(|record| made.copy(record.bytes()));
        let declared = records_of(&later.declarations, order);
        for record in declared.filter(|it| it.time().seconds() >= self.block as f64) {
            made.copy(record.bytes());
        }
        made.note(world, 0, Note::Pause);
        made.note(world, 0, Note::Dropped((later.seconds_run - self.seconds_run).max(0.0)));
        for (key @ &(thread, event, site, measure), &sums) in &later.sums {
            let earlier = self.sums.get(key).copied().unwrap_or_default();
            let sums = Sums {
                count: sums.count - earlier.count,
                total: sums.total - earlier.total,
                ..sums
            };
            if sums.count != 0 || sums.total != 0.0 {
                made.note(world, thread, Note::Summary(measure, event, site, &sums.encode()));
            }
        }
        closing().filter(is_summary).for_each(|record| made.copy(record.bytes()));
        for (line, skip) in later.counts.since(&self.counts) {
            made.note(line, 0, Note::Skip(skip));
        }
        made.time = later.time;
        records_of(&later.opening, order).for_each(|record| made.copy(record.bytes()));
        made.bytes
    }
}
