//! Finding clocks that were set during the run, and by how much.
//!
//! A jump shows on its own rank as a step back or a long pause, but only the other ranks can tell
//! its size, or that a pause was one. So each log is cut at its [`Break`]s, the parts are fitted as
//! if they had clocks of their own, and those clocks are compared where they meet.

use super::constraints::Network;
use super::continuous::{Break, History, Jump, SMALLEST_JUMP};
use super::curve::Curve;
use super::evidence::{Evidence, Mispaired};
use super::fit;
use super::graph::Graph;
use super::hosts::ClockMap;
use super::survey::Survey;
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::replay::Trust;

/// Cutting the logs must shrink the worst violation by this factor, and a jump must be this many
/// times what remains, since the parts of clocks that only wander do not quite meet either.
const CLEAR_OF_WANDER: f64 = 10.0;
/// A pause alone is no sign of a jump, so a smaller one there is left to the curves.
const SMALLEST_IN_A_PAUSE: f64 = 1e-3;
/// The most jumps that are looked into. Each takes a search through all the constraints.
const MOST_JUMPS: usize = 1024;

/// Each rank's jumps, if any rank has one. Without them, some constraint is violated by `worst`.
pub fn find(
    survey: &Survey<'_>,
    mispaired: &Mispaired,
    worst: f64,
) -> Result<Option<PerRank<Vec<Jump>>>> {
    let evidence = Evidence::gather(survey, ClockMap::by_part(survey), mispaired)?;
    // A call that need not synchronise, or halves that may be mispaired, could feign any jump.
    let certain: Vec<_> =
        evidence.constraints.iter().filter(|one| one.trust >= Trust::Barrier).collect();
    let setting = survey.setting(&evidence.clocks.spans);
    let lines = fit::straight(&certain, setting);
    let doubt = CLEAR_OF_WANDER * lines.worst_violation(&certain);
    if doubt >= worst {
        return Ok(None);
    }

    let curves = fit::refine(&certain, lines, setting).curves;
    let mut network = Network::new(&certain, &curves);
    network.edges.iter_mut().for_each(|edge| edge.slack = edge.slack.max(0.0));
    let outgoing = network.graph();
    let parts = Parts { curves, incoming: outgoing.reversed(), outgoing };
    let smallest = |gap: &Gap| {
        doubt + if gap.jump.at.step_back > 0.0 { SMALLEST_JUMP } else { SMALLEST_IN_A_PAUSE }
    };
    let mut jumps = PerRank::new(survey.trace, |_| Vec::new());
    (survey.histories.indexed())
        .flat_map(|(rank, history)| parts.gaps(rank, evidence.clocks.of_rank[rank], history))
        .filter(|gap| gap.jump.seconds.abs() > smallest(gap))
        .take(MOST_JUMPS)
        .filter(|gap| gap.jump.seconds.abs() > smallest(gap) + parts.leeway(gap))
        .for_each(|gap| jumps[gap.rank].push(gap.jump));
    Ok(jumps.iter().any(|jumps| !jumps.is_empty()).then_some(jumps))
}

/// The parts of all logs, each on a clock of its own.
struct Parts {
    curves: Vec<Curve>,
    /// From each clock to those that must follow it, the least slack, and the same in reverse.
    outgoing: Graph,
    incoming: Graph,
}

/// Two parts of a rank's log, and the jump that would make their clocks one.
struct Gap {
    rank: RankIndex,
    clocks: [u32; 2],
    jump: Jump,
}

impl Parts {
    /// The gaps of a rank, whose first part has the clock `first`.
    fn gaps(&self, rank: RankIndex, first: u32, history: &History) -> Vec<Gap> {
        let sides = |clock| {
            [&self.outgoing, &self.incoming].map(|graph| !graph.edges_from(clock).is_empty())
        };
        let clocks = first..first + History::PARTS as u32;
        let mut fitted: Vec<_> = clocks.filter(|&clock| sides(clock).contains(&true)).collect();
        // Between the two breaks of a damaged time lies only that record, which is bound on one side.
        if let [_, middle, _] = fitted[..]
            && sides(middle).contains(&false)
        {
            fitted.remove(1);
        }
        let breaks = history.breaks();
        let gap = |pair: &[u32]| {
            let [earlier, later] = *pair else { return None };
            let between = &breaks[(earlier - first) as usize..(later - first) as usize];
            let seconds = self.curves[later as usize].at(between.last()?.after)
                - self.curves[earlier as usize].at(between[0].before);
            // Time that is taken out must come from a pause that has it.
            let has_room = |at: &&Break| at.after - at.before + seconds >= 0.0;
            let at = *between.iter().find(has_room).unwrap_or(&history.longest_pause);
            Some(Gap { rank, clocks: [earlier, later], jump: Jump { at, seconds } })
        };
        fitted.windows(2).filter_map(gap).collect()
    }

    /// By how much a gap could close before some chain of constraints between its parts is tight.
    fn leeway(&self, gap: &Gap) -> f64 {
        let [earlier, later] = gap.clocks;
        let (from, to) = if gap.jump.seconds > 0.0 { (earlier, later) } else { (later, earlier) };
        self.outgoing.distances([from])[to as usize]
    }
}
