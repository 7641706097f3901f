//! Finding clocks that were set during the run, and by how much.
//!
//! A jump shows on its own rank as a step back or as a pause, but only the other ranks can tell its
//! size, or which pause it was. So the logs are cut at some [`Break`]s, and the parts are fitted as
//! clocks of their own that pay for each step between them (the fused lasso). A part that still
//! contradicts the others is cut further. The steps that remain are then measured without that cost.

use foldhash::HashMap;

use super::constraints::{Constraint, Reading};
use super::continuous::{Break, ContinuousClock, Jump, SMALLEST_JUMP};
use super::curve::Curve;
use super::evidence::Evidence;
use super::fit::{self, Seam};
use super::hosts::{ClockMap, Tie};
use super::survey::Survey;
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::replay::Trust;

/// About how many cuts a round may add, and the least and the most that it adds to one part.
const CUTS_OF_A_ROUND: usize = 512;
const CUTS_OF_A_PART: [usize; 2] = [2, 16];
/// The most steps back of a rank that are looked into.
const MOST_STEPS_BACK: usize = 1024;
const MOST_ROUNDS: usize = 8;
/// A step of this share of the parts beside it may be a change of rate.
const BEND: f64 = 20e-6;

/// Each rank's cuts in order, each with the step that the latest fit has there.
type Cuts = PerRank<Vec<Jump>>;

/// Each rank's jumps. Evidence that is believed less than `least` could feign any jump, and is not used.
pub fn find(survey: &mut Survey<'_>, least: Trust) -> Result<Cuts> {
    let mut cuts = PerRank::new(survey.trace, |_| Vec::new());
    let mut troubled = PerRank::new(survey.trace, |_| vec![true]);
    for _ in 0..MOST_ROUNDS {
        if !cut_further(survey, &mut cuts, &troubled) {
            break;
        }
        troubled = fit_parts(survey, &mut cuts, least, Purpose::Locate)?;
    }
    cuts.iter_mut().for_each(|cuts| cuts.retain(is_jump));
    if cuts.iter().any(|cuts| !cuts.is_empty()) {
        fit_parts(survey, &mut cuts, least, Purpose::Measure)?;
        cuts.iter_mut().for_each(|cuts| cuts.retain(is_jump));
        level(survey, &mut cuts);
    }
    Ok(cuts)
}

fn is_jump(cut: &Jump) -> bool {
    cut.at.step_back > 0.0 || cut.seconds.abs() > SMALLEST_JUMP
}

/// Cuts the `troubled` parts of each rank at their steps back and their longest pauses. Returns
/// whether there were any.
fn cut_further(survey: &Survey<'_>, cuts: &mut Cuts, troubled: &PerRank<Vec<bool>>) -> bool {
    let parts = troubled.iter().flatten().filter(|&&is_troubled| is_troubled).count();
    let most = (CUTS_OF_A_ROUND / parts.max(1)).clamp(CUTS_OF_A_PART[0], CUTS_OF_A_PART[1]);
    let new = survey.context.map(RankIndex::all(survey.trace), |rank| {
        let (cuts, troubled) = (&cuts[rank], &troubled[rank]);
        let (mut steps, mut pauses) = (Vec::new(), vec![Vec::<Break>::new(); troubled.len()]);
        let (mut clock, mut latest) = (ContinuousClock::new(&[]), f64::MIN);
        let events = survey.trace.rank_events(rank.rank(survey.trace).number());
        for event in events.take_while(|_| troubled.contains(&true)) {
            let at = clock.break_before(&event);
            // Threads may log slightly out of order, and a pause is one of them all.
            let is_pause = at.before >= latest && at.after > at.before;
            latest = if at.step_back > 0.0 { f64::MIN } else { latest.max(at.before) };
            if at.step_back > 0.0 && cuts.is_empty() && steps.len() < MOST_STEPS_BACK {
                steps.push(at);
            } else if is_pause
                && let Err(part) = cuts.binary_search_by(|cut| cut.at.order(&at))
                && troubled[part]
            {
                let is_longer = |it: &Break| it.after - it.before >= at.after - at.before;
                let place = pauses[part].partition_point(is_longer);
                pauses[part].insert(place, at);
                pauses[part].truncate(most);
            }
        }
        steps.into_iter().chain(pauses.concat()).map(|at| Jump { at, seconds: 0.0 }).collect()
    });
    let is_any = new.iter().any(|new: &Vec<_>| !new.is_empty());
    for (cuts, new) in cuts.iter_mut().zip(new) {
        cuts.extend(new);
        cuts.sort_by(|a, b| a.at.order(&b.at));
    }
    is_any
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Locate,
    Measure,
}

/// Fits a clock to each part, and gives each cut its step. Returns which parts the fit violates.
fn fit_parts(
    survey: &mut Survey<'_>,
    cuts: &mut Cuts,
    least: Trust,
    purpose: Purpose,
) -> Result<PerRank<Vec<bool>>> {
    cuts.iter_mut().flatten().for_each(|cut| cut.seconds = 0.0);
    survey.hypothesis.jumps = cuts.clone();
    let evidence = Evidence::gather(survey, ClockMap::by_part)?;
    let ClockMap { of_rank, spans, .. } = &evidence.clocks;
    let mut seams = Vec::new();
    for (rank, cuts) in cuts.indexed() {
        for (Jump { at, .. }, clock) in cuts.iter().zip(of_rank[rank]..) {
            let ends = [(clock, at.before), (clock + 1, at.after)];
            // A clock is likelier to have been set where its own log looks like it.
            let sign = if at.step_back > 0.0 { f64::MAX } else { at.after - at.before };
            seams.push(Seam::of_parts(ends.map(|(clock, time)| Reading { clock, time }), sign));
        }
    }
    let ends: Vec<_> = seams.iter().map(|seam| seam.ends).collect();
    let mut list: Vec<_> = evidence.constraints.iter().filter(|it| it.trust >= least).collect();
    // No jump takes more time out of a pause than that has.
    list.extend(ends.iter().zip(list.last().map_or(0, |it| it.link + 1)..).map(|(ends, link)| {
        Constraint { earlier: &ends[..1], later: &ends[1..], trust: Trust::Message, link }
    }));
    let curves: Vec<Curve> = match purpose {
        Purpose::Locate => fit::stepped(&list, &mut seams, survey.setting(spans)),
        Purpose::Measure => fit::simplest(&list, survey.setting(spans)).curves,
    };

    let bend = |clock: u32| BEND * (spans[clock as usize][1] - spans[clock as usize][0]);
    for (cut, seam) in cuts.iter_mut().flatten().zip(&seams) {
        let (step, [earlier, later]) = (seam.step(&curves), seam.ends.map(|it| bend(it.clock)));
        let is_bend = cut.at.step_back == 0.0 && step.abs() < SMALLEST_JUMP + earlier.min(later);
        cut.seconds = if is_bend { 0.0 } else { step };
    }
    let mut is_troubled = vec![false; spans.len()];
    for one in list.iter().filter(|one| one.slack(&curves) < -SMALLEST_JUMP / 2.0 - survey.tick) {
        one.tightest_pair(&curves).iter().for_each(|it| is_troubled[it.clock as usize] = true);
    }
    let parts = |rank| is_troubled[of_rank[rank] as usize..][..=cuts[rank].len()].to_vec();
    Ok(PerRank::new(survey.trace, parts))
}

/// A clock that is set takes all its ranks with it, and a damaged time leaves its clock as it was.
/// So where the steps of such ranks add up to nearly the same, or to nearly nothing, they are made to.
fn level(survey: &Survey<'_>, cuts: &mut Cuts) {
    let mut sums = HashMap::<_, Vec<_>>::default();
    for (rank, cuts) in RankIndex::all(survey.trace).zip(cuts.iter_mut()) {
        let mut sum = 0.0;
        for cut in cuts {
            sum -= cut.size();
            sums.entry(Tie::of(survey, rank, true)).or_default().push((sum, cut));
        }
    }
    // For now each cut holds the sum of the steps up to it.
    for sums in sums.values_mut() {
        sums.sort_by(|a, b| a.0.total_cmp(&b.0));
        for alike in sums.chunk_by_mut(|a, b| b.0 - a.0 < SMALLEST_JUMP / 4.0) {
            let median = alike[alike.len() / 2].0;
            let sum = if median.abs() < SMALLEST_JUMP / 4.0 { 0.0 } else { median };
            alike.iter_mut().for_each(|(_, cut)| cut.seconds = sum);
        }
    }
    for cuts in cuts.iter_mut() {
        let mut before = 0.0;
        for cut in cuts {
            cut.seconds -= std::mem::replace(&mut before, cut.seconds) + cut.at.step_back;
        }
    }
}
