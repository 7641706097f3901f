//! The tables that a report opens with.

use super::table::{Maker, Table, cells, fixed, ms, optional, seconds};
use crate::analysis::numbers::{percent, ratio};

impl Maker<'_> {
    /// The parts of an average rank's time, which add up to it.
    pub fn parts(&self) -> Table {
        let (report, parts) = (self.report, self.report.breakdown);
        let finished = report.ranks.iter().map(|row| row.waits.finalize_wait_s).sum();
        let in_mpi: f64 = report.ranks.iter().map(|row| row.mpi_time_s).sum();
        let all = report.available_s();
        let rows = [
            ("Work outside MPI", all - in_mpi - finished),
            ("Waiting for other ranks", parts.wait_s),
            ("Transfer and overhead", parts.transfer_s),
            ("MPI-IO", parts.io_s),
            ("Unexplained", parts.unexplained_s),
            ("Finished before the others", finished),
            ("All", all),
        ];
        let rows = rows.into_iter().filter(|row| row.1 > 1e-9 * all && !report.calls.is_empty());
        self.table("An Average Rank's Time", &["Part", "Seconds", "%"], rows, |(name, time)| {
            cells![name, seconds(ratio(time, report.ranks.len() as f64)), fixed(percent(time, all))]
        })
    }

    pub fn mpi_functions(&self) -> Table {
        let report = self.report;
        let columns = ["Call", "Time", "App%", "Waiting", "Count", "Mean", "Bytes"];
        self.table("MPI Functions (milliseconds)", &columns, &report.calls, |row| {
            let waits = report.wait_sums.iter().filter(|it| it.call == row.name);
            let volume = report.sent.iter().chain(&report.io).find(|it| it.name == row.name);
            cells![
                row.name,
                ms(row.time.total_s),
                fixed(row.time.app_percent),
                ms(waits.map(|it| it.sum.total_s).sum()),
                row.time.count,
                ms(row.time.mean_s),
                optional(volume.map(|it| it.volume.bytes))
            ]
        })
    }

    pub fn predictions(&self) -> Table {
        let rows = self.report.predictions.iter().flat_map(|it| {
            [
                ("As it ran", it.run_s),
                ("With an even load", it.even_load_s),
                ("On an ideal network", it.ideal_network_s),
            ]
        });
        self.table("Replays", &["Run", "Seconds", "%"], rows, |(name, time)| {
            cells![name, seconds(time), fixed(percent(time, self.report.length_s))]
        })
    }
}
