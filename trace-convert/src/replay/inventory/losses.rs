//! What the state of a rank's log says about the records that it may lack.

use trace_format::{Rank, Trace};

pub fn has_gap(rank: &Rank) -> bool {
    rank.events_before_gap().is_some()
}

/// Whether a log lacks only its last records, which shifts no pair.
pub fn stops_cleanly(rank: &Rank) -> bool {
    !rank.is_complete() && !has_gap(rank)
}

/// Whether what a log lacks at its end may make up for what another has lost in a gap. The ranks of
/// a single file stop together, so there the counts must `differ` to raise any doubt.
pub fn hides_losses(trace: &Trace, rank: &Rank, differ: bool) -> bool {
    !rank.is_complete() && (differ || trace.paths().len() > 1)
}
