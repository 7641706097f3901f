//! What notes declare of whole ranks and files: facts, clocks, endings, call sites and stacks.

use foldhash::HashMap;

use super::GlobalId;
use super::note::{FACTS, Note};
use super::sites::{Numbers, SiteDecoder, SiteList};
use super::survey::Survey;
use crate::knowledge::Knowledge;
use crate::trace::Roster;
use crate::{Ending, Fact, Site, SiteId, StackId, Stacks, Time, Warnings};

/// The most nanoseconds by which two ranks of one clock can differ on when the run started. Beyond
/// that, the id is that of two clocks, as on copies of one virtual machine.
const ORIGIN_TOLERANCE: u64 = 10_000_000;

/// The declarations of all files so far.
#[derive(Default)]
pub(super) struct Declarations {
    /// The id of the run's world, from whose start all times are made to count.
    world: GlobalId,
    knowledge: Knowledge,
    sites: SiteList,
    /// For each id of a clock, its number in the trace and the origin of its first rank.
    clocks: HashMap<u64, (u32, i64)>,
    clock_count: u32,
    /// The names that are too long for their definitions, each with its first event number.
    pub names: Vec<(i32, String)>,
}

/// What the events of one file need of its declarations.
#[derive(Debug, Default)]
pub(super) struct Declared {
    pub sites: Numbers<SiteId>,
    pub stacks: Numbers<StackId>,
    /// The seconds to add to a rank's times, so that all ranks of its clock have one origin.
    pub alignments: HashMap<u32, f64>,
    /// When the rank of a per-rank file was last alive, if that is after its last record.
    pub last_alive: Option<Time>,
}

impl Declarations {
    /// Takes the ids of the clocks that other files of the run have declared, with their origins.
    pub fn new(world: Option<GlobalId>, origins: &[(u64, i64)]) -> Self {
        let clocks = (0..).zip(origins).map(|(clock, &(id, origin))| (id, (clock, origin)));
        let (world, clock_count) = (world.unwrap_or_default(), origins.len() as u32);
        Self { world, clocks: clocks.collect(), clock_count, ..Self::default() }
    }

    /// Reads the declarations of a file whose ranks are in the roster.
    pub fn read(
        &mut self,
        survey: &Survey<'_>,
        ranks: &[u32],
        roster: &mut Roster,
        warnings: &mut Warnings,
    ) -> Declared {
        let (mut declared, mut decoder) = (Declared::default(), SiteDecoder::default());
        let later = survey.starts_later_than(self.world);
        declared.alignments.extend(ranks.first().map(|&rank| (rank, later as f64 * 1e-9)));
        for (number, note) in survey.declarations() {
            let is_here = ranks.binary_search(&number).is_ok();
            match (note, roster.get_mut(number).filter(|_| is_here)) {
                (Note::Piece(part, rest, piece), _) => {
                    decoder.push(number, part, rest, piece, &mut self.sites)
                }
                (Note::Facts(bits), _) => (FACTS.into_iter().enumerate())
                    .filter(|(bit, _)| bits >> bit & 1 == 1)
                    .for_each(|(_, fact)| self.knowledge.declare(fact)),
                (Note::Clock { id, origin }, Some(rank)) => {
                    let (clock, shared) = self.clock(id, origin.wrapping_sub(later));
                    (rank.clock_id, rank.clock_identity) = (Some(clock), Some((id, shared)));
                    declared.alignments.insert(number, origin.wrapping_sub(shared) as f64 * 1e-9);
                }
                (Note::Status { ending: Ending::Finished, .. }, _) => {}
                (Note::Status { ending, .. }, Some(rank)) if survey.preamble.merged => {
                    (rank.complete, rank.ending) = (false, ending);
                    let what = "ranks whose logs had stopped early when they were merged";
                    warnings.warn("stopped_ranks", what, || format!("rank {number}"));
                }
                (Note::Status { ending: Ending::Alive, .. }, _)
                    if !survey.ends_in_unused_space() => {}
                (Note::Status { ending, .. }, Some(rank))
                    if !survey.complete && declared.last_alive.is_none() =>
                {
                    rank.ending = ending;
                    let alive = survey.alive;
                    let is_later = alive.is_plausible() && alive > survey.last_time;
                    declared.last_alive = (ending == Ending::Alive && is_later).then_some(alive);
                    rank.events += u64::from(declared.last_alive.is_some());
                }
                _ => {}
            }
        }
        self.names.append(&mut decoder.names);
        for &number in ranks {
            let process = decoder.processes.remove(&number);
            roster
                .get_mut(number)
                .into_iter()
                .zip([process])
                .for_each(|(it, new)| it.process = new);
        }
        Declared { sites: decoder.sites, stacks: decoder.stacks, ..declared }
    }

    /// The number of a rank's clock, and the origin that all ranks of that clock are given.
    fn clock(&mut self, id: u64, origin: i64) -> (u32, i64) {
        match self.clocks.get(&id) {
            Some(&(clock, first)) if first.abs_diff(origin) <= ORIGIN_TOLERANCE => (clock, first),
            _ => {
                self.clocks.entry(id).or_insert((self.clock_count, origin));
                self.clock_count += 1;
                (self.clock_count - 1, origin)
            }
        }
    }

    pub fn finish(mut self) -> ((Vec<Site>, Stacks), Knowledge) {
        self.knowledge.declare(Fact::Communicators);
        (self.sites.finish(), self.knowledge)
    }
}
