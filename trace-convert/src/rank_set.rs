//! Sets of ranks, written as `0-3,8`.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::error::{Error, ErrorKind};

/// A set of world ranks. It parses from and displays as text such as `0-3,8`, and collects from
/// numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RankSet(Vec<RangeInclusive<u32>>);

impl RankSet {
    /// Whether `rank` is in it.
    pub fn contains(&self, rank: u32) -> bool {
        self.0.iter().any(|range| range.contains(&rank))
    }

    /// The lowest of its ranks that is `least` or more.
    pub(crate) fn first_from(&self, least: u32) -> Option<u32> {
        let reaching = self.0.iter().filter(|range| *range.end() >= least);
        reaching.map(|range| least.max(*range.start())).min()
    }
}

impl FromIterator<u32> for RankSet {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Self {
        let mut ranges: Vec<RangeInclusive<u32>> = Vec::new();
        for rank in ranks {
            match ranges.last_mut() {
                Some(last) if last.end().checked_add(1) == Some(rank) => {
                    *last = *last.start()..=rank
                }
                _ => ranges.push(rank..=rank),
            }
        }
        Self(ranges)
    }
}

impl fmt::Display for RankSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |range: &RangeInclusive<u32>| match (range.start(), range.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        f.write_str(&self.0.iter().map(part).collect::<Vec<_>>().join(","))
    }
}

impl FromStr for RankSet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
                .filter(|range| !range.is_empty())
        };
        text.split(',').map(range).collect::<Option<_>>().map(Self).ok_or_else(|| {
            Error::new(ErrorKind::InvalidOption, "expected ranks and rising ranges, such as 0-3,8")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_include_both_ends() {
        assert_eq!("0-3, 8".parse().ok(), Some(RankSet::from_iter([0, 1, 2, 3, 8])));
        assert_eq!(RankSet::from_iter([0, 1, 2, 3, 8]).to_string(), "0-3,8");
        assert!(["", "3-1", "-1", "a", "1,"].iter().all(|text| text.parse::<RankSet>().is_err()));
    }
}
