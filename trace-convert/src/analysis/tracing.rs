//! The passes that find the waits and trace them to their causes, in their order.

use trace_format::Warnings;

use super::delays::{self, Costs, Intervals, Paths, Seconds, Totals, TracedWait};
use super::lifetimes::Lifetimes;
use super::names::Names;
use super::waits::{self, Detected, Locations};
use crate::error::Result;
use crate::rank_index::PerRank;
use crate::scratch::Tape;
use crate::selection::Selection;

/// All that those passes find.
pub struct Traced {
    pub locations: Locations,
    pub lifetimes: Lifetimes,
    pub paths: Paths,
    /// In the order of their ends.
    pub waits: Tape<TracedWait>,
    /// By location, its time in each path.
    pub totals: Vec<Totals>,
    pub costs: Costs,
    /// The seconds on the critical path.
    pub critical: Seconds,
    /// Each rank's seconds in calls that cannot wait, or whose partners are all known.
    pub examined: PerRank<f64>,
    pub warnings: Warnings,
}

pub fn trace_waits(selection: &Selection, names: &Names<'_>) -> Result<Traced> {
    let Detected { candidates, locations, lifetimes, examined, warnings } =
        waits::detect(selection, names)?;
    let intervals = delays::forward(selection, names, &locations, &lifetimes, candidates)?;
    let costs = delays::backward(selection, &locations, &lifetimes, &intervals)?;
    let Intervals { waits, totals, paths, .. } = intervals;
    let (critical, paths) =
        delays::profile_critical_path(selection, names, &locations, &costs.critical_path, paths)?;
    Ok(Traced { locations, lifetimes, paths, waits, totals, costs, critical, examined, warnings })
}
