//! From the ticks in an event file to seconds.

use crate::{Time, limits};

/// The archive's timer, which all locations share.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timer {
    /// The tick that is time zero.
    pub offset: u64,
    ticks_per_second: f64,
    /// The most ticks that a plausible time is away from zero.
    pub range: i64,
}

impl Timer {
    pub fn new(ticks_per_second: u64, offset: u64) -> Self {
        let ticks_per_second = ticks_per_second as f64;
        // The margin keeps a rounded time within the limit, and a real time below `i64::MAX`.
        let range = ((0.99 * limits::SECONDS * ticks_per_second) as i64).min(i64::MAX - 1);
        Self { offset, ticks_per_second, range }
    }

    /// The time that is `ticks` after the offset.
    #[inline(always)]
    pub fn time(self, ticks: i64) -> Time {
        Time::from_seconds(ticks as f64 / self.ticks_per_second)
    }
}

/// The default counts nanoseconds.
impl Default for Timer {
    fn default() -> Self {
        Self::new(1_000_000_000, 0)
    }
}

/// The line through two neighbouring `ClockOffset` records of a location.
#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    start: u64,
    /// The last raw time that it applies to.
    end: u64,
    offset: i64,
    slope: f64,
}

impl Segment {
    /// The segments of a location whose offsets were measured at these rising times. The first and
    /// the last go on for ever. As in OTF2's own library, a single offset has no effect.
    pub fn between(offsets: &[(u64, i64)]) -> Vec<Self> {
        let through = |pair: &[(u64, i64)]| {
            let ((start, offset), (end, end_offset)) = (pair[0], pair[1]);
            let slope = end_offset.wrapping_sub(offset) as f64 / (end - start) as f64;
            Self { start, end, offset, slope }
        };
        let mut segments: Vec<_> = offsets.windows(2).map(through).collect();
        let last = segments.pop().unwrap_or(Self { start: 0, end: 0, offset: 0, slope: 0.0 });
        segments.push(Self { end: u64::MAX, ..last });
        segments
    }
}

/// A location's raw time as ticks after the timer's offset, rounded as OTF2's own library does it.
#[inline(always)]
pub(super) fn correct(raw: u64, segments: &[Segment], timer: Timer) -> i64 {
    let segment = match segments {
        [only] => only,
        _ => &segments[segments.partition_point(|segment| segment.end < raw)],
    };
    let mut offset = segment.offset;
    if segment.slope != 0.0 {
        let drift = segment.slope * raw.wrapping_sub(segment.start).cast_signed() as f64;
        offset = offset.wrapping_add(round_ties_even(drift));
    }
    raw.wrapping_sub(timer.offset).cast_signed().wrapping_add(offset)
}

/// The nearest integer to a number below 2⁵¹. Adding 1.5 × 2⁵² leaves that in the low bits, which
/// spares the library call that `f64::round_ties_even` is on plain x86-64.
#[inline(always)]
fn round_ties_even(number: f64) -> i64 {
    const SHIFT: f64 = (3_u64 << 51) as f64;
    (number + SHIFT).to_bits().wrapping_sub(SHIFT.to_bits()).cast_signed()
}
