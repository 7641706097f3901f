//! Taking the tracer's shifts and any step back out of a rank's times.

use trace_format::{Event, EventKind};

/// Time that runs back by more than this within a thread is a clock being set, and not jitter.
const SMALLEST_JUMP: f64 = 100e-6;

/// Turns one rank's recorded times, in order, into steady ones.
#[derive(Clone, Copy, Debug)]
pub struct Steady {
    /// The recorded time and the thread of the event before. The time is NaN before the first.
    recorded: f64,
    thread: u32,
    /// The seconds between that time and its steady one.
    added: f64,
    /// The shift that the log starts with, which is kept.
    first_shift: f64,
    shift_change: f64,
    jumped_back: f64,
    course: Course,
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
}

impl Course {
    fn include(&mut self, time: f64) {
        self.span = [self.span[0].min(time), self.span[1].max(time)];
    }
}

impl Default for Steady {
    fn default() -> Self {
        Self {
            recorded: f64::NAN,
            thread: 0,
            added: 0.0,
            first_shift: 0.0,
            shift_change: 0.0,
            jumped_back: 0.0,
            course: Course { span: [f64::MAX, f64::MIN], steps_back: false, largest_step: 0.0 },
        }
    }
}

impl Steady {
    #[inline(always)]
    pub fn time(&mut self, event: &Event<'_>) -> f64 {
        let (recorded, thread) = (event.time.seconds(), event.place.thread);
        let time = match event.kind {
            EventKind::Shift(shift) => self.turn(recorded, thread, Some(shift)),
            _ if recorded >= self.recorded => recorded + self.added,
            _ => self.turn(recorded, thread, None),
        };
        (self.recorded, self.thread) = (recorded, thread);
        time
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

    /// The steady time of an event that does not simply follow the one before.
    #[cold]
    fn turn(&mut self, recorded: f64, thread: u32, shift: Option<f64>) -> f64 {
        let last = self.recorded + self.added;
        if let Some(shift) = shift {
            if last.is_nan() {
                self.first_shift = shift;
            }
            self.shift_change = shift - self.first_shift;
        }
        let mut time = recorded + (self.jumped_back - self.shift_change);
        if time < last - SMALLEST_JUMP && thread == self.thread {
            self.jumped_back += last - time;
            time = last;
        }
        self.added = self.jumped_back - self.shift_change;
        self.course.include(last);
        self.course.include(time);
        self.course.steps_back |= recorded < self.recorded;
        self.course.largest_step = self.course.largest_step.max(self.added.abs());
        time
    }
}
