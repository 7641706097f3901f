//! What the program's request and message handles stand for.

use std::ffi::c_int;

use foldhash::HashMap;
use trace_format::log::{Communicator, Moment, Receipt};

use crate::abi::{Handle, abi};
use crate::argument::Status;
use crate::communicators::Comm;
use crate::mpi;
use crate::posted::{Pattern, Posted, Ticket};

/// A message to send.
#[derive(Clone, Copy)]
pub struct Outgoing {
    pub comm: Communicator,
    pub to: u32,
    pub tag: c_int,
    pub bytes: u64,
}

impl Outgoing {
    #[inline]
    pub fn log(self, now: &mut Moment<'_>) {
        now.on(self.comm).send(self.to, self.tag, self.bytes);
    }
}

/// What a receive asks for.
#[derive(Clone, Copy)]
pub struct Incoming {
    pub comm: Communicator,
    pub pattern: Pattern,
}

impl Incoming {
    /// There is none if no message can come that would be logged.
    #[inline]
    pub fn new(comm: Comm, source: c_int, tag: c_int) -> Option<Self> {
        comm.peer(if source == abi().any_source { 0 } else { source })?;
        let pattern = Pattern {
            comm: comm.key,
            source: source.try_into().ok(),
            tag: (tag != abi().any_tag).then_some(tag),
        };
        Some(Self { comm: comm.logged, pattern })
    }
}

/// A receive that is under way.
#[derive(Clone, Copy)]
pub struct Receive {
    pub incoming: Incoming,
    pub ticket: Ticket,
}

/// A message that has been received.
#[derive(Clone, Copy)]
pub struct Arrival {
    from: u32,
    tag: c_int,
    bytes: u64,
}

impl Arrival {
    /// What the status of a receive that ended with `code` tells of, if anything.
    #[inline]
    pub unsafe fn of(code: c_int, status: &Status) -> Option<Self> {
        let from = status.source().try_into().ok().filter(|_| mpi::took_message(code))?;
        Some(Self { from, tag: status.tag(), bytes: mpi::bytes_transferred(status) })
    }
}

/// A request that has a message still to log. Plain sends have none.
#[derive(Clone, Copy)]
pub enum Request {
    Receive(Receive),
    PersistentSend(Outgoing),
    /// With a ticket while it is active.
    PersistentReceive(Incoming, Option<Ticket>),
}

impl Request {
    #[inline]
    pub fn receive(self) -> Option<Receive> {
        match self {
            Self::Receive(receive) => Some(receive),
            Self::PersistentReceive(incoming, ticket) => {
                Some(Receive { incoming, ticket: ticket? })
            }
            Self::PersistentSend(_) => None,
        }
    }
}

#[derive(Default)]
pub struct Requests {
    pub by_handle: HashMap<Handle, Request>,
    /// The receives that matched probes have begun, by their message handles.
    pub probed: HashMap<Handle, Receive>,
    pub posted: Posted<Receipt>,
}

impl Requests {
    #[inline]
    pub fn post(&mut self, incoming: Incoming) -> Receive {
        Receive { incoming, ticket: self.posted.post(incoming.pattern) }
    }

    /// Takes a request out of the table, and logs its persistent send or posts its receive.
    pub fn start(&mut self, handle: Handle, now: &mut Moment<'_>) -> Option<Request> {
        let mut request = self.by_handle.remove(&handle)?;
        match &mut request {
            Request::PersistentSend(outgoing) => outgoing.log(now),
            Request::PersistentReceive(incoming, ticket @ None) => {
                *ticket = Some(self.posted.post(incoming.pattern));
            }
            _ => {}
        }
        Some(request)
    }

    /// Ends a receive and logs its message, if it took one. Returns the records that overtook it
    /// and do not yet say so.
    #[inline(always)]
    pub fn end(
        &mut self,
        Receive { incoming, ticket }: Receive,
        arrival: Option<Arrival>,
        now: &mut Moment<'_>,
    ) -> Vec<Receipt> {
        let Some(Arrival { from, tag, bytes }) = arrival else {
            self.posted.withdraw(ticket, incoming.pattern);
            return Vec::new();
        };
        let channel = Pattern { source: Some(from), tag: Some(tag), ..incoming.pattern };
        self.posted.complete(ticket, channel, |overtakes| {
            now.on(incoming.comm).receive_ahead(from, tag, bytes, overtakes)
        })
    }
}
