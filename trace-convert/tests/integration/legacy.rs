//! RLOG, DLOG, legacy CLOG and mpiP, through the real binary.

use std::path::{Path, PathBuf};

use crate::common::{Sandbox, fixture, public_trace};
use serde_json::Value;
use trace_format::Trace;
use trace_format::timeline::Item;

/// The states and messages of a trace, with the bits of their times, sorted.
fn drawables(path: &Path) -> Vec<String> {
    let trace = Trace::open([path]).unwrap();
    let line = |item| match item {
        Item::State(s) => {
            let name = trace.category(s.category).name();
            Some(format!("{name:.31} on {}: {:?} {:?}", s.place.rank, s.start, s.end))
        }
        Item::Message(m) => {
            let (from, to) = (m.send.place.rank, m.receive.place.rank);
            Some(format!("{from}>{to}: {:?} {:?}", m.send.time, m.receive.time))
        }
        _ => None,
    };
    let mut lines: Vec<_> = trace.timeline().map(Result::unwrap).filter_map(line).collect();
    lines.sort();
    lines
}

fn counts(sandbox: &Sandbox, input: &Path) -> [u64; 3] {
    let info = sandbox.json("info", &[input]);
    ["ranks", "states", "messages"].map(|key| info[key].as_u64().unwrap())
}

#[test]
fn merging_irlogs_gives_the_file_of_irlog2rlog_but_for_its_junk() {
    let sandbox = Sandbox::new();
    for case in ["nested4", "fanin3"] {
        let reference = fixture(&format!("rlog/{case}/{case}.rlog"));
        let inputs = [fixture(&format!("rlog/{case}"))];
        assert_eq!(sandbox.ok("merge -q --clock recorded -o run.rlog", &inputs).stderr, "");
        let dump = |path: &Path| sandbox.ok("dump --json", &[path]).text().to_owned();
        assert_eq!(dump(&sandbox.path("run.rlog")), dump(&reference), "{case}");
        let (ours, theirs) = (sandbox.read("run.rlog"), std::fs::read(reference).unwrap());
        assert_eq!(ours.len(), theirs.len());
        assert!(ours.iter().zip(theirs).all(|(&new, old)| new == old || new == 0));
    }
}

#[test]
fn clock_repair_leaves_no_backward_arrow_in_fanin3() {
    let sandbox = Sandbox::new();
    for input in ["rlog/fanin3", "rlog/fanin3/fanin3.rlog"] {
        let clock = &sandbox.json("info", &[fixture(input)])["clock"];
        assert_eq!([&clock["backward_before"], &clock["backward_after"]], [120, 0]);
        sandbox.ok("merge -o run.rlog", &[fixture(input)]);
        let dump = sandbox.ok("dump --json", &["run.rlog"]);
        let records = dump.text().lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let arrows: Vec<_> = records.filter(|record| record["type"] == "arrow").collect();
        assert_eq!(arrows.len(), 150);
        assert!(arrows.iter().all(|arrow| arrow["sent"].as_f64() <= arrow["received"].as_f64()));
        assert!(arrows.is_sorted_by_key(|arrow| arrow["received"].as_f64()));
    }
}

#[test]
fn any_input_keeps_its_states_and_messages_in_rlog_and_dlog() {
    let sandbox = Sandbox::new();
    for input in [
        "mpe/stencil",
        "mpe/io/mpe.clog2",
        "mpe/user",
        "rlog/nested4",
        "rlog/legacyA/legacyA.rlog",
        "mpip/dwarfcode",
    ] {
        for output in ["out.rlog", "out.dlog", "out.rlog.zst", "out.clog2"] {
            sandbox.ok(&format!("convert --clock recorded -o {output}"), &[fixture(input)]);
            assert_eq!(
                drawables(&sandbox.path(output)),
                drawables(&fixture(input)),
                "{input} {output}"
            );
        }
    }
}

#[test]
fn what_the_output_cannot_hold_is_warned_of() {
    let sandbox = Sandbox::new();
    for (input, loss) in [
        ("mpe/threads", "further threads"),
        ("mpe/comms", "other communicators"),
        ("mpe/user", "cargoes"),
        ("mpe/stencil", "sizes in bytes"),
    ] {
        for format in ["rlog", "dlog"] {
            let stderr = sandbox.ok(&format!("convert --to {format}"), &[fixture(input)]).stderr;
            assert!(stderr.contains(loss), "{input} to {format}: {stderr}");
        }
    }
    let stderr = sandbox.ok("convert --to rlog", &[fixture("mpe/user")]).stderr;
    assert!(stderr.contains("events that take no time"), "{stderr}");
}

#[test]
fn only_dlog_confuses_messages_that_differ_by_their_communicator() {
    let (sandbox, input) = (Sandbox::new(), fixture("mpe/comms/mpe.clog2"));
    for (output, is_confused) in [("out.rlog", false), ("out.dlog", true)] {
        let stderr = sandbox.ok(&format!("convert --clock recorded -o {output}"), &[&input]).stderr;
        assert_eq!(drawables(&sandbox.path(output)) != drawables(&input), is_confused);
        assert_eq!(stderr.contains("pair differently"), is_confused, "{stderr}");
    }
}

#[test]
fn only_dlog_confuses_states_that_differ_by_their_thread() {
    let (sandbox, input) = (Sandbox::new(), fixture("mpe/threads/mpe.clog2"));
    let states = |path: &std::path::Path| {
        let rows = sandbox.rows("--clock recorded", &[path]).into_iter();
        let spans = rows.filter(|row| row.kind == "state").map(|row| [row.start_s, row.end_s]);
        spans.map(|span| span.map(f64::to_bits)).collect::<std::collections::BTreeSet<_>>()
    };
    for (output, is_confused) in [("out.rlog", false), ("out.dlog", true)] {
        let stderr = sandbox.ok(&format!("convert --clock recorded -o {output}"), &[&input]).stderr;
        assert_eq!(states(&sandbox.path(output)) != states(&input), is_confused);
        assert_eq!(stderr.contains("pair differently"), is_confused, "{stderr}");
    }
}

#[test]
fn mpip_traces_merge_node_by_node() {
    let sandbox = Sandbox::new();
    for (node, ranks) in [("a", [0, 1]), ("b", [2, 3])] {
        let files = ranks.map(|rank| fixture(&format!("mpip/dwarfcode/{rank}.trace")));
        sandbox.ok(&format!("merge --clock recorded -o {node}.clog2"), &files);
    }
    let whole = sandbox.json("info", &[fixture("mpip/dwarfcode")]);
    let by_node = sandbox.json("info", &["a.clog2", "b.clog2"]);
    for key in ["ranks", "states", "messages"] {
        assert_eq!(by_node[key], whole[key], "{key}");
    }
}

#[test]
fn slog2_files_share_no_communicator_but_the_world() {
    let sandbox = Sandbox::new();
    for (name, ranks) in [("a", [0, 2, 4]), ("b", [1, 3, 5])] {
        let files = ranks.map(|rank| fixture(&format!("mpe/comms/rank{rank}.clog2")));
        sandbox.ok(&format!("convert --clock recorded -o {name}.slog2"), &files);
    }
    let trace =
        trace_format::Trace::open(["a.slog2", "b.slog2"].map(|name| sandbox.path(name))).unwrap();
    assert!(trace.communicators().iter().skip(1).all(|comm| comm.members().count() <= 3));
    assert_eq!(sandbox.json("info", &["a.slog2", "b.slog2"])["clock"]["dropped_collectives"], 0);
}

#[test]
fn lengths_from_rlog_are_never_called_bytes() {
    let outcome = Sandbox::new().ok("convert -o -", &[fixture("rlog/nested4")]);
    assert!(outcome.text().contains("\"elements\"") && !outcome.text().contains("bytes"));
}

#[test]
fn names_and_order_of_the_files_change_nothing() {
    let sandbox = Sandbox::new();
    for pattern in ["rlog/nested4/log#.irlog", "mpip/dwarfcode/#.trace"] {
        let files: Vec<PathBuf> =
            (0..4).map(|rank| fixture(&pattern.replace('#', &rank.to_string()))).collect();
        for (file, name) in files.iter().zip(["d", "a", "c", "b"]) {
            std::fs::write(sandbox.path(name), std::fs::read(file).unwrap()).unwrap();
        }
        for format in ["rlog", "dlog", "clog2"] {
            let words = format!("merge --to {format} -o -");
            let renamed = sandbox.ok(&words, &["c", "b", "a", "d"]);
            assert!(renamed.stdout == sandbox.ok(&words, &files).stdout, "{pattern} {format}");
        }
    }
}

#[test]
fn an_irlog_without_its_end_record_is_recovered() {
    let sandbox = Sandbox::new();
    let bytes = std::fs::read(fixture("rlog/fanin3/log2.irlog")).unwrap();
    std::fs::write(sandbox.path("cut"), &bytes[..bytes.len() - 8]).unwrap();
    let inputs =
        [fixture("rlog/fanin3/log0.irlog"), fixture("rlog/fanin3/log1.irlog"), "cut".into()];
    let stderr = sandbox.ok("merge -o run.rlog", &inputs).stderr;
    assert!(stderr.contains("cut, byte 12256: the log has no end record"), "{stderr}");
    assert_eq!(counts(&sandbox, &sandbox.path("run.rlog")), [3, 576, 150]);
    assert_eq!(sandbox.run("merge --strict -o strict.rlog", &inputs).code, Some(1));
}

#[test]
fn the_details_of_a_collective_call_name_its_start_event_in_clog2() {
    let sandbox = Sandbox::new();
    sandbox.ok("merge --ranks 0", &[fixture("mpip/dwarfcode")]);
    let dump = sandbox.ok("dump --json", &["merged.clog2"]);
    let records: Vec<Value> =
        dump.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let calls: Vec<_> = records.windows(2).filter(|pair| pair[1]["type"] == "coll").collect();
    assert!(!calls.is_empty() && calls.iter().all(|pair| pair[0]["event"] == pair[1]["event"]));
}

#[test]
fn dump_shows_calls_and_dlog_records() {
    let sandbox = Sandbox::new();
    let calls = sandbox.ok("dump --json", &[fixture("mpip/dwarfcode/0.trace")]);
    let send: Value = serde_json::from_str(calls.text().lines().nth(2).unwrap()).unwrap();
    assert_eq!(send["function"], "MPI_Send");
    assert_eq!([&send["arguments"]["dest"], &send["start_us"]], [1, 1_798_198_934_503_275_i64]);
    sandbox.ok("convert -o out.dlog", &[fixture("rlog/legacyB")]);
    let records = sandbox.ok("dump", &["out.dlog"]);
    let count = |kind| records.text().lines().filter(|line| line.starts_with(kind)).count();
    assert_eq!(["comm", "point", "half_arrow"].map(count), [2, 204, 40]);
}

#[test]
#[cfg(target_os = "linux")]
fn dump_blames_its_input_only_for_what_is_wrong_with_that() {
    let sandbox = Sandbox::new();
    let full_disk = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let mut command = sandbox.command("dump", &[fixture("rlog/fanin3/fanin3.rlog")]);
    let stderr = String::from_utf8(command.stdout(full_disk).output().unwrap().stderr).unwrap();
    assert!(stderr.starts_with("error: standard output: "), "{stderr}");

    std::fs::write(sandbox.path("short"), b"CLOG-02.44\0").unwrap();
    let stderr = sandbox.run("dump", &["short"]).stderr;
    assert!(stderr.starts_with("error: short, byte 11: "), "{stderr}");
}

#[test]
#[ignore = "needs PUBLIC_TRACES"]
fn public_traces_convert() {
    let sandbox = Sandbox::new();
    for (name, expected) in [
        ("simple.clog", [4, 80, 0]),
        ("arrowtest.clog", [4, 12, 4]),
        ("fpilog.clog", [4, 114, 39]),
        ("barrier.rlog", [4, 924, 16]),
    ] {
        sandbox.ok("merge --strict", &[public_trace(name)]);
        assert_eq!(counts(&sandbox, &sandbox.path("merged.clog2")), expected, "{name}");
    }
}

#[test]
#[ignore = "needs PUBLIC_TRACES"]
fn fpilog_gives_the_drawables_of_its_slog2() {
    let ours = drawables(&public_trace("fpilog.clog"));
    assert_eq!(ours.len(), 153);
    assert_eq!(ours, drawables(&public_trace("fpilog.slog2")));
}

#[test]
#[ignore = "needs PUBLIC_TRACES"]
fn barrier_nests_by_time_despite_its_levels() {
    let trace = Trace::open([public_trace("barrier.rlog")]).unwrap();
    let states: Vec<_> = (trace.timeline())
        .filter_map(|item| if let Item::State(state) = item.unwrap() { Some(state) } else { None })
        .collect();
    for state in &states {
        let around = states.iter().filter(|other| {
            other.place == state.place && other.start <= state.start && state.end <= other.end
        });
        assert!(!state.overlaps);
        assert_eq!(state.depth as usize, around.count() - 1);
    }
}
