//! The IRLOG reader ends on any bytes.
#![no_main]

use trace_format::irlog::Reader;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(reader) = Reader::new(bytes) else { return };
    reader.records().for_each(drop);
});
