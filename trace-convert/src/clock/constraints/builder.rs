//! Reducing any number of messages and collective calls to a bounded number of constraints.
//!
//! The run is cut into equal periods, whose number is a power of two and is halved whenever there
//! is too much to keep. In each period, a link keeps the convex hull of its messages, or the first
//! of its collective calls.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::{Constraints, Reading, hull};
use crate::clock::curve::Grid;
use crate::replay::Trust;

/// The convex hulls that all links of messages may have together, and that one link may have.
const MOST_HULLS: usize = 1 << 14;
const MOST_HULLS_OF_A_LINK: usize = 1 << 11;
/// The readings that all collective calls may have together, or if that is more, for each rank.
const MOST_CALL_READINGS: usize = 100_000;
const CALL_READINGS_OF_A_RANK: usize = 128;

/// The number of periods for collective calls, as long as all of them are kept.
const UNSAMPLED: u32 = 1 << 31;

pub struct Builder<'a> {
    /// The earliest and the latest reading of each clock.
    spans: &'a [[f64; 2]],
    /// By sending clock, receiving clock and trust, the times of sending and receiving.
    messages: HashMap<(u32, u32, Trust), Vec<[f64; 2]>>,
    /// By a hash of their link, and by period.
    calls: BTreeMap<(u64, u32), Call>,
    call_periods: u32,
    call_readings: usize,
    most_call_readings: usize,
    is_complete: bool,
}

struct Call {
    entries: Box<[Reading]>,
    exits: Box<[Reading]>,
    trust: Trust,
}

impl<'a> Builder<'a> {
    pub fn new(spans: &'a [[f64; 2]], ranks: usize) -> Self {
        Self {
            spans,
            messages: HashMap::default(),
            calls: BTreeMap::new(),
            call_periods: UNSAMPLED,
            call_readings: 0,
            most_call_readings: MOST_CALL_READINGS.max(CALL_READINGS_OF_A_RANK * ranks),
            is_complete: true,
        }
    }

    #[inline]
    pub fn add_message(&mut self, send: Reading, receive: Reading, trust: Trust) {
        let links = self.messages.len();
        let points = self.messages.entry((send.clock, receive.clock, trust)).or_default();
        if points.len() == points.capacity() && points.len() >= 16 {
            reduce(points, self.spans[send.clock as usize], links);
            points.reserve(points.len());
        }
        points.push([send.time, receive.time]);
    }

    /// Takes the last entry and the first exit on each clock, in the order of the clocks.
    pub fn add_call(&mut self, entries: &[Reading], exits: &[Reading], trust: Trust) {
        let mut hasher = FixedState::default().build_hasher();
        (trust, entries.len()).hash(&mut hasher);
        entries.iter().chain(exits).for_each(|reading| reading.clock.hash(&mut hasher));
        self.keep(hasher.finish(), Call { entries: entries.into(), exits: exits.into(), trust });
        self.limit_calls();
    }

    /// Adds what another builder has been given.
    pub fn merge(&mut self, other: Self) {
        for (link, points) in other.messages {
            self.messages.entry(link).or_default().extend(points);
        }
        self.is_complete &= other.is_complete;
        self.set_call_periods(self.call_periods.min(other.call_periods));
        other.calls.into_iter().for_each(|((link, _), call)| self.keep(link, call));
        self.limit_calls();
    }

    pub fn finish(self) -> Constraints {
        let mut constraints =
            Constraints { is_complete: self.is_complete, ..Constraints::default() };
        let mut messages: Vec<_> = self.messages.into_iter().collect();
        messages.sort_unstable_by_key(|&(link, _)| link);
        let links = messages.len();
        for (((from, to, trust), mut points), link) in messages.into_iter().zip(0..) {
            reduce(&mut points, self.spans[from as usize], links);
            for [sent, received] in points {
                let send = Reading { clock: from, time: sent };
                constraints.push(&[send], &[Reading { clock: to, time: received }], trust, link);
            }
        }
        let (mut link, mut previous) = (links as u32, None);
        for ((hash, _), call) in self.calls {
            link += u32::from(previous.replace(hash) != Some(hash));
            constraints.push(&call.entries, &call.exits, call.trust, link);
        }
        constraints
    }

    fn keep(&mut self, link: u64, call: Call) {
        let first = call.entries[0];
        let grid = Grid::new(self.spans[first.clock as usize], self.call_periods);
        let is_full = self.call_periods == 1 && self.call_readings > self.most_call_readings;
        let mut period = grid.locate(first.time).0;
        // Calls on different communicators can have the same clocks and the same time.
        while self.call_periods == UNSAMPLED && self.calls.contains_key(&(link, period)) {
            period += 1;
        }
        match self.calls.entry((link, period)) {
            Entry::Vacant(_) if is_full => self.is_complete = false,
            Entry::Vacant(place) => {
                self.call_readings += call.entries.len() + call.exits.len();
                place.insert(call);
            }
            Entry::Occupied(mut place) => {
                self.is_complete = false;
                if first.time < place.get().entries[0].time {
                    place.insert(call);
                }
            }
        }
    }

    fn limit_calls(&mut self) {
        while self.call_readings > self.most_call_readings && self.call_periods > 1 {
            // No link needs more periods than there are calls.
            let enough = self.calls.len().next_power_of_two() as u32;
            self.set_call_periods((self.call_periods / 2).min(enough));
        }
    }

    fn set_call_periods(&mut self, periods: u32) {
        if periods < self.call_periods {
            (self.call_periods, self.call_readings) = (periods, 0);
            let calls = std::mem::take(&mut self.calls);
            calls.into_iter().for_each(|((link, _), call)| self.keep(link, call));
        }
    }
}

/// Leaves the convex hull of each period, for one of so many `links`.
fn reduce(points: &mut Vec<[f64; 2]>, span: [f64; 2], links: usize) {
    let periods = (MOST_HULLS / links.next_power_of_two()).clamp(1, MOST_HULLS_OF_A_LINK);
    let grid = Grid::new(span, periods as u32);
    hull::sort(points);
    hull::keep_lower_hulls(points, |&point| point, |sent| grid.locate(sent).0);
}
