//! Counting the halves whose waits cannot be told, whichever group of ranks meets them first.

use std::collections::BTreeMap;

use trace_format::calls::Lone;
use trace_format::{Place, Time, Trace, Warnings};

use crate::analysis::locations::Location;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    Lone(Lone),
    /// A receive may have been paired with the wrong send.
    UnevenChannel,
}

/// A half's time and location, and its tag or, on an uneven channel, its sender's world rank.
type Example = (Time, Location, i32);

/// How often each trouble was met, and its earliest example.
#[derive(Default)]
pub struct Firsts(BTreeMap<Trouble, (u64, Example)>);

impl Firsts {
    pub fn add(&mut self, trouble: Trouble, time: Time, location: Location, detail: i32) {
        self.add_many(trouble, (1, (time, location, detail)));
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(trouble, more)| self.add_many(trouble, more));
    }

    fn add_many(&mut self, trouble: Trouble, (count, example): (u64, Example)) {
        let (all, first) = self.0.entry(trouble).or_insert((0, example));
        *all += count;
        if example < *first {
            *first = example;
        }
    }

    /// Those about halves without a partner, and those about the rest.
    pub fn into_warnings(self, trace: &Trace) -> (Warnings, Warnings) {
        let (mut unpaired, mut of_waits) = <(Warnings, Warnings)>::default();
        let mut troubles = Vec::from_iter(self.0);
        troubles.sort_by_key(|(_, (_, first))| first.0.sort_key());
        for (trouble, (count, (time, location, detail))) in troubles {
            let mut place = Place::default();
            (place.rank, place.thread) = (location.rank().rank(trace).number(), location.thread);
            match trouble {
                Trouble::Lone(lone) => lone.warn(&mut unpaired, count, (time, place, detail)),
                Trouble::UnevenChannel => of_waits.warn_many(
                    "uneven_channels",
                    "messages on channels that lack sends or receives, whose waits cannot be told",
                    count,
                    || format!("rank {detail} to rank {} at {time:.6} s", place.rank),
                ),
            }
        }
        (unpaired, of_waits)
    }
}
