//! DLOG records.

use anyhow::Result;
use serde_json::json;
use trace_format::dlog::{Body, Reader, Record};

use super::{Printer, text};

pub fn dump(bytes: &[u8], printer: &mut Printer<'_>) -> Result<()> {
    for record in Reader::new(bytes)?.records() {
        let Some(Record { time, rank, body }) = printer.undamaged(record) else { continue };
        let time = time.seconds();
        printer.record(&match body {
            Body::EndLog => continue,
            Body::Interval { state, start, end } => json!({
                "type": "interval", "time": time, "rank": rank,
                "state": state, "start": start.seconds(), "end": end.seconds(),
            }),
            Body::Point { event, data } => {
                json!({"type": "point", "time": time, "rank": rank, "event": event, "data": data})
            }
            Body::HalfArrow { event, peer, tag, elements } => json!({
                "type": "half_arrow", "time": time, "rank": rank,
                "event": event, "peer": peer, "tag": tag, "elements": elements,
            }),
            Body::IntervalDef { state, color, name } => json!({
                "type": "interval_def", "time": time, "rank": rank,
                "state": state, "color": text(color), "name": text(name),
            }),
            Body::PairDef { state, start, end, color, name } => json!({
                "type": "pair_def", "time": time, "rank": rank, "state": state,
                "start_event": start, "end_event": end, "color": text(color), "name": text(name),
            }),
            Body::Comm { kind, handle } => {
                json!({"type": "comm", "time": time, "rank": rank, "kind": kind, "handle": handle})
            }
        })?;
    }
    Ok(())
}
