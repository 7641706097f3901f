//! What a send and its receive have in common.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::RandomState;

use crate::{CommId, Direction, Half, Pairing, Place};

/// A path on which messages cannot overtake each other: MPI pairs its sends and receives in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Channel {
    /// The sender's world rank.
    pub from: u32,
    /// The receiver's world rank.
    pub to: u32,
    /// The sender's communicator.
    pub comm: CommId,
    /// The tag.
    pub tag: i32,
    /// A message that its file had already paired has a channel to itself.
    known: u32,
}

impl Channel {
    /// The channel of a half logged at `place`, if its peer is known.
    #[inline]
    pub fn of(place: Place, half: &Half) -> Option<Self> {
        let (from, to, comm) = match half.direction {
            Direction::Send => (place.rank, half.peer?, place.comm),
            Direction::Receive => (half.peer?, place.rank, half.peer_comm),
        };
        let known = if let Pairing::Known(number) = half.pairing { number } else { u32::MAX };
        Some(Self { from, to, comm, tag: half.tag, known })
    }

    /// A hash by which channels with neighbouring tags are neighbours in a table. A backlog of
    /// numbered messages then misses the cache once for sixteen of them.
    #[inline(always)]
    pub(super) fn spread(self, seed: &RandomState) -> u32 {
        let neighbours = seed.hash_one(Self { tag: self.tag >> 4, ..self }) as u32;
        // The table takes a position from the low bits, and tells neighbours apart by the top seven.
        neighbours.wrapping_add((self.tag & 0xf) as u32 * (1 << 25 | 1))
    }
}

impl Hash for Channel {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { from, to, comm, tag, known } = *self;
        state.write_u64(u64::from(from) << 40 ^ u64::from(to) << 20 ^ u64::from(comm.0));
        state.write_u64(u64::from(known) << 32 | u64::from(tag as u32));
    }
}
