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

    /// A log that is not mapped would otherwise lose this call, which says why the job ended.
    pub unsafe fn abort(&self, comm: Arg) -> c_int {
        let _inside = self.enter_on(self.comm(comm));
        self.log().flush();
        self.real()
    }

    /// The standard gives levels 0, 1 and 2 their meanings. Any other asks for more detail.
    pub unsafe fn control(&self, level: Arg) -> c_int {
        match level.int() {
            0 => self.log().pause(),
            2 => self.log().flush(),
            _ => self.log().resume(),
        }
        self.real()
    }
}
