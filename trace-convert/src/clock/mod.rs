//! Clock repair: the least change to the ranks' times that puts their messages in order.
//!
//! `docs/reference/clocks.md` explains the method.

// hypothesis -> survey -> evidence (hosts, constraints) -> fit (solver, estimates) -> logical clock
//     ^-- jumps, mispairing: what else to assume if much is left unexplained ------------'
//
// `repair` drives those steps, and `uncertainty` bounds their result. Times are plain seconds.

mod bounds;
mod check;
mod constraints;
mod continuous;
mod correction;
mod curve;
mod estimates;
mod evidence;
mod fit;
mod graph;
mod hosts;
mod hypothesis;
mod jumps;
mod logical;
mod mispairing;
mod realignment;
mod repair;
mod saved;
mod solver;
mod summary;
mod survey;
mod uncertainty;
mod violations;

use std::ops::ControlFlow;

use serde::Serialize;
use trace_format::{Time, Trace, Warnings};

use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::rank_index::{PerRank, RankIndex};
use crate::replay::Inventory;
use correction::Correction;
pub(crate) use correction::{Corrector, repaired_time};
use repair::Repair;
pub use saved::Saved;
pub(crate) use saved::save;
pub use summary::{RankSummary, Summary};
pub(crate) use uncertainty::Uncertainty;

/// What to do about the ranks' clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Repair them, so that no message is received before it was sent.
    #[default]
    Auto,
    /// Apply only the shifts that the files record, as MPE does.
    Recorded,
}

/// What is to be done to each rank's times.
pub(crate) struct Clocks {
    /// Nothing is looked at if the clocks stay as recorded.
    repair: Option<Repair>,
    /// In place of a repair, the corrections that another process found, and what it said of them.
    applied: Option<(PerRank<Correction>, String)>,
    warnings: Warnings,
}

impl Clocks {
    pub fn new(trace: &mut Trace, mode: Mode, context: &Context) -> Result<Self> {
        let repair =
            (mode == Mode::Auto).then(|| realignment::repair(trace, context)).transpose()?;
        let warnings =
            repair.as_ref().map(|repair| summary::warnings(trace, repair)).unwrap_or_default();
        Ok(Self { repair, applied: None, warnings })
    }

    fn applied(corrections: PerRank<Correction>, description: String) -> Self {
        Self {
            repair: None,
            applied: Some((corrections, description)),
            warnings: Warnings::default(),
        }
    }

    /// Fails for saved clocks, which lack the evidence that they were fitted to.
    pub fn check_are_own(&self) -> Result<()> {
        let message =
            "saved clocks serve only to convert; open the whole run without them for this";
        self.applied.as_ref().map_or(Ok(()), |_| Err(Error::new(ErrorKind::InvalidOption, message)))
    }

    /// The inventory of the trace, if repair has taken one, so that no later replay need take it again.
    pub fn inventory(&self) -> Option<&Inventory> {
        self.repair.as_ref().map(|repair| &repair.inventory)
    }

    /// Whether repair found messages or collective calls that depend on themselves.
    #[allow(dead_code)]
    pub fn has_cycles(&self) -> bool {
        self.repair.as_ref().is_some_and(|repair| repair.evidence.violations.has_cycles)
    }

    /// Whether a rank's log seems to be of another run than the rest.
    pub fn is_foreign(&self, rank: RankIndex) -> bool {
        self.repair.as_ref().is_some_and(|repair| repair.foreign.contains(&rank))
    }

    /// What repairs the events of a rank, if they change.
    pub fn corrector(&self, rank: RankIndex) -> Option<Corrector<'_>> {
        self.correction(rank).map(Corrector::new)
    }

    fn correction(&self, rank: RankIndex) -> Option<&Correction> {
        let own = self.repair.as_ref().map(|repair| &repair.corrections);
        own.or(self.applied.as_ref().map(|applied| &applied.0))?.get(rank.get())
    }

    /// The repaired time of the first record of these ranks.
    pub fn first_time(&self, trace: &Trace, ranks: impl Iterator<Item = RankIndex>) -> Time {
        let first = |rank: RankIndex| {
            let mut event = [trace.rank_events(rank.rank(trace).number()).next()?];
            self.corrector(rank).iter_mut().for_each(|corrector| corrector.correct(&mut event));
            Some(event[0].time)
        };
        ranks.filter_map(first).reduce(Time::min).unwrap_or_default()
    }

    /// The repaired time of a rank's last record. It takes a pass, unless the clock is a plain one.
    pub fn last_time(&self, trace: &Trace, rank: RankIndex) -> Time {
        let (mut corrector, mut last) = (self.corrector(rank), Time::default());
        let recorded = self.repair.as_ref().and_then(|repair| repair.last_time(rank));
        let repaired = |time| corrector.as_ref().map_or(Some(time), |clock| clock.straight(time));
        if let Some(time) = recorded.and_then(repaired) {
            return Time::from_seconds(time);
        }
        let _ = trace.rank_events(rank.rank(trace).number()).visit::<()>(
            #[inline(always)]
            |event| {
                last = repaired_time(&mut corrector, event);
                ControlFlow::Continue(())
            },
        );
        last
    }

    pub fn warnings(&self) -> &Warnings {
        &self.warnings
    }

    /// Each rank's clock, with its uncertainty, which takes some work.
    pub fn summary(&self, trace: &Trace, context: &Context) -> Result<Summary> {
        self.check_are_own()?;
        Ok(match &self.repair {
            Some(repair) => Summary::new(trace, Mode::Auto, repair, context),
            None => {
                let repair = Repair::find(trace, Mode::Recorded, &[], context)?;
                Summary::new(trace, Mode::Recorded, &repair, context)
            }
        })
    }

    /// One line on what was done to the clocks, and why.
    pub fn describe(&self) -> String {
        match &self.applied {
            Some((_, description)) => format!("clocks, as saved: {description}"),
            None => format!("clocks: {}", self.description()),
        }
    }

    fn description(&self) -> String {
        self.repair.as_ref().map_or(summary::NOT_ASKED.to_owned(), summary::describe)
    }
}
