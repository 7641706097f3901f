//! One rank's log.

use std::num::NonZero;
use std::panic::RefUnwindSafe;
use std::path::Path;
use std::sync::Arc;

use super::clock::Clock;
use super::journal::{Journal, Lock, Locked};
use super::ring::Ring;
use super::{
    CallSite, Communicator, Description, Guard, Instant, Moment, Options, Receipt, Run, State,
    Thread,
};
use crate::clog2::note::{Note, Part};
use crate::clog2::{Body, Constant};
use crate::{Error, ErrorKind, Fact, Result, Site, Time, limits};

/// The log of one rank, which any of its threads may write to. Dropping it finishes it.
#[derive(Debug)]
pub struct Logger {
    journal: Lock,
    pub(super) clock: Clock,
    world: Communicator,
    ring: Option<Arc<Ring>>,
}

impl Logger {
    /// Starts the log of one rank of `run`, with the default [`Options`].
    ///
    /// # Errors
    ///
    /// Those of [`Options::create`].
    pub fn create(path: impl AsRef<Path>, run: Run, rank: u32) -> Result<Self> {
        Options::new().create(path, run, rank)
    }

    pub(super) fn new(path: &Path, run: Run, rank: u32, options: &Options) -> Result<Self> {
        let (ranks, clock) = (run.ranks(), Clock::new(run, options));
        let problem = if ranks > limits::RANKS {
            format!("the run has {ranks} ranks; the limit is {}", limits::RANKS)
        } else if rank >= ranks {
            format!("a run of {ranks} ranks has no rank {rank}")
        } else if !clock.now().is_plausible() {
            format!("{} is not the id of a run", run.id())
        } else {
            let mut journal = Journal::create(path, ranks, options)?;
            let (ring, world) =
                (journal.file().and_then(|it| it.ring.clone()), Communicator::world(rank));
            let logger = Self { journal: Lock::new(journal), clock, world, ring };
            logger.introduce(run, options);
            return Ok(logger);
        };
        let kind = if ranks > limits::RANKS { ErrorKind::Limit } else { ErrorKind::InvalidInput };
        Err(Error::new(kind, problem))
    }

    /// Writes what every log starts with.
    fn introduce(&self, run: Run, options: &Options) {
        let mut now = self.now();
        now.create_predefined(run, &options.host);
        now.write_on(self.world, Body::Constant(Constant::FULL_PADDING));
        now.note_on(
            self.world,
            Note::facts(|it| it == Fact::SkippedCalls || options.knowledge.has(it)),
        );
        if let Some(launch) = run.launch {
            now.note_on(self.world, Note::Launch(launch));
        }
        if let Some(id) = self.clock.id {
            now.note_on(self.world, Note::Clock { id, origin: self.clock.origin() });
        }
        let header = now.header(self.world);
        now.journal.start_status(header);
        now.journal.flush();
    }

    /// The communicator of all the run's ranks.
    #[inline]
    pub fn world(&self) -> Communicator {
        self.world
    }

    /// Describes a kind of state.
    pub fn describe_state(&self, description: Description<'_>) -> State {
        let mut now = self.now();
        let (state, definition) = now.journal.catalog.state(description);
        now.write_on(self.world, definition);
        now.write_name(state.start, description);
        state
    }

    /// Describes a kind of instant.
    pub fn describe_instant(&self, description: Description<'_>) -> Instant {
        let mut now = self.now();
        let (instant, definition) = now.journal.catalog.instant(description);
        now.write_on(self.world, definition);
        now.write_name(instant.0, description);
        instant
    }

    /// Describes the state that two numbers of [`Moment::numbered`] start and end, for all ranks
    /// and the whole log. Numbers from 600 to 131,071 are free for that.
    pub fn describe_numbered_state(&self, start: i32, end: i32, description: Description<'_>) {
        let mut now = self.now();
        let definition = now.journal.catalog.numbered([start, end], description);
        now.write_on(self.world, definition);
    }

    /// Likewise describes a number as an instant.
    pub fn describe_numbered_instant(&self, number: i32, description: Description<'_>) {
        self.describe_numbered_state(number, number, description);
    }

    /// Describes a call path, for [`Moment::called_from`]. Describe each path once.
    pub fn describe_site(&self, site: &Site) -> CallSite {
        let mut now = self.now();
        let (number, definitions) = now.journal.sites.define(site, Part::Site);
        for (part, bytes) in &definitions {
            Note::pieces(*part, bytes).for_each(|piece| now.note_on(self.world, piece));
        }
        CallSite(NonZero::new(number).unwrap_or(NonZero::<u32>::MAX))
    }

    /// A number that exactly the ranks that read the same clock share, if the system tells.
    pub fn clock_id(&self) -> Option<u64> {
        self.clock.id
    }

    /// Reads the clock without locking the logger, for [`Self::since`] and [`Poll`](super::Poll).
    #[inline]
    pub fn time(&self) -> Time {
        self.clock.now()
    }

    /// Reads the clock, for one record or several.
    ///
    /// The logger is locked until the moment is dropped, which keeps the records of all threads in
    /// time order. Until then this thread must not call the logger or drop one of its guards.
    #[inline(always)]
    pub fn now(&self) -> Moment<'_> {
        let journal = self.lock();
        Moment::new(self, journal, self.clock.now())
    }

    /// As [`Self::now`], for the records of another thread, which is blocked meanwhile. They do not
    /// show the program getting anywhere.
    pub fn on_behalf_of(&self, thread: Thread) -> Moment<'_> {
        let journal = self.lock();
        Moment::aside(self, journal, self.clock.now(), thread)
    }

    /// As [`Self::now`], but at an earlier reading of [`Self::time`], or at the time of the latest
    /// record if another thread has logged since.
    #[inline]
    pub fn since(&self, start: Time) -> Moment<'_> {
        let mut journal = self.lock();
        journal.end_polling();
        let time = start.max(journal.latest);
        Moment::new(self, journal, time)
    }

    /// As [`Self::now`], after setting a [simulated](Options::simulated) clock to `time`.
    pub fn at(&self, time: Time) -> Moment<'_> {
        self.set_time(time);
        self.now()
    }

    /// Sets a [simulated](Options::simulated) clock. A real one, or an impossible time, is ignored.
    pub fn set_time(&self, time: Time) {
        self.clock.set(time);
    }

    /// Enters a state until the guard is dropped.
    #[inline]
    pub fn open(&self, state: State) -> Guard<'_> {
        self.now().open(state)
    }

    /// Notes that the process still lives, and flushes the log. It takes no space.
    ///
    /// Call it a few times a second from a thread of its own. If the process hangs and is killed,
    /// its open states then last until about its death.
    pub fn still_alive(&self) {
        let (mut journal, now) = (self.lock(), self.clock.now());
        journal.write_quiet_queries(now);
        journal.still_alive(now);
    }

    /// Packs some of what a [packed](Options::packed) log has finished with, and returns whether
    /// there was any. Other threads go on logging meanwhile.
    pub fn pack(&self) -> bool {
        let packed = self.ring.as_ref().map_or(Ok(false), |ring| ring.pack());
        packed.map_err(|error| self.lock().fail(error)) == Ok(true)
    }

    /// The seconds since the program last got anywhere.
    pub fn standstill(&self) -> f64 {
        let progressed = self.lock().progressed;
        self.clock.now() - progressed
    }

    /// Starts [`Self::standstill`] again, for a process that was suspended and so could not go on.
    pub fn forgive_standstill(&self) {
        self.lock().progressed = self.clock.now();
    }

    /// Hands the operating system all that is logged, as a [mapped](Options::mapped) log always has.
    pub fn flush(&self) {
        self.lock().flush();
    }

    /// Says that a receive of this log overtook one more than [`Moment::receive_ahead`] was told.
    pub fn overtook_another(&self, receipt: Receipt) {
        self.overtook(receipt, 1);
    }

    /// As [`Self::overtook_another`], `more` times over.
    pub fn overtook(&self, receipt: Receipt, more: u32) {
        self.lock().amend(receipt.record_end, more);
    }

    /// Stops the log as if writing it had failed with `error`, so that readers know it is cut short.
    pub fn abandon(&self, error: std::io::Error) {
        self.lock().attempt(|_| Err::<(), _>(error.into()));
    }

    /// Ends the log and closes its file. Whatever is logged later is dropped.
    ///
    /// # Errors
    ///
    /// If the log could not be written, now or earlier. Its file holds all that came before.
    /// Only the first call returns the error.
    pub fn finish(&self) -> Result<()> {
        let (journal, time) = (self.lock(), self.clock.now());
        let mut now = Moment::aside(self, journal, time, Thread(0));
        now.write_skips();
        now.journal.write_queries(time);
        now.journal.finish(time)
    }

    pub(super) fn is_locked(&self) -> bool {
        self.journal.is_locked()
    }

    #[inline]
    pub(super) fn lock(&self) -> Locked<'_> {
        self.journal.lock()
    }
}

/// Each record is whole before the lock is released, so a panic leaves nothing half done.
impl RefUnwindSafe for Logger {}

impl Drop for Logger {
    fn drop(&mut self) {
        self.finish().ok();
    }
}
