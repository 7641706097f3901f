//! What a run would gain from each of several changes.
//!
//! The [`load`] proposes ranks with extra work, from their [`stretches`] of code and an even
//! [`sharing`] of those. Each such cause, and each other change that is worth trying, is a
//! [`scenario`]. One [`replay`] carries them all. It reads what the search for waits has left in
//! scratch space, and not the trace.

mod load;
mod needs;
mod replay;
mod scenario;
mod sharing;
mod stretches;

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::Serialize;

use super::delays::Activity;
use super::hosts::Hosts;
use super::locations::Location;
use super::names::{Kind, Names};
use super::numbers::ratio;
use super::ranks::RankRow;
use super::samples::Reason;
use super::thresholds::{MOST, NAMED};
use super::tracing::Traced;
use super::waits::Dependency;
use crate::context::Task;
use crate::error::Result;
use crate::rank_index::PerRank;
use crate::scratch::Sorted;
use crate::selection::Selection;
pub use load::Cause;
use load::{Load, MOVING};
use replay::{RankFacts, Replay};
pub use scenario::Removed;
use scenario::{Calls, Scenario};

/// How long the run would take under two changes, from `MPI_Init` to `MPI_Finalize`.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Predictions {
    /// As it ran: the longest time of any rank.
    pub run_s: f64,
    /// With every stretch of work shared evenly.
    pub even_load_s: f64,
    /// With no latency and no transfer time.
    pub ideal_network_s: f64,
}

/// Time that is not work, and that a cure removes rather than shares.
pub struct Obstacle {
    pub reason: Reason,
    pub removed: Vec<Removed>,
}

/// The seconds by which each change would shorten the run.
#[derive(Default)]
pub struct Gains {
    pub even_load: f64,
    pub ideal_network: f64,
    pub causes: Vec<TestedCause>,
    /// From sharing the work of all those causes, and from sharing all other work.
    pub all_causes: f64,
    pub moving: f64,
    /// What ranks would still wait for each other with an even load and calls that take no time.
    pub serialization: f64,
    pub transfer: f64,
    pub io: f64,
    /// From messages that move outside MPI: alone, and together with an even load.
    pub progress: [f64; 2],
    pub fast_link: f64,
    /// For each [`Obstacle`].
    pub obstacles: Vec<f64>,
}

/// A cause, with what curing it alone gains.
pub struct TestedCause {
    pub cause: Cause,
    /// The numbers of the hosts whose ranks it has, if it has all of them and no others. Their extra
    /// time is then removed, and otherwise shared.
    pub hosts: Vec<u32>,
    pub gain_s: f64,
    /// The gain if its extra time is an obstacle, and so goes. It is 0 in a run that has none.
    pub gain_as_obstacle_s: f64,
}

/// A run that is ready to be replayed.
pub struct Predictor<'a> {
    pub selection: &'a Selection,
    pub names: &'a Names<'a>,
    pub traced: &'a Traced,
    pub hosts: &'a Hosts,
    /// Those of the kept ranks.
    pub ranks: &'a [RankRow],
    /// The threads that share the work.
    pub members: &'a [Location],
    pub length_s: f64,
}

impl Predictor<'_> {
    /// There may be an obstacle for each [`Reason`]. Each dependency is a step of `task`.
    pub fn gains(
        &self,
        dependencies: Sorted<Dependency>,
        obstacles: &[Obstacle],
        task: &Task<'_>,
    ) -> Result<Gains> {
        let Self { selection, names, traced, members, length_s, .. } = *self;
        let ranks = || members.iter().map(|it| it.rank());
        let lifetimes = || ranks().map(|rank| &traced.lifetimes[rank]);
        let start = lifetimes().map(|it| it.begun().seconds()).fold(f64::MAX, f64::min);
        let end = lifetimes().map(|it| it.end().seconds()).fold(f64::MIN, f64::max);
        let has_gap = ranks().map(|it| it.rank(selection.trace()).has_gap());
        let has_gap = Vec::from_iter(has_gap);
        let load = Load::new(traced, (members, &has_gap), self.lacks_parts(), length_s);
        let slow_hosts: Vec<_> = load.causes.iter().map(|it| self.slow_hosts(it)).collect();
        // A slow host takes longer in every visit, and an obstacle may lie in only a few.
        let of_hosts = Vec::from_iter((0..load.causes.len()).map(|it| self.slowness(&load, it)));
        let in_few =
            |all: &Vec<_>| Vec::from_iter(all.iter().map(|&it| Removed { slope: 1.0, ..it }));
        let as_obstacles = Vec::from_iter(of_hosts.iter().map(in_few));

        // A scenario that cannot change anything shares the place of the recorded run.
        let (same, all) = (Scenario::default(), u8::MAX);
        let mut scenarios = vec![same];
        let mut add = |is_needed: bool, scenario| {
            scenarios.extend(is_needed.then_some(scenario));
            if is_needed { scenarios.len() - 1 } else { 0 }
        };
        let has_stalls = self.ranks.iter().any(|row| row.waits.late_progress_s > 0.0);
        let has_io = members.iter().any(|&it| self.seconds(it).in_files > 0.0);
        let even_load = add(true, Scenario { evened: all, ..same });
        let ideal_network = add(true, Scenario { calls: Calls::OnIdealNetwork, ..same });
        let only_work = Scenario { evened: all, calls: Calls::Instant, has_progress: true, ..same };
        let only_work = add(true, only_work);
        let transfer = add(true, Scenario { calls: Calls::WithoutTransfer, ..same });
        let io = add(has_io, Scenario { calls: Calls::WithoutIo, ..same });
        let progress =
            [0, all].map(|evened| add(has_stalls, Scenario { evened, has_progress: true, ..same }));
        let fast_link = add(traced.slow_link.is_some(), Scenario { has_fast_link: true, ..same });
        let moving = add(!load.causes.is_empty(), Scenario { evened: 1 << MOVING, ..same });
        let all_causes = add(load.causes.len() > 1, Scenario { evened: !(1 << MOVING), ..same });
        let mut of_causes = Vec::new();
        for (owner, hosts) in slow_hosts.iter().enumerate() {
            let cured = match hosts.is_empty() {
                true => Scenario { evened: 1 << owner, ..same },
                false => Scenario { removed: &of_hosts[owner], ..same },
            };
            let as_obstacle = Scenario { removed: &as_obstacles[owner], ..same };
            of_causes.push([add(true, cured), add(!obstacles.is_empty(), as_obstacle)]);
        }
        let of_obstacles: Vec<_> = obstacles
            .iter()
            .map(|it| add(true, Scenario { removed: &it.removed, ..same }))
            .collect();

        let (context, facts) = (selection.context(), &self.rank_facts());
        let replay = Replay { context, traced, names, load: &load, ranks: facts, members, start };
        let ends = replay.ends(&scenarios, dependencies, task)?;
        let gain = |scenario: usize| (ends[0] - ends[scenario]).clamp(0.0, length_s);

        // Ranks with the most work wait for nobody, unless for work that is done in turn. That
        // must hold as the load is and as it would be, and not just because visits vary.
        let [from, until] = traced.lifetimes.program(ranks());
        let length = |scenario: usize| until - from - (end - ends[scenario]);
        let most =
            |of: &dyn Fn(Location) -> f64| members.iter().map(|&it| of(it)).fold(0.0, f64::max);
        let in_turn = (length(only_work) - most(&|it| self.even_work(&load, it)))
            .min(length(ideal_network) - most(&|it| self.seconds(it).working));

        let tested = load.causes.into_iter().zip(slow_hosts).zip(&of_causes);
        let causes: Vec<_> = tested
            .map(|((cause, hosts), lanes)| {
                let [gain_s, gain_as_obstacle_s] = lanes.map(gain);
                TestedCause { cause, hosts, gain_s, gain_as_obstacle_s }
            })
            .collect();
        let shared = causes.iter().filter(|it| it.hosts.is_empty()).map(|it| it.gain_s);
        let best_shared = shared.fold(gain(all_causes), f64::max);
        Ok(Gains {
            even_load: gain(even_load).max(best_shared).max(gain(moving)),
            ideal_network: gain(ideal_network),
            all_causes: causes.iter().map(|it| it.gain_s).fold(best_shared, f64::max),
            moving: gain(if causes.is_empty() { even_load } else { moving }),
            causes,
            serialization: if load.steady_s > MOST * in_turn {
                in_turn.clamp(0.0, length_s)
            } else {
                0.0
            },
            transfer: gain(transfer),
            io: gain(io),
            progress: progress.map(gain),
            fast_link: gain(fast_link),
            obstacles: of_obstacles.into_iter().map(gain).collect(),
        })
    }

    /// Whether some logs show a smaller part of the run than others.
    fn lacks_parts(&self) -> bool {
        let differ = |seconds: Vec<f64>| {
            let least = seconds.iter().copied().fold(f64::MAX, f64::min);
            seconds.iter().any(|it| it - least > NAMED * self.length_s)
        };
        let ends = self.selection.indices().map(|it| self.traced.lifetimes[it].end().seconds());
        differ(self.ranks.iter().map(|row| row.paused_s + row.dropped_s).collect())
            || self.selection.ranks().any(|rank| !rank.is_complete()) && differ(ends.collect())
            || self.selection.has_gap()
    }

    /// The hosts whose ranks are just those of `cause`. One rank alone says nothing of its host.
    fn slow_hosts(&self, cause: &Cause) -> Vec<u32> {
        let count = |threads: &[Location]| {
            let mut counts = BTreeMap::<u32, usize>::new();
            threads.iter().for_each(|it| *counts.entry(self.hosts.of(it.rank())).or_default() += 1);
            counts
        };
        let (slow, all) = (count(&cause.threads), count(self.members));
        let is_whole = slow.iter().all(|(host, &ranks)| ranks > 1 && ranks == all[host]);
        let is_of_hosts = is_whole
            && 2 * slow.len() <= all.len()
            && cause.are_alike
            && cause.underused.is_empty();
        slow.into_keys().filter(|_| is_of_hosts).collect()
    }

    /// The seconds by which the ranks of a cause take longer than the others for its work.
    fn slowness(&self, load: &Load, owner: usize) -> Vec<Removed> {
        let (mut slow, mut usual) = (Vec::new(), [0.0; 2]);
        let late = HashSet::from_iter(&load.causes[owner].threads);
        for &location in self.members {
            let position = self.traced.locations.position(location);
            self.traced.totals[position].for_each(|path, total| {
                let share = load.shares[position].get(path.get()).copied().flatten();
                let Some(share) = share.filter(|it| usize::from(it.owner) == owner) else { return };
                let even = share.seconds_of(&total)[sharing::WITHIN_GROUPS];
                match late.contains(&location) {
                    true => slow.push((location, path, total.inside, even)),
                    false => usual = [usual[0] + total.inside, usual[1] + even],
                }
            });
        }
        let removed = |(location, path, seconds, even): (_, _, f64, f64)| {
            let seconds = (seconds - even * ratio(usual[0], usual[1])).max(0.0);
            Removed { location, path, seconds, slope: 0.0 }
        };
        slow.into_iter().map(removed).collect()
    }

    fn rank_facts(&self) -> PerRank<RankFacts> {
        let mut facts = PerRank::new(self.selection.trace(), |_| RankFacts::default());
        for (rank, row) in self.selection.indices().zip(self.ranks) {
            let threads = self.traced.locations.of_rank(rank).iter().map(|&it| self.seconds(it));
            let (in_calls, in_files) =
                threads.fold((0.0, 0.0), |sum, it| (sum.0 + it.in_calls, sum.1 + it.in_files));
            let rest = |unexplained: f64, all: f64| ratio(all - unexplained, all).clamp(0.0, 1.0);
            let side = self.traced.slow_link.as_ref().map_or(0, |link| {
                match link.hosts.binary_search(&self.hosts.of(rank)) {
                    Ok(end) => 1 << if link.is_pair { end } else { 0 },
                    Err(_) => u8::from(!link.is_pair) << 1,
                }
            });
            facts[rank] = RankFacts {
                transfer: rest(row.unexplained_s, in_calls),
                known: rest(row.unexplained_s - self.traced.overlong[rank], in_calls),
                known_io: rest(row.unexplained_s - in_calls, in_files),
                side,
            };
        }
        facts
    }

    fn seconds(&self, location: Location) -> Seconds {
        let mut seconds = Seconds::default();
        self.traced.totals[self.traced.locations.position(location)].for_each(|path, total| {
            *match self.traced.itineraries.paths.activity(path) {
                Activity::Work { .. } => &mut seconds.working,
                Activity::Paused => return,
                Activity::Call(call) => match self.names.kind(call.category) {
                    Kind::Init | Kind::Finalize => return,
                    Kind::File => &mut seconds.in_files,
                    _ => &mut seconds.in_calls,
                },
            } += total.inside;
        });
        seconds
    }

    /// A thread's seconds of work if all of it were shared evenly.
    fn even_work(&self, load: &Load, location: Location) -> f64 {
        let (position, mut seconds) = (self.traced.locations.position(location), 0.0);
        self.traced.totals[position].for_each(|path, total| {
            if let Activity::Work { .. } = self.traced.itineraries.paths.activity(path) {
                let share = load.shares[position].get(path.get()).copied().flatten();
                seconds +=
                    share.map_or(total.inside, |it| it.seconds_of(&total)[sharing::AMONG_ALL]);
            }
        });
        seconds
    }
}

/// A thread's time within the window, without its waiting.
#[derive(Default)]
struct Seconds {
    working: f64,
    in_calls: f64,
    in_files: f64,
}
