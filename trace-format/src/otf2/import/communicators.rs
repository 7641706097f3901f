//! From OTF2's communicators, windows and I/O handles to the trace's communicators.

use foldhash::{HashMap, HashSet};

use super::definitions::{Definitions, UNDEFINED, group_kind};
use super::locations::World;
use crate::{CommId, Communicator, Place};

/// The most members that all communicators may have together, since many can share one group.
const MEMBERS: usize = 1 << 27;

/// What an event says that it is on, by its global id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    Comm(u32),
    Window(u32),
    File(u32),
    /// The communicator on which a window or a file is created.
    WindowParent(u32),
    FileParent(u32),
    /// The communicator of a collective call that does not name it, or that never ended. It is
    /// taken to be the world if the archive has no other of several ranks.
    Unstated,
    /// A window or a file that the call does not name.
    Unknown,
}

/// A subject as one rank sees it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Side {
    pub comm: CommId,
    pub comm_rank: u32,
    /// Where its peers are, which differs from `comm` only on an intercommunicator.
    pub peer_comm: CommId,
    pub intercommunicator: Option<CommId>,
    /// How many peers there are, or 0 if they are not known.
    pub size: u32,
    peers: Peers,
}

#[derive(Clone, Copy, Debug)]
enum Peers {
    World,
    /// The position of their group.
    Group(u32),
    /// The only member is this world rank.
    Own(u32),
}

impl Side {
    #[inline(always)]
    pub fn place(&self, place: Place) -> Place {
        Place { comm: self.comm, comm_rank: self.comm_rank, ..place }
    }
}

#[derive(Debug)]
struct Group {
    world_ranks: Vec<u32>,
    comm_ranks: HashMap<u32, u32>,
    has_global_ranks: bool,
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    /// It has the world's ranks in the world's order.
    Whole(CommId),
    Part(CommId, u32),
    /// The intercommunicator, and each side with its group.
    Inter(CommId, [(CommId, u32); 2]),
    /// Each rank has its own.
    Own,
    Unknown,
}

/// The subjects that events use.
#[derive(Debug, Default)]
pub(super) struct Subjects {
    world_size: u32,
    shapes: HashMap<Subject, Shape>,
    groups: Vec<Group>,
    /// The communicator of only one rank, by that rank. It also takes what is on no known one.
    own: HashMap<u32, CommId>,
}

impl Subjects {
    /// `None` if the survey has yet to meet the subject on this rank.
    pub fn side(&self, subject: Subject, rank: u32) -> Option<Side> {
        let side = |comm, comm_rank, size, peers| Side {
            comm,
            comm_rank,
            peer_comm: comm,
            intercommunicator: None,
            size,
            peers,
        };
        let within = |(comm, index): (CommId, u32)| {
            let group = &self.groups[index as usize];
            let size = group.world_ranks.len() as u32;
            Some(side(comm, *group.comm_ranks.get(&rank)?, size, Peers::Group(index)))
        };
        let own = |size| Some(side(*self.own.get(&rank)?, 0, size, Peers::Own(rank)));
        match *self.shapes.get(&subject)? {
            Shape::Whole(comm) => Some(side(comm, rank, self.world_size, Peers::World)),
            Shape::Part(comm, group) => within((comm, group)).or_else(|| own(0)),
            Shape::Inter(inter, [one, other]) => {
                let facing = |(local, (peer_comm, peers)): (_, (CommId, u32))| {
                    let size = self.groups[peers as usize].world_ranks.len() as u32;
                    let (peers, intercommunicator) = (Peers::Group(peers), Some(inter));
                    Some(Side { peer_comm, peers, size, intercommunicator, ..within(local)? })
                };
                facing((one, other)).or_else(|| facing((other, one))).or_else(|| own(0))
            }
            Shape::Own => own(1),
            Shape::Unknown => own(0),
        }
    }

    pub fn communicator(&self, subject: Subject) -> Option<CommId> {
        match self.shapes.get(&subject)? {
            &Shape::Whole(comm) | &Shape::Part(comm, _) => Some(comm),
            _ => None,
        }
    }

    /// The world rank of the peer that an event names, and its rank in its own communicator.
    #[inline(always)]
    pub fn peer(&self, side: &Side, logged: u32) -> (Option<u32>, i32) {
        let world_rank = match side.peers {
            Peers::World => Some(logged).filter(|&rank| rank < side.size),
            Peers::Own(rank) => Some(rank).filter(|_| logged < side.size),
            Peers::Group(index) => match &self.groups[index as usize] {
                Group { has_global_ranks: true, comm_ranks, .. } => {
                    let comm_rank = comm_ranks.get(&logged);
                    return (comm_rank.map(|_| logged), comm_rank.map_or(-1, |&rank| rank as i32));
                }
                group => group.world_ranks.get(logged as usize).copied(),
            },
        };
        (world_rank.filter(|&rank| rank < self.world_size), logged.cast_signed())
    }
}

/// Makes communicators as the survey meets their subjects.
pub(super) struct Resolver<'d> {
    pub communicators: Vec<Communicator>,
    definitions: &'d Definitions<'d>,
    world: World,
    /// The id of `MPI_COMM_WORLD`, and whether no other communicator has several ranks.
    world_id: Option<u32>,
    is_only_world: bool,
    /// Whether every call that is not on the world says so, as in an archive with notes.
    has_notes: bool,
    /// The ids of communicators that are not defined but taken to have all ranks in order.
    guessed: HashSet<u32>,
    /// The positions in [`Subjects::groups`] of the definitions' groups.
    groups: HashMap<usize, u32>,
    /// The ranks that share a file need not share its handle, so it goes by communicator and name.
    files: HashMap<(u32, &'d [u8]), Shape>,
    members: usize,
}

impl<'d> Resolver<'d> {
    pub fn new(
        definitions: &'d Definitions<'d>,
        world: World,
        guessed: Vec<u32>,
        has_notes: bool,
    ) -> Self {
        let mut resolver = Self {
            communicators: vec![Communicator::default()],
            definitions,
            world,
            world_id: None,
            is_only_world: false,
            has_notes,
            guessed: guessed.iter().copied().collect(),
            groups: HashMap::default(),
            files: HashMap::default(),
            members: 0,
        };
        let shared = definitions.comms.iter().filter(|(_, comm)| {
            let group = definitions.groups[comm.group];
            group.paradigm == world.paradigm
                && (group.members.len() > 1 || world.size == 1 || comm.other_group.is_some())
        });
        let whole = (shared.clone())
            .filter(|(_, comm)| comm.other_group.is_none() && resolver.is_whole(comm.group));
        let world_id = whole.min_by_key(|(_, it)| definitions.bytes(it.name) != b"MPI_COMM_WORLD");
        resolver.world_id = world_id.map(|(&id, _)| id).or(guessed.first().copied());
        resolver.is_only_world = definitions.is_whole && shared.count() <= 1;
        resolver
    }

    /// The side of a subject that [`Subjects::side`] does not know yet.
    pub fn resolve(&mut self, subjects: &mut Subjects, subject: Subject, rank: u32) -> Side {
        subjects.world_size = self.world.size;
        self.shape(subjects, subject);
        loop {
            if let Some(side) = subjects.side(subject, rank) {
                return side;
            }
            subjects.own.insert(rank, self.add([rank].into_iter()));
        }
    }

    /// The members of the group of ranks that the archive calls `id`.
    pub fn world_ranks(&self, id: u32) -> Vec<u32> {
        let group = self.definitions.group(id).filter(|it| it.paradigm == self.world.paradigm);
        let members = group.map(|group| group.members).unwrap_or_default();
        members.filter(|&rank| rank < self.world.size.into()).map(|rank| rank as u32).collect()
    }

    fn shape(&mut self, subjects: &mut Subjects, subject: Subject) -> Shape {
        if let Some(&shape) = subjects.shapes.get(&subject) {
            return shape;
        }
        let definitions = self.definitions;
        let of_window = |id| definitions.windows.get(&id).copied().unwrap_or(UNDEFINED);
        let of_file = |id| definitions.handles.get(&id).map_or(UNDEFINED, |handle| handle.comm);
        let shape = match subject {
            Subject::Comm(id) if Some(id) == self.world_id => Shape::Whole(CommId::WORLD),
            Subject::Comm(id) => self.copy_of(subjects, id),
            Subject::Window(id) => self.copy_of(subjects, of_window(id)),
            Subject::File(id) => {
                let key = (of_file(id), definitions.bytes(definitions.handle_name(id)));
                let known = self.files.get(&key).copied();
                let shape = known.unwrap_or_else(|| self.copy_of(subjects, key.0));
                *self.files.entry(key).or_insert(shape)
            }
            Subject::WindowParent(id) => self.shape(subjects, Subject::Comm(of_window(id))),
            Subject::FileParent(id) => self.shape(subjects, Subject::Comm(of_file(id))),
            Subject::Unstated | Subject::Unknown if self.has_notes => Shape::Whole(CommId::WORLD),
            Subject::Unstated if self.is_only_world => Shape::Whole(CommId::WORLD),
            Subject::Unstated | Subject::Unknown => Shape::Unknown,
        };
        subjects.shapes.insert(subject, shape);
        shape
    }

    /// A new communicator with the members of the one that the archive calls `id`.
    fn copy_of(&mut self, subjects: &mut Subjects, id: u32) -> Shape {
        let Some(comm) = self.definitions.comms.get(&id) else {
            let is_whole = self.guessed.contains(&id) && self.members < MEMBERS;
            return if is_whole {
                Shape::Whole(self.add(0..self.world.size))
            } else {
                Shape::Unknown
            };
        };
        let group = self.definitions.groups[comm.group];
        match comm.other_group {
            // Other paradigms' communicators join the threads or the devices of one process.
            _ if group.kind == group_kind::SELF || group.paradigm != self.world.paradigm => {
                Shape::Own
            }
            _ if self.members >= MEMBERS => Shape::Unknown,
            Some(other) => {
                let inter = self.add(std::iter::empty());
                self.communicators[inter.index()].inter = true;
                Shape::Inter(inter, [comm.group, other].map(|group| self.part(subjects, group)))
            }
            None if self.is_whole(comm.group) => Shape::Whole(self.add(0..self.world.size)),
            None => {
                let (comm, group) = self.part(subjects, comm.group);
                Shape::Part(comm, group)
            }
        }
    }

    fn is_whole(&self, group: usize) -> bool {
        self.definitions.groups[group].members.eq(0..self.world.size.into())
    }

    fn part(&mut self, subjects: &mut Subjects, group: usize) -> (CommId, u32) {
        let index = *self.groups.entry(group).or_insert_with(|| {
            let group = self.definitions.groups[group];
            let world_ranks: Vec<_> =
                group.members.map(|rank| u32::try_from(rank).unwrap_or(UNDEFINED)).collect();
            let comm_ranks = world_ranks.iter().copied().zip(0..).collect();
            let has_global_ranks = group.has_global_ranks;
            subjects.groups.push(Group { world_ranks, comm_ranks, has_global_ranks });
            subjects.groups.len() as u32 - 1
        });
        (self.add(subjects.groups[index as usize].world_ranks.iter().copied()), index)
    }

    fn add(&mut self, world_ranks: impl Iterator<Item = u32>) -> CommId {
        let mut communicator = Communicator::default();
        for (comm_rank, world_rank) in (0..).zip(world_ranks) {
            self.members += 1;
            if world_rank < self.world.size {
                communicator.admit(comm_rank, world_rank);
            }
        }
        communicator.seal();
        self.communicators.push(communicator);
        CommId(self.communicators.len() as u32 - 1)
    }
}
