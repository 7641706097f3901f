//! A set of files, opened as one trace.

mod folder;
mod foreign;
mod format;
mod importer;
mod input;
mod open;
mod order;
mod roster;
mod scratch;
#[cfg(feature = "mmap")]
mod snapshot;
mod spool;
mod streams;

use std::path::{Path, PathBuf};

pub use format::Format;
pub use input::Input;
pub use open::{Excerpt, OpenOptions};
pub use order::TimeOrder;
pub use roster::{Ending, Rank};
pub use streams::RankEvents;

pub(crate) use format::Layout;
pub(crate) use importer::Importer;
pub(crate) use input::{Source, Store};
pub(crate) use roster::Roster;
pub(crate) use scratch::{Buffer, Scratch};
use streams::Streams;

use crate::calls::Channel;
use crate::knowledge::Knowledge;
use crate::timeline::Items;
use crate::{
    Category, CategoryId, CommId, Communicator, Counter, CounterId, Fact, Result, Site, Stacks,
    Warnings, clog2,
};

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
    stacks: Stacks,
    counters: Vec<Counter>,
    knowledge: Knowledge,
    ranks: Vec<Rank>,
    /// For each world rank up to the highest, its position in `ranks`.
    positions: Vec<Option<u32>>,
    world_size: u32,
    pub(crate) warnings: Warnings,
    pub(crate) realigned: foldhash::HashSet<Channel>,
}

/// What a format makes of its files, besides the events.
pub(crate) struct Contents {
    pub categories: Vec<Category>,
    /// The world comes first. Its members are filled in from the roster.
    pub communicators: Vec<Communicator>,
    pub sites: Vec<Site>,
    pub stacks: Stacks,
    pub counters: Vec<Counter>,
    pub knowledge: Knowledge,
    pub roster: Roster,
    pub warnings: Warnings,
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

    /// Gives each category the name that `rename` makes of its own, if that makes any. What a
    /// category means stays as it is.
    pub fn rename_categories(&mut self, rename: impl Fn(&str) -> Option<String>) {
        for category in &mut self.categories {
            rename(&category.name).into_iter().for_each(|name| category.name = name);
        }
    }

    /// The communicators. Some may be empty, so that the others keep the numbers they had.
    pub fn communicators(&self) -> &[Communicator] {
        &self.communicators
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

    /// The stacks that samples refer to.
    pub fn stacks(&self) -> &Stacks {
        &self.stacks
    }

    /// The same, so that their addresses can be resolved.
    pub fn stacks_mut(&mut self) -> &mut Stacks {
        &mut self.stacks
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
    pub fn shared(&self) -> Option<clog2::Shared> {
        let Streams::Clog2(streams) = &self.streams else { return None };
        Some(clog2::Shared::of(self, streams))
    }

    /// For each part of a rank's file that damage has taken, how many of its events come before. This
    /// reads the rank. It is empty unless the file is plain CLOG2, and has no counts of its own, or is
    /// a merge or an OTF2 archive of such a file.
    pub fn gaps(&self, rank: u32) -> Vec<u64> {
        #[cfg(feature = "otf2")]
        if let Streams::Otf2(streams) = &self.streams {
            return streams.gaps(rank);
        }
        let Streams::Clog2(streams) = &self.streams else { return Vec::new() };
        let events = streams.events(rank, |file| self.store.bytes(file), &self.communicators);
        events.filter(|_| !streams.is_stepwise(rank)).map(clog2::Events::gaps).unwrap_or_default()
    }

    /// Looks for lost halves on the channels between each sender and receiver that `is_doubted`, and
    /// returns those whose times show that pairing in order is wrong. In CLOG2 each of their receives
    /// then finds its own send, or none where that cannot be told. Opening does this behind a gap.
    pub fn realign(&mut self, is_doubted: impl Fn([u32; 2]) -> bool) -> Vec<Channel> {
        clog2::realign(self, &is_doubted, false)
    }

    /// Calls `attempt`, and takes back whatever that has [realigned](Self::realign) if it gives nothing.
    pub fn tentatively<T>(&mut self, attempt: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let amendments = self.clog2_mut().map(|streams| streams.amendments.clone());
        let before = (self.realigned.clone(), self.warnings.clone());
        let outcome = attempt(self);
        if outcome.is_none() {
            (self.realigned, self.warnings) = before;
            if let Some((streams, amendments)) = self.clog2_mut().zip(amendments) {
                streams.amendments = amendments;
            }
        }
        outcome
    }

    /// Whether a channel has been [realigned](Self::realign), so that its pairs are right although
    /// its counts may differ.
    pub fn is_realigned(&self, channel: Channel) -> bool {
        #[cfg(feature = "otf2")]
        if let Streams::Otf2(streams) = &self.streams {
            return streams.is_realigned(channel);
        }
        self.realigned.contains(&channel)
    }

    pub(crate) fn clog2_mut(&mut self) -> Option<&mut clog2::Streams> {
        if let Streams::Clog2(streams) = &mut self.streams { Some(streams) } else { None }
    }

    /// The events of one world rank, in the order in which it logged them.
    pub fn rank_events(&self, rank: u32) -> RankEvents<'_> {
        self.streams.events(rank, &self.store, &self.communicators)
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
