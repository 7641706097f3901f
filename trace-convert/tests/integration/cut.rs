//! How states and messages pair, and what `--ranks`, `--from` and `--until` keep of them.

use crate::common::{Sandbox, mpe_ranks};
use trace_format::clog2::{Body, Collective, StateDef};

/// Asserts the rows of a scripted run.
#[track_caller]
fn check(scripts: &[&str], options: &str, expected: &[&str]) {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.sketch(options, &sandbox.script(scripts)), expected);
}

#[test]
fn an_end_closes_the_latest_open_start_of_its_kind() {
    let script = "1 +a, 2 +a, 3 +b, 4 -a, 5 -b, 6 -a, 7 -a";
    check(&[script], "", &["0: a 1..6", "0: a 2..4", "0: b 3..5"]);
}

#[test]
fn ends_find_their_starts_under_a_pile_of_open_states() {
    let pile = "2 +b,".repeat(100);
    let sandbox = Sandbox::new();
    let script = format!("1 +a, {pile} 3 +c, 3 +c, {pile} 4 -d, 5 -a, 6 -c, 7 -c, 8 -c, 9 -a");
    let mut rows = sandbox.sketch("", &sandbox.script(&[script]));
    rows.retain(|row| row != "0: b 2..9 unfinished");
    assert_eq!(rows, ["0: a 1..5", "0: c 3..6", "0: c 3..7"]);
}

#[test]
fn a_state_without_an_end_lasts_to_its_ranks_last_record_and_stays_open_in_clog2() {
    let sandbox = Sandbox::new();
    let ranks = sandbox.script(&["1 +a, 2 !", "9 !"]);
    let expected = ["0: tick 2..2", "1: tick 9..9", "0: a 1..2 unfinished"];
    assert_eq!(sandbox.sketch("", &ranks), expected);
    sandbox.ok("merge", &ranks);
    assert_eq!(sandbox.sketch("", &["merged.clog2"]), expected);
}

#[test]
fn any_two_event_numbers_make_a_state_and_the_last_definition_wins() {
    let sandbox = Sandbox::new();
    let define = |name| {
        Body::StateDef(StateDef { id: 1, start: 12, end: 11, color: b"", name, format: b"" })
    };
    let [start, end] = [12, 11].map(Body::Event);
    let log = vec![(1.0, define(b"old")), (2.0, start), (3.0, end), (4.0, define(b"new"))];
    sandbox.ok("merge", &sandbox.logs(&[log]));
    assert_eq!(sandbox.sketch("", &["merged.clog2"]), ["0: new 2..3"]);
    // MPE's converter would otherwise pair 10 with 11, and 12 with 13.
    assert!(sandbox.ok("dump", &["merged.clog2"]).text().contains("known_stateID_count = 0"));
}

#[test]
fn a_state_that_crosses_the_cut_is_clipped() {
    let script = "1 +a, 2 +b, 2.5 -b, 2.75 +c, 4 -c, 5 !, 6 +d, 8 -d, 8 !, 9 -a";
    let expected = ["0: tick 5..5", "0: c 3..4", "0: a 3..7", "0: d 6..7"];
    check(&[script], "--from 3 --until 7", &expected);
}

#[test]
fn a_clipped_collective_call_keeps_its_root_and_size() {
    let sandbox = Sandbox::new();
    let bcast = StateDef { id: 6, start: 12, end: 13, color: b"", name: b"MPI_Bcast", format: b"" };
    let details = Body::Collective(Collective { event: 12, root: 0, bytes: 64 });
    let [start, end] = [12, 13].map(Body::Event);
    let log = vec![(0.0, Body::StateDef(bcast)), (1.0, start), (2.0, details), (5.0, end)];
    let ranks = sandbox.logs(&[log]);
    for window in ["", "--from 1.5", "--from 3", "--until 1.5", "--from 3 --until 4"] {
        let rows = sandbox.rows(window, &ranks);
        assert_eq!(rows[0].cargo, r#"{"root":0,"bytes":64}"#, "{window}");
    }
}

#[test]
fn a_cut_shows_an_unfinished_state_only_while_its_rank_was_logging() {
    let scripts = ["1 +a, 2 !", "1 +a, 5 +b", "1 +a, 9 !"];
    let expected = ["1: a 3..5 unfinished", "1: b 5..5 unfinished", "2: a 3..7 unfinished"];
    check(&scripts, "--from 3 --until 7", &expected);
}

#[test]
fn a_message_with_an_end_outside_loses_its_arrow_and_shifts_no_other() {
    let scripts = ["1 >1, 4 >1, 6 >1", "4.5 <0, 5 <0, 8 <0"];
    check(&scripts, "--from 3 --until 7", &["0: message 4..5", "0: unmatched_send 6..6"]);
    check(
        &["1 >1, 2 >2", "3 <0", "4 <0"],
        "--ranks 0,2",
        &["0: message 2..4", "0: unmatched_send 1..1"],
    );
}

#[test]
fn a_receive_that_overtakes_across_the_start_of_the_cut_keeps_its_send() {
    let scripts = ["1 >1, 4 >1, 5 >1", "6 <0^1, 7 <0, 8 <0"];
    check(&scripts, "--from 3", &["0: message 4..6", "0: message 5..8"]);
}

#[test]
fn a_cut_anywhere_keeps_the_pairs_of_receives_in_any_order() {
    let sandbox = Sandbox::new();
    let sends = "2 >1, 4 >1, 6 >1";
    // The receives come after the sends, among them, and, as a bad clock has it, before them.
    for [a, b, c] in [[7.0, 8.0, 9.0], [3.0, 5.0, 7.0], [1.0, 1.25, 5.0]] {
        for [first, second] in [[0, 0], [0, 1], [1, 0], [1, 1], [2, 0], [2, 1]] {
            let receives = format!("{a} <0^{first}, {b} <0^{second}, {c} <0");
            let ranks = sandbox.script(&[sends, &receives]);
            let rows = |options: &str| -> Vec<_> {
                let rows = sandbox.rows(options, &ranks).into_iter();
                rows.map(|row| (row.kind, row.start_s, row.end_s)).collect()
            };
            let whole = rows("--clock recorded");
            assert_eq!(whole.len(), 3);
            for from in [1.5, 3.5, 5.5, 7.5] {
                let mut expected = whole.clone();
                expected.retain(|&(_, sent, received)| sent.min(received) >= from);
                let cut = rows(&format!("--clock recorded --from {from}"));
                assert_eq!(cut, expected, "{receives}; from {from}");
            }
        }
    }
}

#[test]
fn a_cut_counts_from_the_whole_traces_first_record_and_keeps_its_repaired_clocks() {
    let (sandbox, ranks) = (Sandbox::new(), mpe_ranks("skew"));
    sandbox.ok("merge", &ranks);
    let first = sandbox.ok("dump --json", &["merged.clog2"]);
    let first: serde_json::Value = first.text().lines().next().unwrap().parse().unwrap();
    let [from, until] = [0.1, 0.2].map(|seconds| first["time"].as_f64().unwrap() + seconds);

    let states = |options| {
        let rows = sandbox.rows(options, &ranks).into_iter();
        rows.filter(|row| row.kind == "state" && row.rank == 2).map(|row| (row.start_s, row.end_s))
    };
    let crossing = states("").filter(|&(start, end)| end >= from && start <= until);
    let expected: Vec<_> = crossing.map(|(start, end)| (start.max(from), end.min(until))).collect();
    let cut: Vec<_> = states("--ranks 2 --from 0.1 --until 0.2").collect();
    assert!(cut.len() > 100);
    assert_eq!(cut.len(), expected.len());
    assert!(cut.iter().all(|state| expected.contains(state)));
}

#[test]
fn a_cut_written_as_clog2_reads_back_the_same() {
    let sandbox = Sandbox::new();
    for cut in ["--ranks 1-3", "--from 0.02 --until 0.03", "--ranks 2,4 --from 0.02"] {
        let options = format!("--clock recorded {cut}");
        sandbox.ok(&format!("merge {options}"), &mpe_ranks("comms"));
        let direct = sandbox.sketch(cut, &mpe_ranks("comms"));
        assert!(direct.len() > 10, "{cut}");
        assert_eq!(sandbox.sketch("", &["merged.clog2"]), direct, "{cut}");
    }
}

#[test]
fn a_half_still_names_the_world_rank_that_the_cut_left_out() {
    let (sandbox, ranks) = (Sandbox::new(), mpe_ranks("comms"));
    let peers = |options, kind: &str| -> Vec<_> {
        let rows = sandbox.rows(options, &ranks).into_iter();
        rows.filter(|row| row.kind == kind && row.rank == 1).map(|row| row.peer_rank).collect()
    };
    assert_eq!(peers("--ranks 1", "unmatched_send"), peers("", "message"));
}

#[test]
fn a_cut_that_keeps_nothing_says_so() {
    let (sandbox, ranks) = (Sandbox::new(), mpe_ranks("stencil"));
    assert!(sandbox.ok("convert --from 100", &ranks).stderr.contains("ends before --from"));
    assert_eq!(sandbox.run("convert --ranks 9", &ranks).code, Some(1));
    assert_eq!(sandbox.run("convert --until 0", &ranks).code, Some(2));
}

#[test]
fn a_choice_of_ranks_warns_only_of_ranks_that_the_run_lacked() {
    let sandbox = Sandbox::new();
    let ranks = sandbox.script(&["1 >1, 4 <1", "2 <0, 3 >0", "5 !"]);
    let warnings = |list| sandbox.ok(&format!("convert -q --ranks {list}"), &ranks).stderr;
    assert_eq!(warnings("0"), "");
    assert_eq!(warnings("0-2"), "");
    assert_eq!(
        warnings("9,0-5"),
        "warning: lists in --ranks that go beyond the run: 1 (rank 3, but the run had 3 ranks)\n"
    );
}

#[test]
fn info_and_report_agree_on_the_duration_of_some_ranks() {
    let (sandbox, ranks) = (Sandbox::new(), mpe_ranks("crash"));
    let duration = |words| sandbox.json(words, &ranks)["duration_s"].as_f64().unwrap();
    assert_eq!(duration("info --ranks 1"), duration("report --ranks 1"));
    assert!(duration("info --ranks 1") < duration("info"));
}

#[test]
fn a_window_warns_only_of_halves_that_the_whole_run_has_no_partner_for() {
    let sandbox = Sandbox::new();
    let ranks =
        sandbox.script(&["1 >1, 3 >1, 3.5 >2, 3.6 >2, 6 <2", "2.5 <0, 3 !, 5 <0", "3.7 >0, 5 <0"]);
    for command in
        ["convert", "convert --to csv", "convert --to slog2", "convert -o o/t.otf2", "report"]
    {
        let warnings = |cut| {
            let stderr = sandbox.ok(&format!("{command} -q --clock recorded {cut}"), &ranks).stderr;
            stderr
                .lines()
                .filter(|line| {
                    line.contains("without")
                        || line.contains("left out")
                        || line.contains("missing")
                })
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        assert_eq!(warnings("--from 2 --until 3.55"), [""; 0], "{command}");
        assert_eq!(warnings("--ranks 0,1"), [""; 0], "{command}");
        let [only] = &warnings("--until 4")[..] else {
            panic!("{command}: {:?}", warnings("--until 4"))
        };
        assert!(only.ends_with(": 1 (rank 0 at 3.600000 s, tag 7)"), "{command}: {only}");
    }
}
