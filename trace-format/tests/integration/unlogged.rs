//! Messages behind the sends and receives that MPE leaves out or misplaces.
//!
//! A rank's script is calls between commas, each an MPI function without `MPI_`. After a blank,
//! `@2` puts the call on communicator 2, `>1` sends to rank 1 and `<0` receives from rank 0. A
//! half is followed by `:` and a number, which is its size and tells the messages apart.

use std::io::Cursor;

use trace_format::clog2::{
    Body, Comm, CommKind, GlobalId, Message, Preamble, Record, StateDef, Writer,
};
use trace_format::timeline::Item;
use trace_format::{OpenOptions, Time, Trace};

fn log(rank: i32, ranks: usize, script: &str) -> Vec<u8> {
    let mut bodies = Vec::new();
    for (kind, id) in [(CommKind::WORLD, 0), (CommKind::INTRA, 2), (CommKind::INTRA, 3)] {
        // Communicator 3 numbers the ranks backwards.
        let own = if id == 3 { ranks as i32 - 1 - rank } else { rank };
        let global_id = GlobalId::new(id + 1, Time::default(), b"host");
        bodies.push((0, Body::Comm(Comm { kind, id, rank: own, world_rank: rank, global_id })));
    }
    let calls: Vec<Vec<_>> = script.split(',').map(|it| it.split_whitespace().collect()).collect();
    let mut names: Vec<_> = calls.iter().map(|words| format!("MPI_{}", words[0])).collect();
    names.push("MPE_Imrecv_waited".to_owned());
    let events =
        |name: &str| 600 + 2 * name.bytes().fold(0, |sum, it| (sum * 31 + it as i32) % 2003);
    for name in &names {
        let (start, name) = (events(name), name.as_bytes());
        let state = StateDef { id: 0, start, end: start + 1, color: b"", name, format: b"" };
        bodies.push((0, Body::StateDef(state)));
    }
    for (words, name) in calls.iter().zip(&names) {
        let comm = words.iter().find_map(|word| word.strip_prefix('@')?.parse().ok()).unwrap_or(0);
        bodies.push((comm, Body::Event(events(name))));
        for word in &words[1..] {
            let Some((peer, size)) = word[1..].split_once(':') else { continue };
            let event = if word.starts_with('>') { Message::SEND } else { Message::RECEIVE };
            let [peer, bytes] = [peer, size].map(|number| number.parse().unwrap());
            let half = Message { event, peer_comm: Comm::NULL, peer, tag: 0, bytes, overtakes: 0 };
            // `~` is the receive of an `MPI_Imrecv`.
            let around = word.starts_with('~').then(|| events("MPE_Imrecv_waited"));
            bodies.extend(around.map(|start| (comm, Body::Event(start))));
            bodies.push((comm, Body::Message(half)));
            bodies.extend(around.map(|start| (comm, Body::Event(start + 1))));
        }
        bodies.push((comm, Body::Event(events(name) + 1)));
    }
    let mut writer =
        Writer::new(Cursor::new(Vec::new()), Preamble::per_rank(ranks as u32)).unwrap();
    for (step, (comm, body)) in bodies.into_iter().enumerate() {
        let rank = if comm == 3 { ranks as i32 - 1 - rank } else { rank };
        let time = Time::from_seconds(step as f64);
        writer.write(&Record { time, comm, rank, thread: 0, body }).unwrap();
    }
    writer.finish(&[]).unwrap().into_inner()
}

fn open(scripts: &[&str]) -> Trace {
    let file = |(rank, script): (i32, &&str)| (rank.to_string(), log(rank, scripts.len(), script));
    OpenOptions::new().open_bytes((0..).zip(scripts).map(file)).unwrap()
}

/// The sizes of the messages, whose two halves must agree on them.
fn messages(trace: &Trace) -> Vec<i64> {
    let size = |item| {
        let Ok(Item::Message(message)) = item else { return None };
        assert_eq!(message.send.half.size, message.receive.half.size, "{message:?}");
        message.send.half.size.bytes()
    };
    let mut sizes: Vec<_> = trace.timeline().filter_map(size).collect();
    sizes.sort();
    sizes
}

fn codes(trace: &Trace) -> Vec<&str> {
    trace.warnings().iter().map(|warning| warning.code()).collect()
}

#[cfg(feature = "zstd")]
#[test]
fn in_mpes_own_logs_the_last_receive_takes_the_last_send() {
    for (case, sizes) in [("mrecv", &[400][..]), ("imrecv", &[4, 400]), ("waitall-1025", &[400])] {
        let path = format!("{}/../fixtures/cases/mpe-{case}.clog2.zst", env!("CARGO_MANIFEST_DIR"));
        assert_eq!(messages(&Trace::open([path]).unwrap()), sizes, "{case}");
    }
}

#[test]
fn a_receive_passes_over_the_sends_of_earlier_matched_receives() {
    let sender = "Send >1:1, Send >1:2, Send >1:3, Send >1:4, Send >1:5";
    let receiver = "Recv <0:1, Mprobe, Mrecv, Recv <0:3, Improbe, Improbe, Mrecv, Recv <0:5";
    let trace = open(&[sender, receiver]);
    assert_eq!((messages(&trace), codes(&trace)), (vec![1, 3, 5], vec!["unlogged_halves"]));
}

#[test]
fn the_probe_and_not_the_matched_receive_has_the_turn() {
    let trace = open(&["Send >1:1, Send >1:2", "Mprobe, Recv <0:2, Mrecv"]);
    assert_eq!(messages(&trace), [2]);
    let trace = open(&["Send >1:1, Send >1:2", "Irecv, Mprobe, Mrecv, Wait <0:1"]);
    assert_eq!(messages(&trace), [1]);
}

#[test]
fn several_senders_are_told_apart_only_where_the_counts_allow() {
    let senders = ["Send >2:1, Send >2:2", "Send >2:3, Send >2:4"];
    let after_both = "Mprobe, Mrecv, Mprobe, Mrecv, Recv <0:2, Recv <1:4";
    assert_eq!(messages(&open(&[senders[0], senders[1], after_both])), [2, 4]);

    let between = "Mprobe, Mrecv, Recv <0:2, Mprobe, Mrecv, Recv <1:4";
    let trace = open(&[senders[0], senders[1], between]);
    assert_eq!(messages(&trace), [4]);
    assert_eq!(codes(&trace), ["unlogged_halves", "untold_receives"]);
}

#[test]
fn a_matched_receive_leaves_other_communicators_alone() {
    let sender = "Send @2 >1:1, Send >1:2, Send >1:3";
    assert_eq!(messages(&open(&[sender, "Mprobe @2, Mrecv, Recv <0:2"])), [2]);
}

#[test]
fn the_receive_of_an_imrecv_goes_to_the_communicator_of_its_probe() {
    let trace = open(&["Send @3 >0:1, Send >1:2", "Mprobe @3, Imrecv, Wait ~1:1, Recv <0:2"]);
    assert_eq!((messages(&trace), codes(&trace)), (vec![1, 2], vec![]));
}

#[test]
fn imrecvs_on_two_communicators_at_once_get_no_arrow_and_shift_nothing() {
    let sender = "Send @2 >1:1, Send >1:2, Send @2 >1:3, Send >1:4";
    let receiver = "Mprobe @2, Imrecv, Mprobe, Imrecv, Waitall ~0:2 ~0:1, Recv @2 <0:3, Recv <0:4";
    assert_eq!(messages(&open(&[sender, receiver])), [3, 4]);
}

#[test]
fn a_wait_for_too_many_requests_counts_its_sends_among_them() {
    let sender = format!("{}Send >1:2, Send >1:3", "Send >1:1, ".repeat(600));
    let posts = format!("{}{}", "Irecv, ".repeat(600), "Isend, ".repeat(600));
    let receiver = format!("{posts} Waitall, Recv <0:2, Irecv, Wait <0:3");
    assert_eq!(messages(&open(&[&sender, &receiver])), [2, 3]);
}

#[test]
fn many_requests_whose_receives_are_logged_later_shift_nothing() {
    let sender = format!("{}Send >1:2, Send >1:3", "Send >1:1, ".repeat(1025));
    let (posts, waits) = ("Irecv, ".repeat(1025), "Wait <0:1, ".repeat(1025));
    let trace = open(&[&sender, &format!("{posts} Testany, {waits} Recv <0:2")]);
    assert_eq!((messages(&trace).len(), codes(&trace)), (1026, vec![]));
}

#[test]
fn after_too_many_requests_a_receive_goes_to_the_communicator_that_it_was_posted_on() {
    let sends = "Send >1:2, Send @2 >1:3, Send @2 >1:4, Send >1:5, Send @2 >1:6";
    let one_by_one = "Irecv, Wait @2 <0:2, Irecv @2, Wait <0:3";
    let together = "Irecv @2, Irecv, Waitall <0:4 <0:5";
    let sender = format!("{}{sends}", "Send @2 >1:1, ".repeat(1025));
    let posts = "Irecv @2, ".repeat(1025);
    let receiver = format!("{posts}Waitall, {one_by_one}, {together}, Irecv @2, Wait <0:6");
    assert_eq!(messages(&open(&[&sender, &receiver])), [2, 3, 6]);
}

#[test]
fn counts_that_the_unlogged_calls_do_not_explain_settle_nothing() {
    let more_missing =
        ["Send >1:1, Send >1:2, Send >1:3, Send >1:4", "Recv <0:1, Mprobe, Mrecv, Recv <0:4"];
    let cancelling = ["Send >1:1, Send >1:2, Ibsend", "Recv <0:1, Mprobe, Mrecv, Recv <0:3"];
    for scripts in [more_missing, cancelling] {
        let trace = open(&scripts);
        assert_eq!(messages(&trace), [1]);
        assert!(codes(&trace).contains(&"untold_receives"));
    }
}

#[test]
fn the_receive_of_an_ibsend_takes_no_later_send() {
    let trace = open(&["Send >1:1, Ibsend, Send >1:3", "Recv <0:1, Recv <0:2, Recv <0:3"]);
    assert_eq!((messages(&trace), codes(&trace)), (vec![1, 3], vec!["unlogged_halves"]));
}

#[test]
fn a_run_that_crashed_is_warned_of_since_its_counts_settle_nothing() {
    let mut receiver = log(1, 2, "Mprobe, Mrecv, Recv <0:2, Barrier");
    let end_of_log = receiver.iter().take(1 << 16).rposition(|&byte| byte != 0).unwrap();
    receiver.truncate(end_of_log - 40);
    let files = [("0", log(0, 2, "Send >1:1, Send >1:2")), ("1", receiver)];
    let trace = OpenOptions::new().open_bytes(files).unwrap();
    assert!(trace.warnings().iter().any(|it| it.what().ends_with("arrows may be wrong")));
}
