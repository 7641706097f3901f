//! What a timeline is made of.

use std::num::NonZero;

use crate::{CategoryId, Collective, CounterId, Half, Place, Polling, SiteId, Time};

/// One thing to draw.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Item<'a> {
    /// An interval on one thread.
    State(State<'a>),
    /// A point on one thread.
    Instant(Instant<'a>),
    /// A send and its receive.
    Message(Message),
    /// A send or a receive whose other half is not in the trace.
    Unmatched(Endpoint),
    /// A value of a counter.
    Sample(Sample),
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

/// A point on one thread.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Instant<'a> {
    /// Its kind.
    pub category: CategoryId,
    /// Where.
    pub place: Place,
    /// When.
    pub time: Time,
    /// Its values.
    pub cargo: &'a [u8],
    /// Where in the program it was logged.
    pub site: Option<SiteId>,
}

/// A value of a counter.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sample {
    /// What was measured.
    pub counter: CounterId,
    /// Where. That of a whole process or host is placed on the rank's first thread.
    pub place: Place,
    /// When.
    pub time: Time,
    /// The value, in the counter's unit.
    pub value: f64,
}

/// A send and its receive. Its tag and size are those of the send.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Message {
    /// Where and when it left.
    pub send: Endpoint,
    /// Where and when it arrived.
    pub receive: Endpoint,
}

impl Message {
    /// Whether the clocks say that it arrived before it left.
    pub fn is_backward(&self) -> bool {
        self.receive.time < self.send.time
    }
}

/// One end of a message.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Endpoint {
    /// When.
    pub time: Time,
    /// Where.
    pub place: Place,
    /// What that rank logged.
    pub half: Half,
    /// The outermost MPI call that the thread was in.
    pub call: Option<Call>,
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
