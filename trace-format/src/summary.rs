//! Sums that stand for calls and states which a log does not hold one by one.

use crate::{CategoryId, SiteId};

/// The sums of one measure over some states of one kind and one call site.
///
/// They add to what the trace's own states give. Where a state is cut in two by a
/// [dropped](crate::EventKind::Dropped) stretch, a negative count makes up for its second piece.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary<'a> {
    /// The kind of the states.
    pub category: CategoryId,
    /// Where they were logged.
    pub site: Option<SiteId>,
    /// What is summed.
    pub measure: Measure,
    pub(crate) sums: &'a [u8; Sums::LENGTH],
}

impl Summary<'_> {
    /// The figures.
    pub fn sums(&self) -> Sums {
        Sums::decode(self.sums)
    }
}

/// What a [`Summary`] sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Measure {
    /// The seconds of MPI calls that lie in no other call.
    Call,
    /// The seconds of any other states, with all that lies in them.
    State,
    /// The seconds for which such a state was the latest open one of its thread.
    OwnTime,
    /// The seconds of the MPI calls that lie in such states, each counted once.
    CallsInside,
    /// Their other seconds, likewise.
    WorkInside,
    /// The bytes of the messages and collective operations that calls sent.
    Sent,
    /// The bytes that calls read from files or wrote to them.
    Io,
}

impl Measure {
    /// In the order of their numbers, which files hold. A new one goes at the end.
    pub(crate) const ALL: [Self; 7] = {
        use Measure::*;
        [Call, State, OwnTime, CallsInside, WorkInside, Sent, Io]
    };
}

/// The count, the sum and the extremes of some values. Without any value, the least is infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sums {
    /// How many there are.
    pub count: i64,
    /// Their sum.
    pub total: f64,
    /// The least.
    pub min: f64,
    /// The greatest.
    pub max: f64,
}

impl Default for Sums {
    fn default() -> Self {
        Self { count: 0, total: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY }
    }
}

impl Sums {
    pub(crate) const LENGTH: usize = 32;

    /// No count and no sum of a real run comes near this, so a file that does is damaged.
    const MOST: f64 = 1e18;

    /// Those of `count` values that are alike, and add up to `total`.
    #[inline]
    pub(crate) fn of(count: i64, total: f64) -> Self {
        let each = total / count as f64;
        Self { count, total, min: each, max: each }
    }

    #[inline]
    pub(crate) fn add(&mut self, other: Self) {
        (self.count, self.total) = (self.count.wrapping_add(other.count), self.total + other.total);
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
    }

    pub(crate) fn encode(self) -> [u8; Self::LENGTH] {
        let words =
            [self.count as u64, self.total.to_bits(), self.min.to_bits(), self.max.to_bits()];
        bytemuck::cast(words.map(u64::to_le_bytes))
    }

    pub(crate) fn decode(bytes: &[u8; Self::LENGTH]) -> Self {
        let [count, total, min, max] = bytemuck::cast::<_, [_; 4]>(*bytes).map(u64::from_le_bytes);
        let ([total, min, max], count) = ([total, min, max].map(f64::from_bits), count as i64);
        let is_sound = total.abs() < Self::MOST && count.unsigned_abs() < 1 << 44;
        match (is_sound, 0.0 <= min && min <= max && max < Self::MOST) {
            (true, true) => Self { count, total, min, max },
            (true, false) => Self { count, total, ..Self::default() },
            (false, _) => Self::default(),
        }
    }
}
