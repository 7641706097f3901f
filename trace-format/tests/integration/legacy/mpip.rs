use std::collections::BTreeMap;

use trace_format::Trace;
use trace_format::mpip::{Call, Reader};
use trace_format::timeline::Item;

use super::*;

const WORLD: i32 = 0x4400_0000;
const FIRST: i32 = 0x8400_0001_u32 as i32;
const INT: i32 = 0x4c00_0405;

/// One rank's text. Call `n` lasts from microsecond `10 n` to `10 n + 5`, counting from 1.
struct Log {
    rank: u32,
    calls: u32,
    text: String,
}

impl Log {
    fn new(rank: u32) -> Self {
        Self { rank, calls: 0, text: String::new() }
    }

    fn call(mut self, function: &str, parameters: &str, values: &[i32]) -> Self {
        self.calls += 1;
        let (rank, start) = (self.rank, 10 * self.calls);
        let values: String = (parameters.split(", ").zip(values))
            .map(|(parameter, value)| format!("{}= {value}, ", parameter.replace('*', "")))
            .collect();
        self.text += &format!(
            "Trace: Rank={rank} Function: MPI_{function}\nTrace: Parameters: = ( {parameters} )\n\
             Trace: Paravalues: = ({values})\nTrace: Starttime = [ {start} ]\n\
             Trace: Endtime = [ {} ]\nTrace: Durtime = [ 5 ]\n",
            start + 5
        );
        self
    }

    /// A point-to-point call, with the address of its request or status.
    fn transfer(self, function: &str, [count, peer, tag, comm, address]: [i32; 5]) -> Self {
        let parameters = "void buf, int* count, MPI_Datatype* datatype, int* peer, int* tag, \
                          MPI_Comm* comm, MPI_Request request";
        self.call(function, parameters, &[0, count, INT, peer, tag, comm, address])
    }

    fn send(self, count: i32, peer: i32, comm: i32) -> Self {
        self.transfer("Send", [count, peer, 0, comm, 0])
    }

    fn receive(self, peer: i32, comm: i32) -> Self {
        self.transfer("Recv", [99, peer, 0, comm, 0])
    }

    fn post(self, address: i32) -> Self {
        self.transfer("Irecv", [99, 0, 0, WORLD, address])
    }

    fn on_request(self, function: &str, address: i32) -> Self {
        self.call(function, "MPI_Request request", &[address])
    }

    fn on_requests(self, function: &str, count: i32, address: i32) -> Self {
        self.call(function, "int* count, MPI_Request array_of_requests", &[count, address])
    }

    fn split(self, values: [i32; 4]) -> Self {
        self.call("Comm_split", "MPI_Comm* comm, int* color, int* key, MPI_Comm comm_out", &values)
    }

    fn duplicate(self, comm: i32, address: i32) -> Self {
        self.call("Comm_dup", "MPI_Comm* comm, MPI_Comm comm_out", &[comm, address])
    }

    fn barrier(self, comm: i32) -> Self {
        self.call("Barrier", "MPI_Comm* comm", &[comm])
    }
}

fn run(logs: impl IntoIterator<Item = Log>) -> Trace {
    open(&logs.into_iter().map(|log| log.text).collect::<Vec<_>>()).unwrap()
}

fn messages(trace: &Trace) -> Vec<String> {
    lines(trace, 1e6).into_iter().filter(|line| line.contains('>')).collect()
}

/// The members of the communicator of each call of `function` on rank 0.
fn groups(trace: &Trace, function: &str) -> Vec<Vec<u32>> {
    let group = |item: Result<Item<'_>>| match item.unwrap() {
        Item::State(s) if s.place.rank == 0 && trace.category(s.category).name() == function => {
            Some(trace.communicator(s.place.comm).members().map(|member| member.1).collect())
        }
        _ => None,
    };
    trace.timeline().filter_map(group).collect()
}

fn three_sends() -> Log {
    Log::new(0).send(1, 1, WORLD).send(2, 1, WORLD).send(3, 1, WORLD)
}

#[test]
fn the_real_trace_gives_the_counts_and_bytes_of_mpips_report() {
    let trace = Trace::open([fixture("mpip/dwarfcode")]).unwrap();
    let mut totals: BTreeMap<_, (u32, i64)> = BTreeMap::new();
    for item in trace.timeline() {
        let (category, calls, bytes) = match item.unwrap() {
            Item::State(state) => {
                (state.category, 1, state.collective.map_or(0, |call| call.bytes))
            }
            Item::Message(message) => {
                let receiver = trace.category(message.receive.call.unwrap().category).name();
                assert_eq!(receiver, ["", "MPI_Wait", "MPI_Recv"][message.send.half.tag as usize]);
                (message.send.call.unwrap().category, 0, message.send.half.size.bytes().unwrap())
            }
            other => panic!("{other:?}"),
        };
        let total = totals.entry(&trace.category(category).name()[4..]).or_default();
        *total = (total.0 + calls, total.1 + bytes);
    }
    let expected = [
        ("Allreduce", (40, 640)),
        ("Barrier", (4, 0)),
        ("Bcast", (40, 81_920)),
        ("Comm_split", (4, 0)),
        ("Irecv", (40, 0)),
        ("Recv", (30, 0)),
        ("Send", (70, 44_736)),
        ("Wait", (40, 0)),
    ];
    assert_eq!(totals, BTreeMap::from(expected));
    assert_eq!(groups(&trace, "MPI_Allreduce"), [[0, 2]; 10]);
    assert_eq!(warnings(&trace), "");
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let plain = String::from_utf8(read_fixture("mpip/dwarfcode/1.trace")).unwrap();
    fn calls(text: &str) -> Vec<Call<'_>> {
        Reader::new(text.as_bytes()).unwrap().records().map(Result::unwrap).collect()
    }
    assert_eq!(calls(&plain).len(), 62);
    for (mark, line_end) in [("\u{feff}", "\r\n"), ("", "\r"), ("", " \n\n")] {
        let saved = format!("{mark}{}", plain.replace('\n', line_end));
        assert_eq!(calls(&saved), calls(&plain), "{line_end:?}");
    }
}

#[test]
fn stray_lines_before_the_first_call_change_nothing() {
    let text = |rank| Log::new(rank).barrier(WORLD).barrier(WORLD).text;
    let expected = lines(&open(&[text(0), text(1)]).unwrap(), 1e6);
    for stray in ["Open Rec File\n", "# 4 ranks, résumé\r\n\r\nmpiP: started\r\n"] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("0.trace"), text(0)).unwrap();
        std::fs::write(folder.path().join("1.trace"), stray.to_owned() + &text(1)).unwrap();
        let trace = Trace::open([&folder]).unwrap();
        assert_eq!((lines(&trace, 1e6), warnings(&trace)), (expected.clone(), String::new()));
    }
}

#[test]
fn a_first_call_that_has_lost_its_start_is_damage() {
    let text = Log::new(0).barrier(WORLD).barrier(WORLD).text;
    for spoilt in [text.split_once('\n').unwrap().1.to_owned(), format!("$ {text}")] {
        let trace = open(&[spoilt]).unwrap();
        assert_eq!(lines(&trace, 1e6), ["MPI_Barrier on 0: 20..25"]);
        assert!(warnings(&trace).starts_with("damaged parts"), "{}", warnings(&trace));
    }
}

#[test]
fn a_character_that_spoils_a_line_is_named() {
    let mut log = Log::new(0).barrier(WORLD).barrier(WORLD);
    log.text = log.text.replacen(" Starttime", "\u{a0}Starttime", 1);
    let trace = run([log]);
    assert_eq!(lines(&trace, 1e6), ["MPI_Barrier on 0: 20..25"]);
    assert!(warnings(&trace).contains(r"holds '\u{a0}'"), "{}", warnings(&trace));
}

#[test]
fn receives_pair_as_posted_and_lie_in_their_waits() {
    let receiver = Log::new(1).post(100).post(104).post(108);
    let receiver = receiver.on_request("Wait", 108).on_requests("Waitall", 2, 100);
    assert_eq!(
        messages(&run([three_sends(), receiver])),
        ["0>1 12 bytes: 30..45", "0>1 4 bytes: 10..55", "0>1 8 bytes: 20..55"]
    );
}

#[test]
fn a_tested_receive_lies_in_the_last_call_that_can_have_completed_it() {
    let receiver = Log::new(1).post(100).on_request("Test", 100).on_request("Test", 100);
    let trace = run([three_sends(), receiver.post(100).post(100).on_request("Wait", 100)]);
    assert_eq!(messages(&trace), ["0>1 4 bytes: 10..35", "0>1 12 bytes: 30..65", "0>?: 20"]);
    assert_eq!(trace.warnings().iter().count(), 2);
}

#[test]
fn persistent_requests_count_each_time_they_start() {
    let log = |rank, function| {
        let log = Log::new(rank).transfer(function, [1, 1 - rank as i32, 0, WORLD, 100]);
        let log = log.on_request("Start", 100).on_request("Wait", 100);
        log.on_requests("Startall", 1, 100).on_request("Wait", 100)
    };
    let trace = run([log(0, "Send_init"), log(1, "Recv_init")]);
    assert_eq!(messages(&trace), ["0>1 4 bytes: 20..35", "0>1 4 bytes: 40..55"]);
}

#[test]
fn a_wildcard_leaves_later_receives_of_its_tag_without_arrows() {
    let receiver = Log::new(1).receive(0, WORLD).receive(-2, WORLD).receive(0, WORLD);
    assert_eq!(
        messages(&run([three_sends(), receiver])),
        ["0>1 4 bytes: 10..15", "?>1: 25", "?>1: 35", "0>?: 20", "0>?: 30"]
    );
}

#[test]
fn a_derived_datatype_is_counted_in_elements() {
    let mut sender = Log::new(0).send(7, 1, WORLD);
    sender.text = sender.text.replace(&INT.to_string(), "-1946157050");
    assert_eq!(messages(&run([sender, Log::new(1).receive(0, WORLD)])), ["0>1 7 elements: 10..15"]);
}

#[test]
fn splits_and_duplicates_are_rebuilt() {
    let trace = run((0..4).map(|rank: i32| {
        let log = Log::new(rank as u32).split([WORLD, rank / 2, -rank, 100]);
        let log = log.split([WORLD, rank % 2, 0, 104]).barrier(FIRST + 1).barrier(FIRST);
        let log = if rank % 2 == 0 { log.send(1, 0, FIRST) } else { log.receive(1, FIRST) };
        let log = log.call("Comm_free", "MPI_Comm commp", &[100]);
        log.duplicate(FIRST + 1, 100).barrier(FIRST)
    }));
    assert_eq!(groups(&trace, "MPI_Barrier"), [[0, 2], [1, 0], [0, 2]]);
    assert_eq!(messages(&trace), ["0>1 4 bytes: 50..55", "2>3 4 bytes: 50..55"]);
}

#[test]
fn a_communicator_that_cannot_be_told_ties_no_ranks_together() {
    let talk = |log: Log| {
        let log = log.barrier(FIRST);
        if log.rank == 0 { log.send(1, 1, FIRST) } else { log.receive(0, FIRST) }
    };
    let never_created = [0, 1].map(|rank| talk(Log::new(rank).barrier(WORLD)));
    let one_of_two =
        [0, 1].map(|rank| talk(Log::new(rank).duplicate(WORLD, 4).duplicate(WORLD, 8)));
    let rank_missing = [0, 2].map(|rank| talk(Log::new(rank).split([WORLD, 0, 0, 4])));
    for trace in [never_created, one_of_two, rank_missing].map(run) {
        assert_eq!(groups(&trace, "MPI_Barrier").last(), Some(&vec![0]));
        assert!(messages(&trace).iter().all(|line| line.contains('?')));
        assert!(warnings(&trace).contains("members cannot be told"));
    }
}

#[test]
fn a_rank_killed_inside_a_call_leaves_it_unfinished() {
    let mut log = Log::new(0).barrier(WORLD);
    log.text.truncate(log.text.find("Trace: Endtime").unwrap());
    let trace = run([log]);
    assert!(matches!(trace.timeline().next(), Some(Ok(Item::State(state))) if !state.finished));
    assert!(!trace.ranks()[0].is_complete());
}
