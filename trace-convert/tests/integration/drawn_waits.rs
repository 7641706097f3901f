//! `--waits`: the analysis in Perfetto's formats and in SLOG2.

use crate::common::pftrace::{Pftrace, Slice};
use crate::common::{Sandbox, fixture};
use serde_json::json;
use trace_format::Time;
use trace_format::log::{Description, Options, Run};

/// Rank 2 is late for rank 1, which is therefore late for rank 0.
fn chain() -> Sandbox {
    let (sandbox, run) = (Sandbox::new(), Run::start(3));
    std::fs::create_dir(sandbox.path("logs")).unwrap();
    for (rank, receive_times, send_time) in
        [(0, Some([1.0, 8.5]), None), (1, Some([2.0, 7.5]), Some(8.0)), (2, None, Some(7.0))]
    {
        let path = sandbox.path(&format!("logs/rank{rank}.clog2"));
        let log = Options::new().simulated().create(path, run, rank).unwrap();
        let [send, receive] =
            ["MPI_Send", "MPI_Recv"].map(|name| log.describe_state(Description::new(name)));
        if let Some([start, end]) = receive_times.map(|times| times.map(Time::from_seconds)) {
            log.at(start).enter(receive, &[]);
            log.at(end).receive(rank + 1, 0, 8).leave(receive, &[]);
        }
        if let Some(start) = send_time.map(Time::from_seconds) {
            log.at(start).enter(send, &[]).send(rank - 1, 0, 8);
            log.at(start + 0.25).leave(send, &[]);
        }
    }
    sandbox
}

fn seconds(slice: &Slice) -> [f64; 2] {
    [slice.start, slice.end].map(|time| time as f64 / 1e9)
}

fn waited(trace: &Pftrace) -> f64 {
    trace.of_category("wait").map(seconds).map(|[start, end]| end - start).sum()
}

#[test]
fn a_wait_lies_in_its_call_and_names_its_cause() {
    for trace in chain().perfetto("--waits", &["logs"]) {
        let waits: Vec<_> = trace.of_category("wait").collect();
        assert_eq!(
            waits.iter().copied().map(seconds).collect::<Vec<_>>(),
            [[1.0, 8.0], [2.0, 7.0]]
        );
        for (wait, peer) in waits.into_iter().zip([1, 2]) {
            assert_eq!(wait.name, "late sender, due to rank 2");
            assert_eq!(wait.parent.as_deref(), Some("MPI_Recv"));
            let arguments = json!({"pattern": "late sender", "waited_for": peer, "cause": 2});
            assert_eq!(json!(wait.arguments), arguments);
        }
        let path: Vec<_> = trace.of_category("critical_path").collect();
        let names: Vec<_> = path.iter().map(|slice| &slice.name).collect();
        assert_eq!(names, ["rank 2", "rank 1", "rank 0"]);
        assert_eq!(seconds(path[0]), [0.0, 7.0]);
        assert_ne!(trace.of_category("diagnosis").count(), 0);
    }
}

#[test]
fn waits_follow_the_cut_and_the_filter() {
    let sandbox = chain();
    for (options, expected) in [
        ("--from 3 --until 5", 4.0),
        ("--ranks 1", 5.0),
        ("--min-duration 6", 7.0),
        ("--exclude MPI_Send", 12.0),
        ("--exclude MPI_Recv", 0.0),
    ] {
        for trace in sandbox.perfetto(&format!("--waits {options}"), &["logs"]) {
            assert_eq!(waited(&trace), expected, "{options}");
        }
    }
}

#[test]
fn slog2_has_the_waits_and_a_line_for_the_critical_path() {
    let sandbox = chain();
    sandbox.ok("convert --waits -o out.slog2", &["logs"]);
    let rows = sandbox.rows("--clock recorded", &["out.slog2"]);
    let waits = rows.iter().filter(|row| row.name == "late sender");
    let waits: Vec<_> = waits.map(|row| (row.rank, row.start_s, row.end_s, &*row.cargo)).collect();
    let cargoes = [r#"{"waited_for":1,"cause":2}"#, r#"{"waited_for":2,"cause":2}"#];
    assert_eq!(waits, [(0, 1.0, 8.0, cargoes[0]), (1, 2.0, 7.0, cargoes[1])]);
    let path: Vec<_> = rows.iter().filter(|row| row.rank == 3).map(|row| &row.name).collect();
    assert_eq!(path, [2, 1, 0].map(|rank| format!("critical path: rank {rank}")).each_ref());
}

#[test]
fn the_drawn_waits_of_real_runs_add_up_to_the_reports() {
    let sandbox = Sandbox::new();
    for case in ["stencil", "comms", "io", "threads", "skew", "crash"] {
        let run = [fixture(&format!("mpe/{case}"))];
        let report = sandbox.json("report", &run);
        let waits = report["waits"].as_array().unwrap().iter();
        let expected: f64 = waits.map(|row| row["total_s"].as_f64().unwrap()).sum();
        for trace in sandbox.perfetto("--waits", &run) {
            assert!(
                (waited(&trace) - expected).abs() < 1e-6,
                "{case}: {} {expected}",
                waited(&trace)
            );
        }
    }
}

#[test]
fn other_formats_refuse_what_they_cannot_show() {
    for words in ["convert --halves --to json", "merge --waits", "convert --overview -o out.slog2"]
    {
        let outcome = chain().run(words, &["logs"]);
        assert!(outcome.code == Some(2) && outcome.stderr.contains("but the output is"), "{words}");
    }
}
