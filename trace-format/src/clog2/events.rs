//! Turning one rank's records into events, straight from the file's bytes.

use std::ops::ControlFlow;

use foldhash::HashMap;
use prefetch_index::prefetch_index;

use super::communicators::{Slot, Slots};
use super::definitions::{Meaning, Meanings};
use super::index::{Index, Stretch};
use super::raw::RawRecord;
use super::record::code;
use super::survey::valid_rank;
use super::{Body, Message, Preamble, preamble};
use crate::trace::Store;
use crate::{
    ByteOrder, Collective, CommId, Communicator, Direction, Event, EventKind, Half, Mark, Other,
    Pairing, Place, Size, Time,
};

/// The stretches by which reading a merged file looks ahead.
const PREFETCH_STRETCHES: usize = 8;

/// A surveyed file.
#[derive(Debug)]
pub(super) struct File {
    pub source: usize,
    pub preamble: Preamble,
    pub counts_overtaking: bool,
    pub counts_elements: bool,
    pub slots: Slots,
    pub ranks: Vec<u32>,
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
    pub(super) fn new(files: Vec<File>, meanings: Meanings, index: Index) -> Self {
        let mut file_of_rank = HashMap::default();
        for (position, file) in files.iter().enumerate() {
            file_of_rank.extend(file.ranks.iter().map(|&rank| (rank, position)));
        }
        Self { files, file_of_rank, meanings, index }
    }

    pub fn events<'a>(
        &'a self,
        rank: u32,
        store: &'a Store,
        communicators: &'a [Communicator],
    ) -> Option<Events<'a>> {
        let file = &self.files[*self.file_of_rank.get(&rank)?];
        Some(Events {
            rest: &[],
            stretch_end: 0,
            stretches: self.index.of_rank(rank),
            bytes: store.bytes(file.source),
            file,
            meanings: &self.meanings,
            communicators,
            rank,
            shift: 0.0,
            last_slot: (0, Slot::default()),
        })
    }
}

/// One rank's events.
#[derive(Clone, Debug)]
pub(crate) struct Events<'a> {
    /// What is left of the current stretch, and where in the file that ends.
    rest: &'a [u8],
    stretch_end: usize,
    stretches: &'a [Stretch],
    bytes: &'a [u8],
    file: &'a File,
    meanings: &'a Meanings,
    communicators: &'a [Communicator],
    rank: u32,
    /// Seconds still to be added to each time.
    shift: f64,
    last_slot: (i32, Slot),
}

impl<'a> Events<'a> {
    /// Shows `visit` the next events, until it breaks.
    ///
    /// Each usual kind of event has a call of its own. Once `visit` is inlined
    /// there, the event is never stored, and only the fields that it uses are decoded.
    #[inline(always)]
    pub fn visit<B>(&mut self, visit: impl FnMut(&Event<'a>) -> ControlFlow<B>) -> ControlFlow<B> {
        self.file.preamble.byte_order.specialise(
            #[inline(always)]
            |order| self.visit_in(order, visit),
        )
    }

    #[inline(always)]
    fn visit_in<B>(
        &mut self,
        order: ByteOrder,
        mut visit: impl FnMut(&Event<'a>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        loop {
            if let Some(record) = RawRecord::take(&mut self.rest, order, code::EVENT) {
                self.mark(record, &mut visit)?;
            } else if let Some(record) = RawRecord::take(&mut self.rest, order, code::MESSAGE) {
                self.message(record, &mut visit)?;
            } else if let Some(record) = RawRecord::take(&mut self.rest, order, code::CARGO) {
                self.mark(record, &mut visit)?;
            } else if self.rest.is_empty() {
                let Some(stretch) = self.stretches.split_off_first() else {
                    return ControlFlow::Continue(());
                };
                self.enter(*stretch);
            } else if let Some(event) = self.rare() {
                visit(&event)?;
            }
        }
    }

    #[inline(always)]
    fn enter(&mut self, stretch: Stretch) {
        if let Some(ahead) = self.stretches.get(PREFETCH_STRETCHES) {
            prefetch_index(self.bytes, ahead.bytes().start);
            prefetch_index(self.bytes, ahead.bytes().end - 1);
        }
        (self.rest, self.stretch_end) = (&self.bytes[stretch.bytes()], stretch.bytes().end);
    }

    #[inline(always)]
    fn mark<B>(
        &mut self,
        record: RawRecord<'a>,
        visit: &mut impl FnMut(&Event<'a>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let (time, place) = self.locate(record);
        let mark = |category| Mark::new(category, record.cargo());
        let event = |kind| Event { time, place, kind };
        match self.meanings.get(record.event()) {
            Some(Meaning::Enter(category)) => visit(&event(EventKind::Enter(mark(category)))),
            Some(Meaning::Leave(category)) => visit(&event(EventKind::Leave(mark(category)))),
            Some(Meaning::Instant(category)) => visit(&event(EventKind::Instant(mark(category)))),
            None => visit(&event(EventKind::Other(Other::default()))),
        }
    }

    #[inline(always)]
    fn message<B>(
        &mut self,
        record: RawRecord<'a>,
        visit: &mut impl FnMut(&Event<'a>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let (time, place) = self.locate(record);
        let event = |kind| Event { time, place, kind };
        let message = record.message();
        match message.direction() {
            Some(direction) => visit(&event(EventKind::Message(self.half(direction, message)))),
            None => visit(&event(EventKind::Other(Other::default()))),
        }
    }

    #[inline(always)]
    fn locate(&mut self, record: RawRecord<'_>) -> (Time, Place) {
        let (id, comm_rank) = record.line();
        if id != self.last_slot.0 {
            self.switch_slot(id);
        }
        let (rank, comm) = (self.rank, self.last_slot.1.local);
        (record.time() + self.shift, Place { rank, thread: record.thread(), comm, comm_rank })
    }

    #[cold]
    fn switch_slot(&mut self, id: i32) {
        self.last_slot = (id, self.file.slots.get(&id).copied().unwrap_or_default());
    }

    #[inline(always)]
    fn half(&self, direction: Direction, message: Message) -> Half {
        let (id, slot) = self.last_slot;
        let peer_comm = match message.peer_comm {
            other if other >= 0 && other != id && self.file.preamble.merged => {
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
        let (peer_comm_rank, tag) = (message.peer, message.tag);
        Half { direction, peer, peer_comm, peer_comm_rank, tag, size, pairing }
    }

    /// Takes a record of any other type. At the end of a block it goes on to the next, with no event.
    #[cold]
    fn rare(&mut self) -> Option<Event<'a>> {
        let record = RawRecord::parse(self.rest, self.file.preamble.byte_order);
        let Some(record) = record.filter(|record| record.is_ordinary()) else {
            let block_size = self.file.preamble.block_size as usize;
            let used = (self.stretch_end - self.rest.len() - preamble::LENGTH) % block_size;
            self.rest = self.rest.get(block_size - used..).unwrap_or_default();
            return None;
        };
        self.rest = &self.rest[record.length()..];
        let other = |created| EventKind::Other(Other { clog2: Some((record, created)) });
        let kind = match record.decode().body {
            Body::Shift(seconds) if !Time::from_seconds(seconds).is_plausible() => {
                EventKind::Other(Other::default())
            }
            Body::Shift(negated) if self.file.preamble.merged => EventKind::Shift(-negated),
            Body::Shift(seconds) => {
                self.shift = seconds;
                EventKind::Shift(seconds)
            }
            Body::Collective(call) => EventKind::Collective(Collective {
                clog2_event: Some(call.event),
                ..Collective::new(call.root, call.bytes.into())
            }),
            Body::Comm(comm) => other(self.file.slots.get(&comm.id).map(|slot| slot.comm)),
            _ => other(None),
        };
        let (time, place) = self.locate(record);
        Some(Event { time, place, kind })
    }
}
