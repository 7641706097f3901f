//! The communicators, windows and files of the program, and the keys by which their ranks
//! recognise them. The log holds a window or a file as a communicator of its own.
//!
//! Ranks agree on a key without a message. It is a hash of what they all know. Most are made in a
//! call that is collective over their parent, and are known by that parent, the number of the call
//! and their first member. The others are known by all their members, which Open MPI is slow to
//! tell, and by how many with just those came before.

use std::ffi::c_int;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use trace_format::log::{Communicator, Logger, Side};
use trace_format::{Direction, Relation};

use crate::abi::{Handle, abi};
use crate::argument::Arg;
use crate::lock::{Biased, lock};
use crate::mpi::{self, Group};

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

    /// The ranks of a [pair](Communicators::pair).
    pub const SENDER: u32 = 0;
    pub const RECEIVER: u32 = 1;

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
}

/// How a communicator, a window or a file comes about.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// It has the members of its parent, and all of them make the call.
    Copy(Kind, Handle),
    /// It has some members of its parent, all of which make the call.
    Part(Handle),
    /// Only its own members make the call. Threads that make such calls at once give different tags.
    Members { parent: Option<Handle>, tag: &'a [u8] },
}

/// What is known of one before the call that creates it returns.
pub struct Birth<'a> {
    origin: Origin<'a>,
    /// The parent, and the number of the call among those that are collective over it.
    parent: Option<(Members, u64)>,
}

/// What a copy takes over from its parent.
#[derive(Clone)]
struct Members {
    comm: Comm,
    /// Which of the two it is on, if it is an intercommunicator.
    side: Side,
    /// The world ranks of those ranks that have been asked about, unless they are the same.
    world_ranks: Option<Arc<Mutex<HashMap<u32, u32>>>>,
}

struct Entry {
    members: Members,
    /// How many calls that are collective over it have created something.
    births: u64,
    /// How many ranks a neighbourhood collective sends to, once there has been one.
    destinations: Option<u32>,
}

impl From<Members> for Entry {
    fn from(members: Members) -> Self {
        Self { members, births: 0, destinations: None }
    }
}

pub struct Communicators {
    world: (Handle, Comm),
    all: Biased<HashMap<(Kind, Handle), Entry>>,
    /// How many are known by their members, or are pairs, for each hash of members, parent and tag.
    counts: Mutex<HashMap<u64, u64>>,
}

impl Communicators {
    pub fn new(logged: Communicator, ranks: u32) -> Self {
        let world = Comm { logged, key: 1, size: ranks, peers: ranks, is_inter: false };
        let own = Comm { key: hash(logged.rank()), size: 1, peers: 1, ..Comm::UNKNOWN };
        let entry = |handle, comm, world_ranks| {
            ((Kind::Communicator, handle), Members { comm, side: Side::First, world_ranks }.into())
        };
        let all = [
            entry(abi().comm_world, world, None),
            entry(abi().comm_self, own, Some(Arc::default())),
        ];
        let all = Biased::new(HashMap::from_iter(all));
        Self { world: (abi().comm_world, world), all, counts: Mutex::default() }
    }

    #[inline(always)]
    pub fn get(&self, kind: Kind, handle: Handle) -> Comm {
        let is_world = kind == Kind::Communicator && handle == self.world.0;
        if is_world { self.world.1 } else { self.look_up(kind, handle) }
    }

    fn look_up(&self, kind: Kind, handle: Handle) -> Comm {
        self.all.lock().get(&(kind, handle)).map_or(Comm::UNKNOWN, |entry| entry.members.comm)
    }

    /// A window, and the world rank of one of its ranks, if that is valid.
    pub fn target(&self, window: Handle, rank: c_int) -> (Comm, Option<u32>) {
        let all = self.all.lock();
        let Some(Entry { members, .. }) = all.get(&(Kind::Window, window)) else {
            return (Comm::UNKNOWN, None);
        };
        let (comm, peer) = (members.comm, members.comm.peer(rank));
        let Some((peer, world_ranks)) = peer.zip(members.world_ranks.as_ref()) else {
            return (comm, peer);
        };
        if let Some(&known) = lock(world_ranks).get(&peer) {
            return (comm, Some(known));
        }
        let world_ranks = Arc::clone(world_ranks);
        drop(all);
        let found = Group::of_window(window).and_then(|group| world_rank(&group, rank));
        (comm, found.inspect(|&found| _ = lock(&world_ranks).insert(peer, found)))
    }

    /// How many ranks a neighbourhood collective sends to. Before a communicator's first, this
    /// logs the ranks that it receives from.
    pub fn neighborhood(&self, log: &Logger, handle: Handle) -> Option<u32> {
        let key = (Kind::Communicator, handle);
        let (comm, known) =
            self.all.lock().get(&key).map(|it| (it.members.comm, it.destinations))?;
        if known.is_some() {
            return known;
        }
        let (mut sources, destinations) = mpi::neighbors(handle, comm.logged.rank() as c_int);
        sources.retain(|&rank| comm.peer(rank).is_some());
        sources.sort_unstable();
        sources.dedup();
        for source in Group::of_communicator(handle)?.world_ranks(&sources) {
            log.now().on(comm.logged).partner(source as u32, Relation::Neighbor, 0);
        }
        self.all.lock().get_mut(&key)?.destinations = Some(destinations);
        Some(destinations)
    }

    /// Counts a call that is about to create something, even if this rank will get nothing from it.
    pub fn expect<'a>(&self, origin: Origin<'a>) -> Birth<'a> {
        let (Origin::Copy(_, parent) | Origin::Part(parent)) = origin else {
            return Birth { origin, parent: None };
        };
        let parent = self.all.lock().get_mut(&(Kind::Communicator, parent)).map(|entry| {
            entry.births += 1;
            (entry.members.clone(), entry.births)
        });
        Birth { origin, parent }
    }

    /// Logs and remembers what that call has created, unless it reaches outside the world.
    pub fn add(&self, log: &Logger, birth: Birth<'_>, handle: Handle) -> Option<Comm> {
        let kind = if let Origin::Copy(kind, _) = birth.origin { kind } else { Kind::Communicator };
        let members = match (birth.origin, birth.parent) {
            (Origin::Copy(..), Some((mut members, number))) => {
                members.comm.key = hash((members.comm.key, number));
                Some((members.comm.logged.rank(), members))
            }
            (_, Some((parent, number))) => {
                let first = |group: &Group| Some(vec![world_rank(group, 0)?]);
                inspect(handle, first, |firsts| hash((parent.comm.key, number, firsts)))
            }
            (Origin::Copy(_, parent), None) => self.by_members(parent, (kind, None, &[])),
            (Origin::Part(_), None) => self.by_members(handle, (kind, None, &[])),
            (Origin::Members { parent, tag }, None) => {
                self.by_members(handle, (kind, parent.map(|it| self.get(kind, it).key), tag))
            }
        };
        let Some((rank, mut members)) = members else {
            self.all.lock().remove(&(kind, handle));
            return None;
        };
        let comm = &mut members.comm;
        comm.logged = match comm.is_inter {
            true => log.now().create_intercommunicator(comm.key, members.side, rank),
            false => log.now().create_communicator(comm.key, rank),
        };
        let comm = *comm;
        self.all.lock().insert((kind, handle), members.into());
        Some(comm)
    }

    fn by_members(
        &self,
        comm: Handle,
        family: (Kind, Option<u64>, &[u8]),
    ) -> Option<(u32, Members)> {
        let all =
            |group: &Group| group.members().into_iter().map(|it| it.try_into().ok()).collect();
        inspect(comm, all, |sides| self.next_key(hash((family, sides))))
    }

    fn next_key(&self, family: u64) -> u64 {
        hash((family, *lock(&self.counts).entry(family).and_modify(|it| *it += 1).or_default()))
    }

    /// Logs a communicator for the next pair of partitioned requests on a channel of `parent`. There
    /// is none within one rank, or on an intercommunicator.
    pub fn pair(
        &self,
        log: &Logger,
        parent: Comm,
        direction: Direction,
        peer: u32,
        tag: c_int,
    ) -> Option<Comm> {
        let own = Some(parent.logged.rank()).filter(|&own| own != peer && !parent.is_inter)?;
        let (rank, ends) = match direction {
            Direction::Send => (Comm::SENDER, [own, peer]),
            Direction::Receive => (Comm::RECEIVER, [peer, own]),
        };
        let key = self.next_key(hash((parent.key, ends, tag)));
        let logged = log.now().create_communicator(key, rank);
        Some(Comm { logged, key, size: 2, peers: 2, is_inter: false })
    }

    /// Forgets one that has been freed, unless another thread has been given its handle since.
    pub fn remove(&self, kind: Kind, handle: Handle, freed: Comm) {
        let mut all = self.all.lock();
        if all.get(&(kind, handle)).is_some_and(|entry| entry.members.comm == freed) {
            all.remove(&(kind, handle));
        }
    }
}

/// This process's rank in a new communicator, and its members. `name` gives world ranks that tell
/// one group from another, and `key` gets those of both sides, in an order that both agree on.
fn inspect(
    comm: Handle,
    name: impl Fn(&Group) -> Option<Vec<u32>>,
    key: impl FnOnce([&[u32]; 2]) -> u64,
) -> Option<(u32, Members)> {
    let (local, remote) = (Group::of_communicator(comm)?, Group::remote(comm));
    let own = name(&local)?;
    let other = remote.as_ref().map_or(Some(Vec::new()), &name)?;
    let (side, sides) =
        if own < other { (Side::First, [&own, &other]) } else { (Side::Second, [&other, &own]) };
    let comm = Comm {
        key: key(sides.map(Vec::as_slice)),
        size: local.size(),
        peers: remote.as_ref().unwrap_or(&local).size(),
        is_inter: remote.is_some(),
        ..Comm::UNKNOWN
    };
    Some((local.rank(), Members { comm, side, world_ranks: Some(Arc::default()) }))
}

fn world_rank(group: &Group, rank: c_int) -> Option<u32> {
    group.world_ranks(&[rank])[0].try_into().ok()
}

/// The same in every process that runs this build.
fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
