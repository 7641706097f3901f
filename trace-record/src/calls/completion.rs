//! Waits and tests, cancellation, and the freeing of requests.

use std::ffi::c_int;

use smallvec::SmallVec;
use trace_format::log::{Guard, Moment, Receipt};

use super::{Call, FEW};
use crate::abi::{Handle, SUCCESS, abi};
use crate::argument::{Arg, Status};
use crate::mpi;
use crate::requests::{Arrival, Receive, Request, Requests};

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

/// A receive among the requests of a wait or a test.
struct Watched {
    index: usize,
    handle: Handle,
    receive: Receive,
    is_persistent: bool,
    fate: Fate,
}

enum Fate {
    Pending,
    Ended(Option<Arrival>),
}

impl Call {
    #[inline]
    pub unsafe fn complete(&self, count: Arg, handles: Arg, done: Done, statuses: Arg) -> c_int {
        let inside = self.enter();
        let count = count.int().max(0) as usize;
        let mut watched = SmallVec::<[Watched; FEW]>::new();
        self.watch(count, handles, &mut watched);
        if watched.is_empty() {
            return self.real_with(statuses);
        }
        let mut own = SmallVec::<[Status; FEW]>::new();
        let statuses = if statuses.0 == abi().status_ignore {
            own.resize(if matches!(done, Done::One(_)) { 1 } else { count }, Status::default());
            Arg::from(&mut own[..])
        } else {
            statuses
        };
        let code = self.real_with(statuses);
        read_fates(code, handles, done, statuses, &mut watched);
        self.leave_receiving(inside, |requests, now| {
            let mut overtakers = Vec::new();
            for one in &watched {
                one.settle(requests, now, &mut overtakers);
            }
            overtakers
        });
        code
    }

    /// Takes a call's receives out of the table. Once MPI has freed a request, another thread may
    /// be given its handle before the call returns.
    #[inline]
    unsafe fn watch(&self, count: usize, handles: Arg, watched: &mut SmallVec<[Watched; FEW]>) {
        let by_handle = &mut self.session.requests.lock().by_handle;
        for (index, handle) in (0..count).map_while(|index| handles.handle_at(index)).enumerate() {
            let Some(request) = by_handle.remove(&handle) else { continue };
            let is_persistent = !matches!(request, Request::Receive(_));
            match request.receive() {
                Some(receive) => {
                    watched.push(Watched {
                        index,
                        handle,
                        receive,
                        is_persistent,
                        fate: Fate::Pending,
                    });
                }
                None => drop(by_handle.insert(handle, request)),
            }
        }
    }

    /// Ends the call's state, after `log` has logged its receives.
    #[inline]
    pub(super) unsafe fn leave_receiving(
        &self,
        inside: Guard<'_>,
        log: impl FnOnce(&mut Requests, &mut Moment<'_>) -> Vec<Receipt>,
    ) {
        let mut requests = self.session.requests.lock();
        let mut now = self.session.log.now();
        let overtakers = log(&mut requests, &mut now);
        now.close(inside, &[]);
        drop(now);
        for receipt in overtakers {
            self.session.log.overtook_another(receipt);
        }
    }

    pub unsafe fn cancel(&self, request: Arg) -> c_int {
        if let Some(handle) = request.handle_at(0) {
            let mut requests = self.session.requests.lock();
            if let Some(receive) = requests.by_handle.get(&handle).and_then(|it| it.receive()) {
                requests.posted.doubt(receive.ticket, receive.incoming.pattern);
            }
        }
        self.plain()
    }

    pub unsafe fn free_request(&self, request: Arg) -> c_int {
        if let Some(handle) = request.handle_at(0) {
            let mut requests = self.session.requests.lock();
            if let Some(receive) = requests.by_handle.remove(&handle).and_then(Request::receive) {
                requests.posted.abandon(receive.ticket);
            }
        }
        self.plain()
    }
}

impl Watched {
    /// Logs the receive if it has ended, and puts its request back if that lives on.
    #[inline]
    fn settle(&self, requests: &mut Requests, now: &mut Moment<'_>, overtakers: &mut Vec<Receipt>) {
        let ticket = match self.fate {
            Fate::Pending => Some(self.receive.ticket),
            Fate::Ended(arrival) => {
                overtakers.extend(requests.end(self.receive, arrival, now));
                None
            }
        };
        let request = match ticket {
            _ if self.is_persistent => Request::PersistentReceive(self.receive.incoming, ticket),
            Some(_) => Request::Receive(self.receive),
            None => return,
        };
        requests.by_handle.insert(self.handle, request);
    }
}

/// Learns from the outputs of a call that returned `code` what became of each watched receive.
#[inline]
unsafe fn read_fates(code: c_int, handles: Arg, done: Done, statuses: Arg, all: &mut [Watched]) {
    let class = if code == SUCCESS { code } else { mpi::error_class(code) };
    let fate = |position| {
        let Some(status) = statuses.status_at(position) else { return Fate::Pending };
        let code = if class == abi().err_in_status { status.error() } else { code };
        match mpi::took_message(code) {
            true => {
                Fate::Ended(Arrival::of(code, &status).filter(|_| !mpi::was_cancelled(&status)))
            }
            false => Fate::Pending,
        }
    };
    if [SUCCESS, abi().err_in_status, abi().err_truncate].contains(&class) {
        let listed = match done {
            // With an error, MPICH completes what it can and leaves the flag unset.
            Done::AllIf(flag) if !flag.is_set() && class != abi().err_in_status => None,
            Done::All | Done::AllIf(_) => {
                all.iter_mut().for_each(|watched| watched.fate = fate(watched.index));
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
                all[found].fate = fate(position);
            }
        }
    }
    // A request that was freed with no status to show for it has failed.
    for watched in all {
        if matches!(watched.fate, Fate::Pending)
            && handles.handle_at(watched.index) != Some(watched.handle)
        {
            watched.fate = Fate::Ended(None);
        }
    }
}
