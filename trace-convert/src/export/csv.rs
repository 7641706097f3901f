//! A table with one row for each state, event, message and value of a counter.

use std::borrow::Cow;

use crate::error::Result;
use serde::Serialize;
use trace_format::timeline::{Endpoint, Item, Message};
use trace_format::{Direction, Frame, Place, Site, SiteId, Time, Warnings};

use super::arguments::{self, Argument};
use super::options::Options;
use crate::export::output::Output;
use crate::selection::Selection;
use crate::text::printable;

const COLUMNS: [&str; 20] = [
    "kind",
    "name",
    "rank",
    "thread",
    "comm",
    "start_s",
    "end_s",
    "duration_s",
    "depth",
    "finished",
    "peer_rank",
    "peer_thread",
    "tag",
    "bytes",
    "elements",
    "cargo",
    "value",
    "function",
    "file",
    "line",
];

/// The fields are the [`COLUMNS`].
#[derive(Default, Serialize)]
struct Row<'a> {
    kind: &'a str,
    name: &'a str,
    rank: u32,
    thread: u32,
    comm: usize,
    start_s: f64,
    end_s: f64,
    duration_s: f64,
    depth: Option<u32>,
    finished: Option<bool>,
    peer_rank: Option<u32>,
    peer_thread: Option<u32>,
    tag: Option<i32>,
    bytes: Option<i64>,
    elements: Option<i64>,
    cargo: Cow<'a, str>,
    value: Option<f64>,
    function: &'a str,
    file: &'a str,
    line: Option<u32>,
}

/// The function, the file and the line from which a call was made.
type SiteCells = (String, String, Option<u32>);

pub fn write(selection: &Selection, options: &Options, out: &mut Output<'_>) -> Result<Warnings> {
    let trace = selection.trace();
    let mut warnings = Warnings::default();
    let mut cell = |text: &str| {
        let text = inert(text, &mut warnings);
        if options.is_for_terminal { printable(&text).into_owned() } else { text }
    };
    let names: Vec<_> = trace.categories().iter().map(|category| cell(category.name())).collect();
    let counters: Vec<_> = trace.counters().iter().map(|counter| cell(counter.name())).collect();
    let site_cells = |site: &Site| {
        let Some(Frame { function, file, line, .. }) = site.frames.first() else {
            return SiteCells::default();
        };
        let [function, file] = [function, file].map(|text| cell(text.as_deref().unwrap_or("")));
        (function, file, *line)
    };
    let sites: Vec<_> = trace.sites().iter().map(site_cells).collect();
    let mut table = csv::WriterBuilder::new().has_headers(false).from_writer(out);
    table.write_record(COLUMNS).map_err(io_error)?;
    warnings.merge(selection.items(|item| {
        let mut cargo = JsonObject::default();
        let row = match item {
            Item::State(state) => {
                arguments::of_state(trace, state, |name, value| cargo.add(name, &value));
                let row = Row::new(
                    "state",
                    &names[state.category.index()],
                    state.place,
                    [state.start, state.end],
                );
                Row { depth: Some(state.depth), finished: Some(state.finished), ..row }
            }
            Item::Instant(instant) => {
                arguments::of_cargo(
                    trace.category(instant.category),
                    instant.cargo,
                    |name, value| cargo.add(name, &value),
                );
                Row::new(
                    "event",
                    &names[instant.category.index()],
                    instant.place,
                    [instant.time; 2],
                )
            }
            Item::Message(message) => Row {
                peer_thread: Some(message.receive.place.thread),
                ..Row::message("message", &message.send, message.receive.time)
            },
            Item::Unmatched(end) => {
                let kind = match end.half.direction {
                    Direction::Send => "unmatched_send",
                    Direction::Receive => "unmatched_receive",
                };
                Row {
                    peer_rank: arguments::peer_of(trace, end),
                    ..Row::message(kind, end, end.time)
                }
            }
            Item::Sample(sample) => {
                let unit = trace.counter(sample.counter).unit();
                if !unit.is_empty() {
                    cargo.add("unit", &Argument::Text(unit.to_owned()));
                }
                let name = &counters[sample.counter.index()];
                let row = Row::new("counter", name, sample.place, [sample.time; 2]);
                Row { value: Some(sample.value), ..row }
            }
            _ => return Ok(()),
        };
        let row = match site_of(item).map(|site| &sites[site.index()]) {
            Some((function, file, line)) => Row { function, file, line: *line, ..row },
            None => row,
        };
        Ok(table.serialize(Row { cargo: cargo.finish(), ..row }).map_err(io_error)?)
    })?);
    table.flush()?;
    Ok(warnings)
}

impl<'a> Row<'a> {
    fn new(kind: &'a str, name: &'a str, place: Place, [start, end]: [Time; 2]) -> Self {
        let Place { rank, thread, comm, .. } = place;
        let (start_s, end_s, duration_s) = (start.seconds(), end.seconds(), end - start);
        Self {
            kind,
            name,
            rank,
            thread,
            comm: comm.index(),
            start_s,
            end_s,
            duration_s,
            ..Self::default()
        }
    }

    fn message(kind: &'a str, from: &Endpoint, end: Time) -> Self {
        let half = from.half;
        let row = Self::new(kind, "message", from.place, [from.time, end]);
        Self {
            peer_rank: half.peer,
            tag: Some(half.tag),
            bytes: half.size.bytes(),
            elements: half.size.elements(),
            ..row
        }
    }
}

/// That of a message is the site of the call that sent it.
fn site_of(item: &Item<'_>) -> Option<SiteId> {
    match item {
        Item::State(state) => state.site,
        Item::Instant(instant) => instant.site,
        Item::Message(Message { send: end, .. }) | Item::Unmatched(end) => end.call?.site,
        _ => None,
    }
}

/// A name that no spreadsheet takes for a formula.
fn inert(name: &str, warnings: &mut Warnings) -> String {
    if !name.trim_start().starts_with(['=', '+', '-', '@']) {
        return name.to_owned();
    }
    warnings.warn(
        "escaped_formulas",
        "names that a spreadsheet would run as formulas, written after a '",
        || format!("{name:?}"),
    );
    format!("'{name}")
}

/// Keeps the kind of a failed write, by which a closed pipe is known.
fn io_error(error: csv::Error) -> std::io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => std::io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}

/// A cargo as a JSON object, or as nothing if it is empty.
#[derive(Default)]
struct JsonObject(Vec<u8>);

impl JsonObject {
    fn add(&mut self, name: &str, value: &Argument) {
        self.0.push(if self.0.is_empty() { b'{' } else { b',' });
        arguments::push_json_member(&mut self.0, name, value);
    }

    fn finish(self) -> Cow<'static, str> {
        if self.0.is_empty() {
            "".into()
        } else {
            format!("{}}}", String::from_utf8_lossy(&self.0)).into()
        }
    }
}
