//! Choosing a model for the clocks, and deciding which evidence to believe.

mod normal;
mod problem;
mod program;

use foldhash::{HashMap, HashSet};

use super::curve::Curve;
use super::evidence::{Constraint, Evidence, Witness};
use super::walk::Walker;
use crate::replay::Trust;
pub use problem::Solution;
use problem::{Goal, LARGEST_MARGIN, Problem};

/// The numbers of pieces to try when straight clocks do not fit.
const PIECES: [u32; 2] = [32, 256];
/// The fewest events that a piece of an average rank holds.
const EVENTS_IN_A_PIECE: usize = 8;
/// About how many constraints a fit in pieces may have.
const PIECEWISE_BUDGET: usize = 500_000;
/// About how many constraints of collective calls a first try takes, if there are messages too.
const QUICK_BUDGET: usize = 16_000;
/// The fewest calls that it takes.
const QUICK_CALLS: usize = 8;
/// A violation this small may be the solver's.
const TOLERANCE: f64 = 0.1e-6;
/// More drift than a quartz clock has. It is accepted only if the evidence cannot do without.
const UNLIKELY_DRIFT: f64 = 300e-6;

pub struct Fit {
    /// By rank; none for one that no evidence touches.
    pub curves: Vec<Option<Curve>>,
    /// Whether every constraint holds by more than rounding could undo.
    pub satisfies_all: bool,
    /// The witnesses that contradict better ones.
    pub discredited: HashSet<Witness>,
    /// Those of them whose violations mostly remain, and so are no reason to change any clock.
    pub beyond_repair: HashSet<Witness>,
}

/// Straight clocks that satisfy all of the evidence, if any do.
pub fn straight(walker: &Walker<'_>, evidence: &Evidence) -> crate::Result<Option<Fit>> {
    let _task = walker.context.task(crate::Stage::FittingClocks, 1)?;
    let solution = quick(evidence).or_else(|| exact(evidence, Trust::Suspect));
    Ok(solution.map(|solution| judge(evidence, solution, Trust::Suspect)))
}

/// The clocks that satisfy the evidence, or else as much of it as can be.
pub fn closest(evidence: &Evidence) -> Solution {
    exact(evidence, Trust::Suspect).unwrap_or_else(|| tolerant(evidence))
}

/// The seconds by which any straight clocks must violate some constraint of at least this trust.
pub fn shortfall(evidence: &Evidence, least: Trust) -> f64 {
    let problem = Problem::new(evidence, believed(evidence, least));
    let solution = problem.solve(1, Goal::WidestMargin);
    problem.constraints.iter().map(|constraint| -solution.slack(constraint)).fold(0.0, f64::max)
}

/// Fits clocks that cannot be [`straight`]. If that takes pieces, `evidence` is replaced with
/// evidence for them.
pub fn bent(walker: &Walker<'_>, evidence: &mut Evidence) -> crate::Result<Fit> {
    // The best evidence there is cannot be dropped: if it does not fit, the model is at fault.
    let best = evidence
        .constraints
        .iter()
        .map(|constraint| constraint.trust)
        .fold(Trust::Barrier, Trust::max);
    let mut model_holds = exact(evidence, best).is_some();
    if !model_holds || exact(evidence, Trust::Assumed).is_none() {
        let messages = evidence
            .constraints
            .iter()
            .filter(|constraint| evidence.hub_of(constraint).is_none())
            .count();
        let events: u64 = walker.trace.ranks().iter().map(|rank| rank.event_count()).sum();
        let affordable = PIECEWISE_BUDGET / messages.max(evidence.ranks());
        let most = affordable.min(events as usize / evidence.ranks() / EVENTS_IN_A_PIECE);
        let mut counts = PIECES.map(|pieces| pieces.min(most as u32)).to_vec();
        counts.dedup();
        for (attempt, pieces) in counts.into_iter().filter(|&pieces| pieces > 1).enumerate() {
            let finer = Evidence::gather(walker, pieces)?.0;
            // Clocks are not bent sharply for the sake of evidence that may simply be false.
            let is_gentle = |solution: &Solution| solution.largest(Curve::bend) < UNLIKELY_DRIFT;
            let fits_all = exact(&finer, Trust::Assumed)
                .is_some_and(|solution| !model_holds || is_gentle(&solution));
            let fits = fits_all || !model_holds && exact(&finer, best).is_some();
            if fits || !model_holds && attempt == 0 {
                *evidence = finer;
            }
            model_holds |= fits;
            if model_holds {
                break;
            }
        }
    }
    Ok(judge(
        evidence,
        closest(evidence),
        if model_holds { Trust::Barrier } else { Trust::Suspect },
    ))
}

/// Fits to the messages and a few of the collective calls. If the other calls then hold with some
/// of the margin too, they would have changed little.
fn quick(evidence: &Evidence) -> Option<Solution> {
    let of_hubs = evidence
        .constraints
        .iter()
        .filter(|constraint| evidence.hub_of(constraint).is_some())
        .count();
    let widest_stride = (evidence.nodes - evidence.ranks()) / QUICK_CALLS;
    let stride = Some(of_hubs.div_ceil(QUICK_BUDGET).min(widest_stride))
        .filter(|&stride| stride > 1 && of_hubs < evidence.constraints.len())?;
    let is_sampled =
        |constraint: &&Constraint| evidence.hub_of(constraint).is_none_or(|hub| hub % stride == 0);
    let solution = widest(evidence, evidence.constraints.iter().filter(is_sampled).collect())?;
    let holds = |case| {
        slack_of(evidence, case, |point| solution.time(point)) >= 0.1 * solution.margin.max(0.0)
    };
    cases(evidence).all(holds).then_some(solution)
}

/// The clocks that satisfy all constraints of at least this trust by the widest margin, if any do.
fn exact(evidence: &Evidence, least: Trust) -> Option<Solution> {
    widest(evidence, believed(evidence, least))
}

fn believed(evidence: &Evidence, least: Trust) -> Vec<&Constraint> {
    evidence.constraints.iter().filter(|constraint| constraint.trust >= least).collect()
}

fn widest(evidence: &Evidence, constraints: Vec<&Constraint>) -> Option<Solution> {
    let problem = Problem::new(evidence, constraints);
    let solve = |pieces| {
        let mut solution = problem.solve(pieces, Goal::WidestMargin);
        // With nothing to bind the margin, widening it would only move clocks for no reason.
        if solution.margin > LARGEST_MARGIN / 2.0 {
            solution = problem.solve(pieces, Goal::LeastViolation);
        }
        problem
            .constraints
            .iter()
            .all(|constraint| solution.slack(constraint) > -TOLERANCE)
            .then_some(solution)
    };
    let solution = solve(evidence.pieces)?;
    let without_drift = (solution.largest(Curve::slope) > UNLIKELY_DRIFT).then(|| solve(0));
    Some(without_drift.flatten().unwrap_or(solution))
}

/// Finds the clocks that violate the least, and fits again without what they violate.
fn tolerant(evidence: &Evidence) -> Solution {
    let rough = Problem::new(evidence, evidence.constraints.iter().collect())
        .solve(evidence.pieces, Goal::LeastViolation);
    let is_violated = |constraint: &&Constraint| rough.slack(constraint) < 0.0;
    let violated = || evidence.constraints.iter().filter(is_violated);
    let hubs: HashSet<_> =
        violated().filter_map(|constraint| evidence.hub_of(constraint)).collect();
    let suspects: HashSet<_> = violated()
        .filter(|constraint| constraint.trust == Trust::Suspect)
        .map(|constraint| constraint.witness)
        .collect();
    let is_kept = |constraint: &&Constraint| {
        !is_violated(constraint)
            && !suspects.contains(&constraint.witness)
            && evidence.hub_of(constraint).is_none_or(|hub| !hubs.contains(&hub))
    };
    widest(evidence, evidence.constraints.iter().filter(is_kept).collect()).unwrap_or(rough)
}

/// Discredits the witnesses of at most `fallible` trust that `solution` violates.
fn judge(evidence: &Evidence, mut solution: Solution, fallible: Trust) -> Fit {
    let rounding = evidence.spans.iter().flatten().fold(0.0, |most, time| time.abs().max(most))
        * 16.0
        * f64::EPSILON;
    let mut fit = Fit {
        curves: Vec::new(),
        satisfies_all: true,
        discredited: HashSet::default(),
        beyond_repair: HashSet::default(),
    };
    // For each witness, the violations that the fit removes less those that it leaves.
    let mut gains = HashMap::<Witness, i64>::default();
    for case in cases(evidence) {
        let Constraint { witness, trust, .. } = case[0];
        let (before, after) = (
            slack_of(evidence, case, |point| point.1),
            slack_of(evidence, case, |point| solution.time(point)),
        );
        fit.satisfies_all &= after > rounding;
        if after < -TOLERANCE && trust <= fallible {
            fit.discredited.insert(witness);
        }
        if before < 0.0 {
            *gains.entry(witness).or_default() += if after < 0.0 { -1 } else { 1 };
        }
    }
    let stays_violated = |witness: &Witness| {
        matches!(witness, Witness::SuspectLink(..))
            || gains.get(witness).is_none_or(|&gain| gain <= 0)
    };
    fit.beyond_repair = fit.discredited.iter().copied().filter(stays_violated).collect();
    solution.curves.truncate(evidence.ranks());
    Fit { curves: solution.curves, ..fit }
}

/// Each message alone, and the constraints of each collective call together.
fn cases(evidence: &Evidence) -> impl Iterator<Item = &[Constraint]> {
    evidence
        .constraints
        .chunk_by(|a, b| evidence.hub_of(a).is_some_and(|hub| evidence.hub_of(b) == Some(hub)))
}

/// By how much a message, or all the constraints of a collective call, hold among the ranks.
fn slack_of(evidence: &Evidence, case: &[Constraint], time: impl Fn((usize, f64)) -> f64) -> f64 {
    let on_rank = |point: &(usize, f64)| point.0 < evidence.ranks();
    let latest = case
        .iter()
        .map(|constraint| constraint.earlier)
        .filter(on_rank)
        .map(&time)
        .fold(f64::MIN, f64::max);
    case.iter()
        .map(|constraint| constraint.later)
        .filter(on_rank)
        .map(&time)
        .fold(f64::MAX, f64::min)
        - latest
}
