//! Which collective calls all their members finished alike. Only those get OTF2's records of a
//! collective operation, for a reader that replays them would wait for ever in any other.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use trace_format::mpi::{Flow, Operation};
use trace_format::{Category, CategoryId, Collective, Place, Trace};

use super::communicators::Communicators;

/// The operations, each at the position that is its number in OTF2.
const OPERATIONS: &str = "barrier bcast gather gatherv scatter scatterv allgather allgatherv \
    alltoall alltoallv alltoallw allreduce reduce reduce_scatter scan exscan reduce_scatter_block";

pub const NO_ROOT: u32 = u32::MAX;

/// A collective operation that OTF2 has a number for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kind {
    pub number: u8,
    flow: Flow,
}

impl Kind {
    /// That of a blocking or a non-blocking call.
    pub fn of(category: &Category) -> Option<Self> {
        let Operation::Collective(flow) = category.function()?.operation() else { return None };
        let name = category.name().to_ascii_lowercase();
        let fitting = (0..).zip(OPERATIONS.split(' ')).filter(|(_, word)| name.contains(word));
        let (number, _) = fitting.max_by_key(|(_, word)| word.len())?;
        (flow != Flow::Neighbors).then_some(Self { number, flow })
    }

    /// The root of a call at `place` as a rank of the archive's communicator `comm`. It is `None` if
    /// the call cannot be written: its root is not known or not written, or it joins two groups.
    pub fn root(
        self,
        details: Option<Collective>,
        (place, comm): (Place, u32),
        trace: &Trace,
        communicators: &Communicators<'_>,
    ) -> Option<u32> {
        match self.flow {
            _ if details.is_some_and(|details| details.intercommunicator.is_some()) => None,
            Flow::FromRoot | Flow::ToRoot => {
                let root = u32::try_from(details?.root).ok()?;
                communicators.rank_in(comm, trace.communicator(place.comm).world_rank(root)?)
            }
            _ => Some(NO_ROOT),
        }
    }

    /// The bytes sent and received as Score-P counts them: a block once for each rank that it goes
    /// to or comes from. Where counts vary, a rank is taken to receive as much as it sends.
    pub fn sizes(self, details: Option<Collective>, rank: u32, root: u32, size: u32) -> [u64; 2] {
        let block = details.and_then(|details| u64::try_from(details.bytes).ok()).unwrap_or(0);
        let at_root = if rank == root { size } else { 0 };
        let blocks = match (self.flow, self.number) {
            (Flow::FromRoot, _) => [at_root, 1],
            (Flow::ToRoot, _) => [1, at_root],
            (_, 6..=8 | 11) => [size, size],
            (_, 14) => [size - rank, rank + 1],
            (_, 15) => [size - rank - 1, rank],
            _ => [1, 1],
        };
        blocks.map(|count| block.saturating_mul(count.into()))
    }
}

/// Numbers the collective calls that each rank enters on each of the archive's communicators.
#[derive(Clone, Default)]
pub struct Numbering(HashMap<(u32, u32), u64>);

impl Numbering {
    pub fn next(&mut self, comm: u32, rank: u32) -> u64 {
        let count = self.0.entry((comm, rank)).or_default();
        *count += 1;
        *count - 1
    }
}

/// The calls of one communicator, as far as its members agree on them.
#[derive(Default)]
struct Series {
    /// The calls from `first` and before `agreed` are whole.
    first: u64,
    agreed: u64,
    /// The later ones, each with its operation, its root and how many members finished it.
    pending: VecDeque<(u8, u32, u32)>,
    /// The first on which two members differ.
    conflict: Option<u64>,
}

#[derive(Default)]
pub struct Agreement {
    series: HashMap<u32, Series>,
    /// The functions of which some call on a communicator cannot be written.
    unwritable: HashSet<(u32, CategoryId)>,
}

impl Agreement {
    /// `before` counts the calls that ended before the window, which are whole on no member.
    pub fn new(before: &Numbering) -> Self {
        let mut agreement = Self::default();
        for (&(comm, _), &count) in &before.0 {
            let series = agreement.series.entry(comm).or_default();
            series.first = series.first.max(count);
            series.agreed = series.first;
        }
        agreement
    }

    /// Notes that one of the `size` members of `comm` has finished its call with this number.
    pub fn finish(
        &mut self,
        (comm, size): (u32, u32),
        number: u64,
        (category, kind): (CategoryId, Kind),
        root: Option<u32>,
    ) {
        if root.is_none() {
            self.unwritable.insert((comm, category));
        }
        let series = self.series.entry(comm).or_default();
        if number < series.agreed || series.conflict.is_some_and(|conflict| conflict <= number) {
            return;
        }
        let (position, root) = ((number - series.agreed) as usize, root.unwrap_or(NO_ROOT));
        series.pending.resize(series.pending.len().max(position + 1), (0, 0, 0));
        match &mut series.pending[position] {
            call @ (_, _, 0) => *call = (kind.number, root, 1),
            call if (call.0, call.1) == (kind.number, root) => call.2 += 1,
            _ => series.conflict = Some(number),
        }
        while series.pending.front().is_some_and(|call| call.2 == size) {
            series.pending.pop_front();
            series.agreed += 1;
        }
    }

    /// Gives up every communicator, or else those whose members did not all make the same calls.
    pub fn distrust(&mut self, all: bool) {
        self.series.retain(|_, series| !all && series.pending.is_empty());
    }

    /// Whether all members finished a call alike, and every call before it.
    pub fn is_whole(&self, comm: u32, number: u64) -> bool {
        self.series.get(&comm).is_some_and(|it| (it.first..it.agreed).contains(&number))
    }

    pub fn is_writable(&self, comm: u32, category: CategoryId) -> bool {
        !self.unwritable.contains(&(comm, category))
    }
}
