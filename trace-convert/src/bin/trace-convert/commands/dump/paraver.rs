//! The header and the records of a Paraver trace.

use anyhow::Result;
use serde_json::{Value, json};
use trace_format::paraver::{Endpoint, Object, Reader, Record};

use super::{Printer, joined, text};

pub fn dump(bytes: &[u8], printer: &mut Printer<'_>) -> Result<()> {
    let reader = Reader::new(bytes)?;
    let header = reader.header();
    let tasks = header.applications.iter().map(|tasks| {
        Value::from_iter(
            tasks.iter().map(|task| json!({ "threads": task.threads, "node": task.node })),
        )
    });
    let applications = Value::from_iter(tasks);
    printer.record(&json!({ "type": "header", "end": header.end, "ticks_per_second": header.ticks_per_second, "applications": applications }))?;
    printer.records(reader.records(), record_json)
}

fn object_json(object: Object) -> Value {
    json!({ "cpu": object.cpu, "application": object.application, "task": object.task, "thread": object.thread })
}

fn record_json(record: Record<'_>) -> Value {
    let at =
        |name, object, rest| joined(joined(json!({ "type": name }), object_json(object)), rest);
    let end = |it: Endpoint| {
        joined(object_json(it.object), json!({ "logical": it.logical, "physical": it.physical }))
    };
    match record {
        Record::Communicator { application, id, tasks } => {
            json!({ "type": "communicator", "application": application, "id": id, "tasks": tasks })
        }
        Record::State { object, begin, end, state } => {
            at("state", object, json!({ "begin": begin, "end": end, "state": state }))
        }
        Record::Events { object, time, events } => {
            at("events", object, json!({ "time": time, "events": events }))
        }
        Record::Communication { send, receive, bytes, tag } => {
            json!({ "type": "communication", "send": end(send), "receive": end(receive), "bytes": bytes, "tag": tag })
        }
        Record::Other(line) => json!({ "type": "other", "text": text(line) }),
    }
}
