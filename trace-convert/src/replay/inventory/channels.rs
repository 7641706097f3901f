//! Finding the channels that lack sends or receives.

use foldhash::{HashMap, HashSet};
use trace_format::timeline::Channel;
use trace_format::{Direction, EventKind, Fact, Half, Trace};

use super::losses::{has_gap, hides_losses, stops_cleanly};
use super::rank::RankCount;
use crate::rank_index::{PerRank, RankIndex};

#[derive(Clone, Copy)]
pub struct ShortChannel {
    pub sends: u64,
    /// How many of those come before any that are missing, and so pair as they should.
    pub sound: u64,
}

/// The channels that lack sends, and those that lack receives. It counts each channel between two
/// ranks whose halves may not add up, which takes a second look at those ranks.
pub fn find_uneven(
    trace: &Trace,
    ranks: &PerRank<RankCount>,
) -> (HashMap<Channel, ShortChannel>, HashSet<Channel>) {
    let may_lack = |from: RankIndex, to: RankIndex, differ| {
        has_gap(from.rank(trace)) && hides_losses(trace, to.rank(trace), differ)
    };
    let mut doubtful = HashMap::default();
    for (to, count) in ranks.indexed() {
        let number = to.rank(trace).number();
        for (&(peer, direction), sum) in &count.checksums {
            if let Some(from) =
                RankIndex::of(trace, peer).filter(|_| direction == Direction::Receive)
                && (ranks[from].checksums.get(&(number, Direction::Send)) != Some(sum)
                    || may_lack(from, to, false))
            {
                doubtful.insert((peer, number), (from, to));
            }
        }
    }

    let mut counts = HashMap::<Channel, Halves>::default();
    let involved: HashSet<_> = doubtful.values().flat_map(|&(from, to)| [from, to]).collect();
    for rank in involved.into_iter().map(|index| index.rank(trace)) {
        for (event, index) in trace.rank_events(rank.number()).zip(0..) {
            if let EventKind::Message(half) = event.kind
                && let Some(channel) = Channel::of(event.place, &half)
                    .filter(|channel| doubtful.contains_key(&(channel.from, channel.to)))
            {
                let is_before_gap = rank.events_before_gap().is_some_and(|events| index < events);
                counts.entry(channel).or_default().add(&half, is_before_gap);
            }
        }
    }

    let (mut short, mut long) = (HashMap::default(), HashSet::default());
    for (channel, Halves { sends, sends_before_gap, receives, overtakes }) in counts {
        let (from, to) = doubtful[&(channel.from, channel.to)];
        if sends < receives || may_lack(from, to, sends > receives) {
            let sound = if stops_cleanly(from.rank(trace)) { sends } else { sends_before_gap };
            let sound = if ranks[from].hides_sends { 0 } else { sound };
            short.insert(channel, ShortChannel { sends, sound });
        }
        // The sends that a crashed rank never got to receive are the last ones, and shift no pair.
        let receiver = to.rank(trace);
        // Receives that pass over sends know their own, whatever the tracer left out.
        let hides_receives =
            receiver.is_complete() && !trace.knows(Fact::EveryMessage) && !overtakes;
        if sends > receives
            && receives > 0
            && (hides_receives || has_gap(receiver) || ranks[to].pauses)
        {
            long.insert(channel);
        }
    }
    (short, long)
}

/// The halves of one channel.
#[derive(Default)]
struct Halves {
    sends: u64,
    sends_before_gap: u64,
    receives: u64,
    /// Whether any receive passes over a send.
    overtakes: bool,
}

impl Halves {
    fn add(&mut self, half: &Half, is_before_gap: bool) {
        self.overtakes |= half.pairing.overtakes() > 0;
        match half.direction {
            Direction::Send => {
                self.sends += 1;
                self.sends_before_gap += u64::from(is_before_gap);
            }
            Direction::Receive => self.receives += 1,
        }
    }
}
