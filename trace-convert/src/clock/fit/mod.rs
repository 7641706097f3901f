//! Finding the simplest clocks that explain the constraints.
//!
//! Straight clocks come first. If they cannot fit, each clock becomes a smooth curve of many
//! pieces. The constraints that even those curves violate are outliers, and without them the
//! recorded clocks and then straight ones get another chance.

mod problem;

use foldhash::HashSet;

use super::constraints::{self, Constraint, Reading};
use super::curve::{Curve, largest};
use super::hypothesis;
use crate::context::Context;
use problem::{Goal, Model};

/// More drift than a quartz clock has. It is accepted only where it explains what less cannot.
const QUARTZ_DRIFT: f64 = 300e-6;
/// More drift than any clock has.
const ANY_DRIFT: f64 = 0.05;
/// The most by which the rates of two clocks can part under NTP, which slews each by 500 ppm.
const NTP_SLEW: f64 = 1000e-6;
/// A change of rate by so much in the middle of a piece is not taken for a contradiction.
const USUAL_SLEW: f64 = 100e-6;
/// A violation of so many seconds may be the solver's.
const PRECISION: f64 = 0.1e-6;
/// A fit to some of the collective calls may violate others by so many seconds.
pub const FIT_ERROR: f64 = 5e-6;
/// A violation of so many seconds is no sign that anything was assumed wrongly.
const SLIGHT_VIOLATION: f64 = 50e-6;
/// The edges that collective calls add to the first try at straight clocks.
const CALL_EDGES: usize = 4000;
/// With so many calls of each link in a first try, it is worth making the fit precise.
const PRECISE_PERIODS: usize = 32;
/// A fit in pieces has a row for this many events, so that it costs about as much as reading them.
const EVENTS_PER_ROW: u64 = 32;
/// The least and the most rows that it may have.
const ROWS: [u64; 2] = [1500, 100_000];
/// Curves get at least so many, since a short log may be of a long run.
const ROWS_OF_CURVES: usize = 6000;
/// The cost of the slack of a message that was awaited, as a share of that of a violation.
const AWAITED_COST: f64 = 0.2;
/// A straight clock is drawn to a message that it awaited in each of so many parts of the run.
const PERIODS_OF_LINES: usize = 4;
const MOST_PIECES: usize = 1024;
/// How often a fit is repeated with a better choice of constraints.
const MOST_ROUNDS: usize = 4;
/// With more links than this for each clock, as in an all-to-all, a fit takes only some of them.
const MANY_LINKS: usize = 32;
/// How often such a fit is repeated with more.
const MOST_ROUNDS_OF_MANY: usize = 16;

/// What is known of the clocks before they are fitted.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    /// The earliest and the latest reading of each clock.
    pub spans: &'a [[f64; 2]],
    /// The coarsest resolution of any clock in seconds, or zero if all are fine.
    pub tick: f64,
    /// The number of events in the trace.
    pub events: u64,
    pub context: &'a Context,
    /// What to add to each clock where the evidence leaves that open, if that is anything.
    pub expected: Option<&'a [Curve]>,
    /// Whether some messages go only one way. The clocks then have no middle of their bounds to be
    /// in, and long stretches without any.
    pub is_one_way: bool,
    /// The messages of calls that waited, with an earlier fit that tells which of them came last.
    pub awaited: Option<(&'a [Constraint<'a>], &'a [Curve])>,
}

/// Two readings whose distance is probably known, so that a fit pays for any step away from that.
#[derive(Clone, Copy)]
pub struct Seam {
    pub ends: [Reading; 2],
    /// The seconds that they are probably apart.
    length: f64,
    /// The cost of a step, as a share of that of a violation.
    cost: f64,
}

impl Seam {
    /// Two parts of one log. A step between them costs less where one of so many seconds is expected.
    pub fn of_parts(ends: [Reading; 2], seconds: f64) -> Self {
        let cost = 0.01 + 0.4 / (1.0 + seconds.abs() / SLIGHT_VIOLATION).powf(0.25);
        Self { ends, length: ends[1].time - ends[0].time, cost }
    }

    /// A message whose receiver was waiting for it.
    fn of_awaited(message: Constraint<'_>) -> Self {
        Self { ends: [message.earlier[0], message.later[0]], length: 0.0, cost: AWAITED_COST }
    }

    /// The seconds by which `curves` put its ends further apart than they probably are.
    pub fn step(&self, curves: &[Curve]) -> f64 {
        let [earlier, later] = self.ends.map(|end| curves[end.clock as usize].at(end.time));
        (self.ends[1].time - self.ends[0].time - self.length) + (later - earlier)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Recorded,
    Straight,
    Piecewise,
}

#[derive(Clone)]
pub struct Fit {
    /// What to add to each clock.
    pub curves: Vec<Curve>,
    pub shape: Shape,
    /// The seconds of violation that the clocks' tick and the length of the pieces can account for.
    pub tolerance: f64,
    /// False if the solver gave up, so that the curves are only a first guess.
    pub has_converged: bool,
}

impl Fit {
    pub fn recorded(setting: Setting<'_>) -> Self {
        Self::new(recorded(setting.spans), Shape::Recorded, setting)
    }

    fn new(curves: Vec<Curve>, shape: Shape, setting: Setting<'_>) -> Self {
        let tolerance = setting.tick + PRECISION;
        Self { curves, shape, tolerance, has_converged: true }
    }

    /// The seconds by which it violates the worst of `list`, or zero.
    pub fn worst_violation(&self, list: &[Constraint<'_>]) -> f64 {
        list.iter().map(|one| -one.slack(&self.curves)).fold(0.0, f64::max)
    }

    /// The most seconds of violation that can be the fit's own, as where a curve rounds a corner.
    pub fn slight_violation(&self) -> f64 {
        match self.shape {
            Shape::Recorded => self.tolerance,
            _ => SLIGHT_VIOLATION.max(4.0 * self.tolerance),
        }
    }

    fn explains(&self, list: &[Constraint<'_>]) -> bool {
        self.worst_violation(list) <= self.tolerance
    }
}

/// Curves that leave every clock as it is.
pub fn recorded(spans: &[[f64; 2]]) -> Vec<Curve> {
    spans.iter().map(|&span| Curve::constant(span, 0.0)).collect()
}

/// The simplest clocks that explain `list`, outliers aside.
pub fn simplest(list: &[Constraint<'_>], setting: Setting<'_>) -> Fit {
    let mut lines = recorded_or_straight(list, setting);
    if lines.explains(list) {
        return lines;
    }
    let mut inliers = without_gross_outliers(list, &lines, setting);
    if inliers.len() < list.len() {
        lines = recorded_or_straight(&inliers, setting);
        if lines.explains(&inliers) {
            return lines;
        }
    }
    let before = inliers.len();
    let curves = piecewise(&mut inliers, &[], lines, setting);
    let lines = (inliers.len() < before).then(|| recorded_or_straight(&inliers, setting));
    lines.filter(|lines| lines.explains(&inliers)).unwrap_or(curves)
}

/// Straight clocks that have few steps at their `seams`, and few violations. A second fit makes
/// the steps of the first cheap, which gathers a step that was spread (reweighted L1 minimisation).
/// The `list` ends with a constraint for each seam.
pub fn stepped(list: &[Constraint<'_>], seams: &mut [Seam], setting: Setting<'_>) -> Vec<Curve> {
    let evidence = &list[..list.len() - seams.len()];
    let mut curves = problem::first_guess(evidence, &setting.expected());
    // A part without evidence starts as the one before it, but no later than the one after it.
    let readings = evidence.iter().flat_map(|one| one.earlier.iter().chain(one.later));
    let known: HashSet<_> = readings.map(|reading| reading.clock).collect();
    for seam in seams.iter().filter(|seam| !known.contains(&seam.ends[1].clock)) {
        let clock = seam.ends[1].clock as usize;
        curves[clock] = curves[clock].raised(-seam.step(&curves));
    }
    for seam in seams.iter().rev().filter(|seam| !known.contains(&seam.ends[0].clock)) {
        let clock = seam.ends[0].clock as usize;
        curves[clock] = curves[clock].raised((seam.length + seam.step(&curves)).min(0.0));
    }
    let periods = (setting.rows() / constraints::size_of_links(list).max(1)).max(4);
    for _ in 0..2 {
        let chosen = constraints::tightest(list, &curves, setting.spans, periods);
        let model = Model { seams, ..Model::straight(Goal::Robust, NTP_SLEW) };
        let Some(solution) = problem::solve(&chosen, setting, &curves, model) else { break };
        curves = solution.curves;
        seams.iter_mut().for_each(|seam| *seam = Seam::of_parts(seam.ends, seam.step(&curves)));
    }
    curves
}

fn recorded_or_straight(list: &[Constraint<'_>], setting: Setting<'_>) -> Fit {
    let recorded = Fit::recorded(setting);
    if recorded.worst_violation(list) <= setting.tick { recorded } else { straight(list, setting) }
}

/// Leaves out what robust straight clocks violate, if that is a stray record or two, or is by more
/// than slewing could bend a clock. The strict `lines` are only a first guess.
fn without_gross_outliers<'a>(
    list: &[Constraint<'a>],
    lines: &Fit,
    setting: Setting<'_>,
) -> Vec<Constraint<'a>> {
    let spans = setting.spans;
    let periods = (setting.rows() / 4 / constraints::size_of_links(list).max(1)).clamp(4, 32);
    let chosen = constraints::tightest(list, &lines.curves, spans, periods);
    let model = Model::straight(Goal::RobustByLink, QUARTZ_DRIFT);
    let Some(robust) = problem::solve(&chosen, setting, &lines.curves, model) else {
        return list.to_vec();
    };
    let mut violations: Vec<_> = list.iter().map(|one| -one.slack(&robust.curves)).collect();
    violations.retain(|&seconds| seconds > lines.tolerance);
    let limit = match violations.len() as f64 <= hypothesis::strays(setting.events) {
        true => 0.0,
        // A wrong constraint drags others a little way with it.
        false => (NTP_SLEW * setting.duration() / 8.0).max(largest(violations) / 4.0),
    };
    list.iter()
        .filter(|one| -one.slack(&robust.curves) <= limit + lines.tolerance)
        .copied()
        .collect()
}

/// The straight clocks whose worst violation is least, or whose least slack is greatest.
fn straight(list: &[Constraint<'_>], setting: Setting<'_>) -> Fit {
    let quartz = straight_within(list, setting, QUARTZ_DRIFT);
    let is_limited = largest(quartz.curves.iter().map(Curve::slope)) > 0.9 * QUARTZ_DRIFT;
    if !is_limited || quartz.explains(list) {
        return quartz;
    }
    let any = straight_within(list, setting, ANY_DRIFT);
    let is_better =
        any.explains(list) || 10.0 * any.worst_violation(list) < quartz.worst_violation(list);
    if is_better { any } else { quartz }
}

/// Fits to the convex hulls of the messages and to some of the collective calls, and then adds
/// the calls that turn out to matter (constraint generation). Where the clocks have many links, it
/// does the same with the messages, so that the programme grows only with the clocks.
fn straight_within(list: &[Constraint<'_>], setting: Setting<'_>, slope_limit: f64) -> Fit {
    let Setting { spans, tick, .. } = setting;
    let (mut messages, mut calls) = (Vec::new(), Vec::new());
    for link in constraints::links(list) {
        match link[0].is_between_two_readings() {
            true => messages.extend(constraints::convex_hull(link)),
            false => calls.extend(link),
        }
    }
    let budget = CALL_EDGES.min(setting.rows());
    let periods = (budget / constraints::size_of_links(&calls).max(1)).max(4);
    // Calls alone give a precise fit only if the tightest are chosen, which a small fit can afford.
    let leeway = if messages.is_empty() && periods >= PRECISE_PERIODS { 0.1 } else { 0.9 };
    let are_many = constraints::links(&messages).count() > MANY_LINKS * spans.len();
    let message_count = messages.len();
    let mut chosen = messages;
    chosen.extend(constraints::tightest(&calls, &recorded(spans), spans, periods));

    let guess = problem::first_guess(&chosen, &setting.expected());
    let mut fit = Fit { has_converged: false, ..Fit::new(guess.clone(), Shape::Straight, setting) };
    let seams = &setting.last_messages(PERIODS_OF_LINES);
    let model = Model { seams, ..Model::straight(Goal::Strict, slope_limit) };
    let mut spare = Vec::new();
    if are_many {
        let calls = chosen.split_off(message_count);
        spare = std::mem::replace(&mut chosen, calls);
        chosen.extend(constraints::tightest_of_clocks(&spare, &guess, spans, f64::MAX));
    }
    for _ in 0..if are_many { MOST_ROUNDS_OF_MANY } else { MOST_ROUNDS } {
        let Some(solution) = problem::solve(&chosen, setting, &guess, model) else { break };
        fit = Fit::new(solution.curves, Shape::Straight, setting);
        // A call that holds with some of the margin would change little.
        let least = chosen.iter().map(|one| one.slack(&fit.curves)).fold(solution.margin, f64::min);
        let enough = least - leeway * least.abs().min(least + tick);
        let short: Vec<_> =
            calls.iter().filter(|call| call.slack(&fit.curves) < enough).copied().collect();
        let messages = constraints::tightest_of_clocks(&spare, &fit.curves, spans, enough);
        if short.is_empty() && messages.is_empty() || least < -fit.tolerance {
            break;
        }
        // If this round is the last, then what it misses so narrowly says nothing against lines.
        let missed = fit.worst_violation(&short);
        fit.tolerance += if missed < tick + FIT_ERROR { missed } else { 0.0 };
        chosen.extend(messages);
        chosen.extend(constraints::tightest(&short, &fit.curves, spans, periods));
    }
    fit
}

/// Fits smooth curves to the tightest constraints in each half of a piece, starting from `lines`.
/// Removes the outliers from `list`, the worst first, since those can make others seem violated.
/// The curves pay for the slack of the messages that were `awaited`.
pub fn piecewise(
    list: &mut Vec<Constraint<'_>>,
    awaited: &[Constraint<'_>],
    lines: Fit,
    setting: Setting<'_>,
) -> Fit {
    let spans = setting.spans;
    let rows_of_a_piece = 2 * constraints::size_of_links(list) + 3 * spans.len();
    let longest_link = constraints::links(list).map(<[_]>::len).max().unwrap_or(0);
    let rows = setting.rows().max(if setting.is_one_way { 0 } else { ROWS_OF_CURVES });
    let pieces = (rows / rows_of_a_piece).min(longest_link).clamp(2, MOST_PIECES);
    let spacing = setting.duration() / pieces as f64;
    let awaited = constraints::tightest(awaited, &lines.curves, spans, 2 * pieces);
    let slope_limit = if awaited.is_empty() { NTP_SLEW } else { USUAL_SLEW };
    let seams = awaited.into_iter().map(Seam::of_awaited).chain(setting.last_messages(2 * pieces));
    let seams = &Vec::from_iter(seams);
    let model =
        Model { pieces: pieces as u32, seams, ..Model::straight(Goal::Robust, slope_limit) };
    let tolerance = lines.tolerance + USUAL_SLEW * spacing / 4.0;

    let mut fit = Fit {
        tolerance,
        has_converged: false,
        ..Fit::new(lines.curves.clone(), lines.shape, setting)
    };
    for _ in 0..MOST_ROUNDS {
        let chosen = constraints::tightest(list, &fit.curves, spans, 2 * pieces);
        let Some(solution) = problem::solve(&chosen, setting, &lines.curves, model) else { break };
        fit = Fit {
            curves: solution.curves,
            shape: Shape::Piecewise,
            tolerance,
            has_converged: true,
        };
        let limit = tolerance.max(fit.worst_violation(&chosen) / 8.0);
        let is_done = fit.explains(list);
        if !fit.explains(&chosen) {
            list.retain(|one| one.slack(&fit.curves) >= -limit);
        }
        if is_done {
            break;
        }
    }
    fit
}

impl<'a> Setting<'a> {
    pub fn new(spans: &'a [[f64; 2]], tick: f64, events: u64, context: &'a Context) -> Self {
        Self { spans, tick, events, context, expected: None, is_one_way: false, awaited: None }
    }

    fn expected(&self) -> Vec<Curve> {
        self.expected.map_or_else(|| recorded(self.spans), <[_]>::to_vec)
    }

    /// For each clock and each of so many `periods`, the message that was awaited the most closely.
    fn last_messages(&self, periods: usize) -> Vec<Seam> {
        let (awaited, curves) = self.awaited.unwrap_or_default();
        let tightest = constraints::tightest_to_clocks(awaited, curves, self.spans, periods);
        tightest.into_iter().map(Seam::of_awaited).collect()
    }

    /// The most seconds by which usual slewing takes a clock off a straight line.
    pub fn usual_bend(&self) -> f64 {
        USUAL_SLEW * self.duration() / 4.0
    }

    /// The seconds that the run lasts.
    fn duration(&self) -> f64 {
        largest(self.spans.iter().map(|[start, end]| end - start))
    }

    /// The rows that a linear programme can afford.
    fn rows(&self) -> usize {
        (self.events / EVENTS_PER_ROW).clamp(ROWS[0], ROWS[1]) as usize
    }
}
