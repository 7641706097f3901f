//! The IRLOG reader ends on any bytes.
#![no_main]

use trace_format::rlog::IrlogReader;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(reader) = IrlogReader::new(bytes) else { return };
    reader.for_each(drop);
});
