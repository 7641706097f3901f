//! The OTF2 readers end on any bytes, the records that they find survive being written, and any
//! files open as an archive whose ranks have the events that they claim.
//!
//! The bytes are split at each `SEPARATOR` into the files that `NAMES` lists.
#![no_main]

use std::io::Cursor;

use trace_format::otf2::{Anchor, CHUNK_SIZES, Reader, Writer};
use trace_format::{ByteOrder, OpenOptions};

const SEPARATOR: &[u8] = b"\n--\n";
const NAMES: [&str; 8] =
    ["t.otf2", "t.def", "t/0.evt", "t/0.def", "t/1.evt", "t/1.def", "t/2.evt", "t/2.def"];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut files, mut rest) = (Vec::new(), bytes);
    for name in NAMES {
        let length = rest.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
        let (file, tail) = rest.split_at(length.unwrap_or(rest.len()));
        rest = tail.get(SEPARATOR.len()..).unwrap_or_default();
        rewrite(file);
        files.extend((!file.is_empty()).then_some((name, file)));
    }
    let Ok(trace) = OpenOptions::new().open_bytes(files) else { return };
    for rank in trace.ranks() {
        assert_eq!(trace.rank_events(rank.number()).count() as u64, rank.event_count());
    }
    trace.timeline().for_each(drop);
});

fn rewrite(bytes: &[u8]) {
    if let Ok(anchor) = Anchor::parse(bytes) {
        assert_eq!(Anchor::parse(&anchor.to_bytes().unwrap()).unwrap(), anchor);
    }
    let Ok(reader) = Reader::new(bytes) else { return };
    let new = || Writer::new(Cursor::new(Vec::new()), ByteOrder::Big, *CHUNK_SIZES.end()).unwrap();
    let (mut events, mut global, mut local) = (new(), new(), new());
    reader.records().flatten().for_each(|record| events.write(&record).unwrap());
    reader.definitions().flatten().for_each(|record| global.define(&record).unwrap());
    reader.local_definitions().flatten().for_each(|record| local.define_local(&record).unwrap());
    let copies = [events, global, local].map(|writer| writer.finish().unwrap().into_inner());
    let [events, global, local] = copies.each_ref().map(|copy| Reader::new(copy).unwrap());
    assert_eq!(texts(events.records()), texts(reader.records()));
    assert_eq!(texts(global.definitions()), texts(reader.definitions()));
    assert_eq!(texts(local.local_definitions()), texts(reader.local_definitions()));
}

/// As text, a NaN equals itself.
fn texts<T: std::fmt::Debug>(
    records: impl Iterator<Item = trace_format::Result<T>>,
) -> Vec<String> {
    records.flatten().map(|record| format!("{record:?}")).collect()
}
