//! The named values that go with a state, an instant or a message, and their JSON form.

use std::io::Write;

use trace_format::cargo::Value;
use trace_format::timeline::{Endpoint, State};
use trace_format::{Category, CommId, Frame, Half, Site, Trace};

use crate::text::{PrintableJson, hex};

/// The names of the values that a state or an instant may have besides those of its cargo.
pub const NAMES: [&str; 9] = [
    "root",
    "bytes",
    "cargo",
    "unfinished",
    "calls",
    "elsewhere_s",
    "site",
    "function",
    "call_path",
];

/// A value, in the types that both JSON and protobuf have.
pub enum Argument {
    Integer(i64),
    /// Always finite, since JSON has no other kind.
    Real(f64),
    Text(String),
    /// The text of any other JSON value, with no space between its parts.
    Json(String),
    True,
}

impl From<Value<'_>> for Argument {
    fn from(value: Value<'_>) -> Self {
        match value {
            Value::F64(real) if real.is_finite() => Self::Real(real),
            // Going by the digits gives 0.1, where widening would give 0.10000000149011612.
            Value::F32(real) if real.is_finite() => {
                Self::Real(real.to_string().parse().unwrap_or(real.into()))
            }
            Value::Text(text) => Self::Text(String::from_utf8_lossy(text).into_owned()),
            Value::Json(b"true") => Self::True,
            Value::Json(json) => Self::Json(compact(json)),
            _ => value.as_i64().map_or_else(|| Self::Text(value.to_string()), Self::Integer),
        }
    }
}

/// Leaves out the white space around the parts of a JSON value.
fn compact(json: &[u8]) -> String {
    let (mut in_string, mut is_escaped, mut kept) = (false, false, json.to_vec());
    kept.retain(|&byte| {
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        in_string || !byte.is_ascii_whitespace()
    });
    String::from_utf8(kept).unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into_owned())
}

/// Visits the values of a cargo. One that its format does not explain in full is also shown in hexadecimal.
#[inline]
pub fn of_cargo(category: &Category, cargo: &[u8], mut visit: impl FnMut(&str, Argument)) {
    let Some(last) = cargo.iter().rposition(|&byte| byte != 0).or(cargo.len().checked_sub(1))
    else {
        return;
    };
    let (format, mut values, mut has_name) = (category.format(), 0, false);
    if format.is_json() {
        return format.visit(cargo, |name, value| visit(name, value.into()));
    }
    for (field, value) in format.decode(cargo) {
        visit(field.name(), value.into());
        values += 1;
        has_name |= field.name() == "cargo";
    }
    let is_explained = values > 0 && values == format.as_str().matches('%').count();
    if !is_explained && !has_name && cargo[last] != 0 {
        visit("cargo", Argument::Text(hex(&cargo[..=last])));
    }
}

/// Visits a state's cargo, the root and size of a collective call unless the cargo has those, and
/// the count of a run of failed tests or probes.
#[inline]
pub fn of_state(trace: &Trace, state: &State<'_>, mut visit: impl FnMut(&str, Argument)) {
    let category = trace.category(state.category);
    of_cargo(category, state.cargo, &mut visit);
    if let Some(call) = state.collective {
        let is_new = |wanted| {
            let mut is_new = true;
            category.format().visit(state.cargo, |name, _| is_new &= name != wanted);
            is_new
        };
        if call.root >= 0 && is_new("root") {
            visit("root", Argument::Integer(call.root.into()));
        }
        if is_new("bytes") {
            visit("bytes", Argument::Integer(call.bytes));
        }
    }
    if let Some(polling) = state.polling {
        visit("calls", Argument::Integer(polling.calls as i64));
        if polling.elsewhere.is_normal() {
            visit("elsewhere_s", Argument::Real(polling.elsewhere));
        }
    }
}

/// Visits the place from which a call was made, such as `solver.c:40`, and its function.
pub fn of_site(site: &Site, mut visit: impl FnMut(&str, Argument)) {
    let Some(frame) = site.frames.first() else { return };
    visit("site", Argument::Text(frame.to_string()));
    if let Some(function) = &frame.function {
        visit("function", Argument::Text(function.clone()));
    }
    if site.frames.len() > 1 {
        visit("call_path", Argument::Text(call_path(site)));
    }
}

/// All frames of a site from the outermost, as in `main (app.c:9) → step (app.c:4)`.
pub fn call_path(site: &Site) -> String {
    let step = |frame: &Frame| match (&frame.function, &frame.file, frame.line) {
        (Some(function), Some(_), Some(_)) => format!("{function} ({frame})"),
        _ => frame.to_string(),
    };
    Vec::from_iter(site.frames.iter().rev().map(step)).join(" → ")
}

/// Whether a state may have anything to show besides its name, its times and its site.
#[inline]
pub fn has_any(state: &State<'_>) -> bool {
    !state.cargo.is_empty()
        || state.collective.is_some()
        || state.polling.is_some()
        || !state.finished
}

/// The size that one end of a message logged, under the name of its unit.
#[inline]
pub fn size_of(end: &Endpoint) -> Option<(&'static str, i64)> {
    let size = end.half.size;
    size.bytes().map(|bytes| ("bytes", bytes)).or_else(|| Some(("elements", size.elements()?)))
}

/// The world rank at the other end of a half without a partner, even if the cut left that rank out.
pub fn peer_of(trace: &Trace, end: &Endpoint) -> Option<u32> {
    let Half { peer, peer_comm, peer_comm_rank, .. } = end.half;
    let logged = u32::try_from(peer_comm_rank).ok();
    match peer_comm {
        CommId::WORLD => peer.or(logged),
        comm => peer.or_else(|| trace.communicator(comm).world_rank(logged?)),
    }
}

/// Appends `"name":value`.
pub fn push_json_member(out: &mut Vec<u8>, name: &str, value: &Argument) {
    push_json_string(out, name);
    out.push(b':');
    match value {
        Argument::Integer(integer) => {
            out.extend_from_slice(itoa::Buffer::new().format(*integer).as_bytes())
        }
        Argument::Real(real) => drop(write!(out, "{}", serde_json::Value::from(*real))),
        Argument::Text(text) => push_json_string(out, text),
        Argument::Json(json) => push_json(out, json),
        Argument::True => out.extend_from_slice(b"true"),
    }
}

/// Appends a string.
pub fn push_json_string(out: &mut Vec<u8>, text: &str) {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'"' && byte != b'\\') {
        return [b"\"", text.as_bytes(), b"\""].iter().for_each(|part| out.extend_from_slice(part));
    }
    push_json(out, &serde_json::Value::from(text).to_string());
}

/// Perfetto before v53 rejects a file in which a string ends in `\\`.
fn push_json(out: &mut Vec<u8>, json: &str) {
    let json = json.replace(r"\\", r"\u005c");
    PrintableJson(out).write_all(json.as_bytes()).expect("a vector takes any bytes");
}
