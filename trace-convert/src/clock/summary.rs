//! What clock repair found and did, for people and for JSON.

use serde::Serialize;

use super::Mode;

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub mode: Mode,
    /// Whether any time was changed.
    pub repaired: bool,
    /// The rank whose clock the others are set by, if any two ranks communicate.
    pub reference_rank: Option<u32>,
    /// Messages received before they were sent.
    pub backward_before: u64,
    pub backward_after: u64,
    /// Collective calls that were not used, since they contradict better evidence.
    pub dropped_collectives: u64,
    pub ranks: Vec<RankSummary>,
}

/// One rank's recorded clock against the reference rank's.
#[derive(Clone, Debug, Serialize)]
pub struct RankSummary {
    pub rank: u32,
    /// How far it was ahead at its first record.
    pub offset_s: f64,
    /// How much faster it ran, on average.
    pub drift_ppm: f64,
    /// How wrong its times may still be, if the trace bounds that.
    pub uncertainty_s: Option<f64>,
    /// The most that any of its times was moved beyond that offset and drift.
    pub largest_adjustment_s: f64,
}
