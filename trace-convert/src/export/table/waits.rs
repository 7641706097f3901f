//! A row for each wait.

use trace_format::Trace;

use super::columns::{BATCH_ROWS, Batch, Builder, Cells, Field, Labels, columns};
use super::{Sink, sites};
use crate::analysis::{Pattern, Report, Wait};
use crate::error::Result;
use crate::export::waits;
use crate::selection::Selection;

columns! {
    /// `docs/python.md` says what each holds.
    WaitColumns {
        pattern: Labels,
        name: Labels,
        rank: Cells<i32>,
        thread: Cells<i32>,
        start_s: Cells<f64>,
        end_s: Cells<f64>,
        duration_s: Cells<f64>,
        peer_rank: Cells<i32>,
        cause_rank: Cells<i32>,
        call_start_s: Cells<f64>,
        function: Labels,
        file: Labels,
        line: Cells<i64>,
        call_path: Labels,
    }
}

impl WaitColumns {
    pub fn new(trace: &Trace) -> Self {
        let names: Vec<_> = trace.categories().iter().map(|it| Some(it.name())).collect();
        let [function, file, call_path] = sites::labels(trace);
        Self {
            pattern: patterns(),
            name: Labels::new(&names),
            function,
            file,
            call_path,
            ..Self::default()
        }
    }

    fn set(&mut self, row: usize, trace: &Trace, wait: &Wait) {
        self.pattern.set(row, wait.pattern as usize);
        self.name.set(row, wait.call.index());
        self.rank.set(row, wait.rank as i32);
        self.thread.set(row, wait.thread as i32);
        self.start_s.set(row, wait.start.seconds());
        self.end_s.set(row, wait.end.seconds());
        self.duration_s.set(row, wait.end - wait.start);
        self.peer_rank.set(row, wait.peer as i32);
        self.cause_rank.set(row, wait.cause as i32);
        self.call_start_s.set(row, wait.call_start.seconds());
        if let Some(site) = wait.site {
            self.function.set(row, site.index());
            self.file.set(row, site.index());
            self.call_path.set(row, site.index());
            self.line.set(row, sites::line(trace, site));
        }
    }
}

/// A column of patterns under their names in JSON, which is set by a pattern's number.
pub fn patterns() -> Labels {
    let names = Pattern::ALL.map(|pattern| serde_json::json!(pattern));
    Labels::new(&names.each_ref().map(|name| name.as_str()))
}

pub fn stream(selection: &Selection, report: &Report, sink: Sink<'_>) -> Result<()> {
    let (mut columns, mut rows) = (WaitColumns::new(selection.trace()), 0);
    for wait in waits::all(selection, report) {
        columns.set(rows, selection.trace(), &wait?);
        rows += 1;
        if rows == BATCH_ROWS {
            sink(columns.take(std::mem::take(&mut rows), &[]))?;
        }
    }
    if rows > 0 { sink(columns.take(rows, &[])) } else { Ok(()) }
}
