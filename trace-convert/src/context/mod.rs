//! What every stage is given to work with: threads, a scratch folder and someone to tell.

mod pool;

use std::fs::File;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fmt, panic, thread};

use crate::error::{Error, Result};
pub(crate) use pool::new_thread;
use pool::{Pool, SharedPool};

/// How far a stage of the work has got: see [`Options::progress`](crate::Options::progress).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done. A stage may come more than once.
    pub stage: Stage,
    /// The steps that are done. It equals `total` in the last report of a stage.
    pub done: u64,
    /// All of its steps.
    pub total: u64,
}

/// A stage of the work. It displays as a word or two, such as `checking clocks`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// Opening the files.
    Reading,
    /// Replaying the trace to compare its clocks.
    CheckingClocks,
    /// Solving for the clocks' corrections.
    FittingClocks,
    /// Finding the waits and their causes.
    Analysing,
    /// Going through the selected events in time order.
    Converting,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Reading => "reading",
            Self::CheckingClocks => "checking clocks",
            Self::FittingClocks => "fitting clocks",
            Self::Analysing => "analysing",
            Self::Converting => "converting",
        })
    }
}

pub(crate) type Callback = dyn Fn(Progress) -> ControlFlow<()> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Context {
    /// How many threads may work at once. With 1, none is ever started.
    pub threads: usize,
    pool: SharedPool,
    /// The most parts that a pipeline may have under way.
    most_parts: usize,
    pub temp_dir: PathBuf,
    pub progress: Option<Arc<Callback>>,
}

impl Default for Context {
    fn default() -> Self {
        let threads = pool::affordable(thread::available_parallelism().map_or(1, usize::from));
        Self {
            threads,
            pool: SharedPool::default(),
            most_parts: usize::MAX,
            temp_dir: std::env::temp_dir(),
            progress: None,
        }
    }
}

impl Context {
    /// Allows so many threads, or as many as the limits on memory leave room for.
    pub fn set_threads(&mut self, threads: usize) {
        (self.threads, self.pool) = (pool::affordable(threads), SharedPool::default());
    }

    /// Starts a stage of `total` steps, which ends when the task is dropped.
    pub fn task(&self, stage: Stage, total: u64) -> Result<Task<'_>> {
        let (total, done) = (total.max(1), AtomicU64::new(0));
        let task = Task { context: self, stage, total, done, _pool: self.pool() };
        task.advance(0).map(|()| task)
    }

    /// The same threads and scratch folder, with another callback.
    pub fn with_progress(&self, callback: Arc<Callback>) -> Self {
        Self { progress: Some(callback), ..self.clone() }
    }

    /// An unnamed file in the scratch folder.
    pub fn scratch_file(&self) -> Result<File> {
        tempfile::tempfile_in(&self.temp_dir)
            .map_err(|error| Error::scratch(&self.temp_dir, &error))
    }
}

/// A thread's result. Its panic, if any, goes on in this thread.
pub(crate) fn joined<R>(thread: thread::ScopedJoinHandle<'_, R>) -> R {
    thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
}

/// A stage that is under way. Several threads may advance it.
pub(crate) struct Task<'a> {
    context: &'a Context,
    stage: Stage,
    total: u64,
    done: AtomicU64,
    /// Keeps the threads from one piece of the stage's work to the next.
    _pool: Arc<Pool>,
}

impl Task<'_> {
    /// Reports more steps as done, and fails if the callback cancels the work.
    pub fn advance(&self, steps: u64) -> Result<()> {
        let done = self.done.fetch_add(steps, Ordering::Relaxed) + steps;
        match self.report(done.min(self.total - 1)) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(Error::cancelled()),
        }
    }

    /// A counter for one thread's hot loop.
    pub fn meter(&self) -> Meter<'_> {
        Meter { task: self, unreported: 0 }
    }

    fn report(&self, done: u64) -> ControlFlow<()> {
        let progress = Progress { stage: self.stage, done, total: self.total };
        self.context.progress.as_ref().map_or(ControlFlow::Continue(()), |tell| tell(progress))
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        // There is nothing left of this stage to cancel.
        let _ = self.report(self.total);
    }
}

/// Advances a task in strides, since each report may read the clock or draw.
pub(crate) struct Meter<'a> {
    task: &'a Task<'a>,
    unreported: u64,
}

impl Meter<'_> {
    const STRIDE: u64 = 1 << 16;

    #[inline(always)]
    pub fn advance(&mut self, steps: u64) -> Result<()> {
        self.unreported += steps;
        if self.unreported < Self::STRIDE {
            return Ok(());
        }
        self.task.advance(std::mem::take(&mut self.unreported))
    }
}
