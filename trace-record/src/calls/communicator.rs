//! Creating and freeing communicators, windows and files.

use std::ffi::c_int;

use super::Call;
use crate::abi::{Handle, SUCCESS, abi};
use crate::argument::Arg;
use crate::communicators::{Comm, Kind, Origin};
use crate::operation::Collective;
use crate::requests::Tracked;

impl Call<'_> {
    /// Creates a communicator in a call that is collective over its parent.
    pub unsafe fn create(&self, parent: Arg, new: Arg) -> c_int {
        self.create_tagged(parent, &[], new)
    }

    /// Creates a communicator in a call that only its members make.
    pub unsafe fn create_tagged(&self, parent: Arg, tag: &[u8], new: Arg) -> c_int {
        let parent = self.comm(parent);
        let _inside = self.enter_on(parent);
        let origin = Origin { kind: Kind::Communicator, parent: Some(parent.key), tag };
        self.add(self.real(), origin, new, None)
    }

    /// Joins two groups, which have a parent each. Only their leaders need give the same tag.
    pub unsafe fn connect(&self, local: Arg, new: Arg) -> c_int {
        let _inside = self.enter_on(self.comm(local));
        self.add(
            self.real(),
            Origin { kind: Kind::Communicator, parent: None, tag: &[] },
            new,
            None,
        )
    }

    /// Creates a communicator from groups alone, under a tag that is a string.
    pub unsafe fn create_from_groups(&self, tag: Arg, new: Arg) -> c_int {
        let _inside = self.enter();
        let origin = Origin { kind: Kind::Communicator, parent: None, tag: tag.text() };
        self.add(self.real(), origin, new, None)
    }

    /// Starts a copy, which may not be asked for its members yet.
    pub unsafe fn start_copy(&self, parent: Arg, new: Arg) -> c_int {
        let comm = self.comm(parent);
        let collective = Collective { comm: comm.logged, state: self.state(), details: None };
        let (_inside, request) = self.enter_with(comm, |now| collective.start(now));
        let origin = Origin { kind: Kind::Communicator, parent: Some(comm.key), tag: &[] };
        let code = self.add(self.real(), origin, new, Some(parent.handle()));
        self.track(code, Tracked::started(Some(request)))
    }

    /// Creates a window or opens a file, which the ranks of `comm` then share.
    pub unsafe fn share(&self, kind: Kind, comm: Arg, new: Arg) -> c_int {
        let parent = self.comm(comm);
        let _inside = self.enter_on(parent);
        let origin = Origin { kind, parent: Some(parent.key), tag: &[] };
        self.add(self.real(), origin, new, Some(comm.handle()))
    }

    /// Logs what a call that returned `code` has put in `new`. That has the members of `model`, if
    /// it cannot be asked for them itself.
    unsafe fn add(
        &self,
        code: c_int,
        origin: Origin<'_>,
        new: Arg,
        model: Option<Handle>,
    ) -> c_int {
        if code == SUCCESS
            && let Some(handle) = origin.kind.read_handle(new).filter(|&new| new != abi().comm_null)
            && let model = model.unwrap_or(handle)
            && let Some(comm) = self.session.communicators.add(self.log(), handle, model, origin)
            && origin.kind == Kind::Communicator
        {
            self.log().now().on(comm.logged).instant(self.session.comm_init, &[]);
        }
        code
    }

    /// What is freed is known until the call returns, since attribute callbacks may use it.
    pub unsafe fn free(&self, kind: Kind, pointer: Arg) -> c_int {
        let Some(handle) = kind.read_handle(pointer) else { return self.plain() };
        let comm = self.session.communicators.get(kind, handle);
        let inside = self.enter_on(comm);
        let code = self.real();
        drop(inside);
        if code == SUCCESS && comm != Comm::UNKNOWN {
            self.session.communicators.remove(kind, handle, comm);
            let mut now = self.log().now();
            if kind == Kind::Communicator {
                now.on(comm.logged).instant(self.session.comm_finalize, &[]);
            }
            now.free_communicator(comm.logged);
        }
        code
    }
}
