//! The tables of a job whose calls run beside its computation.

use super::table::{Maker, Table, cells, fixed, ms, optional};
use crate::analysis::numbers::{descending, percent};
use crate::analysis::{Training, TrainingRank};
use crate::render::training::{numbers, place};

impl Maker<'_> {
    pub fn of_training(&self, training: &Training, verbose: bool) -> Vec<Table> {
        let late =
            descending(training.ranks.iter().filter(|it| it.last > 0 || it.caused_s > 0.0), |it| {
                it.caused_s
            });
        let mut tables = vec![
            self.late_ranks(&late),
            self.extra_time(&late),
            self.steps(training),
            self.overlap(training),
            self.communication(),
            self.operators(),
        ];
        tables.extend(verbose.then(|| self.clocks()));
        tables.retain(|table| !table.rows.is_empty());
        tables
    }

    fn late_ranks(&self, late: &[&TrainingRank]) -> Table {
        let columns = ["Rank", "LastInto", "OfCalls", "Caused", "Own", "Steps"];
        self.table("Late Ranks (milliseconds)", &columns, late, |it| {
            cells![
                it.rank,
                it.last,
                it.collectives,
                ms(it.caused_s),
                ms(it.own_s),
                numbers(&it.late_steps)
            ]
        })
    }

    fn extra_time(&self, late: &[&TrainingRank]) -> Table {
        let all = late.iter().flat_map(|rank| rank.extra.iter().map(|extra| (rank.rank, extra)));
        let rows = descending(all, |it| it.1.seconds);
        let table = self.table(
            "Extra Time of Late Ranks (milliseconds)",
            &["Rank", "Extra", "Where"],
            rows,
            |(rank, extra)| cells![rank, ms(extra.seconds), place(extra)],
        );
        Table { ends_in_words: true, ..table }
    }

    fn steps(&self, training: &Training) -> Table {
        self.table(
            "Steps (milliseconds)",
            &["Step", "Length", "Waiting", "LateRank"],
            &training.steps,
            |it| cells![it.step, ms(it.duration_s), ms(it.waiting_s), optional(it.late_rank)],
        )
    }

    fn overlap(&self, training: &Training) -> Table {
        let columns = [
            "Rank",
            "Time",
            "Computing",
            "InCalls",
            "Overlapped%",
            "Waiting",
            "Transfer",
            "Unexplained",
        ];
        self.table(
            "Computation and Communication (milliseconds)",
            &columns,
            &training.ranks,
            |it| {
                let overlapped = fixed(percent(it.overlapped_s, it.communication_s));
                cells![
                    it.rank,
                    ms(it.time_s),
                    ms(it.computing_s),
                    ms(it.communication_s),
                    overlapped,
                    ms(it.waiting_s),
                    ms(it.transfer_s),
                    ms(it.unexplained_s)
                ]
            },
        )
    }

    fn communication(&self) -> Table {
        let table = self.table(
            "Calls that Communicate (milliseconds)",
            &["Time", "Count", "Call"],
            &self.report.calls,
            |it| cells![ms(it.time.total_s), it.time.count, it.name],
        );
        Table { labels: 0, ends_in_words: true, ..table }
    }

    /// The steps and the span of the recording, which only lie around the others, are left out.
    fn operators(&self) -> Table {
        let categories = self.report.run().trace().categories().iter();
        let is_work = |it: &&trace_format::Category| {
            !matches!(it.purpose(), None | Some(trace_format::Purpose::Step(_)))
        };
        let names: foldhash::HashSet<_> = categories.filter(is_work).map(|it| it.name()).collect();
        let rows = descending(
            self.report.states.iter().filter(|it| !it.mpi && names.contains(&*it.name)),
            |it| it.self_s,
        );
        let table = self.table(
            "Operators, Kernels and Annotations (milliseconds)",
            &["Self", "Inclusive", "Count", "Name"],
            rows,
            |it| cells![ms(it.self_s), ms(it.total_s), it.count, it.name],
        );
        Table { labels: 0, ends_in_words: true, ..table }
    }
}
