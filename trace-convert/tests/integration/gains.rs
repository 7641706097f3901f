//! What a cure is said to gain, against simulated runs with that cure applied.

use serde_json::{Value, json};

use crate::common::Sandbox;
use crate::common::program::{STEPS, check_seeds_below};
use crate::common::reports::{report_of, rows, simulate, verdicts};
use crate::common::simulation::{Exchange, Job};

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn length(report: &Value) -> f64 {
    number(&report["task_time"]["app_time_s"]["max"])
}

/// The run's length once its first diagnosis is cured.
fn predicted(report: &Value) -> f64 {
    length(report) - number(&report["diagnoses"][0]["gain_s"])
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found / expected - 1.0).abs() < 0.01, "{found}, not {expected}");
}

fn text(report: &Value) -> &str {
    report["diagnoses"][0]["text"].as_str().unwrap()
}

/// Ten steps on hosts `h0`, `h1` and so on, with so many ranks on each.
fn on_hosts(hosts: u32, ranks: u32, step: impl Fn(&mut Job)) -> Value {
    let sandbox = Sandbox::new();
    let host = |rank| format!("h{}", rank / ranks);
    let mut job = Job::on_hosts(&sandbox.path("run"), hosts * ranks, host);
    (0..10).for_each(|_| step(&mut job));
    job.finish();
    report_of(&sandbox.path("run"))
}

#[test]
fn sharing_a_planted_delay_gains_what_was_predicted() {
    check_seeds_below(20, |mut program| {
        let (ranks, stretches) = (program.ranks, program.stretches.len());
        let planted = (program.random.usize(..stretches), program.random.u32(..ranks));
        let delay = program.step_seconds() * (0.2 + program.random.f64());
        let slow = program.clone().run(|_, at, on| if (at, on) == planted { delay } else { 0.0 });
        let share = delay / f64::from(ranks);
        let cured = length(&program.run(|_, at, _| if at == planted.0 { share } else { 0.0 }));
        let found = [predicted(&slow), number(&slow["predictions"]["even_load_s"])];
        found.iter().any(|it| (it / cured - 1.0).abs() > 0.05).then(|| {
            format!("{found:?}, not {cured}, for {planted:?} of {ranks} in {:?}", program.stretches)
        })
    });
}

#[test]
fn a_rank_that_was_not_waited_for_limits_the_gain() {
    let run = |seconds: [f64; 3]| {
        simulate(4, |job| {
            for _ in 0..STEPS {
                job.work(|rank| seconds[rank.min(2) as usize]);
                job.transfer(2, 3, 1 << 20, 0.025);
                job.exchange(Exchange::Allreduce, 20);
            }
        })
    };
    // Ranks 2 and 3 come just before rank 0, so they can take on none of its work.
    let report = run([0.04, 0.01, 0.01]);
    assert!(
        rows(&report, "diagnoses").all(|it| it["ranks"] == json!([])),
        "{}",
        report["findings"]
    );
    assert_near(number(&report["predictions"]["ideal_network_s"]), length(&report));
}

/// The ranks come to their work from different calls, as those of LAMMPS do if one has few atoms.
#[test]
fn the_gain_does_not_depend_on_whether_a_rank_has_little_work_or_next_to_none() {
    for shares in [[0.03, 0.03], [0.03, 0.07], [0.07, 0.03], [0.07, 0.07]] {
        let report = simulate(2, |job| {
            for _ in 0..STEPS {
                let (often, seldom) = ((30, 0.03, shares[0]), (31, 0.06, shares[1]));
                for (line, seconds, share) in [often, often, often, seldom] {
                    job.call("MPI_Send", 0, line);
                    job.call("MPI_Wait", 1, line + 10);
                    job.work(|rank| if rank == 0 { seconds } else { share * seconds });
                    job.exchange(Exchange::Allreduce, 20);
                }
            }
        });
        assert_near(predicted(&report), number(&report["efficiency"]["useful_time_s"]["mean"]));
    }
}

#[test]
fn a_scan_needs_all_lower_ranks() {
    let run = |first: f64, others: f64| {
        simulate(4, |job| {
            for _ in 0..STEPS {
                job.work(|rank| if rank == 0 { first } else { others });
                job.exchange(Exchange::Scan, 20);
            }
        })
    };
    let report = run(0.12, 0.04);
    assert_eq!(verdicts(&report), json!([["slow_rank", [0]]]));
    assert_near(predicted(&report), length(&run(0.06, 0.06)));
}

#[test]
fn causes_that_hide_each_other_are_given_together() {
    let run = |extra: fn(u32, u32) -> f64| {
        simulate(8, |job| {
            for _ in 0..STEPS {
                for stretch in 0..2 {
                    job.work(|rank| 0.01 + extra(stretch, rank));
                    (0..8).for_each(|rank| job.call("MPI_Pack", rank, 10 + stretch));
                }
                job.exchange(Exchange::Allreduce, 20);
            }
        })
    };
    let report = run(|stretch, rank| if rank == 2 + stretch { 0.04 } else { 0.0 });
    assert_eq!(rows(&report, "diagnoses").count(), 1);
    assert!(text(&report).starts_with("Ranks 2-3 ") && text(&report).contains("hide each other"));
    assert_near(predicted(&report), length(&run(|_, _| 0.005)));
}

#[test]
fn two_ranks_that_pass_a_token_take_turns_and_neither_is_slow() {
    let report = simulate(2, |job| {
        for _ in 0..STEPS {
            job.work(|rank| if rank == 0 { 0.035 } else { 0.021 });
            job.token(0, 1, [11, 9]);
            job.work_on(1, 0.014);
            job.exchange(Exchange::Allreduce, 20);
        }
    });
    let first = &report["diagnoses"][0];
    assert_eq!(json!([first["kind"], first["ranks"]]), json!(["serialization", []]), "{first}");
    assert_near(predicted(&report), 0.035 * f64::from(STEPS));
}

#[test]
fn a_rank_that_makes_no_call_and_has_the_usual_work_is_not_slow() {
    let report = simulate(5, |job| {
        for _ in 0..STEPS {
            for (line, slow) in [(10, 0), (11, 2)] {
                job.work(|rank| if rank == slow { 0.014 } else { 0.005 });
                job.exchange(Exchange::Pairs, line);
            }
        }
    });
    assert_eq!(verdicts(&report), json!([["slow_rank", [0, 2]]]), "{}", report["findings"]);
}

#[test]
fn a_send_that_is_held_until_its_receiver_makes_any_call_waits_for_that() {
    let report = simulate(2, |job| {
        for _ in 0..STEPS {
            job.work(|rank| if rank == 0 { 0.03 } else { 0.02 });
            job.held_pair(1, 0, 10);
            job.exchange(Exchange::Allreduce, 20);
        }
    });
    assert_eq!(verdicts(&report), json!([["slow_rank", [0]]]), "{}", report["findings"]);
    assert_near(predicted(&report), 0.025 * f64::from(STEPS));
}

#[test]
fn an_ideal_network_leaves_the_work_and_its_order() {
    let report = simulate(2, |job| {
        for step in 0..STEPS {
            job.work_on(step % 2, 0.01);
            job.transfer(step % 2, 1 - step % 2, 64 << 20, 0.03);
        }
    });
    assert_near(number(&report["predictions"]["ideal_network_s"]), 0.12);
    assert_near(number(&report["efficiency"]["transfer"]), 0.25);
    assert_near(number(&report["efficiency"]["serialization"]), 0.5);
    assert!(text(&report).contains("67.11 MB on average, it is bound by bandwidth"), "{report}");
}

#[test]
fn many_small_messages_are_bound_by_latency() {
    let report = simulate(2, |job| {
        for _ in 0..STEPS {
            job.work(|_| 1e-3);
            (0..200).for_each(|_| job.exchange(Exchange::Shift, 10));
            job.exchange(Exchange::Allreduce, 20);
        }
    });
    assert_eq!(verdicts(&report), json!([["small_messages", []]]));
    assert!(text(&report).contains("8 B on average, it is bound by latency"), "{}", text(&report));
}

#[test]
fn a_slow_host_is_named_and_its_slowness_removed() {
    let run = |is_slow: fn(u32) -> bool| {
        on_hosts(3, 2, |job| {
            job.work(|rank| if is_slow(rank) { 0.1 } else { 0.04 });
            job.exchange(Exchange::Shift, 10);
            job.exchange(Exchange::Allreduce, 20);
        })
    };
    let report = run(|rank| rank / 2 == 1);
    assert_eq!(verdicts(&report), json!([["slow_host", [2, 3]]]));
    assert_eq!(report["diagnoses"][0]["hosts"], json!(["h1"]));
    assert_near(predicted(&report), length(&run(|_| false)));
    assert_eq!(verdicts(&run(|rank| rank == 1 || rank == 2)), json!([["slow_rank", [1, 2]]]));
}

#[test]
fn a_slow_link_is_named_by_its_host() {
    let run = |slow: f64| {
        on_hosts(4, 1, |job| {
            job.work(|_| 0.02);
            for (from, to) in [(0, 1), (2, 3), (1, 2), (3, 0)] {
                job.transfer(from, to, 1 << 20, if from == 2 || to == 2 { slow } else { 2e-5 });
            }
            job.exchange(Exchange::Barrier, 20);
        })
    };
    let report = run(0.01);
    assert_eq!(verdicts(&report), json!([["slow_link", []]]));
    assert_eq!(report["diagnoses"][0]["hosts"], json!(["h2"]));
    assert_near(predicted(&report), length(&run(2e-5)));
}

#[test]
fn ranks_that_run_other_code_are_compared_as_a_group() {
    let run = |seconds: [f64; 4]| {
        simulate(4, |job| {
            for _ in 0..STEPS {
                for rank in 0..4 {
                    let line = if rank == 3 { 30 } else { 10 };
                    job.call("MPI_Pack", rank, line);
                    job.work_on(rank, seconds[rank as usize]);
                    job.call("MPI_Unpack", rank, line + 1);
                }
                job.exchange(Exchange::Allreduce, 50);
            }
        })
    };
    let report = run([0.04, 0.04, 0.04, 0.008]);
    assert_eq!(verdicts(&report), json!([["imbalance", [0, 1, 2]]]));
    assert!(
        text(&report).starts_with("Rank 3 runs other code than ranks 0-2"),
        "{}",
        text(&report)
    );
    assert_near(predicted(&report), length(&run([0.032; 4])));

    let report = run([0.04, 0.1, 0.04, 0.008]);
    assert_eq!(verdicts(&report)[1], json!(["slow_rank", [1]]), "{}", report["findings"]);
    assert_near(number(&report["diagnoses"][1]["gain_s"]), 0.48);
}

/// As in LAMMPS with all atoms on one rank, whose exchanges then differ from the other's.
#[test]
fn an_idle_rank_takes_on_work_where_the_busy_one_does_it() {
    let run = |seconds: [f64; 2]| {
        simulate(2, |job| {
            for _ in 0..STEPS {
                job.message(0, 1, "MPI_Send", 10);
                job.work(|rank| seconds[rank as usize]);
                job.message(1, 0, "MPI_Ssend", 20);
                job.message(0, 1, "MPI_Send", 20);
            }
        })
    };
    assert_near(predicted(&run([0.1, 0.002])), length(&run([0.051; 2])));
}

#[test]
fn code_that_runs_once_is_not_said_to_move() {
    let run = |is_even: bool| {
        let work = |job: &mut Job, seconds: [f64; 2]| match is_even {
            true => job.work(|_| (seconds[0] + seconds[1]) / 2.0),
            false => job.work(|rank| seconds[rank as usize]),
        };
        simulate(2, |job| {
            job.init(|_| 0.2);
            work(job, [1.0, 1e-6]);
            job.exchange(Exchange::Barrier, 10);
            for step in 0..40 {
                work(job, [0.03, if (20..25).contains(&step) { 0.2 } else { 0.03 }]);
                job.exchange(Exchange::Allreduce, 20);
            }
            work(job, [0.8, 0.0]);
            job.exchange(Exchange::Barrier, 30);
        })
    };
    let report = run(false);
    assert_eq!(verdicts(&report), json!([["slow_rank", [0]], ["slow_rank", [1]]]));
    assert_near(number(&report["diagnoses"][0]["gain_s"]), 0.9);
    assert_near(number(&report["predictions"]["even_load_s"]), length(&run(true)));
    assert!(
        report["findings"]
            .to_string()
            .contains("Steps 20-24 take 6.7 times as long as the others: rank 1")
    );
}

#[test]
fn mpis_start_up_is_never_charged_to_the_program() {
    let run = |steps| {
        simulate(4, |job| {
            job.init(|rank| if rank == 2 { 2.0 } else { 1.5 });
            for _ in 0..steps {
                job.work(|_| 0.05);
                job.exchange(Exchange::Allreduce, 20);
            }
        })
    };
    for steps in [1, 20] {
        assert_eq!(verdicts(&run(steps)), json!([]), "{steps}");
    }
}

#[test]
fn a_window_gains_only_what_lies_in_it() {
    let sandbox = Sandbox::new();
    let mut job = Job::new(&sandbox.path("run"), 2);
    for step in 0..20 {
        job.work(|rank| if rank == 1 && step >= 10 { 0.3 } else { 0.1 });
        job.exchange(Exchange::Allreduce, 20);
    }
    job.finish();
    assert_eq!(verdicts(&sandbox.json("report --until 1", &["run"])), json!([]));
    assert_near(
        number(&sandbox.json("report --from 2.5", &["run"])["diagnoses"][0]["gain_s"]),
        0.5,
    );
}

#[test]
fn a_flush_waits_for_a_target_outside_mpi_and_its_data_joins_the_pairs() {
    let report = simulate(2, |job| {
        job.create_window();
        for _ in 0..10 {
            job.work_on(1, 0.02);
            job.get(0, 1, 4096);
            job.work_on(0, 0.02);
            job.exchange(Exchange::Barrier, 20);
        }
    });
    assert_eq!(verdicts(&report)[0], json!(["late_progress", [1]]), "{}", report["findings"]);
    assert_near(predicted(&report), 0.2);
    assert_eq!(report["pairs"], json!([{"from": 1, "to": 0, "messages": 10, "bytes": 40960}]));
    assert_eq!(report["message_sizes"][0]["name"], "MPI_Get");
    assert!(number(&report["breakdown"]["unexplained_s"]) < 1e-6);
}
