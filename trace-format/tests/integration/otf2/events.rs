//! What records become that no fixture has.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use trace_format::otf2::Body::*;
use trace_format::otf2::{Definition, IdMap, LocalDefinition, MetricValue, Record, Value};
use trace_format::timeline::{Item, Message};
use trace_format::{EventKind, Request, Trace};

use super::archive::{Archive, NONE};
use super::warning_codes;

/// A rank's events as short lines, with the members of any communicator but the world.
fn lines(trace: &Trace, rank: u32) -> Vec<String> {
    let line = |event: trace_format::Event<'_>| {
        let text = match event.kind {
            EventKind::Enter(mark) | EventKind::Instant(mark) => {
                let category = trace.category(mark.category);
                let values = category.format().decode(mark.cargo);
                let values = values.map(|(field, value)| format!(" {}={value}", field.name()));
                let frames = mark.site.iter().flat_map(|site| &trace.sites()[site.index()].frames);
                let text = values.chain(frames.map(|frame| format!(" <{frame}")));
                category.name().to_owned() + &text.collect::<String>()
            }
            EventKind::Leave(_) => "end".to_owned(),
            EventKind::Collective(call) => format!("root {} bytes {}", call.root, call.bytes),
            EventKind::Partner(it) => format!("{:?} {} bytes {}", it.relation, it.rank, it.bytes),
            EventKind::Request(Request::Collective(id, _)) => format!("start {}", id.0),
            EventKind::Request(Request::Complete(id)) => format!("complete {}", id.0),
            EventKind::Counter(reading) => {
                let counter = trace.counter(reading.counter);
                format!("{} {} {}", counter.name(), reading.value, counter.unit())
            }
            EventKind::Stack(sample) => {
                let frames = sample.stack.into_iter().flat_map(|it| trace.stacks().frames(it));
                format!("stack{}", frames.map(|frame| format!(" <{frame}")).collect::<String>())
            }
            other => format!("{other:?}"),
        };
        let members = trace.communicator(event.place.comm).members().map(|(_, rank)| rank);
        match event.place.comm.index() {
            0 => text,
            comm => format!("{text} on {comm}{:?}", members.collect::<Vec<_>>()),
        }
    };
    trace.rank_events(rank).map(line).collect()
}

fn messages(trace: &Trace) -> Vec<Message> {
    let message = |item| match item {
        Ok(Item::Message(message)) => Some(message),
        Ok(Item::Unmatched(end)) => panic!("{end:?} has no partner"),
        _ => None,
    };
    trace.timeline().filter_map(message).collect()
}

#[test]
fn ids_are_mapped_and_clock_offsets_applied() {
    let mut archive = Archive::new(1);
    let regions = ["a", "b"].map(|name| u64::from(archive.region(name)));
    let map = IdMap::Dense(regions[..].into());
    archive.define_local(0, LocalDefinition::MappingTable { kind: 3, map });
    for (time, offset) in [(100, 1000), (200, 1050), (300, 1050)] {
        archive.define_local(0, LocalDefinition::ClockOffset { time, offset, deviation: 0.0 });
    }
    for (time, region) in [(0, 1), (101, 0), (103, 1), (500, 0)] {
        archive.record(0, Record::new(time, Enter { region }));
    }
    let trace = archive.open();
    assert_eq!(lines(&trace, 0)[..2], ["b <app.c:10", "a <app.c:10"]);
    // The first line goes on backwards, and halves round to even.
    let times: Vec<_> = trace.events().map(|event| event.time.seconds()).collect();
    assert_eq!(times, [950.0, 1101.0, 1105.0, 1550.0]);
}

#[test]
fn a_collective_call_starts_on_the_communicator_that_its_end_names() {
    let mut archive = Archive::new(3);
    archive.comm(1, &[2, 0]);
    let end = |operation, root, sent, received| MpiCollectiveEnd {
        operation,
        comm: 1,
        root,
        sent,
        received,
    };
    archive.call(0, "MPI_Bcast", &[MpiCollectiveBegin {}, end(1, 1, 16, 8)]);
    archive.call(0, "MPI_Allreduce", &[MpiCollectiveBegin {}, end(11, NONE, 16, 16)]);
    archive.call(0, "MPI_Barrier", &[]);
    archive.call(0, "MPI_Ireduce", &[NonBlockingCollectiveRequest { request: 7 }]);
    let (operation, comm, root, sent, received, request) = (12, 1, 0, 4, 0, 7);
    archive.call(
        0,
        "MPI_Wait",
        &[NonBlockingCollectiveComplete { operation, comm, root, sent, received, request }],
    );
    assert_eq!(
        lines(&archive.open(), 0).join("; "),
        "MPI_Bcast on 1[2, 0]; root 1 bytes 8 on 1[2, 0]; end on 1[2, 0]; \
         MPI_Allreduce on 1[2, 0]; root -1 bytes 8 on 1[2, 0]; end on 1[2, 0]; \
         MPI_Barrier on 2[0]; end on 2[0]; \
         MPI_Ireduce; start 7 on 1[2, 0]; root 0 bytes 4 on 1[2, 0]; end; MPI_Wait; complete 7; end"
    );
}

#[test]
fn peers_are_found_on_every_kind_of_communicator() {
    let mut archive = Archive::new(4);
    archive.group(1, 5, 1, &[3, 1]);
    archive.group(2, 5, 0, &[2, 0]);
    archive.group(3, 6, 0, &[]);
    archive.group(4, 5, 0, &[1, 3]);
    for id in [1, 3] {
        archive.define(Definition::Comm { id, name: NONE, group: id, parent: NONE, flags: None });
    }
    archive.define(Definition::InterComm {
        id: 2,
        name: NONE,
        group_a: 2,
        group_b: 4,
        common: 0,
        flags: 0,
    });
    for (comm, from, receiver, to, sender) in
        [(1, 1, 3, 3, 1), (2, 0, 1, 3, 1), (2, 1, 0, 2, 0), (3, 2, 0, 2, 0)]
    {
        archive.log(from, &[MpiSend { receiver, comm, tag: 0, bytes: 0 }]);
        archive.log(to, &[MpiRecv { sender, comm, tag: 0, bytes: 0 }]);
    }
    let ends =
        |it: &Message| [it.send, it.receive].map(|end| (end.place.rank, end.place.comm_rank));
    let mut found: Vec<_> = messages(&archive.open()).iter().map(ends).collect();
    found.sort();
    assert_eq!(found, [[(0, 1), (3, 1)], [(1, 0), (2, 0)], [(1, 1), (3, 0)], [(2, 0), (2, 0)]]);
}

#[test]
fn windows_and_files_are_communicators() {
    let mut archive = Archive::new(2);
    archive.define(Definition::RmaWin { id: 0, name: NONE, comm: 0, flags: None });
    let name = archive.string("/data");
    archive.define(Definition::IoRegularFile { id: 0, name, node: NONE });
    archive.define(Definition::IoHandle {
        id: 0,
        name: NONE,
        io_file: 0,
        paradigm: 0,
        flags: 0,
        comm: 0,
        parent: NONE,
    });
    archive.call(0, "MPI_Win_create", &[RmaWinCreate { window: 0 }]);
    archive.call(0, "MPI_Put", &[RmaPut { window: 0, target: 1, bytes: 64, matching: 0 }]);
    let begin = IoOperationBegin { handle: 0, mode: 1, flags: 2, bytes: 9, matching: 5 };
    archive.call(
        0,
        "MPI_File_write_all",
        &[begin, IoOperationComplete { handle: 0, bytes: 8, matching: 5 }],
    );
    assert_eq!(
        lines(&archive.open(), 0).join("; "),
        "MPI_Win_create; end; MPI_Put on 1[0, 1]; Put 1 bytes 64 on 1[0, 1]; end on 1[0, 1]; \
         MPI_File_write_all on 2[0, 1]; I/O write file=/data bytes=8; end on 2[0, 1]"
    );
}

#[test]
fn calling_contexts_and_regions_give_sites() {
    let mut archive = Archive::new(1);
    let [main, solve, send] = ["main", "solve", "MPI_Send"].map(|name| archive.region(name));
    let file = archive.string("app.c");
    for (id, region, line) in [(0, main, 20), (1, solve, 40), (2, send, 0)] {
        archive.define(Definition::SourceCodeLocation { id, file, line });
        archive.define(Definition::CallingContext {
            id,
            region,
            source: id,
            parent: id.wrapping_sub(1),
        });
    }
    archive.log(
        0,
        &[
            CallingContextEnter { context: 2, unwind_distance: 4 },
            CallingContextLeave { context: 2 },
        ],
    );
    archive.log(0, &[CallingContextSample { context: 0, unwind_distance: 1, generator: 0 }]);
    archive.log(0, &[Enter { region: solve }, Enter { region: send }]);
    assert_eq!(
        lines(&archive.open(), 0),
        [
            "MPI_Send <app.c:40 <app.c:20",
            "end",
            "stack <app.c:20",
            "sample in main <app.c:20",
            "solve <app.c:10",
            "MPI_Send <solve"
        ]
    );
}

#[test]
fn attributes_and_parameters_become_values_and_the_rest_is_counted() {
    let mut archive = Archive::new(1);
    let (region, name) = (archive.region("malloc"), archive.string("size"));
    archive.define(Definition::Attribute { id: 0, name, value_type: 4, description: None });
    archive.define(Definition::Parameter { id: 0, name, kind: 1 });
    for value in [Value::U64(512), Value::F64(0.5)] {
        let attributes = [(0, value)];
        archive.record(
            0,
            Record { time: 0, attributes: attributes[..].into(), body: Enter { region } },
        );
    }
    archive.log(0, &[ParameterInt { parameter: 0, value: -3 }, ThreadJoin { paradigm: 3 }]);
    let trace = archive.open();
    assert_eq!(
        lines(&trace, 0)[..3],
        ["malloc size=512 <app.c:10", "malloc <app.c:10", "size value=-3"]
    );
    assert_eq!(warning_codes(&trace), ["otf2_records_left_out"]);
    assert_eq!(trace.warnings().iter().next().unwrap().count(), 2);
}

#[test]
fn streams_metrics_and_flushes_join_their_process_in_time_order() {
    let mut archive = Archive::new(1);
    let [device, name, unit] = ["GPU 0", "power", "W"].map(|text| archive.string(text));
    archive.define(Definition::LocationGroup {
        id: 1,
        name: device,
        kind: 2,
        node: NONE,
        creator: Some(0),
    });
    archive.location(1, "", 3, 0);
    archive.location(2, "stream", 2, 1);
    let (source, mode, value_type, base, exponent) = (0, 0x11, 10, 1, 3);
    archive.define(Definition::MetricMember {
        id: 0,
        name,
        description: NONE,
        source,
        mode,
        value_type,
        base,
        exponent,
        unit,
    });
    archive.define(Definition::MetricClass {
        id: 0,
        members: [0][..].into(),
        occurrence: 2,
        recorder_kind: None,
    });
    archive.define(Definition::MetricInstance {
        id: 1,
        class: 0,
        recorder: 1,
        scope_kind: 1,
        scope: 1,
    });
    let (region, values) = (archive.region("kernel"), [MetricValue::from(0.25)]);
    archive.record(0, Record::new(2, BufferFlush { end: 6 }));
    archive.record(0, Record::new(2, MeasurementOnOff { mode: 2 }));
    archive.record(0, Record::new(6, MeasurementOnOff { mode: 1 }));
    archive.record(1, Record::new(3, Metric { metric: 1, values: values[..].into() }));
    archive.record(2, Record::new(1, Enter { region }));
    archive.record(2, Record::new(4, Leave { region }));
    let trace = archive.open();
    assert_eq!(
        lines(&trace, 0),
        [
            "kernel <app.c:10",
            "Pause",
            "TRACE BUFFER FLUSH",
            "power (GPU 0) 250 W",
            "end",
            "end",
            "Resume"
        ]
    );
    let places: Vec<_> =
        trace.events().map(|it| (it.time.seconds() as u32, it.place.thread)).collect();
    assert_eq!(places, [(1, 1), (2, 0), (2, 0), (3, 0), (4, 1), (6, 0), (6, 0)]);
    assert_eq!(trace.ranks()[0].thread_name(1), Some("stream"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// Each message has its own size. Its receive is blocking, non-blocking or a matched probe's,
    /// and the latter two complete after any number of later postings.
    #[test]
    fn receives_pair_in_the_order_in_which_they_were_posted(
        plan in prop::collection::vec((0..3_u32, 0..3_u8, 0..12_u64), 1..40),
    ) {
        let (mut archive, mut steps) = (Archive::new(2), Vec::new());
        for (bytes, &(tag, way, delay)) in (0..).zip(&plan) {
            archive.log(0, &[MpiSend { receiver: 1, comm: 0, tag, bytes }]);
            let (sender, comm, request, message) = (0, 0, bytes, bytes);
            let (start, end) = match way {
                0 => (MpiRecv { sender, comm, tag, bytes }, None),
                1 => (MpiIrecvRequest { request }, Some(MpiIrecv { sender, comm, tag, bytes, request })),
                _ => (MpiProbe { sender, comm, tag, message }, Some(MpiMrecv { message, bytes })),
            };
            steps.push((2 * bytes, start));
            steps.extend(end.map(|end| (2 * (bytes + delay) + 1, end)));
        }
        steps.sort_by_key(|step| step.0);
        steps.iter().for_each(|step| archive.log(1, &[step.1]));
        let messages = messages(&archive.open());
        prop_assert_eq!(messages.len(), plan.len());
        prop_assert!(messages.iter().all(|it| it.send.half.size == it.receive.half.size));
    }
}
