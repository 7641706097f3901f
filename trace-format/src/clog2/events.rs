//! Turning one rank's records into events, straight from the file's bytes.

use std::ops::Range;

use foldhash::HashMap;

use super::communicators::{Slot, Slots};
use super::definitions::{Meaning, Meanings};
use super::record::code;
use super::survey::valid_rank;
use super::{Body, Message, Preamble, RawRecord, Reader, Records};
use crate::trace::{Buffer, Store};
use crate::{
    Collective, CommId, Communicator, Direction, Event, EventKind, Half, Mark, Other, Pairing,
    Place, Size, Time,
};

/// A surveyed file.
#[derive(Debug)]
pub(super) struct File {
    pub source: usize,
    pub preamble: Preamble,
    pub counts_overtaking: bool,
    pub counts_elements: bool,
    pub slots: Slots,
    /// Its part of the index, which is empty if the file is one rank's.
    pub entries: Range<usize>,
    pub ranks: Vec<u32>,
}

/// Where the records of merged files are: for each, a rank in the high bits and an offset in the
/// low ones, so that sorting a file's entries brings each rank's records together, in order.
#[derive(Debug)]
pub(super) struct Index(Buffer);

impl Index {
    const OFFSET_BITS: u32 = 44;

    pub fn entry(rank: u32, offset: usize) -> u64 {
        u64::from(rank) << Self::OFFSET_BITS | offset as u64
    }

    #[inline]
    fn offset(entry: u64) -> usize {
        (entry & ((1 << Self::OFFSET_BITS) - 1)) as usize
    }

    fn of_rank(&self, file: &File, rank: u32) -> &[u64] {
        let entries = &self.0.items::<u64>()[file.entries.clone()];
        let below = |rank| entries.partition_point(|entry| entry >> Self::OFFSET_BITS < rank);
        &entries[below(rank.into())..below(u64::from(rank) + 1)]
    }
}

/// All that is needed to read any rank of a CLOG2 trace.
#[derive(Debug)]
pub(crate) struct Streams {
    files: Vec<File>,
    file_of_rank: HashMap<u32, usize>,
    meanings: Meanings,
    index: Index,
}

impl Streams {
    pub(super) fn new(files: Vec<File>, meanings: Meanings, mut index: Buffer) -> Self {
        let mut file_of_rank = HashMap::default();
        for (position, file) in files.iter().enumerate() {
            index.items_mut::<u64>()[file.entries.clone()].sort_unstable();
            file_of_rank.extend(file.ranks.iter().map(|&rank| (rank, position)));
        }
        Self { files, file_of_rank, meanings, index: Index(index) }
    }

    pub fn events<'a>(
        &'a self,
        rank: u32,
        store: &'a Store,
        communicators: &'a [Communicator],
    ) -> Option<Events<'a>> {
        let file = &self.files[*self.file_of_rank.get(&rank)?];
        let bytes = store.bytes(file.source);
        let cursor = if file.entries.is_empty() {
            Cursor::Whole(Reader::with_preamble(bytes, file.preamble.clone()).records())
        } else {
            Cursor::Indexed(bytes, self.index.of_rank(file, rank).iter())
        };
        let last_slot = (0, Slot::default());
        Some(Events {
            cursor,
            file,
            meanings: &self.meanings,
            communicators,
            rank,
            shift: 0.0,
            last_slot,
        })
    }
}

#[derive(Clone, Debug)]
enum Cursor<'a> {
    Whole(Records<'a>),
    Indexed(&'a [u8], std::slice::Iter<'a, u64>),
}

/// One rank's events.
#[derive(Clone, Debug)]
pub(crate) struct Events<'a> {
    cursor: Cursor<'a>,
    file: &'a File,
    meanings: &'a Meanings,
    communicators: &'a [Communicator],
    rank: u32,
    /// Seconds still to be added to each time.
    shift: f64,
    last_slot: (i32, Slot),
}

impl<'a> Iterator for Events<'a> {
    type Item = Event<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Event<'a>> {
        let record = self.next_record()?;
        let (id, comm_rank) = record.line();
        if id != self.last_slot.0 {
            self.last_slot = (id, self.slot(id));
        }
        let place = Place {
            rank: self.rank,
            thread: record.thread(),
            comm: self.last_slot.1.local,
            comm_rank,
        };
        let kind = match record.code {
            code::EVENT | code::CARGO => match self.meanings.get(record.event()) {
                Some(Meaning::Enter(category)) => {
                    EventKind::Enter(Mark::new(category, record.cargo()))
                }
                Some(Meaning::Leave(category)) => {
                    EventKind::Leave(Mark::new(category, record.cargo()))
                }
                Some(Meaning::Instant(category)) => {
                    EventKind::Instant(Mark::new(category, record.cargo()))
                }
                None => EventKind::Other(Other::default()),
            },
            code::MESSAGE => self
                .half(record.message())
                .map_or(EventKind::Other(Other::default()), EventKind::Message),
            _ => self.rare(record),
        };
        Some(Event { time: record.time() + self.shift, place, kind })
    }
}

impl<'a> Events<'a> {
    /// Skips end markers, and the damage that the survey has reported.
    #[inline(always)]
    fn next_record(&mut self) -> Option<RawRecord<'a>> {
        match &mut self.cursor {
            Cursor::Whole(records) => loop {
                match records.next_raw()? {
                    Ok(record) if record.code > code::END_BLOCK => return Some(record),
                    _ => {}
                }
            },
            Cursor::Indexed(bytes, entries) => RawRecord::parse(
                &bytes[Index::offset(*entries.next()?)..],
                self.file.preamble.byte_order,
            ),
        }
    }

    fn slot(&self, id: i32) -> Slot {
        self.file.slots.get(&id).copied().unwrap_or_default()
    }

    #[inline(always)]
    fn half(&self, message: Message) -> Option<Half> {
        let direction = direction(message.event)?;
        let (id, slot) = self.last_slot;
        let peer_comm = match message.peer_comm {
            other if other != id && other >= 0 && self.file.preamble.merged => {
                self.file.slots.get(&other).map_or(slot.remote, |slot| slot.comm)
            }
            _ => slot.remote,
        };
        let peer = valid_rank(message.peer).and_then(|peer| match peer_comm {
            CommId::WORLD => Some(peer),
            comm => self.communicators[comm.index()].world_rank(peer),
        });
        let pairing = match direction {
            Direction::Receive if self.file.counts_overtaking && message.overtakes > 0 => {
                Pairing::Overtakes(message.overtakes as u32)
            }
            _ => Pairing::InOrder,
        };
        let amount = message.bytes.into();
        let size = if self.file.counts_elements {
            Size::from_elements(amount)
        } else {
            Size::from_bytes(amount)
        };
        Some(Half {
            direction,
            peer,
            peer_comm,
            peer_comm_rank: message.peer,
            tag: message.tag,
            size,
            pairing,
        })
    }

    #[cold]
    fn rare(&mut self, record: RawRecord<'a>) -> EventKind<'a> {
        let created = match record.decode().body {
            Body::Shift(seconds) if !Time::from_seconds(seconds).is_plausible() => {
                return EventKind::Other(Other::default());
            }
            Body::Shift(negated) if self.file.preamble.merged => return EventKind::Shift(-negated),
            Body::Shift(seconds) => {
                self.shift = seconds;
                return EventKind::Shift(seconds);
            }
            Body::Collective(call) => {
                return EventKind::Collective(Collective {
                    root: call.root,
                    bytes: call.bytes.into(),
                    clog2_event: Some(call.event),
                });
            }
            Body::Comm(comm) => self.file.slots.get(&comm.id).map(|slot| slot.comm),
            _ => None,
        };
        EventKind::Other(Other { clog2: Some((record, created)) })
    }
}

#[inline(always)]
pub(super) fn direction(event: i32) -> Option<Direction> {
    match event {
        Message::SEND => Some(Direction::Send),
        Message::RECEIVE => Some(Direction::Receive),
        _ => None,
    }
}
