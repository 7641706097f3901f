//! One rank's log.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::journal::Journal;
use super::run::Clock;
use super::{Communicator, Description, Guard, Instant, Moment, Options, Receipt, Run, State};
use crate::clog2::{Body, Constant};
use crate::{Error, ErrorKind, Result, limits};

/// The log of one rank, which any of its threads may write to. Dropping it finishes it.
#[derive(Debug)]
pub struct Logger {
    journal: Mutex<Journal>,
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
        let (ranks, clock) = (run.ranks(), Clock::of(run));
        let problem = if ranks > limits::RANKS {
            format!("the run has {ranks} ranks; the limit is {}", limits::RANKS)
        } else if rank >= ranks {
            format!("a run of {ranks} ranks has no rank {rank}")
        } else if !clock.now().is_plausible() {
            format!("{} is not the id of a run", run.id())
        } else {
            let journal = Mutex::new(Journal::create(path, ranks, options)?);
            let logger = Self { journal, clock, world: Communicator::world(rank) };
            logger.now().create_predefined(run, &options.host);
            logger.now().write_on(logger.world, Body::Constant(Constant::PADDING_VERSION));
            return Ok(logger);
        };
        let kind = if ranks > limits::RANKS { ErrorKind::Limit } else { ErrorKind::InvalidInput };
        Err(Error::new(kind, problem))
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

    /// Reads the clock, for one record or several.
    ///
    /// The logger is locked until the moment is dropped, which keeps the records of all threads in
    /// time order. Until then this thread must not call the logger or drop one of its guards.
    #[inline(always)]
    pub fn now(&self) -> Moment<'_> {
        let journal = self.lock();
        Moment::new(self, journal, self.clock.now())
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
        self.lock().paused = true;
    }

    /// Ends a pause.
    pub fn resume(&self) {
        self.lock().paused = false;
    }

    /// Says that a receive of this log overtook one more than [`Moment::receive_ahead`] was told.
    pub fn overtook_another(&self, receipt: Receipt) {
        self.lock().attempt(|file| file.increment(receipt.record_end));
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
    fn lock(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Logger {
    fn drop(&mut self) {
        self.finish().ok();
    }
}
