//! Counting how many uncertain receives each logged one has overtaken.
//!
//! A receive is a *passer* if it is logged while an earlier one may still turn out to be of its
//! channel, and that one has been *passed* if it does. Amending every passer for every passed
//! receive would take the square of their number. So both are noted in the order of their ends, and
//! counted in batches, as one counts the inversions of a sequence: with a Fenwick tree.

/// A batch is settled once one in so many of its notes is a passed receive. So a few passers are
/// amended at once, and only a job that is killed with many outstanding loses any amendment.
const SHARE: usize = 16;

/// The most passers that are remembered, so that a wildcard which the program forgets does not take
/// ever more memory.
const MOST_PASSERS: usize = 1 << 18;

/// `P` is a receive's place: its channel, and then its turn in the order of posting. An `R` stands
/// for a logged record.
pub struct Passings<P, R> {
    /// A passer has its record, and a passed receive has none.
    notes: Vec<(P, Option<R>)>,
    passed: usize,
    /// How many notes the last batch has left.
    kept: usize,
}

impl<P, R> Default for Passings<P, R> {
    fn default() -> Self {
        Self { notes: Vec::new(), passed: 0, kept: 0 }
    }
}

impl<P: Copy + Ord, R: Copy> Passings<P, R> {
    pub fn note_passer(&mut self, place: P, record: R) {
        if self.kept < MOST_PASSERS {
            self.notes.push((place, Some(record)));
        }
    }

    pub fn note_passed(&mut self, place: P) {
        if !self.notes.is_empty() {
            self.notes.push((place, None));
            self.passed += 1;
        }
    }

    /// Whether enough has been noted since the last batch to pay for another.
    pub fn is_due(&self) -> bool {
        self.passed > 0 && self.passed * SHARE >= self.notes.len()
            || self.notes.len() > 2 * self.kept + SHARE
    }

    /// Returns the passers that have overtaken more receives, with how many, and forgets those that
    /// no longer `may_pass` any. `first` gives the least place on the channel of another.
    pub fn settle(
        &mut self,
        first: impl Fn(P) -> P,
        may_pass: impl Fn(P) -> bool,
    ) -> Vec<(R, u32)> {
        let passed = self.notes.iter().filter(|note| note.1.is_none());
        let mut places: Vec<_> = passed.map(|note| note.0).collect();
        places.sort_unstable();
        let position = |place| places.partition_point(|&other| other < place);
        let (mut later, mut amendments) = (Fenwick(vec![0; places.len()]), Vec::new());
        for &(place, record) in self.notes.iter().rev() {
            match record {
                None => later.add(position(place)),
                Some(record) => {
                    let more = later.before(position(place)) - later.before(position(first(place)));
                    amendments.extend((more > 0).then_some((record, more)));
                }
            }
        }
        self.notes.retain(|&(place, record)| record.is_some() && may_pass(place));
        (self.passed, self.kept) = (0, self.notes.len());
        amendments
    }
}

/// Counts of positions, in which both adding one and summing those before one take logarithmic time.
struct Fenwick(Vec<u32>);

impl Fenwick {
    fn add(&mut self, mut position: usize) {
        while let Some(count) = self.0.get_mut(position) {
            *count += 1;
            position |= position + 1;
        }
    }

    fn before(&self, mut end: usize) -> u32 {
        let mut sum = 0;
        while end > 0 {
            sum += self.0[end - 1];
            end &= end - 1;
        }
        sum
    }
}
