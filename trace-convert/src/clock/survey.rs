//! What one pass over each rank tells about its clock, and the replays that start from there.

use trace_format::{Direction, Event, EventKind, Half, Role, Trace};

use super::constraints::Reading;
use super::continuous::{ContinuousClock, History, Jump};
use super::fit::Setting;
use crate::context::{Context, Stage, Task};
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::replay::{Instance, Inventory, Message, Observer, Segments, Series, replay};

/// No clock ticks more slowly than this. Times that are further apart are simply few.
const COARSEST_TICK: f64 = 10e-3;
/// A tick is believed once so many events have had the time of the one before.
const FEWEST_REPEATS: u64 = 100;

/// The times of one event.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub rank: RankIndex,
    /// The number of its rank's clock, and its continuous time there.
    pub clock: u32,
    pub continuous: f64,
    /// Its recorded time, or its repaired one if the replay applies corrections.
    pub time: f64,
}

impl Stamp {
    pub fn reading(self) -> Reading {
        Reading { clock: self.clock, time: self.continuous }
    }
}

/// An [`Observer`] that sees nothing but time stamps.
pub trait StampObserver {
    /// Shows the next event of a rank.
    fn advance(&mut self, rank: RankIndex, event: &Event<'_>);
    /// Stamps the event that was shown last.
    fn stamp(&self, rank: RankIndex, event: &Event<'_>) -> Stamp;
    fn message(&mut self, message: Message<Stamp>);
    fn release(&mut self, _exit: &mut Stamp, _instance: &Instance<Stamp>) {}
    fn collective(&mut self, instance: &Instance<Stamp>);
}

pub struct Survey<'a> {
    pub trace: &'a Trace,
    pub context: &'a Context,
    /// How each rank's clock ran, once its `jumps` are taken out.
    pub histories: PerRank<History>,
    pub jumps: PerRank<Vec<Jump>>,
    /// The events of all ranks.
    pub events: u64,
    /// The resolution of the clocks in seconds, or zero if it is too fine to show.
    pub tick: f64,
    pub inventory: Inventory,
    segments: Segments<'a, ContinuousClock>,
}

impl<'a> Survey<'a> {
    pub fn new(trace: &'a Trace, context: &'a Context, jumps: PerRank<Vec<Jump>>) -> Self {
        let (inventory, segments, clocks) =
            Inventory::take(trace, context, |rank| ContinuousClock::new(&jumps[rank]));
        let histories = clocks.iter().map(ContinuousClock::history).collect();
        let events = trace.ranks().iter().map(|rank| rank.event_count()).sum();
        let tick = find_tick(trace, &histories);
        Self { trace, context, histories, jumps, events, tick, inventory, segments }
    }

    pub fn setting<'s>(&self, spans: &'s [[f64; 2]]) -> Setting<'s> {
        Setting { spans, tick: self.tick, events: self.events }
    }

    /// Whether some rank's recorded time runs backwards.
    pub fn is_disordered(&self) -> bool {
        self.histories.iter().any(|history| history.steps_back)
    }

    /// Whether some rank's continuous times differ from its recorded ones.
    pub fn has_steps(&self) -> bool {
        self.histories.iter().any(|history| history.largest_step > 0.0)
    }

    /// The calls that may have been on an intercommunicator, and so say nothing of the clocks.
    pub fn ambiguous_collectives(&self) -> u64 {
        let is_ambiguous = |series: &&Series| {
            series.key.is_inter && self.trace.category(series.key.category).role() != Role::Call
        };
        self.inventory.series.iter().filter(is_ambiguous).map(|series| series.members[0].1).sum()
    }

    /// Replays the trace from its start, until about `most` events have been seen.
    pub fn replay<O: StampObserver>(&self, observer: O, most: u64) -> Result<O> {
        let mut adapter = Adapter::new(self.trace, observer, most);
        replay(self.trace, &self.inventory, None, &mut adapter, &self.task()?)?;
        Ok(adapter.observer)
    }

    /// Replays the segments side by side. Each gets a new observer, which is given the ranks'
    /// clocks as they stand at its start. Returns the observers in order.
    pub fn replay_segments<O: StampObserver + Send>(
        &self,
        new_observer: impl Fn(PerRank<ContinuousClock>) -> O + Sync,
    ) -> Result<Vec<O>> {
        let task = self.task()?;
        let results = self.context.map(self.segments.each(), |(segment, clocks)| {
            let mut adapter = Adapter::new(self.trace, new_observer(clocks.clone()), u64::MAX);
            replay(self.trace, &self.inventory, Some(segment), &mut adapter, &task)?;
            Ok(adapter.observer)
        });
        results.into_iter().collect()
    }

    fn task(&self) -> Result<Task<'_>> {
        self.context.task(Stage::CheckingClocks, self.events)
    }
}

/// A clock with a coarse tick gives many events in a row the same time, and then advances by one tick.
fn find_tick(trace: &Trace, histories: &PerRank<History>) -> f64 {
    let (mut repeats, mut tick) = (0, f64::INFINITY);
    for (rank, history) in histories.indexed() {
        if 4 * history.repeats > rank.rank(trace).event_count() {
            repeats += history.repeats;
            tick = tick.min(history.shortest_pause);
        }
    }
    if repeats >= FEWEST_REPEATS && tick <= COARSEST_TICK { tick } else { 0.0 }
}

struct Adapter<O> {
    observer: O,
    /// For each category, whether it starts persistent requests.
    is_start: Vec<bool>,
    events_left: u64,
    /// The threads of each rank that are in `MPI_Start`, with when they entered it.
    starting: PerRank<Vec<(u32, Stamp)>>,
}

impl<O> Adapter<O> {
    fn new(trace: &Trace, observer: O, events_left: u64) -> Self {
        let starting = PerRank::new(trace, |_| Vec::new());
        let is_start = trace.categories().iter().map(|it| it.role() == Role::Start).collect();
        Self { observer, is_start, events_left, starting }
    }
}

impl<O: StampObserver> Observer<'_> for Adapter<O> {
    type End = Stamp;
    type Point = Stamp;

    fn follows(&self, series: &Series) -> bool {
        series.orders_ranks()
    }

    #[inline(always)]
    fn event(&mut self, rank: RankIndex, event: &Event<'_>) {
        self.observer.advance(rank, event);
        self.events_left = self.events_left.saturating_sub(1);
        match event.kind {
            EventKind::Enter(mark) if self.is_start[mark.category.index()] => {
                self.starting[rank].push((event.place.thread, self.observer.stamp(rank, event)));
            }
            EventKind::Leave(mark) if self.is_start[mark.category.index()] => {
                self.starting[rank].retain(|&(thread, _)| thread != event.place.thread);
            }
            _ => {}
        }
    }

    /// A persistent send is logged late: only the start of its call is sure to be early enough.
    #[inline(always)]
    fn end(&mut self, rank: RankIndex, event: &Event<'_>, half: &Half) -> Stamp {
        let start = self.starting[rank].iter().rfind(|start| start.0 == event.place.thread);
        start
            .filter(|_| half.direction == Direction::Send)
            .map_or_else(|| self.observer.stamp(rank, event), |start| start.1)
    }

    fn point(&mut self, rank: RankIndex, event: &Event<'_>) -> Stamp {
        self.observer.stamp(rank, event)
    }

    #[inline(always)]
    fn message(&mut self, message: Message<Stamp>) {
        self.observer.message(message);
    }

    fn release(&mut self, exit: &mut Stamp, instance: &Instance<Stamp>) {
        self.observer.release(exit, instance);
    }

    fn collective(&mut self, instance: &Instance<Stamp>) {
        self.observer.collective(instance);
    }

    fn is_done(&self) -> bool {
        self.events_left == 0
    }
}
