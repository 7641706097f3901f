//! Telling which collective calls of different ranks are the same operation.
//!
//! MPI has all members of a communicator make its collective calls in the same order. So the nth
//! call of one function on one communicator is the same operation on every member.

use trace_format::mpi::{Form, Function, Operation};
use trace_format::{
    CategoryId, CommChange, CommId, Event, EventKind, Fact, Mark, Place, Request, Role, Trace,
};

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

/// The calls of one collective function on one communicator.
pub struct Series {
    pub key: SeriesKey,
    pub function: Function,
    /// Who must wait for whom in a call. It is [`Role::Call`] if MPI promises no order, or the
    /// trace lacks the roots that would tell it.
    pub role: Role,
    pub(super) trust: Trust,
    /// How many calls come before any that a rank may lack. The later ones are suspect.
    pub(super) sound: u64,
    /// Each rank with the number of its calls, most first.
    pub members: Vec<(RankIndex, u64)>,
}

impl Series {
    pub fn trust_in(&self, call: u64) -> Trust {
        if call < self.sound { self.trust } else { Trust::Suspect }
    }

    /// Whether its calls put their ranks in some order, which makes them evidence of the clocks.
    pub fn orders_ranks(&self) -> bool {
        orders_ranks(self.role)
    }
}

#[inline]
pub fn orders_ranks(role: Role) -> bool {
    matches!(role, Role::Barrier | Role::AllToAll | Role::FromRoot | Role::ToRoot)
}

/// For each category, whether it is a blocking call that all members of a communicator make.
pub fn blocking_collectives(trace: &Trace) -> Vec<bool> {
    let is_collective = |function: Function| {
        use Operation::*;
        function.form() == Form::Blocking
            && matches!(
                function.operation(),
                Collective(_) | CreateCommunicator | CreateOrFreeWindow | Fence | CollectiveFile
            )
    };
    trace
        .categories()
        .iter()
        .map(|category| category.function().is_some_and(is_collective))
        .collect()
}

/// Sorts one rank's collective calls into series.
///
/// Calls on an intercommunicator are placed on its local side. So once a communicator has become a
/// side, a call that is placed on it may have been on either. If the trace knows which, that is
/// said by the call's details, and its series stays open until the thread's next event.
#[derive(Clone, Default)]
pub struct Classifier {
    /// Each local side, with the lower of the two sides of its latest intercommunicator. Sorted.
    sides: Vec<(CommId, CommId)>,
    last_local_side: CommId,
    undecided: Vec<(Place, CategoryId)>,
}

impl Classifier {
    pub fn note(&mut self, change: CommChange) {
        let (local, lower) = match change {
            CommChange::LocalSide(local) => (local, local),
            CommChange::RemoteSide(remote) => {
                (self.last_local_side, self.last_local_side.min(remote))
            }
            _ => return,
        };
        self.last_local_side = local;
        match self.find_side(local) {
            Ok(found) => self.sides[found].1 = lower,
            Err(place) => self.sides.insert(place, (local, lower)),
        }
    }

    /// The series of the operation that starts at `place`, unless it is too early to tell.
    #[inline]
    pub fn start(
        &mut self,
        trace: &Trace,
        place: Place,
        category: CategoryId,
    ) -> Option<SeriesKey> {
        let is_side = self.find_side(place.comm).is_ok();
        if is_side && trace.knows(Fact::IntercommunicatorCalls) {
            self.undecided.push((place, category));
            return None;
        }
        Some(self.key(place, category, is_side))
    }

    /// The series of an operation that [`Self::start`] left open, if `event` is its thread's next.
    #[inline(always)]
    pub fn decide(&mut self, event: &Event<'_>) -> Option<SeriesKey> {
        let found = self.undecided.iter().position(|call| call.0.thread == event.place.thread)?;
        let (place, category) = self.undecided.swap_remove(found);
        let is_inter =
            matches!(event.kind, EventKind::Collective(call) if call.intercommunicator.is_some());
        Some(self.key(place, category, is_inter))
    }

    fn key(&self, place: Place, category: CategoryId, is_inter: bool) -> SeriesKey {
        let side = self.find_side(place.comm).ok().filter(|_| is_inter);
        SeriesKey { comm: side.map_or(place.comm, |found| self.sides[found].1), category, is_inter }
    }

    #[inline]
    fn find_side(&self, comm: CommId) -> Result<usize, usize> {
        self.sides.binary_search_by_key(&comm, |side| side.0)
    }
}

/// What ties the start of a collective operation to its end on the same rank.
#[derive(Clone, Copy, PartialEq)]
pub enum Handle {
    /// A blocking call ends with its state.
    State(CategoryId, trace_format::Pairing),
    /// A non-blocking one ends when its request completes.
    Request(trace_format::RequestId),
}

impl Handle {
    pub fn of_state(mark: &Mark<'_>) -> Self {
        Self::State(mark.category, mark.pairing)
    }

    pub fn ended_by(request: Request) -> Option<Self> {
        match request {
            Request::Complete(id) | Request::Drop(id) => Some(Self::Request(id)),
            _ => None,
        }
    }
}
