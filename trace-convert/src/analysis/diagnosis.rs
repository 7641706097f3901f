//! Telling from the delay costs what kind of problem a run has.
//!
//! A rank is *slow* if its delays are there on the whole: it works longer than the others by enough
//! to explain their cost, or is always the slower one in the same code. Delays that come and go are
//! *imbalance that moves*. Delays that are steady, on a rank that works no more than the others,
//! mean that it merely does its share earlier than they can, which is *serialisation*.

use foldhash::HashSet;
use serde::Serialize;

use super::causes::RankCauses;
use super::hang::Hang;
use super::numbers::ratio;
use super::ranks::RankRow;
use crate::sorting::descending;

/// The share of the run that a cause must cost to be reported: if it names ranks, if it is spread
/// over the ranks as noise also is, and if it is time that MPI needs anyway.
const NAMED: f64 = 0.05;
const SPREAD: f64 = 0.1;
const INHERENT: f64 = 0.15;
/// A run that loses more than this share is not healthy, even if no one cause meets its bar.
const UNHEALTHY: f64 = 0.25;
/// The share of a rank's cost that must be there on the whole for the rank to be slow.
const PERSISTENT: f64 = 0.6;
/// A slow rank keeps all of its cost if this share of it is there on the whole.
const NEARLY_ALL: f64 = 0.8;
/// Ranks are as slow as the slowest at some place if they lack less than this share of its excess.
const AS_SLOW: f64 = 0.2;
/// The most slow ranks that get a diagnosis each.
const MOST_SINGLED_OUT: usize = 3;

/// One reason why a run takes longer than it need.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// What is wrong.
    pub kind: DiagnosisKind,
    /// The world ranks that are to blame, costliest first. It is empty if no rank is.
    pub ranks: Vec<u32>,
    /// The seconds that it costs all ranks together.
    pub cost_s: f64,
}

/// The kinds of [`Diagnosis`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DiagnosisKind {
    /// The job has stopped making progress.
    Hang,
    /// One rank, or a few, work longer than the others.
    SlowRank,
    /// Many ranks, always the same, work longer than the others.
    Imbalance,
    /// The slowest rank changes from step to step.
    MovingImbalance,
    /// The ranks have equal work, but do it one after another.
    Serialization,
    /// One rank serves the others, and cannot keep up.
    SaturatedMaster,
    /// Messages stall while a partner that has posted its side is outside MPI.
    LateProgress,
    /// MPI is busy moving data, or with its own overhead.
    Transfer,
    /// MPI-IO is busy reading or writing.
    Io,
    /// Much time is lost, and the trace cannot tell why.
    Unexplained,
}

/// What the MPI time of all ranks went on. The first four add up to it.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Breakdown {
    pub wait_s: f64,
    pub transfer_s: f64,
    pub io_s: f64,
    pub unexplained_s: f64,
    /// The waiting that no delay explains, as when a rank was paused or started late.
    pub untraced_wait_s: f64,
    /// The time between the polls of waits, in which ranks may have slept or worked.
    pub between_polls_s: f64,
}

/// How far the ranks' times can be compared.
#[derive(Clone, Copy, PartialEq)]
pub enum ClockTrust {
    Full,
    /// Most of the waiting is within the uncertainty that repair has left.
    Vague,
    /// Messages still arrive before they are sent.
    None,
}

impl ClockTrust {
    /// That a rank works longer than others shows on each rank's own clock.
    fn supports(self, kind: DiagnosisKind) -> bool {
        let is_local = matches!(kind, DiagnosisKind::SlowRank | DiagnosisKind::Imbalance);
        self == Self::Full || self == Self::Vague && is_local
    }
}

/// All that is known of one rank.
pub struct Evidence<'a> {
    pub row: &'a RankRow,
    pub causes: &'a RankCauses,
    /// The messages that it sent and received.
    pub messages: u64,
}

/// Any hang, and then the other diagnoses, costliest first.
pub fn diagnose(
    ranks: &[Evidence<'_>],
    breakdown: &Breakdown,
    clocks: ClockTrust,
    hang: Option<&Hang>,
) -> Vec<Diagnosis> {
    use DiagnosisKind::*;
    let sum = |of: &dyn Fn(&Evidence<'_>) -> f64| ranks.iter().map(of).sum::<f64>();
    let available = sum(&|it| it.row.available_s());
    let found = of_delays(ranks, available);

    // Waits that cannot be seen, or that wrong clocks made up, might be what really matters.
    let (mut found, withheld): (Vec<_>, Vec<_>) = found
        .into_iter()
        .partition(|it| clocks.supports(it.kind) && it.cost_s >= breakdown.unexplained_s);
    let in_doubt =
        withheld.iter().filter(|it| it.kind != LateProgress).map(|it| it.cost_s).sum::<f64>();
    let hidden =
        breakdown.unexplained_s + breakdown.untraced_wait_s + breakdown.between_polls_s + in_doubt;
    found.push(Diagnosis::of_nobody(Unexplained, hidden));

    // A rank that is late out of a call holds others up too, unless that call hides a wait.
    let is_seen = breakdown.unexplained_s < NAMED * available;
    let knock_on = |of: &dyn Fn(&Evidence<'_>) -> f64| if is_seen { sum(of) } else { 0.0 };
    found.push(Diagnosis::of_nobody(
        Transfer,
        breakdown.transfer_s + knock_on(&|it| it.causes.calls.total()),
    ));
    found.push(Diagnosis::of_nobody(Io, breakdown.io_s + knock_on(&|it| it.causes.io.total())));

    let lost = sum(&|it| it.row.mpi_time_s + it.row.waits.finalize_wait_s - it.row.waits.idle_s);
    let found = descending(found.into_iter().filter(|it| it.cost_s > 0.0), |it| it.cost_s);
    let is_notable = |(position, it): &(usize, Diagnosis)| {
        let bar = match it.kind {
            Transfer | Io => INHERENT,
            MovingImbalance | Serialization | Imbalance | Unexplained => SPREAD,
            _ => NAMED,
        };
        it.cost_s >= bar * available || *position == 0 && lost >= UNHEALTHY * available
    };
    let found = found.into_iter().enumerate().filter(is_notable).map(|(_, it)| it);
    // A hang explains the calls that never end.
    let others = found.filter(|it| hang.is_none() || it.kind != Unexplained);
    hang.map(Diagnosis::of_hang).into_iter().chain(others).collect()
}

impl Diagnosis {
    fn of_hang(hang: &Hang) -> Self {
        let cost_s = hang.blocked.iter().map(|call| call.blocked_s).sum();
        Self { kind: DiagnosisKind::Hang, ranks: hang.ranks.clone(), cost_s }
    }

    fn of_nobody(kind: DiagnosisKind, cost_s: f64) -> Self {
        Self { kind, ranks: Vec::new(), cost_s }
    }
}

/// Shares the costs of the delays outside MPI out among their kinds.
fn of_delays(ranks: &[Evidence<'_>], available: f64) -> Vec<Diagnosis> {
    use DiagnosisKind::*;
    let (mut found, mut slow) = (Vec::new(), Vec::new());
    let (mut moving, mut serial, mut after_stalls) = (0.0, 0.0, 0.0);
    let master = saturated_master(ranks);
    for (rank, excess) in with_excess_work(ranks) {
        let (cost, total) = (&rank.causes.work, rank.causes.work.total());
        if master == Some(rank.row.rank) {
            let cost_s = total + rank.causes.calls.total();
            found.push(Diagnosis { kind: SaturatedMaster, ranks: vec![rank.row.rank], cost_s });
            continue;
        }
        // Among many noisy ranks, some work longer than the others by chance, but cost little.
        let is_no_chance = 2.0 * cost.irregular < total || total >= NAMED * available;
        let persistent = cost.slower.max(if is_no_chance { excess } else { 0.0 });
        let own = match ratio(persistent, total) {
            NEARLY_ALL.. => total,
            PERSISTENT.. => persistent.max(total - cost.irregular),
            _ => 0.0,
        };
        slow.extend((own > 0.0).then_some((rank, own)));

        // Late progress has a diagnosis of its own, and other cures.
        let rest = (total - own) * (1.0 - ratio(cost.progress, total));
        // What is steady in a slow rank's cost is its own.
        let steady_share =
            if own > 0.0 { 0.0 } else { 1.0 - ratio(cost.irregular + cost.slower, total) };
        let steady = rest * steady_share;
        let stalled = steady * ratio(cost.after_progress, total - cost.progress);
        moving += rest - steady;
        serial += steady - stalled;
        after_stalls += stalled;
    }
    found.extend(of_slow_ranks(ranks, slow, available));
    found.push(of_late_progress(ranks, after_stalls));
    found.extend([
        Diagnosis::of_nobody(MovingImbalance, moving),
        Diagnosis::of_nobody(Serialization, serial),
    ]);
    found
}

/// It names the ranks that were outside MPI. `knock_on` is the later waiting that the stalls caused.
fn of_late_progress(ranks: &[Evidence<'_>], knock_on: f64) -> Diagnosis {
    let caused = |it: &&Evidence<'_>| it.causes.work.progress;
    let bar = 0.2 * ranks.iter().map(|it| caused(&it)).sum::<f64>();
    let absent = descending(ranks.iter().filter(|it| caused(it) > bar), caused);
    Diagnosis {
        kind: DiagnosisKind::LateProgress,
        ranks: absent.iter().map(|it| it.row.rank).collect(),
        cost_s: ranks.iter().map(|it| it.row.waits.late_progress_s).sum::<f64>() + knock_on,
    }
}

/// A slow rank, and the cost of its slowness.
type Slow<'e, 'a> = (&'e Evidence<'a>, f64);

/// A diagnosis for each slow rank that stands out, and one for all the others.
fn of_slow_ranks(
    ranks: &[Evidence<'_>],
    slow: Vec<Slow<'_, '_>>,
    available: f64,
) -> Vec<Diagnosis> {
    let of_group = |group: &[Slow<'_, '_>]| {
        let is_few = group.len() <= MOST_SINGLED_OUT && 2 * group.len() <= ranks.len();
        Diagnosis {
            kind: if is_few { DiagnosisKind::SlowRank } else { DiagnosisKind::Imbalance },
            ranks: group.iter().map(|it| it.0.row.rank).collect(),
            cost_s: group.iter().map(|it| it.1).sum(),
        }
    };
    let (mut rest, mut found) = (descending(slow, |it| it.1), Vec::new());

    // The cost goes to whoever is last. If others are nearly as late, curing it alone gains little.
    let as_slow = rest.first().map(|top| as_slow_as(ranks, top.0)).unwrap_or_default();
    if as_slow.len() > 1 {
        let mut members: HashSet<_> = as_slow.iter().map(|it| it.row.rank).collect();
        let mut group: Vec<_> = rest.extract_if(.., |it| members.remove(&it.0.row.rank)).collect();
        group.extend(
            as_slow.iter().filter(|it| members.contains(&it.row.rank)).map(|&it| (it, 0.0)),
        );
        found.push(of_group(&group));
    }
    let bar = rest.get(MOST_SINGLED_OUT).map_or(0.0, |it| 3.0 * it.1).max(NAMED * available);
    let (single, others) = rest.split_at(rest.partition_point(|it| it.1 >= bar));
    found.extend(single.chunks(1).map(of_group));
    let least = 0.1 * ratio(others.iter().map(|it| it.1).sum(), others.len() as f64);
    found.push(of_group(&others[..others.partition_point(|it| it.1 >= least)]));
    found
}

/// The ranks that run the costliest place and are about as slow as `top`, if that is its place.
///
/// They are compared by their time there if that differs enough to explain its cost. Otherwise all
/// of them are slower than the ranks that run other code, and they are compared by all their work.
fn as_slow_as<'e, 'a>(ranks: &'e [Evidence<'a>], top: &Evidence<'_>) -> Vec<&'e Evidence<'a>> {
    let there = |it: &Evidence<'_>| it.causes.at_costliest.inside;
    let visitors = || ranks.iter().filter(|it| there(it) > 0.0);
    let near_top = |seconds: &dyn Fn(&Evidence<'_>) -> f64, least: f64| {
        let most = visitors().map(seconds).fold(0.0, f64::max);
        let bar = most - AS_SLOW * (most - least);
        let is_uneven = (most - least) * ranks.len() as f64 >= PERSISTENT * top.causes.work.total();
        let is_near = |it: &Evidence<'_>| there(it) > 0.0 && seconds(it) >= bar;
        is_uneven.then(|| visitors().filter(|it| is_near(top) && is_near(it)).collect())
    };
    let worked = |it: &Evidence<'_>| it.causes.worked_s;
    near_top(&there, visitors().map(there).fold(f64::MAX, f64::min))
        .or_else(|| near_top(&worked, ranks.iter().map(worked).fold(f64::MAX, f64::min)))
        .unwrap_or_default()
}

/// Each rank, with the seconds by which it worked longer than each of the others, added up. That is
/// the most waiting that its greater share of the work can explain.
fn with_excess_work<'e, 'a>(ranks: &'e [Evidence<'a>]) -> Vec<(&'e Evidence<'a>, f64)> {
    let mut less = 0.0;
    let with_excess = |(count, rank): (usize, &'e Evidence<'a>)| {
        let excess = count as f64 * rank.causes.worked_s - less;
        less += rank.causes.worked_s;
        (rank, excess)
    };
    // A server's lack of work is nobody's excess.
    let workers = ranks
        .iter()
        .filter(|it| 2.0 * it.row.waits.idle_s <= it.row.available_s() || it.row.mpi_threads > 1);
    descending(workers, |it| -it.causes.worked_s).into_iter().enumerate().map(with_excess).collect()
}

/// The rank that is at one end of nearly all messages, seldom waits, and is waited for in messages.
fn saturated_master(ranks: &[Evidence<'_>]) -> Option<u32> {
    let master = ranks.iter().max_by_key(|it| it.messages)?;
    let messages = ranks.iter().map(|it| it.messages).sum::<u64>() / 2;
    let mut others = ranks.iter().filter(|it| it.row.rank != master.row.rank);
    let RankCauses { work, calls, .. } = master.causes;
    let is_hub = 10 * master.messages >= 9 * messages
        && others.clone().filter(|it| it.messages > 0).count() >= 3
        && others.all(|it| 2 * it.messages <= master.messages);
    // A rank that works once for each round of messages, and not for each request, is merely slow.
    let there = master.causes.at_costliest;
    let works_for_each =
        3.0 * there.visits > master.messages as f64 && there.long_visits() > 0.4 * there.visits;
    let serves = works_for_each || calls.total() > work.total();
    let is_busy = master.row.waits.wait_s < 0.25 * master.row.available_s();
    let is_awaited = 2.0 * (work.point_to_point + calls.point_to_point) > master.causes.total();
    (is_hub && is_busy && is_awaited && serves).then_some(master.row.rank)
}
