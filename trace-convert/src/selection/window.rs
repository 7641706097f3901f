//! The time that `--from` and `--until` keep.

use trace_format::Time;

/// The default keeps all of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    pub from: Option<Time>,
    pub until: Option<Time>,
}

impl Window {
    pub fn is_whole(self) -> bool {
        self.from.is_none() && self.until.is_none()
    }

    /// Whether any of a span lies inside.
    #[inline]
    pub fn touches(self, start: Time, end: Time) -> bool {
        self.from.is_none_or(|from| from <= end) && self.until.is_none_or(|until| start <= until)
    }

    /// How much of a span lies inside.
    #[inline]
    pub fn seconds_of(self, start: Time, end: Time) -> f64 {
        let start = self.from.map_or(start, |from| from.max(start));
        let end = self.until.map_or(end, |until| until.min(end));
        (end - start).max(0.0)
    }
}
