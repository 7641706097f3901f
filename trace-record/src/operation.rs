//! The sends, receives and collective operations that calls and requests stand for.

use std::ffi::c_int;

use trace_format::log::{Communicator, Moment, Request, State};
use trace_format::{Direction, Elements, Signature};

use crate::abi::{Handle, abi};
use crate::argument::Status;
use crate::communicators::Comm;
use crate::mpi;
use crate::posted::Pattern;

/// A message to send.
#[derive(Clone, Copy)]
pub struct Outgoing {
    pub comm: Communicator,
    pub to: u32,
    pub tag: c_int,
    pub bytes: u64,
    pub signature: &'static Signature,
}

impl Outgoing {
    #[inline]
    pub fn send(self, now: &mut Moment<'_>) {
        now.on(self.comm)
            .typed(Direction::Send, self.tag, self.signature)
            .send(self.to, self.tag, self.bytes);
    }

    #[inline]
    pub fn start(self, now: &mut Moment<'_>) -> Request {
        let now = now.on(self.comm).typed(Direction::Send, self.tag, self.signature);
        now.start_send(self.to, self.tag, self.bytes)
    }
}

/// What a receive or a probe asks for.
#[derive(Clone, Copy)]
pub struct Incoming {
    pub comm: Communicator,
    pub pattern: Pattern,
    pub signature: &'static Signature,
}

impl Incoming {
    /// There is none if no message can come that would be logged.
    #[inline]
    pub fn new(
        comm: Comm,
        source: c_int,
        tag: c_int,
        signature: &'static Signature,
    ) -> Option<Self> {
        let source = match source == abi().any_source {
            true => comm.peer(0).map(|_| None)?,
            false => Some(comm.peer(source)?),
        };
        let tag = (tag != abi().any_tag).then_some(tag);
        Some(Self {
            comm: comm.logged,
            pattern: Pattern { comm: comm.key, source, tag },
            signature,
        })
    }

    /// Says what the call is about to wait for. Nothing may follow in the same moment.
    #[inline]
    pub fn expect(self, now: &mut Moment<'_>) {
        now.on(self.comm).expect(self.pattern.source, self.pattern.tag);
    }

    #[inline]
    pub fn post(self, now: &mut Moment<'_>) -> Request {
        now.on(self.comm).post_receive(self.pattern.source, self.pattern.tag)
    }

    /// The message that it must have taken, unless it has a wildcard.
    pub fn assume(self, bytes: u64) -> Option<Arrival> {
        Some(Arrival { from: self.pattern.source?, tag: self.pattern.tag?, bytes })
    }

    /// The same, narrowed to the channel on which a message has come.
    #[inline]
    pub fn channel_of(self, Arrival { from, tag, .. }: Arrival) -> Self {
        Self { pattern: Pattern { source: Some(from), tag: Some(tag), ..self.pattern }, ..self }
    }
}

/// A message that has been received, or found by a probe.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub from: u32,
    pub tag: c_int,
    pub bytes: u64,
}

impl Arrival {
    /// What the status of a receive or a probe that ended with `code` tells of, if anything.
    #[inline]
    pub fn of(code: c_int, status: Status) -> Option<Self> {
        let from = status.source().try_into().ok().filter(|_| mpi::took_message(code))?;
        Some(Self { from, tag: status.tag(), bytes: mpi::bytes_transferred(status) })
    }
}

/// One rank's part in a collective operation.
#[derive(Clone, Copy)]
pub struct Collective {
    pub comm: Communicator,
    /// The state of the call that describes it.
    pub state: State,
    /// A barrier has none, since it has no data to be empty of.
    pub details: Option<Details>,
}

#[derive(Clone, Copy, Default)]
pub struct Details {
    pub root: Option<u32>,
    pub bytes: u64,
    pub elements: Elements,
}

impl Collective {
    #[inline]
    pub fn describe(self, now: &mut Moment<'_>) {
        if let Some(Details { root, bytes, elements }) = self.details {
            now.on(self.comm).collective_of(self.state, root, bytes, elements);
        }
    }

    pub fn start(self, now: &mut Moment<'_>) -> Request {
        let request = now.on(self.comm).start_collective(self.state);
        self.describe(now);
        request
    }
}

/// What a persistent request does each time that it is started.
#[derive(Clone, Copy)]
pub enum Persistent {
    Send(Outgoing),
    /// With the communicator on which its errors are raised, unless it is partitioned.
    Receive(Incoming, Option<Handle>),
    Collective(Collective),
}
