//! The sampler, on a host that may be busy and may forbid `perf_event_open`.

use serde_json::Value;
use trace_format::{EventKind, Sight, StackSample, Trace};

use crate::job::Job;

const PROGRAM: &str = "tests/programs/sampled.c";

fn sight(trace: &Trace) -> Sight {
    trace.ranks()[0].process().unwrap().sight
}

/// The seconds that some of the samples of rank 0 stand for.
fn seconds(trace: &Trace, counts: impl Fn(&StackSample) -> bool) -> f32 {
    let of = |kind| {
        if let EventKind::Stack(it) = kind { counts(&it).then_some(it.seconds) } else { None }
    };
    trace.rank_events(0).filter_map(|event| of(event.kind)).sum()
}

fn total_s(job: &Job, function: &str) -> f64 {
    let report: Value = serde_json::from_str(&job.convert("report --json .")).unwrap();
    let row = report["functions"].as_array().unwrap().iter().find(|it| it["function"] == function);
    row.map_or(0.0, |row| row["total_s"].as_f64().unwrap())
}

#[test]
#[ignore = "needs MPI"]
fn running_and_blocked_threads_are_seen_in_their_functions() {
    let job = Job::run(PROGRAM, "work", 1);
    let trace = job.trace();
    assert!(seconds(&trace, |it| it.helper.is_some() && !it.state.is_blocked()) > 0.1);
    assert!(total_s(&job, "nap") > 0.1);
    for function in ["chemistry", "helper"] {
        assert_eq!(total_s(&job, function) > 0.1, sight(&trace) >= Sight::Running, "{function}");
    }
}

#[test]
#[ignore = "needs MPI"]
fn a_program_that_sleeps_forks_and_profiles_itself_notices_nothing() {
    let job = Job::of(PROGRAM);
    job.shell("trace-convert record --no-report -- $MPIEXEC -n 1 ./program notice")
        .is(0, "noticed 0\n");
}

#[test]
#[ignore = "needs MPI"]
fn a_filter_that_kills_for_a_system_call_only_makes_the_trace_poorer() {
    let job = Job::run(PROGRAM, "work perf", 1);
    let trace = job.trace();
    assert_eq!(sight(&trace), Sight::Blocked);
    assert!(seconds(&trace, |it| it.stack.is_none()) > 0.1 && total_s(&job, "nap") > 0.1);
    drop(job);
    assert_eq!(sight(&Job::run(PROGRAM, "work memory", 1).trace()), Sight::Nothing);
    assert_eq!(total_s(&Job::run(PROGRAM, "forbid-later", 1), "nap"), 0.0);
}

#[test]
#[ignore = "needs MPI"]
fn a_late_rank_gets_its_reason_and_its_function() {
    let job = Job::run(PROGRAM, "nap", 2);
    let report: Value = serde_json::from_str(&job.convert("report --json .")).unwrap();
    let late =
        report["diagnoses"].as_array().unwrap().iter().find(|it| it["ranks"][0] == 1).unwrap();
    assert_eq!([&late["reason"], &late["functions"][0]["function"]], ["blocked", "nap"], "{late}");
}

#[test]
#[ignore = "needs MPI"]
fn a_rank_that_hangs_in_its_own_code_shows_its_stack() {
    let job = Job::of(PROGRAM);
    let outcome =
        job.shell("trace-convert record --hang-after 2 -- $MPIEXEC -n 2 ./program hang >/dev/null");
    outcome.is(124, "").says("Rank 1 is blocked in `pause`, called from `stuck` (sampled.c:");
    let info: Value = serde_json::from_str(&job.convert("info --json trace")).unwrap();
    let absent = &info["hang"]["absent"][0];
    assert!(absent["pid"].is_u64(), "{info}");
    assert_eq!(absent["stack"].as_array().unwrap().last().unwrap()["function"], "main");
}
