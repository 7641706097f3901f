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

pub struct Census<'a> {
    /// By rank, with its jumps taken out.
    pub courses: Vec<Course>,
    pub jumps: Vec<Vec<Jump>>,
    pub series: Vec<Series>,
    /// The channels that lack sends, or may.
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
    /// The events before its first gap, or none if it has no gap.
    events_before_gap: u64,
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

/// A rank's calls of each kind.
#[derive(Clone, Default)]
pub struct Calls(HashMap<(CommId, CategoryId), CallCount>);

#[derive(Clone, Copy, Default)]
struct CallCount {
    entered: u64,
    before_gap: u64,
    /// Whether any had its root and size logged.
    is_described: bool,
}

impl Calls {
    pub fn entered(&self, series: &Series) -> u64 {
        self.0.get(&(series.comm, series.category)).map_or(0, |count| count.entered)
    }
}

/// The calls of one collective function on one communicator. Each rank's nth is the same call.
pub struct Series {
    pub comm: CommId,
    pub category: CategoryId,
    pub role: Role,
    trust: Trust,
    /// How many calls come before any that a rank may lack. The later ones are suspect.
    sound: u64,
    /// Each rank with the number of its calls, most first.
    pub members: Vec<(usize, u64)>,
}

impl Series {
    pub fn trust_in(&self, call: u64) -> Trust {
        if call < self.sound { self.trust } else { Trust::Suspect }
    }
}

#[derive(Clone, Copy)]
pub struct ShortChannel {
    pub sends: u64,
    /// How many of those come before any that are missing, and so pair as they should.
    pub sound: u64,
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

fn series(trace: &Trace, ranks: &[RankCensus]) -> Vec<Series> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for (position, rank) in ranks.iter().enumerate() {
        for (&key, &count) in &rank.calls.0 {
            found.entry(key).or_default().push((position, count));
        }
    }
    let usable = found.into_iter().filter_map(|((comm, category), mut members)| {
        members.sort_by_key(|(_, count)| std::cmp::Reverse(count.entered));
        let role = trace.category(category).role();
        let has_details = members.iter().any(|(_, count)| count.is_described);
        let trust = match role {
            _ if members.len() < 2 => return None,
            Role::FromRoot | Role::ToRoot if !has_details => return None,
            Role::Barrier if trace.knows_communicators() => Trust::Barrier,
            _ => Trust::Assumed,
        };
        let sound = sound_calls(trace, &members);
        let members = members.iter().map(|&(position, count)| (position, count.entered)).collect();
        Some(Series { comm, category, role, trust, sound, members })
    });
    usable.collect()
}

/// How many calls of a series come before any that one of its `members`, most first, may lack.
fn sound_calls(trace: &Trace, members: &[(usize, CallCount)]) -> u64 {
    let most = members[0].1.entered;
    let ranks = members.iter().map(|&(position, count)| (&trace.ranks()[position], count));
    let is_open =
        ranks.clone().any(|(rank, count)| hides_losses(trace, rank, count.entered < most));
    let may_lack = |(rank, count): &(&Rank, CallCount)| {
        !stops_cleanly(rank) && count.entered < most || is_open && has_gap(rank)
    };
    ranks.filter(may_lack).map(|(_, count)| count.before_gap).min().unwrap_or(u64::MAX)
}

fn has_gap(rank: &Rank) -> bool {
    rank.events_before_gap().is_some()
}

/// Whether a log lacks only its last records, which shifts no pair.
fn stops_cleanly(rank: &Rank) -> bool {
    !rank.is_complete() && !has_gap(rank)
}

/// Whether what a log lacks at its end may make up for what another has lost in a gap. The ranks of
/// a single file stop together, so there the counts must `differ` to raise any doubt.
fn hides_losses(trace: &Trace, rank: &Rank, differ: bool) -> bool {
    !rank.is_complete() && (differ || trace.paths().len() > 1)
}

/// Counts each channel between two ranks whose halves may not add up, which takes a second look at them.
fn short_channels(trace: &Trace, ranks: &[RankCensus]) -> HashMap<Channel, ShortChannel> {
    let may_lack = |from: usize, to: usize, differ| {
        has_gap(&trace.ranks()[from]) && hides_losses(trace, &trace.ranks()[to], differ)
    };
    let mut doubtful = HashMap::default();
    for (to, (rank, census)) in trace.ranks().iter().zip(ranks).enumerate() {
        for (&(peer, direction), sum) in &census.checksums {
            if let Some(from) = trace.position(peer).filter(|_| direction == Direction::Receive)
                && (ranks[from].checksums.get(&(rank.number(), Direction::Send)) != Some(sum)
                    || may_lack(from, to, false))
            {
                doubtful.insert((peer, rank.number()), (from, to));
            }
        }
    }

    let mut counts = HashMap::<Channel, Halves>::default();
    let involved: HashSet<usize> = doubtful.values().flat_map(|&(from, to)| [from, to]).collect();
    for rank in involved.into_iter().map(|position| &trace.ranks()[position]) {
        for (event, index) in trace.rank_events(rank.number()).zip(0..) {
            if let EventKind::Message(half) = event.kind
                && let Some(channel) = Channel::of(event.place, &half)
                    .filter(|channel| doubtful.contains_key(&(channel.from, channel.to)))
            {
                let is_before_gap = rank.events_before_gap().is_some_and(|events| index < events);
                counts.entry(channel).or_default().add(half.direction, is_before_gap);
            }
        }
    }
    let short = |(channel, Halves { sends, sends_before_gap, receives }): (Channel, _)| {
        let (from, to) = doubtful[&(channel.from, channel.to)];
        let sound = if stops_cleanly(&trace.ranks()[from]) { sends } else { sends_before_gap };
        let sound = if ranks[from].hides_sends { 0 } else { sound };
        (sends < receives || may_lack(from, to, sends > receives))
            .then_some((channel, ShortChannel { sends, sound }))
    };
    counts.into_iter().filter_map(short).collect()
}

/// Those of one channel.
#[derive(Default)]
struct Halves {
    sends: u64,
    sends_before_gap: u64,
    receives: u64,
}

impl Halves {
    fn add(&mut self, direction: Direction, is_before_gap: bool) {
        match direction {
            Direction::Send => {
                self.sends += 1;
                self.sends_before_gap += u64::from(is_before_gap);
            }
            Direction::Receive => self.receives += 1,
        }
    }
}
