//! What the recorder itself asks of MPI.

use std::ffi::c_int;

use crate::abi::{Handle, SUCCESS, UNDEFINED, abi};
use crate::argument::{Arg, Status};
use crate::function::pmpi;
use crate::loader::Symbol;

/// Whether the process has an MPI library, or a stand-in for one.
pub fn is_loaded() -> bool {
    static INITIALIZED: Symbol = Symbol::new(c"PMPI_Initialized");
    INITIALIZED.address().is_some()
}

pub unsafe fn is_initialized() -> bool {
    let mut flag: c_int = 0;
    is_loaded() && pmpi!(MPI_Initialized(&mut flag)) == SUCCESS && flag != 0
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
pub unsafe fn bytes_transferred(status: Status) -> u64 {
    let mut count: c_int = 0;
    pmpi!(MPI_Get_count(status.0, abi().byte, &mut count));
    let mut bytes = i64::from(count);
    // The slower call is needed only from 2 GiB on.
    if count < 0 {
        pmpi!(MPI_Get_elements_x(status.0, abi().byte, &mut bytes));
    }
    bytes.try_into().unwrap_or(0)
}

#[inline]
pub unsafe fn was_cancelled(status: Status) -> bool {
    let mut flag: c_int = 0;
    pmpi!(MPI_Test_cancelled(status.0, &mut flag));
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

/// The part of `comm` that gives the same colour, in the same order, if this rank gives one.
pub unsafe fn split(comm: Handle, color: Option<c_int>) -> Option<Handle> {
    let mut part = Arg::from(abi().comm_null);
    pmpi!(MPI_Comm_split(comm, color.unwrap_or(UNDEFINED), 0, &mut part));
    Some(part.handle()).filter(|&part| part != abi().comm_null)
}

pub unsafe fn free(comm: Handle) {
    pmpi!(MPI_Comm_free(&mut Arg::from(comm)));
}

/// The world ranks of a communicator's group and, if it has one, its remote group. A process from
/// outside the world has a negative rank.
pub unsafe fn members(comm: Handle) -> (Vec<c_int>, Option<Vec<c_int>>) {
    let mut is_inter: c_int = 0;
    pmpi!(MPI_Comm_test_inter(comm, &mut is_inter));
    let remote = (is_inter != 0).then(|| {
        let mut group = Arg::default();
        pmpi!(MPI_Comm_remote_group(comm, &mut group));
        let members = group_members(group.handle());
        pmpi!(MPI_Group_free(&mut group));
        members
    });
    (with_group(comm, |group| group_members(group)), remote)
}

/// The world ranks of a group.
pub unsafe fn group_members(group: Handle) -> Vec<c_int> {
    let mut size: c_int = 0;
    pmpi!(MPI_Group_size(group, &mut size));
    translate(group, &Vec::from_iter(0..size))
}

/// The world ranks of some ranks of a communicator.
pub unsafe fn world_ranks_of(comm: Handle, ranks: &[c_int]) -> Vec<c_int> {
    with_group(comm, |group| translate(group, ranks))
}

unsafe fn translate(group: Handle, ranks: &[c_int]) -> Vec<c_int> {
    let (count, mut world_ranks) = (ranks.len() as c_int, vec![-1; ranks.len()]);
    if count > 0 {
        with_group(abi().comm_world, |world| {
            pmpi!(MPI_Group_translate_ranks(group, count, ranks, world, &mut world_ranks[..]))
        });
    }
    world_ranks
}

unsafe fn with_group<T>(comm: Handle, work: impl FnOnce(Handle) -> T) -> T {
    let mut group = Arg::default();
    pmpi!(MPI_Comm_group(comm, &mut group));
    let result = work(group.handle());
    pmpi!(MPI_Group_free(&mut group));
    result
}

/// The ranks from which a neighbourhood collective receives, `MPI_PROC_NULL` among them, and how
/// many it sends to.
pub unsafe fn neighbors(comm: Handle) -> (Vec<c_int>, u32) {
    let (mut topology, mut count) = (UNDEFINED, 0 as c_int);
    pmpi!(MPI_Topo_test(comm, &mut topology));
    // Some MPIs refuse an array with no room, even for no neighbours.
    let room = |count: c_int| vec![0 as c_int; count as usize + 1];
    let (mut sources, destinations);
    if topology == abi().cart {
        pmpi!(MPI_Cartdim_get(comm, &mut count));
        let dimensions = count;
        (count, destinations, sources) = (2 * dimensions, 2 * dimensions, room(2 * dimensions));
        for (dimension, [below, above]) in (0..).zip(sources.as_chunks_mut().0) {
            pmpi!(MPI_Cart_shift(comm, dimension, 1, below, above));
        }
    } else if topology == abi().graph {
        let own = rank(comm) as c_int;
        pmpi!(MPI_Graph_neighbors_count(comm, own, &mut count));
        (destinations, sources) = (count, room(count));
        pmpi!(MPI_Graph_neighbors(comm, own, count, &mut sources[..]));
    } else if topology == abi().dist_graph {
        let (mut out, mut is_weighted) = (0 as c_int, 0 as c_int);
        pmpi!(MPI_Dist_graph_neighbors_count(comm, &mut count, &mut out, &mut is_weighted));
        (destinations, sources) = (out, room(count));
        let (mut weights, mut targets, mut target_weights) = (room(count), room(out), room(out));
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
    sources.truncate(count as usize);
    (sources, destinations as u32)
}
