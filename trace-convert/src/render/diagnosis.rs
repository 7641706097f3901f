//! A diagnosis in words: what is wrong, where, what it costs, and what to change.

use super::hang;
use super::place::{Delay, describe, merged};
use crate::analysis::causes::DelayRow;
use crate::analysis::diagnosis::ClockTrust;
use crate::analysis::numbers::ratio;
use crate::analysis::{Diagnosis, DiagnosisKind, Pattern, Report};
use crate::sorting::descending;
use crate::text::{counted, duration, share};

/// The most ranks, or ranges of them, that a sentence lists.
const MOST_LISTED: usize = 6;

pub fn text(report: &Report, diagnosis: &Diagnosis) -> String {
    let cost = share(ratio(diagnosis.cost_s, report.available_s()));
    let ranks = &diagnosis.ranks;
    let mostly = || {
        report
            .costliest_work
            .as_ref()
            .map(|it| format!(", mostly {}", describe(it)))
            .unwrap_or_default()
    };
    match diagnosis.kind {
        DiagnosisKind::Hang => report.hang().map(hang::headline).unwrap_or_default(),
        DiagnosisKind::SlowRank if ranks.len() == 1 => slow_rank(report, diagnosis, &cost),
        DiagnosisKind::SlowRank | DiagnosisKind::Imbalance => {
            let place = delays_of(report, ranks)
                .next()
                .map(|it| format!(", mostly {}", describe(&it.place)));
            format!(
                "{} work longer than the others{}, which costs {cost} of the run. Share that work out more evenly.",
                subject(report, ranks),
                place.unwrap_or_default()
            )
        }
        DiagnosisKind::MovingImbalance => format!(
            "The slowest rank changes from step to step{}, which costs {cost} of the run. No one rank is to \
             blame: balance the load as it shifts, synchronise less often, or look for noise on the hosts.",
            mostly()
        ),
        DiagnosisKind::Serialization => format!(
            "The ranks do their work one after another{}, which costs {cost} of the run. No one rank is \
             to blame: send before the work, or pass it on in smaller pieces.",
            mostly()
        ),
        DiagnosisKind::SaturatedMaster => {
            let place = delays_of(report, ranks)
                .next()
                .map(|it| format!(" It is busy {}.", describe(&it.place)));
            format!(
                "{} serves all the others and cannot keep up, which costs {cost} of the run.{} Hand out \
                 larger pieces of work, or share its job.",
                subject(report, ranks),
                place.unwrap_or_default()
            )
        }
        DiagnosisKind::LateProgress => format!(
            "Messages stall{} because the partner has posted its side but is outside MPI, which costs {cost} of the \
             run. Call MPI_Test during that work, complete the requests before it, or turn on asynchronous progress.",
            longest_call(report, Pattern::LateProgress),
        ),
        DiagnosisKind::Transfer => format!(
            "Time inside MPI costs {cost} of the run, with the waiting that it causes. MPI is busy for {} \
             after all partners have come{}. Send less data or fewer messages, overlap them with work, or \
             check that each rank has a core to itself.",
            share(ratio(report.breakdown.transfer_s, report.available_s())),
            busiest_call(report, false)
        ),
        DiagnosisKind::Io => format!(
            "MPI-IO costs {cost} of the run with the waiting that it causes{}. Move less data, or use larger and collective transfers.",
            busiest_call(report, true)
        ),
        DiagnosisKind::Unexplained => format!(
            "The trace cannot tell what {cost} of the run goes on, so nobody is blamed for it: {}.",
            doubt(report)
        ),
    }
}

fn slow_rank(report: &Report, diagnosis: &Diagnosis, cost: &str) -> String {
    let subject = subject(report, &diagnosis.ranks);
    let mut delays =
        merged(delays_of(report, &diagnosis.ranks).filter(|it| it.place.call.is_none()))
            .into_iter();
    let has_one_host = report.ranks.iter().all(|row| row.host == report.ranks[0].host);
    let advice = if has_one_host {
        "Give it less of that work."
    } else {
        "Give it less of that work, or check its host."
    };
    let Some(top) = delays.next() else {
        return format!(
            "{subject} works longer than the others, which costs {cost} of the run. {advice}"
        );
    };
    let (longer, place) = (duration(top.delay_s), &top.place);
    if top.cost_s >= 0.8 * diagnosis.cost_s {
        return format!(
            "{subject} works {longer} longer than the others each time {place}, which costs {cost} of the run. {advice}"
        );
    }
    let part = |delay: &Delay| share(delay.cost_s / diagnosis.cost_s);
    let second = delays.next().map(|it| format!(", and {} {}", part(&it), it.place));
    format!(
        "{subject} works longer than the others, which costs {cost} of the run. Of that, {} arises {place} \
         ({longer} each time){}. {advice}",
        part(&top),
        second.unwrap_or_default()
    )
}

fn delays_of<'a>(report: &'a Report, ranks: &'a [u32]) -> impl Iterator<Item = &'a DelayRow> {
    report.delays.iter().filter(|delay| ranks.contains(&delay.rank))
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
    let row = report.waits.iter().find(|row| row.pattern == pattern);
    row.map(|row| format!(" in {}", row.call.trim())).unwrap_or_default()
}

/// The call, of MPI-IO or not, that has the most time without waiting.
fn busiest_call(report: &Report, io: bool) -> String {
    // The call with the most such time may then be one whose waiting cannot be seen.
    if !io && 4.0 * report.breakdown.unexplained_s > report.breakdown.transfer_s {
        return String::new();
    }
    let is_of_kind =
        |name: &str| report.calls.iter().any(|call| call.name == name && call.io == io);
    let sites = report.sites.iter().filter(|site| is_of_kind(&site.call));
    let Some(&top) = descending(sites, |site| site.total_s - site.wait_s).first() else {
        return String::new();
    };
    let place = top.id.map(|_| format!(" at {}", top.site)).unwrap_or_default();
    let each = duration(ratio(top.total_s - top.wait_s, top.count as f64));
    format!(
        ", most of all in {}{place} ({} of {each})",
        top.call.trim(),
        counted(top.count, "call")
    )
}

fn doubt(report: &Report) -> String {
    let breakdown = report.breakdown;
    if breakdown.between_polls_s > breakdown.unexplained_s + breakdown.untraced_wait_s
        && report.clock_trust == ClockTrust::Full
    {
        let awaited =
            report.polled_for.map(|rank| format!(", mostly for rank {rank},")).unwrap_or_default();
        return format!("ranks poll{awaited} and may sleep or do useful work between their tests");
    }
    let reason = if report.clock_trust == ClockTrust::None {
        "the ranks' clocks disagree"
    } else if report.clock_trust == ClockTrust::Vague {
        "the waits are no longer than the clocks' uncertainty"
    } else if breakdown.untraced_wait_s > breakdown.unexplained_s {
        "the ranks that were waited for had paused their logs, or not yet started them"
    } else {
        "it does not show whom those calls waited for, as when ranks or records are missing"
    };
    reason.to_owned()
}
