//! Folding a run of failed tests and probes into one state.
//!
//! The run's start and what it polls for are logged once. Its count and its end are the last records
//! of the log, and each further call rewrites them, so that a process that is killed has them too.

use foldhash::HashSet;

use super::journal::Journal;
use super::polls::{Object, Polls, Run};
use super::request::in_batches;
use super::{CallSite, Communicator, Header, Logger, Request, State, pattern};
use crate::clog2::note::{Note, Step};
use crate::clog2::padding::Padding;
use crate::clog2::{Body, Record};
use crate::{Polling, Time};

/// The most seconds between two calls of a loop that does nothing but poll.
const TIGHT_GAP: f64 = 20e-6;

/// The most seconds between two calls of one run.
const LONGEST_GAP: f64 = 0.05;

/// The most threads whose runs are open at once.
const THREADS: usize = 64;

/// The bytes of a run's count and end: a note and a bare event.
const END_LENGTH: usize = 72 + 32;

/// A test or a probe that has just failed, and of which nothing has been logged.
#[derive(Clone, Copy, Debug)]
pub struct Poll {
    /// The call. A run takes the state and the site of its first call.
    pub state: State,
    /// Where it was made.
    pub site: Option<CallSite>,
    /// What [`Logger::time`] gave before the call.
    pub start: Time,
}

impl Logger {
    /// Logs a test that has completed none of `requests`.
    ///
    /// Failed tests and probes that follow each other on a thread become one state, until anything
    /// else is logged or 50 ms pass between two. Log a call that succeeds with [`Self::since`].
    pub fn failed_test(&self, poll: Poll, requests: impl IntoIterator<Item = Request>) {
        let numbers = requests.into_iter().map(|request| request.0);
        self.failed(poll, self.world(), numbers.map(Object::Request));
    }

    /// Likewise logs a probe that has found no message, where none is a wildcard.
    pub fn failed_probe(&self, poll: Poll, on: Communicator, from: Option<u32>, tag: Option<i32>) {
        self.failed(poll, on, [Object::Message(on.id, pattern(from, tag))]);
    }

    fn failed(&self, poll: Poll, on: Communicator, objects: impl IntoIterator<Item = Object>) {
        let journal = &mut *self.lock();
        if journal.paused {
            return;
        }
        let (now, thread) = (self.time(), journal.thread());
        journal.settle(thread);
        let resumed = journal.resume_run(thread, poll.start);
        let is_first = resumed.is_none();
        let mut run = resumed.unwrap_or_else(|| Run {
            end: Header { body: Body::Event(poll.state.end), ..on.header(now, thread) },
            count_comm: on.local().id,
            polling: Polling { calls: 0, elsewhere: 0.0 },
            objects: HashSet::default(),
        });
        run.end.time = now;
        run.polling.calls += 1;
        let mut new_objects = std::mem::take(&mut journal.polls.new_objects);
        new_objects.extend(objects.into_iter().filter(|&object| run.objects.insert(object)));
        if is_first || !new_objects.is_empty() {
            journal.take_back_ends(poll.start);
            let header = |on: Communicator, time| on.header(time, thread);
            let time = journal.latest;
            if is_first {
                let site = Padding::of(poll.site.map_or(0, |site| site.0.get()));
                let body = Body::Event(poll.state.start);
                journal.append(&Record { body, ..header(on, time) }, site);
            }
            let requests = new_objects.iter().filter_map(|&object| match object {
                Object::Request(number) => Some(number),
                Object::Message(..) => None,
            });
            in_batches(requests, |batch| {
                journal.append_note(header(on, time), Note::Requests(Step::Await, batch));
            });
            if let [Object::Message(_, pattern)] = new_objects[..] {
                journal.append_note(header(on.local(), time), Note::Expect(pattern));
            }
            new_objects.clear();
        }
        journal.polls.new_objects = new_objects;
        journal.polls.runs.push(run);
        journal.write_ends();
    }
}

impl Journal {
    /// Leaves all runs as they are for good, because other records are about to follow.
    #[inline(always)]
    pub(super) fn end_polling(&mut self) {
        if !self.polls.runs.is_empty() {
            self.end_runs();
        }
    }

    #[cold]
    fn end_runs(&mut self) {
        self.latest = self.polls.runs.drain(..).fold(self.latest, |_, run| run.end.time);
        self.polls.records = 0..0;
    }

    /// Takes out the run of `thread` that a call from `start` continues. If it is too long ago
    /// that any run was last continued, all of them end.
    fn resume_run(&mut self, thread: i32, start: Time) -> Option<Run> {
        let runs = &mut self.polls.runs;
        if runs.len() > THREADS || start - runs.first()?.end.time > LONGEST_GAP {
            self.end_runs();
            return None;
        }
        let mut run = runs.remove(runs.iter().position(|run| run.end.thread == thread)?);
        if start - run.end.time > TIGHT_GAP {
            run.polling.elsewhere += start - run.end.time;
        }
        Some(run)
    }

    /// Makes room for records at `time` before the ends of the runs, which then last until then.
    pub(super) fn take_back_ends(&mut self, time: Time) {
        let records = std::mem::take(&mut self.polls.records);
        if let Some(file) = self.file() {
            file.take_back(records);
        }
        self.latest = self.latest.max(time);
        for run in self.polls.runs.iter_mut().filter(|run| run.end.time < self.latest) {
            run.polling.elsewhere += self.latest - run.end.time;
            run.end.time = self.latest;
        }
    }

    /// Writes the count and the end of each run, over the earlier ones if those are still there.
    pub(super) fn write_ends(&mut self) {
        let Polls { runs, mut records, new_objects } = std::mem::take(&mut self.polls);
        let length = runs.len() * END_LENGTH;
        if records.is_empty() {
            // They go in one block, since only the last block can be taken back.
            self.make_room(length, self.latest);
            for run in &runs {
                self.append_note(run.count_header(), Note::Polling(run.polling));
                let end = self.append(&run.end, Padding::default()).unwrap_or(0);
                records = end.saturating_sub(length as u64)..end;
            }
        } else {
            // Going backwards keeps the times in order at every step.
            for (run, end) in runs.iter().rev().zip((0..=records.end).rev().step_by(END_LENGTH)) {
                let count = Note::Polling(run.polling).encode();
                self.attempt(|file| {
                    file.replace(end, &run.end)?;
                    let record = Record { body: count.body(), ..run.count_header() };
                    file.replace(end - run.end.body.record_length() as u64, &record)
                });
            }
        }
        self.polls = Polls { runs, records, new_objects };
    }
}
