//! The CLOG2 reader ends on any bytes, and the records that it finds survive being written.
#![no_main]

use std::io::Cursor;

use trace_format::clog2::{Body, Preamble, Reader, Record, Writer};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(reader) = Reader::new(bytes) else { return };
    let table: Vec<_> = reader.table().collect();
    let mut writer = Writer::new(Cursor::new(Vec::new()), Preamble::merged(1)).unwrap();
    records(&reader).for_each(|record| writer.write(&record).unwrap());
    let copy = writer.finish(&table).unwrap().into_inner();

    let copy = Reader::new(&copy).unwrap();
    // As text, a shift of NaN equals itself.
    let text = |record: Record<'_>| format!("{record:?}");
    assert!(records(&copy).map(text).eq(records(&reader).map(text)));
    assert!(copy.table().eq(table));
});

fn records<'a>(reader: &Reader<'a>) -> impl Iterator<Item = Record<'a>> {
    let records = reader.records().flatten();
    records.filter(|record| !matches!(record.body, Body::EndBlock | Body::EndLog))
}
