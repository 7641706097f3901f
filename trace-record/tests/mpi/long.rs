//! A run keeps its verdict through what its logs leave out.

use std::fs;

use serde_json::{Value, json};

use crate::job::Job;

/// The reports on the logs in `trace` and on their merge, which must agree.
fn report(job: &Job) -> Value {
    job.convert("merge trace -o merged.clog2");
    let [report, merged]: [Value; 2] = ["trace", "merged.clog2"].map(|input| {
        serde_json::from_str(&job.convert(&format!("report --json {input}"))).unwrap()
    });
    let counts = |report: &Value| {
        let mut counts = Vec::from_iter(
            rows(report, "states").map(|it| format!("{} {}", it["name"], it["count"])),
        );
        counts.sort();
        counts
    };
    assert_eq!(counts(&report), counts(&merged));
    for report in [&report, &merged] {
        let is_planted = |it: &&Value| it["kind"] != "hang" && it["kind"] != "no_core";
        let slow = rows(report, "diagnoses").find(is_planted).unwrap();
        assert_eq!((&slow["kind"], &slow["ranks"]), (&json!("slow_rank"), &json!([1])), "{slow}");
    }
    report
}

fn rows<'a>(report: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    report[key].as_array().unwrap().iter()
}

#[test]
#[ignore = "needs MPI"]
fn a_tiny_limit_keeps_the_slow_rank_the_deadlock_and_exact_counts() {
    let job = Job::of("tests/programs/gaps.c");
    let script =
        "TRACE_RECORD_MAX_MB=1 trace-convert record --hang-after 2 -- $MPIEXEC -n 2 ./program long";
    assert_eq!(job.shell(script).says("Deadlock").says(" a second").code, 124);
    assert!(fs::metadata(job.path("trace/rank0.clog2")).unwrap().len() <= 1_000_000);
    let report = report(&job);
    for (name, count) in
        [("Comm_rank", 40_001), ("Barrier", 151_000), ("Allreduce", 20), ("Sendrecv", 20)]
    {
        let row = rows(&report, "calls").find(|row| row["name"] == format!("MPI_{name}")).unwrap();
        assert_eq!(row["count"], 2 * count, "{name}");
    }
    assert_eq!(rows(&report, "sent").map(|row| row["bytes"].as_u64().unwrap()).sum::<u64>(), 320);
    assert!(report["ranks"][0]["dropped_s"].as_f64().unwrap() > 0.0);
    assert_eq!(report["hang"]["kind"], "deadlock");
    assert!(job.convert("convert trace --to json -o -").contains("log paused"));
}

#[test]
#[ignore = "needs MPI"]
fn failed_calls_pauses_long_names_and_endless_regions_keep_the_verdict() {
    let job = Job::of("tests/programs/gaps.c");
    for mode in ["failed", "paused", "names", "unended"] {
        job.shell(&format!("rm -rf trace; trace-convert record -- $MPIEXEC -n 2 ./program {mode}"))
            .is(0, "");
        let report = report(&job);
        let warnings = if mode == "unended" { json!(["unfinished_states"]) } else { json!([]) };
        assert_eq!(
            (&report["warning_codes"], &report["clock"]["backward_before"]),
            (&warnings, &json!(0)),
            "{mode}"
        );
        if mode == "names" {
            assert_eq!(
                rows(&report, "phases")
                    .filter(|it| it["name"].as_str().unwrap().ends_with("ctor"))
                    .count(),
                2
            );
        }
    }
}
