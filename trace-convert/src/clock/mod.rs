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
mod steady;
mod summary;
mod walk;

use std::ops::ControlFlow;

use foldhash::HashSet;
use serde::Serialize;
use trace_format::{Event, Time, Trace, Warnings};

use crate::console::{Console, counted, duration};
use causal::Audit;
use census::Census;
use correction::{Correction, Corrector};
use evidence::{Evidence, Witness};
use fit::Fit;
pub use summary::{RankSummary, Summary};
use walk::Walker;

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

/// What the messages and collective calls say of the clocks.
struct Study {
    evidence: Evidence,
    /// By rank, or empty if no time changes.
    corrections: Vec<Correction>,
    /// Witnesses that contradict better ones.
    discredited: HashSet<Witness>,
    before: Audit,
    after: Audit,
}

impl Clocks {
    pub fn new(trace: &Trace, mode: Mode, console: &Console) -> Self {
        let study = (mode == Mode::Auto).then(|| Study::new(trace, mode, console));
        let warnings = study.as_ref().map(|study| study.after.warnings(trace)).unwrap_or_default();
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
            return match study.evidence.constraints.is_empty() {
                true => {
                    "clocks: left as recorded, since nothing in the trace relates one to another"
                        .to_owned()
                }
                false => "clocks: no repair needed".to_owned(),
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

impl Study {
    fn new(trace: &Trace, mode: Mode, console: &Console) -> Self {
        let mut census = Census::take(trace, vec![Vec::new(); trace.ranks().len()]);
        let (evidence, before) = Evidence::gather(&Walker { trace, census: &census, console }, 1);
        let is_disordered = census.courses.iter().any(|course| course.steps_back);
        let mut study = Self {
            evidence,
            corrections: Vec::new(),
            discredited: HashSet::default(),
            after: before.clone(),
            before,
        };
        if mode == Mode::Recorded || study.before.violated().next().is_none() && !is_disordered {
            return study;
        }

        let fit = fit_clocks(trace, &mut census, &mut study.evidence, console);
        study.discredited = fit.discredited;
        study.discredited.extend(&study.before.in_cycles);
        let is_excused = |witness| {
            study.before.in_cycles.contains(&witness) || fit.beyond_repair.contains(&witness)
        };
        if !is_disordered && study.before.violated().all(is_excused) {
            return study;
        }

        let correction = |(rank, curve): (usize, _)| {
            Correction::new(curve, census.jumps[rank].clone(), census.courses[rank].largest_step)
        };
        study.corrections = fit.curves.into_iter().enumerate().map(correction).collect();
        // The evidence holds all that can bind, so a fit that satisfies it needs no second look.
        let is_certain = fit.satisfies_all
            && study.evidence.is_complete
            && !study.before.has_cycles()
            && !is_disordered;
        study.after = if is_certain {
            Audit::default()
        } else {
            causal::enforce(
                &Walker { trace, census: &census, console },
                &mut study.corrections,
                &study.discredited,
            )
        };
        study.after.ambiguous_collectives = census.ambiguous_collectives;
        study
    }
}

/// Tries ever freer models of the clocks. `census` and `evidence` end up as those of the last.
fn fit_clocks(
    trace: &Trace,
    census: &mut Census,
    evidence: &mut Evidence,
    console: &Console,
) -> Fit {
    let straight = |evidence: &Evidence| {
        let bar = console.progress("fitting clocks", 1);
        bar.tick();
        fit::straight(evidence)
    };
    let fit = straight(evidence).or_else(|| {
        *census = Census::take(trace, jumps::find(&Walker { trace, census, console })?);
        *evidence = Evidence::gather(&Walker { trace, census, console }, 1).0;
        straight(evidence)
    });
    fit.unwrap_or_else(|| fit::bent(&Walker { trace, census, console }, evidence))
}
