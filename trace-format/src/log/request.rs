//! Logging which call starts and which completes each non-blocking operation.

use super::{Guard, Moment, Receipt, State, pattern};
use crate::clog2::Message;
use crate::clog2::note::{Batch, Note, Skip, Step};
use crate::clog2::padding::Padding;

/// A non-blocking operation that is under way. Complete or drop it once, in the log that started it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request(pub(super) u32);

impl Request {
    /// One of which nothing is logged, such as one that was started during a pause. A call that
    /// waits for it may be waiting for anything.
    pub const UNSEEN: Self = Self(u32::MAX);

    #[inline]
    pub(super) fn number(self) -> Option<u32> {
        (self != Self::UNSEEN).then_some(self.0)
    }
}

/// Hands out numbers for requests. They are used again, so that they fit in a record's padding.
#[derive(Debug, Default)]
pub(super) struct Numbers {
    free: Vec<u32>,
    count: u32,
    /// By number, the offset of the end of the latest send that had it.
    sends: Vec<u64>,
}

impl Numbers {
    #[inline]
    fn take(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.sends.push(0);
            self.count = self.count.wrapping_add(1);
            self.count.wrapping_sub(1)
        })
    }
}

/// Shows `write` the numbers of requests, as many at a time as a note holds.
#[inline(always)]
pub(super) fn in_batches(numbers: impl IntoIterator<Item = u32>, mut write: impl FnMut(Batch)) {
    let mut numbers = numbers.into_iter();
    while let Some(first) = numbers.next() {
        let mut batch = Batch::of(first);
        numbers.by_ref().take(Batch::CAPACITY - 1).for_each(|number| _ = batch.push(number));
        write(batch);
    }
}

impl Moment<'_> {
    /// As [`Self::send`], for a send that a later call completes.
    #[inline]
    pub fn start_send(&mut self, to: u32, tag: i32, bytes: u64) -> Request {
        if self.journal.paused {
            self.send(to, tag, bytes);
        }
        self.start(|now, number| {
            let padding = now.carry(Step::Send, number, Padding::default());
            let end = now.message(Message::SEND, to, tag, bytes, padding);
            now.journal.requests.sends[number as usize] = end.unwrap_or(0);
        })
    }

    /// Posts a receive for a source and a tag, where none is a wildcard.
    #[inline]
    pub fn post_receive(&mut self, from: Option<u32>, tag: Option<i32>) -> Request {
        self.start(|now, number| now.note(Note::Post(number, pattern(from, tag))))
    }

    /// Starts a collective operation of the kind `state`. Any [`Self::collective`] comes next.
    pub fn start_collective(&mut self, state: State) -> Request {
        if self.journal.paused {
            self.skip(Skip::Calls(state.start, 1));
        }
        self.start(|now, number| now.note(Note::StartCollective(number, state.start)))
    }

    /// Says which requests the call just entered is about to wait for. As with [`Self::expect`],
    /// that takes no space unless the call hangs.
    #[inline]
    pub fn await_requests(&mut self, requests: impl IntoIterator<Item = Request>) -> &mut Self {
        let numbers = requests.into_iter().map(|request| request.0);
        in_batches(numbers, |batch| self.note_while_waiting(Note::Requests(Step::Await, batch)));
        self
    }

    /// As [`Self::receive_ahead`], for the message that completes `request`.
    #[inline]
    pub fn complete_receive(
        &mut self,
        request: Request,
        from: u32,
        tag: i32,
        bytes: u64,
        overtakes: u32,
    ) -> Option<Receipt> {
        let mut padding = Padding::of(overtakes);
        if let Some(number) = self.end(request) {
            padding = self.carry(Step::Complete, number, padding);
        }
        let record_end = self.message(Message::RECEIVE, from, tag, bytes, padding)?;
        Some(Receipt { record_end })
    }

    /// Completes sends and collective operations.
    #[inline]
    pub fn complete(&mut self, requests: &[Request]) -> &mut Self {
        let numbers = requests.iter().filter_map(|request| request.number());
        self.journal.requests.free.extend(numbers.clone());
        let step = if self.journal.paused { Step::Drop } else { Step::Complete };
        in_batches(numbers, |batch| self.note_on(self.communicator, Note::Requests(step, batch)));
        self
    }

    /// As [`Self::complete`] and then [`Self::close`], where one request takes no space.
    #[inline]
    pub fn close_completing(&mut self, mut guard: Guard<'_>, requests: &[Request]) -> &mut Self {
        let Some(((communicator, end), (&last, others))) = guard.end.zip(requests.split_last())
        else {
            return self.complete(requests).close(guard, &[]);
        };
        guard.end = None;
        self.complete(others);
        let mut padding = Padding::default();
        if let Some(number) = self.end(last) {
            padding = self.carry(Step::Complete, number, padding);
        }
        self.mark(communicator, end, &[], padding);
        self
    }

    /// As [`Self::drop_request`], for a send that was cancelled before any receive took its message.
    pub fn cancel_send(&mut self, request: Request) -> &mut Self {
        let sends = &self.journal.requests.sends;
        if let Some(&end @ 1..) = request.number().and_then(|number| sends.get(number as usize)) {
            self.journal.amend(end, 1);
        }
        self.drop_request(request)
    }

    /// Logs that a request was cancelled or freed, so that no call will complete it.
    pub fn drop_request(&mut self, request: Request) -> &mut Self {
        if let Some(number) = request.number() {
            self.journal.requests.free.push(number);
            self.note_on(self.communicator, Note::Requests(Step::Drop, Batch::of(number)));
        }
        self
    }

    #[inline(always)]
    fn start(&mut self, log: impl FnOnce(&mut Self, u32)) -> Request {
        if self.journal.paused {
            return Request::UNSEEN;
        }
        let number = self.journal.requests.take();
        log(self, number);
        Request(number)
    }

    /// Frees a request's number, and returns it if its completion is to be logged. During a pause
    /// the request is logged as dropped instead.
    #[inline(always)]
    fn end(&mut self, request: Request) -> Option<u32> {
        if self.journal.paused {
            self.drop_request(request);
            return None;
        }
        request.number().inspect(|&number| self.journal.requests.free.push(number))
    }

    /// Puts a request in the padding of the next record or, if it does not fit, in a note.
    #[inline(always)]
    fn carry(&mut self, step: Step, number: u32, padding: Padding) -> Padding {
        padding.with_request(number).unwrap_or_else(|| {
            self.note(Note::Requests(step, Batch::of(number)));
            padding
        })
    }
}
