//! Reducing any number of messages and collective calls to a bounded number of constraints.
//!
//! Time is cut into equal periods, whose length is a power of two and is doubled whenever there is
//! too much to keep. In each period, a link keeps the convex hull of its messages, or the first of
//! its collective calls. All calls also go to a tape, against which a fit to that sample is checked.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;
use foldhash::quality::FixedState;
use smallvec::SmallVec;

use super::{Constraints, Reading, Taped, hull};
use crate::clock::curve::{Grid, largest};
use crate::context::Context;
use crate::replay::Trust;
use crate::scratch::Tape;

/// The convex hulls that all links of messages may have together, and that one link may have.
const MOST_HULLS: usize = 1 << 14;
const MOST_HULLS_OF_A_LINK: usize = 1 << 11;
/// The readings that all collective calls may have together, or if that is more, for each rank.
const MOST_CALL_READINGS: usize = 100_000;
const CALL_READINGS_OF_A_RANK: usize = 128;

/// A sending clock, a receiving clock, and the trust in the messages between them.
type Link = (u32, u32, Trust);
/// The times of sending and receiving. In a wide all-to-all, most links have only one message.
type Points = SmallVec<[[f64; 2]; 1]>;

/// What one group of ranks keeps.
pub struct Builder {
    messages: HashMap<Link, Points>,
    /// How many groups like this one there are.
    groups: usize,
    /// By a hash of their link.
    calls: BTreeMap<u64, Vec<Call>>,
    /// The seconds of a period of the calls, once they are too many to keep them all.
    call_period: Option<f64>,
    call_readings: usize,
    most_call_readings: usize,
    /// None once it could not be written.
    all_calls: Option<Tape<Taped>>,
}

struct Call {
    entries: Box<[Reading]>,
    exits: Box<[Reading]>,
    trust: Trust,
}

impl Call {
    fn time(&self) -> f64 {
        self.entries[0].time
    }

    fn readings(&self) -> usize {
        self.entries.len() + self.exits.len()
    }

    fn shares_period(&self, other: &Self, seconds: f64) -> bool {
        (self.time() / seconds).floor() == (other.time() / seconds).floor()
    }
}

impl Builder {
    /// For the messages to `own_ranks` of all the `ranks`.
    pub fn new(own_ranks: usize, ranks: usize, context: &Context) -> Self {
        Self {
            messages: HashMap::default(),
            groups: ranks / own_ranks.max(1),
            calls: BTreeMap::new(),
            call_period: None,
            call_readings: 0,
            most_call_readings: MOST_CALL_READINGS.max(CALL_READINGS_OF_A_RANK * ranks),
            all_calls: Some(Tape::new(&context.temp_dir)),
        }
    }

    #[inline]
    pub fn add_message(&mut self, send: Reading, receive: Reading, trust: Trust) {
        let links = self.messages.len() * self.groups;
        let points = self.messages.entry((send.clock, receive.clock, trust)).or_default();
        if points.len() == points.capacity() && points.len() >= 16 {
            hull::sort(points);
            // The clock's span is not known yet. Periods that only double keep the same corners.
            let start = points[0][0];
            let period =
                power_of_two((points[points.len() - 1][0] - start) / f64::from(periods(links)));
            let kept =
                hull::keep_lower_hulls(points, |&it| it, |sent| ((sent - start) / period) as u32);
            points.truncate(kept);
            points.reserve(kept);
        }
        points.push([send.time, receive.time]);
    }

    /// Takes the last entry and the first exit on each clock, in the order of the clocks.
    pub fn add_call(&mut self, entries: &[Reading], exits: &[Reading], trust: Trust) {
        let sides = [entries, exits].into_iter().zip(0..);
        let mut taped = sides.flat_map(|(readings, is_exit)| {
            readings.iter().map(move |&Reading { clock, time }| Taped { time, clock, is_exit })
        });
        self.all_calls.take_if(|tape| taped.any(|reading| tape.push(reading).is_err()));
        if self.call_readings > self.most_call_readings {
            return;
        }
        let mut hasher = FixedState::default().build_hasher();
        (trust, entries.len()).hash(&mut hasher);
        entries.iter().chain(exits).for_each(|reading| reading.clock.hash(&mut hasher));
        let call = Call { entries: entries.into(), exits: exits.into(), trust };
        let link = self.calls.entry(hasher.finish()).or_default();
        let last = link.last().zip(self.call_period);
        if !last.is_some_and(|(last, seconds)| call.shares_period(last, seconds)) {
            self.call_readings += call.readings();
            link.push(call);
            self.limit_calls();
        }
    }

    /// Lengthens the periods until the calls fit. If they never do, no more are taken.
    fn limit_calls(&mut self) {
        while self.call_readings > self.most_call_readings {
            let length = |link: &Vec<Call>| link[link.len() - 1].time() - link[0].time();
            let longest = largest(self.calls.values().map(length));
            // No link needs more periods than there are calls.
            let count: usize = self.calls.values().map(Vec::len).sum();
            let least = power_of_two(longest / count as f64);
            let seconds = *self.call_period.insert(self.call_period.map_or(least, |it| 2.0 * it));
            for link in self.calls.values_mut() {
                link.dedup_by(|call, kept| call.shares_period(kept, seconds));
            }
            self.call_readings = self.calls.values().flatten().map(Call::readings).sum();
            if seconds > 2.0 * longest {
                break;
            }
        }
    }

    /// The constraints of all groups. `spans` has the earliest and the latest reading of each clock.
    pub fn finish(mut groups: Vec<Self>, spans: &[[f64; 2]], context: &Context) -> Constraints {
        let sampled = groups.iter_mut().filter(|group| group.call_period.is_some());
        let sampled = sampled.map(|group| group.all_calls.take()).collect();
        let mut constraints = Constraints { sampled, ..Constraints::default() };
        let links = groups.iter().map(|group| group.messages.len()).sum();
        let mut messages = Vec::with_capacity(links);
        let reduced = context.map(&mut groups, |group| {
            let mut messages = Vec::from_iter(std::mem::take(&mut group.messages));
            for ((from, ..), points) in &mut messages {
                reduce(points, Grid::new(spans[*from as usize], periods(links)));
            }
            messages.sort_unstable_by_key(|&(link, _)| link);
            messages
        });
        reduced.into_iter().for_each(|group| messages.extend(group));
        messages.sort_by_key(|&(link, _)| link);
        // The ranks of one clock may be in several groups.
        messages.dedup_by(|(link, points), (kept_link, kept)| {
            if link == kept_link {
                kept.append(points);
                reduce(kept, Grid::new(spans[link.0 as usize], periods(links)));
            }
            link == kept_link
        });
        let first_of_calls = messages.len() as u32;
        for (((from, to, trust), points), link) in messages.into_iter().zip(0..) {
            for [sent, received] in points {
                let send = Reading { clock: from, time: sent };
                constraints.push(&[send], &[Reading { clock: to, time: received }], trust, link);
            }
        }
        let calls = groups.into_iter().flat_map(|group| group.calls.into_values());
        for (mut calls, link) in calls.zip(first_of_calls..) {
            calls.sort_by(|a, b| a.time().total_cmp(&b.time()));
            calls
                .iter()
                .for_each(|call| constraints.push(&call.entries, &call.exits, call.trust, link));
        }
        constraints
    }
}

/// How many periods each of so many `links` of messages may have.
fn periods(links: usize) -> u32 {
    (MOST_HULLS / links.next_power_of_two()).clamp(1, MOST_HULLS_OF_A_LINK) as u32
}

/// The greatest power of two that is not above `seconds`, or else about a nanosecond.
fn power_of_two(seconds: f64) -> f64 {
    seconds.max(1e-9).log2().floor().exp2()
}

/// Leaves the convex hull of each piece of `grid`.
fn reduce(points: &mut Points, grid: Grid) {
    hull::sort(points);
    let kept = hull::keep_lower_hulls(points, |&point| point, |sent| grid.locate(sent).0);
    points.truncate(kept);
}
