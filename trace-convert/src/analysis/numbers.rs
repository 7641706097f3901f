//! Sums, spreads and bins, as mpiP defines them, and the order of rows.

use serde::{Deserialize, Serialize};

/// The count, sum and extremes of some values.
#[derive(Clone, Copy, Debug)]
pub struct Tally {
    pub count: u64,
    pub total: f64,
    pub min: f64,
    pub max: f64,
}

impl Default for Tally {
    fn default() -> Self {
        Self { count: 0, total: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY }
    }
}

impl Tally {
    pub fn add(&mut self, value: f64) {
        *self = self.join(Self { count: 1, total: value, min: value, max: value });
    }

    pub fn join(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            total: self.total + other.total,
            min: self.min.min(other.min),
            max: self.max.max(other.max),
        }
    }

    pub fn mean(&self) -> f64 {
        ratio(self.total, self.count as f64)
    }
}

/// How a figure varies over ranks.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spread {
    /// The sum.
    pub total: f64,
    /// The greatest.
    pub max: f64,
    /// The mean.
    pub mean: f64,
    /// The least.
    pub min: f64,
    /// The standard deviation, with the divisor n - 1.
    pub stddev: f64,
    /// The first world rank that has the greatest.
    pub max_rank: u32,
    /// The first world rank that has the least.
    pub min_rank: u32,
}

impl Spread {
    /// Of ranks that tie, the first is named.
    pub(crate) fn new(by_rank: impl Iterator<Item = (u32, f64)> + Clone) -> Self {
        let lowest = by_rank.clone().min_by(|a, b| a.1.total_cmp(&b.1));
        let highest = by_rank.clone().min_by(|a, b| b.1.total_cmp(&a.1));
        let Some(((min_rank, min), (max_rank, max))) = lowest.zip(highest) else {
            return Self::default();
        };
        let values = by_rank.map(|(_, value)| value);
        let (count, total) = (values.clone().count() as f64, values.clone().sum());
        let mean = total / count;
        let squares = values.map(|value| (value - mean) * (value - mean)).sum();
        let stddev = ratio(squares, count - 1.0).sqrt();
        Self { total, max, mean, min, stddev, max_rank, min_rank }
    }
}

/// One of mpiP's ranges of size: 0 to 7, 8 to 15, 16 to 31 and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(into = "[u64; 2]")]
pub struct Bin(pub(crate) u8);

impl Bin {
    pub(crate) fn of(size: u64) -> Self {
        Self((size | 7).ilog2() as u8 - 2)
    }

    /// The least and the greatest size in it.
    pub fn bounds(self) -> [u64; 2] {
        [if self.0 == 0 { 0 } else { 4 << self.0 }, u64::MAX >> (61 - self.0)]
    }
}

impl From<Bin> for [u64; 2] {
    fn from(bin: Bin) -> Self {
        bin.bounds()
    }
}

/// Puts the largest first. Ties keep their order.
pub fn descending<T>(values: impl IntoIterator<Item = T>, size: impl Fn(&T) -> f64) -> Vec<T> {
    let mut values = Vec::from_iter(values);
    values.sort_by(|a, b| size(b).total_cmp(&size(a)));
    values
}

/// A map's entries by key, so that nothing depends on their hashes.
pub fn by_key<K: Ord, V>(entries: impl IntoIterator<Item = (K, V)>) -> Vec<(K, V)> {
    let mut entries = Vec::from_iter(entries);
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    entries
}

/// The middle value, or the lower of the two. That of none is 0.
pub fn lower_median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by(last / 2, f64::total_cmp).1
}

/// A share of nothing is 0.
pub fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

pub fn percent(part: f64, whole: f64) -> f64 {
    100.0 * ratio(part, whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bins_double_from_eight() {
        assert_eq!(
            [0, 7, 8, 4095, u64::MAX].map(|size| Bin::of(size).bounds()),
            [[0, 7], [0, 7], [8, 15], [2048, 4095], [1 << 63, u64::MAX]]
        );
    }

    #[test]
    fn a_spread_uses_the_sample_deviation_and_names_the_first_of_a_tie() {
        let spread = Spread::new([(4, 1.0), (5, 3.0), (6, 3.0), (7, 1.0), (8, 2.0)].into_iter());
        assert_eq!((spread.mean, spread.stddev), (2.0, 1.0));
        assert_eq!((spread.max_rank, spread.min_rank), (5, 4));
        assert_eq!(Spread::new([(0, 5.0)].into_iter()).stddev, 0.0);
    }
}
