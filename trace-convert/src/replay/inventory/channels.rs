//! Finding the channels that lack sends or receives.

use foldhash::{HashMap, HashSet};
use trace_format::calls::Channel;
use trace_format::{Fact, Trace};

use super::count::{Count, RankCount};
use super::losses::{may_lack_sends, stops_cleanly};
use crate::rank_index::{PerRank, RankIndex};

#[derive(Clone, Copy)]
pub struct ShortChannel {
    pub sends: u64,
    /// How many of those come before any that are missing, and so pair as they should.
    pub sound: u64,
}

/// The channels that lack sends, and those that lack receives.
pub fn find_uneven(
    trace: &Trace,
    ranks: &PerRank<RankCount>,
) -> (HashMap<Channel, ShortChannel>, HashSet<Channel>) {
    let (mut short, mut long) = (HashMap::default(), HashSet::default());
    for (to, count) in ranks.indexed() {
        for (&channel, &(receives, overtakes)) in &count.receives {
            let from = RankIndex::of(trace, channel.from);
            let Some(from) = from.filter(|_| !trace.is_realigned(channel)) else { continue };
            let Count { all: sends, before_gap, .. } =
                ranks[from].sends.get(&channel).copied().unwrap_or_default();
            if sends < receives || may_lack_sends(trace, from, to, sends > receives) {
                let sound = if stops_cleanly(from.rank(trace)) { sends } else { before_gap };
                let sound = if ranks[from].hides_sends { 0 } else { sound };
                short.insert(channel, ShortChannel { sends, sound });
            }
            // The sends that a crashed rank never got to receive are the last ones, and shift no pair.
            let receiver = to.rank(trace);
            // Receives that pass over sends know their own, whatever the tracer left out.
            let hides_receives =
                receiver.is_complete() && !trace.knows(Fact::EveryMessage) && !overtakes;
            if sends > receives && (hides_receives || receiver.has_gap() || count.pauses) {
                long.insert(channel);
            }
        }
    }
    (short, long)
}
