//! What one rank's file leaves to the others, so that some files of a run can be read without the rest.
//!
//! One rank may describe a state for all. A communicator's members are known only from their own
//! files, and ranks on one clock count from the origin of the first. Which sends the receives
//! behind MPE's gaps belong to takes the counts of both ranks.

use foldhash::HashMap;

use super::GlobalId;
use super::definitions::Meanings;
use super::unlogged::{Amendment, Change, UNPAIRED};
use crate::cargo::CargoFormat;
use crate::{Category, CategoryId, Color, Communicator, Error, ErrorKind, Result, Shape, Time};
use crate::{CommId, Pairing, Trace, limits};

/// The name, the cargo's format, the colour, the state's number, and the start and end events.
type SharedCategory = (String, String, [u8; 3], Option<i32>, [i32; 2]);

/// The global id in its three parts, or else the id by which files match it; whether it is an
/// intercommunicator; and each member's rank in it and in the world.
type SharedCommunicator = (Option<(i32, u64, Vec<u8>)>, Option<i32>, bool, Vec<(u32, u32)>);

/// The definitions of a whole run, as plain data that can be stored. [`Trace::shared`] gives them,
/// and [`OpenOptions::part_of`](crate::OpenOptions::part_of) takes them.
#[derive(Clone, Debug)]
pub struct Shared {
    /// The number of ranks.
    pub world_size: u32,
    /// By their ids.
    pub categories: Vec<SharedCategory>,
    /// Each event number, with the id of its category.
    pub events: Vec<(i32, u32)>,
    /// By their ids. The world's members are left out.
    pub communicators: Vec<SharedCommunicator>,
    /// The id of each clock, with the origin that its ranks count from.
    pub clock_origins: Vec<(u64, i64)>,
    /// Receives that were logged on a wrong communicator: the world rank and the event's number, and
    /// then the right communicator, the rank there and the sender's world rank.
    pub moved_receives: Vec<(u32, u64, u32, u32, Option<u32>)>,
    /// Receives behind unlogged halves: the world rank, the event's number, and how many sends it
    /// passes over, unless it has none.
    pub shifted_receives: Vec<(u32, u64, Option<u32>)>,
}

impl Shared {
    pub(crate) fn of(trace: &Trace, streams: &super::Streams) -> Self {
        let (mut moved_receives, mut shifted_receives) = (Vec::new(), Vec::new());
        for rank in trace.ranks().iter().map(|rank| rank.number()) {
            for &Amendment { event, change } in streams.amendments(rank) {
                match change {
                    Change::Move { comm, comm_rank, peer } => {
                        moved_receives.push((rank, event, comm.0, comm_rank, peer))
                    }
                    Change::Pair(it) => shifted_receives.push((
                        rank,
                        event,
                        (it != UNPAIRED).then(|| it.overtakes()),
                    )),
                }
            }
        }
        let category = |it: &Category| {
            let (name, format) = (it.name().to_owned(), it.format.as_str().to_owned());
            (name, format, it.color.rgb(), it.number, it.clog2_events.unwrap_or_default())
        };
        let parts = |id: GlobalId| (id.random(), id.time().seconds().to_bits(), id.host().to_vec());
        let communicator = |(index, it): (usize, &Communicator)| {
            let members = it.members().filter(|_| index > 0).collect();
            (it.global_id.map(parts), it.local_id, it.inter, members)
        };
        let mut seen = foldhash::HashSet::default();
        let clocks = trace.ranks().iter().filter_map(|rank| rank.clock_identity);
        Self {
            world_size: trace.world_size(),
            categories: trace.categories().iter().map(category).collect(),
            events: streams.meanings.categories(),
            communicators: trace.communicators().iter().enumerate().map(communicator).collect(),
            clock_origins: clocks.filter(|&(id, _)| seen.insert(id)).collect(),
            moved_receives,
            shifted_receives,
        }
    }

    /// Refuses what no trace gives, since this may have come from a damaged file.
    ///
    /// # Errors
    ///
    /// With [`ErrorKind::Corrupt`].
    pub fn check(&self) -> Result<()> {
        let mut members = self.communicators.iter().flat_map(|communicator| &communicator.3);
        let is_sound = self.world_size <= limits::RANKS
            && !self.communicators.is_empty()
            && self.events.iter().all(|&(_, id)| (id as usize) < self.categories.len())
            && self.moved_receives.iter().all(|it| (it.2 as usize) < self.communicators.len())
            && members.all(|&(rank, world_rank)| rank.max(world_rank) < limits::RANKS);
        let problem = || Error::new(ErrorKind::Corrupt, "the run's definitions make no sense");
        is_sound.then_some(()).ok_or_else(problem)
    }

    /// By world rank, in the order of their events.
    pub(super) fn amendments(&self) -> HashMap<u32, Vec<Amendment>> {
        let mut all = HashMap::<u32, Vec<Amendment>>::default();
        let mut add =
            |rank, event, change| all.entry(rank).or_default().push(Amendment { event, change });
        for &(rank, event, comm, comm_rank, peer) in &self.moved_receives {
            add(rank, event, Change::Move { comm: CommId(comm), comm_rank, peer });
        }
        for &(rank, event, passes) in &self.shifted_receives {
            add(rank, event, Change::Pair(passes.map_or(UNPAIRED, Pairing::Overtakes)));
        }
        all.values_mut().for_each(|list| list.sort_by_key(|it| it.event));
        all
    }

    pub(super) fn categories(&self) -> (Vec<Category>, Meanings) {
        let category = |(name, format, color, number, events): &SharedCategory| {
            let shape = if events[0] == events[1] { Shape::Instant } else { Shape::State };
            let mut category = Category::new(shape, name.clone(), Some(Color::from_rgb(*color)));
            category.format = CargoFormat::new(format);
            (category.number, category.clog2_events) = (*number, Some(*events));
            category
        };
        let mut meanings = Meanings::new();
        for &(event, id) in &self.events {
            meanings.insert(event, CategoryId(id), self.categories[id as usize].4);
        }
        (self.categories.iter().map(category).collect(), meanings)
    }

    pub(super) fn communicators(&self) -> Vec<Communicator> {
        let communicator = |(global_id, local_id, inter, members): &SharedCommunicator| {
            let mut communicator = Communicator::default();
            communicator.global_id = global_id.as_ref().map(|(random, bits, host)| {
                GlobalId::new(*random, Time::from_seconds(f64::from_bits(*bits)), host)
            });
            (communicator.local_id, communicator.inter) = (*local_id, *inter);
            members.iter().for_each(|&(rank, world_rank)| communicator.admit(rank, world_rank));
            communicator
        };
        self.communicators.iter().map(communicator).collect()
    }
}
