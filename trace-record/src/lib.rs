//! Records an MPI program as per-rank CLOG2 files, when named in `LD_PRELOAD`.
//!
//! Each row of `table` is exported as an `MPI_` and a `PMPI_` function. A call goes from its `stub`
//! to `entry`, which asks `stack` whether the program made it. If so, a handler from `calls` logs
//! what it does around the real function, which `loader` finds in whichever MPI the program uses.
//! `marks` has the calls by which a program logs its own phases.
//!
//! The library is empty except on Linux for x86-64 and AArch64.
//!
//! # Safety
//!
//! Every unsafe function here has the same contract: its arguments are those of a call that the MPI
//! standard allows. Null pointers and null handles, which MPIs refuse with an error code, are also
//! passed on unharmed.
//!
//! No lock is held during a call to MPI, which may block or call back into the program.
#![cfg(all(
    target_os = "linux",
    target_endian = "little",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
#![allow(unsafe_code, unsafe_op_in_unsafe_fn, reason = "one contract, above, covers all of it")]

mod abi;
mod argument;
mod bypass;
mod calls;
mod communicators;
mod entry;
mod function;
mod lifetime;
mod loader;
mod marks;
mod mpi;
mod operation;
mod pings;
mod posted;
mod recording;
mod requests;
mod serial;
mod session;
mod settings;
mod stack;
mod stub;
mod table;
mod warning;
mod wrap;

use std::sync::{Mutex, MutexGuard, PoisonError};

#[inline]
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
