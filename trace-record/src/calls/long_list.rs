//! Waits and tests for a few of very many requests.
//!
//! A server may keep thousands of receives pending, and pass them all to each `MPI_Waitany`. Looking
//! each of them up, and logging that it is awaited, would cost far more than the call. So the
//! handles are only copied, and those that have ended are looked up afterwards. What the call waits
//! for is logged only once it has waited long.

use std::ffi::c_int;
use std::sync::Arc;

use super::Call;
use super::completion::{Done, Watchlist};
use crate::abi::{Handle, SUCCESS};
use crate::argument::Handles;
use crate::failure::out_of_memory;
use crate::requests::Requests;

/// The most requests that are always looked up before the call.
const SHORT: usize = 64;

/// Whether a call is one of these. One that completes all its requests must look at each anyway.
#[inline]
pub(super) fn is_long(handles: Handles, done: Done) -> bool {
    handles.count() > SHORT && !matches!(done, Done::All)
}

impl Call<'_> {
    #[inline(never)]
    pub(super) fn wait_for_few(&self, handles: Handles, done: Done) -> c_int {
        let (state, given) = (self.state(), copy(handles));
        let mut requests = self.recorder.requests.lock();
        let mut now = self.log().now();
        let (inside, thread) = (now.called_from(self.site).open(state), now.thread());
        drop(now);
        self.recorder.long_waits.set(requests.begin_long_wait(thread, &given, self.log().time()));
        drop(requests);
        let (code, ended) = self.real_with_ended(handles, &given, done);
        self.recorder.requests.lock().end_long_wait(thread);
        self.settle(inside, &ended);
        code
    }

    #[inline(never)]
    pub(super) fn test_for_few(&self, handles: Handles, done: Done) -> c_int {
        let (poll, given) = (self.poll(), copy(handles));
        let (code, ended) = self.real_with_ended(handles, &given, done);
        let mut requests = self.recorder.requests.lock();
        if ended.is_empty() {
            let listed =
                if requests.has_polled_long(poll.start, given.len()) { &given[..] } else { &[] };
            self.log().failed_test(poll, requests.under_way(listed));
        } else {
            requests.has_polled_until(poll.start);
            drop(requests);
            self.settle(self.enter_since(poll.start, None), &ended);
        }
        code
    }

    /// Makes the call, and lists the requests that it has ended. Their handles were the `given` ones.
    fn real_with_ended(
        &self,
        handles: Handles,
        given: &[Handle],
        done: Done,
    ) -> (c_int, Watchlist) {
        let mut ended = Watchlist::new();
        self.recorder.requests.lock().undetached += 1;
        let code = self.real_with_statuses(done.statuses(handles), true, |code, statuses| {
            let mut indices: Vec<_> = match done.listed().filter(|_| code == SUCCESS) {
                Some(listed) => listed.collect(),
                None => (0..given.len()).collect(),
            };
            indices.sort_unstable();
            let mut requests = self.recorder.requests.lock();
            let handles_before = indices.into_iter().filter_map(|at| Some((at, *given.get(at)?)));
            self.watch(&mut requests, handles_before, Requests::detach_late, &mut ended);
            requests.leave_undetached(self.log());
            drop(requests);
            ended.read_fates(code, handles, done, statuses);
        });
        self.put_back_pending(&mut ended);
        (code, ended)
    }
}

fn copy(handles: Handles) -> Arc<Vec<Handle>> {
    let mut given = Vec::new();
    given.try_reserve_exact(handles.count()).unwrap_or_else(|_| out_of_memory());
    given.extend(handles.iter());
    Arc::new(given)
}
