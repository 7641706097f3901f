//! The part of a logger that its threads take turns at.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::description::Catalog;
use super::file::LogFile;
use super::options::FailureHook;
use super::{Options, field};
use crate::clog2::{Record, TableEntry};
use crate::{Error, Result, Time, limits};

#[derive(Debug)]
pub(super) struct Journal {
    path: PathBuf,
    /// Gone once the log has finished or failed.
    file: Option<LogFile>,
    failure: Option<Error>,
    on_failure: Option<FailureHook>,
    /// The number of each thread, by its key, and the entry last used.
    threads: HashMap<usize, i32>,
    last_thread: (usize, i32),
    pub table: Vec<TableEntry>,
    pub catalog: Catalog,
    pub paused: bool,
}

impl Journal {
    pub fn create(path: &Path, ranks: u32, options: &Options) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            file: Some(LogFile::create(path, ranks, options)?),
            failure: None,
            on_failure: options.on_failure.clone(),
            threads: HashMap::default(),
            last_thread: (0, 0),
            table: Vec::new(),
            catalog: Catalog::default(),
            paused: false,
        })
    }

    /// The calling thread's number. One that has ended may pass its number on to a new one.
    #[inline]
    pub fn thread(&mut self) -> i32 {
        thread_local!(static ANCHOR: u8 = const { 0 });
        let key = ANCHOR.with(|anchor| std::ptr::from_ref(anchor).addr());
        if key != self.last_thread.0 {
            self.last_thread = (key, self.number_thread(key));
        }
        self.last_thread.1
    }

    #[inline(never)]
    fn number_thread(&mut self, key: usize) -> i32 {
        if let Some(&number) = self.threads.get(&key) {
            return number;
        }
        let count = limits::THREADS.min(self.threads.len() as u32 + 1);
        self.threads.insert(key, field(count - 1));
        self.attempt(|file| file.set_thread_count(count));
        field(count - 1)
    }

    /// Adds a record, and returns the offset of its end. It is inlined all the way, with no
    /// closure, so that each caller encodes only its own type of record.
    #[inline(always)]
    pub fn append(&mut self, record: &Record<'_>) -> Option<u64> {
        if !self.file.as_ref()?.has_room(record.body.record_length()) {
            self.next_block(record.time)?;
        }
        Some(self.file.as_mut()?.append(record))
    }

    #[cold]
    fn next_block(&mut self, time: Time) -> Option<()> {
        self.attempt(|file| file.next_block(time))
    }

    /// Does something to the file, if it is still open. A failure stops the log.
    pub fn attempt<T>(&mut self, action: impl FnOnce(&mut LogFile) -> Result<T>) -> Option<T> {
        action(self.file.as_mut()?).map_err(|error| self.fail(error)).ok()
    }

    #[cold]
    fn fail(&mut self, error: Error) {
        self.file = None;
        let error = self.failure.insert(error.in_file(&self.path));
        if let Some(FailureHook(report)) = &self.on_failure {
            report(error);
        }
    }

    pub fn finish(&mut self, time: Time) -> Result<()> {
        if let Some(Err(error)) = self.file.take().map(|file| file.finish(time, &self.table)) {
            self.fail(error);
        }
        self.failure.take().map_or(Ok(()), Err)
    }
}
