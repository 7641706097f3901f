//! The controlled logical clock (Rabenseifner, 1997), which puts in order what the fit has left.
//!
//! A receive that precedes its send is delayed until that send, and likewise an exit from a
//! collective call. The published method then amortises the delay over the events around it, since
//! it has to stand in for a drifting clock. Here the fit has done that already, and what is left is
//! a stray record or a coarse tick. So no other event moves, unless the delayed one would pass it.

use std::collections::BTreeMap;

use trace_format::Event;

use super::correction::{Correction, Corrector, Delay};
use super::evidence::{Evidence, Mispaired};
use super::fit::Fit;
use super::survey::{Stamp, StampObserver, Survey};
use super::violations::{Violations, lateness, trust_in};
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::replay::{Instance, Message, Trust};

/// What the controlled logical clock found and did.
pub struct Ordering {
    pub delays: PerRank<Vec<Delay>>,
    /// For each rank, the most seconds by which an event is later than its fitted time.
    pub largest_delays: PerRank<f64>,
    /// What the fitted times violate by more than the fit's tolerance, less that tolerance.
    pub unexplained: Violations,
    /// Those of them that are messages, by sender and receiver.
    pub backward: BTreeMap<(RankIndex, RankIndex), Backward>,
    /// What is still out of order after the delays.
    pub remaining: Violations,
}

/// The messages from one rank to another that the fit leaves backward.
#[derive(Clone, Copy)]
pub struct Backward {
    pub count: u64,
    /// By how much in all.
    pub seconds: f64,
    /// The fitted times of the first receive and of the last.
    pub period: [f64; 2],
}

/// Replays the trace with `corrections`, which have no delays yet. A collective call that need not
/// synchronise is only put in order if that takes at most `assumed_limit` seconds.
pub fn order(
    survey: &Survey<'_>,
    evidence: &Evidence,
    mispaired: &Mispaired,
    (fit, corrections): (&Fit, &PerRank<Correction>),
    assumed_limit: f64,
) -> Result<Ordering> {
    let clock = LogicalClock {
        clocks: &evidence.clocks.of_rank,
        mispaired,
        fit,
        assumed_limit,
        correctors: corrections.iter().map(Corrector::new).collect(),
        latest: (0.0, 0.0),
        released: None,
        result: Ordering {
            delays: PerRank::new(survey.trace, |_| Vec::new()),
            largest_delays: PerRank::new(survey.trace, |_| 0.0),
            unexplained: Violations::default(),
            backward: BTreeMap::new(),
            remaining: Violations::default(),
        },
    };
    Ok(survey.replay(clock, u64::MAX)?.result)
}

struct LogicalClock<'a> {
    clocks: &'a PerRank<u32>,
    mispaired: &'a Mispaired,
    fit: &'a Fit,
    assumed_limit: f64,
    correctors: PerRank<Corrector<'a>>,
    /// The continuous time and the repaired time of the latest event.
    latest: (f64, f64),
    /// The collective call that a rank last left, and the time of the last entry into it.
    released: Option<((usize, u64), f64)>,
    result: Ordering,
}

impl LogicalClock<'_> {
    fn fitted(&self, stamp: Stamp) -> f64 {
        stamp.reading().on(&self.fit.curves)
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
        if self.mispaired.contains(&(send.rank, receive.rank)) {
            message.trust = Trust::Suspect;
        }
        if message.trust > Trust::Suspect && !message.in_cycle {
            let received = self.fitted(receive);
            let seconds = self.fitted(send) - received;
            self.result.unexplained.add(message.trust, seconds - self.fit.tolerance);
            if seconds > self.fit.tolerance {
                let first = Backward { count: 0, seconds: 0.0, period: [received; 2] };
                let all = self.result.backward.entry((send.rank, receive.rank)).or_insert(first);
                (all.count, all.seconds, all.period[1]) =
                    (all.count + 1, all.seconds + seconds, received);
            }
            if receive.time < send.time {
                self.delay(&mut message.receive, send.time);
            }
        }
        self.result.remaining.add_message(&message);
    }

    fn release(&mut self, exit: &mut Stamp, call: &Instance<Stamp>) {
        let known =
            self.released.filter(|released| released.0 == call.id).map(|released| released.1);
        let last_entry = known
            .unwrap_or_else(|| call.entries().map(|entry| entry.time).fold(f64::MIN, f64::max));
        self.released = Some((call.id, last_entry));
        let limit = match trust_in(call) {
            Trust::Suspect => 0.0,
            Trust::Assumed => self.assumed_limit,
            Trust::Barrier | Trust::Message => f64::INFINITY,
        };
        if exit.time < last_entry && last_entry - exit.time <= limit {
            self.delay(exit, last_entry);
        }
    }

    fn collective(&mut self, call: &Instance<Stamp>) {
        let seconds = lateness(call, |stamp| self.fitted(stamp));
        if !call.in_cycle && seconds.is_finite() {
            self.result.unexplained.add(trust_in(call), seconds - self.fit.tolerance);
        }
        self.result.remaining.add_call(call);
    }
}
