//! A rank's events, made from the index as they are read.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use foldhash::HashMap;

use super::index::{Entry, NEVER, NONE, Texts, kind};
use crate::trace::{Buffer, Store};
use crate::{
    CategoryId, Collective, CommId, CounterId, Direction, Event, EventKind, Half, Link, Mark,
    Pairing, Place, Reading, Time,
};

/// The indexes of all files.
#[derive(Debug)]
pub(crate) struct Streams {
    pub(super) entries: Buffer,
    pub(super) texts: Buffer,
    pub(super) files: Vec<Mapping>,
    /// For each rank, its file and its entries.
    pub(super) ranks: HashMap<u32, (usize, Range<usize>)>,
}

/// What a file's own numbers stand for.
#[derive(Debug)]
pub(super) struct Mapping {
    pub source: usize,
    /// Its mended and its joined arguments in [`Streams::texts`].
    pub texts: [Range<usize>; 2],
    /// The nanoseconds that are added to its times.
    pub shift: i64,
    pub categories: Vec<CategoryId>,
    pub counters: Vec<CounterId>,
    pub threads: Vec<u32>,
    pub calls: Vec<Details>,
}

/// What is known of a call that communicates, once the ranks have been compared.
#[derive(Clone, Copy, Debug)]
pub(super) struct Details {
    pub category: CategoryId,
    pub comm: CommId,
    pub comm_rank: u32,
    pub collective: Option<Collective>,
    pub half: Option<Half>,
}

impl Streams {
    pub fn events<'a>(&'a self, rank: u32, store: &'a Store) -> Option<Events<'a>> {
        let (number, range) = self.ranks.get(&rank)?;
        let file = &self.files[*number];
        let [mended, joined] = file.texts.clone().map(|range| &self.texts[range]);
        Some(Events {
            rank,
            file,
            first_link: (*number as u64) << 32,
            texts: Texts([store.bytes(file.source), mended, joined]),
            entries: &self.entries.items()[range.clone()],
            next: 0,
            open: BinaryHeap::new(),
        })
    }
}

/// The events of one rank. At one time states end, then states start, then the rest happens, and
/// then the states of no length end.
#[derive(Clone, Debug)]
pub(crate) struct Events<'a> {
    rank: u32,
    file: &'a Mapping,
    first_link: u64,
    texts: Texts<'a>,
    entries: &'a [Entry],
    next: usize,
    open: BinaryHeap<Reverse<Open>>,
}

/// A state that has started. The least ends next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Open {
    end: i64,
    has_no_length: bool,
    entry: Reverse<usize>,
}

impl<'a> Events<'a> {
    /// Appends events until `batch` has at least `wanted`, or there are no more.
    pub fn fill(&mut self, batch: &mut Vec<Event<'a>>, wanted: usize) {
        while batch.len() < wanted {
            let next_start = self.entries.get(self.next).map_or(NEVER, |entry| entry.start);
            if let Some(&Reverse(open)) = self.open.peek()
                && (open.end, open.has_no_length) <= (next_start, false)
            {
                self.open.pop();
                self.push_state(open.entry.0, Direction::Receive, batch);
            } else if let Some(entry) = self.entries.get(self.next) {
                if entry.is_state() {
                    let (end, has_no_length) = (entry.end, entry.end == entry.start);
                    let open = Open { end, has_no_length, entry: Reverse(self.next) };
                    self.open.extend((end != NEVER).then_some(Reverse(open)));
                    self.push_state(self.next, Direction::Send, batch);
                } else {
                    batch.push(self.point(entry));
                }
                self.next += 1;
            } else {
                return;
            }
        }
    }

    /// Appends a state's start and any send, or else any receive and its end.
    #[inline(always)]
    fn push_state(&self, position: usize, side: Direction, batch: &mut Vec<Event<'a>>) {
        let (entry, is_start) = (&self.entries[position], side == Direction::Send);
        let mut place = self.place(entry);
        let mut mark = Mark::new(self.file.categories[entry.label as usize], &[]);
        mark.pairing = Pairing::Known(position as u32);
        let call = (entry.call != NONE).then(|| &self.file.calls[entry.call as usize]);
        if let Some(call) = call {
            (mark.category, place.comm, place.comm_rank) =
                (call.category, call.comm, call.comm_rank);
        }
        let time = self.time(if is_start { entry.start } else { entry.end });
        let event = |kind| Event { time, place, kind };
        if is_start {
            mark.cargo = self.texts.of(entry).as_bytes();
            batch.push(event(EventKind::Enter(mark)));
        }
        if let Some(call) = call {
            batch
                .extend(call.collective.filter(|_| is_start).map(EventKind::Collective).map(event));
            batch.extend(
                call.half.filter(|it| it.direction == side).map(EventKind::Message).map(event),
            );
        }
        if !is_start {
            batch.push(event(EventKind::Leave(mark)));
        }
    }

    fn point(&self, entry: &Entry) -> Event<'a> {
        let (mut place, label) = (self.place(entry), entry.label as usize);
        let link = |direction| {
            let (id, category) = (self.first_link + entry.end as u64, self.file.categories[label]);
            EventKind::Link(Link { id, direction, category })
        };
        let kind = match entry.kind {
            kind::LINK_START => link(Direction::Send),
            kind::LINK_END => link(Direction::Receive),
            kind::COUNTER => {
                place.thread = 0;
                let value = f64::from_bits(entry.end as u64);
                EventKind::Counter(Reading { counter: self.file.counters[label], value })
            }
            _ => EventKind::Instant(Mark::new(
                self.file.categories[label],
                self.texts.of(entry).as_bytes(),
            )),
        };
        Event { time: self.time(entry.start), place, kind }
    }

    #[inline]
    fn place(&self, entry: &Entry) -> Place {
        Place::world(self.rank, self.file.threads[entry.thread as usize])
    }

    #[inline]
    fn time(&self, nanoseconds: i64) -> Time {
        Time::from_seconds((nanoseconds + self.file.shift) as f64 / 1e9)
    }
}
