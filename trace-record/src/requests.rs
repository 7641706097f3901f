//! What the program's request and message handles stand for.

use std::collections::VecDeque;

use foldhash::HashMap;
use slab::Slab;
use trace_format::log::{Logger, Moment, Receipt, Request};

use crate::abi::Handle;
use crate::operation::{Arrival, Incoming, Persistent};
use crate::posted::{Posted, Ticket};

/// The most requests that are remembered under one shared handle.
const MOST_SHARERS: usize = 1 << 16;

/// A receive that is under way.
#[derive(Clone, Copy)]
pub struct Receive {
    pub incoming: Incoming,
    pub ticket: Ticket,
    /// It has none if it blocks.
    pub request: Option<Request>,
}

/// The operations behind one request handle. Only that of `MPI_Isendrecv` has two.
#[derive(Default)]
pub struct Tracked {
    /// The send or the collective operation that is under way.
    pub started: Option<Request>,
    pub receive: Option<Receive>,
    pub persistent: Option<Box<Persistent>>,
    pub was_cancel_asked: bool,
    /// The size to log for its receive, if its status will tell nothing.
    pub assumed_bytes: Option<u64>,
}

impl Tracked {
    #[inline]
    pub fn started(request: Option<Request>) -> Self {
        Self { started: request, ..Self::default() }
    }

    /// The log's requests for what is under way.
    #[inline]
    pub fn under_way(&self) -> impl Iterator<Item = Request> + use<> {
        self.started.into_iter().chain(self.receive.and_then(|receive| receive.request))
    }

    /// Whether it is persistent and has not been started, so that waits and tests pass over it.
    #[inline]
    pub fn is_inactive(&self) -> bool {
        self.persistent.is_some() && self.started.is_none() && self.receive.is_none()
    }

    #[inline]
    fn may_share_handle(&self) -> bool {
        self.receive.is_none() && self.persistent.is_none()
    }
}

/// A request's place in [`Requests::all`].
pub type Slot = usize;

#[derive(Default)]
pub struct Requests {
    pub all: Slab<Tracked>,
    by_handle: HashMap<Handle, Slot>,
    /// MPIs give the same handle to all sends that are complete as soon as they start. These
    /// are the later ones, which waits are taken to complete in order.
    sharers: HashMap<Handle, VecDeque<Slot>>,
    /// The receives that matched probes have begun, by their message handles.
    pub probed: HashMap<Handle, Receive>,
    pub posted: Posted<Receipt>,
}

impl Requests {
    /// Gives a request its handle. One that had the handle before was freed unseen, and is dropped.
    #[inline]
    pub fn attach(&mut self, handle: Handle, slot: Slot, log: &Logger) {
        if let Some(earlier) = self.by_handle.insert(handle, slot) {
            self.share_or_replace(handle, earlier, slot, log);
        }
    }

    fn share_or_replace(&mut self, handle: Handle, earlier: Slot, slot: Slot, log: &Logger) {
        if !(self.all[earlier].may_share_handle() && self.all[slot].may_share_handle()) {
            return self.abandon(earlier, log);
        }
        self.by_handle.insert(handle, earlier);
        let queue = self.sharers.entry(handle).or_default();
        queue.push_back(slot);
        if queue.len() > MOST_SHARERS
            && let Some(oldest) = queue.pop_front()
        {
            self.abandon(oldest, log);
        }
    }

    /// Takes a request's handle from it, for the length of a call that may free it. Another thread
    /// may then be given that handle, even before the call returns.
    #[inline(always)]
    pub fn detach(&mut self, handle: Handle) -> Option<Slot> {
        let slot = self.by_handle.remove(&handle)?;
        if !self.sharers.is_empty()
            && self.all[slot].may_share_handle()
            && let Some(next) = self.sharers.get_mut(&handle).and_then(VecDeque::pop_front)
        {
            self.by_handle.insert(handle, next);
        }
        Some(slot)
    }

    /// Gives a receive its place in the order of posting.
    #[inline(always)]
    pub fn post(&mut self, incoming: Incoming, request: Option<Request>) -> Receive {
        Receive { incoming, ticket: self.posted.post(incoming.pattern), request }
    }

    /// Logs the start of a persistent request.
    pub fn start(&mut self, slot: Slot, now: &mut Moment<'_>) {
        let tracked = &mut self.all[slot];
        match tracked.persistent.as_deref().filter(|_| tracked.is_inactive()).copied() {
            Some(Persistent::Send(outgoing)) => tracked.started = Some(outgoing.start(now)),
            Some(Persistent::Collective(collective)) => {
                tracked.started = Some(collective.start(now))
            }
            Some(Persistent::Receive(incoming)) => {
                self.all[slot].receive = Some(self.post(incoming, Some(incoming.post(now))));
            }
            None => {}
        }
    }

    /// Notes that a request may end without having done anything.
    pub fn cancel(&mut self, handle: Handle) {
        let Some(&slot) = self.by_handle.get(&handle) else { return };
        self.all[slot].was_cancel_asked = true;
        if let Some(receive) = self.all[slot].receive {
            self.posted.doubt(receive.ticket, receive.incoming.pattern);
        }
    }

    /// Forgets a request that has no handle, and logs that no call will be seen to complete it.
    #[cold]
    pub fn abandon(&mut self, slot: Slot, log: &Logger) {
        let tracked = self.all.remove(slot);
        if let Some(receive) = tracked.receive {
            self.posted.abandon(receive.ticket);
        }
        for request in tracked.under_way() {
            log.now().drop_request(request);
        }
    }

    /// Ends a receive and logs its message, if it took one. Returns the records that overtook it
    /// and do not yet say so.
    #[inline(always)]
    pub fn end(
        &mut self,
        Receive { incoming, ticket, request }: Receive,
        arrival: Option<Arrival>,
        now: &mut Moment<'_>,
    ) -> Vec<Receipt> {
        let Some(arrival @ Arrival { from, tag, bytes }) = arrival else {
            self.posted.withdraw(ticket, incoming.pattern);
            if let Some(request) = request {
                now.drop_request(request);
            }
            return Vec::new();
        };
        self.posted.complete(ticket, incoming.channel_of(arrival).pattern, |overtakes| {
            let now = now.on(incoming.comm);
            match request {
                Some(request) => now.complete_receive(request, from, tag, bytes, overtakes),
                None => now.receive_ahead(from, tag, bytes, overtakes),
            }
        })
    }
}
