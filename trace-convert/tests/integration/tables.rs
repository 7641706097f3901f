//! The ids, waits and halves of the tables, and saved clocks. Parquet's readers are in `python/tests`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::common::{Sandbox, fixture};
use trace_bench::{Faults, Hosts, Pattern, Workload};

type Row = BTreeMap<String, String>;

const RUNS: [&str; 12] = [
    "cases/mpe-imrecv.clog2.zst",
    "cases/mpe-mrecv.clog2.zst",
    "cases/mpe-waitall-1025.clog2.zst",
    "mpe/comms",
    "mpe/crash",
    "mpe/resync",
    "mpe/undescribed",
    "mpe/user",
    "mpe/user/mpe.slog2",
    "otf2/eztrace-mixed",
    "released/recorder-communicators",
    "released/recorder-order",
];

fn table(sandbox: &Sandbox, options: &str, input: &Path) -> Vec<Row> {
    let csv = sandbox.ok(&format!("convert --to csv -o - {options}"), &[input]).stdout;
    let mut rows: Vec<Row> =
        csv::Reader::from_reader(&csv[..]).deserialize().map(Result::unwrap).collect();
    rows.sort();
    rows
}

fn of_kind<'a>(rows: &'a [Row], kind: &str) -> impl Iterator<Item = &'a Row> {
    rows.iter().filter(move |row| row["kind"] == kind)
}

fn number(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap()
}

#[test]
fn ids_name_the_calls_around_both_ends_of_a_message() {
    let rows = table(&Sandbox::new(), "", &fixture("mpe/threads"));
    let calls: BTreeMap<_, _> = of_kind(&rows, "state").map(|row| (&row["id"], row)).collect();
    assert_eq!(calls.len(), of_kind(&rows, "state").count());
    assert!(of_kind(&rows, "message").count() > 0);
    for message in of_kind(&rows, "message") {
        for [id, rank, thread, time] in [
            ["send_call_id", "rank", "thread", "start_s"],
            ["receive_call_id", "peer_rank", "peer_thread", "end_s"],
        ] {
            let call = calls[&message[id]];
            assert_eq!([&call["rank"], &call["thread"]], [&message[rank], &message[thread]]);
            assert!(
                (number(call, "start_s")..=number(call, "end_s")).contains(&number(message, time))
            );
        }
    }
}

#[test]
fn the_waiting_of_calls_goes_back_to_the_slow_rank() {
    let sandbox = Sandbox::new();
    let workload = Workload { slow_rank: Some((2, 5e-3)), ..Workload::new(Pattern::Halo, 4, 20) };
    workload.write(&sandbox.path("logs")).unwrap();
    let rows = table(&sandbox, "--waits", Path::new("logs"));
    let calls = || rows.iter().filter(|row| !row["wait_pattern"].is_empty());
    let all: f64 = calls().map(|row| number(row, "wait_s")).sum();
    let due = calls().filter(|row| row["wait_cause_rank"] == "2");
    assert!(due.map(|row| number(row, "wait_s")).sum::<f64>() > 0.95 * all);
    assert!((all / (3.0 * 20.0 * 5e-3) - 1.0).abs() < 0.1, "{all}");
    assert!(!table(&sandbox, "", Path::new("logs"))[0].contains_key("wait_s"));
}

#[test]
fn keys_pair_the_halves_as_one_process_does() {
    for run in RUNS {
        let [whole, halves] = ["", "--halves"].map(|it| table(&Sandbox::new(), it, &fixture(run)));
        let ends = |send: &Row, receive: &Row| {
            [&send["send_call_id"], &receive["receive_call_id"], &receive["end_s"]]
                .map(String::clone)
        };
        let receives = of_kind(&halves, "receive").filter(|row| !row["message_key"].is_empty());
        let receives: BTreeMap<_, _> = receives.map(|row| (&row["message_key"], row)).collect();
        let join = |send: &Row| Some(ends(send, receives.get(&send["message_key"])?));
        let mut joined: Vec<_> = of_kind(&halves, "send").filter_map(join).collect();
        let mut paired: Vec<_> = of_kind(&whole, "message").map(|row| ends(row, row)).collect();
        joined.sort();
        paired.sort();
        assert_eq!(joined, paired, "{run}");
    }
}

/// Converts each rank by itself, from only its own file if it has one.
fn check_parts(sandbox: &Sandbox, input: &Path) {
    sandbox.ok("clocks", &[input]);
    let mut parts = Vec::new();
    for rank in 0..sandbox.json("info", &[input])["ranks"].as_u64().unwrap() {
        let own = input.join(format!("rank{rank}.clog2"));
        let options = format!("--saved-clocks run.clocks --ranks {rank} --halves");
        parts.extend(table(sandbox, &options, if own.exists() { &own } else { input }));
    }
    parts.sort();
    assert!(parts == table(sandbox, "--halves", input), "{}", input.display());
}

#[test]
fn ranks_converted_apart_give_the_rows_of_the_whole() {
    RUNS.iter().for_each(|run| check_parts(&Sandbox::new(), &fixture(run)));
}

#[test]
fn saved_clocks_keep_their_curves_and_delays() {
    let sandbox = Sandbox::new();
    let workload = Workload {
        hosts: Some(Hosts { slew: 200e-6, ..Hosts::of(2) }),
        faults: Faults { glitch: Some(20e-6), ..Faults::default() },
        ..Workload::new(Pattern::Halo, 4, 300)
    };
    workload.write(&sandbox.path("logs")).unwrap();
    check_parts(&sandbox, &sandbox.path("logs"));
    assert!(String::from_utf8(sandbox.read("run.clocks")).unwrap().contains("\"until\""));
}

#[test]
fn saved_clocks_of_version_1_still_repair_their_run() {
    let (sandbox, run) = (Sandbox::new(), fixture("mpe/skew"));
    std::fs::copy(fixture("saved-clocks/version-1.clocks"), sandbox.path("run.clocks")).unwrap();
    let rows = table(&sandbox, "--saved-clocks run.clocks", &run);
    assert_eq!(rows.len(), table(&sandbox, "", &run).len());
    // As recorded, the clocks are a quarter of a second apart, and 790 messages go backward.
    let latencies: Vec<_> =
        of_kind(&rows, "message").map(|row| number(row, "duration_s")).collect();
    assert!(latencies.len() > 790 && latencies.iter().all(|time| (0.0..0.05).contains(time)));
}

#[test]
fn a_part_finds_its_files_in_a_folder_for_each_node() {
    let sandbox = Sandbox::new();
    let copy = |run: &str, rank: u32| {
        let node = sandbox.path(&format!("logs/node{rank}"));
        std::fs::create_dir_all(&node).unwrap();
        std::fs::copy(fixture(&format!("mpe/{run}/rank{rank}.clog2")), node.join("log")).unwrap();
    };
    (0..4).for_each(|rank| copy("skew", rank));
    sandbox.ok("clocks", &["logs"]);
    let expected = table(&sandbox, "--ranks 1-2", Path::new("logs"));
    // A file of another run would be refused, if it were opened.
    copy("stencil", 0);
    assert!(
        table(&sandbox, "--ranks 1-2 --saved-clocks run.clocks", Path::new("logs")) == expected
    );
}

#[test]
fn a_part_converts_to_any_format_and_misses_only_its_own_ranks() {
    let (sandbox, logs) = (Sandbox::new(), [fixture("mpe/comms")]);
    sandbox.ok("clocks", &logs);
    for name in ["a.clog2", "a.slog2", "a.pftrace", "a.rlog", "a.otf2", "a.parquet"] {
        sandbox.ok(
            &format!("convert --strict --saved-clocks run.clocks --ranks 1-2 -o {name}"),
            &logs,
        );
    }
    let parquet = sandbox.read("a.parquet");
    assert!(parquet.starts_with(b"PAR1") && parquet.ends_with(b"PAR1"));
    let words = "convert --saved-clocks run.clocks --ranks 1-2 -o a.csv";
    let stderr = sandbox.ok(words, &[fixture("mpe/comms/rank1.clog2")]).stderr;
    assert!(stderr.contains("missing: 1 (rank 2 of"), "{stderr}");
}

#[test]
fn clocks_of_other_files_or_of_another_version_are_refused() {
    let sandbox = Sandbox::new();
    let workload = Workload::new(Pattern::Halo, 2, 5);
    workload.write(&sandbox.path("one")).unwrap();
    Workload { seed: 2, ..workload }.write(&sandbox.path("other")).unwrap();
    sandbox.ok("clocks", &["one"]);
    let saved = String::from_utf8(sandbox.read("run.clocks")).unwrap();
    for (clocks, input, refusal) in [
        (saved.clone(), PathBuf::from("other"), "has other times"),
        (saved.clone(), fixture("mpe/io"), "events and had"),
        (saved.replace("\"version\":2", "\"version\":3"), "one".into(), "of version 3"),
        (saved.replace("\"pieces\":1", "\"pieces\":9"), "one".into(), "damaged"),
        (saved[..saved.len() / 2].to_owned(), "one".into(), "not a whole file"),
    ] {
        std::fs::write(sandbox.path("run.clocks"), clocks).unwrap();
        let outcome = sandbox.run("convert --saved-clocks run.clocks -o out.csv", &[input]);
        assert!(outcome.code == Some(1) && outcome.stderr.contains(refusal), "{}", outcome.stderr);
        assert!(!sandbox.path("out.csv").exists());
    }
}
