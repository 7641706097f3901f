//! Taking the tracer's shifts, any step back and any known jump out of a rank's times.

use trace_format::{Event, EventKind};

/// Time that runs back by more than this within a thread is a clock being set, and not jitter.
pub const SMALLEST_JUMP: f64 = 100e-6;

/// Turns one rank's recorded times, in order, into steady ones.
///
/// Nearly every event just follows the one before. The others are *turns*: the first event, a
/// shift, one whose time runs back, and one after the longest pause so far. They depend only on
/// the recorded times, so a turn has the same number in every pass.
#[derive(Clone, Debug)]
pub struct Steady {
    /// The recorded time and the thread of the event before. The time is NaN before the first.
    recorded: f64,
    thread: u32,
    turns: u32,
    /// The seconds between that time and its steady one.
    added: f64,
    longest_pause: f64,
    /// The shift that the log starts with, which is kept.
    first_shift: f64,
    shift_change: f64,
    jumped: f64,
    jumps: Box<[Jump]>,
    course: Course,
}

/// Seconds to add to a rank's steady times from one of its breaks on.
#[derive(Clone, Copy, Debug)]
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
pub struct Course {
    /// Its earliest and latest steady time.
    pub span: [f64; 2],
    /// Whether its recorded time ever runs backwards.
    pub steps_back: bool,
    /// The greatest distance between a recorded time and its steady one.
    pub largest_step: f64,
    pub longest_pause: Break,
    furthest_back: Break,
}

/// A turn at which the clock may have been set, with the steady times on either side.
#[derive(Clone, Copy, Debug)]
pub struct Break {
    pub turn: u32,
    pub before: f64,
    pub after: f64,
    /// The seconds by which the recorded time ran back there.
    pub step_back: f64,
}

impl Break {
    /// One that never comes.
    const NONE: Self = Self { turn: u32::MAX, before: f64::MAX, after: f64::MAX, step_back: 0.0 };
}

impl Course {
    /// The parts into which the breaks cut a log.
    pub const PARTS: usize = 3;

    /// In order.
    pub fn breaks(&self) -> [Break; 2] {
        let mut breaks = [self.longest_pause, self.furthest_back];
        breaks.sort_by_key(|at| at.turn);
        breaks
    }

    /// The span of each part.
    pub fn parts(&self) -> [[f64; 2]; Self::PARTS] {
        let ([start, end], [one, other]) = (self.span, self.breaks());
        [[start, one.before], [one.after, other.before], [other.after, end]]
            .map(|span| span.map(|time| time.min(end)))
    }

    /// The part that an event lies in, after this many turns.
    pub fn part(&self, turns: u32) -> usize {
        usize::from(self.longest_pause.turn <= turns)
            + usize::from(self.furthest_back.turn <= turns)
    }

    fn include(&mut self, time: f64) {
        self.span = [self.span[0].min(time), self.span[1].max(time)];
    }
}

impl Steady {
    pub fn new(jumps: &[Jump]) -> Self {
        Self {
            recorded: f64::NAN,
            thread: 0,
            turns: 0,
            added: 0.0,
            longest_pause: 0.0,
            first_shift: 0.0,
            shift_change: 0.0,
            jumped: 0.0,
            jumps: jumps.into(),
            course: Course {
                span: [f64::MAX, f64::MIN],
                steps_back: false,
                largest_step: 0.0,
                longest_pause: Break::NONE,
                furthest_back: Break::NONE,
            },
        }
    }

    #[inline(always)]
    pub fn time(&mut self, event: &Event<'_>) -> f64 {
        let (recorded, thread) = (event.time.seconds(), event.place.thread);
        let pause = recorded - self.recorded;
        let time = match event.kind {
            EventKind::Shift(shift) => self.turn(recorded, thread, Some(shift)),
            // As integers, negative numbers and NaN are greater than any pause.
            _ if pause.to_bits() <= self.longest_pause.to_bits() => recorded + self.added,
            _ => self.turn(recorded, thread, None),
        };
        (self.recorded, self.thread) = (recorded, thread);
        time
    }

    #[inline(always)]
    pub fn turns(&self) -> u32 {
        self.turns
    }

    pub fn first_shift(&self) -> f64 {
        self.first_shift
    }

    /// How the clock has run so far.
    pub fn course(&self) -> Course {
        let mut course = self.course;
        course.include(self.recorded + self.added);
        course
    }

    #[cold]
    fn turn(&mut self, recorded: f64, thread: u32, shift: Option<f64>) -> f64 {
        let (last, course) = (self.recorded + self.added, &mut self.course);
        self.turns = self.turns.wrapping_add(1);
        if let Some(shift) = shift {
            if last.is_nan() {
                self.first_shift = shift;
            }
            self.shift_change = shift - self.first_shift;
        }
        let mut time = recorded + (self.jumped - self.shift_change);
        if time < last - SMALLEST_JUMP && thread == self.thread {
            if last - time > course.furthest_back.step_back {
                course.furthest_back =
                    Break { turn: self.turns, before: last, after: last, step_back: last - time };
            }
            self.jumped += last - time;
            time = last;
        } else if shift.is_none() && recorded - self.recorded > self.longest_pause {
            self.longest_pause = recorded - self.recorded;
            course.longest_pause =
                Break { turn: self.turns, before: last, after: time, step_back: 0.0 };
        }
        for jump in self.jumps.iter().filter(|jump| jump.at.turn == self.turns) {
            let seconds = jump.seconds.max(last - time);
            self.jumped += seconds;
            time += seconds;
        }
        self.added = self.jumped - self.shift_change;
        course.include(last);
        course.include(time);
        course.steps_back |= recorded < self.recorded;
        course.largest_step = course.largest_step.max(self.added.abs());
        time
    }
}
