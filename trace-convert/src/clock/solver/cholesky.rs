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
    /// The upper triangle of `P A Pᵀ`, and the position of each of its entries in `A`.
    upper: Pattern,
    sources: Vec<u32>,
    /// The entries of `L` left of its diagonal, row by row.
    left: Pattern,
    /// The same entries column by column, and their values.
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
        let mut left = Pattern { starts: vec![0], rows: Vec::new() };
        for (row, entries) in (0..).zip(&columns) {
            // The row has an entry in every column that the tree reaches from those of the matrix.
            visited[row as usize] = row;
            for &(start, _) in entries {
                let mut column = start as usize;
                while std::mem::replace(&mut visited[column], row) != row {
                    parents[column] = parents[column].min(row);
                    left.rows.push(column as u32);
                    counts[column] += 1;
                    work += u64::from(counts[column]);
                    column = parents[column] as usize;
                }
            }
            if work > budget {
                return None;
            }
            left.rows[left.starts[row as usize] as usize..].sort_unstable();
            left.starts.push(left.rows.len() as u32);
        }
        let starts = starts_of(columns.iter().map(|column| column.len() as u32));
        let (rows, sources) = columns.into_iter().flatten().unzip();
        let upper = Pattern { starts, rows };
        let lower = Pattern { starts: starts_of(counts), rows: vec![0; left.rows.len()] };
        let (values, diagonal) = (vec![0.0; left.rows.len()], vec![0.0; size]);
        Some(Self { order, upper, sources, left, lower, values, diagonal })
    }

    /// Factors the matrix with these entries.
    pub fn factor(&mut self, entries: &[f64]) {
        let size = self.order.len();
        let (mut dense, mut ends) = (vec![0.0; size], self.lower.starts.clone());
        for row in 0..size {
            for entry in self.upper.column(row) {
                dense[self.upper.rows[entry] as usize] = entries[self.sources[entry] as usize];
            }
            let original = std::mem::take(&mut dense[row]);
            let mut pivot = original;
            for column in self.left.rows[self.left.column(row)].iter().map(|&it| it as usize) {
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

/// Where each of some runs of these `lengths` starts, and where the last one ends.
fn starts_of(lengths: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let mut starts = vec![0];
    lengths.into_iter().for_each(|length| starts.push(starts[starts.len() - 1] + length));
    starts
}
