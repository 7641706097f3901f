//! Telling a rank's position in the trace from its number in `MPI_COMM_WORLD`.

use std::ops::{Deref, DerefMut, Index, IndexMut};

use trace_format::{Rank, Trace};

/// A rank's position in [`Trace::ranks`]. It differs from the world rank, a plain `u32`, as soon as
/// a rank's file is missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RankIndex(u32);

impl RankIndex {
    #[inline]
    pub fn new(position: usize) -> Self {
        Self(position as u32)
    }

    /// The index of a world rank, if the trace has events of it.
    #[inline]
    pub fn of(trace: &Trace, world_rank: u32) -> Option<Self> {
        trace.position(world_rank).map(Self::new)
    }

    pub fn all(trace: &Trace) -> impl ExactSizeIterator<Item = Self> + Clone + use<> {
        (0..trace.ranks().len()).map(Self::new)
    }

    #[inline]
    pub fn get(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub fn rank(self, trace: &Trace) -> &Rank {
        &trace.ranks()[self.get()]
    }
}

/// A value for each rank of a trace.
#[derive(Clone, Debug, Default)]
pub struct PerRank<T>(Vec<T>);

impl<T> PerRank<T> {
    pub fn new(trace: &Trace, value: impl FnMut(RankIndex) -> T) -> Self {
        RankIndex::all(trace).map(value).collect()
    }

    pub fn indexed(&self) -> impl Iterator<Item = (RankIndex, &T)> {
        self.0.iter().enumerate().map(|(position, value)| (RankIndex::new(position), value))
    }
}

impl<T> FromIterator<T> for PerRank<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl<T> Index<RankIndex> for PerRank<T> {
    type Output = T;

    #[inline]
    fn index(&self, rank: RankIndex) -> &T {
        &self.0[rank.get()]
    }
}

impl<T> IndexMut<RankIndex> for PerRank<T> {
    #[inline]
    fn index_mut(&mut self, rank: RankIndex) -> &mut T {
        &mut self.0[rank.get()]
    }
}

impl<T> Deref for PerRank<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for PerRank<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}
