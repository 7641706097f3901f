//! A diagnosis in words: what is wrong, where, what it costs, and what its one cure would gain.

use super::place::describe;
use super::{hang, reasons, steps};
use crate::analysis::diagnosis::{BusyCalls, Cure, Detail, Doubt, ExtraWork, Work};
use crate::analysis::numbers::{descending, ratio};
use crate::analysis::{Diagnosis, DiagnosisKind, Pattern, RankRow, Report};
use crate::text::{counted, decimal_bytes, duration, share};

/// The most ranks, or ranges of them, that a sentence lists.
const MOST_LISTED: usize = 6;
/// A place that has this share of the extra work is named alone.
const NEARLY_ALL: f64 = 0.8;

pub fn text(report: &Report, diagnosis: &Diagnosis) -> String {
    use DiagnosisKind::*;
    if let Some(training) = &report.training {
        return super::training::diagnosis(report, training, diagnosis);
    }
    let cost = share(ratio(diagnosis.cost_s, report.available_s()));
    let gain = gain(report, diagnosis);
    let mostly = || {
        let place = report.costliest_work.as_ref();
        place.map(|it| format!(", mostly {}", describe(it))).unwrap_or_default()
    };
    match (diagnosis.kind, &diagnosis.detail) {
        (Hang, _) => report.hang().map(hang::headline).unwrap_or_default(),
        (_, Detail::Work(work)) => of_work(report, diagnosis, work, &cost),
        (_, Detail::Calls(calls)) => of_calls(diagnosis.kind, calls, &cost, &gain),
        (_, &Detail::Link { slow_s, usual_s, is_pair }) => format!(
            "Messages {} take {} where others of their size take {}, which costs {cost} of the run. A link as \
             fast as the others {gain}.",
            match is_pair {
                true => format!("between the hosts {}", diagnosis.hosts.join(" and ")),
                false => format!("to and from {}", hosts(diagnosis)),
            },
            duration(slow_s),
            duration(usual_s)
        ),
        (MovingImbalance, _) => format!(
            "The slowest rank changes from step to step{}, which costs {cost} of the run. No one rank is to \
             blame. Balancing the load as it shifts {gain}.",
            mostly()
        ),
        (Serialization, _) => format!(
            "The ranks do their work one after another{}, which costs {cost} of the run. No one rank is \
             to blame. Passing results on sooner, so that all work at once, {gain} at best.",
            mostly()
        ),
        (LateProgress, _) => format!(
            "Messages stall{} while {} outside MPI, which costs {cost} of the run. Asynchronous progress {gain}.",
            longest_call(report, Pattern::LateProgress),
            match diagnosis.ranks.len() {
                0 => "the partner is".to_owned(),
                1 => format!("{} is", ranks(&diagnosis.ranks)),
                _ => format!("{} are", ranks(&diagnosis.ranks)),
            }
        ),
        (SlowSteps, _) => format!(
            "{} That costs {cost} of the run. At the pace of the others, they {gain}.",
            steps::slow(report).unwrap_or_default()
        ),
        (Io, _) => format!("MPI-IO costs {cost} of the run. Doing without it {gain}."),
        (NoCore | FileIo | PageFaults | SlowRank, _) => {
            reasons::of_obstacle(diagnosis, &cost, &gain)
        }
        (Unexplained, _) => format!(
            "The trace cannot tell what {cost} of the run goes on, so nobody is blamed for it: {}.",
            doubt(report)
        ),
        (_, Detail::None) => format!(
            "MPI is busy after all partners have come, which costs {cost} of the run. An ideal network {gain}."
        ),
    }
}

/// Such as `would cut the run from 3.90 s to 2.60 s`.
fn gain(report: &Report, diagnosis: &Diagnosis) -> String {
    if diagnosis.is_hidden {
        return format!(
            "would gain {} once the load is otherwise even",
            duration(diagnosis.gain_s)
        );
    }
    let [from, to] =
        [0.0, diagnosis.gain_s].map(|gain| duration((report.length_s - gain).max(0.0)));
    format!("would cut the run from {from} to {to}")
}

fn hosts(diagnosis: &Diagnosis) -> String {
    let more = if diagnosis.hosts.len() > MOST_LISTED { ", ..." } else { "" };
    let listed = &diagnosis.hosts[..diagnosis.hosts.len().min(MOST_LISTED)];
    format!("the host{} {}{more}", if listed.len() == 1 { "" } else { "s" }, listed.join(", "))
}

fn of_work(report: &Report, diagnosis: &Diagnosis, work: &Work, cost: &str) -> String {
    let (slow, gain) = (&diagnosis.ranks[..], gain(report, diagnosis));
    let (subject, places) = (subject(report, slow), worded(&work.places));
    let (why, cure) = (reasons::of_late_ranks(diagnosis), reasons::cure(diagnosis));
    let mostly = |words: &str| places.first().map(|it| format!("{words} {}", it.0));
    let useful = |keep: &dyn Fn(&u32) -> bool| {
        let rows = report.ranks.iter().filter(|row| keep(&row.rank));
        duration(ratio(rows.clone().map(RankRow::useful_s).sum(), rows.count() as f64))
    };
    match diagnosis.kind {
        _ if work.is_from_own_clocks => format!(
            "{subject} {} for {} and the others for {}{}, which costs about {cost} of the run.{why} Sharing that \
             work evenly {gain} at best. Each rank's own clock shows this, though the waits cannot be told: {}.",
            if slow.len() == 1 { "works" } else { "each work" },
            useful(&|rank| slow.contains(rank)),
            useful(&|rank| !slow.contains(rank)),
            mostly(", with most of the extra").unwrap_or_default(),
            doubt(report)
        ),
        DiagnosisKind::SlowHost => format!(
            "All ranks on {} ({}) take longer than the others{}, which costs {cost} of the run.{why} A host as \
             fast as the others {gain}.",
            hosts(diagnosis),
            ranks(slow),
            mostly(", mostly").unwrap_or_default(),
        ),
        DiagnosisKind::SaturatedMaster => format!(
            "{subject} serves all the others and cannot keep up{}, which costs {cost} of the run.{why} Leaving that \
             work to the workers {gain}.",
            mostly(", being busy").unwrap_or_default(),
        ),
        DiagnosisKind::Imbalance if !work.underused.is_empty() && !work.is_joint => {
            let (verb, have) =
                if work.underused.len() == 1 { ("runs", "has") } else { ("run", "have") };
            format!(
                "{} {verb} other code than {} and {have} too little work: {} against {}, which costs {cost} \
                 of the run. Moving work or ranks between the two groups {gain}.",
                self::subject(report, &work.underused),
                ranks(slow),
                useful(&|rank| work.underused.contains(rank)),
                useful(&|rank| slow.contains(rank)),
            )
        }
        _ => {
            let hiding =
                if work.is_joint { " They hide each other, so cure them together." } else { "" };
            let polls = match report.verdict.doubt {
                Doubt::Polls => ", if the others only wait between their polls",
                _ => "",
            };
            let extra = extra_work(&places, slow.len(), cost);
            let cure = cure.filter(|_| !work.is_joint).unwrap_or("Sharing that work evenly");
            format!("{subject} {extra}{why}{hiding} {cure} {gain}{polls}.")
        }
    }
}

/// Joins the places that read the same. Each has its words, its share of all, and its longest part.
fn worded(places: &[ExtraWork]) -> Vec<(String, f64, &ExtraWork)> {
    let all: f64 = places.iter().map(|it| it.seconds).sum();
    let mut worded = Vec::<(String, f64, _)>::new();
    for extra in places {
        let (words, part) = (describe(&extra.place), ratio(extra.seconds, all));
        match worded.iter_mut().find(|it| it.0 == words) {
            Some(known) => known.1 += part,
            None => worded.push((words, part, extra)),
        }
    }
    descending(worded, |it| it.1)
}

/// Such as `works 4.00 ms longer than the others each time between a.c:4 and a.c:6, which costs ...`.
fn extra_work(places: &[(String, f64, &ExtraWork)], ranks: usize, cost: &str) -> String {
    let (works, costs) =
        (if ranks == 1 { "works" } else { "work" }, format!("costs {cost} of the run"));
    let when = |extra: &ExtraWork| if extra.is_once { "once" } else { "each time" };
    match places {
        [] => format!("{works} longer than the others, which {costs}."),
        [(place, NEARLY_ALL.., extra), ..] => format!(
            "{works} {} longer than the others {} {place}, which {costs}.",
            duration(extra.each_s),
            when(extra)
        ),
        [(place, part, extra), rest @ ..] => format!(
            "{works} longer than the others, which {costs}. Of that, {} arises {place} ({} {}){}.",
            share(*part),
            duration(extra.each_s),
            when(extra),
            rest.first().map(|it| format!(", and {} {}", share(it.1), it.0)).unwrap_or_default()
        ),
    }
}

fn of_calls(kind: DiagnosisKind, calls: &BusyCalls, cost: &str, gain: &str) -> String {
    let is_io = kind == DiagnosisKind::Io;
    let (name, site) = (calls.call.call.as_deref().unwrap_or_default(), &calls.call.site);
    let is_placed = site.function.is_some() || site.line.is_some() || site.address.is_some();
    let place = if is_placed { format!(" at {site}") } else { String::new() };
    let size = calls.size.map(|(bytes, is_small)| {
        let (what, bytes) =
            (if is_io { "accesses" } else { "messages" }, decimal_bytes(bytes as u64));
        let bound = if is_small { "latency" } else { "bandwidth" };
        format!(" With {what} of {bytes} on average, it is bound by {bound}.")
    });
    let cure = match calls.cure {
        Cure::Combine => "Moving the same data in fewer calls",
        Cure::Overlap => "Overlapping it with work, through non-blocking calls,",
        Cure::MoveLess if is_io => "Reading and writing less",
        Cure::MoveLess => "Sending less data",
        Cure::PlaceCloser => "Placing the ranks that communicate on one host",
        Cure::SynchronizeLess => "Making fewer such calls",
        Cure::UseCollectiveIo => "Joining them in collective calls",
    };
    format!(
        "{} {cost} of the run, most of all in {name}{place} ({} of {}).{} {cure} {gain} at best.",
        match kind {
            DiagnosisKind::Io => "MPI-IO costs",
            DiagnosisKind::SmallMessages => "Many small messages cost",
            _ => "Transfer after all partners have come costs",
        },
        counted(calls.count, "call"),
        duration(calls.each_s),
        size.unwrap_or_default()
    )
}

/// Such as `Rank 3 (node07)` or `Ranks 0-7, 9`.
pub fn subject(report: &Report, ranks: &[u32]) -> String {
    if let &[rank] = ranks {
        let host =
            report.ranks.iter().find(|row| row.rank == rank).and_then(|row| row.host.as_ref());
        return format!("Rank {rank}{}", host.map(|host| format!(" ({host})")).unwrap_or_default());
    }
    let list = self::ranks(ranks);
    list.strip_prefix('r').map_or_else(|| list.clone(), |rest| format!("R{rest}"))
}

/// Such as `rank 3` or `ranks 0-7, 9`.
pub fn ranks(ranks: &[u32]) -> String {
    let mut sorted = ranks.to_vec();
    sorted.sort_unstable();
    let range = |run: &[u32]| match *run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let ranges: Vec<_> = sorted.chunk_by(|a, b| a + 1 == *b).map(range).collect();
    match ranges.get(..MOST_LISTED).filter(|_| ranges.len() > MOST_LISTED) {
        Some(first) => {
            format!("{} ({}, ...)", counted(ranks.len() as u64, "rank"), first.join(", "))
        }
        None => format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, ranges.join(", ")),
    }
}

fn longest_call(report: &Report, pattern: Pattern) -> String {
    let row = report.wait_sums.iter().find(|row| row.pattern == pattern);
    row.map(|row| format!(" in {}", row.call.trim())).unwrap_or_default()
}

fn doubt(report: &Report) -> String {
    let reason = match report.verdict.doubt {
        Doubt::Polls => {
            let awaited = report.polled_for.map(|rank| format!(", mostly for rank {rank},"));
            let awaited = awaited.unwrap_or_default();
            return format!(
                "ranks poll{awaited} and may sleep or do useful work between their tests"
            );
        }
        Doubt::WrongClocks => "the ranks' clocks disagree",
        Doubt::VagueClocks => "the waits are no longer than the clocks' uncertainty",
        Doubt::Pauses => {
            "the ranks that were waited for had paused their logs, or not yet started them"
        }
        Doubt::LostRecords => "a log has lost records, and what its rank did then is not known",
        Doubt::Overlong => {
            "calls go on after their partners have come, for longer than the trace shows a transfer of \
             that size to take, as when a rank has no core, a link is slow or a clock is off"
        }
        Doubt::UnknownPartners => {
            "it does not show whom those calls waited for, as when ranks or records are missing"
        }
        Doubt::NoCure => "ranks spend it in MPI, but no one change that was replayed gains much",
    };
    reason.to_owned()
}
