//! What is written as CLOG2 reads back, and damage loses nothing that lies before it.

use std::io::Cursor;
use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use trace_format::clog2::{
    Body, Collective, Comm, CommKind, Constant, EventDef, GlobalId, Message, Preamble, Reader,
    Record, Source, StateDef, TableEntry, TableKind, Writer,
};
use trace_format::{ByteOrder, Time, Trace};

const FIXTURES: [&str; 4] =
    ["comms/rank3.clog2", "user/rank0.clog2", "user/mpe.clog2", "threads/rank1.clog2"];
const PREAMBLE: usize = 1024;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/mpe").join(name)).unwrap()
}

/// The makings of any record but an end marker.
#[derive(Clone, Debug)]
struct Parts {
    kind: u8,
    time: f64,
    numbers: [i32; 7],
    line: [i32; 2],
    text: Vec<u8>,
    cargo: [u8; 32],
}

fn parts() -> impl Strategy<Value = Parts> {
    // Small numbers refer to each other, and the rest are a test of arithmetic.
    let number = prop_oneof![4 => -1..4, 1 => -102..-100, 1 => 100..103, 1 => any::<i32>()];
    let numbers = proptest::array::uniform7(number);
    (2..12u8, -1e9..1e9, numbers, [0..4, 0..2], vec(1..=255u8, 0..=40), any::<[u8; 32]>()).prop_map(
        |(kind, time, numbers, line, text, cargo)| Parts { kind, time, numbers, line, text, cargo },
    )
}

impl Parts {
    fn text(&self, width: usize) -> &[u8] {
        self.text.get(..width).unwrap_or(&self.text)
    }

    fn table_entry(&self) -> TableEntry {
        let [random, id, kind, ..] = self.numbers;
        let global_id = GlobalId::new(random, Time::from_seconds(self.time), &self.text);
        TableEntry { global_id, id, kind: TableKind(kind) }
    }

    fn record(&self) -> Record<'_> {
        let [comm, event, a, b, c, d, e] = self.numbers;
        let (color, name, format) = (self.text(24), self.text(32), self.text(40));
        let global_id = self.table_entry().global_id;
        let body = match self.kind {
            2 => Body::StateDef(StateDef { id: a, start: event, end: b, color, name, format }),
            3 => Body::EventDef(EventDef { event, color, name, format }),
            4 => Body::Constant(Constant { event, value: a, name }),
            5 => Body::Event(event),
            6 => Body::Cargo(event, &self.cargo),
            7 => Body::Message(Message {
                event,
                peer_comm: a,
                peer: b,
                tag: c,
                bytes: d,
                overtakes: e,
            }),
            8 => Body::Collective(Collective { event, root: a, bytes: b }),
            9 => Body::Comm(Comm { kind: CommKind(a), id: b, rank: c, world_rank: d, global_id }),
            10 => Body::Source(Source { id: a, line: b, file: format }),
            _ => Body::Shift(self.time / 3.0),
        };
        let [rank, thread] = self.line;
        Record { time: Time::from_seconds(self.time), comm, rank, thread, body }
    }
}

fn preamble() -> impl Strategy<Value = Preamble> {
    let order = select(&[ByteOrder::Little, ByteOrder::Big][..]);
    (order, any::<bool>(), 160..2000u32).prop_map(|(order, merged, block_size)| {
        let mut preamble = Preamble::merged(4);
        (preamble.byte_order, preamble.merged, preamble.block_size) = (order, merged, block_size);
        preamble
    })
}

fn write(preamble: &Preamble, records: &[Record<'_>], table: &[TableEntry]) -> Vec<u8> {
    let mut writer = Writer::new(Cursor::new(Vec::new()), preamble.clone()).unwrap();
    records.iter().for_each(|record| writer.write(record).unwrap());
    writer.finish(table).unwrap().into_inner()
}

/// The sound records without the end markers, and whether there was any damage.
fn read(bytes: &[u8]) -> (Vec<Record<'_>>, bool) {
    let Ok(reader) = Reader::new(bytes) else { return (Vec::new(), true) };
    let is_marker = |record: &Record<'_>| matches!(record.body, Body::EndBlock | Body::EndLog);
    let records = reader.records().flatten().filter(|record| !is_marker(record));
    (records.collect(), reader.records().any(|record| record.is_err()))
}

/// Where each record of a sound file ends, worked out from the lengths in the specification.
fn record_ends(bytes: &[u8]) -> Vec<usize> {
    let reader = Reader::new(bytes).unwrap();
    let (mut block, mut offset, mut ends) = (PREAMBLE, PREAMBLE, Vec::new());
    for record in reader.records() {
        offset += match record.unwrap().body {
            Body::EndBlock | Body::EndLog => {
                block += reader.preamble().block_size as usize;
                offset = block;
                continue;
            }
            Body::Event(_) | Body::Shift(_) => 32,
            Body::Collective(_) => 40,
            Body::Message(_) => 48,
            Body::Constant(_) | Body::Cargo(..) => 64,
            Body::Comm(_) | Body::Source(_) => 72,
            Body::EventDef(_) => 128,
            Body::StateDef(_) => 136,
        };
        ends.push(offset);
    }
    ends
}

/// Takes a file through every layer, and returns how many events it has.
fn count_events(bytes: &[u8]) -> usize {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let Ok(trace) = Trace::open([&file]) else { return 0 };
    let events = trace.events().count();
    assert!(trace.timeline().map(Result::unwrap).count() <= events);
    assert_eq!(trace.ranks().iter().map(|rank| rank.event_count()).sum::<u64>(), events as u64);
    events
}

#[test]
fn a_rank_tells_how_many_of_its_events_come_before_a_lost_block() {
    let open = |bytes: &[u8]| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Trace::open([file.path()]).unwrap()
    };
    for name in ["stencil/rank1.clog2", "stencil/mpe.clog2"] {
        let mut bytes = fixture(name);
        let before = open(&bytes[..20 * 1024]);
        assert!(before.ranks().iter().all(|rank| !rank.has_gap()));
        bytes[20 * 1024..][..1024].fill(0xff);
        let gaps: Vec<_> =
            open(&bytes).ranks().iter().map(|rank| rank.events_before_gap()).collect();
        let counts: Vec<_> = before.ranks().iter().map(|rank| Some(rank.event_count())).collect();
        assert_eq!(gaps, counts, "{name}");
    }
}

#[test]
fn a_file_cut_at_any_byte_keeps_the_records_before_it() {
    let bytes = fixture("user/rank1.clog2");
    let ((whole, _), ends) = (read(&bytes), record_ends(&bytes));
    for length in 0..bytes.len() {
        let kept = ends.partition_point(|&end| end <= length);
        assert_eq!(read(&bytes[..length]), (whole[..kept].to_vec(), true), "cut at {length}");
    }
}

#[test]
fn a_file_corrupted_at_any_byte_keeps_the_records_before_it() {
    let bytes = fixture("user/rank1.clog2");
    let ((whole, _), ends) = (read(&bytes), record_ends(&bytes));
    for offset in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[offset] ^= 0xff;
        let kept = ends.partition_point(|&end| end <= offset);
        assert_eq!(read(&damaged).0[..kept], whole[..kept], "corrupted at {offset}");
    }
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn what_is_written_reads_back(mut preamble in preamble(), parts in vec(parts(), 0..40)) {
        let records: Vec<_> = parts.iter().map(Parts::record).collect();
        let table: Vec<_> = parts.iter().take(5).map(Parts::table_entry).collect();
        let bytes = write(&preamble, &records, &table);
        prop_assert_eq!(read(&bytes), (records, false));

        let reader = Reader::new(&bytes).unwrap();
        preamble.table_offset = (bytes.len() - 4 - 40 * table.len()) as u64;
        prop_assert_eq!(reader.preamble(), &preamble);
        prop_assert_eq!(reader.table().collect::<Vec<_>>(), table);
    }

    #[test]
    fn any_records_make_a_trace(preamble in preamble(), parts in vec(parts(), 1..40)) {
        let records: Vec<_> = parts.iter().map(Parts::record).collect();
        prop_assert_eq!(count_events(&write(&preamble, &records, &[])), records.len());
    }

    #[test]
    fn a_cut_trace_keeps_its_events(name in select(&FIXTURES[..]), at in any::<Index>()) {
        let bytes = fixture(name);
        let length = at.index(bytes.len());
        let kept = record_ends(&bytes).partition_point(|&end| end <= length);
        prop_assert_eq!(count_events(&bytes[..length]), kept);
    }

    #[test]
    fn a_corrupted_trace_keeps_its_events(
        name in select(&FIXTURES[..]),
        at in any::<Index>(),
        junk in vec(any::<u8>(), 1..9),
    ) {
        let mut bytes = fixture(name);
        let offset = at.index(bytes.len());
        let kept = record_ends(&bytes).partition_point(|&end| end <= offset);
        bytes[offset..].iter_mut().zip(junk).for_each(|(byte, junk)| *byte = junk);
        prop_assert!(count_events(&bytes) >= kept);
    }
}
