//! What `check`, and the diagnosis of a hang or a crash, say of wrong programs and of correct ones.

use std::fs;

use serde_json::{Value, json};

use crate::job::{Job, Outcome, source};

const PROGRAM: &str = "tests/programs/errors.c";

fn record(job: &Job, options: &str, mode: &str) -> Outcome {
    job.shell(&format!(
        "rm -rf trace; trace-convert record {options} -- $MPIEXEC -n 3 ./program {mode}"
    ))
}

/// The place of the line that ends in this comment.
fn place(comment: &str) -> String {
    let text = fs::read_to_string(source(PROGRAM)).unwrap();
    format!(
        "errors.c:{}",
        text.lines().position(|it| it.ends_with(&format!("/* {comment} */"))).unwrap() + 1
    )
}

#[test]
#[ignore = "needs MPI"]
fn wrong_programs_that_finish_are_told_what_and_where() {
    let job = Job::of(PROGRAM);
    for (mode, kind, ranks, line, words) in [
        ("ring", "potential_deadlock", &[0, 1, 2][..], "ring", "2 times"),
        ("early-root", "potential_deadlock", &[0, 1], "early-root", "rank 1 is in MPI_Recv"),
        ("root", "collective_mismatch", &[0, 1, 2], "root", "with rank 1 as its root"),
        (
            "operator",
            "collective_mismatch",
            &[0],
            "operator",
            "rank 0 called MPI_Allreduce with MPI_MAX",
        ),
        ("missing", "collective_mismatch", &[2], "missing", "called MPI_Finalize"),
        ("gathered", "type_mismatch", &[0], "gathered", "rank 0 has MPI_FLOAT"),
        ("type", "type_mismatch", &[0, 1], "receive", "rank 1 has MPI_FLOAT in MPI_Recv"),
        ("struct", "type_mismatch", &[0, 1], "receive", "rank 0 has MPI_DOUBLE in MPI_Send"),
        ("lost", "lost_message", &[0, 1], "lost", "rank 1 never received it"),
        ("leaked", "leaked_request", &[1], "leaked", "started MPI_Irecv"),
    ] {
        record(&job, "--hang-after 5", mode).says(words).says(&place(line));
        let checked =
            job.shell("trace-convert merge -q trace && trace-convert check --json merged.clog2");
        let errors = serde_json::from_str::<Value>(&checked.stdout).unwrap()["errors"].take();
        let found = Vec::from_iter(
            errors.as_array().unwrap().iter().map(|it| json!([it["kind"], it["ranks"]])),
        );
        assert_eq!((checked.code, found), (3, vec![json!([kind, ranks])]), "{mode}: {checked}");
    }
}

#[test]
#[ignore = "needs MPI"]
fn a_correct_program_is_told_nothing() {
    let job = Job::of(PROGRAM);
    assert_eq!(record(&job, "--no-report", "correct").code, 0);
    let checked = job.shell("trace-convert check trace");
    assert!(
        checked.code == 0
            && checked.stdout.starts_with("* No error")
            && checked.stdout.matches('*').count() == 1,
        "{checked}"
    );
}

#[test]
#[ignore = "needs MPI"]
fn a_hang_or_a_crash_is_traced_to_where_it_began() {
    let job = Job::of(PROGRAM);
    for (mode, line, words) in [
        ("skipped", "skipped", "It may have begun earlier"),
        ("lock", "lock", "for rank 0 to release a lock"),
        ("flipped", "flipped", "was sent on another communicator"),
        ("truncated", "receive", "was in MPI_Recv"),
        ("abort", "abort", "aborted by rank 2"),
    ] {
        record(&job, "--hang-after 2", mode).says(words).says(&place(line));
    }
}

#[test]
#[ignore = "needs MPICH"]
fn under_mpich_a_late_rank_is_no_deadlock_and_no_mismatch() {
    let job = Job::of(PROGRAM);
    for mode in ["persistent", "partitioned"] {
        record(&job, "--hang-after 2", mode).says("rank 2 has been in its own code");
    }
}

#[test]
#[ignore = "needs MPICH"]
fn under_mpich_partitioned_messages_pair_apart_from_all_others() {
    let job = Job::of(PROGRAM);
    assert_eq!(record(&job, "--no-report", "partitions").code, 0);
    let json = |command| serde_json::from_str::<Value>(&job.shell(command).stdout).unwrap();
    let info = json("trace-convert info --json trace");
    let found = ["messages", "message_bytes", "errors", "warning_codes"].map(|key| &info[key]);
    assert_eq!(json!(found), json!([9, 3 * (24 + 16 + 4), [], []]));
    // The receiver waits for the last partition.
    let waited = &json("trace-convert report --json trace")["breakdown"];
    assert!(waited["wait_s"].as_f64().unwrap() > 0.25, "{waited}");
}
