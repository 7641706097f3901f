//! The checks that need only the pairs: of collective calls, datatypes, messages and requests.

use foldhash::HashMap;
use trace_format::calls::{Channel, Matcher, Step};
use trace_format::{
    Datatype, Direction, Ending, Event, EventKind, Half, Place, Request, RequestId, Signature,
    Trace,
};

use super::{Faults, Misuse, MisuseKind, call};
use crate::analysis::hang::collectives::{Arrival, Collectives, is_joined, variants};
use crate::analysis::hang::messages::Envelope;
use crate::analysis::hang::verdict::odd_ranks;
use crate::analysis::hang::{Variant, is_recorded};
use crate::analysis::names::{CallSite, Names};

pub struct Audit<'t> {
    trace: &'t Trace,
    names: Names<'t>,
    /// By their positions in the trace.
    ranks: Vec<RankState>,
    collectives: Collectives<'t>,
    messages: Matcher<End>,
    faults: Faults,
    /// Whether any log has a pause or a dropped stretch, and whether any rank has several threads.
    pub has_gaps: bool,
    pub has_threads: bool,
}

#[derive(Default)]
struct RankState {
    /// By direction and class of tag.
    datatypes: HashMap<(Direction, u8), Signature>,
    /// The requests that are under way, each with the call that started it and any receive's envelope.
    requests: HashMap<RequestId, (CallSite, Option<Envelope>)>,
    /// How many receives it has given up that may still take a message, by their envelopes.
    given_up: HashMap<Envelope, u64>,
    /// By thread, a collective call that has started. Its details are the thread's next event.
    arriving: HashMap<u32, (Place, CallSite)>,
}

/// One side of a message.
#[derive(Clone, Copy)]
struct End {
    channel: Channel,
    direction: Direction,
    at: CallSite,
    bytes: u64,
    signature: Signature,
}

impl<'t> Audit<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        Self {
            trace,
            names: Names::new(trace),
            ranks: trace.ranks().iter().map(|_| RankState::default()).collect(),
            collectives: Collectives::new(trace),
            messages: Matcher::new(),
            faults: Faults::default(),
            has_gaps: false,
            has_threads: false,
        }
    }

    /// Takes an event of the rank at `position`, what that did to its thread, and the call that it is in.
    #[inline]
    pub fn push(
        &mut self,
        position: usize,
        event: &Event<'_>,
        step: &Step<'_>,
        within: Option<CallSite>,
    ) {
        let (place, rank) = (event.place, &mut self.ranks[position]);
        if !rank.arriving.is_empty()
            && let Some((place, at)) = rank.arriving.remove(&place.thread)
        {
            let details = if let EventKind::Collective(it) = event.kind { Some(it) } else { None };
            self.collectives.arrive(place, at, details);
        }
        match event.kind {
            EventKind::Communicator(change) => return self.collectives.note(place, change),
            EventKind::Pause => self.has_gaps = true,
            EventKind::Dropped(_) => return rank.datatypes.clear(),
            EventKind::Datatype(it) => {
                _ = rank.datatypes.insert((it.direction, it.class), it.signature())
            }
            _ => {}
        }
        let Some(at) = within.map(|it| self.names.call_site(it.category, it.site)) else { return };
        self.has_threads |= place.thread > 0;
        match (*step, event.kind) {
            (_, EventKind::Enter(mark))
                if self.trace.category(mark.category).function().is_some_and(is_joined) =>
            {
                rank.arriving.insert(
                    place.thread,
                    (place, CallSite { category: mark.category, site: mark.site }),
                );
            }
            (_, EventKind::Request(request)) => self.request(position, place, request, at),
            (Step::Expect(half, Some(id)), _) => {
                _ = rank.requests.insert(id, (at, Envelope::of(place, &half)))
            }
            (Step::Half(half, request), _) => {
                // A receive's datatype was given where it was posted.
                let posted = request.and_then(|id| rank.requests.get(&id)).map(|it| it.0);
                self.half(position, place, &half, posted.unwrap_or(at));
                if half.direction == Direction::Receive {
                    request.map(|id| self.ranks[position].requests.remove(&id));
                }
            }
            _ => {}
        }
        self.take_mistyped();
    }

    fn request(&mut self, position: usize, place: Place, request: Request, at: CallSite) {
        let rank = &mut self.ranks[position];
        match request {
            Request::Send(id) | Request::Receive(id) => _ = rank.requests.insert(id, (at, None)),
            Request::Collective(id, category) => {
                rank.requests.insert(id, (at, None));
                rank.arriving.insert(place.thread, (place, CallSite { category, ..at }));
            }
            // A receive stays until its message, which is the next event.
            Request::Complete(id) if rank.requests.get(&id).is_some_and(|it| it.1.is_none()) => {
                rank.requests.remove(&id);
            }
            Request::Drop(id) => {
                // One that a wait has ended was cancelled, unless MPI hides the message that it took.
                if let Some((posted, Some(envelope))) = rank.requests.remove(&id) {
                    let name = |at: CallSite| self.trace.category(at.category).name();
                    let may_take =
                        name(at) == "MPI_Request_free" || name(posted).starts_with("MPI_Isendrecv");
                    *rank.given_up.entry(envelope).or_default() += u64::from(may_take);
                }
            }
            _ => {}
        }
    }

    fn half(&mut self, position: usize, place: Place, half: &Half, at: CallSite) {
        let (trace, direction) = (self.trace, half.direction);
        let is_known = |it: &Channel| is_recorded(trace, it.from) && is_recorded(trace, it.to);
        let Some(channel) = Channel::of(place, half).filter(is_known) else { return };
        let signature =
            self.ranks[position].datatypes.get(&(direction, Datatype::class_of(half.tag)));
        let (signature, bytes) =
            (signature.copied().unwrap_or(Signature::UNKNOWN), half.size.bytes());
        let end = End { channel, direction, at, bytes: bytes.unwrap_or(0) as u64, signature };
        self.messages.push(place, half, end, |send, receive| {
            let Some(types) = send.signature.difference(receive.signature, send.bytes) else {
                return;
            };
            let ranks = [channel.from, channel.to];
            self.faults.add(MisuseKind::TypeMismatch, [send.at, receive.at], ranks, |misuse| {
                let side = |index: usize, at| Variant {
                    datatype: Some(types[index].name()),
                    ..call(trace, ranks[index], at)
                };
                (misuse.calls, misuse.tag) =
                    (vec![side(0, send.at), side(1, receive.at)], Some(channel.tag));
            });
        });
    }

    fn take_mistyped(&mut self) {
        while let Some(arrivals) = self.collectives.mistyped.pop() {
            let calls = variants(self.trace, &arrivals, |it| it.basic);
            let (sites, ranks) = (arrivals.iter().map(site_of), odd_ranks(&calls));
            self.faults.add(MisuseKind::TypeMismatch, sites, ranks, |it| it.calls = calls);
        }
    }

    pub fn finish(mut self) -> Vec<Misuse> {
        for (place, at) in
            self.ranks.iter_mut().flat_map(|rank| rank.arriving.drain()).map(|it| it.1)
        {
            self.collectives.arrive(place, at, None);
        }
        self.take_mistyped();
        let trace = self.trace;
        let has_finished = |rank| {
            trace.position(rank).is_some_and(|it| trace.ranks()[it].ending() == Ending::Finished)
        };
        for (arrivals, mut absent) in self.collectives.first_faults() {
            // A rank that has not finished may yet make the call, and one with a gap may have made it.
            absent.retain(|&rank| has_finished(rank) && !self.has_gaps);
            let calls = variants(trace, arrivals, |it| it.signature);
            if calls.len() > 1 || !absent.is_empty() {
                let ranks = if calls.len() > 1 { odd_ranks(&calls) } else { absent.clone() };
                let sites = arrivals.iter().map(site_of);
                self.faults.add(MisuseKind::CollectiveMismatch, sites, ranks, |it| {
                    (it.calls, it.absent) = (calls, absent)
                });
            }
        }
        for (rank, state) in
            trace.ranks().iter().zip(&mut self.ranks).filter(|it| has_finished(it.0.number()))
        {
            let mut leaked = Vec::from_iter(state.requests.drain());
            leaked.sort_unstable_by_key(|&(id, _)| id);
            for (_, (at, envelope)) in leaked {
                envelope.into_iter().for_each(|it| *state.given_up.entry(it).or_default() += 1);
                let first = |it: &mut Misuse| it.calls = vec![call(trace, rank.number(), at)];
                self.faults.add(MisuseKind::LeakedRequest, [at], [rank.number()], first);
            }
        }
        let mut unmatched = std::mem::take(&mut self.messages).into_unmatched();
        unmatched.retain(|end| {
            end.direction == Direction::Send && has_finished(end.channel.to) && !self.has_gaps
        });
        unmatched.sort_by_key(|end| end.channel);
        for End { channel, at, .. } in
            unmatched.into_iter().filter(|end| !is_taken(trace, &mut self.ranks, end.channel))
        {
            self.faults.add(MisuseKind::LostMessage, [at], [channel.from, channel.to], |misuse| {
                (misuse.calls, misuse.tag, misuse.absent) =
                    (vec![call(trace, channel.from, at)], Some(channel.tag), vec![channel.to]);
            });
        }
        self.faults.finish().collect()
    }
}

/// Whether a receive that was given up has taken a message. Which message one with a wildcard took
/// is not known, so that may have taken any number.
fn is_taken(trace: &Trace, ranks: &mut [RankState], channel: Channel) -> bool {
    let Some(receiver) = trace.position(channel.to) else { return true };
    let mut fitting =
        ranks[receiver].given_up.iter_mut().filter(|(it, left)| it.fits(&channel) && **left > 0);
    fitting.next().map(|(envelope, left)| *left -= u64::from(!envelope.has_wildcard())).is_some()
}

fn site_of(arrival: &Arrival<'_>) -> CallSite {
    CallSite { category: arrival.category, site: arrival.site }
}
