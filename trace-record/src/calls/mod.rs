//! The handlers: what is logged around each kind of call.

mod collective;
mod communicator;
mod completion;
mod file;
mod lifetime;
mod point_to_point;

use std::ffi::c_int;
use std::sync::OnceLock;

use trace_format::log::{Description, Guard, State};

pub use collective::Share;
pub use completion::Done;
pub use point_to_point::{Source, To};

use crate::abi::{Arg, Handle, SUCCESS};
use crate::communicators::Comm;
use crate::session::Session;
use crate::{bypass, mpi};

/// Up to this many requests in one call need no allocation.
const FEW: usize = 8;

/// A function's state, which is described when the function is first called.
pub type LazyState = OnceLock<State>;

/// A count and a datatype.
#[derive(Clone, Copy)]
pub struct Data(pub Arg, pub Arg);

/// One call to MPI while the process is being recorded.
#[derive(Clone, Copy)]
pub struct Call {
    session: &'static Session,
    name: &'static str,
    state: &'static LazyState,
    /// Whether counts are `MPI_Count` rather than `int`.
    large: bool,
}

impl Call {
    #[inline]
    pub fn new(name: &'static str, state: &'static LazyState, large: bool) -> Option<Self> {
        let session = Session::current().filter(|_| !bypass::is_on())?;
        Some(Self { session, name, state, large })
    }

    /// Logs a state and nothing else.
    #[inline]
    pub fn plain(self, real: impl FnOnce() -> c_int) -> c_int {
        let _inside = self.enter();
        real()
    }

    /// Logs a state on a communicator.
    #[inline]
    pub fn on(self, comm: Arg, real: impl FnOnce() -> c_int) -> c_int {
        let _inside = self.enter_on(self.comm(comm));
        real()
    }

    #[inline]
    fn state(self) -> State {
        self.state_with_cargo("")
    }

    #[inline]
    fn state_with_cargo(self, format: &str) -> State {
        let description = Description::new(self.name).format(format);
        *self.state.get_or_init(|| self.session.log.describe_state(description))
    }

    #[inline]
    fn enter(self) -> Guard<'static> {
        self.session.log.open(self.state())
    }

    #[inline]
    fn enter_on(self, comm: Comm) -> Guard<'static> {
        let state = self.state();
        self.session.log.now().on(comm.logged).open(state)
    }

    #[inline]
    fn comm(self, comm: Arg) -> Comm {
        self.session.communicators.get(comm.handle())
    }

    #[inline]
    unsafe fn bytes(self, Data(count, datatype): Data) -> Option<u64> {
        mpi::bytes(if self.large { count.0 as i64 } else { count.int().into() }, datatype.handle())
    }
}

/// The handle that a call has put in `output`, if it succeeded.
#[inline]
unsafe fn created(code: c_int, output: Arg) -> Option<Handle> {
    if code == SUCCESS { output.read() } else { None }
}
