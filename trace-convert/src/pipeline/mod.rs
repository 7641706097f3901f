//! The stages between the input files and any output: clock repair, time order and the cut.

mod cut;
mod early;
mod relay;
mod window;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Result, bail};
use rayon::prelude::*;
use trace_format::timeline::{Item, Timeline};
use trace_format::{Event, OpenOptions, Rank, Time, TimeOrder, Trace, Warnings};

use crate::cli::{CutArgs, RankSet, TraceArgs, UsageError, check_exist};
use crate::clock::Clocks;
use crate::console::{Console, Meter, counted};
use cut::Cut;
pub use relay::{Belt, relay};
pub use window::Window;

/// Up to this many ranks, ordering and pairing their events fit in the cache of one core.
const FEW_RANKS: usize = 256;

/// An open trace with its clocks fitted, which can be run through as often as wanted.
pub struct Pipeline {
    pub trace: Trace,
    pub clocks: Clocks,
    /// Where scratch files go.
    pub temp_dir: PathBuf,
    pub window: Window,
    ranks: Option<RankSet>,
    origin: Time,
    last_times: OnceLock<Vec<Option<Time>>>,
    console: Console,
}

impl Pipeline {
    /// Opens the inputs. `output_folder` is the default place for scratch files.
    pub fn open(
        args: &TraceArgs,
        cut: &CutArgs,
        output_folder: Option<&Path>,
        console: &Console,
    ) -> Result<Self> {
        if cut.until.is_some_and(|until| until <= cut.from.unwrap_or(0.0)) {
            bail!(UsageError(
                "--until must be greater than --from, which is 0 by default".to_owned()
            ));
        }
        check_exist(&args.inputs)?;
        let temp_dir = args.reading.temp_dir(output_folder)?;
        let trace = {
            let bar = console.progress("reading", 1);
            bar.tick();
            OpenOptions::new().temp_dir(&temp_dir).open(&args.inputs)?
        };
        args.reading.check(trace.warnings())?;
        if cut
            .ranks
            .as_ref()
            .is_some_and(|set| !trace.ranks().iter().any(|rank| set.contains(rank.number())))
        {
            bail!(
                "--ranks selects none of the ranks in the trace, whose run had {}; `info` lists them",
                trace.world_size()
            );
        }

        let clocks = Clocks::new(&trace, args.clock, console);
        let origin = first_time(&trace, &clocks, 0..trace.ranks().len());
        let [from, until] =
            [cut.from, cut.until].map(|seconds| seconds.map(|seconds| origin + seconds));
        Ok(Self {
            trace,
            clocks,
            temp_dir,
            ranks: cut.ranks.clone(),
            origin,
            window: Window { from, until },
            last_times: OnceLock::new(),
            console: *console,
        })
    }

    /// The time of the whole trace's first record.
    pub fn origin(&self) -> Time {
        self.origin
    }

    /// The ranks that the cut keeps.
    pub fn ranks(&self) -> impl Iterator<Item = &Rank> {
        self.positions().map(|position| &self.trace.ranks()[position])
    }

    /// The times between which the kept events lie. The first call takes a pass over them.
    pub fn span(&self) -> (Time, Time) {
        let Window { from, until } = self.window;
        let start = from.unwrap_or_else(|| first_time(&self.trace, &self.clocks, self.positions()));
        let last = self.last_times().iter().flatten().copied().fold(start, Time::max);
        (start, until.map_or(last, |until| until.min(last)))
    }

    /// The warnings of the input, of clock repair and of the choice of ranks.
    pub fn warnings(&self) -> Warnings {
        let mut warnings = self.trace.warnings().clone();
        warnings.merge(self.clocks.warnings().clone());
        let size = self.trace.world_size();
        if let Some(rank) = self.ranks.as_ref().and_then(|set| set.first_from(size)) {
            warnings.warn("ranks_beyond_run", "lists in --ranks that go beyond the run", || {
                format!("rank {rank}, but the run had {}", counted(size.into(), "rank"))
            });
        }
        warnings
    }

    /// Gives `sink` the kept events by time, which another thread reads meanwhile.
    pub fn events<'a>(&'a self, sink: impl FnMut(&Event<'a>) -> Result<()>) -> Result<Warnings> {
        self.events_in(self.window, sink)
    }

    /// The same, with another window than the user's.
    pub fn events_in<'a>(
        &'a self,
        window: Window,
        sink: impl FnMut(&Event<'a>) -> Result<()>,
    ) -> Result<Warnings> {
        relay(|belt| self.read(window, |events| belt.put_all(events)), sink)
    }

    /// Gives `sink` the kept states, instants and messages, each as it ends. States that never end
    /// and halves without a partner may come last.
    ///
    /// It pairs them on this thread, so a sink with much to do should pass that on to a [`relay()`].
    pub fn items_here<'a>(
        &'a self,
        mut sink: impl FnMut(&Item<'a>) -> Result<()>,
    ) -> Result<Warnings> {
        let mut timeline = Timeline::new(&self.trace);
        let reads_apart = self.ranks().count() > FEW_RANKS || rayon::current_num_threads() > 2;
        let mut warnings = if reads_apart {
            self.events(|event| {
                timeline.push(
                    event,
                    #[inline(always)]
                    |item| sink(item),
                )
            })
        } else {
            self.read(self.window, |events| {
                events.iter().try_for_each(|event| {
                    timeline.push(
                        event,
                        #[inline(always)]
                        |item| sink(item),
                    )
                })
            })
        }?;
        warnings.merge(timeline.finish(sink)?);
        Ok(warnings)
    }

    /// Like [`Self::items_here`], but another thread finds the items meanwhile.
    pub fn items<'a>(&'a self, sink: impl FnMut(&Item<'a>) -> Result<()>) -> Result<Warnings> {
        relay(|belt| self.items_here(|item| belt.put(*item)), sink)
    }

    /// Gives `sink` the events of the kept ranks in `window` by time, a few at once.
    fn read<'a>(
        &'a self,
        window: Window,
        mut sink: impl FnMut(&[Event<'a>]) -> Result<()>,
    ) -> Result<Warnings> {
        let bar = self.console.progress("converting", self.ranks().map(Rank::event_count).sum());
        let mut correctors: Vec<_> =
            self.positions().filter_map(|position| self.clocks.corrector(position)).collect();
        let streams = self.ranks().map(|rank| self.trace.rank_events(rank.number()));
        let mut order = TimeOrder::new(streams, |stream, events| {
            if let Some(corrector) = correctors.get_mut(stream) {
                corrector.correct(events);
            }
        });
        let is_cut = self.ranks.is_some() || !window.is_whole();
        let (mut cut, mut meter) = (is_cut.then(|| Cut::new(self, window)), Meter::new(&bar));
        while let Some(burst) = order.next_burst() {
            meter.advance(burst.len() as u64);
            sink(match &mut cut {
                None => burst,
                Some(cut) if cut.is_done() => break,
                Some(cut) => cut.keep(burst),
            })?;
        }
        Ok(cut.map(Cut::finish).unwrap_or_default())
    }

    fn positions(&self) -> impl Iterator<Item = usize> {
        (0..self.trace.ranks().len())
            .filter(|&position| self.keeps(self.trace.ranks()[position].number()))
    }

    fn keeps(&self, rank: u32) -> bool {
        self.ranks.as_ref().is_none_or(|set| set.contains(rank))
    }

    /// The time of the last record of each kept rank, by position.
    fn last_times(&self) -> &[Option<Time>] {
        let last = |(position, rank): (_, &Rank)| {
            self.keeps(rank.number()).then(|| self.clocks.last_time(&self.trace, position))
        };
        self.last_times
            .get_or_init(|| self.trace.ranks().par_iter().enumerate().map(last).collect())
    }
}

/// The time of the first record of the ranks at `positions`.
fn first_time(trace: &Trace, clocks: &Clocks, positions: impl Iterator<Item = usize>) -> Time {
    let firsts = positions.filter_map(|position| clocks.events(trace, position).next());
    firsts.map(|event| event.time).reduce(Time::min).unwrap_or_default()
}
