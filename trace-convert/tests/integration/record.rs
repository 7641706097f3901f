//! `record`, and what it finds in real MPI programs. `.ci/steps/record-command` runs these.
#![cfg(target_os = "linux")]

use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use crate::common::{Sandbox, from_env};
use serde_json::{Value, json};

const NOTHING: [&str; 0] = [];
const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/hangs.c");

/// A sandbox that holds `hangs`, built with `flags`.
fn built(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    build(&sandbox, flags);
    sandbox
}

fn build(sandbox: &Sandbox, flags: &str) {
    let mut compiler = Command::new(env::var_os("MPICC").expect("set MPICC"));
    compiler
        .args(["-Wall", "-Wextra", "-Werror", "-pthread", SOURCE, "-o"])
        .arg(sandbox.path("hangs"));
    assert!(compiler.args(flags.split_whitespace()).status().unwrap().success());
}

fn record(sandbox: &Sandbox, options: &str, mode: &str) -> Command {
    let launcher = env::var("MPIEXEC").expect("set MPIEXEC");
    let mut command =
        sandbox.command(&format!("record {options} -- {launcher} -n 4 ./hangs {mode}"), &NOTHING);
    command.env("TRACE_RECORD_LIBRARY", from_env("TRACE_RECORD_LIBRARY")).stdin(Stdio::null());
    command
}

/// A command that is no MPI job, with a stand-in for the recorder that the loader ignores.
fn record_script(sandbox: &Sandbox, script: &str) -> Command {
    fs::write(sandbox.path("stand-in.so"), "").unwrap();
    let mut command = sandbox.command("record -- sh -c", &[script]);
    command.env("TRACE_RECORD_LIBRARY", "stand-in.so");
    command
}

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

fn line_of(comment: &str) -> usize {
    let source = fs::read_to_string(SOURCE).unwrap();
    source.lines().position(|line| line.ends_with(&format!("/* {comment} */"))).unwrap() + 1
}

fn terminate(id: u32) {
    assert!(Command::new("sh").arg("-c").arg(format!("kill {id}")).status().unwrap().success());
}

fn wait_for(path: &Path) {
    let appears = (0..3000).any(|_| {
        thread::sleep(Duration::from_millis(20));
        path.exists()
    });
    assert!(appears, "{} never appeared", path.display());
}

#[test]
fn a_command_that_records_nothing_is_told_why_and_keeps_its_output_and_status() {
    let sandbox = Sandbox::new();
    for (script, code, reason) in [
        ("echo out", 1, "no process called MPI_Init"),
        ("echo out; exit 7", 7, "the command failed"),
        ("echo out; kill -9 $$", 137, "the command failed"),
        (
            r"echo out; printf 'warning unknown MPI\0' >$TRACE_RECORD_JOB/h1.notices",
            0,
            "nothing was recorded: unknown MPI",
        ),
    ] {
        let output = record_script(&sandbox, script).output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(code), &b"out\n"[..]));
        assert!(said(&output).contains(reason), "{}", said(&output));
        assert!(!sandbox.path("trace").exists());
    }
}

#[test]
fn a_signal_reaches_the_command() {
    let sandbox = Sandbox::new();
    let script = "trap 'exit 9' TERM; sleep 0.5; touch ready; while :; do sleep 0.05; done";
    let mut child = record_script(&sandbox, script).stderr(Stdio::null()).spawn().unwrap();
    wait_for(&sandbox.path("ready"));
    terminate(child.id());
    assert_eq!(child.wait().unwrap().code(), Some(9));
}

#[test]
fn a_missing_recorder_or_launcher_is_named() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("record -- no-such-launcher", &NOTHING);
    let output = command.env("TRACE_RECORD_LIBRARY", "nowhere.so").output().unwrap();
    assert!(said(&output).contains("nowhere.so") && output.status.code() == Some(127));
    let output = command.env("TRACE_RECORD_LIBRARY", SOURCE).output().unwrap();
    assert!(
        said(&output).contains("cannot run no-such-launcher") && output.status.code() == Some(127)
    );
}

#[test]
#[ignore = "needs MPI"]
fn with_real_ranks_a_run_ends_with_findings_and_a_rerun_is_pointed_to() {
    let sandbox = built("-g");
    let first = record(&sandbox, "-o run", "plain").output().unwrap();
    assert_eq!(first.status.code(), Some(0), "{}", said(&first));
    for part in ["recorded 4 ranks", "\n- ", "trace-convert report run -o"] {
        assert!(said(&first).contains(part), "{}", said(&first));
    }
    let second = record(&sandbox, "-o run", "failure").output().unwrap();
    assert_eq!(second.status.code(), Some(3));
    assert!(said(&second).contains("trace-convert report run/run-"), "{}", said(&second));
    assert_eq!(sandbox.json("info run", &NOTHING)["warning_codes"], json!(["later_runs"]));
}

#[test]
#[ignore = "needs MPI"]
fn with_real_ranks_hangs_are_explained() {
    let sandbox = built("-g -O1");
    let mut wrong = Vec::new();
    for (mode, kind, ranks, words) in [
        ("tag", "deadlock", &[0, 1, 2][..], "rank 0 sent tag 7"),
        ("mismatch", "mismatch", &[1], "rank 1 called MPI_Barrier"),
        ("outside", "outside_mpi", &[1], "rank 1 has been in its own code"),
        ("ring", "deadlock", &[0, 1, 2, 3], "0 → 1 → 2 → 3 → 0"),
        ("head-to-head", "deadlock", &[2, 3], "for rank 3 to receive a message"),
        ("waitall", "deadlock", &[1, 2], "rank 1 sent tag 2"),
        ("communicator", "deadlock", &[0, 3], "rank 0 sent tag 5 on communicator"),
        ("receiver", "deadlock", &[0, 1], "rank 0 sent tag 5 to rank 2"),
        ("one-too-many", "deadlock", &[0, 1, 2, 3], "from any of ranks 1-3"),
        ("itself", "deadlock", &[2], "waits for itself"),
        ("polling", "deadlock", &[0, 1], "has polled"),
        ("testall", "deadlock", &[1, 2], "from rank 1 with tag 1; rank 1 sent tag 0"),
        ("sleepy-polling", "unknown", &[0, 1], "has polled"),
        ("root", "mismatch", &[3], "with rank 3 as its root"),
        ("order", "deadlock", &[0, 1, 2, 3], "on communicator"),
        ("nonblocking", "deadlock", &[0, 3], "for rank 3 to call MPI_Ibarrier"),
        ("intercommunicator", "outside_mpi", &[3], "in MPI_Barrier"),
        ("fence", "deadlock", &[0, 1, 2, 3], "in MPI_Win_fence"),
        ("paused", "outside_mpi", &[2], "in MPI_Allreduce"),
        ("stopped", "outside_mpi", &[2], "rank 2 died, exited or is stopped"),
        ("early-finalize", "mismatch", &[3], "rank 3 called MPI_Finalize"),
    ] {
        let output =
            record(&sandbox, &format!("-o {mode} --hang-after 1.5"), mode).output().unwrap();
        let hang = &sandbox.json("info", &[mode])["hang"];
        // Open MPI wakes a stopped rank in order to end it, so the logs go on past that hang.
        let is_right =
            mode == "stopped" || (&hang["kind"], &hang["ranks"]) == (&json!(kind), &json!(ranks));
        eprintln!("{mode}: {}", said(&output));
        if !(is_right && output.status.code() == Some(124) && said(&output).contains(words)) {
            wrong.push(mode);
        }
    }
    assert_eq!(wrong, NOTHING);
}

#[test]
#[ignore = "needs MPI"]
fn with_real_ranks_a_live_or_killed_job_that_gets_on_does_not_hang() {
    let sandbox = built("");
    for (mode, seconds, kind) in [
        ("steps", 1.5, None),
        ("long-steps", 2.6, None),
        ("idle-workers", 1.5, None),
        ("listener", 1.5, None),
        ("size-limit", 2.5, None),
        ("partial", 1.5, Some("deadlock")),
    ] {
        let mut command = record(&sandbox, &format!("-o {mode} --hang-after 2"), mode);
        let limit = [("TRACE_RECORD_MAX_MB", "1"), ("TRACE_RECORD_PACK", "0")];
        command.envs(limit.into_iter().filter(|_| mode == "size-limit"));
        let mut child = command.spawn().unwrap();
        (0..4).for_each(|rank| wait_for(&sandbox.path(&format!("{mode}/rank{rank}.clog2"))));
        thread::sleep(Duration::from_secs_f64(seconds));
        let live = sandbox.run("info --json", &[mode]);
        terminate(child.id());
        assert_ne!(child.wait().unwrap().code(), Some(124), "{mode}");
        let live: Value = serde_json::from_str(live.text()).unwrap();
        for info in [live, sandbox.json("info", &[mode])] {
            assert_eq!(info["hang"]["kind"], json!(kind), "{mode}: {}", info["hang"]);
        }
    }
}

#[test]
#[ignore = "needs MPI"]
fn with_real_ranks_call_sites_are_as_exact_as_the_program_allows() {
    let site = |sandbox: &Sandbox, input: &str| {
        let info = sandbox.json("info", &[input]);
        (info["hang"]["blocked"][1]["site"].clone(), info["warning_codes"].to_string())
    };
    let hung = |flags| {
        let sandbox = built(flags);
        record(&sandbox, "--hang-after 0.5", "tag").output().unwrap();
        sandbox
    };
    for flags in ["-g -O2", "-g -gz -no-pie", "-g -Wl,--build-id=none"] {
        let sandbox = hung(flags);
        let (found, _) = site(&sandbox, "trace");
        let (inner, outer) = (&found, &found["callers"][0]);
        assert_eq!((&inner["function"], &inner["file"]), (&json!("receive_from"), &json!(SOURCE)));
        assert_eq!([&inner["line"], &outer["line"]], [line_of("receive"), line_of("wrong tag")]);

        sandbox.ok("merge trace", &NOTHING);
        fs::rename(sandbox.path("hangs"), sandbox.path("trace/hangs")).unwrap();
        assert_eq!(site(&sandbox, "trace").0, found, "a copy beside the logs is used");
        fs::remove_file(sandbox.path("trace/hangs")).unwrap();
        assert_eq!(site(&sandbox, "merged.clog2").0, found, "{flags}");
        assert!(site(&sandbox, "trace").1.contains("missing_programs"));

        thread::sleep(Duration::from_secs(2));
        build(&sandbox, &format!("{flags} -O1"));
        let (stale, codes) = site(&sandbox, "trace");
        assert!(codes.contains("rebuilt_programs") && stale["line"].is_null(), "{flags}: {stale}");
    }
    let (named, _) = site(&hung("-O0"), "trace");
    assert_eq!((&named["function"], &named["line"]), (&json!("receive_from"), &Value::Null));
    let (bare, _) = site(&hung("-s"), "trace");
    assert!(
        bare["function"].is_null() && bare["address"].as_str().unwrap().starts_with("hangs+0x")
    );
}

#[test]
#[ignore = "needs MPI"]
fn with_real_ranks_a_line_of_fortran_is_right_or_left_out() {
    let sandbox = Sandbox::new();
    let source = SOURCE.replace("hangs.c", "hangs.f90");
    let compiler = env::var("MPICC").expect("set MPICC").replace("mpicc", "mpif90");
    let flags = ["-g", "-Wall", "-Wextra", "-Werror", &source, "-o", "hangs"];
    assert!(
        Command::new(compiler)
            .current_dir(sandbox.path(""))
            .args(flags)
            .status()
            .unwrap()
            .success()
    );
    record(&sandbox, "--hang-after 0.5", "").output().unwrap();
    let blocked = &sandbox.json("info trace", &NOTHING)["hang"]["blocked"];
    let [receive, barrier] = [0, 1].map(|rank| &blocked[rank]["site"]);
    assert_eq!((&receive["function"], &receive["line"]), (&json!("solver::step"), &json!(11)));
    assert_eq!(barrier["function"], "solver::step");
    assert!([json!(12), Value::Null].contains(&barrier["line"]), "{barrier}");
}
