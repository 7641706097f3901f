//! The archive's locations, each of which has an event file.

use std::collections::BTreeSet;

/// A thread, or the meter that holds a rank's counters. pipit fails on a thread's own counters
/// unless all of them are read at every event, so they go to a location of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    pub is_meter: bool,
    pub thread: u32,
    /// The archive's number for its rank.
    pub rank: u32,
}

impl Location {
    pub fn thread(rank: u32, thread: u32) -> Self {
        Self { is_meter: false, thread, rank }
    }

    pub fn meter(rank: u32) -> Self {
        Self { is_meter: true, thread: 0, rank }
    }
}

/// The first thread of each rank in order, then the other threads, then the meters.
pub struct Locations(Vec<Location>);

impl Locations {
    pub fn new(ranks: u32, others: &BTreeSet<Location>) -> Self {
        let firsts = (0..ranks).map(|rank| Location::thread(rank, 0));
        Self(firsts.chain(others.iter().copied()).collect())
    }

    pub fn all(&self) -> &[Location] {
        &self.0
    }

    /// A location's id is its position, since ViTE needs those of first threads to be their ranks.
    #[inline]
    pub fn id(&self, location: Location) -> u64 {
        match location {
            Location { is_meter: false, thread: 0, rank } => rank.into(),
            _ => self.0.partition_point(|&other| other < location) as u64,
        }
    }
}
