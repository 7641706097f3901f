//! Pairing messages and collective calls exactly, though logs have left some of them out.
//!
//! A log counts what it skips in a pause or in a dropped stretch. That gives the numbers of the
//! missing halves on each channel, and of the missing calls in each series. As any rank is read, a
//! half whose partner is missing loses its peer, and a collective call that some member lacks is
//! placed on the rank alone. What is left pairs in order, so no later stage need know of the counts.

use std::hash::Hash;
use std::ops::Range;

use foldhash::HashMap;

use super::definitions::Meaning;
use super::events::Events;
use super::note::{Pattern, Skip};
use super::stepwise::Stepwise;
use super::streams::Streams;
use crate::calls::{Channel, Numbers};
use crate::mpi::Function;
use crate::{
    Category, CategoryId, CommId, Communicator, Direction, Event, EventKind, Half, OpenOptions,
    Pairing, Place, Request, Size,
};

/// The calls of one collective function on one communicator.
type Series = (CommId, CategoryId);

/// The numbers that one side of a channel has taken, and those that are missing there.
type Side<'a> = (Numbers, &'a [Range<u64>]);

/// The numbers that some rank has left out. Each list is sorted, and its ranges do not touch.
#[derive(Clone, Debug, Default)]
struct Missing {
    halves: HashMap<Channel, Vec<Range<u64>>>,
    calls: HashMap<Series, Vec<Range<u64>>>,
}

/// What the logs of a trace have left out.
#[derive(Debug)]
pub(super) struct Skipped {
    missing: Missing,
    /// By category, whether it is a blocking collective call.
    is_collective: Vec<bool>,
}

impl Skipped {
    /// Reads the ranks that have skipped anything, given the `bytes` of each file.
    pub fn find(
        streams: &Streams,
        bytes: &HashMap<usize, &[u8]>,
        (categories, communicators): (&[Category], &[Communicator]),
        options: &OpenOptions,
    ) -> Self {
        let is_collective =
            |it: &Category| it.function().is_some_and(Function::is_blocking_collective);
        let is_collective = categories.iter().map(is_collective).collect();
        let mut skipped = Self { missing: Missing::default(), is_collective };
        let files = streams.files.iter().filter(|file| file.has_skips);
        let ranks = Vec::from_iter(files.flat_map(|file| file.ranks.iter().copied()));
        let found = options.map(&ranks, |&rank| {
            let events = streams.events(rank, |file| bytes[&file], communicators)?;
            let pairer = Pairer { found: Some(Missing::default()), ..Pairer::new(&skipped) };
            let (mut stepwise, mut batch) = (Stepwise::with(events, Some(pairer)), Vec::new());
            loop {
                stepwise.fill(&mut batch);
                if batch.drain(..).len() == 0 {
                    return stepwise.pairer?.found;
                }
            }
        });
        let (halves, calls): (Vec<_>, Vec<_>) =
            found.into_iter().flatten().map(|it| (it.halves, it.calls)).unzip();
        skipped.missing = Missing { halves: unite(halves), calls: unite(calls) };
        skipped
    }
}

fn unite<K: Eq + Hash>(all: Vec<HashMap<K, Vec<Range<u64>>>>) -> HashMap<K, Vec<Range<u64>>> {
    let mut united = HashMap::<K, Vec<Range<u64>>>::default();
    for (key, ranges) in all.into_iter().flatten() {
        united.entry(key).or_default().extend(ranges);
    }
    for ranges in united.values_mut() {
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            earlier.end = if touches { earlier.end.max(later.end) } else { earlier.end };
            touches
        });
    }
    united
}

/// How many of `numbers` are in some of the `ranges`.
#[inline]
fn overlap(ranges: &[Range<u64>], numbers: Range<u64>) -> u64 {
    let later = &ranges[ranges.partition_point(|range| range.end <= numbers.start)..];
    let common = |range: &Range<u64>| range.end.min(numbers.end) - range.start.max(numbers.start);
    later.iter().take_while(|range| range.start < numbers.end).map(common).sum()
}

/// Numbers one rank's halves and calls, and takes out of the pairing those that have no partner.
#[derive(Clone, Debug)]
pub(super) struct Pairer<'a> {
    skipped: &'a Skipped,
    /// What this rank leaves out, if it is read in order to find that. Everything is numbered then.
    found: Option<Missing>,
    halves: HashMap<(Channel, Direction), Side<'a>>,
    calls: HashMap<Series, u64>,
    /// By the channel with tag 0, the tags on which the rank has lost count.
    uncounted: HashMap<(Channel, Direction), [i32; 2]>,
    /// The threads whose latest collective call is placed on the rank alone. A blocking one has its
    /// category, and lasts until that is left.
    alone: Vec<(u32, Option<CategoryId>)>,
}

impl<'a> Pairer<'a> {
    pub fn new(skipped: &'a Skipped) -> Self {
        let (halves, calls, uncounted, alone) = Default::default();
        Self { skipped, found: None, halves, calls, uncounted, alone }
    }

    /// Takes a note of the record that `events` has just located at `place`.
    pub fn skip(&mut self, skip: Skip, place: Place, events: &Events<'_>) {
        let side = |direction, pattern| {
            let half = Half { direction, ..events.incoming(pattern, Size::UNKNOWN) };
            Some((Channel::of(place, &half)?, direction))
        };
        match skip {
            Skip::Halves { direction, channel, count, overtakes } => {
                let Some(side @ (channel, _)) = side(direction, channel) else { return };
                let mut taken = Vec::new();
                if let Some((numbers, _)) = self.numbers(side) {
                    numbers.take_many(overtakes, count, |range| taken.push(range));
                }
                if let Some(found) = &mut self.found {
                    found.halves.entry(channel).or_default().extend(taken);
                }
            }
            Skip::Uncounted { direction, peer, tags: [first, last] } => {
                let Some(side) = side(direction, Pattern { peer, tag: 0 }) else { return };
                let tags = self.uncounted.entry(side).or_insert([first, last]);
                *tags = [tags[0].min(first), tags[1].max(last)];
            }
            Skip::Calls(event, _) | Skip::EndOfCall(event) => {
                let Some(Meaning::Enter(category)) = events.meanings.get(event) else { return };
                let series = series(events, category);
                let next = self.calls.entry(series).or_default();
                let numbers = match skip {
                    Skip::Calls(_, count) => *next..next.saturating_add(count),
                    _ => next.saturating_sub(1)..*next,
                };
                *next = numbers.end;
                if let Some(found) = &mut self.found {
                    found.calls.entry(series).or_default().push(numbers);
                }
            }
        }
    }

    /// Takes an event of the record that `events` has just decoded.
    #[inline(always)]
    pub fn pair(&mut self, event: &mut Event<'_>, events: &Events<'_>) {
        let is_collective = |category: CategoryId| self.skipped.is_collective[category.index()];
        match &mut event.kind {
            EventKind::Message(half) => self.half(event.place, half),
            &mut EventKind::Enter(mark) if is_collective(mark.category) => {
                self.call(event, events, mark.category, true)
            }
            &mut EventKind::Request(Request::Collective(_, category)) => {
                self.call(event, events, category, false)
            }
            _ if !self.alone.is_empty() => self.follow(event, events),
            _ => {}
        }
    }

    #[inline]
    fn numbers(&mut self, side: (Channel, Direction)) -> Option<&mut Side<'a>> {
        let missing = self.skipped.missing.halves.get(&side.0).map(Vec::as_slice);
        let missing = missing.or(self.found.as_ref().map(|_| &[][..]))?;
        Some(self.halves.entry(side).or_insert_with(|| (Numbers::default(), missing)))
    }

    fn half(&mut self, place: Place, half: &mut Half) {
        let Some(channel) = Channel::of(place, half) else { return };
        let has_tag = |&[first, last]: &[i32; 2]| (first..=last).contains(&channel.tag);
        let mut is_paired = self.uncounted.is_empty() || {
            let link = Channel::of(place, &Half { tag: 0, ..*half }).unwrap_or(channel);
            !self.uncounted.get(&(link, half.direction)).is_some_and(has_tag)
        };
        if let Some((numbers, missing)) = self.numbers((channel, half.direction)) {
            let number = numbers.take(half.pairing.overtakes());
            is_paired &= overlap(missing, number..number + 1) == 0;
            if let Pairing::Overtakes(passes) = half.pairing {
                let gone: u64 = numbers.passed_below(number).map(|it| overlap(missing, it)).sum();
                let passes = passes - gone as u32;
                half.pairing =
                    if passes > 0 { Pairing::Overtakes(passes) } else { Pairing::InOrder };
            }
        }
        if !is_paired {
            (half.peer, half.pairing) = (None, Pairing::Unlogged);
        }
    }

    fn call(
        &mut self,
        event: &mut Event<'_>,
        events: &Events<'_>,
        category: CategoryId,
        blocks: bool,
    ) {
        let (series, thread) = (series(events, category), event.place.thread);
        let next = self.calls.entry(series).or_default();
        let number = std::mem::replace(next, next.saturating_add(1));
        self.alone.retain(|&it| it != (thread, None));
        if self.skipped.missing.calls.get(&series).is_some_and(|it| overlap(it, number..*next) > 0)
        {
            self.alone.push((thread, blocks.then_some(category)));
            place_alone(event, events);
        }
    }

    /// Places the details and the end of a call where its start is.
    fn follow(&mut self, event: &mut Event<'_>, events: &Events<'_>) {
        let Some(position) = self.alone.iter().rposition(|it| it.0 == event.place.thread) else {
            return;
        };
        match (&mut event.kind, self.alone[position].1) {
            (EventKind::Collective(details), _) => {
                (details.root, details.intercommunicator) = (-1, None);
            }
            (EventKind::Leave(mark), Some(category)) if mark.category == category => {
                self.alone.remove(position);
            }
            (EventKind::Leave(_), None) => {
                self.alone.remove(position);
                return;
            }
            _ => return,
        }
        place_alone(event, events);
    }
}

/// That of a call on the communicator of the latest record. Both sides of an intercommunicator share it.
fn series(events: &Events<'_>, category: CategoryId) -> Series {
    let slot = events.last_slot.1;
    (slot.across.map_or(slot.comm, |(inter, _)| inter), category)
}

fn place_alone(event: &mut Event<'_>, events: &Events<'_>) {
    if let Some(&own) = events.file.own_communicators.get(&events.rank) {
        (event.place.comm, event.place.comm_rank) = (own, 0);
    }
}
