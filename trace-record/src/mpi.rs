//! What the recorder itself asks of MPI.

use std::ffi::c_int;

use crate::abi::{Handle, SUCCESS, abi};
use crate::argument::{Arg, Status};
use crate::function::pmpi;
use crate::loader::Symbol;

/// Whether the process has an MPI library, or a stand-in for one.
pub fn is_loaded() -> bool {
    static INITIALIZED: Symbol = Symbol::new(c"PMPI_Initialized");
    INITIALIZED.address().is_some()
}

/// The bytes in `count` elements of a datatype. There are none for arguments that MPI refuses.
#[inline]
pub unsafe fn bytes(count: i64, datatype: Handle) -> Option<u64> {
    let count = u64::try_from(count).ok()?;
    if count == 0 {
        return Some(0);
    }
    // Asking about these would raise an error on the world, where it may be fatal.
    if datatype == abi().datatype_null || datatype == Handle::default() {
        return None;
    }
    let mut size = 0_i64;
    pmpi!(MPI_Type_size_x(datatype, &mut size));
    Some(count.saturating_mul(size.try_into().ok()?))
}

#[inline]
pub unsafe fn bytes_transferred(status: &Status) -> u64 {
    let mut count: c_int = 0;
    pmpi!(MPI_Get_count(status, abi().byte, &mut count));
    let mut bytes = i64::from(count);
    // The slower call is needed only from 2 GiB on.
    if count < 0 {
        pmpi!(MPI_Get_elements_x(status, abi().byte, &mut bytes));
    }
    bytes.try_into().unwrap_or(0)
}

#[inline]
pub unsafe fn was_cancelled(status: &Status) -> bool {
    let mut flag: c_int = 0;
    pmpi!(MPI_Test_cancelled(status, &mut flag));
    flag != 0
}

pub unsafe fn error_class(code: c_int) -> c_int {
    let mut class = code;
    pmpi!(MPI_Error_class(code, &mut class));
    class
}

/// Whether a receive that ended with `code` took its message, if only a part of it.
#[inline]
pub unsafe fn took_message(code: c_int) -> bool {
    code == SUCCESS || error_class(code) == abi().err_truncate
}

pub unsafe fn rank(comm: Handle) -> u32 {
    let mut rank = 0;
    pmpi!(MPI_Comm_rank(comm, &mut rank));
    rank
}

pub unsafe fn size(comm: Handle) -> u32 {
    let mut size = 0;
    pmpi!(MPI_Comm_size(comm, &mut size));
    size
}

pub unsafe fn host() -> String {
    let mut name = [0_u8; 1024];
    let mut length = 0_u32;
    pmpi!(MPI_Get_processor_name(&mut name, &mut length));
    let name = String::from_utf8_lossy(name.get(..length as usize).unwrap_or_default());
    name.into_owned()
}

pub unsafe fn calls_may_overlap() -> bool {
    let mut level = abi().thread_multiple;
    pmpi!(MPI_Query_thread(&mut level));
    level == abi().thread_multiple
}

pub unsafe fn was_spawned() -> bool {
    let mut parent = Arg::from(abi().comm_null);
    pmpi!(MPI_Comm_get_parent(&mut parent));
    parent.handle() != abi().comm_null
}

/// The largest of each value on any rank of the world.
pub unsafe fn largest<const N: usize>(own: [i64; N]) -> [i64; N] {
    let mut all = own;
    let (datatype, operation, world) = (abi().int64_t, abi().max, abi().comm_world);
    pmpi!(MPI_Allreduce(&own, &mut all, N as c_int, datatype, operation, world));
    all
}

/// The world ranks of a communicator's group and, if it has one, its remote group. A process from
/// outside the world has a negative rank.
pub unsafe fn members(comm: Handle) -> (Vec<c_int>, Option<Vec<c_int>>) {
    let (mut group, mut is_inter) = (Arg::default(), 0 as c_int);
    pmpi!(MPI_Comm_group(comm, &mut group));
    let local = into_world_ranks(group);
    pmpi!(MPI_Comm_test_inter(comm, &mut is_inter));
    let remote = (is_inter != 0).then(|| {
        pmpi!(MPI_Comm_remote_group(comm, &mut group));
        into_world_ranks(group)
    });
    (local, remote)
}

unsafe fn into_world_ranks(mut group: Arg) -> Vec<c_int> {
    let (mut world, mut size) = (Arg::default(), 0 as c_int);
    pmpi!(MPI_Comm_group(abi().comm_world, &mut world));
    pmpi!(MPI_Group_size(group, &mut size));
    let ranks: Vec<c_int> = (0..size).collect();
    let mut world_ranks = vec![-1; ranks.len()];
    pmpi!(MPI_Group_translate_ranks(group, size, &ranks[..], world, &mut world_ranks[..]));
    pmpi!(MPI_Group_free(&mut group));
    pmpi!(MPI_Group_free(&mut world));
    world_ranks
}
