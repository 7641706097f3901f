//! Rebuilding communicators from the `MPI_Comm_split` and `MPI_Comm_dup` calls of all ranks.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::handles::{Creation, Handles, Origin};
use super::operation::Recipe;
use crate::trace::Importer;
use crate::{CommId, Place};

/// The world's position among the groups.
const WORLD: usize = 0;

/// A communicator as one of its ranks sees it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Context {
    pub place: Place,
    /// Its position among the groups, unless its members cannot be told.
    group: Option<usize>,
}

impl Context {
    pub fn world(rank: u32) -> Self {
        Self { place: Place::world(rank, 0), group: Some(WORLD) }
    }

    pub fn is_known(&self) -> bool {
        self.group.is_some()
    }
}

/// One creating call: the group that makes it, and how many that group made before.
type Occasion = (usize, u32);

/// The ranks that left one creating call with the same communicator.
#[derive(Debug, Default)]
struct Group {
    occasion: Occasion,
    /// The key and world rank of each. Once resolved, they are in the communicator's order.
    members: Vec<(i32, u32)>,
    comm: Option<CommId>,
}

#[derive(Debug)]
pub(super) struct Communicators {
    /// A group comes after the one that made it.
    groups: Vec<Group>,
    /// The group of each creation, by world rank.
    created: HashMap<u32, Vec<Option<usize>>>,
    /// The rank in a group of each world rank.
    comm_ranks: HashMap<(usize, u32), u32>,
}

impl Communicators {
    pub fn resolve(
        ranks: &BTreeMap<u32, Handles>,
        world_size: u32,
        importer: &mut Importer<'_>,
    ) -> Self {
        let world = Group { comm: Some(CommId::WORLD), ..Group::default() };
        let mut this = Self {
            groups: vec![world],
            created: HashMap::default(),
            comm_ranks: HashMap::default(),
        };
        let attendance = this.gather(ranks);
        for index in 1..this.groups.len() {
            let occasion @ (parent, _) = this.groups[index].occasion;
            let expected = if parent == WORLD {
                world_size as usize
            } else {
                this.groups[parent].members.len()
            };
            // A rank that is missing could have come anywhere in the order.
            if this.groups[parent].comm.is_some() && attendance[&occasion] == expected {
                this.order(index, importer);
            }
        }
        this
    }

    /// Puts each rank in its groups, and returns how many ranks each creating call had.
    fn gather(&mut self, ranks: &BTreeMap<u32, Handles>) -> HashMap<Occasion, usize> {
        let mut attendance = HashMap::default();
        let mut indexes = HashMap::default();
        for (&rank, handles) in ranks {
            let mut made: HashMap<usize, u32> = HashMap::default();
            let mut created = Vec::new();
            for &Creation { parent, recipe } in &handles.creations {
                let parent = parent.and_then(|at| group_of(handles.bindings[at].origin, &created));
                created.push(parent.and_then(|parent| {
                    let occasion =
                        (parent, *made.entry(parent).and_modify(|n| *n += 1).or_insert(0));
                    *attendance.entry(occasion).or_default() += 1;
                    let (color, key) = match recipe {
                        Recipe::Duplicate => (0, 0),
                        Recipe::Split { color: color @ 0.., key } => (color, key),
                        _ => return None,
                    };
                    let index = *indexes.entry((occasion, color)).or_insert_with(|| {
                        self.groups.push(Group { occasion, ..Group::default() });
                        self.groups.len() - 1
                    });
                    self.groups[index].members.push((key, rank));
                    Some(index)
                }));
            }
            self.created.insert(rank, created);
        }
        attendance
    }

    /// Ranks a group's members by their keys, and then as its parent does.
    fn order(&mut self, index: usize, importer: &mut Importer<'_>) {
        let group = &mut self.groups[index];
        let parent = group.occasion.0;
        let in_parent = |rank| self.comm_ranks.get(&(parent, rank)).copied().unwrap_or(rank);
        group.members.sort_by_key(|&(key, rank)| (key, in_parent(rank)));
        let members = (0..).zip(group.members.iter().map(|&(_, rank)| rank));
        self.comm_ranks.extend(members.clone().map(|(comm_rank, rank)| ((index, rank), comm_rank)));
        group.comm = Some(importer.add_communicator(members));
    }

    /// A communicator whose members cannot be told becomes one that holds this rank alone, so that
    /// its collectives are tied to nobody else's.
    pub fn context(&mut self, rank: u32, origin: Origin, importer: &mut Importer<'_>) -> Context {
        let created = self.created.get(&rank).map_or(&[][..], Vec::as_slice);
        let known =
            group_of(origin, created).and_then(|group| Some((group, self.groups[group].comm?)));
        let (group, comm) = match known {
            Some((group, comm)) => (Some(group), comm),
            None => {
                let comm = importer.add_communicator([(0, rank)]);
                let group = (origin == Origin::SelfOnly).then(|| {
                    self.groups.push(Group { members: vec![(0, rank)], ..Group::default() });
                    self.groups.len() - 1
                });
                (group, comm)
            }
        };
        let comm_rank = match group {
            Some(WORLD) => rank,
            _ => group.and_then(|group| self.comm_ranks.get(&(group, rank))).copied().unwrap_or(0),
        };
        Context { place: Place { rank, thread: 0, comm, comm_rank }, group }
    }

    pub fn world_rank(&self, context: Context, comm_rank: i32) -> Option<u32> {
        let comm_rank = u32::try_from(comm_rank).ok()?;
        match context.group? {
            WORLD => Some(comm_rank),
            group => self.groups[group].members.get(comm_rank as usize).map(|&(_, rank)| rank),
        }
    }
}

fn group_of(origin: Origin, created: &[Option<usize>]) -> Option<usize> {
    match origin {
        Origin::World => Some(WORLD),
        Origin::Created(creation) => *created.get(creation)?,
        Origin::SelfOnly | Origin::Unknown => None,
    }
}
