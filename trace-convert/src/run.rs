//! Opening a trace and repairing its clocks, once.

use std::fmt;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use trace_format::{Excerpt, OpenOptions, Time, Trace, Warnings};

use crate::clock::{self, Clocks};
use crate::context::{Context, Progress, Stage};
use crate::error::Result;
use crate::rank_index::RankIndex;
use crate::rank_set::RankSet;
use crate::{reruns, symbols};

/// How to open a [`Run`], and what it may use.
#[derive(Clone, Default)]
pub struct Options {
    clock: clock::Mode,
    saved: Option<(clock::Saved, Option<RankSet>)>,
    reading: OpenOptions,
    context: Context,
}

impl Options {
    /// The defaults: clocks are repaired, on all the cores that the process may use.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what is done about the ranks' clocks.
    pub fn clock(&mut self, mode: clock::Mode) -> &mut Self {
        self.clock = mode;
        self
    }

    /// Applies saved clocks in place of a fit. Of CLOG2 files, only those that hold `ranks` are then
    /// read, if any are given. Such a run can be selected and exported, but not analysed.
    pub fn saved_clocks(&mut self, saved: clock::Saved, ranks: Option<RankSet>) -> &mut Self {
        self.saved = Some((saved, ranks));
        self
    }

    /// Sets how many threads may work at once. With 1, the library starts none. It takes fewer
    /// where a limit on memory or on processes calls for that. No result depends on the number.
    pub fn threads(&mut self, threads: usize) -> &mut Self {
        self.context.set_threads(threads);
        self
    }

    /// Sets the folder for unnamed scratch files, which by default is the system's temporary one.
    pub fn temp_dir(&mut self, folder: impl Into<PathBuf>) -> &mut Self {
        self.context.temp_dir = folder.into();
        self.reading.temp_dir(&self.context.temp_dir);
        self
    }

    /// Sets whether files are mapped into memory, as they are by default, or read.
    pub fn mmap(&mut self, mmap: bool) -> &mut Self {
        self.reading.mmap(mmap);
        self
    }

    /// Sets how much of each packed log is read. [`Selection::is_covered`](crate::Selection::is_covered)
    /// tells whether that was enough.
    pub fn excerpt(&mut self, excerpt: Excerpt) -> &mut Self {
        self.reading.excerpt(excerpt);
        self
    }

    /// Promises that no log is being written to, so that none need be copied first.
    pub fn at_rest(&mut self) -> &mut Self {
        self.reading.at_rest();
        self
    }

    /// Has `callback` told of the progress of all work on the run, from any of its threads. If it
    /// breaks, the work ends with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
    pub fn progress(
        &mut self,
        callback: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> &mut Self {
        self.context.progress = Some(Arc::new(callback));
        self
    }

    /// Opens files, and folders of per-rank files, and repairs their clocks.
    ///
    /// # Errors
    ///
    /// As for [`Trace::open`], or if the work is cancelled.
    pub fn open(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Run> {
        self.repair(self.read(paths)?)
    }

    /// The first half of [`Self::open`], for a caller that looks at the trace before repair.
    ///
    /// # Errors
    ///
    /// As for [`Self::open`].
    pub fn read(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Trace> {
        let _task = self.context.task(Stage::Reading, 1)?;
        let paths: Vec<_> = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
        let mut reading = self.reading.clone();
        reading.threads(self.context.threads);
        match &self.saved {
            Some((saved, ranks)) => saved.open(&paths, ranks.as_ref(), &reading),
            None => Ok(reading.open(&paths[..])?),
        }
    }

    /// Repairs the clocks of a trace that is already open, such as one from bytes in memory,
    /// and finds the functions and lines of its call sites.
    ///
    /// # Errors
    ///
    /// If the work is cancelled, or saved clocks are those of another run.
    pub fn repair(&self, mut trace: Trace) -> Result<Run> {
        let mut warnings = reruns::warnings(trace.paths());
        warnings.merge(symbols::resolve(&mut trace));
        let (clocks, origin) = match &self.saved {
            Some((saved, _)) => saved.apply(&trace, &self.context)?,
            None => {
                let clocks = Clocks::new(&mut trace, self.clock, &self.context)?;
                let origin = clocks.first_time(&trace, RankIndex::all(&trace));
                (clocks, origin)
            }
        };
        Ok(Run(Arc::new(Repaired { trace, clocks, origin, warnings }), self.context.clone().into()))
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").field("clock", &self.clock).finish_non_exhaustive()
    }
}

/// An open trace with its clocks fitted. Clones share it, and its files must not change meanwhile.
#[derive(Clone)]
pub struct Run(Arc<Repaired>, Arc<Context>);

struct Repaired {
    trace: Trace,
    clocks: Clocks,
    origin: Time,
    /// Those of opening it, besides the trace's own and those of its clocks.
    warnings: Warnings,
}

impl Run {
    /// Opens files, and folders of per-rank files, with the default [`Options`].
    ///
    /// # Errors
    ///
    /// As for [`Trace::open`].
    pub fn open(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        Options::new().open(paths)
    }

    /// Its definitions, and its events on their recorded clocks.
    pub fn trace(&self) -> &Trace {
        &self.0.trace
    }

    /// The repaired time of its first record, from which a [`Cut`](crate::Cut) counts.
    pub fn origin(&self) -> Time {
        self.0.origin
    }

    /// What each rank's clock needed, and how uncertain it remains, which takes some work.
    ///
    /// # Errors
    ///
    /// If the work is cancelled.
    pub fn clock_summary(&self) -> Result<clock::Summary> {
        self.clocks().summary(self.trace(), self.context())
    }

    /// One line, for people, on what the clocks needed.
    pub fn describe_clocks(&self) -> String {
        self.clocks().describe()
    }

    /// Writes its clocks, for [`Options::saved_clocks`] to apply in other processes.
    ///
    /// # Errors
    ///
    /// If the writer fails, or the run was itself opened with saved clocks.
    pub fn save_clocks(&self, mut writer: impl Write) -> Result<()> {
        self.clocks().check_are_own()?;
        clock::save(self.trace(), self.clocks(), self.origin(), self.context(), &mut writer)
    }

    /// The same run with another callback for its [progress](Options::progress), by which one
    /// piece of work can be cancelled while others go on.
    #[must_use]
    pub fn with_progress(
        &self,
        callback: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::clone(&self.0), self.context().with_progress(Arc::new(callback)).into())
    }

    pub(crate) fn warnings(&self) -> &Warnings {
        &self.0.warnings
    }

    pub(crate) fn clocks(&self) -> &Clocks {
        &self.0.clocks
    }

    pub(crate) fn context(&self) -> &Context {
        &self.1
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("paths", &self.trace().paths()).finish_non_exhaustive()
    }
}
