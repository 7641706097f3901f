//! Some ranks and a window of a run, as events in time order or as timeline items.

mod coverage;
mod cut;
mod cutter;
mod early;
mod filter;
mod late;
mod order;
mod window;

use std::sync::OnceLock;

use trace_format::timeline::{Item, Timeline};
use trace_format::{Event, Rank, Time, Trace, Warnings};

use crate::context::{Context, Stage};
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::relay::{Batches, relay_batches};
use crate::run::Run;
use crate::text::counted;
pub use cut::Cut;
pub(crate) use cutter::Cutter;
pub(crate) use filter::Choice;
pub use filter::Filter;
use filter::Sieve;
pub(crate) use window::{Window, warn_if_empty};

/// Up to this many ranks, ordering and pairing their events fit in the cache of one core.
const FEW_RANKS: usize = 256;

/// The part of a [`Run`] that a [`Cut`] keeps. It can be gone through as often as wanted.
#[derive(Clone, Debug)]
pub struct Selection {
    run: Run,
    cut: Cut,
    window: Window,
    /// The states and events that are kept, if not all. Only an export sets it.
    choice: Option<Choice>,
    /// Whether its items are whole messages, or else each half by itself. Only a table unsets it.
    pairs_messages: bool,
    last_times: OnceLock<PerRank<Option<Time>>>,
}

impl Run {
    /// All of the run.
    pub fn whole(&self) -> Selection {
        Selection::new(self, Cut::new())
    }

    /// Some of its ranks and its time. This reads nothing, and the clocks stay those of the whole.
    ///
    /// # Errors
    ///
    /// As for [`Cut::check`].
    pub fn select(&self, cut: &Cut) -> Result<Selection> {
        cut.check(self.trace()).map(|()| Selection::new(self, cut.clone()))
    }
}

impl Selection {
    fn new(run: &Run, cut: Cut) -> Self {
        Self {
            run: run.clone(),
            window: cut.window(run.origin()),
            cut,
            choice: None,
            pairs_messages: true,
            last_times: OnceLock::new(),
        }
    }

    /// The run that this is a part of.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// The run's trace, whose definitions give events their meaning.
    pub fn trace(&self) -> &Trace {
        self.run.trace()
    }

    /// The ranks that are kept.
    pub fn ranks(&self) -> impl Iterator<Item = &Rank> {
        self.indices().map(|index| index.rank(self.trace()))
    }

    /// The times between which the kept events lie. The first call takes a pass over them.
    pub fn span(&self) -> (Time, Time) {
        let first = self.run.clocks().first_time(self.trace(), self.indices());
        self.window
            .span_of(first, self.last_times().iter().flatten().copied().fold(first, Time::max))
    }

    /// The warnings of the input, of clock repair and of the choice of ranks.
    pub fn warnings(&self) -> Warnings {
        let mut warnings = self.trace().warnings().clone();
        warnings.merge(self.run.warnings().clone());
        warnings.merge(self.run.clocks().warnings().clone());
        let size = self.trace().world_size();
        if let Some(rank) = self.cut.rank_set().and_then(|set| set.first_from(size)) {
            warnings.warn("ranks_beyond_run", "lists in --ranks that go beyond the run", || {
                format!("rank {rank}, but the run had {}", counted(size.into(), "rank"))
            });
        }
        warnings
    }

    /// Gives `sink` the kept events by their repaired time, and returns the warnings of the cut.
    ///
    /// # Errors
    ///
    /// Those of `sink`, or if the work is cancelled.
    pub fn events<'a>(&'a self, sink: impl FnMut(&Event<'a>) -> Result<()>) -> Result<Warnings> {
        self.events_in(self.window, sink)
    }

    /// Gives `sink` the kept states, instants and messages, each as it ends. States that never end
    /// and halves without a partner may come last. It returns warnings about those.
    ///
    /// # Errors
    ///
    /// Those of `sink` and of [`Timeline::push`], or if the work is cancelled.
    pub fn items<'a>(&'a self, mut sink: impl FnMut(&Item<'a>) -> Result<()>) -> Result<Warnings> {
        self.item_batches(&mut |items| items.iter().try_for_each(&mut sink))
    }

    /// Like [`Self::events`], with another window than the cut's.
    pub(crate) fn events_in<'a>(
        &'a self,
        window: Window,
        mut sink: impl FnMut(&Event<'a>) -> Result<()>,
    ) -> Result<Warnings> {
        self.event_batches(window, &mut |events| events.iter().try_for_each(&mut sink))
    }

    /// The events of `window`, which another thread reads meanwhile. Taking them a batch at a time
    /// lets all sinks share one compiled copy of that work.
    fn event_batches<'a>(
        &'a self,
        window: Window,
        sink: Batches<'_, Event<'a>>,
    ) -> Result<Warnings> {
        relay_batches(
            self.context(),
            |sender| self.read(window, &mut |events| sender.send_all(events)),
            sink,
        )
    }

    fn item_batches<'a>(&'a self, sink: Batches<'_, Item<'a>>) -> Result<Warnings> {
        relay_batches(self.context(), |sender| self.items_here(|item| sender.send(*item)), sink)
    }

    /// Like [`Self::items`], but it pairs the events on this thread. A sink that has much to do
    /// should pass that on to a [`relay`](crate::relay::relay).
    pub(crate) fn items_here<'a>(
        &'a self,
        mut sink: impl FnMut(&Item<'a>) -> Result<()>,
    ) -> Result<Warnings> {
        let new = if self.pairs_messages { Timeline::new } else { Timeline::of_halves };
        let mut timeline = new(self.trace());
        let reads_apart = self.ranks().count() > FEW_RANKS || self.context().threads > 2;
        let mut pair = |events: &[Event<'a>]| {
            events.iter().try_for_each(|event| {
                timeline.push(
                    event,
                    #[inline(always)]
                    |item| sink(item),
                )
            })
        };
        let mut warnings = match reads_apart {
            true => self.event_batches(self.window, &mut pair),
            false => self.read(self.window, &mut pair),
        }?;
        warnings.merge(self.finish_timeline(timeline, &mut sink)?);
        Ok(warnings)
    }

    /// The part of this selection that `choice` keeps. A least duration takes a pass over it.
    pub(crate) fn narrowed(&self, mut choice: Choice) -> Result<Self> {
        if choice.min_duration > 0.0 {
            choice.find_short(self.trace(), |visit| {
                let mut visit = |events: &[_]| {
                    visit(events);
                    Ok(())
                };
                self.read(self.window, &mut visit).map(drop)
            })?;
        }
        Ok(Self { choice: Some(choice), ..self.clone() })
    }

    /// Without pairing, each half is an item by itself, and knows its peer even if that is not kept.
    pub(crate) fn with_pairing(&self, pairs_messages: bool) -> Self {
        Self { pairs_messages, ..self.clone() }
    }

    /// The same window of every rank.
    pub(crate) fn with_all_ranks(&self) -> Self {
        Self::new(&self.run, self.cut.clone().ranks(None).clone())
    }

    /// Whether it lacks some of the run's ranks or time.
    pub(crate) fn is_cut(&self) -> bool {
        self.cut.rank_set().is_some() || !self.window.is_whole()
    }

    /// Whether any of its ranks has lost records in the middle of its log.
    pub(crate) fn has_gap(&self) -> bool {
        self.ranks().any(Rank::has_gap)
    }

    pub(crate) fn is_filtered(&self) -> bool {
        self.choice.is_some()
    }

    pub(crate) fn keeps_rank(&self, world_rank: u32) -> bool {
        self.cut.keeps(world_rank)
    }

    pub(crate) fn context(&self) -> &Context {
        self.run.context()
    }

    pub(crate) fn window(&self) -> Window {
        self.window
    }

    /// The positions of the ranks that are kept.
    pub(crate) fn indices(&self) -> impl Iterator<Item = RankIndex> {
        RankIndex::all(self.trace()).filter(|&index| self.keeps(index))
    }

    pub(crate) fn keeps(&self, index: RankIndex) -> bool {
        self.cut.keeps(index.rank(self.trace()).number())
    }

    /// Gives `sink` the events of the kept ranks in `window` by time, a few at once.
    fn read<'a>(&'a self, window: Window, sink: Batches<'_, Event<'a>>) -> Result<Warnings> {
        let task =
            self.context().task(Stage::Converting, self.ranks().map(Rank::event_count).sum())?;
        let mut order = self.in_time_order();
        let is_cut = self.pairs_messages && self.cut.rank_set().is_some() || !window.is_whole();
        let mut cutter = is_cut.then(|| Cutter::new(self, window));
        let mut sieve = self.choice.as_ref().map(|choice| Sieve::new(self.trace(), choice));
        let mut meter = task.meter();
        while let Some(burst) = order.next_burst() {
            meter.advance(burst.len() as u64)?;
            let burst = match &mut cutter {
                None => burst,
                Some(cutter) if cutter.is_done() => break,
                Some(cutter) => cutter.keep(burst),
            };
            sink(sieve.as_mut().map_or(burst, |sieve| sieve.keep(burst)))?;
        }
        Ok(cutter.map(Cutter::finish).unwrap_or_default())
    }

    /// The time of the last record of each kept rank.
    fn last_times(&self) -> &PerRank<Option<Time>> {
        let (trace, clocks) = (self.trace(), self.run.clocks());
        let last = |index| self.keeps(index).then(|| clocks.last_time(trace, index));
        self.last_times
            .get_or_init(|| self.context().map(RankIndex::all(trace), last).into_iter().collect())
    }
}
