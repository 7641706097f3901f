//! Pauses, in which a log only counts its messages and collective calls.

use super::journal::Journal;
use super::{Communicator, Logger, Moment};
use crate::clog2::counts::{Counts, Line};
use crate::clog2::note::{Note, Skip};

/// What the present pause has left out.
#[derive(Debug, Default)]
pub(super) struct Pause {
    counts: Counts,
    /// What the latest call has added to those, which is taken back if MPI refuses it, and its thread.
    latest: Vec<(Line, Skip)>,
    thread: i32,
}

impl Logger {
    /// Drops states, instants and messages, on all threads, until [`Self::resume`].
    ///
    /// Messages and collective calls are still counted, so those after the pause pair as they should.
    pub fn pause(&self) {
        let mut now = self.now();
        if !std::mem::replace(&mut now.journal.paused, true) {
            let time = now.header(self.world()).time;
            now.journal.write_queries(time);
            now.note_on(self.world(), Note::Pause);
        }
    }

    /// Ends a pause.
    pub fn resume(&self) {
        let mut now = self.now();
        if std::mem::replace(&mut now.journal.paused, false) {
            now.write_skips();
            now.note_on(self.world(), Note::Resume);
        }
    }
}

impl Moment<'_> {
    /// Counts what is not logged on the moment's communicator.
    #[inline(never)]
    pub(super) fn skip(&mut self, skip: Skip) {
        let (thread, on) = (self.thread().0, self.communicator.local());
        let pause = &mut self.journal.pause;
        pause.counts.add((on.id, on.rank), skip);
        // A call has at most a send and a receive, unless it starts or completes requests.
        if thread == pause.thread && pause.latest.len() < 2 {
            pause.latest.push(((on.id, on.rank), skip));
        }
    }

    /// Notes the start of a call that is not logged.
    #[inline(never)]
    pub(super) fn skip_start(&mut self, collective: Option<i32>) {
        self.journal.pause.thread = self.thread().0;
        self.journal.pause.latest.clear();
        collective.into_iter().for_each(|event| self.skip(Skip::Calls(event, 1)));
    }

    pub(super) fn write_skips(&mut self) {
        let Pause { counts, .. } = std::mem::take(&mut self.journal.pause);
        for ((id, rank), skip) in counts.since(&Counts::default()) {
            self.note_on(Communicator::intra(id, rank), Note::Skip(skip));
        }
    }
}

impl Journal {
    /// Takes back what the latest call of `thread` has skipped.
    pub(super) fn unskip(&mut self, thread: i32) {
        let Pause { counts, latest, thread: owner } = &mut self.pause;
        latest
            .drain(..)
            .filter(|_| thread == *owner)
            .for_each(|(line, skip)| counts.take_back(line, skip));
    }
}
