use trace_format::ByteOrder;
use trace_format::clog::Reader;
use trace_format::timeline::Item;

use super::*;

fn header(file: &mut Bytes, time: f64, code: i32, words: i32, rank: i32) -> &mut Bytes {
    file.real(time).ints(&[code, words, rank, 77])
}

fn raw(file: &mut Bytes, time: f64, rank: i32, [event, data]: [i32; 2], text: &str) {
    header(file, time, 1, 7, rank).ints(&[event, data, 900, 77]).text(text, 16);
}

/// Two blocks, with a record of every type.
pub fn sample(block_size: usize) -> Vec<u8> {
    let mut file = Bytes(Vec::new(), ByteOrder::Big);
    header(&mut file, 0.0, 7, 9, 0).ints(&[900, 165]).text("clog.c", 40);
    header(&mut file, 0.0, 4, 5, 1).ints(&[101, -1, 91, 900]);
    header(&mut file, 0.0, 8, 4, 1).real(0.25);
    raw(&mut file, 0.0, 0, [-201, 5], "MPI_PROC_NULL");
    raw(&mut file, 1.0, 0, [161, 1], "");
    raw(&mut file, 2.0, 0, [-101, 1], "99 12");
    header(&mut file, 2.0, 3, 6, 0).ints(&[161, 0, 91, 8, 900, 77]);
    raw(&mut file, 3.0, 0, [162, 2], "");
    header(&mut file, 3.0, -1, 3, 0);
    file.0.resize(block_size, b'#');
    header(&mut file, 4.0, 2, 6, 1).ints(&[-102, 99, 0, 91, 12, 900]);
    raw(&mut file, 5.0, 1, [7, 42], "step");
    header(&mut file, 6.0, 5, 6, 0).ints(&[7, 77]).text("checkpoint", 16);
    header(&mut file, 6.0, 6, 10, 0).ints(&[200, 161, 162, 77]);
    file.text("blue:gray3", 24).text("SEND", 16);
    header(&mut file, 1e6, -2, 3, 0);
    file.0
}

#[test]
fn both_block_sizes_are_read() {
    for block_size in [1024, 65_536] {
        let bytes = sample(block_size);
        assert_eq!(Reader::new(&bytes).unwrap().block_size(), block_size);
        let trace = open(&[bytes]).unwrap();
        assert_eq!(
            lines(&trace, 1.0),
            ["SEND on 0: 1..3", "0>1 12 bytes: 2..4", "checkpoint on 1: 5"]
        );
        assert_eq!(warnings(&trace), "");
        let send = &trace.categories()[1];
        assert_eq!((send.is_mpi(), send.color().rgb()), (true, [0, 0, 255]));
        assert_eq!(send.clog2_events(), None);
    }
}

#[test]
fn the_callers_number_and_text_are_cargo() {
    let trace = open(&[sample(1024)]).unwrap();
    let Some(Ok(Item::Instant(instant))) = trace.timeline().last() else { panic!("no instant") };
    let values = trace.category(instant.category).format().decode(instant.cargo);
    let values: Vec<_> = values.map(|(field, value)| format!("{}={value}", field.name())).collect();
    assert_eq!(values, ["data=42", "text=step"]);
}

#[test]
fn early_damage_does_not_hide_the_block_size() {
    for block_size in [1024, 65_536] {
        let mut file = Bytes(Vec::new(), ByteOrder::Big);
        for block in 1..=6 {
            (1..block_size / 64).for_each(|_| raw(&mut file, 1.0, 0, [7, 0], ""));
            header(&mut file, 1.0, if block < 6 { -1 } else { -2 }, 3, 0);
            file.0.resize(block * block_size, 0);
        }
        file.0[if block_size == 1024 { 1024..2560 } else { 112..168 }].fill(0);
        assert_eq!(Reader::new(&file.0).unwrap().block_size(), block_size);
    }
}

#[test]
fn a_bad_record_costs_only_the_rest_of_its_block() {
    let mut bytes = sample(1024);
    bytes[208] = 9;
    let trace = open(&[bytes]).unwrap();
    assert_eq!(lines(&trace, 1.0), ["checkpoint on 1: 5", "?>1: 4"]);
    assert!(warnings(&trace).contains("byte 200"), "{}", warnings(&trace));
}

#[test]
fn a_rank_tells_how_many_of_its_events_come_before_damage() {
    let gaps = |bytes| -> Vec<_> {
        open(&[bytes]).unwrap().ranks().iter().map(|rank| rank.events_before_gap()).collect()
    };
    let mut bytes = sample(1024);
    assert_eq!(gaps(bytes.clone()), [None, None]);
    // Each rank has two records before this one.
    bytes[208] = 9;
    assert_eq!(gaps(bytes), [Some(2), Some(2)]);
}

#[test]
fn an_end_of_log_before_the_last_block_is_damage() {
    for block_size in [1024, 65_536] {
        let mut bytes = sample(block_size);
        // One bit tells the end of a block from the end of the log.
        bytes[427] ^= 1;
        let trace = open(&[bytes]).unwrap();
        assert_eq!(lines(&trace, 1.0), lines(&open(&[sample(block_size)]).unwrap(), 1.0));
        assert!(warnings(&trace).contains("byte 416: an end of log"), "{}", warnings(&trace));
    }
}

#[test]
fn stale_records_in_the_last_block_are_not_read() {
    let mut bytes = sample(1024);
    bytes[427] ^= 1;
    bytes.resize(65_536, 0);
    let records: Result<Vec<_>> = Reader::new(&bytes).unwrap().records().collect();
    assert_eq!(records.unwrap().len(), 9);
}
