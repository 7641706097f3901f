//! What changed from one run of a program to another, and how it scales.
//!
//! Every time is that of an average rank, and is set against what the baseline run leads one to
//! expect. For runs of one size, that is the same time. For a larger run it is the time under ideal
//! scaling, as in the analysis by expectations of Coarfa and others (ICS 2007).

mod alignment;
pub(crate) mod changes;
pub(crate) mod summary;

use std::fmt;

use serde::Serialize;
use trace_format::Warnings;

use super::Report;
use super::numbers::ratio;
use changes::Change;
use summary::Summary;

/// Runs of one program, side by side. [`render::comparison`](crate::render::comparison) writes it.
///
/// The baseline is the first of the runs with the fewest ranks. It is compared with the last of
/// those with the most.
pub struct Comparison {
    pub(crate) runs: Vec<Summary>,
    pub(crate) is_weak: bool,
}

/// How a run does against the baseline. A run that did not finish has no such figures.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Scaling {
    /// Under weak scaling, it is scaled by the ratio of the ranks.
    pub speedup: f64,
    /// The useful time that the baseline leads one to expect, over this run's.
    pub computation_scalability: Option<f64>,
    /// That, times the parallel efficiency.
    pub global_efficiency: Option<f64>,
}

impl Comparison {
    /// Starts with one run, under a name for people.
    pub fn new(name: impl Into<String>, report: &Report) -> Self {
        Self { runs: vec![Summary::new(name.into(), report)], is_weak: false }
    }

    /// Adds a run. Only its sums are kept, so its report and its files can then be let go.
    pub fn add(&mut self, name: impl Into<String>, report: &Report) -> &mut Self {
        self.runs.push(Summary::new(name.into(), report));
        self
    }

    /// Says that the problem grows with the ranks. By default all runs solve the same problem.
    pub fn weak_scaling(&mut self, is_weak: bool) -> &mut Self {
        self.is_weak = is_weak;
        self
    }

    /// Each run's name, with what was damaged, guessed or left out in it.
    pub fn warnings(&self) -> impl Iterator<Item = (&str, &Warnings)> {
        self.runs.iter().map(|run| (run.name.as_str(), &run.warnings))
    }

    /// The positions of the baseline, and of the run that is compared with it.
    pub(crate) fn ends(&self) -> [usize; 2] {
        let (positions, ranks) =
            (0..self.runs.len(), |&position: &usize| self.runs[position].ranks);
        [positions.clone().min_by_key(ranks), positions.max_by_key(ranks)]
            .map(Option::unwrap_or_default)
    }

    pub(crate) fn has_several_sizes(&self) -> bool {
        self.runs.iter().any(|run| run.ranks != self.runs[0].ranks)
    }

    /// How many times the baseline's ranks a run has.
    pub(crate) fn size_of(&self, run: &Summary) -> f64 {
        ratio(run.ranks as f64, self.runs[self.ends()[0]].ranks as f64)
    }

    /// What a second of the baseline should become in `run`.
    pub(crate) fn ideal_factor(&self, run: &Summary) -> f64 {
        if self.is_weak { 1.0 } else { ratio(1.0, self.size_of(run)) }
    }

    pub(crate) fn scaling(&self, run: &Summary) -> Option<Scaling> {
        let baseline = &self.runs[self.ends()[0]];
        let is_timed = |run: &Summary| run.complete && run.runtime_s > 0.0;
        let useful = |run: &Summary| Some(run.efficiency.as_ref()?.useful_time_s.mean);
        let factor = self.ideal_factor(run);
        let computation = useful(baseline).zip(useful(run)).map(|(a, b)| ratio(a * factor, b));
        (is_timed(baseline) && is_timed(run)).then(|| Scaling {
            speedup: baseline.runtime_s / run.runtime_s * factor * self.size_of(run),
            computation_scalability: computation,
            global_efficiency: computation
                .zip(run.efficiency.as_ref())
                .map(|(a, b)| a * b.parallel),
        })
    }

    /// The largest first.
    pub(crate) fn changes(&self) -> Vec<Change> {
        let [baseline, compared] = self.ends();
        let factor = self.ideal_factor(&self.runs[compared]);
        changes::of(&self.runs, [baseline, compared], factor)
    }
}

impl fmt::Debug for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.runs.iter().map(|run| &run.name).collect();
        f.debug_struct("Comparison").field("runs", &names).finish_non_exhaustive()
    }
}
