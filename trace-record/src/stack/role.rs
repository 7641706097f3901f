//! What part a loaded library plays.

use std::ffi::CStr;
use std::os::unix::ffi::OsStrExt;

use crate::loader::Object;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The application, or any library that it uses.
    Program,
    /// MPI, a plugin of it, or the recorder, which also defines `PMPI_Init`.
    Mpi,
    /// MPI's Fortran interface, which calls the C one.
    FortranBinding,
    /// Code that is no part of the application's call paths: mpi4py, ctypes, MPI's C++ interface,
    /// and the C library, which starts the program and its threads.
    Runtime,
    /// Python's interpreter, whose frames say nothing of the program that it runs.
    Interpreter,
}

/// `mpif.h` and the module `mpi` under the spellings of different compilers, then `mpi_f08`.
const FORTRAN: [&CStr; 5] =
    [c"pmpi_init_", c"pmpi_init__", c"pmpi_init", c"PMPI_INIT", c"mpi_init_f08_"];
const RUNTIME: [&CStr; 5] =
    [c"PyInit_MPI", c"PyInit__ctypes", c"ffi_call", c"_ZN3MPI10COMM_WORLDE", c"__libc_start_main"];

impl Role {
    /// Libraries are known by what they define, since vendors and packagers rename them.
    pub fn of(object: &Object) -> Self {
        let defines_any = |names: &[&CStr]| names.iter().any(|name| object.defines(name));
        let is_plugin = [&b"mca_"[..], b"libmca_", b"libopen-pal"]
            .iter()
            .any(|prefix| object.file_name().starts_with(prefix));
        // An application may have Python linked into it, so an executable is also known by its name.
        let is_named_python =
            || object.path().file_name().is_some_and(|name| name.as_bytes().starts_with(b"python"));
        if object.defines(c"Py_IsInitialized") && (!object.is_executable() || is_named_python()) {
            Self::Interpreter
        } else if object.is_executable() {
            Self::Program
        } else if is_plugin || defines_any(&[c"PMPI_Init", c"ompi_mpi_comm_world"]) {
            Self::Mpi
        } else if defines_any(&FORTRAN) {
            Self::FortranBinding
        } else if defines_any(&RUNTIME) {
            Self::Runtime
        } else {
            Self::Program
        }
    }
}
