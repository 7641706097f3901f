//! How many unlogged halves a logged one has before it on its own channel.

use std::ops::RangeInclusive;

use super::calls::{Turn, Unlogged};

/// The unlogged halves of one rank, direction and communicator, which its channels share.
pub struct Pool {
    /// The first and the last events of their turns, each sorted, with the halves up to there.
    firsts: Vec<(u64, u64)>,
    lasts: Vec<(u64, u64)>,
    /// The halves that all those channels lack together.
    pub lacking: u64,
}

impl Pool {
    pub fn new(unlogged: &[Unlogged]) -> Self {
        let summed = |edge: fn(Turn) -> u64| {
            let mut edges: Vec<_> = unlogged.iter().map(|it| (edge(it.turn), it.count)).collect();
            edges.sort_unstable();
            (1..edges.len()).for_each(|next| edges[next].1 += edges[next - 1].1);
            edges
        };
        Self { firsts: summed(|turn| turn.first), lasts: summed(|turn| turn.last), lacking: 0 }
    }

    pub fn count(&self) -> u64 {
        up_to(&self.firsts, u64::MAX)
    }

    /// The least and the most that can come before `turn` on a channel that lacks `lacking` halves.
    /// The channels may lack more than the pool has, and those others may then be anywhere.
    pub fn before(&self, turn: Turn, lacking: u64) -> RangeInclusive<u64> {
        let (surely, perhaps) = (up_to(&self.lasts, turn.first), up_to(&self.firsts, turn.last));
        let elsewhere = self.lacking.max(self.count()) - surely;
        let others = if perhaps > 0 { self.lacking.saturating_sub(self.count()) } else { 0 };
        lacking.saturating_sub(elsewhere)..=lacking.min(perhaps + others)
    }

    /// Whether some of its halves do not show in the counts of the channels.
    pub fn has_unexplained(&self) -> bool {
        self.lacking < self.count()
    }

    /// How many of `turns` come before all of its halves.
    pub fn untouched(&self, turns: impl Iterator<Item = Turn>) -> usize {
        turns.take_while(|turn| up_to(&self.firsts, turn.last) == 0).count()
    }
}

fn up_to(edges: &[(u64, u64)], event: u64) -> u64 {
    edges[..edges.partition_point(|edge| edge.0 < event)].last().map_or(0, |edge| edge.1)
}
