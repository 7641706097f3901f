//! One thread's time in each path, in a form that is cheap to copy.

use std::ops::AddAssign;
use std::sync::Arc;

use super::paths::PathId;

/// The paths in a chunk.
const CHUNK: usize = 8;

/// What a thread has spent in one path.
#[derive(Clone, Copy, Debug, Default)]
pub struct Total {
    /// Seconds without waiting, and how often the path was entered.
    pub seconds: f64,
    pub visits: f64,
    /// The part of those seconds, and of those visits, that lies in the window.
    pub inside: f64,
    pub visits_inside: f64,
    /// Outside MPI, the sum of the squares of the visits' seconds.
    pub squares: f64,
}

impl Total {
    /// How many equal visits its time is worth, as in Kish's effective sample size. The brief
    /// visits of a loop around one call count for nothing beside the long one between two rounds.
    pub fn long_visits(&self) -> f64 {
        if self.squares > 0.0 { self.seconds * self.seconds / self.squares } else { self.visits }
    }
}

impl AddAssign for Total {
    #[inline(always)]
    fn add_assign(&mut self, more: Self) {
        self.seconds += more.seconds;
        self.visits += more.visits;
        self.inside += more.inside;
        self.visits_inside += more.visits_inside;
        self.squares += more.squares;
    }
}

/// A [`Total`] for each path. A copy shares the chunks that have not changed since, so that the
/// cost of a snapshot, and of comparing with one, follows the paths that were in use meanwhile.
#[derive(Clone, Debug, Default)]
pub struct Totals(Vec<Option<Arc<[Total; CHUNK]>>>);

impl Totals {
    #[inline]
    pub fn get(&self, path: PathId) -> Total {
        let chunk = self.0.get(path.get() / CHUNK).and_then(Option::as_ref);
        chunk.map_or_else(Total::default, |chunk| chunk[path.get() % CHUNK])
    }

    #[inline(always)]
    pub fn get_mut(&mut self, path: PathId) -> &mut Total {
        let chunk = path.get() / CHUNK;
        if chunk >= self.0.len() {
            self.0.resize(chunk + 1, None);
        }
        &mut Arc::make_mut(self.0[chunk].get_or_insert_default())[path.get() % CHUNK]
    }

    /// Makes this a snapshot of `other`, in the memory that it has.
    pub fn copy_from(&mut self, other: &Self) {
        self.0.clone_from(&other.0);
    }

    /// Each path that has gained time or visits since the snapshot `earlier`, with the gain.
    #[inline]
    pub fn since(&self, earlier: &Self, mut visit: impl FnMut(PathId, Total)) {
        for (number, chunk) in self.0.iter().enumerate() {
            let old = earlier.0.get(number).and_then(Option::as_ref);
            let Some(chunk) =
                chunk.as_ref().filter(|&new| old.is_none_or(|old| !Arc::ptr_eq(old, new)))
            else {
                continue;
            };
            for (offset, new) in chunk.iter().enumerate() {
                let old = old.map_or_else(Total::default, |old| old[offset]);
                if new.seconds > old.seconds || new.visits > old.visits {
                    let gain = Total {
                        seconds: new.seconds - old.seconds,
                        visits: new.visits - old.visits,
                        inside: new.inside - old.inside,
                        visits_inside: new.visits_inside - old.visits_inside,
                        squares: new.squares - old.squares,
                    };
                    visit(PathId::new(number * CHUNK + offset), gain);
                }
            }
        }
    }

    pub fn for_each(&self, visit: impl FnMut(PathId, Total)) {
        self.since(&Self::default(), visit);
    }
}
