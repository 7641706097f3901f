//! A diagnosis for each change that the replay has tried.
//!
//! The kinds follow POP's definitions. Imbalance is what an even load gains, transfer what an ideal
//! network gains, and serialisation what is left on both.

use std::collections::BTreeMap;

use super::calls::CallFacts;
use super::own_clocks::{OwnTime, are_few, extra_work};
use crate::analysis::causes::RankCauses;
use crate::analysis::diagnosis::{
    Breakdown, Cure, Detail, Diagnosis, DiagnosisKind, ExtraWork, Work,
};
use crate::analysis::hosts::Hosts;
use crate::analysis::locations::Location;
use crate::analysis::numbers::{descending, ratio};
use crate::analysis::obstacles::Obstacles;
use crate::analysis::places::Places;
use crate::analysis::prediction::{Cause, Gains, TestedCause};
use crate::analysis::ranks::RankRow;
use crate::analysis::samples::{Reason, Samples};
use crate::analysis::steps::{Culprit, Steps};
use crate::analysis::thresholds::{MOST, NAMED, NEGLIGIBLE, SPREAD};
use crate::analysis::tracing::Traced;
use crate::analysis::traffic::PairRow;
use crate::rank_index::{PerRank, RankIndex};

/// The most places that are kept of a cause.
const MOST_PLACES: usize = 20;
/// A master is at one end of this share of all messages, and has at least this many workers.
const HUB: f64 = 0.9;
const FEWEST_WORKERS: f64 = 3.0;

pub struct Proposer<'a> {
    pub places: &'a Places<'a>,
    pub traced: &'a Traced,
    pub hosts: &'a Hosts,
    pub gains: &'a Gains,
    pub samples: &'a Samples<'a>,
    pub obstacles: &'a Obstacles,
    pub steps: Option<&'a Steps>,
    /// The kept ranks that are of this run.
    pub ranks: &'a [(RankIndex, &'a RankRow)],
    pub causes: &'a PerRank<RankCauses>,
    pub pairs: &'a [PairRow],
    pub calls: &'a CallFacts<'a>,
    pub breakdown: &'a Breakdown,
    pub length_s: f64,
}

impl Proposer<'_> {
    pub fn proposals(&self) -> Vec<Diagnosis> {
        use DiagnosisKind::*;
        let gains = self.gains;
        let mut found = self.of_causes();
        self.add_obstacles(&mut found);
        // A gain that the rest of the imbalance hides shows once that is evened.
        let shown_or_hidden = |kind, ranks, [alone, beyond]: [f64; 2], bar: f64| {
            let is_hidden = alone < bar * self.length_s && beyond > alone;
            let gain_s = if is_hidden { beyond } else { alone };
            Diagnosis { is_hidden, ..Diagnosis::new(kind, ranks, gain_s) }
        };
        let is_told = gains.all_causes >= NAMED * self.length_s;
        let moving = [gains.moving, gains.even_load - gains.all_causes];
        let moving = if is_told { moving } else { [gains.even_load; 2] };
        let moving = moving.map(|gain| gain * self.share_beyond_obstacles());
        found.push(shown_or_hidden(MovingImbalance, Vec::new(), moving, SPREAD));
        let progress = [gains.progress[0], gains.progress[1] - gains.even_load];
        found.push(shown_or_hidden(LateProgress, self.absent_ranks(), progress, NAMED));
        if self.ranks.iter().all(|it| it.1.mpi_threads <= 1) {
            found.push(Diagnosis::new(Serialization, Vec::new(), gains.serialization));
        }

        let starved = ratio(self.obstacles.in_transfer_s, self.breakdown.transfer_s).min(1.0);
        let mut transfer = gains.transfer * (1.0 - starved);
        if let Some(link) = &self.traced.slow_link {
            // Messages on the link may have set the pace for all of their size.
            transfer = transfer.min(gains.ideal_network - gains.fast_link);
            let (slow_s, usual_s, is_pair) = (link.slow_s, link.usual_s, link.is_pair);
            found.push(Diagnosis {
                hosts: self.hosts.names(&link.hosts),
                detail: Detail::Link { slow_s, usual_s, is_pair },
                ..Diagnosis::new(SlowLink, Vec::new(), gains.fast_link)
            });
        }
        found.extend([self.of_calls(Transfer, transfer), self.of_calls(Io, gains.io)]);
        // Steps that an obstacle makes slow have the cure of that.
        let is_of_all = |steps: &&Steps| {
            steps.contrast.as_ref().is_some_and(|it| {
                it.culprit == Culprit::AllRanks && !self.is_obstacle_at(it.key, steps.excess_s)
            })
        };
        // Without marks or call sites, two calls of one function in a step look like two steps.
        let are_sure = |it: &&Steps| it.mark.is_some() || !self.places.trace.sites().is_empty();
        let steps = self.steps.filter(is_of_all).filter(are_sure);
        found.extend(steps.map(|it| Diagnosis::new(SlowSteps, Vec::new(), it.excess_s)));
        found
    }

    /// It needs the logs of all ranks.
    pub fn of_own_clocks(&self) -> Option<Diagnosis> {
        let own_time = |&(rank, row): &(RankIndex, _)| OwnTime {
            row,
            worked_s: self.causes[rank].worked_s,
            has_gap: rank.rank(self.places.trace).has_gap(),
        };
        let times = Vec::from_iter(self.ranks.iter().map(own_time));
        let (ranks, cost_s) = extra_work(&times, self.breakdown.no_core_s)?;
        let explanation = self.explain_whole(&ranks, cost_s);
        // On a crowded host much is lost anyway, so the samples must bear the extra work out.
        if explanation.as_ref().is_none_or(|it| it.reason == Reason::NoCore) {
            extra_work(&times, 0.0)?;
        }
        let causes = self.gains.causes.iter().map(|it| &it.cause);
        let causes: Vec<_> =
            causes.filter(|it| ranks.contains(&self.world(it.threads[0]))).collect();
        let work =
            Work { places: self.places_of(&causes), is_from_own_clocks: true, ..Work::default() };
        let gain_s = cost_s / self.ranks.len() as f64;
        let detail = Detail::Work(work);
        let found = Diagnosis { detail, ..Diagnosis::new(DiagnosisKind::SlowRank, ranks, gain_s) };
        Some(found.explained(explanation))
    }

    fn world(&self, location: Location) -> u32 {
        location.rank().rank(self.places.trace).number()
    }

    /// One for each cause, or one for all if they hide each other.
    fn of_causes(&self) -> Vec<Diagnosis> {
        let Gains { causes, all_causes, .. } = self.gains;
        let alone: f64 = causes.iter().map(|it| it.gain_s).sum();
        if all_causes - alone >= NAMED * self.length_s {
            let all: Vec<_> = causes.iter().map(|it| &it.cause).collect();
            return vec![self.of_work(&all, [*all_causes, 0.0])];
        }
        let of_one = |TestedCause { cause, hosts, gain_s, gain_as_obstacle_s }: &TestedCause| {
            let mut found = self.of_work(&[cause], [*gain_s, *gain_as_obstacle_s]);
            if !hosts.is_empty() {
                (found.kind, found.hosts) = (DiagnosisKind::SlowHost, self.hosts.names(hosts));
            } else if self.is_master(cause) {
                found.kind = DiagnosisKind::SaturatedMaster;
            }
            found
        };
        causes.iter().map(of_one).collect()
    }

    fn of_work(&self, causes: &[&Cause], [gain_s, gain_as_obstacle_s]: [f64; 2]) -> Diagnosis {
        let mut is_new = PerRank::new(self.places.trace, |_| true);
        let mut world_ranks = |of: fn(&Cause) -> &[Location]| -> Vec<_> {
            let threads = causes.iter().flat_map(|it| of(it));
            let threads = threads.filter(|it| std::mem::take(&mut is_new[it.rank()]));
            threads.map(|&it| self.world(it)).collect()
        };
        let (ranks, underused) = (world_ranks(|it| &it.threads), world_ranks(|it| &it.underused));
        let is_few = are_few(ranks.len(), self.ranks.len());
        let kind = if is_few { DiagnosisKind::SlowRank } else { DiagnosisKind::Imbalance };
        let (places, is_joint) = (self.places_of(causes), causes.len() > 1);
        let work =
            Work { places, underused, is_joint, is_from_own_clocks: false, gain_as_obstacle_s };
        let found = Diagnosis { detail: Detail::Work(work), ..Diagnosis::new(kind, ranks, gain_s) };
        found.explained(self.explain(causes))
    }

    fn places_of(&self, causes: &[&Cause]) -> Vec<ExtraWork> {
        let mut places = BTreeMap::new();
        for cause in causes {
            // An even share is larger than that of the others, by what the slow ranks hand over.
            let others = self.ranks.len() - cause.threads.len().min(self.ranks.len());
            let lead = ratio(self.ranks.len() as f64, others as f64);
            for extra in &cause.extras {
                let Some(key) = self.places.key(extra.path) else { continue };
                // The delays show visit by visit what the totals show only on average.
                let cost = self.traced.costs.by_path.get(&(extra.location, extra.path));
                let cost = cost.filter(|it| it.total() > MOST * extra.seconds);
                let each_s =
                    cost.map_or(lead * extra.seconds / extra.visits, |it| it.delay_per_visit());
                places.entry(key).or_insert((0.0, each_s, extra.visits <= 1.0)).0 += extra.seconds;
            }
        }
        let places = descending(places, |it| it.1.0).into_iter().take(MOST_PLACES);
        let extra = |(key, (seconds, each_s, is_once))| ExtraWork {
            place: self.places.place(key),
            seconds,
            each_s,
            is_once,
        };
        places.map(extra).collect()
    }

    /// Whether a cause is one rank that is at an end of nearly all messages and works for each
    /// request. One that works once for each round of them is merely slow.
    fn is_master(&self, cause: &Cause) -> bool {
        let (&[thread], Some(extra)) = (&cause.threads[..], cause.extras.first()) else {
            return false;
        };
        let rank = self.world(thread);
        let own = || self.pairs.iter().filter(|pair| pair.from == rank || pair.to == rank);
        let messages: f64 = own().map(|pair| pair.messages as f64).sum();
        // A request and its answer are two messages, and a round has at least one for each worker.
        messages >= HUB * self.pairs.iter().map(|pair| pair.messages as f64).sum::<f64>()
            && own().filter(|pair| pair.to == rank).count() as f64 >= FEWEST_WORKERS
            && extra.long_visits * (2.0 + FEWEST_WORKERS) / 2.0 > messages
    }

    /// The ranks that were outside MPI while messages stalled.
    fn absent_ranks(&self) -> Vec<u32> {
        let caused = |it: &&(RankIndex, _)| self.causes[it.0].work.progress;
        let ranks = descending(self.ranks, caused);
        let least = MOST * ranks.first().map_or(0.0, caused);
        ranks.into_iter().take_while(|it| caused(it) > least).map(|it| it.1.rank).collect()
    }

    fn of_calls(&self, kind: DiagnosisKind, gain_s: f64) -> Diagnosis {
        let is_io = kind == DiagnosisKind::Io;
        // Where much is unexplained, the busiest call may be one whose waiting cannot be seen.
        let Breakdown { unexplained_s, overlong_s, transfer_s, .. } = *self.breakdown;
        let is_known = is_io || unexplained_s - overlong_s < MOST * transfer_s;
        let calls =
            (is_known && gain_s > NEGLIGIBLE * self.length_s).then(|| self.calls.busiest(is_io));
        let Some(calls) = calls.flatten() else { return Diagnosis::new(kind, Vec::new(), gain_s) };
        let are_small = !is_io && calls.cure == Cure::Combine && calls.size.is_some();
        let kind = if are_small { DiagnosisKind::SmallMessages } else { kind };
        Diagnosis { detail: Detail::Calls(calls), ..Diagnosis::new(kind, Vec::new(), gain_s) }
    }
}
