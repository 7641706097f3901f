//! What a reader of a comparison should know first, in plain words.

use super::rows::{CALLS, CRITICAL_PATH, Kind, PARTS, PHASES, Row, Rows, SITES};
use crate::analysis::DiagnosisKind;
use crate::analysis::comparison::repeats::Repeats;
use crate::analysis::comparison::summary::{Fault, Part, Subject, Summary};
use crate::analysis::diagnosis::ClockTrust;
use crate::analysis::numbers::{descending, ratio};
use crate::render::{diagnosis, place};
use crate::text::{counted, duration, share};

/// Runs of one program differ by up to about this share of their time without any change.
const NOISE: f64 = 0.05;
/// Runs whose work on an average rank changes by less than this factor look like weak scaling.
const SAME_WORK: f64 = 1.25;

pub fn of(rows: &Rows<'_>) -> Vec<String> {
    let [before, after] = rows.ends();
    if let Some(run) = [before, after].into_iter().find(|run| !run.complete) {
        return vec![format!(
            "{} did not finish, or lacks some ranks' logs, so nothing can be concluded from its times. The \
             tables show what was logged, and `info` shows how it ended.",
            run.name
        )];
    }
    let mut faults = fault_changes(rows);
    let mut findings = vec![match rows.comparison.has_several_sizes() {
        true => scaling(rows),
        false => headline(rows, &mut faults),
    }];
    findings.extend(prediction(rows));
    findings.extend(repeats(rows));
    findings.extend(forecasts(rows));
    findings.extend(doubts(rows));
    // A diagnosis that comes and goes among repeats is noise too.
    faults.retain(|fault| {
        fault.is_in_both || fault.seconds > rows.comparison.noise_s(rows.comparison.ends())
    });
    findings.extend(faults.into_iter().map(|fault| fault.text));
    findings.extend(details(rows));
    findings
}

/// The least change, in seconds, that is worth a sentence.
fn notable(rows: &Rows<'_>) -> f64 {
    let [before, after] = rows.ends();
    let longest = after.runtime_s.max(before.runtime_s * rows.comparison.ideal_factor(after));
    (NOISE * longest).max(rows.comparison.noise_s(rows.comparison.ends()))
}

/// What the baseline's report predicted for its first diagnosis, if that has gone.
fn prediction(rows: &Rows<'_>) -> Option<String> {
    let [before, after] = rows.ends();
    let cured = before.diagnoses.first().filter(|old| {
        old.diagnosis.kind != DiagnosisKind::Unexplained
            && !after.diagnoses.iter().any(|new| is_same(old, new))
    })?;
    let gain = before.runtime_s - after.runtime_s;
    (!rows.comparison.has_several_sizes() && gain > notable(rows)).then(|| {
        format!(
            "The report of {} predicted a gain of {} from its first diagnosis, and the measured gain is {}.",
            before.name,
            duration(cured.diagnosis.gain_s),
            duration(gain)
        )
    })
}

fn is_same(Fault { diagnosis: a, .. }: &Fault, Fault { diagnosis: b, .. }: &Fault) -> bool {
    a.kind == b.kind && (a.kind != DiagnosisKind::SlowRank || a.ranks == b.ranks)
}

/// What the baseline and the compared run stand for, if either was repeated.
fn repeats(rows: &Rows<'_>) -> Option<String> {
    let runs = &rows.comparison.runs;
    let sentence = |position: usize| {
        let repeats = Repeats::of(runs, position);
        let ([least, most], count) = (repeats.range(runs).map(duration), repeats.0.len());
        let name = &runs[position].name;
        (count > 1).then(|| {
            format!("{name} is the median of {count} repeats, which take from {least} to {most}.")
        })
    };
    let sentences: Vec<_> = rows.comparison.ends().into_iter().filter_map(sentence).collect();
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

fn forecasts(rows: &Rows<'_>) -> Option<String> {
    let sizes = rows.comparison.forecasts().into_iter();
    let sizes: Vec<_> = sizes
        .map(|it| format!("{} on {}", duration(it.runtime_s), counted(it.ranks as u64, "rank")))
        .collect();
    (!sizes.is_empty()).then(|| {
        format!(
            "A forecast, not a measurement: if the trend holds, the run takes {}.",
            sizes.join(" and ")
        )
    })
}

/// The largest notable change of a kind that has the sign of `direction`.
fn largest<'a>(rows: &'a Rows<'_>, kind: Kind, direction: f64) -> Option<&'a Row> {
    let least = notable(rows);
    rows.of(kind).find(|row| row.change.change_s * direction.signum() > least)
}

/// Such as `fell from 2.00 s to 1.00 s`.
fn movement([before, after]: [f64; 2]) -> String {
    let verb = if after < before { "fell" } else { "rose" };
    format!("{verb} from {} to {}", duration(before), duration(after))
}

/// How much faster or slower the run became, and the largest changes behind that. It takes
/// the one of `faults` that explains them.
fn headline(rows: &Rows<'_>, faults: &mut Vec<FaultChange>) -> String {
    let [before, after] = rows.ends();
    let change = after.runtime_s - before.runtime_s;
    let verdict = match change {
        _ if change.abs() <= notable(rows) && repeats(rows).is_some() => {
            "the same within noise".to_owned()
        }
        _ if change.abs() <= notable(rows) => {
            "the same within what one run of each can tell".to_owned()
        }
        ..0.0 => format!("{:.2} times as fast", ratio(before.runtime_s, after.runtime_s)),
        _ => format!("{:.2} times as long", ratio(after.runtime_s, before.runtime_s)),
    };
    let mut text = format!(
        "{} takes {} and {} takes {}, which is {verdict}.",
        before.name,
        duration(before.runtime_s),
        after.name,
        duration(after.runtime_s)
    );
    // Each change, with its seconds and whether it is one of waiting.
    let of_part = |row: &Row| {
        let text = format!("An average rank's {} {}.", row.name, movement(rows.times_at_ends(row)));
        (
            row.change.change_s.abs(),
            row.change.subject == Subject::Part { name: Part::Waiting },
            text,
        )
    };
    // An imbalance is named before the waiting of about its size that it causes.
    let balance = balance(rows).map(|(seconds, text)| ((1.0 + NOISE) * seconds, true, text));
    let changes = balance.into_iter().chain(rows.of(PARTS).map(of_part));
    let mut is_explained = false;
    for (_, is_of_waiting, sentence) in
        descending(changes.filter(|it| it.0 > notable(rows)), |it| it.0).into_iter().take(3)
    {
        text += &format!(" {sentence}");
        let fault =
            faults.iter().position(|fault| fault.is_of_waiting && fault.seconds > notable(rows));
        if let Some(fault) = fault.filter(|_| is_of_waiting && !is_explained) {
            text += &format!(" {}", faults.remove(fault).text);
            is_explained = true;
        }
    }
    text
}

/// The change in how much longer the busiest rank works than the average, and a sentence on it.
fn balance(rows: &Rows<'_>) -> Option<(f64, String)> {
    let [before, after] = rows.ends().map(|run| run.efficiency.as_ref());
    let (before, after) = before.zip(after)?;
    let [from, to] = [before, after].map(|it| it.useful_time_s.max - it.useful_time_s.mean);
    let verb = if after.load_balance < before.load_balance { "fell" } else { "rose" };
    let text = format!(
        "Load balance {verb} from {} to {}.",
        share(before.load_balance),
        share(after.load_balance)
    );
    // Work that changes alike on all ranks moves the seconds, and leaves the balance.
    ((after.load_balance - before.load_balance).abs() > NOISE).then(|| ((to - from).abs(), text))
}

/// The speed-up, and the POP factor that holds it back the most.
fn scaling(rows: &Rows<'_>) -> String {
    let ([before, after], comparison) = (rows.ends(), rows.comparison);
    let Some(scaling) = comparison.scaling(after) else {
        return "The runs are too short to be compared.".to_owned();
    };
    let ideal = comparison.size_of(after);
    let mut text = format!(
        "From {} to {}, the time goes from {} to {}. That is a {}speed-up of {:.2}, or {} of the ideal {ideal:.2}.",
        counted(before.ranks as u64, "rank"),
        counted(after.ranks as u64, "rank"),
        duration(before.runtime_s),
        duration(after.runtime_s),
        if comparison.is_weak { "scaled " } else { "" },
        scaling.speedup,
        share(scaling.speedup / ideal),
    );
    let Some((from, to)) = before.efficiency.as_ref().zip(after.efficiency.as_ref()) else {
        return text;
    };
    let factors = [
        ("load balance", from.load_balance, to.load_balance),
        ("communication efficiency", from.communication, to.communication),
        ("computation scalability", 1.0, scaling.computation_scalability.unwrap_or(1.0)),
    ];
    let (name, from, to) = descending(factors, |(_, from, to)| ratio(*from, *to))[0];
    if to < (1.0 - NOISE) * from {
        text +=
            &format!(" Most is lost in {name}, which falls from {} to {}.", share(from), share(to));
    }
    text
}

/// Reasons to read the figures with care.
fn doubts(rows: &Rows<'_>) -> Vec<String> {
    let ([before, after], comparison) = (rows.ends(), rows.comparison);
    let mut doubts = Vec::new();
    let work = rows.of(PARTS).find(|row| row.change.subject == Subject::Part { name: Part::Work });
    let [from, to] = work.map_or([0.0; 2], |row| rows.times_at_ends(row));
    let has_same_work = to * SAME_WORK > from && to < from * SAME_WORK;
    if has_same_work && !comparison.is_weak && comparison.size_of(after) >= 1.5 {
        doubts.push(
            "Each rank works about as long in both runs. If the problem grew with the ranks, compare them \
             with --weak."
                .to_owned(),
        );
    }
    let is_in_both = |row: &Row| rows.times_at_ends(row).iter().all(|&seconds| seconds > 0.0);
    let mut named = rows.of(CALLS).chain(rows.of(PHASES));
    if named.clone().next().is_some() && !named.any(is_in_both) {
        doubts.push(
            "The runs share no call and no phase, so they may be of different programs.".to_owned(),
        );
    }
    for run in [before, after].into_iter().filter(|run| run.clock_trust != ClockTrust::Full) {
        doubts.push(format!(
            "The clocks of {} are too uncertain to tell its waiting from transfer.",
            run.name
        ));
    }
    doubts
}

/// A diagnosis that has gone, stayed or come.
struct FaultChange {
    /// By how much its cost to an average rank has changed.
    seconds: f64,
    is_of_waiting: bool,
    is_in_both: bool,
    text: String,
}

impl FaultChange {
    fn new(fault: &Fault, seconds: f64, text: String) -> Self {
        let is_of_waiting = fault.diagnosis.kind.is_of_waiting();
        Self { seconds: seconds.abs(), is_of_waiting, is_in_both: false, text }
    }
}

/// One for each diagnosis of either run, the largest first.
fn fault_changes(rows: &Rows<'_>) -> Vec<FaultChange> {
    let [before, after] = rows.ends();
    let cost = |run: &Summary, fault: &Fault| ratio(fault.diagnosis.cost_s, run.ranks as f64);
    let part = |run: &Summary, fault: &Fault| share(ratio(cost(run, fault), run.runtime_s));
    let mut changes = Vec::new();
    for old in
        before.diagnoses.iter().filter(|old| !after.diagnoses.iter().any(|new| is_same(old, new)))
    {
        let text =
            format!("Gone is {}, which cost {} of {}.", fault(old), part(before, old), before.name);
        changes.push(FaultChange::new(old, cost(before, old), text));
    }
    for new in &after.diagnoses {
        let (what, now) = (fault(new), format!("{} of {}", part(after, new), after.name));
        let old = before.diagnoses.iter().find(|old| is_same(old, new));
        let text = match old {
            Some(old) => format!(
                "There is still {what}. It cost {} of {}, and costs {now}.",
                part(before, old),
                before.name
            ),
            None => format!("New is {what}, which costs {now}."),
        };
        let seconds = cost(after, new) - old.map_or(0.0, |old| cost(before, old));
        changes.push(FaultChange {
            is_in_both: old.is_some(),
            ..FaultChange::new(new, seconds, text)
        });
    }
    descending(changes, |change| change.seconds)
}

/// Such as `the extra work of rank 3 between solver.c:40 and solver.c:52`.
fn fault(Fault { diagnosis, place }: &Fault) -> String {
    let ranks = diagnosis::ranks(&diagnosis.ranks);
    let what = match diagnosis.kind {
        DiagnosisKind::Hang => "a hang".to_owned(),
        DiagnosisKind::SlowRank | DiagnosisKind::Imbalance => format!("the extra work of {ranks}"),
        DiagnosisKind::MovingImbalance => "an imbalance that moves from rank to rank".to_owned(),
        DiagnosisKind::Serialization => "work that the ranks do one after another".to_owned(),
        DiagnosisKind::SaturatedMaster => format!("the overload of the master, {ranks},"),
        DiagnosisKind::LateProgress => "the stalling of messages outside MPI".to_owned(),
        DiagnosisKind::Transfer => "a high cost of transfer".to_owned(),
        DiagnosisKind::Io => "a high cost of MPI-IO".to_owned(),
        DiagnosisKind::SlowHost => format!("the slowness of {}", diagnosis.hosts.join(", ")),
        DiagnosisKind::SlowLink => format!("the slow link of {}", diagnosis.hosts.join(" and ")),
        DiagnosisKind::SmallMessages => "a high cost of small messages".to_owned(),
        DiagnosisKind::SlowSteps => "a loss in slow steps".to_owned(),
        DiagnosisKind::NoCore => "a lack of cores".to_owned(),
        DiagnosisKind::FileIo => "a high cost of file I/O".to_owned(),
        DiagnosisKind::PageFaults => "a high cost of page faults".to_owned(),
        DiagnosisKind::Unexplained => "a loss that the trace cannot explain".to_owned(),
    };
    match place {
        Some(place) => format!("{what} {}", place::describe(place)),
        None => what.trim_end_matches(',').to_owned(),
    }
}

/// Where in the program the largest changes are: in each direction, or those that scale the worst.
fn details(rows: &Rows<'_>) -> Vec<String> {
    let [before, after] = rows.ends();
    let is_scaling = rows.comparison.has_several_sizes();
    let change = after.runtime_s - before.runtime_s;
    let directions = if is_scaling { vec![1.0] } else { vec![change, -change] };
    let calls = if rows.of(SITES).next().is_some() { SITES } else { CALLS };
    let mut details = Vec::new();
    for direction in directions {
        let mut add = |kind: Kind, subject: &dyn Fn(&str) -> String| {
            let Some(row) = largest(rows, kind, direction) else { return };
            let times = rows.times_at_ends(row);
            let ideal = duration(times[0] * rows.comparison.ideal_factor(after));
            let ideal = format!(", where ideal scaling gives {ideal}");
            let ideal = if is_scaling { &ideal } else { "" };
            details.push(format!("{} {}{ideal}.", subject(&row.name), movement(times)));
        };
        add(PHASES, &|name| format!("An average rank's time in the phase \"{name}\""));
        add(CRITICAL_PATH, &|name| format!("On the critical path, the time {name}"));
        add(calls, &|name| format!("An average rank's time in {name}"));
    }
    details
}
