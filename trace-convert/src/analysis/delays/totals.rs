//! One thread's time in each path.

use std::ops::{AddAssign, Sub};

use super::paths::PathId;

/// The paths in a chunk.
pub const CHUNK: usize = 8;

/// The totals of neighbouring paths.
pub type Chunk = [Total; CHUNK];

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
    pub const ZERO: Self =
        Self { seconds: 0.0, visits: 0.0, inside: 0.0, visits_inside: 0.0, squares: 0.0 };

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

impl Sub for Total {
    type Output = Self;

    #[inline(always)]
    fn sub(self, less: Self) -> Self {
        Self {
            seconds: self.seconds - less.seconds,
            visits: self.visits - less.visits,
            inside: self.inside - less.inside,
            visits_inside: self.visits_inside - less.visits_inside,
            squares: self.squares - less.squares,
        }
    }
}

/// A [`Total`] for each path. Only the chunks that are in use take memory.
#[derive(Clone, Debug, Default)]
pub struct Totals(pub(super) Vec<Option<Box<Chunk>>>);

impl Totals {
    #[inline]
    pub fn get(&self, path: PathId) -> Total {
        let chunk = self.0.get(path.get() / CHUNK).and_then(Option::as_ref);
        chunk.map_or_else(Total::default, |chunk| chunk[path.get() % CHUNK])
    }

    pub fn get_mut(&mut self, path: PathId) -> &mut Total {
        let chunk = path.get() / CHUNK;
        self.0.resize(self.0.len().max(chunk + 1), None);
        &mut self.0[chunk].get_or_insert_default()[path.get() % CHUNK]
    }

    /// Each path that has any time or visits.
    pub fn for_each(&self, mut visit: impl FnMut(PathId, Total)) {
        for (chunk, first) in self.0.iter().zip((0..).step_by(CHUNK)) {
            let totals = chunk.iter().flat_map(|chunk| chunk.iter()).zip(first..);
            for (&total, path) in totals.filter(|it| it.0.seconds > 0.0 || it.0.visits > 0.0) {
                visit(PathId::new(path), total);
            }
        }
    }
}
