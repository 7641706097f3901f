//! The steps of the main loop, in simulated runs.

use serde_json::{Value, json};

use crate::common::reports::{rows, simulate, verdicts};
use crate::common::simulation::{Exchange, Job};

/// The count, the start and the end in milliseconds, and the slow steps.
fn outline(report: &Value) -> Value {
    let steps = &report["steps"];
    let [start, end] = ["start_s", "end_s"].map(|key| (1e3 * steps[key].as_f64().unwrap()).round());
    let slow: Value = rows(steps, "slow").map(|it| json!([it["first"], it["last"]])).collect();
    json!([steps["count"], start as u32, end as u32, slow])
}

/// `body` between 0.5 s of start-up and 0.2 s of output.
fn program(body: impl FnOnce(&mut Job)) -> Value {
    simulate(3, |job| {
        job.work(|_| 0.5);
        job.exchange(Exchange::Barrier, 5);
        body(job);
        job.work(|_| 0.2);
        job.exchange(Exchange::Barrier, 90);
    })
}

#[test]
fn steps_that_are_slow_on_all_ranks_are_a_diagnosis_and_growth_is_not() {
    let report = program(|job| {
        for step in 0..40 {
            job.phase("step", |job| {
                let seconds = if (20..25).contains(&step) { 0.25 } else { 0.04 };
                job.work(|_| seconds + 5e-4 * f64::from(step));
                job.exchange(Exchange::Allreduce, 20);
            });
        }
    });
    assert_eq!(outline(&report), json!([40, 500, 3540, [[20, 24]]]));
    assert_eq!(
        (verdicts(&report), &report["steps"]["mark"]),
        (json!([["slow_steps", []]]), &json!("step"))
    );
    assert!((report["diagnoses"][0]["gain_s"].as_f64().unwrap() - 1.05).abs() < 0.01);
    assert!(report["findings"].to_string().contains("The steps grow"), "{}", report["findings"]);
}

#[test]
fn an_inner_loop_of_varying_length_is_not_the_main_one() {
    for (is_outer_call_first, set_up) in [(false, 0.0), (true, 0.0), (true, 0.01)] {
        let report = program(|job| {
            for step in 0..20 {
                job.work(|_| set_up);
                if is_outer_call_first {
                    job.exchange(Exchange::Shift, 10);
                }
                for _ in 0..if (12..15).contains(&step) { 50 } else { 9 + step % 3 } {
                    job.work(|_| 0.002);
                    job.exchange(Exchange::Allreduce, 20);
                }
                if !is_outer_call_first {
                    job.exchange(Exchange::Shift, 30);
                }
            }
        });
        let found = outline(&report);
        assert_eq!(json!([found[0], found[1], found[3]]), json!([20, 500, [[12, 14]]]));
        assert!(
            report["findings"].to_string().contains("times as often"),
            "{}",
            report["findings"]
        );
    }
}

#[test]
fn neither_a_checkpoint_nor_a_routine_around_the_loop_is_a_step() {
    let report = program(|job| {
        let print = |job: &mut Job| (0..2).for_each(|_| job.exchange(Exchange::Barrier, 10));
        print(job);
        for step in 1..=90 {
            job.work(|_| 0.01);
            job.exchange(Exchange::Allreduce, 20);
            if step % 10 == 0 {
                job.exchange(Exchange::ReduceAndBcast(0), 30);
            }
        }
        print(job);
    });
    assert_eq!(outline(&report), json!([90, 500, 1401, []]));
}

#[test]
fn work_after_the_exchange_belongs_to_its_step() {
    let report = program(|job| {
        for step in 0..30 {
            (0..4).for_each(|_| job.exchange(Exchange::Shift, 20));
            job.work(|_| if step == 7 { 0.03 } else { 0.01 });
        }
    });
    let found = outline(&report);
    assert_eq!(json!([found[0], found[1], found[3]]), json!([30, 500, [[7, 7]]]));
}

#[test]
fn a_long_run_keeps_its_count_and_its_slow_steps() {
    let report = simulate(2, |job| {
        for step in 0..20_000 {
            job.work(|_| if (1000..1100).contains(&step) { 5e-3 } else { 1e-3 });
            job.exchange(Exchange::Barrier, 20);
        }
    });
    let found = outline(&report);
    assert_eq!(json!([found[0], found[3]]), json!([20_000, [[1000, 1099]]]));
}

#[test]
fn a_program_without_a_loop_has_no_steps() {
    assert_eq!(program(|_| ())["steps"], Value::Null);
}
