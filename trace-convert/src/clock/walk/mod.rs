//! Going through all ranks' events in an order in which they could have happened.
//!
//! A rank runs until it needs a send or a collective call that another has not reached. No clock
//! is consulted, so few messages are ever in flight, however wrong the clocks are.

mod meeting;
mod stall;

use std::collections::VecDeque;
use std::ops::ControlFlow;

use foldhash::{HashMap, HashSet};
use indicatif::ProgressBar;
use rayon::prelude::*;
use trace_format::timeline::{Channel, Matcher};
use trace_format::{
    Category, Direction, Event, EventKind, Half, Mark, Place, RankEvents, Role, Trace,
};

use super::census::{Census, ShortChannel, Sides, Trust, orders_ranks};
use super::correction::{Correction, Corrector, Lift};
use super::evidence::Witness;
use super::legs::Leg;
use super::steady::Steady;
use crate::console::{Console, Meter};
pub use meeting::Meeting;
use meeting::{MeetingId, OpenCall};

/// The sends and collective calls by which a rank may run ahead, unless it is being waited for.
const LEAD: u32 = 256;

/// One event's times.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub rank: u32,
    /// How many turns its [`Steady`] clock had taken, in a walk on recorded clocks.
    pub turns: u32,
    pub steady: f64,
    /// Under the corrections of the walk.
    pub time: f64,
}

pub struct Pair {
    pub send: Stamp,
    pub receive: Stamp,
    pub trust: Trust,
    /// Whether the send depends on the receive, so that no clocks could put them in order.
    pub in_cycle: bool,
}

pub trait Visitor {
    /// Whether the walk pairs messages, which is half of its work.
    const SEES_MESSAGES: bool = true;
    fn message(&mut self, pair: &Pair);
    fn meeting(&mut self, meeting: &Meeting);
}

pub struct Walker<'a> {
    pub trace: &'a Trace,
    pub census: Census<'a>,
    pub console: &'a Console,
}

impl Walker<'_> {
    /// Shows each leg of the trace, on its recorded clocks, to a new visitor, and returns them in order.
    pub fn observe<V: Visitor + Send>(&self, new_visitor: impl Fn() -> V + Sync) -> Vec<V> {
        let bar = self.progress();
        let walk = |leg| {
            let mut visitor = new_visitor();
            Walk::new(self, leg, None, &mut visitor).run(&bar);
            visitor
        };
        self.census.legs.each().into_par_iter().map(walk).collect()
    }

    /// Applies `corrections`, lifts every receive and exit that is still early unless its witness
    /// is `discredited`, shows `visitor` the result, and returns each rank's lifts.
    pub fn enforce(
        &self,
        corrections: &[Correction],
        discredited: &HashSet<Witness>,
        visitor: &mut impl Visitor,
    ) -> Vec<Vec<Lift>> {
        let leg = self.census.legs.whole();
        Walk::new(self, leg, Some((corrections, discredited)), visitor).run(&self.progress())
    }

    fn progress(&self) -> ProgressBar {
        let events = self.trace.ranks().iter().map(|rank| rank.event_count()).sum();
        self.console.progress("checking clocks", events)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Status {
    Ready,
    /// Too far ahead.
    Parked,
    Receiving {
        from: usize,
        trust: Trust,
    },
    Leaving(MeetingId),
    Done,
}

struct Runner<'a> {
    clock: Clock<'a>,
    status: Status,
    /// The most events that it has left in the leg.
    events_left: u64,
    /// Its sends and collective calls that others have yet to complete, and how many there may be.
    lead: u32,
    lead_limit: u32,
    /// The number of its latest receive.
    receives: u32,
    /// The threads that are in `MPI_Start`, with when they entered it.
    starting: Vec<(u32, Stamp)>,
    open_calls: Vec<OpenCall>,
    /// The call that it has reached the end of, and when.
    leaving: Option<(OpenCall, Stamp)>,
    sides: Sides,
    lifts: Vec<Lift>,
}

enum Clock<'a> {
    Recorded(Steady),
    Corrected(Corrector<'a>),
}

/// A half that waits for its partner.
#[derive(Clone, Copy)]
struct Waiting {
    stamp: Stamp,
    /// Of a receive: its number on its rank, and how far its channel is believed.
    number: u32,
    trust: Trust,
}

struct Walk<'a, V> {
    walker: &'a Walker<'a>,
    leg: Leg<'a>,
    categories: &'a [Category],
    discredited: Option<&'a HashSet<Witness>>,
    visitor: &'a mut V,
    runners: Vec<Runner<'a>>,
    ready: VecDeque<usize>,
    in_flight: Matcher<Waiting>,
    /// With the sends that have yet to be received.
    short_channels: HashMap<Channel, ShortChannel>,
    meetings: meeting::Meetings,
}

impl<'a, V: Visitor> Walk<'a, V> {
    fn new(
        walker: &'a Walker<'a>,
        leg: Leg<'a>,
        enforced: Option<(&'a [Correction], &'a HashSet<Witness>)>,
        visitor: &'a mut V,
    ) -> Self {
        let (corrections, discredited) = enforced.unzip();
        let ranks = walker.trace.ranks();
        let runner = |position: usize| Runner {
            clock: match corrections {
                Some(all) => Clock::Corrected(Corrector::new(&all[position])),
                None => Clock::Recorded(leg.starts[position].clock.clone()),
            },
            status: Status::Ready,
            events_left: leg.length(position),
            lead: 0,
            lead_limit: LEAD,
            receives: 0,
            starting: Vec::new(),
            open_calls: Vec::new(),
            leaving: None,
            sides: leg.starts[position].sides.clone(),
            lifts: Vec::new(),
        };
        Self {
            walker,
            leg,
            categories: walker.trace.categories(),
            discredited,
            visitor,
            runners: (0..ranks.len()).map(runner).collect(),
            ready: (0..ranks.len()).collect(),
            in_flight: Matcher::new(),
            short_channels: walker.census.short_channels.clone(),
            meetings: meeting::Meetings::new(&walker.census, leg),
        }
    }

    fn run(mut self, bar: &ProgressBar) -> Vec<Vec<Lift>> {
        let mut streams: Vec<_> =
            self.leg.starts.iter().map(|start| start.stream.clone()).collect();
        let mut meter = Meter::new(bar);
        loop {
            while let Some(rank) = self.ready.pop_front() {
                meter.advance(self.run_rank(rank, &mut streams[rank]));
            }
            if !self.resolve_stall() {
                break;
            }
        }
        self.flush_meetings();
        self.runners.into_iter().map(|runner| runner.lifts).collect()
    }

    /// Runs a rank until it must stop, and returns how many events that took.
    fn run_rank(&mut self, rank: usize, stream: &mut RankEvents<'_>) -> u64 {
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
                    self.step(rank, event)?;
                    if events < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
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

    /// Breaks if the rank must stop after this event.
    #[inline(always)]
    fn step(&mut self, rank: usize, event: &Event<'_>) -> ControlFlow<()> {
        let (runner, place) = (&mut self.runners[rank], event.place);
        let ((steady, time), turns) = match &mut runner.clock {
            Clock::Recorded(clock) => ((clock.time(event), event.time.seconds()), clock.turns()),
            Clock::Corrected(clock) => (clock.advance(event), 0),
        };
        let stamp = Stamp { rank: rank as u32, turns, steady, time };
        let role = |mark: Mark<'_>| self.categories[mark.category.index()].role();
        match event.kind {
            EventKind::Message(half) if V::SEES_MESSAGES => self.half(rank, place, half, stamp),
            EventKind::Enter(mark) => match role(mark) {
                Role::Start => runner.starting.push((place.thread, stamp)),
                role if orders_ranks(role) => self.enter_call(rank, place, mark, stamp),
                _ => return ControlFlow::Continue(()),
            },
            EventKind::Leave(mark) => match role(mark) {
                Role::Start => runner.starting.retain(|&(thread, _)| thread != place.thread),
                role if orders_ranks(role) => self.leave_call(rank, place, mark, stamp),
                _ => return ControlFlow::Continue(()),
            },
            EventKind::Collective(details) => self.describe_call(rank, place, details),
            EventKind::Other(other) => runner.sides.watch(other),
            _ => {}
        }
        match self.runners[rank].status {
            Status::Ready => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        }
    }

    #[inline(always)]
    fn half(&mut self, rank: usize, place: Place, half: Half, mut stamp: Stamp) {
        let Some(peer) = half.peer.and_then(|peer| self.walker.trace.position(peer)) else {
            return;
        };
        let runner = &mut self.runners[rank];
        let mut trust = Trust::Message;
        if half.direction == Direction::Send {
            // A persistent send is logged late: only the start of its call is sure to be early enough.
            stamp = runner
                .starting
                .iter()
                .rfind(|start| start.0 == place.thread)
                .map_or(stamp, |start| start.1);
            runner.take_lead();
        } else {
            if !self.short_channels.is_empty()
                && let Some(short) = Channel::of(place, &half)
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

        let waiting = Waiting { stamp, number: runner.receives, trust };
        let Self { runners, ready, visitor, discredited, .. } = self;
        self.in_flight.push(
            place,
            &half,
            waiting,
            #[inline(always)]
            |send, Waiting { stamp: receive, number, trust }| {
                let (sender, receiver) = (send.stamp.rank as usize, receive.rank as usize);
                let runner = &mut runners[receiver];
                let is_awaited =
                    matches!(runner.status, Status::Receiving { .. }) && runner.receives == number;
                let mut pair = Pair { send: send.stamp, receive, trust, in_cycle: !is_awaited };
                if is_awaited {
                    if receive.time < pair.send.time
                        && discredited.is_some_and(|witnesses| !witnesses.contains(&pair.witness()))
                    {
                        pair.receive.time = runner.lift_to(pair.send.time);
                    }
                    runner.status = Status::Ready;
                    if receiver != rank {
                        ready.push_back(receiver);
                    }
                }
                if runners[sender].yield_lead() && sender != rank {
                    ready.push_back(sender);
                }
                visitor.message(&pair);
            },
        );
    }

    fn wake(&mut self, rank: usize) {
        self.runners[rank].status = Status::Ready;
        self.ready.push_back(rank);
    }
}

impl Runner<'_> {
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

    /// Moves the latest event to `time`, which is later, and returns that.
    fn lift_to(&mut self, time: f64) -> f64 {
        if let Clock::Corrected(clock) = &mut self.clock {
            self.lifts.extend(clock.lift_to(time));
        }
        time
    }
}

impl Pair {
    #[inline]
    pub fn witness(&self) -> Witness {
        match self.trust {
            Trust::Suspect => Witness::SuspectLink(self.send.rank, self.receive.rank),
            _ => Witness::Messages,
        }
    }
}
