//! Turning one rank's records into events, straight from the file's bytes.

use std::ops::ControlFlow;

use foldhash::HashMap;
use prefetch_index::prefetch_index;

use super::communicators::{Slot, Slots};
use super::declarations::Declared;
use super::definitions::{Meaning, Meanings};
use super::index::{Index, Stretch};
use super::note::{Note, Pattern, Step};
use super::padding::{Convention, Padding};
use super::raw::RawRecord;
use super::record::code;
use super::survey::valid_rank;
use super::{Body, Message, Preamble, preamble};
use crate::trace::Store;
use crate::{
    ByteOrder, Collective, CommId, Communicator, Direction, Event, EventKind, Half, Mark, Other,
    Pairing, Place, Request, RequestId, SiteId, Size, Time,
};

/// The stretches by which reading a merged file looks ahead.
const PREFETCH_STRETCHES: usize = 8;

/// A surveyed file.
#[derive(Debug)]
pub(super) struct File {
    pub source: usize,
    pub preamble: Preamble,
    pub padding: Convention,
    pub counts_elements: bool,
    /// How many more sends than receives it has.
    pub surplus: i64,
    pub slots: Slots,
    pub declared: Declared,
    pub ranks: Vec<u32>,
}

/// All that is needed to read any rank of a CLOG2 trace.
#[derive(Debug)]
pub(crate) struct Streams {
    files: Vec<File>,
    file_of_rank: HashMap<u32, usize>,
    pub(super) meanings: Meanings,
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

    /// Whether the trace has more sends than receives.
    pub fn has_more_sends(&self) -> bool {
        self.files.iter().map(|file| file.surplus).sum::<i64>() > 0
    }

    pub fn events<'a>(
        &'a self,
        rank: u32,
        store: &'a Store,
        communicators: &'a [Communicator],
    ) -> Option<Events<'a>> {
        let file = &self.files[*self.file_of_rank.get(&rank)?];
        let is_full = file.padding == Convention::Full;
        Some(Events {
            rest: &[],
            stretch_end: 0,
            stretches: self.index.of_rank(rank),
            bytes: store.bytes(file.source),
            file,
            meanings: &self.meanings,
            communicators,
            rank,
            shift: file.declared.alignments.get(&rank).copied().unwrap_or(0.0),
            last_slot: (0, Slot::default()),
            sites: if is_full { file.declared.sites.of_rank(rank) } else { &[] },
            request_bit: if is_full { Padding::HAS_REQUEST } else { 0 },
            begun: (0, 0),
            large_size: None,
            last_alive: file.declared.last_alive,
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
    /// By the number in a record's padding.
    sites: &'a [Option<SiteId>],
    /// The bit that says that a record's padding holds a request, or none if the padding is junk.
    request_bit: u32,
    /// The address of the latest record that stands for several events, and how many have been given.
    begun: (usize, usize),
    /// The size of the next message or collective call, if its own field is too small.
    large_size: Option<i64>,
    last_alive: Option<Time>,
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
            let mut mark = self.take(order, code::EVENT);
            if mark.is_none() {
                mark = self.take(order, code::CARGO);
            }
            if let Some(record) = mark {
                self.mark(record, &mut visit)?;
            } else if let Some(record) = self.take(order, code::MESSAGE) {
                self.message(record, &mut visit)?;
            } else if self.rest.is_empty()
                && let Some(stretch) = self.stretches.split_off_first()
            {
                self.enter(*stretch);
            } else if self.rest.is_empty() && self.last_alive.is_none() {
                return ControlFlow::Continue(());
            } else if let Some(event) = self.rare() {
                visit(&event)?;
            }
        }
    }

    /// Takes a record of a usual type, unless the request in its padding has yet to be given.
    #[inline(always)]
    fn take(&mut self, order: ByteOrder, code: u8) -> Option<RawRecord<'a>> {
        let (address, request_bit, begun) =
            (self.rest.as_ptr().addr(), self.request_bit, &self.begun);
        RawRecord::take_if(
            &mut self.rest,
            order,
            code,
            #[inline(always)]
            |record| record.padding().0 & request_bit == 0 || begun.0 == address,
        )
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
        let placed = |category| {
            let site = self.sites.get(record.padding().0 as usize).copied().flatten();
            Mark { site, ..mark(category) }
        };
        let event = |kind| Event { time, place, kind };
        match self.meanings.get(record.event()) {
            Some(Meaning::Enter(category)) => visit(&event(EventKind::Enter(placed(category)))),
            Some(Meaning::Leave(category)) => visit(&event(EventKind::Leave(mark(category)))),
            Some(Meaning::Instant(category)) => visit(&event(EventKind::Instant(placed(category)))),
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
            Some(direction) => visit(&event(EventKind::Message(self.half(direction, record)))),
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
    fn half(&mut self, direction: Direction, record: RawRecord<'_>) -> Half {
        let message = record.message();
        let (id, slot) = self.last_slot;
        let peer_comm = match message.peer_comm {
            other if other >= 0 && other != id && self.file.preamble.merged => {
                self.file.slots.get(&other).map_or(slot.remote, |slot| slot.comm)
            }
            _ => slot.remote,
        };
        let peer = self.world_rank(peer_comm, message.peer);
        let overtakes = match self.file.padding {
            _ if direction == Direction::Send || record.padding().0 == 0 => 0,
            Convention::Unused => 0,
            Convention::Overtakes(ByteOrder::Little) => record.padding().0 as i32,
            Convention::Overtakes(ByteOrder::Big) => record.padding().0.swap_bytes() as i32,
            Convention::Full => record.padding().value() as i32,
        };
        let pairing =
            if overtakes > 0 { Pairing::Overtakes(overtakes as u32) } else { Pairing::InOrder };
        let amount = self.size(message.bytes);
        let size = if self.file.counts_elements {
            Size::from_elements(amount)
        } else {
            Size::from_bytes(amount)
        };
        let (peer_comm_rank, tag) = (message.peer, message.tag);
        Half { direction, peer, peer_comm, peer_comm_rank, tag, size, pairing }
    }

    #[inline(always)]
    fn world_rank(&self, comm: CommId, rank: i32) -> Option<u32> {
        valid_rank(rank).and_then(|rank| match comm {
            CommId::WORLD => Some(rank),
            comm => self.communicators[comm.index()].world_rank(rank),
        })
    }

    #[inline(always)]
    fn size(&mut self, field: i32) -> i64 {
        if field == i32::MAX {
            self.large_size.take().unwrap_or(field.into())
        } else {
            field.into()
        }
    }

    /// Gives any other event, or none if it has only got past a declaration or the end of a block.
    #[inline(never)]
    fn rare(&mut self) -> Option<Event<'a>> {
        if self.rest.is_empty() {
            let (time, place) = (self.last_alive.take()? + self.shift, Place::world(self.rank, 0));
            return Some(Event { time, place, kind: EventKind::Other(Other::default()) });
        }
        let record = RawRecord::parse(self.rest, self.file.preamble.byte_order);
        let Some(record) = record.filter(|record| record.is_ordinary()) else {
            let block_size = self.file.preamble.block_size as usize;
            let used = (self.stretch_end - self.rest.len() - preamble::LENGTH) % block_size;
            self.rest = self.rest.get(block_size - used..).unwrap_or_default();
            return None;
        };
        let (mut time, place) = self.locate(record);
        let address = self.rest.as_ptr().addr();
        let given = if self.begun.0 == address { self.begun.1 } else { 0 };
        self.begun = (address, given + 1);
        let kind = if let code::EVENT | code::CARGO | code::MESSAGE = record.code {
            let is_send = record.code == code::MESSAGE && record.event() == Message::SEND;
            request(if is_send { Step::Send } else { Step::Complete }, record.padding().request()?)
        } else if let Some(note) = Note::of(record) {
            if given + 1 >= note.event_count() {
                self.rest = &self.rest[record.length()..];
            }
            self.noted(note, given)?
        } else {
            self.rest = &self.rest[record.length()..];
            let kind = self.unusual(record);
            time = record.time() + self.shift;
            kind
        };
        Some(Event { time, place, kind })
    }

    fn unusual(&mut self, record: RawRecord<'a>) -> EventKind<'a> {
        let other = |created| EventKind::Other(Other { clog2: Some((record, created)) });
        match record.decode().body {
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
                intercommunicator: self.last_slot.1.across.map(|(inter, _)| inter),
                ..Collective::new(call.root, self.size(call.bytes))
            }),
            Body::Comm(comm) => other(self.file.slots.get(&comm.id).map(|slot| slot.comm)),
            _ => other(None),
        }
    }

    /// The event of a note that follows the `given` ones.
    #[inline(always)]
    fn noted(&mut self, note: Note<'_>, given: usize) -> Option<EventKind<'a>> {
        Some(match note {
            Note::Facts(_) | Note::Clock { .. } | Note::Status { .. } | Note::Piece(..) => {
                return None;
            }
            Note::Size(bytes) => {
                self.large_size = Some(bytes);
                return None;
            }
            Note::Requests(step, batch) => request(step, *batch.requests().get(given)?),
            Note::Post(number, _) if given == 0 => request(Step::Receive, number),
            Note::Post(_, pattern) | Note::Expect(pattern) => {
                EventKind::Expect(self.incoming(pattern, Size::UNKNOWN))
            }
            Note::Found(pattern, bytes) => {
                EventKind::Found(self.incoming(pattern, Size::from_bytes(bytes)))
            }
            Note::StartCollective(number, event) => match self.meanings.get(event) {
                Some(Meaning::Enter(category)) => {
                    EventKind::Request(Request::Collective(RequestId(number.into()), category))
                }
                _ => EventKind::Other(Other::default()),
            },
            Note::Partner(partner) => EventKind::Partner(partner),
            Note::Polling(polling) => EventKind::Polling(polling),
            Note::Pause => EventKind::Pause,
            Note::Resume => EventKind::Resume,
            Note::Ping(direction, peer) => {
                let peer = valid_rank(peer).map_or(-1, u32::cast_signed);
                EventKind::Ping(Half::world(direction, peer, 0, Size::UNKNOWN))
            }
            Note::Alive => EventKind::Other(Other::default()),
        })
    }

    fn incoming(&self, Pattern { peer, tag }: Pattern, size: Size) -> Half {
        let slot = self.last_slot.1;
        let peer_comm = slot.across.map_or(slot.remote, |(_, remote)| remote);
        let half = Half::world(Direction::Receive, peer, tag, size);
        Half { peer: self.world_rank(peer_comm, peer), peer_comm, ..half }
    }
}

#[inline]
fn request(step: Step, number: u32) -> EventKind<'static> {
    let id = RequestId(number.into());
    EventKind::Request(match step {
        Step::Send => Request::Send(id),
        Step::Receive => Request::Receive(id),
        Step::Await => Request::Await(id),
        Step::Complete => Request::Complete(id),
        Step::Drop => Request::Drop(id),
    })
}
