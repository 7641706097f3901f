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
mod part;

use crate::context::Context;
use normal::NormalEquations;
use part::Part;

const MOST_ITERATIONS: usize = 120;
/// The rows that one thread takes at a time. They fit its cache.
const ROWS_OF_A_PART: usize = 4096;
/// How far a step goes towards the nearest boundary.
const STEP_FRACTION: f64 = 0.99;
/// If the method ends at a greater `μ` than this, it has failed.
const LARGEST_USEFUL_MU: f64 = 1e3;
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
    parts: Vec<Part>,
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
        if self.parts.last().is_none_or(|part| part.len() == ROWS_OF_A_PART) {
            self.parts.push(Part::default());
        }
        let last = self.parts.len() - 1;
        self.parts[last].add_row(terms, constant, loss);
    }

    /// The values of the unknowns, or `None` if the method does not converge.
    ///
    /// The threads share out the parts. What those give is added up in their order, so that the
    /// rounding does not depend on the threads.
    pub fn solve(mut self, context: &Context) -> Option<Vec<f64>> {
        let mut values = vec![0.0; self.rewards.len()];
        if values.is_empty() {
            return Some(values);
        }
        // Every row starts far out on the central path, by a pretence that each constraint has ample
        // slack. The method takes long steps from there, and the pretence shrinks with each.
        let ample = 10.0 * self.parts.iter().map(Part::worst_violation).fold(100.0, f64::max);
        let cells = context.map(&mut self.parts, |part| part.start(ample, FIRST_DUAL * ample));
        let mut normal = NormalEquations::new(&self.blocks, &cells.concat())?;
        drop(cells);
        let barriers: f64 = self.parts.iter().map(Part::barriers).sum();
        let (mut centring, mut mu, mut lengths) = (0, f64::INFINITY, [0.0; 2]);
        for _ in 0..MOST_ITERATIONS {
            let gaps = context.map(&mut self.parts, |part| part.advance(lengths));
            normal.factor(self.parts.iter().flat_map(Part::products));
            // The predictor shows how far a step straight to the optimum gets, which sets the target.
            mu = gaps.iter().sum::<f64>() / barriers;
            let mut target = 1.0;
            if mu > 4.0 {
                let (_, lengths) = self.direction(&normal, 0.0, context);
                let gaps = context.map(&self.parts, |part| part.gap_after(lengths));
                let predicted = gaps.iter().sum::<f64>() / barriers;
                target = (mu * (predicted / mu).powi(2)).max(1.0);
            }
            let step;
            (step, lengths) = self.direction(&normal, target, context);
            if !step.iter().all(|value| value.is_finite()) {
                break;
            }
            let [primal, dual] = lengths;
            values.iter_mut().zip(step).for_each(|(value, step)| *value += primal * step);
            if target == 1.0 && primal.min(dual) > 0.9 {
                centring += 1;
                if centring == MOST_CENTRING || self.parts.iter().all(Part::is_settled) {
                    break;
                }
            }
        }
        (mu <= LARGEST_USEFUL_MU).then_some(values)
    }

    /// The Newton step towards `μ = target`, corrected for any step that the parts hold, which it
    /// replaces. Also returns how much of it the unknowns and the duals can take.
    fn direction(
        &mut self,
        normal: &NormalEquations,
        target: f64,
        context: &Context,
    ) -> (Vec<f64>, [f64; 2]) {
        let mut forces = self.rewards.clone();
        let shares = context.map(&mut self.parts, |part| part.aim(target));
        shares.iter().flatten().for_each(|&(unknown, force)| forces[unknown as usize] += force);
        let step = normal.solve(forces);
        let overshoots = context.map(&mut self.parts, |part| part.follow(&step));
        let most = |side: usize| overshoots.iter().map(|it| it[side]).fold(STEP_FRACTION, f64::max);
        (step, [0, 1].map(|side| STEP_FRACTION / most(side)))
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
        assert!((program.solve(&Context::default()).unwrap()[0] - 1005.0).abs() < 0.1);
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
                program.solve(&Context::default()).unwrap()[0] + origin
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
        assert!((50.0..50.01).contains(&program.solve(&Context::default()).unwrap()[0]));
    }
}
