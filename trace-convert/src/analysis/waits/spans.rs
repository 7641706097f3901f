//! Where a thread may have waited: in its current MPI call, or in the loop of polls that led up to
//! it. Times are seconds on the repaired clocks.

use trace_format::Polling;
use trace_format::mpi::{Form, Function, Operation};

use crate::analysis::locations::Location;

/// Polls that are further apart than this are not one loop.
const LONGEST_GAP: f64 = 0.05;
/// A loop that is mostly outside MPI counts as waiting only if it polls at least this often.
const FEWEST_SPARSE_POLLS: u64 = 8;

/// When a thread did something that another may wait for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    pub location: Location,
    pub time: f64,
}

/// A call in which a thread may have waited, or a polling loop.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub location: Location,
    /// The share of it that the thread spent in MPI.
    pub density: f32,
    pub start: f64,
    pub end: f64,
}

/// The outermost MPI call that a thread is in.
#[derive(Clone, Copy)]
pub struct CurrentCall {
    pub function: Function,
    pub start: f64,
    /// Whether it has sent, received, found or completed anything whose partner is in the trace.
    pub has_partner: bool,
    /// How many of its sends and receives have a partner that is missing or in doubt.
    pub doubted: u32,
    /// What it stands for, if it is a folded run of polls.
    pub polling: Option<Polling>,
}

impl CurrentCall {
    /// Whether it looks for something to complete, and returns at once if there is nothing.
    #[inline]
    pub fn is_poll(&self) -> bool {
        use Operation::*;
        match self.function.operation() {
            Test => true,
            Probe | MatchedProbe | WaitForAccess => self.function.form() == Form::Nonblocking,
            _ => false,
        }
    }

    /// Whether it can wait for another rank.
    #[inline]
    pub fn may_block(&self) -> bool {
        use Operation::*;
        self.function.form() == Form::Blocking
            && !matches!(
                self.function.operation(),
                BufferedSend | Start | Test | Post | OneSided | File | Other
            )
    }

    /// The seconds of it that count as MPI time, if it ends at `end`.
    pub fn seconds(&self, end: f64) -> f64 {
        end - self.start - self.polling.map_or(0.0, |polling| polling.elsewhere)
    }
}

/// Polls that all failed, with no other MPI call between them.
#[derive(Clone, Copy)]
struct PollingLoop {
    start: f64,
    end: f64,
    calls: u64,
    in_mpi: f64,
}

/// One thread's current call and polls.
#[derive(Default)]
pub struct Spans {
    pub current: Option<CurrentCall>,
    /// The loop that leads up to the current call, or that the last call was part of.
    polls: Option<PollingLoop>,
}

impl Spans {
    /// Starts an outermost call.
    #[inline(always)]
    pub fn enter(&mut self, function: Function, start: f64) -> &CurrentCall {
        self.polls = self.polls.filter(|polls| start - polls.end < LONGEST_GAP);
        self.current.insert(CurrentCall {
            function,
            start,
            has_partner: false,
            doubted: 0,
            polling: None,
        })
    }

    /// Ends the outermost call.
    #[inline(always)]
    pub fn leave(&mut self, end: f64) {
        let polls = self.polls.take();
        if let Some(call) = self.current.take().filter(|call| call.is_poll() && !call.has_partner) {
            let polls =
                polls.unwrap_or(PollingLoop { start: call.start, end, calls: 0, in_mpi: 0.0 });
            // A run whose count is not known was long enough to be folded.
            let count = |it: Polling| if it.calls == 0 { FEWEST_SPARSE_POLLS } else { it.calls };
            self.polls = Some(PollingLoop {
                start: polls.start,
                end,
                calls: polls.calls.saturating_add(call.polling.map_or(1, count)),
                in_mpi: polls.in_mpi + call.seconds(end),
            });
        }
    }

    /// Where the thread may have waited for what it completes at `end`: in its current call, and
    /// in a polling loop that led up to it. A single test that succeeds has not waited.
    #[inline(always)]
    pub fn span(&self, location: Location, end: f64) -> Span {
        let nowhere = Span { location, density: 1.0, start: end, end };
        let Some(call) = &self.current else { return nowhere };
        let own = Span { start: if call.may_block() { call.start } else { end }, ..nowhere };
        let Some(polls) = self.polls else { return own };
        let is_dense = 2.0 * polls.in_mpi >= call.start - polls.start;
        if is_dense || call.is_poll() && polls.calls >= FEWEST_SPARSE_POLLS {
            let density = (polls.in_mpi + end - call.start) / (end - polls.start);
            Span { start: polls.start, density: density.min(1.0) as f32, ..nowhere }
        } else {
            own
        }
    }

    /// The seconds in MPI of the polling loop that led up to the current call.
    pub fn seconds_polling(&self) -> f64 {
        self.polls.map_or(0.0, |polls| polls.in_mpi)
    }

    /// The start of the current call, which is when the partner of anything in it may go ahead.
    #[inline(always)]
    pub fn moment(&self, location: Location, now: f64) -> Moment {
        Moment { location, time: self.current.map_or(now, |call| call.start) }
    }
}
