//! Events: what happened on a rank, in terms that no format owns.

use std::fmt;

use crate::{CategoryId, CommId, Reading, SiteId, Time, clog2};

/// One thing that happened at one time on one thread.
///
/// SLOG2 and RLOG store whole states and whole messages. Each becomes two events, so that every
/// rank's clock can be treated alone, and the two share a [`Pairing::Known`] number, so that
/// pairing them again changes nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Event<'a> {
    /// When, with the file's own clock shifts applied.
    pub time: Time,
    /// Where.
    pub place: Place,
    /// What.
    pub kind: EventKind<'a>,
}

/// The thread on which an event happened, and the communicator that it concerns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Place {
    /// The world rank.
    pub rank: u32,
    /// The thread of that rank, from 0.
    pub thread: u32,
    /// The communicator; the world where the format has none.
    pub comm: CommId,
    /// The rank in that communicator.
    pub comm_rank: u32,
}

impl Place {
    /// A thread of a rank, on the world communicator.
    pub(crate) fn world(rank: u32, thread: u32) -> Self {
        Self { rank, thread, comm: CommId::WORLD, comm_rank: rank }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.thread {
            0 => write!(f, "rank {}", self.rank),
            thread => write!(f, "rank {}, thread {thread}", self.rank),
        }
    }
}

/// What an [`Event`] says.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum EventKind<'a> {
    /// A state starts.
    Enter(Mark<'a>),
    /// A state ends.
    Leave(Mark<'a>),
    /// Something happens that takes no time.
    Instant(Mark<'a>),
    /// A message is sent or received.
    Message(Half),
    /// The details of the collective call that the thread is in.
    Collective(Collective),
    /// What the call that the thread is in does with the request of a non-blocking operation.
    Request(Request),
    /// The call that the thread is in asks for a message: it is a receive or a probe, blocking or
    /// not. A negative peer or tag is a wildcard. A blocking call that returned may lack this event.
    Expect(Half),
    /// The probe that the thread is in has found a message, which a later event receives.
    Found(Half),
    /// Another rank that the call concerns, though no message is logged between the two.
    Partner(Partner),
    /// The state that the thread is in stands for a run of tests or probes that all failed.
    Polling(Polling),
    /// The rank stops logging. What it does until [`Self::Resume`] is not known.
    Pause,
    /// The rank logs again.
    Resume,
    /// Half of a message that the tracer itself sent to compare two clocks. It pairs with other
    /// pings as messages do, is evidence for clock repair, and draws nothing.
    Ping(Half),
    /// A counter is read.
    Counter(Reading),
    /// From here on, the rank's times include this many seconds that the tracer added.
    Shift(f64),
    /// A record that draws nothing, such as a definition.
    Other(Other<'a>),
}

/// The start or end of a state, or an instant.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Mark<'a> {
    /// Its kind.
    pub category: CategoryId,
    /// How an end finds its start.
    pub pairing: Pairing,
    /// Its values, to be read by the category's format. Empty if it has none.
    pub cargo: &'a [u8],
    /// Where in the program it was logged. The end of a state has no site.
    pub site: Option<SiteId>,
}

impl<'a> Mark<'a> {
    /// A mark that pairs by the usual rule.
    #[inline]
    pub(crate) fn new(category: CategoryId, cargo: &'a [u8]) -> Self {
        Self { category, pairing: Pairing::InOrder, cargo, site: None }
    }
}

/// How an event finds its other end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pairing {
    /// An end closes the latest open start of its category on its thread. A receive takes the
    /// oldest waiting send of its [`Channel`](crate::timeline::Channel).
    InOrder,
    /// The receive leaves this many of the oldest sends to receives that were posted before it
    /// and complete after it, or that the tracer did not log.
    Overtakes(u32),
    /// The file says which ends belong together. They share this number, and no others of their
    /// channel or thread do. A receive whose send is not in the trace may have a number that no
    /// send has.
    Known(u32),
}

impl Pairing {
    /// How many sends a receive passes over: none, unless this is [`Self::Overtakes`].
    #[inline]
    pub fn overtakes(self) -> u32 {
        if let Self::Overtakes(count) = self { count } else { 0 }
    }
}

/// Which half of a message an event is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// It leaves.
    Send,
    /// It arrives.
    Receive,
}

/// One rank's side of a message.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Half {
    /// Which side.
    pub direction: Direction,
    /// The other side's world rank, unless it is a wildcard or cannot be told.
    pub peer: Option<u32>,
    /// The other side's communicator, which differs from the event's on an intercommunicator.
    pub peer_comm: CommId,
    /// The other side's rank there, as logged.
    pub peer_comm_rank: i32,
    /// The tag.
    pub tag: i32,
    /// The size that this side logged.
    pub size: Size,
    /// How it finds the other side.
    pub pairing: Pairing,
}

impl Half {
    /// A half on the world communicator. A negative peer is a wildcard.
    pub(crate) fn world(direction: Direction, peer: i32, tag: i32, size: Size) -> Self {
        Self {
            direction,
            peer: u32::try_from(peer).ok(),
            peer_comm: CommId::WORLD,
            peer_comm_rank: peer,
            tag,
            size,
            pairing: Pairing::InOrder,
        }
    }
}

/// A message's size and its unit: bytes, or elements of a type that was not recorded.
///
/// A damaged file, or MPE with a message of 2 GiB or more, can give a negative size.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Size(
    /// The amount, shifted left over two bits for the unit, which keeps an event in 64 bytes.
    pub(crate) i64,
);

impl Size {
    const BYTES: i64 = 1;
    const ELEMENTS: i64 = 2;

    /// The size of a message whose file gives none.
    pub(crate) const UNKNOWN: Self = Self(0);

    #[inline]
    pub(crate) fn from_bytes(bytes: i64) -> Self {
        Self(bytes << 2 | Self::BYTES)
    }

    pub(crate) fn from_elements(elements: i64) -> Self {
        Self(elements << 2 | Self::ELEMENTS)
    }

    /// The size, if it is known in bytes.
    #[inline]
    pub fn bytes(self) -> Option<i64> {
        (self.0 & 3 == Self::BYTES).then_some(self.0 >> 2)
    }

    /// The size, if it is known in elements.
    #[inline]
    pub fn elements(self) -> Option<i64> {
        (self.0 & 3 == Self::ELEMENTS).then_some(self.0 >> 2)
    }
}

impl fmt::Debug for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.bytes(), self.elements()) {
            (Some(bytes), _) => write!(f, "{bytes} bytes"),
            (_, Some(elements)) => write!(f, "{elements} elements"),
            _ => f.write_str("unknown size"),
        }
    }
}

/// The root and size of a collective call. It follows the call's [`EventKind::Enter`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Collective {
    /// The root's rank in the event's communicator, or a negative number if the call has none.
    pub root: i32,
    /// The bytes that the call's send arguments describe on this rank.
    pub bytes: i64,
    /// The event number that a CLOG2 file gives with it.
    pub clog2_event: Option<i32>,
    /// The intercommunicator that the call is on, if it is. The event is placed on its local side.
    pub intercommunicator: Option<CommId>,
}

impl Collective {
    /// The details of a call on an intracommunicator.
    pub(crate) fn new(root: i32, bytes: i64) -> Self {
        Self { root, bytes, clog2_event: None, intercommunicator: None }
    }
}

/// Tells a request from the others of its rank that are under way. It may be used again later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub u64);

/// A step in the life of a non-blocking operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Request {
    /// The call starts a send, which is the thread's next event.
    Send(RequestId),
    /// The call posts a receive. The thread's next event is its [`EventKind::Expect`], if the trace
    /// knows what it asks for.
    Receive(RequestId),
    /// The call starts a collective operation of this category on the event's communicator. The
    /// category is the call's own, or in `MPI_Start` that of the call that prepared the request.
    /// Any [`EventKind::Collective`] of the operation is the thread's next event.
    Collective(RequestId, CategoryId),
    /// The call is about to wait for the request, or polls it. One that returned may lack this event.
    Await(RequestId),
    /// The call completes the request. For a receive, the message is the thread's next event.
    Complete(RequestId),
    /// The request was cancelled or freed, so no call will be seen to complete it.
    Drop(RequestId),
}

/// A rank that a one-sided call, or a topology, relates to this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Partner {
    /// Its world rank.
    pub rank: u32,
    /// How it is related.
    pub relation: Relation,
    /// The bytes that the call moves, or 0.
    pub bytes: i64,
}

/// What a [`Partner`] is to the rank that logs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Relation {
    /// The call writes to its window.
    Put,
    /// The call reads from its window.
    Get,
    /// The call updates its window atomically.
    Accumulate,
    /// The call synchronises with it: it is in the group of `MPI_Win_post` or `MPI_Win_start`, or is
    /// the target of a flush, an unlock or a shared lock.
    Epoch,
    /// The call locks its window exclusively.
    ExclusiveLock,
    /// Neighbourhood collectives on the event's communicator receive from it. This is logged once,
    /// before the first of them.
    Neighbor,
}

/// A run of failed tests or probes, folded into one state from the first's start to the last's end.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Polling {
    /// How many calls there were.
    pub calls: u64,
    /// The seconds of the state in which the program did something else. They are the sum of those
    /// gaps between two calls that were too long for a loop that only polls.
    pub elsewhere: f64,
}

/// What a record says of the life of a communicator: see [`Other::comm_change`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CommChange {
    /// This is the local side of the intercommunicator that the rank has just created.
    LocalSide(CommId),
    /// This is the remote side of that intercommunicator.
    RemoteSide(CommId),
    /// The rank frees the communicator on which the event is placed.
    Freed,
}

/// A record that draws nothing. The default says only that the rank was still logging.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Other<'a> {
    /// The record, and the trace's id for the communicator that it creates.
    pub(crate) clog2: Option<(clog2::RawRecord<'a>, Option<CommId>)>,
}

impl<'a> Other<'a> {
    /// What the record says of a communicator, if anything.
    pub fn comm_change(&self) -> Option<CommChange> {
        let (record, created) = self.clog2?;
        let clog2::Body::Comm(comm) = record.decode().body else { return None };
        match comm.kind {
            clog2::CommKind::LOCAL => created.map(CommChange::LocalSide),
            clog2::CommKind::REMOTE => created.map(CommChange::RemoteSide),
            clog2::CommKind::FREE => Some(CommChange::Freed),
            _ => None,
        }
    }

    /// The record's body as a merged CLOG2 file would hold it, if it came from CLOG2.
    pub fn clog2_body(&self) -> Option<clog2::Body<'a>> {
        let (record, created) = self.clog2?;
        let mut body = record.decode().body;
        if let (clog2::Body::Comm(comm), Some(id)) = (&mut body, created) {
            comm.id = id.0 as i32;
        }
        Some(body)
    }
}
