//! The search for the [hypothesis](super::hypothesis) with the lowest score.
//!
//! A trial gathers the constraints that a hypothesis leaves, fits clocks to them, and puts the rest
//! in order. What it leaves unexplained suggests further hypotheses. The best of those takes its
//! place, until none is better. A trace that straight clocks explain takes a single trial.

use std::collections::BTreeSet;

use trace_format::{Fact, Trace};

use super::constraints::{Constraint, Network};
use super::continuous::History;
use super::correction::Correction;
use super::evidence::Evidence;
use super::fit::{self, FIT_ERROR, Fit, Setting, Shape};
use super::hosts::ClockMap;
use super::hypothesis::{self, FOREIGN_LOG, Hypothesis, JUMP, Link, MISPAIRING, SET_ASIDE, SPLIT};
use super::logical::{self, Ordering};
use super::survey::Survey;
use super::violations::Violations;
use super::{Mode, check, estimates, jumps, mispairing};
use crate::context::{Context, Stage};
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::replay::{Inventory, Trust};

/// The most times that a hypothesis is replaced by a better one.
const MOST_STEPS: usize = 6;
/// Of so many ranks with the most violations, each is tried as a log of another run.
const FOREIGN_CANDIDATES: usize = 3;

/// It gives the hypotheses of one kind that a trial suggests.
type Proposer = fn(&mut Survey<'_>, &Trial) -> Result<Vec<Hypothesis>>;

/// Each with the least by which its hypotheses raise the price.
const PROPOSERS: [(Proposer, f64); 4] =
    [(mispaired, MISPAIRING), (jumped, JUMP), (split, SPLIT), (foreign, FOREIGN_LOG)];

/// What is done to the times, and why.
pub struct Repair {
    pub evidence: Evidence,
    pub fit: Fit,
    /// Empty if no time changes.
    pub corrections: PerRank<Correction>,
    /// The ranks whose logs seem to be of another run.
    pub foreign: BTreeSet<RankIndex>,
    /// The links that were set aside as mispaired, or that the fit leaves backward.
    pub troubled: BTreeSet<Link>,
    pub has_jumps: bool,
    /// Whether it leaves more unexplained than some further hypothesis would cost.
    pub may_improve: bool,
    /// For each rank, the most by which the controlled logical clock delays an event.
    pub largest_delays: PerRank<f64>,
    /// Whether plausible clocks account for the trace, a few stray records aside.
    pub is_explained: bool,
    /// The messages and collective calls that the best clocks found still violate.
    pub unexplained: u64,
    /// The groups of clocks between which messages go only one way, if the clocks had to be fitted.
    pub one_way: Option<Vec<u32>>,
    pub after: Violations,
    pub tick: f64,
    pub events: u64,
    pub inventory: Inventory,
}

impl Repair {
    /// The repair that assumes nothing besides offsets and drift.
    pub fn first_trial(trace: &Trace, context: &Context) -> Result<Self> {
        let _pool = context.pool();
        let survey = &mut Survey::new(trace, context);
        Trial::new(survey, Hypothesis::new(trace), Mode::Auto)?.apply(survey)
    }

    /// Starts from the links that are known to be `mispaired`.
    pub fn find(trace: &Trace, mode: Mode, mispaired: &[Link], context: &Context) -> Result<Self> {
        let _pool = context.pool();
        let survey = &mut Survey::new(trace, context);
        let mut first = Hypothesis::new(trace);
        first.mispaired.extend(mispaired.iter().map(|&link| (link, 0.0)));
        let mut best = Trial::new(survey, first, mode)?;
        for _ in 0..MOST_STEPS {
            let mut next: Option<Trial> = None;
            for (propose, price) in PROPOSERS {
                let score = next.as_ref().unwrap_or(&best).score;
                if best.ordering.unexplained.cost <= price
                    || best.hypothesis.price() + price >= score
                {
                    continue;
                }
                for hypothesis in propose(survey, &best)? {
                    let trial = Trial::new(survey, hypothesis, mode)?;
                    if trial.score < next.as_ref().unwrap_or(&best).score {
                        next = Some(trial);
                    }
                }
            }
            let Some(next) = next else { break };
            best = next;
        }
        best.apply(survey)
    }

    pub fn changes_times(&self) -> bool {
        !self.corrections.is_empty()
    }

    /// The latest recorded time of a rank, unless its times have steps or run backwards.
    pub fn last_time(&self, rank: RankIndex) -> Option<f64> {
        let History { span: [_, last], largest_step, steps_back, .. } =
            self.evidence.histories[rank];
        (largest_step == 0.0 && !steps_back && last > f64::MIN).then_some(last)
    }
}

/// A hypothesis, and what comes of it.
struct Trial {
    hypothesis: Hypothesis,
    evidence: Evidence,
    fit: Fit,
    one_way: Option<Vec<u32>>,
    /// Without their delays. Empty if nothing is violated.
    corrections: PerRank<Correction>,
    ordering: Ordering,
    score: f64,
}

impl Trial {
    fn new(survey: &mut Survey<'_>, hypothesis: Hypothesis, mode: Mode) -> Result<Self> {
        survey.assume(&hypothesis);
        let evidence = Evidence::gather(survey, ClockMap::by_host)?;
        let fit = Fit::recorded(survey.setting(&evidence.clocks.spans));
        let (one_way, corrections, ordering) = Default::default();
        let mut trial =
            Self { hypothesis, evidence, fit, one_way, corrections, ordering, score: 0.0 };
        if mode == Mode::Auto && (trial.evidence.violations.is_any() || survey.is_disordered()) {
            trial.fit_clocks(survey)?;
            if !trial.settles_all(survey)? {
                trial.order(survey, 0.0)?;
            }
        }
        // Only a replay finds a cycle, and then keeps it out of the evidence.
        if trial.ordering.remaining.has_cycles && !std::mem::replace(&mut survey.has_cycles, true) {
            return Self::new(survey, trial.hypothesis, mode);
        }
        trial.score = trial.hypothesis.price()
            + hypothesis::clocks(trial.fit.shape, trial.evidence.violations.total())
            + if trial.evidence.clocks.is_split { SPLIT } else { 0.0 }
            + trial.ordering.unexplained.cost;
        Ok(trial)
    }

    /// The clocks stay as recorded if what those violate costs less than any others would.
    fn fit_clocks(&mut self, survey: &Survey<'_>) -> Result<()> {
        let _task = survey.context.task(Stage::FittingClocks, 1)?;
        let Self { evidence, fit, one_way, .. } = self;
        let price = hypothesis::clocks(Shape::Straight, evidence.violations.total());
        if evidence.violations.cost > price || survey.has_steps() {
            let (list, expected) = (usable(evidence), estimates::from_pings(evidence));
            let setting = survey.setting(&evidence.clocks.spans);
            *one_way = evidence.constraints.one_way_groups(fit.curves.len());
            let (expected, is_one_way) = (expected.as_deref(), one_way.is_some());
            let setting = Setting { expected, is_one_way, ..setting };
            *fit = fit::simplest(&list, setting);
            match one_way {
                _ if fit.shape == Shape::Recorded => {}
                Some(groups) => estimates::follow_waits(survey, evidence, (&list, groups), fit),
                None => estimates::follow_last_messages(survey, evidence, (&list, setting), fit),
            }
        }
        self.corrections = PerRank::new(survey.trace, |rank| {
            let curve = &fit.curves[evidence.clocks.of_rank[rank] as usize];
            let moves = evidence.is_involved[rank] || rank.rank(survey.trace).clock_id().is_some();
            Correction {
                curve: moves.then(|| curve.clone()),
                has_steps: survey.histories[rank].largest_step > 0.0,
                jumps: survey.hypothesis.jumps[rank].clone(),
                delays: Vec::new(),
            }
        });
        Ok(())
    }

    /// Whether the fit puts the whole trace in order, so that no event need be delayed. The
    /// constraints prove that of straight clocks. Otherwise it takes a sweep.
    fn settles_all(&self, survey: &Survey<'_>) -> Result<bool> {
        let Self { evidence, fit, .. } = self;
        let latest = super::curve::largest(evidence.clocks.spans.iter().flatten().copied());
        let rounding = 16.0 * f64::EPSILON * latest;
        let may_settle = fit.shape != Shape::Recorded
            && !evidence.has_exceptions
            && !evidence.violations.has_cycles
            && !survey.is_disordered()
            && evidence.constraints.iter().all(|one| one.slack(&fit.curves) > rounding);
        let is_proof = || {
            fit.shape == Shape::Straight && evidence.constraints.others_hold(&fit.curves, rounding)
        };
        Ok(may_settle && (is_proof() || check::is_in_order(survey, &self.corrections)?))
    }

    /// Runs the controlled logical clock. It takes a collective call to have synchronised if that is
    /// violated by no more than the error of the fit and these `seconds`.
    fn order(&mut self, survey: &Survey<'_>, seconds: f64) -> Result<()> {
        let error = if self.fit.shape == Shape::Recorded { 0.0 } else { FIT_ERROR };
        let (clocks, limit) =
            ((&self.fit, &self.corrections), self.fit.tolerance + error + seconds);
        self.ordering = logical::order(survey, &self.evidence, clocks, limit)?;
        Ok(())
    }

    /// Applies the fit and the delays that go with it, unless they change nothing or explain too little.
    fn apply(mut self, survey: &mut Survey<'_>) -> Result<Repair> {
        survey.hypothesis = self.hypothesis.clone();
        survey.histories = self.evidence.histories.clone();
        let unexplained = self.ordering.unexplained.clone();
        let is_explained = unexplained.are_strays();
        if !is_explained && unexplained.certain.violated > 0 && unexplained.assumed.violated > 0 {
            // Clocks that put messages out of order do so to collective calls too.
            self.order(survey, 2.0 * (unexplained.worst + self.fit.slight_violation()))?;
        }
        let Self { hypothesis, evidence, mut fit, one_way, mut corrections, mut ordering, .. } =
            self;
        for (correction, delays) in corrections.iter_mut().zip(ordering.delays.iter_mut()) {
            correction.delays = std::mem::take(delays);
        }
        let is_idle = fit.shape == Shape::Recorded
            && !survey.has_steps()
            && corrections.iter().all(|it| it.delays.is_empty());
        let is_futile = !is_explained && 2.0 * unexplained.seconds > evidence.violations.seconds;
        if corrections.is_empty() || (is_idle || is_futile) && !survey.is_disordered() {
            let recorded = Fit::recorded(survey.setting(&evidence.clocks.spans));
            fit = Fit { has_converged: fit.has_converged, ..recorded };
            (corrections, ordering.largest_delays) = Default::default();
            if !is_idle || ordering.delays.is_empty() {
                ordering.remaining = evidence.violations.clone();
            }
        }
        if ordering.largest_delays.is_empty() {
            ordering.largest_delays = PerRank::new(survey.trace, |_| 0.0);
        }
        Ok(Repair {
            evidence,
            fit,
            corrections,
            has_jumps: hypothesis.has_jumps(),
            may_improve: PROPOSERS.iter().any(|&(_, price)| unexplained.cost > price),
            foreign: hypothesis.foreign,
            troubled: hypothesis
                .mispaired
                .into_keys()
                .chain(ordering.backward.into_keys())
                .collect(),
            largest_delays: ordering.largest_delays,
            is_explained,
            unexplained: unexplained.certain.violated + unexplained.assumed.violated,
            one_way,
            after: ordering.remaining,
            tick: survey.tick,
            events: survey.events,
            inventory: std::mem::take(&mut survey.inventory),
        })
    }
}

/// The worst of the links that seem mispaired, which may have dragged the others with it, and all.
fn mispaired(_: &mut Survey<'_>, trial: &Trial) -> Result<Vec<Hypothesis>> {
    let links = mispairing::find(&trial.evidence, &trial.fit, &trial.ordering);
    let with = |count: usize| {
        let mut hypothesis = trial.hypothesis.clone();
        hypothesis.mispaired.extend(links[..count].iter().copied());
        hypothesis
    };
    Ok((1..=links.len()).filter(|&count| count == 1 || count == links.len()).map(with).collect())
}

fn jumped(survey: &mut Survey<'_>, trial: &Trial) -> Result<Vec<Hypothesis>> {
    // The recorder's clock cannot be set, so only damage makes its times jump.
    let can_be_set = survey.trace.ranks().iter().any(|rank| rank.clock_id().is_none());
    let is_damaged = trial.evidence.histories.iter().any(|history| history.steps_back);
    if !can_be_set && !is_damaged || trial.hypothesis.has_jumps() {
        return Ok(Vec::new());
    }
    let has_certain = trial.evidence.violations.certain.total > 0;
    survey.hypothesis = trial.hypothesis.clone();
    let jumps = jumps::find(survey, if has_certain { Trust::Barrier } else { Trust::Assumed })?;
    let is_any = jumps.iter().any(|jumps| !jumps.is_empty());
    Ok(Vec::from_iter(is_any.then(|| Hypothesis { jumps, ..trial.hypothesis.clone() })))
}

fn split(_: &mut Survey<'_>, trial: &Trial) -> Result<Vec<Hypothesis>> {
    let is_presumed = trial.evidence.clocks.is_presumed.contains(&true);
    let hypothesis = || Hypothesis { splits_hosts: true, ..trial.hypothesis.clone() };
    Ok(Vec::from_iter(is_presumed.then(hypothesis)))
}

/// Files that have communicators name their run with the world's, and are refused when they are opened.
fn foreign(survey: &mut Survey<'_>, trial: &Trial) -> Result<Vec<Hypothesis>> {
    let trace = survey.trace;
    let may_be_mixed = trace.paths().len() > 1 && !trace.knows(Fact::Communicators);
    let mut blamed: Vec<_> = trial.ordering.blame.iter().filter(|_| may_be_mixed).collect();
    blamed.sort_by(|a, b| b.1.total_cmp(a.1));
    let without = |&(&rank, blame): &(&RankIndex, &f64)| {
        // What was assumed so far may have been for the sake of this log.
        let mut hypothesis = Hypothesis::new(trace);
        hypothesis.foreign.extend(trial.hypothesis.foreign.iter().chain([&rank]));
        hypothesis.foreign_price = trial.hypothesis.foreign_price + FOREIGN_LOG + SET_ASIDE * blame;
        hypothesis
    };
    Ok(blamed.iter().take(FOREIGN_CANDIDATES).map(without).collect())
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
