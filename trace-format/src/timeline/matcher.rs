//! Pairing sends with receives.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, Hash, Hasher};

use slab::Slab;

use crate::{CommId, Direction, Half, Pairing, Place};

/// A path on which messages cannot overtake each other: MPI pairs its sends and receives in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Channel {
    /// The sender's world rank.
    pub from: u32,
    /// The receiver's world rank.
    pub to: u32,
    /// The sender's communicator.
    pub comm: CommId,
    /// The tag.
    pub tag: i32,
    /// A message that its file had already paired has a channel to itself.
    known: u32,
}

impl Channel {
    /// The channel of a half logged at `place`, if its peer is known.
    #[inline]
    pub fn of(place: Place, half: &Half) -> Option<Self> {
        let (from, to, comm) = match half.direction {
            Direction::Send => (place.rank, half.peer?, place.comm),
            Direction::Receive => (half.peer?, place.rank, half.peer_comm),
        };
        let known = if let Pairing::Known(number) = half.pairing { number } else { u32::MAX };
        Some(Self { from, to, comm, tag: half.tag, known })
    }
}

impl Hash for Channel {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(
            u64::from(self.from) << 40 ^ u64::from(self.to) << 20 ^ u64::from(self.comm.0),
        );
        state.write_u64(u64::from(self.known) << 32 | u64::from(self.tag as u32 >> 4));
        state.write_u8(self.tag as u8 & 0xf);
    }
}

/// Hashes channels so that those with neighbouring tags are neighbours in a table. A backlog of
/// numbered messages then misses the cache once for sixteen of them.
#[derive(Clone, Debug, Default)]
struct ChannelHasher {
    seed: foldhash::fast::RandomState,
    mixed: u64,
    tag_bits: u8,
}

impl BuildHasher for ChannelHasher {
    type Hasher = Self;

    #[inline]
    fn build_hasher(&self) -> Self {
        self.clone()
    }
}

impl Hasher for ChannelHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.mixed = self.seed.hash_one((self.mixed, bytes));
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.mixed = self.seed.hash_one((self.mixed, word));
    }

    #[inline]
    fn write_u8(&mut self, tag_bits: u8) {
        self.tag_bits = tag_bits;
    }

    /// The table takes a position from the low bits, and tells neighbours apart by the top seven.
    #[inline]
    fn finish(&self) -> u64 {
        self.mixed.wrapping_add(u64::from(self.tag_bits) * (1 << 57 | 1))
    }
}

/// Holds a `T` for each half of a message until its partner comes, whichever is first.
#[derive(Clone, Debug)]
pub struct Matcher<T> {
    channels: HashMap<Channel, Waiting, ChannelHasher>,
    values: Slab<T>,
}

/// What waits on one channel, as keys of `values`. Nearly always it is a single half.
#[derive(Clone, Debug)]
enum Waiting {
    One(Direction, usize),
    Many(Box<Queues>),
}

#[derive(Clone, Debug, Default)]
struct Queues {
    sends: VecDeque<usize>,
    /// With how many sends each passes over.
    receives: VecDeque<(usize, usize)>,
}

impl<T> Default for Matcher<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Matcher<T> {
    /// A matcher with nothing waiting.
    pub fn new() -> Self {
        Self { channels: HashMap::default(), values: Slab::new() }
    }

    /// Adds a half, and calls `matched` with the values of the send and the receive of each message
    /// that this completes. Each rank's halves must come in the order in which it logged them.
    #[inline]
    pub fn push(&mut self, place: Place, half: &Half, value: T, mut matched: impl FnMut(T, T)) {
        let Some(channel) = Channel::of(place, half) else {
            self.values.insert(value);
            return;
        };
        let passes = half.pairing.overtakes() as usize;
        let mut entry = match self.channels.entry(channel) {
            Entry::Vacant(entry) if passes == 0 => {
                entry.insert(Waiting::One(half.direction, self.values.insert(value)));
                return;
            }
            Entry::Vacant(entry) => entry.insert_entry(Waiting::Many(Box::default())),
            Entry::Occupied(entry) => entry,
        };
        if let Waiting::One(direction, key) = *entry.get() {
            if direction != half.direction && passes == 0 {
                entry.remove();
                let partner = self.values.remove(key);
                return match direction {
                    Direction::Send => matched(partner, value),
                    Direction::Receive => matched(value, partner),
                };
            }
            let mut queues = Box::<Queues>::default();
            queues.push(direction, key, 0);
            entry.insert(Waiting::Many(queues));
        }
        if let Waiting::Many(queues) = entry.get_mut() {
            queues.push(half.direction, self.values.insert(value), passes);
            while let Some((send, receive)) = queues.pop_pair() {
                matched(self.values.remove(send), self.values.remove(receive));
            }
            if queues.sends.is_empty() && queues.receives.is_empty() {
                entry.remove();
            }
        }
    }

    /// The values of the halves that are still waiting, in an order that depends only on the input.
    pub fn into_unmatched(self) -> Vec<T> {
        self.values.into_iter().map(|(_, value)| value).collect()
    }
}

impl Queues {
    fn push(&mut self, direction: Direction, key: usize, passes: usize) {
        match direction {
            Direction::Send => self.sends.push_back(key),
            Direction::Receive => self.receives.push_back((key, passes)),
        }
    }

    fn pop_pair(&mut self) -> Option<(usize, usize)> {
        let &(receive, passes) = self.receives.front()?;
        let send = self.sends.remove(passes)?;
        self.receives.pop_front();
        Some((send, receive))
    }
}
