//! Who has reached which collective operation, and whether they all made the same call.
//!
//! All members of a communicator must make its collective calls in the same order, whatever their
//! kind. `MPI_Finalize` counts as one on the world. An operation is forgotten once all agree on it.

use std::collections::BTreeMap;

use foldhash::HashMap;
use trace_format::mpi::{Flow, Form, Operation};
use trace_format::{CategoryId, Collective, CommChange, CommId, Place, SiteId, Trace};

use super::is_recorded;

/// The ranks whose calls must be in one order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Group {
    pub comm: CommId,
    /// For an intercommunicator, the higher of its sides. `comm` is then the lower.
    other_side: Option<CommId>,
    /// Persistent operations may be started in any order, so each kind has an order of its own.
    persistent: Option<CategoryId>,
}

/// An operation: its group, and how many came before it there.
pub type Turn = (Group, u64);

/// What must be the same on all ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature<'t> {
    pub name: &'t str,
    pub root: Option<u32>,
    pub bytes: Option<i64>,
}

/// One rank's part in an operation.
#[derive(Clone, Copy, Debug)]
pub struct Arrival<'t> {
    pub rank: u32,
    pub signature: Signature<'t>,
    pub operation: Operation,
    pub site: Option<SiteId>,
}

pub struct Collectives<'t> {
    trace: &'t Trace,
    /// How many calls each rank has made in each group.
    counts: HashMap<(u32, Group), u64>,
    sizes: HashMap<Group, usize>,
    open: BTreeMap<Turn, Vec<Arrival<'t>>>,
    /// Each rank's latest local side, and for each local side the remote one.
    last_sides: HashMap<u32, CommId>,
    remote_sides: HashMap<CommId, CommId>,
    /// For each group in which calls have differed, the first such operation.
    mismatches: BTreeMap<Group, u64>,
    /// Whether every call is in the logs. If not, only those that are under way can be compared.
    pub is_whole: bool,
}

/// Whether all members of a communicator must make such a call.
pub fn is_collective(operation: Operation) -> bool {
    use Operation::*;
    matches!(
        operation,
        Collective(_) | CreateCommunicator | CreateOrFreeWindow | Fence | CollectiveFile | Finalize
    )
}

impl<'t> Collectives<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        Self {
            trace,
            counts: HashMap::default(),
            sizes: HashMap::default(),
            open: BTreeMap::new(),
            last_sides: HashMap::default(),
            remote_sides: HashMap::default(),
            mismatches: BTreeMap::new(),
            is_whole: trace.ranks().iter().all(|rank| rank.events_before_gap().is_none()),
        }
    }

    pub fn note(&mut self, place: Place, change: CommChange) {
        match (change, self.last_sides.get(&place.rank)) {
            (CommChange::LocalSide(local), _) => _ = self.last_sides.insert(place.rank, local),
            (CommChange::RemoteSide(remote), Some(&local)) => {
                self.remote_sides.insert(local, remote);
            }
            _ => {}
        }
    }

    /// Counts a rank's call of `category`, which is collective.
    pub fn arrive(
        &mut self,
        place: Place,
        category: CategoryId,
        site: Option<SiteId>,
        details: Option<Collective>,
    ) -> Option<(Turn, Arrival<'t>)> {
        let (name, function) =
            (self.trace.category(category).name(), self.trace.category(category).function()?);
        let operation = function.operation();
        let remote = self.remote_sides.get(&place.comm).copied();
        let group = Group {
            comm: match operation {
                Operation::Finalize => CommId::WORLD,
                _ => remote.map_or(place.comm, |remote| remote.min(place.comm)),
            },
            other_side: remote.map(|remote| remote.max(place.comm)),
            persistent: (function.form() == Form::Persistent).then_some(category),
        };
        let details = details.filter(|_| remote.is_none());
        let has_one_size = !function.has_varying_counts()
            && (matches!(operation, Operation::Collective(Flow::AllToAll | Flow::Prefix))
                || ["MPI_Bcast", "MPI_Reduce"].contains(&name));
        let signature = Signature {
            name: name.strip_suffix("_c").unwrap_or(name),
            root: details.and_then(|it| self.world_rank(place.comm, it.root.try_into().ok()?)),
            bytes: details.filter(|_| has_one_size).map(|details| details.bytes),
        };
        let arrival = Arrival { rank: place.rank, signature, operation, site };

        let count = self.counts.entry((place.rank, group)).or_default();
        let turn = (group, std::mem::replace(count, *count + 1));
        let size = self.size(group);
        let arrivals = self.open.entry(turn).or_default();
        if arrivals.first().is_some_and(|first| first.signature != signature) {
            let first = self.mismatches.entry(group).or_insert(turn.1);
            *first = turn.1.min(*first);
        }
        arrivals.push(arrival);
        if arrivals.len() >= size && self.mismatches.get(&group) != Some(&turn.1) {
            self.open.remove(&turn);
        }
        Some((turn, arrival))
    }

    fn world_rank(&self, comm: CommId, rank: u32) -> Option<u32> {
        if comm == CommId::WORLD {
            Some(rank)
        } else {
            self.trace.communicator(comm).world_rank(rank)
        }
    }

    /// How many members are recorded.
    fn size(&mut self, group: Group) -> usize {
        if !self.sizes.contains_key(&group) {
            let recorded =
                self.members(group).into_iter().filter(|&it| is_recorded(self.trace, it));
            self.sizes.insert(group, recorded.count());
        }
        self.sizes[&group]
    }

    /// The world ranks of a group, in order.
    pub fn members(&self, group: Group) -> Vec<u32> {
        let sides = [group.comm].into_iter().chain(group.other_side);
        let mut members: Vec<_> = sides.flat_map(|side| members(self.trace, side)).collect();
        members.sort_unstable();
        members
    }

    /// Forgets all counts, and takes the calls that are under way in a group as one operation.
    pub fn keep_only<'a>(&mut self, under_way: impl Iterator<Item = &'a mut (Turn, Arrival<'t>)>)
    where
        't: 'a,
    {
        (self.open, self.mismatches) = (BTreeMap::new(), BTreeMap::new());
        for (turn, arrival) in under_way {
            turn.1 = u64::MAX;
            let arrivals = self.open.entry(*turn).or_default();
            if arrivals.first().is_some_and(|first| first.signature != arrival.signature) {
                self.mismatches.insert(turn.0, turn.1);
            }
            arrivals.push(*arrival);
        }
    }

    /// Who has arrived, unless all have and they agree.
    pub fn arrivals(&self, turn: Turn) -> Option<&[Arrival<'t>]> {
        self.open.get(&turn).map(Vec::as_slice)
    }

    /// The first operation of a group in which calls differed.
    pub fn mismatch(&self, group: Group) -> Option<Turn> {
        self.mismatches.get(&group).map(|&first| (group, first))
    }
}

/// The world ranks of a communicator, with any of the world whose logs are missing.
pub fn members(trace: &Trace, comm: CommId) -> Vec<u32> {
    match comm {
        CommId::WORLD => (0..trace.world_size()).collect(),
        _ => trace.communicator(comm).members().map(|(_, world_rank)| world_rank).collect(),
    }
}
