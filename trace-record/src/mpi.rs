//! What the recorder itself asks of MPI. None of it communicates.
//!
//! A [`Handle`] is one that the program has passed to MPI or MPI has returned, so asking about it
//! is as safe as the program's own call.

use std::ffi::{CStr, c_int};

use crate::abi::{Handle, SUCCESS, UNDEFINED, abi};
use crate::argument::{Arg, Status};
use crate::function::pmpi;
use crate::loader::Symbol;
use crate::world;

/// Whether the process has an MPI library, or a stand-in for one.
pub fn is_loaded() -> bool {
    static INITIALIZED: Symbol = Symbol::new(c"PMPI_Initialized");
    INITIALIZED.address().is_some()
}

pub fn is_initialized() -> bool {
    let mut flag: c_int = 0;
    // SAFETY: this may be asked at any time, and writes an `int`.
    is_loaded() && unsafe { pmpi!(MPI_Initialized(&mut flag)) } == SUCCESS && flag != 0
}

/// The bytes in `count` elements of a datatype. There are none for arguments that MPI refuses.
#[inline]
pub fn bytes(count: i64, datatype: Handle) -> Option<u64> {
    let count = u64::try_from(count).ok()?;
    if count == 0 {
        return Some(0);
    }
    // Asking about these would raise an error on the world, where it may be fatal.
    if datatype == abi().datatype_null || datatype == Handle::default() {
        return None;
    }
    let mut size = 0_i64;
    // SAFETY: it writes an `MPI_Count`, which has 64 bits.
    unsafe { pmpi!(MPI_Type_size_x(datatype, &mut size)) };
    Some(count.saturating_mul(size.try_into().ok()?))
}

#[inline]
pub fn bytes_transferred(status: Status) -> u64 {
    let mut count: c_int = 0;
    // SAFETY: it reads the status, and writes an `int`.
    unsafe { pmpi!(MPI_Get_count(status, abi().byte, &mut count)) };
    let mut bytes = i64::from(count);
    // The slower call is needed only from 2 GiB on.
    if count < 0 {
        // SAFETY: it reads the status, and writes an `MPI_Count`.
        unsafe { pmpi!(MPI_Get_elements_x(status, abi().byte, &mut bytes)) };
    }
    bytes.try_into().unwrap_or(0)
}

#[inline]
pub fn was_cancelled(status: Status) -> bool {
    let mut flag: c_int = 0;
    // SAFETY: it reads the status, and writes an `int`.
    unsafe { pmpi!(MPI_Test_cancelled(status, &mut flag)) };
    flag != 0
}

pub fn error_class(code: c_int) -> c_int {
    let mut class = code;
    // SAFETY: it writes an `int`.
    unsafe { pmpi!(MPI_Error_class(code, &mut class)) };
    class
}

/// Whether a receive that ended with `code` took its message, if only a part of it.
#[inline]
pub fn took_message(code: c_int) -> bool {
    code == SUCCESS || error_class(code) == abi().err_truncate
}

pub fn host() -> String {
    let (mut name, mut length) = ([0_u8; 1024], 0_u32);
    // SAFETY: `MPI_MAX_PROCESSOR_NAME` is at most 256 in all three interfaces.
    unsafe { pmpi!(MPI_Get_processor_name(&mut name, &mut length)) };
    String::from_utf8_lossy(name.get(..length as usize).unwrap_or_default()).into_owned()
}

/// A group that the recorder has asked for, and frees again.
pub struct Group(Handle);

impl Group {
    /// The group that `ask` has MPI write to its argument.
    fn from_call(ask: impl FnOnce(&mut Arg) -> c_int) -> Option<Self> {
        let mut group = Arg::default();
        (ask(&mut group) == SUCCESS).then(|| Self(group.handle()))
    }

    pub fn of_communicator(comm: Handle) -> Option<Self> {
        // SAFETY: an `Arg` has room for any handle.
        Self::from_call(|group| unsafe { pmpi!(MPI_Comm_group(comm, group)) })
    }

    /// The other side of a communicator, if it is an intercommunicator.
    pub fn remote(comm: Handle) -> Option<Self> {
        let mut is_inter: c_int = 0;
        // SAFETY: it writes an `int`.
        unsafe { pmpi!(MPI_Comm_test_inter(comm, &mut is_inter)) };
        // SAFETY: an `Arg` has room for any handle.
        let ask = |group: &mut Arg| unsafe { pmpi!(MPI_Comm_remote_group(comm, group)) };
        (is_inter != 0).then(|| Self::from_call(ask))?
    }

    pub fn of_window(window: Handle) -> Option<Self> {
        // SAFETY: an `Arg` has room for any handle.
        Self::from_call(|group| unsafe { pmpi!(MPI_Win_get_group(window, group)) })
    }

    pub fn of_process_set(session: Handle, name: &CStr) -> Option<Self> {
        // SAFETY: the name is a C string, and an `Arg` has room for any handle.
        Self::from_call(|group| unsafe { pmpi!(MPI_Group_from_session_pset(session, name, group)) })
    }

    pub fn rank(&self) -> u32 {
        let mut rank = 0_u32;
        // SAFETY: it writes an `int`.
        unsafe { pmpi!(MPI_Group_rank(self.0, &mut rank)) };
        rank
    }

    pub fn size(&self) -> u32 {
        group_size(self.0)
    }

    /// The world ranks of all its ranks, in order. One from outside the world is negative.
    pub fn members(&self) -> Vec<c_int> {
        members(self.0)
    }

    pub fn world_ranks(&self, ranks: &[c_int]) -> Vec<c_int> {
        translate(self.0, ranks)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // SAFETY: the group is the recorder's own, and the call overwrites a handle.
        unsafe { pmpi!(MPI_Group_free(&mut Arg::from(self.0))) };
    }
}

fn group_size(group: Handle) -> u32 {
    let mut size = 0_u32;
    // SAFETY: it writes an `int`.
    unsafe { pmpi!(MPI_Group_size(group, &mut size)) };
    size
}

/// As [`Group::members`], for a group of the program's.
pub fn members(group: Handle) -> Vec<c_int> {
    translate(group, &Vec::from_iter(0..group_size(group) as c_int))
}

/// Open MPI searches the world for each rank, so ask for as few as will do.
fn translate(group: Handle, ranks: &[c_int]) -> Vec<c_int> {
    let (count, mut found) = (ranks.len() as c_int, vec![-1; ranks.len()]);
    if let Some(world) = world::group().filter(|_| count > 0) {
        // SAFETY: both arrays have `count` elements.
        unsafe { pmpi!(MPI_Group_translate_ranks(group, count, ranks, world.0, &mut found[..])) };
    }
    found
}

/// The ranks from which a neighbourhood collective receives, `MPI_PROC_NULL` among them, and how
/// many it sends to. This process is the rank `own`.
pub fn neighbors(comm: Handle, own: c_int) -> (Vec<c_int>, u32) {
    let (mut topology, mut count) = (UNDEFINED, 0 as c_int);
    // Some MPIs refuse an array with no room, even for no neighbours.
    let room = |count: c_int| vec![0 as c_int; count as usize + 1];
    let (mut sources, destinations);
    // SAFETY: each call suits the communicator's topology, each single output is an `int`, and
    // each array has room for the count that MPI has just given.
    unsafe {
        pmpi!(MPI_Topo_test(comm, &mut topology));
        if topology == abi().cart {
            pmpi!(MPI_Cartdim_get(comm, &mut count));
            count *= 2;
            (destinations, sources) = (count, room(count));
            for (dimension, [below, above]) in (0..).zip(sources.as_chunks_mut().0) {
                pmpi!(MPI_Cart_shift(comm, dimension, 1, below, above));
            }
        } else if topology == abi().graph {
            pmpi!(MPI_Graph_neighbors_count(comm, own, &mut count));
            (destinations, sources) = (count, room(count));
            pmpi!(MPI_Graph_neighbors(comm, own, count, &mut sources[..]));
        } else if topology == abi().dist_graph {
            let (mut out, mut is_weighted) = (0 as c_int, 0 as c_int);
            pmpi!(MPI_Dist_graph_neighbors_count(comm, &mut count, &mut out, &mut is_weighted));
            (destinations, sources) = (out, room(count));
            let (mut weights, mut targets, mut target_weights) =
                (room(count), room(out), room(out));
            pmpi!(MPI_Dist_graph_neighbors(
                comm,
                count,
                &mut sources[..],
                &mut weights[..],
                out,
                &mut targets[..],
                &mut target_weights[..]
            ));
        } else {
            return (Vec::new(), 0);
        }
    }
    sources.truncate(count as usize);
    (sources, destinations as u32)
}
