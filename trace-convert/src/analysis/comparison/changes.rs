//! Each subject's time in all runs, and how far it has moved.

use foldhash::HashMap;
use serde::Serialize;

use super::alignment::align;
use super::summary::{Amount, Subject, Summary};
use crate::analysis::numbers::descending;
use crate::analysis::site::NamedSite;

#[derive(Clone, Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub subject: Subject,
    /// By how much the compared run's time exceeds what the baseline leads one to expect.
    pub change_s: f64,
    /// For each run.
    pub times_s: Vec<f64>,
    /// For each run. It is empty for what is not counted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub counts: Vec<u64>,
}

/// A second of the baseline is expected to become `factor` seconds in the compared run.
pub fn of(runs: &[Summary], [baseline, compared]: [usize; 2], factor: f64) -> Vec<Change> {
    let mut changes = Vec::new();
    let mut positions = HashMap::<Subject, usize>::default();
    for (run, amounts) in comparable(runs).into_iter().enumerate() {
        for Amount { subject, seconds, count } in amounts {
            let position = *positions.entry(subject.clone()).or_insert(changes.len());
            if position == changes.len() {
                let counts = vec![0; if count.is_some() { runs.len() } else { 0 }];
                let times_s = vec![0.0; runs.len()];
                changes.push(Change { subject, change_s: 0.0, times_s, counts });
            }
            let change = &mut changes[position];
            change.times_s[run] += seconds;
            change.change_s = change.times_s[compared] - factor * change.times_s[baseline];
            if let Some(count) = count {
                change.counts[run] += count;
            }
        }
    }
    changes.retain(|change| change.times_s.iter().any(|&seconds| seconds > 0.0));
    descending(changes, |change| change.change_s.abs())
}

/// The runs' amounts, under subjects that mean the same in all. Sites count only if all have them.
fn comparable(runs: &[Summary]) -> Vec<Vec<Amount>> {
    let mut amounts: Vec<_> = runs.iter().map(|run| run.amounts.clone()).collect();
    if runs.iter().all(|run| run.has_sites) {
        align(&mut amounts);
        return amounts;
    }
    for amounts in &mut amounts {
        amounts.retain(|amount| !matches!(amount.subject, Subject::Site(_)));
        for call in amounts.iter_mut().flat_map(|amount| amount.subject.calls_mut()) {
            call.site = NamedSite::of(None);
        }
    }
    amounts
}

impl Change {
    /// The power of the number of ranks that its time follows, by least squares on the logarithms.
    /// Runs in which it takes no time are left out, and two sizes must remain.
    pub fn exponent(&self, runs: &[Summary]) -> Option<f64> {
        let timed = runs.iter().zip(&self.times_s).filter(|(_, seconds)| **seconds > 0.0);
        let points: Vec<_> =
            timed.map(|(run, time)| ((run.ranks as f64).ln(), time.ln())).collect();
        let middle = points.iter().map(|(x, _)| x).sum::<f64>() / points.len() as f64;
        let spread: f64 = points.iter().map(|(x, _)| (x - middle).powi(2)).sum();
        let rise: f64 = points.iter().map(|(x, y)| (x - middle) * y).sum();
        points.iter().any(|(x, _)| *x != points[0].0).then(|| rise / spread)
    }
}
