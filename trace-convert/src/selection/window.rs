//! The time that `--from` and `--until` keep.

use trace_format::{Time, Warnings};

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

    /// The times between which its events lie, in a run that is logged from `first` to `last`.
    pub fn span_of(self, first: Time, last: Time) -> (Time, Time) {
        let start = self.from.unwrap_or(first);
        (start, self.until.map_or(last.max(start), |until| until.min(last.max(start))))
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

    /// The share of a span of seconds that lies inside.
    #[inline]
    pub fn share_of(self, start: f64, end: f64) -> f64 {
        if self.is_whole() {
            return 1.0;
        }
        let inside = self.seconds_of(Time::from_seconds(start), Time::from_seconds(end));
        if inside > 0.0 { inside / (end - start) } else { 0.0 }
    }
}

/// The warning of a window that `is_empty`, since the trace ends before it.
pub fn warn_if_empty(is_empty: bool) -> Warnings {
    let (mut warnings, example) =
        (Warnings::default(), || "the trace ends before --from".to_owned());
    warnings.warn_many("empty_cut", "cuts that keep nothing", is_empty.into(), example);
    warnings
}
