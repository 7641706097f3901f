//! Logging states, instants and messages.

use std::marker::PhantomData;
use std::sync::MutexGuard;

use super::journal::Journal;
use super::{Communicator, Instant, Logger, State, field};
use crate::Time;
use crate::cargo::Value;
use crate::clog2::{Body, Collective, Comm, Message, Record};

/// The bytes of cargo that a record holds.
const CARGO: usize = 32;

/// One reading of the clock, from [`Logger::now`], at which any number of things can be logged.
///
/// Cargo is 32 bytes at most: text is cut to fit, and a number that does not fit is left out with
/// all that follows. Sizes, ranks and counts above `i32::MAX` are logged as that.
#[derive(Debug)]
pub struct Moment<'a> {
    pub(super) logger: &'a Logger,
    pub(super) journal: MutexGuard<'a, Journal>,
    pub(super) communicator: Communicator,
    time: Time,
    thread: i32,
}

/// An open state, which is left when this is dropped or given to [`Moment::close`].
///
/// Its end is logged exactly if its start was, whatever pauses come between.
#[derive(Debug)]
#[must_use = "the state ends when its guard is dropped"]
pub struct Guard<'a> {
    logger: &'a Logger,
    end: Option<(Communicator, i32)>,
    /// A state ends on the thread that started it.
    not_send: PhantomData<*const ()>,
}

/// A logged receive, for [`Logger::overtook_another`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub(super) record_end: u64,
}

impl<'a> Moment<'a> {
    #[inline]
    pub(super) fn new(
        logger: &'a Logger,
        mut journal: MutexGuard<'a, Journal>,
        time: Time,
    ) -> Self {
        Self { logger, thread: journal.thread(), journal, communicator: logger.world(), time }
    }

    /// Puts what follows on `communicator` instead of the world. Peers and roots are ranks in it.
    #[inline]
    pub fn on(&mut self, communicator: Communicator) -> &mut Self {
        self.communicator = communicator;
        self
    }

    /// Starts a state on this thread.
    #[inline]
    pub fn enter(&mut self, state: State, cargo: &[Value<'_>]) -> &mut Self {
        self.event(state.start, cargo)
    }

    /// Ends this thread's latest start of a state. Any cargo replaces that of the start.
    #[inline]
    pub fn leave(&mut self, state: State, cargo: &[Value<'_>]) -> &mut Self {
        self.event(state.end, cargo)
    }

    /// Starts a state that lasts as long as the guard, which must outlive this moment.
    #[inline]
    pub fn open(&mut self, state: State) -> Guard<'a> {
        let end = self.write(Body::Event(state.start)).map(|_| (self.communicator, state.end));
        Guard { logger: self.logger, end, not_send: PhantomData }
    }

    /// Ends a guard's state, with cargo. The guard must be of this log.
    #[inline]
    pub fn close(&mut self, mut guard: Guard<'_>, cargo: &[Value<'_>]) -> &mut Self {
        if let Some((communicator, end)) = guard.end.take() {
            self.mark(communicator, end, cargo);
        }
        self
    }

    /// Logs an instant.
    #[inline]
    pub fn instant(&mut self, instant: Instant, cargo: &[Value<'_>]) -> &mut Self {
        self.event(instant.0, cargo)
    }

    /// Gives the root, if any, of the collective call just entered, and the bytes that this rank
    /// sends in it. No bytes mean an empty call, in which no rank need wait for another.
    #[inline]
    pub fn collective(&mut self, state: State, root: Option<u32>, bytes: u64) -> &mut Self {
        let (root, bytes) = (root.map_or(-1, field), field(bytes));
        self.write(Body::Collective(Collective { event: state.start, root, bytes }));
        self
    }

    /// Logs a message that is about to be sent.
    #[inline]
    pub fn send(&mut self, to: u32, tag: i32, bytes: u64) -> &mut Self {
        self.write(message(Message::SEND, to, tag, bytes, 0));
        self
    }

    /// Logs a message that has arrived. It pairs with the oldest unpaired send of its channel: the
    /// same sender, receiver, communicator and tag.
    #[inline]
    pub fn receive(&mut self, from: u32, tag: i32, bytes: u64) -> &mut Self {
        self.receive_ahead(from, tag, bytes, 0);
        self
    }

    /// Logs a receive that leaves the oldest `overtakes` sends of its channel to receives that
    /// are logged later. There is no receipt if the log is paused or has ended.
    #[inline]
    pub fn receive_ahead(
        &mut self,
        from: u32,
        tag: i32,
        bytes: u64,
        overtakes: u32,
    ) -> Option<Receipt> {
        let record_end = self.write(message(Message::RECEIVE, from, tag, bytes, overtakes))?;
        Some(Receipt { record_end })
    }

    #[inline]
    fn event(&mut self, event: i32, cargo: &[Value<'_>]) -> &mut Self {
        if !self.journal.paused {
            self.mark(self.communicator, event, cargo);
        }
        self
    }

    #[inline(always)]
    fn mark(&mut self, communicator: Communicator, event: i32, cargo: &[Value<'_>]) {
        if cargo.is_empty() {
            self.write_on(communicator, Body::Event(event));
        } else {
            self.write_on(communicator, Body::Cargo(event, &pack(cargo)));
        }
    }

    #[inline(always)]
    fn write(&mut self, body: Body<'_>) -> Option<u64> {
        if self.journal.paused { None } else { self.write_on(self.communicator, body) }
    }

    /// Writes a record even during a pause, and returns the offset of its end.
    #[inline(always)]
    pub(super) fn write_on(&mut self, communicator: Communicator, body: Body<'_>) -> Option<u64> {
        let (comm, rank) = (communicator.id, communicator.rank);
        self.journal.append(&Record { time: self.time, comm, rank, thread: self.thread, body })
    }
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((communicator, end)) = self.end {
            self.logger.now().mark(communicator, end, &[]);
        }
    }
}

#[inline(always)]
fn message(event: i32, peer: u32, tag: i32, bytes: u64, overtakes: u32) -> Body<'static> {
    let (peer, bytes, overtakes) = (field(peer), field(bytes), field(overtakes));
    Body::Message(Message { event, peer_comm: Comm::NULL, peer, tag, bytes, overtakes })
}

fn pack(values: &[Value<'_>]) -> [u8; CARGO] {
    let mut cargo = [0; CARGO];
    let mut rest = &mut cargo[..];
    for &value in values {
        let value = match value {
            Value::Text(text) => Value::Text(&text[..text.len().min(rest.len().saturating_sub(2))]),
            number => number,
        };
        if value.pack(&mut rest).is_err() {
            break;
        }
    }
    cargo
}
