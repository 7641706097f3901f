//! Reading a rank record by record, as a packed log needs and any trace whose logs leave calls out.

use super::events::Events;
use super::note::Note;
use super::packed::part::{LONGEST, Step};
use super::packed::records::Records;
use super::raw::RawRecord;
use super::record::code;
use super::skipped::Pairer;
use super::streams::Streams;
use crate::Event;

/// The events that are decoded at once.
const BATCH: usize = 32;

/// One rank's events.
#[derive(Clone, Debug)]
pub(crate) struct Stepwise<'a> {
    events: Events<'a>,
    records: Records<'a>,
    pub(super) pairer: Option<Pairer<'a>>,
}

impl<'a> Stepwise<'a> {
    pub fn new(events: Events<'a>, streams: &'a Streams) -> Self {
        Self::with(events, streams.skipped.as_ref().map(Pairer::new))
    }

    pub(super) fn with(events: Events<'a>, pairer: Option<Pairer<'a>>) -> Self {
        Self { records: events.records(), events, pairer }
    }

    /// Adds the next events, unless there are no more.
    pub fn fill(&mut self, batch: &mut Vec<Event<'a>>) {
        let (mut buffer, order) = ([0; LONGEST], self.events.file.preamble.byte_order);
        while batch.len() < BATCH {
            let Some(Step { time, entry, is_changed }) = self.records.next(&mut buffer) else {
                return batch.extend(self.events.last_sign_of_life());
            };
            let changed = is_changed.then(|| RawRecord::parse(&buffer, order)).flatten();
            let (record, first) = (changed.unwrap_or(entry), batch.len());
            self.events.decode(time, record, entry, batch);
            let Some(pairer) = &mut self.pairer else { continue };
            if record.code == code::SOURCE
                && let Some(Note::Skip(skip)) = Note::of(record)
            {
                let place = self.events.locate(record).1;
                pairer.skip(skip, place, &self.events);
            }
            batch[first..].iter_mut().for_each(|event| pairer.pair(event, &self.events));
        }
    }
}
