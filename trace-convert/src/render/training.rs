//! The findings on a job whose calls run beside its computation, in words that do without MPI.

use super::diagnosis::subject;
use crate::analysis::diagnosis::ClockTrust;
use crate::analysis::numbers::{descending, ratio};
use crate::analysis::{
    Diagnosis, DiagnosisKind, ExtraKind, ExtraTime, Report, Training, TrainingRank,
};
use crate::text::{counted, duration, share};

/// The most ranges of steps, and the most places, that a sentence lists.
const MOST_RANGES: usize = 6;
const MOST_PLACES: usize = 3;
/// A place with less than this share of a rank's extra time is not worth naming.
const NOTABLE: f64 = 0.1;

pub fn findings(report: &Report, training: &Training) -> Vec<String> {
    let mut findings: Vec<_> =
        report.diagnoses().iter().map(|it| diagnosis(report, training, it)).collect();
    let names_nobody = report.diagnoses().iter().all(|it| it.ranks.is_empty());
    let latest = descending(training.ranks.iter().filter(|it| it.caused_s > 0.0), |it| it.caused_s);
    if let Some(latest) =
        latest.first().filter(|_| names_nobody && report.clock_trust != ClockTrust::None)
    {
        let cost = of_run(training, latest.caused_s);
        findings.push(format!(
            "{} Waiting for it costs {cost} of the run.{}",
            lateness(report, latest),
            extra_time(latest)
        ));
    }
    findings.push(communication(training));
    findings
}

pub fn diagnosis(report: &Report, training: &Training, diagnosis: &Diagnosis) -> String {
    let cost = of_run(training, diagnosis.cost_s);
    let rank = training.ranks.iter().find(|it| diagnosis.ranks == [it.rank]);
    match (diagnosis.kind, rank) {
        (_, Some(rank)) => format!(
            "{} The others wait for it with nothing to compute, which costs {cost} of the run.{}",
            lateness(report, rank),
            extra_time(rank)
        ),
        (DiagnosisKind::MovingImbalance, _) => format!(
            "Ranks wait for each other with nothing to compute, which costs {cost} of the run. The last rank \
             changes from call to call, so look for batches of uneven size, or for noise on the hosts."
        ),
        (DiagnosisKind::Transfer, _) => format!(
            "Communication that overlaps no computation costs {cost} of the run, after all ranks have come. \
             Send less, start the calls earlier, or check the network."
        ),
        _ => format!(
            "The trace cannot tell waiting from transfer in communication that overlaps no computation and \
             costs {cost} of the run: {}.",
            doubt(report)
        ),
    }
}

fn of_run(training: &Training, seconds: f64) -> String {
    share(ratio(seconds, training.total(|it| it.time_s)))
}

fn doubt(report: &Report) -> &'static str {
    let trace = report.run().trace();
    if trace.ranks().len() < trace.world_size() as usize {
        "the files of some ranks are missing"
    } else if report.clock_trust != ClockTrust::Full {
        "the ranks' clocks are too uncertain"
    } else {
        "those calls are messages, or could not be matched with those of other ranks"
    }
}

fn lateness(report: &Report, rank: &TrainingRank) -> String {
    let steps = match rank.late_steps[..] {
        [] => String::new(),
        [step] => format!(", and is the latest rank in step {step}"),
        _ => format!(", and is the latest rank in steps {}", numbers(&rank.late_steps)),
    };
    let subject = subject(report, &[rank.rank]);
    match rank.last {
        0 => format!("{subject} is late for messages or broadcasts{steps}."),
        last => format!(
            "{subject} comes last into {last} of its {}{steps}.",
            counted(rank.collectives, "collective call")
        ),
    }
}

fn extra_time(rank: &TrainingRank) -> String {
    let all: f64 = rank.extra.iter().map(|it| it.seconds).sum();
    let notable =
        rank.extra.iter().enumerate().filter(|(at, it)| *at == 0 || it.seconds >= NOTABLE * all);
    let places: Vec<_> = notable
        .take(MOST_PLACES)
        .map(|(_, it)| format!("{} ({})", place(it), duration(it.seconds)))
        .collect();
    if places.is_empty() {
        String::new()
    } else {
        format!(" Its extra time lies {}.", places.join(", "))
    }
}

/// Such as `in "load_batch"`.
pub fn place(extra: &ExtraTime) -> String {
    let name = extra.name.as_deref().unwrap_or_default();
    match extra.kind {
        ExtraKind::Host => format!("in \"{name}\""),
        ExtraKind::Device => format!("on the device for \"{name}\""),
        ExtraKind::Communication => "in other communication".to_owned(),
        ExtraKind::Unmarked => "outside any operator".to_owned(),
        ExtraKind::Unrecorded => "before its recording starts".to_owned(),
    }
}

/// Such as `3-7, 9`.
pub fn numbers(sorted: &[u64]) -> String {
    let range = |run: &[u64]| match *run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let mut ranges = sorted.chunk_by(|a, b| b - a == 1).map(range);
    let listed = ranges.by_ref().take(MOST_RANGES).collect::<Vec<_>>().join(", ");
    if ranges.next().is_some() { format!("{listed}, ...") } else { listed }
}

fn communication(training: &Training) -> String {
    let part = |of: fn(&TrainingRank) -> f64| of_run(training, training.total(of));
    if training.total(|it| it.communication_s) == 0.0 {
        return "The trace shows no communication by NCCL or gloo. NCCL's shows only if the profiler \
                records the GPU's activity."
            .to_owned();
    }
    format!(
        "Communication is under way for {} of the run. That is {} beside computation, which costs nothing, \
         {} waiting for late ranks, {} transfer, and {} unexplained.",
        part(|it| it.communication_s),
        part(|it| it.overlapped_s),
        part(|it| it.waiting_s),
        part(|it| it.transfer_s),
        part(|it| it.unexplained_s),
    )
}
