//! Turning one rank's records into events, straight from its locations' files.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

use super::catalog::{Call, Region};
use super::clock::{self, Timer};
use super::communicators::Side;
use super::locations::{Kind, Location};
use super::notes::Keys;
use super::requests::{Channel, Handle, Hindsight, Postings};
use super::survey::Pass;
use crate::otf2::note::Key;
use crate::otf2::{Body, Reader, Record, Records};
use crate::{
    CategoryId, Error, ErrorKind, Event, EventKind, Mark, Pairing, Place, Reading, SiteId, Time,
};

/// The most open regions with a source file that a thread keeps track of.
const DEPTH: usize = 1024;

/// Merges the locations of one rank by time, and translates their records.
#[derive(Clone, Debug)]
pub(super) struct Translator<'a> {
    pub rank: u32,
    pub timer: Timer,
    /// The location that is being read, which goes on until its time passes `horizon`.
    pub lane: Lane<'a>,
    horizon: i64,
    /// The other locations, with a stale copy in the place of the current one, and their turns.
    lanes: Vec<Lane<'a>>,
    current: usize,
    queue: BinaryHeap<Reverse<(i64, Turn)>>,
    pub postings: Postings<'a>,
    /// What each matched probe found, until the message is received.
    pub probed: HashMap<Handle, Channel>,
    /// That of any half in the current record, unless the order of the postings says more.
    pub pairing: Pairing,
    /// What is left of the survey's notes.
    pub notes: &'a [u8],
}

/// What is due at some time. At equal times, a flush starts after the event that set it off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Lane(usize),
    FlushStart { thread: u32, category: CategoryId },
    FlushEnd { thread: u32, category: CategoryId, ticks: i64 },
}

/// A position in one location's events.
#[derive(Clone, Debug)]
pub(super) struct Lane<'a> {
    pub records: Records<'a>,
    pub location: &'a Location,
    /// The thread, on the world.
    pub place: Place,
    /// The open call that is placed on a communicator.
    pub call: Option<(CategoryId, Place)>,
    /// The communicators that were last used, each with its local and its global id.
    pub comms: [Option<(u32, u32, Side)>; 4],
    /// The open regions whose source is known, each with the site of the MPI calls in it.
    callers: Vec<(CategoryId, SiteId)>,
    /// When it was last sampled.
    pub sampled: Option<Time>,
}

/// Where events go. The survey only counts them, and the compiler then drops the work of making them.
pub(super) trait Sink<'a> {
    fn put(&mut self, event: Event<'a>);
    fn count(&self) -> usize;
}

impl<'a> Sink<'a> for Vec<Event<'a>> {
    #[inline(always)]
    fn put(&mut self, event: Event<'a>) {
        self.push(event);
    }

    #[inline(always)]
    fn count(&self) -> usize {
        self.len()
    }
}

impl Sink<'_> for usize {
    #[inline(always)]
    fn put(&mut self, _: Event<'_>) {
        *self += 1;
    }

    #[inline(always)]
    fn count(&self) -> usize {
        *self
    }
}

/// Where the events of one record go, and their time.
pub(super) struct Out<'o, S: ?Sized> {
    sink: &'o mut S,
    pub time: Time,
}

/// That of the rarer records, whose code is compiled once for both passes.
pub(super) type AnyOut<'o, 'a> = Out<'o, dyn Sink<'a> + 'o>;

impl<'a, S: Sink<'a> + ?Sized> Out<'_, S> {
    #[inline(always)]
    pub fn push(&mut self, place: Place, kind: EventKind<'a>) {
        self.sink.put(Event { time: self.time, place, kind });
    }

    /// How many events the survey has met on this rank.
    pub fn count(&self) -> usize {
        self.sink.count()
    }
}

impl<'a> Lane<'a> {
    /// The mark with which a region starts.
    #[inline(always)]
    pub fn start(&mut self, region: &Region, cargo: &'a [u8]) -> Mark<'a> {
        let mut site = region.site;
        if region.call != Call::None {
            site = site.or(self.callers.last().map(|caller| caller.1));
        } else if let Some(site) = region.inner_site.filter(|_| self.callers.len() < DEPTH) {
            self.callers.push((region.category, site));
        }
        Mark { site, ..Mark::new(region.category, cargo) }
    }

    /// Ends a region on the communicator on which it started.
    #[inline(always)]
    pub fn end(
        &mut self,
        region: &Region,
        cargo: &'a [u8],
        out: &mut Out<'_, impl Sink<'a> + ?Sized>,
    ) {
        if region.inner_site.is_some()
            && let Some(open) = self.callers.iter().rposition(|open| open.0 == region.category)
        {
            self.callers.truncate(open);
        }
        let place = match self.call {
            Some((category, place)) if category == region.category => {
                self.call = None;
                place
            }
            _ => self.place,
        };
        out.push(place, EventKind::Leave(Mark::new(region.category, cargo)));
    }
}

impl<'a> Translator<'a> {
    /// There must be at least one location. `bytes` gives the bytes of a source.
    pub fn new(
        rank: u32,
        locations: &'a [Location],
        timer: Timer,
        bytes: impl Fn(usize) -> &'a [u8],
    ) -> Self {
        let lane = |location: &'a Location| Lane {
            records: Reader::with_chunk_size(bytes(location.source), location.chunk_size).records(),
            location,
            place: Place::world(rank, location.thread),
            call: None,
            comms: [None; 4],
            callers: Vec::new(),
            sampled: None,
        };
        let mut translator = Self {
            rank,
            timer,
            lane: lane(&locations[0]),
            horizon: timer.range,
            lanes: Vec::new(),
            current: 0,
            queue: BinaryHeap::new(),
            postings: Postings::default(),
            probed: HashMap::default(),
            pairing: Pairing::InOrder,
            notes: &[],
        };
        if locations.len() > 1 {
            translator.lanes.extend(locations.iter().map(lane));
            (1..locations.len()).for_each(|lane| translator.schedule(i64::MIN, Turn::Lane(lane)));
        }
        translator
    }

    /// Hands it what the survey has left for this rank.
    pub fn after_survey(self, notes: &'a [u8], hindsight: &'a [Hindsight]) -> Self {
        Self { notes, postings: Postings::new(hindsight), ..self }
    }

    /// Gives `sink` events until it has at least `wanted`, or there are no more.
    #[inline(always)]
    pub fn fill(&mut self, pass: &mut Pass<'_, '_>, sink: &mut impl Sink<'a>, wanted: usize) {
        loop {
            self.take_usual(pass, sink, wanted);
            if sink.count() >= wanted || !self.step(pass, sink) {
                return;
            }
        }
    }

    /// Translates the current location's records for as long as they are of the usual kinds.
    #[inline(always)]
    fn take_usual(&mut self, pass: &mut Pass<'_, '_>, sink: &mut impl Sink<'a>, wanted: usize) {
        let (location, timer, horizon) = (self.lane.location, self.timer, self.horizon);
        let mut position = self.lane.records.usual();
        while sink.count() < wanted {
            let mut next = position;
            let Some(body) = next.take_event() else { break };
            let ticks = clock::correct(next.time, &location.clock, timer);
            if ticks > horizon || ticks < -timer.range || next.time > location.latest {
                break;
            }
            let out = &mut Out { sink, time: timer.time(ticks) };
            match body {
                Body::Enter { region: id } => {
                    match pass.catalog().region(location.global(Kind::Region, id)) {
                        Some(region) if !region.call.is_placed() => {
                            let mark = self.lane.start(region, &[]);
                            out.push(self.lane.place, EventKind::Enter(mark));
                        }
                        Some(&region) => {
                            let Some(end) = Self::prompt_end(next) else { break };
                            let mark = self.lane.start(&region, &[]);
                            self.enter_collective(pass, mark, end, out);
                        }
                        None => break,
                    }
                }
                Body::Leave { region: id } => {
                    match pass.catalog().region(location.global(Kind::Region, id)) {
                        Some(region) => self.lane.end(region, &[], out),
                        None => break,
                    }
                }
                Body::MpiCollectiveBegin {} => {}
                Body::MpiCollectiveEnd { .. } if self.lane.call.is_some() => {}
                _ if self.message_record(pass, body, out) => {}
                _ => break,
            }
            position = next;
        }
        self.lane.records.catch_up(position);
    }

    /// Translates one record of any kind, or changes the location. It returns `false` at the end.
    #[inline(never)]
    fn step(&mut self, pass: &mut Pass<'_, '_>, sink: &mut dyn Sink<'a>) -> bool {
        let ticks = match self.lane.records.next_time() {
            Some(Ok(raw)) if raw > self.lane.location.latest => i64::MAX,
            Some(Ok(raw)) => clock::correct(raw, &self.lane.location.clock, self.timer),
            Some(Err(error)) => {
                self.damage(pass, error, sink.count());
                return true;
            }
            None => return self.take_turns(None, sink),
        };
        if ticks > self.horizon || ticks < -self.timer.range {
            self.step_aside(pass, ticks, sink);
        } else {
            match self.lane.records.take_record() {
                Ok(ref record) => {
                    self.translate(
                        pass,
                        record,
                        ticks,
                        &mut Out { sink, time: self.timer.time(ticks) },
                    );
                }
                Err(error) => self.damage(pass, error, sink.count()),
            }
        }
        true
    }

    fn translate(
        &mut self,
        pass: &mut Pass<'_, '_>,
        record: &Record<'_>,
        ticks: i64,
        out: &mut AnyOut<'_, 'a>,
    ) {
        let body = pass.catalog().legend.as_ref().map_or(record.body, |it| it.reveal(record.body));
        let record @ Record { attributes, body, .. } = &Record { body, ..*record };
        let (place, keys) = (self.lane.place, Keys::of(pass, record));
        if keys.get(Key::Added).is_some() {
            return;
        }
        if let Some(ticks) = keys.get(Key::Time) {
            out.time = self.timer.time(ticks.clamp(0, self.timer.range));
        }
        if let Body::CallingContextSample { context, .. } = *body {
            self.sample(pass, context, out);
        }
        self.pairing = keys.pairing();
        let is_message =
            self.message_record(pass, *body, out) || self.note_record(pass, body, &keys, out);
        self.pairing = Pairing::InOrder;
        match *body {
            _ if is_message => {}
            Body::Metric { metric, values } => {
                let id = self.lane.location.global(Kind::Metric, metric);
                for (&(counter, scale), value) in pass.metric(id, values.len()).iter().zip(values) {
                    let value = value.to_f64() * scale;
                    out.push(place, EventKind::Counter(Reading { counter, value }));
                }
            }
            Body::MeasurementOnOff { mode: 1 } => out.push(place, EventKind::Resume),
            Body::MeasurementOnOff { mode: 2 } => out.push(place, EventKind::Pause),
            Body::BufferFlush { end } => self.schedule_flush(pass, ticks, end),
            _ if self.request_record(pass, body, out) || self.call_record(pass, body, out) => {}
            _ if self.mark_record(pass, record, &keys, out) => return,
            _ => {
                pass.leave_out(1, body.name(), place);
                out.push(place, EventKind::Alive);
            }
        }
        if attributes.len() > keys.count() {
            pass.leave_out(attributes.len() - keys.count(), "an attribute", place);
        }
    }

    /// The tracer stops the thread while it writes out its buffer. That becomes a state, so that
    /// the time is not put down to the program.
    fn schedule_flush(&mut self, pass: &mut Pass<'_, '_>, start: i64, end: u64) {
        let Some(category) = self.flush_category(pass) else { return };
        let end = clock::correct(end, &self.lane.location.clock, self.timer);
        let (thread, ticks) = (self.lane.place.thread, end.clamp(start, self.timer.range));
        self.schedule(start, Turn::FlushStart { thread, category });
        self.schedule(start.max(ticks - 1), Turn::FlushEnd { thread, category, ticks });
    }

    fn schedule(&mut self, ticks: i64, turn: Turn) {
        self.queue.push(Reverse((ticks, turn)));
        self.horizon = self.horizon.min(ticks);
    }

    /// Leaves the next record for later, or skips it if no clock could have given its time.
    fn step_aside(&mut self, pass: &mut Pass<'_, '_>, ticks: i64, sink: &mut dyn Sink<'a>) {
        if ticks.unsigned_abs() <= self.timer.range.cast_unsigned() {
            self.take_turns(Some(ticks), sink);
        } else {
            let impossible = || Error::new(ErrorKind::Corrupt, "a record has an impossible time");
            let error = self.lane.records.next().and_then(Result::err).unwrap_or_else(impossible);
            self.damage(pass, error, sink.count());
        }
    }

    /// Goes on with whichever location is next, and returns whether there is one. `ticks` is the
    /// time of the current location's next record, unless it has ended.
    fn take_turns(&mut self, ticks: Option<i64>, sink: &mut dyn Sink<'a>) -> bool {
        self.queue.extend(ticks.map(|ticks| Reverse((ticks, Turn::Lane(self.current)))));
        while let Some(Reverse((due, turn))) = self.queue.pop() {
            let (ticks, thread, kind) = match turn {
                Turn::FlushStart { thread, category } => {
                    (due, thread, EventKind::Enter(Mark::new(category, &[])))
                }
                Turn::FlushEnd { thread, category, ticks } => {
                    (ticks, thread, EventKind::Leave(Mark::new(category, &[])))
                }
                Turn::Lane(next) => {
                    if next != self.current {
                        std::mem::swap(&mut self.lane, &mut self.lanes[self.current]);
                        std::mem::swap(&mut self.lane, &mut self.lanes[next]);
                        self.current = next;
                    }
                    self.horizon = self.queue.peek().map_or(self.timer.range, |next| next.0.0);
                    return true;
                }
            };
            let (time, place) = (self.timer.time(ticks), Place::world(self.rank, thread));
            sink.put(Event { time, place, kind });
        }
        false
    }

    #[cold]
    fn damage(&self, pass: &mut Pass<'_, '_>, error: Error, events: usize) {
        if let Some(survey) = pass.survey() {
            survey.damage(error, self.lane.location, events);
        }
    }
}
