//! CLOG2's records, with the numbers that the file holds.
//!
//! Strings are the bytes before the first NUL. The writer cuts them to the width of their field.

use std::fmt;

use crate::bytes::until_nul;
use crate::{Direction, Time};

pub(crate) const HEADER_LENGTH: usize = 24;

/// The time of a merged file's last record.
pub(super) const END_OF_TIME: Time = Time::from_seconds(1e8);

/// The length of each type of record, header included.
pub(super) const LENGTHS: [usize; 12] = [24, 24, 136, 128, 64, 32, 64, 48, 40, 72, 72, 32];

/// The numbers of the record types.
pub(crate) mod code {
    pub const END_LOG: u8 = 0;
    pub const END_BLOCK: u8 = 1;
    pub const STATE_DEF: u8 = 2;
    pub const EVENT_DEF: u8 = 3;
    pub const CONSTANT: u8 = 4;
    pub const EVENT: u8 = 5;
    pub const CARGO: u8 = 6;
    pub const MESSAGE: u8 = 7;
    pub const COLLECTIVE: u8 = 8;
    pub const COMM: u8 = 9;
    pub const SOURCE: u8 = 10;
    pub const SHIFT: u8 = 11;
}

/// Where a record of a type has the padding that our logs use: see [`super::padding`].
#[inline(always)]
pub(crate) fn padding_offset(code: u8) -> usize {
    match code {
        code::MESSAGE => 44,
        code::COLLECTIVE => 36,
        _ => 28,
    }
}

/// One record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record<'a> {
    /// When it was logged. A per-rank file has not had its shifts applied.
    pub time: Time,
    /// The communicator's id, which in a per-rank file is private to that rank.
    pub comm: i32,
    /// The rank in that communicator.
    pub rank: i32,
    /// The thread.
    pub thread: i32,
    /// The rest.
    pub body: Body<'a>,
}

/// What follows a record's header.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Body<'a> {
    /// The last record of the file.
    EndLog,
    /// The last record of any other block.
    EndBlock,
    /// Names a pair of event numbers.
    StateDef(StateDef<'a>),
    /// Names a single event number.
    EventDef(EventDef<'a>),
    /// Names a number.
    Constant(Constant<'a>),
    /// An event, by number.
    Event(i32),
    /// An event, by number, and up to 32 bytes of [cargo](crate::cargo).
    Cargo(i32, &'a [u8]),
    /// One side of a message.
    Message(Message),
    /// The root and size of a collective call.
    Collective(Collective),
    /// A communicator is created or freed.
    Comm(Comm),
    /// Names a line of source code.
    Source(Source<'a>),
    /// Seconds to add to this and later records; in a merged file, negated and already added.
    Shift(f64),
}

impl Body<'_> {
    #[inline(always)]
    pub(super) fn code(&self) -> u8 {
        match self {
            Self::EndLog => code::END_LOG,
            Self::EndBlock => code::END_BLOCK,
            Self::StateDef(_) => code::STATE_DEF,
            Self::EventDef(_) => code::EVENT_DEF,
            Self::Constant(_) => code::CONSTANT,
            Self::Event(_) => code::EVENT,
            Self::Cargo(..) => code::CARGO,
            Self::Message(_) => code::MESSAGE,
            Self::Collective(_) => code::COLLECTIVE,
            Self::Comm(_) => code::COMM,
            Self::Source(_) => code::SOURCE,
            Self::Shift(_) => code::SHIFT,
        }
    }

    /// The bytes that a record with this body takes, header included.
    #[inline(always)]
    pub(crate) fn record_length(&self) -> usize {
        LENGTHS[usize::from(self.code())]
    }
}

/// The definition of a state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateDef<'a> {
    /// The state's id, which need not be unique.
    pub id: i32,
    /// The event that starts it.
    pub start: i32,
    /// The event that ends it.
    pub end: i32,
    /// An X11 colour name, in 24 bytes.
    pub color: &'a [u8],
    /// Its name, in 32 bytes.
    pub name: &'a [u8],
    /// The format of its cargo, in 40 bytes.
    pub format: &'a [u8],
}

/// The definition of an instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventDef<'a> {
    /// Its event number.
    pub event: i32,
    /// An X11 colour name, in 24 bytes.
    pub color: &'a [u8],
    /// Its name, in 32 bytes.
    pub name: &'a [u8],
    /// The format of its cargo, in 40 bytes.
    pub format: &'a [u8],
}

/// A named number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Constant<'a> {
    /// Always -201.
    pub event: i32,
    /// The number.
    pub value: i32,
    /// Its name, in 32 bytes.
    pub name: &'a [u8],
}

impl Constant<'_> {
    /// Declares that [`Message::overtakes`] has a meaning throughout the file.
    pub const PADDING_VERSION: Self =
        Self { event: -201, value: 1, name: b"TRACE_PADDING_VERSION" };

    /// Version 2 of the same: the padding of events and messages holds call sites and requests too.
    pub(crate) const FULL_PADDING: Self = Self { value: 2, ..Self::PADDING_VERSION };

    /// Declares that [`Message::bytes`] counts elements throughout the file, as RLOG and DLOG do.
    pub const SIZES_ARE_ELEMENTS: Self =
        Self { event: -201, value: 1, name: b"TRACE_SIZES_ARE_ELEMENTS" };
}

/// One side of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    /// [`Self::SEND`] or [`Self::RECEIVE`].
    pub event: i32,
    /// The id of the peer's communicator; [`Comm::NULL`] in a per-rank file.
    pub peer_comm: i32,
    /// The peer's rank in it.
    pub peer: i32,
    /// The tag.
    pub tag: i32,
    /// The size.
    pub bytes: i32,
    /// Junk, unless the file holds [`Constant::PADDING_VERSION`]. Then, on a receive: how many
    /// receives of the same channel were posted before this one and are not yet logged.
    /// Later versions of that constant pack more into it, which a [`Trace`](crate::Trace) decodes.
    pub overtakes: i32,
}

impl Message {
    /// The event number of a send.
    pub const SEND: i32 = -101;
    /// The event number of a receive.
    pub const RECEIVE: i32 = -102;

    /// Which side this is, unless its event number is neither's.
    #[inline]
    pub fn direction(&self) -> Option<Direction> {
        match self.event {
            Self::SEND => Some(Direction::Send),
            Self::RECEIVE => Some(Direction::Receive),
            _ => None,
        }
    }
}

/// The root and size of a collective call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collective {
    /// The start event of the call's state.
    pub event: i32,
    /// The root's rank in the record's communicator, or -1.
    pub root: i32,
    /// The bytes that the call's send arguments describe on this rank.
    pub bytes: i32,
}

/// The creation or freeing of a communicator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comm {
    /// What happened.
    pub kind: CommKind,
    /// The new communicator's id, or [`Self::NULL`].
    pub id: i32,
    /// The logging rank's rank in it, or -1.
    pub rank: i32,
    /// The logging rank's world rank.
    pub world_rank: i32,
    /// The id that all its ranks share.
    pub global_id: GlobalId,
}

impl Comm {
    /// The id of no communicator.
    pub const NULL: i32 = -999_999_999;
}

/// What a [`Comm`] record reports. Unknown numbers survive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CommKind(pub i32);

impl CommKind {
    /// `MPI_COMM_WORLD` is created.
    pub const WORLD: Self = Self(0);
    /// `MPI_COMM_SELF` is created.
    pub const SELF: Self = Self(1);
    /// The communicator in the header is freed.
    pub const FREE: Self = Self(10);
    /// An intracommunicator is created.
    pub const INTRA: Self = Self(100);
    /// The local side of the intercommunicator just created.
    pub const LOCAL: Self = Self(101);
    /// Its remote side.
    pub const REMOTE: Self = Self(102);
    /// An intercommunicator is created.
    pub const INTER: Self = Self(1000);
}

/// A named line of source code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source<'a> {
    /// The location's id.
    pub id: i32,
    /// The line.
    pub line: i32,
    /// The file's name, in 40 bytes.
    pub file: &'a [u8],
}

/// What identifies a communicator on all of its ranks. It displays as MPE prints it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct GlobalId {
    random: i32,
    time_bits: u64,
    host: [u8; 20],
}

impl GlobalId {
    /// An id from a random number, the time of creation, and the host of the communicator's rank
    /// 0, which is cut to 20 bytes.
    pub fn new(random: i32, time: Time, host: &[u8]) -> Self {
        let mut id = Self { random, time_bits: time.seconds().to_bits(), host: [0; 20] };
        id.host.iter_mut().zip(until_nul(host)).for_each(|(to, from)| *to = *from);
        id
    }

    /// The random number.
    pub fn random(&self) -> i32 {
        self.random
    }

    /// The time of creation.
    pub fn time(&self) -> Time {
        Time::from_seconds(f64::from_bits(self.time_bits))
    }

    /// For the world of one of our logs, the start of the run in nanoseconds since 1970.
    pub(crate) fn as_run_id(&self) -> u64 {
        let whole_seconds = (self.time().seconds() as u64).saturating_mul(1_000_000_000);
        whole_seconds.saturating_add(self.random.unsigned_abs().into())
    }

    /// The host of the communicator's rank 0.
    pub fn host(&self) -> &[u8] {
        until_nul(&self.host)
    }
}

impl fmt::Display for GlobalId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:.6}-{}", self.random, self.time(), String::from_utf8_lossy(self.host()))
    }
}

/// An entry of the communicator table that ends a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableEntry {
    /// The id that all its ranks share.
    pub global_id: GlobalId,
    /// Its id in this file.
    pub id: i32,
    /// What it is.
    pub kind: TableKind,
}

impl TableEntry {
    pub(super) const LENGTH: usize = 40;
}

/// What a [`TableEntry`] stands for. Unknown numbers survive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TableKind(pub i32);

impl TableKind {
    /// An intercommunicator.
    pub const INTER: Self = Self(0);
    /// An intracommunicator.
    pub const INTRA: Self = Self(1);
    /// The local side of an intercommunicator.
    pub const LOCAL: Self = Self(2);
    /// Its remote side.
    pub const REMOTE: Self = Self(3);
}
