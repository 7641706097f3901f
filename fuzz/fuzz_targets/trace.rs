//! A file of any format, compressed or not, goes through detection, events and the timeline.
#![no_main]

use std::io::Write;

use trace_format::Trace;
use trace_format::timeline::Item;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let Ok(trace) = Trace::open([&file]) else { return };
    for rank in trace.ranks() {
        assert_eq!(trace.rank_events(rank.number()).count() as u64, rank.event_count());
    }
    for item in trace.timeline().flatten() {
        let (category, cargo) = match item {
            Item::State(state) => (state.category, state.cargo),
            Item::Instant(instant) => (instant.category, instant.cargo),
            _ => continue,
        };
        trace.category(category).format().decode(cargo).for_each(drop);
    }
});
