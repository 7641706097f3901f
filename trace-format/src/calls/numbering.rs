//! The one numbering of the messages on a channel.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashMap;

use super::Channel;
use crate::{Direction, Half, Pairing, Place};

/// Gives a send and its receive the same number, without the one having to meet the other.
///
/// Sends count from 0 on each channel. A receive takes the lowest number that no earlier receive has
/// taken, after passing over as many as it [overtakes](Pairing::Overtakes). The memory follows the
/// channels that were ever used, where that of a [`Matcher`](super::Matcher) follows the messages in
/// flight.
#[derive(Clone, Debug, Default)]
pub struct Numbering(HashMap<(Channel, Direction), Numbers>);

impl Numbering {
    /// The channel and the number of a rank's next half, unless its peer is not known. A message
    /// that its file had already paired keeps the number that the file gave it.
    pub fn next(&mut self, place: Place, half: &Half) -> Option<(Channel, u64)> {
        let channel = Channel::of(place, half)?;
        let number = match half.pairing {
            Pairing::Known(number) => number.into(),
            pairing => {
                self.0.entry((channel, half.direction)).or_default().take(pairing.overtakes())
            }
        };
        Some((channel, number))
    }
}

/// The numbers that one side of a channel has not used.
#[derive(Clone, Debug, Default)]
pub(crate) struct Numbers {
    /// This and all above it are free.
    next: u64,
    /// Those below it that receives have passed over, in order, and how many they are.
    passed: VecDeque<Range<u64>>,
    passed_count: u64,
}

impl Numbers {
    /// Takes the free number that has `passes` free ones below it.
    pub fn take(&mut self, passes: u32) -> u64 {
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

    /// Does that `count` times, and shows `taken` the numbers in rising order.
    pub fn take_many(&mut self, passes: u32, mut count: u64, mut taken: impl FnMut(Range<u64>)) {
        while count > 0 && u64::from(passes) < self.passed_count {
            let number = self.take(passes);
            taken(number..number + 1);
            count -= 1;
        }
        if count > 0 {
            let first = self.take(passes);
            self.next = first + count;
            taken(first..self.next);
        }
    }

    /// One more than the highest number that has been taken.
    pub fn end(&self) -> u64 {
        self.next
    }

    /// Frees the highest number that has been taken, on a side that has passed over none.
    pub fn give_back(&mut self) {
        self.next = self.next.saturating_sub(u64::from(self.passed.is_empty()));
    }

    /// The free numbers below `end` that have been passed over.
    pub fn passed_below(&self, end: u64) -> impl Iterator<Item = Range<u64>> {
        self.passed
            .iter()
            .take_while(move |it| it.start < end)
            .map(move |it| it.start..it.end.min(end))
    }

    /// The counts and the passes with which [`Self::take_many`] makes these of `earlier` ones.
    pub fn since(&self, earlier: &Self) -> Vec<(u64, u32)> {
        let taken_below = |end: u64| {
            let passed: u64 = earlier.passed_below(end).map(|it| it.end - it.start).sum();
            end.min(earlier.next) - passed
        };
        let (mut runs, mut start, mut passes) = (Vec::new(), 0, 0);
        for free in self.passed.iter().cloned().chain(Some(self.next..self.next)) {
            let count = free.start - start - (taken_below(free.start) - taken_below(start));
            runs.extend((count > 0).then_some((count, passes as u32)));
            (start, passes) = (free.end, passes + free.end - free.start);
        }
        runs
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

        #[test]
        fn the_difference_of_two_numberings_leads_from_one_to_the_other(
            before in prop::collection::vec(0_u32..4, 0..20),
            between in prop::collection::vec(0_u32..4, 0..20),
        ) {
            let mut earlier = Numbers::default();
            before.into_iter().for_each(|passes| _ = earlier.take(passes));
            let mut later = earlier.clone();
            let mut expected: Vec<_> = between.into_iter().map(|passes| later.take(passes)).collect();
            expected.sort_unstable();
            let mut taken = Vec::new();
            for (count, passes) in later.since(&earlier) {
                earlier.take_many(passes, count, |range| taken.extend(range));
            }
            prop_assert_eq!(taken, expected);
        }
    }
}
