//! A row for each state, event, message and value of a counter.

use std::io::Write;
use std::num::NonZero;

use trace_format::calls::{Channel, Numbering};
use trace_format::mpi::Operation;
use trace_format::timeline::{Endpoint, Instant, Item, Message, Sample, State};
use trace_format::{Direction, Pairing, Place, SiteId, Time, Trace, Warnings};

use super::columns::{BATCH_ROWS, Batch, Builder, Cells, Field, Labels, Texts, columns};
use super::{Rows, Sink, Table, sites};
use crate::analysis::Report;
use crate::error::Result;
use crate::export::arguments::{self, Argument};
use crate::export::waits::Waits;

columns! {
    /// `docs/reference/outputs.md` says what each holds. New ones go at the end.
    ItemColumns {
        kind: Labels,
        name: Labels,
        rank: Cells<i32>,
        thread: Cells<i32>,
        comm: Cells<i32>,
        start_s: Cells<f64>,
        end_s: Cells<f64>,
        duration_s: Cells<f64>,
        depth: Cells<i32>,
        finished: Cells<bool>,
        peer_rank: Cells<i32>,
        peer_thread: Cells<i32>,
        tag: Cells<i32>,
        bytes: Cells<i64>,
        elements: Cells<i64>,
        cargo: Texts,
        value: Cells<f64>,
        function: Labels,
        file: Labels,
        line: Cells<i64>,
        id: Cells<i64>,
        send_call_id: Cells<i64>,
        receive_call_id: Cells<i64>,
        wait_s: Cells<f64>,
        wait_pattern: Labels,
        wait_cause_rank: Cells<i32>,
        message_key: Texts,
        call_path: Labels,
    }
}

#[derive(Clone, Copy)]
enum Kind {
    State,
    Event,
    Counter,
    Message,
    UnmatchedSend,
    UnmatchedReceive,
    Send,
    Receive,
}

/// In the order of [`Kind`].
const KINDS: [&str; 8] = [
    "state",
    "event",
    "counter",
    "message",
    "unmatched_send",
    "unmatched_receive",
    "send",
    "receive",
];

impl ItemColumns {
    /// The numbers of names are those of the categories, then of the counters, then of a message.
    pub fn new(trace: &Trace) -> Self {
        let categories = trace.categories().iter().map(|category| category.name());
        let counters = trace.counters().iter().map(|counter| counter.name());
        let names: Vec<_> = categories.chain(counters).chain(["message"]).map(Some).collect();
        let [function, file, call_path] = sites::labels(trace);
        Self {
            kind: Labels::new(&KINDS.map(Some)),
            name: Labels::new(&names),
            function,
            file,
            call_path,
            wait_pattern: super::waits::patterns(),
            ..Self::default()
        }
    }
}

pub fn stream(table: &Table, report: Option<&Report>, sink: Sink<'_>) -> Result<Warnings> {
    let [states, messages, events] = [Rows::States, Rows::Messages, Rows::Events]
        .map(|rows| table.rows == rows || table.rows == Rows::All);
    // A table without messages is spared the work of pairing them.
    let selection = table.selection.with_pairing(messages && !table.has_halves);
    let (trace, left_out) = (selection.trace(), table.left_out());
    let mut writer = RowWriter {
        trace,
        columns: ItemColumns::new(trace),
        row: 0,
        waits: report.map(|report| Waits::new(&selection, report)),
        numbering: Numbering::default(),
    };
    let warnings = selection.items(|item| {
        match item {
            Item::State(state) if states => writer.state(state)?,
            Item::Message(message) if messages => writer.message(message),
            Item::Unmatched(end) if messages && table.has_halves => writer.half(end)?,
            Item::Unmatched(end) if messages => writer.unmatched(end),
            Item::Instant(instant) if events => writer.instant(instant),
            Item::Sample(sample) if events => writer.sample(sample),
            _ => return Ok(()),
        }
        writer.row += 1;
        if writer.row == BATCH_ROWS || writer.columns.cargo.is_full() {
            sink(writer.columns.take(std::mem::take(&mut writer.row), &left_out))?;
        }
        Ok(())
    })?;
    if writer.row > 0 {
        sink(writer.columns.take(writer.row, &left_out))?;
    }
    Ok(warnings)
}

/// Sets the cells of the current row.
struct RowWriter<'a> {
    trace: &'a Trace,
    columns: ItemColumns,
    row: usize,
    waits: Option<Waits<'a>>,
    numbering: Numbering,
}

impl RowWriter<'_> {
    fn state(&mut self, state: &State<'_>) -> Result<()> {
        let (trace, row) = (self.trace, self.row);
        self.begin(Kind::State, state.category.index(), state.place, [state.start, state.end]);
        self.site(state.site);
        self.columns.depth.set(row, state.depth as i32);
        self.columns.finished.set(row, state.finished);
        self.columns.id.set(row, id(trace, state.place, state.number));
        arguments::of_state(trace, state, |name, value| self.add_cargo(name, &value));
        self.end_cargo();

        let Some(waits) = &mut self.waits else { return Ok(()) };
        let waits = waits.of(state)?.iter().map(|wait| (wait.end - wait.start, wait));
        if state.call.is_none() && trace.category(state.category).is_mpi() {
            self.columns.wait_s.set(row, waits.clone().fold(0.0, |sum, wait| sum + wait.0));
        }
        if let Some((_, longest)) = waits.max_by(|one, other| one.0.total_cmp(&other.0)) {
            self.columns.wait_pattern.set(row, longest.pattern as usize);
            self.columns.wait_cause_rank.set(row, longest.cause as i32);
        }
        Ok(())
    }

    fn instant(&mut self, instant: &Instant<'_>) {
        self.begin(Kind::Event, instant.category.index(), instant.place, [instant.time; 2]);
        self.site(instant.site);
        let category = self.trace.category(instant.category);
        arguments::of_cargo(category, instant.cargo, |name, value| self.add_cargo(name, &value));
        self.end_cargo();
    }

    fn sample(&mut self, sample: &Sample) {
        let name = self.trace.categories().len() + sample.counter.index();
        self.begin(Kind::Counter, name, sample.place, [sample.time; 2]);
        self.columns.value.set(self.row, sample.value);
        let unit = self.trace.counter(sample.counter).unit();
        if !unit.is_empty() {
            self.add_cargo("unit", &Argument::Text(unit.to_owned()));
        }
        self.end_cargo();
    }

    fn message(&mut self, Message { send, receive, .. }: &Message) {
        self.endpoint(Kind::Message, send, [send.time, receive.time], send.half.peer);
        self.columns.peer_thread.set(self.row, receive.place.thread as i32);
        self.call_id(receive);
    }

    fn unmatched(&mut self, end: &Endpoint) {
        let kind = match end.half.direction {
            Direction::Send => Kind::UnmatchedSend,
            Direction::Receive => Kind::UnmatchedReceive,
        };
        self.endpoint(kind, end, [end.time; 2], arguments::peer_of(self.trace, end));
    }

    fn half(&mut self, end: &Endpoint) -> Result<()> {
        // A persistent send may have left at any time since its call began.
        let starting = end.call.filter(|call| {
            self.trace.category(call.category).operation() == Some(Operation::Start)
        });
        let (kind, start) = match end.half.direction {
            Direction::Send => (Kind::Send, starting.map_or(end.time, |call| call.start)),
            Direction::Receive => (Kind::Receive, end.time),
        };
        self.endpoint(kind, end, [start, end.time], arguments::peer_of(self.trace, end));
        // The key that the two halves share, which each rank can work out by itself.
        if let Some((Channel { from, to, comm, tag, .. }, number)) =
            self.numbering.next(end.place, &end.half)
        {
            let sign = if let Pairing::Known(_) = end.half.pairing { '=' } else { '#' };
            let key = self.columns.message_key.cell(self.row);
            write!(key, "{from}>{to}:{}:{tag}{sign}{number}", comm.index())?;
        }
        Ok(())
    }

    #[inline]
    fn endpoint(&mut self, kind: Kind, end: &Endpoint, times: [Time; 2], peer: Option<u32>) {
        let name = self.trace.categories().len() + self.trace.counters().len();
        self.begin(kind, name, end.place, times);
        self.site(end.call.and_then(|call| call.site));
        self.call_id(end);
        let (columns, row) = (&mut self.columns, self.row);
        columns.peer_rank.set(row, peer.map(u32::cast_signed));
        columns.tag.set(row, end.half.tag);
        columns.bytes.set(row, end.half.size.bytes());
        columns.elements.set(row, end.half.size.elements());
    }

    #[inline]
    fn call_id(&mut self, end: &Endpoint) {
        let column = match end.half.direction {
            Direction::Send => &mut self.columns.send_call_id,
            Direction::Receive => &mut self.columns.receive_call_id,
        };
        column.set(self.row, end.call.map(|call| id(self.trace, end.place, call.number)));
    }

    #[inline]
    fn begin(&mut self, kind: Kind, name: usize, place: Place, [start, end]: [Time; 2]) {
        let (columns, row) = (&mut self.columns, self.row);
        columns.kind.set(row, kind as usize);
        columns.name.set(row, name);
        columns.rank.set(row, place.rank as i32);
        columns.thread.set(row, place.thread as i32);
        columns.comm.set(row, place.comm.index() as i32);
        columns.start_s.set(row, start.seconds());
        columns.end_s.set(row, end.seconds());
        columns.duration_s.set(row, end - start);
    }

    #[inline]
    fn site(&mut self, site: Option<SiteId>) {
        let Some(site) = site else { return };
        self.columns.function.set(self.row, site.index());
        self.columns.file.set(self.row, site.index());
        self.columns.call_path.set(self.row, site.index());
        self.columns.line.set(self.row, sites::line(self.trace, site));
    }

    /// Adds a member to the JSON object in `cargo`.
    fn add_cargo(&mut self, name: &str, value: &Argument) {
        let separator = if self.columns.cargo.has(self.row) { b',' } else { b'{' };
        let json = self.columns.cargo.cell(self.row);
        json.push(separator);
        arguments::push_json_member(json, name, value);
    }

    #[inline]
    fn end_cargo(&mut self) {
        if self.columns.cargo.has(self.row) {
            self.columns.cargo.cell(self.row).push(b'}');
        }
    }
}

/// A number that no other state of the run has, and which needs no other rank's records.
#[inline]
fn id(trace: &Trace, place: Place, number: NonZero<u64>) -> i64 {
    ((number.get() - 1) * u64::from(trace.world_size()) + u64::from(place.rank)) as i64
}
