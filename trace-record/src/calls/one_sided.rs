//! Calls on windows, with the ranks that they concern.

use std::ffi::c_int;

use trace_format::Relation;

use super::{Call, Data};
use crate::abi::abi;
use crate::argument::{Arg, Ints};
use crate::communicators::{Comm, Kind};
use crate::mpi;

impl Call<'_> {
    pub fn on_window(&self, window: Arg) -> c_int {
        let _inside = self.enter_on(self.group(Kind::Window, window));
        self.real()
    }

    /// A transfer to or from one rank's window.
    pub fn access(&self, window: Arg, relation: Relation, target: Arg, data: Data) -> c_int {
        self.with_target(window, relation, target, self.bytes(data).unwrap_or(0))
    }

    /// A flush or an unlock.
    pub fn synchronize_with(&self, window: Arg, target: Arg) -> c_int {
        self.with_target(window, Relation::Epoch, target, 0)
    }

    pub fn lock(&self, window: Arg, kind: Arg, target: Arg) -> c_int {
        let is_shared = kind.int() == abi().lock_shared;
        self.with_target(
            window,
            if is_shared { Relation::Epoch } else { Relation::ExclusiveLock },
            target,
            0,
        )
    }

    /// `MPI_Win_post` or `MPI_Win_start`.
    pub fn open_epoch(&self, window: Arg, group: Arg) -> c_int {
        let window = self.group(Kind::Window, window);
        // Asking about a null group would raise an error on the world, where it may be fatal.
        let is_valid =
            window != Comm::UNKNOWN && group.0 != 0 && group.handle() != abi().group_null;
        let members = if is_valid { mpi::members(group.handle()) } else { Vec::new() };
        let _inside = self.enter_with(window, |now| {
            for member in members.into_iter().filter_map(|rank| rank.try_into().ok()) {
                now.partner(member, Relation::Epoch, 0);
            }
        });
        self.real()
    }

    pub fn test_window(&self, window: Arg, flag: Ints) -> c_int {
        self.poll_flag(Some(self.group(Kind::Window, window)), flag)
    }

    fn with_target(&self, window: Arg, relation: Relation, target: Arg, bytes: u64) -> c_int {
        let (window, target) = self.recorder.communicators.target(window.handle(), target.int());
        let _inside = self.enter_with(window, |now| {
            if let Some(target) = target {
                now.partner(target, relation, bytes);
            }
        });
        self.real()
    }
}
