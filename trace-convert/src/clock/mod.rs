//! Clock repair.

mod summary;

use serde::Serialize;
use trace_format::{Event, Trace, Warnings};

use crate::console::Console;
pub use summary::{RankSummary, Summary};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Repair them, so that no message is received before it was sent
    #[default]
    Auto,
    /// Apply only the shifts that the files record, as MPE does
    Recorded,
}

pub struct Clocks {
    mode: Mode,
    warnings: Warnings,
}

impl Clocks {
    pub fn new(_trace: &Trace, mode: Mode, _console: &Console) -> Self {
        Self { mode, warnings: Warnings::default() }
    }

    pub fn events<'a>(
        &'a self,
        trace: &'a Trace,
        position: usize,
    ) -> impl Iterator<Item = Event<'a>> {
        trace.rank_events(trace.ranks()[position].number())
    }

    pub fn warnings(&self) -> &Warnings {
        &self.warnings
    }

    pub fn summary(&self, trace: &Trace) -> Summary {
        let rank = |rank: &trace_format::Rank| RankSummary {
            rank: rank.number(),
            offset_s: 0.0,
            drift_ppm: 0.0,
            uncertainty_s: None,
            largest_adjustment_s: 0.0,
        };
        Summary {
            mode: self.mode,
            repaired: false,
            reference_rank: None,
            backward_before: 0,
            backward_after: 0,
            dropped_collectives: 0,
            ranks: trace.ranks().iter().map(rank).collect(),
        }
    }

    pub fn describe(&self) -> String {
        "clocks: as recorded".to_owned()
    }
}
