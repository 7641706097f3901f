//! The key that a send and its receive share, which each rank can work out by itself.
//!
//! Messages keep their order on a channel, so a key is the channel and the number of the send there.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;

use foldhash::HashMap;
use trace_format::timeline::{Channel, Endpoint};
use trace_format::{Direction, Pairing};

/// It displays as `SENDER>RECEIVER:COMM:TAG#NUMBER`, with `=` before a number that the file gives.
pub struct Key(Channel, char, u64);

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(Channel { from, to, comm, tag, .. }, sign, number) = self;
        write!(f, "{from}>{to}:{}:{tag}{sign}{number}", comm.index())
    }
}

#[derive(Default)]
pub struct Keys(HashMap<(Channel, Direction), Numbers>);

impl Keys {
    /// The key of a rank's next half, unless its peer is not known.
    pub fn next(&mut self, end: &Endpoint) -> Option<Key> {
        let channel = Channel::of(end.place, &end.half)?;
        if let Pairing::Known(number) = end.half.pairing {
            return Some(Key(channel, '=', number.into()));
        }
        let numbers = self.0.entry((channel, end.half.direction)).or_default();
        Some(Key(channel, '#', numbers.take(end.half.pairing.overtakes())))
    }
}

/// The numbers that one side of a channel has not used.
#[derive(Default)]
struct Numbers {
    /// This and all above it are free.
    next: u64,
    /// Those below it that receives have passed over, in order, and how many they are.
    passed: VecDeque<Range<u64>>,
    passed_count: u64,
}

impl Numbers {
    /// Takes the free number that has `passes` free ones below it.
    fn take(&mut self, passes: u32) -> u64 {
        let mut passes = u64::from(passes);
        if let Some(more) = passes.checked_sub(self.passed_count) {
            let number = self.next + more;
            self.passed.extend(Some(self.next..number).filter(|range| !range.is_empty()));
            (self.next, self.passed_count) = (number + 1, passes);
            return number;
        }
        let mut position = 0;
        while let Some(rest) =
            passes.checked_sub(self.passed[position].end - self.passed[position].start)
        {
            (position, passes) = (position + 1, rest);
        }
        let Range { start, end } = self.passed.remove(position).unwrap_or_default();
        let number = start + passes;
        for part in [number + 1..end, start..number].into_iter().filter(|part| !part.is_empty()) {
            self.passed.insert(position, part);
        }
        self.passed_count -= 1;
        number
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_receive_takes_what_it_would_from_a_queue_of_sends(
            receives in prop::collection::vec(0_u32..9, 0..60),
        ) {
            let (mut sends, mut numbers) = (Vec::from_iter(0..70), Numbers::default());
            for passes in receives {
                prop_assert_eq!(numbers.take(passes), sends.remove(passes as usize));
            }
        }
    }
}
