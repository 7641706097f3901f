//! A linear programme written as a sum of hinge losses, and a primal-dual interior-point method
//! for it, with Mehrotra's predictor and corrector.
//!
//! Each row is a linear form `r` of the unknowns, whose loss has one slope below zero and another
//! above. With `r = above - below`, the row's dual variable lies between those two slopes, and the
//! central path has `above * (dual - least) = below * (most - dual) = barrier * μ`.
//!
//! A general solver would go on to `μ = 0` and end in a corner of the optimal set. This one stops
//! at `μ = 1`, near the analytic centre of that set. That puts every clock midway between its
//! bounds, which is the best estimate if latency is alike in both directions.

mod cholesky;
mod normal;

use normal::NormalEquations;

const MOST_ITERATIONS: usize = 120;
/// How far a step goes towards the nearest boundary.
const STEP_FRACTION: f64 = 0.99;
/// If the method ends at a greater `μ` than this, it has failed.
const LARGEST_USEFUL_MU: f64 = 1e3;
/// At `μ = 1`, a step that changes no row by more than this share is the last. The next would be
/// of about its square.
const SETTLED: f64 = 0.03;
/// The most steps at `μ = 1`, since rounding can keep a large programme from settling.
const MOST_CENTRING: usize = 8;
/// The dual variables start at about this value, which is more than most of them end with.
const FIRST_DUAL: f64 = 1e4;

#[derive(Clone, Copy)]
pub struct Loss {
    /// The limits of the dual.
    least: f64,
    most: f64,
    /// The weight of the row's logarithmic barrier, which keeps it away from zero.
    barrier: f64,
}

impl Loss {
    /// Costs `penalty` for each unit below zero.
    pub fn below_zero(penalty: f64, barrier: f64) -> Self {
        Self { least: 0.0, most: penalty, barrier }
    }

    /// Costs `penalty` for each unit away from zero.
    pub fn either_way(penalty: f64, barrier: f64) -> Self {
        Self { least: -penalty, most: penalty, barrier }
    }
}

/// An unknown and its coefficient.
pub type Term = (u32, f64);

#[derive(Default)]
pub struct LinearProgram {
    /// What a unit of each unknown earns.
    rewards: Vec<f64>,
    /// For each unknown, the first of those that were added with it.
    blocks: Vec<u32>,
    terms: Vec<Term>,
    rows: Vec<Row>,
}

/// A row, and its part of the current point.
#[derive(Clone, Copy)]
struct Row {
    terms_end: u32,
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

impl LinearProgram {
    /// Returns the first of `count` new unknowns.
    pub fn add_unknowns(&mut self, count: usize) -> u32 {
        let first = self.rewards.len();
        self.rewards.resize(first + count, 0.0);
        self.blocks.resize(first + count, first as u32);
        first as u32
    }

    pub fn reward(&mut self, unknown: u32, reward: f64) {
        self.rewards[unknown as usize] += reward;
    }

    /// No unknown may occur twice in `terms`.
    pub fn add_row(&mut self, terms: impl IntoIterator<Item = Term>, constant: f64, loss: Loss) {
        self.terms.extend(terms);
        let (above, below) = (constant.max(0.0), (-constant).max(0.0));
        self.rows.push(Row {
            terms_end: self.terms.len() as u32,
            loss,
            above,
            below,
            excess: 0.0,
            floor_gap: 0.0,
            ceiling_gap: 0.0,
        });
    }

    /// The values of the unknowns, or `None` if the method does not converge.
    pub fn solve(mut self) -> Option<Vec<f64>> {
        let mut values = vec![0.0; self.rewards.len()];
        if values.is_empty() {
            return Some(values);
        }
        // A limit on memory counts spare capacity too.
        self.terms.shrink_to_fit();
        self.rows.shrink_to_fit();
        let mut normal = NormalEquations::new(&self.blocks, self.rows().map(|(_, terms)| terms))?;
        self.start();
        let mut changes = vec![Change::default(); self.rows.len()];
        let barriers: f64 = self.rows.iter().map(|row| 2.0 * row.loss.barrier).sum();
        let (mut centring, mut mu) = (0, f64::INFINITY);
        for _ in 0..MOST_ITERATIONS {
            normal.factor(self.rows().map(|(row, terms)| (row.weight_in_step(), terms)));
            // The predictor shows how far a step straight to the optimum gets, which sets the target.
            mu = self
                .rows
                .iter()
                .map(|row| row.gap_after(&Change::default(), [0.0; 2]))
                .sum::<f64>()
                / barriers;
            let mut target = 1.0;
            changes.fill(Change::default());
            if mu > 4.0 {
                let (_, lengths) = self.direction(&normal, 0.0, &mut changes);
                let predicted = self
                    .rows
                    .iter()
                    .zip(&changes)
                    .map(|(row, change)| row.gap_after(change, lengths))
                    .sum::<f64>()
                    / barriers;
                target = (mu * (predicted / mu).powi(2)).max(1.0);
            }
            let (step, [primal, dual]) = self.direction(&normal, target, &mut changes);
            if !step.iter().all(|value| value.is_finite()) {
                break;
            }
            let is_settled =
                self.rows.iter().zip(&changes).all(|(row, change)| row.is_settled(change));
            values.iter_mut().zip(step).for_each(|(value, step)| *value += primal * step);
            self.rows
                .iter_mut()
                .zip(&changes)
                .for_each(|(row, change)| row.advance(change, [primal, dual]));
            if target == 1.0 && primal.min(dual) > 0.9 {
                centring += 1;
                if is_settled || centring == MOST_CENTRING {
                    break;
                }
            }
        }
        (mu <= LARGEST_USEFUL_MU).then_some(values)
    }

    fn rows(&self) -> impl Iterator<Item = (&Row, &[Term])> + Clone {
        self.rows.iter().scan(0, |start, row| {
            Some((
                row,
                &self.terms
                    [std::mem::replace(start, row.terms_end as usize)..row.terms_end as usize],
            ))
        })
    }

    /// Puts every row far out on the central path, by pretending that each constraint has ample
    /// slack. The method takes long steps from there, and the pretence shrinks with each.
    fn start(&mut self) {
        let is_constraint = |row: &Row| row.loss.least == 0.0;
        let ample = 10.0
            * self
                .rows
                .iter()
                .filter(|row| is_constraint(row))
                .map(|row| row.below)
                .fold(100.0, f64::max);
        let mu = FIRST_DUAL * ample;
        for row in &mut self.rows {
            if is_constraint(row) {
                (row.excess, row.above, row.below) = (ample + row.below, ample + row.above, 0.0);
            }
            let (product, size) = (mu * row.loss.barrier, row.above + row.below);
            let scale = 2.0 * product / (row.loss.most - row.loss.least);
            let lesser = (scale + scale * scale / (size.hypot(scale) + size)) / 2.0;
            (row.above, row.below) = (row.above + lesser, row.below + lesser);
            (row.floor_gap, row.ceiling_gap) = (product / row.above, product / row.below);
        }
    }

    /// The Newton step towards `μ = target`, corrected for the step in `changes`, which it replaces.
    /// Also returns how much of it the unknowns and the duals can take.
    fn direction(
        &self,
        normal: &NormalEquations,
        target: f64,
        changes: &mut [Change],
    ) -> (Vec<f64>, [f64; 2]) {
        let mut step = self.rewards.clone();
        for ((row, terms), change) in self.rows().zip(changes.iter_mut()) {
            // This is what would happen to the row if the unknowns stayed as they are.
            let product = target * row.loss.barrier;
            change.above = (product - change.above * change.dual) / row.floor_gap - row.above;
            change.below = (product + change.below * change.dual) / row.ceiling_gap - row.below;
            change.dual = row.weight_in_step();
            let dual = row.loss.least
                + row.floor_gap
                + change.dual * (change.above - change.below + row.excess);
            terms.iter().for_each(|&(unknown, weight)| step[unknown as usize] += weight * dual);
        }
        let step = normal.solve(step);

        let mut overshoot = [STEP_FRACTION; 2];
        for ((row, terms), change) in self.rows().zip(changes) {
            let moved: f64 =
                terms.iter().map(|&(unknown, weight)| weight * step[unknown as usize]).sum();
            change.dual *= change.above - change.below + row.excess - moved;
            let (floor_share, ceiling_share) =
                (change.dual / row.floor_gap, change.dual / row.ceiling_gap);
            change.above -= row.above * floor_share;
            change.below += row.below * ceiling_share;
            for (most, used) in [
                (0, -change.above / row.above),
                (0, -change.below / row.below),
                (1, -floor_share),
                (1, ceiling_share),
            ] {
                if used > overshoot[most] {
                    overshoot[most] = used;
                }
            }
        }
        (step, overshoot.map(|used| STEP_FRACTION / used))
    }
}

impl Row {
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

    /// The row's share of the duality gap after a step.
    #[inline]
    fn gap_after(&self, change: &Change, lengths: [f64; 2]) -> f64 {
        let mut row = *self;
        row.advance(change, lengths);
        row.above * row.floor_gap + row.below * row.ceiling_gap
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_is_centred_between_its_bounds() {
        let mut program = LinearProgram::default();
        let x = program.add_unknowns(1);
        program.add_row([(x, 1.0)], -1000.0, Loss::below_zero(1e6, 1.0));
        program.add_row([(x, -1.0)], 1010.0, Loss::below_zero(1e6, 1.0));
        assert!((program.solve().unwrap()[0] - 1005.0).abs() < 0.1);
    }

    #[test]
    fn the_centre_does_not_depend_on_where_the_search_starts() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut furthest = 0_f64;
        for _ in 0..200 {
            let bounds: Vec<_> =
                (0..40).map(|_| [2.0 * random.f64() - 1.0, 1.0 + 30.0 * random.f64()]).collect();
            let centre = |origin: f64| {
                let mut program = LinearProgram::default();
                let x = program.add_unknowns(1);
                for &[weight, slack] in &bounds {
                    program.add_row(
                        [(x, weight)],
                        slack + weight * origin,
                        Loss::below_zero(1e6, 1.0),
                    );
                }
                program.solve().unwrap()[0] + origin
            };
            furthest = furthest.max((centre(0.0) - centre(5000.0)).abs());
        }
        assert!(furthest < 0.02, "{furthest}");
    }

    #[test]
    fn the_weaker_of_two_contradicting_rows_gives_way() {
        let mut program = LinearProgram::default();
        let x = program.add_unknowns(1);
        program.add_row([(x, 1.0)], -50.0, Loss::below_zero(1e6, 1.0));
        program.add_row([(x, -1.0)], 20.0, Loss::below_zero(1e3, 1.0));
        assert!((50.0..50.01).contains(&program.solve().unwrap()[0]));
    }
}
