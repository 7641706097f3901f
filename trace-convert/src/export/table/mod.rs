//! A selection as a table, in batches of columns. CSV, Parquet and the Python module's Arrow
//! streams are all made from these, so they have the same rows.

mod columns;
mod items;
mod sites;
mod waits;

use trace_format::Warnings;

use crate::analysis::Report;
use crate::error::{Error, ErrorKind, Result};
use crate::selection::Selection;
#[cfg(feature = "parquet")]
pub(super) use columns::BATCH_ROWS;
pub use columns::{Batch, Column, Field, Type, Values};
use items::ItemColumns;
use waits::WaitColumns;

/// Which rows a [`Table`] has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rows {
    /// Those of the next three, as in the CSV output.
    All,
    /// The states.
    States,
    /// The messages, and the halves that have no partner.
    Messages,
    /// The events, and the values of counters.
    Events,
    /// The waits, which have columns of their own.
    Waits,
}

/// Takes each batch of a table in turn.
type Sink<'a> = &'a mut dyn FnMut(Batch) -> Result<()>;

/// Some rows of a selection. Nothing is read until they are streamed.
#[derive(Clone, Debug)]
pub struct Table {
    selection: Selection,
    rows: Rows,
    has_waits: bool,
    has_halves: bool,
}

impl Table {
    /// With `has_waits`, each MPI call has its waiting time and the cause. With `has_halves`, the
    /// send and the receive of a message each have a row, and share a key.
    ///
    /// # Errors
    ///
    /// If halves are asked of a window, whose edges only both ranks of a message can agree on.
    pub fn new(
        selection: &Selection,
        rows: Rows,
        has_waits: bool,
        has_halves: bool,
    ) -> Result<Self> {
        if has_halves && !selection.window().is_whole() {
            let message = "halves are numbered from the start of the run, so they cannot be cut by \
                time; choose rows by start_s once they are joined";
            return Err(Error::new(ErrorKind::InvalidOption, message));
        }
        Ok(Self { selection: selection.clone(), rows, has_waits, has_halves })
    }

    /// The columns, in order.
    pub fn fields(&self) -> Vec<Field> {
        match self.rows {
            Rows::Waits => WaitColumns::new(self.selection.trace()).fields(&[]),
            _ => ItemColumns::new(self.selection.trace()).fields(&self.left_out()),
        }
    }

    /// Gives `sink` the rows, and returns warnings of what could not be paired or analysed.
    ///
    /// # Errors
    ///
    /// Those of `sink`, and as for [`Selection::items`] and [`Selection::report`].
    pub fn stream(&self, sink: Sink<'_>) -> Result<Warnings> {
        let needs_report = self.has_waits || self.rows == Rows::Waits;
        let report = needs_report.then(|| super::waits::analyse(&self.selection)).transpose()?;
        self.stream_with(report.as_ref(), sink)
    }

    /// Like [`Self::stream`], for a caller that has made the report if the table needs one.
    pub(super) fn stream_with(&self, report: Option<&Report>, sink: Sink<'_>) -> Result<Warnings> {
        let mut warnings = match report {
            Some(report) if self.rows == Rows::Waits => {
                waits::stream(&self.selection, report, sink).map(|()| Warnings::default())
            }
            _ => items::stream(self, report, sink),
        }?;
        warnings.merge(report.map(|report| report.wait_warnings.clone()).unwrap_or_default());
        Ok(warnings)
    }

    /// A column that was not asked for is not there, since empty cells would add up to no waiting.
    fn left_out(&self) -> Vec<&'static str> {
        let waits = ["wait_s", "wait_pattern", "wait_cause_rank"].map(|it| (it, self.has_waits));
        let optional = waits.into_iter().chain([("message_key", self.has_halves)]);
        optional.filter(|&(_, is_wanted)| !is_wanted).map(|(name, _)| name).collect()
    }
}
