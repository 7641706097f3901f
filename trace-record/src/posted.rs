//! The receives that are posted and not yet logged, and which of them a receive overtakes.
//!
//! MPI gives a channel's messages to receives in the order in which they were posted, but they are
//! logged as they complete. So each says how many earlier ones of its channel are still to come.
//! Whether an earlier wildcard or cancelled receive is of that channel is known only when it ends.
//! It is left out at first, and the records that passed it are amended then.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_int;
use std::hash::{Hash, Hasher};

use foldhash::HashMap;

/// The most records that wait on one uncertain receive, so that one which the program forgets does
/// not take ever more memory.
const MOST_PASSERS: usize = 1 << 16;

const MOST_EMPTY_QUEUES: usize = 1 << 10;

/// The messages that a receive accepts. `None` is a wildcard, and without any it is a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    fn accepts(self, channel: Self) -> bool {
        self.comm == channel.comm
            && [None, channel.source].contains(&self.source)
            && [None, channel.tag].contains(&self.tag)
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
    uncertain: BTreeMap<Ticket, Uncertain<R>>,
}

struct Uncertain<R> {
    pattern: Pattern,
    /// Later receives that have been logged, on channels that this one may turn out to be of.
    passers: Vec<(Pattern, R)>,
}

impl<R> Default for Posted<R> {
    fn default() -> Self {
        Self { issued: 0, certain: HashMap::default(), queued: 0, uncertain: BTreeMap::new() }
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
            self.uncertain.insert(ticket, Uncertain { pattern, passers: Vec::new() });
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
        self.uncertain.entry(ticket).or_insert(Uncertain { pattern, passers: Vec::new() });
    }

    /// Ends a receive that took no message.
    pub fn withdraw(&mut self, ticket: Ticket, pattern: Pattern) {
        self.leave_queue(ticket, pattern);
        self.uncertain.remove(&ticket);
    }

    /// Gives up on learning how a receive ends. One that is sure of its channel will take a message
    /// there, and so stays ahead of all later ones.
    pub fn abandon(&mut self, ticket: Ticket) {
        self.uncertain.remove(&ticket);
    }

    /// Ends a receive that took a message from `channel`. `log` is told how many it is known to
    /// overtake. Returns the earlier records that now prove to have overtaken it.
    #[inline]
    pub fn complete(
        &mut self,
        ticket: Ticket,
        channel: Pattern,
        log: impl FnOnce(u32) -> Option<R>,
    ) -> Vec<R> {
        let record = log(self.leave_queue(ticket, channel) as u32);
        if self.uncertain.is_empty() { Vec::new() } else { self.resolve(ticket, channel, record) }
    }

    /// Lists a record with the uncertain receives that it passed, and settles its own list.
    fn resolve(&mut self, ticket: Ticket, channel: Pattern, record: Option<R>) -> Vec<R> {
        for (_, earlier) in self.uncertain.range_mut(..ticket) {
            if earlier.pattern.accepts(channel) && earlier.passers.len() < MOST_PASSERS {
                earlier.passers.extend(record.map(|record| (channel, record)));
            }
        }
        let passers = self.uncertain.remove(&ticket).into_iter().flat_map(|it| it.passers);
        passers.filter(|passer| passer.0 == channel).map(|passer| passer.1).collect()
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
            receives in prop::collection::vec((0..2_u32, 0..2, 0..6, any::<u8>()), 0..24),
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
                order.push((when, ticket, channel, kind != 3));
            }
            order.sort_by_key(|receive| receive.0);

            let mut counts = vec![0; order.len()];
            for (index, &(_, ticket, channel, takes)) in order.iter().enumerate() {
                if !takes {
                    posted.withdraw(ticket, channel);
                    continue;
                }
                let log = |count| {
                    counts[index] = count as usize;
                    Some(index)
                };
                for passer in posted.complete(ticket, channel, log) {
                    counts[passer] += 1;
                }
            }
            for (index, &(_, ticket, channel, takes)) in order.iter().enumerate() {
                let passed = order[index..].iter().filter(|it| it.3 && it.1 < ticket && it.2 == channel);
                prop_assert_eq!(counts[index], if takes { passed.count() } else { 0 });
            }
            prop_assert!(posted.queued == 0 && posted.uncertain.is_empty());
        }
    }
}
