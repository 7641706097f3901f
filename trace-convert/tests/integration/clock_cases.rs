//! Traces that mislead clock repair: one-way messages, lost records, jumps, and a log of another run.

use std::collections::HashSet;
use std::path::Path;

use crate::common::{Sandbox, fixture};
use fastrand::Rng;
use serde_json::Value;
use trace_bench::{Pattern, Workload};
use trace_convert::Run;
use trace_format::Trace;
use trace_format::timeline::Item;

/// Checks a case's offsets in milliseconds and that its warnings have these `codes`. Returns its report.
#[track_caller]
fn check(case: &str, offsets: &[f64], codes: &[&str]) -> Value {
    let path = fixture(&format!("clocks/{case}"));
    let run = Run::open([&path]).unwrap();
    let summary = run.clock_summary().unwrap();
    assert_eq!(summary.ranks.len(), offsets.len());
    for (rank, offset) in summary.ranks.iter().zip(offsets) {
        assert!((rank.offset_s * 1e3 - offset).abs() < 0.05, "{summary:?}");
    }
    let warnings = run.whole().warnings();
    assert_eq!(Vec::from_iter(warnings.iter().map(|warning| warning.code())), codes);
    Sandbox::new().json("report", &[path])
}

#[track_caller]
fn assert_blames(report: &Value, rank: u32, seconds: f64) {
    assert_eq!(
        report["diagnoses"][0]["ranks"],
        serde_json::json!([rank]),
        "{}",
        report["diagnoses"]
    );
    assert!(
        (report["duration_s"].as_f64().unwrap() - seconds).abs() < 1e-3,
        "{}",
        report["duration_s"]
    );
}

#[test]
fn clocks_that_are_ahead_in_a_pipeline_move_back() {
    assert_blames(&check("pipeline-offsets", &[0.0, 200.0, -300.0, 400.0], &[]), 1, 3.02);
}

#[test]
fn a_lost_send_and_receive_in_a_pipeline_are_no_offset() {
    assert_blames(&check("pipeline-lost", &[0.0; 4], &["untold_receives"]), 1, 3.02);
}

#[test]
fn two_jumps_of_one_clock() {
    assert_blames(&check("two-jumps", &[0.0, 20.0, -30.0, 40.0], &["clock_jumps"]), 2, 0.9145);
}

#[test]
fn a_lost_block_of_a_merged_file() {
    let codes = ["damaged_parts", "untold_receives", "realigned_receives"];
    assert_blames(&check("lost-block.clog2.zst", &[0.0, 20.0, -30.0, 40.0], &codes), 2, 0.9145);
}

#[test]
fn receives_that_are_stamped_when_they_are_posted_move_no_clock() {
    check("rlog-irecv", &[0.0; 2], &["early_receives"]);
}

#[test]
fn a_log_of_another_run_is_named_and_not_blamed() {
    let report = check("mixed-runs", &[0.0; 4], &["mispaired_messages", "foreign_logs"]);
    assert!(report["warnings"].to_string().contains("log0.irlog"));
    let blames = |it: &Value| it["ranks"].as_array().unwrap().contains(&0.into());
    assert!(!report["diagnoses"].as_array().unwrap().iter().any(blames), "{}", report["diagnoses"]);
}

/// The recorded times of both ends of each message.
fn arrows(path: &Path) -> HashSet<[u64; 2]> {
    let trace = Trace::open([path]).unwrap();
    let ends = trace.timeline().filter_map(|item| match item.unwrap() {
        Item::Message(it) => {
            Some([it.send.time, it.receive.time].map(|time| time.seconds().to_bits()))
        }
        _ => None,
    });
    ends.collect()
}

/// Blocks are lost from files of single ranks, which may also stop early, or from a merged one.
#[test]
fn messages_and_calls_behind_lost_blocks_keep_their_partners() {
    const BLOCK: usize = 65536;
    for seed in 0..12 {
        let (sandbox, random) = (Sandbox::new(), &mut Rng::with_seed(seed));
        let pattern = [Pattern::Halo, Pattern::Pipeline, Pattern::Farm][seed as usize % 3];
        Workload { seed, ..Workload::new(pattern, 3, 2000) }.write(&sandbox.path("run")).unwrap();
        let truth = arrows(&sandbox.path("run"));
        let (is_merged, is_cut) = (seed % 4 == 0, seed % 4 == 1);
        let input = if is_merged { "merged.clog2" } else { "run" };
        if is_merged {
            sandbox.ok("merge --clock recorded", &["run"]);
        }
        let losses = random.usize(1..=2);
        for loss in 0..losses {
            let own = format!("run/rank{}.clog2", random.u32(..3));
            let name = if is_merged { input } else { &own };
            let mut bytes = sandbox.read(name);
            bytes[1024 + (1 + 2 * loss) * BLOCK..][..BLOCK].fill(0);
            if is_cut && loss == 0 {
                bytes.truncate(bytes.len() - BLOCK);
            }
            std::fs::write(sandbox.path(name), bytes).unwrap();
        }
        let found = arrows(&sandbox.path(input));
        assert!(
            found.is_subset(&truth),
            "seed {seed}: {} are wrong",
            found.difference(&truth).count()
        );
        assert!(2 * found.len() > truth.len(), "seed {seed}: {} of {}", found.len(), truth.len());
        sandbox.ok("merge --clock recorded -o again.clog2", &[input]);
        assert!(arrows(&sandbox.path("again.clog2")) == found, "seed {seed}");

        let report = sandbox.json("report", &[input]);
        let offset = report["clock"]["ranks"][1]["offset_s"].as_f64().unwrap();
        assert!(
            (offset - trace_bench::Skew::USUAL.clock(1, seed).offset).abs() < 20e-6,
            "seed {seed}"
        );
        if losses == 1 && !is_cut {
            let is_sound = !report["warnings"].to_string().contains("logged fewer of");
            assert!(is_sound && report["clock"]["dropped_collectives"] == 0, "seed {seed}");
        }
    }
}
