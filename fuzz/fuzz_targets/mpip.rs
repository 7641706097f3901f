//! The mpiP reader ends on any bytes.
#![no_main]

use trace_format::mpip::Reader;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(reader) = Reader::new(bytes) else { return };
    reader.records().flatten().flat_map(|call| call.arguments()).for_each(drop);
});
