//! Going through the trace on its recorded clocks, to gather the constraints between them.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use trace_format::Event;

use super::constraints::{Builder, Constraint, Constraints, Reading};
use super::continuous::{ContinuousClock, History};
use super::hosts::{ClockMap, HostTests};
use super::survey::{Stamp, StampObserver, Survey};
use super::violations::{Violations, trust_in};
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::replay::{Doubts, Instance, Message, Trust};

/// The hosts are first tested after this round of a sweep. Most wrong presumptions show by then,
/// which saves a pass over the whole trace.
const ROUND_OF_PROBE: u32 = 2;
/// A trace with fewer events for each rank is not worth that.
const EVENTS_WORTH_A_PROBE: u64 = 192;

pub struct Evidence {
    pub clocks: ClockMap,
    pub histories: PerRank<History>,
    pub constraints: Constraints,
    /// What is out of order on the recorded times.
    pub violations: Violations,
    /// Whether anything orders each rank against another.
    pub is_involved: PerRank<bool>,
    /// The send and the receive of each ping. Only a tracer whose clocks NTP does not slew has any.
    pub pings: Vec<[Reading; 2]>,
    /// The receives that were stamped before they had to be complete.
    pub early_receives: u64,
    /// Whether anything is mispaired, or is violated among the ranks of one clock.
    pub has_exceptions: bool,
}

impl Evidence {
    /// Starts from the `clocks` of the survey, and splits each presumed clock that turns out to be
    /// several. It reads the trace again as long as anything was presumed wrongly.
    pub fn gather(survey: &mut Survey<'_>, clocks: fn(&Survey<'_>) -> ClockMap) -> Result<Self> {
        let mut clocks = clocks(survey);
        let mut may_probe = survey.events > EVENTS_WORTH_A_PROBE * survey.histories.len() as u64;
        loop {
            let is_involved = PerRank::new(survey.trace, |_| AtomicBool::new(false));
            let shared = Shared { survey, clocks: &clocks, is_involved: &is_involved };
            let (gatherers, doubts) = match shared.pass(std::mem::take(&mut may_probe))? {
                Pass::Whole(gatherers, doubts) => (gatherers, doubts),
                Pass::Refuted(revised) => {
                    clocks = revised;
                    continue;
                }
            };
            let tests = host_tests(&mut gatherers.iter());
            let times = gatherers.iter().flat_map(|gatherer| &gatherer.times);
            let histories = times.map(ContinuousClock::history).collect();
            let pings = gatherers.iter().flat_map(|gatherer| &gatherer.pings).copied().collect();
            let early_receives = gatherers.iter().map(|gatherer| gatherer.early_receives).sum();
            let has_exceptions = gatherers.iter().any(|gatherer| gatherer.has_exceptions);
            let mut violations = Violations::default();
            gatherers.iter().for_each(|gatherer| violations.append(&gatherer.violations));
            let builders = gatherers.into_iter().map(|gatherer| gatherer.builder).collect();

            let is_paired_rightly = survey.learn(histories, &doubts);
            let updated = clocks.updated(survey);
            let presumed = std::mem::replace(&mut clocks, updated);
            if !is_paired_rightly || *clocks.of_rank != *presumed.of_rank {
                continue;
            }
            if let Some(revised) = clocks.revised(survey, &tests) {
                clocks = revised;
                continue;
            }
            return Ok(Self {
                constraints: Builder::finish(builders, &clocks.spans, survey.context),
                clocks,
                violations,
                is_involved: is_involved.iter().map(|it| it.load(Relaxed)).collect(),
                histories: survey.histories.clone(),
                pings,
                early_receives,
                has_exceptions,
            });
        }
    }

    /// The constraints that are not suspect.
    pub fn believed(&self) -> Vec<Constraint<'_>> {
        self.constraints.iter().filter(|one| one.trust > Trust::Suspect).collect()
    }
}

/// What all the gatherers of a pass work with.
#[derive(Clone, Copy)]
struct Shared<'a> {
    survey: &'a Survey<'a>,
    clocks: &'a ClockMap,
    is_involved: &'a PerRank<AtomicBool>,
}

enum Pass<'a> {
    Whole(Vec<Gatherer<'a>>, Doubts),
    /// It was given up, since these clocks are needed.
    Refuted(ClockMap),
}

impl<'a> Shared<'a> {
    fn pass(self, may_probe: bool) -> Result<Pass<'a>> {
        let Self { survey, clocks, .. } = self;
        if survey.has_cycles {
            let gatherer = survey.replay(Gatherer::new(self, 0..survey.histories.len()))?;
            return Ok(Pass::Whole(vec![gatherer], Doubts::default()));
        }
        let (mut round, mut revised) = (0, None);
        let goes_on = |gatherers: &mut dyn Iterator<Item = &Gatherer<'a>>| {
            round += 1;
            if may_probe && round == ROUND_OF_PROBE {
                let mut tests = host_tests(gatherers);
                // So little evidence cannot tell that one or two violations are not few.
                tests.retain(|_, test| test.certain.violated + test.assumed.violated > 2);
                revised = clocks.revised(survey, &tests);
            }
            revised.is_none()
        };
        let (gatherers, doubts) = survey.sweep(|ranks| Gatherer::new(self, ranks), goes_on)?;
        Ok(revised.map_or(Pass::Whole(gatherers, doubts), Pass::Refuted))
    }

    #[inline]
    fn involve(self, rank: RankIndex) {
        // A store would take the flag's cache line from the other cores each time.
        if !self.is_involved[rank].load(Relaxed) {
            self.is_involved[rank].store(true, Relaxed);
        }
    }
}

fn host_tests(gatherers: &mut dyn Iterator<Item = &Gatherer<'_>>) -> HostTests {
    let mut sums = HostTests::default();
    for (&clock, test) in gatherers.flat_map(|gatherer| &gatherer.tests) {
        sums.entry(clock).or_default().append(test);
    }
    sums
}

/// The evidence that a group of ranks gives.
struct Gatherer<'a> {
    shared: Shared<'a>,
    /// The index of its first rank, and the clock of each.
    first: usize,
    times: Vec<ContinuousClock>,
    /// The continuous time of the latest event.
    latest: f64,
    builder: Builder,
    tests: HostTests,
    violations: Violations,
    pings: Vec<[Reading; 2]>,
    early_receives: u64,
    has_exceptions: bool,
}

impl<'a> Gatherer<'a> {
    fn new(shared: Shared<'a>, ranks: Range<usize>) -> Self {
        let jumps: &[_] = &shared.survey.hypothesis.jumps;
        Self {
            shared,
            first: ranks.start,
            builder: Builder::new(ranks.len(), jumps.len(), shared.survey.context),
            times: jumps[ranks].iter().map(|jumps| ContinuousClock::new(jumps)).collect(),
            latest: 0.0,
            tests: HostTests::default(),
            violations: Violations::default(),
            pings: Vec::new(),
            early_receives: 0,
            has_exceptions: false,
        }
    }

    /// Tests that one reading of a clock is not after another, and returns whether it is.
    #[inline]
    fn test_host(&mut self, earlier: Reading, later: Reading, trust: Trust) -> bool {
        let is_violated = later.time < earlier.time;
        self.tests.entry(later.clock).or_default().add(trust, earlier.time - later.time);
        self.has_exceptions |= is_violated;
        is_violated
    }
}

impl StampObserver for Gatherer<'_> {
    #[inline(always)]
    fn advance(&mut self, rank: RankIndex, event: &Event<'_>) {
        self.latest = self.times[rank.get() - self.first].track(event);
    }

    #[inline(always)]
    fn stamp(&self, rank: RankIndex, event: &Event<'_>) -> Stamp {
        let clocks = self.shared.clocks;
        let mut clock = clocks.of_rank[rank];
        if clocks.is_in_parts {
            clock += self.times[rank.get() - self.first].passed();
        }
        Stamp { rank, clock, continuous: self.latest, time: event.time.seconds() }
    }

    #[inline]
    fn message(&mut self, mut message: Message<Stamp>) {
        let Message { send, receive, .. } = message;
        if self.shared.survey.hypothesis.sets_aside([send.rank, receive.rank]) {
            message.trust = Trust::Suspect;
            self.has_exceptions = true;
            return self.violations.add_message(&message);
        }
        self.violations.add_message(&message);
        if message.is_ping {
            self.pings.push([send.reading(), receive.reading()]);
        }
        if send.rank != receive.rank {
            self.shared.involve(send.rank);
            self.shared.involve(receive.rank);
        }
        if message.in_cycle {
            self.has_exceptions = true;
        } else if send.clock != receive.clock {
            self.builder.add_message(send.reading(), receive.reading(), message.trust);
        } else if send.rank != receive.rank {
            self.test_host(send.reading(), receive.reading(), message.trust);
        } else {
            self.has_exceptions |= receive.time < send.time;
        }
    }

    fn early_receive(&mut self) {
        self.early_receives += 1;
    }

    fn collective(&mut self, call: &Instance<Stamp>) {
        self.violations.add_call(call);
        let entries = extremes(call.entries(), f64::max);
        let exits = extremes(call.exits(), f64::min);
        if call.in_cycle || entries.is_empty() || exits.is_empty() {
            return;
        }
        let stamps = call.entries().chain(call.exits()).filter(|stamp| stamp.time.is_finite());
        stamps.for_each(|stamp| self.shared.involve(stamp.rank));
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
    let mut readings: Vec<_> =
        stamps.filter(|it| it.time.is_finite()).map(Stamp::reading).collect();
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
