//! Where a clock probably is within its bounds, if those are far apart.
//!
//! A message whose receiver was waiting for it took only its latency. So pings put a clock in the
//! middle of their bounds, and a rank that waits for one-way messages is at their edge.

use std::collections::{BTreeMap, BTreeSet};

use trace_format::calls::{Fold, Open, Step};

use super::constraints::{self, Constraint, Network, Reading};
use super::continuous::ContinuousClock;
use super::curve::{Curve, Grid, largest};
use super::evidence::Evidence;
use super::fit::{self, Fit, Setting};
use super::graph::Graph;
use super::survey::Survey;
use crate::rank_index::{PerRank, RankIndex};
use crate::replay::Trust;

/// The seconds by which latencies are taken to differ, and the most that a byte adds to one.
const JITTER: f64 = 20e-6;
const SECONDS_OF_A_BYTE: f64 = 1e-8;
/// The clocks bend if one in so many awaited messages seems slow.
const LATE_SHARE: usize = 10;
/// In each of so many parts of a run, a clock is expected to have had a tight message.
const PERIODS: usize = 4;
/// Among more clocks than this, two further fits are slow, and too few to find each one's last message.
const MOST_CLOCKS: usize = 128;
/// Clocks that all need less than this are nearer to the truth than a chain of latencies is.
const FAR_OFF: f64 = 1e-3;

/// The clocks that the pings give by Cristian's algorithm, if there are any: the quickest round trip
/// of an exchange is taken to last as long there as back.
pub fn from_pings(evidence: &Evidence) -> Option<Vec<Curve>> {
    // For a clock and a lower one, the readings of both at each ping, and whether the lower sent it.
    let mut pairs = BTreeMap::<_, Vec<_>>::new();
    for &[send, receive] in evidence.pings.iter().filter(|[a, b]| a.clock != b.clock) {
        let is_out = send.clock < receive.clock;
        let [lower, own] = if is_out { [send, receive] } else { [receive, send] };
        pairs.entry((own.clock, lower.clock)).or_default().push((own.time, lower.time, is_out));
    }
    let spans = &evidence.clocks.spans;
    let mut curves = (!pairs.is_empty()).then(|| fit::recorded(spans))?;
    for ((clock, lower), mut pings) in pairs {
        pings.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let half = (pings[pings.len() - 1].0 - pings[0].0) / 2.0;
        let middle = |exchange: &[(f64, f64, bool)]| {
            let trips = exchange.windows(2).filter(|two| two[0].2 && !two[1].2);
            let length = |two: &[(f64, f64, bool)]| (two[1].1 - two[0].1) - (two[1].0 - two[0].0);
            let two = trips.min_by(|a, b| length(a).total_cmp(&length(b)))?;
            let (own, time) = (two[0].0.midpoint(two[1].0), two[0].1.midpoint(two[1].1));
            Some((own, Reading { clock: lower, time }.on(&curves) - own))
        };
        let exchanges: Vec<_> =
            pings.chunk_by(|a, b| b.0 - a.0 <= half).filter_map(middle).collect();
        let Some((first, last)) = exchanges.first().zip(exchanges.last()) else { continue };
        let span = spans[clock as usize];
        // An exchange that was interrupted is not two.
        let is_long = 10.0 * (last.0 - first.0) > span[1] - span[0];
        let slope = if is_long { (last.1 - first.1) / (last.0 - first.0) } else { 0.0 };
        let values = span.map(|time| first.1 + slope * (time - first.0));
        curves[clock as usize] = Curve::new(Grid::new(span, 1), values.to_vec());
    }
    Some(curves)
}

/// Improves a fit to `list` where messages go only one way between `groups` of clocks.
pub fn follow_waits(
    survey: &Survey<'_>,
    evidence: &Evidence,
    (list, groups): (&[Constraint<'_>], &[u32]),
    fit: &mut Fit,
) {
    let group = |reading: Reading| groups[reading.clock as usize];
    let between = list.iter().filter(|it| group(it.earlier[0]) != group(it.later[0]));
    let awaited = awaited(survey, evidence, between, |call, _| call.halves == 1);
    if largest(fit.curves.iter().map(Curve::largest)) > FAR_OFF {
        pull_back(list, &awaited, fit);
    }
    // If such messages seem to take very different times, the clocks bend between them.
    let late = constraints::links(&awaited).map(|link| {
        let slacks = link.iter().map(|one| one.slack(&fit.curves));
        let limit = slacks.clone().fold(f64::MAX, f64::min) + JITTER + survey.tick;
        slacks.filter(|&slack| slack > limit).count()
    });
    if LATE_SHARE * late.sum::<usize>() > awaited.len() {
        let setting = Setting {
            expected: Some(&fit.curves),
            is_one_way: true,
            ..survey.setting(&evidence.clocks.spans)
        };
        let curves = fit::piecewise(&mut inliers(list, fit), &awaited, fit.clone(), setting);
        if curves.has_converged {
            *fit = curves;
        }
    }
}

/// Improves a fit to `list` that leaves some clock no tight message for a part of the run, as happens
/// in an all-to-all to a rank that is never the last to send. If such a rank has waited, then the last
/// message that it got was probably tight. That is believed if clocks can make it so for all of them.
pub fn follow_last_messages(
    survey: &Survey<'_>,
    evidence: &Evidence,
    (list, setting): (&[Constraint<'_>], Setting<'_>),
    fit: &mut Fit,
) {
    // By how much the tightest of some clock in some part of the run is looser than latencies can be.
    let looseness = |list: &[Constraint<'_>], fit: &Fit| {
        let tightest = constraints::tightest_to_clocks(list, &fit.curves, setting.spans, PERIODS);
        let slacks = tightest.iter().map(|one| one.slack(&fit.curves).max(0.0));
        largest(slacks.clone()) - 2.0 * slacks.fold(f64::INFINITY, f64::min) - JITTER - survey.tick
    };
    if !evidence.pings.is_empty() || fit.curves.len() > MOST_CLOCKS || looseness(list, fit) <= 0.0 {
        return;
    }
    // A call may have waited for a rank of its own host, unless the others came at nearly its end.
    let awaited = awaited(survey, evidence, list.iter(), |call, message| {
        let slack = message.slack(&fit.curves);
        slack > -fit.tolerance && (!call.has_local_peer || slack < FAR_OFF)
    });
    if awaited.is_empty() {
        return;
    }
    let first = fit::simplest(list, Setting { awaited: Some((&awaited, &fit.curves)), ..setting });
    let setting = Setting { awaited: Some((&awaited, &first.curves)), ..setting };
    // If some are still loose, then the clocks bend, or the first fit mistook which came last.
    let second = match looseness(&awaited, &first) {
        ..=0.0 => first,
        rest if rest + JITTER < setting.usual_bend() => {
            fit::piecewise(&mut inliers(list, &first), &[], first.clone(), setting)
        }
        _ => fit::simplest(list, setting),
    };
    if second.has_converged && looseness(&awaited, &second) <= second.tolerance {
        *fit = second;
    }
}

fn inliers<'a>(list: &[Constraint<'a>], fit: &Fit) -> Vec<Constraint<'a>> {
    list.iter().filter(|one| one.slack(&fit.curves) > -fit.slight_violation()).copied().collect()
}

/// A clock that is bounded from one side has only been moved forward, as far as it had to be. This
/// moves it back until a message that it awaited is tight, or until it is as recorded.
fn pull_back(list: &[Constraint<'_>], awaited: &[Constraint<'_>], fit: &mut Fit) {
    let network = Network::new(list, &fit.curves);
    let groups = network.graph().components();
    let group = |reading: Reading| groups[reading.clock as usize];
    let edges = network.edges.iter().map(|edge| (group(edge.from), group(edge.to), edge.slack));
    let edges: Vec<_> = edges.filter(|&(from, to, slack)| from != to && slack > -FAR_OFF).collect();

    // How far back each group may go is its distance from one more node.
    let (mut limits, source) = (vec![0.0; groups.len()], groups.len() as u32);
    for &(_, to, _) in &edges {
        limits[to as usize] = fit.curves.get(to as usize).map_or(0.0, |it| it.first().max(0.0));
    }
    for one in awaited.iter().filter(|one| group(one.earlier[0]) != group(one.later[0])) {
        limits[group(one.later[0]) as usize] = f64::INFINITY;
    }
    let limits = (0..source).zip(limits).map(|(group, limit)| (source, group, limit));
    let slacks =
        edges.iter().map(|&(from, to, slack)| (from, to, (slack - fit.tolerance).max(0.0)));
    let back = Graph::new(groups.len() + 1, limits.chain(slacks)).distances([source]);
    // The lowest clock is the reference, and stays.
    let moved: BTreeSet<_> = edges.iter().flat_map(|edge| [edge.0, edge.1]).collect();
    let reference = moved.first().map_or(0.0, |&group| back[group as usize]);
    for (curve, group) in fit.curves.iter_mut().zip(&groups).filter(|it| moved.contains(it.1)) {
        *curve = curve.raised(reference - back[*group as usize]);
    }
}

/// What is known of a call that has waited.
#[derive(Clone, Copy, Default)]
struct Call {
    /// How many sends and receives it has.
    halves: u32,
    /// Whether any of those is with a rank of its own clock.
    has_local_peer: bool,
}

/// The messages of `list` that were received in a call which waited, if `is_wanted` of the two.
fn awaited<'a: 'l, 'l>(
    survey: &Survey<'_>,
    evidence: &Evidence,
    list: impl Iterator<Item = &'l Constraint<'a>>,
    is_wanted: impl Fn(Call, &Constraint<'_>) -> bool,
) -> Vec<Constraint<'a>> {
    let mut messages = Vec::from_iter(list.filter(|it| it.trust == Trust::Message).copied());
    let receives: BTreeSet<_> = messages.iter().map(|one| key(one.later[0])).collect();
    let of_rank = |rank| waiting_calls(survey, &evidence.clocks.of_rank, rank, &receives);
    let calls = survey.context.map(RankIndex::all(survey.trace), of_rank);
    let calls: BTreeMap<_, _> = calls.into_iter().flatten().collect();
    messages.retain(|one| calls.get(&key(one.later[0])).is_some_and(|&call| is_wanted(call, one)));
    messages
}

/// A reading that can be looked up.
type Key = (u32, u64);

fn key(Reading { clock, time }: Reading) -> Key {
    (clock, time.to_bits())
}

/// Each of the `receives` that a rank has in a call which waited, with that call. A call has waited
/// if it logs its first half later than a transfer takes.
fn waiting_calls(
    survey: &Survey<'_>,
    clocks: &PerRank<u32>,
    rank: RankIndex,
    receives: &BTreeSet<Key>,
) -> Vec<(Key, Call)> {
    let (trace, clock) = (survey.trace, clocks[rank]);
    let is_receiver = receives.range((clock, 0)..(clock + 1, 0)).next().is_some();
    let mut times = ContinuousClock::new(&survey.hypothesis.jumps[rank]);
    // Once a call has waited, it also holds its receives.
    let (mut fold, mut found) = (Fold::<(Call, Option<Vec<Key>>)>::new(trace), Vec::new());
    for event in trace.rank_events(rank.rank(trace).number()).take_while(|_| is_receiver) {
        let receive = key(Reading { clock, time: times.time(&event) });
        match fold.push(&event) {
            (Step::Half(half, _), stack) => {
                let Some(Open { start, data: (call, own), .. }) = stack.call_mut() else {
                    continue;
                };
                let bytes = half.size.bytes().or(half.size.elements().map(|count| 16 * count));
                let transfer = bytes.map_or(f64::MAX, |it| JITTER + SECONDS_OF_A_BYTE * it as f64);
                if call.halves == 0 && event.time - *start > transfer {
                    *own = Some(Vec::new());
                }
                let peer = half.peer.and_then(|peer| RankIndex::of(trace, peer));
                call.halves += 1;
                call.has_local_peer |= peer.is_some_and(|peer| clocks[peer] == clock);
                own.iter_mut()
                    .filter(|_| receives.contains(&receive))
                    .for_each(|it| it.push(receive));
            }
            (Step::Leave(_, (call, Some(own))), _) => {
                found.extend(own.iter().map(|&it| (it, call)))
            }
            _ => {}
        }
    }
    found
}
