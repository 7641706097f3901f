//! What ranks do between their calls to MPI, from samples of their stacks and the kernel's counts.
//!
//! The pass over each rank [`gather`]s its samples by the stretch of code that they fell in. The
//! [`stacks`] say which of their frames are the program's, and for which [`Reason`] the time went.
//! Time without a core has no samples, and comes from [`cores`]. To [`explain`] a late rank is to take
//! the other ranks' time from its own: the hottest function is often the same on all of them.

mod cores;
mod crowding;
mod explain;
mod gather;
mod profile;
pub(crate) mod stacks;

use serde::Serialize;
use trace_format::{Frame, Trace};

use super::names::CallSite;
use super::numbers::ratio;
use crate::rank_index::{PerRank, RankIndex};
pub use crowding::Crowding;
pub use explain::{Explanation, FunctionTime};
use gather::Key;
pub use gather::{Gatherer, RankSamples, Weight};
pub use profile::{Flame, FunctionRow, ResourceRow};
use stacks::{Functions, Link};

/// Why a rank takes its time outside MPI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// It runs the program's code.
    Computing,
    /// It is ready to run, and has no core.
    NoCore,
    /// It reads or writes files, other than through MPI.
    FileIo,
    /// The kernel gives it pages of memory, or takes them back.
    PageFaults,
    /// It sleeps, or waits for a lock or the like.
    Blocked,
}

impl Reason {
    pub(crate) const ALL: [Self; 5] =
        [Self::Computing, Self::NoCore, Self::FileIo, Self::PageFaults, Self::Blocked];
}

/// Seconds, or the like, for each [`Reason`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ByReason<T = f64>([T; Reason::ALL.len()]);

impl<T> std::ops::Index<Reason> for ByReason<T> {
    type Output = T;

    fn index(&self, reason: Reason) -> &T {
        &self.0[reason as usize]
    }
}

impl<T> std::ops::IndexMut<Reason> for ByReason<T> {
    fn index_mut(&mut self, reason: Reason) -> &mut T {
        &mut self.0[reason as usize]
    }
}

/// The code between two calls. It lacks one at the start and the end of a log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stretch {
    pub after: Option<CallSite>,
    pub before: Option<CallSite>,
}

/// One function of a stack. What is not known is null.
///
/// It displays as its name and its line, such as `chemistry (mini.c:25)`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct NamedFrame {
    /// The function, or else its module and the offset there.
    pub function: Option<String>,
    /// Its source file.
    pub file: Option<String>,
    /// A line in it.
    pub line: Option<u32>,
}

impl NamedFrame {
    pub(crate) fn of(frame: &Frame) -> Self {
        let by_address =
            || frame.address.as_ref().filter(|_| frame.line.is_none()).map(|_| frame.to_string());
        Self {
            function: frame.function.clone().or_else(by_address),
            file: frame.file.clone(),
            line: frame.line,
        }
    }
}

/// The samples of all kept ranks.
pub struct Samples<'a> {
    trace: &'a Trace,
    functions: Functions<'a>,
    ranks: PerRank<Option<RankSamples>>,
}

impl<'a> Samples<'a> {
    pub fn new(trace: &'a Trace, gathered: Vec<(RankIndex, RankSamples)>) -> Self {
        let mut ranks = PerRank::new(trace, |_| None);
        gathered.into_iter().for_each(|(rank, samples)| ranks[rank] = Some(samples));
        Self { trace, functions: Functions::new(trace.stacks()), ranks }
    }

    /// The ranks that were sampled.
    pub fn sampled(&self) -> impl Iterator<Item = (RankIndex, &RankSamples)> {
        self.ranks.indexed().filter_map(|(rank, samples)| Some((rank, samples.as_ref()?)))
    }

    /// Shows `visit` all of a rank's time that is not idle. Its time without a core is spread over its
    /// samples on a core.
    fn each_share(&self, rank: RankIndex, mut visit: impl FnMut(&Key, Reason, Weight)) {
        let Some(samples @ RankSamples { cells, .. }) = &self.ranks[rank] else { return };
        let on_core = cells.iter().filter(|(key, _)| !key.is_helper && !key.state.is_blocked());
        let (on_core, no_core) =
            (on_core.map(|it| it.1.seconds).sum(), samples.no_core_outside_s());
        let (held_up, starved) = (ratio(no_core, on_core), samples.no_core_share_of_helpers());
        for (key, weight) in cells {
            let (reason, waits) = (self.functions.reason(key), self.functions.waits_for_team(key));
            if key.is_helper && (waits || reason == Reason::Blocked) {
                continue;
            }
            // A thread that waits for its team waits in part for them to get a core.
            let for_core = if waits { starved } else { 0.0 };
            visit(key, reason, weight.times(1.0 - for_core));
            let stalled = if key.is_helper || key.state.is_blocked() { 0.0 } else { held_up };
            if for_core + stalled > 0.0 {
                visit(key, Reason::NoCore, weight.times(for_core + stalled));
            }
        }
    }

    fn frame(&self, link: Link<'_>) -> NamedFrame {
        let function = Some(self.functions.name(link.function).to_owned());
        NamedFrame { function, ..NamedFrame::of(link.frame) }
    }
}
