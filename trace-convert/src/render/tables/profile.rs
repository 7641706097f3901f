//! The tables of time and bytes, with mpiP's titles and column names wherever mpiP has them.

use trace_format::SiteId;

use super::table::{Maker, Table, cells, digits, fixed, ms, optional, seconds};
use crate::analysis::numbers::{Bin, Spread, descending};
use crate::analysis::profile::{CallRow, CallTime, Volume, VolumeRow};
use crate::analysis::ranks::RankRow;

impl Maker<'_> {
    /// A row for each call site if the trace has them, and else one for each function.
    fn calls(&self) -> &[CallRow] {
        self.report.by_site.as_ref().map_or(&self.report.calls, |rows| &rows.calls)
    }

    /// Sites are numbered from 1 by their time. The cell is empty if there is no site.
    fn site_number(&self, name: &str, site: Option<SiteId>) -> String {
        let position = site
            .and_then(|_| self.report.sites.iter().position(|it| it.id == site && it.call == name));
        optional(position.map(|position| position + 1))
    }

    /// The frames of the sites that the other tables show.
    pub fn call_sites(&self) -> Table {
        let sites =
            self.report.sites.iter().zip(1..).take(self.limit).filter(|(row, _)| row.id.is_some());
        let rows = sites.flat_map(|(row, id)| {
            let frames = [&row.site].into_iter().chain(&row.site.callers);
            frames.enumerate().map(move |(level, frame)| {
                let file = frame
                    .file
                    .as_deref()
                    .filter(|_| frame.line.is_some())
                    .and_then(|it| it.rsplit('/').next());
                let call = if level == 0 { &row.call } else { "" };
                let function = frame.function.as_deref().unwrap_or("[unknown]");
                cells![
                    id,
                    level,
                    call,
                    optional(file.or(frame.address.as_deref())),
                    optional(frame.line),
                    function
                ]
            })
        });
        let columns = ["ID", "Lev", "MPI_Call", "File/Address", "Line", "Parent_Funct"];
        let title = format!("Callsites: {}", self.report.sites.len());
        let table = Self { limit: usize::MAX, ..*self }.table(&title, &columns, rows, |row| row);
        Table { labels: 4, ends_in_words: true, ..table }
    }

    pub fn efficiency(&self) -> Table {
        let metrics = self.report.efficiency.iter().flat_map(|all| {
            [
                ("Parallel efficiency", Some(all.parallel)),
                ("Load balance", Some(all.load_balance)),
                ("Communication efficiency", Some(all.communication)),
                ("Serialisation efficiency", all.serialization),
                ("Transfer efficiency", all.transfer),
            ]
        });
        let metrics = metrics.filter_map(|(name, value)| Some((name, value?)));
        self.table("POP Efficiency", &["Metric", "%"], metrics, |(name, value)| {
            cells![name, fixed(100.0 * value)]
        })
    }

    pub fn task_time(&self) -> Table {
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

    pub fn aggregate_time(&self, title: &str, keep: fn(&&CallRow) -> bool) -> Table {
        let columns =
            ["Call", "Site", "Time", "App%", "MPI%", "Count", "COV", "Max", "Mean", "Min"];
        let calls = self.calls().iter().filter(keep);
        self.table(&format!("{title} (milliseconds)"), &columns, calls, |row| {
            let CallTime { count, total_s, min_s, mean_s, max_s, app_percent, mpi_percent } =
                row.time;
            let [app, mpi, cov] = [app_percent, mpi_percent, row.cov].map(fixed);
            cells![
                row.name,
                self.site_number(&row.name, row.key.1),
                ms(total_s),
                app,
                mpi,
                count,
                cov,
                ms(max_s),
                ms(mean_s),
                ms(min_s)
            ]
        })
    }

    pub fn call_spread(&self) -> Table {
        let title = "Callsite Time statistics (totals of tasks, milliseconds)";
        let columns = ["Name", "Site", "Tasks", "Max", "Mean", "Min", "MaxRnk", "MinRnk"];
        self.table(title, &columns, self.calls(), |row| {
            let Spread { max, mean, min, max_rank, min_rank, .. } = row.rank_total_s;
            cells![
                row.name,
                self.site_number(&row.name, row.key.1),
                row.ranks.len(),
                ms(max),
                ms(mean),
                ms(min),
                max_rank,
                min_rank
            ]
        })
    }

    pub fn volumes(&self, title: &str, share: &'static str, rows: &[VolumeRow]) -> Table {
        let columns = ["Call", "Site", "Count", "Total", "Avrg", share, "MaxRnk", "MinRnk"];
        self.table(&format!("{title} (bytes)"), &columns, rows, |row| {
            let Volume { count, bytes, mean_bytes, .. } = row.volume;
            let Spread { max_rank, min_rank, .. } = row.rank_bytes;
            cells![
                row.name,
                self.site_number(&row.name, row.site),
                count,
                bytes,
                digits(mean_bytes),
                fixed(row.percent),
                max_rank,
                min_rank
            ]
        })
    }

    pub fn collectives(&self) -> Table {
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

    pub fn sizes(&self) -> Table {
        let columns = ["Call", "MPI Sent %", "Count", "Comm Size", "Data Size"];
        self.table("Aggregate Point-To-Point Sent", &columns, &self.report.message_sizes, |row| {
            let data_size = bin(Some(row.data_size));
            cells![row.name, fixed(row.sent_percent), row.count, bin(row.comm_size), data_size]
        })
    }

    pub fn pairs(&self) -> Table {
        let pairs = descending(&self.report.pairs, |row| {
            row.bytes.or(row.elements).unwrap_or(row.messages) as f64
        });
        let columns = ["Src-Rank", "Dest-Rank", "Messages", "Bytes", "Elements"];
        let table = self.table("Aggregate Point-To-Point Stats", &columns, pairs, |row| {
            let [bytes, elements] = [row.bytes, row.elements].map(optional);
            cells![row.from, row.to, row.messages, bytes, elements]
        });
        Table { labels: 0, ..table }
    }

    pub fn states(&self) -> Table {
        let columns =
            ["State", "Count", "Unfinished", "Inclusive", "Self", "Self App%", "MaxRnk", "MinRnk"];
        let states = self.report.states.iter().filter(|row| !row.mpi);
        self.table("User States (milliseconds)", &columns, states, |row| {
            let Spread { max_rank, min_rank, .. } = row.rank_total_s;
            let share = self.app_percent(row.self_s);
            let unfinished = optional((row.unfinished > 0).then_some(row.unfinished));
            cells![
                row.name,
                row.count,
                unfinished,
                ms(row.total_s),
                ms(row.self_s),
                share,
                max_rank,
                min_rank
            ]
        })
    }

    pub fn rank_time(&self) -> Table {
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

    pub fn rank_calls(&self) -> Table {
        let rows = self.calls().iter().flat_map(|call| {
            let ranks = call.ranks.iter().map(|on| (on.rank.to_string(), &on.figures));
            ranks.chain([("*".to_owned(), &call.time)]).map(move |row| (call, row))
        });
        let title = "Callsite Time statistics (all, milliseconds)";
        let columns = ["Name", "Site", "Rank", "Count", "Max", "Mean", "Min", "App%", "MPI%"];
        self.table(title, &columns, rows, |(call, (rank, time))| {
            let [max, mean, min] = [time.max_s, time.mean_s, time.min_s].map(ms);
            let [app, mpi] = [time.app_percent, time.mpi_percent].map(fixed);
            cells![
                call.name,
                self.site_number(&call.name, call.key.1),
                rank,
                time.count,
                max,
                mean,
                min,
                app,
                mpi
            ]
        })
    }

    pub fn rank_volumes(&self, title: &str, calls: &[VolumeRow]) -> Table {
        let rows = calls.iter().flat_map(|call| {
            let ranks = call.ranks.iter().map(|on| (on.rank.to_string(), &on.figures));
            ranks.chain([("*".to_owned(), &call.volume)]).map(move |row| (call, row))
        });
        let columns = ["Name", "Site", "Rank", "Count", "Max", "Mean", "Min", "Sum"];
        self.table(title, &columns, rows, |(call, (rank, volume))| {
            let Volume { count, bytes, min_bytes, mean_bytes, max_bytes } = *volume;
            cells![
                call.name,
                self.site_number(&call.name, call.site),
                rank,
                count,
                max_bytes,
                digits(mean_bytes),
                min_bytes,
                bytes
            ]
        })
    }

    pub fn clocks(&self) -> Table {
        let clock = &self.report.clock;
        let ranks = clock.ranks.iter().filter(|_| clock.repaired);
        let columns = ["Task", "Offset", "Drift ppm", "Adjustment", "Uncertainty"];
        self.table("Clock Corrections (milliseconds)", &columns, ranks, |row| {
            let uncertainty = row.uncertainty_s.map_or("unbounded".to_owned(), ms);
            let adjustment = ms(row.largest_adjustment_s);
            cells![row.rank, ms(row.offset_s), fixed(row.drift_ppm), adjustment, uncertainty]
        })
    }
}

fn bin(bin: Option<Bin>) -> String {
    optional(bin.map(Bin::bounds).map(|[least, most]| format!("{least} - {most}")))
}
