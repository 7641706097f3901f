//! Logging states, instants and messages.

use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::journal::Locked;
use super::{CallSite, Communicator, Description, Header, Instant, Logger, State, field, pattern};
use crate::bytes::FieldsMut;
use crate::cargo::Value;
use crate::clog2::note::{Note, Part, Pattern, Skip};
use crate::clog2::packed::records_of;
use crate::clog2::padding::Padding;
use crate::clog2::raw::RawRecord;
use crate::clog2::record::{code, padding_offset};
use crate::clog2::sites::long_name;
use crate::clog2::{Body, Collective, Comm, Message, Record};
use crate::{ByteOrder, Datatype, Direction, Elements, Partner, Relation, Signature, Time};

/// The bytes of cargo that a record holds.
const CARGO: usize = 32;

/// One reading of the clock, from [`Logger::now`], at which any number of things can be logged.
///
/// Cargo is 32 bytes at most: text is cut to fit, and a number that does not fit is left out with
/// all that follows. Ranks and counts above `i32::MAX` are logged as that.
#[derive(Debug)]
pub struct Moment<'a> {
    pub(super) logger: &'a Logger,
    pub(super) journal: Locked<'a>,
    pub(super) communicator: Communicator,
    time: Time,
    thread: i32,
    /// The call site of the next start or instant.
    site: Padding,
}

/// An open state, which is left when this is dropped or given to [`Moment::close`].
///
/// Its end is logged exactly if its start was, whatever pauses come between.
#[derive(Debug)]
#[must_use = "the state ends when its guard is dropped"]
pub struct Guard<'a> {
    logger: &'a Logger,
    pub(super) end: Option<(Communicator, i32)>,
    /// The offset of the end of its first record.
    started: u64,
    /// A state ends on the thread that started it.
    not_send: PhantomData<*const ()>,
}

/// A logged receive, for [`Logger::overtook_another`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub(super) record_end: u64,
}

/// A thread of the logging process, for [`Logger::on_behalf_of`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread(pub(super) i32);

impl UnwindSafe for Moment<'_> {}
impl RefUnwindSafe for Moment<'_> {}

impl<'a> Moment<'a> {
    #[inline(always)]
    pub(super) fn new(logger: &'a Logger, mut journal: Locked<'a>, time: Time) -> Self {
        journal.progressed = time;
        let thread = Thread(journal.thread());
        Self::aside(logger, journal, time, thread)
    }

    /// A moment that is no sign of progress.
    #[inline(always)]
    pub(super) fn aside(
        logger: &'a Logger,
        mut journal: Locked<'a>,
        time: Time,
        Thread(thread): Thread,
    ) -> Self {
        journal.settle(thread);
        journal.end_polling();
        journal.latest = time;
        let (communicator, site) = (logger.world(), Padding::default());
        Self { logger, journal, communicator, time, thread, site }
    }

    /// The thread that it logs for.
    #[inline]
    pub fn thread(&self) -> Thread {
        Thread(self.thread)
    }

    /// Puts what follows on `communicator` instead of the world. Peers and roots are ranks in it.
    #[inline]
    pub fn on(&mut self, communicator: Communicator) -> &mut Self {
        self.communicator = communicator;
        self
    }

    /// Gives the call site of the next state that is started, or of the next instant.
    #[inline]
    pub fn called_from(&mut self, site: Option<CallSite>) -> &mut Self {
        self.site = Padding::of(site.map_or(0, |site| site.0.get()));
        self
    }

    /// Starts a state on this thread.
    #[inline]
    pub fn enter(&mut self, state: State, cargo: &[Value<'_>]) -> &mut Self {
        self.prepare_start(state);
        self.event(state.start, cargo)
    }

    /// Ends this thread's latest start of a state. Any cargo replaces that of the start.
    #[inline]
    pub fn leave(&mut self, state: State, cargo: &[Value<'_>]) -> &mut Self {
        self.event(state.end, cargo)
    }

    /// Starts a state that lasts as long as the guard, which must outlive this moment.
    #[inline]
    pub fn open(&mut self, state: State) -> Guard<'a> {
        let site = std::mem::take(&mut self.site);
        self.prepare_start(state);
        let started = self.write(Body::Event(state.start), site);
        let end = started.map(|_| (self.communicator, state.end));
        Guard { logger: self.logger, end, started: started.unwrap_or(0), not_send: PhantomData }
    }

    #[inline(always)]
    fn prepare_start(&mut self, state: State) {
        self.journal.make_room_for_call(self.time);
        if self.journal.paused {
            self.skip_start(state.is_collective.then_some(state.start));
        }
    }

    /// Says that MPI has refused the call of a guard, which so has sent nothing and joined no
    /// collective operation. That holds for all that was logged in the moment that opened the guard.
    #[cold]
    pub fn refused(&mut self, guard: &mut Guard<'_>) -> &mut Self {
        let Some((communicator, _)) = &mut guard.end else {
            self.journal.unskip(self.thread);
            return self;
        };
        let start = guard.started - Body::Event(0).record_length() as u64;
        if let Some(records) = self.journal.file().and_then(|file| file.latest(start)) {
            disown(records);
            *communicator = Communicator::SELF;
        }
        self
    }

    /// Moves on to a later time.
    pub(super) fn advance(&mut self, time: Time) -> &mut Self {
        self.time = self.time.max(time);
        self.journal.latest = self.time;
        self
    }

    /// Writes the name of a state or an instant whole, if its definition cannot hold that.
    pub(super) fn write_name(&mut self, event: i32, description: Description<'_>) {
        let (name, world) = (long_name(event, description.name), self.logger.world());
        let pieces = name.iter().flat_map(|name| Note::pieces(Part::Name, name));
        pieces.for_each(|piece| self.note_on(world, piece));
    }

    /// Ends a guard's state, with cargo. The guard must be of this log.
    #[inline]
    pub fn close(&mut self, mut guard: Guard<'_>, cargo: &[Value<'_>]) -> &mut Self {
        if let Some((communicator, end)) = guard.end.take() {
            self.mark(communicator, end, cargo, Padding::default());
        }
        self
    }

    /// Logs an instant.
    #[inline]
    pub fn instant(&mut self, instant: Instant, cargo: &[Value<'_>]) -> &mut Self {
        self.event(instant.0, cargo)
    }

    /// Logs an event by a number of the program's choice, as MPE's calls do, with cargo that is
    /// already packed: see [`Logger::describe_numbered_state`].
    pub fn numbered(&mut self, number: i32, cargo: Option<&[u8; CARGO]>) -> &mut Self {
        let site = std::mem::take(&mut self.site);
        self.write(cargo.map_or(Body::Event(number), |cargo| Body::Cargo(number, cargo)), site);
        self
    }

    /// Gives the root, if any, of the collective call just entered, and the bytes that this rank
    /// sends in it. No bytes mean an empty call, in which no rank need wait for another.
    ///
    /// On an intercommunicator, only the root gives a root: its own rank.
    #[inline]
    pub fn collective(&mut self, state: State, root: Option<u32>, bytes: u64) -> &mut Self {
        self.collective_of(state, root, bytes, Elements::default())
    }

    /// The same, with the type of the data and the operator.
    #[inline]
    pub fn collective_of(
        &mut self,
        state: State,
        root: Option<u32>,
        bytes: u64,
        elements: Elements,
    ) -> &mut Self {
        if !self.journal.paused {
            let (root, bytes) = (root.map_or(-1, field), self.size(bytes));
            let body = Body::Collective(Collective { event: state.start, root, bytes });
            let record = Record { body, ..self.header(self.communicator.local()) };
            self.journal.append(&record, Padding(elements.encode()));
        }
        self
    }

    /// Gives the datatype of the next half, which has this direction and this tag. It takes space
    /// only if that differs from the last. A program that calls this must do so before every half.
    #[inline]
    pub fn typed(&mut self, direction: Direction, tag: i32, signature: &Signature) -> &mut Self {
        let (class, paused) = (Datatype::class_of(tag), self.journal.paused);
        let given = &mut self.journal.datatypes[usize::from(direction == Direction::Send)]
            [usize::from(class)];
        if given.as_ref() != Some(signature) && !paused {
            *given = Some(*signature);
            self.note(Note::Datatype(direction, class, &signature.0));
        }
        self
    }

    /// Logs a message that is about to be sent.
    #[inline]
    pub fn send(&mut self, to: u32, tag: i32, bytes: u64) -> &mut Self {
        self.message(Message::SEND, to, tag, bytes, Padding::default());
        self
    }

    /// Logs a message that has arrived. It pairs with the oldest unpaired send of its channel: the
    /// same sender, receiver, communicator and tag.
    #[inline]
    pub fn receive(&mut self, from: u32, tag: i32, bytes: u64) -> &mut Self {
        self.receive_ahead(from, tag, bytes, 0);
        self
    }

    /// Logs a receive that leaves the oldest `overtakes` sends of its channel to receives that
    /// are logged later. There is no receipt if the log is paused or has ended.
    #[inline]
    pub fn receive_ahead(
        &mut self,
        from: u32,
        tag: i32,
        bytes: u64,
        overtakes: u32,
    ) -> Option<Receipt> {
        let record_end =
            self.message(Message::RECEIVE, from, tag, bytes, Padding::of(overtakes))?;
        Some(Receipt { record_end })
    }

    /// Says which message the call just entered is about to wait for, where none is a wildcard.
    ///
    /// Log it last in its moment. It is taken back if this thread is the next to log, so it takes
    /// no space unless the call hangs. One with a wildcard stays, since another message might have fitted.
    #[inline]
    pub fn expect(&mut self, from: Option<u32>, tag: Option<i32>) -> &mut Self {
        let note = Note::Expect(pattern(from, tag));
        if from.and(tag).is_some() {
            self.note_while_waiting(note)
        } else {
            self.note(note)
        }
        self
    }

    /// Logs that a probe has found a message, which is received later.
    pub fn found(&mut self, from: u32, tag: i32, bytes: u64) -> &mut Self {
        self.note(Note::Found(pattern(Some(from), Some(tag)), large_field(bytes)));
        self
    }

    /// Logs another rank that the call concerns, by its world rank.
    #[inline]
    pub fn partner(&mut self, world_rank: u32, relation: Relation, bytes: u64) -> &mut Self {
        let partner = Partner { rank: world_rank, relation, bytes: large_field(bytes) };
        // Neighbours are logged once, so they must not be lost to a pause.
        if !self.journal.paused || relation == Relation::Neighbor {
            self.note_on(self.communicator, Note::Partner(partner));
        }
        self
    }

    /// Logs half of a message that only serves to compare clocks, even during a pause: a send
    /// just before it leaves, and a receive just after it arrives.
    pub fn ping(&mut self, direction: Direction, world_rank: u32) -> &mut Self {
        self.note_on(self.logger.world(), Note::Ping(direction, field(world_rank)));
        self
    }

    #[inline]
    fn event(&mut self, event: i32, cargo: &[Value<'_>]) -> &mut Self {
        let site = std::mem::take(&mut self.site);
        if !self.journal.paused {
            self.mark(self.communicator, event, cargo, site);
        }
        self
    }

    #[inline(always)]
    pub(super) fn mark(
        &mut self,
        communicator: Communicator,
        event: i32,
        cargo: &[Value<'_>],
        padding: Padding,
    ) {
        let header = self.header(communicator);
        if cargo.is_empty() {
            self.journal.append(&Record { body: Body::Event(event), ..header }, padding);
        } else {
            self.journal
                .append(&Record { body: Body::Cargo(event, &pack(cargo)), ..header }, padding);
        }
    }

    #[inline(always)]
    pub(super) fn message(
        &mut self,
        event: i32,
        peer: u32,
        tag: i32,
        bytes: u64,
        padding: Padding,
    ) -> Option<u64> {
        let (peer_comm, peer, bytes) = (Comm::NULL, field(peer), self.size(bytes));
        if self.journal.paused {
            let direction =
                if event == Message::SEND { Direction::Send } else { Direction::Receive };
            let (channel, overtakes) = (Pattern { peer, tag }, padding.value());
            self.skip(Skip::Halves { direction, channel, count: 1, overtakes });
        }
        self.write(
            Body::Message(Message { event, peer_comm, peer, tag, bytes, overtakes: 0 }),
            padding,
        )
    }

    /// A size as the next record holds it. One that is too large gets a note of its own.
    #[inline(always)]
    fn size(&mut self, bytes: u64) -> i32 {
        i32::try_from(bytes).unwrap_or_else(|_| self.large_size(bytes))
    }

    #[cold]
    fn large_size(&mut self, bytes: u64) -> i32 {
        self.note(Note::Size(large_field(bytes)));
        i32::MAX
    }

    #[inline(always)]
    fn write(&mut self, body: Body<'_>, padding: Padding) -> Option<u64> {
        let record = Record { body, ..self.header(self.communicator) };
        if self.journal.paused { None } else { self.journal.append(&record, padding) }
    }

    /// Writes a record even during a pause.
    #[inline(always)]
    pub(super) fn write_on(&mut self, communicator: Communicator, body: Body<'_>) {
        let record = Record { body, ..self.header(communicator) };
        self.journal.append(&record, Padding::default());
    }

    #[inline(always)]
    pub(super) fn note(&mut self, note: Note<'_>) {
        if !self.journal.paused {
            self.note_on(self.communicator, note);
        }
    }

    /// Writes a note even during a pause.
    #[inline(always)]
    pub(super) fn note_on(&mut self, communicator: Communicator, note: Note<'_>) {
        self.write_on(communicator.local(), note.encode().body());
    }

    #[inline(always)]
    pub(super) fn note_while_waiting(&mut self, note: Note<'_>) {
        if !self.journal.paused {
            let header = self.header(self.communicator.local());
            self.journal.append_while_waiting(header, note);
        }
    }

    #[inline(always)]
    pub(super) fn header(&self, communicator: Communicator) -> Header {
        communicator.header(self.time, self.thread)
    }
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        // After a panic, the moment that opened this guard may still hold the lock.
        let would_deadlock = || std::thread::panicking() && self.logger.is_locked();
        if let Some((communicator, end)) = self.end.filter(|_| !would_deadlock()) {
            self.logger.now().mark(communicator, end, &[], Padding::default());
        }
    }
}

/// Voids the sends among the records that the first one's moment logged, and moves the others to
/// `MPI_COMM_SELF`.
fn disown(records: &mut [u8]) {
    let Some(first) = RawRecord::parse(records, ByteOrder::NATIVE) else { return };
    let moment = (first.time(), first.thread());
    let details = records_of(records, ByteOrder::NATIVE).skip(1).take_while(|record| {
        (record.time(), record.thread()) == moment
            && !matches!(record.code, code::EVENT | code::CARGO)
            && !matches!(
                Note::of(*record),
                Some(Note::Piece(..) | Note::Samples(_) | Note::Usage(_))
            )
    });
    let shapes =
        Vec::from_iter([first].into_iter().chain(details).map(|it| (it.code, it.length())));
    let mut rest = records;
    for (code, length) in shapes {
        let Some(bytes) = rest.split_off_mut(..length) else { return };
        if code == code::MESSAGE {
            Padding::raise(&mut bytes[padding_offset(code)..], 1);
            continue;
        }
        let mut fields = FieldsMut { bytes, order: ByteOrder::NATIVE };
        fields.i32s(8, [Communicator::SELF.id, 0]);
        if code == code::COLLECTIVE {
            fields.i32(28, -1);
        }
    }
}

/// A size as a note holds it, which leaves room for the unit that a reader adds.
#[inline]
fn large_field(bytes: u64) -> i64 {
    bytes.min(1 << 60) as i64
}

fn pack(values: &[Value<'_>]) -> [u8; CARGO] {
    let mut cargo = [0; CARGO];
    let mut rest = &mut cargo[..];
    for &value in values {
        let value = match value {
            Value::Text(text) => Value::Text(&text[..text.len().min(rest.len().saturating_sub(2))]),
            number => number,
        };
        if value.pack(&mut rest).is_err() {
            break;
        }
    }
    cargo
}
