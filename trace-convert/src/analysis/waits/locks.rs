//! Waiting for a lock on a window.
//!
//! The replay knows no order among the ranks that lock one target, so their calls are sorted by
//! time. MPI may grant a lock late, so the wait can lie in the lock, a flush or the unlock.

use std::path::Path;

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use trace_format::mpi::Operation;
use trace_format::{CommId, Partner, Relation, Time};

use super::calls::{Location, Moment, Span};
use super::candidate::Candidate;
use super::pattern::Pattern;
use crate::error::Result;
use crate::scratch::{Keyed, Sorter};

/// The end of a call that may have waited for a lock, or the start of one that releases it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Access {
    time: f64,
    /// The start of the call, or NaN for a release.
    start: f64,
    location: Location,
    window: u32,
    target: u32,
    is_exclusive: u32,
}

impl Keyed for Access {
    fn key(&self) -> u64 {
        Time::from_seconds(self.time).sort_key()
    }
}

pub struct Locks {
    /// Whether each lock that is held is exclusive, by its holder, window and target.
    held: HashMap<(Location, CommId, u32), bool>,
    accesses: Sorter<Access>,
}

impl Locks {
    pub fn new(folder: &Path) -> Self {
        Self { held: HashMap::default(), accesses: Sorter::new(folder) }
    }

    /// Takes a lock, a flush or an unlock that has ended.
    pub fn leave(
        &mut self,
        operation: Operation,
        window: CommId,
        target: Partner,
        call: Span,
    ) -> Result<()> {
        let key = (call.location, window, target.rank);
        if operation == Operation::Lock {
            self.held.insert(key, target.relation == Relation::ExclusiveLock);
        }
        let access = Access {
            time: call.end,
            start: call.start,
            location: call.location,
            window: window.index() as u32,
            target: target.rank,
            is_exclusive: self.held.get(&key).copied().unwrap_or(false).into(),
        };
        if operation == Operation::Unlock {
            self.held.remove(&key);
            self.accesses.push(Access { time: call.start, start: f64::NAN, ..access })?;
        }
        self.accesses.push(access)
    }

    /// Gives `found` a wait for each call that ended soon after a conflicting lock was released.
    pub fn finish(self, mut found: impl FnMut(Candidate)) -> Result<()> {
        // The last two releases of each target, since the last may be the waiting unlock's own.
        let mut releases = HashMap::<_, [Option<Access>; 2]>::default();
        for access in self.accesses.finish()? {
            let access = access?;
            let latest = releases.entry((access.window, access.target)).or_default();
            if access.start.is_nan() {
                *latest = [Some(access), latest[0]];
                continue;
            }
            let conflicts = |it: &&Access| {
                it.location != access.location && it.is_exclusive + access.is_exclusive > 0
            };
            let call = Span {
                location: access.location,
                density: 1.0,
                start: access.start,
                end: access.time,
            };
            let wait = latest.iter().flatten().find(conflicts).and_then(
                |&Access { location, time, .. }| {
                    Candidate::new(Pattern::LockContention, call, Moment { location, time })?
                        .inferred_after(call.start)
                },
            );
            wait.into_iter().for_each(&mut found);
        }
        Ok(())
    }
}
