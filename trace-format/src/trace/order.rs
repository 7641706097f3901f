//! Merging the events of several ranks by time.

use crate::{Event, RankEvents};

/// The events of several ranks, earliest first.
///
/// Each rank keeps its own order, even where its time runs backwards. Of events at the same time,
/// that of the earlier stream comes first.
#[derive(Clone, Debug)]
pub struct TimeOrder<'a, F = fn(usize, &mut Event<'a>)> {
    /// The current event of each is the next that it has to pass on.
    streams: Vec<RankEvents<'a>>,
    adjust: F,
    /// A tournament: node `n` holds the lesser key of nodes `2n` and `2n + 1`, and the second half
    /// holds the key of each stream, which is its time followed by its position. The winner's
    /// nodes are left as they are while it keeps winning.
    tree: Vec<u128>,
    /// The least key among the other streams.
    runner_up: u128,
}

const EXHAUSTED: u128 = u128::MAX;

impl<'a, F: FnMut(usize, &mut Event<'a>)> TimeOrder<'a, F> {
    /// Merges `streams`. `adjust` is first given each event with the position of its stream, and
    /// may change it, as to correct its time.
    pub fn new(streams: impl IntoIterator<Item = RankEvents<'a>>, adjust: F) -> Self {
        let streams: Vec<_> = streams.into_iter().collect();
        let tree = vec![EXHAUSTED; 2 * streams.len().next_power_of_two()];
        let mut order = Self { streams, adjust, tree, runner_up: 0 };
        for position in 0..order.streams.len() {
            let key = order.advance(position);
            order.replay(position, key);
        }
        order
    }

    /// Appends the next `count` events to `batch`, or all that are left. That is faster than
    /// taking them one by one.
    pub fn fill(&mut self, batch: &mut Vec<Event<'a>>, count: usize) {
        for _ in 0..count {
            let position = self.tree[1] as usize;
            let Some(stream) = self.streams.get(position) else { break };
            batch.extend_from_slice(std::slice::from_ref(&stream.current));
            self.step(position);
        }
    }

    #[inline(always)]
    fn step(&mut self, winner: usize) {
        let key = self.advance(winner);
        if key >= self.runner_up {
            self.replay(winner, key);
        }
    }

    /// Reads a stream's next event, and returns its key.
    #[inline(always)]
    fn advance(&mut self, position: usize) -> u128 {
        let Some(event) = self.streams[position].advance() else { return EXHAUSTED };
        (self.adjust)(position, event);
        u128::from(event.time.sort_key()) << 64 | position as u128
    }

    /// Replays the matches that a stream takes part in, and finds the new runner-up.
    #[inline(always)]
    fn replay(&mut self, position: usize, mut key: u128) {
        let leaves = self.tree.len() / 2;
        let mut node = leaves + position;
        while node > 1 {
            self.tree[node] = key;
            key = key.min(self.tree[node ^ 1]);
            node /= 2;
        }
        self.tree[1] = key;

        self.runner_up = EXHAUSTED;
        node = leaves + (key as usize & (leaves - 1));
        while node > 1 {
            self.runner_up = self.runner_up.min(self.tree[node ^ 1]);
            node /= 2;
        }
    }
}

impl<'a, F: FnMut(usize, &mut Event<'a>)> Iterator for TimeOrder<'a, F> {
    type Item = Event<'a>;

    fn next(&mut self) -> Option<Event<'a>> {
        let position = self.tree[1] as usize;
        let event = self.streams.get(position)?.current;
        self.step(position);
        Some(event)
    }
}
