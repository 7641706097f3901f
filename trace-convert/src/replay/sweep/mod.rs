//! Reading groups of neighbouring ranks side by side, in rounds.
//!
//! In a round, each rank goes on by a stride of events. A message is matched in the group of its
//! receiver, and all collective calls in one more group that has no ranks. What one group finds for
//! another is mail, which arrives in the next round.
//!
//! A rank does not wait for its partners. But it sits a round out while it has a stride of halves
//! and calls that others have yet to match, so memory follows the messages in flight. The groups and
//! the rounds depend only on the trace, and not on the number of threads.

mod collector;
mod group;

use std::ops::Range;

use trace_format::{Half, Place, Rank, Trace};

use super::caller::{Steps, blocking_collectives};
use super::inventory::{Doubts, Inventory};
use super::observer::{Message, Observer};
use crate::context::{Context, Task};
use crate::error::Result;
use crate::rank_index::RankIndex;
use collector::Collector;
use group::Group;

const MOST_GROUPS: usize = 64;
/// The events of a round, which the ranks share in proportion to their logs.
const ROUND: u64 = 1 << 18;
/// The least and the most events by which a rank goes on in a round.
const STRIDES: [u64; 2] = [32, 1 << 14];

/// Shows the trace to an observer for each group, and counts its events in `task`.
///
/// `new` makes one for a range of rank indices. The last range is empty, and its observer is shown
/// the collective operations. `after_round` sees them all after each round, and once more at the
/// end. `beside_round` runs on the caller's thread while each goes on. It returns the observers, with
/// what it left unmatched.
pub fn sweep<'a, O: Observer<'a> + Send>(
    (trace, inventory): (&'a Trace, &'a Inventory),
    context: &Context,
    task: &Task<'_>,
    mut new: impl FnMut(Range<usize>) -> O,
    (mut after_round, mut beside_round): (
        impl FnMut(&mut [O]) -> Result<()>,
        impl FnMut() -> Result<()>,
    ),
) -> Result<(Vec<O>, Doubts)> {
    let plan = Plan::new(trace, inventory);
    let ranges = (0..=plan.groups).map(|group| plan.ranks_of(group));
    let mut observers: Vec<_> = ranges.map(&mut new).collect();
    let mut parties = context.map(0..plan.groups, |group| Party::Group(Group::new(&plan, group)));
    parties.push(Party::Collector(Collector::new(&plan)));
    let mut inboxes: Vec<_> = parties.iter().map(|_| Vec::new()).collect();
    // After a round in which nothing happened, every rank that has events left goes on.
    let mut is_stalled = false;
    while !observers.iter().any(O::is_done) {
        let jobs = parties.iter_mut().zip(&mut observers).zip(&mut inboxes);
        let round = || {
            context.map(jobs, |((party, observer), inbox)| {
                let (inbox, mut outbox) = (std::mem::take(inbox), Outbox(Vec::new()));
                let events = match party {
                    Party::Group(group) => group.round(observer, inbox, is_stalled, &mut outbox),
                    Party::Collector(it) => it.round(observer, inbox, &mut outbox),
                };
                observer.end_round();
                (events, outbox)
            })
        };
        let (outcomes, beside) = context.join(round, &mut beside_round);
        beside?;
        let events = outcomes.iter().map(|(events, _)| events).sum();
        task.advance(events)?;
        for (_, outbox) in outcomes {
            let mail = inboxes.iter_mut().zip(outbox.0);
            mail.for_each(|(inbox, mail)| inbox.extend(mail));
        }
        after_round(&mut observers)?;
        let is_idle = events == 0 && inboxes.iter().all(Vec::is_empty);
        if std::mem::replace(&mut is_stalled, is_idle) && is_idle {
            break;
        }
    }

    let mut doubts = Doubts::default();
    for (party, observer) in parties.into_iter().zip(&mut observers) {
        match party {
            Party::Group(group) => doubts.links.extend(group.finish(observer)),
            Party::Collector(collector) => doubts.series = collector.finish(observer),
        }
        observer.end_round();
    }
    after_round(&mut observers).map(|()| (observers, doubts))
}

enum Party<'a, 'p, O: Observer<'a>> {
    Group(Group<'a, 'p, O>),
    Collector(Collector<'a, 'p, O>),
}

/// How the ranks are divided, and what all groups need to know.
struct Plan<'a> {
    trace: &'a Trace,
    inventory: &'a Inventory,
    /// By category.
    is_collective: Vec<bool>,
    /// How many groups have ranks. It is also the number of the collector.
    groups: usize,
    /// A group has two to this power of ranks.
    width: u32,
    events: u64,
}

impl<'a> Plan<'a> {
    fn new(trace: &'a Trace, inventory: &'a Inventory) -> Self {
        let ranks = trace.ranks().len();
        // Larger groups have less mail, and more groups keep more threads busy.
        let size = ranks.div_ceil(MOST_GROUPS).max(ranks.isqrt() / 2).max(2).next_power_of_two();
        Self {
            trace,
            inventory,
            is_collective: blocking_collectives(trace),
            groups: ranks.div_ceil(size),
            width: size.ilog2(),
            events: trace.ranks().iter().map(Rank::event_count).sum(),
        }
    }

    #[inline(always)]
    fn group_of(&self, rank: RankIndex) -> usize {
        rank.get() >> self.width
    }

    fn ranks_of(&self, group: usize) -> Range<usize> {
        let start = |group: usize| (group << self.width).min(self.trace.ranks().len());
        start(group)..start(group + 1)
    }

    fn stride(&self, rank: &Rank) -> u64 {
        let share = rank.event_count() as f64 / self.events as f64;
        ((share * ROUND as f64) as u64).clamp(STRIDES[0], STRIDES[1])
    }
}

/// What one group tells another in a round.
struct Mail<End, Point> {
    /// For the group of their receiver.
    sends: Vec<(Place, Half, group::Waiting<End>)>,
    /// A rank for each of its sends and collective calls that has been matched.
    receipts: Vec<RankIndex>,
    /// Those messages, if the observers want them.
    delivered: Vec<Message<End>>,
    /// For the collector.
    steps: Steps<Point>,
}

type Inbox<End, Point> = Vec<Box<Mail<End, Point>>>;

/// The mail for each group that gets any.
struct Outbox<End, Point>(Vec<Option<Box<Mail<End, Point>>>>);

impl<End, Point> Outbox<End, Point> {
    #[inline(always)]
    fn to(&mut self, group: usize) -> &mut Mail<End, Point> {
        if self.0.len() <= group {
            self.0.resize_with(group + 1, || None);
        }
        self.0[group].get_or_insert_with(|| {
            let (sends, receipts, delivered, steps) = Default::default();
            Box::new(Mail { sends, receipts, delivered, steps })
        })
    }
}

#[cfg(test)]
mod tests;
