//! Counting one rank's halves and collective calls, so that those which a log leaves out can be told.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::note::{Pattern, Skip};
use crate::Direction;
use crate::calls::Numbers;

/// The most channels that are counted. A program that gives each step a tag of its own has no end
/// of them, so beyond this the counts of those with the fewest messages are given up.
const MOST_CHANNELS: usize = 1 << 15;

/// A communicator's id in the log, and the rank in it.
pub(crate) type Line = (i32, i32);

/// A communicator, whether the halves are sends, and a peer.
type Link = (Line, bool, i32);

#[derive(Clone, Debug, Default)]
pub(crate) struct Counts {
    /// By link and tag.
    channels: HashMap<(Link, i32), Numbers>,
    /// The lowest and the highest tag of each link's channels that are no longer counted.
    uncounted: BTreeMap<Link, [i32; 2]>,
    /// By communicator and start event.
    calls: HashMap<(Line, i32), u64>,
}

impl Counts {
    #[inline]
    pub fn add(&mut self, line: Line, skip: Skip) {
        match skip {
            Skip::Halves { direction, channel: Pattern { peer, tag }, count, overtakes } => {
                let numbers = self.channels.entry((link(line, direction, peer), tag)).or_default();
                numbers.take_many(overtakes, count, |_| {});
                if self.channels.len() > MOST_CHANNELS {
                    self.give_up_idlest_channels();
                }
            }
            Skip::Uncounted { direction, peer, tags } => {
                self.give_up(link(line, direction, peer), tags)
            }
            Skip::Calls(event, count) => *self.calls.entry((line, event)).or_default() += count,
            Skip::EndOfCall(_) => {}
        }
    }

    /// Takes back the send or the call that `skip` has just added.
    pub fn take_back(&mut self, line: Line, skip: Skip) {
        match skip {
            Skip::Halves { direction: direction @ Direction::Send, channel, .. } => {
                let key = (link(line, direction, channel.peer), channel.tag);
                self.channels.get_mut(&key).into_iter().for_each(Numbers::give_back);
            }
            Skip::Calls(event, _) => {
                let count = self.calls.entry((line, event)).or_default();
                *count = count.saturating_sub(1);
            }
            _ => {}
        }
    }

    /// Forgets the communicators whose ids are not `kept`.
    pub fn retain(&mut self, kept: impl Fn(i32) -> bool) {
        self.channels.retain(|&((line, ..), _), _| kept(line.0));
        self.uncounted.retain(|&(line, ..), _| kept(line.0));
        self.calls.retain(|&(line, _), _| kept(line.0));
    }

    /// Whether every half has been counted.
    pub fn are_whole(&self) -> bool {
        self.uncounted.is_empty()
    }

    /// What has been added since these were the `earlier` counts, in a fixed order.
    pub fn since(&self, earlier: &Self) -> Vec<(Line, Skip)> {
        let direction = |is_send| if is_send { Direction::Send } else { Direction::Receive };
        let mut skips = Vec::new();
        for (&(line, is_send, peer), &tags) in &self.uncounted {
            skips.push((line, Skip::Uncounted { direction: direction(is_send), peer, tags }));
        }
        let none = Numbers::default();
        for (key @ &((line, is_send, peer), tag), numbers) in BTreeMap::from_iter(&self.channels) {
            let (direction, channel) = (direction(is_send), Pattern { peer, tag });
            for (count, overtakes) in numbers.since(earlier.channels.get(key).unwrap_or(&none)) {
                skips.push((line, Skip::Halves { direction, channel, count, overtakes }));
            }
        }
        for (key @ &(line, event), count) in BTreeMap::from_iter(&self.calls) {
            let count = count.saturating_sub(earlier.calls.get(key).copied().unwrap_or(0));
            skips.extend((count > 0).then_some((line, Skip::Calls(event, count))));
        }
        skips
    }

    /// Keeps at most half of the channels.
    #[cold]
    fn give_up_idlest_channels(&mut self) {
        let mut channels = Vec::from_iter(self.channels.drain());
        channels.sort_unstable_by_key(|(key, numbers)| (std::cmp::Reverse(numbers.end()), *key));
        let busiest = channels[MOST_CHANNELS / 2].1.end();
        for (key @ (link, tag), numbers) in channels {
            match numbers.end() > busiest {
                true => drop(self.channels.insert(key, numbers)),
                false => self.give_up(link, [tag; 2]),
            }
        }
    }

    fn give_up(&mut self, link: Link, [first, last]: [i32; 2]) {
        let tags = self.uncounted.entry(link).or_insert([first, last]);
        *tags = [tags[0].min(first), tags[1].max(last)];
    }
}

#[inline]
fn link(line: Line, direction: Direction, peer: i32) -> Link {
    (line, direction == Direction::Send, peer)
}
