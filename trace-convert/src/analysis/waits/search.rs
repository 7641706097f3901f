//! The search for waits: a sweep with a [`Detector`] for each group of ranks, and between its rounds
//! the little that concerns several groups.

use std::cell::RefCell;

use trace_format::{CommId, Place, Warnings};

use super::candidate::Candidate;
use super::dependency::Dependency;
use super::detector::{Detector, Setting};
use super::epochs::{Epochs, Signal};
use super::finalize;
use super::latencies::{Latencies, SlowLink};
use super::locks::{self, Access};
use super::stores::Stores;
use super::transfer::{Histograms, Links, Timed};
use super::unpaired::Firsts;
use crate::analysis::lifetimes::Lifetimes;
use crate::analysis::locations::Locations;
use crate::analysis::names::Names;
use crate::clock;
use crate::context::Stage;
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::replay::{Inventory, sweep};
use crate::scratch::{Sorted, Sorter};
use crate::selection::Selection;

/// What the search finds.
pub struct Detected {
    pub candidates: Sorted<Candidate>,
    pub dependencies: Sorted<Dependency>,
    pub slow_link: Option<SlowLink>,
    pub locations: Locations,
    pub lifetimes: Lifetimes,
    /// Each rank's seconds in calls that cannot wait, or whose partners are all known.
    pub examined: PerRank<f64>,
    pub timed: Timed,
    /// Those about halves without a partner, and those about waits that cannot be told.
    pub unpaired: Warnings,
    pub warnings: Warnings,
}

/// What a detector cannot judge with only its own ranks.
pub enum Note {
    /// Neighbourhood collectives at this place receive from this world rank.
    Neighbor(Place, u32),
    /// A rank has freed this communicator.
    Freed(CommId),
    Signal(Signal),
    Access(Access),
}

/// Sweeps the whole run, and finds the candidates among the ranks that are kept.
pub fn detect(
    selection: &Selection,
    names: &Names<'_>,
    clock: &clock::Summary,
) -> Result<Detected> {
    let (trace, context, clocks) =
        (selection.trace(), selection.context(), selection.run().clocks());
    let own_inventory;
    let inventory = match clocks.inventory() {
        Some(inventory) => inventory,
        None => {
            own_inventory = Inventory::take(trace, context)?;
            &own_inventory
        }
    };
    let setting = Setting {
        selection,
        trace,
        names,
        inventory,
        links: Links::new(trace, clock),
        window: selection.window(),
        is_kept: RankIndex::all(trace).map(|rank| selection.keeps(rank)).collect(),
        has_cycles: clocks.has_cycles(),
    };
    let mut search = Search {
        setting: &setting,
        epochs: Epochs::default(),
        accesses: Sorter::new(&context.temp_dir),
        freed: Vec::new(),
    };
    let stores = RefCell::new(Stores::new(&context.temp_dir, &setting.is_kept));
    let events = trace.ranks().iter().map(|rank| rank.event_count()).sum();
    let task = context.task(Stage::Analysing, events)?;
    let new = |ranks| Detector::new(&setting, ranks);
    let gather = |all: &mut [_]| search.gather(all, &mut stores.borrow_mut());
    let settle = || stores.borrow_mut().settle(context);
    let (detectors, _) = sweep((trace, inventory), context, &task, new, (gather, settle))?;
    search.finish(detectors, stores.into_inner())
}

struct Search<'a> {
    setting: &'a Setting<'a>,
    epochs: Epochs,
    accesses: Sorter<Access>,
    /// The communicators that were freed in the last round.
    freed: Vec<CommId>,
}

impl Search<'_> {
    /// Takes what the detectors have found in a round.
    fn gather(&mut self, detectors: &mut [Detector<'_>], stores: &mut Stores<'_>) -> Result<()> {
        let Some((Detector { instances, found, .. }, groups)) = detectors.split_last_mut() else {
            return Ok(());
        };
        // The calls that came before a free are matched a round after it.
        self.freed.drain(..).for_each(|comm| instances.note_freed(comm));
        for group in groups {
            for note in group.notes.drain(..) {
                match note {
                    Note::Neighbor(place, source) => instances.add_neighbor(place, source),
                    Note::Freed(comm) => self.freed.push(comm),
                    Note::Signal(signal) => self.epochs.add(signal, found),
                    Note::Access(access) => self.accesses.push(access)?,
                }
            }
            stores.dependencies.take(&mut group.messages.dependencies);
            stores.candidates.take(&mut group.found);
            stores.long_calls.take(&mut group.messages.timings.long_calls);
        }
        stores.dependencies.take(&mut instances.dependencies);
        stores.candidates.take(found);
        stores.long_calls.take(&mut instances.timings.long_calls);
        Ok(())
    }

    fn finish(
        mut self,
        mut detectors: Vec<Detector<'_>>,
        mut stores: Stores<'_>,
    ) -> Result<Detected> {
        detectors.iter_mut().for_each(|detector| detector.messages.finish(&mut detector.found));
        self.gather(&mut detectors, &mut stores)?;
        let Self { setting, accesses, .. } = self;
        let Setting { selection, trace, window, .. } = *setting;
        let ranks = || detectors.iter().flat_map(|detector| &detector.ranks);
        let mut examined: PerRank<_> = ranks().map(|rank| rank.examined).collect();
        let in_collectives = detectors.iter().flat_map(|detector| &detector.instances.examined);
        examined.iter_mut().zip(in_collectives).for_each(|(seconds, more)| *seconds += more);
        stores.settle(selection.context())?;
        locks::propose(accesses.finish()?, |wait| stores.propose(wait))?;

        let lifetimes = Lifetimes { window, ranks: ranks().map(|rank| rank.lifetime).collect() };
        finalize::propose(selection, &lifetimes)
            .into_iter()
            .try_for_each(|wait| stores.propose(wait))?;
        let Stores { candidates, dependencies, long_calls, .. } = stores;
        let locations = Locations::new(detectors.iter().flat_map(Detector::locations).collect());
        let (mut troubles, mut of_collectives) = <(Firsts, Warnings)>::default();
        let (mut histograms, mut latencies) = (Histograms::default(), Latencies::default());
        for detector in detectors {
            histograms.merge(&detector.messages.timings.histograms);
            histograms.merge(&detector.instances.timings.histograms);
            latencies.merge(&detector.messages.timings.latencies);
            troubles.merge(detector.troubles);
            of_collectives.merge(detector.instances.warnings);
        }
        let (unpaired, mut warnings) = troubles.into_warnings(trace);
        warnings.merge(of_collectives);
        let candidates = candidates.finish()?;
        let timed = Timed { histograms, long_calls: long_calls.finish()? };
        let (dependencies, slow_link) = (dependencies.finish()?, latencies.slow_link());
        Ok(Detected {
            candidates,
            dependencies,
            slow_link,
            locations,
            lifetimes,
            examined,
            timed,
            unpaired,
            warnings,
        })
    }
}
