//! What samples add to reports, hangs and exports, on simulated logs.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};
use trace_format::ThreadState::{self, *};
use trace_format::log::{Description, Logger, Options, Run, Sample, Stack, Subject};
use trace_format::{Fact, Frame, Module, Process, Sight, Site, Time, Usage};

use crate::common::Sandbox;

const PERIOD: f64 = 0.010618;
const LOGS: [&str; 1] = ["logs"];

/// A part of a step: its stack from the innermost frame, its state and its seconds. Without a state
/// the rank has no core.
type Part = (&'static str, Option<ThreadState>, f64);

const ADVECT: Part = ("burn:3 advect:10 main:41", Some(Running), 0.004);

fn at(seconds: f64) -> Time {
    Time::from_seconds(seconds)
}

/// A frame that is written as `function:line` in the program, or as `function` in the C library.
fn frame(text: &str) -> Frame {
    let (mut frame, mut module) = (Frame::default(), Module::default());
    match text.split_once(':') {
        Some((function, line)) => {
            frame.function = Some(function.to_owned());
            (frame.file, frame.line) = (Some("/nowhere/app.c".to_owned()), line.parse().ok());
        }
        None => {
            module.path = "/nowhere/libc.so.6".into();
            (frame.function, frame.address) = (Some(text.to_owned()), Some((Arc::new(module), 1)));
        }
    }
    frame
}

/// One rank's log, with a sampler that logs late as the recorder's does.
struct Rank {
    log: Logger,
    stacks: HashMap<&'static str, Option<Stack>>,
    samples: Vec<Sample>,
    /// The seconds until the next sample, and the usage since the samples were last logged.
    due: f64,
    usage: Usage,
}

impl Rank {
    fn new(sandbox: &Sandbox, run: Run, rank: u32, cores: &[u32]) -> Self {
        std::fs::create_dir_all(sandbox.path("logs")).unwrap();
        let mut options = Options::new();
        options.simulated().clock_id(1).host("node".to_owned()).knows(Fact::Requests);
        let log =
            options.create(sandbox.path(&format!("logs/rank{rank}.clog2")), run, rank).unwrap();
        let mut process = Process::default();
        (process.id, process.cores, process.busy_threads) = (100 + rank, cores.to_vec(), 1);
        process.sight = Sight::Kernel;
        log.describe_process(&process);
        Self {
            log,
            stacks: HashMap::new(),
            samples: Vec::new(),
            due: PERIOD,
            usage: Usage::default(),
        }
    }

    /// Returns when the part ends.
    fn work(&mut self, start: f64, (path, state, seconds): Part) -> f64 {
        let describe = |caller, text| Some(self.log.describe_stack(caller, &frame(text)));
        let stack =
            *self.stacks.entry(path).or_insert_with(|| path.rsplit(' ').fold(None, describe));
        self.usage.seconds += seconds as f32;
        let Some(state) = state else {
            self.usage.no_core += seconds as f32;
            return start + seconds;
        };
        self.usage.on_core += if state.is_blocked() { 0.0 } else { seconds as f32 };
        while self.due < seconds {
            self.samples.push(Sample {
                time: at(start + self.due),
                stack,
                state,
                seconds: PERIOD as f32,
            });
            self.due += PERIOD;
        }
        self.due -= seconds;
        start + seconds
    }

    fn flush(&mut self, time: f64) {
        let thread = Subject::Thread(self.log.at(at(time)).thread());
        self.log.samples(thread, &std::mem::take(&mut self.samples));
        self.log.usage(thread, at(time), std::mem::take(&mut self.usage));
    }
}

/// Ranks that all do their `parts` and then meet, in each of `steps`.
fn simulate(ranks: u32, steps: u32, cores: &[u32], parts: impl Fn(u32) -> Vec<Part>) -> Sandbox {
    simulate_steps(ranks, steps, cores, |rank, _| parts(rank))
}

/// The same with parts that depend on the rank and the step.
fn simulate_steps(
    ranks: u32,
    steps: u32,
    cores: &[u32],
    parts: impl Fn(u32, u32) -> Vec<Part>,
) -> Sandbox {
    let (sandbox, run) = (Sandbox::new(), Run::start(ranks));
    let length = |rank, count| parts(rank, count).iter().map(|part| part.2).sum::<f64>();
    for number in 0..ranks {
        let mut rank = Rank::new(&sandbox, run, number, cores);
        let (barrier, mut site) =
            (rank.log.describe_state(Description::new("MPI_Barrier")), Site::default());
        site.frames = vec![frame("meet:20"), frame("main:45")];
        let site = Some(rank.log.describe_site(&site));
        let mut start = 0.0;
        for count in 0..steps {
            let step = (0..ranks).map(|it| length(it, count)).fold(0.0, f64::max) + 1e-5;
            let arrival =
                parts(number, count).into_iter().fold(start, |time, part| rank.work(time, part));
            rank.log.at(at(arrival)).called_from(site).enter(barrier, &[]);
            rank.log.at(at(start + step)).leave(barrier, &[]);
            rank.usage.seconds += (start + step - arrival) as f32;
            if count % 10 == 9 || count + 1 == steps {
                rank.flush(start + step);
            }
            start += step;
        }
        rank.log.finish().unwrap();
    }
    sandbox
}

/// Rank 1 takes seven times as long in `chemistry`, which is not the hottest function.
fn slow_chemistry() -> Sandbox {
    let chemistry = |rank| {
        ("burn:3 chemistry:25 main:42", Some(Running), if rank == 1 { 0.007 } else { 0.001 })
    };
    simulate(4, 200, &[0, 1, 2, 3], |rank| vec![ADVECT, chemistry(rank)])
}

fn row<'a>(report: &'a Value, function: &str) -> &'a Value {
    report["functions"].as_array().unwrap().iter().find(|it| it["function"] == function).unwrap()
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() / expected - 1.0).abs() < 0.1, "{found} for {expected}");
}

#[test]
fn the_profile_has_each_functions_time_in_a_whole_run_a_merged_one_and_a_window() {
    let sandbox = slow_chemistry();
    let report = sandbox.json("report", &LOGS);
    assert_eq!(report["functions"][0]["function"], "burn");
    assert_near(&row(&report, "burn")["self_s"], 5.2);
    assert_near(&row(&report, "advect")["total_s"], 3.2);
    assert_eq!(
        (&row(&report, "chemistry")["line"], &report["resources"][1]["pid"]),
        (&json!(25), &json!(101))
    );

    sandbox.ok("merge -o merged.clog2", &LOGS);
    let merged = sandbox.json("report", &["merged.clog2"]);
    assert_eq!(
        [&merged["functions"], &merged["resources"]],
        [&report["functions"], &report["resources"]]
    );
    assert_near(&row(&sandbox.json("report --from 1.1", &LOGS), "burn")["self_s"], 2.6);
}

#[test]
fn the_page_has_flame_graphs_and_perfetto_the_stacks_counters_and_call_paths() {
    let sandbox = slow_chemistry();
    sandbox.ok("report -o page.html", &LOGS);
    let page = String::from_utf8(sandbox.read("page.html")).unwrap();
    assert!(
        page.contains("What rank 1 spent more time on")
            && page.contains("Time outside MPI, by function")
    );

    sandbox.ok("convert -o run.json", &LOGS);
    let trace: Value = serde_json::from_slice(&sandbox.read("run.json")).unwrap();
    let named = |name: &'static str| {
        trace["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .filter(move |it| it["name"] == name && it["pid"] == 2)
    };
    let micros: f64 = named("chemistry").map(|slice| slice["dur"].as_f64().unwrap()).sum();
    assert_near(&json!(micros), 1.4e6);
    assert!(named("main").count() < 5 && named("waiting for a core").count() == 20);
    let path = &named("MPI_Barrier").next().unwrap()["args"]["call_path"];
    assert_eq!(path, "main (app.c:45) → meet (app.c:20)");
    assert_eq!(
        sandbox.json("info", &["run.json"])["states"],
        sandbox.json("info", &LOGS)["states"]
    );
}

#[test]
fn ranks_that_are_stuck_outside_mpi_are_grouped_by_their_stacks() {
    let (sandbox, run) = (Sandbox::new(), Run::start(4));
    for number in 0..4 {
        let mut rank = Rank::new(&sandbox, run, number, &[0]);
        let barrier = rank.log.describe_state(Description::new("MPI_Barrier"));
        rank.log.at(at(0.1)).enter(barrier, &[]).leave(barrier, &[]);
        match number {
            0 => _ = rank.log.now().enter(barrier, &[]),
            1 => _ = rank.work(0.1, ("limiter:27 main:43", Some(Running), 9.0)),
            _ => {
                _ = rank
                    .work(0.1, ("__libc_read load:8 main:44 __libc_start_main", Some(Blocked), 9.0))
            }
        }
        rank.flush(9.1);
        rank.log.still_alive();
        std::mem::forget(rank);
    }
    let text = sandbox.ok("info", &LOGS);
    for line in [
        "process 101 on node spins in `limiter` (app.c:27)",
        "processes 102 on node, 103 on node are blocked in `read`, called from `load` (app.c:8)",
    ] {
        assert!(text.text().contains(line), "{}", text.text());
    }
    let absent = &sandbox.json("info", &LOGS)["hang"]["absent"][1];
    let functions =
        Vec::from_iter(absent["stack"].as_array().unwrap().iter().map(|it| &it["function"]));
    assert_eq!(
        json!([absent["pid"], absent["activity"], functions]),
        json!([102, "blocked", ["read", "load", "main"]])
    );
}

/// The kind, the ranks, the reason and the first function of each diagnosis, and the first's text.
fn verdict(sandbox: &Sandbox) -> (Value, String) {
    let report = sandbox.json("report", &LOGS);
    let outline =
        |it: &Value| json!([it["kind"], it["ranks"], it["reason"], it["functions"][0]["function"]]);
    let outlines = report["diagnoses"].as_array().unwrap().iter().map(outline).collect();
    (outlines, report["findings"][0].as_str().unwrap().to_owned())
}

#[test]
fn the_function_that_is_named_is_the_one_whose_time_differs() {
    let sandbox = slow_chemistry();
    let (found, text) = verdict(&sandbox);
    assert_eq!(found, json!([["slow_rank", [1], "computing", "chemistry"]]));
    assert!(text.contains("it computes in `chemistry` (app.c:25)."), "{text}");
    assert_near(&sandbox.json("report", &LOGS)["diagnoses"][0]["functions"][0]["seconds"], 1.2);
}

#[test]
fn too_few_samples_name_no_function() {
    let part =
        |rank| ("chemistry:25 main:42", Some(Running), if rank == 1 { 0.005 } else { 0.001 });
    let (found, _) = verdict(&simulate(4, 10, &[0, 1, 2, 3], |rank| vec![part(rank)]));
    assert_eq!(json!([found[0][1], found[0][3]]), json!([[1], null]));
}

#[test]
fn time_that_is_no_work_is_the_reason_of_one_rank_or_a_kind_of_all() {
    let write = "__libc_write write_log:39 main:44";
    for (path, state, reason, words) in [
        (write, Some(BlockedOnFile), "file_io", "in `write`, called from `write_log` (app.c:39)"),
        (write, Some(InKernel), "file_io", "Doing without that I/O"),
        ("write_log:39 main:44", Some(Faulting), "page_faults", "Reusing memory"),
        ("main:44", None, "no_core", "other processes keep the host busy"),
    ] {
        let function = state.map(|_| "write_log");
        for (late, kind, ranks) in [(2..3, "slow_rank", json!([2])), (0..4, reason, json!([]))] {
            let parts =
                |rank| vec![ADVECT, (path, state, if late.contains(&rank) { 0.003 } else { 0.0 })];
            let sandbox = simulate(4, 200, &[0, 1, 2, 3], parts);
            let (found, text) = verdict(&sandbox);
            assert_eq!(found, json!([[kind, ranks, reason, function]]), "{text}");
            assert!(text.contains(words), "{text}");
            assert_near(&sandbox.json("report", &LOGS)["diagnoses"][0]["gain_s"], 0.6);
        }
    }
}

#[test]
fn a_checkpoint_is_removed_from_the_steps_that_have_it() {
    let write = ("__libc_write save:39 main:44", Some(BlockedOnFile), 0.04);
    for writers in [2..3, 0..4] {
        let sandbox = simulate_steps(4, 200, &[0, 1, 2, 3], |rank, step| {
            let saves = step % 10 == 4 && writers.contains(&rank);
            if saves { vec![ADVECT, write] } else { vec![ADVECT] }
        });
        let diagnoses = &sandbox.json("report", &LOGS)["diagnoses"];
        assert_eq!(json!([diagnoses[0]["reason"], diagnoses[1]]), json!(["file_io", null]));
        assert_near(&diagnoses[0]["gain_s"], 0.8);
    }
}

#[test]
fn blocking_is_removed_if_one_rank_has_it_and_shared_if_all_do() {
    let wait = |seconds| ("sem_wait fetch:30 main:44", Some(Blocked), seconds);
    for (usual, words, gain_s) in
        [(0.0, "Not blocking there", 0.6), (0.002, "Sharing that time evenly", 0.45)]
    {
        let parts = |rank| vec![ADVECT, wait(usual + if rank == 2 { 0.003 } else { 0.0 })];
        let sandbox = simulate(4, 200, &[0, 1, 2, 3], parts);
        let (found, text) = verdict(&sandbox);
        assert_eq!(found, json!([["slow_rank", [2], "blocked", "fetch"]]), "{text}");
        assert!(text.contains(words), "{text}");
        assert_near(&sandbox.json("report", &LOGS)["diagnoses"][0]["gain_s"], gain_s);
    }
}

#[test]
fn ranks_that_share_a_core_are_told_so_and_keep_their_imbalance() {
    let parts = |rank| {
        let seconds = if rank == 1 { 0.006 } else { 0.004 };
        vec![("advect:10 main:41", Some(Running), seconds), ("main:41", None, seconds)]
    };
    let (found, text) = verdict(&simulate(2, 300, &[0], parts));
    assert_eq!(
        found,
        json!([["no_core", [], "no_core", null], ["slow_rank", [1], "computing", "advect"]])
    );
    assert!(text.contains("ranks 0 and 1 are both bound to core 0"), "{text}");
}

#[test]
fn a_healthy_run_says_what_was_examined_and_where_its_time_goes() {
    let findings =
        simulate(2, 200, &[0, 1], |_| vec![ADVECT]).json("report", &LOGS)["findings"].to_string();
    for words in
        ["looks healthy", "for want of a core, to file I/O or to page faults", "100% is in `burn`"]
    {
        assert!(findings.contains(words), "{findings}");
    }
}

#[test]
fn an_archive_reads_back_with_the_reasons_the_functions_and_the_cores() {
    let write = ("__libc_write write_log:39 main:44", Some(BlockedOnFile), 0.003);
    for late in [write, ("main:44", None, 0.003), ADVECT] {
        let parts = |rank| if rank == 2 { vec![ADVECT, late] } else { vec![ADVECT] };
        let sandbox = simulate(4, 200, &[0, 1, 2, 3, 8], parts);
        sandbox.ok("convert -o traces.otf2", &LOGS);
        let [before, after] = [LOGS, ["traces.otf2"]].map(|input| sandbox.json("report", &input));
        assert_eq!(after["findings"], before["findings"]);
        assert_eq!(after["resources"][2]["cores"], json!([0, 1, 2, 3, 8]));
        assert_near(
            &after["functions"][0]["self_s"],
            before["functions"][0]["self_s"].as_f64().unwrap(),
        );
    }
}

#[test]
fn an_output_that_is_read_back_without_the_samples_says_so() {
    let sandbox = slow_chemistry();
    for (format, has_them) in [("clog2", true), ("otf2", true), ("slog2", false)] {
        let said = sandbox.ok(&format!("convert -o out.{format}"), &LOGS).stderr;
        assert_eq!(said.contains("samples"), !has_them, "{said}");
    }
}
