//! The calls of an mpiP trace.

use anyhow::Result;
use serde_json::{Value, json};
use trace_format::mpip::{Call, Reader};

use super::Printer;

pub fn dump(bytes: &[u8], printer: &mut Printer<'_>) -> Result<()> {
    printer.records(Reader::new(bytes)?.records(), call_json)
}

fn call_json(call: Call<'_>) -> Value {
    let arguments: Value =
        call.arguments().map(|argument| (argument.name, argument.value)).collect();
    json!({
        "type": "call", "rank": call.rank(), "function": call.function(),
        "start_us": call.start_micros(), "end_us": call.end_micros(), "arguments": arguments,
    })
}
