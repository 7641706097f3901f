//! Records an MPI program as per-rank CLOG2 files, when named in `LD_PRELOAD`.
//!
//! Each row of `table` becomes an exported `MPI_` function. It forwards to the `PMPI_` function of
//! the same name, through a handler from `calls` that logs what the call does.
//!
//! # Safety
//!
//! Every unsafe function here has the same contract: its arguments are those of a call that the MPI
//! standard allows, to the MPI that the recorder was built for. Null pointers and null handles,
//! which MPIs refuse with an error code, are also passed on unharmed.
//!
//! No lock is held during a call to MPI, which may block or call back into the program.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn, reason = "one contract, above, covers all of it")]

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("trace-record needs 64-bit Linux");

mod abi;
mod bypass;
mod calls;
mod communicators;
mod library;
mod mpi;
mod posted;
mod requests;
mod serial;
mod session;
mod settings;
mod table;
mod wrap;

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Prints one line in one write, so that ranks do not mix theirs. A closed stream is no error.
fn warn(message: impl std::fmt::Display) {
    std::io::stderr().write_all(format!("trace-record: {message}\n").as_bytes()).ok();
}

#[inline]
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
