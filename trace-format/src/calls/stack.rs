//! The open states of one thread, and the one rule that pairs their starts with their ends.

use std::num::NonZero;

use foldhash::HashMap;

use super::{Open, State};
use crate::{
    CategoryId, Collective, Direction, Error, ErrorKind, Event, EventKind, Half, Mark, Pairing,
    Request, RequestId, Result, Time, Trace, limits,
};

/// The open states that are searched one by one. Starts that never end can pile up far deeper.
const SHALLOW: usize = 64;

/// What an event has done to its thread.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Step<'a, T = ()> {
    /// A state has started. It is the last of [`Stack::open`].
    Enter,
    /// A state has ended. It comes with what the caller kept for it.
    Leave(State<'a>, T),
    /// A state of this category has ended that never started.
    Unstarted(CategoryId),
    /// A message is sent or received, with the request that the send starts or the receive completes.
    Half(Half, Option<RequestId>),
    /// A message is asked for, with the request if this posts a non-blocking receive.
    Expect(Half, Option<RequestId>),
    /// A collective operation has got its root and size. If it is non-blocking, this has its request.
    Collective(Collective, Option<RequestId>),
    /// Nothing that the event does not say by itself.
    Other,
}

/// Folds the events of one thread. The caller can keep a `T` with each open state.
#[derive(Clone, Debug, Default)]
pub struct Stack<'a, T = ()> {
    /// In the order in which they started.
    open: Vec<Open<'a, T>>,
    /// How many of each kind started deeper than [`SHALLOW`], which spares an end that has no
    /// start from searching them all.
    deep: HashMap<Kind, u32>,
    /// The position of the first MPI call among them.
    outermost_call: Option<usize>,
    /// When the latest of them became the latest.
    top_since: Time,
    states_started: u64,
    /// The thread's latest event, if that was about a request.
    announced: Option<Request>,
}

/// What a start and its end share.
type Kind = (CategoryId, Pairing);

#[inline(always)]
fn kind(mark: &Mark<'_>) -> Kind {
    (mark.category, mark.pairing)
}

impl<'a, T: Default> Stack<'a, T> {
    /// Takes the thread's next event, and returns what that did. A stack that is no part of a
    /// [`Fold`](super::Fold) numbers its states by itself.
    #[inline(always)]
    pub fn push(&mut self, trace: &Trace, event: &Event<'a>) -> Step<'a, T> {
        self.push_counting(trace, event, None)
    }

    /// The states that are open, in the order in which they started.
    #[inline]
    pub fn open(&self) -> &[Open<'a, T>] {
        &self.open
    }

    /// The same, for their [`Open::data`].
    #[inline]
    pub fn open_mut(&mut self) -> &mut [Open<'a, T>] {
        &mut self.open
    }

    /// The MPI call that the program made and that is under way. Any that MPI itself makes lie in it.
    #[inline]
    pub fn call(&self) -> Option<&Open<'a, T>> {
        self.open.get(self.outermost_call?)
    }

    /// The same, for its [`Open::data`].
    #[inline]
    pub fn call_mut(&mut self) -> Option<&mut Open<'a, T>> {
        self.open.get_mut(self.outermost_call?)
    }

    /// Whether the latest open state is [`Self::call`].
    #[inline]
    pub fn is_call_on_top(&self) -> bool {
        self.outermost_call.is_some_and(|position| position + 1 == self.open.len())
    }

    /// The latest MPI call that is open, which the details of a collective operation belong to.
    #[inline]
    pub fn innermost_call(&mut self) -> Option<&mut Open<'a, T>> {
        self.open.iter_mut().rev().take(SHALLOW).find(|open| open.function.is_some())
    }

    /// Closes the latest open state, which has no end of its own.
    pub fn abandon(&mut self, end: Time) -> Option<(State<'a>, T)> {
        let (state, data) = self.close(self.open.len().checked_sub(1)?, end);
        Some((State { finished: false, ..state }, data))
    }

    /// Checks that no more states are open than [`limits::NESTING`].
    ///
    /// # Errors
    ///
    /// With [`ErrorKind::Limit`].
    #[inline(always)]
    pub fn check_nesting(&self, trace: &Trace) -> Result<()> {
        self.open.get(limits::NESTING as usize).map_or(Ok(()), |open| Err(too_deep(trace, open)))
    }

    /// Like [`Self::push`], with the count of the states that the whole rank has started.
    #[inline(always)]
    pub(super) fn push_counting(
        &mut self,
        trace: &Trace,
        event: &Event<'a>,
        started: Option<&mut u64>,
    ) -> Step<'a, T> {
        let announced = self.announced.take();
        match event.kind {
            EventKind::Enter(ref mark) => {
                let started = started.unwrap_or(&mut self.states_started);
                let number = NonZero::<u64>::MIN.saturating_add(*started);
                *started += 1;
                self.enter(trace, event, mark, number);
                Step::Enter
            }
            EventKind::Leave(ref mark) => self.leave(event.time, mark),
            EventKind::Message(half) => match (half.direction, announced) {
                (Direction::Send, Some(Request::Send(id)))
                | (Direction::Receive, Some(Request::Complete(id))) => Step::Half(half, Some(id)),
                _ => Step::Half(half, None),
            },
            EventKind::Expect(half) => match announced {
                Some(Request::Receive(id)) => Step::Expect(half, Some(id)),
                _ => Step::Expect(half, None),
            },
            EventKind::Collective(details) => {
                self.innermost_call().into_iter().for_each(|call| call.collective = Some(details));
                match announced {
                    Some(Request::Collective(id, _)) => Step::Collective(details, Some(id)),
                    _ => Step::Collective(details, None),
                }
            }
            EventKind::Polling(polling) => {
                self.open.last_mut().into_iter().for_each(|open| open.polling = Some(polling));
                Step::Other
            }
            EventKind::Request(request) => {
                self.announced = Some(request);
                Step::Other
            }
            _ => Step::Other,
        }
    }

    #[inline(always)]
    fn enter(&mut self, trace: &Trace, event: &Event<'a>, mark: &Mark<'a>, number: NonZero<u64>) {
        let (function, depth) = (trace.category(mark.category).function(), self.open.len());
        if depth >= SHALLOW {
            self.note_deep(kind(mark));
        }
        self.charge_top(event.time);
        if function.is_some() && self.outermost_call.is_none() {
            self.outermost_call = Some(depth);
        }
        self.open.push(Open {
            start: event.time,
            place: event.place,
            mark: *mark,
            function,
            collective: None,
            polling: None,
            number,
            data: T::default(),
            is_deep: depth >= SHALLOW,
            self_time: 0.0,
        });
    }

    /// Closes the latest open state that `mark` can end.
    #[inline(always)]
    fn leave(&mut self, end: Time, mark: &Mark<'a>) -> Step<'a, T> {
        let depth = match self.open.last() {
            Some(top) if kind(&top.mark) == kind(mark) => Some(self.open.len() - 1),
            _ => self.find(kind(mark)),
        };
        let Some(depth) = depth else { return Step::Unstarted(mark.category) };
        let (mut state, data) = self.close(depth, end);
        if !mark.cargo.is_empty() {
            state.cargo = mark.cargo;
        }
        Step::Leave(state, data)
    }

    #[cold]
    fn find(&self, wanted: Kind) -> Option<usize> {
        let candidates = match self.open.get(..SHALLOW) {
            Some(shallow) if !self.deep.contains_key(&wanted) => shallow,
            _ => &self.open,
        };
        candidates.iter().rposition(|open| kind(&open.mark) == wanted)
    }

    #[inline(always)]
    fn close(&mut self, depth: usize, end: Time) -> (State<'a>, T) {
        self.charge_top(end);
        let overlaps = depth + 1 < self.open.len();
        if overlaps {
            self.raise(depth);
        }
        let open = self.open.pop().expect("the state that is closed is open");
        if open.is_deep {
            self.forget_deep(kind(&open.mark));
        }
        let call = match self.outermost_call {
            Some(position) if position < depth => self.call().map(Open::as_call),
            Some(_) => {
                let is_call = |&position: &usize| self.open[position].function.is_some();
                self.outermost_call = (depth..self.open.len()).find(is_call);
                None
            }
            None => None,
        };
        let state = State {
            category: open.mark.category,
            place: open.place,
            start: open.start,
            end,
            cargo: open.mark.cargo,
            finished: true,
            depth: depth as u32,
            parent_start: depth.checked_sub(1).map(|parent| self.open[parent].start),
            overlaps,
            self_time: open.self_time,
            call,
            collective: open.collective,
            polling: open.polling,
            site: open.mark.site,
            number: open.number,
        };
        (state, open.data)
    }

    /// Moves a state to the top, past those that started later and outlast it.
    #[cold]
    fn raise(&mut self, depth: usize) {
        self.open[depth..].rotate_left(1);
    }

    #[cold]
    fn note_deep(&mut self, kind: Kind) {
        *self.deep.entry(kind).or_default() += 1;
    }

    #[cold]
    fn forget_deep(&mut self, kind: Kind) {
        if let Some(count @ 2..) = self.deep.remove(&kind) {
            self.deep.insert(kind, count - 1);
        }
    }

    #[inline]
    fn charge_top(&mut self, now: Time) {
        if let Some(top) = self.open.last_mut() {
            top.self_time += now - self.top_since;
        }
        self.top_since = now;
    }
}

#[cold]
fn too_deep<T>(trace: &Trace, &Open { place, .. }: &Open<'_, T>) -> Error {
    let limit = limits::NESTING;
    let message = format!("the states open at once on {place} pass the nesting limit of {limit}");
    let error = Error::new(ErrorKind::Limit, message);
    match trace.position(place.rank) {
        Some(position) => error.in_file(trace.ranks()[position].path()),
        None => error,
    }
}
