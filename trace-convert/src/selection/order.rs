//! The repaired events of many ranks in the order of time, with their decoding shared among threads.
//!
//! Neighbouring ranks form a *lane*, whose events one thread decodes, corrects and orders a batch at
//! a time. The lane whose batch ends first sets the *horizon*, up to which no event is still unread.
//! Those events are sorted, and the lanes that have run low read on:
//!
//! ```text
//! lane 0   a---a--a-----a|--a
//! lane 1   -b-b---b--b---|b-----b
//! lane 2   c--c-c---c---c|
//!                        horizon
//! ```
//!
//! The order is that of one [`TimeOrder`] over all ranks. With many ranks it takes a fraction of the
//! time even on one thread, since a lane's few ranks stay in the cache while its batch is read.

use prefetch_index::prefetch_index;
use trace_format::{Event, Rank, TimeOrder};

use super::{FEW_RANKS, Selection};
use crate::context::Context;

/// The most lanes.
const LANES: usize = 256;
/// The events that all lanes hold together, unless that leaves fewer than [`LEAST_FOR_RANK`].
const HELD: u64 = 1 << 15;
const LEAST_FOR_RANK: usize = 8;
/// The events that are worth handing to another thread.
const JOB: usize = 1 << 10;
/// The events that are given out at once.
const BURST: usize = 32;

/// Puts the events of a lane's ranks on the repaired clock: see [`TimeOrder::new`].
pub trait Adjust<'a>: FnMut(usize, &mut [Event<'a>]) + Send {}

impl<'a, F: FnMut(usize, &mut [Event<'a>]) + Send> Adjust<'a> for F {}

pub struct Order<'a, F> {
    /// The threads that read the lanes, unless the caller's does.
    context: Option<&'a Context>,
    lanes: Vec<Lane<'a, F>>,
    /// The events up to the horizon, in order, and how many of them have been given out.
    due: Vec<Ticket>,
    given: usize,
    burst: Vec<Event<'a>>,
}

struct Lane<'a, F> {
    /// The events that have not been read, until there are none.
    unread: Option<TimeOrder<'a, F>>,
    events: Vec<Event<'a>>,
    /// For each event, the sort key of the latest time so far, since a rank's may run backwards.
    keys: Vec<u64>,
    /// How many events have been due, and how many to hold.
    taken: usize,
    batch: usize,
}

/// Where a due event is, and the leading bits of its time since the earliest.
#[derive(Clone, Copy)]
struct Ticket {
    rough_time: u32,
    /// The lane is in the lowest byte, below the position there.
    place: u32,
}

impl Ticket {
    #[inline]
    fn lane_and_position(self) -> (usize, usize) {
        (self.place as usize % LANES, self.place as usize / LANES)
    }
}

impl Selection {
    /// The events of the kept ranks, before any cut by time or any filter.
    pub(super) fn in_time_order<'a>(&'a self) -> Order<'a, impl Adjust<'a>> {
        let (trace, indices) = (self.trace(), Vec::from_iter(self.indices()));
        let total = self.ranks().map(Rank::event_count).sum::<u64>().max(1);
        // On two cores, ordering has one of them at most, and few ranks are quickest in one lane.
        let is_shared = self.context().threads > 2;
        let lanes = if is_shared || indices.len() > FEW_RANKS { LANES } else { 1 };
        let lanes = indices.chunks(indices.len().div_ceil(lanes).max(1)).map(|indices| {
            let ranks = indices.iter().map(|index| index.rank(trace));
            let share = ranks.clone().map(Rank::event_count).sum::<u64>() * HELD / total;
            let mut correctors: Vec<_> =
                indices.iter().map(|&index| self.run.clocks().corrector(index)).collect();
            let correct = move |stream: usize, events: &mut [Event<'a>]| {
                correctors[stream].iter_mut().for_each(|corrector| corrector.correct(events));
            };
            let streams = ranks.map(|rank| trace.rank_events(rank.number()));
            Lane {
                unread: Some(TimeOrder::new(streams, correct)),
                events: Vec::new(),
                keys: Vec::new(),
                taken: 0,
                batch: (share as usize)
                    .max(HELD as usize / LANES)
                    .max(LEAST_FOR_RANK * indices.len()),
            }
        });
        let context = is_shared.then(|| self.context());
        Order { context, lanes: lanes.collect(), due: Vec::new(), given: 0, burst: Vec::new() }
    }
}

impl<'a, F: Adjust<'a>> Order<'a, F> {
    /// The next few events.
    pub fn next_burst(&mut self) -> Option<&[Event<'a>]> {
        if self.lanes.len() == 1 {
            return self.lanes[0].unread.as_mut()?.next_burst();
        }
        if self.given == self.due.len() {
            self.read_on();
            self.sort_due();
        }
        let mut bursts = self.due[self.given..].chunks(BURST);
        let tickets = bursts.next()?;
        self.given += tickets.len();
        self.burst.clear();
        for ticket in tickets {
            let (lane, position) = ticket.lane_and_position();
            self.burst.push(self.lanes[lane].events[position]);
        }
        for ticket in bursts.next().unwrap_or_default() {
            let (lane, position) = ticket.lane_and_position();
            prefetch_index(&self.lanes[lane].events, position);
            prefetch_index(&self.lanes[lane].events, position + 1);
        }
        Some(&self.burst)
    }

    fn read_on(&mut self) {
        let low = self.lanes.iter_mut().filter(|lane| lane.is_low());
        let Some(context) = self.context else { return low.for_each(Lane::read) };
        let mut low = Vec::from_iter(low);
        let jobs = low.iter().map(|lane| lane.batch).sum::<usize>().div_ceil(JOB);
        let lanes_of_job = low.len().div_ceil(jobs.max(1)).max(1);
        context.map(low.chunks_mut(lanes_of_job), |job| job.iter_mut().for_each(|it| it.read()));
    }

    /// Lists the events up to the horizon in order. At equal times, the lower lane comes first.
    fn sort_due(&mut self) {
        let Self { lanes, due, given, .. } = self;
        let unfinished = lanes.iter().enumerate().filter(|(_, lane)| lane.unread.is_some());
        let horizon = unfinished.filter_map(|(number, it)| Some((*it.keys.last()?, number))).min();
        let last = horizon
            .map(|(key, _)| key)
            .or_else(|| lanes.iter().flat_map(|it| it.keys.last()).max().copied());
        let first = lanes.iter().filter_map(|lane| lane.keys.get(lane.taken)).min().copied();
        due.clear();
        *given = 0;
        let Some((first, last)) = first.zip(last) else { return };
        // A radix sort by 24 bits leaves few ties, which the whole keys then settle.
        let shift = (u64::BITS - (last - first).leading_zeros()).saturating_sub(24);
        for (number, lane) in lanes.iter_mut().enumerate() {
            let keys = &lane.keys[lane.taken..];
            let count = keys.partition_point(|&key| horizon.is_none_or(|it| (key, number) <= it));
            due.extend((lane.taken..).zip(&keys[..count]).map(|(position, key)| Ticket {
                rough_time: ((key - first) >> shift) as u32,
                place: (position * LANES + number) as u32,
            }));
            lane.taken += count;
        }
        radsort::sort_by_key(due, |ticket| ticket.rough_time);
        for ties in due.chunk_by_mut(|a, b| a.rough_time == b.rough_time).filter(|it| it.len() > 1)
        {
            ties.sort_by_key(|ticket| {
                let (lane, position) = ticket.lane_and_position();
                lanes[lane].keys[position]
            });
        }
    }
}

impl<'a, F: Adjust<'a>> Lane<'a, F> {
    fn is_low(&self) -> bool {
        self.unread.is_some() && self.events.len() - self.taken < self.batch / 2
    }

    fn read(&mut self) {
        let mut latest = self.keys.last().copied().unwrap_or_default();
        self.events.drain(..self.taken);
        self.keys.drain(..std::mem::take(&mut self.taken));
        self.events.reserve_exact((self.batch + 16).saturating_sub(self.events.len()));
        while self.events.len() < self.batch {
            let Some(burst) = self.unread.as_mut().and_then(TimeOrder::next_burst) else {
                return self.unread = None;
            };
            self.events.extend_from_slice(burst);
            self.keys.extend(burst.iter().map(|event| {
                latest = latest.max(event.time.sort_key());
                latest
            }));
        }
    }
}

#[cfg(test)]
mod tests {
    use trace_bench::{Pattern, Workload};

    use crate::clock::Mode;
    use crate::{Options, Result};

    #[test]
    fn the_order_is_that_of_one_merge_of_all_ranks() -> Result<()> {
        let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures");
        let folder = tempfile::tempdir()?;
        // Of these, `resync` has times that run backwards, and mpiP's have many ties.
        let mut inputs =
            Vec::from(["mpe/resync", "mpip/dwarfcode"].map(|it| format!("{fixtures}/{it}").into()));
        for (ranks, steps) in [(3, 2000), (600, 10)] {
            let logs = folder.path().join(ranks.to_string());
            Workload::new(Pattern::Halo, ranks, steps).write(&logs).unwrap();
            inputs.push(logs);
        }
        for input in &inputs {
            let run = Options::new().clock(Mode::Recorded).threads(3).open([input])?;
            let (selection, mut expected) = (run.whole(), run.trace().events());
            let mut order = selection.in_time_order();
            while let Some(burst) = order.next_burst() {
                burst.iter().for_each(|&event| assert_eq!(Some(event), expected.next()));
            }
            assert_eq!(expected.next(), None);
        }
        Ok(())
    }
}
