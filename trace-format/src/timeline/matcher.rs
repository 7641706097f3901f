//! Pairing sends with receives.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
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

    /// A hash by which channels with neighbouring tags are neighbours in a table. A backlog of
    /// numbered messages then misses the cache once for sixteen of them.
    #[inline]
    fn place(self, seed: &RandomState) -> u64 {
        let neighbours = seed.hash_one(Self { tag: self.tag >> 4, ..self });
        // The table takes a position from the low bits, and tells neighbours apart by the top seven.
        neighbours.wrapping_add((self.tag & 0xf) as u64 * (1 << 57 | 1))
    }
}

impl Hash for Channel {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { from, to, comm, tag, known } = *self;
        state.write_u64(u64::from(from) << 40 ^ u64::from(to) << 20 ^ u64::from(comm.0));
        state.write_u64(u64::from(known) << 32 | u64::from(tag as u32));
    }
}

/// Holds a `T` for each half of a message until its partner comes, whichever is first.
#[derive(Clone, Debug)]
pub struct Matcher<T> {
    channels: HashTable<(Channel, Waiting)>,
    seed: RandomState,
    values: Slab<T>,
    /// Emptied queues, which spare a busy channel from allocating.
    #[expect(clippy::vec_box, reason = "the boxes are what is used again")]
    spare: Vec<Box<Queues>>,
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
        Self {
            channels: HashTable::new(),
            seed: RandomState::default(),
            values: Slab::new(),
            spare: Vec::new(),
        }
    }

    /// Adds a half, and calls `matched` with the values of the send and the receive of each message
    /// that this completes. Each rank's halves must come in the order in which it logged them.
    #[inline(always)]
    pub fn push(&mut self, place: Place, half: &Half, value: T, mut matched: impl FnMut(T, T)) {
        let Some(channel) = Channel::of(place, half) else {
            self.values.insert(value);
            return;
        };
        let (direction, passes) = (half.direction, half.pairing.overtakes() as usize);
        let hash = channel.place(&self.seed);
        match self.channels.find_entry(hash, |entry| entry.0 == channel) {
            Err(absent) if passes == 0 => {
                let entry = (channel, Waiting::One(direction, self.values.insert(value)));
                absent.into_table().insert_unique(hash, entry, |entry| entry.0.place(&self.seed));
                return;
            }
            Ok(entry) if passes == 0 => match entry.get().1 {
                Waiting::One(other, key) if other != direction => {
                    entry.remove();
                    let partner = self.values.remove(key);
                    return match direction {
                        Direction::Send => matched(value, partner),
                        Direction::Receive => matched(partner, value),
                    };
                }
                _ => {}
            },
            _ => {}
        }
        self.queue(channel, direction, passes, value, &mut matched);
    }

    /// Adds a half that has others of its side before it, or that overtakes.
    #[inline(never)]
    fn queue(
        &mut self,
        channel: Channel,
        direction: Direction,
        passes: usize,
        value: T,
        matched: &mut impl FnMut(T, T),
    ) {
        let place = |channel: Channel| channel.place(&self.seed);
        let is_own = |entry: &(Channel, _)| entry.0 == channel;
        let mut entry = match self.channels.entry(place(channel), is_own, |entry| place(entry.0)) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => {
                entry.insert((channel, Waiting::Many(self.spare.pop().unwrap_or_default())))
            }
        };
        let waiting = &mut entry.get_mut().1;
        if let Waiting::One(direction, key) = *waiting {
            let mut queues = self.spare.pop().unwrap_or_default();
            queues.push(direction, key, 0);
            *waiting = Waiting::Many(queues);
        }
        if let Waiting::Many(queues) = waiting {
            queues.push(direction, self.values.insert(value), passes);
            while let Some((send, receive)) = queues.pop_pair() {
                matched(self.values.remove(send), self.values.remove(receive));
            }
            if queues.sends.is_empty()
                && queues.receives.is_empty()
                && let ((_, Waiting::Many(queues)), _) = entry.remove()
            {
                self.spare.push(queues);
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
