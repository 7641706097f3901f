//! What is known of each rank's clock and log, and the passes over the trace that start from there.

use std::ops::Range;

use foldhash::HashMap;
use trace_format::calls::{Fold, Step};
use trace_format::mpi::{Form, Function, Operation};
use trace_format::{Direction, Event, EventKind, Fact, Half, Trace};

use super::constraints::Reading;
use super::continuous::{ContinuousClock, History};
use super::fit::Setting;
use super::hypothesis::Hypothesis;
use crate::context::{Context, Stage, Task};
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::replay::{Doubts, Instance, Inventory, Message, Observer, Series, replay, sweep};

/// No clock ticks more slowly than this. Times that are further apart are simply few.
const COARSEST_TICK: f64 = 10e-3;
/// A tick is believed once so many events have had the time of the one before.
const FEWEST_REPEATS: u64 = 100;
/// So many events of so many ranks are sampled to see where in its call a receive is stamped.
const SAMPLE: [usize; 2] = [4096, 8];
/// A stamp that is so many seconds nearer to one end of its call than to the other shows that.
const CLEARLY: f64 = 10e-6;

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

    fn at(self, time: f64) -> Self {
        Self { time, ..self }
    }
}

/// An [`Observer`] that sees nothing but time stamps.
pub trait StampObserver {
    /// Shows the next event of a rank.
    fn advance(&mut self, rank: RankIndex, event: &Event<'_>);
    /// Stamps the event that was shown last.
    fn stamp(&self, rank: RankIndex, event: &Event<'_>) -> Stamp;
    fn message(&mut self, message: Message<Stamp>);
    /// Shows that there was a message whose receive was stamped before it had to be complete.
    fn early_receive(&mut self) {}
    fn release(&mut self, _exit: &mut Stamp, _instance: &Instance<Stamp>) {}
    fn collective(&mut self, instance: &Instance<Stamp>);
}

/// It starts by presuming that no clock has steps and no log lacks records. The pass that gathers
/// the [evidence](super::evidence) puts that right, so a sound trace needs no pass of its own.
pub struct Survey<'a> {
    pub trace: &'a Trace,
    pub context: &'a Context,
    /// What the passes assume.
    pub hypothesis: Hypothesis,
    /// How each rank's clock ran in the latest pass.
    pub histories: PerRank<History>,
    /// The events of all ranks.
    pub events: u64,
    /// The resolution of the clocks in seconds, or zero if it is too fine to show.
    pub tick: f64,
    pub inventory: Inventory,
    /// Whether a replay has found a cycle. Only a replay can then keep it out of the evidence.
    pub has_cycles: bool,
    are_receives_early: bool,
}

impl<'a> Survey<'a> {
    pub fn new(trace: &'a Trace, context: &'a Context) -> Self {
        Self {
            trace,
            context,
            histories: PerRank::new(trace, |_| ContinuousClock::new(&[]).history()),
            hypothesis: Hypothesis::new(trace),
            events: trace.ranks().iter().map(|rank| rank.event_count()).sum(),
            tick: 0.0,
            inventory: Inventory::default(),
            has_cycles: false,
            are_receives_early: !trace.knows(Fact::Requests) && are_stamped_on_entry(trace),
        }
    }

    /// Has the next passes assume this, and presume again that no clock has steps.
    pub fn assume(&mut self, hypothesis: &Hypothesis) {
        self.hypothesis = hypothesis.clone();
        self.histories.iter_mut().for_each(|history| history.net_step = 0.0);
    }

    /// Takes in what a whole pass has shown. Returns whether that pass paired everything rightly.
    pub fn learn(&mut self, histories: PerRank<History>, doubts: &Doubts) -> bool {
        (self.tick, self.histories) = (find_tick(self.trace, &histories), histories);
        if self.inventory.is_taken {
            return true;
        }
        self.inventory = Inventory::settle(self.trace, self.context, doubts);
        self.inventory.is_as_presumed(self.trace)
    }

    pub fn setting<'s>(&'s self, spans: &'s [[f64; 2]]) -> Setting<'s> {
        Setting::new(spans, self.tick, self.events, self.context)
    }

    /// Whether some rank's recorded time runs backwards.
    pub fn is_disordered(&self) -> bool {
        self.histories.iter().any(|history| history.steps_back)
    }

    /// Whether some rank's continuous times differ from its recorded ones.
    pub fn has_steps(&self) -> bool {
        self.histories.iter().any(|history| history.largest_step > 0.0)
    }

    /// Shows `observer` the trace in causal order.
    pub fn replay<O: StampObserver>(&self, observer: O) -> Result<O> {
        let mut adapter = Adapter::new(self, 0..self.histories.len(), observer);
        replay((self.trace, &self.inventory), &mut adapter, &self.task()?)?;
        Ok(adapter.observer)
    }

    /// Shows a `new` observer each group of ranks, side by side. After each round, `goes_on` is shown
    /// them all, and may end the sweep.
    pub fn sweep<O: StampObserver + Send>(
        &self,
        new: impl Fn(Range<usize>) -> O,
        mut goes_on: impl FnMut(&mut dyn Iterator<Item = &O>) -> bool,
    ) -> Result<(Vec<O>, Doubts)> {
        let new = |ranks: Range<usize>| Adapter::new(self, ranks.clone(), new(ranks));
        let after_round = |all: &mut [Adapter<'_, O>]| {
            let goes_on = goes_on(&mut all.iter().map(|adapter| &adapter.observer));
            all[0].is_done |= !goes_on;
            Ok(())
        };
        let (adapters, doubts) = sweep(
            (self.trace, &self.inventory),
            self.context,
            &self.task()?,
            new,
            (after_round, || Ok(())),
        )?;
        Ok((adapters.into_iter().map(|adapter| adapter.observer).collect(), doubts))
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

/// Whether the calls of `MPI_Recv` that wait mostly do so after their receive is stamped, as in DLOG
/// and early RLOG. No file says so, and least of all one that was converted from those.
fn are_stamped_on_entry(trace: &Trace) -> bool {
    let mut votes = [0, 0];
    for rank in trace.ranks().iter().step_by(trace.ranks().len().div_ceil(SAMPLE[1]) | 1) {
        let (mut fold, mut stamp) = (Fold::<()>::new(trace), None);
        for event in trace.rank_events(rank.number()).take(SAMPLE[0]) {
            match fold.push(&event).0 {
                Step::Half(half, _) if half.direction == Direction::Receive => {
                    stamp = Some(event.time)
                }
                Step::Leave(call, ())
                    if trace.category(call.category).operation() == Some(Operation::Receive) =>
                {
                    let Some(stamp) = stamp.take().filter(|&it| it >= call.start) else {
                        continue;
                    };
                    let lead = (call.end - stamp) - (stamp - call.start);
                    votes[usize::from(lead > 0.0)] += u32::from(lead.abs() > CLEARLY);
                }
                _ => {}
            }
        }
    }
    votes[1] > 2 * (votes[0] + 1)
}

/// What the start of a state means for the stamps that follow it.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    None,
    /// It starts persistent requests.
    Start,
    /// It only posts a receive.
    Post,
    OtherCall,
}

/// It gives an infinite time to a stamp that is no evidence.
struct Adapter<'a, O> {
    observer: O,
    hypothesis: &'a Hypothesis,
    /// By category.
    roles: Vec<Role>,
    /// The ranks and threads that are in `MPI_Start`, with when they entered it.
    starting: HashMap<(RankIndex, u32), Stamp>,
    /// The index of its first rank. For each, the thread of its latest call if that posted a receive.
    first: usize,
    posting: Vec<Option<u32>>,
    are_receives_early: bool,
    is_done: bool,
}

impl<'a, O> Adapter<'a, O> {
    fn new(survey: &'a Survey<'_>, ranks: Range<usize>, observer: O) -> Self {
        let role = |function: Function| match (function.operation(), function.form()) {
            (Operation::Start, _) => Role::Start,
            (Operation::Receive, Form::Nonblocking) => Role::Post,
            _ => Role::OtherCall,
        };
        let categories = survey.trace.categories().iter();
        Self {
            observer,
            hypothesis: &survey.hypothesis,
            roles: categories.map(|it| it.function().map_or(Role::None, role)).collect(),
            starting: HashMap::default(),
            first: ranks.start,
            posting: vec![None; ranks.len()],
            are_receives_early: survey.are_receives_early,
            is_done: false,
        }
    }
}

impl<O: StampObserver> Observer<'_> for Adapter<'_, O> {
    type End = Stamp;
    type Point = Stamp;

    fn follows(&self, series: &Series) -> bool {
        series.order().is_some()
    }

    #[inline(always)]
    fn event(&mut self, rank: RankIndex, event: &Event<'_>) {
        self.observer.advance(rank, event);
        let thread = event.place.thread;
        match event.kind {
            EventKind::Enter(mark) => {
                let role = self.roles[mark.category.index()];
                if role != Role::None {
                    self.posting[rank.get() - self.first] = (role == Role::Post).then_some(thread);
                }
                if role == Role::Start {
                    self.starting.insert((rank, thread), self.observer.stamp(rank, event));
                }
            }
            EventKind::Leave(mark) if self.roles[mark.category.index()] == Role::Start => {
                self.starting.remove(&(rank, thread));
            }
            _ => {}
        }
    }

    /// A persistent send is logged late: only the start of its call is sure to be early enough. A
    /// receive that is logged when it is posted may have completed at any later time.
    #[inline(always)]
    fn end(&mut self, rank: RankIndex, event: &Event<'_>, half: &Half) -> Stamp {
        let (stamp, thread) = (self.observer.stamp(rank, event), event.place.thread);
        match half.direction {
            Direction::Send if self.starting.is_empty() => stamp,
            Direction::Send => self.starting.get(&(rank, thread)).copied().unwrap_or(stamp),
            Direction::Receive => {
                let is_posted = self.posting[rank.get() - self.first] == Some(thread);
                if is_posted || self.are_receives_early { stamp.at(f64::INFINITY) } else { stamp }
            }
        }
    }

    fn awaits(&self, sender: RankIndex, receive: &Stamp) -> bool {
        receive.time.is_finite() && !self.hypothesis.sets_aside([sender, receive.rank])
    }

    fn point(&mut self, rank: RankIndex, event: &Event<'_>) -> Stamp {
        let stamp = self.observer.stamp(rank, event);
        match event.kind {
            _ if !self.hypothesis.foreign.contains(&rank) => stamp,
            EventKind::Leave(_) => stamp.at(f64::INFINITY),
            _ => stamp.at(f64::NEG_INFINITY),
        }
    }

    #[inline(always)]
    fn message(&mut self, message: Message<Stamp>) {
        match message.receive.time.is_finite() {
            true => self.observer.message(message),
            false => self.observer.early_receive(),
        }
    }

    fn release(&mut self, exit: &mut Stamp, instance: &Instance<Stamp>) {
        self.observer.release(exit, instance);
    }

    fn collective(&mut self, instance: &Instance<Stamp>) {
        self.observer.collective(instance);
    }

    fn is_done(&self) -> bool {
        self.is_done
    }
}
