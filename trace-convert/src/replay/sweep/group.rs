//! One group of a sweep: its ranks, and the messages on their way to them.

use std::ops::ControlFlow;

use foldhash::HashSet;
use trace_format::calls::Matcher;
use trace_format::{Direction, Event, Half, Place, RankEvents};

use super::{Inbox, Outbox, Plan};
use crate::rank_index::RankIndex;
use crate::replay::caller::{Caller, Step, Steps};
use crate::replay::inventory::Receives;
use crate::replay::observer::{Message, Observer, PING_TAG, half_of};
use crate::replay::series::Trust;

/// The events that a rank reads before the next of its group has a turn. What waits for a neighbour
/// is then still in the cache when that comes.
const TURN: u64 = 256;

pub struct Group<'a, 'p, O: Observer<'a>> {
    readers: Vec<Reader<'a, O::Point>>,
    messages: Messages<'a, 'p, O>,
    /// Whether any of its ranks read anything in the last round.
    is_active: bool,
}

struct Reader<'a, Point> {
    rank: RankIndex,
    /// None once it has ended.
    events: Option<RankEvents<'a>>,
    caller: Caller<Point>,
    stride: u64,
    /// The part of its lead that may never be matched, and so does not hold it back.
    excused: u64,
}

/// One end of a message, which waits for the other.
#[derive(Clone, Copy)]
pub struct Waiting<End> {
    end: End,
    /// The sender and the receiver.
    link: [RankIndex; 2],
    /// Of a receive, how far its channel is believed.
    trust: Trust,
}

struct Messages<'a, 'p, O: Observer<'a>> {
    plan: &'p Plan<'a>,
    group: usize,
    /// The index of its first rank.
    first: usize,
    /// For each of its ranks, the halves and collective calls that others have yet to match.
    leads: Vec<u64>,
    in_flight: Matcher<Waiting<O::End>>,
    receives: Receives<'a>,
}

impl<'a, 'p, O: Observer<'a>> Group<'a, 'p, O> {
    pub fn new(plan: &'p Plan<'a>, group: usize) -> Self {
        let (trace, ranks) = (plan.trace, plan.ranks_of(group));
        let reader = |rank: RankIndex| Reader {
            rank,
            events: Some(trace.rank_events(rank.rank(trace).number())),
            caller: Caller::new(rank),
            stride: plan.stride(rank.rank(trace)),
            excused: 0,
        };
        let messages = Messages {
            plan,
            group,
            first: ranks.start,
            leads: vec![0; ranks.len()],
            in_flight: Matcher::new(),
            receives: Receives::new(plan.inventory),
        };
        Self { readers: ranks.map(RankIndex::new).map(reader).collect(), messages, is_active: true }
    }

    /// Takes its mail, lets its ranks go on, and returns how many events they read.
    pub fn round(
        &mut self,
        observer: &mut O,
        inbox: Inbox<O::End, O::Point>,
        is_stalled: bool,
        outbox: &mut Outbox<O::End, O::Point>,
    ) -> u64 {
        if !self.is_active && !is_stalled && inbox.is_empty() {
            return 0;
        }
        let messages = &mut self.messages;
        for mail in inbox {
            for (place, half, send) in &mail.sends {
                messages.pair(*place, half, *send, observer, outbox);
            }
            mail.receipts.iter().for_each(|&rank| *messages.lead(rank) -= 1);
            mail.delivered.iter().for_each(|&message| observer.delivered(message));
        }
        let (mut events, mut steps, mut going) = (0, Vec::new(), Vec::new());
        for reader in &mut self.readers {
            let lead = *messages.lead(reader.rank);
            reader.excused = if is_stalled { lead } else { reader.excused.min(lead) };
            if lead - reader.excused < reader.stride {
                going.push((reader.stride, reader));
            }
        }
        while !going.is_empty() {
            going.retain_mut(|(left, reader)| {
                let count = reader.read(TURN.min(*left), messages, observer, &mut steps, outbox);
                (events, *left) = (events + count, *left - count);
                count > 0 && *left > 0
            });
        }
        for ((rank, _), step) in &steps {
            *messages.lead(*rank) += u64::from(matches!(step, Step::Enter(..)));
        }
        if !steps.is_empty() {
            outbox.to(messages.plan.groups).steps = steps;
        }
        self.is_active = events > 0;
        events
    }

    /// Returns the senders and receivers of the halves that are left.
    pub fn finish(self, observer: &mut O) -> HashSet<[RankIndex; 2]> {
        let left = self.messages.in_flight.into_unmatched().into_iter();
        left.inspect(|half| observer.unmatched(half.end)).map(|half| half.link).collect()
    }
}

impl<'a, Point> Reader<'a, Point> {
    /// Reads the `most` events or all that are left, and returns how many that was.
    #[inline(never)]
    fn read<O: Observer<'a, Point = Point>>(
        &mut self,
        most: u64,
        messages: &mut Messages<'a, '_, O>,
        observer: &mut O,
        steps: &mut Steps<Point>,
        outbox: &mut Outbox<O::End, Point>,
    ) -> u64 {
        let Self { rank, events: Some(ref mut events), ref mut caller, .. } = *self else {
            return 0;
        };
        let (Plan { trace, is_collective, .. }, mut count) = (messages.plan, 0);
        let outcome = events.visit(
            #[inline(always)]
            |event| {
                observer.event(rank, event);
                if caller.heeds(is_collective, event) {
                    let point = &mut |event: &Event<'a>| observer.point(rank, event);
                    caller.push((trace, is_collective, *event), point, steps);
                }
                if let Some(half) = half_of(event) {
                    messages.add(rank, event, &half, observer, outbox);
                }
                count += 1;
                if count < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            },
        );
        self.events.take_if(|_| outcome.is_continue());
        count
    }
}

impl<'a, O: Observer<'a>> Messages<'a, '_, O> {
    #[inline(always)]
    fn lead(&mut self, rank: RankIndex) -> &mut u64 {
        &mut self.leads[rank.get() - self.first]
    }

    /// Takes a half of one of the group's own ranks.
    #[inline(always)]
    fn add(
        &mut self,
        rank: RankIndex,
        event: &Event<'a>,
        half: &Half,
        observer: &mut O,
        outbox: &mut Outbox<O::End, O::Point>,
    ) {
        let Some(peer) = half.peer.and_then(|it| RankIndex::of(self.plan.trace, it)) else {
            return;
        };
        let end = observer.end(rank, event, half);
        let (link, trust) = match half.direction {
            Direction::Send => ([rank, peer], Some(Trust::Message)),
            Direction::Receive => ([peer, rank], self.receives.next(event.place, half)),
        };
        let Some(trust) = trust else { return observer.unmatched(end) };
        *self.lead(rank) += 1;
        let (waiting, group) = (Waiting { end, link, trust }, self.plan.group_of(link[1]));
        if group == self.group {
            self.pair(event.place, half, waiting, observer, outbox);
        } else {
            outbox.to(group).sends.push((event.place, *half, waiting));
        }
    }

    /// Takes a half of a message to one of the group's ranks.
    #[inline(never)]
    fn pair(
        &mut self,
        place: Place,
        half: &Half,
        waiting: Waiting<O::End>,
        observer: &mut O,
        outbox: &mut Outbox<O::End, O::Point>,
    ) {
        let Self { plan, group, first, ref mut leads, ref mut in_flight, .. } = *self;
        in_flight.push(
            place,
            half,
            waiting,
            #[inline(always)]
            |send, receive| {
                let Waiting { end: receive, link: [sender, receiver], trust } = receive;
                let is_ping = half.tag == PING_TAG;
                let message = Message { send: send.end, receive, trust, in_cycle: false, is_ping };
                observer.message(message);
                leads[receiver.get() - first] -= 1;
                if plan.group_of(sender) == group {
                    leads[sender.get() - first] -= 1;
                    return observer.delivered(message);
                }
                let mail = outbox.to(plan.group_of(sender));
                mail.receipts.push(sender);
                mail.delivered.extend(O::TELLS_SENDER.then_some(message));
            },
        );
    }
}
