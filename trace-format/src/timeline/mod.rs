//! Starts paired with their ends, and sends with their receives.
//!
//! [`Trace::timeline`] is the usual way in. A [`Timeline`] does the same for events that have been
//! changed or filtered on the way.

mod channel;
mod item;
mod matcher;
mod stack;

use std::collections::VecDeque;
use std::num::NonZero;

pub use channel::Channel;
pub use item::{Call, Endpoint, Instant, Item, Message, Sample, State};
pub use matcher::Matcher;

use crate::sorting::sort_by_key;
use crate::{
    Direction, Error, Event, EventKind, Half, Reading, Result, Role, Time, TimeOrder, Trace,
    Warnings,
};
use stack::Stack;

/// Pairs events that are pushed to it. Its memory follows the open states and messages in flight.
#[derive(Clone, Debug)]
pub struct Timeline<'a> {
    trace: &'a Trace,
    /// By position in the trace's ranks.
    ranks: Vec<RankState<'a>>,
    in_flight: Matcher<Endpoint>,
    pairs_messages: bool,
    warnings: Warnings,
}

#[derive(Clone, Debug, Default)]
struct RankState<'a> {
    latest: Time,
    states_started: u64,
    first_thread: Stack<'a>,
    other_threads: std::collections::BTreeMap<u32, Stack<'a>>,
}

impl<'a> Timeline<'a> {
    /// A timeline for events of `trace`.
    pub fn new(trace: &'a Trace) -> Self {
        let ranks = trace.ranks().iter().map(|_| RankState::default()).collect();
        Self {
            trace,
            ranks,
            in_flight: Matcher::new(),
            pairs_messages: true,
            warnings: Warnings::default(),
        }
    }

    /// A timeline that pairs no messages. Each half comes at once as an [`Item::Unmatched`], with
    /// no warning.
    #[doc(hidden)]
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
        let rank = &mut self.ranks[position];
        rank.latest = time;
        let stack = match place.thread {
            0 => &mut rank.first_thread,
            thread => rank.other_threads.entry(thread).or_default(),
        };
        match kind {
            EventKind::Enter(mark) => {
                let number = NonZero::<u64>::MIN.saturating_add(rank.states_started);
                rank.states_started += 1;
                let role = self.trace.category(mark.category).role();
                let entered = stack.enter(time, place, mark, role, number);
                entered.map_err(|error| error.in_file(self.trace.ranks()[position].path()).into())
            }
            EventKind::Leave(mark) => match stack.leave(time, mark) {
                Some(state) => emit(&Item::State(state)),
                None => {
                    self.warnings.warn(
                        "unstarted_states",
                        "ends of states that never started, left out",
                        || {
                            format!(
                                "{:?} on {place} at {time:.6} s",
                                self.trace.category(mark.category).name()
                            )
                        },
                    );
                    Ok(())
                }
            },
            EventKind::Instant(mark) => emit(&Item::Instant(Instant {
                time,
                place,
                category: mark.category,
                cargo: mark.cargo,
                site: mark.site,
            })),
            EventKind::Message(half) => {
                let call = stack.call();
                self.push_half(Endpoint { time, place, half: *half, call }, emit)
            }
            EventKind::Collective(details) => {
                stack.describe_collective(*details);
                Ok(())
            }
            &EventKind::Counter(Reading { counter, value }) => {
                emit(&Item::Sample(Sample { counter, place, time, value }))
            }
            EventKind::Polling(polling) => {
                stack.describe_polling(*polling);
                Ok(())
            }
            _ => Ok(()),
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
        for rank in ranks {
            for mut stack in [rank.first_thread].into_iter().chain(rank.other_threads.into_values())
            {
                let states: Vec<_> = std::iter::from_fn(|| stack.abandon(rank.latest)).collect();
                // They end innermost first, so the one that started first comes last.
                if let Some(state) = states.last() {
                    warnings.warn_many(
                        "unfinished_states",
                        "states that never end, shown up to their rank's last record",
                        states.len() as u64,
                        || {
                            format!(
                                "{:?} on {} from {:.6} s",
                                trace.category(state.category).name(),
                                state.place,
                                state.start
                            )
                        },
                    );
                }
                states.into_iter().try_for_each(|state| emit(&Item::State(state)))?;
            }
        }
        let mut unmatched = in_flight.into_unmatched();
        sort_by_key(&mut unmatched, |end| (end.time.sort_key(), end.place));
        for end in unmatched {
            emit(&lone(end, true, &mut warnings))?;
        }
        Ok(warnings)
    }

    /// A half whose peer the trace has, and whose caller has taken that peer out, needs no warning.
    #[cold]
    fn without_peer(&mut self, end: Endpoint) -> Item<'a> {
        let Half { peer, peer_comm, peer_comm_rank, tag, .. } = end.half;
        let members = self.trace.communicators().get(peer_comm.index());
        let logged = peer_comm_rank.try_into().ok().and_then(|rank| members?.world_rank(rank));
        match peer.is_none() && logged.is_some_and(|rank| self.trace.position(rank).is_some()) {
            true if tag >= 0 => Item::Unmatched(end),
            _ => lone(end, false, &mut self.warnings),
        }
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
                true => self.without_peer(end),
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
                    && let Some(call) = send
                        .call
                        .filter(|call| self.trace.category(call.category).role() == Role::Start)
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

fn lone<'a>(end: Endpoint, has_peer: bool, warnings: &mut Warnings) -> Item<'a> {
    let Half { direction, tag, peer_comm_rank, .. } = end.half;
    let (code, what) = match direction {
        Direction::Receive if peer_comm_rank < 0 || tag < 0 => (
            "wildcard_receives",
            "wildcard receives whose sender was not logged, which get no arrow",
        ),
        _ if !has_peer && peer_comm_rank >= 0 => (
            "messages_of_absent_ranks",
            "messages to or from ranks that are missing, which get no arrow",
        ),
        Direction::Send => ("unmatched_sends", "sends without a receive, which get no arrow"),
        Direction::Receive => ("unmatched_receives", "receives without a send, which get no arrow"),
    };
    warnings.warn(code, what, || format!("{} at {:.6} s, tag {tag}", end.place, end.time));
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
