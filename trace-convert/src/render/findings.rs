//! The few things that a reader should know first, in plain words.

use super::diagnosis;
use crate::analysis::numbers::ratio;
use crate::analysis::{DiagnosisKind, Report};
use crate::sorting::descending;
use crate::text::{counted, duration, share};

/// A share of the run below this is not worth a sentence.
const NOTABLE: f64 = 0.01;
/// A load balance below this is.
const UNBALANCED: f64 = 0.9;

/// The diagnoses, then where the time went, then any reason for doubt.
pub fn of(report: &Report) -> Vec<String> {
    let mut findings: Vec<_> =
        report.diagnoses().iter().map(|it| diagnosis::text(report, it)).collect();
    let others = [healthy, mpi, idle, imbalance, state, clock_doubt, unfinished];
    findings.extend(others.into_iter().filter_map(|finding: fn(&Report) -> _| finding(report)));
    if findings.is_empty() {
        findings
            .push("Nothing that the trace records takes a notable share of the run.".to_owned());
    }
    findings
}

fn share_of_run(report: &Report, seconds: f64) -> f64 {
    ratio(seconds, report.available_s())
}

fn is_unbalanced(report: &Report) -> bool {
    report.efficiency.as_ref().is_some_and(|all| all.load_balance < UNBALANCED)
        && idle(report).is_none()
}

/// Only a whole run is called healthy, and only one that shows how its ranks work together.
fn healthy(report: &Report) -> Option<String> {
    let trace = report.run().trace();
    let is_whole = report.ranks.len() == trace.world_size() as usize
        && trace.ranks().iter().all(|rank| rank.is_complete())
        && unfinished(report).is_none();
    let is_sound =
        report.diagnoses().is_empty() && report.clock.backward_after == 0 && !is_unbalanced(report);
    (is_whole && is_sound && !report.calls.is_empty())
        .then(|| "The run looks healthy: no rank holds the others up for long.".to_owned())
}

fn mpi(report: &Report) -> Option<String> {
    // The calls of a hang never end, and would outweigh all others.
    let (top, parts) =
        (report.calls.first().filter(|_| report.hang().is_none())?, report.breakdown);
    let of_run = |seconds| share(share_of_run(report, seconds));
    let io = if parts.io_s > 0.0 { format!(", {} I/O", of_run(parts.io_s)) } else { String::new() };
    let finished: f64 = report.ranks.iter().map(|row| row.waits.finalize_wait_s).sum();
    let finished = (finished > 0.0).then(|| {
        format!(" For another {}, ranks had finished and others had not.", of_run(finished))
    });
    Some(format!(
        "MPI calls took {} of the run, led by {} with {}. That is {} waiting, {} transfer and overhead{io}, and \
         {} unexplained.{}",
        of_run(report.task_time.mpi_time_s.total),
        top.name.trim(),
        of_run(top.time.total_s),
        of_run(parts.wait_s),
        of_run(parts.transfer_s),
        of_run(parts.unexplained_s),
        finished.unwrap_or_default(),
    ))
}

fn idle(report: &Report) -> Option<String> {
    let servers = report.ranks.iter().filter(|row| row.waits.idle_s > 0.0);
    let part = share_of_run(report, servers.clone().map(|row| row.waits.idle_s).sum());
    let ranks: Vec<_> = servers.map(|row| row.rank).collect();
    (part >= NOTABLE).then(|| {
        let verb = if ranks.len() == 1 { "has" } else { "have" };
        format!(
            "{} {verb} a thread that does little but wait for the others, as a master or a listener does. \
             That is {} of the run, and nobody is blamed for it.",
            diagnosis::subject(report, &ranks),
            share(part)
        )
    })
}

/// An uneven load that no diagnosis has put down to its ranks, as when they never wait.
fn imbalance(report: &Report) -> Option<String> {
    let is_told = report
        .diagnoses()
        .iter()
        .any(|it| !it.ranks.is_empty() || it.kind == DiagnosisKind::Unexplained);
    let useful =
        report.efficiency.as_ref().filter(|_| is_unbalanced(report) && !is_told)?.useful_time_s;
    let saving = ratio(useful.max - useful.mean, report.task_time.app_time_s.max);
    (saving >= NOTABLE).then(|| {
        format!(
            "The load is uneven: the most that a rank worked is {}, and the average is {}. An even load could \
             save {} of the run.",
            duration(useful.max),
            duration(useful.mean),
            share(saving)
        )
    })
}

/// The largest of the program's own states, if that is all there is to tell or it is one of many.
fn state(report: &Report) -> Option<String> {
    let states = descending(report.states.iter().filter(|row| !row.mpi), |row| row.self_s);
    let top = states.first().filter(|top| share_of_run(report, top.self_s) >= NOTABLE)?;
    let unfinished = match top.unfinished {
        0 => String::new(),
        count => format!(" Of its {}, {count} never end.", counted(top.count, "start")),
    };
    let (places, unit) = match top.threads > top.ranks {
        true => (top.threads, "thread that has it"),
        false => (report.ranks.len(), "rank"),
    };
    (states.len() > 1 || report.calls.is_empty()).then(|| {
        format!(
            "Of the states that are not MPI calls, \"{}\" took the most time: {} on an average {unit}.{unfinished}",
            top.name.trim(),
            duration(ratio(top.self_s, places as f64))
        )
    })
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
    (part >= 0.1 && share_of_run(report, uncertain) >= NOTABLE).then(|| {
        format!(
            "{} of the waiting is uncertain: the trace cannot rule out that clock error explains it.",
            share(part)
        )
    })
}

fn unfinished(report: &Report) -> Option<String> {
    let calls =
        report.states.iter().filter(|row| row.mpi && row.unfinished > 0 && report.hang().is_none());
    let count = calls.clone().map(|row| row.unfinished).sum();
    let top = calls.min_by_key(|row| std::cmp::Reverse(row.unfinished))?;
    Some(format!(
        "The log stops inside {} ({} in {}), so the run may have crashed or hung.",
        counted(count, "MPI call"),
        top.unfinished,
        top.name.trim()
    ))
}
