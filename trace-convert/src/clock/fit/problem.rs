//! Stating the fit of all clocks as one linear programme.
//!
//! The unknowns are the values of each node's curve at its knots, in microseconds from a first
//! guess, and the margin. Weak penalties on offset, drift and change of drift settle whatever the
//! evidence leaves open in favour of the recorded clocks.

use std::collections::VecDeque;

use petgraph::graph::DiGraph;

use super::program::{Loss, Program};
use crate::clock::curve::{Curve, Grid};
use crate::clock::evidence::{Constraint, Evidence};
use crate::replay::Trust;

/// Seconds. No margin is sought beyond this.
pub const LARGEST_MARGIN: f64 = 200e-6;

const MICROS: f64 = 1e6;
/// The penalties for a microsecond of offset and of drift. A clock that is hemmed in more tightly
/// than their inverse is centred between its bounds; a freer one stays where it was recorded.
const OFFSET_PENALTY: f64 = 1.0 / 200.0;
const DRIFT_PENALTY: f64 = 1.0 / 50.0;
/// The penalty for each microsecond that a rank stays in a barrier after its hub. Nothing else ties
/// down a rank that always comes last: centred between its bounds, it would seem half as late.
const EXIT_PENALTY: f64 = 1.0 / 15.0;
/// The push of a row that is not meant to centre anything.
const FAINT: f64 = 0.01;
/// The reward for a microsecond of margin, for each constraint. The margin found is within the
/// inverse of this, in microseconds, of the widest.
const MARGIN_REWARD: f64 = 20.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// Maximise the least slack, which is negative if the constraints contradict each other.
    WidestMargin,
    /// Minimise the sum of the violations, weighted by trust.
    LeastViolation,
}

pub struct Solution {
    /// By node; none for one that no constraint touches.
    pub curves: Vec<Option<Curve>>,
    pub margin: f64,
}

impl Solution {
    pub fn time(&self, (node, steady): (usize, f64)) -> f64 {
        steady + self.curves[node].as_ref().map_or(0.0, |curve| curve.at(steady))
    }

    pub fn slack(&self, constraint: &Constraint) -> f64 {
        self.time(constraint.later) - self.time(constraint.earlier)
    }

    pub fn largest(&self, measure: fn(&Curve) -> f64) -> f64 {
        self.curves.iter().flatten().map(|curve| measure(curve).abs()).fold(0.0, f64::max)
    }
}

pub struct Problem<'a> {
    evidence: &'a Evidence,
    pub constraints: Vec<&'a Constraint>,
    nodes: Vec<Node>,
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// A first offset, if any constraint touches the node.
    guess: Option<f64>,
    /// The lowest of the nodes that are connected keeps its clock.
    is_reference: bool,
    /// Nodes of one circle bound each other's clocks from both sides.
    circle: usize,
}

impl<'a> Problem<'a> {
    pub fn new(evidence: &'a Evidence, constraints: Vec<&'a Constraint>) -> Self {
        // For each pair of nodes in a row of constraints, the least slack.
        let links = constraints
            .chunk_by(|a, b| (a.earlier.0, a.later.0) == (b.earlier.0, b.later.0))
            .map(|link| {
                let slack = link
                    .iter()
                    .map(|constraint| constraint.later.1 - constraint.earlier.1)
                    .fold(f64::MAX, f64::min);
                (link[0].earlier.0 as u32, link[0].later.0 as u32, slack)
            });
        let graph = DiGraph::<(), f64>::from_edges(links);
        let mut nodes = vec![Node::default(); evidence.nodes];
        for (circle, members) in petgraph::algo::kosaraju_scc(&graph).into_iter().enumerate() {
            members.into_iter().for_each(|member| nodes[member.index()].circle = circle);
        }
        guess_offsets(&graph, &mut nodes);
        Self { evidence, constraints, nodes }
    }

    /// The exits from calls in which all wait for all, and which they so leave at about one time.
    fn joint_exits(&self) -> impl Iterator<Item = &'a Constraint> {
        let hub_of = |constraint| self.evidence.hub_of(constraint);
        let calls =
            self.constraints.chunk_by(move |a, b| hub_of(a).is_some() && hub_of(a) == hub_of(b));
        calls.flat_map(|call| {
            let (entries, exits) =
                call.split_at(call.partition_point(|row| row.earlier.0 < self.evidence.ranks()));
            if entries.len() > 1 && exits.len() > 1 { exits } else { &[] }.iter().copied()
        })
    }

    /// Gives each rank a curve of this many pieces. With none, it has only an offset.
    pub fn solve(&self, pieces: u32, goal: Goal) -> Solution {
        let grid = |node: usize| {
            self.evidence
                .spans
                .get(node)
                .map_or(Grid::new([0.0; 2], 0), |&span| Grid::new(span, pieces))
        };
        let mut program = Program::default();
        let is_free = |node: &Node| node.guess.is_some() && !node.is_reference;
        // The first unknown of each node.
        let firsts: Vec<_> = self
            .nodes
            .iter()
            .enumerate()
            .map(|(index, node)| is_free(node).then(|| program.add_unknowns(grid(index).knots())))
            .collect();
        let reward = MARGIN_REWARD * self.constraints.len().max(50) as f64;
        let margin = (goal == Goal::WidestMargin).then(|| program.add_unknowns(1));
        if let Some(margin) = margin {
            program.reward(margin, reward);
            program.add_row(
                [(margin, -1.0)],
                LARGEST_MARGIN * MICROS,
                Loss::below_zero(2.0 * reward, 1.0),
            );
        }

        let terms = |(node, time): (usize, f64), sign: f64| {
            let (piece, along) = grid(node).locate(time);
            let weights = [(0, 1.0 - along), (1, along)].into_iter().take(grid(node).knots());
            firsts[node].into_iter().flat_map(move |first| {
                weights.clone().map(move |(knot, weight)| (first + piece + knot, sign * weight))
            })
        };
        for constraint in &self.constraints {
            let (earlier, later) =
                (self.nodes[constraint.earlier.0], self.nodes[constraint.later.0]);
            let slack = (constraint.later.1 - constraint.earlier.1)
                + (later.guess.unwrap_or(0.0) - earlier.guess.unwrap_or(0.0));
            let is_two_way = earlier.circle == later.circle;
            // A hub stands halfway, so that a collective call gets the margin once.
            let share = if self.evidence.hub_of(constraint).is_some() { 0.5 } else { 1.0 };
            let margin_term = margin.filter(|_| is_two_way).map(|margin| (margin, -share));
            let penalty = if margin.is_some() { 4.0 * reward } else { penalty(constraint.trust) };
            let row = terms(constraint.later, 1.0)
                .chain(terms(constraint.earlier, -1.0))
                .chain(margin_term);
            program.add_row(
                row,
                slack * MICROS,
                Loss::below_zero(penalty, if is_two_way { 1.0 } else { FAINT }),
            );
        }
        for exit in self.joint_exits().filter(|_| pieces <= 1) {
            for (unknown, weight) in terms(exit.later, -1.0).chain(terms(exit.earlier, 1.0)) {
                program.reward(unknown, EXIT_PENALTY * weight);
            }
        }
        for (index, node) in self.nodes.iter().enumerate().take(self.evidence.ranks()) {
            if let Some((first, guess)) = firsts[index].zip(node.guess) {
                add_penalties(&mut program, first, pieces, guess);
            }
        }

        let values = program.solve();
        let curve = |(index, node): (usize, &Node)| {
            let guess = node.guess?;
            let value = |knot| {
                guess + firsts[index].map_or(0.0, |first| values[first as usize + knot] / MICROS)
            };
            Some(Curve::new(grid(index), (0..grid(index).knots()).map(value).collect()))
        };
        Solution {
            curves: self.nodes.iter().enumerate().map(curve).collect(),
            margin: margin.map_or(0.0, |margin| values[margin as usize] / MICROS),
        }
    }
}

/// The cost of violating a constraint by a microsecond.
fn penalty(trust: Trust) -> f64 {
    match trust {
        Trust::Suspect => 1e1,
        Trust::Assumed => 1e3,
        Trust::Barrier => 1e5,
        Trust::Message => 1e7,
    }
}

fn add_penalties(program: &mut Program, first: u32, pieces: u32, guess: f64) {
    let (last, either_way) = (first + pieces, |penalty| Loss::either_way(penalty, FAINT));
    program.add_row([(first + pieces / 2, 1.0)], guess * MICROS, either_way(OFFSET_PENALTY));
    if pieces > 0 {
        program.add_row([(first, -1.0), (last, 1.0)], 0.0, either_way(DRIFT_PENALTY));
    }
    for knot in first + 1..last {
        program.add_row(
            [(knot - 1, 1.0), (knot, -2.0), (knot + 1, 1.0)],
            0.0,
            either_way(DRIFT_PENALTY),
        );
    }
}

/// Gives each node, outwards from a reference, the smallest offset that suits the nodes before it.
/// The programme then deals in small numbers even if clocks are hours apart.
fn guess_offsets(graph: &DiGraph<(), f64>, nodes: &mut [Node]) {
    use petgraph::visit::EdgeRef;
    use petgraph::{Incoming, Outgoing};

    let mut is_queued = vec![false; nodes.len()];
    for reference in graph.node_indices() {
        if is_queued[reference.index()] || graph.neighbors_undirected(reference).next().is_none() {
            continue;
        }
        nodes[reference.index()].is_reference = true;
        is_queued[reference.index()] = true;
        let mut queue = VecDeque::from([reference]);
        while let Some(node) = queue.pop_front() {
            let floors = graph
                .edges_directed(node, Incoming)
                .filter_map(|edge| Some(nodes[edge.source().index()].guess? - edge.weight()));
            let ceilings = graph
                .edges_directed(node, Outgoing)
                .filter_map(|edge| Some(nodes[edge.target().index()].guess? + edge.weight()));
            let (floor, ceiling) =
                (floors.fold(f64::MIN, f64::max), ceilings.fold(f64::MAX, f64::min));
            nodes[node.index()].guess = Some(if floor <= ceiling {
                0_f64.clamp(floor, ceiling)
            } else {
                floor.midpoint(ceiling)
            });
            queue.extend(
                graph
                    .neighbors_undirected(node)
                    .filter(|next| !std::mem::replace(&mut is_queued[next.index()], true)),
            );
        }
    }
}
