//! Merging the events of several ranks by time.

use crate::{Event, RankEvents};

/// The events that are read from a rank at once. Staying with one rank for a while keeps its bytes
/// in the cache and its branches predictable.
const RUN: usize = 16;

/// The key of a stream that has ended.
const EXHAUSTED: u128 = u128::MAX;

/// The events of several ranks, earliest first.
///
/// Each rank keeps its own order, even where its time runs backwards. Of events at the same time,
/// that of the earlier stream comes first.
#[derive(Clone, Debug)]
pub struct TimeOrder<'a, F = fn(usize, &mut [Event<'a>])> {
    streams: Vec<RankEvents<'a>>,
    adjust: F,
    /// A run of events for each stream, and how many of each are real.
    runs: Vec<Event<'a>>,
    lengths: Vec<u8>,
    /// A tournament: node `n` holds the lesser key of nodes `2n` and `2n + 1`, and the second half
    /// holds the key of each stream: the time of its next event, then that event's place in `runs`.
    tree: Vec<u128>,
}

impl<'a, F: FnMut(usize, &mut [Event<'a>])> TimeOrder<'a, F> {
    /// Merges `streams`. `adjust` is first given each stream's events, a few at a time, with the
    /// position of that stream. It may change them, as to correct their times.
    pub fn new(streams: impl IntoIterator<Item = RankEvents<'a>>, adjust: F) -> Self {
        let streams: Vec<_> = streams.into_iter().collect();
        let mut order = Self {
            adjust,
            runs: streams.iter().flat_map(|stream| [stream.current; RUN]).collect(),
            lengths: vec![0; streams.len()],
            tree: vec![EXHAUSTED; 2 * streams.len().next_power_of_two()],
            streams,
        };
        for position in 0..order.streams.len() {
            let key = order.read_run(position);
            order.replay(position, key);
        }
        order
    }

    /// Appends the next `count` events to `batch`, or all that are left. That is faster than
    /// taking them one by one.
    pub fn fill(&mut self, batch: &mut Vec<Event<'a>>, count: usize) {
        for _ in 0..count {
            let place = self.tree[1] as usize;
            let Some(event) = self.runs.get(place) else { break };
            batch.extend_from_slice(std::slice::from_ref(event));
            self.step(place);
        }
    }

    /// Moves on from the event at `place`.
    #[inline(always)]
    fn step(&mut self, place: usize) {
        let position = place / RUN;
        prefetch_index::prefetch_index(&self.runs, place + 2);
        let has_more = place % RUN + 1 < self.lengths[position].into();
        let key = if has_more { self.key(place + 1) } else { self.read_run(position) };
        self.replay(position, key);
    }

    /// Returns the key of the run's first event.
    #[inline(never)]
    fn read_run(&mut self, position: usize) -> u128 {
        let run = &mut self.runs[position * RUN..][..RUN];
        let length = self.streams[position].read_into(run);
        (self.adjust)(position, &mut run[..length]);
        self.lengths[position] = length as u8;
        if length == 0 { EXHAUSTED } else { self.key(position * RUN) }
    }

    #[inline(always)]
    fn key(&self, place: usize) -> u128 {
        u128::from(self.runs[place].time.sort_key()) << 64 | place as u128
    }

    /// Replays the matches that a stream takes part in.
    #[inline(always)]
    fn replay(&mut self, position: usize, mut key: u128) {
        let tree = &mut self.tree[..];
        let mut node = tree.len() / 2 + position;
        while node > 1 {
            let rival = tree[node ^ 1];
            tree[node] = key;
            key = std::hint::select_unpredictable(rival < key, rival, key);
            node /= 2;
        }
        tree[1] = key;
    }
}

impl<'a, F: FnMut(usize, &mut [Event<'a>])> Iterator for TimeOrder<'a, F> {
    type Item = Event<'a>;

    fn next(&mut self) -> Option<Event<'a>> {
        let place = self.tree[1] as usize;
        let event = *self.runs.get(place)?;
        self.step(place);
        Some(event)
    }
}
