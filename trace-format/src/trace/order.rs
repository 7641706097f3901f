//! Merging the events of several ranks by time.

use std::hint::select_unpredictable;
use std::ops::ControlFlow;

use crate::{Event, EventKind, Other, Place, RankEvents, Time};

/// The events that are read from a rank at once. Staying with one rank for a while keeps its bytes
/// in the cache and its branches predictable.
const RUN: usize = 16;

/// A stream's next event.
#[derive(Clone, Copy, Debug)]
struct Next {
    /// Its time's sort key.
    time: u64,
    /// Where it is among the runs.
    place: usize,
}

impl Next {
    const NONE: Self = Self { time: u64::MAX - 1, place: usize::MAX };
}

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
    /// A tournament: node `n` holds the earlier of nodes `2n` and `2n + 1`, and the second half
    /// holds the next event of each stream.
    tree: Vec<Next>,
}

impl<'a, F: FnMut(usize, &mut [Event<'a>])> TimeOrder<'a, F> {
    /// Merges `streams`. `adjust` is first given each stream's events, a few at a time, with the
    /// position of that stream. It may change them, as to correct their times.
    pub fn new(streams: impl IntoIterator<Item = RankEvents<'a>>, adjust: F) -> Self {
        let streams: Vec<_> = streams.into_iter().collect();
        let kind = EventKind::Other(Other::default());
        let blank = Event { time: Time::default(), place: Place::default(), kind };
        let mut order = Self {
            adjust,
            runs: vec![blank; streams.len() * RUN],
            lengths: vec![0; streams.len()],
            tree: vec![Next::NONE; 2 * streams.len().next_power_of_two()],
            streams,
        };
        for position in 0..order.streams.len() {
            let next = order.read_run(position);
            order.replay(position, next);
        }
        order
    }

    /// Appends the next `count` events to `batch`, or all that are left. That is faster than
    /// taking them one by one.
    pub fn fill(&mut self, batch: &mut Vec<Event<'a>>, count: usize) {
        for _ in 0..count {
            let place = self.tree[1].place;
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
        let next = if has_more { self.next_at(place + 1) } else { self.read_run(position) };
        self.replay(position, next);
    }

    /// Returns the run's first event.
    #[inline(never)]
    fn read_run(&mut self, position: usize) -> Next {
        let run = &mut self.runs[position * RUN..][..RUN];
        let mut length = 0;
        let _ = self.streams[position].visit(
            #[inline(always)]
            |event| {
                run[length] = *event;
                length += 1;
                if length < RUN { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            },
        );
        (self.adjust)(position, &mut run[..length]);
        self.lengths[position] = length as u8;
        if length == 0 { Next::NONE } else { self.next_at(position * RUN) }
    }

    #[inline(always)]
    fn next_at(&self, place: usize) -> Next {
        Next { time: self.runs[place].time.sort_key(), place }
    }

    /// Replays the matches that a stream takes part in.
    #[inline(always)]
    fn replay(&mut self, position: usize, mut next: Next) {
        let (pairs, _) = self.tree.as_chunks_mut::<2>();
        let mut node = pairs.len() + position;
        while node > 1 {
            let (pair, side) = (&mut pairs[node / 2], node % 2);
            let rival = pair[1 - side];
            pair[side] = next;
            // The rival also wins a tie if it is on the left.
            let loses = rival.time < next.time + side as u64;
            next.time = select_unpredictable(loses, rival.time, next.time);
            next.place = select_unpredictable(loses, rival.place, next.place);
            node /= 2;
        }
        pairs[0][1] = next;
    }
}

impl<'a, F: FnMut(usize, &mut [Event<'a>])> Iterator for TimeOrder<'a, F> {
    type Item = Event<'a>;

    fn next(&mut self) -> Option<Event<'a>> {
        let place = self.tree[1].place;
        let event = *self.runs.get(place)?;
        self.step(place);
        Some(event)
    }
}
