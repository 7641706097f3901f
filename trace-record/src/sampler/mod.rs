//! Looking at the program's threads between their calls to MPI.
//!
//! One thread of the recorder does all the looking, up to a hundred times a second. The program
//! cannot notice it:
//!
//! - It sends no signal. The kernel copies the stacks of running threads into a [`ring`], and says
//!   where blocked ones are ([`task`]).
//! - It has a table of descriptors of its own ([`permit`]), so it takes no number and no share of
//!   the limit from the program, and no child inherits anything.
//! - It reads the program's [`memory`] only through the kernel, and never calls the loader. So a
//!   library or a thread that goes away meanwhile costs a sample, and no lock is held at a `fork`.
//!
//! A [`watch`] turns what is seen of one thread into samples, whose stacks come from a [`walk`] by
//! the rules that [`code`] finds, and from [`python`]. Without the log's descriptor that thread
//! cannot write, so it leaves all that it finds to the [`scribe`].

mod code;
mod memory;
mod permit;
mod python;
mod ring;
mod rounds;
mod scribe;
mod task;
mod walk;
mod watch;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use trace_format::Time;
use trace_format::log::Logger;

pub use permit::probe;

use crate::lock::lock;
use crate::stack::PythonThread;
use crate::thread::kernel_id;
use scribe::{Findings, Scribe};

/// A log takes one stack for this many bytes of its limit, since each checkpoint repeats them all.
const BYTES_FOR_STACK: u64 = 2000;
const MOST_STACKS: u64 = 1 << 17;

/// Samples are logged once they are this many seconds old: see [`Logger::samples`].
const HELD: f64 = 0.06;

/// They wait this long at most for a test or a probe to return.
const LONGEST_POLL: f64 = 5.0;

pub struct Sampler {
    is_wanted: bool,
    most_stacks: usize,
    should_stop: AtomicBool,
    /// How often the program has unloaded a library.
    unloads: AtomicU64,
    /// The bits of the time at which the test, probe or query that is under way began, or 0.
    poll_start: AtomicU64,
    findings: Mutex<Findings>,
    scribe: Mutex<Scribe>,
}

/// The thread that started the recording.
pub struct FirstThread {
    id: u32,
    python: Option<PythonThread>,
}

impl FirstThread {
    pub fn current() -> Self {
        Self { id: kernel_id(), python: PythonThread::current() }
    }
}

impl Sampler {
    /// `size_limit` is that of the log.
    pub fn new(is_wanted: bool, size_limit: u64) -> Self {
        Self {
            is_wanted,
            most_stacks: (size_limit / BYTES_FOR_STACK).min(MOST_STACKS) as usize,
            should_stop: AtomicBool::new(false),
            unloads: AtomicU64::new(0),
            poll_start: AtomicU64::new(0),
            findings: Mutex::default(),
            scribe: Mutex::default(),
        }
    }

    /// Samples every thread but the calling one and `heartbeat`, until [`Self::stop`]. The calling
    /// thread loses the process's descriptors for good, so it must not be the last to end.
    pub fn run(&self, first: FirstThread, heartbeat: u32) {
        match self.is_wanted.then(permit::obtain).flatten() {
            Some(permit) => rounds::run(self, permit, first, heartbeat),
            None => lock(&self.findings).process = Some(rounds::unsampled_process()),
        }
    }

    pub fn stop(&self) {
        self.should_stop.store(true, Ordering::Relaxed);
    }

    /// Notes that other code may take the place of some that was loaded.
    pub fn forget_code(&self) {
        self.unloads.fetch_add(1, Ordering::Relaxed);
    }

    /// Notes that a call has begun which is logged only when it returns. A sample that was logged
    /// meanwhile would make it seem to begin later.
    #[inline]
    pub fn begin_poll(&self, start: Time) {
        self.poll_start.store(start.seconds().to_bits(), Ordering::Relaxed);
    }

    #[inline]
    pub fn end_poll(&self) {
        self.poll_start.store(0, Ordering::Relaxed);
    }

    /// Logs what has been found and is old enough.
    pub fn write(&self, log: &Logger) {
        let now = log.time();
        let poll = Some(self.poll_start.load(Ordering::Relaxed)).filter(|&bits| bits != 0);
        let poll = poll.map_or(now, |bits| Time::from_seconds(f64::from_bits(bits)));
        self.write_until(log, (now + -HELD).min(poll.max(now + -LONGEST_POLL)));
    }

    /// Logs all that has been found, before the log ends.
    pub fn finish(&self, log: &Logger) {
        if !self.should_stop.swap(true, Ordering::Relaxed) {
            self.write_until(log, log.time());
        }
    }

    fn write_until(&self, log: &Logger, until: Time) {
        let mut scribe = lock(&self.scribe);
        scribe.take(std::mem::take(&mut *lock(&self.findings)));
        scribe.write(log, until);
    }
}
