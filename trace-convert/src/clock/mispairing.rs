//! Finding channels whose messages are paired wrongly although their counts agree.
//!
//! If a send is missing from a log, and later a receive on the same channel, then each receive in
//! between is paired with the next send, and seems early. A wrong clock would look the same, were
//! it not for the other messages of that time: they show that the clocks could not have been so far
//! apart.

use super::constraints::Constraint;
use super::evidence::Evidence;
use super::fit::Fit;
use super::hypothesis::{Link, MISPAIRING, SET_ASIDE};
use super::logical::{Backward, Ordering};

/// The most links that are looked into. More than that are a fault of the clocks.
const MOST_LINKS: usize = 256;

/// The links that would cost less if they were mispaired, with that price. The worst is first.
pub fn find(evidence: &Evidence, fit: &Fit, ordering: &Ordering) -> Vec<(Link, f64)> {
    if ordering.backward.len() > MOST_LINKS {
        return Vec::new();
    }
    let believed = evidence.believed();
    let priced = |(&link, backward): (&Link, &Backward)| {
        let Backward { count, cost, seconds, period: [first, last] } = *backward;
        let [sender, receiver] = link.map(|rank| evidence.clocks.of_rank[rank]);
        let (size, price) = (seconds / count as f64, MISPAIRING + SET_ASIDE * cost);
        // The sender's clock could not have been ahead, nor the receiver's behind, by half as much.
        let is_pinned = |clock: u32, side: Side| {
            let slacks = believed.iter().filter_map(|one| slack_of(one, clock, side, fit));
            let mut within = slacks.filter(|(time, _)| (first + size..last).contains(time));
            within.any(|(_, slack)| slack.abs() < size / 2.0)
        };
        let are_clocks_right = || {
            sender == receiver
                || is_pinned(sender, Side::Later) && is_pinned(receiver, Side::Earlier)
        };
        (price < cost && are_clocks_right()).then_some((link, price))
    };
    let mut links: Vec<_> = ordering.backward.iter().filter_map(priced).collect();
    links.sort_by(|a, b| b.1.total_cmp(&a.1));
    links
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
