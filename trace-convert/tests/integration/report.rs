//! The report's totals, against calculations that share nothing with it, and its command line.

use std::collections::BTreeMap;

use crate::common::{Sandbox, fixture};
use serde::Deserialize;
use serde_json::Value;
use trace_bench::{Clock, Log};
use trace_format::clog2::{Body, StateDef};

const RUNS: [&str; 9] =
    ["comms", "crash", "io", "resync", "skew", "stencil", "threads", "undescribed", "user"];

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn named<'a>(rows: &'a Value, name: &str) -> &'a Value {
    list(rows).iter().find(|row| row["name"] == name).unwrap_or_else(|| panic!("no {name}"))
}

#[track_caller]
fn assert_near(found: &Value, expected: f64, tolerance: f64, what: &str) {
    let found = found.as_f64().unwrap_or_else(|| panic!("{what} is {found}"));
    assert!((found - expected).abs() <= tolerance, "{what}: {found}, expected {expected}");
}

/// A line of the CSV output.
#[derive(Deserialize)]
struct Row {
    kind: String,
    name: String,
    rank: u64,
    thread: u32,
    comm: u32,
    start_s: f64,
    end_s: f64,
    duration_s: f64,
    depth: Option<u32>,
    peer_rank: Option<u64>,
    peer_thread: Option<u32>,
    bytes: Option<u64>,
}

impl Row {
    fn is_call(&self) -> bool {
        self.kind == "state" && self.name.starts_with("MPI_")
    }

    fn holds(&self, rank: u64, thread: u32, time: f64) -> bool {
        (self.rank, self.thread) == (rank, thread) && (self.start_s..=self.end_s).contains(&time)
    }
}

fn rows_of(run: &str) -> Vec<Row> {
    let csv = Sandbox::new().ok("convert --to csv -o -", &[fixture(run)]).stdout;
    csv::Reader::from_reader(&csv[..]).deserialize().map(Result::unwrap).collect()
}

fn outermost_calls(rows: &[Row]) -> Vec<&Row> {
    let calls: Vec<_> = rows.iter().filter(|row| row.is_call()).collect();
    let is_nested = |call: &Row| {
        calls.iter().any(|outer| {
            outer.depth < call.depth && outer.holds(call.rank, call.thread, call.start_s)
        })
    };
    calls.iter().copied().filter(|call| !is_nested(call)).collect()
}

/// The longest wait of `call` for any of its messages.
fn late_sender(call: &Row, calls: &[&Row], messages: &[&Row]) -> f64 {
    let received = messages
        .iter()
        .filter(|row| call.holds(row.peer_rank.unwrap(), row.peer_thread.unwrap(), row.end_s));
    let wait = |message: &&Row| {
        let send =
            calls.iter().find(|send| send.holds(message.rank, message.thread, message.start_s));
        send.map_or(message.start_s, |send| send.start_s).min(call.end_s) - call.start_s
    };
    if call.name.starts_with("MPI_Test") { 0.0 } else { received.map(wait).fold(0.0, f64::max) }
}

fn collective_wait(call: &Row, calls: &[&Row]) -> f64 {
    let names = ["Barrier", "Allreduce", "Allgather", "Allgatherv", "Alltoall", "Reduce_scatter"];
    if !names.contains(&&call.name[4..]) {
        return 0.0;
    }
    let mut series = BTreeMap::<u64, Vec<f64>>::new();
    for other in calls.iter().filter(|other| (&other.name, other.comm) == (&call.name, call.comm)) {
        series.entry(other.rank).or_default().push(other.start_s);
    }
    let round = series[&call.rank].iter().position(|&start| start == call.start_s).unwrap();
    let entries = series.values().filter_map(|starts| starts.get(round).copied());
    entries.fold(call.start_s, f64::max).min(call.end_s) - call.start_s
}

#[test]
fn each_ranks_times_equal_a_brute_force_calculation() {
    // The two longest runs would take too long.
    let runs = RUNS.iter().filter(|run| !["resync", "skew"].contains(run));
    for run in runs.map(|run| format!("mpe/{run}")) {
        let (report, rows) = (Sandbox::new().json("report", &[fixture(&run)]), rows_of(&run));
        let calls = outermost_calls(&rows);
        let messages: Vec<_> = rows.iter().filter(|row| row.kind == "message").collect();
        for rank in list(&report["ranks"]) {
            let check = |key: &str, seconds: &dyn Fn(&Row) -> f64| {
                let own = calls.iter().filter(|call| rank["rank"] == call.rank);
                let what = format!("{run}, rank {}, {key}", rank["rank"]);
                assert_near(&rank[key], own.map(|call| seconds(call)).sum(), 1e-9, &what);
            };
            check("mpi_time_s", &|call| call.duration_s);
            check("late_sender_s", &|call| late_sender(call, &calls, &messages));
            check("collective_wait_s", &|call| collective_wait(call, &calls));
        }
    }
}

#[test]
fn states_and_pairs_equal_a_brute_force_calculation() {
    for run in RUNS.map(|run| format!("mpe/{run}")) {
        let report = Sandbox::new().json("report", &[fixture(&run)]);
        let mut states = BTreeMap::<_, Vec<f64>>::new();
        let mut pairs = BTreeMap::<_, (u64, u64)>::new();
        for row in rows_of(&run) {
            match (&*row.kind, row.peer_rank) {
                // CSV guards a name that looks like a formula.
                ("state", _) => {
                    states.entry(row.name.replace("'=", "=")).or_default().push(row.duration_s)
                }
                ("message" | "unmatched_send", Some(to)) => {
                    let (messages, bytes) = pairs.entry((row.rank, to)).or_default();
                    (*messages, *bytes) = (*messages + 1, *bytes + row.bytes.unwrap());
                }
                _ => {}
            }
        }
        assert_eq!(list(&report["states"]).len(), states.len(), "{run}");
        for (name, durations) in states {
            let state = named(&report["states"], &name);
            assert_eq!(state["count"], durations.len(), "{run}, {name}");
            assert_near(&state["total_s"], durations.iter().sum(), 1e-9, &name);
        }
        let expected = pairs.into_iter().map(|((from, to), (messages, bytes))| {
            serde_json::json!({"from": from, "to": to, "messages": messages, "bytes": bytes})
        });
        assert_eq!(report["pairs"], Value::from_iter(expected), "{run}");
    }
}

/// MPE's own listing has times to a microsecond.
#[test]
fn lifetimes_and_self_times_equal_those_in_mpes_listing() {
    let listing = std::fs::read(fixture("mpe/user/mpe.txt")).unwrap();
    let listing = String::from_utf8_lossy(&listing);
    let mut lifetimes = BTreeMap::new();
    let mut open = BTreeMap::<usize, (f64, u32)>::new();
    // `recurse` holds only itself, so its self time is the time for which any is open.
    let (mut recursing, mut count) = (0.0, 0);
    for line in listing.lines().filter(|line| line.starts_with("ts=")) {
        let field = |key| line.split(' ').find_map(|word| word.strip_prefix(key));
        let time: f64 = field("ts=").unwrap().parse().unwrap();
        let rank: usize = field("rank=").unwrap().parse().unwrap();
        // Event -9 ends a rank's run.
        let (_, end) = lifetimes.entry(rank).or_insert((time, time));
        *end = if line.ends_with("type=bare et=-9") { time } else { *end };
        let (since, depth) = open.entry(rank).or_default();
        if let Some(event @ ("602" | "603")) = field("et=") {
            recursing += if *depth > 0 { time - *since } else { 0.0 };
            (*since, *depth) = (time, if event == "602" { *depth + 1 } else { *depth - 1 });
            count += u32::from(event == "602");
        }
    }

    let report = Sandbox::new().json("report --clock recorded", &[fixture("mpe/user/mpe.clog2")]);
    for (rank, (first, last)) in lifetimes {
        assert_near(&report["ranks"][rank]["app_time_s"], last - first, 1e-6, "app time");
    }
    let recurse = named(&report["states"], "recurse");
    assert_eq!(recurse["count"], count);
    assert_near(&recurse["self_s"], recursing, 2e-5, "self time");
    assert!(recurse["total_s"].as_f64().unwrap() > 1.5 * recursing);
}

#[test]
fn statistics_follow_the_definitions_of_mpip_and_pop() {
    let report = Sandbox::new().json("report", &[fixture("mpe/stencil")]);
    let column = |rows: &Value, key: &str| -> Vec<f64> {
        list(rows).iter().map(|row| row[key].as_f64().unwrap()).collect()
    };
    let sum = |values: &[f64]| values.iter().sum::<f64>();
    let max = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    let [app, mpi] = ["app_time_s", "mpi_time_s"].map(|key| column(&report["ranks"], key));

    let waitall = named(&report["calls"], "MPI_Waitall");
    let totals = column(&waitall["ranks"], "total_s");
    let mean = sum(&totals) / 4.0;
    let deviation = (totals.iter().map(|total| (total - mean).powi(2)).sum::<f64>() / 3.0).sqrt();
    assert_near(&waitall["cov"], deviation / mean, 1e-9, "COV");
    assert_near(&waitall["app_percent"], 100.0 * sum(&totals) / sum(&app), 1e-9, "App%");
    assert_near(&waitall["mpi_percent"], 100.0 * sum(&totals) / sum(&mpi), 1e-9, "MPI%");
    assert_near(&waitall["ranks"][2]["mpi_percent"], 100.0 * totals[2] / mpi[2], 1e-9, "MPI%");

    let useful: Vec<_> = app.iter().zip(&mpi).map(|(app, mpi)| app - mpi).collect();
    let efficiency = &report["efficiency"];
    assert_near(&efficiency["load_balance"], sum(&useful) / 4.0 / max(&useful), 1e-9, "balance");
    assert_near(&efficiency["communication"], max(&useful) / max(&app), 1e-9, "communication");
}

#[test]
fn what_the_trace_cannot_give_is_left_out() {
    let sandbox = Sandbox::new();
    let stencil = sandbox.json("report", &[fixture("mpe/stencil")]);
    assert_eq!(
        sandbox.json("report", &[fixture("mpe/user")])["ranks"][0].get("late_broadcast_s"),
        None
    );
    assert_eq!(named(&stencil["collectives"], "MPI_Bcast").get("data_size"), None);
    assert_eq!(list(&stencil["sent"]).len(), 1);
    assert_eq!(sandbox.json("report", &[fixture("mpe/threads")]).get("efficiency"), None);

    let io = sandbox.ok("report --verbose", &[fixture("mpe/io")]);
    assert!(io.text().contains("Aggregate I/O Time") && !io.text().contains("Aggregate I/O Size"));
}

#[test]
fn the_text_opens_with_its_findings_and_verbose_adds_each_rank() {
    let sandbox = Sandbox::new();
    let concise = sandbox.ok("report", &[fixture("mpe/stencil")]);
    let opening = concise.text().lines().nth(2).unwrap();
    assert!(
        opening.starts_with("* ") && concise.text().contains("\n* Rank 3 (node01) works"),
        "{opening}"
    );
    let verbose = sandbox.ok("report --verbose", &[fixture("mpe/stencil")]);
    assert!(concise.text().contains("@--- MPI Functions"));
    for title in [
        "@--- Aggregate Time",
        "@--- MPI Time (seconds)",
        "@--- Callsite Time statistics (all, milliseconds)",
    ] {
        assert!(verbose.text().contains(title) && !concise.text().contains(title), "{title}");
    }
}

#[test]
fn the_name_of_the_output_gives_its_form() {
    let (sandbox, run) = (Sandbox::new(), [fixture("mpe/user")]);
    for (name, words) in [("r.txt", "report"), ("r.json", "report --json")] {
        assert!(sandbox.ok(&format!("report -o {name}"), &run).stdout.is_empty());
        assert_eq!(sandbox.read(name), sandbox.ok(words, &run).stdout, "{name}");
    }
    for words in ["report -o r.pdf", "report --json -o r.html"] {
        assert_eq!(sandbox.run(words, &run).code, Some(2), "{words}");
    }
    assert_eq!(sandbox.run("report --strict -o r.html", &[fixture("mpe/crash")]).code, Some(1));
    assert!(!sandbox.path("r.html").exists());
}

#[test]
fn a_cut_bounds_every_ranks_time() {
    let words = "report --from 0.01 --until 0.02 --ranks 1,3";
    let report = Sandbox::new().json(words, &[fixture("mpe/stencil")]);
    assert_eq!(list(&report["ranks"]).len(), 2);
    for rank in list(&report["ranks"]) {
        assert_near(&rank["app_time_s"], 0.01, 1e-9, "app time");
    }
    Sandbox::new().ok("report --from 100 -o nothing.html", &[fixture("mpe/stencil")]);
}

#[test]
fn a_rank_that_logs_nothing_inside_the_window_still_lives_through_it() {
    let sandbox = Sandbox::new();
    let ranks =
        sandbox.script(&["0 +a, 1 -a, 9 +a, 10 -a", "0 +a, 1 -a, 4 +a, 5 -a", "0 +a, 1 -a"]);
    for run in ["run.clog2", "run.slog2", "run.rlog", "run.dlog"] {
        sandbox.ok(&format!("merge -o {run}"), &ranks);
        let report = sandbox.json("report --from 2 --until 8", &[run]);
        let times: Vec<_> = list(&report["ranks"]).iter().map(|rank| &rank["app_time_s"]).collect();
        assert_eq!(times, [6.0, 3.0, 0.0], "{run}");
        assert_eq!(report["duration_s"], 6.0, "{run}");
    }
}

#[test]
fn no_window_has_app_time_before_init_or_after_finalize() {
    use trace_format::clog2::{Body, StateDef};
    let call = |start, name, [from, until]: [f64; 2]| {
        let state = StateDef { id: start, start, end: start + 1, color: b"", name, format: b"" };
        [(from, Body::StateDef(state)), (from, Body::Event(start)), (until, Body::Event(start + 1))]
    };
    let log = [
        call(600, b"MPI_Init", [3.0, 4.0]),
        call(602, b"MPI_Finalize", [5.0, 6.0]),
        call(604, b"later", [8.0, 9.0]),
    ];
    let sandbox = Sandbox::new();
    let ranks = sandbox.logs(&[log.concat()]);
    for (window, seconds) in [("", 1.0), ("--until 2", 0.0), ("--from 4.5", 0.5), ("--from 7", 0.0)]
    {
        let report = sandbox.json(&format!("report {window}"), &ranks);
        assert_eq!(report["ranks"][0]["app_time_s"], seconds, "{window}");
    }
}

#[test]
fn a_size_that_overflowed_in_the_tracer_is_in_no_sum() {
    use trace_format::clog2::{Body, Comm, Message};
    let halves = |event, peer| {
        let half =
            |bytes| Message { event, peer_comm: Comm::NULL, peer, tag: 0, bytes, overtakes: 0 };
        [i32::MIN, 100].map(|bytes| (1.0, Body::Message(half(bytes)))).to_vec()
    };
    let sandbox = Sandbox::new();
    let ranks = sandbox.logs(&[halves(Message::SEND, 1), halves(Message::RECEIVE, 0)]);
    assert_eq!(sandbox.json("info", &ranks)["message_bytes"], 100);
    assert_eq!(sandbox.json("report", &ranks)["pairs"][0]["bytes"], 100);
}

#[test]
fn file_bytes_come_from_cargo_and_app_time_lies_between_init_and_finalize() {
    let sandbox = Sandbox::new();
    let mut log = Log::create(&sandbox.path(""), 0, 1, Clock::default()).unwrap();
    let calls =
        [("MPI_Init", 1.0, 0), ("MPI_File_write", 3.0, 5_i64 << 30), ("MPI_Finalize", 7.0, 0)];
    for ((name, time, bytes), id) in calls.into_iter().zip(301..) {
        let (name, start, end) = (name.as_bytes(), 2 * id, 2 * id + 1);
        let definition = StateDef { id, start, end, color: b"red", name, format: b"bytes=%l" };
        log.record(Body::StateDef(definition)).unwrap();
        log.now = time;
        log.enter(id).unwrap();
        log.now = time + 1.0;
        log.record(Body::Cargo(end, &bytes.to_be_bytes())).unwrap();
    }
    log.finish().unwrap();
    let report = sandbox.json("report", &["rank0.clog2"]);
    assert_eq!(named(&report["io"], "MPI_File_write")["bytes"], 5_u64 << 30);
    assert_near(&report["ranks"][0]["app_time_s"], 5.0, 1e-9, "app time");
    assert_near(&report["ranks"][0]["mpi_time_s"], 1.0, 1e-9, "MPI time");
}
