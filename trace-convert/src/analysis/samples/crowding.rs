//! Why ranks have no core, from where each may run and how many threads it keeps busy.

use trace_format::Process;

use super::Samples;
use crate::rank_index::RankIndex;

/// Why ranks have no core.
#[derive(Clone, Debug, PartialEq)]
pub enum Crowding {
    /// These ranks of one host may only run on these cores, which are fewer.
    Ranks { ranks: Vec<u32>, cores: Vec<u32> },
    /// Likewise, and they have so many busy threads between them.
    Threads { ranks: Vec<u32>, threads: u32, cores: Vec<u32> },
    /// There are cores enough for the job, so something else takes them.
    Others,
}

impl Samples<'_> {
    /// Why `rank` would lack a core, going by the ranks that have no cores but its own.
    pub(super) fn crowding(&self, rank: RankIndex) -> Option<Crowding> {
        let rank = rank.rank(self.trace);
        let cores = rank.process().map(|it| it.cores.clone()).filter(|it| !it.is_empty())?;
        let is_within = |it: &&Process| {
            !it.cores.is_empty() && it.cores.iter().all(|core| cores.binary_search(core).is_ok())
        };
        let neighbors = self.trace.ranks().iter().filter(|other| other.host() == rank.host());
        let rivals =
            neighbors.filter_map(|it| Some((it.number(), it.process().filter(is_within)?)));
        let threads = rivals.clone().fold(0_u32, |sum, it| sum.saturating_add(it.1.busy_threads));
        let ranks = Vec::from_iter(rivals.map(|it| it.0));
        Some(if ranks.len() > cores.len() {
            Crowding::Ranks { ranks, cores }
        } else if threads as usize > cores.len() {
            Crowding::Threads { ranks, threads, cores }
        } else {
            Crowding::Others
        })
    }
}
