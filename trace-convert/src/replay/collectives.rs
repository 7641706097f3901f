//! The one matcher of collective calls.
//!
//! MPI has all members of a communicator make its collective calls in the same order. So the nth
//! call on each member is the same operation.

use std::hash::Hash;

use foldhash::HashMap;
use trace_format::{CommChange, CommId};

/// Numbers each rank's calls under a key `K`, and holds an `I` for each operation that is open.
///
/// The key is at least the communicator. One that also has the function keeps the other functions in
/// step where some calls are not logged. One without it shows where ranks call different functions.
#[derive(Clone)]
pub struct Matcher<K, I> {
    counts: HashMap<K, Counts>,
    open: HashMap<(K, u64), I>,
}

#[derive(Clone, Default)]
struct Counts {
    /// By rank.
    entered: HashMap<u32, u64>,
    open: usize,
}

impl<K, I> Default for Matcher<K, I> {
    fn default() -> Self {
        Self { counts: HashMap::default(), open: HashMap::default() }
    }
}

impl<K: Copy + Ord + Hash, I> Matcher<K, I> {
    /// The operation that a rank's next call under `key` is part of: that key, and a number from 0.
    pub fn enter(&mut self, key: K, rank: u32) -> (K, u64) {
        let entered = self.counts.entry(key).or_default().entered.entry(rank).or_default();
        (key, std::mem::replace(entered, *entered + 1))
    }

    /// What is held for an operation. The first of its ranks to ask opens it with `new`.
    pub fn open(&mut self, id: (K, u64), new: impl FnOnce() -> I) -> &mut I {
        self.open.entry(id).or_insert_with(|| {
            self.counts.entry(id.0).or_default().open += 1;
            new()
        })
    }

    pub fn get(&self, id: (K, u64)) -> Option<&I> {
        self.open.get(&id)
    }

    pub fn get_mut(&mut self, id: (K, u64)) -> Option<&mut I> {
        self.open.get_mut(&id)
    }

    /// Gives up what is held for an operation.
    pub fn close(&mut self, id: (K, u64)) -> Option<I> {
        let held = self.open.remove(&id)?;
        self.counts.get_mut(&id.0)?.open -= 1;
        Some(held)
    }

    /// Frees a key's counts unless it has an open operation. Its calls then count from 0 again, which
    /// matches the same calls if every rank was in each operation so far.
    pub fn forget(&mut self, key: K) {
        if self.counts.get(&key).is_some_and(|counts| counts.open == 0) {
            self.counts.remove(&key);
        }
    }

    /// The operations that are open, in order.
    pub fn still_open(&self) -> Vec<(K, u64)> {
        let mut ids: Vec<_> = self.open.keys().copied().collect();
        ids.sort_unstable();
        ids
    }
}

/// The sides of one rank's intercommunicators. A call on one is placed on its local side.
#[derive(Clone, Default)]
pub struct Sides {
    /// Each local side, with the remote side of its latest intercommunicator. Sorted.
    pairs: Vec<[CommId; 2]>,
    last_local: CommId,
}

impl Sides {
    pub fn note(&mut self, change: CommChange) {
        let pair @ [local, _] = match change {
            CommChange::LocalSide(local) => [local, local],
            CommChange::RemoteSide(remote) => [self.last_local, remote],
            _ => return,
        };
        self.last_local = local;
        match self.find(local) {
            Ok(found) => self.pairs[found] = pair,
            Err(place) => self.pairs.insert(place, pair),
        }
    }

    /// Both sides, the lower first, if `comm` has become the local side of an intercommunicator.
    pub fn of(&self, comm: CommId) -> Option<[CommId; 2]> {
        let [local, remote] = self.pairs[self.find(comm).ok()?];
        Some([local.min(remote), local.max(remote)])
    }

    fn find(&self, local: CommId) -> Result<usize, usize> {
        self.pairs.binary_search_by_key(&local, |pair| pair[0])
    }
}
