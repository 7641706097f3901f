//! One thread's running totals, and how they stood at some earlier moments.
//!
//! A version shares the chunks that have not changed since. So the cost of keeping one, and of
//! comparing with it, follows the paths that were in use meanwhile. The chunks are counted here and
//! not by `Arc`, whose atomic operations and allocations took a fifth of the forward pass.

use slab::Slab;

use super::paths::PathId;
use super::totals::{CHUNK, Chunk, Total, Totals};

/// The key of each of its chunks that is in use. The default is the start, when all totals are zero.
#[derive(Default)]
pub struct Version(Vec<Option<u32>>);

#[derive(Default)]
pub struct RunningTotals {
    /// Each with the number of versions that have it.
    chunks: Slab<(Chunk, u32)>,
    now: Version,
}

impl RunningTotals {
    #[inline(always)]
    pub fn add(&mut self, path: PathId, more: Total) {
        let number = path.get() / CHUNK;
        let own = self.now.0.get(number).copied().flatten();
        let key = own.filter(|&key| self.chunks[key as usize].1 == 1);
        let key = key.unwrap_or_else(|| self.unshare(number));
        self.chunks[key as usize].0[path.get() % CHUNK] += more;
    }

    /// Makes `version` that of now.
    #[inline]
    pub fn keep(&mut self, version: &mut Version) {
        version.0.resize(self.now.0.len(), None);
        for (old, &new) in version.0.iter_mut().zip(&self.now.0).filter(|it| *it.0 != *it.1) {
            new.into_iter().for_each(|key| self.chunks[key as usize].1 += 1);
            release(&mut self.chunks, std::mem::replace(old, new));
        }
    }

    pub fn forget(&mut self, version: Version) {
        version.0.into_iter().for_each(|key| release(&mut self.chunks, key));
    }

    /// Each path that has gained time or visits since `earlier`, with the gain.
    #[inline(always)]
    pub fn since(&self, earlier: &Version, mut visit: impl FnMut(PathId, Total)) {
        let chunk = |key: u32| &self.chunks[key as usize].0;
        for (number, &new) in self.now.0.iter().enumerate() {
            let old = earlier.0.get(number).copied().flatten();
            let Some(new) = new.filter(|_| new != old) else { continue };
            let old = old.map_or(&[Total::ZERO; CHUNK], chunk);
            for ((&new, &old), path) in chunk(new).iter().zip(old).zip(number * CHUNK..) {
                if new.seconds > old.seconds || new.visits > old.visits {
                    visit(PathId::new(path), new - old);
                }
            }
        }
    }

    pub fn finish(self) -> Totals {
        let chunk = |key: u32| Box::new(self.chunks[key as usize].0);
        Totals(self.now.0.iter().map(|key| key.map(chunk)).collect())
    }

    /// Gives the present a chunk of its own, and returns the key of that.
    #[inline(never)]
    fn unshare(&mut self, number: usize) -> u32 {
        self.now.0.resize(self.now.0.len().max(number + 1), None);
        let shared = self.now.0[number];
        let chunk = shared.map_or([Total::ZERO; CHUNK], |key| self.chunks[key as usize].0);
        release(&mut self.chunks, shared);
        if self.chunks.len() == self.chunks.capacity() {
            // A run may have very many threads, so their room grows by less than doubling.
            self.chunks.reserve_exact(self.chunks.len() / 8 + 1);
        }
        *self.now.0[number].insert(self.chunks.insert((chunk, 1)) as u32)
    }
}

#[inline]
fn release(chunks: &mut Slab<(Chunk, u32)>, key: Option<u32>) {
    let Some(key) = key.map(|key| key as usize) else { return };
    chunks[key].1 -= 1;
    if chunks[key].1 == 0 {
        chunks.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_stay_as_they_were_and_leave_nothing_behind() {
        const PATHS: usize = 3 * CHUNK;
        let (mut random, mut totals) = (fastrand::Rng::with_seed(1), RunningTotals::default());
        let mut versions: [(Version, [f64; PATHS]); 4] = Default::default();
        for _ in 0..2000 {
            let path = random.usize(..PATHS);
            totals.add(PathId::new(path), Total { seconds: 1.0, ..Total::ZERO });
            versions.iter_mut().for_each(|(_, gains)| gains[path] += 1.0);

            let (version, gains) = &mut versions[random.usize(..4)];
            let mut found = [0.0; PATHS];
            totals.since(version, |path, gain| found[path.get()] = gain.seconds);
            assert_eq!(found, *gains);
            if random.bool() {
                totals.keep(version);
                *gains = [0.0; PATHS];
            }
        }
        versions.into_iter().for_each(|(version, _)| totals.forget(version));
        assert_eq!(totals.chunks.len(), PATHS / CHUNK);
    }
}
