//! What the program's request and message handles stand for.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use trace_format::log::{Moment, Receipt, Request};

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

#[derive(Default)]
pub struct Requests {
    by_handle: HashMap<Handle, Tracked>,
    /// MPIs give one and the same handle to all sends that are complete as soon as they start. These
    /// are the later ones, which waits are taken to complete in order.
    sharers: HashMap<Handle, VecDeque<Option<Request>>>,
    /// The receives that matched probes have begun, by their message handles.
    pub probed: HashMap<Handle, Receive>,
    pub posted: Posted<Receipt>,
}

impl Requests {
    /// Remembers a request. Gives back one that had the handle before, and so was freed unseen.
    #[inline]
    pub fn insert(&mut self, handle: Handle, tracked: Tracked) -> Option<Tracked> {
        match self.by_handle.entry(handle) {
            Entry::Vacant(entry) => {
                entry.insert(tracked);
                None
            }
            Entry::Occupied(entry)
                if entry.get().may_share_handle() && tracked.may_share_handle() =>
            {
                let queue = self.sharers.entry(handle).or_default();
                queue.push_back(tracked.started);
                if queue.len() > MOST_SHARERS {
                    queue.pop_front().map(Tracked::started)
                } else {
                    None
                }
            }
            Entry::Occupied(mut entry) => Some(entry.insert(tracked)),
        }
    }

    /// Takes a request out. Once MPI has freed it, another thread may be given its handle, even
    /// before the call that freed it returns.
    #[inline]
    pub fn remove(&mut self, handle: Handle) -> Option<Tracked> {
        let Entry::Occupied(mut entry) = self.by_handle.entry(handle) else { return None };
        let queue = self.sharers.get_mut(&handle).filter(|_| entry.get().may_share_handle());
        Some(match queue.and_then(VecDeque::pop_front) {
            Some(request) => entry.insert(Tracked::started(request)),
            None => entry.remove(),
        })
    }

    /// Gives a receive its place in the order of posting.
    #[inline]
    pub fn post(&mut self, incoming: Incoming, request: Option<Request>) -> Receive {
        Receive { incoming, ticket: self.posted.post(incoming.pattern), request }
    }

    /// Logs the start of a persistent request.
    pub fn start(&mut self, tracked: &mut Tracked, now: &mut Moment<'_>) {
        match tracked.persistent.as_deref().filter(|_| tracked.is_inactive()).copied() {
            Some(Persistent::Send(outgoing)) => tracked.started = Some(outgoing.start(now)),
            Some(Persistent::Collective(collective)) => {
                tracked.started = Some(collective.start(now))
            }
            Some(Persistent::Receive(incoming)) => {
                tracked.receive = Some(self.post(incoming, Some(incoming.post(now))));
            }
            None => {}
        }
    }

    /// Notes that a request may end without having done anything.
    pub fn cancel(&mut self, handle: Handle) {
        let Some(tracked) = self.by_handle.get_mut(&handle) else { return };
        tracked.was_cancel_asked = true;
        if let Some(receive) = tracked.receive {
            self.posted.doubt(receive.ticket, receive.incoming.pattern);
        }
    }

    /// Logs that no call will be seen to complete a request.
    #[cold]
    pub fn abandon(&mut self, tracked: &Tracked, now: &mut Moment<'_>) {
        if let Some(receive) = tracked.receive {
            self.posted.abandon(receive.ticket);
        }
        for request in tracked.under_way() {
            now.drop_request(request);
        }
    }

    /// Ends a receive and logs its message, if it took one. Returns the records that overtook it
    /// and do not yet say so.
    #[inline]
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
