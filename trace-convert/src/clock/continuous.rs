//! Taking the steps out of a rank's times: the tracer's shifts, any step back, and known jumps.

use serde::{Deserialize, Serialize};
use trace_format::{Event, EventKind};

use crate::replay::Tracker;
use crate::sorting::sort_by_key;

/// Time that runs back by more than this within a thread is a clock being set, and not jitter.
pub const SMALLEST_JUMP: f64 = 100e-6;

/// Turns one rank's recorded times, in order, into continuous ones.
///
/// Nearly every event just follows the one before. The others are where the clock may have been
/// set: the first event, a shift, one whose time runs back, and one after the longest pause so far.
/// These *candidates* depend only on the recorded times, so each has the same number in every pass.
#[derive(Clone, Debug)]
pub struct ContinuousClock {
    /// The recorded time and the thread of the event before. The time is NaN before the first.
    recorded: f64,
    thread: u32,
    candidates: u32,
    /// The seconds between that time and its continuous one.
    added: f64,
    longest_pause: f64,
    /// The shift that the log starts with, which is kept.
    first_shift: f64,
    shift_change: f64,
    jumped: f64,
    jumps: Box<[Jump]>,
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

/// How a rank's clock ran.
#[derive(Clone, Copy, Debug)]
pub struct History {
    /// Its earliest and latest continuous time.
    pub span: [f64; 2],
    /// Whether its recorded time ever runs backwards.
    pub steps_back: bool,
    /// The greatest distance between a recorded time and its continuous one.
    pub largest_step: f64,
    pub longest_pause: Break,
    furthest_back: Break,
    /// How many events have the very time of the one before.
    pub repeats: u64,
    /// The least time by which an event is later than the one before.
    pub shortest_pause: f64,
}

/// A place at which the clock may have been set, with the continuous times on either side.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Break {
    /// Its number among the candidates.
    pub candidate: u32,
    pub before: f64,
    pub after: f64,
    /// The seconds by which the recorded time ran back there.
    pub step_back: f64,
}

impl Break {
    /// One that never comes.
    const NONE: Self =
        Self { candidate: u32::MAX, before: f64::MAX, after: f64::MAX, step_back: 0.0 };
}

impl History {
    /// The number of parts into which the breaks cut a log.
    pub const PARTS: usize = 3;

    /// The longest pause and the furthest step back, in their order.
    pub fn breaks(&self) -> [Break; 2] {
        let mut breaks = [self.longest_pause, self.furthest_back];
        sort_by_key(&mut breaks, |at| at.candidate);
        breaks
    }

    /// The span of each part.
    pub fn parts(&self) -> [[f64; 2]; Self::PARTS] {
        let ([start, end], [one, other]) = (self.span, self.breaks());
        [[start, one.before], [one.after, other.before], [other.after, end]]
            .map(|span| span.map(|time| time.min(end)))
    }

    /// The part that the latest event of `clock` lies in.
    pub fn part(&self, clock: &ContinuousClock) -> u32 {
        u32::from(self.longest_pause.candidate <= clock.candidates)
            + u32::from(self.furthest_back.candidate <= clock.candidates)
    }

    fn include(&mut self, time: f64) {
        self.span = [self.span[0].min(time), self.span[1].max(time)];
    }
}

impl ContinuousClock {
    pub fn new(jumps: &[Jump]) -> Self {
        Self {
            recorded: f64::NAN,
            thread: 0,
            candidates: 0,
            added: 0.0,
            longest_pause: 0.0,
            first_shift: 0.0,
            shift_change: 0.0,
            jumped: 0.0,
            jumps: jumps.into(),
            history: History {
                span: [f64::MAX, f64::MIN],
                steps_back: false,
                largest_step: 0.0,
                longest_pause: Break::NONE,
                furthest_back: Break::NONE,
                repeats: 0,
                shortest_pause: f64::INFINITY,
            },
        }
    }

    /// The continuous time of the rank's next event.
    #[inline(always)]
    pub fn time(&mut self, event: &Event<'_>) -> f64 {
        let (recorded, thread) = (event.time.seconds(), event.place.thread);
        let pause = recorded - self.recorded;
        let time = match event.kind {
            EventKind::Shift(shift) => self.at_candidate(recorded, thread, Some(shift)),
            _ if (0.0..=self.longest_pause).contains(&pause) => recorded + self.added,
            _ => self.at_candidate(recorded, thread, None),
        };
        (self.recorded, self.thread) = (recorded, thread);
        time
    }

    pub fn first_shift(&self) -> f64 {
        self.first_shift
    }

    /// How the clock has run so far.
    pub fn history(&self) -> History {
        let mut history = self.history;
        history.include(self.recorded + self.added);
        // A rank without events has no span.
        history.span[0] = history.span[0].min(history.span[1]);
        history
    }

    #[cold]
    fn at_candidate(&mut self, recorded: f64, thread: u32, shift: Option<f64>) -> f64 {
        let (last, history) = (self.recorded + self.added, &mut self.history);
        self.candidates = self.candidates.wrapping_add(1);
        let candidate = self.candidates;
        if let Some(shift) = shift {
            if last.is_nan() {
                self.first_shift = shift;
            }
            self.shift_change = shift - self.first_shift;
        }
        let mut time = recorded + (self.jumped - self.shift_change);
        if time < last - SMALLEST_JUMP && thread == self.thread {
            if last - time > history.furthest_back.step_back {
                history.furthest_back =
                    Break { candidate, before: last, after: last, step_back: last - time };
            }
            self.jumped += last - time;
            time = last;
        } else if shift.is_none() && recorded - self.recorded > self.longest_pause {
            self.longest_pause = recorded - self.recorded;
            history.longest_pause = Break { candidate, before: last, after: time, step_back: 0.0 };
        }
        for jump in self.jumps.iter().filter(|jump| jump.at.candidate == candidate) {
            let seconds = jump.seconds.max(last - time);
            self.jumped += seconds;
            time += seconds;
        }
        self.added = self.jumped - self.shift_change;
        history.include(last);
        history.include(time);
        history.steps_back |= recorded < self.recorded;
        history.largest_step = history.largest_step.max(self.added.abs());
        time
    }
}

impl Tracker for ContinuousClock {
    #[inline(always)]
    fn track(&mut self, event: &Event<'_>) {
        let pause = event.time.seconds() - self.recorded;
        if pause < self.history.shortest_pause {
            self.history.repeats += u64::from(pause == 0.0);
            if pause > 0.0 {
                self.history.shortest_pause = pause;
            }
        }
        self.time(event);
    }
}
