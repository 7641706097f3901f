//! Waiting for one message: late senders, late receivers and late progress.
//!
//! A late sender shows as soon as the message is matched. The other two need the call that
//! completes the send, which may come before or after that, so each send has a [`Transfer`] that
//! is judged once both of its sides are known.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::HashMap;
use slab::Slab;
use trace_format::mpi::{Form, Operation};
use trace_format::{Half, Request, RequestId};

use super::calls::{Call, Calls, Location, Moment, Span};
use super::candidate::Candidate;
use super::pattern::Pattern;
use crate::rank_index::RankIndex;

/// The most probed messages, and sends without a request, that are remembered for a thread.
const MOST_PROBED: usize = 16;
const MOST_UNCOMPLETED: usize = 1024;

/// When a thread next entered a call that makes progress, after it posted an operation. All that it
/// posts until then share one, which is NaN meanwhile.
type Resumption = Rc<Cell<f64>>;

/// How one side of a message was posted.
#[derive(Clone)]
struct Post {
    moment: Moment,
    /// None if the posting call also completed it.
    resumed: Option<Resumption>,
}

/// A send, until it has been completed and received.
struct Transfer {
    post: Post,
    /// Whether the send may still get a `sending` call.
    is_open: bool,
    /// The call that completed the send, and until when that waited for late senders.
    sending: Option<(Span, f64)>,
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
    posted: Moment,
    /// When its thread came back to MPI after posting it, if it left.
    resumed: Option<f64>,
    probe: Option<Span>,
}

/// One thread's part.
#[derive(Default)]
pub struct Thread {
    /// The longest wait for a sender in the current call.
    longest: Option<Candidate>,
    /// The sends that the current call completes.
    completing: Vec<SendKey>,
    has_received: bool,
    next_resumption: Option<Resumption>,
    /// The request of the next send, and the post of the next receive.
    next_request: Option<RequestId>,
    next_post: Option<Post>,
    /// The sender and tag of what probes have found, and where the probes may have waited.
    probed: VecDeque<(Option<(u32, i32)>, Span)>,
    /// For a trace without requests: the sends that may be under way, and the latest `MPI_Irecv`.
    uncompleted: VecDeque<SendKey>,
    latest_post: Option<Post>,
}

impl Thread {
    fn post(&mut self, moment: Moment) -> Post {
        let resumed = self.next_resumption.get_or_insert_with(|| Rc::new(Cell::new(f64::NAN)));
        Post { moment, resumed: Some(Rc::clone(resumed)) }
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

pub struct Messages {
    knows_requests: bool,
    transfers: Slab<Transfer>,
    requests: HashMap<(RankIndex, RequestId), Pending>,
}

impl Messages {
    pub fn new(knows_requests: bool) -> Self {
        Self { knows_requests, transfers: Slab::new(), requests: HashMap::default() }
    }

    /// Takes the start of an outermost call.
    #[inline(always)]
    pub fn enter(&mut self, thread: &mut Thread, call: &Call, location: Location) {
        if call.may_block() || call.is_poll() {
            if let Some(resumption) = thread.next_resumption.take() {
                resumption.set(call.start);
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
        call: &mut Call,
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
        let waited_until = thread.longest.map_or(f64::MIN, |wait| wait.end);
        found.extend(thread.longest.take());
        while let Some(key) = thread.completing.pop() {
            self.complete(key, Some((span, waited_until)), found);
        }
    }

    /// Takes a step in the life of a request, in a call that started at `now`.
    pub fn request(
        &mut self,
        rank: RankIndex,
        thread: &mut Thread,
        now: Moment,
        request: Request,
        found: &mut Vec<Candidate>,
    ) {
        let ended = match request {
            Request::Send(id) => {
                thread.next_request = Some(id);
                None
            }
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
        rank: RankIndex,
        thread: &mut Thread,
        calls: &Calls,
        moment: Moment,
        found: &mut Vec<Candidate>,
    ) -> SendKey {
        let request = thread.next_request.take().filter(|_| self.knows_requests);
        let is_blocking = calls.current.is_some_and(|call| call.may_block());
        let is_buffered = calls.current.is_none_or(|call| {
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
    pub fn receive(thread: &mut Thread, calls: &Calls, half: &Half, call: Span) -> Receive {
        thread.has_received = true;
        let is_posted_here = calls.current.is_none_or(|call| {
            !matches!(call.function.operation(), Operation::Wait | Operation::Test)
        });
        let known = thread.next_post.take();
        let post = known.as_ref().or(thread.latest_post.as_ref().filter(|_| !is_posted_here));
        let is_it = |probe: &(Option<_>, _)| {
            probe.0.is_none_or(|it| Some(it) == half.peer.map(|peer| (peer, half.tag)))
        };
        let probe =
            thread.probed.iter().position(is_it).and_then(|found| thread.probed.remove(found));
        Receive {
            call,
            posted: post.map_or(calls.moment(call.location, call.end), |post| post.moment),
            resumed: post.and_then(|post| Some(post.resumed.as_ref()?.get())),
            probe: probe.map(|probe| probe.1),
        }
    }

    /// Takes a matched message, whose receive is the latest event of `receiver`.
    #[inline(always)]
    pub fn matched(
        &mut self,
        key: SendKey,
        receive: Receive,
        receiver: &mut Thread,
        found: &mut Vec<Candidate>,
    ) {
        let sent = self.transfers[key.0 as usize].post.moment;
        found.extend(
            receive.probe.and_then(|probe| Candidate::new(Pattern::LateSender, probe, sent)),
        );
        if let Some(wait) = Candidate::new(Pattern::LateSender, receive.call, sent)
            && receiver.longest.is_none_or(|longest| wait.end > longest.end)
        {
            receiver.longest = Some(wait);
        }
        self.transfers[key.0 as usize].receive = Some(Some(receive));
        self.judge(key, found);
    }

    /// Takes a message whose pairing is not believed.
    pub fn discard(&mut self, key: SendKey, found: &mut Vec<Candidate>) {
        self.transfers[key.0 as usize].receive = Some(None);
        self.judge(key, found);
    }

    /// Judges what the end of the trace has left open.
    pub fn finish<'t>(
        mut self,
        threads: impl Iterator<Item = &'t mut Thread>,
        found: &mut Vec<Candidate>,
    ) {
        found.extend(threads.filter_map(|thread| thread.longest.take()));
        self.transfers.drain().for_each(|transfer| transfer.propose(found));
    }

    #[inline(always)]
    fn complete(&mut self, key: SendKey, sending: Option<(Span, f64)>, found: &mut Vec<Candidate>) {
        let transfer = &mut self.transfers[key.0 as usize];
        (transfer.is_open, transfer.sending) = (false, sending);
        self.judge(key, found);
    }

    #[inline]
    fn judge(&mut self, key: SendKey, found: &mut Vec<Candidate>) {
        let transfer = &self.transfers[key.0 as usize];
        if !transfer.is_open && transfer.receive.is_some() {
            self.transfers.remove(key.0 as usize).propose(found);
        }
    }
}

impl Transfer {
    #[inline]
    fn propose(&self, found: &mut Vec<Candidate>) {
        let Some(Some(receive)) = &self.receive else { return };
        let resumed = self.post.resumed.as_ref().map(|resumed| resumed.get());
        found.extend(late_progress(receive.call, self.post.moment, resumed));
        let Some((sending, waited_until)) = self.sending else { return };
        if (waited_until..sending.end).contains(&receive.posted.time) {
            found.extend(Candidate::new(Pattern::LateReceiver, sending, receive.posted));
        }
        found.extend(late_progress(sending, receive.posted, receive.resumed));
    }
}

/// The wait in `call` for a partner that posted its side, left MPI, and came back during the call.
#[inline]
fn late_progress(call: Span, posted: Moment, resumed: Option<f64>) -> Option<Candidate> {
    let time = resumed.filter(|&time| time <= call.end)?;
    Candidate::new(Pattern::LateProgress, call, Moment { time, ..posted })?
        .inferred_after(posted.time)
}
