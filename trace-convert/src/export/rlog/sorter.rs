//! A stable sort of more entries than memory should hold.

use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// The entries that are sorted at once. The buffers of the merge hold as many between them.
const RUN: usize = if cfg!(test) { 64 } else { 1 << 17 };

/// Sorts entries of `N` words by their first.
pub struct Sorter<const N: usize> {
    folder: PathBuf,
    file: Option<File>,
    /// The entries in the file, which are whole runs.
    spilled: usize,
    unsorted: Vec<[u64; N]>,
}

impl<const N: usize> Sorter<N> {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), file: None, spilled: 0, unsorted: Vec::new() }
    }

    pub fn count(&self) -> u64 {
        (self.spilled + self.unsorted.len()) as u64
    }

    #[inline]
    pub fn push(&mut self, entry: [u64; N]) -> Result<()> {
        self.unsorted.push(entry);
        if self.unsorted.len() < RUN {
            return Ok(());
        }
        self.spill().map_err(|error| Error::scratch(&self.folder, &error))
    }

    pub fn finish(mut self) -> io::Result<Sorted<N>> {
        self.unsorted.sort_by_key(|entry| entry[0]);
        self.unsorted.reverse();
        let mut runs: Vec<_> = (0..self.spilled)
            .step_by(RUN)
            .map(|first| Run { unread: first..first + RUN, buffer: Vec::new() })
            .collect();
        runs.push(Run { unread: 0..0, buffer: self.unsorted });
        let (share, mut heads) = (RUN.div_ceil(runs.len()), BinaryHeap::new());
        for (position, run) in runs.iter_mut().enumerate() {
            heads.extend(
                run.next_key(self.file.as_ref(), share)?.map(|key| Reverse((key, position))),
            );
        }
        Ok(Sorted { file: self.file, share, runs, heads })
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = self.file.take().map_or_else(|| tempfile::tempfile_in(&self.folder), Ok)?;
        self.unsorted.sort_by_key(|entry| entry[0]);
        self.spilled += self.unsorted.len();
        let words: Vec<_> = self.unsorted.drain(..).flatten().map(u64::to_ne_bytes).collect();
        self.file.insert(file).write_all(words.as_flattened())
    }
}

/// The entries of a [`Sorter`], in order.
pub struct Sorted<const N: usize> {
    file: Option<File>,
    /// The entries that a run reads at once.
    share: usize,
    runs: Vec<Run<N>>,
    /// The next key of each run that has one, and that run's position.
    heads: BinaryHeap<Reverse<(u64, usize)>>,
}

struct Run<const N: usize> {
    /// The positions in the file of the entries that follow the buffer's.
    unread: Range<usize>,
    /// With the next entry last.
    buffer: Vec<[u64; N]>,
}

impl<const N: usize> Run<N> {
    fn next_key(&mut self, file: Option<&File>, share: usize) -> io::Result<Option<u64>> {
        if let Some(file) = file.filter(|_| self.buffer.is_empty()) {
            let mut entries = vec![[[0; 8]; N]; share.min(self.unread.len())];
            let offset = self.unread.start as u64 * size_of::<[u64; N]>() as u64;
            file.read_exact_at(entries.as_flattened_mut().as_flattened_mut(), offset)?;
            self.unread.start += entries.len();
            self.buffer.extend(entries.iter().rev().map(|entry| entry.map(u64::from_ne_bytes)));
        }
        Ok(self.buffer.last().map(|entry| entry[0]))
    }
}

impl<const N: usize> Iterator for Sorted<N> {
    type Item = io::Result<[u64; N]>;

    fn next(&mut self) -> Option<Self::Item> {
        // A run mostly stays the first, and its head is then replaced in constant time.
        let mut head = self.heads.peek_mut()?;
        let Reverse((_, position)) = *head;
        let run = &mut self.runs[position];
        let entry = run.buffer.pop()?;
        match run.next_key(self.file.as_ref(), self.share) {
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
            let mut entries: Vec<_> = (0..count as u64).map(|n| [random.u64(..20), n]).collect();
            let mut sorter = Sorter::new(&std::env::temp_dir());
            entries.iter().for_each(|&entry| sorter.push(entry).unwrap());
            assert_eq!(sorter.count(), count as u64);
            entries.sort_by_key(|entry| entry[0]);
            assert_eq!(sorter.finish().unwrap().map(Result::unwrap).collect::<Vec<_>>(), entries);
        }
    }
}
