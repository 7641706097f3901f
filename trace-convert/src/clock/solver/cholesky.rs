//! The sparse Cholesky factorization `P A Pᵀ = L D Lᵀ`, computed one row of `L` at a time.
//!
//! `P` is the approximate minimum degree ordering, which keeps `L` sparse. The pattern of each row
//! follows from the elimination tree (Liu, "The role of elimination trees in sparse factorization").

/// The parent of a root of the elimination tree.
const NONE: u32 = u32::MAX;

/// Where the upper triangle of a symmetric matrix has entries, column by column.
pub struct Pattern {
    /// Where each column starts in `rows`, and where the last one ends.
    pub starts: Vec<u32>,
    pub rows: Vec<u32>,
}

impl Pattern {
    pub fn size(&self) -> usize {
        self.starts.len() - 1
    }

    /// The positions in `rows` of a column's entries.
    pub fn column(&self, column: usize) -> std::ops::Range<usize> {
        self.starts[column] as usize..self.starts[column + 1] as usize
    }
}

pub struct Cholesky {
    /// The unknowns in the order of their elimination.
    order: Vec<u32>,
    /// For each column of `P A Pᵀ`, the rows down to its diagonal, each with its position in `A`.
    columns: Vec<Vec<(u32, u32)>>,
    parents: Vec<u32>,
    /// The entries of `L` below its diagonal, column by column.
    lower: Pattern,
    values: Vec<f64>,
    diagonal: Vec<f64>,
}

impl Cholesky {
    /// Prepares to factor the entries of `pattern` whose row and column `includes` accepts.
    /// Returns `None` if each factorization would take more than `budget` multiplications.
    pub fn new(
        pattern: &Pattern,
        includes: impl Fn(usize, usize) -> bool,
        order: Vec<u32>,
        budget: u64,
    ) -> Option<Self> {
        let size = pattern.size();
        let mut places = vec![0; size];
        (0..).zip(&order).for_each(|(place, &unknown)| places[unknown as usize] = place);
        let mut columns = vec![Vec::new(); size];
        for column in 0..size {
            for entry in pattern.column(column) {
                let row = pattern.rows[entry] as usize;
                if includes(row, column) {
                    let (one, other): (u32, u32) = (places[row], places[column]);
                    columns[one.max(other) as usize].push((one.min(other), entry as u32));
                }
            }
        }

        let (mut parents, mut visited) = (vec![NONE; size], vec![NONE; size]);
        let (mut counts, mut work) = (vec![0_u32; size], 0);
        for (row, entries) in (0..).zip(&columns) {
            visited[row as usize] = row;
            for &(start, _) in entries {
                let mut column = start as usize;
                while std::mem::replace(&mut visited[column], row) != row {
                    parents[column] = parents[column].min(row);
                    counts[column] += 1;
                    work += u64::from(counts[column]);
                    column = parents[column] as usize;
                }
            }
            if work > budget {
                return None;
            }
        }
        let mut starts = vec![0];
        counts.iter().for_each(|count| starts.push(starts[starts.len() - 1] + count));
        let entries = starts[size] as usize;
        let lower = Pattern { starts, rows: vec![0; entries] };
        let (values, diagonal) = (vec![0.0; entries], vec![0.0; size]);
        Some(Self { order, columns, parents, lower, values, diagonal })
    }

    /// Factors the matrix with these entries.
    pub fn factor(&mut self, entries: &[f64]) {
        let size = self.order.len();
        let (mut dense, mut visited) = (vec![0.0; size], vec![NONE; size]);
        let (mut ends, mut reach) = (self.lower.starts.clone(), Vec::new());
        for row in 0..size {
            // The row has an entry in every column that the tree reaches from those of the matrix.
            visited[row] = row as u32;
            for &(start, entry) in &self.columns[row] {
                dense[start as usize] = entries[entry as usize];
                let (mut column, known) = (start as usize, reach.len());
                while std::mem::replace(&mut visited[column], row as u32) != row as u32 {
                    reach.push(column);
                    column = self.parents[column] as usize;
                }
                reach[known..].reverse();
            }
            let original = std::mem::take(&mut dense[row]);
            let mut pivot = original;
            for column in reach.drain(..).rev() {
                let value = std::mem::take(&mut dense[column]);
                let filled = self.lower.starts[column] as usize..ends[column] as usize;
                let below =
                    self.lower.rows[filled.clone()].iter().zip(&self.values[filled.clone()]);
                below.for_each(|(&other, factor)| dense[other as usize] -= factor * value);
                let factor = value / self.diagonal[column];
                (self.lower.rows[filled.end], self.values[filled.end]) = (row as u32, factor);
                ends[column] += 1;
                pivot -= factor * value;
            }
            // Rounding can cancel a pivot entirely. An infinite one leaves its unknown at zero.
            self.diagonal[row] = if pivot > 1e-14 * original { pivot } else { f64::INFINITY };
        }
    }

    /// The `x` for which `A x = b`.
    pub fn solve(&self, b: &[f64]) -> Vec<f64> {
        let below = |column| {
            let entries = self.lower.column(column);
            self.lower.rows[entries.clone()].iter().zip(&self.values[entries])
        };
        let mut y: Vec<_> = self.order.iter().map(|&unknown| b[unknown as usize]).collect();
        for column in 0..y.len() {
            let value = y[column];
            below(column).for_each(|(&row, factor)| y[row as usize] -= factor * value);
        }
        let mut x = vec![0.0; y.len()];
        for column in (0..y.len()).rev() {
            let known: f64 = below(column).map(|(&row, factor)| factor * y[row as usize]).sum();
            y[column] = y[column] / self.diagonal[column] - known;
            x[self.order[column] as usize] = y[column];
        }
        x
    }
}
