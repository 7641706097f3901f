//! `--include`, `--exclude` and `--min-duration`.

use crate::common::table::Row;
use crate::common::{Sandbox, fixture};

const SCRIPTS: [&str; 2] = ["1 +a, 2 +b, 2.5 >1, 3 -b, 4 !, 5 +c, 8 -c, 9 -a", "1 +b, 4 <0, 6 -b"];

#[track_caller]
fn sketch(options: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.sketch(options, &sandbox.script(&SCRIPTS)).join(", ")
}

#[test]
fn names_are_chosen_by_globs_and_exclusion_wins() {
    assert_eq!(sketch("--include [ac]"), "0: message 2.5..4, 0: a 1..9, 0: c 5..8");
    assert_eq!(sketch("--include t* --include c --exclude message"), "0: tick 4..4, 0: c 5..8");
    assert_eq!(sketch("--include ? --exclude [bc]"), "0: message 2.5..4, 0: a 1..9");
    assert_eq!(sketch("--exclude *"), "0: message 2.5..4");
}

#[test]
fn a_least_duration_keeps_events_and_applies_after_the_cut() {
    let long = "0: tick 4..4, 0: a 1..9, 0: c 5..8, 1: b 1..6";
    assert_eq!(sketch("--min-duration 3 --exclude message"), long);
    let cut = "0: tick 4..4, 0: a 3.5..7";
    assert_eq!(sketch("--min-duration 3 --exclude message --from 3.5 --until 7"), cut);
}

#[test]
fn a_state_that_never_ends_is_kept_with_its_length() {
    let sandbox = Sandbox::new();
    let ranks = sandbox.script(&["1 +a, 2 +a, 2.5 -a, 3 +b, 4 -b"]);
    assert_eq!(sandbox.sketch("--min-duration 10", &ranks), ["0: a 1..4 unfinished"]);
}

#[test]
fn a_pattern_that_matches_nothing_is_pointed_out_and_a_broken_one_refused() {
    let sandbox = Sandbox::new();
    let ranks = sandbox.script(&SCRIPTS);
    assert!(sandbox.ok("convert --exclude MPI_Wiat", &ranks).stderr.contains("\"MPI_Wiat\""));
    let outcome = sandbox.run("convert --include [a -o out.json", &ranks);
    assert!(outcome.stderr.contains("\"[a\" is no glob") && !sandbox.path("out.json").exists());
}

#[test]
fn every_output_keeps_the_same_states() {
    let (sandbox, run) = (Sandbox::new(), [fixture("mpe/stencil")]);
    let options = "--clock recorded --include MPI_* --exclude MPI_All* --min-duration 0.0001";
    let is_state = |row: &Row| row.kind == "state";
    let is_kept = |row: &Row| {
        let is_long = row.end_s - row.start_s >= 1e-4;
        is_long && row.name.starts_with("MPI_") && !row.name.starts_with("MPI_All")
    };
    let states = |rows: Vec<Row>| -> Vec<_> {
        rows.into_iter().filter(is_state).map(|row| (row.rank, row.name, row.start_s)).collect()
    };
    let expected =
        states(sandbox.rows("--clock recorded", &run).into_iter().filter(is_kept).collect());
    assert!(expected.len() > 50);

    assert_eq!(states(sandbox.rows(options, &run)), expected);
    for name in ["out.clog2", "out.slog2", "out.rlog", "out.dlog"] {
        sandbox.ok(&format!("convert -o {name} {options}"), &run);
        assert_eq!(states(sandbox.rows("--clock recorded", &[name])), expected, "{name}");
        assert_eq!(sandbox.json("info", &[name])["messages"], 320, "{name}");
    }
    for trace in sandbox.perfetto(options, &run) {
        assert_eq!(trace.slices.len(), expected.len() + 2 * 320);
    }
}

#[test]
fn the_details_of_a_call_that_is_left_out_go_with_it() {
    let (sandbox, run) = (Sandbox::new(), [fixture("released/recorder-collectives")]);
    let details = |options: &str| {
        sandbox.ok(&format!("merge -o out.clog2 {options}"), &run);
        sandbox.ok("dump", &["out.clog2"]).text().matches("type=coll").count()
    };
    assert!(details("") > 0);
    assert_eq!(details("--min-duration 100"), 0);
}
