//! The delay costs and the critical path, by rank and by place.

use std::collections::BTreeMap;

use serde::Serialize;

use super::delays::{Activity, Cost};
use super::numbers::{by_key, descending};
use super::places::{CodePlace, PlaceKey, Places};
use super::tracing::Traced;
use crate::rank_index::{PerRank, RankIndex};

/// The most rows of delays and of the critical path, and the most ranks in one of the latter.
const MOST_ROWS: usize = 1000;
const MOST_RANKS: usize = 16;

/// The waiting that one rank's delays at one place caused.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DelayRow {
    /// The world rank.
    pub rank: u32,
    /// The sum of the short-term and the long-term cost.
    pub cost_s: f64,
    /// Where its delays were.
    #[serde(flatten)]
    pub place: CodePlace,
    /// The waiting of the ranks that waited for it.
    pub short_term_s: f64,
    /// The waiting of the ranks that those held up in turn.
    pub long_term_s: f64,
    /// By how much a typical costly visit there was too long.
    pub delay_s: f64,
}

/// One place on the critical path.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CriticalRow {
    /// The place.
    #[serde(flatten)]
    pub place: CodePlace,
    /// Its time on the path.
    pub total_s: f64,
    /// By how much that exceeds the average rank's time there.
    pub imbalance_s: f64,
    /// The 16 ranks that have the most of that time.
    pub ranks: Vec<RankSeconds>,
}

/// One rank's part of some time.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RankSeconds {
    /// The world rank.
    pub rank: u32,
    /// Its part.
    pub total_s: f64,
}

/// What one rank caused.
#[derive(Clone, Default)]
pub struct RankCauses {
    /// The costs of its delays outside MPI, and in calls.
    pub work: Cost,
    pub calls: Cost,
    /// Its seconds outside MPI, on its busiest thread.
    pub worked_s: f64,
    pub critical_path_s: f64,
}

impl RankCauses {
    pub fn total(&self) -> f64 {
        self.work.total() + self.calls.total()
    }
}

pub struct Causes {
    pub ranks: PerRank<RankCauses>,
    /// The costliest first.
    pub delays: Vec<DelayRow>,
    pub critical_path: Vec<CriticalRow>,
    /// The place outside MPI whose delays cost the most on all ranks together.
    pub costliest_work: Option<CodePlace>,
}

impl Causes {
    pub fn new(places: &Places<'_>, traced: &Traced, kept_ranks: usize) -> Self {
        let mut ranks = PerRank::new(places.trace, |_| RankCauses::default());
        let (delays, costliest) = delay_rows(places, traced, &mut ranks);
        let mut averages = BTreeMap::<PlaceKey, f64>::new();
        for (location, totals) in traced.locations.all().iter().zip(&traced.totals) {
            let (rank, mut worked) = (&mut ranks[location.rank()], 0.0);
            totals.for_each(|path, total| {
                let Some(key) = places.key(path) else { return };
                *averages.entry(key).or_default() += total.inside / kept_ranks as f64;
                worked += if matches!(key.1, Activity::Work { .. }) { total.inside } else { 0.0 };
            });
            rank.worked_s = rank.worked_s.max(worked);
        }
        let critical_path = critical_rows(places, traced, &averages, &mut ranks);
        Self {
            ranks,
            delays,
            critical_path,
            costliest_work: costliest.map(|key| places.place(key)),
        }
    }
}

fn delay_rows(
    places: &Places<'_>,
    traced: &Traced,
    ranks: &mut PerRank<RankCauses>,
) -> (Vec<DelayRow>, Option<PlaceKey>) {
    let mut costs = BTreeMap::<(RankIndex, PlaceKey), Cost>::new();
    let mut of_work = BTreeMap::<PlaceKey, f64>::new();
    for (&(location, path), cost) in by_key(&traced.costs.by_path) {
        let Some(key) = places.key(path) else { continue };
        let rank = location.rank();
        costs.entry((rank, key)).or_default().add(cost);
        match places.paths.call_of(path) {
            Some(_) => ranks[rank].calls.add(cost),
            None => {
                ranks[rank].work.add(cost);
                *of_work.entry(key).or_default() += cost.total();
            }
        }
    }
    let row = |((rank, key), cost): ((RankIndex, _), Cost)| DelayRow {
        rank: rank.rank(places.trace).number(),
        cost_s: cost.total(),
        place: places.place(key),
        short_term_s: cost.short_term,
        long_term_s: cost.long_term,
        delay_s: cost.delay_per_visit(),
    };
    let rows = descending(costs, |(_, cost)| cost.total()).into_iter().take(MOST_ROWS).map(row);
    let costliest = descending(of_work, |place| place.1).first().map(|place| place.0);
    (rows.collect(), costliest)
}

fn critical_rows(
    places: &Places<'_>,
    traced: &Traced,
    averages: &BTreeMap<PlaceKey, f64>,
    ranks: &mut PerRank<RankCauses>,
) -> Vec<CriticalRow> {
    let mut seconds = BTreeMap::<PlaceKey, BTreeMap<u32, f64>>::new();
    for (&(location, path), &on_path) in by_key(&traced.critical) {
        let Some(key) = places.key(path).filter(|_| on_path > 0.0) else { continue };
        let rank = location.rank();
        ranks[rank].critical_path_s += on_path;
        *seconds.entry(key).or_default().entry(rank.rank(places.trace).number()).or_default() +=
            on_path;
    }
    let totals = seconds.into_iter().map(|(key, ranks)| (key, ranks.values().sum::<f64>(), ranks));
    let row = |(key, total_s, ranks): (_, f64, BTreeMap<u32, f64>)| {
        let ranks = descending(ranks, |rank| rank.1).into_iter().take(MOST_RANKS);
        CriticalRow {
            place: places.place(key),
            total_s,
            imbalance_s: (total_s - averages.get(&key).unwrap_or(&0.0)).max(0.0),
            ranks: ranks.map(|(rank, total_s)| RankSeconds { rank, total_s }).collect(),
        }
    };
    descending(totals, |place| place.1).into_iter().take(MOST_ROWS).map(row).collect()
}
