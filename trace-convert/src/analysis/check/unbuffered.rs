//! Replaying a run under the strictest MPI that the standard allows: a send lasts until its receive
//! is posted, and a collective call until all members have made it. A correct program must survive that.
//!
//! Where a program had a choice, as with a wildcard or a test, it might then have chosen otherwise.
//! So no such call blocks, and a rank that is ahead for that reason is part of no deadlock.

use std::collections::VecDeque;

use foldhash::HashMap;
use trace_format::calls::{Channel, Fold, Numbering, Step};
use trace_format::mpi::{Flow, Form, Function, Operation};
use trace_format::{
    CommId, Direction, Event, EventKind, Half, Place, RankEvents, Request, RequestId, Trace,
};

use super::audit::Audit;
use super::{Faults, MisuseKind, call};
use crate::analysis::hang::messages::Envelope;
use crate::analysis::names::{CallSite, Names};
use crate::context::Task;
use crate::error::Result;

/// Something that another rank must have done before a call can return.
#[derive(Clone, Copy)]
enum Need {
    /// It has started the send, or posted the receive, that has this number on a channel.
    Half(Channel, Direction, u64),
    /// All members have started the collective operation of this number.
    Members(CommId, u64),
}

struct Rank<'t> {
    events: RankEvents<'t>,
    fold: Fold<'t>,
    /// The call that it is in or has just left, and what that needs.
    call: Option<CallSite>,
    needs: Vec<Need>,
    /// What it has gone on without, since it had a choice.
    debts: VecDeque<Need>,
    /// Whether it had a choice of the message that it receives next.
    has_choice: bool,
    requests: HashMap<RequestId, Need>,
    /// Its receives with a wildcard that are posted.
    wildcards: HashMap<RequestId, Envelope>,
    /// How many collective operations it has started on each communicator.
    collectives: HashMap<CommId, u64>,
    has_threads: bool,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Ready,
    Blocked,
    Done,
}

struct Replay<'t> {
    trace: &'t Trace,
    names: Names<'t>,
    ranks: Vec<Rank<'t>>,
    ready: Vec<usize>,
    numbering: Numbering,
    /// How many sends have started on each channel, and how many receives have been posted.
    started: HashMap<(Channel, Direction), u64>,
    /// How many members have yet to start each operation that some have.
    missing: HashMap<(CommId, u64), usize>,
    /// Whether `MPI_Start` may start a buffered send.
    has_buffered_starts: bool,
    faults: Faults,
}

/// Shows `audit` every event, and returns the deadlocks.
pub(super) fn replay<'t>(
    trace: &'t Trace,
    task: &Task<'_>,
    audit: &mut Audit<'t>,
) -> Result<Faults> {
    let (mut replay, mut meter) = (Replay::new(trace), task.meter());
    loop {
        while let Some(position) = replay.ready.pop() {
            meter.advance(replay.run(position, audit))?;
        }
        if !replay.break_stall() {
            return Ok(replay.faults);
        }
    }
}

impl<'t> Replay<'t> {
    fn new(trace: &'t Trace) -> Self {
        let rank = |rank: &trace_format::Rank| {
            let (call, needs, debts, has_choice, requests, wildcards, collectives) =
                Default::default();
            let (events, fold) = (trace.rank_events(rank.number()), Fold::new(trace));
            let (has_threads, state) = (rank.thread_count() > 1, State::Ready);
            Rank {
                events,
                fold,
                call,
                needs,
                debts,
                has_choice,
                requests,
                wildcards,
                collectives,
                has_threads,
                state,
            }
        };
        let prepares_buffered = |it: Function| {
            (it.operation(), it.form()) == (Operation::BufferedSend, Form::Persistent)
        };
        let (numbering, started, missing, faults) = Default::default();
        Self {
            trace,
            names: Names::new(trace),
            ranks: trace.ranks().iter().map(rank).collect(),
            ready: (0..trace.ranks().len()).rev().collect(),
            numbering,
            started,
            missing,
            has_buffered_starts: trace
                .categories()
                .iter()
                .filter_map(|it| it.function())
                .any(prepares_buffered),
            faults,
        }
    }

    /// Runs a rank until it blocks or ends, and returns how many events that took.
    fn run(&mut self, position: usize, audit: &mut Audit<'t>) -> u64 {
        let mut count = 0;
        while self.may_return(position) {
            loop {
                let rank = &mut self.ranks[position];
                let Some(event) = rank.events.next() else {
                    rank.state = State::Done;
                    return count;
                };
                let (step, stack) = rank.fold.push(&event);
                let within = stack.open().iter().rfind(|it| it.function.is_some());
                let function = within.and_then(|it| it.function);
                let within =
                    within.map(|it| CallSite { category: it.mark.category, site: it.mark.site });
                audit.push(position, &event, &step, within);
                count += 1;
                match function {
                    Some(function) => self.take(position, &event, step, function),
                    None if !rank.needs.is_empty() => break,
                    None => {}
                }
                self.ranks[position].call = within.or(self.ranks[position].call);
            }
        }
        self.ranks[position].state = State::Blocked;
        count
    }

    fn may_return(&mut self, position: usize) -> bool {
        while self.ranks[position].debts.front().is_some_and(|&debt| self.is_met(debt)) {
            self.ranks[position].debts.pop_front();
        }
        while self.ranks[position].needs.last().is_some_and(|&need| self.is_met(need)) {
            self.ranks[position].needs.pop();
        }
        self.ranks[position].needs.is_empty()
    }

    fn is_met(&self, need: Need) -> bool {
        match need {
            Need::Members(comm, number) => !self.missing.contains_key(&(comm, number)),
            Need::Half(channel, direction, number) => {
                let may_match = |receiver: usize| {
                    self.ranks[receiver].wildcards.values().any(|it| it.fits(&channel))
                };
                self.started.get(&(channel, direction)).is_some_and(|&count| count > number)
                    || direction == Direction::Receive
                        && self.trace.position(channel.to).is_some_and(may_match)
            }
        }
    }

    /// Takes an event in a call of `function`.
    #[inline]
    fn take(&mut self, position: usize, event: &Event<'_>, step: Step<'_>, function: Function) {
        let (place, rank) = (event.place, &mut self.ranks[position]);
        let has_choice = function.operation() == Operation::Test || function.takes_any_request();
        let is_ordered = |it: Function| it.form() != Form::Persistent && is_synchronizable(it);
        match (step, event.kind) {
            (Step::Enter, EventKind::Enter(_))
                if function.form() == Form::Blocking && is_ordered(function) =>
            {
                let need = self.join(position, place);
                self.ranks[position].needs.extend(need);
            }
            (_, EventKind::Request(Request::Collective(id, category)))
                if self.trace.category(category).function().is_some_and(is_ordered) =>
            {
                let need = self.join(position, place);
                self.ranks[position].requests.extend(Some(id).zip(need));
            }
            (_, EventKind::Request(Request::Complete(id))) => {
                let need = rank.requests.remove(&id);
                if has_choice { rank.debts.extend(need) } else { rank.needs.extend(need) }
            }
            (_, EventKind::Request(Request::Drop(id))) => {
                rank.requests.remove(&id);
                // A wildcard that is freed can still take any message.
                if function.operation() != Operation::Other {
                    rank.wildcards.remove(&id);
                }
            }
            (Step::Expect(half, request), _) => self.post(position, place, &half, request),
            (_, EventKind::Found(_)) => rank.has_choice = true,
            (Step::Half(half, request), _) if half.direction == Direction::Send => {
                let Some((channel, number)) = self.numbering.next(place, &half) else { return };
                self.start(channel, Direction::Send);
                let is_buffered = function.operation() == Operation::BufferedSend
                    || function.operation() == Operation::Start && self.has_buffered_starts;
                let (rank, need) =
                    (&mut self.ranks[position], Need::Half(channel, Direction::Receive, number));
                match request {
                    _ if is_buffered => {}
                    Some(id) => _ = rank.requests.insert(id, need),
                    None => rank.needs.push(need),
                }
            }
            (Step::Half(half, request), _) => {
                let was_wildcard = request.is_some_and(|id| rank.wildcards.remove(&id).is_some());
                let has_choice = std::mem::take(&mut rank.has_choice) || has_choice || was_wildcard;
                let Some((channel, number)) = self.numbering.next(place, &half) else { return };
                let need = Need::Half(channel, Direction::Send, number);
                if has_choice {
                    rank.debts.push_back(need)
                } else {
                    rank.needs.push(need)
                }
                if request.is_none() || was_wildcard {
                    self.start(channel, Direction::Receive);
                }
            }
            _ => {}
        }
    }

    fn post(&mut self, position: usize, place: Place, half: &Half, request: Option<RequestId>) {
        let Some(envelope) = Envelope::of(place, half) else { return };
        match (request, Channel::of(place, half).filter(|_| !envelope.has_wildcard())) {
            (None, channel) => self.ranks[position].has_choice |= channel.is_none(),
            (Some(_), Some(channel)) => self.start(channel, Direction::Receive),
            // A sender that this lets go on is found when the replay stalls.
            (Some(id), None) => _ = self.ranks[position].wildcards.insert(id, envelope),
        }
    }

    #[inline]
    fn start(&mut self, channel: Channel, direction: Direction) {
        *self.started.entry((channel, direction)).or_default() += 1;
        self.wake(if direction == Direction::Send { channel.to } else { channel.from });
    }

    /// Starts a communicator's next collective operation. On an intercommunicator, that is one of the
    /// rank's own side. There is no need if the rank is the last.
    fn join(&mut self, position: usize, place: Place) -> Option<Need> {
        let count = self.ranks[position].collectives.entry(place.comm).or_default();
        let (comm, number) = (place.comm, std::mem::replace(count, *count + 1));
        let members = || self.trace.communicator(comm).members().map(|it| it.1);
        let missing = self.missing.entry((comm, number)).or_insert_with(|| members().count());
        *missing = missing.saturating_sub(1);
        if *missing > 0 {
            return Some(Need::Members(comm, number));
        }
        self.missing.remove(&(comm, number));
        self.trace.communicator(comm).members().for_each(|(_, rank)| self.wake(rank));
        None
    }

    #[inline]
    fn wake(&mut self, rank: u32) {
        if let Some(position) =
            self.trace.position(rank).filter(|&it| self.ranks[it].state == State::Blocked)
        {
            self.ranks[position].state = State::Ready;
            self.ready.push(position);
        }
    }

    /// Goes on when no rank can, after noting any deadlock. Returns false if all ranks have ended.
    fn break_stall(&mut self) -> bool {
        let blocked = Vec::from_iter(
            (0..self.ranks.len()).filter(|&it| self.ranks[it].state == State::Blocked),
        );
        let mut freed = Vec::from_iter(blocked.iter().copied().filter(|&it| self.may_return(it)));
        if freed.is_empty() {
            self.note_cycle(&blocked);
            // The run itself went on because sends were buffered. A receive cannot have been.
            let is_receive = |need: &Need| matches!(need, Need::Half(_, Direction::Send, _));
            freed.extend(blocked.iter().filter(|&&it| {
                !self.ranks[it].needs.iter().any(|need| is_receive(need) && !self.is_met(*need))
            }));
            if freed.is_empty() {
                freed = blocked;
            }
            freed.iter().for_each(|&position| self.ranks[position].needs.clear());
        }
        freed.iter().for_each(|&position| self.wake(self.trace.ranks()[position].number()));
        !freed.is_empty()
    }

    /// Follows from each rank to one that it waits for, until that leads in a circle.
    fn note_cycle(&mut self, blocked: &[usize]) {
        let (mut visits, mut absentees) = (HashMap::default(), HashMap::default());
        for &start in blocked {
            let (mut path, mut next) = (Vec::new(), Some(start));
            while let Some(position) =
                next.filter(|&it| self.is_stuck(it) && !visits.contains_key(&it))
            {
                visits.insert(position, (start, path.len()));
                path.push(position);
                next = self.awaited(position, &mut absentees);
            }
            if let Some(&(_, first)) =
                next.and_then(|it| visits.get(&it)).filter(|it| it.0 == start && !path.is_empty())
            {
                let step = |&it: &usize| {
                    let at = self.ranks[it].call?;
                    Some((
                        self.trace.ranks()[it].number(),
                        self.names.call_site(at.category, at.site),
                    ))
                };
                let cycle = Vec::from_iter(path[first..].iter().filter_map(step));
                let (sites, ranks) = (cycle.iter().map(|it| it.1), cycle.iter().map(|it| it.0));
                self.faults.add(MisuseKind::PotentialDeadlock, sites, ranks, |misuse| {
                    misuse.calls =
                        cycle.iter().map(|&(rank, at)| call(self.trace, rank, at)).collect();
                });
            }
        }
    }

    fn is_stuck(&self, position: usize) -> bool {
        let rank = &self.ranks[position];
        rank.state == State::Blocked && rank.debts.is_empty() && !rank.has_threads
    }

    /// A rank that is stuck too, and without which this one cannot go on.
    fn awaited(
        &self,
        position: usize,
        absentees: &mut HashMap<(CommId, u64), Option<usize>>,
    ) -> Option<usize> {
        let stuck = |rank| self.trace.position(rank).filter(|&it| self.is_stuck(it));
        let unmet = self.ranks[position].needs.iter().filter(|&&need| !self.is_met(need));
        unmet.into_iter().find_map(|&need| match need {
            Need::Half(channel, Direction::Send, _) => stuck(channel.from),
            Need::Half(channel, Direction::Receive, _) => stuck(channel.to),
            Need::Members(comm, number) => *absentees.entry((comm, number)).or_insert_with(|| {
                let mut members =
                    self.trace.communicator(comm).members().filter_map(|it| stuck(it.1));
                members.find(|&it| {
                    self.ranks[it].collectives.get(&comm).is_none_or(|&count| count <= number)
                })
            }),
        })
    }
}

/// Whether MPI may make all members of a communicator wait for each other in this function.
fn is_synchronizable(function: Function) -> bool {
    match function.operation() {
        Operation::Collective(flow) => flow != Flow::Neighbors,
        operation => operation == Operation::CreateCommunicator,
    }
}
