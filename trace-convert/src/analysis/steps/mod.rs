//! The steps of the main loop: how long they take, which are slow, and whether they grow.
//!
//! The [`anchor`] divides one rank's time into steps. Each is held against Tukey's resistant line
//! through all of them, so that steady growth makes none slow. If the slow ones matter, the
//! [`contrast`] with the others says what all ranks do in them.

mod anchor;
mod contrast;

use serde::Serialize;

use super::delays::Cursor;
use super::locations::Location;
use super::numbers::{descending, lower_median, ratio};
use super::places::Places;
use super::thresholds::{GROWING, NAMED, SLOW_STEP, SPREAD};
use super::tracing::Traced;
use crate::error::Result;
use crate::selection::Selection;
use anchor::{Boundary, MainLoop, Walk};
use contrast::Division;
pub use contrast::{Contrast, Culprit};

/// The most runs of slow steps that are listed.
const MOST_LISTED: usize = 100;
/// Fewer steps than this do not show what is usual.
const FEWEST_TO_CONTRAST: u64 = 8;

/// The main loop of a program.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Steps {
    /// How many steps it has.
    pub count: u64,
    /// The seconds after the trace's first record at which it starts.
    pub start_s: f64,
    /// Those at which it ends.
    pub end_s: f64,
    /// The length of a typical step.
    pub median_s: f64,
    /// The 100 runs of slow steps that lose the most time, in order.
    pub slow: Vec<SlowSteps>,
    /// The median of the last third of the steps over that of the first.
    pub growth: f64,
    /// The program's own time before it, from the end of `MPI_Init`.
    pub before_s: f64,
    /// Its time after it, up to `MPI_Finalize`.
    pub after_s: f64,
    /// The state that marks each step, if the user's marks gave them.
    pub mark: Option<String>,
    /// The seconds of each step, or in a long run the mean of each few.
    #[serde(skip)]
    pub(crate) seconds: Vec<f64>,
    /// The seconds that the slow steps lose, and how they differ if that is notable.
    #[serde(skip)]
    pub(crate) excess_s: f64,
    #[serde(skip)]
    pub(crate) contrast: Option<Contrast>,
}

/// Neighbouring steps that take at least twice as long as they should.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct SlowSteps {
    /// The first of them, counted from 0.
    pub first: u64,
    /// The last of them.
    pub last: u64,
    /// How many times as long they take.
    pub ratio: f64,
}

/// One step, or a few that were joined.
#[derive(Clone, Copy)]
struct Step {
    ends: [Boundary; 2],
    seconds: f64,
    expected: f64,
}

impl Step {
    fn count(&self) -> f64 {
        (self.ends[1].step - self.ends[0].step) as f64
    }

    fn is_slow(&self) -> bool {
        self.expected > 0.0 && self.seconds >= SLOW_STEP * self.expected
    }
}

impl Steps {
    /// The steps on a typical one of `members`, if a loop takes a notable part of `length_s`.
    pub(crate) fn find(
        selection: &Selection,
        traced: &Traced,
        places: &Places<'_>,
        members: &[Location],
        length_s: f64,
    ) -> Result<Option<Self>> {
        // Lost records would make one step of many.
        if selection.has_gap() {
            return Ok(None);
        }
        let window = selection.window();
        let visits = |location: Location| {
            let mut visits = 0.0;
            traced.totals[traced.locations.position(location)]
                .for_each(|_, it| visits += it.visits);
            (location, visits)
        };
        let by_visits = descending(members.iter().copied().map(visits), |it| it.1);
        let Some(&(typical, _)) = by_visits.get(members.len().saturating_sub(1) / 2) else {
            return Ok(None);
        };
        let span = traced.lifetimes.program([typical.rank()].into_iter()).map(|it| it.seconds());
        let cursor =
            || Cursor::new(&traced.itineraries, traced.locations.position(typical), window);
        let walk = Walk { cursor, paths: &traced.itineraries.paths, window, span };
        let Some(MainLoop { mark, boundaries }) = walk.main_loop()? else { return Ok(None) };
        let (first, last) = (boundaries[0], boundaries[boundaries.len() - 1]);
        if last.time - first.time < SPREAD * length_s || last.step < 2 {
            return Ok(None);
        }

        let (steps, growth) = with_trend(&boundaries);
        let sum = |steps: &[Step], of: fn(&Step) -> f64| steps.iter().map(of).sum::<f64>();
        let (runs, usual): (Vec<_>, Vec<_>) =
            steps.chunk_by(|a, b| a.is_slow() == b.is_slow()).partition(|run| run[0].is_slow());
        let excess = |run: &&[Step]| sum(run, |it| it.seconds - it.expected);
        let ends = |run: &[Step]| [run[0].ends[0], run[run.len() - 1].ends[1]];
        let division = Division {
            whole: [first.time, last.time],
            slow: runs.iter().map(|run| ends(run).map(|it| it.time)).collect(),
            scale: ratio(
                runs.iter().map(|run| sum(run, |it| it.expected)).sum(),
                usual.iter().map(|run| sum(run, |it| it.seconds)).sum(),
            ),
            excess_s: runs.iter().map(excess).sum(),
        };
        let contrast =
            match last.step >= FEWEST_TO_CONTRAST && division.excess_s >= NAMED * length_s {
                true => division.contrast(selection.context(), traced, places, members)?,
                false => None,
            };
        let row = |run: &[Step]| SlowSteps {
            first: ends(run)[0].step,
            last: ends(run)[1].step - 1,
            ratio: sum(run, |it| it.seconds) / sum(run, |it| it.expected),
        };
        let mut slow: Vec<_> =
            descending(runs, excess).into_iter().take(MOST_LISTED).map(row).collect();
        slow.sort_by_key(|it| it.first);

        let seconds: Vec<_> = steps.iter().map(|it| it.seconds / it.count()).collect();
        let origin = selection.run().origin().seconds();
        let [_, end] = traced.lifetimes.program(members.iter().map(|it| it.rank()));
        Ok(Some(Self {
            count: last.step,
            start_s: first.time - origin,
            end_s: last.time - origin,
            median_s: lower_median(seconds.iter().copied()),
            slow,
            growth,
            before_s: (first.time - span[0]).max(0.0),
            after_s: (end.seconds() - last.time).max(0.0),
            mark: mark.map(|it| selection.trace().category(it).name().to_owned()),
            seconds,
            excess_s: division.excess_s,
            contrast,
        }))
    }

    pub(crate) fn are_growing(&self) -> bool {
        self.growth >= GROWING
    }
}

/// The steps with the seconds that the resistant line expects of each, and its growth.
fn with_trend(boundaries: &[Boundary]) -> (Vec<Step>, f64) {
    let step = |ends: &[Boundary]| {
        let seconds = (ends[1].time - ends[0].time - (ends[1].paused - ends[0].paused)).max(0.0);
        Step { ends: [ends[0], ends[1]], seconds, expected: 0.0 }
    };
    let mut steps: Vec<_> = boundaries.windows(2).map(step).collect();
    let each: Vec<_> = steps.iter().map(|it| it.seconds / it.count()).collect();
    let third = each.len().div_ceil(3);
    let [early, middle, late] = [0, (each.len() - third) / 2, each.len() - third]
        .map(|first| lower_median(each[first..first + third].iter().copied()));
    // Slow steps can fill one third, and then leave the middle far from the line between the others.
    let is_steady = (middle - (early + late) / 2.0).abs() <= (late - early).abs() / 3.0;
    let slope = if is_steady { ratio(late - early, (each.len() - third) as f64) } else { 0.0 };
    let level = lower_median(each.iter().zip(0..).map(|(it, at)| it - slope * f64::from(at)));
    for (step, at) in steps.iter_mut().zip(0..) {
        step.expected = step.count() * (level + slope * f64::from(at)).max(early.min(late));
    }
    (steps, if is_steady && early > 0.0 { late / early } else { 1.0 })
}
