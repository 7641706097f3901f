//! Merging streams of events by time.

use crate::Event;

/// The events of several streams, earliest first.
///
/// Each stream keeps its own order, even where its time runs backwards. Of events at the same
/// time, that of the earlier stream comes first.
#[derive(Clone, Debug)]
pub struct TimeOrder<'a, I> {
    /// Each stream, with the event that it gave last and that has not been passed on.
    streams: Vec<(Option<Event<'a>>, I)>,
    /// A tournament: node `n` holds the lesser key of nodes `2n` and `2n + 1`, and the second half
    /// holds the key of each stream, which is its time followed by its position.
    tree: Vec<u128>,
}

const EXHAUSTED: u128 = u128::MAX;

impl<'a, I: Iterator<Item = Event<'a>>> TimeOrder<'a, I> {
    /// Merges `streams`.
    pub fn new(streams: impl IntoIterator<Item = I>) -> Self {
        let streams: Vec<_> = streams.into_iter().map(|stream| (None, stream)).collect();
        let tree = vec![EXHAUSTED; 2 * streams.len().next_power_of_two()];
        let mut order = Self { streams, tree };
        for position in 0..order.streams.len() {
            order.advance(position);
        }
        order
    }

    /// Replaces a stream's waiting event, and replays the matches that it takes part in.
    #[inline(always)]
    fn advance(&mut self, position: usize) {
        let (head, stream) = &mut self.streams[position];
        let next = stream.next();
        let mut key = next
            .map_or(EXHAUSTED, |event| u128::from(event.time.sort_key()) << 64 | position as u128);
        *head = next;
        let mut node = self.tree.len() / 2 + position;
        while node > 1 {
            self.tree[node] = key;
            key = key.min(self.tree[node ^ 1]);
            node /= 2;
        }
        self.tree[1] = key;
    }
}

impl<'a, I: Iterator<Item = Event<'a>>> Iterator for TimeOrder<'a, I> {
    type Item = Event<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Event<'a>> {
        let position = self.tree[1] as usize;
        let event = self.streams.get(position)?.0;
        self.advance(position);
        event
    }
}
