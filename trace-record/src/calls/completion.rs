//! Waits and tests, cancellation, and the freeing of requests.

use std::ffi::c_int;

use smallvec::SmallVec;
use trace_format::log::{Guard, Request};

use super::{Call, FEW};
use crate::abi::{Handle, SUCCESS, abi};
use crate::argument::{Arg, Status, StatusRoom};
use crate::communicators::Comm;
use crate::mpi;
use crate::operation::Arrival;
use crate::requests::{Requests, Slot};

/// How a wait or a test says which of its requests are complete.
#[derive(Clone, Copy)]
pub enum Done {
    /// All are.
    All,
    /// All are, if this flag is set.
    AllIf(Arg),
    /// The one with this index is.
    One(Arg),
    /// This many are, with these indices.
    Some(Arg, Arg),
}

/// An active request of a wait or a test.
struct Watched {
    index: usize,
    handle: Handle,
    /// It has none if the recorder does not follow its operation, such as a file's read.
    slot: Option<Slot>,
    reading: Reading,
    fate: Fate,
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
    /// It was cancelled, or has failed.
    Dropped,
}

type Watchlist = SmallVec<[Watched; FEW]>;

impl Call<'_> {
    pub unsafe fn wait(&self, count: Arg, handles: Arg, done: Done) -> c_int {
        let (state, mut watched) = (self.state(), Watchlist::new());
        let inside = {
            let mut requests = self.session.requests.lock();
            self.watch(&mut requests, count, handles, &mut watched);
            let mut now = self.log().now();
            let inside = now.called_from(self.site).open(state);
            now.await_requests(under_way(&requests, &watched));
            inside
        };
        let code = self.learn_fates(count, handles, done, &mut watched);
        self.settle(inside, &watched);
        code
    }

    /// A test that completes nothing is folded with those around it, even one of null requests.
    pub unsafe fn test(&self, count: Arg, handles: Arg, done: Done) -> c_int {
        let (poll, mut watched) = (self.poll(), Watchlist::new());
        self.watch(&mut self.session.requests.lock(), count, handles, &mut watched);
        let code = self.learn_fates(count, handles, done, &mut watched);
        if watched.iter().all(|one| matches!(one.fate, Fate::Pending)) {
            let mut requests = self.session.requests.lock();
            self.log().failed_test(poll, under_way(&requests, &watched));
            self.put_back(&mut requests, &watched);
        } else {
            self.settle(self.enter_since(poll.start, None), &watched);
        }
        code
    }

    /// A test of something other than whole requests.
    pub unsafe fn test_flag(&self, flag: Arg) -> c_int {
        self.poll_flag(None, flag)
    }

    pub(super) unsafe fn poll_flag(&self, comm: Option<Comm>, flag: Arg) -> c_int {
        let poll = self.poll();
        let code = self.real();
        match code != SUCCESS || flag.is_set() {
            true => drop(self.enter_since(poll.start, comm)),
            false => self.log().failed_test(poll, []),
        }
        code
    }

    pub unsafe fn cancel(&self, request: Arg) -> c_int {
        if let Some(handle) = request.handle_at(0) {
            self.session.requests.lock().cancel(handle);
        }
        self.plain()
    }

    pub unsafe fn free_request(&self, request: Arg) -> c_int {
        let _inside = self.enter();
        let mut requests = self.session.requests.lock();
        if let Some(slot) = request.handle_at(0).and_then(|handle| requests.detach(handle)) {
            requests.abandon(slot, self.log());
        }
        drop(requests);
        self.real()
    }

    /// Lists the call's active requests, and detaches them from their handles.
    #[inline(always)]
    unsafe fn watch(
        &self,
        requests: &mut Requests,
        count: Arg,
        handles: Arg,
        watched: &mut Watchlist,
    ) {
        let null = abi().request_null;
        for index in 0..count.int().max(0) as usize {
            let Some(handle) = handles.handle_at(index).filter(|&it| it != null) else { continue };
            let (slot, mut reading) = (requests.detach(handle), Reading::default());
            if let Some(slot) = slot {
                let tracked = &requests.all[slot];
                if tracked.is_inactive() {
                    requests.attach(handle, slot, self.log());
                    continue;
                }
                reading.message = tracked.receive.is_some() && tracked.assumed_bytes.is_none();
                reading.cancellation = tracked.was_cancel_asked;
            }
            watched.push(Watched { index, handle, slot, reading, fate: Fate::Pending });
        }
    }

    /// Makes the call, with statuses of ours if the program has none and they are needed.
    #[inline]
    unsafe fn learn_fates(
        &self,
        count: Arg,
        handles: Arg,
        done: Done,
        watched: &mut [Watched],
    ) -> c_int {
        let mut own = SmallVec::<[StatusRoom; FEW]>::new();
        let mut statuses = Some(self.last()).filter(|given| given.0 != abi().status_ignore);
        let code = if statuses.is_none() && watched.iter().any(Watched::needs_status) {
            own.resize(
                if matches!(done, Done::One(_)) { 1 } else { count.int() as usize },
                StatusRoom::default(),
            );
            self.real_with(*statuses.insert(Arg::from(&mut own[..])))
        } else {
            self.real()
        };
        read_fates(code, handles, done, statuses, watched);
        code
    }

    /// Logs what has ended, and ends the call's state.
    #[inline(always)]
    unsafe fn settle(&self, inside: Guard<'_>, watched: &[Watched]) {
        let (mut completed, mut overtakers) = (SmallVec::<[Request; FEW]>::new(), Vec::new());
        let mut requests = self.session.requests.lock();
        let mut now = self.log().now();
        for &Watched { slot, fate, .. } in watched {
            let Some(slot) = slot.filter(|_| !matches!(fate, Fate::Pending)) else { continue };
            let tracked = &mut requests.all[slot];
            tracked.was_cancel_asked = false;
            match (tracked.started.take(), fate) {
                (Some(request), Fate::Dropped) => _ = now.drop_request(request),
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
    fn needs_status(&self) -> bool {
        self.reading != Reading::default()
    }

    /// Notes what has become of it, if the call says that it ended with `code` and `status`.
    #[inline(always)]
    unsafe fn end(&mut self, code: c_int, status: Option<Status>) {
        self.fate = match status {
            _ if !mpi::took_message(code) => Fate::Pending,
            Some(status) if self.reading.cancellation && mpi::was_cancelled(status) => {
                Fate::Dropped
            }
            Some(status) if self.reading.message => Fate::Completed(Arrival::of(code, status)),
            _ => Fate::Completed(None),
        };
    }
}

#[inline(always)]
fn under_way(requests: &Requests, watched: &[Watched]) -> impl Iterator<Item = Request> {
    watched.iter().filter_map(|one| one.slot).flat_map(|slot| requests.all[slot].under_way())
}

/// Learns from the outputs of a call that returned `code` what became of each watched request.
#[inline]
unsafe fn read_fates(
    code: c_int,
    handles: Arg,
    done: Done,
    statuses: Option<Arg>,
    all: &mut [Watched],
) {
    let class = if code == SUCCESS { code } else { mpi::error_class(code) };
    let has_own_errors = class == abi().err_in_status;
    let read = |watched: &mut Watched, position| {
        let status = statuses.and_then(|statuses| statuses.status_at(position));
        watched.end(status.filter(|_| has_own_errors).map_or(code, |it| it.error()), status);
    };
    if class == SUCCESS || has_own_errors || class == abi().err_truncate {
        let listed = match done {
            // With an error, MPICH completes what it can and leaves the flag unset.
            Done::AllIf(flag) if !flag.is_set() && !has_own_errors => None,
            Done::All | Done::AllIf(_) => {
                all.iter_mut().for_each(|watched| read(watched, watched.index));
                None
            }
            Done::One(index) => Some((1, index)),
            Done::Some(count, indices) => count.read::<c_int>().map(|count| (count, indices)),
        };
        // `MPI_UNDEFINED` is negative, as a count and as an index.
        let (count, indices) = listed.unwrap_or((0, Arg(0)));
        for position in 0..count.max(0) as usize {
            let index = indices.at::<c_int>(position).unwrap_or(-1) as usize;
            if let Ok(found) = all.binary_search_by_key(&index, |watched| watched.index) {
                read(&mut all[found], position);
            }
        }
    }
    // A request that was freed with no status to show for it has failed.
    for watched in all.iter_mut().filter(|it| matches!(it.fate, Fate::Pending)) {
        if handles.handle_at(watched.index) != Some(watched.handle) {
            watched.fate = Fate::Dropped;
        }
    }
}
