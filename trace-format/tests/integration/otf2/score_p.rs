//! What Score-P leaves out, and how it counts.

use trace_format::otf2::Body::*;
use trace_format::otf2::Record;
use trace_format::timeline::Item;
use trace_format::{EventKind, Fact, Trace};

use super::archive::{Archive, NONE};
use super::warning_codes;

/// Each of `senders` sends four messages to rank 0, which takes every other one with `MPI_Mrecv`.
fn matched_receives(senders: &[u32]) -> Trace {
    let mut archive = Archive::new(3);
    for (step, &sender) in (0..4).flat_map(|step| senders.iter().map(move |it| (step, it))) {
        archive.call(
            sender.into(),
            "MPI_Send",
            &[MpiSend { receiver: 0, comm: 0, tag: 0, bytes: step }],
        );
        if step % 2 == 0 {
            archive.call(0, "MPI_Mprobe", &[]);
            archive.call(0, "MPI_Mrecv", &[]);
        } else {
            archive.call(0, "MPI_Recv", &[MpiRecv { sender, comm: 0, tag: 0, bytes: step }]);
        }
    }
    archive.open()
}

#[test]
fn matched_receives_of_one_channel_get_their_messages() {
    let trace = matched_receives(&[2]);
    let receiver = |item| match item {
        Item::Message(it) => {
            Some((it.send.half.size.bytes()?, trace.category(it.receive.call?.category).name()))
        }
        _ => None,
    };
    let receivers: Vec<_> = trace.timeline().flatten().filter_map(receiver).collect();
    assert_eq!(receivers, [(0, "MPI_Mrecv"), (1, "MPI_Recv"), (2, "MPI_Mrecv"), (3, "MPI_Recv")]);
    assert!(trace.knows(Fact::EveryMessage) && !warning_codes(&trace).contains(&"unlogged_halves"));
}

#[test]
fn matched_receives_of_several_channels_are_admitted_to_be_missing() {
    let trace = matched_receives(&[1, 2]);
    assert!(!trace.knows(Fact::EveryMessage) && warning_codes(&trace).contains(&"unlogged_halves"));
}

#[test]
fn a_ranks_own_part_is_found_with_mpi_in_place_and_among_neighbours() {
    for (name, operation, root, [sent, received], expected) in [
        ("MPI_Reduce", 12, 0, [800, 3200], 800),
        ("MPI_Reduce", 12, 0, [0, 2400], 800),
        ("MPI_Scatter", 4, 0, [2400, 0], 800),
        ("MPI_Allreduce", 11, NONE, [4, 4], 1),
        ("MPI_Allreduce", 11, NONE, [3, 3], 1),
        ("MPI_Neighbor_alltoall", 8, NONE, [1600, 1600], 1600),
    ] {
        let mut archive = Archive::new(4);
        archive.call(
            0,
            name,
            &[MpiCollectiveBegin {}, MpiCollectiveEnd { operation, comm: 0, root, sent, received }],
        );
        let bytes = archive.open().rank_events(0).find_map(|event| match event.kind {
            EventKind::Collective(details) => Some(details.bytes),
            _ => None,
        });
        assert_eq!(bytes, Some(expected), "{name} {sent}");
    }
}

#[test]
fn a_time_that_has_wrapped_around_is_damage() {
    let mut archive = Archive::new(1);
    let region = archive.region("work");
    archive.log(0, &[Enter { region }, Leave { region }, Enter { region }]);
    archive.record(0, Record::new(u64::MAX - 20_000, Leave { region }));
    let trace = archive.open();
    assert_eq!((warning_codes(&trace), trace.ranks()[0].event_count()), (vec!["damaged_parts"], 3));
}
