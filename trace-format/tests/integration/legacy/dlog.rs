//! No real DLOG file is known, so these bytes are put together from the documented records.

use proptest::prelude::*;
use trace_format::dlog::{Body, Reader, Record, Writer};
use trace_format::{ByteOrder, Format};

use super::*;

fn header(file: &mut Bytes, code: i32, length: i32, time: f64, rank: i32) -> &mut Bytes {
    file.ints(&[code, length]).real(time).ints(&[rank, 77])
}

/// Two ranks, with their descriptions last, in the given types of point, half arrow, pair and
/// communicator.
fn pairs(order: ByteOrder, [point, half, pair, comm]: [i32; 4]) -> Bytes {
    let mut file = Bytes(Vec::new(), order);
    header(&mut file, comm, 32, 0.0, 0).ints(&[0, 0x4400_0000]);
    header(&mut file, comm, 32, 0.0, 1).ints(&[0, 0x4400_0000]);
    header(&mut file, point, 32, 1.0, 0).ints(&[11, 1]);
    header(&mut file, point, 32, 2.0, 0).ints(&[11, 2]);
    header(&mut file, half, 40, 3.0, 0).ints(&[-101, 1, 9, 100]);
    header(&mut file, half, 40, 3.0, 0).ints(&[-101, -1, 9, 100]);
    header(&mut file, half, 40, 4.0, 1).ints(&[-102, 0, 9, 500]);
    header(&mut file, point, 32, 5.0, 0).ints(&[12, 3]);
    header(&mut file, point, 32, 6.0, 0).ints(&[12, 4]);
    header(&mut file, point, 32, 7.0, 1).ints(&[40, 5]);
    for name in ["replaced", "MPI_Send"] {
        header(&mut file, pair, 96, 8.0, 0).ints(&[3, 11, 12, 77]);
        file.text("ghost white", 24).text(name, 32);
    }
    file
}

const PAIRS: [&str; 4] =
    ["0>1 100 elements: 3..4", "MPI_Send on 0: 2..5", "MPI_Send on 0: 1..6", "event 40 on 1: 7"];

/// A file of the later generation, with intervals of both lengths.
pub fn sample(order: ByteOrder) -> Vec<u8> {
    let mut file = pairs(order, [3, 4, 6, 7]);
    header(&mut file, 2, 48, 9.0, 1).ints(&[11, 77]).real(8.0).real(9.0);
    header(&mut file, 2, 44, 11.0, 1).ints(&[11]).real(10.0).real(11.0);
    for name in ["whole", "ignored"] {
        header(&mut file, 5, 88, 12.0, 1).ints(&[11, 77]).text("SteelBlue3", 24).text(name, 32);
    }
    header(&mut file, 1, 24, 12.0, 0);
    file.0
}

#[test]
fn the_earlier_generation_is_read() {
    for order in ORDERS {
        let mut file = pairs(order, [2, 3, 4, 5]);
        header(&mut file, 1, 24, 9.0, 0);
        let trace = open(&[file.0]).unwrap();
        assert_eq!(trace.format(), Format::Dlog);
        assert_eq!(lines(&trace, 1.0), PAIRS);
        assert_eq!(trace.categories()[0].color().rgb(), [248, 248, 255]);
    }
}

#[test]
fn the_later_generation_is_read() {
    for order in ORDERS {
        let trace = open(&[sample(order)]).unwrap();
        assert_eq!(
            lines(&trace, 1.0),
            [&PAIRS[..], &["whole on 1: 8..9", "whole on 1: 10..11"]].concat()
        );
        assert!(trace.warnings().iter().all(|warning| !warning.is_damage()));
    }
}

#[test]
fn the_writer_gives_the_documented_bytes() {
    let mut expected = pairs(ByteOrder::Big, [3, 4, 6, 7]);
    header(&mut expected, 1, 24, 8.0, 0);
    let mut earlier = pairs(ByteOrder::Little, [2, 3, 4, 5]);
    header(&mut earlier, 1, 24, 8.0, 0);
    let mut writer = Writer::new(Vec::new(), ByteOrder::Big);
    Reader::new(&earlier.0)
        .unwrap()
        .records()
        .for_each(|record| writer.write(&record.unwrap()).unwrap());
    let written = writer.finish().unwrap();
    assert_eq!(written.len(), expected.0.len());
    let is_junk = |byte| byte == b'#' || byte == 77;
    assert!(written.iter().zip(expected.0).all(|(&new, old)| new == old || is_junk(old)));
}

fn any_record() -> impl Strategy<Value = Record<'static>> {
    let parts = (0..6, any::<[i32; 4]>(), [any_time(), any_time()], any_text(23), any_text(31));
    let body = parts.prop_map(|(kind, [a, b, c, d], [start, end], color, name)| match kind {
        0 => Body::Interval { state: a, start, end },
        1 => Body::Point { event: a, data: b },
        2 => Body::HalfArrow { event: a, peer: b, tag: c, elements: d },
        3 => Body::IntervalDef { state: a, color, name },
        4 => Body::PairDef { state: a, start: b, end: c, color, name },
        _ => Body::Comm { kind: a, handle: b },
    });
    (any_time(), 0..1000, body).prop_map(|(time, rank, body)| Record { time, rank, body })
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn records_read_back(order in any_order(), records in prop::collection::vec(any_record(), 0..30)) {
        let mut writer = Writer::new(Vec::new(), order);
        records.iter().for_each(|record| writer.write(record).unwrap());
        let bytes = writer.finish().unwrap();
        let mut found: Vec<_> = Reader::new(&bytes).unwrap().records().map(Result::unwrap).collect();
        prop_assert_eq!(found.pop().map(|record| record.body), Some(Body::EndLog));
        prop_assert_eq!(found, records);
    }
}
