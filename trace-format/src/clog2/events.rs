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

/// The records by which reading a merged file looks ahead.
const PREFETCH_RECORDS: usize = 16;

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

impl<'a> Events<'a> {
    /// Overwrites `event` with the next one. Filling it in place is several times faster than
    /// returning it, which has the processor read back in wide pieces what it wrote in narrow ones.
    #[inline(always)]
    pub fn read(&mut self, event: &mut Event<'a>) -> Option<()> {
        let record = self.next_record()?;
        let (id, comm_rank) = record.line();
        if id != self.last_slot.0 {
            self.last_slot = (id, self.slot(id));
        }
        event.place = Place {
            rank: self.rank,
            thread: record.thread(),
            comm: self.last_slot.1.local,
            comm_rank,
        };
        let kind = &mut event.kind;
        match record.code {
            code::EVENT | code::CARGO => match self.meanings.get(record.event()) {
                Some(Meaning::Enter(category)) => {
                    *kind = EventKind::Enter(Mark::new(category, record.cargo()))
                }
                Some(Meaning::Leave(category)) => {
                    *kind = EventKind::Leave(Mark::new(category, record.cargo()))
                }
                Some(Meaning::Instant(category)) => {
                    *kind = EventKind::Instant(Mark::new(category, record.cargo()))
                }
                None => *kind = EventKind::Other(Other::default()),
            },
            code::MESSAGE => match direction(record.message().event) {
                Some(direction) => {
                    *kind = EventKind::Message(self.half(direction, record.message()))
                }
                None => *kind = EventKind::Other(Other::default()),
            },
            _ => {
                *kind =
                    self.rare(record.fields().bytes).unwrap_or(EventKind::Other(Other::default()))
            }
        }
        event.time = record.time() + self.shift;
        Some(())
    }

    /// Skips end markers, and the damage that the survey has reported.
    #[inline(always)]
    fn next_record(&mut self) -> Option<RawRecord<'a>> {
        match &mut self.cursor {
            Cursor::Whole(records) => records.next_ordinary(),
            Cursor::Indexed(bytes, entries) => {
                if let Some(&ahead) = entries.as_slice().get(PREFETCH_RECORDS) {
                    prefetch_index::prefetch_index(*bytes, Index::offset(ahead));
                }
                RawRecord::parse(
                    &bytes[Index::offset(*entries.next()?)..],
                    self.file.preamble.byte_order,
                )
            }
        }
    }

    fn slot(&self, id: i32) -> Slot {
        self.file.slots.get(&id).copied().unwrap_or_default()
    }

    #[inline(always)]
    fn half(&self, direction: Direction, message: Message) -> Half {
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
        Half {
            direction,
            peer,
            peer_comm,
            peer_comm_rank: message.peer,
            tag: message.tag,
            size,
            pairing,
        }
    }

    #[cold]
    fn rare(&mut self, bytes: &'a [u8]) -> Option<EventKind<'a>> {
        let record = RawRecord::parse(bytes, self.file.preamble.byte_order)?;
        let other = |created| EventKind::Other(Other { clog2: Some((record, created)) });
        Some(match record.decode().body {
            Body::Shift(seconds) if !Time::from_seconds(seconds).is_plausible() => return None,
            Body::Shift(negated) if self.file.preamble.merged => EventKind::Shift(-negated),
            Body::Shift(seconds) => {
                self.shift = seconds;
                EventKind::Shift(seconds)
            }
            Body::Collective(call) => EventKind::Collective(Collective {
                root: call.root,
                bytes: call.bytes.into(),
                clog2_event: Some(call.event),
            }),
            Body::Comm(comm) => other(self.file.slots.get(&comm.id).map(|slot| slot.comm)),
            _ => other(None),
        })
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
