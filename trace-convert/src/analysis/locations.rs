//! The threads that can wait, or be waited for.

use bytemuck::{Pod, Zeroable};

use crate::rank_index::{PerRank, RankIndex};

/// A thread of a rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Location {
    rank: u32,
    pub thread: u32,
}

impl Location {
    #[inline]
    pub fn new(rank: RankIndex, thread: u32) -> Self {
        Self { rank: rank.get() as u32, thread }
    }

    #[inline]
    pub fn rank(self) -> RankIndex {
        RankIndex::new(self.rank as usize)
    }
}

/// The first thread of each rank, and every other thread that uses MPI, in order.
#[derive(Debug)]
pub struct Locations {
    all: Vec<Location>,
    /// The positions of each rank's.
    of_rank: PerRank<std::ops::Range<usize>>,
}

impl Locations {
    /// They must be in order, and include the first thread of every rank.
    pub fn new(all: Vec<Location>) -> Self {
        let of_rank = all.chunk_by(|a, b| a.rank == b.rank).scan(0, |end, threads| {
            *end += threads.len();
            Some(*end - threads.len()..*end)
        });
        Self { of_rank: of_rank.collect(), all }
    }

    pub fn all(&self) -> &[Location] {
        &self.all
    }

    pub fn of_rank(&self, rank: RankIndex) -> &[Location] {
        &self.all[self.of_rank[rank].clone()]
    }

    pub fn ranks(&self) -> usize {
        self.of_rank.len()
    }

    /// Where a location is in [`Self::all`], for tables with an entry for each.
    #[inline]
    pub fn position(&self, location: Location) -> usize {
        let first = self.of_rank[location.rank()].start;
        match location.thread {
            0 => first,
            _ => first + self.of_rank(location.rank()).partition_point(|&it| it < location),
        }
    }
}
