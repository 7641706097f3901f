//! The communicators, windows and files of the program, and the keys by which their ranks
//! recognise them. The log holds a window or a file as a communicator of its own.
//!
//! Ranks agree on a key without a message. It is a hash of what they all know: the members, the
//! origin, and how many with just those came before it.

use std::ffi::c_int;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Mutex;

use foldhash::HashMap;
use trace_format::Relation;
use trace_format::log::{Communicator, Logger, Side};

use crate::abi::{Handle, abi};
use crate::argument::Arg;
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

/// What a group of ranks shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Communicator,
    Window,
    File,
}

impl Kind {
    /// A file's handle is a pointer even where the others are `int`s.
    #[inline]
    pub fn handle(self, argument: Arg) -> Handle {
        if self == Self::File { Handle(argument.0) } else { argument.handle() }
    }

    pub unsafe fn read_handle(self, pointer: Arg) -> Option<Handle> {
        if self == Self::File { pointer.read().map(Handle) } else { pointer.handle_at(0) }
    }
}

/// What tells apart groups of the same members that threads create at the same time.
#[derive(Clone, Copy, Hash)]
pub struct Origin<'a> {
    pub kind: Kind,
    /// The parent's key, if all members have the same parent.
    pub parent: Option<u64>,
    pub tag: &'a [u8],
}

struct Entry {
    comm: Comm,
    /// The world rank of each rank of a window, unless they are the same.
    world_ranks: Option<Vec<c_int>>,
    /// How many ranks a neighbourhood collective sends to, once there has been one.
    destinations: Option<u32>,
}

pub struct Communicators {
    world: (Handle, Comm),
    others: Mutex<HashMap<(Kind, Handle), Entry>>,
    /// How many have been created, for each hash of members and origin.
    created: Mutex<HashMap<u64, u64>>,
}

impl Communicators {
    pub fn new(world: Communicator, ranks: u32) -> Self {
        let world = Comm { logged: world, key: 1, size: ranks, peers: ranks, is_inter: false };
        let own = Comm { key: 2, size: 1, peers: 1, ..Comm::UNKNOWN };
        let own = Entry { comm: own, world_ranks: None, destinations: None };
        Self {
            world: (abi().comm_world, world),
            others: Mutex::new(HashMap::from_iter([((Kind::Communicator, abi().comm_self), own)])),
            created: Mutex::default(),
        }
    }

    #[inline(always)]
    pub fn get(&self, kind: Kind, handle: Handle) -> Comm {
        let is_world = kind == Kind::Communicator && handle == self.world.0;
        if is_world { self.world.1 } else { self.look_up(kind, handle) }
    }

    fn look_up(&self, kind: Kind, handle: Handle) -> Comm {
        lock(&self.others).get(&(kind, handle)).map_or(Comm::UNKNOWN, |entry| entry.comm)
    }

    /// A window, and the world rank of one of its ranks, if that is valid.
    pub fn target(&self, window: Handle, rank: c_int) -> (Comm, Option<u32>) {
        let others = lock(&self.others);
        let Some(Entry { comm, world_ranks, .. }) = others.get(&(Kind::Window, window)) else {
            return (Comm::UNKNOWN, None);
        };
        let in_world =
            |rank| world_ranks.as_ref().map_or(rank, |ranks| ranks[rank as usize] as u32);
        (*comm, comm.peer(rank).map(in_world))
    }

    /// How many ranks a neighbourhood collective sends to. Before a communicator's first, this
    /// logs the ranks that it receives from.
    pub unsafe fn neighborhood(&self, log: &Logger, handle: Handle) -> Option<u32> {
        let key = (Kind::Communicator, handle);
        let (comm, known) = lock(&self.others).get(&key).map(|it| (it.comm, it.destinations))?;
        if known.is_some() {
            return known;
        }
        let (mut sources, destinations) = mpi::neighbors(handle);
        sources.retain(|&rank| comm.peer(rank).is_some());
        sources.sort_unstable();
        sources.dedup();
        for source in mpi::world_ranks_of(handle, &sources) {
            log.now().on(comm.logged).partner(source as u32, Relation::Neighbor, 0);
        }
        lock(&self.others).get_mut(&key)?.destinations = Some(destinations);
        Some(destinations)
    }

    /// Logs and remembers a new communicator, window or file that has the members of `model`.
    pub unsafe fn add(
        &self,
        log: &Logger,
        handle: Handle,
        model: Handle,
        origin: Origin<'_>,
    ) -> Option<Comm> {
        let (local, remote) = mpi::members(model);
        let (rank, other) = (mpi::rank(model), remote.as_ref().unwrap_or(&local));
        if local.iter().chain(other).any(|&world_rank| world_rank < 0) {
            lock(&self.others).remove(&(origin.kind, handle));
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
        let needs_ranks =
            origin.kind == Kind::Window && !local.iter().copied().eq(0..size as c_int);
        let entry = Entry { comm, world_ranks: needs_ranks.then_some(local), destinations: None };
        lock(&self.others).insert((origin.kind, handle), entry);
        Some(comm)
    }

    fn next_key(&self, family: u64) -> u64 {
        let mut created = lock(&self.created);
        let count = created.entry(family).or_default();
        *count += 1;
        hash((family, *count))
    }

    /// Forgets one that has been freed, unless another thread has been given its handle since.
    pub fn remove(&self, kind: Kind, handle: Handle, freed: Comm) {
        let mut others = lock(&self.others);
        if others.get(&(kind, handle)).is_some_and(|entry| entry.comm == freed) {
            others.remove(&(kind, handle));
        }
    }
}

/// The same in every process that runs this build.
fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
