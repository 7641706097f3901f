//! What clock repair found and did, for people and for JSON.

use serde::Serialize;
use trace_format::{Trace, Warnings};

use super::Mode;
use super::curve::{Curve, largest};
use super::fit::Shape;
use super::repair::Repair;
use super::uncertainty::{Uncertainties, Uncertainty};
use crate::context::Context;
use crate::rank_index::RankIndex;
use crate::text::{counted, duration};

/// What is said of clocks that nobody asked to repair.
pub const NOT_ASKED: &str = "left as recorded";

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
    /// What was done and why, in words.
    pub description: String,
    /// The most seconds by which any time was moved.
    pub largest_move_s: f64,
    #[serde(skip)]
    uncertainties: Uncertainties,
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
    pub(super) fn new(trace: &Trace, mode: Mode, repair: &Repair, context: &Context) -> Self {
        let uncertainties = Uncertainties::new(trace, repair, mode, context);
        let rank = |rank: RankIndex| {
            let curve = curve_of(repair, rank);
            RankSummary {
                rank: rank.rank(trace).number(),
                offset_s: curve.map_or(0.0, offset),
                drift_ppm: curve.map_or(0.0, drift) * 1e6,
                uncertainty_s: uncertainties.of(rank),
                largest_adjustment_s: curve
                    .map_or(0.0, Curve::largest_departure)
                    .max(local_move(repair, rank)),
            }
        };
        let dropped = repair.after.violated_collectives() + ambiguous_collectives(trace, repair);
        Self {
            mode,
            repaired: repair.changes_times(),
            reference_rank: uncertainties.reference().map(|rank| rank.rank(trace).number()),
            backward_before: repair.evidence.violations.backward,
            backward_after: repair.after.backward,
            dropped_collectives: if mode == Mode::Auto { dropped } else { 0 },
            ranks: RankIndex::all(trace).map(rank).collect(),
            description: if mode == Mode::Auto { describe(repair) } else { NOT_ASKED.to_owned() },
            largest_move_s: largest_move(repair),
            uncertainties,
        }
    }

    /// The uncertainty between the times at which two ranks communicate. It takes constant time.
    pub(crate) fn uncertainty_between(&self, one: RankIndex, other: RankIndex) -> Uncertainty {
        self.uncertainties.between(one, other)
    }
}

/// What was done to the clocks and why, in one line.
pub fn describe(repair: &Repair) -> String {
    let (Repair { after, fit, .. }, before) = (repair, &repair.evidence.violations);
    let mut reasons = Vec::new();
    if before.backward > 0 {
        reasons.push(counted(before.backward, "backward message"));
    }
    if before.violated_collectives() > 0 {
        reasons.push(counted(before.violated_collectives(), "collective call") + " out of order");
    }
    if !repair.changes_times() {
        let reasons = reasons.join(" and ");
        return if !repair.foreign.is_empty() {
            "left as recorded, since the logs seem to be of different runs".to_owned()
        } else if !repair.is_explained {
            format!("left as recorded, since no plausible clocks explain {reasons}")
        } else if !reasons.is_empty() {
            format!("left as recorded, since no repair would remove {reasons}")
        } else if repair.evidence.is_involved.contains(&true) {
            "no repair needed".to_owned()
        } else {
            "left as recorded, since nothing in the trace relates one to another".to_owned()
        };
    }

    if reasons.is_empty() {
        let reason =
            if before.is_any() { "pings out of order" } else { "times that run backwards" };
        reasons.push(reason.to_owned());
    }
    let most = |of: fn(&Curve) -> f64| largest(fit.curves.iter().map(of));
    let action = match fit.shape {
        Shape::Recorded => "kept the clocks and mended single records".to_owned(),
        shape => format!(
            "repaired offsets up to {} and {} up to {:.1} ppm",
            duration(most(offset)),
            if shape == Shape::Straight { "drift" } else { "changing drift" },
            most(drift) * 1e6,
        ),
    };
    format!(
        "{action}, for {}; {} now, and no time moved by more than {}",
        reasons.join(" and "),
        counted(after.backward, "backward message"),
        duration(largest_move(repair)),
    )
}

/// What the repair had to guess, and what remains wrong.
pub fn warnings(trace: &Trace, repair: &Repair) -> Warnings {
    let mut warnings = Warnings::default();
    repair.after.warn(trace, &mut warnings);
    warnings.warn_many(
        "ambiguous_collectives",
        "collective calls that may be an intercommunicator's, dropped from clock repair",
        ambiguous_collectives(trace, repair),
        || "any on a communicator after it became the side of one".to_owned(),
    );
    warnings.warn_many(
        "early_receives",
        "receives stamped before they completed, which say nothing of the clocks",
        repair.evidence.early_receives,
        || "their messages may seem backward, and their waits are not known".to_owned(),
    );
    for rank in repair.foreign.iter().map(|rank| rank.rank(trace)) {
        let what = "logs that no clock fits to the others, and that seem to be of another run";
        warnings.warn("foreign_logs", what, || format!("{rank} in {}", rank.path().display()));
    }
    for (rank, correction) in repair.corrections.indexed() {
        let number = rank.rank(trace).number();
        for jump in &correction.jumps {
            warnings.warn("clock_jumps", "jumps of a clock, taken out", || {
                format!("rank {number} at {:.6} s, by {}", jump.at.before, duration(jump.size()))
            });
        }
        let delay = repair.largest_delays[rank];
        if repair.is_explained && delay > repair.fit.tolerance + super::continuous::SMALLEST_JUMP {
            warnings.warn(
                "delayed_records",
                "ranks with a stray record, delayed to put it in order",
                || format!("rank {number}, by {}", duration(delay)),
            );
        }
    }
    if !repair.is_explained {
        let violations = repair.unexplained;
        warnings.warn_many(
            "implausible_clocks",
            "messages and collective calls out of order that no plausible clocks explain",
            violations,
            || match repair.changes_times() {
                true => format!(
                    "records were delayed by up to {}, and the uncertainty is unknown",
                    duration(largest(repair.largest_delays.iter().copied()))
                ),
                false => "the times are left as recorded".to_owned(),
            },
        );
    }
    if !repair.fit.has_converged {
        warnings.warn("clock_fit_failed", "fits of the clocks that did not converge", || {
            "a rough estimate stands in, so times may be further off than usual".to_owned()
        });
    }
    warnings
}

/// The calls that a repair could not use. They do not matter if there was none.
fn ambiguous_collectives(trace: &Trace, repair: &Repair) -> u64 {
    if repair.changes_times() { repair.inventory.ambiguous_calls(trace) } else { 0 }
}

fn curve_of(repair: &Repair, rank: RankIndex) -> Option<&Curve> {
    repair.corrections.get(rank.get())?.curve.as_ref()
}

/// How far a clock was ahead at its first record.
fn offset(curve: &Curve) -> f64 {
    0.0 - curve.first()
}

/// How much faster a clock ran, in seconds a second.
fn drift(curve: &Curve) -> f64 {
    1.0 / (1.0 + curve.slope()) - 1.0
}

/// The most that steps and delays move a rank's times.
fn local_move(repair: &Repair, rank: RankIndex) -> f64 {
    let step = repair.evidence.histories[rank].largest_step;
    curve_of(repair, rank).map_or(0.0, |_| step) + repair.largest_delays[rank]
}

fn largest_move(repair: &Repair) -> f64 {
    let moves = repair.corrections.indexed().map(|(rank, correction)| {
        correction.curve.as_ref().map_or(0.0, Curve::largest) + local_move(repair, rank)
    });
    largest(moves)
}
