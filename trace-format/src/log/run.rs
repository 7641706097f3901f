//! What the ranks of one run share: an id, and the origin of their times.

use std::time::{Instant, SystemTime};

use crate::Time;
use crate::clog2::GlobalId;

/// One run of a program. Every rank must log under the same.
///
/// One process calls [`Self::start`], and hands [`Self::id`] to the others for [`Self::join`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    ranks: u32,
    id: u64,
}

impl Run {
    /// A run of `ranks` ranks that starts now.
    pub fn start(ranks: u32) -> Self {
        Self { ranks, id: wall_clock() }
    }

    /// The run of `ranks` ranks that has this id.
    pub fn join(ranks: u32, id: u64) -> Self {
        Self { ranks, id }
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

/// The monotonic clock, set once by the wall clock, so that ranks agree as well as their hosts do.
#[derive(Debug)]
pub(super) struct Clock {
    origin: Instant,
    time_at_origin: Time,
}

impl Clock {
    pub fn of(run: Run) -> Self {
        // The process can be held up between two readings, so the closest of a few pairs is taken.
        let read = || {
            let (before, wall) = (Instant::now(), wall_clock());
            (before.elapsed(), before, wall)
        };
        let (gap, before, wall) = (0..8).map(|_| read()).fold(read(), Ord::min);
        let nanoseconds = wall.wrapping_sub(run.id) as i64;
        Self {
            origin: before + gap / 2,
            time_at_origin: Time::from_seconds(nanoseconds as f64 * 1e-9),
        }
    }

    #[inline]
    pub fn now(&self) -> Time {
        let elapsed = self.origin.elapsed();
        self.time_at_origin + (elapsed.as_secs() as f64 + f64::from(elapsed.subsec_nanos()) * 1e-9)
    }
}

fn wall_clock() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_nanos() as u64)
}
