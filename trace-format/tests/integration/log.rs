//! The logging API, judged by what the readers make of its files.
#![cfg(feature = "mmap")]

#[allow(dead_code, reason = "its main is not called")]
#[path = "../../examples/two_ranks.rs"]
mod two_ranks;

use std::path::PathBuf;
use std::sync::{Barrier, mpsc};
use std::{fs, io, thread};

use tempfile::TempDir;
use trace_format::cargo::Value;
use trace_format::clog2::{Body, Reader};
use trace_format::log::{Description, Logger, Options, Run, Side};
use trace_format::timeline::Item;
use trace_format::{Color, ErrorKind, Trace};

struct Logs(TempDir, Run);

impl Logs {
    fn new(ranks: u32) -> Self {
        Self(TempDir::new().unwrap(), Run::start(ranks))
    }

    fn path(&self, rank: u32) -> PathBuf {
        self.0.path().join(format!("rank{rank}.clog2"))
    }

    fn logger(&self, rank: u32) -> Logger {
        Logger::create(self.path(rank), self.1, rank).unwrap()
    }

    fn trace(&self) -> Trace {
        Trace::open((0..self.1.ranks()).map(|rank| self.path(rank))).unwrap()
    }

    /// A line for each item, sorted.
    fn items(&self) -> Vec<String> {
        let trace = self.trace();
        let marked = |rank, category, cargo| {
            let category = trace.category(category);
            let values = category.format().decode(cargo).map(|(_, value)| format!(" {value}"));
            format!("{rank} {}{}", category.name(), values.collect::<String>())
        };
        let line = |item| match item {
            Item::State(it) if it.finished => marked(it.place.rank, it.category, it.cargo),
            Item::State(it) => marked(it.place.rank, it.category, it.cargo) + " unfinished",
            Item::Instant(it) => marked(it.place.rank, it.category, it.cargo),
            Item::Message(it) => {
                let [sent, received] = [it.send, it.receive].map(|end| end.half.size.bytes());
                assert_eq!(sent, received, "the wrong halves are paired");
                format!("{}>{} {}", it.send.place.rank, it.receive.place.rank, sent.unwrap())
            }
            Item::Pause(it) => format!("{} paused", it.place.rank),
            other => panic!("{other:?}"),
        };
        let mut lines: Vec<_> = trace.timeline().map(|item| line(item.unwrap())).collect();
        lines.sort();
        lines
    }
}

#[test]
fn the_example_logs_two_ranks() {
    let logs = Logs::new(2);
    two_ranks::log_into(logs.0.path()).unwrap();
    let items = logs.items();
    for line in ["0 compute", "1 exchange", "0>1 8", "1>0 8"] {
        assert_eq!(items.iter().filter(|item| *item == line).count(), 10, "{line}");
    }
    assert!(items.contains(&"1 progress 1 0.75".to_owned()));
}

#[test]
fn ranks_may_describe_different_things_in_any_order() {
    let logs = Logs::new(2);
    for (rank, names) in [(0, ["a", "b"]), (1, ["c", "a"])] {
        let log = logs.logger(rank);
        for name in names {
            drop(log.open(log.describe_state(Description::new(name))));
        }
        let instant = log.describe_instant(Description::new("a").format("%d"));
        log.now().instant(instant, &[Value::I32(7)]);
    }
    assert_eq!(logs.items(), ["0 a", "0 a 7", "0 b", "1 a", "1 a 7", "1 c"]);
    assert_eq!(logs.trace().categories().len(), 4);
    assert!(logs.trace().warnings().iter().next().is_none());
}

#[test]
fn colours_are_given_or_spread_and_mpi_keeps_its_numbers() {
    let logs = Logs::new(1);
    let log = Options::new().host("node7").create(logs.path(0), logs.1, 0).unwrap();
    log.describe_state(Description::new("given").color(Color::from_rgb([255, 0, 0])));
    for name in ["x", "y", "MPI_Send"] {
        log.describe_state(Description::new(name));
    }
    log.finish().unwrap();
    let trace = logs.trace();
    let named = |name| trace.categories().iter().find(|it| it.name() == name).unwrap();
    assert_eq!(named("given").color().rgb(), [255, 0, 0]);
    assert_ne!(named("x").color(), named("y").color());
    assert_eq!(named("MPI_Send").clog2_events(), Some([160, 161]));
    assert_eq!(trace.ranks()[0].host(), Some("node7"));
}

#[test]
fn a_long_name_is_whole_and_cargo_is_cut_to_fit() {
    let logs = Logs::new(1);
    let log = logs.logger(0);
    let state = log.describe_state(Description::new(&"é".repeat(20)).format("%l %s %d"));
    let guard = log.open(state);
    log.now().close(guard, &[Value::I64(-1), Value::Text(&[b'x'; 99]), Value::I32(5)]);
    log.finish().unwrap();
    assert_eq!(logs.items(), [format!("0 {} -1 {}", "é".repeat(20), "x".repeat(22))]);
}

#[test]
fn a_pause_drops_records_but_never_half_of_a_guarded_state() {
    let logs = Logs::new(1);
    let log = logs.logger(0);
    let [before, during] = ["before", "during"].map(|it| log.describe_state(Description::new(it)));
    let outer = log.open(before);
    log.pause();
    drop(outer);
    log.now().enter(during, &[]).send(0, 0, 1).leave(during, &[]);
    let inner = log.open(during);
    let created = log.now().create_communicator(1, 0);
    log.resume();
    drop(inner);
    log.now().on(created).send(0, 0, 2).receive(0, 0, 2);
    log.finish().unwrap();
    log.now().enter(during, &[]);
    // A pause comes in pieces, one up to each record that is logged in it.
    let mut items = logs.items();
    items.dedup_by(|a, b| a == b && a.ends_with("paused"));
    assert_eq!(items, ["0 before", "0 paused", "0>0 2"]);
}

#[test]
fn peers_are_ranks_of_their_communicator() {
    let logs = Logs::new(3);
    for rank in 0..3 {
        let log = logs.logger(rank);
        let mut now = log.now();
        if rank == 1 {
            now.create_communicator(9, 0);
        }
        let reversed = now.create_communicator(0, 2 - rank);
        let side = if rank == 0 { Side::First } else { Side::Second };
        let inter = now.create_intercommunicator(1, side, rank.saturating_sub(1));
        match rank {
            0 => now.on(reversed).send(0, 5, 10).on(inter).send(1, 5, 20).receive(0, 5, 30),
            1 => now.on(inter).send(0, 5, 30),
            _ => now.on(inter).receive(0, 5, 20).on(reversed).receive(2, 5, 10),
        };
        now.free_communicator(inter);
    }
    assert_eq!(logs.items(), ["0>2 10", "0>2 20", "1>0 30"]);
}

#[test]
fn a_receive_can_be_found_to_overtake_long_after_it_was_logged() {
    for filler in [0, 25_000] {
        let logs = Logs::new(1);
        let log = logs.logger(0);
        log.now().send(0, 0, 1).send(0, 0, 2).send(0, 0, 3);
        let receipt = log.now().receive_ahead(0, 0, 3, 1).unwrap();
        for _ in 0..filler {
            log.now().send(0, 1, 9).receive(0, 1, 9);
        }
        log.overtook_another(receipt);
        log.now().receive(0, 0, 1).receive(0, 0, 2);
        log.finish().unwrap();
        assert_eq!(logs.items()[..3], ["0>0 1", "0>0 2", "0>0 3"]);
    }
}

#[test]
fn threads_share_one_file_in_time_order() {
    let logs = Logs::new(1);
    let log = logs.logger(0);
    let state = log.describe_state(Description::new("work"));
    let all_alive = Barrier::new(3);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                all_alive.wait();
                (0..5000).for_each(|_| drop(log.open(state)));
            });
        }
    });
    log.finish().unwrap();

    let bytes = fs::read(logs.path(0)).unwrap();
    let reader = Reader::new(&bytes).unwrap();
    let records: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert!(records.is_sorted_by_key(|record| record.time));
    assert_eq!(records.last().unwrap().body, Body::EndLog);
    assert_eq!((reader.preamble().thread_count, reader.table().count()), (4, 2));
    assert_eq!(logs.items(), vec!["0 work"; 15000]);
}

#[test]
fn a_log_that_is_never_finished_holds_every_record() {
    for states in [0, 1018, 1019, 1020, 4000] {
        let logs = Logs::new(1);
        let log = logs.logger(0);
        let state = log.describe_state(Description::new("work"));
        (0..states).for_each(|_| drop(log.open(state)));
        log.now().enter(state, &[]);
        let mut expected = vec!["0 work"; states];
        expected.push("0 work unfinished");
        assert_eq!(logs.items(), expected);
        assert!(!logs.trace().ranks()[0].is_complete());
    }
}

#[test]
fn a_log_that_cannot_grow_stops_and_says_so_once() {
    let logs = Logs::new(1);
    let (reporter, reports) = mpsc::channel();
    let mut options = Options::new();
    options.size_limit(150_000).on_failure(move |error| reporter.send(error.kind()).unwrap());
    let log = options.create(logs.path(0), logs.1, 0).unwrap();
    let instant = log.describe_instant(Description::new("tick"));
    for _ in 0..10_000 {
        log.now().instant(instant, &[]);
    }
    assert_eq!(log.finish().unwrap_err().kind(), ErrorKind::Limit);
    assert_eq!(reports.try_iter().collect::<Vec<_>>(), [ErrorKind::Limit]);
    assert!(fs::metadata(logs.path(0)).unwrap().len() <= 150_000);
    assert!(logs.items().len() > 4000);
}

#[test]
fn a_file_is_replaced_only_on_request() {
    let logs = Logs::new(1);
    fs::write(logs.path(0), "earlier").unwrap();
    let error = Logger::create(logs.path(0), logs.1, 0).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io(io::ErrorKind::AlreadyExists));
    let too_small = Options::new().overwrite(true).size_limit(9).create(logs.path(0), logs.1, 0);
    assert_eq!(too_small.unwrap_err().kind(), ErrorKind::Limit);
    assert_eq!(fs::read(logs.path(0)).unwrap(), b"earlier");
    Options::new().overwrite(true).create(logs.path(0), logs.1, 0).unwrap();
    assert!(logs.trace().ranks()[0].is_complete());
}

#[test]
fn impossible_ranks_and_mixed_runs_are_refused() {
    let logs = Logs::new(2);
    for (run, rank, kind) in [
        (logs.1, 2, ErrorKind::InvalidInput),
        (Run::start(u32::MAX), 0, ErrorKind::Limit),
        (Run::join(2, 1 << 63), 0, ErrorKind::InvalidInput),
    ] {
        assert_eq!(Logger::create(logs.path(0), run, rank).unwrap_err().kind(), kind);
    }
    logs.logger(0);
    Logger::create(logs.path(1), Run::join(2, logs.1.id() + 1), 1).unwrap();
    assert_eq!(Trace::open([logs.path(0), logs.path(1)]).unwrap_err().kind(), ErrorKind::Mismatch);
}
