//! Merging the events of several ranks by time.

use std::hint::select_unpredictable;
use std::iter::FusedIterator;
use std::ops::{ControlFlow, Range};

use crate::{Event, EventKind, Place, RankEvents, Time};

/// The events that are read from a rank at once. Staying with one rank for a while keeps its bytes
/// in the cache and its branches predictable.
const SHELF: usize = 16;

/// The events of several ranks, earliest first.
///
/// Each rank keeps its own order, even where its time runs backwards. Of events at the same time,
/// that of the earlier stream comes first.
#[derive(Clone, Debug)]
pub struct TimeOrder<'a, F = fn(usize, &mut [Event<'a>])> {
    streams: Vec<RankEvents<'a>>,
    adjust: F,
    /// A shelf of events for each stream, and where the real ones on each end.
    shelves: Vec<Event<'a>>,
    ends: Vec<usize>,
    tournament: Tournament,
    /// The events on the winner's shelf that come before those of any other stream.
    burst: Range<usize>,
}

impl<'a, F: FnMut(usize, &mut [Event<'a>])> TimeOrder<'a, F> {
    /// Merges `streams`. `adjust` is first given each stream's events, a few at a time, with the
    /// position of that stream. It may change them, as to correct their times.
    pub fn new(streams: impl IntoIterator<Item = RankEvents<'a>>, adjust: F) -> Self {
        let streams: Vec<_> = streams.into_iter().collect();
        let kind = EventKind::Alive;
        let blank = Event { time: Time::default(), place: Place::default(), kind };
        let mut order = Self {
            adjust,
            shelves: vec![blank; streams.len() * SHELF],
            ends: vec![0; streams.len()],
            tournament: Tournament::new(streams.len()),
            burst: 0..0,
            streams,
        };
        for stream in 0..order.streams.len() {
            let first = order.restock(stream);
            order.tournament.enter(stream, first);
        }
        order.find_burst();
        order
    }

    /// The next few events, which are all of one stream. That is faster than taking each alone.
    #[inline]
    pub fn next_burst(&mut self) -> Option<&[Event<'a>]> {
        self.require_burst()?;
        let start = std::mem::replace(&mut self.burst.start, self.burst.end);
        Some(&self.shelves[start..self.burst.end])
    }

    #[inline(always)]
    fn require_burst(&mut self) -> Option<()> {
        if self.burst.is_empty() {
            let place = self.burst.end;
            let stream = place.checked_sub(1)? / SHELF;
            let next =
                if place < self.ends[stream] { self.entrant(place) } else { self.restock(stream) };
            self.tournament.enter(stream, next);
            self.find_burst();
        }
        (!self.burst.is_empty()).then_some(())
    }

    #[inline(always)]
    fn find_burst(&mut self) {
        let start = self.tournament.winner().place;
        let Some(&end) = self.ends.get(start / SHELF) else { return self.burst = 0..0 };
        let limit = self.tournament.runner_up(start / SHELF);
        let followers = self.shelves[start + 1..end].iter();
        self.burst =
            start..start + 1 + followers.take_while(|event| event.time.sort_key() < limit).count();
    }

    /// Fills a stream's shelf, and returns the first event on it.
    #[inline(never)]
    fn restock(&mut self, stream: usize) -> Entrant {
        let start = stream * SHELF;
        let (shelf, mut length) = (&mut self.shelves[start..][..SHELF], 0);
        self.streams[stream].prefetch();
        let _ = self.streams[stream].visit(
            #[inline(always)]
            |event| {
                shelf[length] = *event;
                length += 1;
                if length < SHELF { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            },
        );
        (self.adjust)(stream, &mut shelf[..length]);
        self.ends[stream] = start + length;
        if length == 0 { Entrant::NONE } else { self.entrant(start) }
    }

    #[inline(always)]
    fn entrant(&self, place: usize) -> Entrant {
        Entrant { time: self.shelves[place].time.sort_key(), place }
    }
}

impl<'a, F: FnMut(usize, &mut [Event<'a>])> Iterator for TimeOrder<'a, F> {
    type Item = Event<'a>;

    fn next(&mut self) -> Option<Event<'a>> {
        self.require_burst()?;
        self.burst.next().map(|place| self.shelves[place])
    }
}

impl<'a, F: FnMut(usize, &mut [Event<'a>])> FusedIterator for TimeOrder<'a, F> {}

/// A stream's next event: the sort key of its time, and its place on the shelves.
#[derive(Clone, Copy, Debug)]
struct Entrant {
    time: u64,
    place: usize,
}

impl Entrant {
    /// That of a stream that has ended. Its time leaves room for the 1 that settles ties.
    const NONE: Self = Self { time: u64::MAX - 1, place: usize::MAX };
}

/// Node `n` holds the earlier of nodes `2n` and `2n + 1`. The second half has one for each stream.
#[derive(Clone, Debug)]
struct Tournament(Vec<Entrant>);

impl Tournament {
    fn new(streams: usize) -> Self {
        Self(vec![Entrant::NONE; 2 * streams.next_power_of_two()])
    }

    #[inline(always)]
    fn winner(&self) -> Entrant {
        self.0[1]
    }

    /// Gives a stream a new entrant, and replays its matches.
    #[inline(always)]
    fn enter(&mut self, stream: usize, mut best: Entrant) {
        let (pairs, _) = self.0.as_chunks_mut::<2>();
        for (pair, side) in path(pairs.len(), stream) {
            let rival = pairs[pair][1 - side];
            pairs[pair][side] = best;
            // The rival also wins a tie if it is on the left.
            let loses = rival.time < best.time + side as u64;
            best.time = select_unpredictable(loses, rival.time, best.time);
            best.place = select_unpredictable(loses, rival.place, best.place);
        }
        pairs[0][1] = best;
    }

    /// The earliest time of any other stream.
    #[inline(always)]
    fn runner_up(&self, stream: usize) -> u64 {
        let (pairs, _) = self.0.as_chunks::<2>();
        path(pairs.len(), stream)
            .map(|(pair, side)| pairs[pair][1 - side].time)
            .fold(u64::MAX, u64::min)
    }
}

/// The matches of a stream, each as a pair of nodes and the stream's side in it.
#[inline(always)]
fn path(pairs: usize, stream: usize) -> impl Iterator<Item = (usize, usize)> {
    let leaf = pairs + stream;
    (0..pairs.trailing_zeros()).scan(leaf, |node, _| {
        let side = *node % 2;
        *node /= 2;
        Some((*node, side))
    })
}
