//! Starts paired with their ends, and sends with their receives.
//!
//! This is a view of [`calls`](crate::calls) for those who need each thing only once it is whole.
//! [`Trace::timeline`] is the usual way in. A [`Timeline`] does the same for events that have been
//! changed or filtered on the way.

mod item;

use std::collections::VecDeque;

pub use crate::calls::{Call, Channel, Matcher, State};
pub use item::{Endpoint, Instant, Item, LinkEnd, Message, Pause, Sample};

use crate::calls::{Fold, Lone, Open, Step};
use crate::mpi::Operation;
use crate::{Error, Event, EventKind, Mark, Place, Reading, Result, TimeOrder, Trace, Warnings};

/// Pairs events that are pushed to it. Its memory follows the open states and messages in flight.
#[derive(Clone, Debug)]
pub struct Timeline<'a> {
    trace: &'a Trace,
    /// By position in the trace's ranks.
    ranks: Vec<Fold<'a>>,
    /// Likewise, the pause that each is in.
    pauses: Vec<Option<Pause>>,
    in_flight: Matcher<Endpoint>,
    pairs_messages: bool,
    warnings: Warnings,
}

impl<'a> Timeline<'a> {
    /// A timeline for events of `trace`.
    pub fn new(trace: &'a Trace) -> Self {
        let ranks = trace.ranks().iter().map(|_| Fold::new(trace)).collect();
        Self {
            trace,
            ranks,
            pauses: vec![None; trace.ranks().len()],
            in_flight: Matcher::new(),
            pairs_messages: true,
            warnings: Warnings::default(),
        }
    }

    /// A timeline that pairs no messages. Each half comes at once as an [`Item::Unmatched`], with
    /// no warning.
    pub fn of_halves(trace: &'a Trace) -> Self {
        Self { pairs_messages: false, ..Self::new(trace) }
    }

    /// Takes the next event, and calls `emit` with whatever that completes.
    ///
    /// # Errors
    ///
    /// Those of `emit`, or if states nest deeper than [`limits::NESTING`](crate::limits::NESTING).
    #[inline(always)]
    pub fn push<E: From<Error>>(
        &mut self,
        event: &Event<'a>,
        mut emit: impl FnMut(&Item<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        let &Event { time, place, ref kind } = event;
        let Some(position) = self.trace.position(place.rank) else { return Ok(()) };
        // A pause that never ends has then been emitted up to its rank's last event.
        if let Some(pause) = self.pauses[position].as_mut().filter(|pause| time > pause.start) {
            emit(&Item::Pause(Pause { end: time, ..*pause }))?;
            pause.start = time;
        }
        match self.ranks[position].push(event) {
            (Step::Enter, stack) => Ok(stack.check_nesting(self.trace)?),
            (Step::Leave(state, ()), _) => emit(&Item::State(state)),
            (Step::Half(half, _), stack) => {
                let call = stack.call().map(Open::as_call);
                self.push_half(Endpoint { time, place, half, call }, emit)
            }
            (_, stack) => match *kind {
                EventKind::Link(link) => {
                    let state = stack.open().last().map(|open| open.number);
                    emit(&Item::Link(LinkEnd { link, place, time, state }))
                }
                EventKind::Pause | EventKind::Resume => {
                    let (place, depth) = (Place::world(place.rank, 0), stack.open().len() as u32);
                    let pause = Pause { place, depth, start: time, end: time };
                    self.pauses[position] = matches!(kind, EventKind::Pause).then_some(pause);
                    Ok(())
                }
                EventKind::Instant(Mark { category, cargo, site, .. }) => {
                    emit(&Item::Instant(Instant { time, place, category, cargo, site }))
                }
                EventKind::Counter(Reading { counter, value }) => {
                    emit(&Item::Sample(Sample { counter, place, time, value }))
                }
                _ => Ok(()),
            },
        }
    }

    /// Emits the states that never ended and the halves that found no partner, and returns warnings
    /// about those and about ends that had no start.
    ///
    /// # Errors
    ///
    /// Those of `emit`.
    pub fn finish<E>(
        self,
        mut emit: impl FnMut(&Item<'a>) -> Result<(), E>,
    ) -> Result<Warnings, E> {
        let Self { trace, ranks, in_flight, mut warnings, .. } = self;
        for fold in ranks {
            fold.finish(&mut warnings).try_for_each(|(state, ())| emit(&Item::State(state)))?;
        }
        let mut unmatched = in_flight.into_unmatched();
        unmatched.sort_by_key(|end| (end.time.sort_key(), end.place));
        for end in unmatched {
            emit(&lone(trace, end, &mut warnings))?;
        }
        Ok(warnings)
    }

    #[inline(always)]
    fn push_half<E>(
        &mut self,
        end: Endpoint,
        mut emit: impl FnMut(&Item<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        let has_peer = end.half.peer.is_some_and(|peer| self.trace.position(peer).is_some());
        if !has_peer || !self.pairs_messages {
            return emit(&match self.pairs_messages {
                true => lone(self.trace, end, &mut self.warnings),
                false => Item::Unmatched(end),
            });
        }
        let mut outcome = Ok(());
        self.in_flight.push(
            end.place,
            &end.half,
            end,
            #[inline(always)]
            |mut send, receive| {
                // MPE logs a persistent send after it has left, so the call's start stands in for a
                // time that is too late.
                if receive.time < send.time
                    && let Some(call) = send.call
                    && let Some(function) = self.trace.category(call.category).function()
                    && function.operation() == Operation::Start
                {
                    send.time = call.start;
                }
                if outcome.is_ok() {
                    outcome = emit(&Item::Message(Message { send, receive }));
                }
            },
        );
        outcome
    }
}

#[cold]
fn lone<'a>(trace: &Trace, end: Endpoint, warnings: &mut Warnings) -> Item<'a> {
    if let Some(lone) = Lone::of(trace, &end.half) {
        lone.warn(warnings, 1, (end.time, end.place, end.half.tag));
    }
    Item::Unmatched(end)
}

/// The items of a whole trace: see [`Trace::timeline`]. An error is the last thing it yields.
#[derive(Clone, Debug)]
pub struct Items<'a> {
    events: TimeOrder<'a>,
    timeline: Option<Timeline<'a>>,
    ready: VecDeque<Item<'a>>,
    warnings: Warnings,
}

impl<'a> Items<'a> {
    pub(crate) fn new(trace: &'a Trace) -> Self {
        Self {
            events: trace.events(),
            timeline: Some(Timeline::new(trace)),
            ready: VecDeque::new(),
            warnings: Warnings::default(),
        }
    }

    /// What could not be paired. It is filled in once the last item has been yielded.
    pub fn warnings(&self) -> &Warnings {
        &self.warnings
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Result<Item<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            let timeline = self.timeline.as_mut()?;
            let keep = |item: &Item<'a>| {
                self.ready.push_back(*item);
                Ok(())
            };
            let outcome = match self.events.next() {
                Some(event) => timeline.push(&event, keep),
                None => self.timeline.take()?.finish(keep).map(|warnings| self.warnings = warnings),
            };
            if let Err(error) = outcome {
                self.timeline = None;
                return Some(Err(error));
            }
        }
        self.ready.pop_front().map(Ok)
    }
}
