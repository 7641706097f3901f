//! Legacy CLOG's records, with the numbers that the file holds.

use crate::Time;
use crate::clog2::Message;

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

/// What follows a record's header. Strings are the bytes before the first NUL.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Body<'a> {
    /// The last record of the file.
    EndLog,
    /// The last record of any other block.
    EndBlock,
    /// An event, which may start or end a state.
    Raw {
        /// Its number, which may be [`Body::SEND`], [`Body::RECEIVE`] or [`Body::CONSTANT`].
        event: i32,
        /// The caller's number, or a message's peer.
        data: i32,
        /// The id of a [`Body::Source`].
        source: i32,
        /// The caller's text, or a message's tag and bytes in decimal.
        text: &'a [u8],
    },
    /// One side of a message. MPICH logs those as raw events instead.
    Message {
        /// [`Body::SEND`] or [`Body::RECEIVE`].
        event: i32,
        /// The tag.
        tag: i32,
        /// The other side's rank.
        peer: i32,
        /// The communicator's handle.
        comm: i32,
        /// The size.
        bytes: i32,
        /// The id of a [`Body::Source`].
        source: i32,
    },
    /// The root and size of a collective call.
    Collective {
        /// The call's event number.
        event: i32,
        /// The root's rank.
        root: i32,
        /// The communicator's handle.
        comm: i32,
        /// The size.
        bytes: i32,
        /// The id of a [`Body::Source`].
        source: i32,
    },
    /// A communicator is created.
    Comm {
        /// How.
        event: i32,
        /// The handle of the one that it comes from.
        parent: i32,
        /// Its handle.
        comm: i32,
        /// The id of a [`Body::Source`].
        source: i32,
    },
    /// Names a single event number.
    EventDef {
        /// The number.
        event: i32,
        /// The name.
        name: &'a [u8],
    },
    /// Names a pair of event numbers.
    StateDef {
        /// The state's id.
        state: i32,
        /// The event that starts it.
        start: i32,
        /// The event that ends it.
        end: i32,
        /// An X11 name, perhaps with a `:pattern`.
        color: &'a [u8],
        /// The name.
        name: &'a [u8],
    },
    /// Names a line of source code.
    Source {
        /// The id by which other records refer to it.
        id: i32,
        /// The line.
        line: i32,
        /// The file.
        file: &'a [u8],
    },
    /// Seconds by which the rank's clock was shifted.
    Shift(f64),
}

impl Body<'_> {
    /// The event of a send.
    pub const SEND: i32 = Message::SEND;
    /// The event of a receive.
    pub const RECEIVE: i32 = Message::RECEIVE;
    /// The event that names a number.
    pub const CONSTANT: i32 = -201;
}
