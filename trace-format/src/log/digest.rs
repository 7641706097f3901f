//! Following a log's records as they are packed, to know what a checkpoint says of them.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::bytes::text;
use crate::cargo::CargoFormat;
use crate::clog2::counts::{Counts, Line};
use crate::clog2::note::{Batch, Note, Pattern, Skip, Step};
use crate::clog2::packed::checkpoint::Key;
use crate::clog2::packed::{Made, is_declaration, line_of, records_of};
use crate::clog2::padding::Padding;
use crate::clog2::raw::RawRecord;
use crate::clog2::record::code;
use crate::clog2::{Body, CommKind, StateDef};
use crate::mpi::{Function, Operation};
use crate::{ByteOrder, Direction, Measure, Polling, Sums, Time, limits};

/// The line of `MPI_COMM_SELF`.
const ALONE: Line = (1, 0);

#[derive(Debug, Default)]
pub(super) struct Digest {
    /// The time of the latest record.
    pub time: Time,
    world: Line,
    /// By the numbers of both their events.
    kinds: HashMap<i32, Kind>,
    /// The formats of the calls on files, by their start events.
    formats: HashMap<i32, CargoFormat>,
    /// All but those of the first block, which is never lost. Each has its block's number as its time.
    declarations: Vec<u8>,
    /// The ids of the communicators that have been freed since the last checkpoint.
    freed: HashSet<i32>,
    counts: Counts,
    sums: HashMap<Key, Sums>,
    threads: BTreeMap<u32, Thread>,
    /// By their numbers.
    requests: Vec<Option<Request>>,
    /// How many receives have been posted.
    posted: u64,
    /// The size of the next message or collective call, if its own field is too small.
    large_size: Option<i64>,
    paused_since: Option<Time>,
    /// The seconds of the pauses that have ended.
    paused: f64,
}

/// A kind of state.
#[derive(Clone, Copy, Debug)]
struct Kind {
    start: i32,
    end: i32,
    function: Option<Function>,
}

#[derive(Clone, Debug, Default)]
struct Thread {
    open: Vec<Open>,
    /// The position of the first MPI call among them.
    call: Option<usize>,
    /// When the latest of them became the latest.
    top_since: Time,
    /// The seconds of all its MPI calls that have ended.
    in_calls: f64,
    /// The notes of what its call waits for.
    awaited: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
struct Open {
    kind: Kind,
    line: Line,
    site: u32,
    start: Time,
    own_time: f64,
    /// What [`Thread::in_calls`] was at its start.
    in_calls_before: f64,
    polling: Option<Polling>,
}

/// A request that is under way.
#[derive(Clone, Copy, Debug)]
struct Request {
    line: Line,
    thread: u32,
    /// For a receive, its turn among those that were posted, and what it asks for.
    receive: Option<(u64, Pattern)>,
}

impl Digest {
    /// Takes the next record, which is in the block of this number.
    #[inline]
    pub fn push(&mut self, record: RawRecord<'_>, block: u64) {
        self.time = record.time();
        match record.code {
            code::EVENT | code::CARGO => self.mark(record),
            code::MESSAGE => self.message(record),
            _ if is_declaration(record) => self.declare(record, block),
            _ => match (record.decode().body, Note::of(record)) {
                (_, Some(note)) => self.note(note, record),
                (Body::Collective(call), _) if call.bytes > 0 => {
                    let bytes = self.size(call.bytes);
                    self.add_sent(record.thread(), bytes);
                }
                _ => {}
            },
        }
    }

    #[inline]
    fn mark(&mut self, record: RawRecord<'_>) {
        let (line, number, padding) = (line_of(record), record.thread(), record.padding());
        padding.request().into_iter().for_each(|request| self.set_request(request, None));
        let Some(&kind) = self.kinds.get(&record.event()) else { return };
        let thread = self.threads.entry(number).or_default();
        if record.event() == kind.start {
            thread.enter(kind, line, padding.0, self.time);
            if kind.function.is_some_and(Function::is_blocking_collective) {
                self.counts.add(line, Skip::Calls(kind.start, 1));
            }
        } else if let Some(depth) = thread.open.iter().rposition(|it| it.kind.end == kind.end) {
            let (sums, site) = (&mut self.sums, thread.open[depth].site);
            thread.leave(depth, self.time, |(event, site, measure), more| {
                sums.entry((number, event, site, measure)).or_default().add(more)
            });
            let format = self.formats.get(&kind.start).filter(|_| record.code == code::CARGO);
            let mut values = format.into_iter().flat_map(|it| it.decode(record.cargo()));
            if let Some(bytes) =
                values.find(|it| it.0.name() == "bytes").and_then(|it| it.1.as_i64())
            {
                let key = (number, kind.start, site, Measure::Io);
                sums.entry(key).or_default().add(Sums::of(1, bytes as f64));
            }
        }
    }

    #[inline]
    fn message(&mut self, record: RawRecord<'_>) {
        let (line, thread) = (line_of(record), record.thread());
        let (message, padding) = (record.message(), record.padding());
        let (Some(direction), bytes) = (message.direction(), self.size(message.bytes)) else {
            return;
        };
        let is_send = direction == Direction::Send;
        if let Some(request) = padding.request() {
            self.set_request(request, is_send.then_some(Request { line, thread, receive: None }));
        }
        if is_send && padding.value() > 0 {
            return;
        }
        let channel = Pattern { peer: message.peer, tag: message.tag };
        self.counts
            .add(line, Skip::Halves { direction, channel, count: 1, overtakes: padding.value() });
        if is_send {
            self.add_sent(thread, bytes);
        }
    }

    fn note(&mut self, note: Note<'_>, record: RawRecord<'_>) {
        let (line, thread) = (line_of(record), record.thread());
        let started = Request { line, thread, receive: None };
        match note {
            Note::Expect(_) | Note::Requests(Step::Await, _) => {
                self.threads.entry(thread).or_default().awaited.extend(record.bytes())
            }
            Note::Requests(step, batch) => {
                let request = matches!(step, Step::Send | Step::Receive).then_some(started);
                batch.requests().iter().for_each(|&number| self.set_request(number, request));
            }
            Note::Post(number, pattern) => {
                self.posted += 1;
                self.set_request(
                    number,
                    Some(Request { receive: Some((self.posted, pattern)), ..started }),
                );
            }
            Note::StartCollective(number, event) => {
                self.set_request(number, Some(started));
                self.counts.add(line, Skip::Calls(event, 1));
            }
            Note::Polling(polling) => {
                let open = self.threads.get_mut(&thread).and_then(|it| it.open.last_mut());
                open.into_iter().for_each(|open| open.polling = Some(polling));
            }
            Note::Summary(measure, event, site, sums) => {
                self.sums.entry((thread, event, site, measure)).or_default().add(Sums::decode(sums))
            }
            Note::Skip(skip) => self.counts.add(line, skip),
            Note::Size(bytes) => self.large_size = Some(bytes),
            Note::Pause => self.paused_since = Some(self.time),
            Note::Resume => {
                self.paused += self.paused_since.take().map_or(0.0, |it| self.time - it)
            }
            _ => {}
        }
    }

    #[cold]
    fn declare(&mut self, record: RawRecord<'_>, block: u64) {
        match record.decode().body {
            Body::StateDef(StateDef { start, end, name, format, .. }) => {
                let kind = Kind { start, end, function: Function::named(&text(name)) };
                self.kinds.extend([(start, kind), (end, kind)]);
                if let Some(Operation::File | Operation::CollectiveFile) =
                    kind.function.map(Function::operation)
                {
                    self.formats.insert(start, CargoFormat::new(&text(format)));
                }
            }
            Body::Comm(comm) if comm.kind == CommKind::WORLD => self.world = line_of(record),
            Body::Comm(comm) if comm.kind == CommKind::FREE => {
                self.freed.insert(record.line().0);
                return;
            }
            _ if matches!(Note::of(record), Some(Note::Amend(..))) => return,
            _ => {}
        }
        if block > 0 {
            let mut made = Made::new(ByteOrder::NATIVE, Time::from_seconds(block as f64));
            made.copy(record.bytes());
            self.declarations.append(&mut made.bytes);
        }
    }

    #[inline]
    fn size(&mut self, field: i32) -> i64 {
        self.large_size.take_if(|_| field == i32::MAX).unwrap_or(field.into())
    }

    #[inline]
    fn add_sent(&mut self, number: u32, bytes: i64) {
        if let Some(call) = self.threads.get(&number).and_then(|it| it.open.get(it.call?)) {
            let key = (number, call.kind.start, call.site, Measure::Sent);
            self.sums.entry(key).or_default().add(Sums::of(1, bytes as f64));
        }
    }

    #[inline]
    fn set_request(&mut self, number: u32, request: Option<Request>) {
        if self.requests.len() <= number as usize {
            self.requests.resize(number as usize + 1, None);
        }
        self.requests[number as usize] = request;
    }

    /// The records of a [checkpoint](crate::clog2::packed::checkpoint) after the latest record.
    pub fn checkpoint(&mut self) -> Vec<u8> {
        self.forget_freed();
        let (world, mut made) = (self.world, Made::new(ByteOrder::NATIVE, self.time));
        made.bytes.clone_from(&self.declarations);
        for (line, skip) in self.counts.since(&Counts::default()) {
            made.note(line, 0, Note::Skip(skip));
        }
        // A state that is open has had its time so far, and is counted when it ends.
        let (mut sums, mut open) = (BTreeMap::from_iter(self.sums.clone()), Vec::new());
        for (&number, thread) in &self.threads {
            let mut thread = thread.clone();
            for depth in (0..thread.open.len()).rev() {
                thread.leave(
                    depth,
                    self.time,
                    |(event, site, measure), Sums { count, total, .. }| {
                        let key = (number, event, site, measure);
                        sums.entry(key).or_default().total += total;
                        open.extend((count > 0).then_some(key));
                    },
                );
            }
        }
        let mut summarise = |(thread, event, site, measure), sums: Sums| {
            made.note(world, thread, Note::Summary(measure, event, site, &sums.encode()))
        };
        sums.into_iter().for_each(|(key, sums)| summarise(key, sums));
        let until = self.paused_since.unwrap_or(self.time);
        made.note(world, 0, Note::Dropped((until.seconds() - self.paused).max(0.0)));

        self.close(&mut made);
        for (thread, event, site, measure) in open {
            let sums = Sums { count: -1, ..Sums::default() }.encode();
            made.note(world, thread, Note::Summary(measure, event, site, &sums));
        }
        made.note(world, 0, Note::Pause);
        self.reopen(&mut made);
        made.bytes
    }

    fn close(&self, made: &mut Made) {
        for (&number, thread) in &self.threads {
            for &Open { kind, line, .. } in thread.open.iter().rev() {
                made.push(line, number, Body::Event(kind.end), Padding::default());
                if kind.function.is_some_and(Function::is_blocking_collective) {
                    made.note(line, number, Note::Skip(Skip::EndOfCall(kind.start)));
                }
            }
        }
        for (number, Request { line, thread, .. }) in self.under_way() {
            made.note(line, thread, Note::Requests(Step::Drop, Batch::of(number)));
        }
    }

    /// A collective call has been counted, so it starts again on the rank alone.
    fn reopen(&self, made: &mut Made) {
        if self.paused_since.is_none() {
            made.note(self.world, 0, Note::Resume);
        }
        let receives = self.under_way().filter_map(|(number, it)| Some((it.receive?, number, it)));
        let mut receives = Vec::from_iter(receives);
        receives.sort_unstable_by_key(|&((turn, _), ..)| turn);
        for ((_, pattern), number, Request { line, thread, .. }) in receives {
            made.note(line, thread, Note::Post(number, pattern));
        }
        for (&number, thread) in &self.threads {
            for &Open { kind, line, site, .. } in &thread.open {
                let is_collective = kind.function.is_some_and(Function::is_blocking_collective);
                let line = if is_collective { ALONE } else { line };
                made.push(line, number, Body::Event(kind.start), Padding(site));
            }
            records_of(&thread.awaited, ByteOrder::NATIVE).for_each(|it| made.copy(it.bytes()));
        }
    }

    fn under_way(&self) -> impl Iterator<Item = (u32, Request)> {
        (0..).zip(&self.requests).filter_map(|(number, &request)| Some((number, request?)))
    }

    /// A program may make and free a communicator in every step, so nothing is kept of those.
    fn forget_freed(&mut self) {
        let mut freed = std::mem::take(&mut self.freed);
        let busy = self.under_way().map(|it| it.1.line.0);
        let open = self.threads.values().flat_map(|it| &it.open).map(|it| it.line.0);
        self.freed = busy.chain(open).filter(|id| freed.remove(id)).collect();
        let mut kept = Vec::new();
        for record in records_of(&self.declarations, ByteOrder::NATIVE) {
            if let Body::Comm(comm) = record.decode().body
                && freed.contains(&comm.id)
            {
                // The two sides of an intercommunicator have the next ids.
                freed.extend(
                    [1, 2]
                        .map(|it| comm.id + it)
                        .into_iter()
                        .filter(|_| comm.kind == CommKind::INTER),
                );
                continue;
            }
            // The record may stand on a communicator that is gone.
            let start = kept.len();
            kept.extend(record.bytes());
            kept[start + 8..][..8]
                .copy_from_slice(bytemuck::cast_slice(&<[i32; 2]>::from(self.world)));
        }
        self.declarations = kept;
        self.counts.retain(|id| !freed.contains(&id));
    }
}

impl Thread {
    #[inline]
    fn enter(&mut self, kind: Kind, line: Line, site: u32, start: Time) {
        if self.open.len() >= limits::NESTING as usize {
            return;
        }
        self.charge_top(start);
        self.call = self.call.or(kind.function.map(|_| self.open.len()));
        let (own_time, in_calls_before, polling) = (0.0, self.in_calls, None);
        self.open.push(Open { kind, line, site, start, own_time, in_calls_before, polling });
    }

    /// Ends an open state, and shows `add` its measures, each with a start event and a call site.
    #[inline]
    fn leave(&mut self, depth: usize, end: Time, mut add: impl FnMut((i32, u32, Measure), Sums)) {
        self.charge_top(end);
        let Open { kind, site, start, own_time, in_calls_before, polling, .. } =
            self.open.remove(depth);
        let (is_outermost, seconds) = (self.call == Some(depth), end - start);
        if self.call.is_some_and(|call| call >= depth) {
            self.call = self.open.iter().position(|open| open.kind.function.is_some());
        }
        if is_outermost {
            self.awaited.clear();
        }
        let operation = kind.function.map(Function::operation);
        if is_outermost && !matches!(operation, Some(Operation::Init | Operation::Finalize)) {
            let Polling { calls, elsewhere } =
                polling.unwrap_or(Polling { calls: 1, elsewhere: 0.0 });
            let seconds = (seconds - elsewhere).max(0.0);
            self.in_calls += seconds;
            return add((kind.start, site, Measure::Call), Sums::of(calls.max(1) as i64, seconds));
        }
        let time = |total| Sums { total, ..Sums::default() };
        add((kind.start, 0, Measure::State), Sums::of(1, seconds));
        add((kind.start, 0, Measure::OwnTime), time(own_time));
        if operation.is_none() && self.open.iter().all(|open| open.kind.start != kind.start) {
            let in_calls = self.in_calls - in_calls_before;
            add((kind.start, 0, Measure::CallsInside), time(in_calls));
            add((kind.start, 0, Measure::WorkInside), time(seconds - in_calls));
        }
    }

    #[inline]
    fn charge_top(&mut self, time: Time) {
        let since = std::mem::replace(&mut self.top_since, time);
        self.open.last_mut().into_iter().for_each(|top| top.own_time += time - since);
    }
}
