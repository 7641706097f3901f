//! Telling the program's calls from those that MPI makes for its own purposes.
//!
//! Most Fortran bindings call the `PMPI_` functions, so the recorder defines those too. But MPI's
//! file layer and its bindings' helpers also call them. The return address tells which it is.

use std::ffi::CStr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;

use super::role::Role;
use crate::loader::{self, Object};
use crate::lock;

/// What Fortran bindings ask in order to convert arrays, as in `MPI_Alltoallw`.
const QUERIES: [&str; 8] = [
    "comm_size",
    "comm_rank",
    "comm_remote_size",
    "comm_test_inter",
    "cartdim_get",
    "topo_test",
    "graph_neighbors_count",
    "graphdims_get",
];

/// Calls that steer the recording, and so count under either name.
const STEERING: [&str; 2] = ["finalize", "pcontrol"];

const RECENT: usize = 1 << 10;

/// Where a call comes from.
#[derive(Clone, Copy)]
pub struct Origin {
    pub return_address: usize,
    /// The function's `PMPI_` name, and whether it was called by that.
    pub function: &'static CStr,
    pub by_pmpi_name: bool,
}

/// The verdicts so far.
pub struct Callers {
    /// Some keys, each with its verdict in its lowest bit. They are read without the lock.
    recent: Box<[AtomicUsize; RECENT]>,
    all: Mutex<HashMap<usize, (usize, bool)>>,
}

impl Default for Callers {
    fn default() -> Self {
        let recent = Box::new([const { AtomicUsize::new(0) }; RECENT]);
        Self { recent, all: Mutex::default() }
    }
}

impl Callers {
    /// Whether the program made this call, itself or through a binding.
    #[inline]
    pub fn is_program(&self, origin: Origin) -> bool {
        let key = origin.key();
        let slot = &self.recent[key >> (usize::BITS - RECENT.ilog2())];
        match slot.load(Ordering::Relaxed) ^ key {
            verdict @ (0 | 1) => verdict == 1,
            _ => self.look_up(origin, slot),
        }
    }

    #[cold]
    fn look_up(&self, origin: Origin, slot: &AtomicUsize) -> bool {
        let known = lock(&self.all).get(&origin.key()).map(|&(_, verdict)| verdict);
        let verdict = known.unwrap_or_else(|| {
            let verdict = origin.is_program();
            lock(&self.all).insert(origin.key(), (origin.return_address, verdict));
            verdict
        });
        slot.store(origin.key() ^ usize::from(verdict), Ordering::Relaxed);
        verdict
    }

    /// Forgets the calls from code that has been unloaded, since other code may take its place.
    pub fn retain(&self, is_loaded: &dyn Fn(usize) -> bool) {
        lock(&self.all).retain(|_, &mut (address, _)| is_loaded(address));
        self.recent.iter().for_each(|slot| slot.store(0, Ordering::Relaxed));
    }
}

impl Origin {
    /// A hash of all three fields. One place can call several functions, through a pointer.
    #[inline]
    fn key(self) -> usize {
        let function = 2 * self.function.as_ptr().addr() + usize::from(self.by_pmpi_name);
        (self.return_address ^ function.rotate_left(32)).wrapping_mul(0x9e37_79b9_7f4a_7c15) << 1
    }

    fn is_program(self) -> bool {
        let name = self.function.to_string_lossy()["PMPI_".len()..].to_lowercase();
        match Object::containing(self.return_address).map_or(Role::Program, |it| Role::of(&it)) {
            Role::Mpi => false,
            // A query is the program's only if it comes from the binding of the same name.
            Role::FortranBinding => {
                !QUERIES.contains(&name.as_str())
                    || loader::function_around(self.return_address)
                        .is_some_and(|binding| binding.to_lowercase().contains(&name))
            }
            // A program calls `PMPI_` to go unseen, unless that is a tool passing its call on.
            Role::Program | Role::Runtime | Role::Interpreter => {
                !self.by_pmpi_name
                    || STEERING.contains(&name.as_str())
                    || loader::is_intercepted_earlier(&self.function[1..])
            }
        }
    }
}
