//! The slices of both Perfetto formats, read without Perfetto.

use crate::common::pftrace::{Pftrace, Slice};
use crate::common::{MPE_CASES, Sandbox, fixture, mpe_ranks};
use serde_json::{Value, json};
use trace_format::log::{Description, Logger, Options, Poll, Run};
use trace_format::{Frame, Relation, Site, Time};

/// Logs on simulated clocks, in the folder `logs`.
fn logs<const RANKS: usize>(sandbox: &Sandbox) -> [Logger; RANKS] {
    std::fs::create_dir(sandbox.path("logs")).unwrap();
    let run = Run::start(RANKS as u32);
    std::array::from_fn(|rank| {
        let path = sandbox.path(&format!("logs/rank{rank}.clog2"));
        Options::new().simulated().create(path, run, rank as u32).unwrap()
    })
}

fn at(seconds: f64) -> Time {
    Time::from_seconds(seconds)
}

fn arguments(trace: &Pftrace, name: &str) -> Vec<Value> {
    trace.named(name).map(|slice| slice.arguments.clone().into()).collect()
}

#[test]
fn both_formats_have_the_same_slices_flows_and_arguments() {
    for case in MPE_CASES {
        let [pftrace, json] = Sandbox::new().perfetto("", &mpe_ranks(case)).map(|trace| {
            let line = |slice: &Slice| {
                let track = &trace.tracks[&slice.track];
                format!("{:?} {:?}", (track.pid, track.tid), Slice { track: 0, ..slice.clone() })
            };
            let mut lines: Vec<_> = trace.slices.iter().map(line).collect();
            lines.sort();
            lines
        });
        pftrace.iter().zip(&json).for_each(|(pftrace, json)| assert_eq!(pftrace, json, "{case}"));
        assert!(pftrace.len() == json.len() && json.len() > 20, "{case}");
    }
}

/// Each rank has calls of no length, and calls whose message has the time of their start or end.
#[test]
fn the_ends_of_messages_lie_inside_their_calls_on_a_coarse_clock() {
    for (sender, receiver) in [(0, 1), (1, 0)] {
        let sandbox = Sandbox::new();
        let logs = logs::<2>(&sandbox);
        let (from, to) = (&logs[sender], &logs[receiver]);
        let send = from.describe_state(Description::new("MPI_Send"));
        let receive = to.describe_state(Description::new("MPI_Recv"));
        let mut random = fastrand::Rng::with_seed(7);
        let (mut sent, mut received) = (0.0, 0.0);
        let mut later = |time: &mut f64| {
            *time += f64::from(random.choice([0, 0, 1, 2]).unwrap());
            at(*time)
        };
        for _ in 0..200 {
            from.at(later(&mut sent)).enter(send, &[]);
            from.at(later(&mut sent)).send(receiver as u32, 0, 8);
            to.at(later(&mut received)).enter(receive, &[]);
            received = f64::max(received, sent);
            to.at(later(&mut received)).receive(sender as u32, 0, 8);
            from.at(later(&mut sent)).leave(send, &[]);
            to.at(later(&mut received)).leave(receive, &[]);
        }
        drop(logs);
        for trace in sandbox.perfetto("--clock recorded", &["logs"]) {
            for (name, call) in [("send", "MPI_Send"), ("receive", "MPI_Recv")] {
                let parents = trace.named(name).map(|end| end.parent.as_deref());
                assert_eq!(parents.filter(|&parent| parent == Some(call)).count(), 200, "{name}");
            }
            let position = |wanted: &dyn Fn(&Slice) -> bool| trace.slices.iter().position(wanted);
            for flow in (1..=200).map(Some) {
                let send = position(&|slice| slice.flow_out == flow).unwrap();
                assert!(send < position(&|slice| slice.flow_in == flow).unwrap());
            }
        }
    }
}

#[test]
fn sites_polling_targets_and_pauses_are_shown() {
    let sandbox = Sandbox::new();
    let [log, other] = logs(&sandbox);
    other.at(at(20.0)).ping(trace_format::Direction::Send, 0);
    let (mut frame, mut site) = (Frame::default(), Site::default());
    (frame.function, frame.file) = (Some("=solve".into()), Some("src/solver.c".into()));
    frame.line = Some(40);
    site.frames.push(frame);
    let site = Some(log.describe_site(&site));
    let [put, post, probe] = ["MPI_Put", "MPI_Win_post", "MPI_Iprobe"]
        .map(|name| log.describe_state(Description::new(name)));
    log.at(at(1.0)).called_from(site).enter(put, &[]).partner(1, Relation::Put, 64);
    log.at(at(2.0)).leave(put, &[]).enter(post, &[]).partner(0, Relation::Epoch, 0);
    log.at(at(3.0)).partner(1, Relation::Epoch, 0).leave(post, &[]);
    for call in 0..5 {
        let start = at(4.0 + 2e-6 * f64::from(call));
        log.set_time(start + 1e-6);
        log.failed_probe(Poll { state: probe, site, start }, log.world(), None, None);
    }
    for (start, end) in [(5.0, Some(7.0)), (8.0, None)] {
        log.set_time(at(start));
        log.pause();
        if let Some(end) = end {
            log.set_time(at(end));
            log.resume();
        }
    }
    drop([log, other]);

    for trace in sandbox.perfetto("--clock recorded", &["logs"]) {
        let put = json!({"site": "solver.c:40", "function": "=solve", "target": 1, "bytes": 64});
        assert_eq!(arguments(&trace, "MPI_Put"), [put]);
        assert_eq!(arguments(&trace, "MPI_Win_post"), [json!({"targets": "0-1"})]);
        let probes = json!({"site": "solver.c:40", "function": "=solve", "calls": 5});
        assert_eq!(arguments(&trace, "MPI_Iprobe"), [probes]);
        let seconds = |slice: &Slice| [slice.start, slice.end].map(|time| time / 1_000_000_000);
        assert_eq!(trace.of_category("pause").map(seconds).collect::<Vec<_>>(), [[5, 7], [8, 20]]);
    }
    let table = sandbox.ok("convert --clock recorded --to csv -o -", &["logs"]);
    let lines: Vec<_> = table.text().lines().collect();
    assert!(lines[0].contains(",cargo,value,function,file,line,"));
    assert!(
        lines[1].starts_with("state,MPI_Put,") && lines[1].contains(",'=solve,src/solver.c,40,")
    );
}

#[test]
fn every_value_of_a_counter_is_on_a_track_and_in_the_table() {
    let (sandbox, archive) = (Sandbox::new(), [fixture("otf2/python-devices")]);
    let table = sandbox.ok("convert --to csv -o -", &archive).stdout;
    let rows = csv::Reader::from_reader(&table[..]).into_records().map(Result::unwrap);
    let values = rows.filter(|row| &row[0] == "counter").map(|row| row[16].parse().unwrap());
    let mut expected: Vec<f64> = values.filter(|value: &f64| value.is_finite()).collect();
    expected.sort_by(f64::total_cmp);
    assert!(!expected.is_empty());
    for trace in sandbox.perfetto("", &archive) {
        let samples = trace.tracks.values().flat_map(|track| &track.samples);
        let mut found: Vec<_> = samples.map(|sample| sample.1).collect();
        found.sort_by(f64::total_cmp);
        assert_eq!(found, expected);
    }
}
