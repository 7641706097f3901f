//! Turning one rank's records into events, straight from the file's bytes.

use std::ops::ControlFlow;

use prefetch_index::prefetch_index;

use super::communicators::Slot;
use super::definitions::{Meaning, Meanings};
use super::index::Stretch;
use super::note::{Note, Pattern, Step};
use super::packed::records::Records;
use super::padding::{Convention, NO_SEND, Padding};
use super::raw::{PREFETCH_DISTANCE, RawRecord};
use super::record::code;
use super::streams::{File, Streams};
use super::survey::valid_rank;
use super::{Body, CommKind, Message, NativeRecord, preamble};
use crate::{
    ByteOrder, Collective, CommChange, CommId, Communicator, Datatype, Direction, Elements, Event,
    EventKind, Half, Mark, Native, Pairing, Place, Request, RequestId, SiteId, Size, Summary, Time,
};

/// The stretches by which reading a merged file looks ahead.
const PREFETCH_STRETCHES: usize = 8;

impl Streams {
    /// The events of a rank, given the `bytes` of each file.
    pub fn events<'a>(
        &'a self,
        rank: u32,
        bytes: impl FnOnce(usize) -> &'a [u8],
        communicators: &'a [Communicator],
    ) -> Option<Events<'a>> {
        let file = self.file_of(rank)?;
        let is_full = file.padding == Convention::Full;
        Some(Events {
            rest: &[],
            stretch_end: 0,
            stretches: self.index.of_rank(rank),
            bytes: bytes(file.source),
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
    pub(super) file: &'a File,
    pub(super) meanings: &'a Meanings,
    communicators: &'a [Communicator],
    pub(super) rank: u32,
    /// Seconds still to be added to each time.
    shift: f64,
    pub(super) last_slot: (i32, Slot),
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
    /// For each gap in the file, how many of the events come before it.
    pub fn gaps(mut self) -> Vec<u64> {
        let (mut offsets, mut gaps, mut count) = (self.file.gaps.clone(), Vec::new(), 0);
        offsets.extend(self.file.noted_gaps.get(&self.rank).into_iter().flatten());
        offsets.sort_unstable();
        while gaps.len() < offsets.len() && self.visit(|_| ControlFlow::Break(())).is_break() {
            let offset = self.stretch_end - self.rest.len();
            gaps.resize(offsets.partition_point(|&gap| gap < offset).max(gaps.len()), count);
            count += 1;
        }
        gaps.resize(offsets.len(), count);
        gaps
    }

    /// Asks again for the bytes that reading had looked ahead to, all at once.
    #[inline]
    pub fn prefetch(&self) {
        (0..PREFETCH_DISTANCE).step_by(64).for_each(|line| prefetch_index(self.rest, line));
    }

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
                self.mark(record, record.cargo(), &mut visit)?;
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
        record: RawRecord<'_>,
        cargo: &'a [u8],
        visit: &mut impl FnMut(&Event<'a>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let (time, place) = self.locate(record);
        let mark = |category| Mark::new(category, cargo);
        let placed = |category| {
            let site = self.sites.get(record.padding().0 as usize).copied().flatten();
            Mark { site, ..mark(category) }
        };
        let event = |kind| Event { time, place, kind };
        match self.meanings.get(record.event()) {
            Some(Meaning::Enter(category)) => visit(&event(EventKind::Enter(placed(category)))),
            Some(Meaning::Leave(category)) => visit(&event(EventKind::Leave(mark(category)))),
            Some(Meaning::Instant(category)) => visit(&event(EventKind::Instant(placed(category)))),
            None => visit(&event(EventKind::Alive)),
        }
    }

    #[inline(always)]
    fn message<B>(
        &mut self,
        record: RawRecord<'_>,
        visit: &mut impl FnMut(&Event<'a>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let (time, place) = self.locate(record);
        let event = |kind| Event { time, place, kind };
        match record.message().direction().filter(|_| !self.is_void(record)) {
            Some(direction) => visit(&event(EventKind::Message(self.half(direction, record)))),
            None => visit(&event(EventKind::Alive)),
        }
    }

    /// Whether a message record is that of a send which failed or was cancelled.
    #[inline(always)]
    fn is_void(&self, record: RawRecord<'_>) -> bool {
        record.padding().0 != 0
            && record.padding().value() != 0
            && self.request_bit != 0
            && record.event() == Message::SEND
    }

    /// The event of the request in a record's padding, which comes before the record's own.
    #[inline(always)]
    fn carried(&self, record: RawRecord<'_>) -> Option<EventKind<'static>> {
        let number = record.padding().request().filter(|_| self.request_bit != 0)?;
        Some(match record.code == code::MESSAGE && record.event() == Message::SEND {
            true if self.is_void(record) => EventKind::Alive,
            true => request(Step::Send, number),
            false => request(Step::Complete, number),
        })
    }

    /// The same rank's records, for [`Self::decode`].
    pub(super) fn records(&self) -> Records<'a> {
        let File { preamble, pieces, amendments, .. } = self.file;
        Records::new((self.bytes, preamble), self.stretches, pieces, amendments)
    }

    /// Adds the events of one `record`. They borrow from `stored`, which is of the same kind.
    #[inline(always)]
    pub(super) fn decode(
        &mut self,
        time: Time,
        record: RawRecord<'_>,
        stored: RawRecord<'a>,
        out: &mut Vec<Event<'a>>,
    ) {
        let (time, place) = (time + self.shift, self.locate(record).1);
        let mut push = |kind| out.push(Event { time, place, kind });
        if let code::EVENT | code::CARGO | code::MESSAGE = record.code {
            self.carried(record).into_iter().for_each(&mut push);
            let mut visit = |event: &Event<'a>| {
                push(event.kind);
                ControlFlow::<()>::Continue(())
            };
            let _ = match record.code {
                code::MESSAGE => self.message(record, &mut visit),
                _ => self.mark(record, stored.cargo(), &mut visit),
            };
        } else if let Some(note) = Note::of(record) {
            let count = note.event_count().max(1);
            (0..count).filter_map(|given| self.noted(note, given, stored)).for_each(push);
        } else if let Body::Collective(call) = record.decode().body {
            push(self.collective(call, record));
        } else {
            push(self.unusual(stored));
        }
    }

    /// The last event of a rank that was alive after its last record, once.
    pub(super) fn last_sign_of_life(&mut self) -> Option<Event<'a>> {
        let (time, place) = (self.last_alive.take()? + self.shift, Place::world(self.rank, 0));
        Some(Event { time, place, kind: EventKind::Alive })
    }

    #[inline(always)]
    pub(super) fn locate(&mut self, record: RawRecord<'_>) -> (Time, Place) {
        let (id, comm_rank) = record.line();
        if id != self.last_slot.0 {
            self.switch_slot(id);
        }
        let (rank, comm) = (self.rank, self.last_slot.1.local);
        (record.time() + self.shift, Place { rank, thread: record.thread(), comm, comm_rank })
    }

    #[cold]
    fn switch_slot(&mut self, id: i32) {
        self.last_slot = (id, self.file.slots.of(id));
    }

    #[inline(always)]
    fn half(&mut self, direction: Direction, record: RawRecord<'_>) -> Half {
        let message = record.message();
        let (id, slot) = self.last_slot;
        let peer_comm = match message.peer_comm {
            other if other >= 0 && other != id && self.file.preamble.merged => {
                self.file.slots.get(other).map_or(slot.remote, |slot| slot.comm)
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
        let pairing = match overtakes {
            ..=0 => Pairing::InOrder,
            NO_SEND => Pairing::NONE,
            _ => Pairing::Overtakes(overtakes as u32),
        };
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
            return self.last_sign_of_life();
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
            self.carried(record)?
        } else if let Some(note) = Note::of(record) {
            if given + 1 >= note.event_count() {
                self.rest = &self.rest[record.length()..];
            }
            self.noted(note, given, record)?
        } else {
            self.rest = &self.rest[record.length()..];
            let kind = self.unusual(record);
            time = record.time() + self.shift;
            kind
        };
        Some(Event { time, place, kind })
    }

    fn unusual(&mut self, record: RawRecord<'a>) -> EventKind<'a> {
        let native = |created| EventKind::Native(Native::Clog2(NativeRecord { record, created }));
        if record.code == code::COMM {
            let (kind, id) = (CommKind(record.event()), record.fields().i32(28));
            return match (kind, self.file.slots.get(id).map(|slot| slot.comm)) {
                (CommKind::LOCAL, Some(side)) => {
                    EventKind::Communicator(CommChange::LocalSide(side))
                }
                (CommKind::REMOTE, Some(side)) => {
                    EventKind::Communicator(CommChange::RemoteSide(side))
                }
                (CommKind::FREE, _) => EventKind::Communicator(CommChange::Freed),
                (_, created) => native(created),
            };
        }
        match record.decode().body {
            Body::Shift(seconds) if !Time::from_seconds(seconds).is_plausible() => EventKind::Alive,
            Body::Shift(negated) if self.file.preamble.merged => EventKind::Shift(-negated),
            Body::Shift(seconds) => {
                self.shift = seconds;
                EventKind::Shift(seconds)
            }
            Body::Collective(call) => self.collective(call, record),
            _ => native(None),
        }
    }

    fn collective(&mut self, call: super::Collective, record: RawRecord<'_>) -> EventKind<'static> {
        EventKind::Collective(Collective {
            intercommunicator: self.last_slot.1.across.map(|(inter, _)| inter),
            elements: Elements::decode(if self.request_bit == 0 { 0 } else { record.padding().0 }),
            ..Collective::new(call.root, self.size(call.bytes))
        })
    }

    /// The event of a note that follows the `given` ones. It borrows from the note as it is `stored`.
    #[inline(always)]
    fn noted(
        &mut self,
        note: Note<'_>,
        given: usize,
        stored: RawRecord<'a>,
    ) -> Option<EventKind<'a>> {
        Some(match note {
            Note::Facts(_)
            | Note::Clock { .. }
            | Note::Status { .. }
            | Note::Piece(..)
            | Note::Launch(_)
            | Note::Skip(_)
            | Note::Gap
            | Note::Amend(..)
            | Note::Block(_) => {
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
                _ => EventKind::Alive,
            },
            Note::Partner(partner) => EventKind::Partner(partner),
            Note::Polling(polling) => EventKind::Polling(polling),
            Note::Pause => EventKind::Pause,
            Note::Resume => EventKind::Resume,
            Note::Ping(direction, peer) => {
                let peer = valid_rank(peer).map_or(-1, u32::cast_signed);
                EventKind::Ping(Half::world(direction, peer, 0, Size::UNKNOWN))
            }
            Note::Dropped(seconds) => EventKind::Dropped(seconds),
            Note::Unpaired(direction, channel, bytes) => {
                let (half, pairing) =
                    (self.incoming(channel, Size::from_bytes(bytes)), Pairing::Unlogged);
                EventKind::Message(Half { direction, peer: None, pairing, ..half })
            }
            Note::Summary(..) | Note::Datatype(..) => {
                self.borrowed(stored).unwrap_or(EventKind::Alive)
            }
            Note::Samples(samples) => {
                let stacks = self.file.declared.stacks.of_rank(self.rank);
                samples.get(given, stacks).map_or(EventKind::Alive, EventKind::Stack)
            }
            Note::Usage(usage) => EventKind::Usage(usage),
            Note::Alive => EventKind::Alive,
        })
    }

    fn borrowed(&self, record: RawRecord<'a>) -> Option<EventKind<'a>> {
        match Note::of(record)? {
            Note::Summary(measure, event, site, sums) => {
                let Meaning::Enter(category) = self.meanings.get(event)? else { return None };
                let site = self.sites.get(site as usize).copied().flatten();
                Some(EventKind::Summary(Summary { category, site, measure, sums }))
            }
            Note::Datatype(direction, class, signature) => {
                Some(EventKind::Datatype(Datatype { direction, class, signature }))
            }
            _ => None,
        }
    }

    /// A receive on the communicator of the latest record.
    pub(super) fn incoming(&self, Pattern { peer, tag }: Pattern, size: Size) -> Half {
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
