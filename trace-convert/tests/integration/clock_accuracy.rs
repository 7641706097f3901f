//! Clock repair against runs whose true times are known.
//!
//! With `--nocapture` these print the figures that `docs/reference/clocks.md` gives.

use std::path::Path;

use crate::common::{Sandbox, fixture};
use serde_json::Value;
use trace_bench::{Pattern, Skew, Workload};
use trace_format::timeline::Item;
use trace_format::{Event, EventKind, Trace, clog2};

/// About 4 s of run.
const STEPS: u32 = 1700;

/// A generated run after repair, beside the same run on perfect clocks.
struct Repaired {
    truth: Trace,
    result: Trace,
    clock: Value,
}

impl Repaired {
    fn of(workload: Workload) -> Self {
        Self::after(workload, |_| {})
    }

    /// `damage` is given the folder of the skewed run.
    fn after(workload: Workload, damage: impl FnOnce(&Path)) -> Self {
        let sandbox = Sandbox::new();
        workload.write(&sandbox.path("skewed")).unwrap();
        damage(&sandbox.path("skewed"));
        Workload { skew: Skew::default(), ..workload }.write(&sandbox.path("true")).unwrap();
        sandbox.ok("merge", &["skewed"]);
        let clock = sandbox.json("info", &["skewed"])["clock"].take();
        assert_eq!(clock["backward_after"], 0);

        sandbox.ok("merge -o twice.clog2", &["merged.clog2"]);
        assert!(
            sandbox.read("merged.clog2") == sandbox.read("twice.clog2"),
            "a second repair changed something"
        );
        let [truth, result] =
            ["true", "merged.clog2"].map(|name| Trace::open([sandbox.path(name)]).unwrap());
        assert!(
            !result.timeline().any(
                |item| matches!(item.unwrap(), Item::Message(message) if message.is_backward())
            )
        );
        Self { truth, result, clock }
    }

    /// The error of each of a rank's events.
    fn errors(&self, rank: u32) -> Vec<f64> {
        times(&self.result, rank)
            .zip(times(&self.truth, rank))
            .map(|(repaired, truth)| repaired - truth)
            .collect()
    }

    fn error(&self, name: &str) -> f64 {
        let error =
            spread((0..self.truth.world_size()).flat_map(|rank| self.errors(rank)).collect());
        println!(
            "{name}: error {:.3} µs, uncertainty {:.2} µs",
            error * 1e6,
            self.largest_uncertainty() * 1e6
        );
        error
    }

    fn uncertainty(&self, rank: u32) -> f64 {
        self.clock["ranks"][rank as usize]["uncertainty_s"].as_f64().unwrap_or(f64::INFINITY)
    }

    fn largest_uncertainty(&self) -> f64 {
        (0..self.truth.world_size()).map(|rank| self.uncertainty(rank)).fold(0.0, f64::max)
    }

    fn assert_within_uncertainty(&self) {
        for rank in 0..self.truth.world_size() {
            assert!(self.uncertainty(rank).is_finite(), "rank {rank}");
            let worst = self.errors(rank).into_iter().map(f64::abs).fold(0.0, f64::max);
            assert!(
                worst <= self.uncertainty(rank),
                "rank {rank}: {worst} against {}",
                self.uncertainty(rank)
            );
        }
    }

    /// The share of states whose length is true within 1 µs.
    fn share_of_true_lengths(&self) -> f64 {
        let (mut good, mut all) = (0.0, 0.0);
        for rank in 0..self.truth.world_size() {
            let mut starts = Vec::new();
            for (event, error) in
                self.truth.rank_events(rank).filter(is_drawn).zip(self.errors(rank))
            {
                match event.kind {
                    EventKind::Enter(_) => starts.push(error),
                    EventKind::Leave(_) => {
                        (good, all) = (
                            good + f64::from((error - starts.pop().unwrap()).abs() < 1e-6),
                            all + 1.0,
                        )
                    }
                    _ => {}
                }
            }
        }
        println!("true lengths: {:.2}%", 100.0 * good / all);
        good / all
    }
}

fn is_drawn(event: &Event<'_>) -> bool {
    !matches!(event.kind, EventKind::Alive | EventKind::Native(_) | EventKind::Communicator(_))
}

fn times(trace: &Trace, rank: u32) -> impl Iterator<Item = f64> {
    trace.rank_events(rank).filter(is_drawn).map(|event| event.time.seconds())
}

/// The 99th percentile of the errors' distance from their median.
fn spread(mut errors: Vec<f64>) -> f64 {
    let (half, most) = (errors.len() / 2, errors.len() * 99 / 100);
    let median = *errors.select_nth_unstable_by(half, f64::total_cmp).1;
    errors.iter_mut().for_each(|error| *error = (*error - median).abs());
    *errors.select_nth_unstable_by(most, f64::total_cmp).1
}

#[test]
fn halo() {
    let run = Repaired::of(Workload::new(Pattern::Halo, 16, STEPS));
    assert!(run.error("halo") < 2e-6);
    assert!(run.largest_uncertainty() < 20e-6);
    assert!(run.share_of_true_lengths() >= 0.99);
    run.assert_within_uncertainty();
    let (found, truth) = (&run.clock["ranks"][5], Skew::USUAL.clock(5, 1));
    assert!((found["offset_s"].as_f64().unwrap() - truth.offset).abs() < 2e-6);
    assert!((found["drift_ppm"].as_f64().unwrap() - truth.drift * 1e6).abs() < 0.5);
}

#[test]
fn barriers_only() {
    let run = Repaired::of(Workload::new(Pattern::Barriers, 16, STEPS));
    assert!(run.error("barriers") < 2e-6);
    run.assert_within_uncertainty();
}

#[test]
fn pipeline() {
    let run = Repaired::of(Workload::new(Pattern::Pipeline, 16, STEPS));
    assert!(run.error("pipeline") < 15e-6);
    run.assert_within_uncertainty();
}

#[test]
fn wandering_clocks() {
    let run = Repaired::of(Workload {
        skew: Skew { wander: 40e-6, ..Skew::USUAL },
        ..Workload::new(Pattern::Halo, 16, STEPS)
    });
    assert!(run.error("wander") < 8e-6);
    assert!(run.share_of_true_lengths() >= 0.99);
}

#[test]
fn offsets_of_hours() {
    let run = Repaired::of(Workload {
        skew: Skew { offset: 36_000.0, ..Skew::USUAL },
        ..Workload::new(Pattern::Halo, 8, 300)
    });
    assert!(run.error("hours") < 2e-6);
    run.assert_within_uncertainty();
}

/// A run in which one rank's clock jumps after 0.4 s.
fn jump(pattern: Pattern, rank: u32, seconds: f64, wander: f64) -> Repaired {
    let skew = Skew { jump: Some((rank, 0.4, seconds)), wander, ..Skew::USUAL };
    Repaired::of(Workload { skew, ..Workload::new(pattern, 6, 300) })
}

#[test]
fn a_clock_that_jumps_by_more_than_its_pauses() {
    for pattern in [Pattern::Halo, Pattern::Barriers] {
        for (rank, seconds) in [(3, -1.0), (3, 1.0), (0, -0.01), (0, 0.01), (5, 3600.0)] {
            let run = jump(pattern, rank, seconds, 0.0);
            assert!(run.error(&format!("{pattern:?}, rank {rank} jumps {seconds} s")) < 2e-6);
            assert!(run.share_of_true_lengths() >= 0.99);
        }
    }
}

#[test]
fn a_jump_among_wandering_clocks() {
    assert!(jump(Pattern::Halo, 3, 1.0, 40e-6).error("jump and wander") < 8e-6);
}

#[test]
fn a_jump_that_hides_in_a_pause() {
    for seconds in [-1e-3, 0.5e-3] {
        let run = jump(Pattern::Halo, 3, seconds, 0.0);
        assert!(run.error(&format!("jump of {seconds} s")) < 2e-6);
    }
}

#[test]
fn a_clock_that_jumps_again_and_again() {
    for seconds in [-0.02, 1e-3, 0.02] {
        let skew = Skew { jump: Some((3, 0.05, seconds)), jump_period: 0.09, ..Skew::USUAL };
        let run = Repaired::of(Workload { skew, ..Workload::new(Pattern::Halo, 6, 300) });
        assert!(run.error(&format!("eight jumps of {seconds} s")) < 5e-6);
    }
}

#[test]
fn one_damaged_time_moves_no_other() {
    // The start of the computation, a send and a receive, in the hundredth step.
    for (record, seconds) in [(0, 1e6), (0, -1e3), (3, 1e6), (3, -1e3), (9, 1e6), (9, -1e3)] {
        let workload = Workload::new(Pattern::Halo, 6, 300);
        let run = Repaired::after(workload, |folder| {
            let path = folder.join("rank2.clog2");
            let bytes = std::fs::read(&path).unwrap();
            let reader = clog2::Reader::new(&bytes).unwrap();
            let file = std::fs::File::create(&path).unwrap();
            let mut writer = clog2::Writer::new(file, reader.preamble().clone()).unwrap();
            for (number, mut one) in reader.records().flatten().enumerate() {
                if number == 4 + 99 * 12 + 4 * 2 + record {
                    one.time = one.time + seconds;
                }
                writer.write(&one).unwrap();
            }
            writer.finish(&reader.table().collect::<Vec<_>>()).unwrap();
        });
        assert!(run.error(&format!("record {record} off by {seconds} s")) < 2e-6);
    }
}

#[test]
fn a_thousand_ranks() {
    let run = Repaired::of(Workload::new(Pattern::Halo, 1024, 20));
    assert!(run.clock["backward_before"].as_u64().unwrap() > 10_000);
}

#[test]
fn seconds_of_skew_in_a_merged_file() {
    let sandbox = Sandbox::new();
    Workload { skew: Skew { offset: 5.0, ..Skew::USUAL }, ..Workload::new(Pattern::Halo, 8, 200) }
        .write(&sandbox.path("run"))
        .unwrap();
    sandbox.ok("merge --clock recorded -o skewed.clog2", &["run"]);
    sandbox.ok("merge -o from-merged.clog2", &["skewed.clog2"]);
    sandbox.ok("merge -o from-ranks.clog2", &["run"]);
    let [first, second] = ["from-merged.clog2", "from-ranks.clog2"]
        .map(|name| Trace::open([sandbox.path(name)]).unwrap());
    assert!((0..8).all(|rank| times(&first, rank).eq(times(&second, rank))));
    assert_eq!(sandbox.json("info", &["from-merged.clog2"])["clock"]["backward_before"], 0);
}

/// The error on real files, whose ranks had these offsets and drifts.
fn error_on_fixture(case: &str, clocks: [(f64, f64); 4]) -> f64 {
    let (sandbox, folder) = (Sandbox::new(), fixture(&format!("mpe/{case}")));
    sandbox.ok("merge", &[&folder]);
    let [recorded, result] =
        [folder, sandbox.path("merged.clog2")].map(|path| Trace::open([path]).unwrap());
    let mut errors = Vec::new();
    for (rank, (offset, drift)) in (0..).zip(clocks) {
        let mut shift = 0.0;
        for (event, repaired) in
            recorded.rank_events(rank).filter(is_drawn).zip(times(&result, rank))
        {
            if let EventKind::Shift(seconds) = event.kind {
                shift = seconds;
            }
            errors.push(repaired - (event.time.seconds() - shift - offset) / (1.0 + drift));
        }
    }
    let error = spread(errors);
    println!("{case}: error {:.3} µs", error * 1e6);
    error
}

#[test]
fn real_files() {
    assert!(
        error_on_fixture("skew", [(0.0, 0.0), (0.25, 0.002), (-0.1, -0.0015), (0.003, 0.0005)])
            < 10e-6
    );
    assert!(
        error_on_fixture("resync", [(0.0, 0.0), (0.25, 0.0004), (-0.1, -0.0003), (1.5, 0.0001)])
            < 15e-6
    );
    assert!(
        error_on_fixture("crash", [(0.0, 0.0), (0.004, 0.0), (-0.002, 0.0), (0.0007, 0.0)]) < 5e-6
    );
}
