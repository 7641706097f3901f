//! Logging what a sampler has seen of the program's threads.
//!
//! None of this is progress of the program, and it leaves the program's own records as they would
//! have been: a run of polls goes on, and the notes of a waiting call are still taken back.

use std::num::NonZero;

use super::journal::Journal;
use super::{Header, Logger, Thread};
use crate::clog2::note::{Note, Part};
use crate::clog2::packed::records_of;
use crate::clog2::samples::{Samples, define_process};
use crate::{ByteOrder, Frame, Helper, Process, ThreadState, Time, Usage};

/// A stack, from [`Logger::describe_stack`]. It means nothing to another log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stack(NonZero<u32>);

/// The thread that was sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// One that logs.
    Thread(Thread),
    /// One that does not. The caller numbers those.
    Helper(Helper),
}

impl Subject {
    /// The thread that its records stand on, and its number as a helper.
    fn split(self) -> (i32, Option<Helper>) {
        match self {
            Self::Thread(Thread(thread)) => (thread, None),
            Self::Helper(helper) => (0, Some(helper)),
        }
    }
}

/// One look at a thread, for [`Logger::samples`].
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// When it was taken. That may be up to 16 s before the log's latest record.
    pub time: Time,
    /// Where the thread was.
    pub stack: Option<Stack>,
    /// What it did there.
    pub state: ThreadState,
    /// The seconds of its time that this stands for, up to 2.
    pub seconds: f32,
}

impl Logger {
    /// Describes the stack that has `frame` on top of `caller`. Describe each stack once.
    ///
    /// An address is taken for a return address, so give that of a running instruction plus one.
    pub fn describe_stack(&self, caller: Option<Stack>, frame: &Frame) -> Stack {
        let number = self.lock().sites.add_stack(caller.map_or(0, |it| it.0.get()), frame);
        Stack(NonZero::new(number).unwrap_or(NonZero::<u32>::MAX))
    }

    /// Describes the rank's process. The last description holds for the whole log.
    pub fn describe_process(&self, process: &Process) {
        let (journal, definition) = (&mut *self.lock(), define_process(process));
        self.interject(journal, journal.latest, |journal, header| {
            Note::pieces(Part::Process, &definition)
                .for_each(|piece| _ = journal.append_note(header, piece));
        });
    }

    /// Logs samples of one thread, unless the log is paused.
    ///
    /// A run of polls ends if a sample is later than its last call. So hold samples back for 50 ms.
    pub fn samples(&self, subject: Subject, samples: &[Sample]) {
        let (journal, (thread, helper)) = (&mut *self.lock(), subject.split());
        let latest = samples.iter().map(|sample| sample.time).reduce(Time::max);
        let Some(latest) = latest.filter(|_| !journal.paused) else { return };
        self.interject(journal, latest, |journal, header| {
            for (part, bytes) in journal.sites.take_stacks(Part::Stacks) {
                Note::pieces(part, &bytes).for_each(|piece| _ = journal.append_note(header, piece));
            }
            for chunk in samples.chunks(Samples::CAPACITY) {
                let mut note = Samples::new(helper);
                for &Sample { time, stack, state, seconds } in chunk {
                    note.push(stack.map_or(0, |it| it.0.get()), state, header.time - time, seconds);
                }
                journal.append_note(Header { thread, ..header }, Note::Samples(note));
            }
        });
    }

    /// Likewise logs what one thread has used in an interval that ends at `time`.
    pub fn usage(&self, subject: Subject, time: Time, usage: Usage) {
        let (journal, (thread, helper)) = (&mut *self.lock(), subject.split());
        if !journal.paused {
            self.interject(journal, time, |journal, header| {
                let note = Note::Usage(Usage { helper, ..usage });
                journal.append_note(Header { thread, ..header }, note);
            });
        }
    }

    /// The thread that has this id in the kernel, if it has logged anything.
    pub fn thread_with_id(&self, id: u32) -> Option<Thread> {
        self.lock().thread_ids.get(&id).copied().map(Thread)
    }

    /// The time at which `CLOCK_MONOTONIC_RAW` showed so many nanoseconds.
    pub fn time_at(&self, nanoseconds: i64) -> Time {
        self.clock.time_at(nanoseconds)
    }

    /// Whether the log ends with what a thread waits or polls for. Anything more that is logged
    /// moves those records, which a process that reads the log just then may find torn.
    pub fn ends_in_wait(&self) -> bool {
        let journal = self.lock();
        journal.waiting.is_some() || !journal.polls.runs.is_empty()
    }

    /// Lets `write` add records at `time`, or as soon after as the order of the log allows. They go
    /// before those at the end of the log that will be rewritten or taken back.
    fn interject(
        &self,
        journal: &mut Journal,
        time: Time,
        write: impl FnOnce(&mut Journal, Header),
    ) {
        if journal.polls.runs.first().is_some_and(|run| run.end.time < time) {
            journal.end_polling();
        }
        let awaited = journal.take_back_awaited();
        journal.take_back_ends(time);
        let time = journal.latest;
        write(journal, self.world().header(time, 0));
        if !journal.polls.runs.is_empty() {
            journal.write_ends();
        }
        for record in records_of(&awaited, ByteOrder::NATIVE) {
            let crate::clog2::Record { comm, rank, thread, .. } = record.decode();
            let header = Header { comm, rank, thread, ..self.world().header(time, 0) };
            Note::of(record).into_iter().for_each(|it| journal.append_while_waiting(header, it));
        }
    }
}

impl Journal {
    /// Removes the notes on what a thread waits for, if the log ends with them, and returns them.
    fn take_back_awaited(&mut self) -> Vec<u8> {
        let Some((notes, file)) = self.waiting.take().map(|it| it.1).zip(self.file()) else {
            return Vec::new();
        };
        let length = (notes.end - notes.start) as usize;
        let bytes = file.latest(notes.start).filter(|it| it.len() == length).map(|it| it.to_vec());
        file.take_back(notes);
        bytes.unwrap_or_default()
    }
}
