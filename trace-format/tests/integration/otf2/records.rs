//! The reader and the writer of single files.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use trace_format::otf2::{Anchor, Body, Definition, FileKind, Reader, Record, Value};
use trace_format::{ByteOrder, ErrorKind};

use super::archive::{CHUNK, file};
use super::fixture;

/// A little-endian file of one chunk.
fn chunk(events: u64, records: &[u8]) -> Vec<u8> {
    [&[3, 0x42][..], &1_u64.to_le_bytes(), &events.to_le_bytes(), records, &[2, 1]].concat()
}

fn read(bytes: &[u8]) -> Vec<Record<'_>> {
    Reader::new(bytes).unwrap().records().map(Result::unwrap).collect()
}

#[test]
fn events_are_read_from_bytes_put_together_by_hand() {
    let bytes = chunk(
        5,
        &[
            5, 0x80, 0x96, 0x98, 0, 0, 0, 0, 0, // the time
            12, 1, 1, // an Enter, which has no length
            14, 7, 1, 1, 0, 1, 7, 1, 8, // an MpiSend
            6, 6, 1, 1, 1, 9, 5, 0xfe, // an attribute list
            200, 255, 2, 0, 0, 0, 0, 0, 0, 0, 7,
            7, // an unknown event, with the long form of a length
            84, 3, 255, 9, 9, // a ProgramEnd with bytes that a later version appended
            13, 2, 0x34, 0x12,
        ],
    );
    let records = read(&bytes);
    assert!(records.iter().all(|record| record.time == 10_000_000));
    assert_eq!(records[2].attributes.collect::<Vec<_>>(), [(9, Value::I8(-2))]);
    assert_eq!(
        records.iter().map(|record| record.body).collect::<Vec<_>>(),
        [
            Body::Enter { region: 1 },
            Body::MpiSend { receiver: 1, comm: 0, tag: 7, bytes: 8 },
            Body::Unknown { code: 200, bytes: &[7, 7] },
            Body::ProgramEnd { exit_status: -1 },
            Body::Leave { region: 0x1234 },
        ]
    );
}

#[test]
fn fields_of_later_versions_may_be_absent() {
    let bytes = chunk(0, &[22, 4, 0, 0, 0, 255, 22, 6, 0, 0, 0, 255, 1, 1]);
    let read: Vec<_> = Reader::new(&bytes).unwrap().definitions().map(Result::unwrap).collect();
    let comm = |flags| Definition::Comm { id: 0, name: 0, group: 0, parent: u32::MAX, flags };
    assert_eq!(read, [comm(None), comm(Some(1))]);
}

#[test]
fn files_of_the_official_library_are_rewritten_byte_for_byte() {
    let original =
        |name| std::fs::read(fixture(&format!("eztrace-threads/eztrace_log{name}"))).unwrap();
    let (events, definitions, anchor) = (original("/0.evt"), original(".def"), original(".otf2"));
    let kinds = [&events, &definitions, &anchor].map(|bytes| FileKind::of(bytes).unwrap());
    assert_eq!(kinds, [FileKind::Events, FileKind::Definitions, FileKind::Anchor]);

    let mut copy = file(ByteOrder::Little);
    read(&events).iter().for_each(|record| copy.write(record).unwrap());
    assert_eq!(copy.finish().unwrap().into_inner(), events);
    let mut copy = file(ByteOrder::Little);
    for definition in Reader::new(&definitions).unwrap().definitions() {
        copy.define(&definition.unwrap()).unwrap();
    }
    assert_eq!(copy.finish().unwrap().into_inner(), definitions);
    assert_eq!(Anchor::parse(&anchor).unwrap().to_bytes().unwrap(), anchor);
}

#[test]
fn big_endian_files_are_written_as_the_fixture_has_them() {
    let [little, big] = ["", "-big-endian"].map(|order| {
        std::fs::read(fixture(&format!("handmade-chain{order}/traces/1.evt"))).unwrap()
    });
    let mut copy = file(ByteOrder::Big);
    read(&little).iter().for_each(|record| copy.write(record).unwrap());
    assert_eq!(copy.finish().unwrap().into_inner(), big);
}

#[test]
fn each_chunk_can_be_read_alone() {
    let records: Vec<_> =
        (0..200_000).map(|region| Record::new(7, Body::Enter { region })).collect();
    let mut writer = file(ByteOrder::Little);
    records.iter().for_each(|record| writer.write(record).unwrap());
    let bytes = writer.finish().unwrap().into_inner();
    assert_eq!(read(&bytes), records);

    let bytes = [&[0xee; 100], &bytes[100..]].concat();
    let mut rest = Reader::with_chunk_size(&bytes, CHUNK).records();
    assert_eq!(rest.next().unwrap().unwrap_err().kind(), ErrorKind::Corrupt);
    let rest: Vec<_> = rest.map(Result::unwrap).collect();
    assert!(rest.len() > 130_000 && records.ends_with(&rest));
}

#[test]
fn the_writer_refuses_what_it_cannot_encode_and_goes_on() {
    let mut writer = file(ByteOrder::Little);
    let mut string =
        |text| writer.define(&Definition::String { id: 0, text }).map_err(|it| it.kind());
    let long = vec![b'x'; CHUNK as usize];
    assert_eq!(string(b"a\0b"), Err(ErrorKind::InvalidInput));
    assert_eq!(string(&long), Err(ErrorKind::Limit));
    assert_eq!(string(&long[..300]), Ok(()));
    let bytes = writer.finish().unwrap().into_inner();
    let read: Vec<_> = Reader::new(&bytes).unwrap().definitions().map(Result::unwrap).collect();
    assert_eq!(read, [Definition::String { id: 0, text: &long[..300] }]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn numbers_of_every_width_survive(bits: u64, shift in 0..64_u32, is_big: bool) {
        let (wide, narrow) = (bits >> shift, (bits >> shift) as u32);
        let attributes = [
            (narrow, Value::I32(narrow as i32)),
            (u32::MAX, Value::I16(narrow as i16)),
            (0, Value::F32(narrow as f32)),
            (1, Value::I64(-1)),
            (2, Value::Wide { value_type: 13, bits: wide }),
        ];
        let body = Body::MpiIsend { receiver: narrow, comm: 0, tag: u32::MAX, bytes: wide, request: !wide };
        let record = Record { time: wide, attributes: attributes[..].into(), body };
        let mut writer = file(if is_big { ByteOrder::Big } else { ByteOrder::Little });
        writer.write(&record).unwrap();
        let bytes = writer.finish().unwrap().into_inner();
        prop_assert_eq!(read(&bytes), [record]);
    }
}
