//! The count of one rank's log, in one pass.

use std::hash::BuildHasher;
use std::ops::ControlFlow;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use trace_format::clog2::{Body, CommKind};
use trace_format::timeline::Channel;
use trace_format::{
    CategoryId, CommId, Direction, Event, EventKind, Half, Other, Place, Rank, RankEvents, Role,
    Trace,
};

use super::Series;
use crate::clock::legs::{self, Bookmark};
use crate::clock::steady::{Jump, Steady};

/// What one rank has logged so far.
pub struct RankCensus {
    pub clock: Steady,
    sides: Sides,
    events: u64,
    /// The events before its first gap, or none if it has no gap.
    events_before_gap: u64,
    /// For each peer and direction, a sum over the halves' channels that the peer's must equal.
    pub checksums: HashMap<(u32, Direction), u64>,
    pub calls: Calls,
    last_call: Option<(CommId, CategoryId)>,
    /// The calls that a walk follows and that have yet to end.
    open_calls: u64,
    world_calls: u64,
    pub ambiguous_calls: u64,
    pub hides_sends: bool,
}

/// A rank's calls of each kind.
#[derive(Clone, Default)]
pub struct Calls(pub(super) HashMap<(CommId, CategoryId), CallCount>);

#[derive(Clone, Copy, Default)]
pub struct CallCount {
    pub entered: u64,
    pub before_gap: u64,
    /// Whether any had its root and size logged.
    pub is_described: bool,
}

impl Calls {
    pub fn entered(&self, series: &Series) -> u64 {
        self.0.get(&(series.comm, series.category)).map_or(0, |count| count.entered)
    }
}

impl RankCensus {
    /// Also returns the bookmarks that [`legs::Legs::new`] takes.
    pub fn take<'a>(
        trace: &'a Trace,
        rank: &Rank,
        jumps: &[Jump],
        candidates: &[u64],
    ) -> (Self, Vec<Option<Bookmark<'a>>>) {
        let mut census = Self {
            clock: Steady::new(jumps),
            sides: Sides::default(),
            events: 0,
            events_before_gap: rank.events_before_gap().unwrap_or(0),
            checksums: HashMap::default(),
            calls: Calls::default(),
            last_call: None,
            open_calls: 0,
            world_calls: 0,
            ambiguous_calls: 0,
            hides_sends: false,
        };
        let (mut stream, mut bookmarks) = (trace.rank_events(rank.number()), Vec::new());
        loop {
            let next = candidates.get(bookmarks.len()).copied().unwrap_or(u64::MAX);
            bookmarks.push(census.bookmark(trace, &stream));
            let outcome = stream.visit(
                #[inline(always)]
                |event| {
                    census.count(trace, event);
                    let is_there = census.world_calls == next;
                    if is_there { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                },
            );
            if outcome.is_continue() {
                return (census, bookmarks);
            }
        }
    }

    fn bookmark<'a>(&self, trace: &Trace, stream: &RankEvents<'a>) -> Option<Bookmark<'a>> {
        let paired = self.checksums.iter().filter(|((peer, _), _)| trace.position(*peer).is_some());
        let signed = paired.map(|(&(_, direction), &sum)| match direction {
            Direction::Send => sum,
            Direction::Receive => sum.wrapping_neg(),
        });
        let is_small = self.calls.0.len() * trace.ranks().len() <= legs::MOST_COUNTS;
        (self.open_calls == 0 && is_small).then(|| Bookmark {
            stream: stream.clone(),
            clock: self.clock.clone(),
            sides: self.sides.clone(),
            calls: self.calls.clone(),
            events: self.events,
            balance: signed.fold(0, u64::wrapping_add),
        })
    }

    #[inline(always)]
    fn count(&mut self, trace: &Trace, event: &Event<'_>) {
        self.events += 1;
        self.clock.time(event);
        match &event.kind {
            EventKind::Message(half) => self.count_half(event, half),
            EventKind::Enter(mark) => {
                let category = trace.category(mark.category);
                match category.role() {
                    Role::Call => self.hides_sends |= category.name() == "MPI_Ibsend",
                    Role::Start => self.open_calls += 1,
                    role if orders_ranks(role) => self.count_call(event.place, mark.category),
                    _ => {}
                }
            }
            EventKind::Leave(mark) => {
                let role = trace.category(mark.category).role();
                if role == Role::Start || orders_ranks(role) {
                    self.open_calls = self.open_calls.saturating_sub(1);
                    self.world_calls += u64::from(legs::leaves_world_call(trace, event));
                }
            }
            EventKind::Collective(_) => {
                if let Some(key) = self.last_call.take() {
                    self.calls.0.entry(key).or_default().is_described = true;
                }
            }
            EventKind::Other(other) => self.sides.watch(*other),
            _ => {}
        }
    }

    fn count_call(&mut self, place: Place, category: CategoryId) {
        self.open_calls += 1;
        if self.sides.contains(place.comm) {
            self.ambiguous_calls += u64::from(place.comm_rank == 0);
        } else {
            let count =
                self.calls.0.entry(*self.last_call.insert((place.comm, category))).or_default();
            count.entered += 1;
            count.before_gap += u64::from(self.events <= self.events_before_gap);
        }
    }

    #[inline(always)]
    fn count_half(&mut self, event: &Event<'_>, half: &Half) {
        if let Some((peer, channel)) = half.peer.zip(Channel::of(event.place, half)) {
            let sum = self.checksums.entry((peer, half.direction)).or_default();
            *sum = sum.wrapping_add(FixedState::default().hash_one(channel) | 1);
        }
    }
}

#[inline]
pub fn orders_ranks(role: Role) -> bool {
    matches!(role, Role::Barrier | Role::AllToAll | Role::FromRoot | Role::ToRoot)
}

/// The communicators that one rank has made the local side of an intercommunicator.
///
/// From then on, a call that is placed on one may have been on the intercommunicator, where it
/// orders nothing within the side.
#[derive(Clone, Default)]
pub struct Sides(Vec<usize>);

impl Sides {
    pub fn watch(&mut self, other: Other<'_>) {
        if let Some(Body::Comm(comm)) = other.clog2_body()
            && comm.kind == CommKind::LOCAL
            && let Err(place) = self.0.binary_search(&(comm.id as usize))
        {
            self.0.insert(place, comm.id as usize);
        }
    }

    pub fn contains(&self, comm: CommId) -> bool {
        self.0.binary_search(&comm.index()).is_ok()
    }
}
