//! Runs that repeat one experiment, whose differences are noise.

use super::summary::Summary;

/// The positions of the runs of one experiment, the fastest first.
pub struct Repeats(pub Vec<usize>);

impl Repeats {
    /// Those of the run at `position`: the runs of its size whose names differ from its own only in
    /// a number at the end. If all runs are such, they are versions and not repeats. A run that did
    /// not finish stands alone.
    pub fn of(runs: &[Summary], position: usize) -> Self {
        let own = &runs[position];
        let is_like = |run: &Summary| run.ranks == own.ranks && stem(&run.name) == stem(&own.name);
        if !own.complete || runs.iter().all(is_like) {
            return Self(vec![position]);
        }
        let like = (0..runs.len()).filter(|&it| runs[it].complete && is_like(&runs[it]));
        let mut positions: Vec<_> = like.collect();
        positions.sort_by(|&a, &b| runs[a].runtime_s.total_cmp(&runs[b].runtime_s));
        Self(positions)
    }

    /// The run of median length, which stands for all.
    pub fn median(&self) -> usize {
        self.0[(self.0.len() - 1) / 2]
    }

    /// The seconds of the fastest and of the slowest.
    pub fn range(&self, runs: &[Summary]) -> [f64; 2] {
        [self.0[0], self.0[self.0.len() - 1]].map(|it| runs[it].runtime_s)
    }
}

/// A name without the number at its end, or before the extension `.json`.
fn stem(name: &str) -> &str {
    let name = name.trim_end_matches('/');
    let name = name.strip_suffix(".json").unwrap_or(name);
    name.trim_end_matches(|it: char| it.is_ascii_digit()).trim_end_matches(['-', '_', '.', '/'])
}
