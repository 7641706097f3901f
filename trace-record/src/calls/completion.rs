//! Waits and tests, cancellation, and the freeing of requests.

use std::ffi::c_int;

use smallvec::SmallVec;
use trace_format::log::{Guard, Request};

use super::{Call, FEW};
use crate::abi::{Handle, SUCCESS, abi};
use crate::argument::{Arg, Status};
use crate::communicators::Comm;
use crate::mpi;
use crate::operation::Arrival;
use crate::requests::Tracked;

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
    tracked: Option<Tracked>,
    fate: Fate,
}

#[derive(Clone, Copy)]
enum Fate {
    Pending,
    /// With the message, if it has received one.
    Completed(Option<Arrival>),
    /// It was cancelled, or has failed.
    Dropped,
}

type Watchlist = SmallVec<[Watched; FEW]>;

impl Call<'_> {
    pub unsafe fn wait(&self, count: Arg, handles: Arg, done: Done) -> c_int {
        let (state, mut watched) = (self.state(), Watchlist::new());
        self.watch(count, handles, &mut watched);
        let mut now = self.log().now();
        let inside = now.called_from(self.site).open(state);
        now.await_requests(under_way(&watched));
        drop(now);
        let code = self.learn_fates(count, handles, done, &mut watched);
        self.settle(inside, &mut watched);
        code
    }

    /// A test that completes nothing is folded with those around it, even if it had nothing to test.
    pub unsafe fn test(&self, count: Arg, handles: Arg, done: Done) -> c_int {
        let (poll, mut watched) = (self.poll(), Watchlist::new());
        self.watch(count, handles, &mut watched);
        let code = self.learn_fates(count, handles, done, &mut watched);
        if watched.iter().all(|one| matches!(one.fate, Fate::Pending)) {
            self.log().failed_test(poll, under_way(&watched));
            self.put_back(&mut watched);
        } else {
            self.settle(self.enter_since(poll.start, None), &mut watched);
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
        if let Some(tracked) = request.handle_at(0).and_then(|handle| requests.remove(handle)) {
            requests.abandon(&tracked, &mut self.log().now());
        }
        drop(requests);
        self.real()
    }

    /// Takes the call's active requests out of the table.
    #[inline]
    unsafe fn watch(&self, count: Arg, handles: Arg, watched: &mut Watchlist) {
        let (mut requests, null) = (self.session.requests.lock(), abi().request_null);
        let given = (0..count.int().max(0) as usize).map_while(|index| handles.handle_at(index));
        for (index, handle) in given.enumerate().filter(|&(_, handle)| handle != null) {
            match requests.remove(handle) {
                Some(tracked) if tracked.is_inactive() => drop(requests.insert(handle, tracked)),
                tracked => watched.push(Watched { index, handle, tracked, fate: Fate::Pending }),
            }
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
        let mut own = SmallVec::<[Status; FEW]>::new();
        let mut statuses = Some(self.last()).filter(|given| given.0 != abi().status_ignore);
        let code = if statuses.is_none() && watched.iter().any(Watched::needs_status) {
            own.resize(
                if matches!(done, Done::One(_)) { 1 } else { count.int() as usize },
                Status::default(),
            );
            self.real_with(*statuses.insert(Arg::from(&mut own[..])))
        } else {
            self.real()
        };
        read_fates(code, handles, done, statuses, watched);
        code
    }

    /// Logs what has ended, ends the call's state, and puts back the requests that live on.
    #[inline]
    unsafe fn settle(&self, inside: Guard<'_>, watched: &mut [Watched]) {
        let (mut completed, mut overtakers) = (SmallVec::<[Request; FEW]>::new(), Vec::new());
        let mut requests = self.session.requests.lock();
        let mut now = self.log().now();
        for Watched { tracked: slot, fate, .. } in &mut *watched {
            let Some(tracked) = slot else { continue };
            let arrival = match (*fate, tracked.started) {
                (Fate::Pending, _) => continue,
                (Fate::Completed(arrival), started) => {
                    completed.extend(started);
                    arrival
                }
                (Fate::Dropped, started) => {
                    started.into_iter().for_each(|request| _ = now.drop_request(request));
                    None
                }
            };
            if let Some(receive) = tracked.receive {
                overtakers.append(&mut requests.end(receive, arrival, &mut now));
            }
            let persistent = tracked.persistent.take();
            *slot = persistent.is_some().then(|| Tracked { persistent, ..Tracked::default() });
        }
        now.close_completing(inside, &completed);
        drop((now, requests));
        self.amend(overtakers);
        self.put_back(watched);
    }

    #[inline]
    unsafe fn put_back(&self, watched: &mut [Watched]) {
        let mut requests = self.session.requests.lock();
        for Watched { handle, tracked, .. } in watched {
            if let Some(lost) = tracked.take().and_then(|it| requests.insert(*handle, it)) {
                requests.abandon(&lost, &mut self.log().now());
            }
        }
    }
}

impl Watched {
    #[inline]
    fn needs_status(&self) -> bool {
        self.tracked.as_ref().is_some_and(|it| it.receive.is_some() || it.was_cancel_asked)
    }

    /// What has become of it, if the call says that it ended with `code` and `status`.
    #[inline]
    unsafe fn fate(&self, code: c_int, status: Option<Status>) -> Fate {
        if !mpi::took_message(code) {
            return Fate::Pending;
        }
        match self.tracked.as_ref().zip(status.as_ref()) {
            Some((tracked, status)) if tracked.was_cancel_asked && mpi::was_cancelled(status) => {
                Fate::Dropped
            }
            Some((Tracked { receive: Some(receive), assumed_bytes: Some(bytes), .. }, _)) => {
                Fate::Completed(receive.incoming.assume(*bytes))
            }
            Some((Tracked { receive: Some(_), .. }, status)) => {
                Fate::Completed(Arrival::of(code, status))
            }
            _ => Fate::Completed(None),
        }
    }
}

#[inline]
fn under_way(watched: &[Watched]) -> impl Iterator<Item = Request> {
    watched.iter().filter_map(|one| one.tracked.as_ref()).flat_map(Tracked::under_way)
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
        let is_needed = has_own_errors || watched.needs_status();
        let status = statuses.filter(|_| is_needed).and_then(|it| it.status_at(position));
        let code = status.filter(|_| has_own_errors).map_or(code, |status| status.error());
        watched.fate = watched.fate(code, status);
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
