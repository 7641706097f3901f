//! Pairing sends with receives.

use std::collections::VecDeque;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use slab::Slab;

use super::Channel;
use crate::{Direction, Half, Place};

/// Holds a `T` for each half of a message until its partner comes, whichever is first.
#[derive(Clone, Debug)]
pub struct Matcher<T> {
    waiting: Slab<Waiting<T>>,
    /// For each channel, the key of the last half in its queue. Those are all of one side.
    queues: HashTable<u32>,
    seed: RandomState,
    /// The channels on which a receive has overtaken, until nothing waits there. They have no queue.
    tangles: HashMap<Channel, Tangle>,
    /// The halves whose peer is not known.
    strays: Vec<T>,
}

#[derive(Clone, Debug)]
struct Waiting<T> {
    value: T,
    channel: Channel,
    direction: Direction,
    /// The key of the next half in the queue, or, for the last, of the first.
    next: u32,
}

/// What waits on a channel whose receives do not come in order.
#[derive(Clone, Debug, Default)]
struct Tangle {
    sends: VecDeque<u32>,
    /// With how many sends each passes over.
    receives: VecDeque<(u32, u32)>,
}

impl<T> Default for Matcher<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Matcher<T> {
    /// A matcher with nothing waiting.
    pub fn new() -> Self {
        Self {
            waiting: Slab::new(),
            strays: Vec::new(),
            queues: HashTable::new(),
            seed: RandomState::default(),
            tangles: HashMap::default(),
        }
    }

    /// Adds a half, and calls `matched` with the values of the send and the receive of each message
    /// that this completes. Each rank's halves must come in the order in which it logged them.
    ///
    /// # Panics
    ///
    /// If 2³² halves wait at once.
    #[inline(always)]
    pub fn push(&mut self, place: Place, half: &Half, value: T, mut matched: impl FnMut(T, T)) {
        let Some(channel) = Channel::of(place, half) else { return self.strays.push(value) };
        let (direction, passes) = (half.direction, half.pairing.overtakes());
        if passes > 0 || !self.tangles.is_empty() && self.tangles.contains_key(&channel) {
            return self.push_tangled(channel, direction, value, passes, &mut matched);
        }
        let Self { waiting, queues, seed, .. } = self;
        let hash = channel.spread(seed);
        let mut queue =
            match queues.find_entry(hash, |&last| waiting[last as usize].channel == channel) {
                Ok(queue) => queue,
                Err(absent) => {
                    let key = vacant_key(waiting);
                    waiting.insert(Waiting { value, channel, direction, next: key });
                    absent.into_table().insert_unique(hash, key, |&last| {
                        waiting[last as usize].channel.spread(seed)
                    });
                    return;
                }
            };
        let (last, key) = (*queue.get(), vacant_key(waiting));
        let tail = &mut waiting[last as usize];
        let first = tail.next;
        if tail.direction == direction {
            (tail.next, *queue.get_mut()) = (key, key);
            waiting.insert(Waiting { value, channel, direction, next: first });
            return;
        }
        let Waiting { value: partner, next, .. } = waiting.remove(first as usize);
        if first == last {
            queue.remove();
        } else {
            waiting[last as usize].next = next;
        }
        match direction {
            Direction::Send => matched(value, partner),
            Direction::Receive => matched(partner, value),
        }
    }

    /// The values of the halves that are still waiting, in an order that depends only on the input.
    pub fn into_unmatched(self) -> Vec<T> {
        self.waiting.into_iter().map(|(_, half)| half.value).chain(self.strays).collect()
    }

    #[cold]
    fn push_tangled(
        &mut self,
        channel: Channel,
        direction: Direction,
        value: T,
        passes: u32,
        matched: &mut impl FnMut(T, T),
    ) {
        let tangle = self.tangles.entry(channel).or_default();
        let hash = channel.spread(&self.seed);
        let waiting = &mut self.waiting;
        if let Ok(queue) =
            self.queues.find_entry(hash, |&last| waiting[last as usize].channel == channel)
        {
            let (last, _) = queue.remove();
            let next = |&key: &u32| (key != last).then(|| waiting[key as usize].next);
            let Waiting { direction, next: first, .. } = waiting[last as usize];
            std::iter::successors(Some(first), next).for_each(|key| tangle.push(direction, key, 0));
        }
        let key = vacant_key(waiting);
        waiting.insert(Waiting { value, channel, direction, next: key });
        tangle.push(direction, key, passes);
        while let Some(pair) = tangle.pop_pair() {
            let [send, receive] = pair.map(|key| waiting.remove(key as usize).value);
            matched(send, receive);
        }
        if tangle.sends.is_empty() && tangle.receives.is_empty() {
            self.tangles.remove(&channel);
        }
    }
}

#[inline(always)]
fn vacant_key<T>(slab: &Slab<T>) -> u32 {
    slab.vacant_key().try_into().expect("under 2³² halves wait at once")
}

impl Tangle {
    fn push(&mut self, direction: Direction, key: u32, passes: u32) {
        match direction {
            Direction::Send => self.sends.push_back(key),
            Direction::Receive => self.receives.push_back((key, passes)),
        }
    }

    fn pop_pair(&mut self) -> Option<[u32; 2]> {
        let &(receive, passes) = self.receives.front()?;
        let send = self.sends.remove(passes as usize)?;
        self.receives.pop_front();
        Some([send, receive])
    }
}
