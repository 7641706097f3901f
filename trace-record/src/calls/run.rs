//! Pausing and ending the recording.

use std::ffi::c_int;

use super::Call;
use crate::argument::Arg;

impl Call {
    /// The log outlasts the call, in which ranks can hang and attribute callbacks can communicate.
    pub unsafe fn finalize(&self) -> c_int {
        let code = self.plain();
        self.session.finish();
        code
    }

    pub unsafe fn control(&self, level: Arg) -> c_int {
        match level.int() {
            0 => self.session.log.pause(),
            2 => {}
            _ => self.session.log.resume(),
        }
        self.real()
    }
}
