//! Giving a rank's events times at which Perfetto can draw them.

use trace_format::timeline::Endpoint;
use trace_format::{Event, EventKind, Time, Warnings};

/// Perfetto stacks slices of no length that share a time, and drops what passes 512 levels. This
/// many fit under the deepest state of a track.
const CROWD: u32 = 100;

/// The most that a message seems to go backwards when its send has been moved by a few nanoseconds.
pub const SLIGHT: Nanos = 250;

/// The room that a call leaves after a receive, for a send of the same time that is moved later.
const ROOM_FOR_SEND: Nanos = 10;

/// Nanoseconds since the trace's first record.
pub type Nanos = u64;

#[inline]
pub fn nanos(origin: Time, time: Time) -> Nanos {
    (((time - origin) * 1e9 + 0.5) as i64).max(0) as u64
}

/// Whether a message's end has the very time at which its call starts.
#[inline]
pub fn starts_call(origin: Time, end: &Endpoint) -> bool {
    end.call.is_some_and(|call| nanos(origin, call.start) == nanos(origin, end.time))
}

/// The earliest time at which the receive of `send` can be drawn.
///
/// Of two ends at one time, Perfetto takes the first in the file for the send. But a send at the
/// start of its call must come after that call in the file, and so perhaps after the receive.
#[inline]
pub fn earliest_receive(origin: Time, send: &Endpoint) -> Nanos {
    nanos(origin, send.time) + Nanos::from(starts_call(origin, send))
}

/// Keeps one rank's times from running backwards, where slices could not nest, and from standing
/// still for too many events. Since a slice does not include its end, it also ends a state at least
/// a nanosecond after the last send or receive in it.
#[derive(Clone)]
pub struct Pace {
    origin: Time,
    /// The latest time that an event had.
    recorded: Time,
    /// The latest time that an event was given.
    shown: Time,
    /// The events at that nanosecond that may be slices of no length.
    crowd: u32,
    /// Whether one of those is the end of a message.
    has_message: bool,
}

impl Pace {
    pub fn new(origin: Time) -> Self {
        Self { origin, recorded: origin, shown: origin, crowd: 0, has_message: false }
    }

    /// When to show the rank's next event.
    #[inline(always)]
    pub fn time_of(&mut self, event: &Event<'_>, warnings: &mut Warnings) -> Time {
        if event.time - self.shown < 2e-9 {
            return self.time_in_crowd(event, warnings);
        }
        (self.recorded, self.shown, self.crowd) = (event.time, event.time, 1);
        self.has_message = matches!(event.kind, EventKind::Message(_));
        event.time
    }

    /// Keeps the call open until the receive that the rank has just logged is shown, if that is
    /// only slightly later. Without a `send`, that has the same time and has yet to be read.
    #[cold]
    pub fn delay_receive(&mut self, send: Option<&Endpoint>) {
        let now = self.nanos(self.shown);
        let received = send.map_or(now + ROOM_FOR_SEND, |send| earliest_receive(self.origin, send));
        if received <= now + SLIGHT {
            // The steps are counted, since `nanos` saturates. Only recorded times are held to
            // `limits::SECONDS`, and repaired ones are not.
            for _ in now..received {
                if self.nanos(self.shown) < received {
                    self.step();
                }
            }
        }
        self.has_message = true;
    }

    /// When to end the states that are still open after the rank's last event.
    pub fn end(&mut self) -> Time {
        if self.has_message {
            self.step();
        }
        self.shown
    }

    fn time_in_crowd(&mut self, event: &Event<'_>, warnings: &mut Warnings) -> Time {
        let example = || format!("{} at {:.6} s", event.place, event.time);
        if event.time < self.recorded {
            let what = "records earlier than the one before, shown at that one's time";
            warnings.warn("backward_records", what, example);
        }
        self.recorded = self.recorded.max(event.time);
        self.advance_to(event.time);
        if self.has_message && matches!(event.kind, EventKind::Leave(_)) {
            self.step();
        }
        if let EventKind::Leave(_) | EventKind::Instant(_) | EventKind::Message(_) = event.kind {
            if self.crowd == CROWD {
                let what = "crowds of records at one time, spread over nanoseconds";
                warnings.warn("crowded_records", what, example);
                self.step();
            }
            self.crowd += 1;
        }
        self.has_message |= matches!(event.kind, EventKind::Message(_));
        self.shown
    }

    /// Moves on by a nanosecond, or by the least that changes both so large a time and its distance
    /// from the origin.
    fn step(&mut self) {
        let later = Time::from_seconds(self.shown.seconds().next_up())
            .max(self.origin + (self.shown - self.origin).next_up());
        let next_nanosecond = self.origin + (self.nanos(self.shown) + 1) as f64 * 1e-9;
        (self.shown, self.crowd, self.has_message) = (later.max(next_nanosecond), 0, false);
    }

    #[inline]
    fn advance_to(&mut self, time: Time) {
        if self.nanos(time) > self.nanos(self.shown) {
            (self.crowd, self.has_message) = (0, false);
        }
        self.shown = self.shown.max(time);
    }

    #[inline]
    fn nanos(&self, time: Time) -> Nanos {
        nanos(self.origin, time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The nanoseconds by which a call at `seconds` is kept open for a send that has yet to be read.
    fn room(origin: f64, seconds: f64) -> Nanos {
        let mut pace = Pace::new(Time::from_seconds(origin));
        pace.advance_to(Time::from_seconds(seconds));
        let before = pace.nanos(pace.shown);
        pace.delay_receive(None);
        pace.nanos(pace.shown) - before
    }

    #[test]
    fn a_receive_leaves_room_for_its_send_however_far_the_origin_is() {
        assert_eq!(room(0.0, 1.0), ROOM_FOR_SEND);
        // Fifty years have a precision of 256 ns.
        for (origin, seconds) in [(0.0, 1.6e9), (-1.6e9, 0.1), (-1.6e9, 0.0), (1.6e9, 1.6e9)] {
            assert!((ROOM_FOR_SEND..=512).contains(&room(origin, seconds)), "{origin} {seconds}");
        }
        assert_eq!(room(-1e10, 1e10), 0);
    }
}
