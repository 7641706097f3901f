//! The part of a logger that its threads take turns at.

use std::ops::Range;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use spin::mutex::{SpinMutex, SpinMutexGuard};
use spin::relax::Yield;

use super::description::Catalog;
use super::file::LogFile;
use super::options::Hook;
use super::pause::Pause;
use super::polls::Polls;
use super::queries::Queries;
use super::request::Numbers;
use super::{Header, Options, field, system};
use crate::clog2::note::Note;
use crate::clog2::padding::Padding;
use crate::clog2::sites::SiteEncoder;
use crate::clog2::{Record, TableEntry};
use crate::{Datatype, Ending, Error, ErrorKind, Result, Signature, Time, limits};

/// A mutex that yields while it waits. One that sleeps must look for sleepers when it is released,
/// which waits for the record to reach the cache and makes each a fifth dearer.
pub(super) type Lock = SpinMutex<Journal, Yield>;
pub(super) type Locked<'a> = SpinMutexGuard<'a, Journal, Yield>;

#[derive(Debug)]
pub(super) struct Journal {
    path: PathBuf,
    /// Gone once the log has finished or failed.
    file: Option<LogFile>,
    failure: Option<Error>,
    on_failure: Option<Hook<Error>>,
    /// The number of each thread, by its key, and the entry last used.
    threads: HashMap<usize, i32>,
    last_thread: (usize, i32),
    /// The same numbers, by the ids that the kernel has for the threads.
    pub thread_ids: HashMap<u32, i32>,
    pub table: Vec<TableEntry>,
    pub catalog: Catalog,
    pub sites: SiteEncoder,
    pub requests: Numbers,
    pub polls: Polls,
    pub queries: Queries,
    /// The datatypes that the current block has given, by direction and class of tag. Each block
    /// gives its own, since any may be the first after a dropped stretch.
    pub datatypes: Box<[[Option<Signature>; Datatype::CLASSES]; 2]>,
    pub paused: bool,
    pub pause: Pause,
    /// The time of the latest record that will not be rewritten.
    pub latest: Time,
    /// When any thread last did anything but poll in vain.
    pub progressed: Time,
    /// A thread that is about to block, and the offsets of the notes on what it waits for.
    pub waiting: Option<(i32, Range<u64>)>,
    /// The header of the note on how the log ends, and the offset of that note's end.
    status: Option<(Header, u64)>,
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
            thread_ids: HashMap::default(),
            table: Vec::new(),
            catalog: Catalog::default(),
            sites: SiteEncoder::default(),
            requests: Numbers::default(),
            polls: Polls::default(),
            queries: Queries::default(),
            datatypes: Box::new([[None; Datatype::CLASSES]; 2]),
            paused: false,
            pause: Pause::default(),
            latest: Time::from_seconds(-limits::SECONDS),
            progressed: Time::default(),
            waiting: None,
            status: None,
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
        self.thread_ids.extend(system::thread_id().map(|id| (id, field(count - 1))));
        self.attempt(|file| file.set_thread_count(count));
        field(count - 1)
    }

    /// Adds a record, and returns the offset of its end. It is inlined all the way, with no
    /// closure, so that each caller encodes only its own type of record.
    #[inline(always)]
    pub fn append(&mut self, record: &Record<'_>, padding: Padding) -> Option<u64> {
        self.make_room(record.body.record_length(), record.time)?;
        Some(self.file.as_mut()?.append(record, padding))
    }

    /// Goes on to the next block, unless `length` bytes fit in this one.
    #[inline(always)]
    pub fn make_room(&mut self, length: usize, time: Time) -> Option<()> {
        if self.file.as_ref()?.has_room(length) { Some(()) } else { self.next_block(time) }
    }

    #[inline(always)]
    pub fn append_note(&mut self, header: Header, note: Note<'_>) -> Option<u64> {
        self.append(&Record { body: note.encode().body(), ..header }, Padding::default())
    }

    /// Adds a note that is of use only while its thread is blocked: see [`Self::settle`].
    #[inline(always)]
    pub fn append_while_waiting(&mut self, header: Header, note: Note<'_>) {
        let Some(end) = self.append_note(header, note) else { return };
        let start = end - note.encode().body().record_length() as u64;
        match &mut self.waiting {
            Some((_, notes)) if notes.end == start => notes.end = end,
            waiting => *waiting = Some((header.thread, start..end)),
        }
    }

    /// Prepares for records of `thread`. If the log ends with what that thread was waiting for, it
    /// has stopped waiting, and those notes are taken back.
    #[inline(always)]
    pub fn settle(&mut self, thread: i32) {
        if let Some((waiter, notes)) = self.waiting.take()
            && waiter == thread
            && let Some(file) = &mut self.file
        {
            file.take_back(notes);
        }
    }

    /// The file, while it is open.
    #[inline]
    pub fn file(&mut self) -> Option<&mut LogFile> {
        self.file.as_mut()
    }

    /// Adds the note on how the log ends, which is rewritten from then on.
    pub fn start_status(&mut self, header: Header) {
        let (ending, alive, progressed) = (Ending::Alive, header.time, header.time);
        let end = self.append_note(header, Note::Status { ending, alive, progressed });
        self.status = end.map(|end| (header, end));
    }

    fn set_status(&mut self, ending: Ending, alive: Time) -> Result<()> {
        let (Some(file), Some((header, end))) = (&mut self.file, self.status) else {
            return Ok(());
        };
        let note = Note::Status { ending, alive, progressed: self.progressed }.encode();
        file.replace_early(end, &Record { body: note.body(), ..header })
    }

    pub fn still_alive(&mut self, time: Time) {
        if let Err(error) = self.set_status(Ending::Alive, time) {
            self.fail(error);
        }
        self.flush();
    }

    pub fn flush(&mut self) {
        self.attempt(LogFile::flush);
    }

    #[cold]
    fn next_block(&mut self, time: Time) -> Option<()> {
        self.datatypes.as_flattened_mut().fill(None);
        if let Some(number) = self.attempt(|file| file.next_block(time))? {
            self.note_of_log(time, Note::Block(number));
        }
        Some(())
    }

    /// Goes on to the next block, unless the records of a usual call fit in this one.
    #[inline(always)]
    pub fn make_room_for_call(&mut self, time: Time) {
        if self.file.as_ref().is_some_and(|file| !file.has_room(file.call_room)) && !self.paused {
            self.next_block(time);
        }
    }

    /// Adds to the value in the padding of the record that ends at `end`.
    pub fn amend(&mut self, end: u64, by: u32) {
        if self.attempt(|file| file.raise_padding(end, by)) == Some(false) {
            self.end_polling();
            self.note_of_log(self.latest, Note::Amend(end, by));
        }
    }

    /// Adds a note that is of no thread.
    #[inline(never)]
    fn note_of_log(&mut self, time: Time, note: Note<'_>) {
        if let Some((header, _)) = self.status {
            self.append_note(Header { time, ..header }, note);
        }
    }

    /// Does something to the file, if it is still open. A failure stops the log.
    pub fn attempt<T>(&mut self, action: impl FnOnce(&mut LogFile) -> Result<T>) -> Option<T> {
        action(self.file.as_mut()?).map_err(|error| self.fail(error)).ok()
    }

    #[cold]
    pub fn fail(&mut self, error: Error) {
        if self.failure.is_some() {
            return;
        }
        let ending = if error.kind() == ErrorKind::Limit { Ending::SizeLimit } else { Ending::Cut };
        self.set_status(ending, self.latest).ok();
        self.file.take().and_then(|mut file| file.flush().ok());
        let error = self.failure.insert(error.in_file(&self.path));
        if let Some(Hook(report)) = &self.on_failure {
            report(error);
        }
    }

    pub fn finish(&mut self, time: Time) -> Result<()> {
        let table = std::mem::take(&mut self.table);
        self.attempt(|file| file.check_room_to_finish(&table));
        let note =
            Note::Status { ending: Ending::Finished, alive: time, progressed: self.progressed }
                .encode();
        let status = self.status.map(|(header, end)| (end, Record { body: note.body(), ..header }));
        if let Some(Err(error)) = self.file.take().map(|file| file.finish(time, &table, status)) {
            self.fail(error);
        }
        self.failure.take().map_or(Ok(()), Err)
    }
}
