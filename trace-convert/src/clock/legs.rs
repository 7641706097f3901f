//! Cutting a trace into legs, which can be walked side by side.
//!
//! A leg ends at a *halt*: all ranks have left the same collective call on the world, and no
//! message or other call is under way. No pair then has an end in each of two legs. The halts
//! depend only on the trace, and not on the number of threads.

use std::ops::ControlFlow;

use trace_format::{CommId, Event, EventKind, RankEvents, Trace};

use super::census::{Calls, Series, Sides, orders_ranks};
use super::steady::Steady;

const MOST_LEGS: u64 = 4;
/// Each leg takes memory for every rank and link, so a trace with more of them stays whole.
const MOST_RANKS: usize = 4096;
const MOST_LINKS: usize = 1 << 15;
/// The same for the counts of calls, of which each rank has one for each [`Series`] that it is in.
pub const MOST_COUNTS: usize = 1 << 18;

/// Where a rank stands between two of its events, and all that a walk needs to go on from there.
#[derive(Clone)]
pub struct Bookmark<'a> {
    pub stream: RankEvents<'a>,
    pub clock: Steady,
    pub sides: Sides,
    pub calls: Calls,
    /// How many events came before.
    pub events: u64,
    /// The checksum of its sends less that of its receives.
    pub balance: u64,
}

/// A part of every rank's log.
#[derive(Clone, Copy)]
pub struct Leg<'a> {
    /// By rank.
    pub starts: &'a [Bookmark<'a>],
    ends: Option<&'a [Bookmark<'a>]>,
}

impl Leg<'_> {
    /// The most events that a rank has in it.
    pub fn length(self, rank: usize) -> u64 {
        self.ends.map_or(u64::MAX, |ends| ends[rank].events - self.starts[rank].events)
    }
}

/// Every rank's bookmark at the start of the trace, and at each halt.
pub struct Legs<'a>(Vec<Vec<Bookmark<'a>>>);

impl<'a> Legs<'a> {
    /// Takes each rank's bookmarks: its start, and then one for each of the [`candidates`] that it
    /// reached, where it could make one.
    pub fn new(bookmarks: Vec<Vec<Option<Bookmark<'a>>>>, series: &[Series], links: usize) -> Self {
        let reached = bookmarks.iter().map(Vec::len).min().unwrap_or(1);
        let mut ranks: Vec<_> = bookmarks.into_iter().map(Vec::into_iter).collect();
        let across_ranks = |_| {
            let marks: Vec<_> = ranks.iter_mut().map(|marks| marks.next().flatten()).collect();
            marks.into_iter().collect::<Option<Vec<_>>>()
        };
        let tried = if links <= MOST_LINKS { reached } else { 1 };
        Self((0..tried).filter_map(across_ranks).filter(|marks| is_halt(marks, series)).collect())
    }

    pub fn each(&self) -> Vec<Leg<'_>> {
        let ends = self.0[1..].iter().map(|ends| Some(&ends[..])).chain([None]);
        self.0.iter().zip(ends).map(|(starts, ends)| Leg { starts, ends }).collect()
    }

    /// All of them as one.
    pub fn whole(&self) -> Leg<'_> {
        Leg { starts: &self.0[0], ends: None }
    }
}

/// The numbers of the world's calls after which to try a halt. They cut the first rank's log evenly.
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
            if events * MOST_LEGS >= (numbers.len() as u64 + 1) * first.event_count() {
                numbers.push(calls);
            }
        }
        let has_enough = numbers.len() as u64 + 1 == MOST_LEGS;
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

fn is_halt(marks: &[Bookmark<'_>], series: &[Series]) -> bool {
    let is_level = |series: &Series| {
        let entered = |&(rank, _): &(usize, u64)| marks[rank].calls.entered(series);
        series.members.iter().all(|member| entered(member) == entered(&series.members[0]))
    };
    marks.iter().map(|mark| mark.balance).fold(0, u64::wrapping_add) == 0
        && series.iter().all(is_level)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use trace_bench::{Clock, Log, Pattern, Workload, state};
    use trace_format::Result;

    use super::*;
    use crate::clock::census::Census;
    use crate::clock::evidence::Evidence;
    use crate::clock::walk::Walker;
    use crate::console::Console;

    /// The number of legs, which must give the same evidence as the whole trace.
    fn count_legs(folder: &Path) -> Result<usize> {
        let trace = Trace::open([folder])?;
        let census = Census::take(&trace, vec![Vec::new(); trace.ranks().len()]);
        let mut walker = Walker { trace: &trace, census, console: &Console::new(true) };
        let gather = |walker: &Walker<'_>| {
            [1, 7].map(|pieces| Evidence::gather(walker, pieces)).map(|(evidence, audit)| {
                (evidence.constraints, audit.backward, audit.warnings(&trace))
            })
        };
        let (legs, in_legs) = (walker.census.legs.each().len(), gather(&walker));
        walker.census.legs.0.truncate(1);
        assert!(in_legs == gather(&walker), "{}", folder.display());
        Ok(legs)
    }

    /// The legs of two ranks that meet in eight barriers, and also do this before and after each.
    fn legs_around_barriers(
        before: impl Fn(&mut Log, usize) -> Result<f64>,
        after: impl Fn(&mut Log, usize) -> Result<f64>,
    ) -> Result<usize> {
        let folder = tempfile::tempdir()?;
        for rank in 0..2 {
            let mut log = Log::create(folder.path(), rank as u32, 2, Clock::default())?;
            for _ in 0..8 {
                before(&mut log, rank)?;
                log.enter(state::BARRIER)?;
                log.leave(state::BARRIER)?;
                after(&mut log, rank)?;
            }
            log.finish()?;
        }
        count_legs(folder.path())
    }

    #[test]
    fn workloads_are_cut_at_their_collective_calls() -> Result<()> {
        use Pattern::{Backlog, Barriers, Halo, Pipeline};
        for (pattern, legs) in [(Halo, 4), (Pipeline, 4), (Barriers, 4), (Backlog, 1)] {
            let folder = tempfile::tempdir()?;
            Workload::new(pattern, 5, 400).write(folder.path())?;
            assert_eq!(count_legs(folder.path())?, legs, "{pattern:?}");
        }
        Ok(())
    }

    #[test]
    fn real_runs_give_the_same_evidence_in_legs() -> Result<()> {
        let mut cut = 0;
        for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/mpe").read_dir()? {
            let folder = entry?.path();
            cut += usize::from(folder.is_dir() && count_legs(&folder)? > 1);
        }
        assert!(cut > 0);
        Ok(())
    }

    #[test]
    fn no_leg_ends_while_a_message_or_a_call_is_under_way() -> Result<()> {
        let send = |log: &mut Log, rank: usize| log.send(1 - rank, 0);
        let receive = |log: &mut Log, rank: usize| log.receive(1 - rank, 0, 0.0);
        let exchange = |log: &mut Log, rank| send(log, rank).and_then(|_| receive(log, rank));
        assert_eq!(legs_around_barriers(exchange, exchange)?, 4);
        assert_eq!(legs_around_barriers(send, receive)?, 1);

        let start = |log: &mut Log, _| log.enter(state::START);
        assert_eq!(legs_around_barriers(start, |log, _| log.leave(state::START))?, 1);

        // One rank logs a reduction before each barrier, and the other after it.
        let reduce_on = |only| {
            move |log: &mut Log, rank| match rank == only {
                true => log.enter(state::ALLREDUCE).and_then(|_| log.leave(state::ALLREDUCE)),
                false => Ok(0.0),
            }
        };
        legs_around_barriers(reduce_on(0), reduce_on(1)).map(drop)
    }
}
