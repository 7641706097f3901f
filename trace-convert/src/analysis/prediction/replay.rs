//! Replaying a run with other durations and the same dependencies, as Dimemas does.
//!
//! Each thread carries a *shift* for each scenario: by how much later it would be where it is. Work
//! and calls add to that as the scenario changes them. A call that needs other ranks goes on once it
//! and they have all come, for as long as it did in the run.
//!
//! The dependencies come in the order in which they were met in the run, so a peer's shift is known
//! when it is needed. Only those of calls that have yet to end are in memory.

use std::array::from_fn;
use std::collections::VecDeque;

use foldhash::HashMap;
use slab::Slab;
use trace_format::Time;

use super::load::{Load, MOVING, Share};
use super::needs::{self, Need};
use super::scenario::{Calls, Removed, Scenario};
use crate::analysis::delays::{Activity, Cursor, PathId, Total};
use crate::analysis::locations::Location;
use crate::analysis::names::{Kind, Names};
use crate::analysis::numbers::ratio;
use crate::analysis::tracing::Traced;
use crate::analysis::waits::{Candidate, Dependency, Pattern};
use crate::context::{Context, Task};
use crate::error::Result;
use crate::rank_index::PerRank;
use crate::relay::relay;
use crate::scratch::Sorted;

/// The most scenarios that one replay carries.
const MOST_SCENARIOS: usize = 22;
/// Most runs need no more than this many, which is quicker.
const FEW_SCENARIOS: usize = 8;
/// The sides of a call whose ranks are at both ends of the slow link.
const BOTH_SIDES: u8 = 0b11;

/// What the replay needs to know of a rank.
#[derive(Clone, Copy, Default)]
pub struct RankFacts {
    /// The shares of its time in calls, without waiting, that are plausible as transfer, and whose
    /// partners are known. The last is the same for MPI-IO.
    pub transfer: f64,
    pub known: f64,
    pub known_io: f64,
    /// Its end of the slow link as one of two bits, or 0.
    pub side: u8,
}

pub struct Replay<'a> {
    pub context: &'a Context,
    pub traced: &'a Traced,
    pub names: &'a Names<'a>,
    pub load: &'a Load,
    pub ranks: &'a PerRank<RankFacts>,
    /// The threads whose ends are the end of the run.
    pub members: &'a [Location],
    /// When the first of them leaves `MPI_Init`. All do so then in every scenario.
    pub start: f64,
}

impl Replay<'_> {
    /// When the run ends in each scenario.
    pub fn ends(
        &self,
        scenarios: &[Scenario<'_>],
        dependencies: Sorted<Dependency>,
        task: &Task<'_>,
    ) -> Result<Vec<f64>> {
        assert!(scenarios.len() <= MOST_SCENARIOS, "{} scenarios", scenarios.len());
        Ok(match scenarios.len() {
            count @ ..=FEW_SCENARIOS => Pass::<FEW_SCENARIOS>::new(self, scenarios)?
                .run(dependencies, task)?[..count]
                .into(),
            count => Pass::<MOST_SCENARIOS>::new(self, scenarios)?.run(dependencies, task)?
                [..count]
                .into(),
        })
    }
}

/// What a path is to a scenario.
#[derive(Clone, Copy)]
enum Use {
    Work,
    Call,
    File,
    Pause,
    Fixed,
}

/// What the scenarios change on all threads. Each array has 1 for those that do, and otherwise 0.
struct Changes<const N: usize> {
    uses: Vec<Use>,
    /// By owner, and by whether the work moves between groups.
    evened: [[[f64; N]; 2]; MOVING + 1],
    regrouped: [f64; N],
    pauses: [f64; N],
    progress: [f64; N],
    link: [f64; N],
}

/// When all that a call needs has come.
#[derive(Clone, Copy)]
struct Arrival<const N: usize> {
    recorded: f64,
    replayed: [f64; N],
    sides: u8,
}

impl<const N: usize> Arrival<N> {
    #[inline(always)]
    fn join(&mut self, other: &Self) {
        self.recorded = later(self.recorded, other.recorded);
        self.replayed = from_fn(|lane| later(self.replayed[lane], other.replayed[lane]));
        self.sides |= other.sides;
    }
}

/// Unlike `f64::max`, this is one vector instruction.
#[inline(always)]
fn later(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// A collective operation that not all of its ranks have entered.
struct Meeting<const N: usize> {
    arrival: Arrival<N>,
    entered: u32,
    /// The calls that need it, each as its thread and its start.
    calls: Vec<(Location, f64)>,
}

struct Thread<'a, const N: usize> {
    cursor: Cursor<'a>,
    /// The time of the run up to which it has been replayed.
    time: f64,
    shift: [f64; N],
    side: u8,
    /// The starts of the calls ahead that need others, in order, each with the key of its arrival.
    ahead: VecDeque<(f64, usize)>,
    shares: &'a [Option<Share>],
    /// The shares that each scenario removes of its calls, and of MPI-IO.
    calls: [f64; N],
    files: [f64; N],
    /// What each removes of single paths: for each second, and for each visit.
    removed: HashMap<PathId, [[f64; N]; 2]>,
}

impl<const N: usize> Thread<'_, N> {
    /// Goes on to `time`, through calls that need nobody or have all that they need.
    #[inline(never)]
    fn advance(&mut self, time: f64, changes: &Changes<N>) -> Result<()> {
        if time <= self.time {
            return Ok(());
        }
        self.time = time;
        let Self { cursor, shift, shares, calls, files, removed, .. } = self;
        let mut add = |lanes: &[f64; N], seconds: f64| {
            *shift = from_fn(|lane| shift[lane] + lanes[lane] * seconds);
        };
        cursor.advance(
            time,
            #[inline(always)]
            |path, total @ Total { inside, .. }| {
                match (changes.uses[path.get()], shares.get(path.get())) {
                    (Use::Work, Some(Some(share))) => {
                        let [within, among] = share.seconds_of(&total);
                        let lanes = &changes.evened[usize::from(share.owner)];
                        add(&lanes[usize::from(share.is_grouped)], within - inside);
                        if share.is_grouped {
                            add(&changes.regrouped, among - within);
                        }
                    }
                    (Use::Call, _) => add(calls, -inside),
                    (Use::File, _) => add(files, -inside),
                    (Use::Pause, _) => add(&changes.pauses, -inside),
                    (Use::Work | Use::Fixed, _) => {}
                }
                if !removed.is_empty()
                    && let Some([by_second, by_visit]) = removed.get(&path)
                {
                    add(by_second, -inside);
                    add(by_visit, -total.visits_inside);
                }
            },
        )
    }
}

struct Pass<'a, const N: usize> {
    replay: &'a Replay<'a>,
    changes: Changes<N>,
    threads: Vec<Thread<'a, N>>,
    arrivals: Slab<Arrival<N>>,
    meetings: HashMap<u32, Meeting<N>>,
}

impl<'a, const N: usize> Pass<'a, N> {
    fn new(replay: &'a Replay<'a>, scenarios: &[Scenario<'_>]) -> Result<Self> {
        let Replay { traced, names, load, ranks, start, .. } = *replay;
        let lanes =
            |of: &dyn Fn(&Scenario<'_>) -> f64| from_fn(|it| scenarios.get(it).map_or(0.0, of));
        let those = |with: &dyn Fn(&Scenario<'_>) -> bool| lanes(&|it| with(it).into());
        let regroups = |it: &Scenario<'_>| load.regrouping.is_some_and(|owner| it.evens(owner));
        let use_of = |index| match traced.itineraries.paths.activity(PathId::new(index)) {
            Activity::Work { .. } => Use::Work,
            Activity::Paused => Use::Pause,
            Activity::Call(call) => match names.kind(call.category) {
                Kind::Init | Kind::Finalize => Use::Fixed,
                Kind::File => Use::File,
                _ => Use::Call,
            },
        };
        let changes = Changes {
            uses: (0..traced.itineraries.paths.len()).map(use_of).collect(),
            evened: from_fn(|owner| {
                [those(&|it| it.evens(owner)), those(&|it| it.evens(owner) || regroups(it))]
            }),
            regrouped: those(&regroups),
            pauses: those(&|it| it.calls == Calls::Instant),
            progress: those(&|it| it.has_progress),
            link: those(&|it| it.has_fast_link),
        };
        let window = traced.lifetimes.window;
        let thread = |(position, location): (usize, &Location)| {
            let (facts, time) = (ranks[location.rank()], traced.lifetimes[location.rank()].begun());
            let mut cursor = Cursor::new(&traced.itineraries, position, window);
            cursor.skip(time.seconds())?;
            Ok(Thread {
                cursor,
                time: time.seconds(),
                shift: [-window.seconds_of(Time::from_seconds(start), time); N],
                side: facts.side,
                ahead: VecDeque::new(),
                shares: &load.shares[position],
                calls: lanes(&|it| match it.calls {
                    Calls::AsRecorded | Calls::WithoutIo => 0.0,
                    Calls::WithoutTransfer => facts.transfer,
                    Calls::OnIdealNetwork => facts.known,
                    Calls::Instant => 1.0,
                }),
                files: lanes(&|it| match it.calls {
                    Calls::WithoutIo => facts.known_io,
                    other => (other == Calls::Instant).into(),
                }),
                removed: HashMap::default(),
            })
        };
        let mut threads: Vec<Thread<'a, N>> =
            traced.locations.all().iter().enumerate().map(thread).collect::<Result<_>>()?;
        for (lane, scenario) in scenarios.iter().enumerate() {
            for &Removed { location, path, seconds, slope } in scenario.removed {
                let position = traced.locations.position(location);
                let Total { inside, visits_inside, .. } = traced.totals[position].get(path);
                let [by_second, by_visit] =
                    threads[position].removed.entry(path).or_insert([[0.0; N]; 2]);
                by_second[lane] = slope.max(ratio(seconds, inside)).min(1.0);
                by_visit[lane] =
                    ratio(seconds.min(inside) - by_second[lane] * inside, visits_inside);
            }
        }
        Ok(Self { replay, changes, threads, arrivals: Slab::new(), meetings: HashMap::default() })
    }

    fn run(mut self, dependencies: Sorted<Dependency>, task: &Task<'_>) -> Result<[f64; N]> {
        let Replay { traced, members, .. } = *self.replay;
        let (context, mut meter) = (self.replay.context, task.meter());
        let take = |need: &Need| match need {
            Need::Known(dependency) => self.add(dependency).and_then(|()| meter.advance(1)),
            Need::Inferred(wait) => self.add_inferred(wait),
        };
        relay(context, |sender| needs::in_order(dependencies, &traced.waits, sender), take)?;
        let mut ends = [f64::MIN; N];
        for &location in members {
            let end = self.arrival(location, traced.lifetimes[location.rank()].end().seconds())?;
            ends = from_fn(|lane| later(ends[lane], end.replayed[lane]));
        }
        Ok(ends)
    }

    #[inline(always)]
    fn add(&mut self, dependency: &Dependency) -> Result<()> {
        let &Dependency { time, call_start, waiter, peer, meeting: number, members } = dependency;
        let arrival = self.arrival(peer, time)?;
        if members == 0 {
            return self.deliver(waiter, call_start, &arrival);
        }
        let new = || Meeting { arrival, entered: 0, calls: Vec::new() };
        let meeting = self.meetings.entry(number).or_insert_with(new);
        meeting.arrival.join(&arrival);
        meeting.entered += 1;
        meeting.calls.extend((!call_start.is_nan()).then_some((waiter, call_start)));
        if meeting.entered < members {
            return Ok(());
        }
        let Some(Meeting { arrival, calls, .. }) = self.meetings.remove(&number) else {
            return Ok(());
        };
        calls.into_iter().try_for_each(|(waiter, start)| self.deliver(waiter, start, &arrival))
    }

    fn add_inferred(&mut self, wait: &Candidate) -> Result<()> {
        let mut arrival = self.arrival(wait.peer, wait.end)?;
        if wait.pattern() == Pattern::LateProgress {
            let lanes = arrival.replayed.iter_mut().zip(self.changes.progress);
            lanes.filter(|lane| lane.1 > 0.0).for_each(|lane| *lane.0 = f64::MIN);
        }
        self.deliver(wait.waiter, wait.call_start, &arrival)
    }

    /// Takes a thread to where it was at `time`, and says when it would be there.
    #[inline]
    fn arrival(&mut self, location: Location, time: f64) -> Result<Arrival<N>> {
        let position = self.replay.traced.locations.position(location);
        while self.threads[position].ahead.front().is_some_and(|call| call.0 < time) {
            self.pass_call(position)?;
        }
        let thread = &mut self.threads[position];
        thread.advance(time, &self.changes)?;
        let replayed = from_fn(|lane| time + thread.shift[lane]);
        Ok(Arrival { recorded: time, replayed, sides: thread.side })
    }

    /// Tells the call that starts at `start` of something that it needs.
    #[inline]
    fn deliver(&mut self, waiter: Location, start: f64, arrival: &Arrival<N>) -> Result<()> {
        let position = self.replay.traced.locations.position(waiter);
        let ahead = &mut self.threads[position].ahead;
        let at = match ahead.back() {
            Some(last) if last.0 >= start => ahead.partition_point(|call| call.0 < start),
            _ => ahead.len(),
        };
        match ahead.get(at) {
            Some(&(known, key)) if known == start => self.arrivals[key].join(arrival),
            _ => ahead.insert(at, (start, self.arrivals.insert(*arrival))),
        }
        // A call has all that it needs once the next one has started.
        while self.threads[position].ahead.get(1).is_some_and(|next| next.0 < arrival.recorded) {
            self.pass_call(position)?;
        }
        Ok(())
    }

    /// Takes a thread through the waiting of its next call that needs others.
    fn pass_call(&mut self, position: usize) -> Result<()> {
        let thread = &mut self.threads[position];
        let Some((start, key)) = thread.ahead.pop_front() else { return Ok(()) };
        let arrival = self.arrivals.remove(key);
        thread.advance(start, &self.changes)?;
        let (came, ready) = (thread.time, later(thread.time, arrival.recorded));
        if ready > came {
            thread.cursor.skip(ready)?;
        }
        thread.time = ready;
        thread.shift =
            from_fn(|lane| later(came + thread.shift[lane], arrival.replayed[lane]) - ready);
        if arrival.sides | thread.side == BOTH_SIDES && thread.cursor.call().is_some() {
            let (end, window) = (thread.cursor.next_time(), self.replay.traced.lifetimes.window);
            let seconds = (end - ready) * window.share_of(ready, end);
            thread.shift = from_fn(|lane| thread.shift[lane] - self.changes.link[lane] * seconds);
        }
        Ok(())
    }
}
