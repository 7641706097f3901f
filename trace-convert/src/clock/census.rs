//! Counting each rank's messages and collective calls, which shows where halves are missing.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::ControlFlow;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use trace_format::clog2::{Body, CommKind};
use trace_format::timeline::Channel;
use trace_format::{
    CategoryId, CommId, Direction, Event, EventKind, Half, Other, Place, Rank, RankEvents, Role,
    Trace,
};

use super::legs::{self, Bookmark, Legs};
use super::steady::{Course, Jump, Steady};

/// How far evidence is believed when it contradicts other evidence, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    /// Records are missing, so the wrong ones may have been paired.
    Suspect,
    /// A collective call that orders its ranks unless it is empty or on another communicator.
    Assumed,
    Barrier,
    Message,
}

pub struct Census<'a> {
    /// By rank, with its jumps taken out.
    pub courses: Vec<Course>,
    pub jumps: Vec<Vec<Jump>>,
    pub series: Vec<Series>,
    /// The channels with more receives than sends.
    pub short_channels: HashMap<Channel, ShortChannel>,
    /// Calls that may have been on an intercommunicator, and are no evidence.
    pub ambiguous_collectives: u64,
    pub legs: Legs<'a>,
}

/// What one rank has logged so far.
struct RankCensus {
    clock: Steady,
    sides: Sides,
    events: u64,
    /// For each peer and direction, a sum over the halves' channels that the peer's must equal.
    checksums: HashMap<(u32, Direction), u64>,
    calls: Calls,
    last_call: Option<(CommId, CategoryId)>,
    /// The calls that a walk follows and that have yet to end.
    open_calls: u64,
    world_calls: u64,
    ambiguous_calls: u64,
    hides_sends: bool,
}

/// How many calls of each kind a rank entered, and whether any had its root and size logged.
#[derive(Clone, Default)]
pub struct Calls(HashMap<(CommId, CategoryId), (u64, bool)>);

impl Calls {
    pub fn entered(&self, series: &Series) -> u64 {
        self.0.get(&(series.comm, series.category)).map_or(0, |&(count, _)| count)
    }
}

/// The calls of one collective function on one communicator. Each rank's nth is the same call.
pub struct Series {
    pub comm: CommId,
    pub category: CategoryId,
    pub role: Role,
    pub trust: Trust,
    /// Each rank with the number of its calls, most first.
    pub members: Vec<(usize, u64)>,
}

#[derive(Clone, Copy)]
pub struct ShortChannel {
    pub sends: u64,
    pub trust: Trust,
}

impl<'a> Census<'a> {
    /// Takes each rank's `jumps` out of its times.
    pub fn take(trace: &'a Trace, jumps: Vec<Vec<Jump>>) -> Self {
        let candidates = legs::candidates(trace);
        let take = |(rank, jumps): (_, &Vec<_>)| RankCensus::take(trace, rank, jumps, &candidates);
        let (ranks, mut bookmarks): (Vec<_>, Vec<_>) =
            trace.ranks().par_iter().zip(&jumps).map(take).unzip();
        let (series, short_channels) = (series(trace, &ranks), short_channels(trace, &ranks));
        // A walk counts a short channel's sends from the start.
        if !short_channels.is_empty() {
            bookmarks.iter_mut().for_each(|marks| marks.truncate(1));
        }
        let links = ranks.iter().map(|rank| rank.checksums.len()).sum::<usize>() / 2;
        Self {
            courses: ranks.iter().map(|rank| rank.clock.course()).collect(),
            ambiguous_collectives: ranks.iter().map(|rank| rank.ambiguous_calls).sum(),
            legs: Legs::new(bookmarks, &series, links),
            jumps,
            series,
            short_channels,
        }
    }
}

impl RankCensus {
    /// Also returns the bookmarks that [`Legs::new`] takes.
    fn take<'a>(
        trace: &'a Trace,
        rank: &Rank,
        jumps: &[Jump],
        candidates: &[u64],
    ) -> (Self, Vec<Option<Bookmark<'a>>>) {
        let mut census = Self {
            clock: Steady::new(jumps),
            sides: Sides::default(),
            events: 0,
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
                    self.calls.0.entry(key).or_default().1 = true;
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
            self.calls.0.entry(*self.last_call.insert((place.comm, category))).or_default().0 += 1;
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

fn series(trace: &Trace, ranks: &[RankCensus]) -> Vec<Series> {
    let mut found = BTreeMap::<_, (Vec<_>, bool)>::new();
    for (position, rank) in ranks.iter().enumerate() {
        for (&key, &(count, is_described)) in &rank.calls.0 {
            let (members, has_details) = found.entry(key).or_default();
            members.push((position, count));
            *has_details |= is_described;
        }
    }
    let usable = found.into_iter().filter_map(|((comm, category), (mut members, has_details))| {
        members.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let role = trace.category(category).role();
        let skips_some = |&(position, count): &(usize, u64)| {
            count < members[0].1 && trace.ranks()[position].is_complete()
        };
        let trust = match role {
            _ if members.len() < 2 => return None,
            Role::FromRoot | Role::ToRoot if !has_details => return None,
            _ if members.iter().any(skips_some) => Trust::Suspect,
            Role::Barrier if trace.knows_communicators() => Trust::Barrier,
            _ => Trust::Assumed,
        };
        Some(Series { comm, category, role, trust, members })
    });
    usable.collect()
}

/// Counts each channel between two ranks whose checksums differ, which takes a second look at them.
fn short_channels(trace: &Trace, ranks: &[RankCensus]) -> HashMap<Channel, ShortChannel> {
    let mut uneven = HashSet::default();
    for (rank, census) in trace.ranks().iter().zip(ranks) {
        for (&(peer, direction), sum) in &census.checksums {
            let sent =
                |position: usize| ranks[position].checksums.get(&(rank.number(), Direction::Send));
            if direction == Direction::Receive
                && trace.position(peer).is_some_and(|peer| sent(peer) != Some(sum))
            {
                uneven.insert((peer, rank.number()));
            }
        }
    }
    let mut counts = HashMap::<Channel, [u64; 2]>::default();
    let involved: HashSet<u32> = uneven.iter().flat_map(|&(from, to)| [from, to]).collect();
    for event in involved.into_iter().flat_map(|rank| trace.rank_events(rank)) {
        if let EventKind::Message(half) = event.kind
            && let Some(channel) = Channel::of(event.place, &half)
                .filter(|channel| uneven.contains(&(channel.from, channel.to)))
        {
            counts.entry(channel).or_default()
                [usize::from(half.direction == Direction::Receive)] += 1;
        }
    }
    // A log that stops early lacks only its last sends, which shifts no pair.
    let lacks_only_last =
        |sender: usize| !trace.ranks()[sender].is_complete() && !ranks[sender].hides_sends;
    let short = counts.into_iter().filter(|(_, [sends, receives])| sends < receives);
    short
        .map(|(channel, [sends, _])| {
            let trust = if trace.position(channel.from).is_some_and(lacks_only_last) {
                Trust::Message
            } else {
                Trust::Suspect
            };
            (channel, ShortChannel { sends, trust })
        })
        .collect()
}
