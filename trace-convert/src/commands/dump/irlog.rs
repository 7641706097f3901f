//! IRLOG records.

use anyhow::Result;
use serde_json::json;
use trace_format::Direction;
use trace_format::irlog::{Reader, Record};

use super::Printer;
use super::rlog::{description_json, interval_json};

pub fn dump(bytes: &[u8], printer: &mut Printer<'_>) -> Result<()> {
    for record in Reader::new(bytes)?.records() {
        let record = match printer.undamaged(record) {
            None | Some(Record::EndLog) => continue,
            Some(Record::Interval(interval)) => interval_json(interval),
            Some(Record::Description(description)) => description_json(description),
            Some(Record::HalfArrow(half)) => json!({
                "type": if half.direction == Direction::Send { "send" } else { "receive" },
                "time": half.time.seconds(), "rank": half.rank,
                "peer": half.peer, "tag": half.tag, "elements": half.elements,
            }),
            Some(Record::Comm { handle, rank }) => {
                json!({"type": "comm", "rank": rank, "handle": handle})
            }
        };
        printer.record(&record)?;
    }
    Ok(())
}
