//! Waits in runs whose true waiting is known.

use crate::common::Sandbox;
use serde_json::Value;
use trace_bench::{Clock, Log, Pattern, Skew, Workload, state};
use trace_format::clog2::{Body, Collective};

const RANKS: u32 = 16;
const STEPS: u32 = 200;
const SLOW_RANK: u32 = 5;
const DELAY: f64 = 3e-3;

fn column(report: &Value, key: &str) -> Vec<f64> {
    report["ranks"].as_array().unwrap().iter().map(|rank| rank[key].as_f64().unwrap()).collect()
}

fn report_on(workload: Workload, words: &str) -> Value {
    let sandbox = Sandbox::new();
    workload.write(&sandbox.path("run")).unwrap();
    sandbox.json(words, &["run"])
}

/// Each other rank must lose the delay in every step, whether or not it talks to the slow one.
/// A little of the blame goes to the noise of the ranks that pass the delay on.
fn check_slow_rank(skew: Skew) {
    for pattern in [Pattern::Halo, Pattern::Pipeline, Pattern::Barriers] {
        let slow_rank = Some((SLOW_RANK, DELAY));
        let report = report_on(
            Workload { skew, slow_rank, ..Workload::new(pattern, RANKS, STEPS) },
            "report",
        );
        let expected = f64::from((RANKS - 1) * STEPS) * DELAY;
        let waits = ["late_sender_s", "collective_wait_s"].map(|key| column(&report, key));
        let found = waits.iter().flatten().sum::<f64>() / expected;
        let blamed = column(&report, "caused_wait_s")[SLOW_RANK as usize] / expected;
        println!("{pattern:?}: found {found:.4} of the waiting, and blamed {blamed:.4}");
        assert!((found - 1.0).abs() < 0.02 && (0.9..1.02).contains(&blamed));
        let finding = report["findings"][0].as_str().unwrap();
        assert!(finding.starts_with("Rank 5 "), "{finding}");
    }
}

#[test]
fn a_slow_rank_is_named_and_its_cost_is_found() {
    check_slow_rank(Skew::default());
}

#[test]
fn a_slow_rank_is_found_behind_skewed_clocks() {
    check_slow_rank(Skew::USUAL);
}

#[test]
fn nobody_is_blamed_for_noise() {
    let workload = Workload { skew: Skew::default(), ..Workload::new(Pattern::Halo, RANKS, STEPS) };
    let diagnoses = &report_on(workload, "report")["diagnoses"];
    let is_anonymous = |diagnosis: &Value| diagnosis["ranks"] == serde_json::json!([]);
    assert!(diagnoses.as_array().unwrap().iter().all(is_anonymous), "{diagnoses}");
}

#[test]
fn wrong_clocks_never_give_more_waiting_than_time_in_mpi() {
    let report = report_on(Workload::new(Pattern::Halo, RANKS, 60), "report --clock recorded");
    let [mpi, senders, collectives] =
        ["mpi_time_s", "late_sender_s", "collective_wait_s"].map(|key| column(&report, key));
    assert!((0..mpi.len()).all(|rank| senders[rank] + collectives[rank] <= mpi[rank]));
    assert!(report["findings"].to_string().contains("the waits are unreliable"));
}

/// Three ranks on true clocks, whose calls a test spells out.
struct Script(Sandbox, Vec<Log>);

impl Script {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        let clock = |rank| Clock::default().on_host(rank);
        let create = |rank| Log::create(&sandbox.path(""), rank, 3, clock(rank)).unwrap();
        let logs = (0..3).map(create).collect();
        Self(sandbox, logs)
    }

    fn call(
        &mut self,
        rank: usize,
        state: i32,
        [start, end]: [f64; 2],
        inside: impl FnOnce(&mut Log),
    ) {
        let log = &mut self.1[rank];
        log.now = start;
        log.enter(state).unwrap();
        inside(log);
        log.now = log.now.max(end);
        log.leave(state).unwrap();
    }

    fn send(&mut self, from: usize, to: usize, time: f64) {
        self.call(from, state::ISEND, [time; 2], |log| _ = log.send(to, 0).unwrap());
    }

    fn receive(&mut self, rank: usize, senders: &[usize], span: [f64; 2]) {
        self.call(rank, state::WAITALL, span, |log| {
            senders.iter().for_each(|&from| _ = log.receive(from, 0, span[1]).unwrap());
        });
    }

    /// One call on each rank, with a root and 100 bytes if `root` is given.
    fn collective(&mut self, state: i32, root: Option<i32>, spans: [[f64; 2]; 3]) {
        let details = root.map(|root| Collective { event: 2 * state, root, bytes: 100 });
        for (rank, span) in spans.into_iter().enumerate() {
            self.call(rank, state, span, |log| {
                details.map(|details| log.record(Body::Collective(details)).unwrap());
            });
        }
    }

    /// All ranks finalize together, so that none waits there.
    fn report(mut self, options: &str) -> Value {
        let end = self.1.iter().map(|log| log.now).fold(0.0, f64::max);
        self.1.iter_mut().for_each(|log| log.now = end);
        self.1.into_iter().for_each(|log| log.finish().unwrap());
        self.0.json(&format!("report {options}"), &["."])
    }
}

#[track_caller]
fn assert_seconds(report: &Value, key: &str, expected: [f64; 3]) {
    let found = column(report, key);
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5), "{key}: {found:?}");
}

#[test]
fn a_wait_for_several_messages_counts_once_for_the_latest_sender() {
    let mut script = Script::new();
    script.send(1, 0, 4.0);
    script.send(2, 0, 2.0);
    script.receive(0, &[2, 1], [1.0, 5.0]);
    let report = script.report("--clock recorded");
    assert_seconds(&report, "late_sender_s", [3.0, 0.0, 0.0]);
    assert_seconds(&report, "waited_for_s", [0.0, 3.0, 0.0]);
}

#[test]
fn blame_passes_through_a_rank_that_was_held_up_but_only_once() {
    let mut script = Script::new();
    script.send(0, 1, 5.0);
    script.receive(1, &[0], [1.0, 5.1]);
    script.send(1, 2, 5.2);
    script.receive(2, &[1], [1.0, 5.3]);
    script.send(1, 2, 8.0);
    script.receive(2, &[1], [6.0, 8.1]);
    let report = script.report("--clock recorded");
    assert_seconds(&report, "waited_for_s", [4.0, 6.2, 0.0]);
    assert_seconds(&report, "caused_wait_s", [8.0, 2.2, 0.0]);
}

#[test]
fn a_known_root_gives_late_broadcast_early_reduce_and_bytes() {
    let mut script = Script::new();
    script.collective(state::BCAST, Some(1), [[1.0, 3.5], [3.0, 3.1], [4.0, 4.1]]);
    script.collective(state::REDUCE, Some(2), [[6.5, 6.6], [8.0, 8.1], [5.0, 9.0]]);
    let report = script.report("--clock recorded");
    assert_seconds(&report, "late_broadcast_s", [2.0, 0.0, 0.0]);
    assert_seconds(&report, "early_reduce_s", [0.0, 0.0, 3.0]);
    assert_seconds(&report, "waited_for_s", [0.0, 5.0, 0.0]);
    assert_eq!(report["sent"][0]["bytes"], 300);
    assert_eq!(report["collectives"][0]["data_size"], serde_json::json!([64, 127]));
}

#[test]
fn a_cut_through_a_barrier_keeps_later_ones_together() {
    let mut script = Script::new();
    script.collective(state::BARRIER, None, [[1.0, 2.1], [1.5, 2.5], [2.0, 2.5]]);
    script.collective(state::BARRIER, None, [[3.0, 5.1], [5.0, 5.1], [4.0, 5.1]]);
    script.collective(state::BARRIER, None, [[6.5, 7.1], [6.0, 7.1], [7.0, 7.1]]);
    let report = script.report("--clock recorded --from 2.3");
    assert_seconds(&report, "collective_wait_s", [2.5, 1.0, 1.0]);
}

#[test]
fn a_wait_that_crosses_an_edge_of_the_window_counts_up_to_there() {
    for (window, seconds) in [("--until 8", 7.0), ("--from 3", 6.0), ("--from 3 --until 8", 5.0)] {
        let options = format!("--clock recorded {window}");
        let mut script = Script::new();
        script.send(1, 0, 9.0);
        script.receive(0, &[1], [1.0, 9.1]);
        let report = script.report(&options);
        assert_seconds(&report, "late_sender_s", [seconds, 0.0, 0.0]);
        assert_seconds(&report, "caused_wait_s", [0.0, seconds, 0.0]);

        for (call, key) in
            [(state::BARRIER, "collective_wait_s"), (state::BCAST, "late_broadcast_s")]
        {
            let mut script = Script::new();
            script.collective(call, Some(1), [[1.0, 9.1], [9.0, 9.1], [9.0, 9.1]]);
            let report = script.report(&options);
            assert_seconds(&report, key, [seconds, 0.0, 0.0]);
            assert_eq!(report["warnings"], serde_json::json!([]));
        }
    }
}

#[test]
fn the_waits_of_adjoining_windows_add_up_to_the_whole() {
    let sandbox = Sandbox::new();
    let slow_rank = Some((SLOW_RANK, DELAY));
    Workload { slow_rank, ..Workload::new(Pattern::Halo, 8, 60) }
        .write(&sandbox.path("run"))
        .unwrap();
    let [whole, windows @ ..] = ["", "--until 0.1", "--from 0.1 --until 0.2", "--from 0.2"]
        .map(|window| sandbox.json(&format!("report {window}"), &["run"]));
    for key in ["app_time_s", "mpi_time_s", "late_sender_s", "collective_wait_s", "caused_wait_s"] {
        for (rank, expected) in column(&whole, key).into_iter().enumerate() {
            let sum: f64 = windows.iter().map(|window| column(window, key)[rank]).sum();
            assert!((sum - expected).abs() < 1e-9, "{key} of rank {rank}: {sum}, not {expected}");
        }
    }
}

#[test]
fn ranks_that_finish_early_wait_for_the_last_at_finalize() {
    let mut script = Script::new();
    script.collective(state::BARRIER, None, [[0.0, 0.0]; 3]);
    for (rank, end) in [10.0, 1.0, 1.0].into_iter().enumerate() {
        script.call(rank, state::COMPUTE, [0.001, end], |_| ());
    }
    script.1.drain(..).for_each(|log| log.finish().unwrap());
    let report = script.report("--clock recorded");
    assert_seconds(&report, "finalize_wait_s", [0.0, 9.0, 9.0]);
    assert_seconds(&report, "caused_wait_s", [18.0, 0.0, 0.0]);
    assert!(
        report["findings"][0].to_string().contains("costs 60% of the run"),
        "{}",
        report["findings"]
    );
}

#[test]
fn a_barrier_that_one_log_lacks_still_counts_for_the_others() {
    let mut script = Script::new();
    script.call(0, state::BARRIER, [1.0, 4.0], |_| ());
    script.call(1, state::BARRIER, [3.0, 4.0], |_| ());
    let report = script.report("--clock recorded");
    assert_seconds(&report, "collective_wait_s", [2.0, 0.0, 0.0]);
    assert!(report["warnings"].to_string().contains("collectives that lack members"));
}

/// Barriers that last 0.2 s bound the clocks to about that, which a wait of 3 s outweighs.
#[test]
fn a_wait_within_the_clocks_uncertainty_is_marked() {
    let mut script = Script::new();
    script.collective(state::BARRIER, None, [[1.0, 1.2]; 3]);
    script.collective(state::BARRIER, None, [[2.0, 5.2], [4.99, 5.2], [5.0, 5.2]]);
    script.collective(state::BARRIER, None, [[6.0, 6.2]; 3]);
    let report = script.report("");
    assert_seconds(&report, "collective_wait_s", [3.0, 0.01, 0.0]);
    assert_seconds(&report, "uncertain_wait_s", [0.0, 0.01, 0.0]);
}

/// The run is long enough for several rounds of the sweep and several batches of waits.
#[test]
fn a_report_has_the_same_bits_for_any_number_of_threads() -> Result<(), trace_convert::Error> {
    let sandbox = Sandbox::new();
    Workload::new(Pattern::Gossip, 12, 900).write(&sandbox.path("run"))?;
    let on = |threads| -> Result<_, trace_convert::Error> {
        let run = trace_convert::Options::new().threads(threads).open([sandbox.path("run")])?;
        let report = run.whole().report()?;
        let waits = report.waits().collect::<Result<Vec<_>, _>>()?;
        Ok((serde_json::to_string(&report).unwrap(), waits))
    };
    let alone = on(1)?;
    assert!(alone.1.len() > 5000, "{} waits", alone.1.len());
    assert!(on(2)? == alone && on(7)? == alone);
    Ok(())
}
