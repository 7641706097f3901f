//! RLOG records.

use anyhow::Result;
use serde_json::{Value, json};
use trace_format::rlog::{Description, Interval, Reader, Record};

use super::{Printer, text};

pub fn dump(bytes: &[u8], printer: &mut Printer<'_>) -> Result<()> {
    printer.records(Reader::new(bytes)?.records(), record_json)
}

fn record_json(record: Record<'_>) -> Value {
    match record {
        Record::Header { lowest_rank, highest_rank } => {
            json!({"type": "header", "lowest_rank": lowest_rank, "highest_rank": highest_rank})
        }
        Record::Description(description) => description_json(description),
        Record::Arrow(arrow) => json!({
            "type": "arrow", "from": arrow.from, "to": arrow.to, "tag": arrow.tag,
            "elements": arrow.elements,
            "sent": arrow.sent.seconds(), "received": arrow.received.seconds(),
        }),
        Record::Levels(levels) => json!({
            "type": "levels", "rank": levels.rank(), "counts": Value::from_iter(levels.counts()),
        }),
        Record::Interval(interval) => interval_json(interval),
        Record::Unknown { section, .. } => json!({"type": "unknown", "section": section}),
    }
}

pub fn description_json(Description { state, color, name }: Description<'_>) -> Value {
    json!({"type": "description", "state": state, "color": text(color), "name": text(name)})
}

pub fn interval_json(Interval { rank, state, level, start, end }: Interval) -> Value {
    json!({
        "type": "interval", "rank": rank, "state": state, "level": level,
        "start": start.seconds(), "end": end.seconds(),
    })
}
