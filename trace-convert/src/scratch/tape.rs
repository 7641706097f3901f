//! A list that is appended to, and then read forwards or backwards.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytemuck::Pod;

use crate::error::{Error, Result};

/// The bytes that are held in memory before any go to a file, and that a reader takes at once.
const BUFFER: usize = if cfg!(test) { 1 << 8 } else { 1 << 18 };

/// A list of plain values, of which only the latest few are in memory.
#[derive(Debug)]
pub struct Tape<T> {
    folder: PathBuf,
    file: Option<File>,
    /// How many values are in the file.
    spilled: usize,
    tail: Vec<T>,
}

impl<T: Pod> Tape<T> {
    const BATCH: usize = BUFFER / size_of::<T>();

    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), file: None, spilled: 0, tail: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.spilled + self.tail.len()
    }

    #[inline]
    pub fn push(&mut self, value: T) -> Result<()> {
        self.tail.push(value);
        if self.tail.len() < Self::BATCH { Ok(()) } else { self.spill() }
    }

    pub fn forwards(&self) -> impl Iterator<Item = Result<T>> + '_ {
        self.batches().flat_map(|batch| values(self.read(batch)))
    }

    pub fn backwards(&self) -> impl Iterator<Item = Result<T>> + '_ {
        self.batches().rev().flat_map(|batch| values(self.read(batch)).rev())
    }

    /// The values at these positions.
    pub fn read(&self, positions: Range<usize>) -> Result<Vec<T>> {
        let [start, end] = [positions.start, positions.end].map(|it| it.min(self.spilled));
        let mut values = vec![T::zeroed(); end - start];
        if let Some(file) = &self.file {
            let offset = (start * size_of::<T>()) as u64;
            file.read_exact_at(bytemuck::cast_slice_mut(&mut values), offset)
                .map_err(|error| Error::scratch(&self.folder, &error))?;
        }
        values.extend(&self.tail[positions.start - start..positions.end - end]);
        Ok(values)
    }

    fn batches(&self) -> impl DoubleEndedIterator<Item = Range<usize>> + use<T> {
        let length = self.len();
        (0..length).step_by(Self::BATCH).map(move |first| first..length.min(first + Self::BATCH))
    }

    fn spill(&mut self) -> Result<()> {
        let file = self.file.take().map_or_else(|| tempfile::tempfile_in(&self.folder), Ok);
        file.and_then(|file| self.file.insert(file).write_all(bytemuck::cast_slice(&self.tail)))
            .map_err(|error| Error::scratch(&self.folder, &error))?;
        self.spilled += self.tail.len();
        self.tail.clear();
        Ok(())
    }
}

/// Each value of a batch, or else its error.
fn values<T>(batch: Result<Vec<T>>) -> impl DoubleEndedIterator<Item = Result<T>> {
    let (values, error) = batch.map_or_else(|error| (Vec::new(), Some(error)), |all| (all, None));
    values.into_iter().map(Ok).chain(error.map(Err))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_come_back_in_either_order() {
        for count in [0, 1, 31, 32, 33, 1000] {
            let mut tape = Tape::new(&std::env::temp_dir());
            (0..count).for_each(|value: u64| tape.push(value).unwrap());
            assert!(tape.forwards().map(Result::unwrap).eq(0..count));
            assert!(tape.backwards().map(Result::unwrap).eq((0..count).rev()));
        }
    }
}
