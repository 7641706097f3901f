//! Creating and freeing communicators, windows and files.

use std::ffi::c_int;

use super::{Call, created};
use crate::abi::{SUCCESS, abi};
use crate::argument::{Arg, Handles, Text};
use crate::communicators::{Comm, Kind, Origin};
use crate::operation::Collective;
use crate::requests::Tracked;

impl Call<'_> {
    /// Creates a communicator in a call that is collective over its parent.
    pub fn create(&self, parent: Arg, new: Handles) -> c_int {
        let _inside = self.enter_on(self.comm(parent));
        self.real_creating(Origin::Part(parent.handle()), new)
    }

    /// Creates a copy or a window, or opens a file, which the ranks of `parent` then share.
    pub fn share(&self, kind: Kind, parent: Arg, new: Handles) -> c_int {
        let _inside = self.enter_on(self.comm(parent));
        self.real_creating(Origin::Copy(kind, parent.handle()), new)
    }

    /// Starts a copy, which may not be asked for its members yet.
    pub fn start_copy(&self, parent: Arg, new: Handles) -> c_int {
        let comm = self.comm(parent);
        let collective = Collective { comm: comm.logged, state: self.state(), details: None };
        let (_inside, request) = self.enter_with(comm, |now| collective.start(now));
        let code = self.real_creating(Origin::Copy(Kind::Communicator, parent.handle()), new);
        self.track(code, Tracked::started(Some(request)))
    }

    /// Creates a communicator in a call that only its members make.
    pub fn create_tagged(&self, parent: Arg, tag: &[u8], new: Handles) -> c_int {
        let _inside = self.enter_on(self.comm(parent));
        self.real_creating(Origin::Members { parent: Some(parent.handle()), tag }, new)
    }

    /// Joins two groups, which have a parent each. Only their leaders need give the same tag.
    pub fn connect(&self, local: Arg, new: Handles) -> c_int {
        let _inside = self.enter_on(self.comm(local));
        self.real_creating(Origin::Members { parent: None, tag: &[] }, new)
    }

    /// Creates a communicator from groups alone, under a tag that is a string.
    pub fn create_from_groups(&self, tag: Text, new: Handles) -> c_int {
        let _inside = self.enter();
        self.real_creating(Origin::Members { parent: None, tag: tag.bytes() }, new)
    }

    /// Makes the call, and logs what it has put in `new`.
    fn real_creating(&self, origin: Origin<'_>, new: Handles) -> c_int {
        let communicators = &self.recorder.communicators;
        let birth = communicators.expect(origin);
        let code = self.real();
        if let Some(handle) = created(code, new).filter(|&new| new != abi().comm_null)
            && let Some(comm) = communicators.add(self.log(), birth, handle)
            && !matches!(origin, Origin::Copy(Kind::Window | Kind::File, _))
        {
            self.log().now().on(comm.logged).instant(self.recorder.comm_init, &[]);
        }
        code
    }

    /// What is freed is known until the call returns, since attribute callbacks may use it.
    pub fn free(&self, kind: Kind, pointer: Handles) -> c_int {
        let Some(handle) = pointer.get(0) else { return self.plain() };
        let comm = self.recorder.communicators.get(kind, handle);
        let inside = self.enter_on(comm);
        let code = self.real();
        drop(inside);
        if code == SUCCESS && comm != Comm::UNKNOWN {
            self.recorder.communicators.remove(kind, handle, comm);
            let mut now = self.log().now();
            if kind == Kind::Communicator {
                now.on(comm.logged).instant(self.recorder.comm_finalize, &[]);
            }
            now.free_communicator(comm.logged);
        }
        code
    }
}
