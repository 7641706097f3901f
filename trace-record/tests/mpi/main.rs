//! Real MPI jobs under the recorder. `MPICC`, `MPIFC` and `MPIEXEC` name the MPI.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod details;
mod errors;
mod harm;
mod hosts;
mod job;
mod languages;
mod long;
mod marks;
mod paths;
mod read;
mod sampling;

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use job::{Job, RECORDER, open, source, succeed, variable};
use read::{messages, sizes, states, warnings};
use trace_format::timeline::Message;
use trace_format::{Ending, Size, Trace};

#[test]
#[ignore = "needs MPI"]
fn workloads_give_the_messages_that_mpe_recorded() {
    let summary = |trace: &Trace| {
        let line = |Message { send, receive, .. }| {
            let ends = [send, receive].map(|end| (end.place.rank, end.place.comm_rank));
            (ends, send.half.tag, [send.half.size, receive.half.size].map(Size::bytes))
        };
        let mut lines: Vec<_> = messages(trace).into_iter().map(line).collect();
        lines.sort_unstable();
        lines
    };
    for (case, ranks, steps) in
        [("stencil", 4, 40), ("comms", 6, 5), ("io", 4, 5), ("threads", 2, 10)]
    {
        let job = Job::new();
        job.link(variable("MPICC"), "../fixtures/mpe/workloads.c", "-w");
        succeed(&mut job.launch(ranks, &format!("./program {case} {steps}")));
        let expected = summary(&open(&source("../fixtures/mpe").join(case)));
        assert_eq!(summary(&job.trace()), expected, "{case}");

        job.convert("merge . --strict -o merged.clog2");
        assert_eq!(summary(&Trace::open([job.path("merged.clog2")]).unwrap()), expected, "{case}");
        let info = job.info();
        assert_eq!(info["unfinished_states"], 0, "{case}");
        assert_eq!(info["clock"]["backward_before"], 0, "{case}");
    }
}

#[test]
#[ignore = "needs MPI"]
fn receives_pair_in_the_order_they_were_posted() {
    assert_eq!(sizes(&Job::case("order", 2).trace()), Vec::from_iter(1..=12));
}

#[test]
#[ignore = "needs MPI"]
fn every_wait_and_test_logs_its_receives() {
    let each_way = (0..32).chain([77, 78]).chain([99; 16]);
    let expected: Vec<_> = each_way.flat_map(|size| [size; 2]).collect();
    assert_eq!(sizes(&Job::case("completions", 2).trace()), expected);
}

#[test]
#[ignore = "needs MPI"]
fn ranks_agree_on_their_communicators() {
    let expected = [1, 1, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 5, 6, 6, 6];
    assert_eq!(sizes(&Job::case("communicators", 3).trace()), expected);
}

#[test]
#[ignore = "needs MPI"]
fn threads_may_create_communicators_and_reuse_requests_at_once() {
    let expected: Vec<_> = (0..20).flat_map(|size| [size; 4]).collect();
    assert_eq!(sizes(&Job::case("threads", 2).trace()), expected);
}

#[test]
#[ignore = "needs MPI"]
fn collectives_have_roots_and_bytes() {
    let trace = Job::case("collectives", 2).trace();
    for (rank, gathered, scattered) in [(0, 4, 12), (1, 8, 8)] {
        let calls = states(&trace, rank)
            .filter_map(|(name, state)| state.collective.map(|it| (name, it.root, it.bytes)));
        let expected = [
            ("MPI_Bcast", 1, 12),
            ("MPI_Allreduce", -1, 8),
            ("MPI_Allgather", -1, 16),
            ("MPI_Gatherv", 0, gathered),
            ("MPI_Scatterv", 0, scattered),
            ("MPI_Reduce", 0, 0),
            ("MPI_Ibcast", 0, 20),
        ];
        assert_eq!(calls.collect::<Vec<_>>(), expected);
    }
}

#[test]
#[ignore = "needs MPI"]
fn file_calls_have_the_bytes_that_they_moved() {
    let trace = Job::case("files", 1).trace();
    let moved = states(&trace, 0).filter_map(|(name, state)| {
        let (field, value) = trace.category(state.category).format().decode(state.cargo).next()?;
        Some(format!("{name} {}={value}", field.name()))
    });
    assert_eq!(
        moved.collect::<Vec<_>>(),
        [
            "MPI_File_write_at_all bytes=40",
            "MPI_File_iwrite_at bytes=20",
            "MPI_File_read_at bytes=10"
        ]
    );
}

#[test]
#[ignore = "needs MPI"]
fn refused_calls_log_no_message_and_a_truncated_one_does() {
    let messages = messages(&Job::case("errors", 2).trace());
    let mut sent: Vec<_> = messages.iter().filter_map(|it| it.send.half.size.bytes()).collect();
    sent.sort_unstable();
    assert_eq!(sent, [3, 3, 9]);
}

#[test]
#[ignore = "needs MPI"]
fn a_persistent_send_is_followed_to_a_new_handle() {
    assert_eq!(sizes(&Job::case("restart", 2).trace()), [100_000; 6]);
}

#[test]
#[ignore = "needs MPI"]
fn a_receive_is_logged_once_wherever_it_is_seen_to_end() {
    let messages = messages(&Job::case("endings", 2).trace());
    let mut sizes: Vec<_> = messages
        .iter()
        .map(|it| [it.send, it.receive].map(|end| end.half.size.bytes().unwrap()))
        .collect();
    sizes.retain(|&[sent, _]| sent != 4);
    sizes.sort_unstable();
    assert_eq!((messages.len(), sizes), (6, [1, 2, 3, 5, 6].map(|size| [size; 2]).to_vec()));
}

#[test]
#[ignore = "needs MPI"]
fn a_forked_child_leaves_its_parents_log_alone() {
    assert_eq!(sizes(&Job::case("child", 2).trace()), [1, 1, 2, 2]);
}

#[test]
#[ignore = "needs MPI"]
fn a_signal_handler_may_call_mpi() {
    let trace = Job::case("signals", 1).trace();
    assert!(trace.warnings().is_empty() && states(&trace, 0).all(|(_, state)| state.finished));
}

#[test]
fn a_serial_stand_in_for_mpi_runs_unrecorded() {
    let job = Job::new();
    job.compile("cc", "tests/programs/serial.c", "-DLIBRARY -shared -fPIC -o serial.so");
    job.compile("cc", "tests/programs/serial.c", "./serial.so -o program");
    let (_, stderr) = succeed(job.command(job.path("program")).env("LD_PRELOAD", &*RECORDER));
    assert!(
        matches!(warnings(&stderr)[..], [one] if one.contains("serial.so is not an MPI")),
        "{stderr}"
    );
}

#[test]
#[ignore = "needs MPI"]
fn pcontrol_pauses_the_log() {
    assert_eq!(sizes(&Job::case("control", 2).trace()), [1, 1, 3, 3]);
}

#[test]
#[ignore = "needs MPI"]
fn info_names_the_calls_that_a_killed_job_was_stuck_in() {
    let job = Job::of("tests/programs/cases.c");
    let mut launch = job.launch(3, "./program deadlock");
    let mut launcher = launch.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(launcher.stdout.take().unwrap()).lines();
    let ranks: Vec<_> = lines.by_ref().take(3).map(Result::unwrap).collect();
    let stuck = |rank| states(&job.trace(), rank).any(|(_, state)| !state.finished);
    while !(0..3).all(stuck) && launcher.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(20));
    }
    job.kill(&ranks);
    assert!(!launcher.wait().unwrap().success());

    let info = job.info();
    for (rank, call) in ["MPI_Recv", "MPI_Ssend", "MPI_Barrier"].into_iter().enumerate() {
        assert_eq!(info["rank_details"][rank]["last_call"], call);
        assert_eq!(info["rank_details"][rank]["last_call_finished"], false);
    }
    assert_eq!([&info["messages"], &info["unmatched_sends"]], [3, 1]);
}

#[test]
#[ignore = "needs MPI"]
fn an_earlier_run_is_replaced_only_on_request() {
    let job = Job::case("control", 2);
    fs::remove_file(job.path("rank0.clog2")).unwrap();
    let earlier = fs::read(job.path("rank1.clog2")).unwrap();
    let (_, stderr) = succeed(&mut job.launch(2, "./program order"));
    assert_eq!(fs::read(job.path("rank1.clog2")).unwrap(), earlier);
    let [warning] = warnings(&stderr)[..] else { panic!("{stderr}") };
    let folder = warning.split([' ', ',']).find(|word| word.contains("/run-")).unwrap();
    assert_eq!(sizes(&open(&job.path(folder))).len(), 12);

    succeed(job.launch(2, "./program order").env("TRACE_RECORD_OVERWRITE", "1"));
    assert_eq!(sizes(&job.trace()).len(), 12);
}

#[test]
#[ignore = "needs MPI"]
fn a_log_that_cannot_be_written_does_not_stop_the_program() {
    let job = Job::of("tests/programs/cases.c");
    // The last is met while running, by each rank.
    for (name, value, expected) in [
        ("DIR", "program/logs", 1),
        ("MAX_MB", "plenty", 1),
        ("DEPTH", "65", 1),
        ("MAX_MB", "0", 1),
        ("MAX_MB", "1", 2),
    ] {
        let mut launch = job.launch(2, "./program chatter");
        launch.env("TRACE_RECORD_PACK", "0");
        let (stdout, stderr) = succeed(launch.env(format!("TRACE_RECORD_{name}"), value));
        assert_eq!((stdout.as_str(), warnings(&stderr).len()), ("done\n", expected), "{stderr}");
    }
    assert!(states(&job.trace(), 1).count() > 15_000);
    assert_eq!(job.trace().ranks()[1].ending(), Ending::SizeLimit);
}

#[test]
#[ignore = "needs MPI"]
fn an_mpi_that_is_loaded_privately_is_recorded() {
    let job = Job::new();
    job.compile(variable("MPICC"), "tests/programs/cases.c", "-shared -fPIC -o cases.so");
    job.compile("cc", "tests/programs/loader.c", "-o loader -ldl");
    succeed(job.launch(2, "./loader ./cases.so order").env("TRACE_RECORD_DIR", "new/folder"));
    assert_eq!(sizes(&open(&job.path("new/folder"))).len(), 12);
}

#[test]
fn a_process_without_mpi_loads_none_and_writes_nothing() {
    let job = Job::new();
    let mut cat = job.command("cat");
    cat.arg("/proc/self/maps").env("LD_PRELOAD", &*RECORDER).env("TRACE_RECORD_DIR", "logs");
    let (maps, stderr) = succeed(&mut cat);
    assert!(maps.contains("libtrace_record") && !maps.contains("libmpi"), "{maps}");
    assert_eq!((stderr.as_str(), fs::read_dir(job.path(".")).unwrap().count()), ("", 0));
}

/// Debian's `hpcc` is built on Open MPI.
#[test]
#[ignore = "needs hpcc, Open MPI and Perfetto"]
fn hpcc_is_imported_by_perfetto_clean() {
    let job = Job::new();
    fs::copy(source("tests/programs/hpccinf.txt"), job.path("hpccinf.txt")).unwrap();
    let (_, stderr) = succeed(&mut job.launch_with(variable("HPCC_MPIEXEC"), 2, "hpcc"));
    assert!(fs::read_to_string(job.path("hpccoutf.txt")).unwrap().contains("Success=1"));
    assert_eq!(warnings(&stderr), [""; 0]);
    let messages = sizes(&job.trace()).len();
    assert!(messages > 1000);
    println!("hpcc sent {messages} messages");

    job.convert("convert . --strict -o hpcc.pftrace");
    let query = "select (select count(*) from flow) || ' flows, ' || count(*) || ' problems' \
                 from (select 1 from slice where dur < 0 or name is null union all \
                 select 1 from stats where value > 0 and (severity in ('error', 'data_loss') \
                 or name glob 'flow_*' or name glob 'track_event_*' or name glob '*skipped*'))";
    let (answer, _) =
        succeed(job.command(variable("PERFETTO_QUERY")).args(["hpcc.pftrace", query]));
    assert!(answer.contains(&format!("{messages} flows, 0 problems")), "{messages}: {answer}");
}
