//! The time that `--from` and `--until` keep.

use trace_format::Time;

/// The default keeps all of it.
#[derive(Clone, Copy, Default)]
pub struct Window {
    pub from: Option<Time>,
    pub until: Option<Time>,
}

impl Window {
    pub fn is_whole(self) -> bool {
        self.from.is_none() && self.until.is_none()
    }

    /// The part of a span that lies inside, if any does.
    #[inline]
    pub fn clip(self, start: Time, end: Time) -> Option<(Time, Time)> {
        let start = self.from.map_or(start, |from| from.max(start));
        let end = self.until.map_or(end, |until| until.min(end));
        (start <= end).then_some((start, end))
    }
}
