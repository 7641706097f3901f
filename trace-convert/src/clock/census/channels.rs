//! Finding the channels that lack sends.

use foldhash::{HashMap, HashSet};
use trace_format::timeline::Channel;
use trace_format::{Direction, EventKind, Trace};

use super::rank::RankCensus;
use super::{has_gap, hides_losses, stops_cleanly};

#[derive(Clone, Copy)]
pub struct ShortChannel {
    pub sends: u64,
    /// How many of those come before any that are missing, and so pair as they should.
    pub sound: u64,
}

/// Counts each channel between two ranks whose halves may not add up, which takes a second look at them.
pub fn find_short(trace: &Trace, ranks: &[RankCensus]) -> HashMap<Channel, ShortChannel> {
    let may_lack = |from: usize, to: usize, differ| {
        has_gap(&trace.ranks()[from]) && hides_losses(trace, &trace.ranks()[to], differ)
    };
    let mut doubtful = HashMap::default();
    for (to, (rank, census)) in trace.ranks().iter().zip(ranks).enumerate() {
        for (&(peer, direction), sum) in &census.checksums {
            if let Some(from) = trace.position(peer).filter(|_| direction == Direction::Receive)
                && (ranks[from].checksums.get(&(rank.number(), Direction::Send)) != Some(sum)
                    || may_lack(from, to, false))
            {
                doubtful.insert((peer, rank.number()), (from, to));
            }
        }
    }

    let mut counts = HashMap::<Channel, Halves>::default();
    let involved: HashSet<usize> = doubtful.values().flat_map(|&(from, to)| [from, to]).collect();
    for rank in involved.into_iter().map(|position| &trace.ranks()[position]) {
        for (event, index) in trace.rank_events(rank.number()).zip(0..) {
            if let EventKind::Message(half) = event.kind
                && let Some(channel) = Channel::of(event.place, &half)
                    .filter(|channel| doubtful.contains_key(&(channel.from, channel.to)))
            {
                let is_before_gap = rank.events_before_gap().is_some_and(|events| index < events);
                counts.entry(channel).or_default().add(half.direction, is_before_gap);
            }
        }
    }
    let short = |(channel, Halves { sends, sends_before_gap, receives }): (Channel, _)| {
        let (from, to) = doubtful[&(channel.from, channel.to)];
        let sound = if stops_cleanly(&trace.ranks()[from]) { sends } else { sends_before_gap };
        let sound = if ranks[from].hides_sends { 0 } else { sound };
        (sends < receives || may_lack(from, to, sends > receives))
            .then_some((channel, ShortChannel { sends, sound }))
    };
    counts.into_iter().filter_map(short).collect()
}

/// Those of one channel.
#[derive(Default)]
struct Halves {
    sends: u64,
    sends_before_gap: u64,
    receives: u64,
}

impl Halves {
    fn add(&mut self, direction: Direction, is_before_gap: bool) {
        match direction {
            Direction::Send => {
                self.sends += 1;
                self.sends_before_gap += u64::from(is_before_gap);
            }
            Direction::Receive => self.receives += 1,
        }
    }
}
