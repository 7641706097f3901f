//! The calls of one collective function on one communicator, and what MPI promises of them.

use trace_format::mpi::{Flow, Form, Function, Operation};
use trace_format::{CategoryId, CommId, Trace};

use crate::rank_index::RankIndex;

/// How far a pairing is believed when it contradicts others, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Trust {
    /// Records are missing, so the wrong ones may have been paired.
    #[default]
    Suspect,
    /// A collective call that orders its ranks unless it is empty or on another communicator.
    Assumed,
    Barrier,
    Message,
}

/// What the calls of a series have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SeriesKey {
    /// For an intercommunicator, the lower of its two sides.
    pub comm: CommId,
    pub category: CategoryId,
    /// Whether the calls are on an intercommunicator or, if the trace cannot tell, may be.
    pub is_inter: bool,
}

impl SeriesKey {
    /// The members of its communicator that the trace has.
    pub(super) fn ranks(self, trace: &Trace) -> impl Iterator<Item = RankIndex> {
        let members = trace.communicator(self.comm).members();
        members.filter_map(|(_, world_rank)| RankIndex::of(trace, world_rank))
    }
}

/// The calls of one collective function on one communicator.
#[derive(Clone, Copy)]
pub struct Series {
    pub key: SeriesKey,
    pub function: Function,
}

impl Series {
    pub fn of(trace: &Trace, key: SeriesKey) -> Option<Self> {
        Some(Self { key, function: trace.category(key.category).function()? })
    }

    /// Who must wait for whom in a call, if MPI promises an order. That makes the calls evidence of
    /// the clocks.
    pub fn order(&self) -> Option<Flow> {
        self.order_within_a_group().filter(|_| !self.key.is_inter)
    }

    /// The same for its function on an intracommunicator.
    pub fn order_within_a_group(&self) -> Option<Flow> {
        let Operation::Collective(flow) = self.function.operation() else { return None };
        let is_promised = match flow {
            Flow::Barrier | Flow::AllToAll => true,
            Flow::FromRoot | Flow::ToRoot => !self.function.has_varying_counts(),
            _ => false,
        };
        (is_promised && self.function.form() == Form::Blocking).then_some(flow)
    }
}
