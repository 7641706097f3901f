//! A state while it is open, and once it has ended.

use std::num::NonZero;

use crate::mpi::Function;
use crate::{CategoryId, Collective, Mark, Place, Polling, SiteId, Time};

/// A state that has started and not ended, with the `T` that the caller keeps for it.
// With the mark next to a field that starts as `None`, the compiler copies both at once, and stalls.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Open<'a, T = ()> {
    /// Its category, its site and the cargo of its start.
    pub mark: Mark<'a>,
    /// When it started.
    pub start: Time,
    /// Where it started.
    pub place: Place,
    /// Its [number](State::number).
    pub number: NonZero<u64>,
    /// Its root and size, if it is a collective call and they have come.
    pub collective: Option<Collective>,
    /// How many calls it stands for, if it is a run of failed tests or probes and that has come.
    pub polling: Option<Polling>,
    pub(super) self_time: f64,
    /// What the caller keeps. It starts as the default, and comes back with the end of the state.
    pub data: T,
    /// The MPI function that it is a call of, if any.
    pub function: Option<Function>,
    pub(super) is_deep: bool,
}

impl<T> Open<'_, T> {
    /// What a message or an inner state keeps of it.
    #[inline]
    pub fn as_call(&self) -> Call {
        let Mark { category, site, .. } = self.mark;
        Call { category, start: self.start, site, number: self.number }
    }
}

/// An interval on one thread.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct State<'a> {
    /// Its kind.
    pub category: CategoryId,
    /// Where it started.
    pub place: Place,
    /// When it started.
    pub start: Time,
    /// When it ended. If the rank's clock stepped back, this can be before the start.
    pub end: Time,
    /// The cargo of its end, or else of its start.
    pub cargo: &'a [u8],
    /// Whether it has an end. If not, `end` is the time of its rank's last record.
    pub finished: bool,
    /// How many states that started before it were still open on its thread when it ended.
    pub depth: u32,
    /// When the innermost of those started.
    pub parent_start: Option<Time>,
    /// Whether it ended while a state that started later was open, so that the two do not nest.
    pub overlaps: bool,
    /// The seconds for which it was the latest open state of its thread.
    pub self_time: f64,
    /// The outermost MPI call that it lies in, not counting itself.
    pub call: Option<Call>,
    /// Its root and size, if it is a collective call and the trace has them.
    pub collective: Option<Collective>,
    /// How many calls it stands for, if it is a run of failed tests or probes.
    pub polling: Option<Polling>,
    /// Where in the program it started.
    pub site: Option<SiteId>,
    /// Its number among the states of its rank, from 1, in the order in which they started.
    pub number: NonZero<u64>,
}

impl State<'_> {
    /// The seconds from its start to its end.
    pub fn duration(&self) -> f64 {
        self.end - self.start
    }
}

/// An MPI call that was under way.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Call {
    /// Which function.
    pub category: CategoryId,
    /// When it was entered.
    pub start: Time,
    /// Where in the program it was made.
    pub site: Option<SiteId>,
    /// The [number](State::number) of its state.
    pub number: NonZero<u64>,
}
