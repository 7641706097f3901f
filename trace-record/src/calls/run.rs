//! Pausing and ending the recording.

use std::ffi::c_int;

use super::Call;
use crate::argument::{Arg, Handles};
use crate::world;

impl Call<'_> {
    /// The log outlasts the call, in which ranks can hang and attribute callbacks can communicate.
    pub fn finalize(&self) -> c_int {
        let code = self.plain();
        self.recorder.leave_world();
        code
    }

    pub fn finalize_session(&self, session: Handles) -> c_int {
        session.get(0).into_iter().for_each(world::session_closing);
        self.plain()
    }

    /// A log that is not mapped would otherwise lose this call, which says why the job ended.
    pub fn abort(&self, comm: Arg) -> c_int {
        let _inside = self.enter_on(self.comm(comm));
        self.log().flush();
        self.real()
    }

    /// The standard gives levels 0, 1 and 2 their meanings. Any other asks for more detail.
    pub fn control(&self, level: Arg) -> c_int {
        match level.int() {
            0 => self.log().pause(),
            2 => self.log().flush(),
            _ => self.log().resume(),
        }
        self.real()
    }
}
