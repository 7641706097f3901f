//! Both Perfetto formats, as Perfetto's own importer sees them.
//!
//! `PERFETTO_QUERY` names a program that takes a trace and SQL queries, and prints each result as
//! CSV with a blank line between.

use std::path::PathBuf;
use std::process::Command;

use crate::common::pftrace::FAULTS;
use crate::common::{MPE_CASES, Sandbox, fixture, from_env, mpe_ranks, public_trace};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const PLACED: &str = "
    WITH placed AS (SELECT slice.*, pid - 1 AS rank, CAST(substr(thread.name, 8) AS INT) AS thread
        FROM slice JOIN thread_track ON track_id = thread_track.id
        JOIN thread USING (utid) JOIN process USING (upid))";

const SLICES: &str = "SELECT rank, thread, ts, dur, name, depth FROM placed";

const FLOWS: &str = "
    SELECT a.rank, a.thread, a.ts, b.rank, b.thread, b.ts,
        extract_arg(a.arg_set_id, 'ARGS.tag'), extract_arg(b.arg_set_id, 'ARGS.bytes'),
        extract_arg(a.arg_set_id, 'ARGS.comm')
    FROM flow JOIN placed a ON slice_out = a.id JOIN placed b ON slice_in = b.id
    WHERE a.name = 'send' AND b.name = 'receive'";

const ARGUMENTS: &str = "
    SELECT rank, ts, name, substr(key, instr(key, '.') + 1), display_value
    FROM placed JOIN args USING (arg_set_id)
    WHERE key GLOB 'ARGS.*' AND name NOT IN ('send', 'receive')";

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Slice {
    rank: u32,
    thread: u32,
    start: i64,
    length: i64,
    name: String,
    depth: u32,
}

/// The rank, thread and time of each end, then the tag, size and communicator.
type Flow = [Option<i64>; 9];

#[derive(Debug, PartialEq)]
struct Import {
    processes: Vec<String>,
    slices: Vec<Slice>,
    flows: Vec<Flow>,
    arguments: Vec<(u32, i64, String, String, String)>,
}

impl Import {
    /// Imports both formats, which must be clean and agree.
    fn of(sandbox: &Sandbox, options: &str, inputs: &[PathBuf]) -> Self {
        let [json, pftrace] =
            [("out.json.gz", "args"), ("out.pftrace", "debug")].map(|(name, args)| {
                sandbox.ok(&format!("convert -o {name} {options}"), inputs);
                Self::read(sandbox.path(name), args)
            });
        assert_same(&json.slices, &pftrace.slices, inputs);
        assert_same(&json.flows, &pftrace.flows, inputs);
        assert_same(&json.arguments, &pftrace.arguments, inputs);
        assert_eq!(json.processes, pftrace.processes);
        json
    }

    fn read(path: PathBuf, args: &str) -> Self {
        let placed = [SLICES, FLOWS, ARGUMENTS].map(|sql| format!("{PLACED} {sql}"));
        let output = Command::new(from_env("PERFETTO_QUERY"))
            .arg(&path)
            .args([FAULTS, "SELECT name FROM process WHERE pid > 0"])
            .args(placed.map(|sql| sql.replace("ARGS", args)))
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let text = String::from_utf8(output.stdout).unwrap();
        let tables: Vec<_> = text.split("\n\n").collect();
        assert_eq!(sorted_rows::<String>(tables[0]), [""; 0], "{path:?}");

        // The formats differ on whether a slice of no length at a state's edge is inside it.
        let mut slices: Vec<Slice> = sorted_rows(tables[2]);
        slices.iter_mut().filter(|slice| slice.length == 0).for_each(|slice| slice.depth = 0);
        let (flows, arguments) = (sorted_rows(tables[3]), sorted_rows(tables[4]));
        Self { processes: sorted_rows(tables[1]), slices, flows, arguments }
    }

    /// Imports both formats, which must also hold just what the CSV output does.
    fn checked(sandbox: &Sandbox, options: &str, inputs: &[PathBuf]) -> Self {
        let clock = if options.contains("recorded") { "recorded" } else { "auto" };
        let whole = sandbox.ok(&format!("merge -o - --clock {clock}"), inputs).stdout;
        let mut records = trace_format::clog2::Reader::new(&whole).unwrap().records();
        let origin = records.next().unwrap().unwrap().time.seconds();
        let nanos = |seconds: f64| ((seconds - origin) * 1e9).round() as i64;

        let (mut slices, mut flows) = (Vec::new(), Vec::new());
        for row in sandbox.rows(options, inputs) {
            let (start, end) = (nanos(row.start_s), nanos(row.end_s));
            let name = match row.kind.as_str() {
                "message" => {
                    let (rank, thread) = (row.peer_rank.unwrap(), row.peer_thread.unwrap());
                    let (end, tag, bytes) = (end.max(start), row.tag.unwrap(), row.bytes.unwrap());
                    let [a, b, c, d, comm] =
                        [row.rank, row.thread, rank, thread, row.comm].map(i64::from);
                    flows.push([a, b, start, c, d, end, tag.into(), bytes, comm].map(Some));
                    slices.push((rank, thread, end, 0, "receive".to_owned()));
                    slices.push((row.rank, row.thread, start, 0, "send".to_owned()));
                    continue;
                }
                kind => {
                    kind.strip_prefix("unmatched_").unwrap_or(row.name.trim_start_matches('\''))
                }
            };
            slices.push((row.rank, row.thread, start, end - start, name.to_owned()));
        }

        // What follows a message's end at the same time is drawn a nanosecond later.
        let import = Self::of(sandbox, options, inputs);
        let found = import.slices.iter().cloned();
        let found: Vec<_> = found.map(|s| (s.rank, s.thread, s.start, s.length, s.name)).collect();
        let [found, slices] = [found, slices].map(|mut all| {
            all.sort_by_cached_key(|s| (s.0, s.1, s.4.clone(), rough(s.2), rough(s.3)));
            all
        });
        for (found, slice) in found.iter().zip(&slices) {
            let is_near = found.2.abs_diff(slice.2).max(found.3.abs_diff(slice.3)) <= NEAR;
            let is_same = (found.0, found.1, &found.4) == (slice.0, slice.1, &slice.4);
            assert!(is_same && is_near, "{found:?} is not {slice:?} in {inputs:?}");
        }
        assert_eq!(found.len(), slices.len(), "{inputs:?}");
        let times = |flow: &Flow| [flow[2], flow[5]].map(Option::unwrap);
        let rest = |flow: &Flow| [0, 1, 3, 4, 6, 7, 8].map(|at| flow[at]);
        let [found, flows] = [import.flows.clone(), flows].map(|mut all| {
            all.sort_by_key(|flow| (rest(flow), times(flow).map(rough)));
            all
        });
        for (found, flow) in found.iter().zip(&flows) {
            let is_near = times(found).iter().zip(times(flow)).all(|(a, b)| a.abs_diff(b) <= NEAR);
            assert!(
                rest(found) == rest(flow) && is_near,
                "{found:?} is not {flow:?} in {inputs:?}"
            );
        }
        assert_eq!(found.len(), flows.len(), "{inputs:?}");
        import
    }

    fn of_script(scripts: &[impl AsRef<str>], options: &str) -> Self {
        let sandbox = Sandbox::new();
        Self::checked(&sandbox, &format!("--clock recorded {options}"), &sandbox.script(scripts))
    }

    fn depths(&self) -> Vec<(&str, u32)> {
        self.slices.iter().map(|slice| (slice.name.as_str(), slice.depth)).collect()
    }
}

/// The most nanoseconds by which a time is moved in these tests.
const NEAR: u64 = 100;

/// A time without what may have been added to it, if it was whole microseconds.
fn rough(nanos: i64) -> i64 {
    if nanos.rem_euclid(1000) as u64 <= NEAR { nanos - nanos.rem_euclid(1000) } else { nanos }
}

fn sorted_rows<T: DeserializeOwned + Ord>(table: &str) -> Vec<T> {
    let records = csv::Reader::from_reader(table.as_bytes()).into_records();
    let mut rows: Vec<T> = records.map(|row| row.unwrap().deserialize(None).unwrap()).collect();
    rows.sort();
    rows
}

/// Shows the first difference, not thousands of rows.
#[track_caller]
fn assert_same<T: PartialEq + std::fmt::Debug>(left: &[T], right: &[T], inputs: &[PathBuf]) {
    left.iter().zip(right).for_each(|(left, right)| assert_eq!(left, right, "{inputs:?}"));
    assert_eq!(left.len(), right.len(), "{inputs:?}");
}

#[test]
fn json_has_named_ranks_slices_and_flows() {
    let sandbox = Sandbox::new();
    let ranks = sandbox.script(&["1 +a, 1 +b, 1.5 >1, 2 -b, 2 -a", "2.0000000014 <0"]);
    let json = sandbox.ok("convert --clock recorded -o -", &ranks).stdout;
    let json: Value = serde_json::from_slice(&json).unwrap();
    let events = json["traceEvents"].as_array().unwrap();
    let name =
        json!({"ph": "M", "name": "process_name", "pid": 2, "args": {"name": "rank 1, pid"}});
    assert!(events.contains(&name));
    let args = json!({"tag": 7, "comm": 0, "bytes": 8});
    let expected = json!([
        {"ph": "X", "name": "a", "pid": 1, "tid": 1, "ts": 1e6, "dur": 1e6},
        {"ph": "X", "name": "b", "pid": 1, "tid": 1, "ts": 1e6, "dur": 1e6},
        {"ph": "X", "name": "send", "pid": 1, "tid": 1, "ts": 1.5e6, "dur": 0,
            "flow_out": true, "bind_id": 1, "args": args},
        {"ph": "X", "name": "receive", "pid": 2, "tid": 2, "ts": 2_000_000.001, "dur": 0,
            "flow_in": true, "bind_id": 1, "args": args},
    ]);
    assert_eq!(
        events.iter().filter(|event| event["ph"] != "M").cloned().collect::<Value>(),
        expected
    );
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn every_fixture_has_each_state_and_message() {
    for case in MPE_CASES {
        let import = Import::checked(&Sandbox::new(), "", &mpe_ranks(case));
        assert!(!import.flows.is_empty());
        assert_eq!(import.processes.len(), mpe_ranks(case).len());
        let has = |expected: [&str; 3]| {
            import.arguments.iter().any(|(_, _, name, key, value)| [name, key, value] == expected)
        };
        match case {
            "user" => {
                assert!(has(["solve", "residual", "0.5"]) && has(["checkpoint", "id", "0xbeef"]))
            }
            "crash" => assert!(has(["MPI_Sendrecv", "unfinished", "true"])),
            "skew" => assert_eq!(import.processes[3], "rank 3 (node03), pid"),
            _ => {}
        }
    }
}

#[test]
#[ignore = "needs PERFETTO_QUERY and PUBLIC_TRACES"]
fn every_public_trace_has_each_state_and_message() {
    for name in ["communicators", "jacobi16", "no-definitions", "swift-t", "unbalanced"] {
        let import =
            Import::checked(&Sandbox::new(), "", &[public_trace(&format!("{name}.clog2"))]);
        assert!(!import.slices.is_empty());
    }
}

#[test]
#[ignore = "needs PERFETTO_QUERY and PUBLIC_TRACES"]
fn the_ends_of_real_messages_lie_inside_their_calls() {
    let sandbox = Sandbox::new();
    for name in ["out.json", "out.pftrace"] {
        sandbox.ok(&format!("convert -o {name}"), &[public_trace("jacobi16.clog2")]);
        let inside = "SELECT count(*) FROM slice s WHERE name IN ('send', 'receive')
            AND EXISTS (SELECT 1 FROM ancestor_slice(s.id) WHERE name GLOB 'MPI_*')";
        let mut query = Command::new(from_env("PERFETTO_QUERY"));
        let table = query.arg(sandbox.path(name)).arg(inside).output().unwrap().stdout;
        assert_eq!(sorted_rows::<u32>(str::from_utf8(&table).unwrap()), [2 * 780], "{name}");
    }
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn other_input_formats_are_drawn_too() {
    for (input, flows) in [("mpe/user/mpe.slog2", 30), ("rlog/fanin3/fanin3.rlog", 150)] {
        assert_eq!(Import::of(&Sandbox::new(), "", &[fixture(input)]).flows.len(), flows);
    }
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn backward_messages_still_point_from_sender_to_receiver() {
    let import = Import::checked(&Sandbox::new(), "--clock recorded", &mpe_ranks("crash"));
    assert_eq!(import.flows.len(), 726);
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn a_recorded_clock_that_steps_back_loses_nothing() {
    let import = Import::of(&Sandbox::new(), "--clock recorded", &mpe_ranks("resync"));
    assert_eq!((import.slices.len(), import.flows.len()), (1188 + 8 + 2 * 320, 320));
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn states_that_a_cut_makes_alike_keep_their_nesting() {
    let import = Import::of_script(&["1 +c, 2 +a, 3 +b, 7 -b, 8 -a, 9 -c"], "--from 4 --until 6");
    assert_eq!(import.depths(), [("a", 1), ("b", 2), ("c", 0)]);
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn states_may_nest_deeper_than_perfetto_does() {
    let starts = (0..1000).map(|level| format!("{} +a,", level / 3));
    let ends = (0..900).map(|level| format!("{} -a,", 600 + level / 3));
    let script: String = starts.chain(["500 >0, 500 <0,".to_owned()]).chain(ends).collect();
    assert_eq!(Import::of_script(&[script], "").slices.len(), 1002);
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn a_coarse_clock_may_give_any_number_of_records_one_time() {
    let sandbox = Sandbox::new();
    let ranks = sandbox.script(&["1 +a, 1 >1, 1 -a,".repeat(700), "1 <0, 1 !,".repeat(700)]);
    let import = Import::of(&sandbox, "--clock recorded", &ranks);
    assert_eq!((import.slices.len(), import.flows.len()), (4 * 700, 700));
    assert!(import.slices.iter().all(|slice| (0..=700).contains(&(slice.start - 1_000_000_000))));
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn random_ties_overlaps_and_unfinished_states_are_intact() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut script = |rank: u32| -> String {
        let (send, receive) = (format!(">{}", rank ^ 1), format!("<{}", rank ^ 1));
        let actions = ["+a", "+b", "+c", "-a", "-b", "-c", "-a", "-b", "!", &send, &receive];
        (0..300).map(|step| format!("{} {},", step / 6, random.choice(actions).unwrap())).collect()
    };
    let scripts: Vec<_> = (0..16).map(&mut script).collect();
    for cut in ["", "--ranks 1-9 --from 10.5 --until 30"] {
        assert!(Import::of_script(&scripts, cut).flows.len() > 50);
    }
}
