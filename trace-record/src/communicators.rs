//! The communicators of the program, and the keys by which their ranks recognise them.
//!
//! Ranks agree on a key without a message. It is a hash of what they all know: the communicator's
//! members, its origin, and how many communicators with just those came before it.

use std::ffi::c_int;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Mutex;

use foldhash::HashMap;
use trace_format::log::{Communicator, Logger, Side};

use crate::abi::{Handle, abi};
use crate::{lock, mpi};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comm {
    pub logged: Communicator,
    pub key: u64,
    /// The size of its group, and of the group that its messages go to.
    pub size: u32,
    pub peers: u32,
    pub is_inter: bool,
}

impl Comm {
    /// Stands for one that was made unseen, or reaches outside the world. Its calls are logged on
    /// the rank's own communicator, where they order nothing, and it has no peers to log.
    pub const UNKNOWN: Self =
        Self { logged: Communicator::SELF, key: 0, size: 0, peers: 0, is_inter: false };

    /// The peer that a rank names, which `MPI_PROC_NULL` and invalid ranks do not.
    #[inline]
    pub fn peer(&self, rank: c_int) -> Option<u32> {
        u32::try_from(rank).ok().filter(|&rank| rank < self.peers)
    }
}

/// What tells apart communicators of the same members that threads create at the same time.
#[derive(Clone, Copy, Hash)]
pub struct Origin {
    /// The parent's key, if all members have the same parent.
    pub parent: Option<u64>,
    pub tag: Option<c_int>,
}

pub struct Communicators {
    world: (Handle, Comm),
    others: Mutex<HashMap<Handle, Comm>>,
    /// How many have been created, for each hash of members and origin.
    created: Mutex<HashMap<u64, u64>>,
}

impl Communicators {
    pub fn new(world: Communicator, ranks: u32) -> Self {
        let world = Comm { logged: world, key: 1, size: ranks, peers: ranks, is_inter: false };
        let own = Comm { key: 2, size: 1, peers: 1, ..Comm::UNKNOWN };
        Self {
            world: (abi().comm_world, world),
            others: Mutex::new(HashMap::from_iter([(abi().comm_self, own)])),
            created: Mutex::default(),
        }
    }

    #[inline]
    pub fn get(&self, handle: Handle) -> Comm {
        if handle == self.world.0 {
            return self.world.1;
        }
        lock(&self.others).get(&handle).copied().unwrap_or(Comm::UNKNOWN)
    }

    /// Logs and remembers a new communicator that has the members of `model`.
    pub unsafe fn add(
        &self,
        log: &Logger,
        handle: Handle,
        model: Handle,
        origin: Origin,
    ) -> Option<Comm> {
        let (local, remote) = mpi::members(model);
        let (rank, other) = (mpi::rank(model), remote.as_ref().unwrap_or(&local));
        if local.iter().chain(other).any(|&world_rank| world_rank < 0) {
            lock(&self.others).remove(&handle);
            return None;
        }
        let key = self.next_key(hash((origin, other.min(&local), other.max(&local))));
        let side = if local < *other { Side::First } else { Side::Second };
        let logged = match remote {
            Some(_) => log.now().create_intercommunicator(key, side, rank),
            None => log.now().create_communicator(key, rank),
        };
        let (size, peers) = (local.len() as u32, other.len() as u32);
        let comm = Comm { logged, key, size, peers, is_inter: remote.is_some() };
        lock(&self.others).insert(handle, comm);
        Some(comm)
    }

    fn next_key(&self, family: u64) -> u64 {
        let mut created = lock(&self.created);
        let count = created.entry(family).or_default();
        *count += 1;
        hash((family, *count))
    }

    /// Forgets a freed communicator, unless another thread has been given its handle since.
    pub fn remove(&self, handle: Handle, freed: Comm) {
        let mut others = lock(&self.others);
        if others.get(&handle) == Some(&freed) {
            others.remove(&handle);
        }
    }
}

/// The same in every process that runs this build.
fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
