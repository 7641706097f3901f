//! Putting what the detectors find in order. They only hand it over between two rounds of the sweep,
//! and it is sorted while the next round goes on.

use std::path::Path;

use super::candidate::Candidate;
use super::dependency::Dependency;
use super::transfer::LongCall;
use crate::analysis::locations::Location;
use crate::context::Context;
use crate::error::Result;
use crate::scratch::{Keyed, Sorted, Sorter};

pub struct Stores<'a> {
    pub candidates: Store<Candidate>,
    pub dependencies: Store<Dependency>,
    pub long_calls: Store<LongCall>,
    /// By rank. What concerns one that is not kept is left out.
    is_kept: &'a [bool],
}

pub struct Store<T> {
    sorter: Sorter<T>,
    handed: Vec<Vec<T>>,
}

impl<'a> Stores<'a> {
    pub fn new(folder: &Path, is_kept: &'a [bool]) -> Self {
        let (candidates, dependencies) = (Store::new(folder), Store::new(folder));
        Self { candidates, dependencies, long_calls: Store::new(folder), is_kept }
    }

    /// Sorts in all that has been handed over.
    pub fn settle(&mut self, context: &Context) -> Result<()> {
        let (dependencies, candidates) = context.join(
            || self.dependencies.settle(|it| are_kept(self.is_kept, [it.waiter, it.peer])),
            || self.candidates.settle(|it| are_kept(self.is_kept, [it.waiter, it.peer])),
        );
        dependencies.and(candidates)?;
        self.long_calls.settle(|_| true)
    }

    /// Sorts in one more candidate at once.
    pub fn propose(&mut self, wait: Candidate) -> Result<()> {
        let is_kept = are_kept(self.is_kept, [wait.waiter, wait.peer]);
        if is_kept { self.candidates.sorter.push(wait) } else { Ok(()) }
    }
}

#[inline]
fn are_kept(is_kept: &[bool], both: [Location; 2]) -> bool {
    both.iter().all(|it| is_kept[it.rank().get()])
}

impl<T: Keyed> Store<T> {
    fn new(folder: &Path) -> Self {
        Self { sorter: Sorter::new(folder), handed: Vec::new() }
    }

    /// Takes the entries of a list, and leaves it with room for as many.
    pub fn take(&mut self, found: &mut Vec<T>) {
        self.handed.push(std::mem::replace(found, Vec::with_capacity(found.len())));
    }

    /// Its entries in order, once they are [settled](Stores::settle).
    pub fn finish(self) -> Result<Sorted<T>> {
        self.sorter.finish()
    }

    fn settle(&mut self, is_kept: impl Fn(&T) -> bool) -> Result<()> {
        self.handed.drain(..).try_for_each(|mut entries| {
            entries.retain(&is_kept);
            self.sorter.extend(&entries)
        })
    }
}
