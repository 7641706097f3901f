//! Counting each rank's messages and collective calls, which shows where halves are missing.

mod channels;
mod rank;
mod series;

use foldhash::HashMap;
use rayon::prelude::*;
use trace_format::timeline::Channel;
use trace_format::{Rank, Trace};

use super::legs::{self, Legs};
use super::steady::{Course, Jump};
pub use channels::ShortChannel;
use rank::RankCensus;
pub use rank::{Calls, Sides, orders_ranks};
pub use series::Series;

/// How far evidence is believed when it contradicts other evidence, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Trust {
    /// Records are missing, so the wrong ones may have been paired.
    #[default]
    Suspect,
    /// A collective call that orders its ranks unless it is empty or on another communicator.
    Assumed,
    Barrier,
    Message,
}

pub struct Census<'a> {
    /// By rank, with its jumps taken out.
    pub courses: Vec<Course>,
    pub jumps: Vec<Vec<Jump>>,
    pub series: Vec<Series>,
    /// The channels that lack sends, or may.
    pub short_channels: HashMap<Channel, ShortChannel>,
    /// Calls that may have been on an intercommunicator, and are no evidence.
    pub ambiguous_collectives: u64,
    pub legs: Legs<'a>,
}

impl<'a> Census<'a> {
    /// Takes each rank's `jumps` out of its times.
    pub fn take(trace: &'a Trace, jumps: Vec<Vec<Jump>>) -> Self {
        let candidates = legs::candidates(trace);
        let take = |(rank, jumps): (_, &Vec<_>)| RankCensus::take(trace, rank, jumps, &candidates);
        let (ranks, mut bookmarks): (Vec<_>, Vec<_>) =
            trace.ranks().par_iter().zip(&jumps).map(take).unzip();
        let (series, short_channels) =
            (series::find(trace, &ranks), channels::find_short(trace, &ranks));
        // A walk counts a short channel's sends from the start.
        if !short_channels.is_empty() {
            bookmarks.iter_mut().for_each(|marks| marks.truncate(1));
        }
        let links = ranks.iter().map(|rank| rank.checksums.len()).sum::<usize>() / 2;
        Self {
            courses: ranks.iter().map(|rank| rank.clock.course()).collect(),
            ambiguous_collectives: ranks.iter().map(|rank| rank.ambiguous_calls).sum(),
            legs: Legs::new(bookmarks, &series, links),
            jumps,
            series,
            short_channels,
        }
    }
}

fn has_gap(rank: &Rank) -> bool {
    rank.events_before_gap().is_some()
}

/// Whether a log lacks only its last records, which shifts no pair.
fn stops_cleanly(rank: &Rank) -> bool {
    !rank.is_complete() && !has_gap(rank)
}

/// Whether what a log lacks at its end may make up for what another has lost in a gap. The ranks of
/// a single file stop together, so there the counts must `differ` to raise any doubt.
fn hides_losses(trace: &Trace, rank: &Rank, differ: bool) -> bool {
    !rank.is_complete() && (differ || trace.paths().len() > 1)
}
