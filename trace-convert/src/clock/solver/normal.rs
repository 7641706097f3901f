//! The normal equations of one Newton step: `AᵀDA x = b`, for fixed rows `A` and a changing `D`.
//!
//! Where each clock has few neighbours, as on a ring, a sparse Cholesky factorization solves them.
//! Where the factor would fill in, as on a wide 3-D grid, the clocks are only a few hops apart.
//! Conjugate gradients then converge quickly, with each clock's own block as the preconditioner.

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
    /// For each of the cells that it was made with, its position in `entries`.
    slots: Vec<u32>,
    factor: Cholesky,
    /// Whether `factor` is of the whole matrix, and not of its diagonal blocks.
    is_direct: bool,
}

impl NormalEquations {
    /// `blocks` gives the block of each unknown. `cells` has the row and the column of all that is
    /// added to the upper triangle, and may repeat itself.
    pub fn new(blocks: &[u32], cells: &[(u32, u32)]) -> Option<Self> {
        let mut columns: Vec<_> = (0..blocks.len() as u32).map(|diagonal| vec![diagonal]).collect();
        for &(row, column) in cells.iter().filter(|(row, column)| row != column) {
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
        let slots = cells.iter().copied().map(slot).collect();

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

    /// Takes what is added to each of the cells.
    pub fn factor<'a>(&mut self, products: impl Iterator<Item = &'a f64>) {
        self.entries.fill(0.0);
        let mut slots = self.slots.iter();
        products.for_each(|product| {
            slots.next().into_iter().for_each(|&slot| self.entries[slot as usize] += product);
        });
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
            let pairs = rows
                .iter()
                .flat_map(|row| row.iter().flat_map(|a| row.iter().map(move |b| (a, b))));
            let (cells, products): (Vec<_>, Vec<_>) = pairs
                .filter(|(a, b)| a.0 <= b.0)
                .map(|(a, b)| ((a.0, b.0), 2.0 * a.1 * b.1))
                .unzip();
            let mut normal = NormalEquations::new(&blocks, &cells).unwrap();
            assert_eq!(normal.is_direct, is_direct);
            normal.factor(products.iter());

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
