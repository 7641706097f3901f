//! The waits and the critical path one by one, for those who draw them or put them in tables.

use trace_format::{CategoryId, Fact, SiteId, Time};

use super::delays::{Paths, Segment, TracedWait};
use super::locations::{Location, Locations};
use super::names::CallSite;
use super::waits::Pattern;
use crate::error::Result;
use crate::run::Run;
use crate::scratch::Tape;

/// A stretch of an MPI call in which a thread waited for another rank.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Wait {
    /// The world rank that waited.
    pub rank: u32,
    /// Its thread.
    pub thread: u32,
    /// The call, or the first call of a polling loop.
    pub call: CategoryId,
    /// Where in the program that was made.
    pub site: Option<SiteId>,
    /// When it was entered.
    pub call_start: Time,
    /// When the wait began.
    pub start: Time,
    /// When it ended. That is after the call only in a polling loop and in `MPI_Finalize`.
    pub end: Time,
    /// What was waited for.
    pub pattern: Pattern,
    /// The world rank that was waited for.
    pub peer: u32,
    /// The world rank where most of the wait probably began: the peer, or one that held it up.
    pub cause: u32,
}

/// A stretch of the critical path that stays on one thread.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct PathSegment {
    /// The world rank.
    pub rank: u32,
    /// Its thread.
    pub thread: u32,
    /// When the path comes to it.
    pub start: Time,
    /// When the path leaves it.
    pub end: Time,
}

/// What a report keeps in scratch space.
pub struct Streams {
    pub run: Run,
    pub locations: Locations,
    pub paths: Paths,
    pub waits: Tape<TracedWait>,
    /// From the last segment to the first.
    pub critical_path: Tape<Segment>,
}

impl Streams {
    pub fn waits(&self) -> impl Iterator<Item = Result<Wait>> {
        let wait = |TracedWait { wait, origin, path, .. }| {
            let CallSite { category: call, site } = self.paths.call_of(path)?;
            // Delays are not followed through threads that make calls and nothing else.
            let is_traced = !self.run.trace().knows(Fact::Overlap);
            let cause = if is_traced { self.locations.all()[origin as usize] } else { wait.peer };
            Some(Wait {
                rank: self.world_rank(wait.waiter),
                thread: wait.waiter.thread,
                call,
                site,
                call_start: Time::from_seconds(wait.call_start),
                start: Time::from_seconds(wait.start),
                end: Time::from_seconds(wait.end),
                pattern: wait.pattern(),
                peer: self.world_rank(wait.peer),
                cause: self.world_rank(cause),
            })
        };
        self.waits.forwards().filter_map(move |traced| traced.map(wait).transpose())
    }

    pub fn critical_path(&self) -> impl Iterator<Item = Result<PathSegment>> {
        let segment = |Segment { start, end, location }| PathSegment {
            rank: self.world_rank(location),
            thread: location.thread,
            start: Time::from_seconds(start),
            end: Time::from_seconds(end),
        };
        self.critical_path.backwards().map(move |stored| stored.map(segment))
    }

    fn world_rank(&self, location: Location) -> u32 {
        location.rank().rank(self.run.trace()).number()
    }
}
