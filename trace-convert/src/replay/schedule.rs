//! Deciding which rank runs next, and running it until it has to wait.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use foldhash::HashMap;
use trace_format::timeline::{Channel, Matcher};
use trace_format::{
    CategoryId, Direction, Event, EventKind, Half, Place, RankEvents, Request, Trace,
};

use super::collectives::{CollectiveMatcher, InstanceId};
use super::inventory::{Inventory, ShortChannel};
use super::observer::{Message, Observer};
use super::segments::Segment;
use super::series::{Classifier, Handle, SeriesKey, Trust, blocking_collectives};
use super::stall::{self, Remedy, Status};
use crate::context::Task;
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};

/// The sends and collective calls by which a rank may run ahead, unless it is being waited for.
const LEAD: u32 = 256;

/// Pings get a tag that no program may use, so that they never pair with its messages.
const PING_TAG: i32 = i32::MIN;

/// Shows `observer` a segment of the trace, or all of it, and counts its events in `task`.
pub fn replay<'a, O: Observer<'a>>(
    trace: &'a Trace,
    inventory: &'a Inventory,
    segment: Option<Segment<'a, '_>>,
    observer: &mut O,
    task: &Task<'_>,
) -> Result<()> {
    let start = |rank| segment.map(|segment| segment.start(rank));
    let runner = |rank| Runner {
        status: Status::Ready,
        events_left: segment.map_or(u64::MAX, |segment| segment.length(rank)),
        lead: 0,
        lead_limit: LEAD,
        receives: 0,
        classifier: start(rank).map(|start| start.classifier.clone()).unwrap_or_default(),
        undecided: Vec::new(),
        open_calls: Vec::new(),
        leaving: None,
    };
    let mut streams = PerRank::new(trace, |rank| match start(rank) {
        Some(start) => start.stream.clone(),
        None => trace.rank_events(rank.rank(trace).number()),
    });
    let mut replay = Replay {
        trace,
        is_collective: blocking_collectives(trace),
        runners: PerRank::new(trace, runner),
        ready: RankIndex::all(trace).collect(),
        in_flight: Matcher::new(),
        short_channels: inventory.short_channels.clone(),
        collectives: CollectiveMatcher::new(
            &inventory.series,
            |series| observer.follows(series),
            |rank, series| start(rank).map_or(0, |start| start.calls.entered(series.key)),
        ),
        observer,
    };

    let mut meter = task.meter();
    loop {
        while let Some(rank) = replay.ready.pop_front() {
            meter.advance(replay.run_rank(rank, &mut streams[rank]))?;
            if replay.observer.is_done() {
                return Ok(());
            }
        }
        if !replay.resolve_stall() {
            break;
        }
    }
    let mut unfinished: Vec<_> = replay.collectives.open.keys().copied().collect();
    unfinished.sort_unstable();
    unfinished.into_iter().for_each(|id| replay.close(id));
    Ok(())
}

/// Where one rank stands.
struct Runner<Point> {
    status: Status,
    /// The most events that it has left in the segment.
    events_left: u64,
    /// Its sends and collective calls that others have yet to complete, and how many there may be.
    lead: u32,
    lead_limit: u32,
    /// The number of its latest receive.
    receives: u32,
    classifier: Classifier,
    /// The entries into calls whose series the classifier has yet to decide.
    undecided: Vec<(Place, Handle, Point)>,
    open_calls: Vec<OpenCall>,
    /// The call that it has reached the end of, and that exit.
    leaving: Option<(OpenCall, Point)>,
}

/// A collective operation that a rank has entered and not left.
#[derive(Clone, Copy)]
struct OpenCall {
    thread: u32,
    handle: Handle,
    id: InstanceId,
    member: usize,
}

/// One end of a message, which waits for the other.
#[derive(Clone, Copy)]
struct Waiting<End> {
    end: End,
    rank: RankIndex,
    /// Of a receive: its number on its rank, and how far its channel is believed.
    number: u32,
    trust: Trust,
}

struct Replay<'a, 'o, O: Observer<'a>> {
    trace: &'a Trace,
    /// By category.
    is_collective: Vec<bool>,
    observer: &'o mut O,
    runners: PerRank<Runner<O::Point>>,
    ready: VecDeque<RankIndex>,
    in_flight: Matcher<Waiting<O::End>>,
    /// With the sends that have yet to be received.
    short_channels: HashMap<Channel, ShortChannel>,
    collectives: CollectiveMatcher<'a, O::Point>,
}

impl<'a, O: Observer<'a>> Replay<'a, '_, O> {
    /// Runs a rank until it must stop, and returns how many events that took.
    fn run_rank(&mut self, rank: RankIndex, stream: &mut RankEvents<'a>) -> u64 {
        if self.runners[rank].leaving.is_some() {
            self.try_to_leave(rank);
        }
        if self.runners[rank].status != Status::Ready {
            return 0;
        }
        let (mut events, most) = (0, self.runners[rank].events_left);
        if most > 0 {
            let _ = stream.visit(
                #[inline(always)]
                |event| {
                    events += 1;
                    self.step(rank, event);
                    let goes_on = self.runners[rank].status == Status::Ready && events < most;
                    if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
                },
            );
        }
        let runner = &mut self.runners[rank];
        runner.events_left -= events;
        if runner.status == Status::Ready {
            runner.status = Status::Done;
        }
        events
    }

    #[inline(always)]
    fn step(&mut self, rank: RankIndex, event: &Event<'a>) {
        self.observer.event(rank, event);
        if !self.runners[rank].undecided.is_empty() {
            self.decide(rank, *event);
        }
        match &event.kind {
            EventKind::Message(half) if O::SEES_MESSAGES => self.half(rank, event, half),
            EventKind::Enter(mark) if self.is_collective[mark.category.index()] => {
                self.start(rank, *event, mark.category, Handle::of_state(mark));
            }
            EventKind::Leave(mark) if self.is_collective[mark.category.index()] => {
                self.finish(rank, *event, Handle::of_state(mark));
            }
            EventKind::Message(_) | EventKind::Enter(_) | EventKind::Leave(_) => {}
            _ => self.rare(rank, *event),
        }
    }

    #[inline(never)]
    fn rare(&mut self, rank: RankIndex, event: Event<'a>) {
        match event.kind {
            EventKind::Collective(details) => {
                let mut calls = self.runners[rank].open_calls.iter();
                // The details follow the start of their call, so one that has some is another call.
                if let Some(&OpenCall { id, member, .. }) =
                    calls.rfind(|call| call.thread == event.place.thread)
                    && self
                        .collectives
                        .open
                        .get(&id)
                        .is_some_and(|it| it.members[member].details.is_none())
                {
                    self.collectives.describe(self.trace, id, member, details);
                    self.wake_blocked(id);
                }
            }
            EventKind::Request(Request::Collective(id, category)) => {
                self.start(rank, event, category, Handle::Request(id));
            }
            EventKind::Request(request) => {
                if let Some(handle) = Handle::ended_by(request) {
                    self.finish(rank, event, handle);
                }
            }
            EventKind::Ping(mut half) if O::SEES_MESSAGES => {
                half.tag = PING_TAG;
                self.half(rank, &event, &half);
            }
            EventKind::Other(other) => {
                other
                    .comm_change()
                    .into_iter()
                    .for_each(|it| self.runners[rank].classifier.note(it));
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn half(&mut self, rank: RankIndex, event: &Event<'a>, half: &Half) {
        let Some(peer) = half.peer.and_then(|peer| RankIndex::of(self.trace, peer)) else { return };
        let runner = &mut self.runners[rank];
        let mut trust = Trust::Message;
        if half.direction == Direction::Send {
            runner.take_lead();
        } else {
            if !self.short_channels.is_empty()
                && let Some(short) = Channel::of(event.place, half)
                    .and_then(|channel| self.short_channels.get_mut(&channel))
            {
                let Some(left) = short.sends.checked_sub(1) else { return };
                if short.sound == 0 {
                    trust = Trust::Suspect;
                }
                (short.sends, short.sound) = (left, short.sound.saturating_sub(1));
            }
            runner.receives = runner.receives.wrapping_add(1);
            runner.status = Status::Receiving { from: peer, trust };
        }

        let end = self.observer.end(rank, event, half);
        let waiting = Waiting { end, rank, number: runner.receives, trust };
        let Self { runners, ready, observer, .. } = self;
        self.in_flight.push(
            event.place,
            half,
            waiting,
            #[inline(always)]
            |send, receive| {
                let runner = &mut runners[receive.rank];
                let is_awaited = matches!(runner.status, Status::Receiving { .. })
                    && runner.receives == receive.number;
                if is_awaited {
                    runner.status = Status::Ready;
                    if receive.rank != rank {
                        ready.push_back(receive.rank);
                    }
                }
                if runners[send.rank].yield_lead() && send.rank != rank {
                    ready.push_back(send.rank);
                }
                observer.message(Message {
                    send: send.end,
                    receive: receive.end,
                    trust: receive.trust,
                    in_cycle: !is_awaited,
                    is_ping: half.tag == PING_TAG,
                });
            },
        );
    }

    /// Takes the start of a collective operation.
    #[inline(never)]
    fn start(&mut self, rank: RankIndex, event: Event<'a>, category: CategoryId, handle: Handle) {
        let (runner, entry) = (&mut self.runners[rank], self.observer.point(rank, &event));
        match runner.classifier.start(self.trace, event.place, category) {
            Some(key) => self.enter(rank, key, (event.place, handle, entry)),
            None => runner.undecided.push((event.place, handle, entry)),
        }
    }

    #[cold]
    fn decide(&mut self, rank: RankIndex, event: Event<'a>) {
        let runner = &mut self.runners[rank];
        let found = runner.undecided.iter().position(|call| call.0.thread == event.place.thread);
        if let Some((found, key)) = found.zip(runner.classifier.decide(&event)) {
            let call = runner.undecided.swap_remove(found);
            self.enter(rank, key, call);
        }
    }

    fn enter(&mut self, rank: RankIndex, key: SeriesKey, call: (Place, Handle, O::Point)) {
        let (place, handle, entry) = call;
        let Some((id, member)) = self.collectives.enter(key, rank, place, entry) else { return };
        let runner = &mut self.runners[rank];
        runner.open_calls.push(OpenCall { thread: place.thread, handle, id, member });
        runner.lead += 1;
        self.wake_blocked(id);
    }

    /// Takes what may be the end of a collective operation. Any thread may complete a request.
    #[inline(never)]
    fn finish(&mut self, rank: RankIndex, event: Event<'a>, handle: Handle) {
        let runner = &mut self.runners[rank];
        let is_ended = |call: &OpenCall| {
            call.handle == handle
                && (call.thread == event.place.thread || matches!(handle, Handle::Request(_)))
        };
        if let Some(found) = runner.open_calls.iter().rposition(is_ended) {
            runner.leaving =
                Some((runner.open_calls.remove(found), self.observer.point(rank, &event)));
            self.try_to_leave(rank);
        }
    }

    fn try_to_leave(&mut self, rank: RankIndex) {
        let runner = &mut self.runners[rank];
        let Some((OpenCall { id, member, .. }, mut exit)) = runner.leaving else { return };
        let Some(instance) = self.collectives.open.get_mut(&id) else { return };
        if instance.members[member].takes {
            if !instance.may_be_left(self.collectives.series[id.0].role) {
                runner.status = Status::Leaving(id);
                return instance.blocked.push(rank);
            }
            if !instance.is_abandoned {
                self.observer.release(&mut exit, instance);
            }
        }
        runner.leaving = None;
        if instance.leave(member, exit) {
            self.close(id);
        } else if runner.lead >= runner.lead_limit {
            runner.status = Status::Parked;
        }
    }

    fn close(&mut self, id: InstanceId) {
        let Some(instance) = self.collectives.open.remove(&id) else { return };
        for member in &instance.members {
            self.ready.extend(self.runners[member.rank].yield_lead().then_some(member.rank));
        }
        self.observer.collective(&instance);
    }

    fn wake_blocked(&mut self, id: InstanceId) {
        let role = self.collectives.series[id.0].role;
        if let Some(instance) = self.collectives.open.get_mut(&id).filter(|it| it.may_be_left(role))
        {
            std::mem::take(&mut instance.blocked).into_iter().for_each(|rank| self.wake(rank));
        }
    }

    fn wake(&mut self, rank: RankIndex) {
        self.runners[rank].status = Status::Ready;
        self.ready.push_back(rank);
    }

    /// Lets some rank run again when none can. Returns false if all are done.
    fn resolve_stall(&mut self) -> bool {
        let status = |rank| self.runners[rank].status;
        match stall::remedy(RankIndex::all(self.trace), status, &self.collectives) {
            Remedy::Unpark(ranks) => {
                for &rank in &ranks {
                    self.runners[rank].lead_limit = self.runners[rank].lead + LEAD;
                    self.wake(rank);
                }
                return !ranks.is_empty();
            }
            Remedy::Release { rank, in_cycle } => match self.runners[rank].status {
                Status::Leaving(id) => {
                    if let Some(instance) = self.collectives.open.get_mut(&id) {
                        (instance.is_abandoned, instance.in_cycle) = (true, in_cycle);
                    }
                    self.wake_blocked(id);
                }
                _ => self.wake(rank),
            },
        }
        true
    }
}

impl<Point> Runner<Point> {
    #[inline]
    fn take_lead(&mut self) {
        self.lead += 1;
        if self.lead >= self.lead_limit {
            self.status = Status::Parked;
        }
    }

    /// Returns whether that lets the rank run again.
    #[inline]
    fn yield_lead(&mut self) -> bool {
        self.lead -= 1;
        let resumes = self.status == Status::Parked && self.lead + LEAD / 2 <= self.lead_limit;
        if resumes {
            (self.status, self.lead_limit) = (Status::Ready, self.lead + LEAD);
        }
        resumes
    }
}
