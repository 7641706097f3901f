//! Following each thread to where its log ends, and learning how long things usually take it.

use std::collections::BTreeMap;

use foldhash::HashMap;
use trace_format::mpi::{Form, Function, Operation};
use trace_format::{
    CategoryId, CommId, Direction, Event, EventKind, Half, Mark, Place, Polling, Relation, Request,
    RequestId, SiteId, Time, Trace,
};

use super::collectives::{Arrival, Collectives, Turn, is_collective};
use super::is_recorded;
use super::messages::{Channel, Messages, Pattern, Serial};

/// The most of the program's own states that are remembered. Starts that never end can pile up.
const DEEPEST: usize = 64;

/// A call, as far as calls that take about as long are concerned.
pub type Spot = (CategoryId, Option<SiteId>);

/// An operation that a call may be waiting for.
#[derive(Clone, Copy, Debug)]
pub enum Pending<'t> {
    Send(Channel, Serial),
    Receive(Pattern, Serial),
    Probe(Pattern),
    Collective((Turn, Arrival<'t>)),
    /// One-sided synchronisation with a rank.
    Partner(u32),
    Unknown,
}

/// An MPI call that has not returned, or the tests and probes that have failed since any other.
#[derive(Debug)]
pub struct Call<'t> {
    pub spot: Spot,
    pub comm: CommId,
    pub start: Time,
    pub own: Vec<Pending<'t>>,
    pub awaited: Vec<RequestId>,
    /// For failed tests and probes, their sum and the end of the last.
    pub polling: Option<(Polling, Time)>,
}

/// An operation whose details are the thread's next event.
#[derive(Clone, Copy)]
enum Announced {
    Send(RequestId),
    Receive(RequestId),
    Collective(Place, Spot, Option<RequestId>),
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
    pub call: Option<Call<'t>>,
    /// How many MPI calls are open.
    depth: u32,
    /// The failed tests and probes since its last progress.
    pub polls: Option<Call<'t>>,
    pub last_call: Option<Spot>,
    pub states: Vec<CategoryId>,
    pub last_seen: Time,
    announced: Option<Announced>,
}

/// The longest that something has taken, in seconds: at each spot, and anywhere.
#[derive(Default)]
pub struct Longest(HashMap<Option<Spot>, f64>, f64);

impl Longest {
    /// Shorter stretches make no difference to any verdict.
    const NOTABLE: f64 = 0.1;

    fn note(&mut self, spot: Option<Spot>, seconds: f64) {
        // Until something has been long, every spot reads as 0 without a table.
        if seconds > Self::NOTABLE || self.1 > Self::NOTABLE {
            let longest = self.0.entry(spot).or_default();
            (*longest, self.1) = (longest.max(seconds), self.1.max(seconds));
        }
    }

    /// At `spot` if that has been timed, and otherwise anywhere.
    pub fn at(&self, spot: Option<Spot>) -> f64 {
        self.0.get(&spot).copied().unwrap_or(self.1)
    }
}

#[derive(Default)]
pub struct RankState<'t> {
    pub threads: BTreeMap<u32, Thread<'t>>,
    pub requests: HashMap<RequestId, Pending<'t>>,
    /// The partners in each window's latest epochs.
    epochs: HashMap<(CommId, Side), Vec<u32>>,
    pub is_paused: bool,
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
}

impl<'t> Ranks<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        Self { trace, states: trace.ranks().iter().map(|_| RankState::default()).collect() }
    }

    pub fn push(
        &mut self,
        event: &Event<'_>,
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
            EventKind::Other(other) => {
                return other.comm_change().into_iter().for_each(|change| all.note(place, change));
            }
            EventKind::Pause => (rank.is_paused, all.is_whole) = (true, false),
            EventKind::Resume => rank.is_paused = false,
            _ => {}
        }
        let new = || Thread { last_seen: time, ..Thread::default() };
        let thread = rank.threads.entry(place.thread).or_insert_with(new);
        let announced = thread.announced.take();
        if let Some(Announced::Collective(place, (category, site), request)) = announced {
            let details =
                if let EventKind::Collective(details) = kind { Some(details) } else { None };
            let pending = all.arrive(place, category, site, details).map(Pending::Collective);
            thread.keep(request, pending, &mut rank.requests);
        }
        if thread.depth == 0 {
            rank.own_code.note(thread.last_call, time - thread.last_seen);
        }
        thread.last_seen = time;

        let function = |category| self.trace.category(category).function();
        let operation = |category| function(category).map(Function::operation);
        match kind {
            EventKind::Enter(Mark { category, site, .. }) if function(category).is_some() => {
                thread.enter((category, site), place, time);
                if function(category).is_some_and(|function| {
                    is_collective(function.operation()) && function.form() == Form::Blocking
                }) {
                    thread.announced = Some(Announced::Collective(place, (category, site), None));
                }
                match epoch_side(operation(category)).map(|side| (place.comm, side)) {
                    Some((comm, (side, Edge::Opens))) => _ = rank.epochs.remove(&(comm, side)),
                    Some((comm, (side, Edge::Closes))) => {
                        for &partner in rank.epochs.get(&(comm, side)).into_iter().flatten() {
                            thread.keep(None, Some(Pending::Partner(partner)), &mut rank.requests);
                        }
                    }
                    None => {}
                }
            }
            EventKind::Leave(mark) if function(mark.category).is_some() => {
                thread.leave(time, &mut rank.calls)
            }
            EventKind::Enter(mark) => {
                if thread.states.len() == DEEPEST {
                    thread.states.remove(0);
                }
                thread.states.push(mark.category);
                thread.progress(time, &mut rank.calls);
            }
            EventKind::Leave(mark) => {
                let open = thread.states.iter().rposition(|&state| state == mark.category);
                open.map(|position| thread.states.remove(position));
                thread.progress(time, &mut rank.calls);
            }
            EventKind::Instant(_) | EventKind::Resume => thread.progress(time, &mut rank.calls),
            EventKind::Message(half) if half.direction == Direction::Receive => {
                messages.receive(place, &half);
            }
            EventKind::Message(half) => {
                let send =
                    messages.send(place, &half).map(|(to, serial)| Pending::Send(to, serial));
                let request =
                    if let Some(Announced::Send(id)) = announced { Some(id) } else { None };
                thread.keep(request, send, &mut rank.requests);
            }
            EventKind::Expect(half) => {
                let request =
                    if let Some(Announced::Receive(id)) = announced { Some(id) } else { None };
                let pending = thread.expected(self.trace, place, &half, request, messages);
                thread.keep(request, pending, &mut rank.requests);
            }
            EventKind::Request(request) => thread.follow(request, place, &mut rank.requests),
            EventKind::Partner(partner)
                if matches!(partner.relation, Relation::Epoch | Relation::ExclusiveLock) =>
            {
                let call = thread.call.as_ref().and_then(|call| operation(call.spot.0));
                if let Some((side, Edge::Opens)) = epoch_side(call) {
                    rank.epochs.entry((place.comm, side)).or_default().push(partner.rank);
                }
                thread.keep(None, Some(Pending::Partner(partner.rank)), &mut rank.requests);
            }
            EventKind::Polling(polling) => {
                thread.call.iter_mut().for_each(|call| call.polling = Some((polling, time)));
            }
            _ => {}
        }
    }

    /// Counts the collective calls that were the last events, and matches the posted receives.
    pub fn finish(&mut self, messages: &mut Messages<'t>, all: &mut Collectives<'t>) {
        let mut posted = Vec::new();
        for rank in &mut self.states {
            for thread in rank.threads.values_mut() {
                if let Some(Announced::Collective(place, (category, site), request)) =
                    thread.announced
                {
                    let pending = all.arrive(place, category, site, None).map(Pending::Collective);
                    thread.keep(request, pending, &mut rank.requests);
                }
            }
            posted.extend(rank.pending().filter_map(|pending| match *pending {
                Pending::Receive(pattern, serial) => Some((serial, pattern)),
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
    fn enter(&mut self, spot: Spot, place: Place, start: Time) {
        self.depth += 1;
        if self.depth == 1 {
            let (own, awaited) = (Vec::new(), Vec::new());
            self.call = Some(Call { spot, comm: place.comm, start, own, awaited, polling: None });
        }
    }

    fn leave(&mut self, time: Time, calls: &mut Longest) {
        self.depth = self.depth.saturating_sub(1);
        let Some(call) = self.call.take_if(|_| self.depth == 0) else { return };
        self.last_call = Some(call.spot);
        match (&mut self.polls, call.polling) {
            (_, None) => {
                calls.note(Some(call.spot), time - call.start);
                self.progress(time, calls);
            }
            (Some(Call { own, awaited, polling: Some((sum, end)), .. }), Some((more, _))) => {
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
            calls.note(Some(polls.spot), time - polls.start);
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
        let function = self.call.as_ref().and_then(|call| trace.category(call.spot.0).function());
        let only_looks = function.is_some_and(|function| {
            matches!(
                function.operation(),
                Operation::Probe | Operation::MatchedProbe | Operation::Test
            )
        });
        Pattern::of(place, half).map(|pattern| match request {
            None if only_looks => Pending::Probe(pattern),
            _ => Pending::Receive(pattern, messages.next_serial()),
        })
    }

    fn follow(
        &mut self,
        step: Request,
        place: Place,
        requests: &mut HashMap<RequestId, Pending<'t>>,
    ) {
        match step {
            Request::Send(id) => self.announced = Some(Announced::Send(id)),
            Request::Receive(id) => self.announced = Some(Announced::Receive(id)),
            Request::Collective(id, category) => {
                let spot = (category, self.call.as_ref().and_then(|call| call.spot.1));
                self.announced = Some(Announced::Collective(place, spot, Some(id)));
            }
            Request::Await(id) => self.call.iter_mut().for_each(|call| call.awaited.push(id)),
            Request::Complete(id) | Request::Drop(id) => _ = requests.remove(&id),
            _ => {}
        }
    }
}
