//! Opening an archive as one trace.
//!
//! Events are read in place. [`events`] turns a rank's records into events, and is run once when
//! the archive is opened. That first pass is the [`survey`]: it counts the events, finds damage,
//! fills the [`catalog`] with the definitions that are really used, and notes what a later pass
//! could not tell from the record at hand.

mod archive;
mod calls;
mod catalog;
mod clock;
mod communicators;
mod definitions;
mod events;
mod locations;
mod marks;
mod messages;
mod requests;
mod salvage;
mod survey;
mod values;

use std::collections::BTreeMap;
use std::ops::Range;

use archive::Archive;
use catalog::Catalog;
use clock::Timer;
use communicators::Resolver;
use definitions::Definitions;
use events::Translator;
use locations::Location;
use requests::Hindsight;
use survey::{Pass, Survey};

use super::FileKind;
use crate::trace::{Buffer, Contents, Layout, OpenOptions, Roster, Source, Store};
use crate::{Event, Result, Warnings};

/// The events that are made at once.
const BATCH: usize = 28;

pub(crate) fn sniff(head: &[u8]) -> Option<Layout> {
    FileKind::of(head).map(|_| Layout::Merged)
}

pub(crate) fn open(sources: &[Source<'_>], options: &OpenOptions) -> Result<(Contents, Streams)> {
    let mut warnings = Warnings::default();
    let archive = Archive::sort(sources, &mut warnings)?;
    let mut definitions = Definitions::read(&archive, &mut warnings);
    salvage::complete(&mut definitions, &archive, &mut warnings);
    let (processes, world) = locations::arrange(&definitions, &archive, &mut warnings)?;

    let timer = definitions.timer.unwrap_or_default();
    let guessed = salvage::world_sized_comms(&definitions, &archive, world.size, &mut warnings);
    let resolver = Resolver::new(&definitions, world, guessed);
    let mut survey = Survey::new(&definitions, resolver, sources, options, warnings);
    let mut roster = Roster::default();
    roster.claim_world_size(processes.len() as u32);
    let mut ranks = BTreeMap::new();
    for (number, process) in (0..).zip(processes) {
        let Some(first) = process.locations.first() else { continue };
        let bytes = |source: usize| sources[source].bytes;
        let mut translator = Translator::new(number, &process.locations, timer, bytes);
        let found = survey.take_rank(number, |pass| {
            let mut events = 0;
            translator.fill(pass, &mut events, usize::MAX);
            events
        })?;
        if found.events > 0 {
            let rank = roster.enrol(number, &sources[first.source])?;
            rank.events = found.events;
            rank.gap = found.gap.filter(|&gap| gap < found.events);
            rank.complete = !found.is_cut;
            rank.threads = process.thread_names.len().max(1) as u32;
            rank.thread_names = process.thread_names;
            rank.host = process.host;
            ranks.insert(number, (process.locations, found.notes));
        }
    }
    let (contents, catalog, notes, hindsight) = survey.finish(roster)?;
    Ok((contents, Streams { ranks, timer, catalog, notes, hindsight }))
}

/// All that is needed to read any rank of an archive.
#[derive(Debug)]
pub(crate) struct Streams {
    /// Each rank's locations, and its part of `notes`.
    ranks: BTreeMap<u32, (Vec<Location>, Range<usize>)>,
    timer: Timer,
    catalog: Catalog,
    notes: Buffer,
    hindsight: Buffer,
}

impl Streams {
    pub fn events<'a>(&'a self, rank: u32, store: &'a Store) -> Option<Events<'a>> {
        let (locations, notes) = self.ranks.get(&rank)?;
        let translator = Translator::new(rank, locations, self.timer, |index| store.bytes(index));
        let hindsight = Hindsight::of_rank(self.hindsight.items(), rank);
        let translator = translator.after_survey(&self.notes[notes.clone()], hindsight);
        Some(Events { translator, catalog: &self.catalog })
    }
}

/// One rank's events.
#[derive(Clone, Debug)]
pub(crate) struct Events<'a> {
    translator: Translator<'a>,
    catalog: &'a Catalog,
}

impl<'a> Events<'a> {
    /// Appends the next few events, or none at the end.
    pub fn fill(&mut self, out: &mut Vec<Event<'a>>) {
        // The last record may add a few more.
        out.reserve(BATCH + 4);
        self.translator.fill(&mut Pass::Later(self.catalog), out, BATCH);
    }
}
