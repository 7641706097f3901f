//! Which collective calls all their members finished alike. Only those get OTF2's records of a
//! collective operation, for a reader that replays them would wait for ever in any other.

use foldhash::{HashMap, HashSet};
use trace_format::mpi::{Flow, Function, Operation};
use trace_format::{Category, CategoryId, Collective, Place, Time, Trace};

use super::communicators::Communicators;
use super::plan::OpenCall;
use crate::replay::collectives::Matcher;

/// The operations, each at the position that is its number in OTF2.
const OPERATIONS: &str = "barrier bcast gather gatherv scatter scatterv allgather allgatherv \
    alltoall alltoallv alltoallw allreduce reduce reduce_scatter scan exscan reduce_scatter_block";

pub const NO_ROOT: u32 = u32::MAX;

/// A collective operation that OTF2 has a number for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kind {
    pub number: u8,
    flow: Flow,
    has_varying_counts: bool,
}

impl Kind {
    /// That of a blocking or a non-blocking call. One of another library, such as NCCL, has none.
    pub fn of(category: &Category) -> Option<Self> {
        let function = category.function().and(Function::named(category.name()))?;
        let Operation::Collective(flow) = function.operation() else { return None };
        let name = category.name().to_ascii_lowercase();
        let fitting = (0..).zip(OPERATIONS.split(' ')).filter(|(_, word)| name.contains(word));
        let (number, _) = fitting.max_by_key(|(_, word)| word.len())?;
        (flow != Flow::Neighbors).then_some(Self {
            number,
            flow,
            has_varying_counts: function.has_varying_counts(),
        })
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
    ///
    /// Scalasca passes over a call without bytes, and hangs if only some ranks' calls are such. So
    /// where the others' sizes are not known, a block has at least one byte, unless the ranks were
    /// `apart`, which shows that the call was empty.
    pub fn outcome(
        self,
        details: Option<Collective>,
        [rank, root, size]: [u32; 3],
        apart: bool,
    ) -> Outcome {
        let bytes = details.and_then(|details| u64::try_from(details.bytes).ok());
        let is_leaf = root != NO_ROOT && rank != root;
        let block = match bytes {
            _ if self.flow == Flow::Barrier => 0,
            Some(bytes) if !self.has_varying_counts || is_leaf => bytes,
            _ if apart => 0,
            _ => bytes.unwrap_or(0).max(1),
        };
        let at_root = if rank == root { size } else { 0 };
        let blocks = match (self.flow, self.number) {
            (Flow::FromRoot, _) => [at_root, 1],
            (Flow::ToRoot, _) => [1, at_root],
            (_, 6..=8 | 11) => [size, size],
            (_, 14) => [size - rank, rank + 1],
            (_, 15) => [size - rank - 1, rank],
            _ => [1, 1],
        };
        let is_told = bytes == Some(block) || self.flow == Flow::Barrier;
        Outcome {
            root,
            sizes: blocks.map(|count| block.saturating_mul(count.into())),
            true_bytes: (!is_told).then(|| bytes.map_or(-1, u64::cast_signed)),
        }
    }
}

/// What the end of a collective operation says.
pub struct Outcome {
    pub root: u32,
    /// The bytes sent and received.
    pub sizes: [u64; 2],
    /// The rank's own part if those do not give it, or -1 if it is not known.
    pub true_bytes: Option<i64>,
}

/// A call that not all members have finished yet.
struct Pending {
    /// Its operation, its root, and whether it is on a first thread, where Scalasca looks for it.
    call: (u8, u32, bool),
    finished: u32,
    last_entry: Time,
    first_exit: Time,
}

/// The calls of one communicator, as far as its members agree on them.
#[derive(Default)]
struct Series {
    /// The calls from `first` and before `agreed` are whole.
    first: u64,
    agreed: u64,
    /// The first on which two members differ.
    conflict: Option<u64>,
}

#[derive(Default)]
pub struct Agreement {
    series: HashMap<u32, Series>,
    pending: Matcher<u32, Pending>,
    /// The barriers and all-to-all calls that one member left before another had entered.
    apart: HashSet<(u32, u64)>,
    /// The functions of which some call on a communicator cannot be written.
    unwritable: HashSet<(u32, CategoryId)>,
}

impl Agreement {
    /// Notes a call that a member ended before the window, so that it is whole on none.
    pub fn skip(&mut self, comm: u32, number: u64) {
        let series = self.series.entry(comm).or_default();
        series.first = series.first.max(number + 1);
        series.agreed = series.first;
    }

    /// Notes that one of the `size` members of a communicator has finished a call.
    pub fn finish(
        &mut self,
        call: &OpenCall,
        size: u32,
        [entry, exit]: [Time; 2],
        root: Option<u32>,
    ) {
        let &OpenCall { category, kind, place, comm, number, .. } = call;
        if root.is_none() {
            self.unwritable.insert((comm, category));
        }
        let series = self.series.entry(comm).or_default();
        if number < series.agreed || series.conflict.is_some_and(|conflict| conflict <= number) {
            return;
        }
        let call = (kind.number, root.unwrap_or(NO_ROOT), place.thread == 0);
        let new = || Pending { call, finished: 0, last_entry: entry, first_exit: exit };
        let pending = self.pending.open((comm, number), new);
        if pending.call != call {
            return series.conflict = Some(number);
        }
        pending.finished += 1;
        pending.last_entry = pending.last_entry.max(entry);
        pending.first_exit = pending.first_exit.min(exit);
        if matches!(kind.flow, Flow::Barrier | Flow::AllToAll)
            && pending.first_exit < pending.last_entry
        {
            self.apart.insert((comm, number));
        }
        while self.pending.get((comm, series.agreed)).is_some_and(|call| call.finished == size) {
            self.pending.close((comm, series.agreed));
            series.agreed += 1;
        }
    }

    /// Gives up every communicator, or else those whose members did not all make the same calls.
    pub fn distrust(&mut self, all: bool) {
        self.series.retain(|_, _| !all);
        self.pending.still_open().iter().for_each(|(comm, _)| _ = self.series.remove(comm));
    }

    /// Whether all members finished a call alike, and every call before it.
    pub fn is_whole(&self, comm: u32, number: u64) -> bool {
        self.series.get(&comm).is_some_and(|it| (it.first..it.agreed).contains(&number))
    }

    pub fn has_any_apart(&self) -> bool {
        !self.apart.is_empty()
    }

    pub fn is_apart(&self, call: &OpenCall) -> bool {
        self.apart.contains(&(call.comm, call.number))
    }

    pub fn is_writable(&self, comm: u32, category: CategoryId) -> bool {
        !self.unwritable.contains(&(comm, category))
    }
}
