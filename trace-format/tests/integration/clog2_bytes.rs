//! CLOG2 against bytes that are put together by hand, without the writer.

use std::io::Cursor;

use trace_format::clog2::{
    Body, Collective, Comm, CommKind, Constant, EventDef, GlobalId, Message, Preamble, Reader,
    Record, Source, StateDef, TableEntry, TableKind, Writer,
};
use trace_format::{ByteOrder, ErrorKind, Time};

const ORDERS: [ByteOrder; 2] = [ByteOrder::Little, ByteOrder::Big];
const CARGO: &[u8; 32] = b"\0\0\0\x07 and the rest of 32 bytes...";

/// A file under construction. What no reader may look at is filled with `junk`.
struct Bytes {
    bytes: Vec<u8>,
    order: ByteOrder,
    junk: u8,
}

impl Bytes {
    /// Starts with a preamble of `words`, in which `|` stands for NUL.
    fn new(words: &str, order: ByteOrder, junk: u8) -> Self {
        let flag = if order == ByteOrder::Big { "TRUE " } else { "FALSE" };
        let mut bytes = words.replace("ORDER", flag).replace('|', "\0").into_bytes();
        bytes.resize(1024, 0);
        Self { bytes, order, junk }
    }

    fn number<const N: usize>(&mut self, mut big_endian: [u8; N]) -> &mut Self {
        if self.order == ByteOrder::Little {
            big_endian.reverse();
        }
        self.bytes.extend(big_endian);
        self
    }

    fn ints(&mut self, values: &[i32]) -> &mut Self {
        values.iter().fold(self, |bytes, value| bytes.number(value.to_be_bytes()))
    }

    fn real(&mut self, value: f64) -> &mut Self {
        self.number(value.to_be_bytes())
    }

    fn text(&mut self, text: &[u8], width: usize) -> &mut Self {
        let field = text.iter().copied().chain([0]).chain(std::iter::repeat(self.junk));
        self.bytes.extend(field.take(width));
        self
    }

    fn pad(&mut self) -> &mut Self {
        self.fill_to(self.bytes.len() + 4)
    }

    fn fill_to(&mut self, offset: usize) -> &mut Self {
        self.bytes.resize(offset, self.junk);
        self
    }

    fn header(&mut self, kind: i32) -> &mut Self {
        self.real(1.5).ints(&[2, 3, 4, kind])
    }

    fn marker(&mut self, kind: i32) -> &mut Self {
        self.real(1.5).ints(&[0, 0, 0, kind])
    }

    fn global_id(&mut self) -> &mut Self {
        self.ints(&[77]).real(0.25).text(b"a-host-of-20-letters", 20)
    }
}

const PREAMBLE: &str = "CLOG-02.44|is_big_endian=|ORDER|is_finalzed=|FALSE|block_size=|512|\
    num_buffered_blocks=|128|max_comm_world_size=|8|max_thread_count=|5|known_eventID_start=|0|\
    user_eventID_start=|600|known_solo_eventID_start=|-10|user_solo_eventID_start=|5000|\
    known_stateID_count=|300|user_stateID_count=|0|known_solo_eventID_count=|2|\
    user_solo_eventID_count=|0|commtable_fptr=|0|1073741824|2048|";

/// Two blocks that hold each type of record once, and a table.
fn every_record(order: ByteOrder, junk: u8) -> Vec<u8> {
    let mut file = Bytes::new(PREAMBLE, order, junk);
    file.header(2).ints(&[300, 600, 601]).pad();
    file.text(b"red", 24).text(b"solve", 32).text(b"n=%d", 40);
    file.header(3).ints(&[5000]).pad().text(b"blue", 24).text(b"tick", 32).text(b"", 40);
    file.header(4).ints(&[-201, -2]).text(b"MPI_ANY_SOURCE", 32);
    file.header(5).ints(&[600]).pad();
    file.header(6).ints(&[601]).pad().text(CARGO, 32);
    file.header(7).ints(&[-102, -999_999_999, 6, 99, 4096, 0]);
    file.marker(1).fill_to(1536);
    file.header(8).ints(&[12, 1, 64]).pad();
    file.header(9).ints(&[100, 5, 1, 3]).global_id();
    file.header(10).ints(&[9, 120]).text(b"main.c", 40);
    file.header(11).real(-0.125);
    file.marker(0).fill_to(2048);
    file.ints(&[1]).global_id().ints(&[5, 1]);
    file.bytes
}

fn table() -> [TableEntry; 1] {
    let global_id = GlobalId::new(77, Time::from_seconds(0.25), b"a-host-of-20-letters");
    [TableEntry { global_id, id: 5, kind: TableKind(1) }]
}

fn records() -> [Record<'static>; 12] {
    let [TableEntry { global_id, .. }] = table();
    let (color, name, format) = (&b"red"[..], &b"solve"[..], &b"n=%d"[..]);
    let (event, peer_comm) = (Message::RECEIVE, Comm::NULL);
    let bodies = [
        Body::StateDef(StateDef { id: 300, start: 600, end: 601, color, name, format }),
        Body::EventDef(EventDef { event: 5000, color: b"blue", name: b"tick", format: b"" }),
        Body::Constant(Constant { event: -201, value: -2, name: b"MPI_ANY_SOURCE" }),
        Body::Event(600),
        Body::Cargo(601, CARGO),
        Body::Message(Message { event, peer_comm, peer: 6, tag: 99, bytes: 4096, overtakes: 0 }),
        Body::EndBlock,
        Body::Collective(Collective { event: 12, root: 1, bytes: 64 }),
        Body::Comm(Comm { kind: CommKind::INTRA, id: 5, rank: 1, world_rank: 3, global_id }),
        Body::Source(Source { id: 9, line: 120, file: b"main.c" }),
        Body::Shift(-0.125),
        Body::EndLog,
    ];
    bodies.map(|body| {
        let is_marker = matches!(body, Body::EndBlock | Body::EndLog);
        let [comm, rank, thread] = if is_marker { [0; 3] } else { [2, 3, 4] };
        Record { time: Time::from_seconds(1.5), comm, rank, thread, body }
    })
}

/// The sound records of a file, and the kind and offset of each piece of damage.
fn read(bytes: &[u8]) -> (Vec<Record<'_>>, Vec<(ErrorKind, u64)>) {
    let records = Reader::new(bytes).unwrap().records();
    let damage = records.clone().filter_map(Result::err);
    (records.flatten().collect(), damage.map(|e| (e.kind(), e.offset().unwrap())).collect())
}

#[test]
fn all_twelve_record_types_are_read_in_both_byte_orders() {
    for order in ORDERS {
        let bytes = every_record(order, 0xa5);
        let reader = Reader::new(&bytes).unwrap();
        let Preamble { byte_order, merged, world_size, thread_count, .. } = *reader.preamble();
        assert_eq!((byte_order, merged, world_size, thread_count), (order, false, 8, 5));
        assert_eq!(read(&bytes), (records().to_vec(), vec![]));
        assert_eq!(reader.table().collect::<Vec<_>>(), table());
    }
}

#[test]
fn the_writer_gives_the_same_bytes() {
    for order in ORDERS {
        let mut preamble = Preamble::per_rank(8);
        (preamble.byte_order, preamble.block_size, preamble.thread_count) = (order, 512, 5);
        let mut writer = Writer::new(Cursor::new(Vec::new()), preamble).unwrap();
        records().iter().for_each(|record| writer.write(record).unwrap());
        assert_eq!(writer.finish(&table()).unwrap().into_inner(), every_record(order, 0));
    }
}

#[test]
fn damage_costs_only_the_rest_of_its_block() {
    let bare_event = 1024 + 136 + 128 + 64;
    // An unknown type, an end of log, a time of NaN, a negative rank, and too high a thread.
    for (field, value) in [(20, 12), (20, 0), (0, -1), (12, -1), (16, 1 << 16)] {
        let mut bytes = every_record(ByteOrder::Big, 0);
        bytes[bare_event + field..][..4].copy_from_slice(&i32::to_be_bytes(value));
        let kept = [&records()[..3], &records()[7..]].concat();
        assert_eq!(read(&bytes), (kept, vec![(ErrorKind::Corrupt, bare_event as u64)]));
    }
}

#[test]
fn a_cut_is_reported_wherever_it_falls() {
    let bytes = every_record(ByteOrder::Little, 0);
    for (length, kept, offset) in
        [(1024, 0, 1024), (1200, 1, 1160), (1536, 7, 1536), (2000, 12, 2000), (2060, 12, 2060)]
    {
        let expected = (records()[..kept].to_vec(), vec![(ErrorKind::Cut, offset)]);
        assert_eq!(read(&bytes[..length]), expected, "cut at {length}");
    }
}

#[test]
fn a_record_that_a_killed_process_was_writing_is_no_end_of_log() {
    let mut file = Bytes::new(&PREAMBLE.replace("|2048|", "|0|"), ByteOrder::Little, 0);
    // The file was reserved beyond its last whole block.
    file.header(5).ints(&[600]).pad().header(0).fill_to(2000);
    assert_eq!(read(&file.bytes), (vec![records()[3]], vec![(ErrorKind::Cut, 1056)]));
}

#[test]
fn reading_allocates_nothing() {
    let bytes = every_record(ByteOrder::Big, 0);
    let (reader, mut count) = (Reader::new(&bytes).unwrap(), 0);
    let allocations = allocation_counter::measure(|| count = reader.records().flatten().count());
    assert_eq!((count, allocations.count_total), (12, 0));
}

#[test]
#[cfg(all(unix, feature = "mmap", target_pointer_width = "64"))]
fn records_past_4_gib_are_found() {
    use std::os::unix::fs::FileExt;

    // Blocks of 1 GiB, which are holes but for their first records.
    let block = |number: u64| 1024 + (number << 30);
    let words = PREAMBLE
        .replace("|512|", "|1073741824|")
        .replace("|0|1073741824|2048|", "|5|1073741824|1024|");
    let file = tempfile::NamedTempFile::new().unwrap();
    let put = |bytes: &[u8], offset| file.as_file().write_all_at(bytes, offset).unwrap();
    for number in 0..5 {
        let mut part = Bytes::new(&words, ByteOrder::Little, 0);
        part.real(number as f64).ints(&[0, 0, 0, 5, 5000]).pad().marker((number < 4).into());
        put(&part.bytes[..1024], 0);
        put(&part.bytes[1024..], block(number));
    }
    put(&[0; 4], block(5));
    let trace = trace_format::Trace::open([file.path()]).unwrap();
    assert!(trace.ranks()[0].is_complete());
    assert!(trace.events().map(|event| event.time.seconds()).eq([0.0, 1.0, 2.0, 3.0, 4.0]));
}

#[test]
fn versions_from_02_30_have_fewer_keys() {
    for order in ORDERS {
        let words = "CLOG-02.30|is_big_endian=|ORDER|block_size=|512|num_buffered_blocks=|128|\
            comm_world_size=|8|user_eventID_start=|500|";
        let mut file = Bytes::new(words, order, 0xa5);
        file.header(5).ints(&[600]).pad().marker(0).fill_to(1536);
        let reader = Reader::new(&file.bytes).unwrap();
        let Preamble { minor_version, merged, world_size, user_event_start, .. } =
            *reader.preamble();
        assert_eq!((minor_version, world_size, user_event_start), (30, 8, 500));
        assert_eq!(merged, order == ByteOrder::Big);
        assert_eq!(read(&file.bytes), (vec![records()[3], records()[11]], vec![]));
        assert_eq!(reader.table().count(), 0);
    }
}

#[test]
fn a_bad_preamble_is_refused_by_name() {
    for (from, to, kind, named) in [
        ("02.44", "02.20", ErrorKind::Unsupported, "CLOG-02.20"),
        ("02.44", "02.45", ErrorKind::Unsupported, "CLOG-02.45"),
        ("02.44|", "02.44\n", ErrorKind::NotATrace, "not a CLOG2 file"),
        ("|512|", "|0|", ErrorKind::Limit, "block size"),
        ("|512|", "|2147483647|", ErrorKind::Limit, "block size"),
        ("|512|", "|-1|", ErrorKind::Corrupt, "block_size"),
        ("|8|", "|2000000000|", ErrorKind::Limit, "ranks"),
        ("|5|", "|2000000000|", ErrorKind::Limit, "threads"),
    ] {
        let file = Bytes::new(&PREAMBLE.replace(from, to), ByteOrder::Big, 0);
        let error = Reader::new(&file.bytes).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.to_string().contains(named), "{error}");
    }
}
