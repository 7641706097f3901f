//! Calls on files. The states of reads and writes end with their bytes as cargo.

use std::ffi::c_int;

use trace_format::cargo::Value;
use trace_format::log::Guard;

use super::{Call, Data};
use crate::abi::SUCCESS;
use crate::argument::Arg;
use crate::communicators::{Comm, Kind};
use crate::mpi;
use crate::operation::Collective;
use crate::requests::Tracked;

impl Call<'_> {
    pub fn on_file(&self, file: Arg) -> c_int {
        let _inside = self.enter_on(self.group(Kind::File, file));
        self.real()
    }

    /// A blocking read or write, which at the end of a file can move less than it asks for.
    pub fn transfer(&self, file: Arg, data: Data) -> c_int {
        let inside = self.enter_on(self.transferring(file));
        let (code, moved) = self
            .real_reading(|code, status| (code == SUCCESS).then(|| mpi::bytes_transferred(status)));
        self.leave_counting(inside, code, data, moved.unwrap_or(0))
    }

    /// The start of a non-blocking or split read or write, which counts all that it asks for.
    pub fn start_transfer(&self, file: Arg, data: Data) -> c_int {
        let inside = self.enter_on(self.transferring(file));
        self.leave_counting(inside, self.real(), data, u64::MAX)
    }

    /// The start of a non-blocking read or write that all ranks of the file make together.
    pub fn start_collective_transfer(&self, file: Arg, data: Data) -> c_int {
        let file = self.transferring(file);
        let collective = Collective { comm: file.logged, state: self.state(), details: None };
        let (inside, request) = self.enter_with(file, |now| collective.start(now));
        let code = self.track(self.real(), Tracked::started(Some(request)));
        self.leave_counting(inside, code, data, u64::MAX)
    }

    /// The file's group. This also describes the call's state, as one that has cargo.
    fn transferring(&self, file: Arg) -> Comm {
        self.state_with_cargo("bytes=%l");
        self.group(Kind::File, file)
    }

    fn leave_counting(&self, inside: Guard<'_>, code: c_int, data: Data, most: u64) -> c_int {
        let asked = if code == SUCCESS { self.bytes(data).unwrap_or(0) } else { 0 };
        self.log().now().close(inside, &[Value::I64(asked.min(most) as i64)]);
        code
    }
}
