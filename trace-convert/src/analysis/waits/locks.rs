//! Waiting for a lock on a window, and for a target that is outside MPI.
//!
//! Nothing but time orders the ranks that lock one target, so their calls are sorted by
//! that. MPI may grant a lock late, so the wait can lie in the lock, a flush or the unlock.

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use trace_format::mpi::Operation;
use trace_format::{CommId, Partner, Relation, Time};

use super::candidate::Candidate;
use super::pattern::Pattern;
use super::search::Note;
use super::spans::{Moment, Span};
use crate::analysis::locations::Location;
use crate::error::Result;
use crate::scratch::{Keyed, Sorted};

/// The window of an [`Access`] that is a target's return to MPI.
const RETURN: u32 = u32::MAX;

/// The end of a call that may have waited for a lock, the start of one that releases it, or the
/// moment at which a rank with windows comes back to MPI.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Access {
    time: f64,
    /// The start of the call, NaN for a release, or when the rank left MPI.
    start: f64,
    location: Location,
    window: u32,
    target: u32,
    is_exclusive: u64,
}

impl Access {
    /// The world rank `target` was outside MPI from `left` until it came `back`.
    pub fn of_return(target: u32, left: f64, back: Moment) -> Self {
        let Moment { location, time } = back;
        Self { time, start: left, location, window: RETURN, target, is_exclusive: 0 }
    }
}

impl Keyed for Access {
    fn key(&self) -> u64 {
        Time::from_seconds(self.time).sort_key()
    }
}

/// Whether each lock that some ranks hold is exclusive, by its holder, window and target.
#[derive(Default)]
pub struct HeldLocks(HashMap<(Location, CommId, u32), bool>);

impl HeldLocks {
    /// Takes a lock, a flush or an unlock that has ended.
    pub fn leave(
        &mut self,
        operation: Operation,
        window: CommId,
        target: Partner,
        call: Span,
        notes: &mut Vec<Note>,
    ) {
        let key = (call.location, window, target.rank);
        if operation == Operation::Lock {
            self.0.insert(key, target.relation == Relation::ExclusiveLock);
        }
        let access = Access {
            time: call.end,
            start: call.start,
            location: call.location,
            window: window.index() as u32,
            target: target.rank,
            is_exclusive: self.0.get(&key).copied().unwrap_or(false).into(),
        };
        if operation == Operation::Unlock {
            self.0.remove(&key);
            notes.push(Note::Access(Access { time: call.start, start: f64::NAN, ..access }));
        }
        notes.push(Note::Access(access));
    }
}

/// Gives `found` a wait for each call that ended soon after a conflicting lock was released, or after
/// its target came back to MPI.
pub fn propose(
    accesses: Sorted<Access>,
    mut found: impl FnMut(Candidate) -> Result<()>,
) -> Result<()> {
    // The last two releases of each target, since the last may be the waiting unlock's own.
    let mut releases = HashMap::<_, [Option<Access>; 2]>::default();
    let mut returns = HashMap::<u32, Access>::default();
    for access in accesses {
        let access = access?;
        if access.window == RETURN {
            returns.insert(access.target, access);
            continue;
        }
        let latest = releases.entry((access.window, access.target)).or_default();
        if access.start.is_nan() {
            *latest = [Some(access), latest[0]];
            continue;
        }
        let conflicts = |it: &&Access| {
            it.location != access.location && it.is_exclusive + access.is_exclusive > 0
        };
        let call =
            Span { location: access.location, density: 1.0, start: access.start, end: access.time };
        let wait = latest.iter().flatten().find(conflicts).and_then(
            |&Access { location, time, .. }| {
                Candidate::new(Pattern::LockContention, call, Moment { location, time })?
                    .inferred_after(call.start)
            },
        );
        let stall =
            returns.get(&access.target).and_then(|&Access { location, time, start, .. }| {
                Candidate::new(Pattern::LateProgress, call, Moment { location, time })?
                    .inferred_after(start)
            });
        // A target that held the lock while it was away is contended for, whatever its progress.
        wait.or(stall).map_or(Ok(()), &mut found)?;
    }
    Ok(())
}
