//! The per-rank traces of PyTorch's profiler: their counts, their clocks and their report.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use trace_format::timeline::Item;
use trace_format::{Direction, Trace};

use crate::common::{Sandbox, fixture, from_env, public_trace};

const NO_INPUT: [&str; 0] = [];

/// The JSON of each rank, to be changed and written again.
#[derive(Clone)]
struct Job(Vec<Value>);

impl Job {
    fn read(folder: &Path) -> Self {
        let mut paths: Vec<_> = folder.read_dir().unwrap().map(|it| it.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|it| it == "gz"));
        paths.sort();
        let read = |path: &PathBuf| {
            let mut text = Vec::new();
            flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap())
                .read_to_end(&mut text)
                .unwrap();
            serde_json::from_slice(&text).unwrap()
        };
        Self(paths.iter().map(read).collect())
    }

    fn events(&mut self, rank: usize) -> &mut Vec<Value> {
        self.0[rank]["traceEvents"].as_array_mut().unwrap()
    }

    /// Puts each rank on a host of its own, whose clock is ahead by so many seconds.
    fn with_offsets(mut self, offsets: &[f64]) -> Self {
        for (rank, (file, offset)) in self.0.iter_mut().zip(offsets).enumerate() {
            let base = file["baseTimeNanoseconds"].as_i64().unwrap_or(100_000_000_000);
            file["baseTimeNanoseconds"] = (base + (offset * 1e9) as i64).into();
            file["host_name"] = format!("host{rank}").into();
        }
        self
    }

    /// Takes out the first `count` states of a rank whose names start with `prefix`.
    fn without_first(mut self, rank: usize, prefix: &str, count: usize) -> Self {
        let time = |it: &Value| {
            it["ts"].as_f64().filter(|_| it["name"].as_str().unwrap().starts_with(prefix))
        };
        let mut times: Vec<_> = self.events(rank).iter().filter_map(time).collect();
        times.sort_by(f64::total_cmp);
        self.events(rank).retain(|it| time(it).is_none_or(|time| time >= times[count]));
        self
    }

    fn without(mut self, prefix: &str) -> Self {
        (0..self.0.len()).for_each(|rank| {
            self.events(rank).retain(|it| !it["name"].as_str().unwrap().starts_with(prefix))
        });
        self
    }

    fn write(&self, name: impl Fn(usize) -> String) -> Sandbox {
        let sandbox = Sandbox::new();
        for (rank, file) in self.0.iter().enumerate() {
            std::fs::write(sandbox.path(&name(rank)), file.to_string()).unwrap();
        }
        sandbox
    }

    /// Under names that sort against the ranks.
    fn report(&self) -> Value {
        self.write(|rank| format!("{}.json", 99 - rank)).json("report .", &NO_INPUT)
    }
}

fn column(rows: &Value, key: &str) -> Vec<f64> {
    rows.as_array().unwrap().iter().map(|row| row[key].as_f64().unwrap_or(f64::NAN)).collect()
}

/// For each rank: its states, its collective calls, and its sends and receives.
fn counts(input: PathBuf) -> Vec<[usize; 3]> {
    use trace_format::mpi::Operation::*;
    let trace = Trace::open([input]).unwrap();
    let mut counts = vec![[0; 3]; trace.ranks().len()];
    for item in trace.timeline() {
        if let Item::State(state) = item.unwrap() {
            let (counts, operation) = (
                &mut counts[trace.position(state.place.rank).unwrap()],
                trace.category(state.category).operation(),
            );
            counts[0] += 1;
            counts[1] += usize::from(matches!(operation, Some(Collective(_))));
            counts[2] += usize::from(matches!(operation, Some(Send | Receive)));
        }
    }
    counts
}

/// For each rank but the first, the offset that was found, its uncertainty, and the true one.
fn estimates(report: &Value, offsets: &[f64]) -> Vec<[f64; 3]> {
    let [found, uncertainty] =
        ["offset_s", "uncertainty_s"].map(|key| column(&report["clock"]["ranks"], key));
    (1..offsets.len())
        .map(|rank| [found[rank], uncertainty[rank], offsets[rank] - offsets[0]])
        .collect()
}

/// Checks that the report has the true `offsets` within an uncertainty of at most `bound`.
#[track_caller]
fn assert_offsets(report: &Value, offsets: &[f64], bound: f64) {
    for [found, uncertainty, truth] in estimates(report, offsets) {
        assert!(
            (found - truth).abs() <= uncertainty && uncertainty <= bound,
            "{offsets:?}: {}",
            report["clock"]
        );
    }
    assert_eq!(report["warning_codes"], json!([]));
}

#[track_caller]
fn assert_blames_the_loader(report: &Value, rank: usize) {
    let (top, row) = (&report["diagnoses"][0], &report["training"]["ranks"][rank]);
    assert_eq!(
        (&top["kind"], &top["ranks"]),
        (&json!("slow_rank"), &json!([rank])),
        "{}",
        report["findings"]
    );
    assert_eq!(row["extra"][0]["name"], "load_batch");
}

#[test]
fn a_gloo_job_gives_its_counts() {
    for name in ["pytorch/ddp3", "pytorch/ddp3-no-shapes"] {
        assert_eq!(counts(fixture(name)), [[1545, 24, 8], [1489, 16, 8], [1505, 24, 0]]);
    }
}

#[test]
fn the_keys_of_a_file_may_come_in_any_order() {
    let plain = Job::read(&fixture("pytorch/ddp3"));
    let mut reordered = plain.clone();
    for file in &mut reordered.0 {
        let members = file.as_object_mut().unwrap();
        let mut events = members.shift_remove("traceEvents").unwrap();
        // The events that name threads say nothing of PyTorch.
        events.as_array_mut().unwrap().sort_by_key(|event| event["ph"] != "M");
        members.shift_insert(0, "padding".into(), " ".repeat(3000).into());
        members.shift_insert(1, "traceEvents".into(), events);
    }
    let [plain, reordered] = [plain, reordered].map(|job| {
        let sandbox = job.write(|rank| format!("{}.json", ["c", "b", "a"][rank]));
        sandbox.json("report a.json b.json c.json", &NO_INPUT)["training"].take()
    });
    assert!(plain.is_object() && plain == reordered);
}

#[test]
fn calls_have_their_groups_roots_and_peers() {
    let trace = Trace::open([fixture("pytorch/ddp3")]).unwrap();
    let (mut calls, mut messages, mut links) =
        (std::collections::BTreeSet::new(), Vec::new(), [0; 2]);
    for item in trace.timeline().map(Result::unwrap) {
        match item {
            Item::State(state) => calls.extend(state.collective.map(|it| {
                let members =
                    Vec::from_iter(trace.communicator(state.place.comm).members().map(|it| it.1));
                (trace.category(state.category).name(), members, it.root, it.bytes)
            })),
            Item::Message(it) => messages.push((
                it.send.place.rank,
                it.receive.place.rank,
                it.send.half.tag,
                it.send.half.size.bytes(),
            )),
            Item::Link(end) => links[usize::from(end.link.direction == Direction::Receive)] += 1,
            _ => {}
        }
    }
    let expected = [
        ("gloo:all_reduce", vec![0, 1, 2], -1, 10528),
        ("gloo:all_reduce", vec![0, 2], -1, 400),
        ("gloo:broadcast", vec![0, 1, 2], 2, 800),
    ];
    assert_eq!(calls, expected.into());
    assert_eq!((messages, links), (vec![(0, 1, 7, Some(1200)); 8], [168; 2]));
    assert_eq!(trace.ranks()[0].thread_name(0), Some("thread 4691 (python)"));
    assert_eq!(trace.ranks()[0].host(), Some("node01"));
}

#[test]
fn the_report_names_the_slow_rank_its_steps_and_its_operator_without_mpi() {
    for name in ["pytorch/ddp3", "pytorch/ddp3-no-shapes"] {
        let (sandbox, input) = (Sandbox::new(), [fixture(name)]);
        let report = sandbox.json("report", &input);
        assert_blames_the_loader(&report, 1);
        let row = &report["training"]["ranks"][1];
        assert_eq!(
            (&row["last"], &row["collectives"], &row["late_steps"]),
            (&json!(8), &json!(8), &json!([3, 4, 5, 6, 7, 8, 9, 10]))
        );
        // It sleeps for 50 ms in each of the eight steps.
        assert!((0.39..0.45).contains(&row["extra"][0]["seconds"].as_f64().unwrap()), "{row}");
        sandbox.ok("report -o page.html", &input);
        for text in [sandbox.ok("report --verbose", &input).stdout, sandbox.read("page.html")] {
            assert!(!String::from_utf8(text).unwrap().contains("MPI"));
        }
    }
}

#[test]
fn offsets_are_found_when_a_window_starts_late() {
    let job = Job::read(&fixture("pytorch/ddp3"));
    for (offsets, rank, removed) in [
        ([0.0, 0.02, -0.015], 0, 0),
        ([1.5, -2.0, 0.3], 1, 2),
        ([0.0, 0.067, 4.0], 2, 4),
        ([0.2, 0.0, -0.13], 0, 7),
    ] {
        let report =
            job.clone().with_offsets(&offsets).without_first(rank, "gloo:", removed).report();
        assert_offsets(&report, &offsets, 0.01);
        assert_blames_the_loader(&report, 1);
    }
}

#[test]
fn without_steps_and_shapes_the_clocks_are_right_or_left_alone() {
    let job = Job::read(&fixture("pytorch/ddp3-no-shapes")).without("ProfilerStep");
    assert_blames_the_loader(&job.clone().without_first(2, "gloo:", 3).report(), 1);
    let offsets = [0.0, 0.7, -1.3];
    let report = job.with_offsets(&offsets).without_first(1, "gloo:", 3).report();
    for [found, uncertainty, truth] in estimates(&report, &offsets) {
        let is_refused = uncertainty.is_nan()
            && found == 0.0
            && report["warning_codes"] == json!(["unaligned_calls"]);
        assert!(is_refused || (found - truth).abs() <= uncertainty, "{}", report["clock"]);
    }
}

#[test]
fn files_of_other_steps_or_runs_are_not_aligned() {
    let mut job = Job::read(&fixture("pytorch/ddp3"));
    for event in job.events(1) {
        event["name"] =
            event["name"].as_str().unwrap().replace("ProfilerStep#", "ProfilerStep#10").into();
    }
    let report = job.with_offsets(&[0.0, 5.0, 0.0]).report();
    assert_eq!(report["warning_codes"], json!(["unaligned_calls"]));
    assert_eq!(
        (&report["clock"]["ranks"][1]["offset_s"], &report["diagnoses"][0]["kind"]),
        (&json!(0.0), &json!("unexplained"))
    );
}

#[test]
fn a_message_of_gloo_may_arrive_before_its_annotation_starts() {
    let mut job = Job::read(&fixture("pytorch/ddp3"));
    let first = job.events(0).iter_mut().find(|it| it["name"] == "gloo:send").unwrap();
    first["ts"] = (first["ts"].as_f64().unwrap() + 20_000.0).into();
    let report = job.report();
    assert_eq!(
        (&report["clock"]["backward_before"], &report["pairs"][0]["messages"]),
        (&json!(0), &json!(8))
    );
}

#[test]
fn some_ranks_are_enough_and_names_stand_in_for_content() {
    let mut job = Job::read(&fixture("pytorch/ddp3"));
    job.0.remove(0);
    let report = job.report();
    assert_eq!(
        (&report["diagnoses"][0]["ranks"], &report["warning_codes"]),
        (&json!([1]), &json!(["missing_ranks"]))
    );

    job.0.iter_mut().for_each(|file| _ = file.as_object_mut().unwrap().remove("distributedInfo"));
    let info = job.write(|at| format!("worker{}.json", 5 - at)).json("info .", &NO_INPUT);
    assert_eq!(column(&info["rank_details"], "rank"), [4.0, 5.0]);
    let info = job.write(|at| format!("host_{}.json", 4711 + at)).json("info .", &NO_INPUT);
    assert_eq!(
        (column(&info["rank_details"], "rank"), &info["warning_codes"][0]),
        (vec![0.0, 1.0], &json!("guessed_ranks"))
    );
}

/// A job on NCCL as PyTorch of 2026 records it, with times in microseconds. In each step a rank
/// computes for as long as `work` says, and then reduces in its pair and then with the other pair.
/// It computes for another `beside` meanwhile.
fn nccl_job(work: impl Fn(usize) -> i64, beside: i64, has_numbers: bool) -> Job {
    let (mut events, mut now) = (vec![Vec::new(); 4], 1000);
    for step in 0..6_i64 {
        let ready: Vec<_> =
            (0..4).map(|rank| now + 100 + work(rank) + (step * 7 + rank as i64 * 3) % 11).collect();
        let paired: Vec<_> = (0..4).map(|rank| ready[rank].max(ready[rank ^ 1]) + 50).collect();
        let end = paired.iter().max().unwrap() + 80;
        for (rank, events) in events.iter_mut().enumerate() {
            let slice = |cat: &str,
                         name: &str,
                         [pid, tid]: [i64; 2],
                         [start, end]: [i64; 2],
                         args: Value| {
                json!({"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid, "ts": start, "dur": end - start, "args": args})
            };
            let group = |ranks: [usize; 2], name: usize| {
                json!({"Collective name": "allreduce", "In msg nelems": 100, "dtype": "Float", "Process Group Name": name.to_string(),
                    "Process Group Ranks": format!("{ranks:?}"), "Seq": has_numbers.then_some(step)})
            };
            let finish = end.max(ready[rank] + beside);
            events.push(slice(
                "user_annotation",
                &format!("ProfilerStep#{step}"),
                [9, 9],
                [now, finish],
                json!({}),
            ));
            let kernels = [
                ("aten::mm", "gemm", 7, [now + 100, ready[rank]], json!({})),
                (
                    "nccl:all_reduce",
                    "ncclDevKernel_Generic",
                    20,
                    [ready[rank], paired[rank]],
                    group([rank & 2, rank | 1], 1 + rank / 2),
                ),
                (
                    "nccl:all_reduce",
                    "ncclDevKernel_Generic",
                    24,
                    [paired[rank] + 1, end],
                    group([rank & 1, rank | 2], 3 + rank % 2),
                ),
                ("aten::add", "add", 7, [ready[rank], ready[rank] + beside], json!({})),
            ];
            for ((operator, kernel, stream, times, mut args), number) in
                kernels.into_iter().zip(0..)
            {
                let (id, at) = (step * 4 + number, now + 1 + 10 * number);
                args["correlation"] = id.into();
                events.extend([
                    slice(if stream == 7 { "cpu_op" } else { "user_annotation" }, operator, [9, 9], [at, at + 8], json!({})),
                    slice("cuda_runtime", "cudaLaunchKernel", [9, 9], [at + 2, at + 6], json!({"correlation": id})),
                    slice("kernel", kernel, [0, stream], times, args),
                    json!({"ph": "s", "cat": "ac2g", "name": "ac2g", "id": id, "pid": 9, "tid": 9, "ts": at + 2}),
                    json!({"ph": "f", "cat": "ac2g", "name": "ac2g", "id": id, "pid": 0, "tid": stream, "ts": times[0], "bp": "e"}),
                ]);
            }
        }
        now = end.max(ready.iter().max().unwrap() + beside);
    }
    let file = |(rank, events)| json!({"distributedInfo": {"rank": rank, "world_size": 4}, "traceEvents": events});
    Job(events.into_iter().enumerate().map(file).collect())
}

#[test]
fn a_rank_that_only_passes_a_delay_on_is_not_blamed() {
    for has_numbers in [true, false] {
        let offsets = [0.0, 0.25, -3.0, 0.004];
        let job = nccl_job(|rank| if rank == 3 { 9000 } else { 4000 }, 0, has_numbers);
        let report = job.with_offsets(&offsets).without_first(2, "ncclDev", 3).report();
        assert_offsets(&report, &offsets, 0.011);
        let slow: Vec<_> =
            report["diagnoses"].as_array().unwrap().iter().map(|it| &it["ranks"]).collect();
        assert_eq!(slow, [&json!([3])], "{}", report["findings"]);
        // Rank 0 waits for it only through rank 2, which adds to what it causes directly.
        let ranks = &report["training"]["ranks"];
        assert!(column(ranks, "own_s")[3] > 1.25 * column(ranks, "caused_s")[3], "{ranks}");
        let extra = &ranks[3]["extra"][0];
        assert_eq!((&extra["kind"], &extra["name"]), (&json!("device"), &json!("aten::mm")));
    }
}

/// Ranks 0 and 1 reduce on one group and ranks 2 and 3 on another, at about the same times. All but
/// rank 3 are also in a group that is not used, and which their calls would fit.
#[test]
fn calls_of_two_groups_are_not_taken_for_those_of_a_larger_one() {
    let file = |rank: i64| {
        let call = |step: i64| {
            let (start, end) =
                (1000 * step + 10 * rank, 1000 * step + 500 + 100 * (rank / 2) + 7 * step * step);
            json!({"ph": "X", "cat": "user_annotation", "name": "gloo:all_reduce", "pid": 9, "tid": 20 + step % 2, "ts": start, "dur": end - start})
        };
        let groups = [vec![0, 1, 2], vec![0, 1], vec![2, 3]].into_iter().zip(1..);
        let own = groups
            .filter(|it| it.0.contains(&rank))
            .map(|(ranks, name)| json!({"pg_name": name, "ranks": ranks}));
        let info = json!({"rank": rank, "world_size": 4, "pg_config": Vec::from_iter(own)});
        json!({"distributedInfo": info, "host_name": "a", "traceEvents": Vec::from_iter((0..6).map(call))})
    };
    let report = Job((0..4).map(file).collect()).report();
    assert_eq!(
        (column(&report["training"]["ranks"], "last"), &report["warning_codes"]),
        (vec![0.0, 6.0, 0.0, 6.0], &json!([]))
    );
}

#[test]
fn waiting_that_overlaps_computation_is_no_loss() {
    let report = nccl_job(|rank| if rank == 3 { 9000 } else { 4000 }, 6000, true).report();
    let ranks = &report["training"]["ranks"];
    assert_eq!((column(ranks, "waiting_s"), &report["diagnoses"]), (vec![0.0; 4], &json!([])));
    assert_eq!((&ranks[3]["last"], &ranks[3]["collectives"]), (&json!(12), &json!(12)));
    assert!(column(ranks, "overlapped_s")[0] > 0.029);
}

#[test]
fn every_output_takes_a_pytorch_job() {
    let (sandbox, input) = (Sandbox::new(), [fixture("pytorch/ddp3")]);
    for name in ["out.clog2", "out.slog2", "out.rlog", "out.json"] {
        sandbox.ok(&format!("merge -o {name}"), &input);
        let counts = &sandbox.json("info", &[name]);
        assert_eq!((&counts["states"], &counts["messages"]), (&json!(4539), &json!(8)), "{name}");
    }
    for options in [
        "-o out/traces.otf2",
        "-o out.parquet",
        "--overview",
        "--waits -o waits.pftrace",
        "--from 0.1 --until 0.2 --ranks 1 -o cut.json",
    ] {
        sandbox.ok(&format!("convert {options}"), &input);
    }
    let csv = sandbox.ok("convert --to csv -o - --include c10d::send", &input);
    assert!(csv.text().contains(r#"""Input Dims"":[[[300]],[],[],[]]"#), "{}", csv.text());
    sandbox.ok("compare", &[fixture("pytorch/ddp3"), fixture("pytorch/ddp3-no-shapes")]);
}

#[test]
#[ignore = "needs PUBLIC_TRACES"]
fn public_traces_give_their_counts() {
    let dlrm = [2460, 2527, 2449, 2552, 2470, 2440, 2451, 2440].map(|states| [states, 8, 0]);
    assert_eq!(counts(public_trace("pytorch/dlrm8")), dlrm);
    assert_eq!(counts(public_trace("pytorch/nccl-args")), [[26933, 21, 0]]);
    assert_eq!(counts(public_trace("pytorch/gloo-rank34")), [[16, 10, 0]]);
    assert_eq!(
        counts(public_trace("pytorch/array-begin-end/allreduce_tp4.json"))
            .iter()
            .map(|it| it[0])
            .sum::<usize>(),
        28
    );
}

#[test]
#[ignore = "needs PUBLIC_TRACES"]
fn a_public_nccl_job_has_its_late_ranks_its_overlap_and_its_offsets() {
    let job = Job::read(&public_trace("pytorch/dlrm8"));
    let ranks = &job.report()["training"]["ranks"];
    assert_eq!(column(ranks, "last"), [0.0, 0.0, 0.0, 0.0, 1.0, 2.0, 0.0, 5.0]);
    // These are the figures of HolisticTraceAnalysis.
    let published = [4.50, 2.47, 7.88, 3.31, 0.56, 0.64, 7.56, 9.51];
    for ((overlapped, all), percent) in column(ranks, "overlapped_s")
        .into_iter()
        .zip(column(ranks, "communication_s"))
        .zip(published)
    {
        assert!(
            (100.0 * overlapped / all - percent).abs() < 0.01,
            "{overlapped} of {all} s for {percent}%"
        );
    }
    let offsets = [0.0, 0.003, -0.02, 1.5, 0.4, -2.0, 0.0011, 7.0];
    for (rank, removed) in [(0, 0), (0, 1), (3, 2), (7, 4)] {
        let report =
            job.clone().with_offsets(&offsets).without_first(rank, "ncclKernel", removed).report();
        assert_offsets(&report, &offsets, 0.001);
    }
}

/// `.ci/steps/pytorch` records the job, with `fixtures/pytorch/ddp.py --slow 2 --steps 6`.
#[test]
#[ignore = "needs PYTORCH_TRACES"]
fn with_real_ranks_a_fresh_gloo_job_merges_and_its_slow_rank_is_named() {
    let (sandbox, input) = (Sandbox::new(), [from_env("PYTORCH_TRACES")]);
    let merged = sandbox.ok("merge -o run.json", &input);
    assert!(!merged.stderr.contains("warning"), "{}", merged.stderr);
    let job = Job::read(&input[0]);
    let events = job.0.iter().flat_map(|file| file["traceEvents"].as_array().unwrap());
    let info = sandbox.json("info run.json", &NO_INPUT);
    assert_eq!(
        (&info["states"], &info["messages"]),
        (&json!(events.filter(|it| it["ph"] == "X").count()), &json!(6))
    );
    let offsets = [0.0, -0.9, 2.5];
    let report = job.with_offsets(&offsets).without_first(0, "gloo:", 2).report();
    assert_offsets(&report, &offsets, 0.1);
    assert_blames_the_loader(&report, 2);
}
