//! Pausing and ending the recording.

use std::ffi::c_int;

use super::Call;
use crate::argument::Arg;
use crate::marks;

impl Call<'_> {
    /// The log outlasts the call, in which ranks can hang and attribute callbacks can communicate.
    pub unsafe fn finalize(&self) -> c_int {
        let inside = self.enter();
        if let Some(pings) = &self.session.pings {
            pings.finish(self.log());
        }
        let code = self.real();
        drop(inside);
        marks::end_regions();
        self.session.finish();
        code
    }

    /// The standard gives levels 0, 1 and 2 their meanings. Any other asks for more detail.
    pub unsafe fn control(&self, level: Arg) -> c_int {
        match level.int() {
            0 => self.log().pause(),
            2 => _ = self.log().flush(),
            _ => self.log().resume(),
        }
        self.real()
    }
}
