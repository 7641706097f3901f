//! Clock repair. `docs/clocks.md` explains the method.
//!
//! ```text
//! census -> walk: evidence -> fit (straight, with jumps, or bent) -> walk: causal pass -> Corrections
//! ```
//!
//! Ranks go by their position in the trace throughout, and times are plain seconds.

mod bounds;
mod causal;
mod correction;
mod curve;
mod evidence;
mod fit;
mod hull;
mod jumps;
mod steady;
mod study;
mod summary;
mod walk;

use std::ops::ControlFlow;

use serde::Serialize;
use trace_format::{Time, Trace, Warnings};

use crate::context::Context;
use crate::error::Result;
use crate::rank_index::RankIndex;
use crate::replay::Inventory;
use crate::text::{counted, duration};
use correction::Correction;
pub(crate) use correction::Corrector;
use study::Study;
pub use summary::{RankSummary, Summary};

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
    study: Option<Study>,
    warnings: Warnings,
}

impl Clocks {
    pub fn new(trace: &Trace, mode: Mode, context: &Context) -> Result<Self> {
        let study = (mode == Mode::Auto).then(|| Study::new(trace, mode, context)).transpose()?;
        let warnings = study.as_ref().map(|study| study.warnings(trace)).unwrap_or_default();
        Ok(Self { study, warnings })
    }

    /// The inventory of the trace, if repair has taken one, so that no later replay need take it again.
    #[expect(dead_code)]
    pub fn inventory(&self) -> Option<&Inventory> {
        self.study.as_ref()?.inventory.as_ref()
    }

    /// What repairs the events of a rank, if they change.
    pub fn corrector(&self, rank: RankIndex) -> Option<Corrector<'_>> {
        self.study.as_ref()?.corrections.get(rank.get()).map(Corrector::new)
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

    /// The repaired time of a rank's last record.
    pub fn last_time(&self, trace: &Trace, rank: RankIndex) -> Time {
        let (mut corrector, mut last) = (self.corrector(rank), 0.0);
        let _ = trace.rank_events(rank.rank(trace).number()).visit::<()>(|event| {
            last = corrector.as_mut().map_or(event.time.seconds(), |clock| clock.advance(event).1);
            ControlFlow::Continue(())
        });
        Time::from_seconds(last)
    }

    pub fn warnings(&self) -> &Warnings {
        &self.warnings
    }

    /// Each rank's clock, with its uncertainty, which takes some work.
    pub fn summary(&self, trace: &Trace, context: &Context) -> Result<Summary> {
        Ok(match &self.study {
            Some(study) => Summary::new(trace, Mode::Auto, study),
            None => {
                Summary::new(trace, Mode::Recorded, &Study::new(trace, Mode::Recorded, context)?)
            }
        })
    }

    /// One line on what the clocks needed.
    pub fn describe(&self) -> String {
        let Some(study) = &self.study else { return "clocks: left as recorded".to_owned() };
        if study.corrections.is_empty() {
            return if study.after.backward > 0 {
                let backward = counted(study.after.backward, "backward message");
                format!("clocks: left as recorded, since no repair would remove {backward}")
            } else if study.evidence.constraints.is_empty() {
                "clocks: left as recorded, since nothing in the trace relates one to another"
                    .to_owned()
            } else {
                "clocks: no repair needed".to_owned()
            };
        }
        let largest = |of: fn(&Correction) -> f64| {
            study.corrections.iter().map(|rank| of(rank).abs()).fold(0.0, f64::max)
        };
        format!(
            "clocks: repaired offsets up to {} and drift up to {:.1} ppm; {} before, {} now",
            duration(largest(Correction::offset)),
            largest(Correction::drift) * 1e6,
            counted(study.before.backward, "backward message"),
            study.after.backward,
        )
    }
}
