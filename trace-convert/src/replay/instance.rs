//! Gathering the ranks' steps into whole collective operations.

use foldhash::{HashMap, HashSet};
use trace_format::mpi::Flow;
use trace_format::{Collective, CommId, Fact, Place, Trace};

use super::caller::CallId;
use super::collectives::Matcher;
use super::inventory::Inventory;
use super::series::{Series, SeriesKey, Trust};
use crate::rank_index::RankIndex;

/// It names an instance while that is open, and may then name another.
pub type InstanceId = (SeriesKey, u64);

/// One collective operation, on all its ranks.
pub struct Instance<Point> {
    pub series: Series,
    /// No other instance has the same.
    pub serial: u64,
    pub trust: Trust,
    /// Whether some rank could only enter after another had left. Only a replay can tell.
    pub in_cycle: bool,
    /// In the order in which they were met, which is not that of their times.
    pub members: Vec<Member<Point>>,
    expected: usize,
    left: usize,
    /// The rank whose data all others wait for, once one has named it, and whether it has entered.
    root: Option<RankIndex>,
    has_root_entered: bool,
    /// Whether a replay has let its ranks go without what they waited for.
    pub(super) is_abandoned: bool,
    /// The ranks of a replay that have reached their exit, and may not pass it yet.
    pub(super) blocked: Vec<RankIndex>,
}

/// One rank's part in an [`Instance`].
pub struct Member<Point> {
    pub rank: RankIndex,
    /// Its communicator, which on an intercommunicator is its side, and its rank in that.
    pub comm: CommId,
    pub comm_rank: u32,
    pub entry: Point,
    pub exit: Option<Point>,
    pub details: Option<Collective>,
    /// Whether MPI promises that others need its data, and that it needs theirs.
    gives: bool,
    pub(super) takes: bool,
}

impl<Point: Copy> Instance<Point> {
    /// The entries that all of [`Self::exits`] must follow.
    pub fn entries(&self) -> impl Iterator<Item = Point> {
        self.members.iter().filter(|member| member.gives).map(|member| member.entry)
    }

    pub fn exits(&self) -> impl Iterator<Item = Point> {
        self.members.iter().filter(|member| member.takes).filter_map(|member| member.exit)
    }

    /// Whether a rank that needs others may pass its exit.
    pub(super) fn may_be_left(&self) -> bool {
        self.is_abandoned
            || match self.series.order() {
                Some(Flow::FromRoot) => self.has_root_entered,
                _ => self.members.len() >= self.expected,
            }
    }

    /// Notes a member's exit, and returns whether that was the last.
    pub(super) fn leave(&mut self, member: usize, exit: Point) -> bool {
        self.members[member].exit = Some(exit);
        self.left += 1;
        self.left >= self.expected.max(self.members.len())
    }
}

/// The instances that some rank has entered and not all have left.
pub struct Instances<'a, Point> {
    trace: &'a Trace,
    inventory: &'a Inventory,
    pub open: Matcher<SeriesKey, Instance<Point>>,
    /// For each call that has not ended, its instance and its place among the members.
    calls: HashMap<CallId, (InstanceId, usize)>,
    opened: u64,
}

impl<'a, Point: Copy> Instances<'a, Point> {
    pub fn new(trace: &'a Trace, inventory: &'a Inventory) -> Self {
        Self { trace, inventory, open: Matcher::default(), calls: HashMap::default(), opened: 0 }
    }

    /// Adds a call to its instance, unless no other rank makes calls of its series.
    pub fn enter(
        &mut self,
        call: CallId,
        series: Series,
        place: Place,
        entry: Point,
    ) -> Option<InstanceId> {
        let (trace, uneven) = (self.trace, self.inventory.uneven_series.get(&series.key));
        let size = trace.communicator(series.key.comm).members().len();
        if uneven.map_or(size, |uneven| uneven.members.len()) < 2 {
            return None;
        }
        let (key, calls) = self.open.enter(series.key, place.rank);
        let id = (key, uneven.map_or(calls, |uneven| uneven.number(call.0, calls)));
        let instance = self.open.open(id, || {
            self.opened += 1;
            Instance {
                series,
                serial: self.opened,
                trust: match series.order() {
                    _ if uneven.is_some_and(|uneven| uneven.suspect.contains(&id.1)) => {
                        Trust::Suspect
                    }
                    Some(Flow::Barrier) if trace.knows(Fact::Communicators) => Trust::Barrier,
                    _ => Trust::Assumed,
                },
                in_cycle: false,
                members: Vec::new(),
                expected: self.inventory.ranks_in(trace, id).len(),
                left: 0,
                root: None,
                has_root_entered: false,
                is_abandoned: false,
                blocked: Vec::new(),
            }
        });
        // A call with a root orders nothing until its details have come.
        let is_rootless = matches!(series.order(), Some(Flow::Barrier | Flow::AllToAll));
        self.calls.insert(call, (id, instance.members.len()));
        instance.members.push(Member {
            rank: call.0,
            comm: place.comm,
            comm_rank: place.comm_rank,
            entry,
            exit: None,
            details: None,
            gives: is_rootless,
            takes: is_rootless,
        });
        Some(id)
    }

    /// Gives a call its root and size.
    pub fn describe(&mut self, call: CallId, details: Collective) -> Option<InstanceId> {
        let (id, member) = *self.calls.get(&call)?;
        let instance = self.open.get_mut(id)?;
        let member = &mut instance.members[member];
        member.details = Some(details);
        let (has_data, is_root) = (details.bytes > 0, details.root == member.comm_rank as i32);
        (member.gives, member.takes) = match instance.series.order() {
            Some(Flow::Barrier) => (true, true),
            Some(Flow::AllToAll) => (has_data, has_data),
            Some(Flow::ToRoot) => (has_data && !is_root, has_data && is_root),
            Some(Flow::FromRoot) => {
                let root = self.trace.communicator(member.comm).world_rank(details.root as u32);
                instance.root = root.and_then(|root| RankIndex::of(self.trace, root));
                instance.has_root_entered |= is_root;
                (has_data && is_root, has_data && !is_root && instance.root.is_some())
            }
            _ => (false, false),
        };
        Some(id)
    }

    /// The instance of a call that has reached its end, and its place among the members.
    pub fn end(&mut self, call: CallId) -> Option<(InstanceId, usize)> {
        self.calls.remove(&call)
    }

    /// Takes an instance out. An even series then costs no memory until its next call, so neither
    /// does a communicator that has been freed.
    pub fn close(&mut self, id: InstanceId) -> Option<Instance<Point>> {
        let instance = self.open.close(id);
        if !self.inventory.uneven_series.contains_key(&id.0) {
            self.open.forget(id.0);
        }
        instance
    }

    /// A rank that the instance's members are waiting for.
    pub fn latecomer(&self, id: InstanceId) -> Option<RankIndex> {
        let instance = self.open.get(id)?;
        if instance.series.order() == Some(Flow::FromRoot) {
            return instance.root;
        }
        let present: HashSet<_> = instance.members.iter().map(|member| member.rank).collect();
        self.inventory.ranks_in(self.trace, id).into_iter().find(|rank| !present.contains(rank))
    }
}
