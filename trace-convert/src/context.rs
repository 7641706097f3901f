//! What every stage is given to work with: threads, a scratch folder and someone to tell.

use std::fs::File;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, panic, thread};

use crate::error::{Error, Result};
use crate::sorting::sort_by_key;

/// More threads than this gain little, and their stacks count against a login node's limits.
const MOST_THREADS: usize = 4;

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
    pub temp_dir: PathBuf,
    pub progress: Option<Arc<Callback>>,
}

impl Default for Context {
    fn default() -> Self {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        Self { threads, temp_dir: std::env::temp_dir(), progress: None }
    }
}

impl Context {
    /// Starts a stage of `total` steps, which ends when the task is dropped.
    pub fn task(&self, stage: Stage, total: u64) -> Result<Task<'_>> {
        let task = Task { context: self, stage, total: total.max(1), done: AtomicU64::new(0) };
        task.advance(0).map(|()| task)
    }

    /// An unnamed file in the scratch folder.
    pub fn scratch_file(&self) -> Result<File> {
        tempfile::tempfile_in(&self.temp_dir)
            .map_err(|error| Error::scratch(&self.temp_dir, &error))
    }

    /// The results of two jobs, the first of which runs on another thread if there may be one.
    pub fn join<A: Send, B>(
        &self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B,
    ) -> (A, B) {
        if self.threads == 1 {
            return (first(), second());
        }
        thread::scope(|scope| {
            let (first, second) = (scope.spawn(first), second());
            (joined(first), second)
        })
    }

    /// The results of `work` on each of `jobs`, in their order. The threads share the jobs out.
    pub fn map<J: Send, R: Send>(
        &self,
        jobs: impl ExactSizeIterator<Item = J> + Send,
        work: impl Fn(J) -> R + Sync,
    ) -> Vec<R> {
        let helpers = self.threads.min(jobs.len()).saturating_sub(1);
        let jobs = Mutex::new(jobs.enumerate());
        let next_job = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
        let take_share = || -> Vec<_> {
            std::iter::from_fn(next_job).map(|(number, job)| (number, work(job))).collect()
        };
        let mut results = thread::scope(|scope| {
            let helpers: Vec<_> = (0..helpers).map(|_| scope.spawn(take_share)).collect();
            let mut results = take_share();
            results.extend(helpers.into_iter().flat_map(joined));
            results
        });
        sort_by_key(&mut results, |&(number, _)| number);
        results.into_iter().map(|(_, result)| result).collect()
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
