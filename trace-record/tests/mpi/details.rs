//! What the analysis reads beside states and messages.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use trace_format::{Direction, Ending, Event, EventKind, Trace};

use crate::job::{Job, succeed};
use crate::read::{calls, sizes};

fn run(case: &str, ranks: u32) -> Job {
    Job::run("tests/programs/details.c", case, ranks)
}

#[test]
#[ignore = "needs MPI"]
fn each_request_is_followed_from_its_start_to_its_end() {
    let expected = [
        "Irecv: receive #0, expect any tag 1",
        "Isend: send #1, to 1 4 bytes",
        "Isend: send #2, to 1 8 bytes",
        "Ibcast: MPI_Ibcast #3, root 1 12 bytes",
        "Waitall: complete #0, from 1 4 bytes, complete #1, complete #2",
        "Wait: complete #3",
        "Probe: expect 1 tag -1, found 1 tag 2 8 bytes",
        "Recv_init",
        "Start: receive #4, expect 1 tag 2",
        "Wait: complete #4, from 1 8 bytes",
        "Wait",
        "Start: receive #5, expect 1 tag 2",
        "Cancel",
        "Wait: drop #5",
        "Issend: send #6, to 1 12 bytes",
        "Request_free: drop #6",
        "Recv: from 1 12 bytes",
        "Finalize",
    ];
    assert_eq!(calls(&run("requests", 2).trace(), 0), expected);
}

#[test]
#[ignore = "needs MPI"]
fn a_window_is_a_group_whose_calls_name_their_targets() {
    let expected = [
        "Comm_split",
        "Win_allocate on [1, 0]",
        "Win_fence on [1, 0]'",
        "Put on [1, 0]': Put 1 8",
        "Put on [1, 0]'",
        "Win_fence on [1, 0]'",
        "Win_lock on [1, 0]': ExclusiveLock 1 0",
        "Get on [1, 0]': Get 1 12",
        "Win_unlock on [1, 0]': Epoch 1 0",
        "Win_lock on [1, 0]': Epoch 1 0",
        "Fetch_and_op on [1, 0]': Accumulate 1 4",
        "Win_unlock on [1, 0]': Epoch 1 0",
        "Win_post on [1, 0]': Epoch 1 0",
        "Win_start on [1, 0]': Epoch 1 0",
        "Win_complete on [1, 0]'",
        "Win_wait on [1, 0]'",
        "Win_free on [1, 0]'",
        "Finalize",
    ];
    assert_eq!(calls(&run("windows", 2).trace(), 0), expected);
}

#[test]
#[ignore = "needs MPI"]
fn neighbors_are_logged_once_for_each_topology() {
    let expected = [
        "Cart_create",
        "Neighbor 1 0",
        "Neighbor_allgather on [0, 1, 2]: 4 bytes",
        "Neighbor_allgather on [0, 1, 2]: 4 bytes",
        "Dist_graph_create_adjacent",
        "Neighbor 1 0",
        "Neighbor_alltoallv on [0, 1, 2]': 8 bytes",
        "Graph_create",
        "Neighbor 0 0",
        "Neighbor 1 0",
        "Neighbor_alltoall on [0, 1, 2]'': 4 bytes",
        "Finalize",
    ];
    assert_eq!(calls(&run("neighbors", 3).trace(), 2), expected);
}

#[test]
#[ignore = "needs MPI"]
fn collectives_on_an_intercommunicator_say_so() {
    let trace = run("sides", 3).trace();
    for (rank, bcast) in [(0, "0 bytes"), (1, "root 1 8 bytes"), (2, "8 bytes")] {
        let calls = calls(&trace, rank);
        let details = calls.iter().filter_map(|call| Some(call.split_once(": ")?.1));
        let expected = ["0 bytes across".to_owned(), format!("{bcast} across")];
        assert_eq!(details.collect::<Vec<_>>(), expected);
    }
}

#[test]
#[ignore = "needs MPI"]
fn a_polling_loop_is_folded() {
    let job = run("polling 0.5", 2);
    let trace = job.trace();
    let counts = trace.rank_events(0).filter_map(|event| match event.kind {
        EventKind::Polling(polling) => Some(polling.calls),
        _ => None,
    });
    assert!(counts.sum::<u64>() > 30);
    let calls = calls(&trace, 0);
    // The first call from each place starts a new state, as does a rank's loss of its core.
    let has_all = |call: &String| {
        ["expect any tag 2", "await #0", "polling"].iter().all(|it| call.contains(it))
    };
    assert!(calls.iter().any(has_all), "{calls:?}");
    assert_eq!(calls[calls.len() - 2], "Test: complete #0, from 1 4 bytes");
    assert!(fs::metadata(job.path("rank0.clog2")).unwrap().len() < 100_000);
}

#[test]
#[ignore = "needs MPI"]
fn a_flush_does_not_end_a_pause() {
    assert_eq!(calls(&run("pauses", 1).trace(), 0), ["Pause", "Resume", "Barrier", "Finalize"]);
}

#[test]
#[ignore = "needs MPI"]
fn sizes_past_2_gib_are_whole() {
    assert_eq!(calls(&run("large", 1).trace(), 0)[0], "Bcast: root 0 5368709120 bytes");
    assert_eq!(sizes(&run("large_message", 2).trace()), [2049 << 20]);
}

#[test]
#[ignore = "needs MPI"]
fn the_calls_of_mpi_4_keep_messages_paired() {
    let job = Job::of("tests/programs/details.c");
    if succeed(&mut job.launch(2, "./program mpi_4")).0 == "MPI 3\n" {
        return assert_eq!(calls(&job.trace(), 0), ["Finalize"]);
    }
    let trace = job.trace();
    let calls = calls(&trace, 0);
    assert_eq!(calls[0], "Isendrecv: send #0, to 1 4 bytes, receive #1, expect 1 tag 5");
    assert_eq!(calls[1], "Wait: complete #1, from 1 4 bytes, complete #0");
    assert_eq!(calls[8..10], ["Start: MPI_Allreduce_init #5, 8 bytes", "Wait: complete #5"]);
    assert_eq!(sizes(&trace), [4, 4, 8, 8, 12, 12, 16, 16, 20, 20]);
}

#[test]
#[ignore = "needs MPI"]
fn a_killed_rank_says_what_it_waited_for_and_until_when() {
    let job = Job::of("tests/programs/details.c");
    let mut launch = job.launch(2, "./program hang");
    let mut launcher = launch.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(launcher.stdout.take().unwrap()).lines();
    let processes: Vec<_> = lines.by_ref().take(2).map(Result::unwrap).collect();
    let has_hung = |trace: &Trace, rank| {
        let is_entry = |event: &Event<'_>| matches!(event.kind, EventKind::Enter(_));
        let entry = trace.rank_events(rank).filter(is_entry).last();
        entry.is_some_and(|entry| trace.rank_events(rank).last().unwrap().time - entry.time > 0.3)
    };
    while !(0..2).all(|rank| has_hung(&job.trace(), rank)) {
        assert!(launcher.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(50));
    }
    job.kill(&processes);
    launcher.wait().unwrap();

    let trace = job.trace();
    assert_eq!(calls(&trace, 0), ["Recv: expect any tag 8"]);
    assert_eq!(calls(&trace, 1), ["Irecv: receive #0, expect 0 tag 9", "Wait: await #0"]);
    assert!(trace.ranks().iter().all(|rank| rank.ending() == Ending::Alive));
}

#[test]
#[ignore = "needs MPI"]
fn a_log_can_be_written_without_mapping_it() {
    let job = Job::of("tests/programs/cases.c");
    succeed(job.launch(2, "./program order").env("TRACE_RECORD_MMAP", "0"));
    assert_eq!(sizes(&job.trace()), Vec::from_iter(1..=12));
}

/// The times at which one rank sent, or received, its pings with another.
fn pings(trace: &Trace, rank: u32, peer: u32, direction: Direction) -> Vec<f64> {
    let time = |event: Event<'_>| match event.kind {
        EventKind::Ping(half) if (half.peer, half.direction) == (Some(peer), direction) => {
            Some(event.time.seconds())
        }
        _ => None,
    };
    trace.rank_events(rank).filter_map(time).collect()
}

/// Each time namespace stands in for a host. Ranks 0 and 1 share one, and 2 and 3 have one each.
#[test]
#[ignore = "needs MPI, and the right to make time namespaces"]
fn one_rank_of_each_clock_pings_at_the_start_and_the_end() {
    let job = run("quiet", 2);
    assert!(pings(&job.trace(), 0, 1, Direction::Send).is_empty());

    let apart = |offset| format!("-n 1 unshare --time --fork --monotonic {offset} ./program quiet");
    let words = format!("./program quiet : {} : {}", apart(1000), apart(5));
    succeed(job.launch(2, &words).env("TRACE_RECORD_OVERWRITE", "1"));
    let trace = job.trace();
    let clocks: Vec<_> = trace.ranks().iter().map(|rank| rank.clock_id().unwrap()).collect();
    assert!(clocks[0] == clocks[1] && clocks[1] != clocks[2] && clocks[2] != clocks[3]);
    assert!(trace.rank_events(1).all(|event| !matches!(event.kind, EventKind::Ping(_))));
    for (from, to) in [(0, 2), (2, 0), (0, 3), (3, 0)] {
        let sent = pings(&trace, from, to, Direction::Send);
        let received = pings(&trace, to, from, Direction::Receive);
        assert_eq!([sent.len(), received.len()], [32; 2]);
        assert!(sent[16] - sent[15] > 0.02);
        // Each clock was set by the one wall clock, so they agree as they are.
        assert!(sent.iter().zip(&received).all(|(sent, received)| received - sent > -1e-3));
    }
}
