//! Replaying the trace on its recorded clocks, to gather the constraints between them.

use foldhash::HashSet;
use trace_format::Event;

use super::constraints::{Builder, Constraint, Constraints, Reading};
use super::continuous::ContinuousClock;
use super::hosts::{ClockMap, HostTest};
use super::survey::{Stamp, StampObserver, Survey};
use super::violations::{Violations, trust_in};
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::replay::{Instance, Message, Trust};

/// The hosts are first tested on this many events of an average rank. Most wrong presumptions
/// show by then, which saves a replay of the whole trace.
const EVENTS_OF_A_PROBE: u64 = 48;

/// The senders and receivers between which messages have turned out to be paired wrongly.
pub type Mispaired = HashSet<(RankIndex, RankIndex)>;

pub struct Evidence {
    pub clocks: ClockMap,
    pub constraints: Constraints,
    /// What is out of order on the recorded times.
    pub violations: Violations,
    /// Whether anything orders each rank against another.
    pub is_involved: PerRank<bool>,
    /// Whether the tracer sent pings. Only one whose clocks NTP does not slew does that.
    pub has_pings: bool,
    /// Whether anything is mispaired, or is violated among the ranks of one clock.
    pub has_exceptions: bool,
}

impl Evidence {
    /// Starts from `clocks`, and splits each presumed clock that turns out to be several.
    pub fn gather(
        survey: &Survey<'_>,
        mut clocks: ClockMap,
        mispaired: &Mispaired,
    ) -> Result<Self> {
        let probe = EVENTS_OF_A_PROBE * survey.histories.len() as u64;
        if clocks.is_presumed.contains(&true) && survey.events > 4 * probe {
            let times = survey.jumps.iter().map(|jumps| ContinuousClock::new(jumps)).collect();
            let tests =
                survey.replay(Gatherer::new(survey, &clocks, mispaired, times), probe)?.tests;
            // So little evidence cannot tell that one or two violations are not few.
            let is_clear = |test: &HostTest| test.certain.violated + test.assumed.violated > 2;
            let tests: Vec<_> =
                tests.iter().map(|test| Some(*test).filter(is_clear).unwrap_or_default()).collect();
            clocks = clocks.revised(survey, &tests).unwrap_or(clocks);
        }
        loop {
            let new = |times| Gatherer::new(survey, &clocks, mispaired, times);
            let segments = survey.replay_segments(new)?.into_iter();
            let all =
                segments.reduce(Gatherer::append).unwrap_or_else(|| new(PerRank::from_iter([])));
            let Gatherer {
                builder, tests, violations, is_involved, has_pings, has_exceptions, ..
            } = all;
            if let Some(revised) = clocks.revised(survey, &tests) {
                clocks = revised;
                continue;
            }
            let constraints = builder.finish();
            return Ok(Self {
                clocks,
                constraints,
                violations,
                is_involved,
                has_pings,
                has_exceptions,
            });
        }
    }

    /// The constraints that are not suspect.
    pub fn believed(&self) -> Vec<Constraint<'_>> {
        self.constraints.iter().filter(|one| one.trust > Trust::Suspect).collect()
    }
}

struct Gatherer<'a> {
    survey: &'a Survey<'a>,
    clocks: &'a ClockMap,
    mispaired: &'a Mispaired,
    /// None if the recorded times are continuous, and their parts do not matter.
    times: Option<PerRank<ContinuousClock>>,
    /// The continuous time of the latest event.
    latest: f64,
    builder: Builder<'a>,
    /// By clock.
    tests: Vec<HostTest>,
    violations: Violations,
    is_involved: PerRank<bool>,
    has_pings: bool,
    has_exceptions: bool,
}

impl<'a> Gatherer<'a> {
    fn new(
        survey: &'a Survey<'a>,
        clocks: &'a ClockMap,
        mispaired: &'a Mispaired,
        times: PerRank<ContinuousClock>,
    ) -> Self {
        Self {
            survey,
            clocks,
            mispaired,
            times: (survey.has_steps() || clocks.is_in_parts).then_some(times),
            latest: 0.0,
            builder: Builder::new(&clocks.spans, survey.histories.len()),
            tests: vec![HostTest::default(); clocks.spans.len()],
            violations: Violations::default(),
            is_involved: PerRank::new(survey.trace, |_| false),
            has_pings: false,
            has_exceptions: false,
        }
    }

    /// Adds what a later segment gave.
    fn append(mut self, later: Self) -> Self {
        self.builder.merge(later.builder);
        for (test, other) in self.tests.iter_mut().zip(later.tests) {
            test.certain += other.certain;
            test.assumed += other.assumed;
        }
        self.violations.append(&later.violations);
        self.is_involved
            .iter_mut()
            .zip(later.is_involved.iter())
            .for_each(|(one, other)| *one |= other);
        self.has_pings |= later.has_pings;
        self.has_exceptions |= later.has_exceptions;
        self
    }

    /// Tests that one reading of a clock is not after another, and returns whether it is.
    #[inline]
    fn test_host(&mut self, earlier: Reading, later: Reading, trust: Trust) -> bool {
        let (test, is_violated) =
            (&mut self.tests[later.clock as usize], later.time < earlier.time);
        match trust {
            Trust::Suspect => {}
            Trust::Assumed => test.assumed.count(is_violated),
            Trust::Barrier | Trust::Message => test.certain.count(is_violated),
        }
        self.has_exceptions |= is_violated;
        is_violated
    }
}

impl StampObserver for Gatherer<'_> {
    #[inline(always)]
    fn advance(&mut self, rank: RankIndex, event: &Event<'_>) {
        if let Some(times) = &mut self.times {
            self.latest = times[rank].time(event);
        }
    }

    #[inline(always)]
    fn stamp(&self, rank: RankIndex, event: &Event<'_>) -> Stamp {
        let (clock, time) = (self.clocks.of_rank[rank], event.time.seconds());
        let Some(times) = &self.times else { return Stamp { rank, clock, continuous: time, time } };
        let part = if self.clocks.is_in_parts {
            self.survey.histories[rank].part(&times[rank])
        } else {
            0
        };
        Stamp { rank, clock: clock + part, continuous: self.latest, time }
    }

    #[inline]
    fn message(&mut self, mut message: Message<Stamp>) {
        let Message { send, receive, .. } = message;
        let is_mispaired =
            !self.mispaired.is_empty() && self.mispaired.contains(&(send.rank, receive.rank));
        if is_mispaired {
            message.trust = Trust::Suspect;
        }
        self.violations.add_message(&message);
        self.has_pings |= message.is_ping;
        if send.rank != receive.rank {
            (self.is_involved[send.rank], self.is_involved[receive.rank]) = (true, true);
        }
        if message.in_cycle || is_mispaired {
            self.has_exceptions = true;
        } else if send.clock != receive.clock {
            self.builder.add_message(send.reading(), receive.reading(), message.trust);
        } else if send.rank != receive.rank {
            self.test_host(send.reading(), receive.reading(), message.trust);
        }
    }

    fn collective(&mut self, call: &Instance<Stamp>) {
        self.violations.add_call(call);
        let entries = extremes(call.entries(), f64::max);
        let exits = extremes(call.exits(), f64::min);
        if call.in_cycle || entries.is_empty() || exits.is_empty() {
            return;
        }
        call.entries().chain(call.exits()).for_each(|stamp| self.is_involved[stamp.rank] = true);
        let mut is_violated = false;
        for &entry in &entries {
            if let Ok(found) = exits.binary_search_by_key(&entry.clock, |exit| exit.clock) {
                is_violated |= self.test_host(entry, exits[found], trust_in(call));
            }
        }
        if !is_violated && entries.iter().chain(&exits).any(|one| one.clock != entries[0].clock) {
            self.builder.add_call(&entries, &exits, trust_in(call));
        }
    }
}

/// For each clock in order, the one of its `stamps` that `choose` prefers.
fn extremes(stamps: impl Iterator<Item = Stamp>, choose: fn(f64, f64) -> f64) -> Vec<Reading> {
    let mut readings: Vec<_> = stamps.map(Stamp::reading).collect();
    readings.sort_unstable_by_key(|reading| reading.clock);
    readings.dedup_by(|next, kept| {
        let is_same = next.clock == kept.clock;
        if is_same {
            kept.time = choose(kept.time, next.time);
        }
        is_same
    });
    readings
}
