//! How much of a run `record` reads, since that is done in the user's allocation.

use std::time::Duration;

use trace_convert::text::{decimal_bytes, duration};

/// Reading may take this long, or this share of the run if that is more.
const LEAST_TIME: Duration = Duration::from_secs(60);
const SHARE: f64 = 0.01;

/// The bytes of packed logs that are planned for each second. One core reads about twice as many.
pub const RATE: f64 = 3e6;

/// A plain log has this many times the bytes of a packed one, for the same work of reading it.
const PACKING: u64 = 10;

/// The first and the last chapter of a packed log are always read. Each has about so many bytes.
const CHAPTER: u64 = 2 << 20;

/// The size of a rank's log.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub bytes: u64,
    pub is_packed: bool,
}

impl Size {
    /// The work of reading it, as bytes of a packed log, if only its `latest` bytes are asked for.
    pub fn work(self, latest: u64) -> u64 {
        match self.is_packed {
            true => self.bytes.min(latest.max(CHAPTER).saturating_add(CHAPTER)),
            false => self.bytes / PACKING,
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Budget {
    pub time: Duration,
    /// How many of each packed log's last bytes are read.
    pub latest: u64,
    /// How many ranks are read, unless that is all.
    pub ranks: Option<u32>,
    is_whole: bool,
}

impl Budget {
    /// For logs of these `sizes`, by rank, of a run that took so many `seconds`.
    pub fn new(sizes: &[Size], seconds: f64) -> Self {
        let time = LEAST_TIME.max(Duration::try_from_secs_f64(seconds * SHARE).unwrap_or_default());
        let mut left = (time.as_secs_f64() * RATE) as u64;
        let is_whole = sizes.iter().map(|size| size.work(u64::MAX)).sum::<u64>() <= left;
        let share = (left / sizes.len().max(1) as u64).saturating_sub(CHAPTER).max(CHAPTER);
        let latest = if is_whole { u64::MAX } else { share };
        let ranks = sizes
            .iter()
            .position(|size| left.checked_sub(size.work(latest)).map(|it| left = it).is_none());
        Self { time, latest, ranks: ranks.map(|count| count.max(1) as u32), is_whole }
    }

    /// Says which part is read, unless that is all.
    pub fn describe(&self) -> Option<String> {
        let ranks = self.ranks.map_or("each rank".into(), |count| format!("ranks 0-{}", count - 1));
        (!self.is_whole).then(|| {
            format!(
                "to finish within {}, this reads of {ranks} only the start and about the last {}; \
                 `report` reads all",
                duration(self.time.as_secs_f64()),
                decimal_bytes(self.latest)
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_is_read_in_part_and_a_wide_one_by_some_of_its_ranks() {
        let of = |ranks, bytes, seconds| {
            Budget::new(&vec![Size { bytes, is_packed: true }; ranks], seconds)
        };
        let (small, long, wide) =
            (of(4, 10 << 20, 100.0), of(4, 10 << 30, 36_000.0), of(10_000, 10 << 20, 100.0));
        assert_eq!((small.describe(), small.latest, small.ranks), (None, u64::MAX, None));
        assert_eq!((long.time.as_secs(), long.latest / 1_000_000, long.ranks), (360, 267, None));
        assert_eq!((wide.time.as_secs(), wide.latest, wide.ranks), (60, CHAPTER, Some(42)));
        assert!(
            wide.describe().unwrap().contains("ranks 0-41 only the start and about the last 2.1")
        );
    }
}
