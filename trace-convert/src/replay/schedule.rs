//! Deciding which rank runs next, and running it until it has to wait.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use trace_format::calls::Matcher;
use trace_format::{Direction, Event, Half, RankEvents, Trace};

use super::caller::{Caller, Step, Steps, blocking_collectives};
use super::instance::{InstanceId, Instances};
use super::inventory::{Inventory, Receives};
use super::observer::{Message, Observer, PING_TAG, half_of};
use super::series::{Series, Trust};
use super::stall::{self, Remedy, Status};
use crate::context::Task;
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};

/// The sends and collective calls by which a rank may run ahead, unless it is being waited for.
const LEAD: u32 = 256;

/// Shows `observer` the trace in causal order, and counts its events in `task`.
pub fn replay<'a, O: Observer<'a>>(
    (trace, inventory): (&'a Trace, &'a Inventory),
    observer: &mut O,
    task: &Task<'_>,
) -> Result<()> {
    let runner = |rank| Runner {
        status: Status::Ready,
        lead: 0,
        lead_limit: LEAD,
        receives: 0,
        caller: Caller::new(rank),
        leaving: None,
    };
    let mut streams = PerRank::new(trace, |rank| trace.rank_events(rank.rank(trace).number()));
    let mut replay = Replay {
        trace,
        is_collective: blocking_collectives(trace),
        runners: PerRank::new(trace, runner),
        ready: RankIndex::all(trace).collect(),
        in_flight: Matcher::new(),
        receives: Receives::new(inventory),
        steps: Vec::new(),
        instances: Instances::new(trace, inventory),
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
    replay.instances.open.still_open().into_iter().for_each(|id| replay.close(id));
    Ok(())
}

/// Where one rank stands.
struct Runner<Point> {
    status: Status,
    /// Its sends and collective calls that others have yet to complete, and how many there may be.
    lead: u32,
    lead_limit: u32,
    /// The number of its latest receive.
    receives: u32,
    caller: Caller<Point>,
    /// The instance that it has reached the end of, its place among the members, and that exit.
    leaving: Option<(InstanceId, usize, Point)>,
}

/// One end of a message, which waits for the other.
#[derive(Clone, Copy)]
struct Waiting<End> {
    end: End,
    rank: RankIndex,
    /// Of a receive: its number on its rank, how far its channel is believed, and whether its rank
    /// stopped there.
    number: u32,
    trust: Trust,
    waits: bool,
}

struct Replay<'a, 'o, O: Observer<'a>> {
    trace: &'a Trace,
    /// By category.
    is_collective: Vec<bool>,
    observer: &'o mut O,
    runners: PerRank<Runner<O::Point>>,
    ready: VecDeque<RankIndex>,
    in_flight: Matcher<Waiting<O::End>>,
    receives: Receives<'a>,
    /// Those of the latest event.
    steps: Steps<O::Point>,
    instances: Instances<'a, O::Point>,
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
        let mut events = 0;
        let outcome = stream.visit(
            #[inline(always)]
            |event| {
                events += 1;
                self.observer.event(rank, event);
                if self.runners[rank].caller.heeds(&self.is_collective, event) {
                    self.take_steps(rank, *event);
                }
                if let Some(half) = half_of(event) {
                    self.half(rank, event, &half);
                }
                let goes_on = self.runners[rank].status == Status::Ready;
                if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            },
        );
        if outcome.is_continue() {
            self.runners[rank].status = Status::Done;
        }
        events
    }

    #[inline(always)]
    fn half(&mut self, rank: RankIndex, event: &Event<'a>, half: &Half) {
        let Some(peer) = half.peer.and_then(|peer| RankIndex::of(self.trace, peer)) else { return };
        let runner = &mut self.runners[rank];
        let mut trust = Trust::Message;
        if half.direction == Direction::Send {
            runner.take_lead();
        } else {
            let Some(believed) = self.receives.next(event.place, half) else { return };
            trust = believed;
            runner.receives = runner.receives.wrapping_add(1);
        }

        let end = self.observer.end(rank, event, half);
        let waits = half.direction == Direction::Receive && self.observer.awaits(peer, &end);
        if waits {
            runner.status = Status::Receiving { from: peer, trust };
        }
        let waiting = Waiting { end, rank, number: runner.receives, trust, waits };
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
                    in_cycle: receive.waits && !is_awaited,
                    is_ping: half.tag == PING_TAG,
                });
            },
        );
    }

    /// Takes an event that may start, describe or end a collective operation.
    #[inline(never)]
    fn take_steps(&mut self, rank: RankIndex, event: Event<'a>) {
        let mut steps = std::mem::take(&mut self.steps);
        let point = &mut |event: &Event<'a>| self.observer.point(rank, event);
        self.runners[rank].caller.push((self.trace, &self.is_collective, event), point, &mut steps);
        for (call, step) in steps.drain(..) {
            let changed = match step {
                Step::Enter(key, place, entry) => Series::of(self.trace, key)
                    .filter(|series| self.observer.follows(series))
                    .and_then(|series| self.instances.enter(call, series, place, entry))
                    .inspect(|_| self.runners[rank].lead += 1),
                Step::Describe(details) => self.instances.describe(call, details),
                Step::Leave(exit) => {
                    let leaving = self.instances.end(call).map(|(id, member)| (id, member, exit));
                    self.runners[rank].leaving = leaving;
                    self.try_to_leave(rank);
                    None
                }
            };
            changed.into_iter().for_each(|id| self.wake_blocked(id));
        }
        self.steps = steps;
    }

    fn try_to_leave(&mut self, rank: RankIndex) {
        let runner = &mut self.runners[rank];
        let Some((id, member, mut exit)) = runner.leaving else { return };
        let Some(instance) = self.instances.open.get_mut(id) else { return };
        if instance.members[member].takes {
            if !instance.may_be_left() {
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
        let Some(instance) = self.instances.close(id) else { return };
        for member in &instance.members {
            self.ready.extend(self.runners[member.rank].yield_lead().then_some(member.rank));
        }
        self.observer.collective(&instance);
    }

    fn wake_blocked(&mut self, id: InstanceId) {
        if let Some(instance) = self.instances.open.get_mut(id).filter(|it| it.may_be_left()) {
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
        match stall::remedy(RankIndex::all(self.trace), status, &self.instances) {
            Remedy::Unpark(ranks) => {
                for &rank in &ranks {
                    self.runners[rank].lead_limit = self.runners[rank].lead + LEAD;
                    self.wake(rank);
                }
                return !ranks.is_empty();
            }
            Remedy::Release { rank, in_cycle } => match self.runners[rank].status {
                Status::Leaving(id) => {
                    if let Some(instance) = self.instances.open.get_mut(id) {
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
