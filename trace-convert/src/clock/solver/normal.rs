//! The normal equations of one Newton step: `AᵀDA x = b`, for fixed rows `A` and a changing `D`.
//!
//! Where each clock has few neighbours, as on a ring, a sparse Cholesky factorization solves them.
//! Where the factor would fill in, as on a wide 3-D grid, the clocks are only a few hops apart.
//! Conjugate gradients then converge quickly, with each clock's own block as the preconditioner.

use super::Term;
use super::cholesky::{Cholesky, Pattern};

/// The multiplications that a factorization may take for each entry of the matrix. This is about
/// what conjugate gradients take for a Newton step.
const WORK_PER_ENTRY: u64 = 300;
const MOST_ITERATIONS: usize = 300;
/// Conjugate gradients stop when the residual has shrunk by this factor.
const ACCURACY: f64 = 1e-5;

pub struct NormalEquations {
    pattern: Pattern,
    entries: Vec<f64>,
    /// For each row and each pair of its terms, where their product goes in `entries`.
    slots: Vec<u32>,
    factor: Cholesky,
    /// Whether `factor` is of the whole matrix, and not of its diagonal blocks.
    is_direct: bool,
}

impl NormalEquations {
    /// `blocks` gives the block of each unknown.
    pub fn new<'a>(blocks: &[u32], rows: impl Iterator<Item = &'a [Term]> + Clone) -> Option<Self> {
        let cells = || rows.clone().flat_map(cells);
        let mut columns: Vec<_> = (0..blocks.len() as u32).map(|diagonal| vec![diagonal]).collect();
        for (row, column) in cells().filter(|(row, column)| row != column) {
            columns[column as usize].push(row);
        }
        let mut pattern = Pattern { starts: vec![0], rows: Vec::new() };
        for mut column in columns {
            column.sort_unstable();
            column.dedup();
            pattern.rows.extend(column);
            pattern.starts.push(pattern.rows.len() as u32);
        }
        let slot = |(row, column): (u32, u32)| {
            let entries = pattern.column(column as usize);
            (entries.start + pattern.rows[entries].partition_point(|&other| other < row)) as u32
        };
        let mut slots = Vec::with_capacity(cells().count());
        slots.extend(cells().map(slot));

        let size = blocks.len() as u32;
        let budget = WORK_PER_ENTRY * pattern.rows.len() as u64;
        let direct = amd::order(size, &pattern.starts, &pattern.rows, &amd::Control::default())
            .ok()
            .and_then(|(order, ..)| Cholesky::new(&pattern, |_, _| true, order, budget));
        let is_direct = direct.is_some();
        let same_block = |row: usize, column: usize| blocks[row] == blocks[column];
        let factor = direct
            .or_else(|| Cholesky::new(&pattern, same_block, (0..size).collect(), u64::MAX))?;
        Some(Self { entries: vec![0.0; pattern.rows.len()], pattern, slots, factor, is_direct })
    }

    /// Takes each row with its entry of `D`.
    pub fn factor<'a>(&mut self, rows: impl Iterator<Item = (f64, &'a [Term])>) {
        self.entries.fill(0.0);
        let mut slots = self.slots.iter();
        for (weight, terms) in rows {
            for (last, b) in terms.iter().enumerate() {
                for (a, &slot) in terms[..=last].iter().zip(&mut slots) {
                    self.entries[slot as usize] += weight * b.1 * a.1;
                }
            }
        }
        self.factor.factor(&self.entries);
    }

    pub fn solve(&self, b: Vec<f64>) -> Vec<f64> {
        if self.is_direct { self.factor.solve(&b) } else { self.conjugate_gradients(b) }
    }

    fn conjugate_gradients(&self, mut residual: Vec<f64>) -> Vec<f64> {
        let mut x = vec![0.0; residual.len()];
        let mut direction = self.factor.solve(&residual);
        let mut size = dot(&residual, &direction);
        let goal = size * ACCURACY * ACCURACY;
        for _ in 0..MOST_ITERATIONS {
            let image = self.multiply(&direction);
            let curvature = dot(&direction, &image);
            if size <= goal || curvature <= 0.0 {
                break;
            }
            let length = size / curvature;
            x.iter_mut().zip(&direction).for_each(|(x, along)| *x += length * along);
            residual.iter_mut().zip(image).for_each(|(rest, along)| *rest -= length * along);
            let preconditioned = self.factor.solve(&residual);
            let before = std::mem::replace(&mut size, dot(&residual, &preconditioned));
            let kept = size / before;
            direction
                .iter_mut()
                .zip(preconditioned)
                .for_each(|(old, new)| *old = new + kept * *old);
        }
        x
    }

    fn multiply(&self, x: &[f64]) -> Vec<f64> {
        let mut product = vec![0.0; x.len()];
        for (column, &value) in x.iter().enumerate() {
            // The diagonal entry is the last of its column.
            let std::ops::Range { start, end } = self.pattern.column(column);
            let mut sum = self.entries[end - 1] * value;
            for (&row, entry) in
                self.pattern.rows[start..end - 1].iter().zip(&self.entries[start..])
            {
                product[row as usize] += entry * value;
                sum += entry * x[row as usize];
            }
            product[column] += sum;
        }
        product
    }
}

/// The row and the column of each product of two terms, in the order in which `factor` takes them.
fn cells(terms: &[Term]) -> impl Iterator<Item = (u32, u32)> {
    terms
        .iter()
        .enumerate()
        .flat_map(move |(last, b)| terms[..=last].iter().map(move |a| (a.0.min(b.0), a.0.max(b.0))))
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_methods_find_the_unknowns_that_gave_the_right_side() {
        let mut random = fastrand::Rng::with_seed(1);
        for (size, degree, is_direct) in [(40, 2, true), (1500, 8, false)] {
            let mut rows: Vec<_> = (0..size).map(|unknown| vec![(unknown, 0.3)]).collect();
            for one in (0..size).cycle().take(degree * size as usize) {
                rows.push(vec![(one, random.f64()), ((one + random.u32(1..size)) % size, -1.0)]);
            }
            let blocks: Vec<_> = (0..size).map(|unknown| unknown / 2).collect();
            let mut normal =
                NormalEquations::new(&blocks, rows.iter().map(|row| &row[..])).unwrap();
            assert_eq!(normal.is_direct, is_direct);
            normal.factor(rows.iter().map(|row| (2.0, &row[..])));

            let x: Vec<_> = (0..size).map(|_| random.f64()).collect();
            let mut b = vec![0.0; x.len()];
            for row in &rows {
                let value: f64 = row.iter().map(|&(at, weight)| weight * x[at as usize]).sum();
                row.iter().for_each(|&(at, weight)| b[at as usize] += 2.0 * weight * value);
            }
            assert!(normal.solve(b).iter().zip(x).all(|(found, x)| (found - x).abs() < 1e-3));
        }
    }
}
