//! Finding the calls of one rank whose sends or receives MPE left out or misplaced.

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;

use foldhash::HashMap;

use super::amendment::{Amendment, Change};
use crate::mpi::{Form, Operation};
use crate::{
    Category, CategoryId, CommId, Direction, Event, EventKind, Half, Pairing, Place, Time, Trace,
};

/// MPE logs no receive for a wait or a test that is given more requests than this.
const MOST_REQUESTS: u64 = 1024;

/// The pairing of a receive that gets no arrow. No send of a CLOG2 trace has it.
pub const UNPAIRED: Pairing = Pairing::NONE;

/// What a state means for the order of messages.
#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    Ibsend,
    Isend,
    Irecv,
    Start,
    /// A wait or a test, and whether it takes an array of requests.
    Completion(bool),
    Mprobe,
    Improbe,
    Mrecv,
    Imrecv,
    /// The state that MPE puts around the receive of an `MPI_Imrecv`.
    ImrecvWaited,
}

impl Call {
    pub fn of(category: &Category) -> Option<Self> {
        let Some(function) = category.function() else {
            return (category.name() == "MPE_Imrecv_waited").then_some(Self::ImrecvWaited);
        };
        Some(match (function.operation(), function.form()) {
            (Operation::BufferedSend, Form::Nonblocking) => Self::Ibsend,
            (Operation::Send, Form::Nonblocking) => Self::Isend,
            (Operation::Receive, Form::Nonblocking) => Self::Irecv,
            (Operation::Start, _) => Self::Start,
            (Operation::Wait | Operation::Test, _) => {
                Self::Completion(function.takes_all_requests() || function.takes_any_request())
            }
            (Operation::MatchedProbe, Form::Blocking) => Self::Mprobe,
            (Operation::MatchedProbe, _) => Self::Improbe,
            (Operation::MatchedReceive, Form::Blocking) => Self::Mrecv,
            (Operation::MatchedReceive, _) => Self::Imrecv,
            _ => return None,
        })
    }
}

/// The numbers of the events between which a half took its turn on its channel. For a non-blocking
/// receive that is when it was posted, and the log does not say which `MPI_Irecv` that was.
#[derive(Clone, Copy, Debug, Default)]
pub struct Turn {
    pub first: u64,
    pub last: u64,
}

impl Turn {
    fn at(event: u64) -> Self {
        Self { first: event, last: event }
    }
}

/// Halves that have no record. Their communicator is known, and their peers and tags are not.
#[derive(Clone, Copy, Debug)]
pub struct Unlogged {
    pub direction: Direction,
    pub comm: CommId,
    /// There are fewer if some had `MPI_PROC_NULL` as their peer, or were cancelled.
    pub count: u64,
    pub turn: Turn,
    /// The call that should have logged them, and when it ended.
    pub call: (CategoryId, Time),
}

/// What the calls of a rank show.
#[derive(Default)]
pub struct Findings {
    pub unlogged: Vec<Unlogged>,
    /// Those that put misplaced receives on their communicators.
    pub amendments: Vec<Amendment>,
}

/// Goes through one rank, and shows `visit` each half with its event's number and its turn.
pub fn scan(
    trace: &Trace,
    calls: &[Option<Call>],
    rank: u32,
    visit: &mut dyn FnMut(&Event<'_>, &Half, u64, Turn),
) -> Findings {
    let (mut scan, mut number) = (Scan::default(), 0);
    let _ = trace.rank_events(rank).visit(|event| {
        match &event.kind {
            EventKind::Enter(mark) => {
                if let Some(call) = calls[mark.category.index()] {
                    scan.enter(call, event.place, number);
                }
            }
            EventKind::Leave(mark) => {
                if let Some(call) = calls[mark.category.index()] {
                    scan.leave(call, event.place, (mark.category, event.time), number);
                }
            }
            EventKind::Message(half) => {
                visit(event, half, number, scan.half(trace, event, half, number));
            }
            _ => {}
        }
        number += 1;
        ControlFlow::<()>::Continue(())
    });
    scan.give_up_open();
    scan.findings
}

#[derive(Default)]
struct Scan {
    findings: Findings,
    /// By thread, the call that it is in and whether that has logged a half.
    inside: HashMap<u32, (Call, bool)>,
    posted: BTreeMap<CommId, Posted>,
    /// The first call that was given too many requests.
    overrun: Option<(CategoryId, Time)>,
    /// The receives that may belong to open calls on any of several communicators.
    misplaced: u64,
    /// The communicators with an `MPI_Irecv` since the last wait or test, and the requests since.
    fresh_comms: Vec<CommId>,
    fresh_requests: u64,
    last_start: u64,
    /// Where `MPI_Mprobe` has taken messages that nothing has begun to receive.
    taken: VecDeque<(Place, u64)>,
    /// The last `MPI_Improbe`, which took a message if a matched receive follows.
    tried: Option<(Place, u64)>,
    /// The probes of the calls to `MPI_Imrecv` that are not complete.
    arriving: VecDeque<(Place, u64)>,
    /// Whether those have been on several communicators at once, so that none can be told.
    is_mixed: bool,
}

/// The calls to `MPI_Irecv` on one communicator.
#[derive(Default)]
struct Posted {
    /// The rank's number there.
    comm_rank: u32,
    /// Those without a receive so far.
    open: u64,
    turn: Turn,
    /// Those since the last wait or test, and the first of them.
    fresh: u64,
    first_fresh: u64,
    /// The position in the findings of the last ones that were given up as unlogged.
    given_up: Option<usize>,
}

impl Scan {
    fn enter(&mut self, call: Call, place: Place, number: u64) {
        self.inside.insert(place.thread, (call, false));
        self.fresh_requests += u64::from(matches!(call, Call::Ibsend | Call::Isend | Call::Irecv));
        match call {
            Call::Irecv => {
                let posted = self.posted.entry(place.comm).or_default();
                if posted.open == 0 {
                    posted.turn.first = number;
                }
                if posted.fresh == 0 {
                    posted.first_fresh = number;
                    self.fresh_comms.push(place.comm);
                }
                (posted.open, posted.fresh) = (posted.open + 1, posted.fresh + 1);
                (posted.turn.last, posted.comm_rank) = (number, place.comm_rank);
            }
            Call::Start => self.last_start = number,
            Call::Mprobe => self.taken.push_back((place, number)),
            Call::Improbe => self.tried = Some((place, number)),
            _ => {}
        }
    }

    fn leave(&mut self, call: Call, place: Place, ended: (CategoryId, Time), number: u64) {
        if call == Call::ImrecvWaited {
            return self.leave_imrecv_waited(place, ended);
        }
        let is_silent = self.inside.remove(&place.thread) == Some((call, false));
        match call {
            Call::Ibsend if is_silent => self.note(Direction::Send, (place, number), ended),
            Call::Mrecv | Call::Imrecv => {
                match self.taken.pop_front().or_else(|| self.tried.take()) {
                    Some(probe) if call == Call::Imrecv => self.arriving.push_back(probe),
                    Some(probe) if is_silent => self.note(Direction::Receive, probe, ended),
                    _ => {}
                }
            }
            Call::Completion(has_array) => self.leave_completion(has_array && is_silent, ended),
            _ => {}
        }
    }

    fn note(&mut self, direction: Direction, (place, at): (Place, u64), call: (CategoryId, Time)) {
        let unlogged = Unlogged { direction, comm: place.comm, count: 1, turn: Turn::at(at), call };
        self.findings.unlogged.push(unlogged);
    }

    fn leave_imrecv_waited(&mut self, place: Place, ended: (CategoryId, Time)) {
        self.inside.insert(place.thread, (Call::Completion(false), true));
        if let Some(probe) = self.arriving.pop_front().filter(|_| self.is_mixed) {
            self.note(Direction::Receive, probe, ended);
        }
        self.is_mixed &= !(self.arriving.is_empty() && self.taken.is_empty());
    }

    fn leave_completion(&mut self, is_silent: bool, call: (CategoryId, Time)) {
        let is_overrun = std::mem::take(&mut self.fresh_requests) > MOST_REQUESTS && is_silent;
        self.overrun = self.overrun.or(is_overrun.then_some(call));
        for comm in self.fresh_comms.drain(..) {
            let posted = self.posted.entry(comm).or_default();
            let count = std::mem::take(&mut posted.fresh).min(posted.open);
            if is_overrun {
                let turn = Turn { first: posted.first_fresh, last: posted.turn.last };
                let unlogged = &mut self.findings.unlogged;
                (posted.open, posted.given_up) = (posted.open - count, Some(unlogged.len()));
                unlogged.push(Unlogged { direction: Direction::Receive, comm, count, turn, call });
            }
        }
    }

    fn half(&mut self, trace: &Trace, event: &Event<'_>, half: &Half, number: u64) -> Turn {
        let call = self.inside.get_mut(&event.place.thread).map(|(call, has_half)| {
            *has_half = true;
            *call
        });
        match (half.direction, call) {
            (Direction::Receive, Some(Call::Completion(_))) => {
                self.complete(trace, event.place.comm, half, number)
            }
            (Direction::Receive, Some(Call::ImrecvWaited)) => self.arrive(trace, half, number),
            _ => Turn::at(number),
        }
    }

    /// Takes the receive of an `MPI_Irecv`, or failing that of a persistent request.
    fn complete(&mut self, trace: &Trace, comm: CommId, half: &Half, number: u64) -> Turn {
        if self.overrun.is_some()
            && let Some(turn) = self.complete_elsewhere(trace, comm, half, number)
        {
            return turn;
        }
        let posted = self.posted.entry(comm).or_default();
        if posted.open > 0 {
            posted.open -= 1;
            return posted.turn;
        }
        // The call that seemed to be overrun was waiting for other requests.
        match posted.given_up.map(|position| &mut self.findings.unlogged[position]) {
            Some(unlogged) if unlogged.count > 0 => {
                unlogged.count -= 1;
                unlogged.turn
            }
            _ => Turn::at(self.last_start),
        }
    }

    /// MPE never forgets the requests of a call that was overrun. From then on it logs a request
    /// as the earlier one that had its handle, so this receive may be that of any open `MPI_Irecv`.
    fn complete_elsewhere(
        &mut self,
        trace: &Trace,
        logged: CommId,
        half: &Half,
        number: u64,
    ) -> Option<Turn> {
        let mut open: Vec<_> = self.posted.iter_mut().filter(|(_, it)| it.open > 0).collect();
        let (change, turn) = match &mut open[..] {
            [] => return None,
            [(comm, _)] if **comm == logged => return None,
            [(comm, posted)] => {
                posted.open -= 1;
                (move_to(trace, **comm, posted.comm_rank, half), posted.turn)
            }
            // They all stay open until each has had a receive, and then count as unlogged.
            _ => {
                self.misplaced += 1;
                if self.misplaced >= open.iter().map(|(_, posted)| posted.open).sum() {
                    self.give_up_open();
                }
                (Change::Pair(UNPAIRED), Turn::at(number))
            }
        };
        self.findings.amendments.push(Amendment { event: number, change });
        Some(turn)
    }

    /// After an overrun, counts every open `MPI_Irecv` as unlogged. MPE may also have taken one for
    /// an earlier send, and logged nothing.
    fn give_up_open(&mut self) {
        let Some(call) = self.overrun else { return };
        for (&comm, posted) in self.posted.iter_mut().filter(|(_, posted)| posted.open > 0) {
            let (count, turn) = (std::mem::take(&mut posted.open), posted.turn);
            let direction = Direction::Receive;
            self.findings.unlogged.push(Unlogged { direction, comm, count, turn, call });
        }
        self.misplaced = 0;
    }

    /// Takes the receive of an `MPI_Imrecv`, which MPE logs on the world.
    fn arrive(&mut self, trace: &Trace, half: &Half, number: u64) -> Turn {
        let (Some(&(probe, first)), Some(&(_, last))) =
            (self.arriving.front(), self.arriving.back())
        else {
            return Turn::at(number);
        };
        self.is_mixed = self.is_mixed
            || self.arriving.iter().chain(&self.taken).any(|other| other.0.comm != probe.comm);
        let change = if self.is_mixed {
            Some(Change::Pair(UNPAIRED))
        } else {
            (probe.comm != half.peer_comm)
                .then(|| move_to(trace, probe.comm, probe.comm_rank, half))
        };
        self.findings.amendments.extend(change.map(|change| Amendment { event: number, change }));
        Turn { first, last }
    }
}

/// Puts `half` on the communicator in which its own rank is `comm_rank`.
fn move_to(trace: &Trace, comm: CommId, comm_rank: u32, half: &Half) -> Change {
    let peer = half.peer_comm_rank.try_into().ok();
    Change::Move {
        comm,
        comm_rank,
        peer: peer.and_then(|it| trace.communicator(comm).world_rank(it)),
    }
}
