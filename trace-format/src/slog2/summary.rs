//! Sums over the drawables in a node and below it, from which its previews are made.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::wire::Wire;
use super::{Category, Drawable, Shape, Span, Vertex, Weight};
use crate::Time;

/// What the drawables of one tally share. Those that differ only in category share a preview.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Key {
    pub lines: [i32; 2],
    pub shape: Shape,
    pub category: i32,
}

impl Key {
    /// An integer that is quick to hash, and sorts by lines, then shape, then category.
    #[inline(always)]
    fn packed(self) -> u128 {
        let [from, to, category] = [self.lines[0], self.lines[1], self.category]
            .map(|part| u128::from((part ^ i32::MIN) as u32));
        from << 96 | to << 64 | (self.shape as u128) << 32 | category
    }
}

/// Sums over some drawables.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tally {
    count: u64,
    span: Span,
    /// The sums of the times of each vertex.
    times: [f64; 2],
    inclusive: f64,
    exclusive: f64,
}

impl Tally {
    #[inline]
    pub fn of(times: [Time; 2], exclusive: f64) -> Self {
        let span = Span::between(times[0], times[1]);
        let times = times.map(Time::seconds);
        Self { count: 1, span, times, inclusive: span.seconds(), exclusive }
    }

    #[inline]
    pub fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.span = self.span.join(other.span);
        self.times = [self.times[0] + other.times[0], self.times[1] + other.times[1]];
        self.inclusive += other.inclusive;
        self.exclusive += other.exclusive;
    }

    /// The part that these drawables have in `whole`.
    pub fn weight(&self, category: i32, whole: Span) -> Weight {
        let ratio =
            |seconds: f64| if seconds > 0.0 { (seconds / whole.seconds()) as f32 } else { 0.0 };
        let (inclusive, exclusive) = (ratio(self.inclusive), ratio(self.exclusive));
        Weight { category, inclusive, exclusive, count: self.count }
    }

    /// Rounding could put a mean just outside the span.
    fn mean(&self, vertex: usize) -> Time {
        let mean = Time::from_seconds(self.times[vertex] / self.count as f64);
        mean.max(self.span.earliest).min(self.span.latest)
    }
}

/// A summary in the making.
pub(super) struct Tallies {
    table: HashTable<(Key, Tally)>,
    seed: RandomState,
}

impl Tallies {
    pub fn with_capacity(keys: usize) -> Self {
        Self { table: HashTable::with_capacity(keys), seed: RandomState::default() }
    }

    #[inline(always)]
    pub fn add(&mut self, key: Key, tally: &Tally) {
        let hash = self.seed.hash_one(key.packed());
        if let Some((_, known)) = self.table.find_mut(hash, |known| known.0 == key) {
            return known.add(tally);
        }
        self.table.insert_unique(hash, (key, *tally), |known| self.seed.hash_one(known.0.packed()));
    }

    pub fn finish(self) -> Summary {
        let mut tallies: Vec<_> = self.table.into_iter().collect();
        tallies.sort_unstable_by_key(|(key, _)| key.packed());
        Summary(tallies.into_boxed_slice())
    }
}

/// One tally for each key, in order of the keys.
#[derive(Debug)]
pub(super) struct Summary(Box<[(Key, Tally)]>);

impl Summary {
    pub fn tallies(&self) -> &[(Key, Tally)] {
        &self.0
    }

    /// The bytes that [`Self::put_previews`] adds.
    pub fn previews_length(&self) -> usize {
        let fixed = Span::LENGTH + u64::LENGTH + i32::LENGTH;
        let previews = self.groups().map(|group| Drawable::length(group[0].0.shape, 0) + fixed);
        2 * i32::LENGTH + previews.sum::<usize>() + self.0.len() * Weight::LENGTH
    }

    /// Adds the list for events and arrows, and then that for states.
    pub fn put_previews(&self, out: &mut Vec<u8>) {
        let mut weights = Vec::new();
        for states in [false, true] {
            let groups = self.groups().filter(|group| (group[0].0.shape == Shape::State) == states);
            let mut previews: Vec<_> =
                groups.map(|group| (total(group).span.sort_key(), group)).collect();
            previews.sort_by_key(|&(order, _)| order);
            (previews.len() as i32).put(out);
            for (_, group) in previews {
                put_preview(group, &mut weights, out);
            }
        }
    }

    /// The tallies of each preview.
    fn groups(&self) -> impl Iterator<Item = &[(Key, Tally)]> {
        self.0.chunk_by(|(a, _), (b, _)| (a.lines, a.shape) == (b.lines, b.shape))
    }
}

fn total(group: &[(Key, Tally)]) -> Tally {
    let mut total = group[0].1;
    group[1..].iter().for_each(|(_, tally)| total.add(tally));
    total
}

/// `weights` is scratch space.
fn put_preview(group: &[(Key, Tally)], weights: &mut Vec<Weight>, out: &mut Vec<u8>) {
    let (Key { lines, shape, .. }, total) = (group[0].0, total(group));
    let vertices = [0, 1].map(|vertex| Vertex { time: total.mean(vertex), line: lines[vertex] });
    Drawable { shape, category: Category::preview_index(shape), cargo: &[], vertices }.put(out);
    total.span.put(out);
    total.count.put(out);

    weights.extend(group.iter().map(|(key, tally)| tally.weight(key.category, total.span)));
    weights.sort_by(|a, b| a.inclusive.total_cmp(&b.inclusive));
    (weights.len() as i32).put(out);
    weights.drain(..).for_each(|weight| weight.put(out));
}
