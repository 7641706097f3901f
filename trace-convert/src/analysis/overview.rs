//! A picture of the whole run, of a size that does not depend on the run.

use std::ops::Range;

use trace_format::Time;

use super::delays::Segment;
use super::numbers::ratio;
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::scratch::Tape;
use crate::selection::Selection;

/// More ranks than this share rows.
const MOST_ROWS: usize = 128;
/// What bounds the size of the page.
const MOST_CELLS: usize = 24_576;
const MOST_COLUMNS: usize = 480;

#[derive(Clone, Copy)]
pub enum Layer {
    Mpi,
    Waiting,
    CriticalPath,
}

/// For groups of ranks and slices of time, how much was spent in each [`Layer`].
pub struct Overview {
    start: Time,
    /// The seconds after the trace's first record that it covers.
    pub window: Range<f64>,
    pub columns: usize,
    columns_per_second: f64,
    /// The ranks that are kept, in order.
    ranks: Vec<RankIndex>,
    /// How many ranks share a row. The last may have fewer.
    pub ranks_per_row: usize,
    row_of: PerRank<usize>,
    /// Row by row, in widths of a column.
    cells: Vec<[f64; 3]>,
}

/// One row of an [`Overview`].
pub struct Row<'a> {
    start: Time,
    columns_per_second: f64,
    cells: &'a mut [[f64; 3]],
}

impl Row<'_> {
    #[inline]
    pub fn add(&mut self, layer: Layer, from: Time, until: Time) {
        let columns = self.cells.len() as f64;
        let place =
            |time: Time| ((time - self.start) * self.columns_per_second).clamp(0.0, columns);
        let (from, until) = (place(from), place(until));
        let (mut column, mut left) = (from as u32, from);
        while left < until {
            let right = until.min(f64::from(column + 1));
            self.cells[column as usize][layer as usize] += right - left;
            (column, left) = (column + 1, right);
        }
    }
}

impl Overview {
    /// An empty picture of the time from `start` to `end`.
    pub fn new(selection: &Selection, (start, end): (Time, Time)) -> Self {
        let ranks: Vec<_> = selection.indices().collect();
        let ranks_per_row = ranks.len().div_ceil(MOST_ROWS).max(1);
        let rows = ranks.len().div_ceil(ranks_per_row);
        let columns = MOST_COLUMNS.min(MOST_CELLS / rows.max(1));
        let row_of = |rank| ranks.partition_point(|&kept| kept < rank) / ranks_per_row;
        Self {
            start,
            window: start - selection.run().origin()..end - selection.run().origin(),
            columns,
            columns_per_second: ratio(columns as f64, end - start),
            row_of: PerRank::new(selection.trace(), row_of),
            ranks,
            ranks_per_row,
            cells: vec![[0.0; 3]; rows * columns],
        }
    }

    /// The row of a rank that is kept.
    #[inline]
    pub fn row(&mut self, rank: RankIndex) -> Row<'_> {
        let cells = &mut self.cells[self.row_of[rank] * self.columns..][..self.columns];
        Row { start: self.start, columns_per_second: self.columns_per_second, cells }
    }

    /// Each row, with its ranks.
    pub fn rows(&mut self) -> impl ExactSizeIterator<Item = (&[RankIndex], Row<'_>)> {
        let Self { start, columns_per_second, .. } = *self;
        let row = move |cells| Row { start, columns_per_second, cells };
        self.ranks.chunks(self.ranks_per_row).zip(self.cells.chunks_mut(self.columns).map(row))
    }

    pub fn add_critical_path(&mut self, segments: &Tape<Segment>) -> Result<()> {
        for segment in segments.forwards() {
            let Segment { start, end, location } = segment?;
            let [start, end] = [start, end].map(Time::from_seconds);
            self.row(location.rank()).add(Layer::CriticalPath, start, end);
        }
        Ok(())
    }

    /// Row by row, the share of each cell's time that was spent in `layer`.
    pub fn shares(&self, layer: Layer) -> Vec<f64> {
        let rows = self.cells.chunks(self.columns).zip(self.ranks.chunks(self.ranks_per_row));
        let shares = rows.flat_map(|(cells, ranks)| {
            cells.iter().map(move |cell| cell[layer as usize] / ranks.len() as f64)
        });
        shares.collect()
    }
}
