//! Pairing sends with receives.

use std::collections::VecDeque;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::hash_table::{AbsentEntry, HashTable, OccupiedEntry};
use slab::Slab;

use super::Channel;
use crate::{Direction, Half, Place};

/// Holds a `T` for each half of a message until its partner comes, whichever is first.
#[derive(Clone, Debug)]
pub struct Matcher<T> {
    waiting: Slab<Waiting<T>>,
    queues: HashTable<Queue>,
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

/// The halves that wait on one channel, which are all of one side.
#[derive(Clone, Copy, Debug)]
struct Queue {
    /// The key of the last.
    last: u32,
    /// Of the channel. With it, a large table grows and is searched without visiting the halves.
    hash: u32,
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
        let key = vacant_key(waiting);
        let mut queue = match find_queue(queues, waiting, channel, hash) {
            Ok(queue) => queue,
            Err(absent) => {
                waiting.insert(Waiting { value, channel, direction, next: key });
                let queue = Queue { last: key, hash };
                absent.into_table().insert_unique(widen(hash), queue, |queue| widen(queue.hash));
                return;
            }
        };
        let last = queue.get().last;
        let tail = &mut waiting[last as usize];
        let first = tail.next;
        if tail.direction == direction {
            (tail.next, queue.get_mut().last) = (key, key);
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
        // Stopping at the last spares a look at every slot that a backlog has left vacant.
        let count = self.waiting.len();
        self.waiting
            .into_iter()
            .take(count)
            .map(|(_, half)| half.value)
            .chain(self.strays)
            .collect()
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
        if let Ok(queue) = find_queue(&mut self.queues, waiting, channel, hash) {
            let (Queue { last, .. }, _) = queue.remove();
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
fn find_queue<'a, T>(
    queues: &'a mut HashTable<Queue>,
    waiting: &Slab<Waiting<T>>,
    channel: Channel,
    hash: u32,
) -> Result<OccupiedEntry<'a, Queue>, AbsentEntry<'a, Queue>> {
    queues.find_entry(widen(hash), |queue| {
        queue.hash == hash && waiting[queue.last as usize].channel == channel
    })
}

/// The table looks at both ends of a 64-bit hash.
#[inline(always)]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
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
