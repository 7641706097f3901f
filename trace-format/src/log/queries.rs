//! Counting the calls that only ask, such as `MPI_Comm_rank`, which a program may make by the million.

use foldhash::HashMap;

use super::journal::Journal;
use super::{Communicator, Header, Logger, Moment, Poll, Thread};
use crate::clog2::note::Note;
use crate::{Measure, Sums, Time};

/// Their sums are logged this often, in seconds, and once none has been made for `QUIET`.
const PERIOD: f64 = 1.0;
const QUIET: f64 = 0.05;

/// A thread, a start event and the number of a call site.
type Key = (i32, i32, u32);

#[derive(Debug, Default)]
pub(super) struct Queries {
    /// Of the calls since the sums were last logged.
    sums: HashMap<Key, Sums>,
    /// The keys that have any such call.
    pending: Vec<Key>,
    /// The times of the first of those calls, and the header that the last would have had.
    first: Time,
    last: Option<Header>,
}

impl Logger {
    /// Logs a call that has just returned, and that only asks what the rank knows. It is no progress.
    ///
    /// Only a thread's first such call from each site is a state. The others are summed, and the
    /// sums are logged once a second, and by [`Self::still_alive`] and [`Self::finish`].
    #[inline]
    pub fn query(&self, Poll { state, site, start }: Poll, on: Communicator) {
        let mut journal = self.lock();
        if journal.paused {
            return;
        }
        let (now, thread) = (self.time(), journal.thread());
        let key = (thread, state.start, site.map_or(0, |site| site.0.get()));
        let queries = &mut journal.queries;
        let Some(sums) = queries.sums.get_mut(&key) else {
            queries.sums.insert(key, Sums::default());
            journal.end_polling();
            let start = start.max(journal.latest);
            let mut moment = Moment::aside(self, journal, start, Thread(thread));
            moment.on(on).called_from(site).enter(state, &[]).advance(now).leave(state, &[]);
            return;
        };
        if queries.pending.is_empty() {
            queries.first = now;
        }
        queries.pending.extend((sums.count == 0).then_some(key));
        sums.add(Sums::of(1, now - start));
        queries.last = Some(self.world().header(now, thread));
        if now - queries.first > PERIOD {
            journal.write_queries(now);
        }
    }
}

impl Journal {
    /// Logs the sums if the calls have stopped, as they have in a rank that hangs.
    pub(super) fn write_quiet_queries(&mut self, now: Time) {
        if self.queries.last.is_some_and(|last| now - last.time > QUIET) {
            self.write_queries(now);
        }
    }

    #[cold]
    pub(super) fn write_queries(&mut self, time: Time) {
        let Some(header) = self.queries.last.take() else { return };
        self.end_polling();
        self.latest = self.latest.max(time);
        for key @ (thread, event, site) in std::mem::take(&mut self.queries.pending) {
            let sums = self.queries.sums.get_mut(&key).map(std::mem::take).unwrap_or_default();
            let header = Header { time: self.latest, thread, ..header };
            self.append_note(header, Note::Summary(Measure::Call, event, site, &sums.encode()));
        }
    }
}
