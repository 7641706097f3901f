//! The ways to start a log.

use std::path::Path;

use super::{Logger, Run};
use crate::{Error, Result};

/// How to create a [`Logger`], where [`Logger::create`] does not say enough.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(super) host: String,
    pub(super) overwrite: bool,
    pub(super) size_limit: Option<u64>,
    pub(super) on_failure: Option<fn(&Error)>,
}

impl Options {
    /// No host name, no overwriting and no limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the rank's host, in up to 20 bytes.
    pub fn host(self, host: impl Into<String>) -> Self {
        Self { host: host.into(), ..self }
    }

    /// Whether to replace a file that exists.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Stops the log, as a full disk would, before its file exceeds `bytes`.
    pub fn size_limit(self, bytes: u64) -> Self {
        Self { size_limit: Some(bytes), ..self }
    }

    /// Has `report` called, once, if the log stops early. It must not use the logger.
    pub fn on_failure(self, report: fn(&Error)) -> Self {
        Self { on_failure: Some(report), ..self }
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
