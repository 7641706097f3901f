//! What the state of a rank's log says about the records that it may lack.

use trace_format::{Rank, Trace};

use crate::rank_index::RankIndex;

/// Whether a log lacks only its last records, which shifts no pair.
pub fn stops_cleanly(rank: &Rank) -> bool {
    !rank.is_complete() && !rank.has_gap()
}

/// Whether what a log lacks at its end may make up for what another has lost in a gap. The ranks of
/// a single file stop together, so there the counts must `differ` to raise any doubt.
pub fn hides_losses(trace: &Trace, rank: &Rank, differ: bool) -> bool {
    !rank.is_complete() && (differ || trace.paths().len() > 1)
}

/// Whether a gap may have taken sends from one rank to another, though no receive is left over.
pub fn may_lack_sends(trace: &Trace, from: RankIndex, to: RankIndex, differ: bool) -> bool {
    from.rank(trace).has_gap() && hides_losses(trace, to.rank(trace), differ)
}
