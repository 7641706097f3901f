//! IRLOG records.

use anyhow::Result;
use serde_json::{Value, json};
use trace_format::Direction;
use trace_format::irlog::{Reader, Record};

use super::Printer;
use super::rlog::{description_json, interval_json};

pub fn dump(bytes: &[u8], printer: &mut Printer<'_>) -> Result<()> {
    printer.records(Reader::new(bytes)?.records(), record_json)
}

fn record_json(record: Record<'_>) -> Option<Value> {
    Some(match record {
        Record::EndLog => return None,
        Record::Interval(interval) => interval_json(interval),
        Record::Description(description) => description_json(description),
        Record::HalfArrow(half) => json!({
            "type": if half.direction == Direction::Send { "send" } else { "receive" },
            "time": half.time.seconds(), "rank": half.rank,
            "peer": half.peer, "tag": half.tag, "elements": half.elements,
        }),
        Record::Comm { handle, rank } => json!({"type": "comm", "rank": rank, "handle": handle}),
    })
}
