//! Legacy CLOG records.

use anyhow::Result;
use serde_json::json;
use trace_format::clog::{Body, Reader, Record};

use super::{Printer, text};

pub fn dump(bytes: &[u8], printer: &mut Printer<'_>) -> Result<()> {
    for record in Reader::new(bytes)?.records() {
        let Some(Record { time, rank, body }) = printer.undamaged(record) else { continue };
        let time = time.seconds();
        printer.record(&match body {
            Body::EndLog | Body::EndBlock => continue,
            Body::Raw { event, data, source, text: words } => json!({
                "type": "raw", "time": time, "rank": rank,
                "event": event, "data": data, "source": source, "text": text(words),
            }),
            Body::Message { event, tag, peer, comm, bytes, source } => json!({
                "type": "msg", "time": time, "rank": rank, "event": event,
                "tag": tag, "peer": peer, "comm": comm, "bytes": bytes, "source": source,
            }),
            Body::Collective { event, root, comm, bytes, source } => json!({
                "type": "coll", "time": time, "rank": rank,
                "event": event, "root": root, "comm": comm, "bytes": bytes, "source": source,
            }),
            Body::Comm { event, parent, comm, source } => json!({
                "type": "comm", "time": time, "rank": rank,
                "event": event, "parent": parent, "new_comm": comm, "source": source,
            }),
            Body::EventDef { event, name } => {
                json!({"type": "edef", "time": time, "rank": rank, "event": event, "name": text(name)})
            }
            Body::StateDef { state, start, end, color, name } => json!({
                "type": "sdef", "time": time, "rank": rank, "state": state,
                "start_event": start, "end_event": end, "color": text(color), "name": text(name),
            }),
            Body::Source { id, line, file } => json!({
                "type": "loc", "time": time, "rank": rank, "id": id, "line": line, "file": text(file),
            }),
            Body::Shift(seconds) => {
                json!({"type": "shft", "time": time, "rank": rank, "shift": seconds})
            }
        })?;
    }
    Ok(())
}
