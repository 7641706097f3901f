//! What each of the two threads of a wait has done since they last synchronised.
//!
//! Two threads synchronise when one waits for the other, or when both are in a collective call that
//! none leaves before all have come. Which collective call that was follows from the waits alone,
//! and is the job of [`Groups`]. The rest each [`Thread`] works out by itself, so threads can go
//! through their waits side by side.

use std::ops::Range;

use foldhash::HashMap;

use super::cursor::Cursor;
use super::paths::PathId;
use super::versions::{RunningTotals, Version};
use crate::analysis::locations::Location;
use crate::analysis::waits::Candidate;
use crate::error::Result;

/// The collective synchronisations that each thread remembers.
const MOST_GROUPS: usize = 6;

/// One thread's role in a wait.
#[derive(Clone, Copy)]
pub struct Role {
    pub is_waiter: bool,
    /// The slot of the latest collective synchronisation that it shares with the other thread.
    pub shared: Option<u8>,
    /// The slot for this one, if the wait is in a collective call that it has not joined yet.
    pub joined: Option<u8>,
}

/// A thread's latest collective synchronisations, oldest first, each as its group and time, with the
/// slot in which the [`Thread`] keeps it.
#[derive(Clone, Default)]
pub struct Groups(Vec<((u32, f64), u8)>);

impl Groups {
    /// The slots, here and in `other`, of the latest that both have.
    pub fn shared_with(&self, other: &Self) -> Option<(u8, u8)> {
        let in_both = |own: &(_, u8)| Some((own.1, other.0.iter().find(|it| it.0 == own.0)?.1));
        self.0.iter().rev().find_map(in_both)
    }

    /// The slot for the synchronisation that ends `wait`, if that is a collective one and is new.
    pub fn join(&mut self, wait: &Candidate) -> Option<u8> {
        let meeting = (wait.group, wait.end);
        if wait.group == 0 || self.0.last().is_some_and(|last| last.0 == meeting) {
            return None;
        }
        // The last but one of a group stays, for members whose waits have yet to be taken.
        let mut of_group = (0..self.0.len()).filter(|&index| self.0[index].0.0 == wait.group);
        let stale = of_group.next().filter(|_| of_group.next().is_some());
        let stale = stale.or((self.0.len() == MOST_GROUPS).then_some(0));
        let slot = stale.map_or(self.0.len() as u8, |stale| self.0.remove(stale).1);
        self.0.push((meeting, slot));
        Some(slot)
    }
}

/// A thread's waits up to some time.
#[derive(Clone, Copy, Default)]
pub struct Waits {
    pub count: u64,
    seconds: f64,
}

/// How a thread stood when it synchronised with others.
#[derive(Default)]
struct Synchronisation {
    time: Option<f64>,
    totals: Version,
    waits: Waits,
    completion: Completion,
}

/// The call in which a thread synchronised, and for how many seconds that went on. The seconds that
/// both threads then spent in their calls are nobody's delay.
#[derive(Clone, Copy, Default)]
pub struct Completion {
    pub call: Option<PathId>,
    pub seconds: f64,
}

/// A thread's time in one path during an interval, its visits, and how many of those took notable time.
#[derive(Clone, Copy, Default)]
pub struct Gain {
    pub seconds: f64,
    pub path: PathId,
    pub visits: f32,
    pub long_visits: u16,
}

/// What one thread has done between a synchronisation and a wait.
pub struct Interval {
    /// Where its time in each path is, in the list that [`Thread::take`] was given.
    pub gains: Range<usize>,
    pub completion: Completion,
    /// The number of its first wait since, and the seconds of all of those.
    pub first_wait: u64,
    pub waited: f64,
    /// The call that it is in at the end.
    pub call: Option<PathId>,
}

pub struct Thread<'a> {
    pub cursor: Cursor<'a>,
    pub totals: RunningTotals,
    pub waits: Waits,
    /// By their slots.
    groups: Vec<Synchronisation>,
    /// For each other thread, from when one of the two last waited for the other.
    pairs: HashMap<Location, Synchronisation>,
}

impl<'a> Thread<'a> {
    pub fn new(cursor: Cursor<'a>) -> Self {
        let (totals, waits, groups, pairs) = Default::default();
        Self { cursor, totals, waits, groups, pairs }
    }

    /// Advances to the start of a wait, to something that another thread waited for, or to the end.
    pub fn arrive(&mut self, time: f64) -> Result<()> {
        self.cursor.advance(
            time,
            #[inline(always)]
            |path, more| self.totals.add(path, more),
        )
    }

    /// Takes the thread's next wait, or the next wait for it. Its time in each path goes to `gains`.
    pub fn take(
        &mut self,
        wait: &Candidate,
        role: Role,
        gains: &mut Vec<Gain>,
    ) -> Result<Interval> {
        let (other, time) =
            if role.is_waiter { (wait.peer, wait.start) } else { (wait.waiter, wait.end) };
        self.arrive(time)?;
        let start = Synchronisation::default();
        let of_pair = self.pairs.get(&other).unwrap_or(&start);
        let of_group = role.shared.map(|slot| &self.groups[usize::from(slot)]);
        let Synchronisation { totals, waits, completion, .. } =
            of_group.filter(|group| group.time > of_pair.time).unwrap_or(of_pair);
        let first = gains.len();
        self.totals.since(totals, |path, total| {
            let (seconds, long_visits) = (total.seconds, (total.long_visits() + 0.5) as u16);
            gains.push(Gain { path, seconds, long_visits, visits: total.visits as f32 });
        });
        let interval = Interval {
            gains: first..gains.len(),
            completion: *completion,
            first_wait: waits.count,
            waited: self.waits.seconds - waits.seconds,
            call: self.cursor.call(),
        };
        if role.is_waiter {
            self.cursor.skip(wait.end)?;
            self.waits.count += 1;
            self.waits.seconds += wait.end - wait.start;
        }
        self.synchronise(wait, other, role.joined);
        Ok(interval)
    }

    /// With how many other threads it remembers a wait.
    pub fn pairs(&self) -> usize {
        self.pairs.len()
    }

    pub fn forget_pairs(&mut self) {
        std::mem::take(&mut self.pairs).into_values().for_each(|it| self.totals.forget(it.totals));
    }

    fn synchronise(&mut self, wait: &Candidate, other: Location, joined: Option<u8>) {
        let kept = match joined.map(usize::from) {
            Some(slot) => {
                self.groups.resize_with(self.groups.len().max(slot + 1), Default::default);
                &mut self.groups[slot]
            }
            None if wait.group > 0 => return,
            None => self.pairs.entry(other).or_default(),
        };
        (kept.time, kept.waits) = (Some(wait.end), self.waits);
        self.totals.keep(&mut kept.totals);
        let seconds = (self.cursor.next_time() - wait.end).min(wait.completion.into());
        kept.completion = Completion { call: self.cursor.call(), seconds };
    }
}
