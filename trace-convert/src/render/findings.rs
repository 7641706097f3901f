//! The few things that a reader should know first, in plain words.

use super::{diagnosis, reasons, steps};
use crate::analysis::Report;
use crate::analysis::numbers::{descending, ratio};
use crate::analysis::thresholds::{INHERENT, NAMED};
use crate::analysis::verdict::Health;
use crate::text::{counted, duration, share};

/// A share of the run below this is not worth a sentence.
const NOTABLE: f64 = 0.01;

/// The diagnoses, then where the time went, then any reason for doubt.
pub fn of(report: &Report) -> Vec<String> {
    if let Some(training) = &report.training {
        return [super::training::findings(report, training), Vec::from_iter(clock_doubt(report))]
            .concat();
    }
    let mut findings: Vec<_> =
        report.diagnoses().iter().map(|it| diagnosis::text(report, it)).collect();
    let after_hang = usize::from(report.hang().is_some()).min(findings.len());
    findings.splice(after_hang..after_hang, super::check::sentences(&report.errors, report.hang()));
    let others = [
        health,
        dropped,
        mpi,
        reasons::own_time,
        steps::finding,
        idle,
        state,
        reasons::unseen,
        clock_doubt,
        unfinished,
    ];
    findings.extend(others.into_iter().filter_map(|finding: fn(&Report) -> _| finding(report)));
    findings.extend(findings.is_empty().then(|| without_calls(report)));
    findings
}

fn share_of_run(report: &Report, seconds: f64) -> f64 {
    ratio(seconds, report.available_s())
}

fn health(report: &Report) -> Option<String> {
    match report.verdict.health {
        Health::Healthy => Some(format!(
            "The run looks healthy: no rank holds the others up for long. In a replay, no rank, host or link \
             costs {} of it, and MPI's own time is under {}. {}",
            share(NAMED).replace(".0", ""),
            share(INHERENT),
            reasons::examined(report)
        )),
        Health::TooShort => Some(format!(
            "The run is too short to judge: the program has {} between MPI_Init and MPI_Finalize, of {} in all.",
            duration(report.length_s),
            duration(report.duration_s)
        )),
        Health::Unproven => None,
    }
}

/// All that can be said of a trace in which no one state stands out either.
fn without_calls(report: &Report) -> String {
    let seconds: f64 = report.states.iter().map(|row| row.self_s).sum();
    if share_of_run(report, seconds) < NOTABLE {
        return "Nothing that the trace records takes a notable share of the run.".to_owned();
    }
    format!(
        "The trace has no MPI calls, so it cannot show who waits for whom. Its {} are busy for {} of the run, \
         in {} of which none stands out.",
        counted(report.ranks.len() as u64, "rank"),
        share(share_of_run(report, seconds).min(1.0)),
        counted(report.states.len() as u64, "state")
    )
}

/// Says which figures cover the whole run, if not all do.
fn dropped(report: &Report) -> Option<String> {
    let seconds: f64 = report.ranks.iter().map(|row| row.dropped_s).sum();
    (seconds > 0.0).then(|| {
        format!(
            "For {} of the run there are only sums. Counts, times and bytes by function, call site and \
             phase cover the whole run. Waits, their causes, gains, steps, the critical path, and the tables \
             of ranks, pairs and sizes cover the rest.",
            share(ratio(seconds, report.task_time.app_time_s.total))
        )
    })
}

fn mpi(report: &Report) -> Option<String> {
    // The calls of a hang never end, and would outweigh all others.
    let is_telling = report.hang().is_none() && report.verdict.health != Health::TooShort;
    let (top, parts) = (report.calls.first().filter(|_| is_telling)?, report.breakdown);
    let of_run = |seconds| share(share_of_run(report, seconds));
    let io = if parts.io_s > 0.0 { format!(", {} I/O", of_run(parts.io_s)) } else { String::new() };
    let finished: f64 = report.ranks.iter().map(|row| row.waits.finalize_wait_s).sum();
    let finished = (finished > 0.0).then(|| {
        format!(" For another {}, ranks had finished and others had not.", of_run(finished))
    });
    let starved = match share_of_run(report, parts.no_core_s) {
        part @ NAMED.. => {
            format!(" For {} of the run, calls that waited for nobody had no core.", share(part))
        }
        _ => String::new(),
    };
    let dropped: f64 = report.ranks.iter().map(|row| row.dropped_s).sum();
    let of_whole = |seconds| share(ratio(seconds, report.available_s() + dropped));
    let subject = if dropped > 0.0 { "What was kept has" } else { "That is" };
    Some(format!(
        "MPI calls took {} of the run, led by {} with {}. {subject} {} waiting, {} transfer and overhead{io}, and \
         {} unexplained.{starved}{}",
        of_whole(report.task_time.mpi_time_s.total),
        top.name.trim(),
        of_whole(top.time.total_s),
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
