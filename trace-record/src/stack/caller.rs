//! Telling the program's calls from those that MPI makes for its own purposes.
//!
//! Most Fortran bindings call the `PMPI_` functions, so the recorder defines those too. But MPI's
//! file layer, its bindings' helpers and other profiling tools also call them. The return address
//! tells which it is.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::role::Role;
use crate::loader::{self, Object};
use crate::lock::lock;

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
const STEERING: [&str; 3] = ["finalize", "session_finalize", "pcontrol"];

const RECENT: usize = 1 << 10;

pub static CALLERS: Callers =
    Callers { recent: [const { AtomicUsize::new(0) }; RECENT], all: Mutex::new(BTreeMap::new()) };

/// Where a call comes from.
#[derive(Clone, Copy)]
pub struct Origin {
    pub return_address: usize,
    /// The name by which the function was called.
    pub function: &'static CStr,
}

pub enum Caller {
    /// The program, itself or through a binding or a tool.
    Program,
    /// MPI, or a tool that passes on a call which has been logged.
    Other,
    /// A library with a stand-in for MPI, which has the function at this address.
    Private(usize),
}

/// Whether each origin so far is the program.
pub struct Callers {
    /// Some keys, each with its answer in its lowest bit. They are read without the lock.
    recent: [AtomicUsize; RECENT],
    all: Mutex<BTreeMap<usize, (usize, bool)>>,
}

impl Callers {
    #[inline]
    pub fn identify(&self, origin: Origin) -> Caller {
        let key = origin.key();
        let slot = &self.recent[key >> (usize::BITS - RECENT.ilog2())];
        match slot.load(Ordering::Relaxed) ^ key {
            0 => Caller::Other,
            1 => Caller::Program,
            _ => self.look_up(origin, slot),
        }
    }

    #[cold]
    fn look_up(&self, origin: Origin, slot: &AtomicUsize) -> Caller {
        let known = lock(&self.all).get(&origin.key()).map(|&(_, is_program)| is_program);
        let is_program = match known {
            Some(is_program) => is_program,
            None => {
                if let Some(target) = loader::private_target(origin.return_address, origin.function)
                {
                    return Caller::Private(target);
                }
                let is_program = origin.is_program();
                lock(&self.all).insert(origin.key(), (origin.return_address, is_program));
                is_program
            }
        };
        slot.store(origin.key() ^ usize::from(is_program), Ordering::Relaxed);
        if is_program { Caller::Program } else { Caller::Other }
    }

    /// Forgets the calls from code that has been unloaded, since other code may take its place.
    pub fn retain(&self, is_loaded: &dyn Fn(usize) -> bool) {
        lock(&self.all).retain(|_, &mut (address, _)| is_loaded(address));
        self.recent.iter().for_each(|slot| slot.store(0, Ordering::Relaxed));
    }
}

impl Origin {
    /// A hash of both fields. One place can call several functions, through a pointer.
    #[inline]
    fn key(self) -> usize {
        let function = self.function.as_ptr().addr().rotate_left(32);
        (self.return_address ^ function).wrapping_mul(0x9e37_79b9_7f4a_7c15) << 1
    }

    fn is_program(self) -> bool {
        let by_pmpi_name = self.function.to_bytes().starts_with(b"P");
        let plain = &self.function[usize::from(by_pmpi_name)..];
        let name = plain.to_string_lossy()["MPI_".len()..].to_lowercase();
        let object = Object::containing(self.return_address);
        match object.as_ref().map_or(Role::Program, Role::of) {
            Role::Mpi => false,
            // A query is the program's only if it comes from the binding of the same name.
            Role::FortranBinding => {
                !QUERIES.contains(&name.as_str())
                    || loader::function_around(self.return_address)
                        .is_some_and(|binding| binding.to_lowercase().contains(&name))
            }
            _ if !by_pmpi_name => true,
            // A tool passes its calls on under that name. They have been logged if the tool comes
            // after the recorder. A program uses it to go unseen.
            _ => match object.and_then(|object| object.definition(plain)) {
                Some(wrapper) => Some(wrapper) != loader::find_hidden(plain),
                None => STEERING.contains(&name.as_str()) || loader::is_intercepted_earlier(plain),
            },
        }
    }
}
