//! What each thread is doing where its log ends, and whether that has lasted too long.

use trace_format::{Ending, Time};

use super::graph::{Gate, Graph, Node};
use super::needs::{Need, Needs};
use super::threads::{RankState, Stay, Thread};
use super::{Absence, Scene, Want};

/// The seconds for which a call must have been blocked to count at all.
const SETTLED: f64 = 0.25;

/// Something is overdue after this many seconds, this many times the longest that it has taken
/// before, and this share of the run so far, up to a limit.
const LEAST_PATIENCE: f64 = 1.0;
const TIMES_LONGEST: f64 = 3.0;
const SHARE_OF_RUN: f64 = 0.05;
const MOST_FOR_SHARE: f64 = 60.0;

/// The seconds by which a rank's last sign of life must precede another's for it to count as dead.
const DEAD_AFTER: f64 = 1.0;

/// The most seconds from one call to the next in a loop that is taken to do nothing but poll.
const TIGHT_PERIOD: f64 = 50e-6;

/// A thread, or a whole rank of which there is nothing more to say.
pub enum Actor<'s, 't> {
    Waiter(Waiter<'s, 't>),
    Absentee(Absentee<'s, 't>),
}

pub struct Waiter<'s, 't> {
    pub rank: u32,
    pub thread: u32,
    pub call: &'s Stay<'t>,
    pub need: Need<'t>,
    pub seconds: f64,
    pub is_overdue: bool,
    /// Whether it surely cannot go on without what it needs.
    pub is_certain: bool,
}

pub struct Absentee<'s, 't> {
    pub rank: u32,
    pub reason: Absence,
    pub thread: Option<&'s Thread<'t>>,
    pub seconds: f64,
    pub is_overdue: bool,
}

impl Actor<'_, '_> {
    /// Whether it will not go on of its own accord, as far as can be told.
    pub fn is_stuck(&self) -> bool {
        match self {
            Self::Waiter(waiter) => waiter.is_certain || waiter.is_overdue,
            Self::Absentee(absentee) => absentee.is_overdue,
        }
    }
}

/// The wait-for graph, and the actors that are nodes of it. A rank goes on if any of its threads does.
///
/// With `patience`, whatever has lasted that many seconds is overdue.
pub fn cast<'s, 't>(
    scene: &'s Scene<'t>,
    patience: Option<f64>,
) -> (Graph, Vec<(Node, Actor<'s, 't>)>) {
    let Scene { trace, ranks, ends, .. } = scene;
    let (mut needs, mut all) = (Needs::new(scene), Vec::new());
    let end = ends.iter().copied().reduce(Time::max).unwrap_or_default();
    for rank in 0..trace.world_size() {
        let absent = |reason, thread| {
            vec![Actor::Absentee(Absentee { rank, reason, thread, seconds: 0.0, is_overdue: true })]
        };
        let log = trace
            .position(rank)
            .map(|at| (trace.ranks()[at].ending(), &ranks.states[at], ends[at]));
        let actors = match log {
            Some((Ending::Finished, ..)) => absent(Absence::Finished, None),
            Some((Ending::Alive, state, last)) if !state.is_paused && !state.threads.is_empty() => {
                let judge = Judge { rank, state, patience, is_whole: scene.collectives.is_whole };
                let threads = state.threads.iter();
                let actors: Vec<_> =
                    threads.map(|(&number, it)| judge.actor(number, it, &mut needs)).collect();
                // If it was stuck before it died, its death is not the cause.
                if end - last > DEAD_AFTER && !actors.iter().all(Actor::is_stuck) {
                    absent(Absence::Died, state.threads.values().next())
                } else {
                    actors
                }
            }
            _ => absent(Absence::Unrecorded, None),
        };
        let first = all.len();
        for actor in actors {
            let gate = match &actor {
                Actor::Waiter(waiter) => waiter.need.gate.clone(),
                Actor::Absentee(_) => Gate::Leaf,
            };
            all.push((needs.graph.add(gate), actor));
        }
        needs
            .graph
            .set(rank as Node, Gate::Any(all[first..].iter().map(|&(node, _)| node).collect()));
    }
    (needs.graph, all)
}

/// Judges the threads of one rank, by that rank's own clock.
struct Judge<'s, 't> {
    rank: u32,
    state: &'s RankState<'t>,
    patience: Option<f64>,
    /// Whether no rank's log lacks any call.
    is_whole: bool,
}

impl<'s, 't> Judge<'s, 't> {
    fn actor(
        &self,
        number: u32,
        thread: &'s Thread<'t>,
        needs: &mut Needs<'_, 't>,
    ) -> Actor<'s, 't> {
        let Self { rank, state, .. } = *self;
        let polls = thread.polls.as_ref().filter(|polls| self.is_still_polling(polls));
        let Some(call) = thread.call.as_ref().or(polls) else {
            let seconds = state.last_time - thread.last_seen;
            let is_overdue = self.is_overdue(seconds, state.own_code.at(thread.last_call));
            let (reason, thread) = (Absence::InOwnCode, Some(thread));
            return Actor::Absentee(Absentee { rank, reason, thread, seconds, is_overdue });
        };
        let (need, seconds) = (needs.of(call, state), state.last_time - call.start);
        let is_overdue = self.is_overdue(seconds, state.calls.at(Some(call.at)));
        let has_lasted = |least: f64| seconds >= least.min(self.patience.unwrap_or(least));
        let is_certain = match (need.want, call.polling) {
            (Want::Unknown, _) => false,
            // A loop may have a time limit, and one that does other things may end of its own accord.
            (_, Some((sum, end))) => {
                let span = end - call.start;
                is_overdue && (sum.elsewhere < span / 2.0 || span < TIGHT_PERIOD * sum.calls as f64)
            }
            // MPI may be slow to buffer a send, and a message that was not logged slow to arrive.
            (want, None) if matches!(want, Want::Receiver | Want::Lock) || !self.is_whole => {
                has_lasted(LEAST_PATIENCE)
            }
            (_, None) => has_lasted(SETTLED),
        };
        Actor::Waiter(Waiter { rank, thread: number, call, need, seconds, is_overdue, is_certain })
    }

    /// A loop has ended if it has been silent for much longer than between its calls.
    fn is_still_polling(&self, polls: &Stay<'_>) -> bool {
        polls.polling.is_some_and(|(sum, end)| {
            let period = (end - polls.start) / sum.calls.saturating_sub(1).max(1) as f64;
            self.state.last_time - end < SETTLED.max(TIMES_LONGEST * period)
        })
    }

    fn is_overdue(&self, seconds: f64, longest: f64) -> bool {
        let run = self.state.first_time.map_or(0.0, |first| self.state.last_time - first);
        let least = (SHARE_OF_RUN * run).clamp(LEAST_PATIENCE, MOST_FOR_SHARE);
        seconds >= self.patience.unwrap_or(least.max(TIMES_LONGEST * longest))
    }
}
