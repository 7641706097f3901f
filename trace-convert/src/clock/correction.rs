//! From a rank's recorded times to its repaired ones, in three steps:
//!
//! 1. the *steady* time takes out the tracer's shifts and any jump;
//! 2. the *fitted* time adds the curve that the fit found;
//! 3. the causal pass *lifts* that wherever a receive would still precede its send.

use trace_format::{Event, EventKind, Time};

use super::curve::{Curve, Line};
use super::steady::{Jump, Steady};

/// The slope at which a lift builds up before the receive that needs it.
const RISE: f64 = 1e-2;
/// The slope at which it fades afterwards.
const FADE: f64 = 2e-4;

/// An event that had to be later than the steps before made it.
#[derive(Clone, Copy, Debug)]
pub struct Lift {
    event: u64,
    fitted: f64,
    to: f64,
}

/// A slope that leads up to a lift.
#[derive(Clone, Copy, Debug)]
struct Ramp {
    fitted: f64,
    height: f64,
}

/// All that is done to one rank's clock. The default only keeps its time from running backwards.
#[derive(Clone, Debug, Default)]
pub struct Correction {
    /// None if nothing ties the rank to another, so that it keeps its recorded shifts too.
    pub curve: Option<Curve>,
    pub jumps: Vec<Jump>,
    largest_step: f64,
    /// By time. None lies wholly under a later one.
    ramps: Vec<Ramp>,
    /// By event.
    lifts: Vec<Lift>,
}

impl Correction {
    pub fn new(curve: Option<Curve>, jumps: Vec<Jump>, largest_step: f64) -> Self {
        Self {
            jumps,
            largest_step: if curve.is_some() { largest_step } else { 0.0 },
            curve,
            ..Self::default()
        }
    }

    /// How far the clock was ahead at its first record.
    pub fn offset(&self) -> f64 {
        0.0 - self.curve.as_ref().map_or(0.0, Curve::first)
    }

    /// How much faster it ran, in seconds a second.
    pub fn drift(&self) -> f64 {
        1.0 / (1.0 + self.curve.as_ref().map_or(0.0, Curve::slope)) - 1.0
    }

    pub fn largest_lift(&self) -> f64 {
        let lifts = self.lifts.iter().map(|lift| lift.to - lift.fitted);
        self.ramps.iter().map(|ramp| ramp.height).chain(lifts).fold(0.0, f64::max)
    }

    /// The most that any time moves beyond the offset and the drift.
    pub fn largest_adjustment(&self) -> f64 {
        self.largest_lift()
            .max(self.largest_step)
            .max(self.curve.as_ref().map_or(0.0, Curve::bulge))
    }

    /// Applies `lifts` as they are, each a sudden step.
    pub fn set_lifts(&mut self, lifts: Vec<Lift>) {
        self.lifts = lifts;
    }

    /// Spreads `lifts` over the time before them. That moves sends too, which may call for more.
    pub fn add_ramps(&mut self, lifts: &[Lift]) {
        // A nanosecond more keeps rounding from asking for the same lift again.
        let ramp = |lift: &Lift| Ramp { fitted: lift.fitted, height: lift.to - lift.fitted + 1e-9 };
        self.ramps.extend(lifts.iter().map(ramp));
        self.ramps.sort_by(|a, b| b.fitted.total_cmp(&a.fitted));
        self.ramps.dedup_by(|earlier, later| {
            earlier.height <= later.height - RISE * (later.fitted - earlier.fitted)
        });
        self.ramps.reverse();
    }
}

/// Applies a [`Correction`] to one rank's events, in order.
#[derive(Clone, Debug)]
pub struct Corrector<'a> {
    curve: Option<&'a Curve>,
    ramps: &'a [Ramp],
    lifts: &'a [Lift],
    /// The curve, if it is straight and is all there is to it.
    plain: Option<Line>,
    steady: Steady,
    events: u64,
    /// Of the latest event.
    fitted: f64,
    lift: f64,
    time: f64,
}

impl<'a> Corrector<'a> {
    pub fn new(correction: &'a Correction) -> Self {
        let Correction { curve, jumps, largest_step, ramps, lifts } = correction;
        let is_plain = *largest_step == 0.0 && ramps.is_empty() && lifts.is_empty();
        Self {
            plain: curve.as_ref().and_then(Curve::line).filter(|_| is_plain),
            curve: curve.as_ref(),
            ramps,
            lifts,
            steady: Steady::new(jumps),
            events: 0,
            fitted: f64::MIN,
            lift: 0.0,
            time: f64::MIN,
        }
    }

    /// The steady time and the repaired time of the next event.
    #[inline(always)]
    pub fn advance(&mut self, event: &Event<'_>) -> (f64, f64) {
        let steady = self.steady.time(event);
        let fitted = self.curve.map_or(event.time.seconds(), |curve| steady + curve.at(steady));
        let previous = std::mem::replace(&mut self.fitted, fitted);
        self.events += 1;
        if self.lift > 0.0 || !self.ramps.is_empty() {
            self.follow_lift(previous);
        }
        if fitted + self.lift > self.time {
            self.time = fitted + self.lift;
        }
        if let Some((lift, later)) = self.lifts.split_first()
            && lift.event == self.events
        {
            self.lifts = later;
            self.lift_to(lift.to);
        }
        (steady, self.time)
    }

    /// Puts the next events on the repaired clock.
    #[inline]
    pub fn correct(&mut self, events: &mut [Event<'_>]) {
        if let Some(line) = self.plain {
            // The same sums as below, less those that come to nothing.
            let mut latest = Time::from_seconds(self.time);
            for event in events {
                latest = latest.max(event.time + line.at(event.time.seconds()));
                event.time = latest;
            }
            self.time = latest.seconds();
            return;
        }
        for event in events {
            event.time = Time::from_seconds(self.advance(event).1);
            // Later shifts are no longer in the times, and must not be taken out a second time.
            if let (EventKind::Shift(shift), Some(_)) = (&mut event.kind, self.curve) {
                *shift = self.steady.first_shift();
            }
        }
    }

    /// Moves the latest event to `time`, if that is later.
    pub fn lift_to(&mut self, time: f64) -> Option<Lift> {
        (time > self.time).then(|| {
            (self.time, self.lift) = (time, time - self.fitted);
            Lift { event: self.events, fitted: self.fitted, to: time }
        })
    }

    fn follow_lift(&mut self, previous: f64) {
        let mut lift = self.lift - FADE * (self.fitted - previous).max(0.0);
        while let Some(passed) = self.ramps.first().filter(|ramp| ramp.fitted < self.fitted) {
            lift = lift.max(passed.height - FADE * (self.fitted - passed.fitted));
            self.ramps = &self.ramps[1..];
        }
        let ahead =
            self.ramps.first().map_or(0.0, |ramp| ramp.height - RISE * (ramp.fitted - self.fitted));
        self.lift = lift.max(ahead).max(0.0);
    }
}
