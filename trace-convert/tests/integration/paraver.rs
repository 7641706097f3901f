//! Paraver's traces: what they say of calls, messages and hosts, whole or cut.

use std::path::Path;

use serde_json::json;
use trace_format::mpi::Operation;
use trace_format::timeline::Item;
use trace_format::{OpenOptions, Trace};

use crate::common::{Sandbox, fixture, public_trace};

/// A line for each item but `MPI_Init` and `MPI_Finalize`, with times in microseconds.
fn described(trace: &Trace) -> Vec<String> {
    let micros = |time: trace_format::Time| (time.seconds() * 1e6).round();
    let line = |item: Item<'_>| {
        Some(match item {
            Item::State(it) => {
                let (name, times) =
                    (trace.category(it.category).name(), [it.start, it.end].map(micros));
                let members =
                    Vec::from_iter(trace.communicator(it.place.comm).members().map(|it| it.1));
                let details = it
                    .collective
                    .map(|it| format!(" on {members:?} root {} of {}", it.root, it.bytes));
                let frames = it.site.iter().flat_map(|site| &trace.sites()[site.index()].frames);
                let path: String = frames
                    .map(|it| format!(" < {} {it}", it.function.as_deref().unwrap()))
                    .collect();
                (!["MPI_Init", "MPI_Finalize"].contains(&name)).then(|| {
                    format!("{}: {name} {times:?}{}{path}", it.place, details.unwrap_or_default())
                })?
            }
            Item::Message(it) => format!(
                "{}: to {} {:?} {:?} tag {}",
                it.send.place,
                it.receive.place,
                [it.send.time, it.receive.time].map(micros),
                it.send.half.size,
                it.send.half.tag
            ),
            Item::Sample(it) => {
                format!("{}: {} = {}", it.place, trace.counter(it.counter).name(), it.value)
            }
            Item::Instant(it) => {
                let category = trace.category(it.category);
                format!(
                    "{}: {} {:?}",
                    it.place,
                    category.name(),
                    Vec::from_iter(category.format().decode(it.cargo).map(|it| it.1.to_string()))
                )
            }
            other => format!("{other:?}"),
        })
    };
    let mut lines: Vec<_> = trace.timeline().map(Result::unwrap).filter_map(line).collect();
    lines.sort();
    lines
}

fn from_text(text: &str) -> Trace {
    OpenOptions::new().open_bytes([("a.prv", text)]).unwrap()
}

#[test]
fn calls_messages_sites_counters_threads_and_hosts_are_read() {
    let trace = Trace::open([fixture("paraver/ring.prv")]).unwrap();
    let expected = [
        "rank 0, thread 1: solve [300.0, 4000.0]",
        "rank 0: MPI_Bcast [5400.0, 5700.0] on [0, 1, 2] root 1 of 64",
        "rank 0: MPI_Reduce [5900.0, 6100.0] on [2, 0] root 1 of 8",
        "rank 0: MPI_Send [5100.0, 5200.0]",
        "rank 0: PAPI_TOT_INS = 500",
        "rank 0: PAPI_TOT_INS = 750",
        "rank 0: solve [200.0, 5000.0] < solve solve.c:12",
        "rank 0: to rank 1 [5100.0, 5300.0] 1024 bytes tag 9",
        "rank 1: MPI_Bcast [5500.0, 5600.0] on [0, 1, 2] root 1 of 64",
        "rank 1: MPI_Recv [200.0, 5300.0] < exchange_the_whole_halo halo.c:71 < main main.c:23",
        r#"rank 1: Phase ["2", "output"]"#,
        "rank 2: MPI_Bcast [300.0, 5700.0] on [0, 1, 2] root 1 of 64",
        "rank 2: MPI_Reduce [5800.0, 6000.0] on [2, 0] root 1 of 8",
    ];
    assert_eq!(described(&trace), expected);
    assert_eq!(
        Vec::from_iter(trace.ranks().iter().filter_map(|it| it.host())),
        ["alpha", "alpha", "beta"]
    );
    assert!(trace.warnings().is_empty());

    let sandbox = Sandbox::new();
    let report = sandbox
        .json("report", &["pcf", "prv", "row"].map(|it| fixture(&format!("paraver/ring.{it}"))));
    assert_eq!(
        (&report["format"], &report["diagnoses"][0]["ranks"]),
        (&json!("paraver"), &json!([0]))
    );
    assert_eq!(sandbox.ok("dump", &[fixture("paraver/ring.prv")]).text().lines().count(), 36);
}

#[test]
fn without_labels_and_with_other_line_ends_the_calls_are_the_same() {
    let whole = described(&Trace::open([fixture("paraver/ring.prv")]).unwrap());
    let text = std::fs::read_to_string(fixture("paraver/ring.prv")).unwrap();
    let calls = |lines: &[String]| {
        Vec::from_iter(
            lines
                .iter()
                .filter(|it| it.contains("MPI_"))
                .map(|it| it.split(" < ").next().unwrap().to_owned()),
        )
    };
    for ending in ["\n", "\r\n", "\r"] {
        assert_eq!(calls(&described(&from_text(&text.replace('\n', ending)))), calls(&whole));
    }
}

#[test]
fn a_cut_through_a_collective_call_shifts_no_pair() {
    // Rank 0 is inside the first all-reduce at the cut, and rank 1 has not entered the last.
    let text = "#Paraver (01/02/24 at 10:00):400:0:1:2(1:0,1:0),1\n#20240201:CUTTER:RUNAPP:\"a\":5:5:405\nc:1:1:2:1:2\n\
        2:0:1:2:1:50:50000002:10:50100001:8:50100004:1\n2:0:1:1:1:60:50000002:0\n2:0:1:2:1:61:50000002:0\n\
        2:0:1:1:1:100:50000002:10:50100001:8:50100004:1\n2:0:1:2:1:200:50000002:10:50100001:8:50100004:1\n\
        2:0:1:1:1:210:50000002:0\n2:0:1:2:1:211:50000002:0\n\
        2:0:1:1:1:300:50000002:10:50100001:8:50100004:1\n2:0:1:1:1:400:50000002:0:50100004:0\n2:0:1:2:1:400:50000002:0\n";
    let run = trace_convert::Options::new().repair(from_text(text)).unwrap();
    let report = run.whole().report().unwrap();
    let waits = Vec::from_iter(
        report.waits().map(Result::unwrap).map(|it| (it.rank, ((it.end - it.start) * 1e6).round())),
    );
    assert_eq!((waits, report.clock.repaired), (vec![(0, 100.0)], false));
}

#[test]
fn work_that_is_passed_on_is_serialisation_and_the_message_is_transfer() {
    // Each rank works for 4 ms, and the second only starts on a message that takes 20 µs.
    let text = "#Paraver (01/02/24 at 10:00):8020:1:1:2(1:1,1:1)\n2:1:1:1:1:0:1000:1\n2:2:1:2:1:0:50000001:2\n\
        2:1:1:1:1:4000:50000001:1\n2:1:1:1:1:4000:50000001:0\n3:1:1:1:1:4000:4000:2:1:2:1:0:4020:8:0\n\
        2:2:1:2:1:4020:50000001:0\n2:2:1:2:1:8020:1000:1\n";
    let run = trace_convert::Options::new().repair(from_text(text)).unwrap();
    let efficiency = run.whole().report().unwrap().efficiency.unwrap();
    let found =
        [efficiency.serialization, efficiency.transfer].map(|it| (it.unwrap() * 1e4).round());
    assert_eq!(found, [5000.0, 9975.0]);
}

#[test]
fn a_trace_of_states_alone_shows_them_and_damage_costs_only_its_line() {
    let trace = from_text(
        "#Paraver (01/02/24 at 10:00):9_ms:1:1:1(1:1)\n1:1:1:1:1:0:2:1\n1:1:1:1:x\n1:1:1:5:1:0:2:1\n1:1:1:1:1:2:3:12\n1:1:1:1:1:3",
    );
    assert_eq!(
        described(&trace),
        ["rank 0: state 1 [0.0, 2000.0]", "rank 0: state 12 [2000.0, 3000.0]"]
    );
    assert_eq!(
        Vec::from_iter(trace.warnings().iter().map(|it| it.code())),
        ["damaged_parts", "unknown_tasks", "cut_files"]
    );
}

/// The ranks, the messages, their bytes, the MPI calls, and the collective ones among those.
fn counts(path: &Path) -> [i64; 5] {
    let trace = Trace::open([path]).unwrap();
    let mut counts = [trace.ranks().len() as i64, 0, 0, 0, 0];
    for item in trace.timeline().map(Result::unwrap) {
        match item {
            Item::Message(it) => {
                (counts[1], counts[2]) =
                    (counts[1] + 1, counts[2] + it.send.half.size.bytes().unwrap())
            }
            Item::State(it) => {
                let operation = trace.category(it.category).operation();
                counts[3] += i64::from(operation.is_some());
                counts[4] += i64::from(matches!(operation, Some(Operation::Collective(_))));
            }
            _ => {}
        }
    }
    counts
}

#[test]
#[ignore = "needs PUBLIC_TRACES"]
fn public_traces_give_their_counts() {
    for (name, expected) in [
        ("epoch4/epoch_4proc.prv.gz", [4, 2556, 126_528_528, 7496, 1824]),
        ("lulesh-cut/lulesh_7+1_with_uncores_sockets1+2.chop8.prv", [20, 160, 12_508_992, 856, 16]),
        ("pi-2nodes/pi-2node.prv", [8, 0, 0, 48, 16]),
        ("qsort-2004/qsort_beo3.prv", [4, 33, 1_216_880, 137, 63]),
    ] {
        assert_eq!(counts(&public_trace(&format!("paraver/{name}"))), expected, "{name}");
    }
}

#[test]
#[ignore = "needs PUBLIC_TRACES"]
fn a_public_run_has_its_published_efficiencies() {
    let report =
        Sandbox::new().json("report", &[public_trace("paraver/epoch4/epoch_4proc.prv.gz")]);
    for (key, published, points) in [
        ("load_balance", 98.69, 0.5),
        ("parallel", 97.35, 0.5),
        ("serialization", 99.20, 0.2),
        ("transfer", 99.44, 0.2),
    ] {
        let found = 100.0 * report["efficiency"][key].as_f64().unwrap();
        assert!((found - published).abs() <= points, "{key}: {found}");
    }
}
