//! What our logs add to CLOG2, judged by the events that are read from them.
#![cfg(feature = "mmap")]

use std::path::PathBuf;
use std::sync::{Arc, Barrier};
use std::{fs, thread};

use tempfile::TempDir;
use trace_format::log::{Description, Logger, Options, Poll, Run, Sample, Side, State, Subject};
use trace_format::{
    Direction, Ending, EventKind, Fact, Frame, Helper, Module, Process, Relation, Request, Sight,
    Site, ThreadState, Time, Trace, Usage,
};

struct Logs(TempDir, Run);

impl Logs {
    fn new(ranks: u32) -> Self {
        Self(TempDir::new().unwrap(), Run::start(ranks))
    }

    fn path(&self, rank: u32) -> PathBuf {
        self.0.path().join(format!("rank{rank}.clog2"))
    }

    fn create(&self, rank: u32, options: &Options) -> Logger {
        options.create(self.path(rank), self.1, rank).unwrap()
    }

    fn simulate(&self, rank: u32) -> Logger {
        self.create(rank, Options::new().simulated())
    }

    fn trace(&self) -> Trace {
        let trace = Trace::open([self.0.path()]).unwrap();
        for rank in trace.ranks() {
            assert_eq!(trace.rank_events(rank.number()).count() as u64, rank.event_count());
        }
        trace
    }

    /// A rank's events after time zero, in words.
    fn events(&self, rank: u32) -> Vec<String> {
        let trace = self.trace();
        let name = |category| trace.category(category).name();
        let words = |kind| match kind {
            EventKind::Enter(mark) => format!("enter {}", name(mark.category)),
            EventKind::Leave(mark) => format!("leave {}", name(mark.category)),
            EventKind::Message(it) => {
                format!("{:?} {:?} {:?} {}", it.direction, it.peer, it.size, it.pairing.overtakes())
            }
            EventKind::Request(Request::Collective(id, it)) => format!("{} {}", name(it), id.0),
            EventKind::Request(request) => format!("{request:?}").replace("RequestId", ""),
            EventKind::Expect(it) => format!("expect {:?} {}", it.peer, it.tag),
            EventKind::Found(it) => format!("found {:?} {} {:?}", it.peer, it.tag, it.size),
            EventKind::Collective(it) => {
                format!("collective {} {} {}", it.root, it.bytes, it.intercommunicator.is_some())
            }
            EventKind::Partner(it) => format!("{:?} {} {}", it.relation, it.rank, it.bytes),
            EventKind::Polling(it) => format!("{} calls, {:.3} elsewhere", it.calls, it.elsewhere),
            EventKind::Ping(it) => format!("ping {:?} {:?}", it.direction, it.peer),
            EventKind::Stack(it) => {
                let frames = it.stack.into_iter().flat_map(|stack| trace.stacks().frames(stack));
                let frames = Vec::from_iter(frames.map(ToString::to_string)).join(" ");
                format!(
                    "{:?} {:?} {} ago for {}: {frames}",
                    it.helper, it.state, it.age, it.seconds
                )
            }
            EventKind::Usage(it) => format!("{} without a core", it.no_core),
            EventKind::Alive | EventKind::Native(_) | EventKind::Communicator(_) => {
                "other".to_owned()
            }
            other => format!("{other:?}"),
        };
        let events = trace.rank_events(rank).filter(|event| event.time.seconds() > 0.0);
        events.map(|event| format!("{} {}", event.time.seconds(), words(event.kind))).collect()
    }
}

fn at(seconds: f64) -> Time {
    Time::from_seconds(seconds)
}

fn state(log: &Logger, name: &str) -> State {
    log.describe_state(Description::new(name))
}

#[test]
fn requests_are_followed_from_start_to_end() {
    let logs = Logs::new(2);
    let log = logs.create(0, Options::new().simulated().knows(Fact::Requests));
    let [wait, bcast] = ["MPI_Waitall", "MPI_Ibcast"].map(|name| state(&log, name));
    let send = log.at(at(1.0)).start_send(1, 7, 5 << 30);
    let receive = log.now().post_receive(None, Some(8));
    let collective = log.now().start_collective(bcast);
    log.now().collective(bcast, Some(1), 3 << 30);
    let mut now = log.at(at(2.0));
    let inside = now.open(wait);
    now.await_requests([send, receive, collective]);
    drop(now);
    let receipt = log.at(at(3.0)).complete_receive(receive, 1, 8, 16, 1).unwrap();
    log.now().close_completing(inside, &[collective, send]);
    log.overtook_another(receipt);
    let again = log.at(at(4.0)).post_receive(Some(1), None);
    log.now().drop_request(again);
    log.finish().unwrap();
    let expected = [
        "1 Send((0))",
        "1 Send Some(1) 5368709120 bytes 0",
        "1 Receive((1))",
        "1 expect None 8",
        "1 MPI_Ibcast 2",
        "1 collective 1 3221225472 false",
        "2 enter MPI_Waitall",
        "3 Complete((1))",
        "3 Receive Some(1) 16 bytes 2",
        "3 Complete((2))",
        "3 Complete((0))",
        "3 leave MPI_Waitall",
        "4 Receive((0))",
        "4 expect Some(1) -1",
        "4 Drop((0))",
    ];
    assert_eq!(logs.events(0), expected);
    let trace = logs.trace();
    assert!(trace.knows(Fact::Requests) && !trace.knows(Fact::EveryMessage));
}

#[test]
fn more_requests_than_padding_can_number_are_all_followed() {
    for mapped in [true, false] {
        let logs = Logs::new(1);
        let log = logs.create(0, Options::new().simulated().mapped(mapped));
        let wait = state(&log, "MPI_Waitall");
        let requests: Vec<_> = (0..70_000).map(|_| log.at(at(1.0)).start_send(0, 0, 0)).collect();
        let inside = log.open(wait);
        log.now().await_requests(requests.iter().copied());
        log.now().close_completing(inside, &requests);
        log.finish().unwrap();
        let events = logs.events(0);
        for step in ["Send", "Complete"] {
            let found = events.iter().filter(|event| event.starts_with(&format!("1 {step}((")));
            assert!(found.cloned().eq((0..70_000).map(|number| format!("1 {step}(({number}))"))));
        }
    }
}

#[test]
fn a_hung_call_says_what_it_waits_for_and_lasts_while_the_rank_lives() {
    for mapped in [true, false] {
        let logs = Logs::new(2);
        let log = logs.create(0, Options::new().simulated().mapped(mapped));
        let receive = state(&log, "MPI_Recv");
        log.at(at(1.0)).enter(receive, &[]).expect(Some(1), Some(7));
        log.at(at(2.0)).receive(1, 7, 4).leave(receive, &[]);
        log.at(at(3.0)).enter(receive, &[]).expect(Some(1), Some(8));
        log.set_time(at(9.0));
        log.still_alive();
        let expected = [
            "1 enter MPI_Recv",
            "2 Receive Some(1) 4 bytes 0",
            "2 leave MPI_Recv",
            "3 enter MPI_Recv",
            "3 expect Some(1) 8",
            "9 other",
        ];
        assert_eq!(logs.events(0), expected);
        assert_eq!(logs.trace().ranks()[0].ending(), Ending::Alive);
    }
}

#[test]
fn a_log_says_how_it_ends() {
    let logs = Logs::new(3);
    let loggers = [u64::MAX, 100_000, u64::MAX]
        .into_iter()
        .zip(0..)
        .map(|(limit, rank)| logs.create(rank, Options::new().size_limit(limit)));
    let loggers: Vec<_> = loggers.collect();
    for log in &loggers {
        let work = state(log, "work");
        (0..3000).for_each(|_| drop(log.open(work)));
    }
    loggers[0].finish().unwrap();
    let copy = fs::read(logs.path(2)).unwrap();
    fs::remove_file(logs.path(2)).unwrap();
    fs::write(logs.path(2), &copy[..50_000]).unwrap();
    let trace = logs.trace();
    let endings: Vec<_> = trace.ranks().iter().map(|rank| rank.ending()).collect();
    assert_eq!(endings, [Ending::Finished, Ending::SizeLimit, Ending::Cut]);
    assert!(trace.warnings().iter().any(|warning| warning.example().contains("size limit")));
}

#[test]
fn failed_polls_fold_into_one_state_that_an_open_log_has() {
    let logs = Logs::new(2);
    let log = logs.simulate(0);
    let [test, probe] = ["MPI_Test", "MPI_Iprobe"].map(|name| state(&log, name));
    let request = log.now().post_receive(Some(1), Some(7));
    let poll = |state, start: f64| {
        log.set_time(at(start));
        Poll { state, site: None, start: log.time() }
    };
    for step in 0..100_000 {
        log.failed_test(poll(test, 1.0 + f64::from(step) / 131_072.0), [request]);
    }
    log.failed_probe(poll(probe, 1.78125), log.world(), None, Some(9));
    log.failed_test(poll(test, 2.0), [request]);
    let expected = [
        "1 enter MPI_Test",
        "1 Await((0))",
        "1.78125 expect None 9",
        "1.78125 100001 calls, 0.018 elsewhere",
        "1.78125 leave MPI_Test",
        "2 enter MPI_Test",
        "2 Await((0))",
        "2 1 calls, 0.000 elsewhere",
        "2 leave MPI_Test",
    ];
    assert_eq!(logs.events(0), expected);
}

#[test]
fn threads_that_poll_at_once_fold_too() {
    let logs = Logs::new(1);
    let log = logs.create(0, &Options::new());
    let (probe, turn) = (state(&log, "MPI_Iprobe"), Barrier::new(3));
    thread::scope(|scope| {
        for tag in 0..3 {
            let (log, turn) = (&log, &turn);
            scope.spawn(move || {
                for _ in 0..1000 {
                    let poll = Poll { state: probe, site: None, start: log.time() };
                    turn.wait();
                    log.failed_probe(poll, log.world(), None, Some(tag));
                }
            });
        }
    });
    log.finish().unwrap();
    let trace = logs.trace();
    assert!(trace.rank_events(0).is_sorted_by_key(|event| event.time));
    let runs = trace.timeline().filter_map(|item| match item.unwrap() {
        trace_format::timeline::Item::State(state) if state.finished => state.polling,
        other => panic!("{other:?}"),
    });
    let calls: Vec<_> = runs.map(|polling| polling.calls).collect();
    assert_eq!(calls.iter().sum::<u64>(), 3000);
    assert!(calls.len() < 3000, "nothing was folded");
}

#[test]
fn pauses_pings_and_partners_are_events() {
    let logs = Logs::new(2);
    let log = logs.simulate(0);
    let before = log.at(at(1.0)).partner(1, Relation::Put, 8).found(1, 7, 4).start_send(1, 0, 1);
    log.pause();
    log.pause();
    let during = log.at(at(2.0)).start_send(1, 0, 1);
    log.now().ping(Direction::Send, 1).partner(1, Relation::Get, 8).complete(&[before]);
    log.resume();
    log.now().complete(&[during]);
    let expected = [
        "1 Put 1 8",
        "1 found Some(1) 7 4 bytes",
        "1 Send((0))",
        "1 Send Some(1) 1 bytes 0",
        "1 Pause",
        "2 ping Send Some(1)",
        "2 Drop((0))",
        "2 Resume",
    ];
    assert_eq!(logs.events(0), expected);
}

#[test]
fn calls_on_an_intercommunicator_name_the_other_side() {
    let logs = Logs::new(2);
    let loggers = [(0, Side::First), (1, Side::Second)].map(|(rank, side)| {
        let log = logs.simulate(rank);
        let barrier = state(&log, "MPI_Barrier");
        let inter = log.now().create_intercommunicator(5, side, 0);
        log.at(at(1.0)).on(inter).collective(barrier, None, 0).expect(Some(0), Some(3));
        log
    });
    assert_eq!(logs.events(0), ["1 collective -1 0 true", "1 expect Some(1) 3"]);
    assert_eq!(logs.events(1), ["1 collective -1 0 true", "1 expect Some(0) 3"]);
    drop(loggers);
}

#[test]
fn a_call_path_has_one_id_on_all_ranks() {
    let mut module = Module::default();
    (module.path, module.build_id) = ("/a/long/way/".repeat(9).into(), vec![0, 1, 2]);
    let (mut inner, mut outer) = (Frame::default(), Frame::default());
    inner.address = Some((Arc::new(module), 0x1234));
    (outer.function, outer.file, outer.line) = (Some("main".into()), Some("a.c".into()), Some(7));
    let mut sites = [Site::default(), Site::default()];
    (sites[0].frames, sites[1].frames) = (vec![inner, outer.clone()], vec![outer]);
    let logs = Logs::new(2);
    for (rank, order) in [(0, [0, 1]), (1, [1, 0])] {
        let log = logs.simulate(rank);
        let work = state(&log, "work");
        for index in order {
            let site = log.describe_site(&sites[index]);
            log.now().called_from(Some(site)).enter(work, &[]).enter(work, &[]);
        }
    }
    let trace = logs.trace();
    assert_eq!(trace.sites(), sites);
    let starts = trace.rank_events(1).filter_map(|event| match event.kind {
        EventKind::Enter(mark) => Some(mark.site.map(|site| site.index())),
        _ => None,
    });
    assert_eq!(starts.collect::<Vec<_>>(), [Some(1), None, Some(0), None]);
}

#[test]
fn ranks_say_which_of_them_share_a_clock() {
    let logs = Logs::new(3);
    for (rank, id) in [(0, 77), (1, 78), (2, 77)] {
        logs.create(rank, Options::new().clock_id(id));
    }
    let ids: Vec<_> = logs.trace().ranks().iter().map(|rank| rank.clock_id()).collect();
    assert_eq!(ids, [Some(0), Some(1), Some(0)]);
}

/// A sample in a function that the program `app` has called.
fn sample(log: &Logger, function: &str, time: f64) -> Sample {
    let (mut module, [mut caller, mut frame]) = (Module::default(), <[Frame; 2]>::default());
    module.path = "/bin/app".into();
    (caller.address, frame.function) = (Some((Arc::new(module), 0x40)), Some(function.to_owned()));
    let stack = Some(log.describe_stack(Some(log.describe_stack(None, &caller)), &frame));
    Sample { time: at(time), stack, state: ThreadState::Running, seconds: 0.01 }
}

#[test]
fn samples_leave_a_run_of_polls_whole_and_a_wait_to_be_taken_back() {
    let (logs, helper) = (Logs::new(1), Subject::Helper(Helper::MIN));
    let log = logs.simulate(0);
    let ([receive, probe], thread) =
        (["MPI_Recv", "MPI_Iprobe"].map(|it| state(&log, it)), log.now().thread());
    log.at(at(1.0)).enter(receive, &[]).expect(Some(0), Some(7));
    log.samples(Subject::Thread(thread), &[sample(&log, "solve", 0.75)]);
    log.samples(helper, &[sample(&log, "work", 1.5)]);
    assert_eq!(logs.events(0).last().unwrap(), "1.5 expect Some(0) 7");
    log.at(at(2.0)).leave(receive, &[]);
    for time in [3.0, 3.03125, 3.0625] {
        log.set_time(at(time));
        log.failed_probe(
            Poll { state: probe, site: None, start: at(time) },
            log.world(),
            None,
            None,
        );
        let mut usage = Usage::default();
        usage.no_core = 0.5;
        (time == 3.03125).then(|| log.usage(helper, at(3.015625), usage));
    }
    log.finish().unwrap();
    let expected = [
        "1 enter MPI_Recv",
        "1 None Running 0.25 ago for 0.01: solve app+0x40",
        "1.5 Some(1) Running 0 ago for 0.01: work app+0x40",
        "2 leave MPI_Recv",
        "3 enter MPI_Iprobe",
        "3 expect None -1",
        "3.015625 0.5 without a core",
        "3.0625 3 calls, 0.062 elsewhere",
        "3.0625 leave MPI_Iprobe",
    ];
    assert_eq!(logs.events(0), expected);
    assert_eq!(logs.trace().ranks()[0].thread_count(), 1);
}

#[test]
fn a_log_that_drops_its_middle_keeps_the_stacks_and_the_process_defined_there() {
    let (logs, mut process) = (Logs::new(1), Process::default());
    (process.id, process.cores, process.sight) = (77, vec![0, 1, 2, 300], Sight::Running);
    let log = logs.create(0, Options::new().simulated().packed(|| {}).size_limit(1_000_000));
    let (step, mut taken) = (state(&log, "step"), sample(&log, "early", 0.0));
    for number in 1..200_000 {
        let time = f64::from(number) / 128.0;
        log.at(at(time)).enter(step, &[]).leave(step, &[]);
        if number == 100_000 {
            taken = sample(&log, "late", time);
            log.describe_process(&process);
        }
        log.samples(Subject::Helper(Helper::MIN), &[Sample { time: at(time), ..taken }]);
    }
    log.finish().unwrap();
    let events = logs.events(0);
    let middle = events.iter().position(|event| event.contains("Dropped")).unwrap();
    let (start, end) = events.split_at(middle);
    assert!(start.iter().rfind(|it| it.contains("Running")).unwrap().ends_with("early app+0x40"));
    assert!(end.iter().find(|it| it.contains("Running")).unwrap().ends_with("late app+0x40"));
    assert_eq!(logs.trace().ranks()[0].process(), Some(&process));
}
