//! Waiting for the last rank to finish.

use super::candidate::Candidate;
use super::pattern::Pattern;
use super::spans::{Moment, Span};
use crate::analysis::lifetimes::Lifetimes;
use crate::analysis::locations::Location;
use crate::selection::Selection;

/// Ranks never finish at quite the same time. Their waiting for the last counts only if it is at
/// least this share of the run, and is otherwise left out, as Scalasca leaves it out of its costs.
const NOTABLE: f64 = 0.02;

/// Proposes each rank's wait for the last one to reach `MPI_Finalize`, if all of them reach it.
pub fn propose(selection: &Selection, lifetimes: &Lifetimes) -> Vec<Candidate> {
    let entry = |rank| {
        let time = lifetimes[rank].finalizing?.seconds();
        Some(Moment { location: Location::new(rank, 0), time })
    };
    let entries = selection.indices().map(entry).collect::<Option<Vec<_>>>().unwrap_or_default();
    let last = entries.iter().copied().max_by(|a, b| a.time.total_cmp(&b.time)).unwrap_or_default();
    let waiting: f64 = entries.iter().map(|entry| last.time - entry.time).sum();
    let starts = selection.indices().map(|rank| lifetimes[rank].start().seconds());
    let is_notable = waiting >= NOTABLE * starts.map(|start| last.time - start).sum::<f64>();
    let wait = |Moment { location, time }| {
        let call = Span { location, density: 1.0, start: time, end: last.time };
        Candidate::new(Pattern::Finalize, call, last).filter(|_| is_notable)
    };
    entries.into_iter().filter_map(wait).collect()
}
