//! The tables of waits and their causes, which mpiP does not have.

use super::table::{Maker, Table, cells, fixed, ms, optional};
use crate::analysis::numbers::{descending, percent};
use crate::render::place::describe_all;

/// A row below this share of its table's first is shown only with `--verbose`.
const MINOR: f64 = 0.01;

impl Maker<'_> {
    /// A maker that stops at the first row that is minor, or at `most`, unless it has no limit.
    fn of_major(&self, most: usize, sizes: impl Iterator<Item = f64> + Clone) -> Self {
        let first = sizes.clone().next().unwrap_or(0.0);
        let major = sizes.take(most).take_while(|&size| size >= MINOR * first).count();
        Self { limit: if self.limit == usize::MAX { self.limit } else { major }, ..*self }
    }

    pub fn delays(&self) -> Table {
        let delays = &self.report.delays;
        let columns = ["Task", "Cost", "Run%", "ShortTerm", "LongTerm", "EachVisit", "Where"];
        let maker = self.of_major(10, delays.iter().map(|row| row.cost_s));
        let mut wheres =
            describe_all(delays.iter().take(maker.limit).map(|row| &row.place)).into_iter();
        let table = maker.table("Delay Costs (milliseconds)", &columns, delays, |row| {
            let [cost, short, long, each] =
                [row.cost_s, row.short_term_s, row.long_term_s, row.delay_s].map(ms);
            cells![
                row.rank,
                cost,
                self.run_percent(row.cost_s),
                short,
                long,
                each,
                optional(wheres.next())
            ]
        });
        Table { ends_in_words: true, ..table }
    }

    pub fn critical_path(&self) -> Table {
        let places =
            self.report.critical_places.iter().filter(|_| !self.report.wait_sums.is_empty());
        let length = self.report.ranks.iter().map(|row| row.critical_path_s).sum();
        let columns = ["Time", "Path%", "Imbalance", "MainTask", "Where"];
        let maker = self.of_major(10, places.clone().map(|row| row.total_s));
        let mut wheres =
            describe_all(places.clone().take(maker.limit).map(|row| &row.place)).into_iter();
        let table = maker.table("Critical Path (milliseconds)", &columns, places, |row| {
            let rank = optional(row.ranks.first().map(|it| it.rank));
            cells![
                ms(row.total_s),
                fixed(percent(row.total_s, length)),
                ms(row.imbalance_s),
                rank,
                optional(wheres.next())
            ]
        });
        Table { labels: 0, ends_in_words: true, ..table }
    }

    pub fn phases(&self) -> Table {
        let columns = [
            "State",
            "Time",
            "MPITime",
            "Wait",
            "Caused",
            "Critical",
            "Parallel%",
            "Balance%",
            "Comm%",
        ];
        let phases = self.report.phases.iter().filter(|_| !self.report.calls.is_empty());
        self.table("Phases (milliseconds)", &columns, phases, |row| {
            let [total, mpi, wait, caused, critical] =
                [row.total_s, row.mpi_time_s, row.wait_s, row.caused_wait_s, row.critical_path_s]
                    .map(ms);
            let [parallel, balance, communication] =
                [row.parallel, row.load_balance, row.communication].map(|it| fixed(100.0 * it));
            cells![row.name, total, mpi, wait, caused, critical, parallel, balance, communication]
        })
    }

    pub fn waits(&self) -> Table {
        let columns = ["Pattern", "Call", "Time", "App%", "Count", "Uncertain"];
        let table =
            self.table("Wait States (milliseconds)", &columns, &self.report.wait_sums, |row| {
                let sum = row.sum;
                let share = self.run_percent(sum.total_s);
                cells![
                    row.pattern.title(),
                    row.call,
                    ms(sum.total_s),
                    share,
                    sum.count,
                    ms(sum.uncertain_s)
                ]
            });
        Table { labels: 2, ..table }
    }

    pub fn causes(&self, most: usize) -> Table {
        let ranks = self.report.ranks.iter().filter(|row| row.caused_wait_s > 0.0);
        let ranks = descending(ranks, |row| row.caused_wait_s).into_iter().take(most);
        let columns = ["Task", "Caused", "App%", "Wait%", "WaitedFor", "Critical"];
        self.table("Main Causes of Waiting (milliseconds)", &columns, ranks, |row| {
            let caused = row.caused_wait_s;
            let part = fixed(percent(caused, self.report.wait_s()));
            cells![
                row.rank,
                ms(caused),
                self.run_percent(caused),
                part,
                ms(row.waits.waited_for_s),
                ms(row.critical_path_s)
            ]
        })
    }

    pub fn rank_waits(&self) -> Table {
        let columns = [
            "Task",
            "Wait",
            "LateSender",
            "LateRecv",
            "Collective",
            "LateBcast",
            "EarlyReduce",
            "Uncertain",
            "WaitedFor",
            "Caused",
            "Critical",
        ];
        let ranks = self.report.ranks.iter().filter(|_| !self.report.wait_sums.is_empty());
        self.table("Waiting of Each Task (milliseconds)", &columns, ranks, |row| {
            let waits = &row.waits;
            cells![
                row.rank,
                ms(waits.wait_s),
                ms(waits.late_sender_s),
                ms(waits.late_receiver_s),
                ms(waits.collective_wait_s),
                optional(waits.late_broadcast_s.map(ms)),
                optional(waits.early_reduce_s.map(ms)),
                ms(waits.uncertain_wait_s),
                ms(waits.waited_for_s),
                ms(row.caused_wait_s),
                ms(row.critical_path_s),
            ]
        })
    }

    fn run_percent(&self, seconds: f64) -> String {
        fixed(percent(seconds, self.report.available_s()))
    }
}
