//! Finding channels whose messages are paired wrongly although their counts agree.
//!
//! If a send is missing from a log, and later a receive on the same channel, then each receive in
//! between is paired with the next send, and seems early. A wrong clock would look the same, were
//! it not for the other messages of that time: they show that the clocks could not have been so far
//! apart.

use super::constraints::{Constraint, Reading};
use super::evidence::{Evidence, Mispaired};
use super::fit::Fit;
use super::logical::{Backward, Ordering};
use super::survey::Survey;
use crate::rank_index::RankIndex;

/// So many backward messages between two ranks are no stray records.
const SEVERAL: u64 = 3;
/// The share of the run that counts as its start, or as the surroundings of a single message.
const NEARBY: f64 = 0.05;
/// The most pairs of ranks that are looked into. More than that are a fault of the clocks.
const MOST_PAIRS: usize = 256;

/// The senders and receivers between which messages seem to be paired wrongly.
pub fn find(survey: &Survey<'_>, evidence: &Evidence, fit: &Fit, ordering: &Ordering) -> Mispaired {
    if ordering.backward.len() > MOST_PAIRS {
        return Mispaired::default();
    }
    let believed = evidence.believed();
    let is_mispaired = |&(&ranks, &backward): &(&(RankIndex, RankIndex), &Backward)| {
        let Backward { count, seconds, period: [first, last] } = backward;
        let [sender, receiver] = [ranks.0, ranks.1].map(|rank| evidence.clocks.of_rank[rank]);
        let fitted = |time| Reading { clock: receiver, time }.on(&fit.curves);
        let [start, end] = survey.histories[ranks.1].span.map(fitted);
        let (size, nearby) = (seconds / count as f64, NEARBY * (end - start));
        let period = match count {
            // What is backward from the start is better explained by an offset.
            SEVERAL.. if first > start + nearby => first + size..last,
            // A cycle shows that some pair is wrong, and not only some time.
            ..SEVERAL if ordering.remaining.has_cycles => first - nearby..last + nearby,
            _ => return false,
        };
        // The sender's clock could not have been ahead, nor the receiver's behind, by half as much.
        let is_pinned = |clock: u32, side: Side| {
            let slacks = believed.iter().filter_map(|one| slack_of(one, clock, side, fit));
            let mut within = slacks.filter(|(time, _)| period.contains(time));
            within.any(|(_, slack)| slack.abs() < size / 2.0)
        };
        size > fit.slight_violation()
            && (sender == receiver
                || is_pinned(sender, Side::Later) && is_pinned(receiver, Side::Earlier))
    };
    ordering.backward.iter().filter(is_mispaired).map(|(&ranks, _)| ranks).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Earlier,
    Later,
}

/// The fitted time of a clock's reading on one side of a constraint, and its slack against the
/// other clocks.
fn slack_of(constraint: &Constraint<'_>, clock: u32, side: Side, fit: &Fit) -> Option<(f64, f64)> {
    let (own, others, sign) = match side {
        Side::Earlier => (constraint.earlier, constraint.later, 1.0),
        Side::Later => (constraint.later, constraint.earlier, -1.0),
    };
    let time = own.iter().find(|reading| reading.clock == clock)?.on(&fit.curves);
    let others = others.iter().filter(|reading| reading.clock != clock);
    Some((time, others.map(|other| sign * (other.on(&fit.curves) - time)).reduce(f64::min)?))
}
