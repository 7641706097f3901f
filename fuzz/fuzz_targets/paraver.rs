//! A Paraver trace is read on any bytes. A line `--` parts its `.prv`, `.pcf` and `.row`.
#![no_main]

use trace_format::OpenOptions;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let files = text.split("\n--\n").enumerate().map(|(number, file)| (number.to_string(), file));
    let Ok(trace) = OpenOptions::new().threads(1).open_bytes(files) else { return };
    trace.timeline().for_each(drop);
});
