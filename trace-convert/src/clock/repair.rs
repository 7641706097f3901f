//! The search for the least change that explains a trace.
//!
//! Each attempt gathers constraints, fits clocks to them, and puts the rest in order. If much is
//! left to put in order, something was assumed wrongly: a pairing, that no clock jumped, or that a
//! host has one clock. The next attempt does without that.

use super::constraints::{Constraint, Network};
use super::continuous::History;
use super::continuous::SMALLEST_JUMP;
use super::correction::Correction;
use super::evidence::{Evidence, Mispaired};
use super::fit::{self, Fit, Shape};
use super::hosts::ClockMap;
use super::logical::{self, Ordering};
use super::survey::Survey;
use super::violations::Violations;
use super::{Mode, jumps, mispairing};
use crate::context::{Context, Stage};
use crate::error::Result;
use crate::rank_index::PerRank;
use crate::replay::{Inventory, Trust};
use trace_format::Trace;

const MOST_ATTEMPTS: usize = 5;
/// More mispaired channels than this are the last explanation to be tried.
const FEW_CHANNELS: usize = 2;
/// Once clocks are fitted, a collective call that is violated by so little did synchronise.
const FIT_ERROR: f64 = 5e-6;

/// What is done to the times, and why.
pub struct Repair {
    pub evidence: Evidence,
    pub fit: Fit,
    /// Empty if no time changes.
    pub corrections: PerRank<Correction>,
    /// For each rank, its latest time, unless its times have steps or run backwards.
    pub last_times: PerRank<Option<f64>>,
    /// For each rank, the most by which a step was taken out of its times, or left in them.
    pub largest_steps: PerRank<f64>,
    /// For each rank, the most by which the controlled logical clock delays an event.
    pub largest_delays: PerRank<f64>,
    /// Whether plausible clocks account for the trace, a few stray records aside.
    pub is_explained: bool,
    /// The messages and collective calls that the best clocks found still violate.
    pub unexplained: u64,
    pub before: Violations,
    pub after: Violations,
    pub ambiguous_collectives: u64,
    pub tick: f64,
    pub events: u64,
    pub inventory: Inventory,
}

impl Repair {
    pub fn find(trace: &Trace, mode: Mode, context: &Context) -> Result<Self> {
        let mut survey = Survey::new(trace, context, PerRank::new(trace, |_| Vec::new()));
        let mut mispaired = Mispaired::default();
        let mut evidence = Evidence::gather(&survey, ClockMap::by_host(&survey), &mispaired)?;
        let mut may_jump = true;
        for attempt in 1.. {
            if mode == Mode::Recorded || !evidence.violations.is_any() && !survey.is_disordered() {
                break;
            }
            let fit = fit_clocks(&survey, &evidence)?;
            let corrections = corrections(&survey, &evidence, &fit);
            if settles_all(&survey, &evidence, &fit) {
                let after = Violations::default();
                return Ok(Self { fit, corrections, after, ..Self::unchanged(survey, evidence) });
            }
            let order =
                |limit| logical::order(&survey, &evidence, &mispaired, (&fit, &corrections), limit);
            let limit = fit.tolerance + if fit.shape == Shape::Recorded { 0.0 } else { FIT_ERROR };
            let mut ordering = order(limit)?;
            let is_explained = is_explained(&ordering.unexplained, &fit);

            let suspects = mispairing::find(&survey, &evidence, &fit, &ordering);
            let may_split = !is_explained && evidence.clocks.is_presumed.contains(&true);
            let are_likely = (1..=FEW_CHANNELS).contains(&suspects.len());
            let worst = ordering.unexplained.worst;
            let may_go_on = attempt < MOST_ATTEMPTS;
            let clocks = if may_go_on
                && !are_likely
                && worst > SMALLEST_JUMP
                && std::mem::take(&mut may_jump)
                && let Some(jumps) = jumps::find(&survey, &mispaired, worst)?
            {
                survey = Survey::new(trace, context, jumps);
                ClockMap::by_host(&survey)
            } else if may_go_on && !are_likely && may_split {
                ClockMap::without_presumptions(&survey)
            } else if may_go_on && !suspects.is_empty() {
                mispaired.extend(suspects);
                ClockMap::by_host(&survey)
            } else {
                let unexplained = &ordering.unexplained;
                if !is_explained
                    && unexplained.certain.violated > 0
                    && unexplained.assumed.violated > 0
                {
                    // Clocks that put messages out of order do so to collective calls too.
                    ordering = order(2.0 * worst + limit)?;
                }
                return Ok(Self::ordered(survey, evidence, (fit, corrections), ordering));
            };
            evidence = Evidence::gather(&survey, clocks, &mispaired)?;
        }
        Ok(Self::unchanged(survey, evidence))
    }

    pub fn changes_times(&self) -> bool {
        !self.corrections.is_empty()
    }

    fn unchanged(survey: Survey<'_>, evidence: Evidence) -> Self {
        let last_time = |history: &History| {
            let is_plain = history.largest_step == 0.0 && !history.steps_back;
            Some(history.span[1]).filter(|&time| is_plain && time > f64::MIN)
        };
        Self {
            last_times: survey.histories.iter().map(last_time).collect(),
            fit: Fit::recorded(survey.setting(&evidence.clocks.spans)),
            corrections: PerRank::default(),
            largest_steps: survey.histories.iter().map(|history| history.largest_step).collect(),
            largest_delays: PerRank::new(survey.trace, |_| 0.0),
            is_explained: true,
            unexplained: 0,
            before: evidence.violations.clone(),
            after: evidence.violations.clone(),
            ambiguous_collectives: survey.ambiguous_collectives(),
            tick: survey.tick,
            events: survey.events,
            inventory: survey.inventory,
            evidence,
        }
    }

    /// Applies a fit and the delays that go with it, unless they change nothing or explain too little.
    fn ordered(
        survey: Survey<'_>,
        evidence: Evidence,
        (fit, mut corrections): (Fit, PerRank<Correction>),
        ordering: Ordering,
    ) -> Self {
        let Ordering { mut delays, largest_delays, unexplained, remaining: after, .. } = ordering;
        let (has_steps, is_disordered) = (survey.has_steps(), survey.is_disordered());
        let mut repair = Self {
            is_explained: is_explained(&unexplained, &fit),
            unexplained: unexplained.certain.violated + unexplained.assumed.violated,
            ..Self::unchanged(survey, evidence)
        };
        repair.fit.has_converged = fit.has_converged;
        let is_idle =
            fit.shape == Shape::Recorded && !has_steps && delays.iter().all(Vec::is_empty);
        let is_futile = !repair.is_explained && 2.0 * unexplained.seconds > repair.before.seconds;
        if (is_idle || is_futile) && !is_disordered {
            return repair;
        }
        for (correction, delays) in corrections.iter_mut().zip(delays.iter_mut()) {
            correction.delays = std::mem::take(delays);
        }
        Self { fit, corrections, largest_delays, after, ..repair }
    }
}

fn fit_clocks(survey: &Survey<'_>, evidence: &Evidence) -> Result<Fit> {
    let _task = survey.context.task(Stage::FittingClocks, 1)?;
    let setting = survey.setting(&evidence.clocks.spans);
    let Violations { certain, assumed, worst, .. } = evidence.violations;
    // An empty collective call may be violated by any amount, and a stray record by little.
    let are_strays = certain.is_few()
        && worst <= SMALLEST_JUMP
        && assumed.violated <= 2
        && (assumed.is_few() || certain.total > 0);
    if are_strays && !survey.has_steps() {
        return Ok(Fit::recorded(setting));
    }
    Ok(fit::simplest(&usable(evidence), setting))
}

/// The believed constraints, and the suspect ones that alone bound two clocks from both sides.
fn usable(evidence: &Evidence) -> Vec<Constraint<'_>> {
    let mut all: Vec<_> = evidence.constraints.iter().collect();
    if all.iter().any(|one| one.trust == Trust::Suspect) {
        let recorded = fit::recorded(&evidence.clocks.spans);
        let [with, without] = [&all, &evidence.believed()]
            .map(|list| Network::new(list, &recorded).graph().components());
        all.retain(|one| {
            let joins = |components: &[u32]| {
                let mut all =
                    one.earlier.iter().chain(one.later).map(|at| components[at.clock as usize]);
                all.all(|component| component == components[one.earlier[0].clock as usize])
            };
            one.trust > Trust::Suspect || joins(&with) && !joins(&without)
        });
    }
    all
}

fn corrections(survey: &Survey<'_>, evidence: &Evidence, fit: &Fit) -> PerRank<Correction> {
    PerRank::new(survey.trace, |rank| {
        let curve = &fit.curves[evidence.clocks.of_rank[rank] as usize];
        let moves = evidence.is_involved[rank] || rank.rank(survey.trace).clock_id().is_some();
        Correction {
            curve: moves.then(|| curve.clone()),
            has_steps: survey.histories[rank].largest_step > 0.0,
            jumps: survey.jumps[rank].clone(),
            delays: Vec::new(),
        }
    })
}

/// Whether the fit surely puts the whole trace in order, so that no replay needs to check it.
fn settles_all(survey: &Survey<'_>, evidence: &Evidence, fit: &Fit) -> bool {
    let latest = super::curve::largest(evidence.clocks.spans.iter().flatten().copied());
    let rounding = 16.0 * f64::EPSILON * latest;
    fit.shape == Shape::Straight
        && evidence.constraints.is_complete
        && !evidence.has_exceptions
        && !evidence.violations.has_cycles
        && !survey.is_disordered()
        && evidence.constraints.iter().all(|one| one.slack(&fit.curves) > rounding)
}

/// Whether what a fit leaves `unexplained` is only stray records, or the rounded corners of a curve.
fn is_explained(unexplained: &Violations, fit: &Fit) -> bool {
    let Violations { certain, assumed, worst, .. } = *unexplained;
    let is_slight = 10 * certain.violated <= certain.total && worst <= fit.slight_violation();
    (certain.is_few() || is_slight) && !assumed.outweighs(certain)
}
