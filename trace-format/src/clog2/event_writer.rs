//! Writing a trace's events to a merged file, with all that our logs add to CLOG2.

use std::io::{Seek, Write};

use super::note::{Batch, FACTS, Note, Part, Pattern, Step};
use super::padding::{NO_SEND, Padding};
use super::samples::{Samples, define_process};
use super::sites::{SiteEncoder, long_name};
use super::{Body, Constant, Message, Record, TableEntry, Writer};
use crate::{
    Ending, Event, EventKind, Fact, Half, Pairing, Place, Rank, Request, RequestId, Result, SiteId,
    StackId, Summary, Time, Trace,
};

/// A [`Writer`] of events in time order. Its caller makes the records that CLOG2 has for them, and
/// it adds the rest as padding and notes: call sites, requests, clocks, and so on.
#[derive(Debug)]
pub struct EventWriter<'t, W> {
    writer: Writer<W>,
    trace: &'t Trace,
    /// The constant that declares the file's version of padding, and whether it has been written.
    version: (Constant<'static>, bool),
    /// Whether that is version 2. A trace that can do without it gets a file of version 1.
    has_full_padding: bool,
    /// Requests whose note is held back, since the next record may have room for the last of them.
    held: Option<(Time, Place, Step, Batch)>,
    encoder: SiteEncoder,
    /// The number of each site in the file, or 0 while it has none.
    site_numbers: Vec<u32>,
    /// Likewise of each stack.
    stack_numbers: Vec<u32>,
    /// The first rank, which all definitions are made by.
    definer: Option<u32>,
}

impl<'t, W: Write + Seek> EventWriter<'t, W> {
    /// Starts to write events of `trace`. Communicators keep the trace's numbers as their ids.
    pub fn new(writer: Writer<W>, trace: &'t Trace) -> Self {
        let has_full_padding = !trace.sites().is_empty() || trace.knows(Fact::Requests);
        let version =
            if has_full_padding { Constant::FULL_PADDING } else { Constant::PADDING_VERSION };
        Self {
            writer,
            trace,
            version: (version, false),
            has_full_padding,
            held: None,
            encoder: SiteEncoder::default(),
            site_numbers: vec![0; trace.sites().len()],
            stack_numbers: vec![0; trace.stacks().len()],
            definer: None,
        }
    }

    /// Says what is known of a rank as a whole. Call it once, with the time of its first event.
    ///
    /// # Errors
    ///
    /// If the output fails.
    pub fn introduce(&mut self, rank: &Rank, ending: Ending, time: Time) -> Result<()> {
        self.release()?;
        let place = Place::world(rank.number(), 0);
        if self.definer.is_none() {
            self.definer = Some(rank.number());
            if self.has_full_padding {
                self.declare_version(time, place)?;
            }
            let knows = |fact| self.trace.knows(fact) && self.can_hold(fact);
            if FACTS.into_iter().any(knows) {
                self.note(time, place, Note::facts(knows))?;
            }
            for category in if self.has_full_padding { self.trace.categories() } else { &[] } {
                let name = category
                    .clog2_events()
                    .and_then(|[start, _]| long_name(start, category.name()));
                let mut pieces = name.iter().flat_map(|name| Note::pieces(Part::Name, name));
                pieces.try_for_each(|piece| self.note(time, place, piece))?;
            }
        }
        if let Some((id, origin)) = rank.clock_identity {
            self.note(time, place, Note::Clock { id, origin })?;
        }
        if let Some(definition) = rank.process().map(define_process) {
            Note::pieces(Part::Process, &definition)
                .try_for_each(|it| self.note(time, place, it))?;
        }
        if ending != Ending::Finished {
            self.note(time, place, Note::Status { ending, alive: time, progressed: time })?;
        }
        Ok(())
    }

    /// Says that records of a rank are lost before its next event.
    ///
    /// # Errors
    ///
    /// If the output fails.
    pub fn mark_gap(&mut self, rank: u32, time: Time) -> Result<()> {
        self.release()?;
        self.note(time, Place::world(rank, 0), Note::Gap)
    }

    /// Writes `body` at the time and place of `event`. If it is the event's own record, it gains
    /// the event's call site, the sends that it passes over, or a size that its field cannot hold.
    ///
    /// # Errors
    ///
    /// If the output fails.
    #[inline(always)]
    pub fn write(&mut self, event: &Event<'_>, body: Body<'_>) -> Result<()> {
        let is_plain = match (&event.kind, body) {
            (EventKind::Enter(mark), _) | (EventKind::Instant(mark), _) => mark.site.is_none(),
            (EventKind::Leave(_), _) => true,
            (_, Body::Message(message)) => message.overtakes == 0 && message.bytes != i32::MAX,
            _ => false,
        } && !matches!(
            event.kind,
            EventKind::Message(Half { pairing: Pairing::Unlogged | Pairing::NONE, .. })
        );
        if is_plain && self.held.is_none() {
            return self.writer.write(&record(event.time, event.place, body));
        }
        self.write_with_additions(event, body)
    }

    #[inline(never)]
    fn write_with_additions(&mut self, event: &Event<'_>, mut body: Body<'_>) -> Result<()> {
        let &Event { time, place, kind } = event;
        let (mut padding, mut step) = (Padding::default(), None);
        match (kind, &mut body) {
            (EventKind::Leave(_), Body::Event(_) | Body::Cargo(..)) => step = Some(Step::Complete),
            (
                EventKind::Enter(mark) | EventKind::Instant(mark),
                Body::Event(_) | Body::Cargo(..),
            ) => {
                padding = mark.site.map_or(Ok(padding), |site| self.site_padding(site, time))?;
            }
            // As a message it would take the partner of a later one.
            (EventKind::Message(half), _) if half.pairing == Pairing::Unlogged => {
                self.release()?;
                let bytes = half.size.bytes().unwrap_or(0);
                return self.note(
                    time,
                    place,
                    Note::Unpaired(half.direction, pattern(half), bytes),
                );
            }
            (EventKind::Message(half), Body::Message(message)) => {
                self.note_size(event, message.bytes, half.size.bytes())?;
                if half.pairing == Pairing::NONE && message.event == Message::RECEIVE {
                    message.overtakes = NO_SEND;
                }
                if message.overtakes > 0 {
                    self.declare_version(time, place)?;
                }
                if self.has_full_padding {
                    padding = Padding::of(std::mem::take(&mut message.overtakes) as u32);
                }
                let is_send = message.event == Message::SEND;
                step = Some(if is_send { Step::Send } else { Step::Complete });
            }
            (EventKind::Collective(call), Body::Collective(written)) => {
                self.note_size(event, written.bytes, Some(call.bytes))?;
                padding = Padding(if self.has_full_padding { call.elements.encode() } else { 0 });
            }
            (_, Body::Constant(constant)) if constant.name == self.version.0.name => {
                (*constant, self.version.1) = (self.version.0, true);
            }
            _ => {}
        }
        if let Some(step) = step.filter(|_| self.has_full_padding) {
            padding = self.take_held(event, step, |it| padding.with_request(it)).unwrap_or(padding);
        }
        self.release()?;
        self.writer.write_padded(&record(time, place, body), padding)
    }

    /// Writes an event that CLOG2 has no record for, and ignores any other. A summary, and the
    /// start of a non-blocking collective call, need `start_event`, the number that starts its category.
    ///
    /// # Errors
    ///
    /// If the output fails.
    pub fn write_note(&mut self, event: &Event<'_>, start_event: Option<i32>) -> Result<()> {
        let note = match event.kind {
            EventKind::Request(request) => match request {
                Request::Send(id) => return self.hold(event, Step::Send, id),
                Request::Receive(id) => return self.hold(event, Step::Receive, id),
                Request::Await(id) => return self.hold(event, Step::Await, id),
                Request::Complete(id) => return self.hold(event, Step::Complete, id),
                Request::Drop(id) => return self.hold(event, Step::Drop, id),
                Request::Collective(id, _) => {
                    start_event.map(|start| Note::StartCollective(number(id), start))
                }
            },
            EventKind::Expect(half) | EventKind::Found(half)
                if half.peer_comm != event.place.comm
                    && !self.can_hold(Fact::IntercommunicatorCalls) =>
            {
                None
            }
            EventKind::Expect(half) => {
                let post = |request| Some(Note::Post(request, pattern(half)));
                self.take_held(event, Step::Receive, post).or(Some(Note::Expect(pattern(half))))
            }
            EventKind::Found(half) => {
                Some(Note::Found(pattern(half), half.size.bytes().unwrap_or(0)))
            }
            EventKind::Partner(partner) => Some(Note::Partner(partner)),
            EventKind::Polling(polling) => Some(Note::Polling(polling)),
            EventKind::Pause => Some(Note::Pause),
            EventKind::Resume => Some(Note::Resume),
            EventKind::Datatype(it) => Some(Note::Datatype(it.direction, it.class, it.signature)),
            EventKind::Dropped(seconds) => Some(Note::Dropped(seconds)),
            EventKind::Summary(Summary { site, measure, sums, .. }) => {
                let site = site.map(|site| self.site_padding(site, event.time)).transpose()?;
                start_event
                    .map(|start| Note::Summary(measure, start, site.unwrap_or_default().0, sums))
            }
            EventKind::Stack(sample) => {
                let stack = sample.stack.map(|it| self.stack_number(it, event.time)).transpose()?;
                let mut samples = Samples::new(sample.helper);
                samples.push(stack.unwrap_or(0), sample.state, sample.age.into(), sample.seconds);
                Some(Note::Samples(samples))
            }
            EventKind::Usage(usage) => Some(Note::Usage(usage)),
            EventKind::Ping(half) => half.peer.map(|peer| Note::Ping(half.direction, peer as i32)),
            EventKind::Alive => {
                let rank = self.trace.position(event.place.rank).map(|at| &self.trace.ranks()[at]);
                rank.filter(|rank| rank.ending() == Ending::Alive).map(|_| Note::Alive)
            }
            _ => None,
        };
        self.release()?;
        note.map_or(Ok(()), |note| self.note(event.time, event.place, note))
    }

    /// Ends the file as [`Writer::finish`] does.
    ///
    /// # Errors
    ///
    /// If the output fails.
    pub fn finish(mut self, table: &[TableEntry]) -> Result<W> {
        self.release()?;
        self.writer.finish(table)
    }

    /// Only the records of a CLOG2 input tie an intercommunicator to its sides.
    fn can_hold(&self, fact: Fact) -> bool {
        fact != Fact::IntercommunicatorCalls || self.trace.communicators()[0].global_id().is_some()
    }

    fn declare_version(&mut self, time: Time, place: Place) -> Result<()> {
        if std::mem::replace(&mut self.version.1, true) {
            return Ok(());
        }
        self.release()?;
        self.writer.write(&record(time, place, Body::Constant(self.version.0)))
    }

    fn note_size(&mut self, event: &Event<'_>, field: i32, bytes: Option<i64>) -> Result<()> {
        match bytes.filter(|&bytes| field == i32::MAX && bytes > field.into()) {
            Some(bytes) => {
                self.release()?;
                self.note(event.time, event.place, Note::Size(bytes))
            }
            None => Ok(()),
        }
    }

    fn site_padding(&mut self, site: SiteId, time: Time) -> Result<Padding> {
        if self.site_numbers[site.index()] == 0 {
            let definition = &self.trace.sites()[site.index()];
            let (number, definitions) = self.encoder.define(definition, Part::SharedSite);
            self.site_numbers[site.index()] = number;
            self.define(&definitions, time)?;
        }
        Ok(Padding::of(self.site_numbers[site.index()]))
    }

    fn stack_number(&mut self, stack: StackId, time: Time) -> Result<u32> {
        let mut path = Vec::from_iter(self.trace.stacks().path(stack));
        let known = path.iter().position(|(it, _)| self.stack_numbers[it.index()] > 0);
        let mut number = known.map_or(0, |known| self.stack_numbers[path[known].0.index()]);
        for (stack, location) in path.drain(..known.unwrap_or(path.len())).rev() {
            let frames = location.frames.iter().rev();
            number = frames.fold(number, |caller, frame| self.encoder.add_stack(caller, frame));
            self.stack_numbers[stack.index()] = number;
        }
        let definitions = self.encoder.take_stacks(Part::SharedStacks);
        self.define(&definitions, time).map(|()| number)
    }

    fn define(&mut self, definitions: &[(Part, Vec<u8>)], time: Time) -> Result<()> {
        self.release()?;
        let place = Place::world(self.definer.unwrap_or(0), 0);
        let mut pieces = definitions.iter().flat_map(|(part, bytes)| Note::pieces(*part, bytes));
        pieces.try_for_each(|piece| self.note(time, place, piece))
    }

    fn hold(&mut self, event: &Event<'_>, step: Step, id: RequestId) -> Result<()> {
        if let Some((time, place, held, batch)) = &mut self.held
            && (*time, *place, *held) == (event.time, event.place, step)
            && batch.push(number(id))
        {
            return Ok(());
        }
        self.release()?;
        self.held = Some((event.time, event.place, step, Batch::of(number(id))));
        Ok(())
    }

    /// Offers `take` the last request that is held, if that is this `step` just before `event`.
    fn take_held<T>(
        &mut self,
        event: &Event<'_>,
        step: Step,
        take: impl FnOnce(u32) -> Option<T>,
    ) -> Option<T> {
        let (time, place, held, batch) = self.held.as_mut()?;
        let is_next = (*time, *place, *held) == (event.time, event.place, step);
        let taken = batch.requests().last().filter(|_| is_next).and_then(|&last| take(last));
        if taken.is_some() {
            batch.pop();
        }
        taken
    }

    /// Writes the note of any requests that are held.
    #[inline]
    fn release(&mut self) -> Result<()> {
        match self.held.take().filter(|(.., batch)| !batch.requests().is_empty()) {
            Some((time, place, step, batch)) => self.note(time, place, Note::Requests(step, batch)),
            None => Ok(()),
        }
    }

    #[inline(never)]
    fn note(&mut self, time: Time, place: Place, note: Note<'_>) -> Result<()> {
        self.writer.write(&record(time, place, note.encode().body()))
    }
}

fn pattern(half: Half) -> Pattern {
    Pattern { peer: half.peer_comm_rank, tag: half.tag }
}

/// A request's number in 32 bits. Other formats' are counters or addresses, which stay distinct.
fn number(id: RequestId) -> u32 {
    (id.0 ^ id.0 >> 32) as u32
}

#[inline(always)]
fn record(time: Time, place: Place, body: Body<'_>) -> Record<'_> {
    let (comm, rank) = (place.comm.index() as i32, place.comm_rank as i32);
    Record { time, comm, rank, thread: place.thread as i32, body }
}
