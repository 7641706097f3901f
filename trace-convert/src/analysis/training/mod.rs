//! A job whose calls run beside its computation, as those of PyTorch do on NCCL and gloo.
//!
//! A call that waits costs nothing there while its rank computes, and the thread that makes it does
//! no other work, so the delay costs do not apply. Instead each wait is cut down to the part in which
//! its rank computed nothing. That is charged to the rank that came last, and what that rank did
//! since the two last met is compared with what the waiting rank did.

mod activity;
mod meetings;

use foldhash::HashMap;
use serde::Serialize;
use trace_format::{Time, Trace};

use super::diagnosis::{ClockTrust, Diagnosis, DiagnosisKind};
use super::numbers::{by_key, descending, ratio};
use super::stream::Wait;
use super::thresholds::{INHERENT, NAMED, SPREAD};
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::selection::Selection;
use activity::{Activity, Calls, Stretch, Sweep};
use meetings::{Comparison, Meeting};

/// The most places that are listed for the extra time of a rank.
const MOST_PLACES: usize = 20;
/// The most ranks through which a delay is followed.
const LONGEST_CHAIN: usize = 16;

/// Who holds up a job whose communication overlaps its computation. `docs/reference/pytorch.md` has the method.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Training {
    /// Each rank, in order.
    pub ranks: Vec<TrainingRank>,
    /// Each step that the program has marked, in order.
    pub steps: Vec<StepRow>,
    /// The start and the end of the wait that lost the most time.
    #[serde(skip)]
    pub(crate) worst_wait: Option<[Time; 2]>,
}

/// One rank's time, and what it cost the others.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct TrainingRank {
    /// The world rank.
    pub rank: u32,
    /// From its first record to its last.
    pub time_s: f64,
    /// The time in which it computed: on a device if the job has any, and otherwise in operators.
    pub computing_s: f64,
    /// The time in which any of its calls was under way. The next four add up to it.
    pub communication_s: f64,
    /// While it also computed. That is no loss.
    pub overlapped_s: f64,
    /// While it only waited for a rank that was late.
    pub waiting_s: f64,
    /// While it computed nothing, and all ranks had come.
    pub transfer_s: f64,
    /// While it computed nothing, in calls of which the trace lacks a rank.
    pub unexplained_s: f64,
    /// The collective calls in which it met other ranks of the trace, and all had to come.
    pub collectives: u64,
    /// Those of them that it came last into.
    pub last: u64,
    /// The steps in which others lost more time to it than to any other rank.
    pub late_steps: Vec<u64>,
    /// The `waiting_s` of others that it was the last rank for.
    pub caused_s: f64,
    /// The waiting that goes back to its own work: the part of the last that it does not merely pass
    /// on, and what others pass on after waiting for it.
    pub own_s: f64,
    /// Where it spent longer than the ranks that waited for it, the most first.
    pub extra: Vec<ExtraTime>,
}

/// The time that a late rank spent somewhere, beyond what the waiting ranks did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExtraTime {
    /// What kind of place it is.
    pub kind: ExtraKind,
    /// The name of the operator or the annotation.
    pub name: Option<String>,
    /// Over all the calls that it was late for.
    pub seconds: f64,
}

/// The kinds of [`ExtraTime`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ExtraKind {
    /// The innermost operator or annotation on the host.
    Host,
    /// The kernels and copies that an operator gave a device.
    Device,
    /// Calls of its own, while it computed nothing.
    Communication,
    /// Outside any operator or annotation, as in the interpreter.
    Unmarked,
    /// Before its first record.
    Unrecorded,
}

/// One step of the main loop.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepRow {
    /// The number that the profiler gave it.
    pub step: u64,
    /// Its length on an average rank.
    pub duration_s: f64,
    /// The time that all ranks together lost by waiting for its calls.
    pub waiting_s: f64,
    /// The rank that most of that was for.
    pub late_rank: Option<u32>,
}

/// What a pass over one rank finds.
#[derive(Default)]
struct Tally {
    row: TrainingRank,
    /// For each of its waits, the seconds in which it computed nothing and had no earlier wait.
    lost: Vec<f64>,
    outline: activity::Outline,
}

impl Training {
    pub(crate) fn new(
        selection: &Selection,
        all_waits: impl Iterator<Item = Result<Wait>>,
    ) -> Result<Self> {
        let (trace, context) = (selection.trace(), selection.context());
        let mut waits = PerRank::new(trace, |_| Vec::new());
        for wait in all_waits {
            let wait = wait?;
            RankIndex::of(trace, wait.rank).into_iter().for_each(|rank| waits[rank].push(wait));
        }
        waits.iter_mut().for_each(|list| list.sort_by_key(|wait| wait.start.sort_key()));
        let tally = |rank| {
            if selection.keeps(rank) {
                tally(selection, rank, &waits[rank])
            } else {
                Tally::default()
            }
        };
        let mut tallies = PerRank::from_iter(context.map(RankIndex::all(trace), tally));

        let lost = |rank: RankIndex| waits[rank].iter().copied().zip(tallies[rank].lost.clone());
        let meetings = meetings::group(selection, selection.indices().flat_map(lost));
        let worst = selection
            .indices()
            .flat_map(lost)
            .filter(|it| it.1 > 0.0)
            .max_by(|a, b| a.1.total_cmp(&b.1));
        let comparisons =
            meetings::comparisons(trace, &meetings, |rank| tallies[rank].outline.first);
        let mut extras = PerRank::new(trace, |_| HashMap::<Activity, f64>::default());
        for sums in
            context.map(selection.indices(), |rank| compare(selection, rank, &comparisons[rank]))
        {
            for ((late, activity), seconds) in sums {
                *extras[late].entry(activity).or_default() += seconds;
            }
        }
        let steps = steps(selection, &meetings, &mut tallies);
        for meeting in &meetings {
            tallies[meeting.last].row.caused_s += meeting.lost_s();
            if meeting.needs_all {
                tallies[meeting.last].row.last += 1;
                meeting.ranks().for_each(|rank| tallies[rank].row.collectives += 1);
            }
        }
        let own = hand_back(trace, &meetings, &extras);
        let row = |rank: RankIndex| {
            let row = TrainingRank { own_s: own[rank], ..std::mem::take(&mut tallies[rank].row) };
            row.with_extra(trace, std::mem::take(&mut extras[rank]))
        };
        Ok(Self {
            ranks: selection.indices().map(row).collect(),
            steps,
            worst_wait: worst.map(|(it, _)| [it.start, it.end]),
        })
    }

    /// The sum of a figure over the ranks.
    pub(crate) fn total(&self, of: impl Fn(&TrainingRank) -> f64) -> f64 {
        self.ranks.iter().map(of).sum()
    }

    /// A rank is slow if it costs a notable share of the run, and well over its fair share of all waiting.
    pub(crate) fn diagnose(&self, clocks: ClockTrust) -> Vec<Diagnosis> {
        use DiagnosisKind::*;
        let (available, caused) = (self.total(|it| it.time_s), self.total(|it| it.own_s));
        let bar = (NAMED * available).max(caused * (2.0 / self.ranks.len() as f64).min(0.75));
        let slow = self.ranks.iter().filter(|it| it.own_s >= bar && clocks != ClockTrust::None);
        // Calls run beside the work here, which the replay does not model. So a gain is the time
        // that an average rank loses.
        let new = |kind, ranks, cost_s: f64| Diagnosis {
            cost_s,
            ..Diagnosis::new(kind, ranks, cost_s / self.ranks.len() as f64)
        };
        let mut found: Vec<_> = slow.map(|it| new(SlowRank, vec![it.rank], it.own_s)).collect();
        let rest = caused - found.iter().map(|it| it.cost_s).sum::<f64>();
        let (moving, doubted) = if clocks == ClockTrust::Full { (rest, 0.0) } else { (0.0, rest) };
        for (kind, cost_s, bar) in [
            (MovingImbalance, moving, SPREAD),
            (Transfer, self.total(|it| it.transfer_s), INHERENT),
            (Unexplained, self.total(|it| it.unexplained_s) + doubted, SPREAD),
        ] {
            found.extend((cost_s >= bar * available).then(|| new(kind, Vec::new(), cost_s)));
        }
        descending(found.into_iter().filter(|it| it.cost_s > 0.0), |it| it.cost_s)
    }
}

impl TrainingRank {
    fn with_extra(mut self, trace: &Trace, extra: HashMap<Activity, f64>) -> Self {
        let place = |(Activity { kind, category }, seconds)| ExtraTime {
            kind,
            name: category.map(|it| trace.category(it).name().to_owned()),
            seconds,
        };
        let extra = by_key(extra);
        self.extra =
            descending(extra.into_iter().filter(|it| it.1 > 1e-9).map(place), |it| it.seconds);
        self.extra.truncate(MOST_PLACES);
        self
    }
}

/// The waiting that goes back to each rank's own work. As far as a rank's extra time lies in calls,
/// what it caused is handed back to the ranks that it waited for. What lies before its recording is nobody's.
fn hand_back(
    trace: &Trace,
    meetings: &[Meeting],
    extras: &PerRank<HashMap<Activity, f64>>,
) -> PerRank<f64> {
    let shares = PerRank::new(trace, |rank| {
        let lateness: f64 = by_key(&extras[rank]).into_iter().map(|it| it.1).sum();
        let share = |kind| {
            ratio(extras[rank].get(&Activity::of_kind(kind)).copied().unwrap_or(0.0), lateness)
                .clamp(0.0, 1.0)
        };
        let passed_on = share(ExtraKind::Communication);
        (passed_on, (1.0 - passed_on - share(ExtraKind::Unrecorded)).max(0.0))
    });
    let zeros = || PerRank::new(trace, |_| 0.0);
    let (mut own, mut charged, mut lost, mut debts) =
        (zeros(), zeros(), zeros(), HashMap::<_, f64>::default());
    for meeting in meetings {
        charged[meeting.last] += meeting.lost_s();
        for (waiter, seconds) in meeting.losses() {
            lost[waiter] += seconds;
            *debts.entry((waiter, meeting.last)).or_default() += seconds;
        }
    }
    let debts = by_key(debts);
    for _ in 0..LONGEST_CHAIN {
        RankIndex::all(trace).for_each(|rank| own[rank] += charged[rank] * shares[rank].1);
        let earlier = std::mem::replace(&mut charged, zeros());
        for &((waiter, late), seconds) in &debts {
            charged[late] += earlier[waiter] * shares[waiter].0 * ratio(seconds, lost[waiter]);
        }
    }
    own
}

fn tally(selection: &Selection, rank: RankIndex, waits: &[Wait]) -> Tally {
    let (window, mut lost) = (selection.window(), vec![0.0; waits.len()]);
    let mut row =
        TrainingRank { rank: rank.rank(selection.trace()).number(), ..TrainingRank::default() };
    let mut sweep = Sweep::new(waits.iter().map(|wait| [wait.start, wait.end]));
    let outline = activity::follow(
        selection,
        rank,
        |&Stretch { times: [start, end], is_computing, calls, .. }| {
            let seconds = window.seconds_of(start, end);
            row.time_s += seconds;
            row.computing_s += if is_computing { seconds } else { 0.0 };
            if calls == Calls::None {
                return;
            }
            row.communication_s += seconds;
            if is_computing {
                return row.overlapped_s += seconds;
            }
            let (mut from, mut waiting) = (start, 0.0);
            sweep.visit([start, end], |wait, [start, end]| {
                let seconds = window.seconds_of(from.max(start), end);
                (lost[wait], waiting, from) =
                    (lost[wait] + seconds, waiting + seconds, from.max(end));
            });
            row.waiting_s += waiting;
            *(if calls == Calls::Whole { &mut row.transfer_s } else { &mut row.unexplained_s }) +=
                (seconds - waiting).max(0.0);
        },
    );
    Tally { row, lost, outline }
}

/// A rank's seconds in each activity for each late rank: its own count for it, and those of a rank that
/// waited count against it.
fn compare(
    selection: &Selection,
    rank: RankIndex,
    spans: &[Comparison],
) -> Vec<((RankIndex, Activity), f64)> {
    let mut sums = HashMap::<_, f64>::default();
    let mut sweep = Sweep::new(spans.iter().map(|span| span.times));
    let mut add = |times, activity| {
        sweep.visit(times, |span, [start, end]| {
            let late = spans[span].late;
            *sums.entry((late, activity)).or_default() +=
                if late == rank { end - start } else { start - end };
        });
    };
    let mut before = spans.first().map(|span| span.times[0]);
    if before.is_some() {
        activity::follow(selection, rank, |stretch| {
            if let Some(start) = before.take().filter(|&start| start < stretch.times[0]) {
                add([start, stretch.times[0]], Activity::of_kind(ExtraKind::Unrecorded));
            }
            add(stretch.times, stretch.activity);
        });
    }
    by_key(sums)
}

/// It also gives the ranks their late steps.
fn steps(
    selection: &Selection,
    meetings: &[Meeting],
    tallies: &mut PerRank<Tally>,
) -> Vec<StepRow> {
    #[derive(Default)]
    struct Sums {
        seconds: f64,
        ranks: f64,
        lost: HashMap<RankIndex, f64>,
    }
    let mut steps = HashMap::<u64, Sums>::default();
    for &(step, [start, end]) in tallies.iter().flat_map(|it| &it.outline.steps) {
        if selection.window().touches(start, end) {
            let sums = steps.entry(step).or_default();
            (sums.seconds, sums.ranks) = (sums.seconds + (end - start), sums.ranks + 1.0);
        }
    }
    for meeting in meetings.iter().filter(|meeting| meeting.lost_s() > 0.0) {
        if let Some(sums) = tallies[meeting.last]
            .outline
            .step_of_call(meeting.time)
            .and_then(|it| steps.get_mut(&it))
        {
            *sums.lost.entry(meeting.last).or_default() += meeting.lost_s();
        }
    }
    let row = |(step, sums): (u64, Sums)| {
        let lost = descending(by_key(sums.lost), |it| it.1);
        let late_rank = lost.first().map(|&(rank, _)| {
            tallies[rank].row.late_steps.push(step);
            tallies[rank].row.rank
        });
        let waiting_s = lost.iter().fold(0.0, |sum, it| sum + it.1);
        StepRow { step, duration_s: ratio(sums.seconds, sums.ranks), waiting_s, late_rank }
    };
    by_key(steps).into_iter().map(row).collect()
}
