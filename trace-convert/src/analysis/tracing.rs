//! The passes that find the waits and trace them to their causes, in their order.

use trace_format::Warnings;

use super::delays::{self, Costs, Delays, Itineraries, Seconds, Totals, TracedWait};
use super::ledger::Ledger;
use super::lifetimes::Lifetimes;
use super::locations::{Location, Locations};
use super::names::Names;
use super::numbers::by_key;
use super::overview::Overview;
use super::pass::{Sums, fold_ranks};
use super::waits::{self, Dependency, Detected, SlowLink};
use crate::clock;
use crate::error::Result;
use crate::rank_index::PerRank;
use crate::scratch::{Sorted, Tape};
use crate::selection::{Selection, warn_if_empty};

/// All that those passes find.
pub struct Traced {
    pub locations: Locations,
    pub lifetimes: Lifetimes,
    pub itineraries: Itineraries,
    /// By location, whether it is meant to wait.
    pub is_server: Vec<bool>,
    pub slow_link: Option<SlowLink>,
    /// In the order of their ends.
    pub waits: Tape<TracedWait>,
    pub ledger: Ledger,
    /// By location, its time in each path.
    pub totals: Vec<Totals>,
    pub costs: Costs,
    /// The seconds on the critical path.
    pub critical: Seconds,
    /// Each rank's seconds in calls that cannot wait, or whose partners are all known.
    pub examined: PerRank<f64>,
    /// The part of those that is neither waiting nor a plausible transfer.
    pub overlong: PerRank<f64>,
    pub overview: Overview,
    /// Those of the search for waits.
    pub warnings: Warnings,
}

pub fn trace_waits<'a>(
    selection: &'a Selection,
    names: &'a Names<'a>,
    clock: &clock::Summary,
) -> Result<(Sums<'a>, Traced, Sorted<Dependency>)> {
    let Detected {
        candidates,
        dependencies,
        slow_link,
        locations,
        lifetimes,
        examined,
        timed,
        unpaired,
        warnings,
    } = waits::detect(selection, names, clock)?;
    let (window, (first, last)) = (selection.window(), lifetimes.logged(selection.indices()));
    let mut overview = Overview::new(selection, window.span_of(first, last));
    let (mut sums, itineraries) = fold_ranks(selection, names, &locations, &mut overview)?;
    sums.warnings.merge(warn_if_empty(window.from > Some(last)));
    sums.warnings.merge(unpaired);

    let found = delays::forward(selection, &locations, &lifetimes, &itineraries, candidates)?;
    let paths = &itineraries.paths;
    let is_server = delays::find_servers(&locations, &found.totals, &found.awaited, paths);
    let hand_back = || {
        let costs =
            delays::backward(selection, &locations, &lifetimes, (&found, paths), &is_server)?;
        let path = &costs.critical_path;
        Ok((delays::profile_critical_path(selection, &locations, &itineraries, path)?, costs))
    };
    let add_up = || {
        let is_idle = |waiter| is_server[locations.position(waiter)];
        Ledger::new(selection, names, (&found.waits, paths), is_idle, clock, &mut overview)
    };
    let find_overlong = || {
        let waits = found.waits.forwards().map(|traced| Ok(traced?.wait));
        timed.overlong(selection, &locations, waits)
    };
    let context = selection.context();
    let (handed_back, (overlong, ledger)): (Result<_>, _) =
        context.join(hand_back, || context.join(find_overlong, add_up));
    let ((critical, costs), overlong, ledger) = (handed_back?, overlong?, ledger?);
    overview.add_critical_path(&costs.critical_path)?;
    let Delays { waits, totals, .. } = found;
    let traced = Traced {
        locations,
        lifetimes,
        itineraries,
        is_server,
        slow_link,
        waits,
        ledger,
        totals,
        costs,
        critical,
        examined,
        overlong,
        overview,
        warnings,
    };
    Ok((sums, traced, dependencies))
}

impl Traced {
    /// The thread that does each rank's part of the work, unless the rank only serves the others or
    /// is of another run. Of several, it is the one that waits and makes others wait the most.
    pub fn workers(&self, selection: &Selection) -> Vec<Location> {
        let mut seconds = vec![0.0; self.locations.all().len()];
        if seconds.len() > self.locations.ranks() {
            let costs = self.costs.by_path.iter().map(|(key, cost)| (key, cost.total()));
            let waits = self.ledger.by_path.iter().map(|(key, &seconds)| (key, seconds));
            for (&(location, _), more) in by_key(costs).into_iter().chain(by_key(waits)) {
                seconds[self.locations.position(location)] += more;
            }
        }
        let busiest = |rank| {
            let threads = self.locations.of_rank(rank).iter();
            let threads = threads.map(|&it| (it, self.locations.position(it)));
            let working = threads.filter(|it| !self.is_server[it.1]);
            Some(working.min_by(|a, b| seconds[b.1].total_cmp(&seconds[a.1]))?.0)
        };
        let ranks = selection.indices().filter(|&it| !selection.run().clocks().is_foreign(it));
        ranks.filter_map(busiest).collect()
    }
}
