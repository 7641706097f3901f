//! IRLOG and RLOG records.

use anyhow::Result;
use serde_json::{Value, json};
use trace_format::Direction;
use trace_format::rlog::{Description, Interval, IrlogReader, IrlogRecord, Reader, Record};

use super::{Printer, text};

pub fn dump_irlog(bytes: &[u8], printer: &mut Printer<'_>) -> Result<()> {
    for record in IrlogReader::new(bytes)? {
        let record = match printer.undamaged(record) {
            None | Some(IrlogRecord::EndLog) => continue,
            Some(IrlogRecord::Interval(interval)) => interval_json(interval),
            Some(IrlogRecord::Description(description)) => description_json(description),
            Some(IrlogRecord::HalfArrow(half)) => json!({
                "type": if half.direction == Direction::Send { "send" } else { "receive" },
                "time": half.time.seconds(), "rank": half.rank,
                "peer": half.peer, "tag": half.tag, "elements": half.elements,
            }),
            Some(IrlogRecord::Comm { handle, rank }) => {
                json!({"type": "comm", "rank": rank, "handle": handle})
            }
        };
        printer.record(&record)?;
    }
    Ok(())
}

pub fn dump_rlog(bytes: &[u8], printer: &mut Printer<'_>) -> Result<()> {
    for record in Reader::new(bytes)? {
        let Some(record) = printer.undamaged(record) else { continue };
        printer.record(&match record {
            Record::Header { lowest_rank, highest_rank } => {
                json!({"type": "header", "lowest_rank": lowest_rank, "highest_rank": highest_rank})
            }
            Record::Description(description) => description_json(description),
            Record::Arrow(arrow) => json!({
                "type": "arrow", "from": arrow.from, "to": arrow.to, "tag": arrow.tag,
                "elements": arrow.elements,
                "sent": arrow.sent.seconds(), "received": arrow.received.seconds(),
            }),
            Record::Levels(levels) => {
                json!({"type": "levels", "rank": levels.rank(), "counts": Value::from_iter(levels.counts())})
            }
            Record::Interval(interval) => interval_json(interval),
            Record::Unknown(section) => json!({"type": "unknown", "section": section}),
        })?;
    }
    Ok(())
}

fn description_json(Description { state, color, name }: Description<'_>) -> Value {
    json!({"type": "description", "state": state, "color": text(color), "name": text(name)})
}

fn interval_json(Interval { rank, state, level, start, end }: Interval) -> Value {
    json!({
        "type": "event", "rank": rank, "state": state, "level": level,
        "start": start.seconds(), "end": end.seconds(),
    })
}
