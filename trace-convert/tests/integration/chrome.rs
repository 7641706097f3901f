//! Chrome's JSON from other tools and from this one, and the formats that are refused by name.

use std::process::Command;

use serde_json::{Value, json};

use crate::common::pftrace::FAULTS;
use crate::common::{Sandbox, fixture, from_env, public_trace};

fn sandbox_with(files: &[(&str, &[u8])]) -> Sandbox {
    let sandbox = Sandbox::new();
    files.iter().for_each(|(name, bytes)| std::fs::write(sandbox.path(name), bytes).unwrap());
    sandbox
}

/// The events of the JSON that `inputs` become, without those that name its tracks.
fn converted(sandbox: &Sandbox, inputs: &[&str]) -> (Vec<Value>, String) {
    let outcome = sandbox.ok("convert --to json -o -", inputs);
    let mut all: Value = serde_json::from_slice(&outcome.stdout).unwrap();
    let events = all["traceEvents"].as_array_mut().unwrap().drain(..);
    (events.filter(|it| it["ph"] != "M").collect(), outcome.stderr)
}

/// Such as `X load 1 0.0+5.0`, for the phase, the name, the process and the times.
fn outline(events: &[Value]) -> Vec<String> {
    let line = |it: &Value| {
        let duration = it.get("dur").map(|dur| format!("+{dur}")).unwrap_or_default();
        format!("{} {} {} {}{duration}", it["ph"], it["name"], it["pid"], it["ts"]).replace('"', "")
    };
    let mut lines: Vec<_> = events.iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn every_kind_of_event_is_read_from_an_unsorted_array_without_an_end() {
    let text = br#"[
        {"ph": "E", "pid": 7, "tid": 1, "ts": 20, "args": {"b": [1, "x y"], "a": 2}},
        {"ph": "B", "name": "outer", "pid": 7, "tid": 1, "ts": 10, "args": {"a": 1, "c": null}},
        {"ph": "s", "name": "job", "id": "0x1", "pid": 7, "tid": 1, "ts": 11},
        {"ph": "f", "name": "job", "id": "0x1", "pid": 10, "tid": "w", "ts": 12},
        {"ph": "f", "name": "job", "id": "0x2", "pid": 10, "tid": "w", "ts": 31, "bp": "e"},
        {"ph": "X", "name": "MPI_Barrier", "pid": 10, "tid": "w", "ts": "30", "dur": 2.5},
        {"ph": "X", "name": "MPI_Barrier", "pid": 7, "tid": 1, "ts": 21, "dur": 1},
        {"ph": "b", "name": "load", "cat": "io", "id": 1, "pid": 7, "ts": 12},
        {"ph": "b", "name": "save", "cat": "io", "id": 2, "pid": 7, "ts": 13},
        {"ph": "e", "cat": "io", "id": 1, "pid": 7, "ts": 14},
        {"ph": "e", "cat": "io", "id": 2, "pid": 7, "ts": 15},
        {"ph": "C", "name": "memory", "pid": 7, "ts": 16, "args": {"used": 3}},
        {"ph": "i", "name": "mark", "pid": 7, "tid": 1, "ts": 17},
    "#;
    let (events, said) = converted(&sandbox_with(&[("a", text)]), &["a"]);
    let expected = [
        "C memory used 1 6.0",
        "X MPI_Barrier 1 11.0+1.0",
        "X MPI_Barrier 2 20.0+2.5",
        "X load 1 2.0+2.0",
        "X outer 1 0.0+10.0",
        "X save 1 3.0+2.0",
        "f job 2 20.0",
        "i mark 1 7.0",
        "s job 1 1.0",
    ];
    assert_eq!(outline(&events), expected);
    let outer = events.iter().find(|it| it["name"] == "outer").unwrap();
    assert_eq!(outer["args"], json!({"c": null, "b": [1, "x y"], "a": 2}));
    assert!(!said.contains("warning"), "{said}");
}

#[test]
fn flows_of_two_files_stay_apart() {
    let text = br#"{"traceEvents": [
        {"ph": "X", "name": "a", "pid": 1, "tid": 1, "ts": 0, "dur": 1, "bind_id": 5, "flow_out": true},
        {"ph": "X", "name": "b", "pid": 1, "tid": 2, "ts": 2, "dur": 1, "bind_id": 5, "flow_in": true}]}"#;
    let (events, _) =
        converted(&sandbox_with(&[("a.json", text), ("b.json", text)]), &["a.json", "b.json"]);
    let mut ends: Vec<_> =
        events.iter().filter_map(|it| Some((it["id"].as_u64()?, it["pid"].as_u64()?))).collect();
    ends.sort_unstable();
    assert!(
        matches!(ends[..], [(a, 1), (b, 1), (c, 2), (d, 2)] if a == b && c == d && a != c),
        "{ends:?}"
    );
}

#[test]
fn what_pytorch_writes_wrongly_is_mended_and_damage_costs_only_its_event() {
    let text = br#"{"deviceProperties": [], "traceName": "C:\Users\x.json", "traceEvents": [
        {"ph": "X", "name": "get("key")", "pid": 1, "tid": 1, "ts": 1, "dur": 2, "args": {"occupancy": N/A}},
        {"ph": "X", "name": "lost", "pid": 1, ??? "args": {"a": {}}},
        {"ph": "X", "name": "negative", "pid": 1, "tid": 1, "ts": 4, "dur": -3},
        {"ph": "i", "name": "Record Window End", "pid": "", "tid": "", "ts": 9e12},
        {"ph": "X", "name": "cut", "pid": 1, "ti"#;
    let sandbox = sandbox_with(&[("a", text)]);
    let (events, _) = converted(&sandbox, &["a"]);
    assert_eq!(outline(&events), [r"X get(\key\) 1 0.0+2.0", "X negative 1 3.0+0.0"]);
    assert_eq!(events[0]["args"], json!({"occupancy": "N/A"}));
    let codes = json!([
        "mended_events",
        "damaged_parts",
        "negative_durations",
        "cut_files",
        "late_window_ends"
    ]);
    assert_eq!(sandbox.json("info", &["a"])["warning_codes"], codes);
    assert_eq!(
        sandbox.ok("dump", &["a"]).text().lines().filter(|line| line.starts_with("event ")).count(),
        3
    );
}

#[test]
fn our_own_json_reads_back_as_the_same_trace_with_the_same_waits() {
    for input in [
        "mpe/comms",
        "mpe/io",
        "mpe/user",
        "mpe/threads",
        "otf2/python-devices",
        "pytorch/ddp3/rank-1.json.gz",
    ] {
        let (sandbox, original) = (Sandbox::new(), [fixture(input)]);
        sandbox.ok("convert -o first.json", &original);
        sandbox.ok("convert --waits -o waits.json", &original);
        let first: Value = serde_json::from_slice(&sandbox.read("first.json")).unwrap();
        let first: Vec<_> = first["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["ph"] != "M")
            .cloned()
            .collect();
        // The first record of a log may be one that is not drawn, so times count from the first that is.
        let described = |events: &[Value]| {
            let nanos = |it: &Value| (it["ts"].as_f64().unwrap() * 1e3).round() as u64;
            let (origin, mut events) = (events.iter().map(nanos).min().unwrap(), events.to_vec());
            events.iter_mut().for_each(|it| it["ts"] = (nanos(it) - origin).into());
            events.iter_mut().for_each(Value::sort_all_objects);
            let mut all: Vec<_> = events
                .iter()
                .map(|it| {
                    format!(
                        "{:?} {} {}",
                        outline(std::slice::from_ref(it)),
                        it["args"],
                        it.get("comm").filter(|_| it.get("cat").is_none()).unwrap_or(&Value::Null)
                    )
                })
                .collect();
            all.sort();
            all
        };
        for name in ["first.json", "waits.json"] {
            let [expected, found] =
                [&first, &converted(&sandbox, &[name]).0].map(|events| described(events));
            assert_eq!(expected.iter().zip(&found).find(|(a, b)| a != b), None, "{input}");
            assert_eq!(expected.len(), found.len(), "{input}");
        }
        if input == "mpe/threads" {
            let [before, after] =
                [sandbox.json("report", &original), sandbox.json("report", &["first.json"])]
                    .map(|it| it["breakdown"]["wait_s"].as_f64().unwrap());
            assert!(
                (before - after).abs() <= 1e-3 * before,
                "{input}: {before} s became {after} s"
            );
        }
    }
}

#[test]
fn a_folder_does_not_stand_for_what_its_logs_were_converted_to() {
    let sandbox = Sandbox::new();
    for rank in 0..3 {
        std::fs::copy(
            fixture(&format!("pytorch/ddp3/rank-{rank}.json.gz")),
            sandbox.path(&format!("{rank}")),
        )
        .unwrap();
    }
    sandbox.ok("convert -o merged.json", &["."]);
    sandbox.ok("convert --overview -o overview.json", &["."]);
    sandbox.ok("report -o report.json", &["."]);
    assert_eq!(sandbox.json("info", &["."])["files"], 3);
}

#[test]
fn formats_that_are_not_read_are_refused_by_name() {
    let tau =
        [&60_000_u32.to_le_bytes()[..], &[0; 4], &3_u64.to_le_bytes(), &[1; 8]].concat().repeat(8);
    for (bytes, words) in [
        (&tau[..], "tau2slog2"),
        (b"12 dynamic_trace_events\n# FunctionId Group Tag\n", "TAU"),
        (b"# made by a simulator\n%EventDef PajeDefineContainerType 0\n", "Paje"),
        (b"\xff\xaa\xddDUMPI\0\0\0\0\0\0\0\0", "dumpi2otf2"),
        (b"hostname=a\nnumprocs=2\nfileprefix=dumpi-1\n", "DUMPI"),
        (b"1:1\n2:2,a\n", "OTF 1"),
        (b"NVIDIA Tegra Profiler Report 2025@1@1\n", "Nsight"),
    ] {
        let outcome = sandbox_with(&[("a", bytes)]).run("info", &["a"]);
        assert!(
            outcome.code == Some(1) && outcome.stderr.contains(words),
            "{words}: {}",
            outcome.stderr
        );
    }
}

#[test]
#[ignore = "needs PUBLIC_TRACES and PERFETTO_QUERY"]
fn pytorch_and_paraver_import_clean_into_perfetto_with_all_slices_and_flows() {
    use trace_format::timeline::Item;
    let public = [
        "pytorch/dlrm8",
        "pytorch/nccl-args",
        "pytorch/gloo-rank34",
        "pytorch/array-begin-end/allreduce_tp4.json",
        "paraver/epoch4/epoch_4proc.prv.gz",
        "paraver/lulesh-cut/lulesh_7+1_with_uncores_sockets1+2.chop8.prv",
        "paraver/pi-2nodes/pi-2node.prv",
        "paraver/qsort-2004/qsort_beo3.prv",
    ];
    for input in public
        .map(public_trace)
        .into_iter()
        .chain(["pytorch/ddp3", "pytorch/ddp3-no-shapes"].map(fixture))
    {
        let (sandbox, trace) = (Sandbox::new(), trace_format::Trace::open([&input]).unwrap());
        let (mut slices, mut flow_ends) = (0, 0);
        for item in trace.timeline().map(Result::unwrap) {
            let (more_slices, more_ends) = match item {
                Item::Message(_) => (2, 2),
                Item::Link(_) => (0, 1),
                Item::Sample(_) => (0, 0),
                _ => (1, 0),
            };
            (slices, flow_ends) = (slices + more_slices, flow_ends + more_ends);
        }
        // An import takes seconds, so JSON is tried only where flows may go to the wrong slice.
        let has_ties = input.ends_with("dlrm8") || input.ends_with("ddp3");
        for name in ["out.pftrace"].into_iter().chain(has_ties.then_some("out.json")) {
            sandbox.ok(&format!("merge -o {name}"), &[&input]);
            // A flow to a kernel is a stray unless it comes from the launch of that kernel.
            let counts = "SELECT (SELECT count(*) FROM slice) AS slices, (SELECT count(*) FROM flow) AS flows, (SELECT count(*) \
                FROM flow JOIN slice a ON slice_out = a.id JOIN slice b ON slice_in = b.id WHERE b.category = 'kernel' AND \
                extract_arg(a.arg_set_id, 'ARGS.correlation') IS NOT extract_arg(b.arg_set_id, 'ARGS.correlation')) AS strays";
            let counts = counts.replace("ARGS", if name == "out.json" { "args" } else { "debug" });
            let output = Command::new(from_env("PERFETTO_QUERY"))
                .arg(sandbox.path(name))
                .args([FAULTS, &counts])
                .output()
                .unwrap();
            let text = String::from_utf8(output.stdout).unwrap();
            let rows: Vec<_> = text.split("\n\n").flat_map(|table| table.lines().skip(1)).collect();
            assert_eq!(rows, [format!("{slices},{},0", flow_ends / 2)], "{input:?} as {name}");
        }
    }
}
