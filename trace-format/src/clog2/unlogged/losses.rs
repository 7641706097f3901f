//! Pairing messages anew behind halves that a log has lost, as in a damaged block.

use std::collections::BTreeMap;

use super::alignment::{Half, Side, align};
use super::{Amendment, Change, UNPAIRED, add};
use crate::calls::{Channel, Fold, Step};
use crate::mpi::{Form, Function, Operation};
use crate::{Direction, EventKind, Pairing, Trace};

/// A rank that has more channels than this uses most of them too seldom for their times to tell
/// anything. Unless a log has a gap, the trace is then left alone.
const MOST_CHANNELS: usize = 4096;

/// The halves of a channel.
#[derive(Default)]
struct Logged {
    sends: Vec<Half>,
    receives: Vec<Half>,
    /// The number of each receive's event.
    events: Vec<u64>,
    /// Whether the log says more of how they pair than their order does.
    has_own_rules: bool,
    /// Whether its last receive passes over sends, which no later receive can then have.
    skips_sends: bool,
}

/// Does what [`Trace::realign`] says. If the trace `hides_halves`, its counts tell nothing.
pub(crate) fn realign(
    trace: &mut Trace,
    is_doubted: &dyn Fn([u32; 2]) -> bool,
    hides_halves: bool,
) -> Vec<Channel> {
    let gaps: Vec<_> = trace.ranks().iter().map(|rank| trace.gaps(rank.number())).collect();
    let (mut changed, mut amendments) = (Vec::new(), Vec::new());
    let numbers = Vec::from_iter(trace.ranks().iter().map(|rank| rank.number()));
    let can_amend =
        trace.clog2_mut().is_some_and(|it| !numbers.iter().any(|&rank| it.is_stepwise(rank)));
    let mut idle_calls = vec![<[Vec<f64>; 2]>::default(); gaps.len()];
    let was_merged = trace.clog2_mut().is_some_and(|it| it.has_noted_gaps());
    for (channel, logged) in read(trace, &gaps, is_doubted, &mut idle_calls) {
        // The merge has stored what this found in the logs.
        if was_merged && logged.skips_sends {
            trace.realigned.insert(channel);
            continue;
        }
        let Some((from, to)) = trace.position(channel.from).zip(trace.position(channel.to)) else {
            continue;
        };
        let sides =
            [(&logged.sends, from, 0), (&logged.receives, to, 1)].map(|(halves, rank, side)| {
                Side { halves, gaps: gaps[rank].len() as u32, idle_calls: &idle_calls[rank][side] }
            });
        let are_final =
            !hides_halves && [from, to].iter().all(|&it| trace.ranks()[it].is_complete());
        let Some(partners) = (!logged.has_own_rules).then(|| align(sides, are_final)).flatten()
        else {
            continue;
        };
        let (mut paired, before) = (0, amendments.len());
        for ((partner, receive), &event) in
            partners.into_iter().zip(&logged.receives).zip(&logged.events)
        {
            let (pairing, code, what) = match partner.map(|send| (send - paired) as u32) {
                None => (
                    UNPAIRED,
                    "untold_receives",
                    "receives beside lost halves, whose sends are lost or cannot be told",
                ),
                Some(0) => (Pairing::InOrder, "", ""),
                Some(passes) => (
                    Pairing::Overtakes(passes),
                    "realigned_receives",
                    "receives behind lost halves, paired with their own sends",
                ),
            };
            paired += usize::from(partner.is_some());
            if pairing != Pairing::InOrder {
                amendments.push((channel.to, Amendment { event, change: Change::Pair(pairing) }));
                let example =
                    || format!("rank {} at {:.6} s, tag {}", channel.to, receive.time, channel.tag);
                trace.warnings.warn_many(code, what, can_amend.into(), example);
            }
        }
        changed.extend((amendments.len() > before).then_some(channel));
        trace.realigned.extend(can_amend.then_some(channel));
    }
    add(trace, amendments.into_iter().filter(|_| can_amend));
    changed
}

/// The halves of the channels on the links that are doubted, unless they have been realigned.
/// It also gives each rank the times of its first two calls without a send, and without a receive.
fn read(
    trace: &Trace,
    gaps: &[Vec<u64>],
    is_doubted: &dyn Fn([u32; 2]) -> bool,
    idle_calls: &mut [[Vec<f64>; 2]],
) -> BTreeMap<Channel, Logged> {
    let mut channels = BTreeMap::<Channel, Logged>::new();
    let has_gaps = gaps.iter().any(|gaps| !gaps.is_empty());
    for ((rank, gaps), idle_calls) in trace.ranks().iter().zip(gaps).zip(idle_calls) {
        let most = if has_gaps { usize::MAX } else { channels.len() + MOST_CHANNELS };
        // A call holds whether it has a half.
        let (mut fold, mut has_paused) = (Fold::<bool>::new(trace), false);
        for (event, number) in trace.rank_events(rank.number()).zip(0..) {
            has_paused |= event.kind == EventKind::Pause;
            let (step, stack) = fold.push(&event);
            if let Step::Leave(call, false) = step
                && let Some(side) = trace.category(call.category).function().and_then(side_of)
                && idle_calls[side].len() < 2
            {
                idle_calls[side].push(call.start.seconds());
            }
            let Step::Half(half, _) = step else { continue };
            stack.call_mut().into_iter().for_each(|call| call.data = true);
            let is_wanted = |it: &Channel| {
                trace.position(it.from).and(trace.position(it.to)).is_some()
                    && !matches!(half.pairing, Pairing::Known(_))
                    && is_doubted([it.from, it.to])
                    && !trace.is_realigned(*it)
            };
            let Some(channel) = Channel::of(event.place, &half).filter(is_wanted) else { continue };
            if channels.len() >= most && !channels.contains_key(&channel) {
                return BTreeMap::new();
            }
            let logged = channels.entry(channel).or_default();
            logged.has_own_rules |= has_paused || half.pairing != Pairing::InOrder;
            let waited = stack.call().map_or(0.0, |call| event.time - call.start) as f32;
            let gaps = gaps.partition_point(|&gap| gap <= number) as u32;
            let one = Half { time: event.time.seconds(), waited, gaps };
            if half.direction == Direction::Send {
                logged.sends.push(one);
            } else {
                logged.skips_sends = half.pairing.overtakes() > 0;
                logged.receives.push(one);
                logged.events.push(number);
            }
        }
    }
    channels
}

/// 0 for a function whose calls usually have a send, and 1 for one whose calls usually have a receive.
fn side_of(function: Function) -> Option<usize> {
    match (function.operation(), function.form()) {
        (Operation::Send, Form::Blocking | Form::Nonblocking) => Some(0),
        (Operation::Receive, Form::Blocking) | (Operation::Wait, _) => Some(1),
        _ => None,
    }
}
