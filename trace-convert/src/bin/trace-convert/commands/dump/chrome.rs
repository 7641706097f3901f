//! The events of Chrome's JSON, and the members of the object around them.

use anyhow::Result;
use serde_json::{Value, json};
use trace_format::chrome::{Json, Reader, Record};

use super::{Printer, joined, text};

pub fn dump(bytes: &[u8], printer: &mut Printer<'_>) -> Result<()> {
    printer.records(Reader::new(bytes)?.records(), |record| match record {
        Record::Member(name, value) => {
            json!({ "type": "member", "name": name, "value": parsed(value) })
        }
        Record::Event(event) => joined(json!({ "type": "event" }), parsed(event.json())),
    })
}

/// What `serde_json` refuses, such as half of a surrogate pair, is shown as text.
fn parsed(json: Json<'_>) -> Value {
    let text = text(json.as_bytes());
    serde_json::from_str(&text).unwrap_or_else(|_| json!({ "text": text }))
}
