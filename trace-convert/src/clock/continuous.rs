//! Taking the steps out of a rank's times: the tracer's shifts, any step back, and known jumps.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use trace_format::{Event, EventKind};

/// Time that runs back by more than this within a thread is a clock being set, and not jitter.
pub const SMALLEST_JUMP: f64 = 100e-6;

/// Turns one rank's recorded times, in order, into continuous ones.
#[derive(Clone, Debug)]
pub struct ContinuousClock {
    /// The recorded time and the thread of the event before. The time is NaN before the first.
    recorded: f64,
    thread: u32,
    /// The seconds between that time and its continuous one.
    added: f64,
    /// Up to this recorded time, an event that follows the one before needs no more thought.
    quiet_until: f64,
    /// The shift that the log starts with, which is kept.
    first_shift: f64,
    shift_change: f64,
    /// The seconds of all steps back so far, and of the jumps that it has passed.
    stepped_back: f64,
    jumped: f64,
    jumps: Box<[Jump]>,
    passed: usize,
    history: History,
}

/// Seconds to add to a rank's continuous times from one of its breaks on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Jump {
    pub at: Break,
    pub seconds: f64,
}

impl Jump {
    /// By how much the recorded clock went forward.
    pub fn size(&self) -> f64 {
        -(self.seconds + self.at.step_back)
    }
}

/// A pause or a step back, at which the clock may have been set.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Break {
    /// The continuous times on either side, if no jump is taken out.
    pub before: f64,
    pub after: f64,
    /// The seconds by which the recorded time ran back there.
    pub step_back: f64,
}

impl Break {
    pub fn order(&self, other: &Self) -> Ordering {
        self.after.total_cmp(&other.after).then(self.before.total_cmp(&other.before))
    }
}

/// How a rank's clock ran.
#[derive(Clone, Copy, Debug)]
pub struct History {
    /// Its earliest and latest continuous time.
    pub span: [f64; 2],
    /// Whether its recorded time ever runs backwards.
    pub steps_back: bool,
    /// The greatest distance between a recorded time and its continuous one, and the last.
    pub largest_step: f64,
    pub net_step: f64,
    /// How many events have the very time of the one before.
    pub repeats: u64,
    /// The least time by which an event is later than the one before.
    pub shortest_pause: f64,
    pub checksum: u64,
}

impl History {
    fn include(&mut self, time: f64) {
        self.span = [self.span[0].min(time), self.span[1].max(time)];
    }
}

impl ContinuousClock {
    pub fn new(jumps: &[Jump]) -> Self {
        let mut jumps = Box::<[Jump]>::from(jumps);
        jumps.sort_by(|a, b| a.at.order(&b.at));
        Self {
            recorded: f64::NAN,
            thread: 0,
            added: 0.0,
            quiet_until: f64::MAX,
            first_shift: 0.0,
            shift_change: 0.0,
            stepped_back: 0.0,
            jumped: 0.0,
            jumps,
            passed: 0,
            history: History {
                span: [f64::MAX, f64::MIN],
                steps_back: false,
                largest_step: 0.0,
                net_step: 0.0,
                repeats: 0,
                shortest_pause: f64::INFINITY,
                checksum: 0,
            },
        }
    }

    /// The continuous time of the rank's next event.
    #[inline(always)]
    pub fn time(&mut self, event: &Event<'_>) -> f64 {
        let (recorded, thread) = (event.time.seconds(), event.place.thread);
        match event.kind {
            EventKind::Shift(shift) => self.step(recorded, thread, Some(shift)),
            _ if (self.recorded..=self.quiet_until).contains(&recorded) => {}
            _ => self.step(recorded, thread, None),
        }
        (self.recorded, self.thread) = (recorded, thread);
        recorded + self.added
    }

    /// The pause or the step back before the rank's next event. The clock must have no jumps.
    pub fn break_before(&mut self, event: &Event<'_>) -> Break {
        let (before, stepped_back) = (self.recorded + self.added, self.stepped_back);
        let (after, step_back) = (self.time(event), self.stepped_back - stepped_back);
        Break { before, after: if step_back > 0.0 { before } else { after }, step_back }
    }

    pub fn first_shift(&self) -> f64 {
        self.first_shift
    }

    /// How many of its jumps lie before the latest event.
    pub fn passed(&self) -> u32 {
        self.passed as u32
    }

    /// How the clock has run so far.
    pub fn history(&self) -> History {
        let mut history = History { net_step: self.added, ..self.history };
        history.include(self.recorded + self.added);
        // A rank without events has no span.
        history.span[0] = history.span[0].min(history.span[1]);
        history
    }

    /// Takes the first event, a shift, an event whose time runs back, or one that passes a jump.
    #[cold]
    fn step(&mut self, recorded: f64, thread: u32, shift: Option<f64>) {
        let (last, last_unjumped) = (self.recorded + self.added, self.unjumped(self.recorded));
        if let Some(shift) = shift {
            if last.is_nan() {
                self.first_shift = shift;
            }
            self.shift_change = shift - self.first_shift;
        }
        let back = last_unjumped - self.unjumped(recorded);
        let steps_back = back > SMALLEST_JUMP && thread == self.thread;
        if steps_back {
            self.stepped_back += back;
        }
        let time = self.unjumped(recorded);
        self.quiet_until = f64::MAX;
        while let Some(&Jump { at, seconds }) = self.jumps.get(self.passed) {
            let middle = at.before.midpoint(at.after);
            if at.step_back > 0.0 && !(steps_back && last_unjumped >= at.before) {
                break;
            } else if at.step_back == 0.0 && time <= middle {
                self.quiet_until = recorded + (middle - time);
                break;
            }
            self.jumped += seconds.max(last - (time + self.jumped));
            self.passed += 1;
        }
        self.added = self.stepped_back + self.jumped - self.shift_change;
        let history = &mut self.history;
        history.include(last);
        history.include(recorded + self.added);
        history.steps_back |= recorded < self.recorded;
        history.largest_step = history.largest_step.max(self.added.abs());
    }

    /// The continuous time for a recorded one, if no jump were taken out.
    fn unjumped(&self, recorded: f64) -> f64 {
        recorded + (self.stepped_back - self.shift_change)
    }

    /// Like [`Self::time`], and also keeps what only the [history](Self::history) needs.
    #[inline(always)]
    pub fn track(&mut self, event: &Event<'_>) -> f64 {
        self.history.checksum = checksum(self.history.checksum, event);
        let pause = event.time.seconds() - self.recorded;
        if pause < self.history.shortest_pause {
            self.history.repeats += u64::from(pause == 0.0);
            if pause > 0.0 {
                self.history.shortest_pause = pause;
            }
        }
        self.time(event)
    }
}

/// Adds a rank's next recorded time to a hash of them all, which tells its log from another run's.
#[inline(always)]
pub fn checksum(sum: u64, event: &Event<'_>) -> u64 {
    (sum.rotate_left(23) ^ event.time.seconds().to_bits()).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
