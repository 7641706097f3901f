//! The tables of what the sampler has seen.

use super::table::{Maker, Table, cells, fixed, ms};
use crate::analysis::numbers::{descending, percent};
use crate::rank_set::RankSet;
use crate::text::{decimal_bytes, grouped};

/// The rows of these tables without `--verbose`.
const FEW: usize = 10;

impl Maker<'_> {
    fn of_few(&self) -> Self {
        Self { limit: if self.limit == usize::MAX { self.limit } else { FEW }, ..*self }
    }

    pub fn functions(&self) -> Table {
        let (rows, columns) =
            (&self.report.functions, ["Self", "Self%", "Total", "Total%", "Function"]);
        let all: f64 = rows.iter().map(|row| row.self_s).sum();
        let title = "Time Outside MPI by Function (sampled, milliseconds)";
        let table = self.of_few().table(title, &columns, rows, |row| {
            let [own, total] = [row.self_s, row.total_s].map(|it| fixed(percent(it, all)));
            cells![ms(row.self_s), own, ms(row.total_s), total, row.frame]
        });
        Table { labels: 0, ends_in_words: true, ..table }
    }

    /// The ranks that went longest without a core come first.
    pub fn resources(&self) -> Table {
        let columns = [
            "Task", "OnCore", "Kernel", "NoCore", "Blocked", "Faults", "Read", "Written", "Memory",
            "Threads", "Cores",
        ];
        let rows = descending(&self.report.resources, |row| row.no_core_s);
        self.of_few().table("Cores, Memory and Files (milliseconds)", &columns, rows, |row| {
            let [on_core, kernel, no_core, blocked] =
                [row.on_core_s, row.in_kernel_s, row.no_core_s, row.blocked_s].map(ms);
            let [read, written, memory] =
                [row.read_bytes, row.written_bytes, row.resident_bytes].map(decimal_bytes);
            let (faults, cores) =
                (grouped(row.faults), RankSet::from_iter(row.cores.iter().copied()));
            cells![
                row.rank,
                on_core,
                kernel,
                no_core,
                blocked,
                faults,
                read,
                written,
                memory,
                row.busy_threads,
                cores
            ]
        })
    }
}
