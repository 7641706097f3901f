//! A change to a run, whose effect the replay finds.

use crate::analysis::delays::PathId;
use crate::analysis::locations::Location;

/// Seconds to take out of a thread's time in a path.
#[derive(Clone, Copy)]
pub struct Removed {
    pub location: Location,
    pub path: PathId,
    pub seconds: f64,
    /// How much more a visit loses for each second by which it is longer. Unless that is more than
    /// their share of the path, each visit loses the same share.
    pub slope: f64,
}

/// The default changes nothing.
#[derive(Clone, Copy, Default)]
pub struct Scenario<'a> {
    /// A bit for each [owner](super::load::Share::owner) whose work is shared evenly.
    pub evened: u8,
    pub removed: &'a [Removed],
    pub calls: Calls,
    /// Whether messages move while their ranks are outside MPI.
    pub has_progress: bool,
    /// Whether calls across the slow link end as soon as their partners have come.
    pub has_fast_link: bool,
}

/// What becomes of the time that calls take once their partners have come.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Calls {
    #[default]
    AsRecorded,
    /// What is plausible as transfer goes.
    WithoutTransfer,
    /// What is overlong goes too.
    OnIdealNetwork,
    WithoutIo,
    /// All of it goes, and so do pauses. Only work is left.
    Instant,
}

impl Scenario<'_> {
    pub fn evens(&self, owner: usize) -> bool {
        self.evened & 1 << owner != 0
    }
}
