//! File reads and writes, whose states end with their bytes as cargo.

use std::ffi::c_int;

use trace_format::cargo::Value;

use super::{Call, Data};
use crate::abi::SUCCESS;
use crate::argument::{Arg, Status};
use crate::mpi;

impl Call {
    /// A blocking read or write, which at the end of a file can move less than it asks for.
    pub unsafe fn transfer(&self, data: Data, status: Arg) -> c_int {
        self.count_bytes(data, || {
            let (code, status) = Status::of(status, |status| self.real_with(status));
            (code, if code == SUCCESS { mpi::bytes_transferred(&status) } else { 0 })
        })
    }

    /// The start of a non-blocking or split read or write, which counts all that it asks for.
    pub unsafe fn start_transfer(&self, data: Data) -> c_int {
        self.count_bytes(data, || (self.real(), u64::MAX))
    }

    /// `real` gives the call's result and the most that it can have moved.
    unsafe fn count_bytes(&self, data: Data, real: impl FnOnce() -> (c_int, u64)) -> c_int {
        let inside = self.session.log.open(self.state_with_cargo("bytes=%l"));
        let (code, most) = real();
        let asked = if code == SUCCESS { self.bytes(data).unwrap_or(0) } else { 0 };
        self.session.log.now().close(inside, &[Value::I64(asked.min(most) as i64)]);
        code
    }
}
