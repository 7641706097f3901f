//! DLOG records.

use anyhow::Result;
use serde_json::{Value, json};
use trace_format::dlog::{Body, Reader, Record};

use super::{Printer, joined, text};

pub fn dump(bytes: &[u8], printer: &mut Printer<'_>) -> Result<()> {
    printer.records(Reader::new(bytes)?.records(), record_json)
}

fn record_json(Record { time, rank, body }: Record<'_>) -> Option<Value> {
    let (kind, fields) = match body {
        Body::Interval { state, start, end } => {
            ("interval", json!({"state": state, "start": start.seconds(), "end": end.seconds()}))
        }
        Body::Point { event, data } => ("point", json!({"event": event, "data": data})),
        Body::HalfArrow { event, peer, tag, elements } => {
            ("half_arrow", json!({"event": event, "peer": peer, "tag": tag, "elements": elements}))
        }
        Body::IntervalDef { state, color, name } => {
            ("interval_def", json!({"state": state, "color": text(color), "name": text(name)}))
        }
        Body::PairDef { state, start, end, color, name } => (
            "pair_def",
            json!({
                "state": state, "start_event": start, "end_event": end,
                "color": text(color), "name": text(name),
            }),
        ),
        Body::Comm { kind, handle } => ("comm", json!({"kind": kind, "handle": handle})),
        _ => return None,
    };
    Some(joined(json!({"type": kind, "time": time.seconds(), "rank": rank}), fields))
}
