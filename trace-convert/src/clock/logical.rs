//! The controlled logical clock (Rabenseifner, 1997), which puts in order what the fit has left.
//!
//! A receive that precedes its send is delayed until that send, and likewise an exit from a
//! collective call. The published method then amortises the delay over the events around it, since
//! it has to stand in for a drifting clock. Here the fit has done that already, and what is left is
//! a stray record or a coarse tick. So no other event moves, unless the delayed one would pass it.

use std::collections::BTreeMap;

use trace_format::Event;

use super::continuous::SMALLEST_JUMP;
use super::correction::{Correction, Corrector, Delay};
use super::evidence::Evidence;
use super::fit::Fit;
use super::hypothesis::{Hypothesis, Link};
use super::survey::{Stamp, StampObserver, Survey};
use super::violations::{Violations, cost, trust_in};
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::replay::{Instance, Message, Trust};

/// What the controlled logical clock found and did.
#[derive(Default)]
pub struct Ordering {
    pub delays: PerRank<Vec<Delay>>,
    /// For each rank, the most seconds by which an event is later than its fitted time.
    pub largest_delays: PerRank<f64>,
    /// What the fitted times violate by more than is slight, less that much. Its cost is also that
    /// of the pairs that no clocks could put in order.
    pub unexplained: Violations,
    /// The messages among those, and for each rank the cost of all that it has a part in.
    pub backward: BTreeMap<Link, Backward>,
    pub blame: BTreeMap<RankIndex, f64>,
    /// What is still out of order after the delays.
    pub remaining: Violations,
}

/// The messages from one rank to another that the fit leaves backward.
#[derive(Clone, Copy, Default)]
pub struct Backward {
    pub count: u64,
    /// Their cost, and by how much they are backward in all.
    pub cost: f64,
    pub seconds: f64,
    /// The fitted times of the first receive and of the last.
    pub period: [f64; 2],
}

/// Replays the trace with `corrections`, which have no delays yet. A collective call that need not
/// synchronise is only put in order if that takes at most `assumed_limit` seconds.
pub fn order(
    survey: &Survey<'_>,
    evidence: &Evidence,
    (fit, corrections): (&Fit, &PerRank<Correction>),
    assumed_limit: f64,
) -> Result<Ordering> {
    let clock = LogicalClock {
        clocks: &evidence.clocks.of_rank,
        hypothesis: &survey.hypothesis,
        fit,
        assumed_limit,
        correctors: corrections.iter().map(Corrector::new).collect(),
        latest: (0.0, 0.0),
        released: None,
        result: Ordering {
            delays: PerRank::new(survey.trace, |_| Vec::new()),
            largest_delays: PerRank::new(survey.trace, |_| 0.0),
            ..Ordering::default()
        },
    };
    Ok(survey.replay(clock)?.result)
}

struct LogicalClock<'a> {
    clocks: &'a PerRank<u32>,
    hypothesis: &'a Hypothesis,
    fit: &'a Fit,
    assumed_limit: f64,
    correctors: PerRank<Corrector<'a>>,
    /// The continuous time and the repaired time of the latest event.
    latest: (f64, f64),
    /// The collective call that a rank last left, and the last entry into it.
    released: Option<(u64, Stamp)>,
    result: Ordering,
}

impl LogicalClock<'_> {
    fn fitted(&self, stamp: Stamp) -> f64 {
        stamp.reading().on(&self.fit.curves)
    }

    /// Whether two stamps are on one clock, and so far out of order that they cannot belong together.
    fn are_mispaired(&self, earlier: Stamp, later: Stamp) -> bool {
        let limit = SMALLEST_JUMP + self.fit.tolerance;
        earlier.clock == later.clock && earlier.continuous - later.continuous > limit
    }

    /// Scores a constraint, and returns its cost. Only one that `is_of_clocks` speaks against the fit.
    fn score(&mut self, [earlier, later]: [Stamp; 2], trust: Trust, is_of_clocks: bool) -> f64 {
        let seconds = self.fitted(earlier) - self.fitted(later) - self.fit.slight_violation();
        let cost = if seconds > 0.0 && trust > Trust::Suspect { cost(trust, seconds) } else { 0.0 };
        match is_of_clocks && !self.are_mispaired(earlier, later) {
            true => self.result.unexplained.add(trust, seconds),
            false => self.result.unexplained.cost += cost,
        }
        for stamp in [earlier, later].iter().filter(|_| cost > 0.0) {
            *self.result.blame.entry(stamp.rank).or_default() += cost;
        }
        cost
    }

    /// Moves the latest event of a rank to a later time.
    fn delay(&mut self, stamp: &mut Stamp, until: f64) {
        let seconds = until - self.fitted(*stamp);
        let largest = &mut self.result.largest_delays[stamp.rank];
        *largest = largest.max(seconds);
        self.result.delays[stamp.rank].push(self.correctors[stamp.rank].delay(until));
        stamp.time = until;
    }
}

impl StampObserver for LogicalClock<'_> {
    #[inline(always)]
    fn advance(&mut self, rank: RankIndex, event: &Event<'_>) {
        self.latest = self.correctors[rank].advance(event);
    }

    #[inline(always)]
    fn stamp(&self, rank: RankIndex, _: &Event<'_>) -> Stamp {
        let (continuous, time) = self.latest;
        Stamp { rank, clock: self.clocks[rank], continuous, time }
    }

    fn message(&mut self, mut message: Message<Stamp>) {
        let Message { send, receive, .. } = message;
        if self.hypothesis.sets_aside([send.rank, receive.rank]) {
            message.trust = Trust::Suspect;
        }
        let cost = self.score([send, receive], message.trust, !message.in_cycle);
        if cost > 0.0 {
            let received = self.fitted(receive);
            let seconds = self.fitted(send) - received;
            let first = Backward { period: [received; 2], ..Backward::default() };
            let all = self.result.backward.entry([send.rank, receive.rank]).or_insert(first);
            (all.count, all.cost) = (all.count + 1, all.cost + cost);
            (all.seconds, all.period[1]) = (all.seconds + seconds, received);
        }
        if !message.in_cycle && self.are_mispaired(send, receive) {
            message.trust = Trust::Suspect;
        }
        if message.trust > Trust::Suspect && !message.in_cycle && receive.time < send.time {
            self.delay(&mut message.receive, send.time);
        }
        self.result.remaining.add_message(&message);
    }

    fn release(&mut self, exit: &mut Stamp, call: &Instance<Stamp>) {
        let known = self.released.filter(|it| it.0 == call.serial).map(|it| it.1);
        let last = || call.entries().max_by(|a, b| a.time.total_cmp(&b.time));
        let Some(entry) = known.or_else(last) else { return };
        self.released = Some((call.serial, entry));
        let limit = match trust_in(call) {
            Trust::Suspect => 0.0,
            Trust::Assumed => self.assumed_limit,
            Trust::Barrier | Trust::Message => f64::INFINITY,
        };
        let seconds = entry.time - exit.time;
        if seconds > 0.0 && seconds <= limit && !self.are_mispaired(entry, *exit) {
            self.delay(exit, entry.time);
        }
    }

    fn collective(&mut self, call: &Instance<Stamp>) {
        let by_time = |a: &Stamp, b: &Stamp| self.fitted(*a).total_cmp(&self.fitted(*b));
        let last_entry = call.entries().filter(|it| it.time.is_finite()).max_by(by_time);
        let first_exit = call.exits().filter(|it| it.time.is_finite()).min_by(by_time);
        if let Some((entry, exit)) = last_entry.zip(first_exit).filter(|_| !call.in_cycle) {
            self.score([entry, exit], trust_in(call), true);
        }
        self.result.remaining.add_call(call);
    }
}
