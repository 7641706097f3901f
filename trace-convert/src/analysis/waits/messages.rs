//! Waiting for one message: late senders, late receivers and late progress.
//!
//! A late sender shows on the receiver as soon as the message is matched. The other two need the call
//! that completes the send, which may come before or after that. So the sender keeps a [`Transfer`]
//! for each send, which is judged once both of its sides are known.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use slab::Slab;
use trace_format::mpi::{Form, Operation};
use trace_format::{Half, Request, RequestId, Size};

use super::candidate::Candidate;
use super::dependency::Dependency;
use super::pattern::Pattern;
use super::spans::{CurrentCall, Moment, Span, Spans};
use super::transfer::{Links, Timings};
use crate::analysis::locations::Location;
use crate::analysis::thresholds::LATENCY;
use crate::rank_index::RankIndex;

/// The most probed messages, and sends without a request, that are remembered for a thread.
const MOST_PROBED: usize = 16;
const MOST_UNCOMPLETED: usize = 1024;

/// A send of this many bytes is taken to need its receive, as in Dimemas. A smaller one does so only
/// where it is seen to wait.
const EAGER_LIMIT: i64 = 32 << 10;

/// The rounds of the sweep after which the sender of a message has normally heard of its receive.
const ROUND_TRIP: u8 = 3;

/// When a thread next entered a call that makes progress, after it posted an operation. All that it
/// posts until then share one.
type Resumption = Arc<OnceLock<f64>>;

/// How one side of a message was posted.
#[derive(Clone)]
struct Post {
    moment: Moment,
    /// None if the posting call also completed it.
    resumed: Option<Resumption>,
}

impl Post {
    /// NaN unless its thread has left MPI and come back.
    fn resumed(&self) -> f64 {
        self.resumed.as_ref().and_then(|time| time.get().copied()).unwrap_or(f64::NAN)
    }
}

/// A send, until it has been completed and received.
struct Transfer {
    post: Post,
    /// Whether the send may still get a `sending` call.
    is_open: bool,
    /// The call that completed the send.
    sending: Option<Span>,
    /// None while it has not been matched, and `Some(None)` if its receive is not believed.
    receive: Option<Option<Receive>>,
}

/// The key of a [`Transfer`].
#[derive(Clone, Copy)]
pub struct SendKey(u32);

/// What a receive knows of itself when it completes.
#[derive(Clone, Copy)]
pub struct Receive {
    pub call: Span,
    size: Size,
    posted: Moment,
    /// When its thread came back to MPI after posting it, or NaN if it had not left.
    resumed: f64,
    /// The [`Thread::returned`] of its thread.
    returned: f64,
    /// The key of the probe that found it, in [`Messages::probes`].
    probe: Option<u32>,
}

/// One thread's part.
#[derive(Default)]
pub struct Thread {
    /// The sends that the current call completes.
    completing: Vec<SendKey>,
    has_received: bool,
    /// When it last left a call that makes progress, and when it last came back to one from work.
    left: f64,
    returned: f64,
    next_resumption: Option<Resumption>,
    /// The post of the receive whose request was completed last.
    next_post: Option<Post>,
    /// The sender and tag of what probes have found, and where the probes may have waited.
    probed: VecDeque<(Option<(u32, i32)>, Span)>,
    /// For a trace without requests: the sends that may be under way, and the latest `MPI_Irecv`.
    uncompleted: VecDeque<SendKey>,
    latest_post: Option<Post>,
}

impl Thread {
    fn post(&mut self, moment: Moment) -> Post {
        let resumed = self.next_resumption.get_or_insert_default();
        Post { moment, resumed: Some(Arc::clone(resumed)) }
    }

    /// Notes a message that a probe has found, or that the next receive probably takes.
    pub fn note_probe(&mut self, found: Option<&Half>, span: Span) {
        self.probed.retain(|probe| probe.0.is_some());
        if self.probed.len() == MOST_PROBED {
            self.probed.pop_front();
        }
        self.probed.push_back((found.and_then(|half| Some((half.peer?, half.tag))), span));
    }
}

enum Pending {
    Send(SendKey),
    Receive(Post),
}

pub struct Messages<'a> {
    pub timings: Timings<'a>,
    /// Those since the search last took them.
    pub dependencies: Vec<Dependency>,
    knows_requests: bool,
    transfers: Slab<Transfer>,
    /// Where probes may have waited for the messages that have been received and not yet matched.
    probes: Slab<Span>,
    requests: HashMap<(RankIndex, RequestId), Pending>,
    /// Until when calls waited for a late sender, and for how many more rounds that is kept. A
    /// receiver that came before then is no late receiver, and that spares most candidates.
    waited_until: HashMap<(Location, u64), (f64, u8)>,
}

impl<'a> Messages<'a> {
    pub fn new(knows_requests: bool, links: &'a Links<'a>) -> Self {
        let (transfers, probes, requests, waited_until) = Default::default();
        Self {
            timings: Timings::new(links),
            dependencies: Vec::new(),
            knows_requests,
            transfers,
            probes,
            requests,
            waited_until,
        }
    }

    /// Takes the start of an outermost call.
    #[inline(always)]
    pub fn enter(&mut self, thread: &mut Thread, call: &CurrentCall, location: Location) {
        if call.may_block() || call.is_poll() {
            if let Some(resumption) = thread.next_resumption.take() {
                resumption.get_or_init(|| call.start);
            }
            if call.start - thread.left > LATENCY {
                thread.returned = call.start;
            }
        } else if !self.knows_requests
            && matches!(call.function.operation(), Operation::Receive | Operation::Start)
            && call.function.form() != Form::Persistent
        {
            thread.latest_post = Some(thread.post(Moment { location, time: call.start }));
        }
    }

    /// Takes the end of an outermost call.
    #[inline(always)]
    pub fn leave(
        &mut self,
        thread: &mut Thread,
        call: &mut CurrentCall,
        span: Span,
        found: &mut Vec<Candidate>,
    ) {
        // Without requests, a wait that received nothing is taken to complete the oldest send.
        if call.function.operation() == Operation::Wait && !thread.uncompleted.is_empty() {
            let count = if call.function.takes_all_requests() {
                thread.uncompleted.len()
            } else {
                usize::from(!thread.has_received)
            };
            thread.completing.extend(thread.uncompleted.drain(..count));
            call.has_partner |= count > 0;
        }
        thread.has_received = false;
        if call.may_block() || call.is_poll() {
            thread.left = span.end;
        }
        while let Some(key) = thread.completing.pop() {
            self.complete(key, Some(span), found);
        }
    }

    /// Takes a step in the life of a request, in a call that started at `now`.
    pub fn request(
        &mut self,
        thread: &mut Thread,
        now: Moment,
        request: Request,
        found: &mut Vec<Candidate>,
    ) {
        let rank = now.location.rank();
        let ended = match request {
            Request::Receive(id) => {
                self.requests.insert((rank, id), Pending::Receive(thread.post(now)))
            }
            Request::Complete(id) | Request::Drop(id) => self.requests.remove(&(rank, id)),
            _ => None,
        };
        match (ended, matches!(request, Request::Complete(_))) {
            (Some(Pending::Send(key)), true) => thread.completing.push(key),
            (Some(Pending::Receive(post)), true) => thread.next_post = Some(post),
            (Some(Pending::Send(key)), false) => self.complete(key, None, found),
            _ => {}
        }
    }

    #[inline(always)]
    pub fn send(
        &mut self,
        thread: &mut Thread,
        spans: &Spans,
        moment: Moment,
        request: Option<RequestId>,
        found: &mut Vec<Candidate>,
    ) -> SendKey {
        let (rank, request) = (moment.location.rank(), request.filter(|_| self.knows_requests));
        let is_blocking = spans.current.is_some_and(|call| call.may_block());
        let is_buffered = spans.current.is_none_or(|call| {
            call.function.operation() == Operation::BufferedSend
                && call.function.form() == Form::Blocking
        });
        let post = if is_blocking { Post { moment, resumed: None } } else { thread.post(moment) };
        let is_open = is_blocking || request.is_some() || !self.knows_requests && !is_buffered;
        let transfer = Transfer { post, is_open, sending: None, receive: None };
        let key = SendKey(self.transfers.insert(transfer) as u32);

        let displaced = match request {
            _ if !is_open => None,
            Some(id) => match self.requests.insert((rank, id), Pending::Send(key)) {
                Some(Pending::Send(earlier)) => Some(earlier),
                _ => None,
            },
            None if is_blocking => {
                thread.completing.push(key);
                None
            }
            None => {
                thread.uncompleted.push_back(key);
                let is_full = thread.uncompleted.len() > MOST_UNCOMPLETED;
                is_full.then(|| thread.uncompleted.pop_front()).flatten()
            }
        };
        if let Some(earlier) = displaced {
            self.complete(earlier, None, found);
        }
        key
    }

    #[inline(always)]
    pub fn receive(
        &mut self,
        thread: &mut Thread,
        spans: &Spans,
        half: &Half,
        call: Span,
        request: Option<RequestId>,
    ) -> Receive {
        thread.has_received = true;
        let is_posted_here = spans.current.is_none_or(|call| {
            !matches!(call.function.operation(), Operation::Wait | Operation::Test)
        });
        let known = request.and(thread.next_post.take());
        let post = known.as_ref().or(thread.latest_post.as_ref().filter(|_| !is_posted_here));
        let is_it = |probe: &(Option<_>, _)| {
            probe.0.is_none_or(|it| Some(it) == half.peer.map(|peer| (peer, half.tag)))
        };
        let probe =
            thread.probed.iter().position(is_it).and_then(|found| thread.probed.remove(found));
        Receive {
            call,
            size: half.size,
            posted: post.map_or(spans.moment(call.location, call.end), |post| post.moment),
            resumed: post.map_or(f64::NAN, Post::resumed),
            returned: thread.returned,
            probe: probe.map(|probe| self.probes.insert(probe.1) as u32),
        }
    }

    /// Takes a message that one of its ranks has received, and whose sending call started at `sent`.
    #[inline(always)]
    pub fn matched(&mut self, sent: Moment, receive: &Receive, found: &mut Vec<Candidate>) {
        let late_sender = |call| Candidate::new(Pattern::LateSender, call, sent);
        self.timings.add_message(sent, receive.call, receive.size);
        self.timings.add_call(receive.call, sent, receive.size);
        self.dependencies.extend(Dependency::new(receive.call, sent));
        if let Some(probe) = self.take_probe(receive) {
            self.dependencies.extend(Dependency::new(probe, sent));
            self.timings.add_call(probe, sent, receive.size);
            found.extend(late_sender(probe));
        }
        let Some(wait) = late_sender(receive.call) else { return };
        let call = (wait.waiter, wait.start.to_bits());
        let (until, _) = self.waited_until.entry(call).or_insert((f64::MIN, ROUND_TRIP));
        if wait.end > *until {
            *until = wait.end;
            let is_shorter = |last: &mut Candidate| {
                (last.waiter, last.start, last.pattern())
                    == (wait.waiter, wait.start, wait.pattern())
            };
            found.pop_if(is_shorter);
            found.push(wait);
        }
    }

    /// Forgets the probe that found a receive, if one did.
    #[inline(always)]
    pub fn take_probe(&mut self, receive: &Receive) -> Option<Span> {
        self.probes.try_remove(receive.probe? as usize)
    }

    /// Takes the receive of one of its ranks' sends, or none if the pairing is not believed.
    #[inline(always)]
    pub fn delivered(
        &mut self,
        key: SendKey,
        receive: Option<Receive>,
        found: &mut Vec<Candidate>,
    ) {
        self.transfers[key.0 as usize].receive = Some(receive);
        self.judge(key, found);
    }

    pub fn end_round(&mut self) {
        self.waited_until.retain(|_, (_, rounds)| {
            *rounds -= 1;
            *rounds > 0
        });
    }

    /// Judges what the end of the trace has left open.
    pub fn finish(&mut self, found: &mut Vec<Candidate>) {
        self.transfers.drain().for_each(|transfer| transfer.propose(|_| false, found));
    }

    #[inline(always)]
    fn complete(&mut self, key: SendKey, sending: Option<Span>, found: &mut Vec<Candidate>) {
        let transfer = &mut self.transfers[key.0 as usize];
        (transfer.is_open, transfer.sending) = (false, sending);
        self.judge(key, found);
    }

    #[inline]
    fn judge(&mut self, key: SendKey, found: &mut Vec<Candidate>) {
        let transfer = &self.transfers[key.0 as usize];
        if !transfer.is_open && transfer.receive.is_some() {
            let is_explained = |wait: &Candidate| {
                let call = (wait.waiter, wait.start.to_bits());
                self.waited_until.get(&call).is_some_and(|&(until, _)| until >= wait.end)
            };
            transfer.propose(is_explained, found);
            if let Some((sending, receive)) = transfer.sending.zip(transfer.receive.flatten()) {
                self.timings.add_call(sending, receive.posted, receive.size);
                let is_large = receive.size.bytes().is_some_and(|bytes| bytes >= EAGER_LIMIT);
                if is_large && receive.posted.time < sending.end {
                    self.dependencies.extend(Dependency::new(sending, receive.posted));
                }
            }
            self.transfers.remove(key.0 as usize);
        }
    }
}

impl Transfer {
    #[inline]
    fn propose(&self, is_explained: impl Fn(&Candidate) -> bool, found: &mut Vec<Candidate>) {
        let Some(Some(receive)) = &self.receive else { return };
        found.extend(late_progress(receive.call, self.post.moment, self.post.resumed()));
        let Some(sending) = self.sending else { return };
        found.extend(late_receiver(sending, receive).filter(|it| !is_explained(it)));
        found.extend(late_progress(sending, receive.posted, receive.resumed));
    }
}

/// The wait of a send for its receive. MPI may also hold a send only until the receiver makes any
/// call, and it then ends just after that rank has come back from its work.
#[inline]
fn late_receiver(sending: Span, receive: &Receive) -> Option<Candidate> {
    let until = |moment| Candidate::new(Pattern::LateReceiver, sending, moment);
    if receive.posted.time < sending.end {
        return until(receive.posted);
    }
    let time = Some(receive.returned).filter(|&time| time < sending.end)?;
    until(Moment { time, location: receive.call.location })?.inferred_after(sending.start)
}

/// The wait in `call` for a partner that posted its side, left MPI, and came back during the call.
#[inline]
fn late_progress(call: Span, posted: Moment, resumed: f64) -> Option<Candidate> {
    let time = Some(resumed).filter(|&time| time <= call.end)?;
    Candidate::new(Pattern::LateProgress, call, Moment { time, ..posted })?
        .inferred_after(posted.time)
}
