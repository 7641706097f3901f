//! Who has reached which collective operation, and whether they all made the same call.
//!
//! All members of a communicator must make its collective calls in the same order, whatever their
//! kind. `MPI_Finalize` counts as one on the world. An operation is forgotten once all agree on it.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use std::cmp::Reverse;
use trace_format::mpi::{Flow, Form, Function, Operation};

use super::Variant;
use crate::analysis::site::NamedSite;
use trace_format::{
    BasicType, CategoryId, Collective, CommChange, CommId, Operator, Place, SiteId, Trace,
};

use super::is_recorded;
use crate::analysis::names::{CallSite, Names};
use crate::replay::collectives::{Matcher, Sides};

/// So many operations with differing datatypes are kept, unless they are taken.
const MOST_MISTYPED: usize = 16;

/// The ranks whose calls must be in one order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Group {
    pub comm: CommId,
    /// For an intercommunicator, the higher of its sides. `comm` is then the lower.
    other_side: Option<CommId>,
    /// Persistent operations may be started in any order, so each kind has an order of its own.
    persistent: Option<PersistentKind>,
}

/// A function, with its root, size and operator.
type PersistentKind = (CategoryId, Option<u32>, Option<i64>, Option<Operator>);

impl Group {
    /// Its world ranks, in order.
    pub fn members(self, trace: &Trace) -> Vec<u32> {
        let sides = [self.comm].into_iter().chain(self.other_side);
        let mut members: Vec<_> = sides.flat_map(|side| members(trace, side)).collect();
        members.sort_unstable();
        members
    }
}

/// An operation: its group, and how many came before it there.
pub type OperationId = (Group, u64);

/// What must be the same on all ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature<'t> {
    pub name: &'t str,
    pub root: Option<u32>,
    pub bytes: Option<i64>,
    pub operator: Option<Operator>,
}

/// One rank's part in an operation.
#[derive(Clone, Copy, Debug)]
pub struct Arrival<'t> {
    pub rank: u32,
    pub signature: Signature<'t>,
    pub operation: Operation,
    pub category: CategoryId,
    pub site: Option<SiteId>,
    pub basic: Option<BasicType>,
}

/// The ranks that have reached an operation, and how many are recorded to reach it.
struct Arrivals<'t> {
    all: Vec<Arrival<'t>>,
    expected: usize,
}

pub struct Collectives<'t> {
    trace: &'t Trace,
    matcher: Matcher<Group, Arrivals<'t>>,
    /// By world rank.
    sides: HashMap<u32, Sides>,
    /// For each group in which calls have differed, the first such operation.
    mismatches: BTreeMap<Group, u64>,
    /// For each group, its first operation without a root that was called from different places.
    origins: BTreeMap<Group, Vec<Arrival<'t>>>,
    /// The operations that are alike but for their datatypes, and that nobody has taken from here.
    pub mistyped: Vec<Vec<Arrival<'t>>>,
    names: Names<'t>,
    /// Whether every call is in the logs. If not, only those that are under way can be compared.
    pub is_whole: bool,
}

impl<'t> Collectives<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let is_whole = trace.ranks().iter().all(|rank| !rank.has_gap());
        let (matcher, sides, mismatches, origins, mistyped) = Default::default();
        Self {
            trace,
            matcher,
            sides,
            mismatches,
            origins,
            mistyped,
            names: Names::new(trace),
            is_whole,
        }
    }

    pub fn note(&mut self, place: Place, change: CommChange) {
        if change == CommChange::Freed {
            self.matcher.forget(Group { comm: place.comm, other_side: None, persistent: None });
        }
        self.sides.entry(place.rank).or_default().note(change);
    }

    /// Counts a rank's call of a collective function.
    pub fn arrive(
        &mut self,
        place: Place,
        CallSite { category, site }: CallSite,
        details: Option<Collective>,
    ) -> Option<(OperationId, Arrival<'t>)> {
        let (name, function) =
            (self.trace.category(category).name(), self.trace.category(category).function()?);
        let operation = function.operation();
        let sides = self.sides.get(&place.rank).and_then(|sides| sides.of(place.comm));
        let details = details.filter(|_| sides.is_none());
        let has_one_size = !function.has_varying_counts()
            && matches!(operation, Operation::Collective(flow) if flow != Flow::Neighbors);
        let elements = details.filter(|_| has_one_size).map(|it| it.elements).unwrap_or_default();
        let signature @ Signature { root, bytes, operator, .. } = Signature {
            name: name.strip_suffix("_c").unwrap_or(name),
            root: details.and_then(|it| self.world_rank(place.comm, it.root.try_into().ok()?)),
            bytes: details.filter(|_| has_one_size).map(|details| details.bytes),
            operator: elements.operator,
        };
        let group = Group {
            comm: match operation {
                Operation::Finalize => CommId::WORLD,
                _ => sides.map_or(place.comm, |[lower, _]| lower),
            },
            other_side: sides.map(|[_, higher]| higher),
            persistent: (function.form() == Form::Persistent)
                .then_some((category, root, bytes, operator)),
        };
        let (rank, site) = (place.rank, self.names.site(site));
        let arrival = Arrival { rank, signature, operation, category, site, basic: elements.basic };

        let id = self.matcher.enter(group, rank);
        if self.add(id, arrival) && self.mismatch(group) != Some(id) {
            let all = self.matcher.close(id)?.all;
            self.examine(group, all);
        }
        Some((id, arrival))
    }

    /// Looks at an operation that all have reached, up to the first in which calls differ.
    fn examine(&mut self, group: Group, all: Vec<Arrival<'t>>) {
        if self.mismatches.contains_key(&group) {
            return;
        }
        let mut types = all.iter().filter_map(|it| it.basic);
        if types.next().is_some_and(|first| types.any(|other| other != first))
            && self.mistyped.len() < MOST_MISTYPED
        {
            self.mistyped.push(all.clone());
        }
        // A root often has a line of its own for a call.
        let is_rootless =
            all[0].signature.root.is_none() && all[0].operation != Operation::Finalize;
        if is_rootless && all.iter().any(|it| it.site != all[0].site) {
            self.origins.entry(group).or_insert(all);
        }
    }

    /// Returns whether all recorded members have now arrived.
    fn add(&mut self, id @ (group, number): OperationId, arrival: Arrival<'t>) -> bool {
        let arrivals = self.matcher.open(id, || {
            let recorded =
                group.members(self.trace).into_iter().filter(|&it| is_recorded(self.trace, it));
            Arrivals { all: Vec::new(), expected: recorded.count() }
        });
        if arrivals.all.first().is_some_and(|first| first.signature != arrival.signature) {
            let first = self.mismatches.entry(group).or_insert(number);
            *first = number.min(*first);
        }
        arrivals.all.push(arrival);
        arrivals.all.len() >= arrivals.expected
    }

    fn world_rank(&self, comm: CommId, rank: u32) -> Option<u32> {
        if comm == CommId::WORLD {
            Some(rank)
        } else {
            self.trace.communicator(comm).world_rank(rank)
        }
    }

    /// Forgets all counts, and takes the calls that are under way in a group as one operation.
    pub fn keep_only<'a>(
        &mut self,
        under_way: impl Iterator<Item = &'a mut (OperationId, Arrival<'t>)>,
    ) where
        't: 'a,
    {
        (self.matcher, self.mismatches) = Default::default();
        for (id, arrival) in under_way {
            id.1 = u64::MAX;
            self.add(*id, *arrival);
        }
    }

    /// Who has arrived, unless all have and they agree.
    pub fn arrivals(&self, id: OperationId) -> Option<&[Arrival<'t>]> {
        self.matcher.get(id).map(|arrivals| &arrivals.all[..])
    }

    /// The first operation of a group that was called from different places, if it is one without a root.
    pub fn origin(&self, group: Group) -> Option<&[Arrival<'t>]> {
        self.origins.get(&group).map(Vec::as_slice)
    }

    /// For each group, its first operation in which calls differed or, if none did, that some
    /// members never reached. Each comes with those members.
    pub fn first_faults(&self) -> Vec<(&[Arrival<'t>], Vec<u32>)> {
        let mut first = BTreeMap::from_iter(self.matcher.still_open().into_iter().rev());
        first.extend(&self.mismatches);
        let fault = |id: OperationId| {
            let (arrivals, mut absent) = (self.arrivals(id)?, id.0.members(self.trace));
            let present = HashSet::from_iter(arrivals.iter().map(|it| it.rank));
            absent.retain(|rank| !present.contains(rank));
            Some((arrivals, absent))
        };
        first.into_iter().filter_map(fault).collect()
    }

    /// The first operation of a group in which calls differed.
    pub fn mismatch(&self, group: Group) -> Option<OperationId> {
        self.mismatches.get(&group).map(|&first| (group, first))
    }
}

/// Whether a call is one of an operation that all members must make. `MPI_Finalize` counts as one.
pub fn is_joined(function: Function) -> bool {
    function.is_blocking_collective() || function.operation() == Operation::Finalize
}

/// The ways in which ranks made one call, the commonest first. Those with the same `key` count as one.
pub fn variants<'t, K: PartialEq>(
    trace: &Trace,
    arrivals: &[Arrival<'t>],
    key: impl Fn(&Arrival<'t>) -> K,
) -> Vec<Variant> {
    let (mut groups, mut arrivals) = (Vec::<(Arrival<'_>, Vec<u32>)>::new(), arrivals.to_vec());
    arrivals.sort_by_key(|arrival| arrival.rank);
    for arrival in arrivals {
        match groups.iter_mut().find(|(first, _)| key(first) == key(&arrival)) {
            Some((_, ranks)) => ranks.push(arrival.rank),
            None => groups.push((arrival, vec![arrival.rank])),
        }
    }
    groups.sort_by_key(|(_, ranks)| Reverse(ranks.len()));
    let variant = |(Arrival { signature, site, basic, .. }, ranks): (Arrival<'_>, _)| Variant {
        ranks,
        call: signature.name.to_owned(),
        root: signature.root,
        bytes: signature.bytes,
        operator: signature.operator.and_then(Operator::name),
        datatype: basic.map(BasicType::name),
        site: site.map(|site| NamedSite::of(trace.sites().get(site.index())).into()),
    };
    groups.into_iter().map(variant).collect()
}

/// The world ranks of a communicator, with any of the world whose logs are missing.
pub fn members(trace: &Trace, comm: CommId) -> Vec<u32> {
    match comm {
        CommId::WORLD => (0..trace.world_size()).collect(),
        _ => trace.communicator(comm).members().map(|(_, world_rank)| world_rank).collect(),
    }
}
