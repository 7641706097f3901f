//! DLOG's records, with the numbers that the file holds.

use crate::Time;
use crate::clog2::Message;
use crate::legacy::frames;

/// The type and whole length of each record of the later generation.
pub(super) mod frame {
    pub const END_LOG: (i32, usize) = (super::frames::END_LOG, 24);
    pub const INTERVAL: (i32, usize) = (2, 48);
    /// An interval from i386 Unix, which does not align its times.
    pub const PACKED_INTERVAL: (i32, usize) = (2, 44);
    pub const POINT: (i32, usize) = (3, 32);
    pub const HALF_ARROW: (i32, usize) = (4, 40);
    pub const INTERVAL_DEF: (i32, usize) = (5, 88);
    pub const PAIR_DEF: (i32, usize) = (6, 96);
    pub const COMM: (i32, usize) = (7, 32);
}

/// One record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record<'a> {
    /// When it was logged.
    pub time: Time,
    /// The world rank.
    pub rank: i32,
    /// The rest.
    pub body: Body<'a>,
}

/// What follows a record's header.
///
/// Strings are the bytes before the first NUL. The writer cuts colours to 23 bytes and names to 31.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Body<'a> {
    /// The last record of the file.
    EndLog,
    /// One finished occurrence of a state.
    Interval {
        /// The state's id.
        state: i32,
        /// When it started.
        start: Time,
        /// When it ended.
        end: Time,
    },
    /// An event, which may start or end a state.
    Point {
        /// Its number.
        event: i32,
        /// The caller's number; in MPICH2, how often the state has been entered or left.
        data: i32,
    },
    /// One side of a message, as the arguments of its call give it.
    HalfArrow {
        /// [`Body::SEND`] or [`Body::RECEIVE`].
        event: i32,
        /// The other side's rank in the call's communicator; -1 is nobody, and -2 anybody.
        peer: i32,
        /// The tag; -1 is any.
        tag: i32,
        /// The number of elements sent, or that the buffer has room for.
        elements: i32,
    },
    /// Names the state of intervals.
    IntervalDef {
        /// The state's id.
        state: i32,
        /// An X11 name.
        color: &'a [u8],
        /// The name.
        name: &'a [u8],
    },
    /// Names a pair of event numbers.
    PairDef {
        /// The state's id.
        state: i32,
        /// The event that starts it.
        start: i32,
        /// The event that ends it.
        end: i32,
        /// An X11 name.
        color: &'a [u8],
        /// The name.
        name: &'a [u8],
    },
    /// The rank has a communicator.
    Comm {
        /// A number whose meaning is not known.
        kind: i32,
        /// MPICH's handle for it.
        handle: i32,
    },
}

impl Body<'_> {
    /// The event of a send.
    pub const SEND: i32 = Message::SEND;
    /// The event of a receive.
    pub const RECEIVE: i32 = Message::RECEIVE;
}
