//! Chrome's JSON is read, and its calls are matched, on any bytes. A line `--` parts two ranks' files.
#![no_main]

use trace_format::OpenOptions;
use trace_format::chrome::Reader;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    Reader::new(bytes).iter().flat_map(Reader::records).for_each(drop);
    let text = String::from_utf8_lossy(bytes);
    let files = text.split("\n--\n").enumerate().map(|(rank, file)| (format!("rank{rank}"), file));
    let Ok(trace) = OpenOptions::new().threads(1).open_bytes(files) else { return };
    for rank in trace.ranks() {
        assert_eq!(trace.rank_events(rank.number()).count() as u64, rank.event_count());
    }
});
