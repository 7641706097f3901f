//! The handlers: what is logged around each kind of call.

mod collective;
mod communicator;
mod completion;
mod file;
mod one_sided;
mod point_to_point;
mod probe;
mod run;

use std::ffi::c_int;
use std::sync::OnceLock;

use trace_format::Time;
use trace_format::log::{CallSite, Description, Guard, Logger, Moment, Poll, Receipt, State};
use trace_format::mpi::Form;

pub use collective::Share;
pub use completion::Done;
pub use point_to_point::{Source, To};

use crate::abi::{Handle, SUCCESS, abi};
use crate::argument::{Arg, Status, StatusRoom};
use crate::bypass::Bypass;
use crate::communicators::{Comm, Kind};
use crate::function::{Arguments, forward};
use crate::loader::Symbol;
use crate::mpi;
use crate::operation::{Arrival, Persistent};
use crate::requests::Tracked;
use crate::session::Session;

/// Up to this many requests in one call need no allocation.
const FEW: usize = 8;

/// A count and a datatype.
#[derive(Clone, Copy)]
pub struct Data(pub Arg, pub Arg);

/// An MPI function that is recorded.
pub struct Row {
    /// The name of its state, which a large-count twin shares.
    pub name: &'static str,
    /// Which of a collective's three functions it is.
    pub form: Form,
    pub parameters: usize,
    /// Whether counts are `MPI_Count` rather than `int`.
    pub is_large: bool,
    pub real: Symbol,
    /// It is described when the function is first called.
    pub state: OnceLock<State>,
    pub handler: unsafe fn(&Call) -> c_int,
}

/// One call of the program to MPI, while the process is being recorded.
pub struct Call<'a> {
    pub session: &'static Session,
    pub row: &'static Row,
    pub arguments: &'a Arguments,
    pub site: Option<CallSite>,
    pub bypass: &'a Bypass,
}

impl Call<'_> {
    /// Logs a state and nothing else.
    pub unsafe fn plain(&self) -> c_int {
        let _inside = self.enter();
        self.real()
    }

    /// Logs a state on a communicator.
    pub unsafe fn on(&self, comm: Arg) -> c_int {
        let _inside = self.enter_on(self.comm(comm));
        self.real()
    }

    /// Makes the call.
    #[inline(always)]
    unsafe fn real(&self) -> c_int {
        self.bypass.except_during(|| forward(&self.row.real, self.row.parameters, self.arguments))
    }

    /// The last argument. It is the status or the new request of any function that has one.
    #[inline]
    fn last(&self) -> Arg {
        self.arguments[self.row.parameters - 1].get()
    }

    /// Makes the call with statuses other than the program's.
    #[inline(always)]
    unsafe fn real_with(&self, statuses: Arg) -> c_int {
        self.arguments[self.row.parameters - 1].set(statuses);
        self.real()
    }

    /// Makes the call and lets `read` see its status, even if the program ignores that.
    #[inline(always)]
    unsafe fn real_reading<T>(
        &self,
        read: impl FnOnce(c_int, Status) -> Option<T>,
    ) -> (c_int, Option<T>) {
        let mut own = StatusRoom::default();
        let status =
            if self.last().0 == abi().status_ignore { Arg::from(&mut own) } else { self.last() };
        let code = self.real_with(status);
        (code, status.status_at(0).and_then(|status| read(code, status)))
    }

    /// Makes a call that receives or finds a message.
    #[inline(always)]
    unsafe fn real_arrival(&self) -> (c_int, Option<Arrival>) {
        self.real_reading(|code, status| Arrival::of(code, status))
    }

    #[inline]
    fn log(&self) -> &'static Logger {
        &self.session.recording.log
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

    /// Notes the start of a test or a probe, which is logged only when its result is known.
    #[inline]
    fn poll(&self) -> Poll {
        Poll { state: self.state(), site: self.site, start: self.log().time() }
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
        self.session.communicators.get(kind, kind.handle(handle))
    }

    #[inline]
    unsafe fn bytes(&self, Data(count, datatype): Data) -> Option<u64> {
        let count = if self.row.is_large { count.0 as i64 } else { count.int().into() };
        mpi::bytes(count, datatype.handle())
    }

    /// Remembers what the call's new request stands for, and passes `code` on.
    #[inline(always)]
    unsafe fn track(&self, code: c_int, tracked: Tracked) -> c_int {
        let mut requests = self.session.requests.lock();
        let slot = requests.all.insert(tracked);
        match created(code, self.last()) {
            Some(handle) => requests.attach(handle, slot, self.log()),
            None => requests.abandon(slot, self.log()),
        }
        code
    }

    /// Logs a call that prepares a persistent request, which may have nothing to log when started.
    unsafe fn prepare(&self, comm: Comm, persistent: Option<Persistent>) -> c_int {
        let _inside = self.enter_on(comm);
        let code = self.real();
        let Some(persistent) = persistent.map(Box::new) else { return code };
        self.track(code, Tracked { persistent: Some(persistent), ..Tracked::default() })
    }

    /// Amends the records of receives that prove to have overtaken another.
    #[inline]
    fn amend(&self, overtakers: Vec<Receipt>) {
        for receipt in overtakers {
            self.log().overtook_another(receipt);
        }
    }
}

/// The handle that a call has put in `output`, if it succeeded.
#[inline]
unsafe fn created(code: c_int, output: Arg) -> Option<Handle> {
    if code == SUCCESS { output.handle_at(0) } else { None }
}
