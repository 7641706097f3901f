//! What clock repair found and did, for people and for JSON.

use serde::Serialize;
use trace_format::Trace;

use super::correction::Correction;
use super::evidence::Constraint;
use super::{Mode, Study, bounds};

/// What clock repair found and did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// What was asked for.
    pub mode: Mode,
    /// Whether any time was changed.
    pub repaired: bool,
    /// The rank whose clock the others are set by, if any two ranks communicate.
    pub reference_rank: Option<u32>,
    /// Messages received before they were sent.
    pub backward_before: u64,
    /// Those that still are.
    pub backward_after: u64,
    /// Collective calls that were not used, since they contradict better evidence.
    pub dropped_collectives: u64,
    /// Each rank's clock.
    pub ranks: Vec<RankSummary>,
}

/// One rank's recorded clock against the reference rank's.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RankSummary {
    /// The world rank.
    pub rank: u32,
    /// How far it was ahead at its first record.
    pub offset_s: f64,
    /// How much faster it ran, on average.
    pub drift_ppm: f64,
    /// How wrong its times may still be, if the trace bounds that.
    pub uncertainty_s: Option<f64>,
    /// The most that any of its times was moved beyond that offset and drift.
    pub largest_adjustment_s: f64,
}

impl Summary {
    pub(super) fn new(trace: &Trace, mode: Mode, study: &Study) -> Self {
        let Study { evidence, corrections, before, after, .. } = study;
        let repaired = !corrections.is_empty();
        let believed = || {
            evidence
                .constraints
                .iter()
                .filter(|constraint| !study.discredited.contains(&constraint.witness))
        };
        let reference =
            believed().map(|constraint| constraint.earlier.0.min(constraint.later.0)).min();
        let bounds = reference
            .map(|reference| bounds::uncertainties(evidence, slacks(study, believed()), reference));

        let unchanged = Correction::default();
        let rank = |(position, rank): (usize, &trace_format::Rank)| {
            let correction = corrections.get(position).unwrap_or(&unchanged);
            // The bounds are those of the fitted clock, which lifts and kept shifts depart from.
            let departure =
                if repaired { correction.largest_lift() } else { study.steps[position] };
            let bound = if reference == Some(position) {
                Some(0.0)
            } else {
                bounds.as_ref().and_then(|all| all[position])
            };
            RankSummary {
                rank: rank.number(),
                offset_s: correction.offset(),
                drift_ppm: correction.drift() * 1e6,
                uncertainty_s: bound.map(|bound| bound + departure),
                largest_adjustment_s: correction.largest_adjustment(),
            }
        };
        Self {
            mode,
            repaired,
            reference_rank: reference.map(|position| trace.ranks()[position].number()),
            backward_before: before.backward,
            backward_after: after.backward,
            dropped_collectives: if mode == Mode::Auto { after.dropped_collectives() } else { 0 },
            ranks: trace.ranks().iter().enumerate().map(rank).collect(),
        }
    }
}

/// Each constraint with by how much it holds on the fitted clocks. A hub is put at its first exit.
fn slacks<'a>(
    study: &'a Study,
    constraints: impl Iterator<Item = &'a Constraint> + Clone,
) -> impl Iterator<Item = (&'a Constraint, f64)> {
    let ranks = study.evidence.ranks();
    let fitted = |(node, steady): (usize, f64)| {
        steady
            + study
                .corrections
                .get(node)
                .and_then(|correction| correction.curve.as_ref())
                .map_or(0.0, |curve| curve.at(steady))
    };
    let mut hubs = vec![f64::MAX; study.evidence.nodes - ranks];
    for exit in constraints.clone().filter(|constraint| constraint.earlier.0 >= ranks) {
        hubs[exit.earlier.0 - ranks] = hubs[exit.earlier.0 - ranks].min(fitted(exit.later));
    }
    let time = move |point: (usize, f64)| {
        point.0.checked_sub(ranks).map_or_else(|| fitted(point), |hub| hubs[hub])
    };
    constraints.map(move |constraint| {
        (constraint, (time(constraint.later) - time(constraint.earlier)).max(0.0))
    })
}
