//! The first pass over the events, and what it leaves for the later ones.

use std::ops::Range;

use foldhash::HashMap;

use super::catalog::{Catalog, Lists, Region};
use super::communicators::{Resolver, Side, Subject};
use super::definitions::Definitions;
use super::locations::Location;
use super::matched::is_matched_receive;
use super::notes::Legend;
use super::requests::{Completions, Hindsight};
use super::values::Values;
use crate::knowledge::Knowledge;
use crate::mpi::{Flow, Operation};
use crate::trace::{Buffer, Contents, OpenOptions, Roster, Scratch, Source};
use crate::{CommId, CounterId, Error, ErrorKind, Fact, Place, Process, Result, StackId, Warnings};

/// The survey looks things up in the definitions, and later passes find them in its catalog.
pub(super) enum Pass<'p, 'd> {
    Survey(&'p mut Survey<'d>),
    Later(&'p Catalog),
}

impl<'d> Pass<'_, 'd> {
    #[inline(always)]
    pub fn catalog(&self) -> &Catalog {
        match self {
            Self::Survey(survey) => &survey.catalog,
            Self::Later(catalog) => catalog,
        }
    }

    #[inline(always)]
    pub fn survey(&mut self) -> Option<&mut Survey<'d>> {
        match self {
            Self::Survey(survey) => Some(survey),
            Self::Later(_) => None,
        }
    }

    pub fn region(&mut self, id: u32) -> Option<Region> {
        self.catalog().region(id).copied().or_else(|| Some(self.survey()?.add_region(id)))
    }

    pub fn context(&mut self, id: u32) -> Option<Region> {
        self.catalog().contexts.get(&id).copied().or_else(|| {
            let Survey { catalog, lists, .. } = self.survey()?;
            Some(*catalog.contexts.entry(id).or_insert(lists.context(id)))
        })
    }

    pub fn stack(&mut self, context: u32) -> Option<StackId> {
        if let Some(Survey { catalog, lists, definitions, .. }) = self.survey() {
            catalog.sampling_period = definitions.sampling_period;
            catalog.stacks.entry(context).or_insert_with(|| lists.stack(context));
        }
        *self.catalog().stacks.get(&context)?
    }

    pub fn side(&mut self, subject: Subject, rank: u32) -> Option<Side> {
        self.catalog().subjects.side(subject, rank).or_else(|| {
            let Survey { catalog, resolver, .. } = self.survey()?;
            Some(resolver.resolve(&mut catalog.subjects, subject, rank))
        })
    }

    /// The communicator that a subject is, of which the rank need not be a member.
    pub fn communicator(&mut self, subject: Subject, rank: u32) -> Option<CommId> {
        self.side(subject, rank);
        self.catalog().subjects.communicator(subject)
    }

    pub fn metric(&mut self, id: u32, count: usize) -> &[(CounterId, f64)] {
        match self {
            Self::Survey(Survey { catalog, lists, .. }) => {
                catalog.metrics.entry(id).or_insert_with(|| lists.metric(id, count))
            }
            Self::Later(catalog) => catalog.metrics.get(&id).map_or(&[], Vec::as_slice),
        }
    }

    pub fn group(&mut self, id: u32) -> &[u32] {
        match self {
            Self::Survey(Survey { catalog, resolver, .. }) => {
                catalog.groups.entry(id).or_insert_with(|| resolver.world_ranks(id))
            }
            Self::Later(catalog) => catalog.groups.get(&id).map_or(&[], Vec::as_slice),
        }
    }

    /// Counts something for which the events have no counterpart.
    pub fn leave_out(&mut self, count: usize, what: &str, place: Place) {
        if let Some(survey) = self.survey() {
            survey.warnings.warn_many(
                "otf2_records_left_out",
                "OTF2 records and attributes that are not carried over, which `dump` shows",
                count as u64,
                || format!("{what} on {place}"),
            );
        }
    }
}

/// What the survey found on one rank.
#[derive(Default)]
pub(super) struct Findings {
    pub events: u64,
    /// The events before the first damage.
    pub gap: Option<u64>,
    pub is_cut: bool,
    pub process: Option<Process>,
    /// Its part of the notes.
    pub notes: Range<usize>,
}

pub(super) struct Survey<'d> {
    pub definitions: &'d Definitions<'d>,
    pub lists: Lists<'d>,
    pub warnings: Warnings,
    pub completions: Completions,
    pub completed_requests: u64,
    pub logs_matched_receives: bool,
    /// The rank's I/O operations that are under way, by handle and matching id, with their modes.
    pub transfers: HashMap<(u32, u64), (u8, Values)>,
    pub catalog: Catalog,
    resolver: Resolver<'d>,
    sources: &'d [Source<'d>],
    pub rank: Findings,
    /// The values of instants and attributes, repacked as cargo, in the order of their events.
    notes: Scratch,
    hindsight: Scratch,
    /// The first failure to write to those two.
    failure: Result<()>,
}

impl<'d> Survey<'d> {
    pub fn new(
        definitions: &'d Definitions<'d>,
        resolver: Resolver<'d>,
        legend: Option<Legend>,
        sources: &'d [Source<'d>],
        options: &OpenOptions,
        warnings: Warnings,
    ) -> Self {
        let mut catalog = Catalog::default();
        catalog.legend = legend;
        catalog.counts_partners = definitions.regions.values().any(|region| region.is_mpi);
        Self {
            definitions,
            lists: Lists::new(definitions),
            warnings,
            completions: Completions::new(),
            completed_requests: 0,
            logs_matched_receives: false,
            transfers: HashMap::default(),
            catalog,
            resolver,
            sources,
            rank: Findings::default(),
            notes: Scratch::new(options),
            hindsight: Scratch::new(options),
            failure: Ok(()),
        }
    }

    /// Has `count_events` run through one rank. Ranks must come in order.
    pub fn take_rank(
        &mut self,
        rank: u32,
        count_events: impl FnOnce(&mut Pass<'_, 'd>) -> usize,
    ) -> Result<Findings> {
        let start = self.notes.len();
        self.rank.events = count_events(&mut Pass::Survey(self)) as u64;
        let unfinished = self.transfers.drain().count();
        Pass::Survey(self).leave_out(unfinished, "IoOperationBegin", Place::world(rank, 0));
        std::mem::replace(&mut self.failure, Ok(()))?;
        Ok(Findings { notes: start..self.notes.len(), ..std::mem::take(&mut self.rank) })
    }

    /// Whether Score-P has logged calls of `MPI_Mrecv` or `MPI_Imrecv`, and not their messages.
    pub fn lacks_matched_receives(&self) -> bool {
        self.catalog.counts_partners
            && self.catalog.legend.is_none()
            && !self.logs_matched_receives
            && self.lists.categories.iter().any(is_matched_receive)
    }

    /// Returns the trace's contents, the catalog, the notes and the sorted hindsight.
    pub fn finish(self, roster: Roster) -> Result<(Contents, Catalog, Buffer, Buffer)> {
        let mut knowledge = Knowledge::default();
        knowledge.declare(Fact::Communicators);
        knowledge.declare(Fact::IntercommunicatorCalls);
        knowledge.declare(Fact::WindowsAndFiles);
        // EZTrace, which does not mark its regions as MPI's, logs the starts of requests but not
        // their ends, and nothing for `MPI_Sendrecv`.
        if self.catalog.counts_partners {
            knowledge.declare(Fact::EveryMessage);
            if self.completed_requests > 0 {
                knowledge.declare(Fact::Requests);
            }
        }
        let knowledge = self.catalog.legend.as_ref().map_or(knowledge, |legend| legend.knowledge);
        let mut hindsight = self.hindsight.finish()?;
        hindsight.items_mut::<Hindsight>().sort_unstable_by_key(|it| (it.rank, it.posting));
        let Lists { categories, sites, stacks, counters, .. } = self.lists;
        let (communicators, warnings) = (self.resolver.communicators, self.warnings);
        let contents = Contents {
            categories,
            communicators,
            sites,
            stacks: stacks.stacks,
            counters,
            knowledge,
            roster,
            warnings,
        };
        Ok((contents, self.catalog, self.notes.finish()?, hindsight))
    }

    #[cold]
    fn add_region(&mut self, id: u32) -> Region {
        if !self.definitions.regions.contains_key(&id) {
            let what = "OTF2 regions that are not defined, named by a number that may differ from rank to rank";
            self.warnings.warn("undefined_regions", what, || format!("region {id}"));
        }
        let region = self.lists.region(id);
        self.catalog.add_region(id, region);
        let operation = self.lists.categories[region.category.index()].operation();
        if operation == Some(Operation::Collective(Flow::Neighbors)) {
            self.catalog.among_neighbors.push(region.category);
        }
        region
    }

    /// Reports damage in a location's file, after so many events of the rank.
    #[cold]
    pub fn damage(&mut self, error: Error, location: &Location, events: usize) {
        self.note_loss(error.kind() == ErrorKind::Cut, events);
        self.warnings.note_damage(&error.in_file(self.sources[location.source].path));
    }

    /// Notes that the rank's log stops early, or else that it has lost records after so many events.
    pub fn note_loss(&mut self, is_cut: bool, events: usize) {
        match is_cut {
            true => self.rank.is_cut = true,
            false => _ = self.rank.gap.get_or_insert(events as u64),
        }
    }

    pub fn note(&mut self, bytes: &[u8]) {
        if self.failure.is_ok() {
            self.failure = self.notes.push(bytes);
        }
    }

    pub fn remember(&mut self, hindsight: Hindsight) {
        if self.failure.is_ok() {
            self.failure = self.hindsight.push(bytemuck::bytes_of(&hindsight));
        }
    }
}
