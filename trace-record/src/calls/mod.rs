//! The handlers: what is logged around each kind of call.

mod collective;
mod communicator;
mod completion;
mod file;
mod point_to_point;
mod run;

use std::ffi::c_int;
use std::sync::OnceLock;

use trace_format::log::{Description, Guard, State};

pub use collective::Share;
pub use completion::Done;
pub use point_to_point::{Source, To};

use crate::abi::{Handle, SUCCESS};
use crate::argument::Arg;
use crate::communicators::Comm;
use crate::function::{Arguments, forward};
use crate::loader::Symbol;
use crate::session::Session;
use crate::stack::Frame;
use crate::{bypass, mpi};

/// Up to this many requests in one call need no allocation.
const FEW: usize = 8;

/// A count and a datatype.
#[derive(Clone, Copy)]
pub struct Data(pub Arg, pub Arg);

/// An MPI function that is recorded.
pub struct Row {
    /// The name of its state, which a large-count twin shares.
    pub name: &'static str,
    pub parameters: &'static [&'static str],
    /// Whether counts are `MPI_Count` rather than `int`.
    pub is_large: bool,
    pub real: Symbol,
    /// It is described when the function is first called.
    pub state: OnceLock<State>,
    pub handler: unsafe fn(&Call) -> c_int,
}

/// One call to MPI while the process is being recorded.
pub struct Call {
    pub session: &'static Session,
    pub row: &'static Row,
    pub arguments: Arguments,
    pub caller: Frame,
}

impl Call {
    /// Makes the call.
    #[inline]
    pub unsafe fn real(&self) -> c_int {
        bypass::except_during(|| forward(&self.row.real, &self.arguments))
    }

    /// Makes the call with other statuses, which are the last parameter of all that have any.
    #[inline]
    unsafe fn real_with(&self, statuses: Arg) -> c_int {
        let mut arguments = self.arguments;
        arguments[self.row.parameters.len() - 1] = statuses;
        bypass::except_during(|| forward(&self.row.real, &arguments))
    }

    /// Logs a state and nothing else.
    #[inline]
    pub unsafe fn plain(&self) -> c_int {
        let _inside = self.enter();
        self.real()
    }

    /// Logs a state on a communicator.
    #[inline]
    pub unsafe fn on(&self, comm: Arg) -> c_int {
        let _inside = self.enter_on(self.comm(comm));
        self.real()
    }

    #[inline]
    fn state(&self) -> State {
        self.state_with_cargo("")
    }

    #[inline]
    fn state_with_cargo(&self, format: &str) -> State {
        let description = Description::new(self.row.name).format(format);
        *self.row.state.get_or_init(|| self.session.log.describe_state(description))
    }

    #[inline]
    fn enter(&self) -> Guard<'static> {
        self.session.log.open(self.state())
    }

    #[inline]
    fn enter_on(&self, comm: Comm) -> Guard<'static> {
        let state = self.state();
        self.session.log.now().on(comm.logged).open(state)
    }

    #[inline]
    fn comm(&self, comm: Arg) -> Comm {
        self.session.communicators.get(comm.handle())
    }

    #[inline]
    unsafe fn bytes(&self, Data(count, datatype): Data) -> Option<u64> {
        mpi::bytes(
            if self.row.is_large { count.0 as i64 } else { count.int().into() },
            datatype.handle(),
        )
    }
}

/// The handle that a call has put in `output`, if it succeeded.
#[inline]
unsafe fn created(code: c_int, output: Arg) -> Option<Handle> {
    if code == SUCCESS { output.handle_at(0) } else { None }
}
