//! Following each thread to where its log ends, and learning how long things usually take it.

use std::collections::BTreeMap;

use foldhash::HashMap;
use trace_format::calls::{Channel, Stack, Step};
use trace_format::mpi::{Function, Operation};
use trace_format::{
    CategoryId, Collective, CommId, Direction, Event, EventKind, Fact, Half, Place, Polling,
    Relation, Request, RequestId, SiteId, Time, Trace,
};

use super::collectives::{Arrival, Collectives, OperationId};
use super::is_recorded;
use super::messages::{Envelope, Messages, Serial};
use super::sighting::Sightings;
use crate::analysis::names::CallSite;

/// The calls that only ask what the rank already knows. They are no progress, so they count as the
/// program's own code, and do not end a loop of polls.
const QUERIES: &str = "Comm_rank Comm_size Comm_compare Comm_remote_size Comm_test_inter \
    Comm_get_name Comm_get_parent Cart_coords Cart_get Cart_map Cart_rank Cart_shift Cartdim_get \
    Graph_get Graph_map Graph_neighbors Graph_neighbors_count Graphdims_get Dist_graph_neighbors \
    Topo_test Test_cancelled Dims_create";

/// An operation that a call may be waiting for.
#[derive(Clone, Copy, Debug)]
pub enum Pending<'t> {
    Send(Serial, Channel),
    Receive(Envelope, Serial),
    Probe(Envelope),
    Collective((OperationId, Arrival<'t>)),
    /// One-sided synchronisation with a rank.
    Partner(u32),
    /// The same under a lock. MPI may take that only when the epoch's first call needs it.
    Lock(Lock),
    Unknown,
}

/// A rank's lock on another's part of a window.
#[derive(Clone, Copy, Debug)]
pub struct Lock {
    rank: u32,
    window: CommId,
    pub target: u32,
    is_exclusive: bool,
}

/// A stay in MPI: a call that has not returned, or the tests and probes that have failed since any other.
#[derive(Debug)]
pub struct Stay<'t> {
    pub at: CallSite,
    pub comm: CommId,
    pub start: Time,
    pub own: Vec<Pending<'t>>,
    pub awaited: Vec<RequestId>,
    /// For failed tests and probes, their sum and the end of the last.
    pub polling: Option<(Polling, Time)>,
}

/// The two kinds of epoch in one-sided communication.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Side {
    Access,
    Exposure,
}

enum Edge {
    Opens,
    Closes,
}

fn epoch_side(operation: Option<Operation>) -> Option<(Side, Edge)> {
    match operation? {
        Operation::StartAccess => Some((Side::Access, Edge::Opens)),
        Operation::CompleteAccess => Some((Side::Access, Edge::Closes)),
        Operation::Post => Some((Side::Exposure, Edge::Opens)),
        Operation::WaitForAccess => Some((Side::Exposure, Edge::Closes)),
        _ => None,
    }
}

#[derive(Default)]
pub struct Thread<'t> {
    pub call: Option<Stay<'t>>,
    stack: Stack<'t>,
    /// The failed tests and probes since its last progress.
    pub polls: Option<Stay<'t>>,
    pub last_call: Option<CallSite>,
    pub last_seen: Time,
    pub number: u32,
    /// A collective call that has started, with any request. Its details are the thread's next event.
    arriving: Option<(Place, CallSite, Option<RequestId>)>,
}

/// The longest that something has taken, in seconds.
#[derive(Default)]
pub struct Longest {
    by_site: HashMap<Option<CallSite>, f64>,
    anywhere: f64,
}

impl Longest {
    /// Shorter stretches make no difference to any verdict.
    const NOTABLE: f64 = 0.1;

    fn note(&mut self, site: Option<CallSite>, seconds: f64) {
        // Until something has been long, every site reads as 0 without a table.
        if seconds > Self::NOTABLE || self.anywhere > Self::NOTABLE {
            let longest = self.by_site.entry(site).or_default();
            (*longest, self.anywhere) = (longest.max(seconds), self.anywhere.max(seconds));
        }
    }

    /// At `site` if that has been timed, and otherwise anywhere.
    pub fn at(&self, site: Option<CallSite>) -> f64 {
        self.by_site.get(&site).copied().unwrap_or(self.anywhere)
    }
}

#[derive(Default)]
pub struct RankState<'t> {
    pub threads: BTreeMap<u32, Thread<'t>>,
    pub requests: HashMap<RequestId, Pending<'t>>,
    /// The partners in each window's latest epochs.
    epochs: HashMap<(CommId, Side), Vec<u32>>,
    /// The locks that it has asked for and not released, by their window and their target.
    locks: HashMap<(CommId, u32), Lock>,
    pub sightings: Sightings,
    pub is_paused: bool,
    /// Whether its latest event was the start of a stretch that its log has dropped.
    has_dropped: bool,
    pub first_time: Option<Time>,
    pub last_time: Time,
    /// How long its calls have taken, and its own code after each call.
    pub calls: Longest,
    pub own_code: Longest,
}

/// By their positions in the trace.
pub struct Ranks<'t> {
    trace: &'t Trace,
    pub states: Vec<RankState<'t>>,
    /// By category, whether it is one of [`QUERIES`].
    is_query: Vec<bool>,
    /// Where the first rank to make each communicator, window and file did that.
    pub created_at: HashMap<CommId, SiteId>,
}

impl<'t> Ranks<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let states = trace.ranks().iter().map(|_| RankState::default()).collect();
        let is_query =
            |name: &str| QUERIES.split(' ').any(|it| name.strip_prefix("MPI_") == Some(it));
        let is_query =
            trace.categories().iter().map(|category| is_query(category.name())).collect();
        Self { trace, states, is_query, created_at: HashMap::default() }
    }

    /// The other ranks that hold a lock which keeps `lock` from being granted.
    pub fn holders_against(&self, lock: Lock) -> Vec<u32> {
        let holder = |rank: &RankState<'_>| {
            let held = rank.locks.get(&(lock.window, lock.target))?;
            let is_asking = rank.pending().any(|it| matches!(it, Pending::Lock(_)));
            (held.rank != lock.rank && (held.is_exclusive || lock.is_exclusive) && !is_asking)
                .then_some(held.rank)
        };
        self.states.iter().filter_map(holder).collect()
    }

    pub fn push(
        &mut self,
        event: &Event<'t>,
        messages: &mut Messages<'t>,
        all: &mut Collectives<'t>,
    ) {
        let &Event { time, place, kind, .. } = event;
        let Some(position) = self.trace.position(place.rank) else { return };
        if !is_recorded(self.trace, place.rank) {
            return;
        }
        let rank = &mut self.states[position];
        rank.first_time.get_or_insert(time);
        rank.last_time = time;
        match kind {
            EventKind::Communicator(change) => return all.note(place, change),
            EventKind::Native(native) => {
                let call = rank.threads.get(&place.thread).and_then(|it| it.call.as_ref());
                if let Some((comm, site)) = native.created().zip(call.and_then(|call| call.at.site))
                {
                    self.created_at.entry(comm).or_insert(site);
                }
                return;
            }
            EventKind::Alive | EventKind::Summary(_) | EventKind::Datatype(_) => return,
            EventKind::Stack(sample) => return rank.sightings.add(event, sample),
            EventKind::Usage(_) => return,
            // What was dropped is not a stretch of the rank's own code.
            EventKind::Dropped(_) => return rank.has_dropped = true,
            EventKind::Enter(mark) | EventKind::Leave(mark)
                if self.is_query[mark.category.index()] =>
            {
                return;
            }
            EventKind::Pause => {
                rank.is_paused = true;
                all.is_whole &= self.trace.knows(Fact::SkippedCalls);
            }
            EventKind::Resume => rank.is_paused = false,
            _ => {}
        }
        if std::mem::take(&mut rank.has_dropped) {
            rank.threads.values_mut().for_each(|thread| thread.last_seen = time);
        }
        let new = || Thread { last_seen: time, number: place.thread, ..Thread::default() };
        let thread = rank.threads.entry(place.thread).or_insert_with(new);
        let details = if let EventKind::Collective(details) = kind { Some(details) } else { None };
        thread.arrive(details, all, &mut rank.requests);
        if thread.stack.call().is_none() {
            rank.own_code.note(thread.last_call, time - thread.last_seen);
        }
        thread.last_seen = time;

        let function = |category| self.trace.category(category).function();
        let operation = |category| function(category).map(Function::operation);
        match (thread.stack.push(self.trace, event), kind) {
            (_, EventKind::Enter(mark)) if function(mark.category).is_some() => {
                let at = CallSite { category: mark.category, site: mark.site };
                if thread.stack.is_call_on_top() {
                    let (comm, own, awaited) = (place.comm, Vec::new(), Vec::new());
                    thread.call = Some(Stay { at, comm, start: time, own, awaited, polling: None });
                }
                if function(mark.category).is_some_and(super::collectives::is_joined) {
                    thread.arriving = Some((place, at, None));
                }
                match epoch_side(operation(mark.category)).map(|side| (place.comm, side)) {
                    Some((comm, (side, Edge::Opens))) => _ = rank.epochs.remove(&(comm, side)),
                    Some((comm, (side, Edge::Closes))) => {
                        for &partner in rank.epochs.get(&(comm, side)).into_iter().flatten() {
                            thread.keep(None, Some(Pending::Partner(partner)), &mut rank.requests);
                        }
                    }
                    None => {}
                }
            }
            (_, EventKind::Leave(mark))
                if function(mark.category).is_some() && thread.stack.call().is_none() =>
            {
                thread.leave(time, &mut rank.calls);
            }
            (
                _,
                EventKind::Enter(_)
                | EventKind::Leave(_)
                | EventKind::Instant(_)
                | EventKind::Resume,
            ) => {
                thread.progress(time, &mut rank.calls);
            }
            (Step::Half(half, request), _) => {
                let send = messages.add(place, &half).map(|(serial, on)| Pending::Send(serial, on));
                if half.direction == Direction::Send {
                    thread.keep(request, send, &mut rank.requests);
                }
            }
            (Step::Expect(half, request), _) => {
                let pending = thread.expected(self.trace, place, &half, request, messages);
                thread.keep(request, pending, &mut rank.requests);
            }
            (_, EventKind::Request(request)) => thread.follow(request, place, &mut rank.requests),
            (_, EventKind::Partner(partner))
                if matches!(partner.relation, Relation::Epoch | Relation::ExclusiveLock) =>
            {
                let call = thread.call.as_ref().and_then(|call| operation(call.at.category));
                if let Some((side, Edge::Opens)) = epoch_side(call) {
                    rank.epochs.entry((place.comm, side)).or_default().push(partner.rank);
                }
                let (key, is_exclusive) =
                    ((place.comm, partner.rank), partner.relation == Relation::ExclusiveLock);
                let lock = Lock {
                    rank: place.rank,
                    window: place.comm,
                    target: partner.rank,
                    is_exclusive,
                };
                let lock = match call {
                    Some(Operation::Lock) => Some(*rank.locks.entry(key).insert_entry(lock).get()),
                    Some(Operation::Unlock) => rank.locks.remove(&key),
                    _ => rank.locks.get(&key).copied(),
                };
                let pending = lock.map_or(Pending::Partner(partner.rank), Pending::Lock);
                thread.keep(None, Some(pending), &mut rank.requests);
            }
            (_, EventKind::Polling(polling)) => {
                thread.call.iter_mut().for_each(|call| call.polling = Some((polling, time)));
            }
            _ => {}
        }
    }

    /// Counts the collective calls that were the last events, and matches the posted receives.
    pub fn finish(&mut self, messages: &mut Messages<'t>, all: &mut Collectives<'t>) {
        let mut posted = Vec::new();
        // A pause says what it has left out only when it ends.
        all.is_whole &= self.states.iter().all(|rank| !rank.is_paused);
        for rank in &mut self.states {
            for thread in rank.threads.values_mut() {
                thread.arrive(None, all, &mut rank.requests);
            }
            posted.extend(rank.pending().filter_map(|pending| match *pending {
                Pending::Receive(envelope, serial) => Some((serial, envelope)),
                _ => None,
            }));
        }
        messages.close(posted);
        if !all.is_whole {
            let calls = self.states.iter_mut().flat_map(|rank| rank.threads.values_mut());
            let own = calls.flat_map(|thread| &mut thread.call).flat_map(|call| &mut call.own);
            all.keep_only(own.filter_map(|pending| match pending {
                Pending::Collective(part) => Some(part),
                _ => None,
            }));
        }
    }
}

impl<'t> RankState<'t> {
    fn pending(&self) -> impl Iterator<Item = &Pending<'t>> {
        let calls = self.threads.values().flat_map(|thread| &thread.call);
        calls.flat_map(|call| &call.own).chain(self.requests.values())
    }
}

impl<'t> Thread<'t> {
    /// The innermost of the program's own states that it is in.
    pub fn state(&self) -> Option<CategoryId> {
        Some(self.stack.open().iter().rfind(|open| open.function.is_none())?.mark.category)
    }

    /// Counts the collective call that its last event started, if it did.
    fn arrive(
        &mut self,
        details: Option<Collective>,
        all: &mut Collectives<'t>,
        requests: &mut HashMap<RequestId, Pending<'t>>,
    ) {
        if let Some((place, at, request)) = self.arriving.take() {
            self.keep(request, all.arrive(place, at, details).map(Pending::Collective), requests);
        }
    }

    fn leave(&mut self, time: Time, calls: &mut Longest) {
        let Some(call) = self.call.take() else { return };
        self.last_call = Some(call.at);
        match (&mut self.polls, call.polling) {
            (_, None) => {
                calls.note(Some(call.at), time - call.start);
                self.progress(time, calls);
            }
            (Some(Stay { own, awaited, polling: Some((sum, end)), .. }), Some((more, _))) => {
                sum.calls = sum.calls.saturating_add(more.calls);
                sum.elsewhere += more.elsewhere + (call.start - *end);
                // A run that a pause of the loop has cut short may not have polled for everything.
                if call.own.len() + call.awaited.len() >= own.len() + awaited.len() {
                    (*own, *awaited) = (call.own, call.awaited);
                }
                *end = time;
            }
            (polls, Some(_)) => *polls = Some(call),
        }
    }

    fn progress(&mut self, time: Time, calls: &mut Longest) {
        if let Some(polls) = self.polls.take() {
            calls.note(Some(polls.at), time - polls.start);
        }
    }

    /// Remembers an operation: under its request, or else as that of the call.
    fn keep(
        &mut self,
        request: Option<RequestId>,
        pending: Option<Pending<'t>>,
        requests: &mut HashMap<RequestId, Pending<'t>>,
    ) {
        let pending = pending.unwrap_or(Pending::Unknown);
        match (request, &mut self.call) {
            (Some(id), _) => _ = requests.insert(id, pending),
            (None, Some(call)) => call.own.push(pending),
            (None, None) => {}
        }
    }

    fn expected(
        &self,
        trace: &Trace,
        place: Place,
        half: &Half,
        request: Option<RequestId>,
        messages: &mut Messages<'t>,
    ) -> Option<Pending<'t>> {
        let function =
            self.call.as_ref().and_then(|call| trace.category(call.at.category).function());
        let only_looks = function.is_some_and(|function| {
            matches!(
                function.operation(),
                Operation::Probe | Operation::MatchedProbe | Operation::Test
            )
        });
        Envelope::of(place, half).map(|envelope| match request {
            None if only_looks => Pending::Probe(envelope),
            _ => Pending::Receive(envelope, messages.next_serial()),
        })
    }

    fn follow(
        &mut self,
        step: Request,
        place: Place,
        requests: &mut HashMap<RequestId, Pending<'t>>,
    ) {
        match step {
            Request::Collective(id, category) => {
                let site = self.call.as_ref().and_then(|call| call.at.site);
                self.arriving = Some((place, CallSite { category, site }, Some(id)));
            }
            Request::Await(id) => self.call.iter_mut().for_each(|call| call.awaited.push(id)),
            Request::Complete(id) | Request::Drop(id) => _ = requests.remove(&id),
            _ => {}
        }
    }
}
