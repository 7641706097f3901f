//! Cutting a trace into segments, which can be replayed side by side.
//!
//! A segment ends at a consistent cut: all ranks have left the same collective call on the world,
//! and no message or other call is under way. No pair then has an end in each of two segments. The
//! cuts depend only on the trace, and not on the number of threads.

use std::ops::ControlFlow;

use foldhash::HashMap;
use trace_format::{CommId, Event, EventKind, RankEvents, Trace};

use super::series::{Classifier, Series, SeriesKey, orders_ranks};
use crate::rank_index::{PerRank, RankIndex};

const MOST_SEGMENTS: u64 = 4;
/// Each segment takes memory for every rank and link, so a trace with more of them stays whole.
const MOST_RANKS: usize = 4096;
const MOST_LINKS: usize = 1 << 15;
/// The same for the counts of calls, of which each rank has one for each [`Series`] that it is in.
pub const MOST_COUNTS: usize = 1 << 18;

/// State that an observer keeps for each rank, and needs to have at the start of each segment.
pub trait Tracker: Clone + Send {
    fn track(&mut self, event: &Event<'_>);
}

impl Tracker for () {
    fn track(&mut self, _: &Event<'_>) {}
}

/// How many calls of each series a rank has made.
#[derive(Clone, Default)]
pub struct Calls(pub(super) HashMap<SeriesKey, CallCount>);

#[derive(Clone, Copy, Default)]
pub struct CallCount {
    pub entered: u64,
    /// Those that come before the first gap in the rank's log.
    pub before_gap: u64,
    /// Whether any had its root and size logged.
    pub is_described: bool,
}

impl Calls {
    pub fn entered(&self, key: SeriesKey) -> u64 {
        self.0.get(&key).map_or(0, |count| count.entered)
    }
}

/// Where a rank stands between two of its events, with all that a replay needs to go on from there.
#[derive(Clone)]
pub struct Checkpoint<'a> {
    pub stream: RankEvents<'a>,
    pub classifier: Classifier,
    pub calls: Calls,
    /// How many events came before.
    pub events: u64,
    /// The checksum of its sends less that of its receives.
    pub balance: u64,
}

/// A part of every rank's log.
#[derive(Clone, Copy)]
pub struct Segment<'a, 's> {
    starts: &'s PerRank<Checkpoint<'a>>,
    ends: Option<&'s PerRank<Checkpoint<'a>>>,
}

impl<'a, 's> Segment<'a, 's> {
    pub(super) fn start(self, rank: RankIndex) -> &'s Checkpoint<'a> {
        &self.starts[rank]
    }

    /// The most events that a rank has in it.
    pub(super) fn length(self, rank: RankIndex) -> u64 {
        self.ends.map_or(u64::MAX, |ends| ends[rank].events - self.starts[rank].events)
    }
}

/// Every rank's checkpoint and tracker, at the start of the trace and at each consistent cut.
pub struct Segments<'a, T>(Vec<(PerRank<Checkpoint<'a>>, PerRank<T>)>);

impl<'a, T> Segments<'a, T> {
    /// Takes each rank's checkpoints: its start, and then one for each of the [`candidates`] that
    /// it reached, where it could make one.
    pub(super) fn new(
        checkpoints: Vec<Vec<Option<(Checkpoint<'a>, T)>>>,
        series: &[Series],
        links: usize,
    ) -> Self {
        let reached = checkpoints.iter().map(Vec::len).min().unwrap_or(1);
        let mut ranks: Vec<_> = checkpoints.into_iter().map(Vec::into_iter).collect();
        let across_ranks = |_| {
            let marks: Vec<_> = ranks.iter_mut().map(|marks| marks.next().flatten()).collect();
            let (checkpoints, trackers): (Vec<_>, Vec<_>) =
                marks.into_iter().collect::<Option<_>>()?;
            Some((PerRank::from_iter(checkpoints), PerRank::from_iter(trackers)))
        };
        let tried = if links <= MOST_LINKS { reached } else { 1 };
        let cuts = (0..tried).filter_map(across_ranks);
        Self(cuts.filter(|(checkpoints, _)| is_consistent(checkpoints, series)).collect())
    }

    /// Each segment in order, with the trackers as they stand at its start.
    pub fn each(&self) -> impl ExactSizeIterator<Item = (Segment<'a, '_>, &PerRank<T>)> {
        self.0.iter().enumerate().map(|(number, (starts, trackers))| {
            (Segment { starts, ends: self.0.get(number + 1).map(|next| &next.0) }, trackers)
        })
    }
}

/// The numbers of the world's calls after which to try a cut. They divide the first rank's log evenly.
pub fn candidates(trace: &Trace) -> Vec<u64> {
    let mut numbers = Vec::new();
    let Some(first) = trace.ranks().first().filter(|_| trace.ranks().len() <= MOST_RANKS) else {
        return numbers;
    };
    let (mut events, mut calls) = (0, 0);
    let _ = trace.rank_events(first.number()).visit(|event| {
        events += 1;
        if leaves_world_call(trace, event) {
            calls += 1;
            if events * MOST_SEGMENTS >= (numbers.len() as u64 + 1) * first.event_count() {
                numbers.push(calls);
            }
        }
        let has_enough = numbers.len() as u64 + 1 == MOST_SEGMENTS;
        if has_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    numbers
}

/// MPI has all ranks make the collective calls on the world in the same order.
#[inline(always)]
pub fn leaves_world_call(trace: &Trace, event: &Event<'_>) -> bool {
    matches!(event.kind, EventKind::Leave(mark)
        if orders_ranks(trace.category(mark.category).role()) && event.place.comm == CommId::WORLD)
}

fn is_consistent(marks: &PerRank<Checkpoint<'_>>, series: &[Series]) -> bool {
    let is_level = |series: &Series| {
        let entered = |&(rank, _): &(RankIndex, u64)| marks[rank].calls.entered(series.key);
        series.members.iter().all(|member| entered(member) == entered(&series.members[0]))
    };
    marks.iter().map(|mark| mark.balance).fold(0, u64::wrapping_add) == 0
        && series.iter().all(is_level)
}

#[cfg(test)]
mod tests;
