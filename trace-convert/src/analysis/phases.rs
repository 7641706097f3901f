//! The times, waits and efficiency of each state that the user marked, with all that lies in it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::delays::{Activity, PathId};
use super::ledger::Ledger;
use super::names::NameId;
use super::numbers::ratio;
use super::places::Places;
use super::tracing::Traced;
use crate::rank_index::RankIndex;
use crate::sorting::{by_key, descending};

/// Seconds are sums over the ranks, on the threads that call MPI.
#[derive(Serialize)]
pub struct PhaseRow {
    pub name: String,
    pub total_s: f64,
    pub mpi_time_s: f64,
    pub wait_s: f64,
    /// The waiting, anywhere, that delays in it caused.
    pub caused_wait_s: f64,
    pub critical_path_s: f64,
    /// The POP metrics, among all ranks.
    pub parallel: f64,
    pub load_balance: f64,
    pub communication: f64,
}

#[derive(Default)]
struct Phase {
    /// By rank, the seconds of work and those in MPI.
    ranks: BTreeMap<RankIndex, [f64; 2]>,
    waited: f64,
    caused: f64,
    critical: f64,
}

pub fn rows(
    places: &Places<'_>,
    traced: &Traced,
    ledger: &Ledger,
    kept_ranks: usize,
) -> Vec<PhaseRow> {
    let mut phases = BTreeMap::<NameId, Phase>::new();
    let mut update = |path: PathId, change: &dyn Fn(&mut Phase)| {
        for category in places.paths.states_of(path) {
            change(phases.entry(places.names.id(category)).or_default());
        }
    };
    for (location, totals) in traced.locations.all().zip(&traced.totals) {
        let rank = traced.locations.rank(location);
        totals.for_each(|path, total| {
            let in_mpi = usize::from(matches!(places.paths.activity(path), Activity::Call(_)));
            update(path, &|phase| phase.ranks.entry(rank).or_default()[in_mpi] += total.inside);
        });
    }
    for (&(location, path), seconds) in by_key(&ledger.by_path) {
        update(path, &|phase| {
            phase.ranks.entry(traced.locations.rank(location)).or_default()[1] += seconds;
            phase.waited += seconds;
        });
    }
    for (&(_, path), cost) in by_key(&traced.costs.by_path) {
        update(path, &|phase| phase.caused += cost.total());
    }
    for (&(_, path), seconds) in by_key(&traced.critical) {
        update(path, &|phase| phase.critical += seconds);
    }

    let row = |(name, phase): (NameId, Phase)| {
        let seconds = |of: fn(&[f64; 2]) -> f64| phase.ranks.values().map(of);
        let (useful, total) = (|it: &[f64; 2]| it[0], |it: &[f64; 2]| it[0] + it[1]);
        let mean_useful = seconds(useful).sum::<f64>() / kept_ranks as f64;
        let [most_useful, longest] =
            [seconds(useful), seconds(total)].map(|all| all.fold(0.0, f64::max));
        PhaseRow {
            name: places.names.text(name),
            total_s: seconds(total).sum(),
            mpi_time_s: seconds(|it| it[1]).sum(),
            wait_s: phase.waited,
            caused_wait_s: phase.caused,
            critical_path_s: phase.critical,
            parallel: ratio(mean_useful, longest),
            load_balance: ratio(mean_useful, most_useful),
            communication: ratio(most_useful, longest),
        }
    };
    descending(phases.into_iter().map(row).filter(|row| row.total_s > 0.0), |row| row.total_s)
}
