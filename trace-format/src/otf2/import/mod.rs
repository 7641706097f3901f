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
mod matched;
mod messages;
mod notes;
mod requests;
mod salvage;
mod samples;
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
use matched::{Census, Receive};
use notes::Legend;
use requests::Hindsight;
use survey::{Pass, Survey};

use super::FileKind;
use crate::calls::Channel;
use crate::trace::{Buffer, Contents, Layout, OpenOptions, Roster, Source, Store};
use crate::{Event, Fact, Result, Warnings};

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
    let legend = archive.anchor.as_ref().and_then(|anchor| Legend::of(anchor, &definitions));
    let resolver = Resolver::new(&definitions, world, guessed, legend.is_some());
    let mut roster = Roster::default();
    roster.claim_world_size(processes.len() as u32);
    roster.claim_world_size(legend.as_ref().map_or(0, |legend| legend.world_size));
    let mut survey = Survey::new(&definitions, resolver, legend, sources, options, warnings);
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
            rank.process = found.process;
            ranks.insert(number, (process.locations, found.notes));
        }
    }
    let lacks_receives = survey.lacks_matched_receives();
    let (mut contents, catalog, notes, hindsight) = survey.finish(roster)?;
    let mut streams = Streams { ranks, timer, catalog, notes, hindsight, matched: BTreeMap::new() };
    if lacks_receives {
        streams.add_matched_receives(&mut contents, sources);
    }
    Ok((contents, streams))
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
    /// By rank, what its calls of `MPI_Mrecv` receive, where the tracer did not log that.
    matched: BTreeMap<u32, Receive>,
}

impl Streams {
    pub fn events<'a>(&'a self, rank: u32, store: &'a Store) -> Option<Events<'a>> {
        self.read(rank, |index| store.bytes(index))
    }

    pub fn gaps(&self, rank: u32) -> Vec<u64> {
        self.catalog.gaps.get(&rank).cloned().unwrap_or_default()
    }

    pub fn is_realigned(&self, channel: Channel) -> bool {
        self.catalog.realigned.contains(&channel)
    }

    fn add_matched_receives(&mut self, contents: &mut Contents, sources: &[Source<'_>]) {
        let mut census = Census::default();
        for mut events in
            self.ranks.keys().filter_map(|&rank| self.read(rank, |it| sources[it].bytes))
        {
            let mut batch = Vec::new();
            events.fill(&mut batch);
            while !batch.is_empty() {
                batch.drain(..).for_each(|event| census.add(&event, &contents.categories));
                events.fill(&mut batch);
            }
        }
        for (number, receive) in census.finish() {
            if let Some((receive, rank)) = receive.zip(contents.roster.get_mut(number)) {
                rank.events += receive.count;
                self.matched.insert(number, receive);
            } else {
                contents.knowledge.retract(Fact::EveryMessage);
                let what = "ranks whose matched receives the tracer did not log, after which arrows may be wrong";
                contents.warnings.warn("unlogged_halves", what, || format!("rank {number}"));
            }
        }
    }

    fn read<'a>(&'a self, rank: u32, bytes: impl Fn(usize) -> &'a [u8]) -> Option<Events<'a>> {
        let (locations, notes) = self.ranks.get(&rank)?;
        let translator = Translator::new(rank, locations, self.timer, bytes);
        let hindsight = Hindsight::of_rank(self.hindsight.items(), rank);
        let translator = translator.after_survey(&self.notes[notes.clone()], hindsight);
        Some(Events { translator, catalog: &self.catalog, matched: self.matched.get(&rank) })
    }
}

/// One rank's events.
#[derive(Clone, Debug)]
pub(crate) struct Events<'a> {
    translator: Translator<'a>,
    catalog: &'a Catalog,
    matched: Option<&'a Receive>,
}

impl<'a> Events<'a> {
    /// Appends the next few events, or none at the end.
    pub fn fill(&mut self, out: &mut Vec<Event<'a>>) {
        // The last record may add a few more.
        out.reserve(BATCH + 4);
        let first = out.len();
        self.translator.fill(&mut Pass::Later(self.catalog), out, BATCH);
        if let Some(matched) = self.matched {
            matched.insert(out, first);
        }
    }
}
