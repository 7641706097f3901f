//! A stable external merge sort.

use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::ops::Range;
use std::path::Path;

use bytemuck::Pod;

use super::tape::Tape;
use crate::error::Result;

/// The entries that are sorted at once, a power of two. The buffers of the merge hold as many between them.
const RUN: usize = if cfg!(test) { 64 } else { 1 << 17 };

/// A plain value that sorts by a number.
pub trait Keyed: Pod {
    fn key(&self) -> u64;
}

/// An array of words sorts by its first.
impl<const N: usize> Keyed for [u64; N] {
    #[inline]
    fn key(&self) -> u64 {
        self[0]
    }
}

pub struct Sorter<T> {
    /// Whole runs, each in order.
    runs: Tape<T>,
    unsorted: Vec<T>,
}

impl<T: Keyed> Sorter<T> {
    pub fn new(folder: &Path) -> Self {
        Self { runs: Tape::new(folder), unsorted: Vec::new() }
    }

    pub fn count(&self) -> u64 {
        (self.runs.len() + self.unsorted.len()) as u64
    }

    #[inline]
    pub fn push(&mut self, entry: T) -> Result<()> {
        self.unsorted.push(entry);
        if self.unsorted.len() < RUN { Ok(()) } else { self.spill() }
    }

    pub fn extend(&mut self, mut entries: &[T]) -> Result<()> {
        while let Some(filling) = entries.split_off(..RUN - self.unsorted.len()) {
            self.unsorted.extend_from_slice(filling);
            self.spill()?;
        }
        self.unsorted.extend_from_slice(entries);
        Ok(())
    }

    pub fn finish(self) -> Result<Sorted<T>> {
        let mut runs: Vec<_> = (0..self.runs.len())
            .step_by(RUN)
            .map(|first| Run { unread: first..first + RUN, buffer: Vec::new() })
            .collect();
        runs.push(Run { unread: 0..0, buffer: in_order(&self.unsorted).rev().collect() });
        let (share, mut heads) = (RUN.div_ceil(runs.len()), BinaryHeap::new());
        for (position, run) in runs.iter_mut().enumerate() {
            heads.extend(run.next_key(&self.runs, share)?.map(|key| Reverse((key, position))));
        }
        Ok(Sorted { tape: self.runs, share, runs, heads })
    }

    fn spill(&mut self) -> Result<()> {
        in_order(&self.unsorted).try_for_each(|entry| self.runs.push(entry))?;
        self.unsorted.clear();
        Ok(())
    }
}

/// Only the keys are sorted, since moving whole entries would take longer.
fn in_order<T: Keyed>(entries: &[T]) -> impl DoubleEndedIterator<Item = T> {
    let keys: Vec<_> = entries.iter().map(T::key).collect();
    positions_in_order(&keys).into_iter().map(|position| entries[position as usize])
}

/// Plain integers sort several times as fast as pairs. So each key gives up its lowest bits for its
/// position, and only those that are then alike are compared whole.
fn positions_in_order(keys: &[u64]) -> Vec<u64> {
    const POSITION: u64 = RUN as u64 - 1;
    let mut marked = Vec::from_iter(keys.iter().zip(0..).map(|(key, at)| key & !POSITION | at));
    marked.sort_unstable();
    for alike in marked.chunk_by_mut(|a, b| a | POSITION == b | POSITION) {
        alike.iter_mut().for_each(|it| *it &= POSITION);
        alike.sort_by_key(|&position| keys[position as usize]);
    }
    marked
}

/// The entries of a [`Sorter`], in order.
pub struct Sorted<T> {
    tape: Tape<T>,
    /// The entries that a run reads at once.
    share: usize,
    runs: Vec<Run<T>>,
    /// The next key of each run that has one, and that run's position.
    heads: BinaryHeap<Reverse<(u64, usize)>>,
}

struct Run<T> {
    /// The positions on the tape of the entries that follow the buffer's.
    unread: Range<usize>,
    /// With the next entry last.
    buffer: Vec<T>,
}

impl<T: Keyed> Run<T> {
    fn next_key(&mut self, tape: &Tape<T>, share: usize) -> Result<Option<u64>> {
        if self.buffer.is_empty() {
            let Range { start, end } = self.unread;
            self.unread.start = end.min(start + share);
            self.buffer = tape.read(start..self.unread.start)?;
            self.buffer.reverse();
        }
        Ok(self.buffer.last().map(T::key))
    }
}

impl<T: Keyed> Sorted<T> {
    /// How many entries are left.
    pub fn len(&self) -> u64 {
        self.runs.iter().map(|run| (run.unread.len() + run.buffer.len()) as u64).sum()
    }
}

impl<T: Keyed> Iterator for Sorted<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Self::Item> {
        // A run mostly stays the first, and its head is then replaced in constant time.
        let mut head = self.heads.peek_mut()?;
        let Reverse((_, position)) = *head;
        let run = &mut self.runs[position];
        let entry = run.buffer.pop()?;
        match run.next_key(&self.tape, self.share) {
            Ok(Some(key)) => *head = Reverse((key, position)),
            Ok(None) => _ = PeekMut::pop(head),
            Err(error) => return Some(Err(error)),
        }
        Some(Ok(entry))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_keys_keep_their_order_across_runs() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [0, 1, RUN - 1, RUN, RUN + 1, 3 * RUN, 100 * RUN + 7] {
            let mut entries: Vec<_> = (0..count as u64).map(|n| [random.u64(..200), n]).collect();
            let mut sorter = Sorter::new(&std::env::temp_dir());
            let (pushed, rest) = entries.split_at(count / 3);
            pushed.iter().for_each(|&entry| sorter.push(entry).unwrap());
            sorter.extend(rest).unwrap();
            assert_eq!(sorter.count(), count as u64);
            entries.sort_by_key(|entry| entry[0]);
            assert_eq!(sorter.finish().unwrap().map(Result::unwrap).collect::<Vec<_>>(), entries);
        }
    }
}
