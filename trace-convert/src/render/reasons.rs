//! What the samples say, in words: why ranks are late, in which function, and what would cure that.

use super::diagnosis::ranks;
use super::place::{function, short_name};
use crate::analysis::numbers::ratio;
use crate::analysis::samples::Crowding;
use crate::analysis::{Diagnosis, FunctionTime, Reason, Report};
use crate::rank_set::RankSet;
use crate::text::{counted, share};

/// A function gets a mention if it has this share of the sampled time, or of the first's extra time.
const NOTABLE: f64 = 0.1;
const SECOND: f64 = 0.4;

/// The most functions that the summary names, and the fewest seconds of samples that it needs.
const MOST_NAMED: usize = 3;
const LEAST_SAMPLED: f64 = 0.2;

/// What some late ranks do in their extra time, as sentences that start with a blank.
pub fn of_late_ranks(diagnosis: &Diagnosis) -> String {
    let Some(reason) = diagnosis.reason else { return String::new() };
    let is_one = diagnosis.ranks.len() == 1;
    let subject = if is_one { "It" } else { "They" };
    let first = diagnosis.functions.iter().find(|it| it.reason == reason);
    let doing = doing(reason, first, is_one);
    if reason == Reason::NoCore {
        return format!(" {subject} {doing}{}.", crowding(diagnosis));
    }
    let is_second = |it: &&FunctionTime| {
        first.is_some_and(|first| *it != first && it.seconds >= SECOND * first.seconds)
    };
    let second = diagnosis.functions.iter().find(is_second).map(|it| match it.reason == reason {
        true => format!(", and {}", place(it)),
        false => format!(", and {}", self::doing(it.reason, Some(it), is_one)),
    });
    format!(
        " For that time {} {doing}{}.{}",
        subject.to_lowercase(),
        second.unwrap_or_default(),
        source(first)
    )
}

fn doing(reason: Reason, function: Option<&FunctionTime>, is_one: bool) -> String {
    let [one, many] = match reason {
        Reason::FileIo if function.is_some_and(|it| it.is_blocked && it.callee.is_some()) => {
            ["is blocked", "are blocked"]
        }
        Reason::Computing => ["computes", "compute"],
        Reason::NoCore => ["waits for a core", "wait for a core"],
        Reason::FileIo => ["reads or writes files", "read or write files"],
        Reason::PageFaults => ["takes page faults", "take page faults"],
        Reason::Blocked => ["is blocked", "are blocked"],
    };
    let place = function.map(|it| format!(" {}", place(it))).unwrap_or_default();
    format!("{}{place}", if is_one { one } else { many })
}

/// Such as ``in `write`, called from `write_log` (mini.c:39)``.
fn place(time: &FunctionTime) -> String {
    match &time.callee {
        Some(callee) => {
            format!("in `{}`, called from {}", short_name(callee), function(&time.frame))
        }
        None => format!("in {}", function(&time.frame)),
    }
}

fn source(time: Option<&FunctionTime>) -> String {
    time.and_then(|it| it.source.as_ref())
        .map(|line| format!(" That line reads `{line}`."))
        .unwrap_or_default()
}

/// Such as `: ranks 0 and 1 are both bound to core 0`.
fn crowding(diagnosis: &Diagnosis) -> String {
    let listed = |cores: &[u32]| {
        format!(
            "core{} {}",
            if cores.len() == 1 { "" } else { "s" },
            RankSet::from_iter(cores.iter().copied())
        )
    };
    match &diagnosis.crowding {
        None => String::new(),
        Some(Crowding::Ranks { ranks, cores }) if let [one, other] = ranks[..] => {
            format!(": ranks {one} and {other} are both bound to {}", listed(cores))
        }
        Some(Crowding::Ranks { ranks: all, cores }) => {
            format!(": {} share {}", ranks(all), listed(cores))
        }
        Some(Crowding::Threads { ranks: all, threads, cores }) => format!(
            ": there are too many threads, since {} {} {threads} busy on {}",
            ranks(all),
            if all.len() == 1 { "keeps" } else { "keep" },
            counted(cores.len() as u64, "core")
        ),
        Some(Crowding::Others) => ": other processes keep the host busy".to_owned(),
    }
}

/// What would gain, as the subject of a sentence. There is none for work.
pub fn cure(diagnosis: &Diagnosis) -> Option<&'static str> {
    Some(match (diagnosis.reason?, &diagnosis.crowding) {
        (Reason::NoCore, Some(Crowding::Threads { .. })) => "A core for each thread",
        (Reason::NoCore, Some(Crowding::Others)) => "Having the cores to itself",
        (Reason::NoCore, _) => "A core for each rank",
        (Reason::FileIo, _) => "Doing without that I/O",
        (Reason::PageFaults, _) => "Reusing memory in place of asking for new",
        (Reason::Blocked, _) if diagnosis.is_removed => "Not blocking there",
        (Reason::Blocked, _) => "Sharing that time evenly",
        (Reason::Computing, _) => return None,
    })
}

/// A diagnosis that rests on the samples alone.
pub fn of_obstacle(diagnosis: &Diagnosis, cost: &str, gain: &str) -> String {
    let first = diagnosis.functions.first();
    let mostly = first.map(|it| format!(", most of all {}", place(it))).unwrap_or_default();
    let on = if diagnosis.ranks.is_empty() {
        String::new()
    } else {
        format!(" on {}", ranks(&diagnosis.ranks))
    };
    let what = match diagnosis.reason {
        Some(Reason::FileIo) => format!("File I/O{on} costs {cost} of the run{mostly}"),
        Some(Reason::PageFaults) => format!("Page faults{on} cost {cost} of the run{mostly}"),
        _ => format!("Waiting for a core costs {cost} of the run{}", crowding(diagnosis)),
    };
    format!("{what}.{} {} {gain}.", source(first), cure(diagnosis).unwrap_or("Doing without it"))
}

/// What a healthy run has been examined for besides its waits.
pub fn examined(report: &Report) -> &'static str {
    match report.resources.len() == report.ranks.len() {
        true => "Nor is much time lost for want of a core, to file I/O or to page faults.",
        false => {
            "The trace does not show whether time is lost for want of a core, to files or to page faults."
        }
    }
}

/// Where the time outside MPI goes, unless a diagnosis has named its functions.
pub fn own_time(report: &Report) -> Option<String> {
    let all: f64 = report.functions.iter().map(|row| row.self_s).sum();
    let rows = report.functions.iter().take(MOST_NAMED).filter(|row| row.self_s >= NOTABLE * all);
    let rows = Vec::from_iter(
        rows.map(|row| format!("{} in {}", share(ratio(row.self_s, all)), function(&row.frame))),
    );
    let is_told =
        report.hang().is_some() || report.diagnoses().iter().any(|it| !it.functions.is_empty());
    let is_seen = all >= LEAST_SAMPLED && report.resources.iter().all(|row| row.has_stacks);
    (is_seen && !is_told && !rows.is_empty()).then(|| {
        format!("Of the time outside MPI, {}.", rows.join(", ").replacen(" in ", " is in ", 1))
    })
}

/// What the host has kept the sampler from seeing.
pub fn unseen(report: &Report) -> Option<String> {
    let blind =
        Vec::from_iter(report.resources.iter().filter(|row| !row.has_stacks).map(|row| row.rank));
    (!blind.is_empty()).then(|| {
        format!(
            "No function is named for what {} computed, since perf_event_open was refused. It needs \
             kernel.perf_event_paranoid at 2 or less, a container that allows it, and some locked memory.",
            ranks(&blind)
        )
    })
}
