//! Clock repair. `docs/clocks.md` explains the method.
//!
//! ```text
//! census -> walk: evidence -> fit (straight, with jumps, or bent) -> walk: causal pass -> Corrections
//! ```
//!
//! Ranks go by their position in the trace throughout, and times are plain seconds.

mod bounds;
mod causal;
mod census;
mod correction;
mod curve;
mod evidence;
mod fit;
mod hull;
mod jumps;
mod legs;
mod steady;
mod study;
mod summary;
mod walk;

use std::ops::ControlFlow;

use serde::Serialize;
use trace_format::{Event, Time, Trace, Warnings};

use crate::console::{Console, counted, duration};
use correction::{Correction, Corrector};
use study::Study;
pub use summary::{RankSummary, Summary};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Repair them, so that no message is received before it was sent
    #[default]
    Auto,
    /// Apply only the shifts that the files record, as MPE does
    Recorded,
}

/// What is to be done to each rank's times.
pub struct Clocks {
    /// Nothing is looked at if the clocks stay as recorded.
    study: Option<Study>,
    warnings: Warnings,
    console: Console,
}

impl Clocks {
    pub fn new(trace: &Trace, mode: Mode, console: &Console) -> Self {
        let study = (mode == Mode::Auto).then(|| Study::new(trace, mode, console));
        let warnings = study.as_ref().map(|study| study.warnings(trace)).unwrap_or_default();
        Self { study, warnings, console: *console }
    }

    /// The events of the rank at `position`, on its repaired clock.
    pub fn events<'a>(
        &'a self,
        trace: &'a Trace,
        position: usize,
    ) -> impl Iterator<Item = Event<'a>> {
        let mut corrector = self.corrector(position);
        trace.rank_events(trace.ranks()[position].number()).map(move |mut event| {
            corrector
                .iter_mut()
                .for_each(|corrector| corrector.correct(std::slice::from_mut(&mut event)));
            event
        })
    }

    /// What repairs the events of the rank at `position`, if they change.
    pub fn corrector(&self, position: usize) -> Option<Corrector<'_>> {
        self.study.as_ref()?.corrections.get(position).map(Corrector::new)
    }

    /// The time of the last of [`Self::events`], found in less time.
    pub fn last_time(&self, trace: &Trace, position: usize) -> Time {
        let (mut corrector, mut last) = (self.corrector(position), 0.0);
        let _ = trace.rank_events(trace.ranks()[position].number()).visit::<()>(|event| {
            last = corrector.as_mut().map_or(event.time.seconds(), |clock| clock.advance(event).1);
            ControlFlow::Continue(())
        });
        Time::from_seconds(last)
    }

    pub fn warnings(&self) -> &Warnings {
        &self.warnings
    }

    /// Each rank's clock, with its uncertainty, which takes some work.
    pub fn summary(&self, trace: &Trace) -> Summary {
        match &self.study {
            Some(study) => Summary::new(trace, Mode::Auto, study),
            None => Summary::new(
                trace,
                Mode::Recorded,
                &Study::new(trace, Mode::Recorded, &self.console),
            ),
        }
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
