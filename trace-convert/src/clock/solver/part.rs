//! Some rows of a linear programme, and all the arithmetic that needs no other row.

use std::hash::Hash;

use foldhash::HashMap;

use super::{Loss, Term};

/// At `μ = 1`, a step that changes no row by more than this share is the last. The next would be
/// of about its square.
const SETTLED: f64 = 0.03;

#[derive(Default)]
pub struct Part {
    rows: Vec<Row>,
    changes: Vec<Change>,
    /// Once it has started, these name positions in `unknowns`.
    terms: Vec<Term>,
    unknowns: Vec<u32>,
    /// What it adds to each of its cells in the normal equations.
    products: Vec<f64>,
    /// For each row and each pair of its terms, the position of their cell in `products`.
    slots: Vec<u32>,
}

/// A row, and its part of the current point.
#[derive(Clone, Copy)]
struct Row {
    term_count: u32,
    loss: Loss,
    above: f64,
    below: f64,
    /// By how much `above - below` still exceeds `r`.
    excess: f64,
    /// `dual - least` and `most - dual`, each kept for its own precision.
    floor_gap: f64,
    ceiling_gap: f64,
}

/// A row's part of a step.
#[derive(Clone, Copy, Default)]
struct Change {
    above: f64,
    below: f64,
    dual: f64,
}

impl Part {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn add_row(&mut self, terms: impl IntoIterator<Item = Term>, constant: f64, loss: Loss) {
        let before = self.terms.len();
        self.terms.extend(terms);
        self.rows.push(Row {
            term_count: (self.terms.len() - before) as u32,
            loss,
            above: constant.max(0.0),
            below: (-constant).max(0.0),
            excess: 0.0,
            floor_gap: 0.0,
            ceiling_gap: 0.0,
        });
    }

    /// The most by which a constraint is violated while all unknowns are zero.
    pub fn worst_violation(&self) -> f64 {
        self.rows.iter().filter(|row| row.is_constraint()).map(|row| row.below).fold(0.0, f64::max)
    }

    pub fn barriers(&self) -> f64 {
        self.rows.iter().map(|row| 2.0 * row.loss.barrier).sum()
    }

    /// Puts its rows on the central path at `mu`, as if each constraint had `ample` slack. Returns
    /// the row and the column of each cell that it has in the normal equations.
    pub fn start(&mut self, ample: f64, mu: f64) -> Vec<(u32, u32)> {
        for row in &mut self.rows {
            if row.is_constraint() {
                (row.excess, row.above, row.below) = (ample + row.below, ample + row.above, 0.0);
            }
            let (product, size) = (mu * row.loss.barrier, row.above + row.below);
            let scale = 2.0 * product / (row.loss.most - row.loss.least);
            let lesser = (scale + scale * scale / (size.hypot(scale) + size)) / 2.0;
            (row.above, row.below) = (row.above + lesser, row.below + lesser);
            (row.floor_gap, row.ceiling_gap) = (product / row.above, product / row.below);
        }
        let pairs = terms_of(&self.rows, &self.terms).flat_map(|(_, terms)| {
            let pairs =
                move |last: usize| terms[..=last].iter().map(move |one| (one.0, terms[last].0));
            (0..terms.len()).flat_map(pairs).map(|(a, b): (u32, u32)| (a.min(b), a.max(b)))
        });
        let (cells, positions);
        (cells, self.slots) = distinct(pairs);
        (self.unknowns, positions) = distinct(self.terms.iter().map(|term| term.0));
        self.terms.iter_mut().zip(positions).for_each(|(term, position)| term.0 = position);
        // A limit on memory counts spare capacity too.
        self.terms.shrink_to_fit();
        self.slots.shrink_to_fit();
        self.products = vec![0.0; cells.len()];
        self.changes = vec![Change::default(); self.rows.len()];
        cells
    }

    /// Takes so much of its step, and finds its [products](Self::products) at the new point. Returns
    /// its share of the duality gap there.
    pub fn advance(&mut self, lengths: [f64; 2]) -> f64 {
        let mut gap = 0.0;
        for (row, change) in self.rows.iter_mut().zip(&mut self.changes) {
            row.advance(&std::mem::take(change), lengths);
            gap += row.gap();
        }
        self.products.fill(0.0);
        let (products, mut slots) = (&mut self.products[..], &self.slots[..]);
        for (row, terms) in terms_of(&self.rows, &self.terms) {
            let weight = row.weight_in_step();
            for (last, b) in terms.iter().enumerate() {
                let own;
                (own, slots) = slots.split_at(last + 1);
                for (a, &slot) in terms.iter().zip(own) {
                    products[slot as usize] += weight * b.1 * a.1;
                }
            }
        }
        gap
    }

    /// What it adds to each of the cells that [`Self::start`] returned.
    pub fn products(&self) -> &[f64] {
        &self.products
    }

    /// Begins a step towards `μ = target`. Returns what it adds to the right side of the normal
    /// equations, for each of its unknowns.
    pub fn aim(&mut self, target: f64) -> Vec<Term> {
        let mut forces: Vec<_> = self.unknowns.iter().map(|&unknown| (unknown, 0.0)).collect();
        for ((row, terms), change) in terms_of(&self.rows, &self.terms).zip(&mut self.changes) {
            // This is what would happen to the row if the unknowns stayed as they are.
            let product = target * row.loss.barrier;
            change.above = (product - change.above * change.dual) / row.floor_gap - row.above;
            change.below = (product + change.below * change.dual) / row.ceiling_gap - row.below;
            change.dual = row.weight_in_step();
            let dual = row.loss.least
                + row.floor_gap
                + change.dual * (change.above - change.below + row.excess);
            terms.iter().for_each(|&(unknown, weight)| forces[unknown as usize].1 += weight * dual);
        }
        forces
    }

    /// Completes the step, given that of all unknowns. Returns the most of its way to a boundary
    /// that any primal variable would go, and the same for the duals.
    pub fn follow(&mut self, step: &[f64]) -> [f64; 2] {
        let step: Vec<_> = self.unknowns.iter().map(|&unknown| step[unknown as usize]).collect();
        let greater = |most: f64, used: f64| if used > most { used } else { most };
        let [mut primal, mut dual] = [0.0; 2];
        for ((row, terms), change) in terms_of(&self.rows, &self.terms).zip(&mut self.changes) {
            let moved: f64 =
                terms.iter().map(|&(unknown, weight)| weight * step[unknown as usize]).sum();
            change.dual *= change.above - change.below + row.excess - moved;
            let (floor_share, ceiling_share) =
                (change.dual / row.floor_gap, change.dual / row.ceiling_gap);
            change.above -= row.above * floor_share;
            change.below += row.below * ceiling_share;
            primal = greater(greater(primal, -change.above / row.above), -change.below / row.below);
            dual = greater(greater(dual, -floor_share), ceiling_share);
        }
        [primal, dual]
    }

    /// Its share of the duality gap after so much of its step.
    pub fn gap_after(&self, lengths: [f64; 2]) -> f64 {
        let gap = |(mut row, change): (Row, &Change)| {
            row.advance(change, lengths);
            row.gap()
        };
        self.rows.iter().copied().zip(&self.changes).map(gap).sum()
    }

    pub fn is_settled(&self) -> bool {
        self.rows.iter().zip(&self.changes).all(|(row, change)| row.is_settled(change))
    }
}

#[inline(always)]
fn terms_of<'a>(
    rows: &'a [Row],
    mut terms: &'a [Term],
) -> impl Iterator<Item = (&'a Row, &'a [Term])> {
    rows.iter().map(move |row| {
        let own;
        (own, terms) = terms.split_at(row.term_count as usize);
        (row, own)
    })
}

/// The distinct ones among `values`, and for each value its position among those.
fn distinct<T: Copy + Eq + Hash>(values: impl Iterator<Item = T>) -> (Vec<T>, Vec<u32>) {
    let (mut found, mut positions) = (Vec::new(), HashMap::default());
    let position = |value| {
        *positions.entry(value).or_insert_with(|| {
            found.push(value);
            found.len() as u32 - 1
        })
    };
    let all = values.map(position).collect();
    (found, all)
}

impl Row {
    fn is_constraint(&self) -> bool {
        self.loss.least == 0.0
    }

    /// The row's weight in the normal equations: the change of its dual for a unit change of `r`.
    #[inline]
    fn weight_in_step(&self) -> f64 {
        self.floor_gap * self.ceiling_gap
            / (self.above * self.ceiling_gap + self.below * self.floor_gap)
    }

    #[inline]
    fn advance(&mut self, change: &Change, [primal, dual]: [f64; 2]) {
        self.above += primal * change.above;
        self.below += primal * change.below;
        self.excess *= 1.0 - primal;
        self.floor_gap += dual * change.dual;
        self.ceiling_gap -= dual * change.dual;
    }

    #[inline]
    fn is_settled(&self, change: &Change) -> bool {
        change.above.abs() < SETTLED * self.above
            && change.below.abs() < SETTLED * self.below
            && change.dual.abs() < SETTLED * self.floor_gap.min(self.ceiling_gap)
    }

    /// The row's share of the duality gap.
    #[inline]
    fn gap(&self) -> f64 {
        self.above * self.floor_gap + self.below * self.ceiling_gap
    }
}
