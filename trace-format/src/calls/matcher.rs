//! Pairing sends with receives.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::hash_table::{AbsentEntry, HashTable, OccupiedEntry};
use slab::Slab;

use super::Channel;
use super::numbering::Numbers;
use crate::{Direction, Half, Place};

/// Holds a `T` for each half of a message until its partner comes, whichever is first. Partners are
/// the halves that a [`Numbering`](super::Numbering) gives the same number.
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
    sends: Numbers,
    receives: Numbers,
    /// The keys of the halves that wait, by their numbers.
    keys: HashMap<u64, u32>,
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

    /// Adds a half, and calls `matched` with the values of the send and the receive if this completes
    /// a message. Each rank's halves must come in the order in which it logged them.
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
            std::iter::successors(Some(first), next)
                .for_each(|key| _ = tangle.push(direction, key, 0));
        }
        let key = vacant_key(waiting);
        waiting.insert(Waiting { value, channel, direction, next: key });
        if let Some(pair) = tangle.push(direction, key, passes) {
            let [send, receive] = pair.map(|key| waiting.remove(key as usize).value);
            matched(send, receive);
        }
        // Both sides have then used the same numbers, and can count from 0 again.
        if tangle.keys.is_empty() {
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
    /// Returns the keys of the send and the receive, if the partner of this half has come.
    fn push(&mut self, direction: Direction, key: u32, passes: u32) -> Option<[u32; 2]> {
        let is_send = direction == Direction::Send;
        let number = if is_send { self.sends.take(0) } else { self.receives.take(passes) };
        let partner = self.keys.insert(number, key)?;
        self.keys.remove(&number);
        Some(if is_send { [key, partner] } else { [partner, key] })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::calls::Numbering;
    use crate::{Pairing, Size};

    proptest! {
        /// Each half is a tag, and for a receive how many sends it overtakes.
        #[test]
        fn halves_meet_as_soon_as_both_of_a_number_have_come(
            halves in prop::collection::vec((0..2, prop::option::of(0_u32..4)), 0..80),
        ) {
            let (mut matcher, mut numbering) = (Matcher::new(), Numbering::default());
            let mut waiting = Vec::new();
            for (tag, passes) in halves {
                let (direction, rank) = passes.map_or((Direction::Send, 0), |_| (Direction::Receive, 1));
                let (place, mut half) = (Place::world(rank, 0), Half::world(direction, 1 - rank as i32, tag, Size::UNKNOWN));
                half.pairing = passes.filter(|&it| it > 0).map_or(Pairing::InOrder, Pairing::Overtakes);
                let (key, mut met) = (numbering.next(place, &half), None);
                matcher.push(place, &half, key, |send, receive| met = Some([send, receive]));
                let partner = waiting.iter().position(|&other| other == key);
                prop_assert_eq!(met, partner.map(|_| [key, key]));
                match partner {
                    Some(partner) => _ = waiting.remove(partner),
                    None => waiting.push(key),
                }
            }
            prop_assert_eq!(matcher.into_unmatched().len(), waiting.len());
        }
    }
}
