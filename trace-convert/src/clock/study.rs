//! The steps from a trace to each rank's correction.

use foldhash::HashSet;
use trace_format::{Trace, Warnings};

use super::causal::{self, Audit};
use super::correction::Correction;
use super::evidence::{Evidence, Witness};
use super::fit::{self, Fit};
use super::walk::Walker;
use super::{Mode, jumps};
use crate::context::Context;
use crate::error::Result;
use crate::replay::Inventory;
use crate::text::duration;

/// What the messages and collective calls say of the clocks.
pub struct Study {
    pub evidence: Evidence,
    /// By rank, the most by which a recorded time and its steady one differ.
    pub steps: Vec<f64>,
    /// By rank, or empty if no time changes.
    pub corrections: Vec<Correction>,
    /// Witnesses that contradict better ones.
    pub discredited: HashSet<Witness>,
    pub before: Audit,
    pub after: Audit,
    pub inventory: Option<Inventory>,
}

impl Study {
    pub fn new(trace: &Trace, mode: Mode, context: &Context) -> Result<Self> {
        let mut walker = Walker::new(trace, context, vec![Vec::new(); trace.ranks().len()]);
        let study = Self::of(&mut walker, mode)?;
        Ok(Self { inventory: Some(walker.inventory), ..study })
    }

    fn of(walker: &mut Walker<'_>, mode: Mode) -> Result<Self> {
        let (evidence, before) = Evidence::gather(walker, 1)?;
        let is_disordered = walker.courses.iter().any(|course| course.steps_back);
        let mut study = Self {
            evidence,
            steps: walker.courses.iter().map(|course| course.largest_step).collect(),
            corrections: Vec::new(),
            discredited: HashSet::default(),
            after: before.clone(),
            before,
            inventory: None,
        };
        if mode == Mode::Recorded || study.before.violated().next().is_none() && !is_disordered {
            return Ok(study);
        }

        let fit = fit_clocks(walker, &mut study.evidence)?;
        study.discredited = fit.discredited;
        study.discredited.extend(&study.before.in_cycles);
        let is_excused = |witness| {
            study.before.in_cycles.contains(&witness) || fit.beyond_repair.contains(&witness)
        };
        if !is_disordered && study.before.violated().all(is_excused) {
            return Ok(study);
        }

        let correction = |(rank, curve): (usize, _)| {
            Correction::new(curve, walker.jumps[rank].clone(), walker.courses[rank].largest_step)
        };
        study.corrections = fit.curves.into_iter().enumerate().map(correction).collect();
        // The evidence holds all that can bind, but for any calls that sampling left out.
        let is_certain = fit.satisfies_all
            && !study.before.has_cycles()
            && !is_disordered
            && (study.evidence.is_complete || causal::calls_hold(walker, &study.corrections)?);
        study.after = if is_certain {
            Audit::default()
        } else {
            causal::enforce(walker, &mut study.corrections, &study.discredited)?
        };
        study.after.ambiguous_collectives = walker.ambiguous_collectives();
        Ok(study)
    }

    /// What the repair had to guess, and what remains wrong.
    pub fn warnings(&self, trace: &Trace) -> Warnings {
        let mut warnings = self.after.warnings(trace);
        for (rank, correction) in trace.ranks().iter().zip(&self.corrections) {
            for jump in &correction.jumps {
                warnings.warn("clock_jumps", "jumps of a clock, taken out", || {
                    format!(
                        "rank {} at {:.6} s, by {}",
                        rank.number(),
                        jump.at.before,
                        duration(jump.size())
                    )
                });
            }
        }
        warnings
    }
}

/// Tries ever freer models of the clocks. The census and `evidence` end up as those of the last.
fn fit_clocks(walker: &mut Walker<'_>, evidence: &mut Evidence) -> Result<Fit> {
    let mut fit = fit::straight(walker, evidence)?;
    if fit.is_none()
        && let Some(jumps) = jumps::find(walker, evidence)
    {
        *walker = Walker::new(walker.trace, walker.context, jumps);
        *evidence = Evidence::gather(walker, 1)?.0;
        fit = fit::straight(walker, evidence)?;
    }
    fit.map_or_else(|| fit::bent(walker, evidence), Ok)
}
