//! The blocks that a [packed](crate::clog2::packed) log uses again and again.
//!
//! The program's threads fill them, and any thread may pack those that are full. The two sides share
//! only two counters, so logging never waits unless the whole ring is full.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Options;
use super::file::BLOCK;
use super::options::Hook;
use super::packer::Packer;
use crate::Result;
use crate::clog2::preamble;

/// The most bytes of a log's preamble and plain blocks.
pub(crate) const MOST_BYTES: u64 = 8 << 20;

/// A log needs its first block, and three more to take turns.
const LEAST_BLOCKS: u64 = 4;

#[derive(Debug)]
pub(super) struct Ring {
    pub shape: Shape,
    /// The blocks with lower numbers than these are full, and have been packed and cleared.
    full: AtomicU64,
    cleared: AtomicU64,
    packer: Mutex<Packer>,
    wake: Hook<()>,
}

/// Where a log's blocks are. The first has a place of its own, since it has the log's status.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    /// How many places there are.
    pub places: u64,
}

impl Shape {
    pub fn place_of(self, block: u64) -> u64 {
        block.checked_sub(1).map_or(0, |earlier| 1 + earlier % (self.places - 1))
    }

    /// The offset of a place in the file. That after the last is where the frames start.
    pub fn offset(place: u64) -> u64 {
        preamble::LENGTH as u64 + place * BLOCK as u64
    }

    /// How many blocks are packed at a time.
    pub fn blocks_of_part(self) -> u64 {
        self.places.div_ceil(8)
    }

    /// A log that ends before the block of this number stays plain.
    pub fn first_packed(self) -> u64 {
        self.places * 3 / 4
    }
}

impl Ring {
    /// There is none if the log is not to be packed, or its limit leaves no room for that.
    pub fn new(path: &Path, options: &Options) -> Result<Option<Self>> {
        let limit = options.size_limit.unwrap_or(u64::MAX);
        let places = ((limit / 4).min(MOST_BYTES - preamble::LENGTH as u64) / BLOCK as u64)
            .max(LEAST_BLOCKS);
        let Some(wake) = options.wake.clone().filter(|_| limit >= 3 * Shape::offset(places)) else {
            return Ok(None);
        };
        let shape = Shape { places };
        let packer = Mutex::new(Packer::new(path, shape, options)?);
        Ok(Some(Self { shape, full: 1.into(), cleared: 1.into(), packer, wake }))
    }

    /// Makes sure that the place of `block` is clear. All before the one that precedes it are full.
    pub fn secure(&self, block: u64) -> Result<()> {
        let is_clear = || block < self.cleared.load(Ordering::Acquire) + self.shape.places - 1;
        if is_clear() {
            return Ok(());
        }
        let mut packer = self.packer();
        if is_clear() { Ok(()) } else { self.pack_part(&mut packer, block - 1, false) }
    }

    /// Hands over all blocks before `block`.
    pub fn hand_over(&self, block: u64) {
        self.full.store(block, Ordering::Release);
        if self.has_part() {
            (self.wake.0)(&());
        }
    }

    fn has_part(&self) -> bool {
        self.full.load(Ordering::Acquire)
            >= self.cleared.load(Ordering::Acquire) + self.shape.blocks_of_part()
    }

    /// Packs one part, if enough blocks are full, and returns whether it has.
    pub fn pack(&self) -> Result<bool> {
        let mut packer = self.packer();
        let is_due = self.has_part() && !packer.has_failed;
        if is_due {
            self.pack_part(&mut packer, self.full.load(Ordering::Acquire), false)?;
        }
        Ok(is_due)
    }

    /// Packs all that is left, up to the `last` block. `shrink` is called before the ring is given
    /// up to frames, if it is.
    pub fn finish(&self, last: u64, shrink: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut packer = self.packer();
        while self.cleared.load(Ordering::Acquire) <= last {
            self.pack_part(&mut packer, last + 1, true)?;
        }
        packer.finish(shrink)
    }

    fn pack_part(&self, packer: &mut Packer, full: u64, ends_log: bool) -> Result<()> {
        let first = self.cleared.load(Ordering::Acquire);
        let end = full.min(first + self.shape.blocks_of_part());
        packer.pack(first..end, ends_log && end == full)?;
        self.cleared.store(end, Ordering::Release);
        Ok(())
    }

    /// A packer that has panicked counts as one that has failed.
    fn packer(&self) -> MutexGuard<'_, Packer> {
        self.packer.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
