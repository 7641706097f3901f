//! How far the repaired times of two ranks can be trusted against each other.

use super::Mode;
use super::bounds::{self, Bound};
use super::curve::largest;
use super::fit::Setting;
use super::repair::Repair;
use crate::context::Context;
use crate::rank_index::{PerRank, RankIndex};

/// How wrong the difference between a time on one rank and a time on another can be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Uncertainty {
    /// The ranks read the same clock. The trace says so, or names the same host and agrees with that.
    SharedClock,
    /// The clocks disagreed, and causality bounds the error that is left to so many seconds.
    Bounded(f64),
    /// The recorded clocks show no violation, and may well be right. But only causality vouches for
    /// them, and that bounds their error to so many seconds, or not at all.
    Unviolated(Option<f64>),
    /// The clocks disagreed, and nothing bounds the error that is left.
    Unknown,
}

impl Uncertainty {
    /// The seconds that the error cannot exceed, if that is known.
    pub fn seconds(self) -> Option<f64> {
        match self {
            Self::SharedClock => Some(0.0),
            Self::Bounded(seconds) => Some(seconds),
            Self::Unviolated(seconds) => seconds,
            Self::Unknown => None,
        }
    }
}

/// The bounds on the errors of all ranks' times.
#[derive(Clone, Debug)]
pub struct Uncertainties {
    /// For each rank, the number of its clock and its bound, unless nothing ties it to another rank.
    ranks: PerRank<Option<(u32, Bound)>>,
    /// The lowest rank that is tied to another.
    reference: Option<RankIndex>,
    is_unviolated: bool,
    /// False if no plausible clocks explain the trace, so that no bound can be trusted.
    is_explained: bool,
}

impl Uncertainties {
    pub(super) fn new(
        trace: &trace_format::Trace,
        repair: &Repair,
        mode: Mode,
        context: &Context,
    ) -> Self {
        let Repair { evidence, fit, tick, events, .. } = repair;
        let mut believed = evidence.believed();
        if mode == Mode::Auto {
            believed.retain(|one| one.slack(&fit.curves) >= -fit.tolerance);
        }
        let setting = Setting::new(&evidence.clocks.spans, *tick, *events, context);
        let bounds = bounds::find(&believed, &fit.curves, setting, !evidence.pings.is_empty());
        let bound = |rank: RankIndex| {
            let clock = evidence.clocks.of_rank[rank];
            let mut bound = bounds[clock as usize];
            // The bound is that of the fitted clock, from which delays and kept shifts depart.
            let step = evidence.histories[rank].largest_step;
            let kept_step = if repair.changes_times() { 0.0 } else { step };
            let departure = largest([repair.largest_delays[rank], kept_step]);
            bound.while_communicating += departure;
            bound.always += departure;
            let is_tied = evidence.is_involved[rank] || rank.rank(trace).clock_id().is_some();
            is_tied.then_some((clock, bound))
        };
        Self {
            ranks: PerRank::new(trace, bound),
            reference: RankIndex::all(trace).find(|&rank| evidence.is_involved[rank]),
            is_unviolated: !evidence.violations.is_any()
                || mode == Mode::Auto
                    && fit.shape == super::fit::Shape::Recorded
                    && repair.is_explained,
            is_explained: repair.is_explained,
        }
    }

    /// The uncertainty between the times at which two ranks communicate. It takes constant time.
    pub fn between(&self, one: RankIndex, other: RankIndex) -> Uncertainty {
        let seconds = match (self.ranks[one], self.ranks[other]) {
            _ if one == other => return Uncertainty::SharedClock,
            (Some((a, _)), Some((b, _))) if a == b => return Uncertainty::SharedClock,
            (Some((_, a)), Some((_, b))) if a.reference == b.reference && self.is_explained => {
                Some(a.while_communicating + b.while_communicating)
            }
            _ => None,
        };
        match seconds {
            _ if self.is_unviolated => Uncertainty::Unviolated(seconds),
            Some(seconds) => Uncertainty::Bounded(seconds),
            None => Uncertainty::Unknown,
        }
    }

    /// The rank whose clock the others are set by, if any two ranks communicate.
    pub(super) fn reference(&self) -> Option<RankIndex> {
        self.reference
    }

    /// The most by which any of a rank's times can be wrong against the reference's clock.
    pub(super) fn of(&self, rank: RankIndex) -> Option<f64> {
        let ((clock, bound), (reference, _)) = (self.ranks[rank]?, self.ranks[self.reference?]?);
        let is_bounded = clock == reference || self.is_explained && bound.reference == reference;
        is_bounded.then_some(bound.always)
    }
}
