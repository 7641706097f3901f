//! A picture of the whole run, of a size that does not depend on the run.

use std::ops::Range;

use trace_format::Time;

use super::numbers::ratio;
use crate::rank_index::RankIndex;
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
    /// How many ranks each row has.
    row_sizes: Vec<usize>,
    /// By position in the trace's ranks.
    row_of: Vec<usize>,
    /// Row by row, in widths of a column.
    cells: Vec<[f64; 3]>,
}

impl Overview {
    pub fn new(selection: &Selection) -> Self {
        let trace = selection.trace();
        let kept: Vec<_> = selection.indices().collect();
        let groups = kept.chunks(kept.len().div_ceil(MOST_ROWS).max(1));
        let mut row_of = vec![0; trace.ranks().len()];
        for (row, group) in groups.clone().enumerate() {
            group.iter().for_each(|rank| row_of[rank.get()] = row);
        }
        let row_sizes: Vec<_> = groups.map(<[_]>::len).collect();
        let columns = MOST_COLUMNS.min(MOST_CELLS / row_sizes.len().max(1));
        let (start, end) = selection.span();
        Self {
            start,
            window: start - selection.run().origin()..end - selection.run().origin(),
            columns,
            cells: vec![[0.0; 3]; row_sizes.len() * columns],
            row_sizes,
            row_of,
        }
    }

    pub fn add(&mut self, layer: Layer, rank: RankIndex, from: Time, until: Time) {
        let columns = self.columns as f64;
        let scale = ratio(columns, self.window.end - self.window.start);
        let place = |time: Time| ((time - self.start) * scale).clamp(0.0, columns);
        let (from, until) = (place(from), place(until));
        let row = &mut self.cells[self.row_of[rank.get()] * self.columns..][..self.columns];
        let (mut column, mut left) = (from as u32, from);
        while left < until {
            let right = until.min(f64::from(column + 1));
            row[column as usize][layer as usize] += right - left;
            (column, left) = (column + 1, right);
        }
    }

    /// How many ranks share a row. The last may have fewer.
    pub fn ranks_per_row(&self) -> usize {
        self.row_sizes.first().copied().unwrap_or(1)
    }

    /// Row by row, the share of each cell's time that was spent in `layer`.
    pub fn shares(&self, layer: Layer) -> Vec<f64> {
        let share = |(index, cell): (usize, &[f64; 3])| {
            cell[layer as usize] / self.row_sizes[index / self.columns] as f64
        };
        self.cells.iter().enumerate().map(share).collect()
    }
}
