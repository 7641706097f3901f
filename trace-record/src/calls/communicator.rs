//! Creating and freeing communicators.

use std::ffi::c_int;

use super::{Call, created};
use crate::abi::{SUCCESS, abi};
use crate::argument::Arg;
use crate::communicators::{Comm, Origin};

impl Call {
    /// Creates a communicator in a call that is collective over its parent.
    pub unsafe fn create(&self, parent: Arg, new: Arg) -> c_int {
        let origin = Origin { parent: Some(self.comm(parent).key), tag: None };
        self.add(parent, origin, new, None)
    }

    /// Creates a communicator in a call that only its members make.
    pub unsafe fn create_tagged(&self, parent: Arg, tag: Arg, new: Arg) -> c_int {
        let origin = Origin { parent: Some(self.comm(parent).key), tag: Some(tag.int()) };
        self.add(parent, origin, new, None)
    }

    /// Joins two groups, which have a parent each. Only their leaders need give the same tag.
    pub unsafe fn connect(&self, local: Arg, new: Arg) -> c_int {
        self.add(local, Origin { parent: None, tag: None }, new, None)
    }

    /// Starts a copy, which may not be asked for its members yet.
    pub unsafe fn start_copy(&self, parent: Arg, new: Arg) -> c_int {
        let origin = Origin { parent: Some(self.comm(parent).key), tag: None };
        self.add(parent, origin, new, Some(parent))
    }

    unsafe fn add(&self, parent: Arg, origin: Origin, new: Arg, model: Option<Arg>) -> c_int {
        let session = self.session;
        let _inside = self.enter_on(self.comm(parent));
        let code = self.real();
        if let Some(handle) = created(code, new).filter(|&new| new != abi().comm_null)
            && let model = model.map_or(handle, Arg::handle)
            && let Some(comm) = session.communicators.add(&session.log, handle, model, origin)
        {
            session.log.now().on(comm.logged).instant(session.comm_init, &[]);
        }
        code
    }

    /// The communicator is known until the call returns, since attribute callbacks may use it.
    pub unsafe fn free(&self, comm: Arg) -> c_int {
        let session = self.session;
        let Some(handle) = comm.handle_at(0) else { return self.plain() };
        let comm = session.communicators.get(handle);
        let code = self.on(handle.into());
        if code == SUCCESS && comm != Comm::UNKNOWN {
            session.communicators.remove(handle, comm);
            let mut now = session.log.now();
            now.on(comm.logged).instant(session.comm_finalize, &[]).free_communicator(comm.logged);
        }
        code
    }
}
