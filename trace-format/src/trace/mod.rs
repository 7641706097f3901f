//! A set of files, opened as one trace.

mod batches;
mod folder;
mod format;
mod importer;
mod input;
mod open;
mod order;
mod roster;
mod scratch;
mod spool;
pub(crate) mod unlogged;

use std::iter::FusedIterator;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

pub use format::Format;
pub use input::Input;
pub use open::OpenOptions;
pub use order::TimeOrder;
pub use roster::{Ending, Rank};

pub(crate) use format::Layout;
pub(crate) use importer::Importer;
pub(crate) use input::{Source, Store};
pub(crate) use roster::Roster;
pub(crate) use scratch::{Buffer, Scratch};

use crate::knowledge::Knowledge;
use crate::timeline::Items;
use crate::{
    Category, CategoryId, CommId, Communicator, Counter, CounterId, Event, Fact, Result, Site,
    Warnings, clog2, otf2,
};
use batches::{Batches, Decoder};
use unlogged::{Amended, Amendment};

/// The files of one run, in any one format, as definitions and each rank's events.
///
/// Opening reads the files once. Events are then read as often as wanted, in memory that does not
/// grow with their number. The files must not change while the trace is open.
#[derive(Debug)]
pub struct Trace {
    format: Format,
    store: Store,
    streams: Streams,
    categories: Vec<Category>,
    communicators: Vec<Communicator>,
    sites: Vec<Site>,
    counters: Vec<Counter>,
    knowledge: Knowledge,
    ranks: Vec<Rank>,
    /// For each world rank up to the highest, its position in `ranks`.
    positions: Vec<Option<u32>>,
    world_size: u32,
    /// By world rank, for the few ranks that have any.
    amendments: foldhash::HashMap<u32, Vec<Amendment>>,
    warnings: Warnings,
}

/// What a format makes of its files, besides the events.
pub(crate) struct Contents {
    pub categories: Vec<Category>,
    /// The world comes first. Its members are filled in from the roster.
    pub communicators: Vec<Communicator>,
    pub sites: Vec<Site>,
    pub counters: Vec<Counter>,
    pub knowledge: Knowledge,
    pub roster: Roster,
    pub warnings: Warnings,
}

#[derive(Debug)]
enum Streams {
    Clog2(clog2::Streams),
    Otf2(Box<otf2::Streams>),
    Spooled(spool::Sorted),
}

impl Trace {
    /// Opens files, and folders of per-rank files, with the default [`OpenOptions`]. A folder
    /// without logs of its own stands for its subfolders, such as one for each node.
    ///
    /// # Errors
    ///
    /// If a file cannot be read or is no trace, or the files are not those of one run. Damage is
    /// no error while anything can be read: see [`Self::warnings`].
    pub fn open(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        OpenOptions::new().open(paths)
    }

    /// The format of the files.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The files that were read.
    pub fn paths(&self) -> &[PathBuf] {
        self.store.paths()
    }

    /// What was damaged, missing or guessed.
    pub fn warnings(&self) -> &Warnings {
        &self.warnings
    }

    /// The number of ranks in the run, including those whose files are missing.
    pub fn world_size(&self) -> u32 {
        self.world_size
    }

    /// The ranks that have events, in order.
    pub fn ranks(&self) -> &[Rank] {
        &self.ranks
    }

    /// Where a world rank is in [`Self::ranks`].
    #[inline]
    pub fn position(&self, rank: u32) -> Option<usize> {
        self.positions.get(rank as usize)?.map(|position| position as usize)
    }

    /// The kinds of state and instant, including those that are defined and never occur.
    pub fn categories(&self) -> &[Category] {
        &self.categories
    }

    /// One category.
    ///
    /// # Panics
    ///
    /// May panic if the id is from another trace.
    #[inline]
    pub fn category(&self, id: CategoryId) -> &Category {
        &self.categories[id.index()]
    }

    /// The communicators. Some may be empty, so that the others keep the numbers they had.
    pub fn communicators(&self) -> &[Communicator] {
        &self.communicators
    }

    /// Whether the files say on which communicator a call was made. If not, all are on the world.
    pub fn knows_communicators(&self) -> bool {
        self.knows(Fact::Communicators)
    }

    /// Whether the tracer recorded `fact`.
    #[inline]
    pub fn knows(&self, fact: Fact) -> bool {
        self.knowledge.has(fact)
    }

    /// The call sites that events refer to, by [`SiteId::index`](crate::SiteId::index).
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// The same, so that their addresses can be resolved to functions and lines.
    pub fn sites_mut(&mut self) -> &mut [Site] {
        &mut self.sites
    }

    /// The counters that events give values of.
    pub fn counters(&self) -> &[Counter] {
        &self.counters
    }

    /// One counter.
    ///
    /// # Panics
    ///
    /// May panic if the id is from another trace.
    #[inline]
    pub fn counter(&self, id: CounterId) -> &Counter {
        &self.counters[id.index()]
    }

    /// One communicator.
    ///
    /// # Panics
    ///
    /// May panic if the id is from another trace.
    #[inline]
    pub fn communicator(&self, id: CommId) -> &Communicator {
        &self.communicators[id.index()]
    }

    /// What lets some of its files be read without the others, if its format allows that.
    #[doc(hidden)]
    pub fn shared(&self) -> Option<clog2::Shared> {
        let Streams::Clog2(streams) = &self.streams else { return None };
        Some(clog2::Shared::of(self, streams, &self.amendments))
    }

    /// The events of one world rank, in the order in which it logged them.
    pub fn rank_events(&self, rank: u32) -> RankEvents<'_> {
        let batched = |decoder| Cursor::Batched(Batches::new(decoder));
        let cursor = match &self.streams {
            Streams::Clog2(streams) => {
                let events = streams.events(rank, &self.store, &self.communicators);
                events.map(|events| match self.amendments.get(&rank) {
                    Some(list) => batched(Decoder::Amended(Box::new(Amended::new(events, list)))),
                    None => Cursor::Clog2(events),
                })
            }
            Streams::Otf2(streams) => {
                streams.events(rank, &self.store).map(|it| batched(Decoder::Otf2(Box::new(it))))
            }
            Streams::Spooled(spool) => Some(batched(Decoder::Spooled(spool.events(rank)))),
        };
        RankEvents(cursor.unwrap_or_else(|| batched(Decoder::Spooled(spool::Events::default()))))
    }

    /// The events of all ranks, by time.
    pub fn events(&self) -> TimeOrder<'_> {
        TimeOrder::new(self.ranks.iter().map(|rank| self.rank_events(rank.number())), |_, _| {})
    }

    /// The states, instants and messages, each as soon as it is complete.
    pub fn timeline(&self) -> Items<'_> {
        Items::new(self)
    }
}

/// The events of one rank: see [`Trace::rank_events`].
#[derive(Clone, Debug)]
pub struct RankEvents<'a>(Cursor<'a>);

#[derive(Clone, Debug)]
enum Cursor<'a> {
    Clog2(clog2::Events<'a>),
    Batched(Batches<'a>),
}

impl<'a> RankEvents<'a> {
    /// Shows `visit` the next events until it breaks, or there are no more. In a hot loop this is
    /// several times as fast as [`Iterator::next`], most of all if `visit` is `#[inline(always)]`.
    #[inline(always)]
    pub fn visit<B>(
        &mut self,
        mut visit: impl FnMut(&Event<'a>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        match &mut self.0 {
            Cursor::Clog2(events) => events.visit(visit),
            Cursor::Batched(events) => {
                while let Some(event) = events.next() {
                    visit(event)?;
                }
                ControlFlow::Continue(())
            }
        }
    }
}

impl<'a> Iterator for RankEvents<'a> {
    type Item = Event<'a>;

    fn next(&mut self) -> Option<Event<'a>> {
        self.visit(|event| ControlFlow::Break(*event)).break_value()
    }
}

impl FusedIterator for RankEvents<'_> {}
