//! One rank's log.

use std::num::NonZero;
use std::panic::RefUnwindSafe;
use std::path::Path;

use super::clock::Clock;
use super::journal::{Journal, Lock, Locked};
use super::{
    CallSite, Communicator, Description, Guard, Instant, Moment, Options, Receipt, Run, State,
};
use crate::clog2::note::{Note, Part};
use crate::clog2::{Body, Constant};
use crate::{Error, ErrorKind, Result, Site, Time, limits};

/// The log of one rank, which any of its threads may write to. Dropping it finishes it.
#[derive(Debug)]
pub struct Logger {
    journal: Lock,
    clock: Clock,
    world: Communicator,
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
            let journal = Lock::new(Journal::create(path, ranks, options)?);
            let logger = Self { journal, clock, world: Communicator::world(rank) };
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
        now.note_on(self.world, Note::facts(|fact| options.knowledge.has(fact)));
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
        state
    }

    /// Describes a kind of instant.
    pub fn describe_instant(&self, description: Description<'_>) -> Instant {
        let mut now = self.now();
        let (instant, definition) = now.journal.catalog.instant(description);
        now.write_on(self.world, definition);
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

    /// Drops states, instants and messages, on all threads, until [`Self::resume`].
    ///
    /// Messages pair in order, so pause where none is under way.
    pub fn pause(&self) {
        self.set_paused(true, Note::Pause);
    }

    /// Ends a pause.
    pub fn resume(&self) {
        self.set_paused(false, Note::Resume);
    }

    fn set_paused(&self, paused: bool, note: Note<'_>) {
        let mut now = self.now();
        if std::mem::replace(&mut now.journal.paused, paused) != paused {
            now.note_on(self.world, note);
        }
    }

    /// Notes that the process still lives, and flushes the log. It takes no space.
    ///
    /// Call it a few times a second from a thread of its own. If the process hangs and is killed,
    /// its open states then last until about its death.
    pub fn still_alive(&self) {
        self.lock().still_alive(self.clock.now());
    }

    /// Hands the operating system all that is logged, as a [mapped](Options::mapped) log always has.
    pub fn flush(&self) {
        self.lock().flush();
    }

    /// Says that a receive of this log overtook one more than [`Moment::receive_ahead`] was told.
    pub fn overtook_another(&self, receipt: Receipt) {
        self.lock().attempt(|file| file.increment_padding(receipt.record_end));
    }

    /// Ends the log and closes its file. Whatever is logged later is dropped.
    ///
    /// # Errors
    ///
    /// If the log could not be written, now or earlier. Its file holds all that came before.
    /// Only the first call returns the error.
    pub fn finish(&self) -> Result<()> {
        self.lock().finish(self.clock.now())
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
