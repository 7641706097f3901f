//! Counting each rank's messages and collective calls, which shows where records are missing.

mod channels;
mod losses;
mod rank;
mod series;

use foldhash::{HashMap, HashSet};
use trace_format::Trace;
use trace_format::timeline::Channel;

use super::segments::{self, Segments, Tracker};
use super::series::Series;
use crate::context::Context;
use crate::rank_index::{PerRank, RankIndex};
pub use channels::ShortChannel;
use rank::RankCount;

/// What a replay must know of the whole trace before it starts.
pub struct Inventory {
    pub series: Vec<Series>,
    /// The channels that lack sends, or may.
    pub short_channels: HashMap<Channel, ShortChannel>,
    /// The channels that lack receives that did happen, or may. A receive there is still paired
    /// with a send that came before it, but perhaps not with its own.
    pub long_channels: HashSet<Channel>,
}

impl Inventory {
    /// Takes one pass over each rank, in which its `tracker` sees every event. It also returns the
    /// segments of the trace, and the trackers as they stand at its end.
    pub fn take<'a, T: Tracker>(
        trace: &'a Trace,
        context: &Context,
        tracker: impl Fn(RankIndex) -> T + Sync,
    ) -> (Self, Segments<'a, T>, PerRank<T>) {
        let (candidates, kinds) = (segments::candidates(trace), rank::Kind::of_each(trace));
        let count = |rank: RankIndex| {
            let mut tracker = tracker(rank);
            let (count, checkpoints) =
                RankCount::take(trace, rank.rank(trace), &kinds, &mut tracker, &candidates);
            (count, checkpoints, tracker)
        };
        let (counts, mut checkpoints, trackers): (Vec<_>, Vec<_>, Vec<_>) =
            context.map(RankIndex::all(trace), count).into_iter().collect();
        let counts = PerRank::from_iter(counts);
        let series = series::find(trace, &counts);
        let (short_channels, long_channels) = channels::find_uneven(trace, &counts);
        // A replay counts a short channel's sends from the start.
        if !short_channels.is_empty() {
            checkpoints.iter_mut().for_each(|marks| marks.truncate(1));
        }
        let links = counts.iter().map(|rank| rank.checksums.len()).sum::<usize>() / 2;
        let segments = Segments::new(checkpoints, &series, links);
        (Self { series, short_channels, long_channels }, segments, PerRank::from_iter(trackers))
    }
}
