//! What the ranks of one run share: an id, and the origin of their times.

use std::time::SystemTime;

use crate::Time;
use crate::clog2::GlobalId;

/// One run of a program. Every rank must log under the same.
///
/// One process calls [`Self::start`], and hands [`Self::id`] to the others for [`Self::join`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    ranks: u32,
    id: u64,
    pub(super) launch: Option<u64>,
}

impl Run {
    /// A run of `ranks` ranks that starts now.
    pub fn start(ranks: u32) -> Self {
        Self::join(ranks, wall_clock())
    }

    /// The run of `ranks` ranks that has this id.
    pub fn join(ranks: u32, id: u64) -> Self {
        Self { ranks, id, launch: None }
    }

    /// The same run, with a number that its launcher has given to all its ranks and to no others.
    ///
    /// Logs with the same number are read as one run even if their ids differ, as they do where
    /// ranks have no way to tell each other the id.
    #[must_use]
    pub fn launched_as(self, launch: u64) -> Self {
        Self { launch: Some(launch), ..self }
    }

    /// The id: the run's start in nanoseconds since 1970, from which all its times count.
    pub fn id(self) -> u64 {
        self.id
    }

    /// How many ranks it has.
    pub fn ranks(self) -> u32 {
        self.ranks
    }

    /// The id of its world communicator.
    pub(super) fn world_id(self) -> GlobalId {
        GlobalId::new((self.id % 1_000_000_000) as i32, self.whole_seconds(), b"")
    }

    /// The id of a rank's own communicator, which is where its host is named.
    pub(super) fn self_id(self, rank: i32, host: &str) -> GlobalId {
        GlobalId::new(!rank, self.whole_seconds(), host.as_bytes())
    }

    fn whole_seconds(self) -> Time {
        Time::from_seconds((self.id / 1_000_000_000) as f64)
    }
}

/// Nanoseconds since 1970.
pub(super) fn wall_clock() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_nanos() as u64)
}
