//! Waits and tests, cancellation, and the freeing of requests.

use std::ffi::c_int;

use smallvec::SmallVec;
use trace_format::log::{Guard, Request};

use super::long_list::is_long;
use super::{Call, FEW};
use crate::abi::{Handle, SUCCESS, abi};
use crate::argument::{Handles, Ints, Status, Statuses};
use crate::communicators::Comm;
use crate::failure::out_of_memory;
use crate::function::pmpi;
use crate::mpi;
use crate::operation::{Arrival, Persistent};
use crate::requests::{Requests, Slot};

/// How a wait or a test says which of its requests are complete.
#[derive(Clone, Copy)]
pub enum Done {
    /// All are.
    All,
    /// All are, if this flag is set.
    AllIf(Ints),
    /// The one with this index is.
    One(Ints),
    /// This many are, with these indices.
    Some(Ints, Ints),
}

impl Done {
    /// How many statuses the call has.
    #[inline]
    pub(super) fn statuses(self, handles: Handles) -> usize {
        if matches!(self, Self::One(_)) { 1 } else { handles.count() }
    }

    /// The index of the request for each status that the call has filled in, unless that is all.
    #[inline]
    pub(super) fn listed(self) -> Option<impl Iterator<Item = usize>> {
        let (count, indices) = match self {
            Self::AllIf(flag) if !flag.is_set() => (0, flag),
            Self::All | Self::AllIf(_) => return None,
            Self::One(index) => (1, index),
            Self::Some(count, indices) => (count.get(0).unwrap_or(0), indices),
        };
        // `MPI_UNDEFINED` is negative, as a count and as an index.
        Some((0..count.max(0) as usize).map(move |at| indices.get(at).unwrap_or(-1) as usize))
    }
}

/// An active request of a wait or a test.
struct Watched {
    index: usize,
    handle: Handle,
    /// It has none if the recorder does not follow its operation, such as a file's read.
    slot: Option<Slot>,
    reading: Reading,
    fate: Fate,
    /// What the error field of its status says, whether or not MPI has set that.
    error: c_int,
}

/// What to read from a request's status.
#[derive(Clone, Copy, Default, PartialEq)]
struct Reading {
    message: bool,
    cancellation: bool,
}

#[derive(Clone, Copy)]
enum Fate {
    Pending,
    /// With the message, if its status tells of one.
    Completed(Option<Arrival>),
    Cancelled,
    Failed,
}

/// The active requests of a call, in the order of their indices.
pub(super) struct Watchlist(SmallVec<[Watched; FEW]>);

impl Call<'_> {
    pub fn wait(&self, handles: Handles, done: Done) -> c_int {
        if is_long(handles, done) {
            return self.wait_for_few(handles, done);
        }
        let (state, mut watched) = (self.state(), Watchlist::new());
        let inside = {
            let mut requests = self.recorder.requests.lock();
            watched.reserve(handles.count());
            self.watch(&mut requests, handles.iter().enumerate(), Requests::detach, &mut watched);
            let mut now = self.log().now();
            let inside = now.called_from(self.site).open(state);
            now.await_requests(watched.under_way(&requests));
            inside
        };
        let has_no_statuses = self.real.last().0 == abi().status_ignore;
        let code = self.learn_fates(handles, done, &mut watched);
        let may_hide = code == SUCCESS && has_no_statuses && matches!(done, Done::All);
        let failed = watched.0.iter().find(|it| may_hide && it.error == abi().err_truncate);
        let failure = failed.and_then(|it| Some((it, self.give_up_persistent(it.slot?)?)));
        self.settle(inside, &watched);
        failure.map_or(code, |(failed, comm)| self.raise(handles, failed, comm))
    }

    /// Stops following a persistent receive, and returns its communicator.
    #[cold]
    fn give_up_persistent(&self, slot: Slot) -> Option<Handle> {
        let persistent = self.recorder.requests.lock().all[slot].persistent.take()?;
        if let Persistent::Receive(_, comm) = *persistent { comm } else { None }
    }

    /// If it is given statuses, Open MPI's `MPI_Waitall` passes over a truncated persistent receive
    /// that had already ended. The program gave none, so this does what MPI would then have done.
    #[cold]
    fn raise(&self, handles: Handles, failed: &Watched, comm: Handle) -> c_int {
        // SAFETY: the request is the program's, and keeps its communicator alive until it is freed.
        unsafe {
            self.thread.as_program(|| pmpi!(MPI_Comm_call_errhandler(comm, failed.error)));
            pmpi!(MPI_Request_free(handles.place_of(failed.index)));
        }
        self.real.overrule(abi().err_in_status)
    }

    /// A test that completes nothing is folded with those around it, even one of null requests.
    pub fn test(&self, handles: Handles, done: Done) -> c_int {
        if is_long(handles, done) {
            return self.test_for_few(handles, done);
        }
        let (poll, mut watched) = (self.poll(), Watchlist::new());
        self.watch(
            &mut self.recorder.requests.lock(),
            handles.iter().enumerate(),
            Requests::detach,
            &mut watched,
        );
        let code = self.learn_fates(handles, done, &mut watched);
        if watched.0.iter().all(Watched::is_pending) {
            let mut requests = self.recorder.requests.lock();
            self.log().failed_test(poll, watched.under_way(&requests));
            self.put_back(&mut requests, &watched.0);
        } else {
            self.settle(self.enter_since(poll.start, None), &watched);
        }
        code
    }

    /// A test of something other than whole requests.
    pub fn test_flag(&self, flag: Ints) -> c_int {
        self.poll_flag(None, flag)
    }

    pub(super) fn poll_flag(&self, comm: Option<Comm>, flag: Ints) -> c_int {
        let poll = self.poll();
        let code = self.real();
        match code != SUCCESS || flag.is_set() {
            true => drop(self.enter_since(poll.start, comm)),
            false => self.log().failed_test(poll, []),
        }
        code
    }

    pub fn cancel(&self, request: Handles) -> c_int {
        if let Some(handle) = request.get(0) {
            self.recorder.requests.lock().cancel(handle);
        }
        self.plain()
    }

    pub fn free_request(&self, request: Handles) -> c_int {
        let _inside = self.enter();
        let mut requests = self.recorder.requests.lock();
        if let Some(slot) = request.get(0).and_then(|handle| requests.detach(handle)) {
            requests.abandon(slot, self.log());
        }
        drop(requests);
        request.iter().for_each(|handle| self.free_partitioned(handle));
        self.real()
    }

    /// Lists the call's active requests, and detaches them from their handles.
    #[inline(always)]
    pub(super) fn watch(
        &self,
        requests: &mut Requests,
        handles: impl Iterator<Item = (usize, Handle)>,
        detach: impl Fn(&mut Requests, Handle) -> Option<Slot>,
        Watchlist(watched): &mut Watchlist,
    ) {
        let null = abi().request_null;
        for (index, handle) in handles.filter(|&(_, handle)| handle != null) {
            let (slot, mut reading) = (detach(requests, handle), Reading::default());
            if let Some(slot) = slot {
                let tracked = &requests.all[slot];
                if tracked.is_inactive() {
                    requests.attach(handle, slot, self.log());
                    continue;
                }
                reading.message = tracked.receive.is_some() && tracked.assumed_bytes.is_none();
                reading.cancellation = tracked.was_cancel_asked;
            }
            watched.push(Watched {
                index,
                handle,
                slot,
                reading,
                fate: Fate::Pending,
                error: SUCCESS,
            });
        }
    }

    /// Makes the call, with statuses of ours if the program has none and they are needed.
    #[inline]
    fn learn_fates(&self, handles: Handles, done: Done, watched: &mut Watchlist) -> c_int {
        let needs_statuses = watched.0.iter().any(Watched::needs_status);
        self.real_with_statuses(done.statuses(handles), needs_statuses, |code, statuses| {
            watched.read_fates(code, handles, done, statuses)
        })
    }

    /// Logs what has ended, and ends the call's state.
    #[inline(always)]
    pub(super) fn settle(&self, inside: Guard<'_>, Watchlist(watched): &Watchlist) {
        let (mut completed, mut overtakers) = (SmallVec::<[Request; FEW]>::new(), Vec::new());
        let mut requests = self.recorder.requests.lock();
        let mut now = self.log().now();
        for &Watched { slot, fate, .. } in watched {
            let Some(slot) = slot.filter(|_| !matches!(fate, Fate::Pending)) else { continue };
            let tracked = &mut requests.all[slot];
            tracked.was_cancel_asked = false;
            match (tracked.started.take(), fate) {
                (Some(request), Fate::Cancelled) => _ = now.cancel_send(request),
                (Some(request), Fate::Failed) => _ = now.drop_request(request),
                (Some(request), _) => completed.push(request),
                (None, _) => {}
            }
            if let Some(receive) = tracked.receive.take() {
                let arrival = match (fate, tracked.assumed_bytes) {
                    (Fate::Completed(_), Some(bytes)) => receive.incoming.assume(bytes),
                    (Fate::Completed(arrival), None) => arrival,
                    _ => None,
                };
                let passed = requests.end(receive, arrival, &mut now);
                if !passed.is_empty() {
                    overtakers.extend(passed);
                }
            }
        }
        now.close_completing(inside, &completed);
        drop(now);
        self.amend(overtakers);
        self.put_back(&mut requests, watched);
    }

    /// Takes the requests that have not ended off the list.
    pub(super) fn put_back_pending(&self, Watchlist(watched): &mut Watchlist) {
        let (pending, ended): (SmallVec<[_; FEW]>, _) =
            watched.drain(..).partition(Watched::is_pending);
        self.put_back(&mut self.recorder.requests.lock(), &pending);
        *watched = ended;
    }

    /// Gives their handles back to the requests that live on, and forgets the others.
    #[inline(always)]
    fn put_back(&self, requests: &mut Requests, watched: &[Watched]) {
        for &Watched { handle, slot, fate, .. } in watched {
            let Some(slot) = slot else { continue };
            match matches!(fate, Fate::Pending) || requests.all[slot].persistent.is_some() {
                true => requests.attach(handle, slot, self.log()),
                false => drop(requests.all.remove(slot)),
            }
        }
    }
}

impl Watched {
    #[inline]
    fn is_pending(&self) -> bool {
        matches!(self.fate, Fate::Pending)
    }

    #[inline]
    fn needs_status(&self) -> bool {
        self.reading != Reading::default()
    }

    /// Notes what has become of it, if the call says that it ended with `code` and `status`.
    #[inline(always)]
    fn end(&mut self, code: c_int, status: Option<Status>) {
        self.fate = match status {
            _ if !mpi::took_message(code) => Fate::Pending,
            Some(status) if self.reading.cancellation && mpi::was_cancelled(status) => {
                Fate::Cancelled
            }
            Some(status) if self.reading.message => Fate::Completed(Arrival::of(code, status)),
            _ => Fate::Completed(None),
        };
    }
}

impl Watchlist {
    #[inline]
    pub(super) fn new() -> Self {
        Self(SmallVec::new())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    fn reserve(&mut self, count: usize) {
        self.0.try_reserve(count).unwrap_or_else(|_| out_of_memory());
    }

    #[inline(always)]
    fn under_way(&self, requests: &Requests) -> impl Iterator<Item = Request> {
        self.0.iter().flat_map(|one| requests.awaited(one.slot))
    }

    /// Learns from the outputs of a call that returned `code` what became of each request.
    #[inline]
    pub(super) fn read_fates(
        &mut self,
        code: c_int,
        handles: Handles,
        done: Done,
        statuses: Statuses,
    ) {
        let all = &mut self.0[..];
        let class = if code == SUCCESS { code } else { mpi::error_class(code) };
        let has_own_errors = class == abi().err_in_status;
        let read = |watched: &mut Watched, position| {
            let status = statuses.get(position);
            watched.error = status.map_or(code, Status::error);
            watched.end(if has_own_errors { watched.error } else { code }, status);
        };
        if class == SUCCESS || has_own_errors || class == abi().err_truncate {
            // With an error, MPICH completes what it can and leaves the flag unset.
            let done =
                if has_own_errors && matches!(done, Done::AllIf(_)) { Done::All } else { done };
            match done.listed() {
                None => all.iter_mut().for_each(|watched| read(watched, watched.index)),
                Some(listed) => {
                    for (position, index) in listed.enumerate() {
                        if let Ok(found) = all.binary_search_by_key(&index, |it| it.index) {
                            read(&mut all[found], position);
                        }
                    }
                }
            }
        }
        // A request that was freed with no status to show for it has failed.
        for watched in all.iter_mut().filter(|it| it.is_pending()) {
            if handles.get(watched.index) != Some(watched.handle) {
                watched.fate = Fate::Failed;
            }
        }
    }
}
