//! Hangs in simulated logs, and what a merged file keeps of such logs. `record.rs` has real ones.

use std::fs;
use std::io::Read;

use crate::common::{Sandbox, fixture};
use serde_json::{Value, json};
use trace_convert::analysis::HangKind;
use trace_convert::clock::Mode;
use trace_format::log::{Description, Logger, Options, Poll, Run, Side, State};
use trace_format::{
    Direction, Ending, EventKind, Fact, Frame, OpenOptions, Relation, Site, Time, Trace,
};

const NOTHING: [&str; 0] = [];

fn at(seconds: f64) -> Time {
    Time::from_seconds(seconds)
}

fn state(log: &Logger, name: &str) -> State {
    log.describe_state(Description::new(name))
}

/// The logs of ranks that did what `program` says and were killed at `end`.
fn killed(ranks: u32, end: f64, program: impl Fn(u32, &Logger)) -> Vec<(String, Vec<u8>)> {
    let (sandbox, run) = (Sandbox::new(), Run::start(ranks));
    let log_of = |rank: u32| {
        let mut options = Options::new();
        options.simulated().overwrite(true).clock_id(u64::from(rank / 2) + 70);
        options.host(format!("node{}", rank / 2));
        let log = options.knows(Fact::Requests).create(sandbox.path("log"), run, rank).unwrap();
        program(rank, &log);
        log.set_time(at(end));
        log.still_alive();
        let mut bytes = Vec::new();
        let file = fs::File::open(sandbox.path("log")).unwrap();
        file.take(if ranks > 100 { 4096 } else { u64::MAX }).read_to_end(&mut bytes).unwrap();
        (format!("rank{rank}.clog2"), bytes)
    };
    (0..ranks).map(log_of).collect()
}

fn open(logs: Vec<(String, Vec<u8>)>) -> trace_convert::Run {
    let trace = OpenOptions::new().open_bytes(logs).unwrap();
    trace_convert::Options::new().clock(Mode::Recorded).repair(trace).unwrap()
}

fn verdict(logs: Vec<(String, Vec<u8>)>) -> Option<(HangKind, Vec<u32>)> {
    open(logs).hang().unwrap().map(|hang| (hang.kind(), hang.ranks().to_vec()))
}

fn save(sandbox: &Sandbox, folder: &str, logs: &[(String, Vec<u8>)]) {
    fs::create_dir_all(sandbox.path(folder)).unwrap();
    for (name, bytes) in logs {
        fs::write(sandbox.path(folder).join(name), bytes).unwrap();
    }
}

fn block_in_receive(log: &Logger, time: f64, from: u32, tag: i32) {
    let receive = state(log, "MPI_Recv");
    log.at(at(time)).enter(receive, &[]).expect(Some(from), Some(tag));
}

fn barrier(log: &Logger, start: f64, end: Option<f64>) {
    let barrier = state(log, "MPI_Barrier");
    log.at(at(start)).enter(barrier, &[]);
    end.inspect(|&end| _ = log.at(at(end)).leave(barrier, &[]));
}

/// Rank 0 sends tag 7 to rank 1, which waits for tag 8.
fn wrong_tag(rank: u32, log: &Logger) {
    match rank {
        0 => {
            log.at(at(0.5)).send(1, 7, 4);
            block_in_receive(log, 1.0, 2, 7);
        }
        1 => block_in_receive(log, 1.0, 0, 8),
        2 => block_in_receive(log, 1.0, 1, 7),
        _ => barrier(log, 1.0, None),
    }
}

#[test]
fn info_starts_with_the_cycle_and_the_near_miss() {
    let sandbox = Sandbox::new();
    save(&sandbox, "run", &killed(4, 9.0, wrong_tag));
    let expected = "\
Deadlock: ranks 0-2 wait for each other, in the cycle 0 → 2 → 1 → 0.
  rank 0 has waited 8.00 s in MPI_Recv for a message from rank 2 with tag 7
  rank 2 has waited 8.00 s in MPI_Recv for a message from rank 1 with tag 7
  rank 1 has waited 8.00 s in MPI_Recv for a message from rank 0 with tag 8; rank 0 sent tag 7
  rank 3 has waited 8.00 s in MPI_Barrier for ranks 0-2 to make that call
";
    let info = sandbox.ok("info run", &NOTHING);
    assert!(info.text().starts_with(expected), "{}", info.text());
    let hang = &sandbox.json("info run", &NOTHING)["hang"];
    assert_eq!((&hang["kind"], &hang["ranks"]), (&json!("deadlock"), &json!([0, 1, 2])));
    let keys = ["rank", "call", "waits_for", "tag", "site"].map(|key| &hang["blocked"][1][key]);
    assert_eq!(json!(keys), json!([1, "MPI_Recv", [0], 8, null]));

    sandbox.ok("merge run", &NOTHING);
    assert_eq!(sandbox.json("info merged.clog2", &NOTHING)["hang"], *hang);
    sandbox.ok("merge run --from 0.7", &NOTHING);
    assert_eq!(sandbox.json("info merged.clog2", &NOTHING)["hang"], Value::Null);
}

#[test]
fn a_message_on_its_way_is_no_deadlock_unless_an_earlier_receive_takes_it() {
    for (is_taken, expected) in [(false, None), (true, Some((HangKind::Deadlock, vec![0, 1])))] {
        let logs = killed(2, 1.9, |rank, log| {
            if rank == 0 {
                log.at(at(0.5)).start_send(1, 7, 1 << 33);
            } else if is_taken {
                log.at(at(0.5)).post_receive(None, None);
            }
            block_in_receive(log, 1.0, rank ^ 1, 7);
        });
        assert_eq!(verdict(logs), expected);
    }
}

#[test]
fn what_was_sent_between_hosts_and_never_arrived_points_at_the_network() {
    let lost_message = |rank, log: &Logger| match rank {
        0 => block_in_receive(log, 1.0, 2, 7),
        2 => {
            log.at(at(0.5)).send(0, 7, 4);
            barrier(log, 1.0, None);
        }
        _ => barrier(log, 1.0, None),
    };
    let lost_release = |rank, log: &Logger| {
        barrier(log, 1.0, (rank == 2).then_some(1.1));
        if rank == 2 {
            block_in_receive(log, 1.2, 0, 7);
        }
    };
    for logs in [killed(3, 9.0, lost_message), killed(3, 9.0, lost_release)] {
        let text = open(logs).hang().unwrap().unwrap().to_string();
        assert!(text.contains("in the network: a message was sent from node1 to node0"), "{text}");
    }
}

#[test]
fn own_code_is_stuck_only_once_it_takes_far_longer_than_it_has() {
    for (end, expected) in [(25.0, None), (45.0, Some((HangKind::OutsideMpi, vec![1])))] {
        let logs = killed(3, end, |rank, log| {
            barrier(log, 0.0, Some(0.0));
            barrier(log, if rank == 1 { 10.0 } else { 0.0 }, Some(10.0));
            if rank != 1 {
                barrier(log, 10.0, None);
            }
        });
        assert_eq!(verdict(logs), expected);
    }
}

#[test]
fn a_rank_whose_log_is_missing_or_cut_is_never_part_of_a_deadlock() {
    for is_missing in [true, false] {
        let mut logs = killed(4, 9.0, wrong_tag);
        let length = logs[2].1.iter().rposition(|&byte| byte != 0).unwrap();
        logs[2].1.truncate(length);
        logs.retain(|(name, _)| !is_missing || name != "rank2.clog2");
        assert_eq!(verdict(logs), Some((HangKind::Unknown, vec![2])));
    }
}

#[test]
fn a_planted_cycle_is_found_among_ranks_that_wait_for_it() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut order: Vec<u32> = (0..random.u32(2..12)).collect();
        random.shuffle(&mut order);
        let length = random.usize(1..=order.len());
        let mut awaited = vec![0; order.len()];
        for (index, &rank) in order.iter().enumerate() {
            let next = if index < length { (index + 1) % length } else { random.usize(..index) };
            awaited[rank as usize] = order[next];
        }
        let waiting =
            |rank: u32, log: &Logger| block_in_receive(log, 1.0, awaited[rank as usize], 0);
        let ranks = order.len() as u32;
        order.truncate(length);
        order.sort_unstable();
        assert_eq!(
            verdict(killed(ranks, 3.0, waiting)),
            Some((HangKind::Deadlock, order)),
            "{seed}"
        );
        assert_eq!(verdict(killed(ranks, 1.1, waiting)), None, "{seed}");
    }
}

#[test]
fn a_thousand_ranks_fit_on_a_screen() {
    let run = open(killed(1000, 60.0, |rank, log| match rank {
        ..500 => block_in_receive(log, 1.0, (rank + 1) % 500, rank as i32),
        _ => barrier(log, 1.0, None),
    }));
    let expected = "\
Deadlock: ranks 0-499 wait for each other, in the cycle 0 → 1 → 2 → 3 → 4 → 5 → 6 → 7 → … → 0.
  ranks 0-499 have waited 59.0 s in MPI_Recv for a message from other ranks (rank 0 for rank 1)
  ranks 500-999 have waited 59.0 s in MPI_Barrier for ranks 0-499 to make that call
";
    assert_eq!(run.hang().unwrap().unwrap().to_string(), expected);
}

/// One of everything that our logs add to CLOG2.
fn all_additions(rank: u32, log: &Logger) {
    let [wait, test, bcast] =
        ["MPI_Waitall", "MPI_Test", "MPI_Ibcast"].map(|name| state(log, name));
    let (mut site, mut frame, peer) = (Site::default(), Frame::default(), rank ^ 1);
    (frame.function, frame.line) = (Some(format!("function_{}", rank / 2).repeat(9)), Some(7));
    site.frames.push(frame);
    let site = Some(log.describe_site(&site));
    let side = if rank < 2 { Side::First } else { Side::Second };
    let inter = log.now().create_intercommunicator(1, side, rank % 2);
    let time = |step: u32| at(f64::from(step) + f64::from(rank) / 8.0);

    let mut sends: Vec<_> =
        (0..12).map(|tag| log.at(time(1)).start_send(peer, tag, 3 << 30)).collect();
    let receive = log.at(time(2)).on(inter).post_receive(Some(0), None);
    sends.push(log.at(time(3)).on(inter).start_collective(bcast));
    log.now().on(inter).collective(bcast, None, 5 << 30);
    log.set_time(time(4));
    log.failed_test(Poll { state: test, site, start: time(4) }, [receive]);
    let inside = log.at(time(5)).called_from(site).open(wait);
    log.at(time(6)).on(inter).complete_receive(receive, 0, 1, 8, 2);
    log.now().close_completing(inside, &sends);
    log.at(time(7)).found(peer, 1, 9).partner(peer, Relation::Get, 8).ping(Direction::Send, peer);
    log.pause();
    log.resume();
    block_in_receive(log, time(8).seconds(), peer, 99);
}

/// All that a trace says, apart from definitions and the numbers of its sites and communicators.
fn contents(trace: &Trace) -> Vec<String> {
    let mut lines = Vec::new();
    for rank in trace.ranks() {
        lines.push(format!("{:?} {:?}", rank.ending(), rank.clock_id()));
        assert_eq!(trace.rank_events(rank.number()).count() as u64, rank.event_count());
        for mut event in trace.rank_events(rank.number()).filter(|event| event.time > at(0.0)) {
            let EventKind::Enter(mark) = &mut event.kind else {
                lines.extend(
                    (!matches!(
                        event.kind,
                        EventKind::Alive | EventKind::Native(_) | EventKind::Communicator(_)
                    ))
                    .then(|| format!("{event:?}")),
                );
                continue;
            };
            let site = mark.site.take().map(|site| &trace.sites()[site.index()]);
            lines.push(format!("{event:?} {site:?}"));
        }
        lines.push(format!("{}", trace.rank_events(rank.number()).last().unwrap().time));
    }
    lines
}

#[test]
fn a_merged_file_keeps_all_that_the_logs_say() {
    let (sandbox, logs) = (Sandbox::new(), killed(4, 20.0, all_additions));
    save(&sandbox, "run", &logs);
    let original = Trace::open([sandbox.path("run")]).unwrap();
    assert_eq!(original.ranks()[0].ending(), Ending::Alive);
    sandbox.ok("merge run --clock recorded -o once.clog2", &NOTHING);
    sandbox.ok("merge once.clog2 --clock recorded -o twice.clog2", &NOTHING);
    for name in ["once.clog2", "twice.clog2"] {
        let merged = Trace::open([sandbox.path(name)]).unwrap();
        assert_eq!(contents(&merged), contents(&original), "{name}");
        assert!(merged.knows(Fact::Requests));
    }

    for (node, logs) in ["a", "b"].into_iter().zip(logs.chunks(2)) {
        save(&sandbox, node, logs);
        sandbox.ok(&format!("merge {node} --clock recorded -o {node}.clog2"), &NOTHING);
    }
    let by_node = Trace::open(["a.clog2", "b.clog2"].map(|name| sandbox.path(name))).unwrap();
    let clocks: Vec<_> = by_node.ranks().iter().filter_map(|rank| rank.clock_id()).collect();
    assert_eq!((clocks, by_node.sites().len()), (vec![0, 0, 1, 1], 2));
}

#[test]
fn damaged_logs_are_counted_right_and_never_panic() {
    let (logs, mut random) = (killed(4, 20.0, all_additions), fastrand::Rng::with_seed(1));
    for _ in 0..1000 {
        let mut logs: Vec<_> =
            logs.iter().map(|(name, it)| (name.clone(), it[..8192].to_vec())).collect();
        for _ in 0..random.usize(1..8) {
            // The first records are left alone, since a rank or a run that differs is refused.
            let (bytes, offset) = (&mut logs[random.usize(..4)].1, random.usize(1168..5000));
            bytes[offset] = [0, 1, 0x80, 0xff, random.u8(..)][random.usize(..5)];
        }
        let Ok(trace) = OpenOptions::new().open_bytes(logs) else { continue };
        for rank in trace.ranks() {
            assert_eq!(trace.rank_events(rank.number()).count() as u64, rank.event_count());
        }
        let run = trace_convert::Options::new().clock(Mode::Recorded).repair(trace).unwrap();
        assert!(run.hang().unwrap().is_none_or(|hang| !hang.to_string().is_empty()));
    }
}

#[test]
fn a_merged_file_remembers_that_its_ranks_crashed() {
    let sandbox = Sandbox::new();
    sandbox.ok("merge", &[fixture("mpe/crash")]);
    let info = sandbox.json("info merged.clog2", &NOTHING);
    assert!(info["rank_details"].as_array().unwrap().iter().all(|rank| rank["complete"] == false));
    assert_eq!((&info["warning_codes"][0], &info["hang"]), (&json!("stopped_ranks"), &Value::Null));
}

#[test]
fn logs_that_mpe_joined_keep_their_messages() {
    let info = Sandbox::new().json("info", &[fixture("joined/version-1.clog2.zst")]);
    assert_eq!([&info["messages"], &info["unmatched_receives"]], [102, 0]);
}

#[test]
fn a_message_on_a_communicator_that_no_record_creates_is_kept() {
    let info = Sandbox::new().json("info", &[fixture("joined/uncreated-communicator.clog2")]);
    assert_eq!(info["messages"], 1);
    assert_eq!(info["warning_codes"], json!(["uncreated_communicators"]));
}

#[test]
fn no_command_shows_an_old_run_without_saying_so() {
    let sandbox = Sandbox::new();
    let later = |seconds: u64| format!("run/run-{}", Run::start(1).id() + seconds * 1_000_000_000);
    let (logs, second, third) = (killed(4, 9.0, wrong_tag), later(1), later(2));
    for folder in ["run", &second, &third] {
        save(&sandbox, folder, &logs);
    }
    for command in
        ["info run", "report run", "convert run", "dump run/rank0.clog2", &format!("info {second}")]
    {
        let outcome = sandbox.ok(command, &NOTHING);
        let all = format!("{}{}", outcome.text(), outcome.stderr);
        assert!(all.contains(&format!("the latest is {third}")), "{command}: {all}");
    }
    assert!(!sandbox.ok("info", &[third]).text().contains("later runs"));
}

#[test]
fn calls_that_only_ask_are_no_progress() {
    for (polls, expected) in
        [(false, (HangKind::OutsideMpi, vec![1])), (true, (HangKind::Deadlock, vec![0, 1]))]
    {
        let logs = killed(2, 3.0, |rank, log| {
            if rank == 0 {
                return block_in_receive(log, 0.0, 1, 7);
            }
            let (query, test) = (state(log, "MPI_Comm_rank"), state(log, "MPI_Test"));
            let receive = log.at(at(0.0)).post_receive(Some(0), Some(7));
            for start in (0..300).map(|step| f64::from(step) / 100.0) {
                if polls {
                    log.set_time(at(start + 0.009));
                    log.failed_test(Poll { state: test, site: None, start: at(start) }, [receive]);
                }
                log.at(at(start + 0.0095)).enter(query, &[]).leave(query, &[]);
            }
        });
        assert_eq!(verdict(logs), Some(expected));
    }
}
