//! From a rank's recorded times to its repaired ones, in three steps:
//!
//! 1. the *continuous* time takes out the tracer's shifts and any jump;
//! 2. the *fitted* time adds the curve of the rank's clock;
//! 3. the controlled logical clock *delays* any receive that would still precede its send.

use trace_format::{Event, EventKind, Time};

use super::continuous::{ContinuousClock, Jump};
use super::curve::Curve;

/// All that is done to one rank's times, as plain data. The default only keeps them from running
/// backwards.
#[derive(Clone, Debug, Default)]
pub struct Correction {
    /// None if nothing ties the rank to another, so that it keeps its recorded shifts too.
    pub curve: Option<Curve>,
    pub jumps: Vec<Jump>,
    /// In the order of their events.
    pub delays: Vec<Delay>,
}

/// An event that must be later than its fitted time.
#[derive(Clone, Copy, Debug)]
pub struct Delay {
    /// Its number on its rank, from 1.
    event: u64,
    until: f64,
}

/// Applies a [`Correction`] to one rank's events, in order.
#[derive(Clone, Debug)]
pub struct Corrector<'a> {
    curve: Option<&'a Curve>,
    delays: &'a [Delay],
    clock: ContinuousClock,
    events: u64,
    /// The repaired time of the latest event.
    time: f64,
}

impl<'a> Corrector<'a> {
    pub fn new(Correction { curve, jumps, delays }: &'a Correction) -> Self {
        let clock = ContinuousClock::new(jumps);
        Self { curve: curve.as_ref(), delays, clock, events: 0, time: f64::MIN }
    }

    /// The continuous time and the repaired time of the next event.
    #[inline(always)]
    pub fn advance(&mut self, event: &Event<'_>) -> (f64, f64) {
        let continuous = self.clock.time(event);
        let fitted =
            self.curve.map_or(event.time.seconds(), |curve| continuous + curve.at(continuous));
        if fitted > self.time {
            self.time = fitted;
        }
        self.events += 1;
        if let Some((delay, later)) = self.delays.split_first()
            && delay.event == self.events
        {
            (self.delays, self.time) = (later, delay.until);
        }
        (continuous, self.time)
    }

    /// The repaired time of the next event.
    #[inline(always)]
    pub fn time_of(&mut self, event: &Event<'_>) -> Time {
        Time::from_seconds(self.advance(event).1)
    }

    /// Puts the next events on the repaired clock.
    #[inline]
    pub fn correct(&mut self, events: &mut [Event<'_>]) {
        for event in events {
            event.time = self.time_of(event);
            // Later shifts are no longer in the times, and must not be taken out a second time.
            if let (EventKind::Shift(shift), Some(_)) = (&mut event.kind, self.curve) {
                *shift = self.clock.first_shift();
            }
        }
    }

    /// Moves the latest event to a later time.
    pub fn delay(&mut self, until: f64) -> Delay {
        self.time = until;
        Delay { event: self.events, until }
    }
}
