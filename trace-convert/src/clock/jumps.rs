//! Finding clocks that were set during the run, and by how much.
//!
//! A jump shows on its own rank as a step back or a long pause, but only the other ranks can tell
//! its size, or that a pause was one. So each log is cut at its [`Break`]s, the parts are fitted as
//! if they were ranks of their own, and their clocks are compared where they meet.

use std::collections::BTreeMap;

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::{Incoming, Outgoing};

use super::curve::Curve;
use super::evidence::Evidence;
use super::fit::{self, Solution};
use super::steady::{Break, Course, Jump, SMALLEST_JUMP};
use super::walk::Walker;
use crate::replay::Trust;

/// Cutting the logs must shrink the worst violation by this factor, and a jump must be this many
/// times what remains, since the parts of clocks that only wander do not quite meet either.
const CLEAR_OF_WANDER: f64 = 10.0;
/// A pause alone is no sign of a jump, so a smaller one there is left to clocks that bend.
const SMALLEST_IN_A_PAUSE: f64 = 1e-3;
/// The most jumps that are looked into. Each takes a search through all the evidence.
const MOST_JUMPS: usize = 1024;

/// Each rank's jumps, if any rank has one. Straight clocks do not fit the evidence of `whole` logs.
pub fn find(walker: &Walker<'_>, whole: &Evidence) -> Option<Vec<Vec<Jump>>> {
    // Halves that may be mispaired could feign any jump.
    let least = Trust::Assumed;
    let uncut = Some(fit::shortfall(whole, least))
        .filter(|&seconds| seconds > SMALLEST_JUMP / CLEAR_OF_WANDER)?;
    let mut evidence = Evidence::gather_parts(walker).ok()?;
    evidence.constraints.retain(|constraint| constraint.trust >= least);
    let doubt = CLEAR_OF_WANDER * fit::shortfall(&evidence, least);
    if doubt >= uncut {
        return None;
    }

    let parts = Parts::fit(&evidence);
    let courses = &walker.courses;
    let smallest = |gap: &Gap| {
        doubt + if gap.jump.at.step_back > 0.0 { SMALLEST_JUMP } else { SMALLEST_IN_A_PAUSE }
    };
    let mut jumps = vec![Vec::new(); courses.len()];
    (courses.iter().enumerate())
        .flat_map(|(rank, course)| parts.gaps(rank, course))
        .filter(|gap| gap.jump.seconds.abs() > smallest(gap))
        .take(MOST_JUMPS)
        .filter(|gap| gap.jump.seconds.abs() > smallest(gap) + parts.leeway(gap))
        .for_each(|gap| jumps[gap.rank].push(gap.jump));
    jumps.iter().any(|jumps| !jumps.is_empty()).then_some(jumps)
}

/// The parts of all logs, each on a straight clock.
struct Parts {
    solution: Solution,
    /// From each node to those that must follow it, the least slack.
    slacks: DiGraph<(), f64>,
}

/// Two parts of a rank's log, and the jump that would make their clocks one.
struct Gap {
    rank: usize,
    nodes: [usize; 2],
    jump: Jump,
}

impl Parts {
    fn fit(evidence: &Evidence) -> Self {
        let solution = fit::closest(evidence);
        let mut least = BTreeMap::new();
        for constraint in &evidence.constraints {
            let link = (constraint.earlier.0 as u32, constraint.later.0 as u32);
            let slack = least.entry(link).or_insert(f64::INFINITY);
            *slack = solution.slack(constraint).clamp(0.0, *slack);
        }
        let slacks =
            DiGraph::from_edges(least.into_iter().map(|((from, to), slack)| (from, to, slack)));
        Self { solution, slacks }
    }

    fn gaps(&self, rank: usize, course: &Course) -> Vec<Gap> {
        let (first, breaks) = (Course::PARTS * rank, course.breaks());
        let mut fitted: Vec<_> = (0..Course::PARTS)
            .filter_map(|part| Some((part, self.solution.curves[first + part].as_ref()?)))
            .collect();
        // Between the two breaks of a damaged time lies only that record, which is bound on one side.
        if let [_, (middle, _), _] = fitted[..]
            && !self.is_bound_both_ways(first + middle)
        {
            fitted.remove(1);
        }
        let gap = |pair: &[(usize, &Curve)]| {
            let [(earlier, before), (later, after)] = *pair else { return None };
            let between = &breaks[earlier..later];
            let seconds = after.at(between.last()?.after) - before.at(between[0].before);
            // Time that is taken out must come from a pause that has it.
            let has_room = |at: &&Break| at.after - at.before + seconds >= 0.0;
            let at = *between.iter().find(has_room).unwrap_or(&course.longest_pause);
            Some(Gap { rank, nodes: [first + earlier, first + later], jump: Jump { at, seconds } })
        };
        fitted.windows(2).filter_map(gap).collect()
    }

    fn is_bound_both_ways(&self, node: usize) -> bool {
        let has_edge = |way| self.slacks.edges_directed(NodeIndex::new(node), way).next().is_some();
        has_edge(Incoming) && has_edge(Outgoing)
    }

    /// By how much a gap could close before some chain of evidence between its parts is taut.
    fn leeway(&self, gap: &Gap) -> f64 {
        let [earlier, later] = gap.nodes.map(NodeIndex::new);
        let (from, to) = if gap.jump.seconds > 0.0 { (earlier, later) } else { (later, earlier) };
        let chains = petgraph::algo::dijkstra(&self.slacks, from, Some(to), |edge| *edge.weight());
        chains.get(&to).copied().unwrap_or(f64::INFINITY)
    }
}
