//! Points in time.

use std::{fmt, ops};

use crate::limits;

/// A point in time, as the `f64` seconds that trace files hold, so that it keeps its bits.
///
/// Subtracting one time from another gives seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Time(f64);

impl Time {
    /// The time `seconds` after the clock's origin.
    pub const fn from_seconds(seconds: f64) -> Self {
        Self(seconds)
    }

    /// Seconds since the clock's origin.
    pub const fn seconds(self) -> f64 {
        self.0
    }

    /// The earlier of two times.
    #[inline]
    #[must_use]
    pub fn min(self, other: Self) -> Self {
        if other < self { other } else { self }
    }

    /// The later of two times.
    #[inline]
    #[must_use]
    pub fn max(self, other: Self) -> Self {
        if other > self { other } else { self }
    }

    /// Whether a clock could have given this time. NaN is not plausible.
    #[inline]
    pub(crate) fn is_plausible(self) -> bool {
        self.0.abs() <= limits::SECONDS
    }

    /// An integer that sorts as the time does, by [`f64::total_cmp`].
    #[inline]
    pub fn sort_key(self) -> u64 {
        let bits = self.0.to_bits();
        bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
    }
}

impl ops::Add<f64> for Time {
    type Output = Self;

    #[inline]
    fn add(self, seconds: f64) -> Self {
        Self(self.0 + seconds)
    }
}

impl ops::Sub for Time {
    type Output = f64;

    #[inline]
    fn sub(self, earlier: Self) -> f64 {
        self.0 - earlier.0
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
