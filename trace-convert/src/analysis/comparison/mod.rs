//! What changed from one run of a program to another, and how it scales.
//!
//! Every time is that of an average rank, and is set against what the baseline run leads one to
//! expect. For runs of one size, that is the same time. For a larger run it is the time under ideal
//! scaling, as in the analysis by expectations of Coarfa and others (ICS 2007).

mod alignment;
pub(crate) mod changes;
pub(crate) mod forecast;
pub(crate) mod repeats;
mod saved;
pub(crate) mod summary;

use std::collections::BTreeMap;
use std::{fmt, io};

use serde::Serialize;
use trace_format::Warnings;

use super::Report;
use super::numbers::{lower_median, ratio};
use changes::Change;
use forecast::Forecast;
use repeats::Repeats;
use saved::Saved;
use summary::Summary;

/// Runs of one program, side by side. [`render::comparison`](crate::render::comparison) writes it.
///
/// The baseline is the first of the runs with the fewest ranks. It is compared with the last of
/// those with the most. Runs whose names differ only in a number at the end are repeats, for which
/// the one of median length stands.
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

    /// Starts with one run, from what `report --json` wrote for it.
    ///
    /// # Errors
    ///
    /// As for [`Self::add_saved`].
    pub fn of_saved(name: impl Into<String>, json: impl io::Read) -> io::Result<Self> {
        let mut comparison = Self { runs: Vec::new(), is_weak: false };
        comparison.add_saved(name, json)?;
        Ok(comparison)
    }

    /// Adds a run. Only its sums are kept, so its report and its files can then be let go.
    pub fn add(&mut self, name: impl Into<String>, report: &Report) -> &mut Self {
        self.runs.push(Summary::new(name.into(), report));
        self
    }

    /// Adds a run from what `report --json` wrote for it.
    ///
    /// # Errors
    ///
    /// If `json` cannot be read, or is no report.
    pub fn add_saved(
        &mut self,
        name: impl Into<String>,
        json: impl io::Read,
    ) -> io::Result<&mut Self> {
        let saved: Saved = serde_json::from_reader(io::BufReader::new(json))?;
        self.runs.push(saved.summary(name.into()));
        Ok(self)
    }

    /// By what share the last run is slower than the first, which is negative if it is faster. It is
    /// 0 if repeats of either differ by as much, and `None` if either did not finish.
    pub fn slowdown(&self) -> Option<f64> {
        let ends = [0, self.runs.len() - 1];
        let [first, last] = ends.map(|it| &self.runs[Repeats::of(&self.runs, it).median()]);
        let change = last.runtime_s - first.runtime_s;
        let change = if change.abs() > self.noise_s(ends) { change } else { 0.0 };
        (first.complete && last.complete).then(|| ratio(change, first.runtime_s))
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
            .map(|position| Repeats::of(&self.runs, position.unwrap_or_default()).median())
    }

    /// The most seconds by which the repeats of either of two runs differ among themselves.
    pub(crate) fn noise_s(&self, positions: [usize; 2]) -> f64 {
        let [a, b] = positions.map(|it| Repeats::of(&self.runs, it).range(&self.runs));
        (a[1] - a[0]).max(b[1] - b[0])
    }

    /// The next sizes of a scaling series, from the median time of each size that was run.
    pub(crate) fn forecasts(&self) -> Vec<Forecast> {
        let mut sizes = BTreeMap::<usize, Vec<f64>>::new();
        for run in self.runs.iter().filter(|run| run.complete && run.runtime_s > 0.0) {
            sizes.entry(run.ranks).or_default().push(run.runtime_s);
        }
        let series = sizes.into_iter().map(|(ranks, seconds)| (ranks, lower_median(seconds)));
        forecast::of(&series.collect::<Vec<_>>(), self.is_weak)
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
