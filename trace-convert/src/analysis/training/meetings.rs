//! The moments at which a late rank came, and the stretches before them that are compared.

use trace_format::{Time, Trace};

use crate::analysis::{Pattern, Wait};
use crate::rank_index::{PerRank, RankIndex};
use crate::selection::Selection;

/// How many of a late rank's earlier meetings are searched for one with the rank that waited.
const SEARCHED: usize = 1024;

/// One rank's entry into a call, and the ranks that waited for it.
pub struct Meeting {
    pub time: Time,
    pub last: RankIndex,
    /// Whether it is a collective call that no rank can leave before all have come.
    pub needs_all: bool,
    /// By rank.
    waiters: Vec<Waiter>,
}

#[derive(Clone, Copy)]
struct Waiter {
    rank: RankIndex,
    since: Time,
    lost_s: f64,
}

/// A stretch of one rank's time that leads up to a meeting, for which the rank `late` came last.
#[derive(Clone, Copy)]
pub struct Comparison {
    pub times: [Time; 2],
    pub late: RankIndex,
}

impl Meeting {
    pub fn lost_s(&self) -> f64 {
        self.waiters.iter().map(|waiter| waiter.lost_s).sum()
    }

    /// Each rank that waited, with the seconds that it lost.
    pub fn losses(&self) -> impl Iterator<Item = (RankIndex, f64)> {
        self.waiters.iter().map(|waiter| (waiter.rank, waiter.lost_s))
    }

    pub fn ranks(&self) -> impl Iterator<Item = RankIndex> {
        self.waiters.iter().map(|waiter| waiter.rank).chain([self.last])
    }

    fn has(&self, rank: RankIndex) -> bool {
        rank == self.last || self.waiters.binary_search_by_key(&rank, |waiter| waiter.rank).is_ok()
    }
}

/// The meetings in the window by time, from the waits with the seconds that each lost.
pub fn group(selection: &Selection, waits: impl Iterator<Item = (Wait, f64)>) -> Vec<Meeting> {
    let mut waits: Vec<_> =
        waits.filter(|(it, _)| selection.window().touches(it.start, it.end)).collect();
    waits.sort_by_key(|(wait, _)| (wait.end.sort_key(), wait.peer, wait.rank));
    let index = |rank| RankIndex::of(selection.trace(), rank);
    let meeting = |waits: &[(Wait, f64)]| {
        let waiter = |&(wait, lost_s): &(Wait, f64)| {
            Some(Waiter { rank: index(wait.rank)?, since: wait.start, lost_s })
        };
        Some(Meeting {
            time: waits[0].0.end,
            last: index(waits[0].0.peer)?,
            needs_all: waits
                .iter()
                .any(|(wait, _)| matches!(wait.pattern, Pattern::Barrier | Pattern::AllToAll)),
            waiters: waits.iter().filter_map(waiter).collect(),
        })
    };
    waits.chunk_by(|a, b| (a.0.end, a.0.peer) == (b.0.end, b.0.peer)).filter_map(meeting).collect()
}

/// Each rank's stretches, by their starts. A meeting that cost time has one of the late rank and one
/// of the median rank that lost time there. Both start where the two last met, or else with the
/// `first` record of either.
pub fn comparisons(
    trace: &Trace,
    meetings: &[Meeting],
    first: impl Fn(RankIndex) -> Time,
) -> PerRank<Vec<Comparison>> {
    let mut comparisons = PerRank::new(trace, |_| Vec::new());
    let mut earlier = PerRank::new(trace, |_| Vec::<&Meeting>::new());
    for meeting in meetings {
        let mut losers: Vec<_> =
            meeting.waiters.iter().filter(|waiter| waiter.lost_s > 0.0).collect();
        losers.sort_by_key(|waiter| waiter.since.sort_key());
        if let Some(typical) = losers.get(losers.len() / 2) {
            let (late, past) = (meeting.last, &earlier[meeting.last]);
            let mut past = past[..past.partition_point(|it| it.time <= typical.since)]
                .iter()
                .rev()
                .take(SEARCHED);
            let start = past
                .find(|it| it.has(typical.rank))
                .map_or(first(late).min(first(typical.rank)), |it| it.time);
            comparisons[late].push(Comparison { times: [start, meeting.time], late });
            comparisons[typical.rank].push(Comparison { times: [start, typical.since], late });
        }
        meeting.ranks().for_each(|rank| earlier[rank].push(meeting));
    }
    comparisons.iter_mut().for_each(|list| list.sort_by_key(|it| it.times[0].sort_key()));
    comparisons
}
