//! The communicator and the root of each collective call.
//!
//! Only the root knows that it is the root, so a first pass finds it for the others.

use foldhash::HashMap;

use super::labels::{BYTES_RECEIVED, BYTES_SENT, COMMUNICATOR, IS_ROOT};
use super::threads::Happening;
use crate::trace::Importer;
use crate::{Collective, CommId, Place};

/// The first calls of each rank among which those of a cut trace are lined up.
const LEADING: usize = 8;

/// The values of `MPI_Gather` to `MPI_Scatterv`, whose root Extrae gets right only on the world.
const MISROOTED: std::ops::RangeInclusive<i64> = 13..=16;

/// An application, and the id of one of its communicators.
type Id = (u32, i64);

#[derive(Default)]
pub struct Collectives {
    /// The ranks of each communicator that the file defines.
    defined: HashMap<Id, Vec<u32>>,
    added: HashMap<Id, (CommId, HashMap<u32, u32>)>,
    /// The first that has all ranks in order.
    world: Option<Id>,
    /// For each rank, the communicator of its calls that match no others.
    alone: HashMap<u32, CommId>,
    /// By communicator and function.
    series: HashMap<(Id, i64), Series>,
}

#[derive(Default)]
struct Series {
    ranks: HashMap<u32, Caller>,
    /// The world rank of the root of each call.
    roots: HashMap<u64, u32>,
}

#[derive(Default)]
struct Caller {
    calls: u64,
    first_ends: Vec<u64>,
    /// The numbers of the calls that it is the root of.
    rooted: Vec<u64>,
    /// How many of its calls come before the first that all ranks have.
    early: u64,
}

impl Collectives {
    /// Of two definitions with one id the first counts.
    pub fn define(&mut self, id: Id, ranks: Vec<u32>, world_size: u32) {
        if !self.defined.contains_key(&id) {
            self.world = self.world.or(ranks.iter().copied().eq(0..world_size).then_some(id));
            self.defined.insert(id, ranks);
        }
    }

    /// Notes a call in the first pass.
    pub fn survey(&mut self, application: u32, call: &Happening, end: Option<u64>) {
        let Some(comm) = call.detail(COMMUNICATOR) else { return };
        let series = self.series.entry(((application, comm), call.value)).or_default();
        let caller = series.ranks.entry(call.place.rank).or_default();
        caller.first_ends.extend(end.filter(|_| caller.calls < LEADING as u64));
        caller.rooted.extend(call.detail(IS_ROOT).map(|_| caller.calls));
        caller.calls += 1;
    }

    /// Ends the first pass. If the trace `is_cut`, a rank may have calls that others had entered before
    /// the cut. Its first whole call is then the one that ends nearest to the latest first call.
    pub fn settle(&mut self, is_cut: bool) {
        for Series { ranks, roots } in self.series.values_mut() {
            let latest = ranks
                .values()
                .filter_map(|caller| caller.first_ends.first().copied())
                .max()
                .unwrap_or(0);
            for (&rank, caller) in ranks {
                let nearest =
                    caller.first_ends.iter().zip(0..).min_by_key(|(end, _)| end.abs_diff(latest));
                (caller.early, caller.calls) = (nearest.filter(|_| is_cut).map_or(0, |it| it.1), 0);
                for call in std::mem::take(&mut caller.rooted)
                    .into_iter()
                    .filter_map(|it| it.checked_sub(caller.early))
                {
                    // Two roots of one call show that the calls are out of step.
                    roots.entry(call).and_modify(|root| *root = u32::MAX).or_insert(rank);
                }
            }
        }
    }

    /// The place and the details of a call in the second pass, unless it names no communicator.
    pub fn describe(
        &mut self,
        application: u32,
        call: &Happening,
        importer: &mut Importer<'_>,
    ) -> Option<(Place, Collective)> {
        let (id, rank) = ((application, call.detail(COMMUNICATOR)?), call.place.rank);
        let series = self.series.get_mut(&(id, call.value))?;
        let caller = series.ranks.get_mut(&rank)?;
        let number = caller.calls.checked_sub(caller.early);
        caller.calls += 1;
        let is_rooted = !MISROOTED.contains(&call.value) || self.world == Some(id);
        let root = number.and_then(|number| series.roots.get(&number)).filter(|_| is_rooted);

        // Each rank gives the size on the side that it uses, and sizes wrap at 32 bits.
        let bytes = call.detail(BYTES_SENT).or(call.detail(BYTES_RECEIVED)).unwrap_or(0);
        let bytes = if bytes < 0 { i64::from(bytes as u32) } else { bytes };
        let known = self.defined.get(&id).filter(|_| number.is_some()).map(|ranks| {
            &*self.added.entry(id).or_insert_with(|| {
                importer.knowledge.declare(crate::Fact::Communicators);
                let comm = if self.world == Some(id) {
                    CommId::WORLD
                } else {
                    importer.add_communicator((0..).zip(ranks.iter().copied()))
                };
                (comm, ranks.iter().copied().zip(0..).collect())
            })
        });
        let (comm, comm_rank, root) = match known.filter(|(_, ranks)| ranks.contains_key(&rank)) {
            Some((comm, ranks)) => (*comm, ranks[&rank], root.and_then(|root| ranks.get(root))),
            None => (
                *self.alone.entry(rank).or_insert_with(|| importer.add_communicator([(0, rank)])),
                0,
                None,
            ),
        };
        Some((
            Place { comm, comm_rank, ..call.place },
            Collective::new(root.map_or(-1, |&root| root as i32), bytes),
        ))
    }
}
