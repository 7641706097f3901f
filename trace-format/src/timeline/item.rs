//! What a timeline is made of.

use std::num::NonZero;

use crate::calls::{Call, State};
use crate::{CategoryId, CounterId, Half, Link, Place, SiteId, Time};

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
    /// One end of an arrow between two states. It comes before its state does.
    Link(LinkEnd),
    /// A stretch in which a rank was not logging. A pause may come in several, which adjoin.
    Pause(Pause),
}

/// A stretch in which a rank was not logging.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pause {
    /// The rank's first thread.
    pub place: Place,
    /// How many states were open on the thread that paused.
    pub depth: u32,
    /// When it started.
    pub start: Time,
    /// When it ended.
    pub end: Time,
}

/// One end of an arrow between two states.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct LinkEnd {
    /// Which end of which arrow.
    pub link: Link,
    /// Where.
    pub place: Place,
    /// When.
    pub time: Time,
    /// The [number](State::number) of its state, unless none was open.
    pub state: Option<NonZero<u64>>,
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
