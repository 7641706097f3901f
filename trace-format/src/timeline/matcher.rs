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
    /// Each value with the key of the next in its line.
    values: Slab<(T, u32)>,
    lines: HashTable<Line>,
    seed: RandomState,
    /// The channels on which a receive has overtaken, until nothing waits there. They have no line.
    tangles: HashMap<Channel, Tangle>,
}

/// The halves that wait on one channel, which are all of one side, as keys of the values.
#[derive(Clone, Copy, Debug)]
struct Line {
    channel: Channel,
    direction: Direction,
    first: u32,
    last: u32,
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
            values: Slab::new(),
            lines: HashTable::new(),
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
        let Some(channel) = Channel::of(place, half) else {
            keep(&mut self.values, value);
            return;
        };
        let (direction, passes) = (half.direction, half.pairing.overtakes());
        if passes > 0 || !self.tangles.is_empty() && self.tangles.contains_key(&channel) {
            let key = keep(&mut self.values, value);
            return self.untangle(channel, direction, key, passes, &mut matched);
        }
        let hash = channel.spread(&self.seed);
        let mut entry = match self.lines.find_entry(hash, |line| line.channel == channel) {
            Ok(entry) => entry,
            Err(absent) => {
                let key = keep(&mut self.values, value);
                let line = Line { channel, direction, first: key, last: key };
                absent
                    .into_table()
                    .insert_unique(hash, line, |line| line.channel.spread(&self.seed));
                return;
            }
        };
        let line = entry.get_mut();
        if line.direction == direction {
            let key = keep(&mut self.values, value);
            self.values[std::mem::replace(&mut line.last, key) as usize].1 = key;
            return;
        }
        let (partner, next) = self.values.remove(line.first as usize);
        if std::mem::replace(&mut line.first, next) == line.last {
            entry.remove();
        }
        match direction {
            Direction::Send => matched(value, partner),
            Direction::Receive => matched(partner, value),
        }
    }

    /// The values of the halves that are still waiting, in an order that depends only on the input.
    pub fn into_unmatched(self) -> Vec<T> {
        self.values.into_iter().map(|(_, (value, _))| value).collect()
    }

    #[cold]
    fn untangle(
        &mut self,
        channel: Channel,
        direction: Direction,
        key: u32,
        passes: u32,
        matched: &mut impl FnMut(T, T),
    ) {
        let tangle = self.tangles.entry(channel).or_default();
        let hash = channel.spread(&self.seed);
        if let Ok(entry) = self.lines.find_entry(hash, |line| line.channel == channel) {
            let (line, _) = entry.remove();
            let next = |&key: &u32| (key != line.last).then(|| self.values[key as usize].1);
            std::iter::successors(Some(line.first), next)
                .for_each(|key| tangle.push(line.direction, key, 0));
        }
        tangle.push(direction, key, passes);
        while let Some(pair) = tangle.pop_pair() {
            let [send, receive] = pair.map(|key| self.values.remove(key as usize).0);
            matched(send, receive);
        }
        if tangle.sends.is_empty() && tangle.receives.is_empty() {
            self.tangles.remove(&channel);
        }
    }
}

#[inline(always)]
fn keep<T>(values: &mut Slab<(T, u32)>, value: T) -> u32 {
    u32::try_from(values.insert((value, 0))).expect("under 2³² halves wait at once")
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
