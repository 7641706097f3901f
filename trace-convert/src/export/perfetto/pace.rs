//! Giving a rank's events times at which Perfetto can draw them.

use trace_format::{Event, EventKind, Time, Warnings};

/// Perfetto stacks slices of no length that share a time, and drops what passes 512 levels. This
/// many fit under the deepest state of a track.
const CROWD: u32 = 100;

/// Nanoseconds since the trace's first record.
pub type Nanos = u64;

#[inline]
pub fn nanos(origin: Time, time: Time) -> Nanos {
    (((time - origin) * 1e9 + 0.5) as i64).max(0) as u64
}

/// Keeps one rank's times from running backwards, where slices could not nest, and from standing
/// still for too many events.
#[derive(Clone)]
pub struct Pace {
    origin: Time,
    /// The latest time that an event had.
    recorded: Time,
    /// The latest time that an event was given.
    shown: Time,

    /// The events at that nanosecond that may be slices of no length.
    crowd: u32,
}

impl Pace {
    pub fn new(origin: Time) -> Self {
        Self { origin, recorded: origin, shown: origin, crowd: 0 }
    }

    /// When to show the rank's next event.
    #[inline(always)]
    pub fn time_of(&mut self, event: &Event<'_>, warnings: &mut Warnings) -> Time {
        if event.time - self.shown < 2e-9 {
            return self.time_in_crowd(event, warnings);
        }
        (self.recorded, self.shown, self.crowd) = (event.time, event.time, 1);
        event.time
    }

    fn time_in_crowd(&mut self, event: &Event<'_>, warnings: &mut Warnings) -> Time {
        let example = || format!("{} at {:.6} s", event.place, event.time);
        if event.time < self.recorded {
            warnings.warn(
                "backward_records",
                "records earlier than the one before, shown at that one's time",
                example,
            );
        }
        self.recorded = self.recorded.max(event.time);
        self.advance_to(event.time);
        if let EventKind::Leave(_) | EventKind::Instant(_) | EventKind::Message(_) = event.kind {
            if self.crowd == CROWD {
                warnings.warn(
                    "crowded_records",
                    "crowds of records at one time, spread over nanoseconds",
                    example,
                );
                let next = Time::from_seconds(self.shown.seconds().next_up());
                self.advance_to(next.max(self.shown + 1e-9));
                self.crowd = 0;
            }
            self.crowd += 1;
        }
        self.shown
    }

    #[inline]
    fn advance_to(&mut self, time: Time) {
        if nanos(self.origin, time) > nanos(self.origin, self.shown) {
            self.crowd = 0;
        }
        self.shown = self.shown.max(time);
    }
}
