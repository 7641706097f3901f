//! The report as tables, with mpiP's titles and column names wherever mpiP has them.

use crate::analysis::Report;
use crate::analysis::numbers::{Bin, Spread, descending, percent};
use crate::analysis::profile::{CallRow, CallTime, Volume, VolumeRow};
use crate::analysis::ranks::RankRow;

/// The rows of a concise table.
const TOP: usize = 20;

pub struct Table {
    pub title: String,
    pub columns: Vec<&'static str>,
    /// How many columns at the left hold words and not numbers.
    pub labels: usize,
    pub rows: Vec<Vec<String>>,
    /// How many more rows `--verbose` would show.
    pub left_out: usize,
}

macro_rules! cells {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}

/// The tables that have any rows.
pub fn of(report: &Report, verbose: bool) -> Vec<Table> {
    let maker = Maker { report, limit: if verbose { usize::MAX } else { TOP } };
    let mut tables = vec![
        maker.efficiency(),
        maker.waits(),
        maker.causes(if verbose { 0 } else { 5 }),
        maker.task_time(),
        maker.aggregate_time("Aggregate Time", |_| true),
        maker.call_spread(),
        maker.volumes("Aggregate Sent Message Size", "Sent%", &report.sent),
        maker.collectives(),
        maker.sizes(),
        maker.pairs(),
        maker.aggregate_time("Aggregate I/O Time", |call| call.io),
        maker.volumes("Aggregate I/O Size", "I/O%", &report.io),
        maker.states(),
    ];
    if verbose {
        tables.extend([
            maker.rank_time(),
            maker.rank_waits(),
            maker.rank_calls(),
            maker.rank_volumes("Callsite Message Sent statistics (all, sent bytes)", &report.sent),
            maker.rank_volumes("Callsite I/O statistics (all, I/O bytes)", &report.io),
            maker.clocks(),
        ]);
    }
    tables.retain(|table| !table.rows.is_empty());
    tables
}

struct Maker<'a> {
    report: &'a Report,
    limit: usize,
}

impl Maker<'_> {
    /// A column that is empty in every row is left out.
    fn table<T>(
        &self,
        title: &str,
        columns: &[&'static str],
        items: impl IntoIterator<Item = T>,
        row: impl FnMut(T) -> Vec<String>,
    ) -> Table {
        let mut items = items.into_iter();
        let mut rows: Vec<_> = items.by_ref().take(self.limit).map(row).collect();
        let mut columns = columns.to_vec();
        for column in (0..columns.len()).rev() {
            if rows.iter().all(|row| row[column].is_empty()) {
                columns.remove(column);
                rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        Table { title: title.to_owned(), columns, labels: 1, rows, left_out: items.count() }
    }

    fn efficiency(&self) -> Table {
        let metrics = self.report.efficiency.iter().flat_map(|all| {
            [
                ("Parallel efficiency", all.parallel),
                ("Load balance", all.load_balance),
                ("Communication efficiency", all.communication),
            ]
        });
        self.table("POP Efficiency", &["Metric", "%"], metrics, |(name, value)| {
            cells![name, fixed(100.0 * value)]
        })
    }

    fn waits(&self) -> Table {
        let columns = ["Pattern", "Call", "Time", "App%", "Count", "Uncertain"];
        let table = self.table("Wait States (milliseconds)", &columns, &self.report.waits, |row| {
            let sum = row.sum;
            let share = self.app_percent(sum.total_s);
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

    fn causes(&self, most: usize) -> Table {
        let ranks = self.report.ranks.iter().filter(|row| row.caused_wait_s > 0.0);
        let ranks = descending(ranks, |row| row.caused_wait_s).into_iter().take(most);
        let (columns, waiting) =
            (["Task", "Caused", "App%", "Wait%", "WaitedFor"], self.report.wait_s());
        self.table("Main Causes of Waiting (milliseconds)", &columns, ranks, |row| {
            let caused = row.caused_wait_s;
            let part = fixed(percent(caused, waiting));
            cells![row.rank, ms(caused), self.app_percent(caused), part, ms(row.waited_for_s)]
        })
    }

    fn task_time(&self) -> Table {
        let whole = &self.report.task_time;
        let (app, mpi) = (whole.app_time_s, whole.mpi_time_s);
        let mut rows = vec![
            cells!["Max", seconds(app.max), seconds(mpi.max), "", app.max_rank, mpi.max_rank],
            cells!["Mean", seconds(app.mean), seconds(mpi.mean), "", "", ""],
            cells!["Min", seconds(app.min), seconds(mpi.min), "", app.min_rank, mpi.min_rank],
            cells!["Stddev", seconds(app.stddev), seconds(mpi.stddev), "", "", ""],
            cells![
                "Aggregate",
                seconds(app.total),
                seconds(mpi.total),
                fixed(whole.mpi_percent),
                "",
                ""
            ],
        ];
        if self.report.calls.is_empty() {
            rows.iter_mut().for_each(|row| [2, 3, 5].into_iter().for_each(|mpi| row[mpi].clear()));
        }
        let columns = ["", "AppTime", "MPITime", "MPI%", "App Task", "MPI Task"];
        self.table("Task Time Statistics (seconds)", &columns, rows, |row| row)
    }

    fn aggregate_time(&self, title: &str, keep: fn(&&CallRow) -> bool) -> Table {
        let columns = ["Call", "Time", "App%", "MPI%", "Count", "COV", "Max", "Mean", "Min"];
        let calls = self.report.calls.iter().filter(keep);
        self.table(&format!("{title} (milliseconds)"), &columns, calls, |row| {
            let CallTime { count, total_s, min_s, mean_s, max_s, app_percent, mpi_percent } =
                row.time;
            let [app, mpi, cov] = [app_percent, mpi_percent, row.cov].map(fixed);
            cells![row.name, ms(total_s), app, mpi, count, cov, ms(max_s), ms(mean_s), ms(min_s)]
        })
    }

    fn call_spread(&self) -> Table {
        let title = "Callsite Time statistics (totals of tasks, milliseconds)";
        let columns = ["Name", "Tasks", "Max", "Mean", "Min", "MaxRnk", "MinRnk"];
        self.table(title, &columns, &self.report.calls, |row| {
            let Spread { max, mean, min, max_rank, min_rank, .. } = row.rank_total_s;
            cells![row.name, row.ranks.len(), ms(max), ms(mean), ms(min), max_rank, min_rank]
        })
    }

    fn volumes(&self, title: &str, share: &'static str, rows: &[VolumeRow]) -> Table {
        let columns = ["Call", "Count", "Total", "Avrg", share, "MaxRnk", "MinRnk"];
        self.table(&format!("{title} (bytes)"), &columns, rows, |row| {
            let Volume { count, bytes, mean_bytes, .. } = row.volume;
            let Spread { max_rank, min_rank, .. } = row.rank_bytes;
            cells![
                row.name,
                count,
                bytes,
                digits(mean_bytes),
                fixed(row.percent),
                max_rank,
                min_rank
            ]
        })
    }

    fn collectives(&self) -> Table {
        let columns = ["Call", "MPI Time %", "Count", "Comm Size", "Data Size"];
        self.table("Aggregate Collective Time", &columns, &self.report.collectives, |row| {
            cells![
                row.name,
                fixed(row.mpi_percent),
                row.count,
                bin(row.comm_size),
                bin(row.data_size)
            ]
        })
    }

    fn sizes(&self) -> Table {
        let columns = ["Call", "MPI Sent %", "Count", "Comm Size", "Data Size"];
        self.table("Aggregate Point-To-Point Sent", &columns, &self.report.message_sizes, |row| {
            let data_size = bin(Some(row.data_size));
            cells![row.name, fixed(row.sent_percent), row.count, bin(row.comm_size), data_size]
        })
    }

    fn pairs(&self) -> Table {
        let pairs = descending(&self.report.pairs, |row| {
            row.flow.bytes.or(row.flow.elements).unwrap_or(row.flow.messages) as f64
        });
        let columns = ["Src-Rank", "Dest-Rank", "Messages", "Bytes", "Elements"];
        let table = self.table("Aggregate Point-To-Point Stats", &columns, pairs, |row| {
            let [bytes, elements] = [row.flow.bytes, row.flow.elements].map(optional);
            cells![row.from, row.to, row.flow.messages, bytes, elements]
        });
        Table { labels: 0, ..table }
    }

    fn states(&self) -> Table {
        let columns = ["State", "Count", "Inclusive", "Self", "Self App%", "MaxRnk", "MinRnk"];
        let states = self.report.states.iter().filter(|row| !row.mpi);
        self.table("User States (milliseconds)", &columns, states, |row| {
            let Spread { max_rank, min_rank, .. } = row.rank_total_s;
            let share = self.app_percent(row.self_s);
            cells![row.name, row.count, ms(row.total_s), ms(row.self_s), share, max_rank, min_rank]
        })
    }

    fn rank_time(&self) -> Table {
        let whole = &self.report.task_time;
        let row = |task: &str, app, mpi, share, host: &str| match self.report.calls.is_empty() {
            true => cells![task, seconds(app), "", "", host],
            false => cells![task, seconds(app), seconds(mpi), fixed(share), host],
        };
        let of_rank = |rank: &RankRow| {
            let (task, host) = (rank.rank.to_string(), rank.host.as_deref().unwrap_or(""));
            row(&task, rank.app_time_s, rank.mpi_time_s, rank.mpi_percent, host)
        };
        let sum = row("*", whole.app_time_s.total, whole.mpi_time_s.total, whole.mpi_percent, "");
        let rows = self.report.ranks.iter().map(of_rank).chain([sum]);
        let columns = ["Task", "AppTime", "MPITime", "MPI%", "Host"];
        self.table("MPI Time (seconds)", &columns, rows, |row| row)
    }

    fn rank_waits(&self) -> Table {
        let columns = [
            "Task",
            "LateSender",
            "Collective",
            "LateBcast",
            "EarlyReduce",
            "Uncertain",
            "WaitedFor",
            "Caused",
        ];
        let ranks = self.report.ranks.iter().filter(|_| !self.report.waits.is_empty());
        self.table("Waiting of Each Task (milliseconds)", &columns, ranks, |row| {
            cells![
                row.rank,
                ms(row.late_sender_s),
                ms(row.collective_wait_s),
                optional(row.late_broadcast_s.map(ms)),
                optional(row.early_reduce_s.map(ms)),
                ms(row.uncertain_wait_s),
                ms(row.waited_for_s),
                ms(row.caused_wait_s),
            ]
        })
    }

    fn rank_calls(&self) -> Table {
        let rows = self.report.calls.iter().flat_map(|call| {
            let ranks = call.ranks.iter().map(|on| (on.rank.to_string(), &on.figures));
            ranks.chain([("*".to_owned(), &call.time)]).map(move |row| (&call.name, row))
        });
        let title = "Callsite Time statistics (all, milliseconds)";
        let columns = ["Name", "Rank", "Count", "Max", "Mean", "Min", "App%", "MPI%"];
        self.table(title, &columns, rows, |(name, (rank, time))| {
            let [max, mean, min] = [time.max_s, time.mean_s, time.min_s].map(ms);
            let [app, mpi] = [time.app_percent, time.mpi_percent].map(fixed);
            cells![name, rank, time.count, max, mean, min, app, mpi]
        })
    }

    fn rank_volumes(&self, title: &str, calls: &[VolumeRow]) -> Table {
        let rows = calls.iter().flat_map(|call| {
            let ranks = call.ranks.iter().map(|on| (on.rank.to_string(), &on.figures));
            ranks.chain([("*".to_owned(), &call.volume)]).map(move |row| (&call.name, row))
        });
        let columns = ["Name", "Rank", "Count", "Max", "Mean", "Min", "Sum"];
        self.table(title, &columns, rows, |(name, (rank, volume))| {
            let Volume { count, bytes, min_bytes, mean_bytes, max_bytes } = *volume;
            cells![name, rank, count, max_bytes, digits(mean_bytes), min_bytes, bytes]
        })
    }

    fn clocks(&self) -> Table {
        let clock = &self.report.clock;
        let ranks = clock.ranks.iter().filter(|_| clock.repaired);
        let columns = ["Task", "Offset", "Drift ppm", "Adjustment", "Uncertainty"];
        self.table("Clock Corrections (milliseconds)", &columns, ranks, |row| {
            let uncertainty = row.uncertainty_s.map_or("unbounded".to_owned(), ms);
            let adjustment = ms(row.largest_adjustment_s);
            cells![row.rank, ms(row.offset_s), fixed(row.drift_ppm), adjustment, uncertainty]
        })
    }

    fn app_percent(&self, seconds: f64) -> String {
        fixed(percent(seconds, self.report.task_time.app_time_s.total))
    }
}

/// Four significant digits, without an exponent and with at most six decimals.
fn digits(value: f64) -> String {
    if value == 0.0 {
        return "0".to_owned();
    }
    format!("{value:.*}", (3.0 - value.abs().log10().floor()).clamp(0.0, 6.0) as usize)
}

fn ms(seconds: f64) -> String {
    digits(seconds * 1e3)
}

fn seconds(seconds: f64) -> String {
    format!("{seconds:.6}")
}

fn fixed(value: f64) -> String {
    format!("{value:.2}")
}

fn bin(bin: Option<Bin>) -> String {
    optional(bin.map(Bin::bounds).map(|[least, most]| format!("{least} - {most}")))
}

fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
