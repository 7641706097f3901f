//! Starting, pausing and ending the recording.

use std::ffi::c_int;

use super::Call;
use crate::abi::{Arg, SUCCESS};
use crate::library::pmpi;
use crate::session::Session;

// These two have no rows, since there is no recording yet to log them in.

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn MPI_Init(argc: Arg, argv: Arg) -> c_int {
    started(pmpi!(MPI_Init(argc, argv)))
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn MPI_Init_thread(argc: Arg, argv: Arg, want: Arg, got: Arg) -> c_int {
    started(pmpi!(MPI_Init_thread(argc, argv, want, got)))
}

unsafe fn started(code: c_int) -> c_int {
    if code == SUCCESS && Session::current().is_none() {
        Session::start();
    }
    code
}

impl Call {
    /// The log outlasts the call, in which ranks can hang and attribute callbacks can communicate.
    pub fn finalize(self, real: impl FnOnce() -> c_int) -> c_int {
        let code = self.plain(real);
        self.session.finish();
        code
    }

    pub fn control(self, level: Arg, real: impl FnOnce() -> c_int) -> c_int {
        match level.int() {
            0 => self.session.log.pause(),
            _ => self.session.log.resume(),
        }
        real()
    }
}
