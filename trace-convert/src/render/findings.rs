//! The few things that a reader should know first, in plain words.

use crate::analysis::Report;
use crate::analysis::numbers::{descending, ratio};
use crate::analysis::ranks::RankRow;
use crate::analysis::waits::Pattern;
use crate::text::share;
use crate::text::{counted, duration};

/// A cost below this share of the run is not worth a sentence.
const NOTABLE: f64 = 0.01;
/// A load balance below this is.
const UNBALANCED: f64 = 0.9;

/// Who was waited for, then the largest costs, then any reason to doubt them.
pub fn of(report: &Report) -> Vec<String> {
    let costs = [mpi(report), largest_wait(report), imbalance(report), io(report), state(report)];
    let costs = descending(costs.into_iter().flatten(), |cost| cost.seconds);
    let mut findings = culprits(report);
    findings.extend(costs.into_iter().take(3).map(|cost| cost.sentence));
    findings.extend([clock_doubt(report), unfinished(report)].into_iter().flatten());
    if findings.is_empty() {
        findings
            .push("Nothing that the trace records takes a notable share of the run.".to_owned());
    }
    findings
}

struct Cost {
    seconds: f64,
    sentence: String,
}

impl Report {
    fn is_notable(&self, seconds: f64) -> bool {
        ratio(seconds, self.available_s()) >= NOTABLE
    }

    fn share(&self, seconds: f64) -> String {
        share(ratio(seconds, self.available_s()))
    }

    pub(super) fn wait_s(&self) -> f64 {
        self.ranks.iter().map(RankRow::wait_s).sum()
    }

    pub(super) fn uncertain_wait_s(&self) -> f64 {
        self.ranks.iter().map(|row| row.uncertain_wait_s).sum()
    }
}

/// The ranks that caused well over their part of the waiting.
fn culprits(report: &Report) -> Vec<String> {
    let waiting = report.wait_s();
    let ranks = descending(&report.ranks, |row| row.caused_wait_s);
    if !report.is_notable(waiting) || ranks.len() < 2 {
        return Vec::new();
    }
    let threshold = waiting * (1.5 / ranks.len() as f64).max(0.1);
    let sentence = |row: &&RankRow| {
        let host = row.host.as_ref().map(|host| format!(" ({host})")).unwrap_or_default();
        let excess =
            report.efficiency.as_ref().map(|all| row.useful_s() / all.useful_time_s.mean - 1.0);
        let reason = excess.filter(|&excess| excess >= NOTABLE).map(|excess| {
            format!(" It spent {} more time outside MPI than the average rank.", share(excess))
        });
        format!(
            "The others waited for rank {}{host}. That cost {} of the run and is {} of all waiting.{}",
            row.rank,
            report.share(row.caused_wait_s),
            share(row.caused_wait_s / waiting),
            reason.unwrap_or_default()
        )
    };
    if ranks[0].caused_wait_s < threshold {
        return vec![format!(
            "Waiting for other ranks cost {} of the run, but no rank stands out: none caused more \
             than {} of it.",
            report.share(waiting),
            share(ranks[0].caused_wait_s / waiting)
        )];
    }
    // A close second is named too, even if it falls just short.
    let threshold = threshold.min(0.8 * ranks[0].caused_wait_s);
    ranks.iter().take(2).filter(|row| row.caused_wait_s >= threshold).map(sentence).collect()
}

fn mpi(report: &Report) -> Option<Cost> {
    let (seconds, top) = (report.task_time.mpi_time_s.total, report.calls.first()?);
    let sentence = format!(
        "MPI calls took {} of the run, led by {} with {}.",
        report.share(seconds),
        top.name,
        report.share(top.time.total_s)
    );
    Some(Cost { seconds, sentence })
}

fn largest_wait(report: &Report) -> Option<Cost> {
    let top = report.waits.first().filter(|row| report.is_notable(row.sum.total_s))?;
    let awaited = match top.pattern {
        Pattern::LateSender => "messages that had not been sent yet",
        Pattern::Barrier | Pattern::AllToAll => "the last rank to arrive",
        Pattern::LateBroadcast => "the root to arrive",
        Pattern::EarlyReduce => "the first rank to bring its part",
    };
    let seconds = top.sum.total_s;
    let sentence =
        format!("Waiting in {} for {awaited} took {} of the run.", top.call, report.share(seconds));
    Some(Cost { seconds, sentence })
}

fn imbalance(report: &Report) -> Option<Cost> {
    let efficiency = report.efficiency.as_ref().filter(|all| all.load_balance < UNBALANCED)?;
    let useful = efficiency.useful_time_s;
    let saving = ratio(useful.max - useful.mean, report.task_time.app_time_s.max);
    let seconds = saving * report.available_s();
    let sentence = format!(
        "The load is uneven: rank {} worked for {} and the average rank for {}. An even load could \
         save {} of the run.",
        useful.max_rank,
        duration(useful.max),
        duration(useful.mean),
        share(saving)
    );
    report.is_notable(seconds).then_some(Cost { seconds, sentence })
}

fn io(report: &Report) -> Option<Cost> {
    let seconds = report.calls.iter().filter(|row| row.io).map(|row| row.time.total_s).sum();
    let sentence = format!("MPI-IO took {} of the run.", report.share(seconds));
    report.is_notable(seconds).then_some(Cost { seconds, sentence })
}

/// The largest of the program's own states, if that is all there is to tell or it is one of many.
fn state(report: &Report) -> Option<Cost> {
    let states = descending(report.states.iter().filter(|row| !row.mpi), |row| row.self_s);
    let top = states.first().filter(|top| report.is_notable(top.self_s))?;
    let sentence = format!(
        "Of the states that are not MPI calls, \"{}\" took the most time: {} on an average rank.",
        top.name,
        duration(ratio(top.self_s, report.ranks.len() as f64))
    );
    (states.len() > 1 || report.calls.is_empty()).then_some(Cost { seconds: top.self_s, sentence })
}

fn clock_doubt(report: &Report) -> Option<String> {
    if report.clock.backward_after > 0 {
        return Some(format!(
            "The clocks disagree, so the waits are unreliable: {} arrived before being sent.",
            counted(report.clock.backward_after, "message")
        ));
    }
    let uncertain = report.uncertain_wait_s();
    let part = ratio(uncertain, report.wait_s());
    (part >= 0.1 && report.is_notable(uncertain)).then(|| {
        format!(
            "{} of the waiting is uncertain: the trace cannot rule out that clock error explains it.",
            share(part)
        )
    })
}

fn unfinished(report: &Report) -> Option<String> {
    let calls = report.states.iter().filter(|row| row.mpi && row.unfinished > 0);
    let count = calls.clone().map(|row| row.unfinished).sum();
    let top = calls.min_by_key(|row| std::cmp::Reverse(row.unfinished))?;
    Some(format!(
        "The log stops inside {} ({} in {}), so the run may have crashed or hung.",
        counted(count, "MPI call"),
        top.unfinished,
        top.name
    ))
}
