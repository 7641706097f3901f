//! The SLOG2 reader ends on any bytes.
#![no_main]

use trace_format::slog2::Reader;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(reader) = Reader::new(bytes) else { return };
    reader.categories().for_each(drop);
    reader.line_maps().for_each(drop);
    reader.directory().for_each(drop);
    reader.records().for_each(drop);
});
