//! The group of all ranks, by which the log numbers them.
//!
//! It is that of `MPI_COMM_WORLD` while the program has one. A program that uses only sessions has
//! the same ranks in the process set `mpi://WORLD` of any of them.

use std::sync::Mutex;

use crate::abi::{Handle, abi};
use crate::lock::lock;
use crate::mpi::Group;

static STARTED: Mutex<Started> =
    Mutex::new(Started { has_world: false, has_had_sessions: false, sessions: Vec::new() });

/// What the program has started MPI with, and not yet finalised.
struct Started {
    has_world: bool,
    has_had_sessions: bool,
    sessions: Vec<Handle>,
}

pub fn initialized() {
    lock(&STARTED).has_world = true;
}

pub fn finalized() {
    lock(&STARTED).has_world = false;
}

pub fn session_opened(session: Handle) {
    let mut started = lock(&STARTED);
    started.has_had_sessions = true;
    started.sessions.push(session);
}

pub fn session_closing(session: Handle) {
    lock(&STARTED).sessions.retain(|&open| open != session);
}

/// Whether the program may go on using MPI after `MPI_Finalize`.
pub fn has_had_sessions() -> bool {
    lock(&STARTED).has_had_sessions
}

pub fn group() -> Option<Group> {
    let started = lock(&STARTED);
    let (has_world, session) = (started.has_world, started.sessions.last().copied());
    drop(started);
    match has_world {
        true => Group::of_communicator(abi().comm_world),
        false => Group::of_process_set(session?, c"mpi://WORLD"),
    }
}

/// This process's rank, and the number of ranks.
pub fn position() -> Result<(u32, u32), String> {
    let group = group().ok_or("MPI does not say which ranks there are")?;
    Ok((group.rank(), group.size()))
}
