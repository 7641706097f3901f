//! The binary interfaces of the MPIs that the recorder knows, and which of them the program uses.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use crate::loader::{self, Object, Symbol};

/// `MPI_SUCCESS`, which the standard fixes.
pub const SUCCESS: c_int = 0;
/// `MPI_UNDEFINED`, which is the same in all three interfaces.
pub const UNDEFINED: c_int = -32766;

/// A communicator, datatype, file, group, message, operation, request or window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Handle(pub isize);

/// What `mpi.h` says, under its names.
pub struct Abi {
    /// Whether handles are `int`s. If not, they are pointers.
    pub has_int_handles: bool,
    /// The `int`s in an `MPI_Status`, and the index of its source, which tag and error follow.
    pub status_length: usize,
    pub status_source: usize,
    /// Whether the status of `MPI_Isendrecv` tells of its message. MPICH leaves it as it was.
    pub has_isendrecv_status: bool,
    pub status_ignore: isize,
    pub in_place: isize,
    pub any_source: c_int,
    pub any_tag: c_int,
    pub root: c_int,
    pub err_truncate: c_int,
    pub err_in_status: c_int,
    pub lock_shared: c_int,
    pub cart: c_int,
    pub graph: c_int,
    pub dist_graph: c_int,
    pub comm_world: Handle,
    pub comm_self: Handle,
    /// The last communicator whose attributes `MPI_Finalize` deletes while MPI still works.
    pub last_to_lose_attributes: Handle,
    pub comm_null: Handle,
    pub request_null: Handle,
    pub group_null: Handle,
    pub datatype_null: Handle,
    pub byte: Handle,
    pub int64_t: Handle,
    /// In the order of [`trace_format::Operator`], so `MPI_MAX` is first.
    pub operators: [Handle; 12],
}

/// The interface of MPICH, which Intel MPI, MVAPICH, Cray MPICH and ParaStation MPI share.
const MPICH: Abi = Abi {
    has_int_handles: true,
    status_length: 5,
    status_source: 2,
    has_isendrecv_status: false,
    status_ignore: 1,
    in_place: -1,
    any_source: -2,
    any_tag: -1,
    root: -3,
    err_truncate: 14,
    err_in_status: 17,
    lock_shared: 235,
    cart: 2,
    graph: 1,
    dist_graph: 3,
    comm_world: Handle(0x4400_0000),
    comm_self: Handle(0x4400_0001),
    last_to_lose_attributes: Handle(0x4400_0000),
    comm_null: Handle(0x0400_0000),
    request_null: Handle(0x2c00_0000),
    group_null: Handle(0x0800_0000),
    datatype_null: Handle(0x0c00_0000),
    byte: Handle(0x4c00_010d),
    int64_t: Handle(0x4c00_083a),
    operators: handles(0x5800_0000, [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]),
};

/// Version 1 of the standard ABI, from MPI 5.0.
const STANDARD: Abi = Abi {
    has_int_handles: false,
    status_length: 8,
    status_source: 0,
    has_isendrecv_status: false,
    status_ignore: 0,
    in_place: 1,
    any_source: -1,
    any_tag: -2,
    root: -4,
    err_truncate: 15,
    err_in_status: 19,
    lock_shared: 302,
    cart: 211,
    graph: 212,
    dist_graph: 213,
    comm_world: Handle(0x101),
    comm_self: Handle(0x102),
    last_to_lose_attributes: Handle(0x102),
    comm_null: Handle(0x100),
    request_null: Handle(0x180),
    group_null: Handle(0x108),
    datatype_null: Handle(0x200),
    byte: Handle(0x247),
    int64_t: Handle(0x258),
    operators: handles(0, [0x23, 0x22, 0x21, 0x24, 0x30, 0x28, 0x31, 0x29, 0x32, 0x2a, 0x38, 0x39]),
};

const fn handles<const N: usize>(base: isize, offsets: [isize; N]) -> [Handle; N] {
    let (mut handles, mut index) = ([Handle(base); N], 0);
    while index < N {
        handles[index].0 += offsets[index];
        index += 1;
    }
    handles
}

/// Open MPI's predefined handles are the addresses of its variables.
fn open_mpi() -> Option<Abi> {
    let handle = |name: &CStr| Some(Handle(loader::find_variable(name)? as isize));
    Some(Abi {
        has_int_handles: false,
        status_length: 6,
        status_source: 0,
        has_isendrecv_status: true,
        status_ignore: 0,
        in_place: 1,
        any_source: -1,
        any_tag: -1,
        root: -4,
        err_truncate: 15,
        err_in_status: 18,
        lock_shared: 2,
        cart: 1,
        graph: 2,
        dist_graph: 3,
        comm_world: handle(c"ompi_mpi_comm_world")?,
        comm_self: handle(c"ompi_mpi_comm_self")?,
        last_to_lose_attributes: handle(c"ompi_mpi_comm_self")?,
        comm_null: handle(c"ompi_mpi_comm_null")?,
        request_null: handle(c"ompi_request_null")?,
        group_null: handle(c"ompi_mpi_group_null")?,
        datatype_null: handle(c"ompi_mpi_datatype_null")?,
        byte: handle(c"ompi_mpi_byte")?,
        int64_t: handle(c"ompi_mpi_int64_t")?,
        operators: [
            c"ompi_mpi_op_max",
            c"ompi_mpi_op_min",
            c"ompi_mpi_op_sum",
            c"ompi_mpi_op_prod",
            c"ompi_mpi_op_land",
            c"ompi_mpi_op_band",
            c"ompi_mpi_op_lor",
            c"ompi_mpi_op_bor",
            c"ompi_mpi_op_lxor",
            c"ompi_mpi_op_bxor",
            c"ompi_mpi_op_minloc",
            c"ompi_mpi_op_maxloc",
        ]
        .map(|name| handle(name).unwrap_or_default()),
    })
}

static ABI: OnceLock<Abi> = OnceLock::new();

/// The program's interface. Nothing asks for it unless [`recognise`] has succeeded.
#[inline]
pub fn abi() -> &'static Abi {
    ABI.get().unwrap_or(&STANDARD)
}

/// Learns which interface the program's MPI has, or says why it cannot be recorded.
///
/// Only the library that the program calls is asked. A layer that translates between interfaces
/// loads a second MPI beneath it, whose handles the program never sees.
pub fn recognise() -> Result<(), String> {
    if ABI.get().is_some() {
        return Ok(());
    }
    let library = Symbol::new(c"PMPI_Init").address().and_then(Object::containing);
    let library = library.ok_or("the program has loaded no MPI library")?;
    let abi = match standard_version(&library) {
        Some(1) => Some(STANDARD),
        Some(_) => None,
        // From version 6 on, the variable is in `libopen_mpi`, on which the library depends.
        None if library.lookup(c"ompi_mpi_comm_world").is_some() => open_mpi(),
        None => library.defines(c"MPIR_Dup_fn").then_some(MPICH),
    };
    // This function came with MPI 3, as did others that the recorder needs.
    let abi = abi.filter(|_| library.defines(c"PMPI_Type_size_x")).ok_or_else(|| {
        format!(
            "{} is not an MPI 3 or later with the interface of MPICH, Open MPI or the standard ABI",
            library.path().display()
        )
    })?;
    ABI.get_or_init(|| abi);
    Ok(())
}

/// The major version of the standard ABI, if the library has that interface.
fn standard_version(library: &Object) -> Option<c_int> {
    type Function = unsafe extern "C" fn(&mut c_int, &mut c_int) -> c_int;
    let function = library.definition(c"PMPI_Abi_get_version")?;
    let (mut major, mut minor) = (-1, -1);
    // SAFETY: the standard gives the function this type, and allows it at any time.
    unsafe { std::mem::transmute::<usize, Function>(function)(&mut major, &mut minor) };
    (major >= 0).then_some(major)
}
