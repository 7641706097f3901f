//! The steps of the main loop in words.

use super::place::describe;
use crate::analysis::numbers::ratio;
use crate::analysis::steps::{Contrast, Culprit};
use crate::analysis::thresholds::SLOW_STEP;
use crate::analysis::verdict::Health;
use crate::analysis::{DiagnosisKind, Report, SlowSteps};
use crate::text::{counted, duration, share};

/// The most runs of slow steps that a sentence lists.
const MOST_LISTED: usize = 4;

/// How the run divides into start-up, loop and end, and how the steps differ.
pub fn finding(report: &Report) -> Option<String> {
    let steps = report.steps.as_ref().filter(|_| report.verdict.health != Health::TooShort)?;
    let mut text = format!(
        "The program takes {} to start, {} for {} of typically {}, and {} to end.",
        duration(steps.before_s),
        duration(steps.end_s - steps.start_s),
        counted(steps.count, "step"),
        duration(steps.median_s),
        duration(steps.after_s),
    );
    if steps.are_growing() {
        let more = share(steps.growth - 1.0);
        text += &format!(" The steps grow: the last third takes {more} longer than the first.");
    }
    let is_told = report.diagnoses().iter().any(|it| it.kind == DiagnosisKind::SlowSteps);
    text.extend(slow(report).filter(|_| !is_told).map(|it| format!(" {it}")));
    Some(text)
}

/// Which steps are slow and what differs in them, if they matter.
pub fn slow(report: &Report) -> Option<String> {
    let steps = report.steps.as_ref()?;
    let Contrast { place, visits, culprit, .. } = steps.contrast.as_ref()?;
    let count = |run: &SlowSteps| run.last - run.first + 1;
    let all: u64 = steps.slow.iter().map(count).sum();
    let times = ratio(steps.slow.iter().map(|it| it.ratio * count(it) as f64).sum(), all as f64);
    let range = |run: &SlowSteps| match count(run) {
        1 => run.first.to_string(),
        _ => format!("{}-{}", run.first, run.last),
    };
    let ranges: Vec<_> = steps.slow.iter().take(MOST_LISTED).map(range).collect();
    let more = if steps.slow.len() > MOST_LISTED { " and more" } else { "" };
    let (noun, verb) = if all == 1 { ("Step", "takes") } else { ("Steps", "take") };
    let who = match culprit {
        Culprit::AllRanks => "all ranks work longer".to_owned(),
        Culprit::Rank(rank) => format!("rank {rank} works longer"),
        Culprit::Nobody => "the ranks spend longer".to_owned(),
    };
    let often =
        (*visits >= SLOW_STEP).then(|| format!(", which is run {visits:.1} times as often"));
    Some(format!(
        "{noun} {}{more} {verb} {times:.1} times as long as the others: {who} {}{}.",
        ranges.join(", "),
        describe(place),
        often.unwrap_or_default()
    ))
}
