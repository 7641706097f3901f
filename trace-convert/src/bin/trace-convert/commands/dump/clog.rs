//! Legacy CLOG records.

use anyhow::Result;
use serde_json::{Value, json};
use trace_format::clog::{Body, Reader, Record};

use super::{Printer, joined, text};

pub fn dump(bytes: &[u8], printer: &mut Printer<'_>) -> Result<()> {
    printer.records(Reader::new(bytes)?.records(), record_json)
}

fn record_json(Record { time, rank, body }: Record<'_>) -> Option<Value> {
    let (kind, fields) = match body {
        Body::EndLog | Body::EndBlock => return None,
        Body::Raw { event, data, source, text: words } => {
            ("raw", json!({"event": event, "data": data, "source": source, "text": text(words)}))
        }
        Body::Message { event, tag, peer, comm, bytes, source } => (
            "msg",
            json!({
                "event": event, "tag": tag, "peer": peer,
                "comm": comm, "bytes": bytes, "source": source,
            }),
        ),
        Body::Collective { event, root, comm, bytes, source } => (
            "coll",
            json!({"event": event, "root": root, "comm": comm, "bytes": bytes, "source": source}),
        ),
        Body::Comm { event, parent, comm, source } => {
            ("comm", json!({"event": event, "parent": parent, "new_comm": comm, "source": source}))
        }
        Body::EventDef { event, name } => ("edef", json!({"event": event, "name": text(name)})),
        Body::StateDef { state, start, end, color, name } => (
            "sdef",
            json!({
                "state": state, "start_event": start, "end_event": end,
                "color": text(color), "name": text(name),
            }),
        ),
        Body::Source { id, line, file } => {
            ("loc", json!({"id": id, "line": line, "file": text(file)}))
        }
        Body::Shift(seconds) => ("shft", json!({"shift": seconds})),
    };
    Some(joined(json!({"type": kind, "time": time.seconds(), "rank": rank}), fields))
}
