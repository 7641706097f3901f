//! A stretch of a call in which a partner was not ready.

use bytemuck::{Pod, Zeroable};
use trace_format::{CommId, Time};

use super::pattern::Pattern;
use super::spans::{Moment, Span};
use crate::analysis::locations::Location;
use crate::scratch::Keyed;

/// An inferred wait that is shorter than this is more likely a coincidence.
pub const SHORTEST_INFERRED: f64 = 20e-6;

/// A relay must outlast the rest of its call this many times, since any rank might be taken for one.
const CLEAR_RELAY: f64 = 8.0;

/// Times are in seconds on the repaired clocks.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Candidate {
    /// The start of the waiting call, or of the polling loop.
    pub call_start: f64,
    pub start: f64,
    pub end: f64,
    pub waiter: Location,
    /// The thread that was waited for.
    pub peer: Location,
    /// One more than the index of the communicator whose members all meet here, or else 0.
    pub group: u32,
    /// The seconds from `end` to the end of the call.
    pub rest: f32,
    /// The seconds from `end` until the first of the ranks that meet leaves its call, if known.
    pub completion: f32,
    /// The share of the time that the waiter spent in MPI, in 65,535ths. It is less than all only
    /// in a polling loop.
    density: u16,
    pattern: u16,
}

impl Candidate {
    /// The wait in `call` for what `awaited` did, if that came after the call's start. No wait
    /// outlasts its call.
    #[inline]
    pub fn new(pattern: Pattern, call: Span, awaited: Moment) -> Option<Self> {
        let end = awaited.time.min(call.end);
        (end > call.start && call.location != awaited.location).then_some(Self {
            call_start: call.start,
            start: call.start,
            end,
            waiter: call.location,
            peer: awaited.location,
            group: 0,
            rest: (call.end - end) as f32,
            completion: f32::MAX,
            density: (call.density * f32::from(u16::MAX)) as u16,
            pattern: pattern as u16,
        })
    }

    /// Says that all members of `comm` synchronise here, and when the first of them left.
    pub fn in_group(self, comm: CommId, first_exit: f64) -> Self {
        Self { group: comm.index() as u32 + 1, completion: (first_exit - self.end) as f32, ..self }
    }

    /// What is left of an inferred wait after `time`, if the timing bears that out: the call must
    /// end sooner after the partner's arrival than it had waited for it.
    #[inline]
    pub fn inferred_after(self, time: f64) -> Option<Self> {
        let start = self.start.max(time);
        let factor = if self.pattern() == Pattern::LateRelay { CLEAR_RELAY } else { 1.0 };
        (self.end - start > SHORTEST_INFERRED.max(factor * f64::from(self.rest)))
            .then_some(Self { start, ..self })
    }

    pub fn pattern(&self) -> Pattern {
        Pattern::ALL[usize::from(self.pattern)]
    }

    pub fn density(&self) -> f64 {
        f64::from(self.density) / f64::from(u16::MAX)
    }
}

impl Keyed for Candidate {
    #[inline]
    fn key(&self) -> u64 {
        Time::from_seconds(self.call_start).sort_key()
    }
}
