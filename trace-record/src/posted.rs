//! The receives that are posted and not yet logged, and which of them a receive overtakes.
//!
//! MPI gives a channel's messages to receives in the order in which they were posted, but they are
//! logged as they complete. So each says how many earlier ones of its channel are still to come.
//! Whether an earlier wildcard or cancelled receive is of that channel is known only when it ends.
//! It is left out at first, and the records that passed it are amended then: see
//! [`Passings`].

use std::collections::{BTreeSet, VecDeque};
use std::ffi::c_int;
use std::hash::{Hash, Hasher};

use foldhash::HashMap;

use crate::passings::Passings;

const MOST_EMPTY_QUEUES: usize = 1 << 10;

/// The messages that a receive accepts. `None` is a wildcard, and without any it is a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern {
    pub comm: u64,
    pub source: Option<u32>,
    pub tag: Option<c_int>,
}

/// Two words hash much faster than five fields.
impl Hash for Pattern {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let (source, tag) = (self.source.unwrap_or(0), self.tag.unwrap_or(0) as u32);
        hasher.write_u64(self.comm);
        hasher.write_u64(u64::from(source) << 32 | u64::from(tag));
    }
}

impl Pattern {
    /// The patterns that accept the messages of this channel.
    fn accepting(self) -> [Self; 4] {
        let any_tag = Self { tag: None, ..self };
        [self, any_tag, Self { source: None, ..self }, Self { source: None, ..any_tag }]
    }
}

/// A receive's place in the order of posting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

/// The posted receives. An `R` stands for a logged record.
pub struct Posted<R> {
    issued: u64,
    /// A queue that is emptied stays for a while, since a program uses its channels again.
    certain: HashMap<Pattern, VecDeque<Ticket>>,
    /// The tickets in all those queues.
    queued: usize,
    uncertain: Uncertain,
    passings: Passings<(Pattern, Ticket), R>,
}

/// The receives of which it is not known on which channel they will take a message, if on any.
#[derive(Default)]
struct Uncertain(BTreeSet<(Pattern, Ticket)>);

impl Uncertain {
    /// Whether one that was posted before `ticket` may turn out to be of `channel`.
    fn may_precede(&self, (channel, ticket): (Pattern, Ticket)) -> bool {
        let has_earlier = |it| self.0.range((it, Ticket(0))..(it, ticket)).next().is_some();
        channel.accepting().into_iter().any(has_earlier)
    }
}

impl<R> Default for Posted<R> {
    fn default() -> Self {
        let (uncertain, passings) = Default::default();
        Self { issued: 0, certain: HashMap::default(), queued: 0, uncertain, passings }
    }
}

impl<R: Copy> Posted<R> {
    /// A place for a blocking receive, which no later one of its thread can overtake.
    #[inline]
    pub fn ticket(&mut self) -> Ticket {
        self.issued += 1;
        Ticket(self.issued)
    }

    #[inline(always)]
    pub fn post(&mut self, pattern: Pattern) -> Ticket {
        let ticket = self.ticket();
        if pattern.source.is_none() || pattern.tag.is_none() {
            self.uncertain.0.insert((pattern, ticket));
        } else {
            match self.certain.get_mut(&pattern) {
                Some(queue) => queue.push_back(ticket),
                None => self.add_queue(pattern, ticket),
            }
            self.queued += 1;
        }
        ticket
    }

    #[cold]
    fn add_queue(&mut self, channel: Pattern, ticket: Ticket) {
        if self.certain.len() > MOST_EMPTY_QUEUES + 2 * self.queued {
            self.certain.retain(|_, queue| !queue.is_empty());
            self.certain.shrink_to(2 * MOST_EMPTY_QUEUES);
        }
        self.certain.insert(channel, VecDeque::from([ticket]));
    }

    /// Notes that a receive may end without a message.
    pub fn doubt(&mut self, ticket: Ticket, pattern: Pattern) {
        self.leave_queue(ticket, pattern);
        self.uncertain.0.insert((pattern, ticket));
    }

    /// Ends a receive that took no message.
    pub fn withdraw(&mut self, ticket: Ticket, pattern: Pattern) {
        self.leave_queue(ticket, pattern);
        self.abandon(ticket, pattern);
    }

    /// Gives up on learning how a receive ends. One that is sure of its channel will take a message
    /// there, and so stays ahead of all later ones.
    pub fn abandon(&mut self, ticket: Ticket, pattern: Pattern) {
        self.uncertain.0.remove(&(pattern, ticket));
    }

    /// Ends a receive for `pattern` that took a message from `channel`. `log` is told how many it
    /// is known to overtake. Returns the [amendments](Self::amendments) that are due.
    #[inline]
    pub fn complete(
        &mut self,
        ticket: Ticket,
        [pattern, channel]: [Pattern; 2],
        log: impl FnOnce(u32) -> Option<R>,
    ) -> Vec<(R, u32)> {
        let record = log(self.leave_queue(ticket, channel) as u32);
        if self.uncertain.0.is_empty() {
            Vec::new()
        } else {
            self.resolve(ticket, [pattern, channel], record)
        }
    }

    fn resolve(
        &mut self,
        ticket: Ticket,
        [pattern, channel]: [Pattern; 2],
        record: Option<R>,
    ) -> Vec<(R, u32)> {
        if self.uncertain.0.remove(&(pattern, ticket)) {
            self.passings.note_passed((channel, ticket));
        }
        if let Some(record) = record.filter(|_| self.uncertain.may_precede((channel, ticket))) {
            self.passings.note_passer((channel, ticket), record);
        }
        self.amendments()
    }

    /// Records that have overtaken more receives than they say, with how many more, if enough have
    /// come together to be worth finding.
    pub fn amendments(&mut self) -> Vec<(R, u32)> {
        let is_due = self.uncertain.0.is_empty() || self.passings.is_due();
        if is_due { self.all_amendments() } else { Vec::new() }
    }

    pub fn all_amendments(&mut self) -> Vec<(R, u32)> {
        let first_of_channel = |(channel, _)| (channel, Ticket(0));
        self.passings.settle(first_of_channel, |place| self.uncertain.may_precede(place))
    }

    /// Takes a ticket from a channel's queue, if it is there, and counts the earlier ones.
    #[inline]
    fn leave_queue(&mut self, ticket: Ticket, channel: Pattern) -> usize {
        if self.queued == 0 {
            return 0;
        }
        let Some(queue) = self.certain.get_mut(&channel) else { return 0 };
        if queue.front() == Some(&ticket) {
            queue.pop_front();
            self.queued -= 1;
            return 0;
        }
        let found = queue.binary_search(&ticket);
        if let Ok(position) = found {
            queue.remove(position);
            self.queued -= 1;
        }
        found.unwrap_or_else(|position| position)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
        })]

        #[test]
        fn a_record_ends_up_counting_the_earlier_receives_of_its_channel_logged_after_it(
            receives in prop::collection::vec((0..2_u32, 0..2, 0..6, any::<u8>()), 0..200),
        ) {
            let mut posted = Posted::default();
            let mut order = Vec::new();
            for (source, tag, kind, when) in receives {
                let channel = Pattern { comm: 0, source: Some(source), tag: Some(tag) };
                let pattern = match kind {
                    0 => Pattern { source: None, ..channel },
                    1 => Pattern { tag: None, ..channel },
                    _ => channel,
                };
                let ticket = posted.post(pattern);
                // Of the two cancellations, that of kind 2 comes too late.
                if kind == 2 || kind == 3 {
                    posted.doubt(ticket, pattern);
                }
                order.push((when, ticket, channel, kind != 3, pattern));
            }
            order.sort_by_key(|receive| receive.0);

            let mut counts = vec![0; order.len()];
            for (index, &(_, ticket, channel, takes, pattern)) in order.iter().enumerate() {
                let log = |count| {
                    counts[index] = count as usize;
                    Some(index)
                };
                let amendments = if takes {
                    posted.complete(ticket, [pattern, channel], log)
                } else {
                    posted.withdraw(ticket, pattern);
                    posted.amendments()
                };
                for (passer, more) in amendments {
                    counts[passer] += more as usize;
                }
            }
            for (index, &(_, ticket, channel, takes, _)) in order.iter().enumerate() {
                let passed = order[index..].iter().filter(|it| it.3 && it.1 < ticket && it.2 == channel);
                prop_assert_eq!(counts[index], if takes { passed.count() } else { 0 });
            }
            prop_assert!(posted.queued == 0 && posted.uncertain.0.is_empty());
        }
    }
}
