//! Where each rank's records are.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::trace::{Buffer, OpenOptions, Scratch};
use crate::{Result, limits};

/// Bytes of a file that hold sound records of one rank, and the ends of the blocks between them.
///
/// A per-rank file without damage is a single stretch.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Stretch {
    /// The rank above the offset, so that sorting brings each rank's stretches together, in order.
    key: u64,
    end: u64,
}

impl Stretch {
    const OFFSET_BITS: u32 = u64::BITS - limits::RANKS.ilog2();

    fn rank(self) -> u32 {
        (self.key >> Self::OFFSET_BITS) as u32
    }

    #[inline]
    pub fn bytes(self) -> Range<usize> {
        (self.key & ((1 << Self::OFFSET_BITS) - 1)) as usize..self.end as usize
    }
}

/// An [`Index`] in the making.
pub(super) struct Indexer(Scratch);

impl Indexer {
    pub fn new(options: &OpenOptions) -> Self {
        Self(Scratch::new(options))
    }

    #[inline]
    pub fn push(&mut self, rank: u32, bytes: &Range<usize>) -> Result<()> {
        let key = u64::from(rank) << Stretch::OFFSET_BITS | bytes.start as u64;
        self.0.push(bytemuck::bytes_of(&Stretch { key, end: bytes.end as u64 }))
    }

    pub fn finish(self) -> Result<Index> {
        let mut stretches = self.0.finish()?;
        stretches.items_mut::<Stretch>().sort_unstable_by_key(|stretch| stretch.key);
        Ok(Index(stretches))
    }
}

/// The stretches of all ranks.
#[derive(Debug)]
pub(super) struct Index(Buffer);

impl Index {
    pub fn of_rank(&self, rank: u32) -> &[Stretch] {
        let all = self.0.items::<Stretch>();
        let later = &all[all.partition_point(|stretch| stretch.rank() < rank)..];
        &later[..later.partition_point(|stretch| stretch.rank() == rank)]
    }
}
