//! From a rank's recorded times to its repaired ones, in three steps:
//!
//! 1. the *continuous* time takes out the tracer's shifts and any jump;
//! 2. the *fitted* time adds the curve of the rank's clock;
//! 3. the controlled logical clock *delays* any receive that would still precede its send.

use serde::{Deserialize, Serialize};
use trace_format::{Event, EventKind, Time};

use super::continuous::{ContinuousClock, Jump};
use super::curve::{Curve, Line};

/// All that is done to one rank's times, as plain data. The default only keeps them from running
/// backwards. Its fields, and theirs, are keys in the file of [saved clocks](super::Saved).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Correction {
    /// None if nothing ties the rank to another, so that it keeps its recorded shifts too.
    pub curve: Option<Curve>,
    /// Whether the continuous times differ from the recorded ones.
    pub has_steps: bool,
    pub jumps: Vec<Jump>,
    /// In the order of their events.
    pub delays: Vec<Delay>,
}

/// An event that must be later than its fitted time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Delay {
    /// Its number on its rank, from 1.
    event: u64,
    until: f64,
}

/// Applies a [`Correction`] to one rank's events, in order.
#[derive(Clone, Debug)]
pub struct Corrector<'a> {
    curve: Option<&'a Curve>,
    /// The curve, if it is straight and is all there is to apply. That is the usual case, and
    /// taking it apart saves about 4% of a merge.
    line: Option<Line>,
    delays: &'a [Delay],
    clock: ContinuousClock,
    events: u64,
    /// The repaired time of the latest event.
    time: f64,
}

/// The repaired time of the next event of a rank, which has no corrector if its times stay.
#[inline(always)]
pub fn repaired_time(corrector: &mut Option<Corrector<'_>>, event: &Event<'_>) -> Time {
    match corrector {
        Some(corrector) => corrector.time_of(event),
        None => event.time,
    }
}

impl<'a> Corrector<'a> {
    pub fn new(Correction { curve, has_steps, jumps, delays }: &'a Correction) -> Self {
        let clock = ContinuousClock::new(jumps);
        let line = curve.as_ref().and_then(Curve::line).filter(|_| !has_steps && delays.is_empty());
        Self { curve: curve.as_ref(), line, delays, clock, events: 0, time: f64::MIN }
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
        let Some(line) = self.line else { return Time::from_seconds(self.advance(event).1) };
        let fitted = event.time.seconds() + line.at(event.time.seconds());
        if fitted > self.time {
            self.time = fitted;
        }
        Time::from_seconds(self.time)
    }

    /// The repaired time for a recorded one, if that does not depend on the events before it.
    pub fn straight(&self, recorded: f64) -> Option<f64> {
        self.line.map(|line| recorded + line.at(recorded))
    }

    /// Puts the next events on the repaired clock.
    #[inline]
    pub fn correct(&mut self, events: &mut [Event<'_>]) {
        if let Some(line) = self.line {
            let mut latest = Time::from_seconds(self.time);
            for event in events {
                latest = latest.max(event.time + line.at(event.time.seconds()));
                event.time = latest;
            }
            return self.time = latest.seconds();
        }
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
