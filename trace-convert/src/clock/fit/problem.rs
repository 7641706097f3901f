//! The fit of all clocks as one linear programme.
//!
//! The unknowns are the microseconds by which each knot of each curve moves from a first guess,
//! and a margin by which all constraints should hold. The programme pays for violations and earns
//! for the margin. It also pays for every change of a clock's rate (L1 trend filtering; Kim, Koh,
//! Boyd and Gorinevsky, 2009), and a little for every departure from the expected clock.

use std::collections::VecDeque;

use super::{Seam, Setting};
use crate::clock::constraints::{self, Constraint, Network, Reading};
use crate::clock::curve::{Curve, Grid, largest};
use crate::clock::graph::Graph;
use crate::clock::solver::{LinearProgram, Loss, Term};
use crate::replay::Trust;

const MICROS: f64 = 1e6;
/// The least and the most microseconds that count as the scale of a clock's error. A clock whose
/// bounds are closer than its scale is centred between them. A freer one moves no more than it must.
const SCALES: [f64; 2] = [2.0, 200.0];
/// The drift that a clock is expected to have, from which the scale of its drift follows.
const USUAL_DRIFT: f64 = 20e-6;
/// The cost of each microsecond that a clock stays in a collective call after the first has left.
/// Nothing else ties down a clock that always comes last: centred, it would seem half as late.
const EXIT_COST: f64 = 1.0 / 3.0;
/// In a robust fit, that cost as a share of a violation's.
const EXIT_SHARE: f64 = 0.2;
/// The barrier of a row that is not meant to centre anything.
const FAINT: f64 = 0.01;
/// In a strict fit, the margin found is within the inverse of this, in microseconds, of the widest.
const MARGIN_PRECISION: f64 = 20.0;
/// In a robust fit, the cost of a microsecond by which a message falls short of the margin.
const VIOLATION_COST: f64 = 100.0;
/// In a robust fit, the share of the constraints that may fall short of the margin.
const SHORT_SHARE: f64 = 0.03;
/// The cost of a second difference of a curve, as a share of violating all constraints of a piece.
const BEND_COST: f64 = 0.08;
/// The same where messages go one way, and a rate must also serve for long stretches without a bound.
const ONE_WAY_BEND_COST: f64 = 0.4;

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// Maximise the least slack, which is negative if the constraints contradict each other.
    Strict,
    /// Minimise the sum of the violations, so that a few constraints can be outliers.
    Robust,
    /// The same, but every link has the same weight. A channel with many wrong pairs then cannot
    /// outvote a few collective calls.
    RobustByLink,
}

/// The kind of curves to fit.
#[derive(Clone, Copy)]
pub struct Model<'a> {
    pub pieces: u32,
    pub goal: Goal,
    /// The most by which any piece may be steeper than its first guess is on average.
    pub slope_limit: f64,
    pub seams: &'a [Seam],
}

impl Model<'_> {
    pub fn straight(goal: Goal, slope_limit: f64) -> Self {
        Self { pieces: 1, goal, slope_limit, seams: &[] }
    }
}

pub struct Solution {
    pub curves: Vec<Curve>,
    /// The seconds of slack that the constraints have, outliers aside.
    pub margin: f64,
}

/// Gives each clock, outwards from a reference, the offset nearest to the `expected` that suits the
/// clocks before it. The programme then deals in small numbers, even if the clocks are hours apart.
pub fn first_guess(constraints: &[Constraint<'_>], expected: &[Curve]) -> Vec<Curve> {
    let outgoing = Network::new(constraints, expected).graph();
    let incoming = outgoing.reversed();
    let mut offsets: Vec<Option<f64>> = vec![None; outgoing.nodes()];
    for (node, _) in breadth_first(&outgoing, &incoming) {
        let known = |&(other, slack): &(u32, f64)| Some((offsets[other as usize]?, slack));
        let floors = incoming.edges_from(node).iter().filter_map(known);
        let floor = floors.map(|(offset, slack)| offset - slack).fold(f64::MIN, f64::max);
        let ceilings = outgoing.edges_from(node).iter().filter_map(known);
        let ceiling = ceilings.map(|(offset, slack)| offset + slack).fold(f64::MAX, f64::min);
        offsets[node as usize] = Some(if floor <= ceiling {
            0_f64.clamp(floor, ceiling)
        } else {
            floor.midpoint(ceiling)
        });
    }
    expected.iter().zip(offsets).map(|(curve, by)| curve.raised(by.unwrap_or(0.0))).collect()
}

/// All nodes, outwards from the lowest of each connected group, with whether each is that lowest.
fn breadth_first(outgoing: &Graph, incoming: &Graph) -> Vec<(u32, bool)> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; outgoing.nodes()]);
    let mut is_new = |node: &u32| !std::mem::replace(&mut is_seen[*node as usize], true);
    for lowest in 0..outgoing.nodes() as u32 {
        let mut queue = VecDeque::from_iter(Some(lowest).filter(&mut is_new));
        while let Some(node) = queue.pop_front() {
            order.push((node, node == lowest));
            let edges = outgoing.edges_from(node).iter().chain(incoming.edges_from(node));
            queue.extend(edges.map(|edge| edge.0).filter(&mut is_new));
        }
    }
    order
}

/// The curves that fit best, or `None` if the solver does not converge. The lowest clock of each
/// connected group keeps its `guess`.
pub fn solve(
    constraints: &[Constraint<'_>],
    setting: Setting<'_>,
    guess: &[Curve],
    model: Model<'_>,
) -> Option<Solution> {
    let (Setting { spans, tick, context, .. }, expected) = (setting, setting.expected());
    let network = Network::new(constraints, guess);
    let graph = network.graph();
    let grids: Vec<_> = spans.iter().map(|&span| Grid::new(span, model.pieces)).collect();
    let mut program = LinearProgram::default();
    let mut firsts = vec![None; network.nodes];
    for (node, _) in breadth_first(&graph, &graph.reversed()).into_iter().filter(|node| !node.1) {
        let knots = if (node as usize) < grids.len() { model.pieces + 1 } else { 1 };
        firsts[node as usize] = Some(program.add_unknowns(knots as usize));
    }
    let margin = program.add_unknowns(1);
    let mut problem = Problem {
        program,
        model,
        tick,
        bend_cost: if setting.is_one_way { ONE_WAY_BEND_COST } else { BEND_COST },
        grids: &grids,
        firsts: &firsts,
        margin,
    };

    let scale = scale_of(largest(guess.iter().zip(&expected).map(|(a, b)| a.distance(b))));
    // If few edges can be tight, a reward for all of them would pay curves to wind around those few.
    let are_few = setting.awaited.is_some() && model.pieces > 1;
    let cost = problem.reward_margin(
        if are_few { model.seams.len() } else { network.edges.len() },
        if setting.is_one_way { SCALES[0] } else { scale },
    );
    let components = graph.components();
    let degrees = problem.add_edges(&network, &components, &costs(constraints, model.goal, cost));
    for (clock, (guess, expected)) in guess.iter().zip(&expected).enumerate() {
        problem.add_priors(clock, [guess, expected], degrees[clock], cost);
    }
    for seam in model.seams {
        let row = problem.terms(seam.ends[1], 1.0).chain(problem.terms(seam.ends[0], -1.0));
        // In a strict fit, no seam may be worth as much as the margin of the edge beside it.
        let cost = if model.goal == Goal::Strict { MARGIN_PRECISION } else { cost };
        let loss = Loss::either_way(seam.cost * cost, FAINT);
        problem.program.add_row(row, seam.step(guess) * MICROS, loss);
    }

    drop((network, graph));
    let values = problem.program.solve(context)?;
    let curve = |((grid, guess), first): ((&Grid, &Curve), &Option<u32>)| {
        let moved = |knot: usize| first.map_or(0.0, |first| values[first as usize + knot] / MICROS);
        Curve::new(
            *grid,
            grid.knots().enumerate().map(|(knot, at)| guess.at(at) + moved(knot)).collect(),
        )
    };
    let curves = grids.iter().zip(guess).zip(&firsts).map(curve).collect();
    Some(Solution { curves, margin: values[margin as usize] / MICROS - tick })
}

struct Problem<'a> {
    program: LinearProgram,
    model: Model<'a>,
    /// The resolution of the clocks in seconds. A constraint may seem violated by so much.
    tick: f64,
    bend_cost: f64,
    grids: &'a [Grid],
    /// The first unknown of each node that may move.
    firsts: &'a [Option<u32>],
    margin: u32,
}

impl Problem<'_> {
    /// Asks for a margin of up to `most` microseconds. Returns the cost of a violation to go with it.
    fn reward_margin(&mut self, edges: usize, most: f64) -> f64 {
        let is_strict = self.model.goal == Goal::Strict;
        let edges = edges as f64;
        let reward = if is_strict {
            MARGIN_PRECISION * edges.max(50.0)
        } else {
            SHORT_SHARE * edges * VIOLATION_COST
        };
        let limit = Loss::below_zero(2.0 * reward + VIOLATION_COST * edges, 1.0);
        self.program.reward(self.margin, reward);
        self.program.add_row([(self.margin, -1.0)], most + self.tick * MICROS, limit);
        if is_strict {
            return 4.0 * reward;
        }
        self.program.add_row([(self.margin, 1.0)], 0.0, limit);
        VIOLATION_COST
    }

    /// The unknowns that move a reading, with their weights times `sign`.
    fn terms(&self, reading: Reading, sign: f64) -> impl Iterator<Item = Term> + Clone + use<> {
        let grid = self.grids.get(reading.clock as usize);
        let (piece, along) = grid.map_or((0, 0.0), |grid| grid.locate(reading.time));
        let first = self.firsts[reading.clock as usize].map(|first| first + piece);
        let next = first.filter(|_| grid.is_some()).map(|first| (first + 1, sign * along));
        first.map(|first| (first, sign * (1.0 - along))).into_iter().chain(next)
    }

    /// Adds a row for each edge, and returns how many edges each node has.
    fn add_edges(&mut self, network: &Network, components: &[u32], costs: &[f64]) -> Vec<f64> {
        let grids = self.grids;
        let mut degrees = vec![0.0; network.nodes];
        for edge in &network.edges {
            let (from, to) = (edge.from.clock as usize, edge.to.clock as usize);
            degrees[from] += 1.0;
            degrees[to] += 1.0;
            let row = self.terms(edge.to, 1.0).chain(self.terms(edge.from, -1.0));
            let cost = costs[edge.constraint];
            if from >= grids.len() {
                let exit_cost =
                    if self.model.goal == Goal::Strict { EXIT_COST } else { EXIT_SHARE * cost };
                row.clone().for_each(|(unknown, by)| self.program.reward(unknown, -exit_cost * by));
            }
            // A collective call takes two edges from one clock to another, which share the margin.
            let share = if from.max(to) >= grids.len() { 0.5 } else { 1.0 };
            let slack = (edge.slack + share * self.tick) * MICROS;
            // Between clocks that are bounded from one side only, there is no centre to look for.
            if components[from] == components[to] {
                let row = row.chain([(self.margin, -share)]);
                self.program.add_row(row, slack, Loss::below_zero(cost, 1.0));
            } else {
                self.program.add_row(row, edge.slack * MICROS, Loss::below_zero(cost, FAINT));
            }
        }
        degrees
    }

    /// Adds the rows that keep a clock with `degree` edges smooth, plausible and near the expected.
    fn add_priors(&mut self, clock: usize, curves: [&Curve; 2], degree: f64, violation_cost: f64) {
        let [guess, expected] = curves;
        let Some(first) = self.firsts[clock] else { return };
        let (Model { pieces, slope_limit, .. }, grid) = (self.model, self.grids[clock]);
        let values: Vec<_> =
            grid.knots().map(|at| (guess.at(at) - expected.at(at)) * MICROS).collect();
        let mut add = |weights: &[(u32, f64)], constant: f64, loss| {
            let guessed: f64 = weights.iter().map(|&(knot, by)| by * values[knot as usize]).sum();
            let terms = weights.iter().map(|&(knot, by)| (first + knot, by));
            self.program.add_row(terms, guessed + constant, loss);
        };

        let offset_cost = degree / scale_of(guess.distance(expected));
        let stride = pieces.div_ceil(8);
        for knot in (0..pieces).step_by(stride as usize) {
            let cost = offset_cost * f64::from(stride) / f64::from(pieces);
            add(&[(knot, 0.5), (knot + 1, 0.5)], 0.0, Loss::either_way(cost, FAINT));
        }
        let drift_cost = degree / scale_of(USUAL_DRIFT * grid.spacing() * f64::from(pieces));
        add(&[(0, -1.0), (pieces, 1.0)], 0.0, Loss::either_way(drift_cost / 4.0, FAINT));

        let most = (guess.slope().abs() + slope_limit) * grid.spacing() * MICROS;
        let limit = Loss::below_zero(violation_cost * degree, FAINT);
        for knot in 0..pieces {
            add(&[(knot, -1.0), (knot + 1, 1.0)], most, limit);
            add(&[(knot, 1.0), (knot + 1, -1.0)], most, limit);
        }
        let bend_cost = self.bend_cost * violation_cost * (degree / f64::from(pieces)).max(4.0);
        for knot in 1..pieces {
            let second_difference = [(knot - 1, 1.0), (knot, -2.0), (knot + 1, 1.0)];
            add(&second_difference, 0.0, Loss::either_way(bend_cost, FAINT));
        }
    }
}

/// The scale in microseconds of an error of about so many seconds.
fn scale_of(seconds: f64) -> f64 {
    (seconds * MICROS).clamp(SCALES[0], SCALES[1])
}

/// The cost of violating each constraint by a microsecond, given the `usual` one.
fn costs(list: &[Constraint<'_>], goal: Goal, usual: f64) -> Vec<f64> {
    let mean_length = list.len() as f64 / constraints::links(list).count() as f64;
    let of_link = |link: &[Constraint<'_>]| {
        let belief = match link[0].trust {
            Trust::Suspect => 0.1,
            Trust::Assumed => 0.5,
            Trust::Barrier | Trust::Message => 1.0,
        };
        let weight = match goal {
            Goal::Strict => 1.0,
            Goal::Robust => belief,
            Goal::RobustByLink => belief * mean_length / link.len() as f64,
        };
        std::iter::repeat_n(usual * weight, link.len())
    };
    constraints::links(list).flat_map(of_link).collect()
}
