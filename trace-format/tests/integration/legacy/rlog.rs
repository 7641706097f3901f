use proptest::collection::vec;
use proptest::prelude::*;
use trace_format::rlog::{Arrow, Description, HalfArrow, Interval, Reader, Record, Writer};
use trace_format::timeline::Item;
use trace_format::{ByteOrder, Direction, ErrorKind, Time, Trace, irlog};

use super::*;

fn irlog(order: ByteOrder, records: &[irlog::Record<'_>]) -> Vec<u8> {
    let mut writer = irlog::Writer::new(Vec::new(), order);
    records.iter().for_each(|record| writer.write(record).unwrap());
    writer.finish().unwrap()
}

#[test]
fn every_layout_gives_the_counts_of_the_reference_tools() {
    for (path, expected) in [
        ("nested4", [4, 744, 80, 10]),
        ("nested4/nested4.rlog", [4, 744, 80, 10]),
        ("fanin3", [3, 576, 150, 120]),
        ("fanin3/fanin3.rlog", [3, 576, 150, 120]),
        // It flags 14 arrows as backward, but one of those has equal times.
        ("fanin3/fanin3.aligned.rlog", [3, 576, 150, 13]),
        ("legacyA", [2, 102, 20, 9]),
        ("legacyA/legacyA.rlog", [2, 62, 20, 9]),
        ("legacyB", [2, 102, 20, 9]),
        ("legacyB/legacyB.rlog", [2, 102, 20, 9]),
    ] {
        let trace = Trace::open([fixture("rlog").join(path)]).unwrap();
        let mut counts = [trace.ranks().len(), 0, 0, 0];
        for item in trace.timeline() {
            match item.unwrap() {
                Item::State(_) => counts[1] += 1,
                Item::Message(message) => {
                    assert_eq!(message.send.half.size.bytes(), None);
                    counts[2] += 1;
                    counts[3] += usize::from(message.is_backward());
                }
                other => panic!("{path}: {other:?}"),
            }
        }
        assert_eq!((counts, &*warnings(&trace)), (expected, ""), "{path}");
    }
}

#[test]
fn a_rewritten_irlog_differs_only_by_zeroing_junk() {
    let original = read_fixture("rlog/nested4/log1.irlog");
    let records: Vec<_> =
        irlog::Reader::new(&original).unwrap().records().map(Result::unwrap).collect();
    let copy = irlog(ByteOrder::Little, &records);
    assert_eq!(copy.len(), original.len());
    assert!(copy.iter().zip(&original).all(|(&new, &old)| new == old || new == 0));
    assert!(irlog::Reader::new(&copy).unwrap().records().map(Result::unwrap).eq(records));
}

#[test]
fn layout_a_is_read_in_both_byte_orders() {
    for order in ORDERS {
        let mut file = Bytes(Vec::new(), order);
        // Nine descriptions and five arrows would also fit the later lengths.
        file.ints(&[0, 8, 0, 1, 1, 9 * 64]);
        for state in 0..8 {
            file.ints(&[state, 77]).text("  0 128 255", 24).text("work", 32);
        }
        file.ints(&[500, 77]).text("red?", 24).text("RLOG_DISK", 32).ints(&[2, 5 * 32]);
        for from in [0, 0, 0, 0, -1] {
            file.ints(&[from, 1, 7, 10]).real(if from < 0 { -1.0 } else { 3.0 }).real(2.0);
        }
        file.ints(&[9, 4, 0, 3, 44, 1, 1, 1, 1, 3, 77, 0]).real(1.0).real(4.0);

        let trace = open(&[file.0]).unwrap();
        let mut expected = vec!["?>1: 2"];
        expected.extend(["0>1 10 elements: 3..2"; 4]);
        expected.push("work on 1: 1..4");
        assert_eq!(lines(&trace, 1.0), expected);
        assert_eq!(trace.categories()[1].color().rgb(), [0, 128, 255]);
        let example = format!("{}, byte 768: type 9", trace.paths()[0].display());
        assert_eq!(
            warnings(&trace),
            format!("sections of an unknown type, skipped: 1 ({example})\n")
        );
    }
}

#[test]
fn wildcards_are_counted_and_calls_to_nobody_are_not() {
    let half = |direction, rank, peer, tag, seconds| {
        let time = Time::from_seconds(seconds);
        irlog::Record::HalfArrow(HalfArrow { direction, rank, peer, tag, elements: 3, time })
    };
    let sends = [(1, 5, 1.0), (1, 6, 2.0), (1, 7, 3.0), (-1, 7, 4.0)]
        .map(|(peer, tag, time)| half(Direction::Send, 0, peer, tag, time));
    let receives = [(-2, 5, 5.0), (0, -1, 6.0), (0, 7, 7.0)]
        .map(|(peer, tag, time)| half(Direction::Receive, 1, peer, tag, time));
    let trace = open(&[irlog(ByteOrder::Big, &receives), irlog(ByteOrder::Big, &sends)]).unwrap();
    assert_eq!(
        lines(&trace, 1.0),
        ["?>1: 5", "?>1: 6", "0>1 3 elements: 3..7", "0>?: 1", "0>?: 2"]
    );
    assert_eq!(warnings(&trace), "");
}

#[test]
fn wrong_sets_of_files_are_noticed() {
    let log = |case: &str, rank| read_fixture(&format!("rlog/{case}/log{rank}.irlog"));
    let trace = open(&[log("nested4", 0), log("nested4", 1), log("nested4", 2)]).unwrap();
    assert_eq!(warnings(&trace), "ranks of the run that are missing: 1 (rank 3 of 4)\n");
    for other in [log("nested4", 0), log("legacyB", 1)] {
        assert_eq!(open(&[log("nested4", 0), other]).unwrap_err().kind(), ErrorKind::Mismatch);
    }
}

#[test]
fn a_section_is_held_to_its_limit_and_its_count() {
    let writer = || Writer::new(Vec::new(), ByteOrder::Little, 0..=0, &[]).unwrap();
    writer().begin_arrows(53_687_091).unwrap();
    writer().begin_rank(0, &[67_108_863]).unwrap();
    for outcome in [writer().begin_arrows(53_687_092), writer().begin_rank(0, &[67_108_863, 1])] {
        let error = outcome.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit);
        assert!(error.to_string().contains("2 GiB limit of an RLOG section"), "{error}");
    }
    let mut short = writer();
    short.begin_arrows(1).unwrap();
    assert_eq!(short.finish().unwrap_err().kind(), ErrorKind::InvalidInput);
}

fn any_description() -> impl Strategy<Value = Description<'static>> {
    (any::<i32>(), any_text(23), any_text(39)).prop_map(|(state, color, name)| Description {
        state,
        color,
        name,
    })
}

fn any_interval() -> impl Strategy<Value = Interval> {
    (any::<[i32; 3]>(), any_time(), any_time())
        .prop_map(|([rank, state, level], start, end)| Interval { rank, state, level, start, end })
}

fn any_arrow() -> impl Strategy<Value = Arrow> {
    (any::<[i32; 4]>(), any_time(), any_time()).prop_map(
        |([from, to, tag, elements], sent, received)| Arrow {
            from,
            to,
            tag,
            elements,
            sent,
            received,
        },
    )
}

fn any_irlog_record() -> impl Strategy<Value = irlog::Record<'static>> {
    let half = (any::<bool>(), any::<[i32; 4]>(), any_time());
    prop_oneof![
        any_description().prop_map(irlog::Record::Description),
        any_interval().prop_map(irlog::Record::Interval),
        any::<[i32; 2]>().prop_map(|[handle, rank]| irlog::Record::Comm { handle, rank }),
        half.prop_map(|(is_send, [rank, peer, tag, elements], time)| {
            let direction = if is_send { Direction::Send } else { Direction::Receive };
            irlog::Record::HalfArrow(HalfArrow { direction, rank, peer, tag, elements, time })
        }),
    ]
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn an_irlog_reads_back(order in any_order(), mut records in vec(any_irlog_record(), 0..30)) {
        let bytes = irlog(order, &records);
        let reader = irlog::Reader::new(&bytes).unwrap();
        prop_assert_eq!(reader.byte_order(), order);
        records.insert(0, irlog::Record::Description(Description::DISK));
        records.push(irlog::Record::EndLog);
        prop_assert_eq!(reader.records().map(Result::unwrap).collect::<Vec<_>>(), records);
    }

    #[test]
    fn an_rlog_reads_back(
        order in any_order(),
        descriptions in vec(any_description(), 0..18),
        arrows in vec(any_arrow(), 0..10),
        ranks in vec(vec(vec(any_interval(), 0..4), 0..4), 1..4),
    ) {
        let highest_rank = ranks.len() as i32 - 1;
        let mut writer = Writer::new(Vec::new(), order, 0..=highest_rank, &descriptions).unwrap();
        writer.begin_arrows(arrows.len() as u64).unwrap();
        arrows.iter().for_each(|arrow| writer.write_arrow(arrow).unwrap());
        for (rank, levels) in (0..).zip(&ranks) {
            let counts: Vec<_> = levels.iter().map(|level| level.len() as u64).collect();
            writer.begin_rank(rank, &counts).unwrap();
            levels.iter().flatten().for_each(|interval| writer.write_interval(interval).unwrap());
        }
        let bytes = writer.finish().unwrap();

        let mut records = Reader::new(&bytes).unwrap().records().map(Result::unwrap);
        let opening = [Record::Header { lowest_rank: 0, highest_rank }].into_iter()
            .chain(descriptions.into_iter().map(Record::Description))
            .chain(arrows.into_iter().map(Record::Arrow));
        for expected in opening {
            prop_assert_eq!(records.next(), Some(expected));
        }
        for (rank, levels) in (0..).zip(ranks) {
            let Some(Record::Levels(found)) = records.next() else { panic!("no section") };
            prop_assert_eq!(found.rank(), rank);
            prop_assert!(found.counts().eq(levels.iter().map(|level| level.len() as i32)));
            for interval in levels.concat() {
                prop_assert_eq!(records.next(), Some(Record::Interval(interval)));
            }
        }
        prop_assert_eq!(records.next(), None);
    }
}
