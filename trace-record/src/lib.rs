//! Records an MPI program as per-rank CLOG2 files, when named in `LD_PRELOAD`.
//!
//! Each row of `table` is exported as an `MPI_` and a `PMPI_` function. A call goes from its `stub`
//! to `entry`, which asks `stack` whether the program made it. If so, a handler from `calls` logs
//! what it does around the real function, which `loader` finds in whichever MPI the program uses.
//! `marks` has the calls by which a program logs its own phases, and the `sampler` sees what it does
//! between calls.
//!
//! The recorder is a guest: the job must give what it gives unrecorded, whatever goes wrong.
//!
//! - It sends no message before the ranks have proved in a `meeting` that all of them have it.
//! - A `failure` of its own ends the log and not the program.
//! - No lock is held during a call to MPI, which may block or call back into the program.
//! - Null pointers and null handles, which MPIs refuse with an error code, are passed on unharmed.
//!
//! The library is empty except on Linux for x86-64 and AArch64.
#![cfg(all(
    target_os = "linux",
    target_endian = "little",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
#![allow(unsafe_code, reason = "it stands between a program and its MPI")]
#![warn(clippy::undocumented_unsafe_blocks)]

mod abi;
mod argument;
mod calls;
mod communicators;
mod datatypes;
mod entry;
mod failure;
mod function;
mod heartbeat;
mod launcher;
mod lifetime;
mod loader;
mod lock;
mod marks;
mod meeting;
mod mpi;
mod notices;
mod operation;
mod passings;
mod pings;
mod posted;
mod recorder;
mod recording;
mod requests;
mod sampler;
mod settings;
mod stack;
mod stub;
mod table;
mod thread;
mod world;
mod wrap;
