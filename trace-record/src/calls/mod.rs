//! The handlers: what is logged around each kind of call.

mod collective;
mod communicator;
mod completion;
mod file;
mod long_list;
mod one_sided;
mod partitioned;
mod point_to_point;
mod probe;
mod run;

use std::ffi::c_int;
use std::sync::OnceLock;

use smallvec::SmallVec;
use trace_format::log::{CallSite, Description, Guard, Logger, Moment, Poll, Receipt, State};
use trace_format::mpi::Form;
use trace_format::{Signature, Time};

pub use collective::Share;
pub use completion::Done;
pub use partitioned::{Partitioned, Parts};
pub use point_to_point::{Source, To};

use crate::abi::{Handle, SUCCESS, abi};
use crate::argument::{Arg, Handles, Status, StatusRoom, Statuses};
use crate::communicators::{Comm, Kind};
use crate::failure::out_of_memory;
use crate::function::Forwarded;
use crate::loader::Symbol;
use crate::operation::{Arrival, Persistent};
use crate::recorder::Recorder;
use crate::requests::Tracked;
use crate::thread::Thread;
use crate::{datatypes, mpi};

/// Up to this many requests in one call need no allocation.
const FEW: usize = 8;

/// A count and a datatype.
#[derive(Clone, Copy)]
pub struct Data(pub Arg, pub Arg);

impl Data {
    pub const NONE: Self = Self(Arg(0), Arg(0));
}

/// An MPI function that is recorded.
pub struct Row {
    /// The name of its state, which a large-count twin shares.
    pub name: &'static str,
    /// Which of a collective's three functions it is.
    pub form: Form,
    pub parameters: usize,
    /// Whether counts are `MPI_Count` rather than `int`.
    pub is_large: bool,
    /// The functions that the recorder hides under the `MPI_` name and the `PMPI_` name. They differ
    /// if another profiling tool is loaded after it.
    pub next: [Symbol; 2],
    /// It is described when the function is first called.
    pub state: OnceLock<State>,
    /// It must be given a call to this row's function.
    pub handler: unsafe fn(&Call) -> c_int,
}

/// One call of the program to MPI, while the process is being recorded.
pub struct Call<'a> {
    pub recorder: &'static Recorder,
    pub thread: &'a Thread,
    pub row: &'static Row,
    pub real: &'a Forwarded<'a>,
    pub site: Option<CallSite>,
}

impl Call<'_> {
    /// Logs a state and nothing else.
    pub fn plain(&self) -> c_int {
        let _inside = self.enter();
        self.real()
    }

    /// Logs a state on a communicator.
    pub fn on(&self, comm: Arg) -> c_int {
        self.real_or_refused(&mut self.enter_on(self.comm(comm)))
    }

    /// Logs a query that MPI answers by itself. A loop of those does not get the program anywhere.
    pub fn ask(&self, comm: Option<Arg>) -> c_int {
        let comm = comm.map_or(self.log().world(), |comm| self.comm(comm).logged);
        let (poll, code) = (self.poll(), self.real());
        self.log().query(poll, comm);
        code
    }

    /// Makes a call that sends or is collective. If MPI refuses it, the log takes that back.
    #[inline(always)]
    fn real_or_refused(&self, inside: &mut Guard<'_>) -> c_int {
        let code = self.real();
        if !mpi::took_message(code) {
            self.log().now().refused(inside);
        }
        code
    }

    /// Makes the call.
    #[inline(always)]
    fn real(&self) -> c_int {
        self.thread.as_program(|| self.real.call())
    }

    /// Makes a call whose last parameter is `count` statuses, and lets `read` see them. If the
    /// program ignores them and they are `needed`, the call is given some of the recorder's.
    #[inline(always)]
    fn real_with_statuses(
        &self,
        count: usize,
        needed: bool,
        read: impl FnOnce(c_int, Statuses),
    ) -> c_int {
        let mut own = SmallVec::<[StatusRoom; FEW]>::new();
        let mut statuses = self.real.last();
        if statuses.0 == abi().status_ignore {
            statuses = Arg(0);
            if needed {
                own.try_reserve_exact(count).unwrap_or_else(|_| out_of_memory());
                own.resize(count, StatusRoom::default());
                statuses = Arg::from(&mut own[..]);
                // SAFETY: there is room for `count` statuses until this function returns.
                unsafe { self.real.replace_last(statuses) };
            }
        }
        let code = self.real();
        // SAFETY: the pointer is null, or MPI has just been allowed to write so many there.
        read(code, unsafe { statuses.statuses(count) });
        code
    }

    /// Makes a call whose last parameter is a status, and lets `read` see that.
    #[inline(always)]
    fn real_reading<T>(&self, read: impl FnOnce(c_int, Status) -> Option<T>) -> (c_int, Option<T>) {
        let mut result = None;
        let code = self.real_with_statuses(1, true, |code, statuses| {
            result = statuses.get(0).and_then(|status| read(code, status));
        });
        (code, result)
    }

    /// Makes a call that receives or finds a message.
    #[inline(always)]
    fn real_arrival(&self) -> (c_int, Option<Arrival>) {
        self.real_reading(Arrival::of)
    }

    #[inline]
    fn log(&self) -> &'static Logger {
        &self.recorder.recording.log
    }

    #[inline]
    fn state(&self) -> State {
        self.state_with_cargo("")
    }

    #[inline]
    fn state_with_cargo(&self, format: &str) -> State {
        let describe = || self.log().describe_state(Description::new(self.row.name).format(format));
        *self.row.state.get_or_init(describe)
    }

    #[inline]
    fn enter(&self) -> Guard<'static> {
        let state = self.state();
        self.log().now().called_from(self.site).open(state)
    }

    #[inline]
    fn enter_on(&self, comm: Comm) -> Guard<'static> {
        self.enter_with(comm, |_| ()).0
    }

    /// Enters the call's state, and logs `details` at the same moment.
    #[inline(always)]
    fn enter_with<T>(
        &self,
        comm: Comm,
        details: impl FnOnce(&mut Moment<'static>) -> T,
    ) -> (Guard<'static>, T) {
        let state = self.state();
        let mut now = self.log().now();
        let inside = now.on(comm.logged).called_from(self.site).open(state);
        (inside, details(&mut now))
    }

    /// Notes the start of a test, a probe or a query, which is logged only when its result is known.
    #[inline]
    fn poll(&self) -> Poll {
        self.thread.open_call.set(None);
        let (state, start) = (self.state(), self.log().time());
        self.recorder.recording.sampler.begin_poll(start);
        Poll { state, site: self.site, start }
    }

    /// Enters the state of a test or a probe that began at `start` and has succeeded.
    fn enter_since(&self, start: Time, comm: Option<Comm>) -> Guard<'static> {
        let (state, comm) = (self.state(), comm.map_or(self.log().world(), |comm| comm.logged));
        self.log().since(start).on(comm).called_from(self.site).open(state)
    }

    #[inline(always)]
    fn comm(&self, comm: Arg) -> Comm {
        self.group(Kind::Communicator, comm)
    }

    #[inline(always)]
    fn group(&self, kind: Kind, handle: Arg) -> Comm {
        self.recorder.communicators.get(kind, kind.handle(handle))
    }

    #[inline]
    fn bytes(&self, Data(count, datatype): Data) -> Option<u64> {
        let count = if self.row.is_large { count.0 as i64 } else { count.int().into() };
        mpi::bytes(count, datatype.handle())
    }

    /// With a count of 0, the datatype may be anything.
    #[inline]
    fn signature_of(&self, Data(count, datatype): Data) -> &'static Signature {
        if count.int() <= 0 {
            return &Signature::UNKNOWN;
        }
        let (datatypes, datatype) = (&self.recorder.datatypes, datatype.handle());
        let known = datatypes.lock().get(datatype);
        known.unwrap_or_else(|| {
            // MPI may call the program while it decodes, so the lock is not held for that.
            let signature = datatypes::decode(datatype);
            datatypes.lock().insert(datatype, signature)
        })
    }

    /// Makes a call that frees a datatype, which is not logged.
    pub fn free_datatype(&self, datatype: Handles) -> c_int {
        datatype.get(0).into_iter().for_each(|it| self.recorder.datatypes.lock().forget(it));
        self.real()
    }

    /// Remembers what the call's new request stands for, and passes `code` on.
    #[inline(always)]
    fn track(&self, code: c_int, tracked: Tracked) -> c_int {
        let mut requests = self.recorder.requests.lock();
        let slot = requests.all.insert(tracked);
        // SAFETY: in every function that creates a request, its place is the last parameter.
        match created(code, unsafe { self.real.last().one_handle() }) {
            Some(handle) => requests.attach(handle, slot, self.log()),
            None => requests.abandon(slot, self.log()),
        }
        code
    }

    /// Logs a call that prepares a persistent request, which may have nothing to log when started.
    fn prepare(&self, comm: Comm, persistent: Option<Persistent>) -> c_int {
        let _inside = self.enter_on(comm);
        let code = self.real();
        let Some(persistent) = persistent.map(Box::new) else { return code };
        self.track(code, Tracked { persistent: Some(persistent), ..Tracked::default() })
    }

    /// Amends the records of receives that prove to have overtaken another.
    #[inline]
    fn amend(&self, overtakers: Vec<(Receipt, u32)>) {
        for (receipt, more) in overtakers {
            self.log().overtook(receipt, more);
        }
    }
}

/// The handle that a call has put in `output`, if it succeeded.
#[inline]
fn created(code: c_int, output: Handles) -> Option<Handle> {
    if code == SUCCESS { output.get(0) } else { None }
}
