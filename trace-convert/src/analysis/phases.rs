//! The times, waits and efficiency of each state that the user marked, with all that lies in it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::delays::{Activity, PathId};
use super::names::NameId;
use super::numbers::{by_key, descending, ratio};
use super::places::Places;
use super::profile::Profile;
use super::tracing::Traced;
use crate::rank_index::RankIndex;

/// A state that the user marked. Seconds are sums over the ranks, on the threads that call MPI.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PhaseRow {
    /// Its name.
    pub name: String,
    /// Its time, with all that lies in it.
    pub total_s: f64,
    /// The part of that in MPI.
    pub mpi_time_s: f64,
    /// The part of that which is waiting.
    pub wait_s: f64,
    /// The waiting, anywhere, that delays in it caused.
    pub caused_wait_s: f64,
    /// Its time on the critical path.
    pub critical_path_s: f64,
    /// As [`Efficiency::parallel`](super::Efficiency::parallel).
    pub parallel: f64,
    /// As [`Efficiency::load_balance`](super::Efficiency::load_balance).
    pub load_balance: f64,
    /// As [`Efficiency::communication`](super::Efficiency::communication).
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
    profile: &Profile<'_>,
    kept_ranks: usize,
) -> Vec<PhaseRow> {
    let mut phases = BTreeMap::<NameId, Phase>::new();
    let mut update = |path: PathId, change: &dyn Fn(&mut Phase)| {
        for category in places.paths.states_of(path) {
            change(phases.entry(places.names.id(category)).or_default());
        }
    };
    for (location, totals) in traced.locations.all().iter().zip(&traced.totals) {
        let rank = location.rank();
        totals.for_each(|path, total| {
            let in_mpi = usize::from(matches!(places.paths.activity(path), Activity::Call(_)));
            update(path, &|phase| phase.ranks.entry(rank).or_default()[in_mpi] += total.inside);
        });
    }
    for (&(location, path), seconds) in by_key(&traced.ledger.by_path) {
        update(path, &|phase| {
            phase.ranks.entry(location.rank()).or_default()[1] += seconds;
            phase.waited += seconds;
        });
    }
    for (&(_, path), cost) in by_key(&traced.costs.by_path) {
        update(path, &|phase| phase.caused += cost.total());
    }
    for (&(_, path), seconds) in by_key(&traced.critical) {
        update(path, &|phase| phase.critical += seconds);
    }
    for &(name, rank, [work, in_mpi]) in &profile.dropped_phases {
        let Some(rank) = RankIndex::of(places.trace, rank) else { continue };
        let seconds = phases.entry(name).or_default().ranks.entry(rank).or_default();
        *seconds = [seconds[0] + work, seconds[1] + in_mpi];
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
