//! A job gives what it gives unrecorded, whatever it does and whatever happens to the recorder.

use std::fs;

use trace_format::Ending;

use crate::job::{Job, RECORDER, open, source, succeed, variable};
use crate::read::{calls, sizes, states};

pub fn job() -> Job {
    let job = Job::new();
    job.compile(variable("MPICC"), "tests/programs/harm.c", "-o harm");
    job
}

/// The shell command that records `harm` with these arguments.
fn record(options: &str, ranks: u32, arguments: &str) -> String {
    format!("trace-convert record {options} -- $MPIEXEC -n {ranks} ./harm {arguments}")
}

#[test]
#[ignore = "needs MPI"]
fn ranks_without_the_recorder_run_right_and_are_named() {
    let job = job();
    for (folder, others) in [("a", "env -u LD_PRELOAD"), ("b", "env LD_PRELOAD=libm.so.6")] {
        let parts = format!("-n 1 {others} ./harm sum : -n 2 ./harm sum");
        let outcome = job.shell(&format!("trace-convert record -o {folder} -- $MPIEXEC {parts}"));
        outcome.is(0, "the sum is 3\n").says("rank 0 of 3 left no log").says("LD_PRELOAD");
        assert_eq!(job.files(folder), ["rank1.clog2", "rank2.clog2"]);
    }
    job.shell("trace-convert report a").says("rank 0 of 3; the logs here are from");
}

#[test]
#[ignore = "needs MPI"]
fn jobs_that_share_a_folder_each_report_and_end_only_their_own() {
    let job = job();
    let [stuck, healthy] =
        ["deadlock", "busy-elsewhere 4"].map(|it| record("--hang-after 2", 4, it));
    let script = format!("({stuck}; echo status $?) 2>stuck & {healthy}; echo status $?; wait");
    let outcome = job.shell(&script);
    let mut lines: Vec<_> = outcome.stdout.lines().filter(|it| it.starts_with("status")).collect();
    lines.sort_unstable();
    assert_eq!(lines, ["status 0", "status 124"], "{outcome}");
    assert!(
        outcome.stdout.contains("finished") && !outcome.stderr.contains("Deadlock"),
        "{outcome}"
    );
    assert!(fs::read_to_string(job.path("stuck")).unwrap().contains("Deadlock"));
}

#[test]
#[ignore = "needs MPI"]
fn a_script_is_run_once_and_with_its_own_words() {
    let job = job();
    let script = "#!/bin/sh\necho \"$@\"\nexec $MPIEXEC -n 2 ./harm echo \"$@\"\n";
    job.write_script("mpirun.sh", script);
    let outcome = job.shell("trace-convert record -- ./mpirun.sh --launcher mpiexec -genvnone");
    outcome.is(0, "--launcher mpiexec -genvnone\n-genvnone\n").says("recorded 2 ranks");
}

#[test]
#[ignore = "needs MPI"]
fn each_rank_may_be_a_record_of_its_own() {
    let job = job();
    let outcome = job.shell("$MPIEXEC -n 3 trace-convert record -- ./harm sum");
    outcome.is(0, "the sum is 3\n");
    assert_eq!(outcome.stderr.matches("recorded 3 ranks").count(), 1, "{outcome}");
    assert!(!outcome.stderr.contains("warning"), "{outcome}");
}

#[test]
#[ignore = "needs MPI"]
fn a_hang_behind_a_shell_ends_with_all_its_processes_and_no_others() {
    let job = job();
    let command = "sh -c 'setsid -f sleep 987; $MPIEXEC -n 2 $PWD/harm deadlock; sleep 987'";
    let script = format!(
        "sleep 60 & trace-convert record --hang-after 1 -- {command} >/dev/null; echo $?\n\
         pgrep -fc \"^$PWD/harm|^sleep 987\"; kill $! && echo spared"
    );
    job.shell(&script).is(0, "124\n0\nspared\n").says("Deadlock");
}

#[test]
#[ignore = "needs MPI"]
fn loops_that_only_poll_or_ask_and_waits_for_many_requests_stand_still() {
    let job = job();
    for (mode, words) in [
        ("ask", "ending the job"),
        ("waitany-hang", "in MPI_Waitany at harm.c"),
        ("waitany-hang", "Deadlock"),
        ("testany-hang", "from rank 1"),
    ] {
        let outcome = job.shell(&record("--hang-after 1.5", 2, mode));
        assert_eq!(outcome.says(words).code, 124, "{outcome}");
    }
}

/// Open MPI's launcher ends such a job by itself.
#[test]
#[ignore = "needs MPICH"]
fn under_mpich_a_hang_in_init_stands_still() {
    let outcome = job().shell(&record("--hang-after 1", 3, "exit-early"));
    assert_eq!(outcome.says("2 ranks on").says("entered MPI_Init").code, 124);
}

#[test]
#[ignore = "needs MPICH and Open MPI"]
fn under_mpich_the_wrong_launcher_is_named() {
    let outcome = job().shell("trace-convert record -- mpiexec.openmpi -n 2 ./harm sum");
    outcome.is(0, &"the sum is 1\n".repeat(2)).says("a world of one rank");
    assert!(!outcome.stderr.contains("healthy"), "{outcome}");
}

#[test]
#[ignore = "needs MPI"]
fn a_job_that_was_suspended_has_not_stood_still() {
    let ranks = "$(pgrep -f \"^$PWD/harm\")";
    let script = format!(
        "trace-convert record --hang-after 3 -- $MPIEXEC -n 2 $PWD/harm idle 2 >/dev/null &\n\
         until [ -e trace/rank1.clog2 ]; do sleep 0.1; done; sleep 0.3\n\
         kill -STOP {ranks}; sleep 4; kill -CONT {ranks}; wait $!"
    );
    job().shell(&script).is(0, "");
}

#[test]
#[ignore = "needs MPI with C++"]
fn an_exception_or_a_longjmp_leaves_a_call_and_ends_its_state() {
    let job = job();
    let compiler = variable("MPICC").to_str().unwrap().replace("mpicc", "mpicxx");
    job.compile(compiler, "tests/programs/throw.cpp", "-o throw");
    for (program, output) in [("throw", "caught an error\n"), ("harm longjmp", "recovered\n")] {
        job.shell(&format!("rm -rf trace; trace-convert record -- $MPIEXEC -n 1 ./{program}"))
            .is(0, output);
        let trace = open(&job.path("trace"));
        let ends: Vec<_> = states(&trace, 0).map(|(name, it)| (name, it.finished)).collect();
        let expected = ["MPI_Send", "MPI_Barrier", "MPI_Finalize"].map(|name| (name, true));
        assert!(ends.ends_with(&expected), "{ends:?}");
    }
}

#[test]
#[ignore = "needs MPI"]
fn statuses_that_the_recorder_adds_to_a_wait_hide_no_error() {
    let job = job();
    let unrecorded = job.shell("$MPIEXEC -n 2 ./harm truncate-persistent").stdout;
    assert!(unrecorded.starts_with("returned 1"), "{unrecorded}");
    job.shell(&record("--no-report", 2, "truncate-persistent")).is(0, &unrecorded);
}

#[test]
#[ignore = "needs MPI"]
fn another_tool_sees_all_its_calls_wherever_it_is_loaded() {
    let job = job();
    job.compile(variable("MPICC"), "tests/programs/tool.c", "-O2 -shared -fPIC -o tool.so");
    job.compile(variable("MPICC"), "tests/programs/harm.c", "./tool.so -o linked");
    let recorder = RECORDER.display();
    for command in [
        "./linked".to_owned(),
        format!("env LD_PRELOAD={recorder}:./tool.so ./harm"),
        format!("env LD_PRELOAD=./tool.so:{recorder} ./harm"),
    ] {
        let script = format!("rm -rf trace; trace-convert record -- $MPIEXEC -n 1 {command} sum");
        job.shell(&script).is(0, "the sum is 1\nthe tool saw 1\n");
        let calls = calls(&open(&job.path("trace")), 0);
        assert_eq!(
            calls,
            ["Comm_rank", "Comm_size", "Allreduce: 16 bytes", "Finalize"],
            "{command}"
        );
    }
}

fn python_job() -> Job {
    let job = Job::new();
    job.compile(variable("MPICC"), "tests/programs/extension.c", "-shared -fPIC -o extension.so");
    job
}

#[test]
#[ignore = "needs MPI and Python"]
fn a_library_keeps_its_private_stand_in_for_mpi() {
    let (job, script) = (python_job(), source("tests/programs/stand_in.py"));
    job.compile("cc", "tests/programs/solver.c", "-DSTAND_IN -shared -fPIC -o stand-in.so");
    for (flags, when) in [("-O0", "before"), ("-O2", "before"), ("-O0", "after"), ("-O2", "after")]
    {
        job.compile(
            "cc",
            "tests/programs/solver.c",
            &format!("{flags} -shared -fPIC ./stand-in.so -o solver.so"),
        );
        let command = format!("$MPIEXEC -n 2 python3 {} {when}", script.display());
        // Open MPI makes itself global as it starts, so a stand-in that comes later is never used.
        let unrecorded = job.shell(&format!("{command} | sort")).stdout;
        assert!(when == "after" || unrecorded == "rank 0 solves as 0\nrank 1 solves as 0\n");
        let outcome = job.shell(&format!("trace-convert record -- {command} | sort"));
        outcome.is(0, &unrecorded).says("recorded 2 ranks");
    }
}

#[test]
#[ignore = "needs MPI and Python"]
fn a_call_has_its_python_line_while_another_thread_holds_the_gil() {
    let (job, script) = (python_job(), source("tests/programs/gil.py"));
    let text = fs::read_to_string(&script).unwrap();
    let line = text.lines().position(|line| line.ends_with("# send")).unwrap() as u32 + 1;
    // The recorder knows where each version keeps its frames, so any others are tried too.
    for python in std::env::var("PYTHONS").unwrap_or("python3".into()).split_whitespace() {
        let command = format!("$MPIEXEC -n 2 {python} {}", script.display());
        job.shell(&format!("rm -rf trace; trace-convert record -- {command}"))
            .is(0, "answered True\n");
        let trace = open(&job.path("trace"));
        let (_, send) = states(&trace, 0).find(|(name, _)| *name == "MPI_Send").unwrap();
        let frames = &trace.sites()[send.site.unwrap().index()].frames;
        let lines: Vec<_> =
            frames.iter().filter_map(|it| it.file.as_deref().zip(it.line)).collect();
        assert_eq!(lines, [(script.to_str().unwrap(), line)], "{python}");
    }
}

#[test]
#[ignore = "needs MPI"]
fn sanitized_programs_start_and_find_no_fault_in_the_recorder() {
    let job = Job::new();
    job.compile(variable("MPICC"), "tests/programs/harm.c", "-fsanitize=address -o harm");
    // MPI itself leaks.
    let script = format!("ASAN_OPTIONS=detect_leaks=0 {}", record("", 2, "threads"));
    job.shell(&script).is(0, "done\n").says("recorded 2 ranks");
}

#[test]
#[ignore = "needs MPI"]
fn sessions_are_recorded_with_or_without_a_world() {
    let job = job();
    for (folder, mode) in [("alone", "sessions"), ("beside", "sessions 1")] {
        let unrecorded = job.shell(&format!("$MPIEXEC -n 2 ./harm {mode}"));
        let outcome = job.shell(&record(&format!("-o {folder}"), 2, mode));
        assert_eq!(
            (outcome.code, &outcome.stdout),
            (unrecorded.code, &unrecorded.stdout),
            "{outcome}"
        );
        if outcome.stdout == "done\n" {
            assert!(sizes(&open(&job.path(folder))).len() >= 6);
        }
    }
}

#[test]
#[ignore = "needs MPI, and an optimised recorder"]
fn a_call_fits_on_a_small_stack() {
    job().shell(&record("", 2, "fiber 16")).is(0, "done\n");
}

#[test]
#[ignore = "needs MPI"]
fn memory_and_log_follow_the_calls_and_not_the_pending_requests() {
    let job = job();
    for (mode, messages) in
        [("wildcards 8000", 8000), ("waitany 5000 300", 5300), ("testany 5000 300", 5300)]
    {
        let megabytes = |script: &str| job.shell(script).stdout.trim().parse::<u64>().unwrap();
        let unrecorded = megabytes(&format!("$MPIEXEC -n 1 ./harm {mode}"));
        let recorded = megabytes(&format!("rm -rf trace; {}", record("--no-report", 1, mode)));
        assert!(recorded < unrecorded + 20, "{mode}: {recorded} MB for {unrecorded}");
        assert!(
            fs::metadata(job.path("trace/rank0.clog2")).unwrap().len() < 500 * messages,
            "{mode}"
        );
        assert_eq!(sizes(&open(&job.path("trace"))).len() as u64, messages);
    }
}

#[test]
#[ignore = "needs MPI, and the right to mount"]
fn the_logs_leave_half_of_a_small_disk_and_a_full_one_is_named() {
    let job = job();
    let on_disk = |script: &str| {
        let setup = "mount -t tmpfs -o size=8m none disk && cd disk && ln -s ../harm harm";
        job.shell(&format!("mkdir -p disk; unshare --mount sh -c '{setup} && {script}'"))
    };
    on_disk(&record("", 2, "fill 3900"))
        .is(0, "saved\n")
        .says("kept only the sums of their middle");
    let full = on_disk(&format!("cat /dev/zero >ballast; {}", record("", 2, "sum")));
    full.is(0, "the sum is 2\n").says("nothing was recorded").says("No space left");
}

#[test]
#[ignore = "needs MPI"]
fn an_idle_rank_writes_next_to_nothing_unmapped() {
    let job = job();
    let written = |seconds| {
        let script =
            format!("TRACE_RECORD_MMAP=0 {}", record("--no-report", 1, &format!("idle {seconds}")));
        job.shell(&script).stdout.trim_start_matches("wchar:").trim().parse::<u64>().unwrap()
    };
    assert!(written(2) < written(0) + 8000);
}

#[test]
#[ignore = "needs MPI"]
fn the_recorders_own_failures_stop_only_the_log() {
    let job = job();
    for (mode, output, reason) in [
        ("reuse-descriptor", "0 bytes\n", "closed the log's file descriptor"),
        ("small-files", "done\n", "file too large"),
        ("lose-log", "done\n", "cut short"),
        ("no-memory", "done\n", "out of memory"),
    ] {
        let outcome = job.shell(&format!("rm -rf trace; {}", record("--no-report", 1, mode)));
        outcome.is(0, output).says(reason).says("the program runs on");
    }
    assert_eq!(open(&job.path("trace")).ranks()[0].ending(), Ending::Cut);
}

#[test]
#[ignore = "needs MPI"]
fn a_command_runs_even_if_it_cannot_be_recorded() {
    let job = job();
    for setup in ["touch trace", "rm trace; export TRACE_RECORD_LIBRARY=nowhere.so"] {
        let outcome = job.shell(&format!("{setup}; {}", record("", 2, "sum")));
        outcome.is(0, "the sum is 2\n").says("the command runs unrecorded");
    }
}

#[test]
fn an_mpi_whose_variables_are_in_a_second_library_is_recognised() {
    let (job, path) = (Job::new(), "tests/programs/split_mpi.c");
    job.compile("cc", path, "-DBACK_END -shared -fPIC -o back.so");
    job.compile("cc", path, "-DFRONT_END -shared -fPIC -Wl,--no-as-needed ./back.so -o front.so");
    job.compile("cc", path, "-fPIC ./front.so ./back.so -o program");
    assert_eq!(succeed(job.command(job.path("program")).env("LD_PRELOAD", &*RECORDER)).1, "");
    assert_eq!(calls(&job.trace(), 0), ["Barrier", "Finalize"]);
}
