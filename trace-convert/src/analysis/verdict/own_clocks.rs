//! Extra work that shows without any waits.
//!
//! It compares durations only, so it needs neither messages nor common clocks.

use crate::analysis::numbers::descending;
use crate::analysis::ranks::RankRow;
use crate::analysis::thresholds::FEW_RANKS;

/// Ranks are as slow as the slowest if they lack less than this share of its lead.
const AS_SLOW: f64 = 0.2;
/// The share of all ranks' lost time that the extra work must explain.
const EXPLAINED: f64 = 0.6;

/// One rank's time on its own clock.
pub struct OwnTime<'a> {
    pub row: &'a RankRow,
    /// Its seconds outside MPI.
    pub worked_s: f64,
    /// Whether its log has lost records, whose time then looks like work.
    pub has_gap: bool,
}

/// Whether so many slow ranks are worth naming one by one.
pub fn are_few(slow: usize, all: usize) -> bool {
    slow <= FEW_RANKS && 2 * slow <= all
}

/// The few world ranks that work longest, if that explains most of the time that the others lose,
/// with the seconds of all ranks that it explains.
///
/// It need not explain `excused_s` of that time.
pub fn extra_work(ranks: &[OwnTime<'_>], excused_s: f64) -> Option<(Vec<u32>, f64)> {
    // A rank may have worked for all the time that its log was paused.
    let at_most = |it: &OwnTime<'_>| it.worked_s + it.row.paused_s;
    let by_work = descending(ranks, |it| at_most(it));
    let (most, least) = (at_most(by_work.first()?), at_most(by_work.last()?));
    let (slow, others) = by_work
        .split_at(by_work.partition_point(|it| at_most(it) >= most - AS_SLOW * (most - least)));
    let worked = slow.iter().map(|it| it.worked_s).fold(f64::MAX, f64::min);
    let lost = slow.iter().map(|it| it.row.lost_s()).fold(0.0, f64::max);
    let caused = |it: &&OwnTime<'_>| (worked - at_most(it)).min(it.row.lost_s() - lost).max(0.0);
    let cost_s: f64 = others.iter().map(caused).sum();

    let is_clear = are_few(slow.len(), ranks.len())
        && slow.iter().all(|it| !it.has_gap)
        && ranks.iter().all(|it| it.row.mpi_threads == 1)
        && cost_s >= EXPLAINED * (ranks.iter().map(|it| it.row.lost_s()).sum::<f64>() - excused_s);
    is_clear.then(|| (slow.iter().map(|it| it.row.rank).collect(), cost_s))
}
