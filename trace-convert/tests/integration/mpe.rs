//! Real CLOG2 files, against what MPE and an independent reader made of them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::common::table::Row;
use crate::common::{MPE_CASES, Sandbox, fixture, from_env, mpe_ranks, public_trace};
use serde_json::{Value, json};
use trace_format::clog2::{Body, Comm, Reader, Record};

/// The cases that MPE could merge, with its result.
fn merged_by_mpe() -> impl Iterator<Item = (&'static str, PathBuf)> {
    let cases = MPE_CASES.into_iter().filter(|&case| case != "crash");
    cases.map(|case| (case, fixture(&format!("mpe/{case}/mpe.clog2"))))
}

fn records(bytes: &[u8]) -> impl Iterator<Item = Record<'_>> {
    let records = Reader::new(bytes).unwrap().records().flatten();
    records.filter(|record| !matches!(record.body, Body::EndBlock | Body::EndLog))
}

/// The lines of an `expected.tsv` whose input starts with `prefix`: the rest of it, and the counts.
fn expected_counts(table: &Path, prefix: &str) -> Vec<(String, Vec<u64>)> {
    let parse = |line: &str| {
        let (input, counts) = line.strip_prefix(prefix)?.split_once('\t')?;
        Some((input.to_owned(), counts.split('\t').map(|count| count.parse().unwrap()).collect()))
    };
    fs::read_to_string(table).unwrap().lines().filter_map(parse).collect()
}

/// What `info` counts, in the columns of `expected.tsv`.
fn counts(sandbox: &Sandbox, inputs: &[PathBuf]) -> Vec<u64> {
    let info = sandbox.json("info --clock recorded", inputs);
    let count = |key: &str| info[key].as_u64().unwrap();
    let ends_without_start = info["warnings"].as_array().unwrap().iter().find_map(|warning| {
        let rest = warning.as_str()?.strip_prefix("ends of states that never started, left out: ");
        rest?.split(' ').next()?.parse().ok()
    });
    vec![
        count("states"),
        count("unfinished_states"),
        ends_without_start.unwrap_or(0),
        count("events"),
        count("messages"),
        info["message_bytes"].as_u64().unwrap_or(0),
        count("unmatched_sends") + count("unmatched_receives"),
        info["clock"]["backward_before"].as_u64().unwrap(),
    ]
}

fn assert_counts_before_and_after_merging(inputs: &[PathBuf], expected: &[u64]) {
    let sandbox = Sandbox::new();
    assert_eq!(counts(&sandbox, inputs), expected, "{inputs:?}");
    sandbox.ok("merge --clock recorded", inputs);
    assert_eq!(counts(&sandbox, &["merged.clog2".into()]), expected, "{inputs:?}, merged");
}

#[test]
fn fixtures_give_the_expected_counts() {
    let lines = expected_counts(&fixture("expected.tsv"), "mpe/");
    assert_eq!(lines.len(), MPE_CASES.len());
    for (input, expected) in lines {
        let case = input.strip_suffix("/rank*.clog2").unwrap();
        assert_counts_before_and_after_merging(&mpe_ranks(case), &expected);
    }
}

#[test]
#[ignore = "needs PUBLIC_TRACES, with its expected.tsv in the folder above"]
fn public_traces_give_the_expected_counts() {
    let lines = expected_counts(&from_env("PUBLIC_TRACES").join("../expected.tsv"), "public/");
    assert!(!lines.is_empty());
    for (name, expected) in lines {
        assert_counts_before_and_after_merging(&[public_trace(&name)], &expected);
    }
}

#[test]
fn merging_gives_mpes_events_and_messages_bit_for_bit() {
    let drawn = |bytes: &[u8]| {
        let describe = |mut record: Record<'_>| {
            match &mut record.body {
                Body::Message(message) => message.overtakes = 0,
                Body::Event(_) | Body::Cargo(..) | Body::Shift(_) => {}
                _ => return None,
            }
            Some((record.time.seconds().to_bits(), format!("{record:?}")))
        };
        let mut lines: Vec<_> = records(bytes).filter_map(describe).collect();
        lines.sort();
        lines
    };
    let sandbox = Sandbox::new();
    for (case, theirs) in merged_by_mpe() {
        sandbox.ok("merge --clock recorded", &mpe_ranks(case));
        assert!(
            drawn(&sandbox.read("merged.clog2")) == drawn(&fs::read(&theirs).unwrap()),
            "{case}"
        );
        let rows = |input: &Path| sandbox.rows("--clock recorded", &[input]);
        assert!(rows(Path::new("merged.clog2")) == rows(&theirs), "{case}");
    }
}

#[test]
fn clog2_to_clog2_keeps_every_record() {
    // Merging renumbers communicators, applies shifts and negates them, and clears padding.
    let essence = |record: Record<'_>| {
        let mut body = record.body;
        match &mut body {
            Body::Message(message) => (message.peer_comm, message.overtakes) = (0, 0),
            Body::Comm(comm) => comm.id = 0,
            Body::Shift(seconds) => *seconds = seconds.abs(),
            _ => {}
        }
        format!("{} {} {body:?}", record.rank, record.thread)
    };
    let sandbox = Sandbox::new();
    let merged = merged_by_mpe().map(|(_, path)| vec![path]);
    for inputs in MPE_CASES.map(mpe_ranks).into_iter().chain(merged) {
        sandbox.ok("merge --clock recorded", &inputs);
        let recorded = records(&sandbox.read("merged.clog2")).count();
        sandbox.ok("merge -o repaired.clog2", &inputs);
        assert_eq!(records(&sandbox.read("repaired.clog2")).count(), recorded, "{inputs:?}");

        let mut surplus = std::collections::BTreeMap::<String, i32>::new();
        for record in records(&sandbox.read("merged.clog2")) {
            *surplus.entry(essence(record)).or_default() += 1;
        }
        for bytes in inputs.iter().map(|path| fs::read(path).unwrap()) {
            records(&bytes).for_each(|record| *surplus.entry(essence(record)).or_default() -= 1);
        }
        // Merging adds missing definitions, and a note on each rank that crashed.
        let may_be_added = |record: &str| record.contains("Def(") || record.contains("id: -1003");
        surplus.retain(|record, count| *count < 0 || *count > 0 && !may_be_added(record));
        assert!(surplus.is_empty(), "{inputs:?}: {surplus:?}");
    }
}

#[test]
fn a_merge_defines_everything_before_its_first_use() {
    let sandbox = Sandbox::new();
    for case in MPE_CASES {
        sandbox.ok("merge", &mpe_ranks(case));
        let bytes = sandbox.read("merged.clog2");
        let threads = Reader::new(&bytes).unwrap().preamble().thread_count as i32;
        let (mut events, mut lines) = (Vec::new(), Vec::new());
        assert!(records(&bytes).is_sorted_by_key(|record| record.time), "{case}");
        for Record { comm, rank, thread, body, .. } in records(&bytes) {
            let is_placed = lines.contains(&(comm, rank)) && thread < threads;
            match body {
                Body::StateDef(state) => events.extend([state.start, state.end]),
                Body::EventDef(instant) => events.push(instant.event),
                Body::Comm(Comm { id, rank, .. }) => lines.push((id, rank)),
                Body::Event(event) | Body::Cargo(event, _) => {
                    assert!(is_placed && events.contains(&event), "{case}: {body:?}");
                }
                Body::Message(_) => assert!(is_placed, "{case}: {body:?}"),
                _ => {}
            }
        }
    }
}

#[test]
fn merging_a_merge_changes_nothing() {
    let sandbox = Sandbox::new();
    for case in MPE_CASES {
        sandbox.ok("merge", &mpe_ranks(case));
        sandbox.ok("merge --clock recorded -o again.clog2", &["merged.clog2"]);
        assert!(sandbox.read("again.clog2") == sandbox.read("merged.clog2"), "{case}");
    }
}

#[test]
fn merging_node_by_node_gives_the_same_trace() {
    let sandbox = Sandbox::new();
    // The numbers of communicators follow the order in which they are met.
    let rows = |inputs: &[PathBuf]| -> Vec<Row> {
        let rows = sandbox.rows("--clock recorded", inputs).into_iter();
        rows.map(|row| Row { comm: row.comm.min(1), ..row }).collect()
    };
    for case in MPE_CASES {
        let ranks = mpe_ranks(case);
        let whole = rows(&ranks);
        // In `comms`, even and odd ranks are the two sides of the intercommunicator.
        for node_of in [|rank| rank % 2, |rank: usize| (rank > 0).into()] {
            for node in 0..2 {
                let files = (0..ranks.len()).filter(|&rank| node_of(rank) == node);
                let files: Vec<_> = files.map(|rank| &ranks[rank]).collect();
                sandbox.ok(&format!("merge --clock recorded -o node{node}.clog2"), &files);
            }
            sandbox.ok("merge --clock recorded --strict", &["node1.clog2", "node0.clog2"]);
            assert!(rows(&["merged.clog2".into()]) == whole, "{case}");
        }
    }
}

#[test]
fn dump_prints_what_clog2_print_does() {
    for case in ["comms", "user"] {
        let dump = Sandbox::new().ok("dump", &[fixture(&format!("mpe/{case}/mpe.clog2"))]);
        let theirs = fs::read(fixture(&format!("mpe/{case}/mpe.txt"))).unwrap();
        assert!(dump.stdout == theirs, "{case}");
    }
}

#[test]
fn dump_json_has_a_line_for_each_record() {
    let path = fixture("mpe/user/rank0.clog2");
    let dump = Sandbox::new().ok("dump --json", &[&path]);
    let lines: Vec<Value> = dump.text().lines().map(|line| line.parse().unwrap()).collect();
    let times: Vec<_> = lines.iter().map(|line| line["time"].as_f64().unwrap()).collect();
    let bytes = fs::read(path).unwrap();
    assert_eq!(times, records(&bytes).map(|record| record.time.seconds()).collect::<Vec<_>>());
    let send = lines.iter().find(|line| line["type"] == "msg").unwrap();
    assert_eq!(
        json!([send["event"], send["peer_comm"], send["peer"]]),
        json!([-101, Comm::NULL, 1])
    );
}

#[test]
fn info_shows_where_a_crashed_job_was_last_seen() {
    let (sandbox, ranks) = (Sandbox::new(), mpe_ranks("crash"));
    let expected = json!({
        "rank": 0, "host": "node00", "complete": false,
        "last_call": "MPI_Sendrecv", "last_call_finished": false,
    });
    assert_eq!(sandbox.json("info", &ranks)["rank_details"][0], expected);
    let info = sandbox.ok("info", &ranks);
    assert_eq!(info.text().matches("MPI_Isend, unfinished *").count(), 3);
    assert!(info.text().contains("may have lost later calls"));
}

#[test]
fn csv_has_decoded_cargo_and_both_ends_of_each_message() {
    let rows = Sandbox::new().rows("", &mpe_ranks("user"));
    let of_rank_0 = |name: &str, nth: usize| {
        rows.iter().filter(|row| row.name == name && row.rank == 0).nth(nth).unwrap()
    };
    assert_eq!(of_rank_0("solve", 1).cargo, r#"{"step":1,"residual":0.5}"#);
    assert_eq!(of_rank_0("checkpoint", 2).cargo, r#"{"file":"out.h5","id":"0xbeef","n":2}"#);
    assert_eq!([0, 1, 2].map(|nth| of_rank_0("recurse", nth).depth), [1, 2, 3].map(Some));
    let Row { peer_rank, peer_thread, tag, bytes, .. } = *of_rank_0("message", 1);
    assert_eq!((peer_rank, peer_thread, tag, bytes), (Some(1), Some(0), Some(50), Some(8)));
    let count = |kind| rows.iter().filter(|row| row.kind == kind).count();
    assert_eq!(["state", "event", "message"].map(count), [135, 21, 30]);
}

#[test]
#[ignore = "needs PUBLIC_TRACES"]
fn mpes_names_are_used_only_where_its_wrappers_were_linked() {
    let has = |file: &str, name: &str| {
        Sandbox::new().rows("", &[public_trace(file)]).iter().any(|row| row.name.starts_with(name))
    };
    assert!(has("no-definitions.clog2", "MPI_") && !has("no-definitions.clog2", "state "));
    assert!(!has("swift-t.clog2", "MPI_Allgather"));
}
