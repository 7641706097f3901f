//! `--overview`: what it keeps, and that what it sums up is all there.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use crate::common::pftrace::{Pftrace, Slice};
use crate::common::{MPE_CASES, Sandbox, from_env, mpe_ranks};
use trace_bench::{Pattern, Workload};
use trace_format::Time;
use trace_format::log::{Description, Options, Run};

fn halo(sandbox: &Sandbox, ranks: u32, steps: u32, slow: u32) -> [PathBuf; 1] {
    let mut workload = Workload::new(Pattern::Halo, ranks, steps);
    workload.slow_rank = Some((slow, 3e-3));
    workload.write(&sandbox.path("logs")).unwrap();
    [sandbox.path("logs")]
}

/// The count and the seconds of each name, in the slices that are kept and in the summaries.
fn by_name(trace: &Pftrace) -> BTreeMap<String, [f64; 2]> {
    let mut sums = BTreeMap::<_, [f64; 2]>::new();
    for slice in trace.slices.iter().filter(|slice| slice.category.is_none()) {
        let [count, seconds] = sums.entry(slice.name.clone()).or_default();
        (*count, *seconds) = (*count + 1.0, *seconds + (slice.end - slice.start) as f64 / 1e9);
    }
    for (key, value) in trace.of_category("summary").flat_map(|slice| &slice.arguments) {
        for (suffix, column) in [" (count)", " (s)"].into_iter().zip(0..) {
            if let Some(name) = key.strip_suffix(suffix) {
                sums.entry(name.to_owned()).or_default()[column] += value.as_f64().unwrap();
            }
        }
    }
    sums
}

/// Both formats' overviews, whose states must add up to those of the table and of the report.
#[track_caller]
fn checked(sandbox: &Sandbox, options: &str, inputs: &[PathBuf]) -> [Pftrace; 2] {
    let report = sandbox.json(&format!("report {options}"), inputs);
    let rows = sandbox.rows(options, inputs);
    let overviews = sandbox.perfetto(&format!("--overview {options}"), inputs);
    for sums in overviews.iter().map(by_name) {
        for state in report["states"].as_array().unwrap() {
            let name = state["name"].as_str().unwrap();
            let [count, seconds] = sums[name];
            assert_eq!(Some(count), state["count"].as_f64(), "{name}");
            // The report counts the time of starts that never end only once where they nest.
            let expected = if state["unfinished"] == 0 {
                state["total_s"].as_f64().unwrap()
            } else {
                rows.iter().filter(|row| row.name == name).map(|row| row.end_s - row.start_s).sum()
            };
            // A call ends up to a few nanoseconds late if a message has the time of its end.
            assert!(
                (seconds - expected).abs() <= 20e-9 * count,
                "{name}: {seconds}, not {expected}"
            );
        }
    }
    overviews
}

#[test]
fn the_states_of_every_fixture_add_up() {
    for case in MPE_CASES {
        checked(&Sandbox::new(), "", &mpe_ranks(case));
    }
    checked(&Sandbox::new(), "--ranks 1-2 --from 0.01 --until 0.02", &mpe_ranks("stencil"));
}

/// The decoders fail on any slice that does not nest.
#[test]
fn random_nesting_overlaps_ties_and_unfinished_states_add_up() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let script = |_| {
            let (mut time, mut open, mut steps) = (0.0, Vec::new(), String::new());
            for _ in 0..1500 {
                time += random.choice([0.0, 0.0, 0.125, 0.25, 1.0, 1.0, 2.0, 300.0]).unwrap();
                let action = match random.usize(..20) {
                    0 => "!".to_owned(),
                    1 if open.len() > 1 => format!("-{}", open.remove(open.len() - 2)),
                    2..12 if !open.is_empty() => format!("-{}", open.pop().unwrap()),
                    _ => {
                        open.push(random.char('a'..='f'));
                        format!("+{}", open[open.len() - 1])
                    }
                };
                steps += &format!("{time} {action},");
            }
            steps
        };
        let sandbox = Sandbox::new();
        let ranks = sandbox.script(&(0..3).map(script).collect::<Vec<_>>());
        let [pftrace, json] = checked(&sandbox, "--clock recorded", &ranks);
        assert!(pftrace.of_category("summary").count() > 100);
        let lasting = |trace: &Pftrace| {
            let slices = trace.slices.iter().filter(|slice| slice.start < slice.end);
            let mut all: Vec<_> = slices.map(|it| (it.start, it.end, it.name.clone())).collect();
            all.sort();
            all
        };
        assert!(lasting(&pftrace) == lasting(&json), "seed {seed}");
    }
}

#[test]
fn starts_that_never_end_do_not_pile_up() {
    let sandbox = Sandbox::new();
    let script: String =
        (1..500).map(|step| format!("{step} +a, {step} +b, {step}.5 -b,")).collect();
    for trace in checked(&sandbox, "", &sandbox.script(&[script])) {
        assert!((16..20).contains(&trace.named("a").count()));
    }
}

#[test]
fn of_many_ranks_the_culprit_comes_first_and_the_others_are_summed_up_by_host() {
    let sandbox = Sandbox::new();
    let logs = halo(&sandbox, 100, 60, 37);
    for trace in checked(&sandbox, "", &logs) {
        let ranks = trace.tracks.values().filter(|track| track.name.starts_with("rank "));
        let names: Vec<_> = ranks.map(|track| &track.name).collect();
        assert!(
            names[0].starts_with("rank 37 (node09) ← diagnosis") && names.len() == 6,
            "{names:?}"
        );
        assert!(trace.track("node09").name.starts_with("node09: "));
        assert!(trace.of_category("diagnosis").next().unwrap().name.contains("ank 37"));
        assert!(trace.of_category("about").next().unwrap().name.contains("6 of 100 ranks"));
        let is_due = |wait: &Slice| wait.name.ends_with("due to rank 37");
        assert!(trace.of_category("wait").any(is_due));
        assert!(trace.named("receive").any(|end| end.parent.as_deref() == Some("MPI_Waitall")));
    }
}

#[test]
fn counters_and_summaries_agree_with_the_report() {
    let sandbox = Sandbox::new();
    let logs = halo(&sandbox, 16, 2500, 3);
    let report = sandbox.json("report", &logs);
    let total = |list: &str, key: &str| -> f64 {
        report[list].as_array().unwrap().iter().map(|row| row[key].as_f64().unwrap()).sum()
    };
    let (duration, waiting) = (report["duration_s"].as_f64().unwrap(), total("waits", "total_s"));
    let work = total("ranks", "app_time_s") - total("ranks", "mpi_time_s");
    let trace = Pftrace::decode(&sandbox.ok("convert --overview -o -", &logs).stdout);
    let integral = |name| {
        let samples = &trace.track(name).samples;
        duration * samples.iter().map(|sample| sample.1).sum::<f64>() / samples.len() as f64
    };
    let kept: f64 =
        trace.of_category("wait").map(|wait| (wait.end - wait.start) as f64 / 1e9).sum();
    let summaries = || trace.of_category("summary");
    let summed: f64 = summaries().map(|slice| slice.arguments["waiting_s"].as_f64().unwrap()).sum();
    assert!(kept > 0.0 && summed > kept);
    for (found, expected) in [
        (kept + summed, waiting),
        (integral("ranks waiting") * 0.16, waiting),
        (integral("ranks working") * 0.16, work),
        (integral("sent"), total("sent", "bytes")),
    ] {
        assert!((found / expected - 1.0).abs() < 1e-3, "{found} is not {expected}");
    }

    // The options of a summary cut out all that it counts.
    let summary = summaries()
        .filter(|slice| slice.arguments.contains_key("compute (count)"))
        .nth(999)
        .unwrap();
    let rank = trace.tracks[&summary.track].name.split(' ').nth(1).unwrap().parse::<u32>().unwrap();
    let rows = sandbox.rows(summary.arguments["options"].as_str().unwrap(), &logs);
    let rows = rows.iter().filter(|row| row.rank == rank && row.name == "compute");
    let seconds: f64 = rows.map(|row| row.end_s - row.start_s).sum();
    assert!((seconds - summary.arguments["compute (s)"].as_f64().unwrap()).abs() < 1e-8);
}

#[test]
fn a_filter_chooses_the_states_but_leaves_the_counters() {
    let sandbox = Sandbox::new();
    let logs = halo(&sandbox, 4, 100, 3);
    let [all, some] = ["", "--exclude MPI_Waitall --exclude message"].map(|options| {
        Pftrace::decode(&sandbox.ok(&format!("convert --overview -o - {options}"), &logs).stdout)
    });
    assert_eq!(
        by_name(&some).keys().collect::<Vec<_>>(),
        ["MPE_Comm_finalize", "MPE_Comm_init", "MPI_Allreduce", "MPI_Isend", "compute"]
    );
    assert_eq!(some.track("ranks waiting").samples, all.track("ranks waiting").samples);
}

/// At first, each of the 32,000 summaries would have ten long names.
#[test]
fn one_that_grows_too_large_is_drawn_more_coarsely() {
    let (sandbox, run) = (Sandbox::new(), Run::start(8));
    std::fs::create_dir(sandbox.path("logs")).unwrap();
    for rank in 0..8 {
        let path = sandbox.path(&format!("logs/rank{rank}.clog2"));
        let log = Options::new().simulated().create(path, run, rank).unwrap();
        let names = (0..10).map(|number| format!("a state with a long name, no. {number}"));
        let states: Vec<_> =
            names.map(|name| log.describe_state(Description::new(&name))).collect();
        for (step, &state) in (0..40_000).zip(states.iter().cycle()) {
            log.at(Time::from_seconds(step.into())).enter(state, &[]).leave(state, &[]);
        }
    }
    let outcome = sandbox.ok("convert --overview --to json", &["logs"]);
    assert!(outcome.stderr.contains("states under 30.0 s"), "{}", outcome.stderr);
    assert!(sandbox.read("merged.overview.json").len() < 25_000_000);
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn perfetto_imports_overviews_and_waits_clean() {
    let sandbox = Sandbox::new();
    let logs = halo(&sandbox, 100, 60, 37);
    for (options, name) in [
        ("--overview", "out.pftrace"),
        ("--overview", "out.json"),
        ("--waits --ranks 30-40", "out.pftrace"),
        ("--waits --ranks 30-40", "out.json"),
    ] {
        sandbox.ok(&format!("convert {options} -o {name}"), &logs);
        let stray_waits = "SELECT count(*) AS stray FROM slice wait LEFT JOIN slice call
            ON wait.parent_id = call.id WHERE wait.category = 'wait' AND NOT call.name GLOB 'MPI_*'
            OR wait.category = 'wait' AND call.id IS NULL";
        let blamed = "SELECT substr(name, 1, 7) AS name FROM slice WHERE category = 'critical_path'
            GROUP BY 1 ORDER BY sum(dur) DESC LIMIT 1";
        let mut query = Command::new(from_env("PERFETTO_QUERY"));
        query.arg(sandbox.path(name)).args([crate::common::pftrace::FAULTS, stray_waits, blamed]);
        let text = String::from_utf8(query.output().unwrap().stdout).unwrap();
        assert_eq!(text, "name\n\nstray\n0\n\nname\nrank 37\n", "{options} -o {name}");
    }
}
