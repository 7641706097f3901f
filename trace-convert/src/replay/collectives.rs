//! The one matcher of collective calls, which gathers each rank's call into an instance.

use foldhash::HashMap;
use trace_format::{Collective, CommId, Place, Role, Trace};

use super::series::{Series, SeriesKey, Trust};
use crate::rank_index::RankIndex;

/// The position of a series in the inventory, and the number of a call in it.
pub type InstanceId = (usize, u64);

/// One collective operation, on all its ranks.
pub struct Instance<Point> {
    pub id: InstanceId,
    pub trust: Trust,
    /// Whether some rank could only enter after another had left.
    pub in_cycle: bool,
    /// In the order in which the replay came to them.
    pub members: Vec<Member<Point>>,
    expected: usize,
    left: usize,
    /// The rank whose data all others wait for, once one has named it, and whether it has entered.
    root: Option<RankIndex>,
    has_root_entered: bool,
    /// Whether its ranks have been let go without what they waited for.
    pub(super) is_abandoned: bool,
    /// The ranks that have reached their exit, and may not pass it yet.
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
    pub(super) fn may_be_left(&self, role: Role) -> bool {
        self.is_abandoned
            || match role {
                Role::FromRoot => self.has_root_entered,
                _ => self.members.len() == self.expected,
            }
    }

    /// Notes a member's exit, and returns whether that was the last.
    pub(super) fn leave(&mut self, member: usize, exit: Point) -> bool {
        self.members[member].exit = Some(exit);
        self.left += 1;
        self.left == self.expected
    }
}

/// The instances that some rank has entered and not all have left.
pub struct CollectiveMatcher<'a, Point> {
    pub series: &'a [Series],
    /// The positions of the series that are followed.
    positions: HashMap<SeriesKey, usize>,
    /// For each series and rank, the calls entered. A rank that has made its last has no entry.
    entered: HashMap<(usize, RankIndex), u64>,
    pub open: HashMap<InstanceId, Instance<Point>>,
}

impl<'a, Point: Copy> CollectiveMatcher<'a, Point> {
    /// `entered` tells how many calls of a series a rank has made before the replay starts.
    pub fn new(
        series: &'a [Series],
        follows: impl Fn(&Series) -> bool,
        entered: impl Fn(RankIndex, &Series) -> u64,
    ) -> Self {
        let (positions, open) = Default::default();
        let mut matcher = Self { series, positions, entered: HashMap::default(), open };
        for (position, series) in series.iter().enumerate().filter(|(_, series)| follows(series)) {
            matcher.positions.insert(series.key, position);
            let counts = series.members.iter().map(|&(rank, _)| (rank, entered(rank, series)));
            let started = counts.filter(|&(_, calls)| calls > 0);
            matcher.entered.extend(started.map(|(rank, calls)| ((position, rank), calls)));
        }
        matcher
    }

    /// Adds a rank's call to its instance. It returns that and the rank's place among the members.
    pub fn enter(
        &mut self,
        key: SeriesKey,
        rank: RankIndex,
        place: Place,
        entry: Point,
    ) -> Option<(InstanceId, usize)> {
        let position = *self.positions.get(&key)?;
        let series = &self.series[position];
        let entered = self.entered.entry((position, rank)).or_default();
        let id = (position, std::mem::replace(entered, *entered + 1));
        if id.1 + 1 == series.members[0].1 {
            self.entered.remove(&(position, rank));
        }
        let instance = self.open.entry(id).or_insert_with(|| {
            let expected = series.members.partition_point(|&(_, calls)| calls > id.1);
            Instance {
                id,
                trust: series.trust_in(id.1),
                in_cycle: false,
                members: Vec::with_capacity(expected),
                expected,
                left: 0,
                root: None,
                has_root_entered: false,
                is_abandoned: false,
                blocked: Vec::new(),
            }
        });
        // A call with a root orders nothing until its details have come.
        let is_rootless = matches!(series.role, Role::Barrier | Role::AllToAll);
        instance.members.push(Member {
            rank,
            comm: place.comm,
            comm_rank: place.comm_rank,
            entry,
            exit: None,
            details: None,
            gives: is_rootless,
            takes: is_rootless,
        });
        Some((id, instance.members.len() - 1))
    }

    /// Gives a member its root and size.
    pub fn describe(&mut self, trace: &Trace, id: InstanceId, member: usize, details: Collective) {
        let Some(instance) = self.open.get_mut(&id) else { return };
        let member = &mut instance.members[member];
        member.details = Some(details);
        let (has_data, is_root) = (details.bytes > 0, details.root == member.comm_rank as i32);
        (member.gives, member.takes) = match self.series[id.0].role {
            Role::Barrier => (true, true),
            Role::AllToAll => (has_data, has_data),
            Role::ToRoot => (has_data && !is_root, has_data && is_root),
            Role::FromRoot => {
                let root = trace.communicator(member.comm).world_rank(details.root as u32);
                instance.root = root.and_then(|root| RankIndex::of(trace, root));
                instance.has_root_entered |= is_root;
                (has_data && is_root, has_data && !is_root && instance.root.is_some())
            }
            _ => (false, false),
        };
    }

    /// A rank that the instance's members are waiting for.
    pub fn latecomer(&self, id: InstanceId) -> Option<RankIndex> {
        let (series, instance) = (&self.series[id.0], self.open.get(&id)?);
        if series.role == Role::FromRoot {
            return instance.root;
        }
        let present: foldhash::HashSet<_> = instance.members.iter().map(|it| it.rank).collect();
        let expected = series.members[..instance.expected].iter().map(|member| member.0);
        expected.into_iter().find(|rank| !present.contains(rank))
    }
}
