//! The count of one rank's log, in one pass.

use std::hash::BuildHasher;
use std::ops::ControlFlow;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use trace_format::mpi::{Form, Operation};
use trace_format::timeline::Channel;
use trace_format::{
    Category, Direction, Event, EventKind, Fact, Half, Rank, RankEvents, Request, Role, Trace,
};

use crate::replay::segments::{self, Calls, Checkpoint, Tracker};
use crate::replay::series::{Classifier, SeriesKey, blocking_collectives};

/// What a state means to the count.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Collective,
    /// `MPI_Start`, whose sends count from its start, so that no segment may end inside it.
    Start,
    /// A call whose send the tracer may not have logged.
    HidesSend,
    Other,
}

impl Kind {
    /// By category.
    pub fn of_each(trace: &Trace) -> Vec<Self> {
        let kind = |(category, is_collective): (&Category, bool)| match category
            .function()
            .map(|function| (function.operation(), function.form()))
        {
            _ if is_collective => Self::Collective,
            _ if category.role() == Role::Start => Self::Start,
            Some((Operation::BufferedSend, Form::Nonblocking))
                if !trace.knows(Fact::EveryMessage) =>
            {
                Self::HidesSend
            }
            _ => Self::Other,
        };
        trace.categories().iter().zip(blocking_collectives(trace)).map(kind).collect()
    }
}

/// What one rank has logged so far.
#[derive(Default)]
pub struct RankCount {
    classifier: Classifier,
    events: u64,
    /// The events before its first gap, or none if it has no gap.
    events_before_gap: u64,
    /// For each peer and direction, a sum over the halves' channels that the peer's must equal.
    pub checksums: HashMap<(u32, Direction), u64>,
    pub calls: Calls,
    last_call: Option<SeriesKey>,
    /// The calls that have yet to end, and inside which no segment may end.
    open_calls: u64,
    world_calls: u64,
    pub hides_sends: bool,
    pub pauses: bool,
}

impl RankCount {
    /// Also returns the checkpoints that [`segments::Segments::new`] takes.
    pub fn take<'a, T: Tracker>(
        trace: &'a Trace,
        rank: &Rank,
        kinds: &[Kind],
        tracker: &mut T,
        candidates: &[u64],
    ) -> (Self, Vec<Option<(Checkpoint<'a>, T)>>) {
        let events_before_gap = rank.events_before_gap().unwrap_or(0);
        let mut count = Self { events_before_gap, ..Self::default() };
        let (mut stream, mut checkpoints) = (trace.rank_events(rank.number()), Vec::new());
        loop {
            let next = candidates.get(checkpoints.len()).copied().unwrap_or(u64::MAX);
            checkpoints.push(count.checkpoint(trace, &stream).map(|mark| (mark, tracker.clone())));
            let outcome = stream.visit(
                #[inline(always)]
                |event| {
                    tracker.track(event);
                    count.count(trace, kinds, event);
                    let is_there = count.world_calls == next;
                    if is_there { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                },
            );
            if outcome.is_continue() {
                return (count, checkpoints);
            }
        }
    }

    fn checkpoint<'a>(&self, trace: &Trace, stream: &RankEvents<'a>) -> Option<Checkpoint<'a>> {
        let paired = self.checksums.iter().filter(|((peer, _), _)| trace.position(*peer).is_some());
        let signed = paired.map(|(&(_, direction), &sum)| match direction {
            Direction::Send => sum,
            Direction::Receive => sum.wrapping_neg(),
        });
        let is_small = self.calls.0.len() * trace.ranks().len() <= segments::MOST_COUNTS;
        (self.open_calls == 0 && is_small).then(|| Checkpoint {
            stream: stream.clone(),
            classifier: self.classifier.clone(),
            calls: self.calls.clone(),
            events: self.events,
            balance: signed.fold(0, u64::wrapping_add),
        })
    }

    #[inline(always)]
    fn count(&mut self, trace: &Trace, kinds: &[Kind], event: &Event<'_>) {
        self.events += 1;
        if let Some(key) = self.classifier.decide(event) {
            self.count_call(Some(key));
        }
        match &event.kind {
            EventKind::Message(half) => self.count_half(event, half),
            EventKind::Enter(mark) => match kinds[mark.category.index()] {
                Kind::Collective => {
                    self.open_calls += 1;
                    let key = self.classifier.start(trace, event.place, mark.category);
                    self.count_call(key);
                }
                Kind::Start => self.open_calls += 1,
                Kind::HidesSend => self.hides_sends = true,
                Kind::Other => {}
            },
            EventKind::Leave(mark) => {
                if matches!(kinds[mark.category.index()], Kind::Collective | Kind::Start) {
                    self.open_calls = self.open_calls.saturating_sub(1);
                    self.world_calls += u64::from(segments::leaves_world_call(trace, event));
                }
            }
            _ => self.count_rare(trace, *event),
        }
    }

    #[inline(never)]
    fn count_rare(&mut self, trace: &Trace, event: Event<'_>) {
        match event.kind {
            EventKind::Collective(_) => {
                if let Some(key) = self.last_call.take() {
                    self.calls.0.entry(key).or_default().is_described = true;
                }
            }
            EventKind::Request(Request::Collective(_, category)) => {
                let key = self.classifier.start(trace, event.place, category);
                self.count_call(key);
            }
            EventKind::Pause => self.pauses = true,
            EventKind::Other(other) => {
                other.comm_change().into_iter().for_each(|it| self.classifier.note(it))
            }
            _ => {}
        }
    }

    fn count_call(&mut self, key: Option<SeriesKey>) {
        self.last_call = key;
        if let Some(key) = key {
            let count = self.calls.0.entry(key).or_default();
            count.entered += 1;
            count.before_gap += u64::from(self.events <= self.events_before_gap);
        }
    }

    #[inline(always)]
    fn count_half(&mut self, event: &Event<'_>, half: &Half) {
        if let Some((peer, channel)) = half.peer.zip(Channel::of(event.place, half)) {
            let more = FixedState::default().hash_one(channel) | 1;
            // Unlike `entry`, this is inlined.
            match self.checksums.get_mut(&(peer, half.direction)) {
                Some(sum) => *sum = sum.wrapping_add(more),
                None => _ = self.checksums.insert((peer, half.direction), more),
            }
        }
    }
}
