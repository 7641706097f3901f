//! The sparse equations of one Newton step: `AᵀDA x = b`, for fixed rows `A` and changing `D`.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::LltRegularization;
use faer::sparse::linalg::SupernodalThreshold;
use faer::sparse::linalg::cholesky::{
    CholeskySymbolicParams, LltRef, SymbolicCholesky, SymmetricOrdering,
    factorize_symbolic_cholesky,
};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMat};
use faer::{Conj, MatMut, Par, Side};

use super::program::Term;

/// The most numbers that the factor may have: 128 MiB of them.
const LARGEST_FACTOR: usize = 16 << 20;

pub struct NormalEquations {
    /// The upper triangle of the matrix.
    pattern: SymbolicSparseColMat<u32>,
    entries: Vec<f64>,
    /// For each row and each pair of its terms, where their product goes in `entries`.
    slots: Vec<u32>,
    symbolic: SymbolicCholesky<u32>,
    factor: Vec<f64>,
    scratch: MemBuffer,
}

impl NormalEquations {
    /// None if there is nothing to solve, or the factor would be too large.
    pub fn new<'a>(
        unknowns: usize,
        rows: impl Iterator<Item = &'a [Term]> + Clone,
    ) -> Option<Self> {
        let cells =
            || rows.clone().flat_map(pairs).map(|(a, b)| (a.0.max(b.0) as usize, a.0.min(b.0)));
        let mut columns: Vec<Vec<u32>> =
            (0..unknowns as u32).map(|diagonal| vec![diagonal]).collect();
        cells()
            .filter(|&(column, row)| column != row as usize)
            .for_each(|(column, row)| columns[column].push(row));
        let (mut starts, mut indices) = (vec![0], Vec::new());
        for mut column in columns {
            column.sort_unstable();
            column.dedup();
            indices.extend(column);
            starts.push(indices.len() as u32);
        }
        let slot = |(column, row): (usize, u32)| {
            let (start, end) = (starts[column], starts[column + 1]);
            match column == row as usize {
                true => end - 1,
                false => {
                    start
                        + indices[start as usize..end as usize]
                            .partition_point(|&other| other < row) as u32
                }
            }
        };
        let mut slots = Vec::new();
        cells().for_each(|cell| slots.push(slot(cell)));

        let entries = vec![0.0; Some(indices.len()).filter(|&count| count > 0)?];
        let pattern = SymbolicSparseColMat::new_checked(unknowns, unknowns, starts, None, indices);
        // Dense kernels pay only when much of the factor is filled in.
        let params = CholeskySymbolicParams {
            supernodal_flop_ratio_threshold: SupernodalThreshold(4.0),
            ..Default::default()
        };
        let symbolic = factorize_symbolic_cholesky(
            pattern.as_ref(),
            Side::Upper,
            SymmetricOrdering::Amd,
            params,
        )
        .ok()?;
        let factor = vec![0.0; Some(symbolic.len_val()).filter(|&count| count <= LARGEST_FACTOR)?];
        let needs = symbolic.factorize_numeric_llt_scratch::<f64>(Par::Seq, Default::default());
        let scratch = MemBuffer::new(needs.or(symbolic.solve_in_place_scratch::<f64>(1, Par::Seq)));
        Some(Self { pattern, entries, slots, symbolic, factor, scratch })
    }

    /// Takes each row with its entry of `D`, and returns whether the matrix could be factored.
    pub fn factor<'a>(&mut self, rows: impl Iterator<Item = (f64, &'a [Term])>) -> bool {
        self.entries.fill(0.0);
        let mut slots = self.slots.iter();
        for (stiffness, terms) in rows {
            for (last, b) in terms.iter().enumerate() {
                for (a, &slot) in terms[..=last].iter().zip(&mut slots) {
                    self.entries[slot as usize] += stiffness * b.1 * a.1;
                }
            }
        }
        // Rounding can leave the matrix short of positive definite, which a heavier diagonal mends.
        [1e-14, 1e-11, 1e-8].into_iter().any(|excess| {
            for &end in &self.pattern.col_ptr()[1..] {
                self.entries[end as usize - 1] =
                    self.entries[end as usize - 1] * (1.0 + excess) + 1e-30;
            }
            let matrix = SparseColMatRef::new(self.pattern.as_ref(), &self.entries);
            let (stack, plain) = (MemStack::new(&mut self.scratch), LltRegularization::default());
            self.symbolic
                .factorize_numeric_llt(
                    &mut self.factor,
                    matrix,
                    Side::Upper,
                    plain,
                    Par::Seq,
                    stack,
                    Default::default(),
                )
                .is_ok()
        })
    }

    /// Replaces `b` with `x`.
    pub fn solve(&mut self, vector: &mut [f64]) {
        let column = MatMut::from_column_major_slice_mut(vector, self.pattern.nrows(), 1);
        LltRef::new(&self.symbolic, &self.factor).solve_in_place_with_conj(
            Conj::No,
            column,
            Par::Seq,
            MemStack::new(&mut self.scratch),
        );
    }
}

/// Each term with itself and with each before it, in the order in which `factor` takes them.
fn pairs(terms: &[Term]) -> impl Iterator<Item = (Term, Term)> {
    terms.iter().enumerate().flat_map(move |(last, &b)| terms[..=last].iter().map(move |&a| (a, b)))
}
