//! Finding one rank's steps into and out of collective operations. That needs no other rank.

use trace_format::mpi::Function;
use trace_format::{
    CategoryId, Collective, Event, EventKind, Fact, Pairing, Place, Request, RequestId, Trace,
};

use super::collectives::Sides;
use super::series::SeriesKey;
use crate::rank_index::RankIndex;

/// A rank, and the number of one of its collective calls.
pub type CallId = (RankIndex, u32);

/// What a rank does in a collective operation.
pub enum Step<Point> {
    Enter(SeriesKey, Place, Point),
    Describe(Collective),
    Leave(Point),
}

/// Steps in the order in which each rank took them.
pub type Steps<Point> = Vec<(CallId, Step<Point>)>;

/// For each category, whether it is a blocking call that all members of a communicator make.
pub fn blocking_collectives(trace: &Trace) -> Vec<bool> {
    trace
        .categories()
        .iter()
        .map(|category| category.function().is_some_and(Function::is_blocking_collective))
        .collect()
}

/// One rank, as a caller of collective functions.
///
/// Once a communicator has become a side of an intercommunicator, a call that is placed on it may
/// have been on either. If the trace knows which, the call's details say so, and its series stays
/// undecided until the thread's next event.
pub struct Caller<Point> {
    /// The call that it started last.
    latest: CallId,
    sides: Sides,
    undecided: Vec<(CallId, CategoryId, Place, Point)>,
    open: Vec<OpenCall>,
}

struct OpenCall {
    id: CallId,
    thread: u32,
    handle: Handle,
    is_described: bool,
}

/// What ties the start of an operation to its end.
#[derive(Clone, Copy, PartialEq)]
enum Handle {
    /// A blocking call ends with its state, on its own thread.
    State(u32, CategoryId, Pairing),
    /// A non-blocking one ends when any thread completes its request.
    Request(RequestId),
}

impl<Point> Caller<Point> {
    pub fn new(rank: RankIndex) -> Self {
        Self { latest: (rank, 0), sides: Sides::default(), undecided: Vec::new(), open: Vec::new() }
    }

    /// Whether `event` must be pushed. `is_collective` comes from [`blocking_collectives`].
    #[inline(always)]
    pub fn heeds(&self, is_collective: &[bool], event: &Event<'_>) -> bool {
        let may_be_step = match &event.kind {
            EventKind::Enter(mark) | EventKind::Leave(mark) => is_collective[mark.category.index()],
            EventKind::Message(_) => false,
            _ => true,
        };
        may_be_step || !self.undecided.is_empty()
    }

    /// Adds to `steps` any that the rank's next event makes. `point` is asked for its start or end.
    ///
    /// The event comes in a tuple, and so is a copy. By itself it would be passed by its address, and
    /// the caller's loop would then keep every event in memory and not in registers.
    #[inline(never)]
    pub fn push<'a>(
        &mut self,
        (trace, is_collective, event): (&Trace, &[bool], Event<'a>),
        point: &mut dyn FnMut(&Event<'a>) -> Point,
        steps: &mut Steps<Point>,
    ) {
        let Place { thread, comm, .. } = event.place;
        if let Some(found) = self.undecided.iter().position(|call| call.2.thread == thread) {
            let (id, category, place, entry) = self.undecided.swap_remove(found);
            let is_inter =
                matches!(event.kind, EventKind::Collective(it) if it.intercommunicator.is_some());
            steps.push((id, Step::Enter(self.key(place, category, is_inter), place, entry)));
        }
        let (handle, started) = match event.kind {
            EventKind::Enter(mark) if is_collective[mark.category.index()] => {
                (Handle::State(thread, mark.category, mark.pairing), Some(mark.category))
            }
            EventKind::Leave(mark) => (Handle::State(thread, mark.category, mark.pairing), None),
            EventKind::Request(Request::Collective(id, category)) => {
                (Handle::Request(id), Some(category))
            }
            EventKind::Request(Request::Complete(id) | Request::Drop(id)) => {
                (Handle::Request(id), None)
            }
            EventKind::Collective(details) => {
                // The details follow the start of their call, so one that has some is another call.
                if let Some(call) = self.open.iter_mut().rfind(|call| call.thread == thread)
                    && !std::mem::replace(&mut call.is_described, true)
                {
                    steps.push((call.id, Step::Describe(details)));
                }
                return;
            }
            EventKind::Communicator(change) => return self.sides.note(change),
            _ => return,
        };
        if let Some(category) = started {
            self.latest.1 = self.latest.1.wrapping_add(1);
            let (id, place, entry) = (self.latest, event.place, point(&event));
            self.open.push(OpenCall { id, thread, handle, is_described: false });
            let is_side = self.sides.of(comm).is_some();
            if is_side && trace.knows(Fact::IntercommunicatorCalls) {
                self.undecided.push((id, category, place, entry));
            } else {
                steps.push((id, Step::Enter(self.key(place, category, is_side), place, entry)));
            }
        } else if let Some(found) = self.open.iter().rposition(|call| call.handle == handle) {
            steps.push((self.open.remove(found).id, Step::Leave(point(&event))));
        }
    }

    fn key(&self, place: Place, category: CategoryId, is_inter: bool) -> SeriesKey {
        let sides = self.sides.of(place.comm).filter(|_| is_inter);
        SeriesKey { comm: sides.map_or(place.comm, |[lower, _]| lower), category, is_inter }
    }
}
