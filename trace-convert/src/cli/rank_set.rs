//! Sets of ranks, written as `0-3,8`.

use std::ops::RangeInclusive;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RankSet(Vec<RangeInclusive<u32>>);

impl RankSet {
    pub fn contains(&self, rank: u32) -> bool {
        self.0.iter().any(|range| range.contains(&rank))
    }

    /// The lowest of its ranks that is `least` or more.
    pub fn first_from(&self, least: u32) -> Option<u32> {
        let reaching = self.0.iter().filter(|range| *range.end() >= least);
        reaching.map(|range| least.max(*range.start())).min()
    }
}

impl FromStr for RankSet {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
                .filter(|range| !range.is_empty())
        };
        text.split(',')
            .map(range)
            .collect::<Option<_>>()
            .map(Self)
            .ok_or("expected ranks and rising ranges, such as 0-3,8")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_include_both_ends() {
        assert_eq!("0-3, 8".parse(), Ok(RankSet(vec![0..=3, 8..=8])));
        assert!(["", "3-1", "-1", "a", "1,"].iter().all(|text| text.parse::<RankSet>().is_err()));
    }
}
