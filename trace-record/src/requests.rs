//! What the program's request and message handles stand for.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use slab::Slab;
use trace_format::log::{Logger, Moment, Receipt, Request, Thread};
use trace_format::{Direction, Time};

use crate::abi::{Handle, abi};
use crate::calls::Partitioned;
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
    pub partitioned: HashMap<Handle, Partitioned>,
    pub posted: Posted<Receipt>,
    /// How many calls are under way that may free requests which they have not detached.
    pub undetached: usize,
    /// The requests whose handles MPI has given out again during those calls.
    displaced: HashMap<Handle, Slot>,
    long_waits: Vec<LongWait>,
    /// When a test of many requests last completed one, or logged them.
    polled_until: Time,
}

/// A wait for many requests, which have not been logged.
struct LongWait {
    thread: Thread,
    handles: Arc<Vec<Handle>>,
    /// When they are to be.
    due: Time,
}

/// The seconds after which a call logs what it waits for, if that is `count` requests. Doing so then
/// adds under 100 kB a second to the log.
fn patience(count: usize) -> f64 {
    0.1 + 1e-4 * count as f64
}

/// The earliest time at which a wait is due, which can be read without the lock.
pub struct Alarm(AtomicU64);

impl Default for Alarm {
    fn default() -> Self {
        Self(AtomicU64::new(f64::INFINITY.to_bits()))
    }
}

impl Alarm {
    /// The bits of positive numbers are in the same order as the numbers.
    pub fn set(&self, time: Time) {
        self.0.fetch_min(time.seconds().max(0.0).to_bits(), Ordering::Relaxed);
    }

    pub fn rings(&self, now: Time) -> bool {
        f64::from_bits(self.0.load(Ordering::Relaxed)) <= now.seconds()
    }

    fn clear(&self) {
        self.0.store(f64::INFINITY.to_bits(), Ordering::Relaxed);
    }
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
            let freed = if self.undetached > 0 {
                self.displaced.insert(handle, earlier)
            } else {
                Some(earlier)
            };
            return freed.into_iter().for_each(|freed| self.abandon(freed, log));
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

    /// As [`Self::detach`], after a call that may have freed the request.
    pub fn detach_late(&mut self, handle: Handle) -> Option<Slot> {
        self.displaced.remove(&handle).or_else(|| self.detach(handle))
    }

    /// Notes that such a call has detached all that it has ended.
    pub fn leave_undetached(&mut self, log: &Logger) {
        self.undetached -= 1;
        if self.undetached == 0 {
            std::mem::take(&mut self.displaced).into_values().for_each(|it| self.abandon(it, log));
        }
    }

    /// The log's requests for what is under way behind some handles.
    pub fn under_way(&self, handles: &[Handle]) -> impl Iterator<Item = Request> {
        let active = handles.iter().filter(|&&handle| handle != abi().request_null);
        active.flat_map(|handle| self.awaited(self.by_handle.get(handle).copied()))
    }

    /// The same for one request, which has no slot if the recorder does not follow it.
    #[inline(always)]
    pub fn awaited(&self, slot: Option<Slot>) -> impl Iterator<Item = Request> + use<> {
        let Some(tracked) = slot.map(|slot| &self.all[slot]) else {
            return Some(Request::UNSEEN).into_iter().chain(None);
        };
        tracked.started.into_iter().chain(tracked.receive.and_then(|receive| receive.request))
    }

    /// Returns when the wait will be due.
    pub fn begin_long_wait(
        &mut self,
        thread: Thread,
        handles: &Arc<Vec<Handle>>,
        now: Time,
    ) -> Time {
        self.end_long_wait(thread);
        let due = now + patience(handles.len());
        self.long_waits.push(LongWait { thread, handles: Arc::clone(handles), due });
        due
    }

    pub fn end_long_wait(&mut self, thread: Thread) {
        self.long_waits.retain(|wait| wait.thread != thread);
    }

    /// Logs what the waits that are due wait for, and sets the alarm for the others.
    pub fn note_long_waits(&mut self, log: &Logger, alarm: &Alarm) {
        let now = log.time();
        for wait in Vec::from_iter(self.long_waits.extract_if(.., |wait| wait.due <= now)) {
            log.on_behalf_of(wait.thread).await_requests(self.under_way(&wait.handles));
        }
        alarm.clear();
        self.long_waits.iter().for_each(|wait| alarm.set(wait.due));
    }

    /// Whether it is time to log the `count` requests of a test that has failed.
    pub fn has_polled_long(&mut self, now: Time, count: usize) -> bool {
        let is_due = now - self.polled_until > patience(count);
        if is_due {
            self.polled_until = now;
        }
        is_due
    }

    pub fn has_polled_until(&mut self, now: Time) {
        self.polled_until = now;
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
            Some(Persistent::Receive(incoming, _)) => {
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
        let (under_way, tracked) = (self.awaited(Some(slot)), self.all.remove(slot));
        if let Some(receive) = tracked.receive {
            self.posted.abandon(receive.ticket, receive.incoming.pattern);
        }
        for request in under_way {
            log.now().drop_request(request);
        }
    }

    /// Ends a receive and logs its message, if it took one. Returns records that prove to have
    /// overtaken more receives than they say, with how many more.
    #[inline(always)]
    pub fn end(
        &mut self,
        Receive { incoming, ticket, request }: Receive,
        arrival: Option<Arrival>,
        now: &mut Moment<'_>,
    ) -> Vec<(Receipt, u32)> {
        let Some(arrival @ Arrival { from, tag, bytes }) = arrival else {
            self.posted.withdraw(ticket, incoming.pattern);
            if let Some(request) = request {
                now.drop_request(request);
            }
            return self.posted.amendments();
        };
        self.posted.complete(
            ticket,
            [incoming.pattern, incoming.channel_of(arrival).pattern],
            |overtakes| {
                let now = now.on(incoming.comm).typed(Direction::Receive, tag, incoming.signature);
                match request {
                    Some(request) => now.complete_receive(request, from, tag, bytes, overtakes),
                    None => now.receive_ahead(from, tag, bytes, overtakes),
                }
            },
        )
    }
}
