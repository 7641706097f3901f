//! The report as tables, for both the text and the page.

mod causes;
mod profile;
mod samples;
mod summary;
pub mod table;
mod training;

use crate::analysis::Report;
use table::Maker;
pub use table::Table;

/// The rows of a concise table.
const TOP: usize = 20;
/// Those of a table in the brief report.
const BRIEF: usize = 10;

/// The few that a terminal shows unasked. Most of mpiP's are left out.
pub fn brief(report: &Report) -> Vec<Table> {
    if report.training.is_some() {
        return of(report, false);
    }
    let maker = Maker { report, limit: BRIEF };
    let mut tables = maker.leading();
    tables.extend([
        maker.critical_path(),
        maker.phases(),
        maker.functions(),
        maker.resources(),
        maker.states(),
    ]);
    tables.retain(|table| !table.rows.is_empty());
    tables
}

/// The tables that have any rows.
pub fn of(report: &Report, verbose: bool) -> Vec<Table> {
    let maker = Maker { report, limit: if verbose { usize::MAX } else { TOP } };
    if let Some(training) = &report.training {
        return maker.of_training(training, verbose);
    }
    let (sent, io) =
        report.by_site.as_ref().map_or((&report.sent, &report.io), |rows| (&rows.sent, &rows.io));
    let mut tables = maker.leading();
    tables.extend([
        maker.causes(if verbose { 0 } else { 5 }),
        maker.critical_path(),
        maker.phases(),
        maker.functions(),
        maker.resources(),
        maker.task_time(),
        maker.call_sites(),
        maker.aggregate_time("Aggregate Time", |_| true),
        maker.call_spread(),
        maker.volumes("Aggregate Sent Message Size", "Sent%", sent),
        maker.collectives(),
        maker.sizes(),
        maker.pairs(),
        maker.aggregate_time("Aggregate I/O Time", |call| call.io),
        maker.volumes("Aggregate I/O Size", "I/O%", io),
        maker.states(),
    ]);
    if verbose {
        tables.extend([
            maker.rank_time(),
            maker.rank_waits(),
            maker.rank_calls(),
            maker.rank_volumes("Callsite Message Sent statistics (all, sent bytes)", sent),
            maker.rank_volumes("Callsite I/O statistics (all, I/O bytes)", io),
            maker.clocks(),
        ]);
    }
    tables.retain(|table| !table.rows.is_empty());
    tables
}

impl Maker<'_> {
    /// The tables with which every report starts.
    fn leading(&self) -> Vec<Table> {
        vec![
            self.parts(),
            self.mpi_functions(),
            self.predictions(),
            self.efficiency(),
            self.delays(),
            self.waits(),
        ]
    }
}
