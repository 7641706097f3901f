//! Events: what happened on a rank, in terms that no format owns.

use std::fmt;

use crate::{
    CategoryId, CommId, Datatype, Elements, Reading, SiteId, StackSample, Summary, Time, Usage,
    clog2,
};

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
    /// The datatype of some later halves of the rank is given.
    Datatype(Datatype<'a>),
    /// The rank stops logging. What it does until [`Self::Resume`] is not known.
    Pause,
    /// The [`Self::Pause`] before this is a stretch that was logged and then dropped. The rank ran
    /// for this many seconds of it, and the summaries that follow at once stand for all that it did.
    Dropped(f64),
    /// Sums that stand for calls or states of the thread which have no events.
    Summary(Summary<'a>),
    /// The rank logs again.
    Resume,
    /// Half of a message that the tracer itself sent to compare two clocks. It pairs with other
    /// pings as messages do, is evidence for clock repair, and draws nothing.
    Ping(Half),
    /// An arrow starts or ends at the latest open state of the thread.
    Link(Link),
    /// A counter is read.
    Counter(Reading),
    /// A thread was sampled, now or a little earlier. That is no sign of progress.
    Stack(StackSample),
    /// The kernel's counts for a thread are read. That is no sign of progress either.
    Usage(Usage),
    /// From here on, the rank's times include this many seconds that the tracer added.
    Shift(f64),
    /// The rank learns the sides of an intercommunicator, or frees a communicator.
    Communicator(CommChange),
    /// The rank was still logging, and no more is known.
    Alive,
    /// A record that only its own format has a use for, such as a definition.
    Native(Native<'a>),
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
    /// The other end of this half lies where its rank was not logging. The half has no peer.
    Unlogged,
}

impl Pairing {
    /// That of a receive whose send is lost, or cannot be told. Numbers of pairs start at 1.
    pub const NONE: Self = Self::Known(0);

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
    /// The intercommunicator that the call is on, if it is. The event is placed on its local side.
    pub intercommunicator: Option<CommId>,
    /// The type of its data, and its operator.
    pub elements: Elements,
}

impl Collective {
    /// The details of a call on an intracommunicator.
    pub(crate) fn new(root: i32, bytes: i64) -> Self {
        Self { root, bytes, intercommunicator: None, elements: Elements::default() }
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

impl Relation {
    /// In the order of their numbers, which files hold. A new one goes at the end.
    pub(crate) const ALL: [Self; 6] =
        [Self::Put, Self::Get, Self::Accumulate, Self::Epoch, Self::ExclusiveLock, Self::Neighbor];
}

/// One end of an arrow between two states, such as a kernel's launch and the kernel. Chrome's JSON
/// calls the arrow a flow. It is no message, and says nothing of the clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// The two ends share this number, and no others in the trace do. It is below 2⁵³.
    pub id: u64,
    /// Whether the arrow leaves here or arrives.
    pub direction: Direction,
    /// The name of the arrow.
    pub category: CategoryId,
}

/// A run of failed tests or probes, folded into one state from the first's start to the last's end.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Polling {
    /// How many calls there were, or 0 if the trace does not say.
    pub calls: u64,
    /// The seconds of the state in which the program did something else. They are the sum of those
    /// gaps between two calls that were too long for a loop that only polls.
    pub elsewhere: f64,
}

/// A step in the life of a communicator.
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

/// What only one format knows. It lets a writer of that format keep every record of its input, and
/// to anything else it means no more than [`EventKind::Alive`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Native<'a> {
    /// A definition, a constant, a source location or the creation of a communicator.
    Clog2(clog2::NativeRecord<'a>),
}

impl Native<'_> {
    /// The communicator, window or file that the rank has just made, if it says that.
    pub fn created(&self) -> Option<CommId> {
        let Self::Clog2(record) = self;
        record.created
    }
}
