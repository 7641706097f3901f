//! The calls of an mpiP trace.

use anyhow::Result;
use serde_json::{Value, json};
use trace_format::mpip::Reader;

use super::Printer;

pub fn dump(bytes: &[u8], printer: &mut Printer<'_>) -> Result<()> {
    for call in Reader::new(bytes)?.records() {
        let Some(call) = printer.undamaged(call) else { continue };
        let arguments: Value =
            call.arguments().map(|argument| (argument.name, argument.value)).collect();
        printer.record(&json!({
            "type": "call", "rank": call.rank(), "function": call.function(),
            "start_us": call.start_micros(), "end_us": call.end_micros(), "arguments": arguments,
        }))?;
    }
    Ok(())
}
