//! A table with one row for each state, event and message.

use std::borrow::Cow;

use crate::error::Result;
use serde::Serialize;
use trace_format::timeline::{Endpoint, Item};
use trace_format::{Category, Direction, Place, Time, Warnings};

use super::arguments::{self, Argument};
use super::losses;
use super::options::Options;
use crate::export::output::Output;
use crate::selection::Selection;
use crate::text::printable;

const COLUMNS: [&str; 16] = [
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
}

pub fn write(selection: &Selection, options: &Options, out: &mut Output<'_>) -> Result<Warnings> {
    let trace = selection.trace();
    let mut warnings = losses::of_hosts(selection);
    let shown =
        |name: String| if options.is_for_terminal { printable(&name).into_owned() } else { name };
    let names = trace.categories().iter().map(|category| inert_name(category, &mut warnings));
    let names: Vec<_> = names.map(shown).collect();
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
            _ => return Ok(()),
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

/// A name that no spreadsheet takes for a formula.
fn inert_name(category: &Category, warnings: &mut Warnings) -> String {
    let name = category.name();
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
