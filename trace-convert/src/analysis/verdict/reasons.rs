//! Giving the diagnoses their reasons and their functions, from the samples.

use foldhash::HashSet;

use super::own_clocks::are_few;
use super::proposals::Proposer;
use crate::analysis::diagnosis::{Diagnosis, DiagnosisKind};
use crate::analysis::numbers::{descending, ratio};
use crate::analysis::obstacles::stretch_of;
use crate::analysis::places::PlaceKey;
use crate::analysis::prediction::{Cause, Obstacle, Removed};
use crate::analysis::samples::{Explanation, Reason, Stretch};
use crate::analysis::thresholds::{MOST, NAMED, NEGLIGIBLE, SPREAD};
use crate::rank_index::{PerRank, RankIndex};

impl Proposer<'_> {
    /// Why the ranks of some causes are late. That of the first which tells is the reason of all.
    pub(super) fn explain(&self, causes: &[&Cause]) -> Option<Explanation> {
        causes.iter().filter_map(|cause| self.explain_one(cause)).reduce(Explanation::with)
    }

    /// Why some world ranks work longer over the whole run, by `cost_s` for all the others together.
    pub(super) fn explain_whole(&self, ranks: &[u32], cost_s: f64) -> Option<Explanation> {
        let side = |is_late: bool| {
            let rows = self.ranks.iter().filter(|it| ranks.contains(&it.1.rank) == is_late);
            Vec::from_iter(rows.map(|it| it.0))
        };
        let (late, others) = (side(true), side(false));
        self.samples.explain([&late, &others], &|_| true, ratio(cost_s, others.len() as f64))
    }

    /// The ranks and the code of other causes are left out, since they would blur the comparison.
    fn explain_one(&self, cause: &Cause) -> Option<Explanation> {
        let stretches = |cause: &Cause| -> HashSet<Stretch> {
            cause.extras.iter().filter_map(|extra| stretch_of(self.traced, extra.path)).collect()
        };
        let rivals =
            self.gains.causes.iter().map(|it| &it.cause).filter(|it| !std::ptr::eq(*it, cause));
        let (own, foreign) = (stretches(cause), HashSet::from_iter(rivals.flat_map(stretches)));
        let late = HashSet::from_iter(cause.threads.iter().map(|thread| thread.rank()));
        let workers = self.ranks.iter().filter(|it| it.1.waits.idle_s <= MOST * it.1.available_s());
        let (late, others): (Vec<_>, Vec<_>) =
            workers.map(|it| it.0).partition(|it| late.contains(it));
        // An even share is larger than that of the others, by what the late ranks hand over.
        let beyond_even = ratio(cause.extras.iter().map(|it| it.seconds).sum(), late.len() as f64);
        let lead = beyond_even * ratio((late.len() + others.len()) as f64, others.len() as f64);
        let within =
            |it: Option<Stretch>| it.is_none_or(|it| own.contains(&it) || !foreign.contains(&it));
        self.samples.explain([&late, &others], &within, lead.max(beyond_even))
    }

    /// An obstacle that late ranks have far more of than the others is what curing them removes. Any
    /// other is a diagnosis of its own, and stands for the ranks that it happens to make late.
    /// Blocking is an obstacle only where the other ranks do without it, and is otherwise work.
    pub(super) fn add_obstacles(&self, found: &mut Vec<Diagnosis>) {
        for (obstacle, &gain_s) in self.obstacles.all.iter().zip(&self.gains.obstacles) {
            let mut seconds = PerRank::new(self.places.trace, |_| 0.0);
            obstacle.removed.iter().for_each(|it| seconds[it.location.rank()] += it.seconds);
            let mean = |cause: &Diagnosis, is_late: bool| {
                let ranks =
                    self.ranks.iter().filter(|it| cause.ranks.contains(&it.1.rank) == is_late);
                ratio(ranks.clone().map(|it| seconds[it.0]).sum(), ranks.count() as f64)
            };
            let is_due = |it: &Diagnosis| {
                it.reason == Some(obstacle.reason) && it.work().is_some_and(|work| !work.is_joint)
            };
            // On a crowded host some rank is always the unluckiest, and that alone is no cause.
            let is_own = |it: &&mut Diagnosis| {
                let is_chance =
                    obstacle.reason == Reason::NoCore && it.gain_s < NAMED * self.length_s;
                let share = if obstacle.reason == Reason::Blocked { NEGLIGIBLE } else { MOST };
                is_due(it) && !is_chance && mean(it, false) < share * mean(it, true)
            };
            let mut owners = Vec::from_iter(found.iter_mut().filter(is_own));
            if let [owner] = &mut owners[..] {
                // The samples miss some brief stays, so where they show nothing else, the clock counts.
                let mut reasons = owner.functions.iter().map(|it| it.reason).peekable();
                let is_all = reasons.peek().is_some() && reasons.all(|it| it == obstacle.reason);
                let by_clock = owner.work().filter(|_| is_all).map(|it| it.gain_as_obstacle_s);
                (owner.gain_s, owner.is_removed) = (gain_s.max(by_clock.unwrap_or(0.0)), true);
            } else if owners.is_empty() && obstacle.reason != Reason::Blocked {
                found.retain(|it| !is_due(it) || gain_s < SPREAD * self.length_s);
                let new = self.of_obstacle(obstacle.reason, &seconds, gain_s);
                let has_it = |it: &Diagnosis| {
                    it.ranks == new.ranks
                        && it.gain_s >= gain_s
                        && it.functions.iter().any(|function| function.reason == obstacle.reason)
                };
                let is_told = !new.ranks.is_empty() && found.iter().any(has_it);
                found.extend((!is_told).then_some(new));
            }
        }
    }

    fn of_obstacle(&self, reason: Reason, seconds: &PerRank<f64>, gain_s: f64) -> Diagnosis {
        let kind = match reason {
            Reason::FileIo => DiagnosisKind::FileIo,
            Reason::PageFaults => DiagnosisKind::PageFaults,
            _ => DiagnosisKind::NoCore,
        };
        let ranks: Vec<RankIndex> = descending(self.ranks.iter().map(|it| it.0), |&it| seconds[it]);
        let mut found = Diagnosis::new(kind, Vec::new(), gain_s);
        let hit = &ranks[..ranks.partition_point(|&it| seconds[it] > MOST * seconds[ranks[0]])];
        if reason == Reason::NoCore {
            let mut hosts = Vec::from_iter(hit.iter().map(|&it| self.hosts.of(it)));
            hosts.sort_unstable();
            hosts.dedup();
            found.hosts = self.hosts.names(&hosts);
        } else if are_few(hit.len(), ranks.len()) {
            // Noise can hide from their times that a few ranks are late, and not from their samples.
            found.kind = DiagnosisKind::SlowRank;
            found.ranks = hit.iter().map(|it| it.rank(self.places.trace).number()).collect();
            return found.explained(Some(self.samples.locate(reason, hit)));
        }
        found.explained(Some(self.samples.locate(reason, &ranks)))
    }

    fn told_obstacles(&self) -> impl Iterator<Item = &Obstacle> {
        let tested = self.obstacles.all.iter().zip(&self.gains.obstacles);
        let told = tested.filter(|it| *it.1 >= SPREAD * self.length_s).map(|it| it.0);
        told.filter(|it| it.reason != Reason::Blocked)
    }

    /// Whether an obstacle that is told makes up most of `seconds` at a place, on an average rank.
    pub(super) fn is_obstacle_at(&self, place: PlaceKey, seconds: f64) -> bool {
        self.told_obstacles().any(|obstacle| {
            let there =
                obstacle.removed.iter().filter(|it| self.places.key(it.path) == Some(place));
            there.map(|it| it.seconds).sum::<f64>() >= MOST * seconds * self.ranks.len() as f64
        })
    }

    /// The share of the waiting for work that is left without the obstacles which are worth telling.
    /// Their time varies far more from visit to visit than work does, so it counts twice.
    pub(super) fn share_beyond_obstacles(&self) -> f64 {
        let traced = self.traced;
        let waiting = |it: &Obstacle| -> f64 {
            let caused = |&Removed { location, path, seconds, .. }: &Removed| {
                let cost = traced.costs.by_path.get(&(location, path))?.total();
                let all = traced.totals[traced.locations.position(location)].get(path).inside;
                stretch_of(traced, path).map(|_| cost * ratio(seconds, all))
            };
            it.removed.iter().filter_map(caused).sum()
        };
        let told: f64 = self.told_obstacles().map(waiting).sum();
        1.0 - ratio(2.0 * told, self.causes.iter().map(|it| it.work.total()).sum()).min(1.0)
    }
}
