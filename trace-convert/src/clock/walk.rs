//! The replay as clock repair sees it: every point is a time stamp.

use foldhash::HashSet;
use trace_format::{Direction, Event, EventKind, Half, Role, Trace};

use super::correction::{Correction, Corrector, Lift};
use super::evidence::Witness;
use super::steady::{Course, Jump, Steady};
use crate::context::{Context, Stage, Task};
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::replay::{
    Instance, Inventory, Message, Observer, Segments, Series, Tracker, Trust, replay,
};

/// One event's times.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamp {
    pub rank: u32,
    /// How many turns its [`Steady`] clock had taken, in a replay on recorded clocks.
    pub turns: u32,
    pub steady: f64,
    /// Under the corrections of the replay.
    pub time: f64,
}

pub type Pair = Message<Stamp>;
pub type Meeting = Instance<Stamp>;

impl Pair {
    #[inline]
    pub fn witness(&self) -> Witness {
        match self.trust {
            Trust::Suspect => Witness::SuspectLink(self.send.rank, self.receive.rank),
            _ => Witness::Messages,
        }
    }
}

impl Meeting {
    pub fn witness(&self) -> Witness {
        Witness::Series(self.id.0, self.trust)
    }

    /// Whether a rank seems to leave before one that it needs has entered.
    pub fn is_violated(&self) -> bool {
        self.is_violated_under(|stamp| stamp.time)
    }

    /// The same, on other clocks than those of the replay.
    pub fn is_violated_under(&self, time: impl Fn(Stamp) -> f64) -> bool {
        let latest = self.entries().map(&time).fold(f64::MIN, f64::max);
        self.exits().any(|exit| time(exit) < latest)
    }
}

pub trait Visitor {
    const SEES_MESSAGES: bool = true;
    fn message(&mut self, pair: &Pair);
    fn meeting(&mut self, meeting: &Meeting);
}

impl Tracker for Steady {
    #[inline(always)]
    fn track(&mut self, event: &Event<'_>) {
        self.time(event);
    }
}

pub struct Walker<'a> {
    pub trace: &'a Trace,
    pub context: &'a Context,
    pub inventory: Inventory,
    /// By rank, with its jumps taken out.
    pub courses: Vec<Course>,
    pub jumps: Vec<Vec<Jump>>,
    segments: Segments<'a, Steady>,
}

impl<'a> Walker<'a> {
    /// Takes each rank's `jumps` out of its times.
    pub fn new(trace: &'a Trace, context: &'a Context, jumps: Vec<Vec<Jump>>) -> Self {
        let (inventory, segments, clocks) =
            Inventory::take(trace, context, |rank| Steady::new(&jumps[rank.get()]));
        let courses = clocks.iter().map(Steady::course).collect();
        Self { trace, context, inventory, courses, jumps, segments }
    }

    /// The calls that may have been on an intercommunicator, and are no evidence.
    pub fn ambiguous_collectives(&self) -> u64 {
        let is_ambiguous = |series: &&Series| {
            let role = self.trace.category(series.key.category).role();
            series.key.is_inter && role != Role::Call
        };
        self.inventory.series.iter().filter(is_ambiguous).map(|series| series.members[0].1).sum()
    }

    /// Shows each segment, on its recorded clocks, to a new visitor, and returns them in order.
    pub fn observe<V: Visitor + Send>(&self, new_visitor: impl Fn() -> V + Sync) -> Result<Vec<V>> {
        let task = self.task()?;
        let results = self.context.map(self.segments.each(), |(segment, clocks)| {
            let mut visitor = new_visitor();
            let clock = |rank| Clock::Recorded(clocks[rank].clone());
            let mut stamper = Stamper::new(self.trace, clock, None, &mut visitor);
            replay(self.trace, &self.inventory, Some(segment), &mut stamper, &task)?;
            Ok(visitor)
        });
        results.into_iter().collect()
    }

    /// Applies `corrections`, lifts every receive and exit that is still early unless its witness
    /// is `discredited`, shows `visitor` the result, and returns each rank's lifts.
    pub fn enforce(
        &self,
        corrections: &[Correction],
        discredited: &HashSet<Witness>,
        visitor: &mut impl Visitor,
    ) -> Result<Vec<Vec<Lift>>> {
        let clock = |rank: RankIndex| Clock::Corrected(Corrector::new(&corrections[rank.get()]));
        let mut stamper = Stamper::new(self.trace, clock, Some(discredited), visitor);
        replay(self.trace, &self.inventory, None, &mut stamper, &self.task()?)?;
        Ok(stamper.ranks.iter_mut().map(|rank| std::mem::take(&mut rank.lifts)).collect())
    }

    fn task(&self) -> Result<Task<'_>> {
        let events = self.trace.ranks().iter().map(|rank| rank.event_count()).sum();
        self.context.task(Stage::CheckingClocks, events)
    }
}

enum Clock<'a> {
    Recorded(Steady),
    Corrected(Corrector<'a>),
}

struct RankClock<'a> {
    clock: Clock<'a>,
    /// The threads that are in `MPI_Start`, with when they entered it.
    starting: Vec<(u32, Stamp)>,
    lifts: Vec<Lift>,
}

struct Stamper<'a, V> {
    trace: &'a Trace,
    ranks: PerRank<RankClock<'a>>,
    latest: Stamp,
    discredited: Option<&'a HashSet<Witness>>,
    /// The instance that was last released, with its last entry.
    released: Option<((usize, u64), f64)>,
    visitor: &'a mut V,
}

impl<'a, V> Stamper<'a, V> {
    fn new(
        trace: &'a Trace,
        clock: impl Fn(RankIndex) -> Clock<'a>,
        discredited: Option<&'a HashSet<Witness>>,
        visitor: &'a mut V,
    ) -> Self {
        let rank = |rank| RankClock { clock: clock(rank), starting: Vec::new(), lifts: Vec::new() };
        let ranks = PerRank::new(trace, rank);
        Self { trace, ranks, latest: Stamp::default(), discredited, released: None, visitor }
    }

    fn enforces(&self, witness: Witness) -> bool {
        self.discredited.is_some_and(|witnesses| !witnesses.contains(&witness))
    }

    /// Moves a rank's latest event to `time`, if that is later.
    fn lift(&mut self, stamp: &mut Stamp, time: f64) {
        let rank = &mut self.ranks[RankIndex::new(stamp.rank as usize)];
        if let Clock::Corrected(clock) = &mut rank.clock {
            stamp.time = time.max(stamp.time);
            rank.lifts.extend(clock.lift_to(stamp.time));
        }
    }
}

impl<V: Visitor> Observer<'_> for Stamper<'_, V> {
    type End = Stamp;
    type Point = Stamp;

    const SEES_MESSAGES: bool = V::SEES_MESSAGES;

    fn follows(&self, series: &Series) -> bool {
        series.orders_ranks()
    }

    #[inline(always)]
    fn event(&mut self, rank: RankIndex, event: &Event<'_>) {
        let RankClock { clock, starting, .. } = &mut self.ranks[rank];
        let ((steady, time), turns) = match clock {
            Clock::Recorded(clock) => ((clock.time(event), event.time.seconds()), clock.turns()),
            Clock::Corrected(clock) => (clock.advance(event), 0),
        };
        self.latest = Stamp { rank: rank.get() as u32, turns, steady, time };
        let is_start = |category| self.trace.category(category).role() == Role::Start;
        match event.kind {
            EventKind::Enter(mark) if is_start(mark.category) => {
                starting.push((event.place.thread, self.latest));
            }
            EventKind::Leave(mark) if is_start(mark.category) => {
                starting.retain(|&(thread, _)| thread != event.place.thread);
            }
            _ => {}
        }
    }

    /// A persistent send is logged late: only the start of its call is sure to be early enough.
    #[inline(always)]
    fn end(&mut self, rank: RankIndex, event: &Event<'_>, half: &Half) -> Stamp {
        let start = self.ranks[rank].starting.iter().rfind(|start| start.0 == event.place.thread);
        start.filter(|_| half.direction == Direction::Send).map_or(self.latest, |start| start.1)
    }

    fn point(&mut self, _: RankIndex, _: &Event<'_>) -> Stamp {
        self.latest
    }

    #[inline(always)]
    fn message(&mut self, mut pair: Pair) {
        if !pair.in_cycle && pair.receive.time < pair.send.time && self.enforces(pair.witness()) {
            self.lift(&mut pair.receive, pair.send.time);
        }
        self.visitor.message(&pair);
    }

    fn release(&mut self, exit: &mut Stamp, meeting: &Meeting) {
        if self.enforces(meeting.witness()) {
            let known = self.released.filter(|released| released.0 == meeting.id).map(|it| it.1);
            let last_entry = || meeting.entries().map(|entry| entry.time).fold(f64::MIN, f64::max);
            let time = known.unwrap_or_else(last_entry);
            self.released = Some((meeting.id, time));
            self.lift(exit, time);
        }
    }

    fn collective(&mut self, meeting: &Meeting) {
        self.visitor.meeting(meeting);
    }
}
