//! The ways to start a log.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::{Logger, Run};
use crate::knowledge::Knowledge;
use crate::{Error, Fact, Result};

/// How to create a [`Logger`], where [`Logger::create`] does not say enough.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(super) host: String,
    pub(super) overwrite: bool,
    pub(super) size_limit: Option<u64>,
    pub(super) keep_free: Option<u64>,
    pub(super) on_failure: Option<Hook<Error>>,
    pub(super) wake: Option<Hook<()>>,
    pub(super) knowledge: Knowledge,
    pub(super) clock_id: Option<u64>,
    pub(super) is_simulated: bool,
    pub(super) is_unmapped: bool,
}

impl Options {
    /// No host name, no overwriting and no limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the rank's host, in up to 20 bytes.
    pub fn host(&mut self, host: impl Into<String>) -> &mut Self {
        self.host = host.into();
        self
    }

    /// Whether to replace a file that exists.
    pub fn overwrite(&mut self, overwrite: bool) -> &mut Self {
        self.overwrite = overwrite;
        self
    }

    /// Has the log packed once it is some megabytes long, to about a tenth of its size. At its limit
    /// it then drops its middle and goes on. MPE's tools read such a log only after a merge.
    ///
    /// `wake` is called when there is work for [`Logger::pack`], which another thread should do. It
    /// must not use the logger. If nobody does the work in time, the thread that logs does.
    pub fn packed(&mut self, wake: impl Fn() + Send + Sync + 'static) -> &mut Self {
        self.wake = Some(Hook(Arc::new(move |()| wake())));
        self
    }

    /// Keeps the file from exceeding `bytes`. A log that is not [packed](Self::packed), as none is
    /// that has under 0.8 MB, stops there as on a full disk.
    pub fn size_limit(&mut self, bytes: u64) -> &mut Self {
        self.size_limit = Some(bytes);
        self
    }

    /// Likewise keeps the log from leaving less than `bytes` free on its file system.
    pub fn keep_free(&mut self, bytes: u64) -> &mut Self {
        self.keep_free = Some(bytes);
        self
    }

    /// Promises that the program logs `fact` throughout.
    pub fn knows(&mut self, fact: Fact) -> &mut Self {
        self.knowledge.declare(fact);
        self
    }

    /// Says that exactly the ranks with this `id` read one clock. By default, Linux is asked.
    pub fn clock_id(&mut self, id: u64) -> &mut Self {
        self.clock_id = Some(id);
        self
    }

    /// Gives the log a clock that stands still, at zero, until [`Logger::at`] sets it.
    pub fn simulated(&mut self) -> &mut Self {
        self.is_simulated = true;
        self
    }

    /// Whether to map the file, which is the default and which some file systems refuse. If not,
    /// a process that is killed loses up to 64 KiB of what it logged since [`Logger::flush`].
    pub fn mapped(&mut self, mapped: bool) -> &mut Self {
        self.is_unmapped = !mapped;
        self
    }

    /// Has `report` called, once, if the log stops early. It must not use the logger.
    pub fn on_failure(&mut self, report: impl Fn(&Error) + Send + Sync + 'static) -> &mut Self {
        self.on_failure = Some(Hook(Arc::new(report)));
        self
    }

    /// Starts the log of one rank of `run`.
    ///
    /// # Errors
    ///
    /// If the file exists or cannot be made, or the run has no such rank or exceeds the
    /// [`limits`](crate::limits).
    pub fn create(&self, path: impl AsRef<Path>, run: Run, rank: u32) -> Result<Logger> {
        let path = path.as_ref();
        Logger::new(path, run, rank, self).map_err(|error| error.in_file(path))
    }
}

/// A function that the program has given.
pub(super) struct Hook<T>(pub Arc<dyn Fn(&T) + Send + Sync>);

impl<T> Clone for Hook<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> fmt::Debug for Hook<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Hook").finish_non_exhaustive()
    }
}
