//! The diagnosis of simulated programs whose problems are planted, and of Scalasca's own results.

use crate::common::program::{Program, STEPS, check_seeds_below};
use crate::common::reports::{report_of, rows, simulate, sum, verdicts};
use crate::common::simulation::{Exchange, Job};
use crate::common::{Sandbox, fixture, public_trace};
use fastrand::Rng;
use serde_json::{Value, json};
use trace_convert::{Options, clock};

fn check_seeds(fault: impl Fn(Program) -> Option<String>) {
    check_seeds_below(40, fault);
}

#[test]
fn a_planted_delay_is_found_with_its_rank_its_lines_and_its_cost() {
    check_seeds(|mut program| {
        let (rank, stretch) =
            (program.random.u32(..program.ranks), program.random.usize(..program.stretches.len()));
        let delay = program.step_seconds() * (0.2 + program.random.f64());
        let report = program.run(|_, at, on| if (at, on) == (stretch, rank) { delay } else { 0.0 });
        let top = &report["delays"][0];
        let is_right = verdicts(&report) == json!([["slow_rank", [rank]]])
            && json!([top["after"]["line"], top["before"]["line"]])
                == json!(program.lines_around(stretch))
            && sum(rows(&report, "diagnoses"), "cost_s")
                > 0.75 * sum(rows(&report, "ranks"), "wait_s");
        (!is_right).then(|| {
            format!("rank {rank} in {stretch} of {:?}: {}", program.stretches, report["findings"])
        })
    });
}

/// Delays that hide each other are one diagnosis.
#[test]
fn two_planted_delays_are_both_named_and_nobody_else_is() {
    check_seeds(|mut program| {
        let first = program.random.u32(..program.ranks);
        let slow = [first, (first + program.random.u32(1..program.ranks)) % program.ranks];
        let delay = program.step_seconds();
        let report = program.run(|_, at, on| if slow.get(at) == Some(&on) { delay } else { 0.0 });
        let named = rows(&report, "diagnoses").flat_map(|it| rows(it, "ranks"));
        let mut named: Vec<_> = named.map(|rank| rank.as_u64().unwrap() as u32).collect();
        named.sort_unstable();
        let is_right = rows(&report, "diagnoses").all(|it| it["kind"] == "slow_rank")
            && named == [slow[0].min(slow[1]), slow[0].max(slow[1])];
        (!is_right)
            .then(|| format!("ranks {slow:?} of {:?}: {}", program.stretches, report["findings"]))
    });
}

#[test]
fn a_program_without_a_planted_delay_is_healthy() {
    check_seeds(|mut program| {
        let findings = &program.run(|_, _, _| 0.0)["findings"];
        (!findings[0].to_string().contains("healthy")).then(|| findings.to_string())
    });
}

#[test]
fn a_delay_that_moves_from_rank_to_rank_is_blamed_on_none() {
    check_seeds(|mut program| {
        let (ranks, delay) = (program.ranks, program.step_seconds());
        program.stretches[1].1 = Exchange::Allreduce;
        let report =
            program.run(|step, at, on| if (at, on) == (0, step % ranks) { delay } else { 0.0 });
        let verdicts = verdicts(&report);
        (verdicts != json!([["moving_imbalance", []]]))
            .then(|| format!("{:?}: {}", program.stretches, report["findings"]))
    });
}

#[test]
fn equal_work_in_turn_is_serialisation() {
    let report = simulate(5, |job| {
        for _ in 0..STEPS {
            for rank in 0..5 {
                job.work_on(rank, 0.01);
                job.message(rank, (rank + 1) % 5, "MPI_Send", 20);
            }
        }
    });
    assert_eq!(verdicts(&report), json!([["serialization", []]]));
}

#[test]
fn a_rank_that_serves_all_others_in_turn_is_a_saturated_master() {
    let report = simulate(6, |job| {
        for worker in (1..6).cycle().take(60) {
            job.message(worker, 0, "MPI_Ssend", 20);
            job.work_on(0, 0.004);
            job.message(0, worker, "MPI_Send", 30);
            job.work_on(worker, 0.005);
        }
    });
    assert_eq!(verdicts(&report), json!([["saturated_master", [0]]]));
}

#[test]
fn a_hub_that_works_once_for_each_round_of_messages_is_slow_by_all_of_that() {
    let report = simulate(6, |job| {
        for _ in 0..STEPS {
            job.work(|rank| if rank == 0 { 0.05 } else { 0.01 });
            for worker in 1..6 {
                job.work_on(0, 1e-6);
                job.message(worker, 0, "MPI_Ssend", 20);
            }
        }
    });
    assert_eq!(verdicts(&report), json!([["slow_rank", [0]]]));
    let each_time = report["delays"][0]["delay_s"].as_f64().unwrap();
    assert!((each_time - 0.04).abs() < 1e-3, "{each_time}");
}

#[test]
fn the_workers_are_not_blamed_for_a_server_that_waits_for_them() {
    let report = simulate(5, |job| {
        for worker in (1..5).cycle().take(40) {
            job.work_on(worker, 0.02);
            job.message(worker, 0, "MPI_Send", 20);
        }
    });
    assert_eq!(verdicts(&report), json!([]));
    assert!(report["findings"][0].to_string().contains("healthy"), "{}", report["findings"]);
    assert!((report["ranks"][0]["idle_s"].as_f64().unwrap() - 0.2).abs() < 1e-3);
}

#[test]
fn ranks_that_share_slow_code_are_named_together_though_only_one_is_waited_for() {
    let report = simulate(6, |job| {
        for _ in 0..STEPS {
            job.work(|rank| if rank < 4 { 0.01 } else { 0.0 });
            (0..4).for_each(|rank| job.call("MPI_Comm_rank", rank, 10));
            for (rank, seconds) in [(4, 0.0301), (5, 0.03)] {
                job.call("MPI_Comm_rank", rank, 20);
                job.work_on(rank, seconds);
                job.call("MPI_Comm_size", rank, 22);
            }
            job.exchange(Exchange::Barrier, 30);
        }
    });
    assert_eq!(verdicts(&report), json!([["slow_rank", [4, 5]]]));
}

#[test]
fn many_slow_ranks_are_one_imbalance() {
    let report = simulate(16, |job| {
        for _ in 0..STEPS {
            let mut random = Rng::with_seed(1);
            job.work(|rank| if rank < 8 { 0.02 + 1e-4 * random.f64() } else { 0.01 });
            job.exchange(Exchange::Halo(8), 20);
        }
    });
    let mut ranks: Vec<_> =
        rows(&report["diagnoses"][0], "ranks").map(|rank| rank.as_u64().unwrap()).collect();
    ranks.sort_unstable();
    assert_eq!(
        (report["diagnoses"][0]["kind"].as_str(), ranks),
        (Some("imbalance"), (0..8).collect())
    );
}

#[test]
fn paused_time_is_nobodys_work_and_nobodys_fault() {
    let report = simulate(4, |job| {
        for _ in 0..STEPS {
            job.paused(|job| job.work(|rank| if rank == 1 { 0.05 } else { 0.02 }));
            job.work(|_| 0.01);
            job.exchange(Exchange::Allreduce, 20);
        }
    });
    assert_eq!(verdicts(&report), json!([["unexplained", []]]));
    let rank = &report["ranks"][1];
    assert!((rank["paused_s"].as_f64().unwrap() - 0.6).abs() < 1e-6, "{rank}");
    assert!((rank["app_time_s"].as_f64().unwrap() - 0.12).abs() < 1e-3, "{rank}");
}

#[test]
fn each_phase_has_its_own_waits_and_efficiency() {
    let report = simulate(4, |job| {
        for _ in 0..10 {
            for (name, slow, line) in [("assemble", 0.01, 20), ("solve", 0.05, 30)] {
                job.phase(name, |job| {
                    job.work(|rank| if rank == 2 { slow } else { 0.01 });
                    job.exchange(Exchange::Allreduce, line);
                });
            }
        }
    });
    let figures = |phase: &Value| {
        let rounded = ["total_s", "wait_s", "caused_wait_s", "load_balance"]
            .map(|key| (100.0 * phase[key].as_f64().unwrap()).round() as u32);
        json!([phase["name"], rounded])
    };
    let phases: Value = rows(&report, "phases").map(figures).collect();
    assert_eq!(phases, json!([["solve", [200, 120, 120, 40]], ["assemble", [40, 0, 0, 100]]]));
    assert_eq!(
        report["diagnoses"][0]["text"].as_str().unwrap().split_once(" works ").unwrap().1,
        "40.0 ms longer than the others each time between solver.c:20 and solver.c:30 in \"solve\", which costs 50% \
         of the run. Sharing that work evenly would cut the run from 600.1 ms to 300.1 ms."
    );
}

#[test]
fn nobody_is_blamed_for_waiting_on_a_rank_whose_log_is_missing() {
    let sandbox = Sandbox::new();
    let mut job = Job::new(&sandbox.path("run"), 5);
    for _ in 0..STEPS {
        job.work(|rank| if rank == 3 { 0.03 } else { 0.01 + 1e-3 * f64::from(rank) });
        job.exchange(Exchange::Halo(1), 20);
        job.exchange(Exchange::Allreduce, 30);
    }
    job.finish();
    std::fs::remove_file(sandbox.path("run/rank3.clog2")).unwrap();
    assert_eq!(verdicts(&report_of(&sandbox.path("run"))), json!([["unexplained", []]]));
}

fn seconds_of(report: &Value, part: &str) -> f64 {
    report["breakdown"][part].as_f64().unwrap()
}

#[test]
fn messages_that_take_as_long_as_others_of_their_size_are_transfer() {
    // A fast network with large messages, and a slow one with small messages.
    for (bytes, seconds) in [(64 << 20, 0.02), (8, 0.01)] {
        let report = simulate(2, |job| {
            for step in 0..STEPS {
                job.work(|_| 0.005);
                job.transfer(step % 2, 1 - step % 2, bytes, seconds * f64::from(1 + step % 3));
                job.transfer(0, 1, 8, if bytes == 8 { seconds } else { 2e-6 });
            }
        });
        assert_eq!(verdicts(&report), json!([["transfer", []]]), "{bytes}");
        assert!(seconds_of(&report, "unexplained_s") < 1e-9, "{bytes}");
    }
}

#[test]
fn a_message_that_takes_far_longer_than_others_of_its_size_is_unexplained() {
    let report = simulate(2, |job| {
        for step in 0..STEPS {
            job.work(|_| 0.005);
            job.transfer(step % 2, 1 - step % 2, 1 << 20, if step == 5 { 0.2 } else { 1e-4 });
        }
    });
    assert_eq!(verdicts(&report), json!([["unexplained", []]]));
    assert!((0.39..0.4).contains(&seconds_of(&report, "overlong_s")), "{}", report["breakdown"]);
}

#[test]
fn wrong_pairs_are_no_transfer_and_hide_no_extra_work() {
    let run = |seconds: fn(u32, u32) -> f64| {
        simulate(2, |job| {
            job.phantom_send(1, 0);
            for step in 0..STEPS {
                job.work(|rank| seconds(step, rank));
                job.message(1, 0, "MPI_Send", 20);
                job.exchange(Exchange::Barrier, 30);
            }
        })
    };
    let report = run(|_, rank| [0.01, 0.03][rank as usize]);
    assert_eq!(verdicts(&report), json!([["slow_rank", [1]]]));
    assert!((sum(rows(&report, "diagnoses"), "cost_s") - 0.24).abs() < 0.01);
    assert!(seconds_of(&report, "transfer_s") < 0.005, "{}", report["breakdown"]);
    let text = report["diagnoses"][0]["text"].as_str().unwrap();
    assert!(
        text.contains("own clock") && text.contains("between solver.c:30 and solver.c:20"),
        "{text}"
    );

    // Ranks that take turns at being slow have equal work.
    let report = run(|step, rank| if step % 2 == rank { 0.03 } else { 0.01 });
    assert!(
        rows(&report, "diagnoses").all(|it| it["kind"] != "transfer" && it["ranks"] == json!([]))
    );
}

#[test]
fn clocks_that_nothing_bounds_make_no_transfer() {
    assert_eq!(
        verdicts(&report_of(&fixture("cases/pipeline-offsets"))),
        json!([["slow_rank", [1]]])
    );
}

/// The figures are those of Scalasca 2.6 for this archive, in milliseconds.
#[test]
fn the_worked_example_gives_scalascas_figures() {
    let report = report_of(&fixture("otf2/handmade-chain"));
    let ms = |seconds: f64| (seconds * 1e7).round() / 1e4;
    let waits = |pattern| {
        ms(sum(rows(&report, "waits").filter(|row| row["pattern"] == pattern), "total_s"))
    };
    assert_eq!(["late_sender", "barrier", "early_reduce"].map(waits), [72.0, 13.0, 10.0]);
    assert_eq!(ms(sum(rows(&report, "ranks"), "wait_s")), 95.0);

    let name = |row: &Value| row["call"].as_str().or(row["state"].as_str()).unwrap().to_owned();
    let table = |cells: Vec<(u64, String, f64)>| {
        let mut sums = std::collections::BTreeMap::<_, f64>::new();
        cells
            .into_iter()
            .for_each(|(rank, name, seconds)| *sums.entry((rank, name)).or_default() += seconds);
        let cells = sums.into_iter().filter(|cell| ms(cell.1) > 0.0);
        cells
            .map(|((rank, name), seconds)| format!("{rank} {name} {}", ms(seconds)))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let cell = |of: &Value, place: &Value, key: &str| {
        (of["rank"].as_u64().unwrap(), name(place), of[key].as_f64().unwrap())
    };
    let costs = |key| table(rows(&report, "delays").map(|row| cell(row, row, key)).collect());
    assert_eq!(
        costs("short_term_s"),
        "0 work 30, 1 MPI_Recv 2, 1 other 10, 2 MPI_Recv 1.5455, 2 work 10"
    );
    assert_eq!(costs("long_term_s"), "0 work 38.1818, 1 MPI_Recv 0.5455, 1 other 2.7273");

    let on_path =
        rows(&report, "critical_path").flat_map(|row| rows(row, "ranks").map(move |on| (on, row)));
    let on_path = table(on_path.map(|(on, row)| cell(on, row, "total_s")).collect());
    assert_eq!(ms(sum(rows(&report, "ranks"), "critical_path_s")), 80.0);
    assert_eq!(
        on_path,
        "0 MPI_Init 10, 0 MPI_Reduce 1, 0 work 41, 1 MPI_Recv 2, 1 other 10, 2 MPI_Barrier 1, 2 MPI_Irecv 1, \
         2 MPI_Isend 1, 2 MPI_Recv 2, 2 MPI_Waitall 1, 2 work 10"
    );
}

#[test]
#[ignore = "needs PUBLIC_TRACES"]
fn a_real_archive_gives_scalascas_waits_and_critical_path() {
    let table = std::fs::read_to_string(public_trace("otf2/scalasca.tsv")).unwrap();
    assert!(table.lines().count() > 1);
    for line in table.lines().skip(1) {
        let [archive, metric, seconds] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let run = Options::new()
            .clock(clock::Mode::Recorded)
            .open([public_trace(&format!("otf2/{archive}"))])
            .unwrap();
        let report = serde_json::to_value(run.whole().report().unwrap()).unwrap();
        let key = match metric {
            "mpi_latesender" => "late_sender_s",
            "mpi_latereceiver" => "late_receiver_s",
            _ => "critical_path_s",
        };
        for (rank, expected) in rows(&report, "ranks").zip(seconds.split(' ')) {
            let found = rank[key].as_f64().unwrap();
            assert!((found - expected.parse::<f64>().unwrap()).abs() < 2e-8, "{line}: {found}");
        }
    }
}

#[test]
#[ignore = "needs PUBLIC_TRACES"]
fn waits_for_a_partner_outside_mpi_are_found_without_requests() {
    let report = report_of(&public_trace("jacobi16.clog2"));
    let in_waits = sum(rows(&report, "calls").filter(|row| row["name"] == "MPI_Wait"), "total_s");
    let stalled = sum(rows(&report, "ranks"), "late_progress_s");
    assert!(stalled > 0.8 * in_waits, "{stalled} of {in_waits}");
}

#[test]
#[ignore = "needs PUBLIC_TRACES"]
fn mpes_own_slog2_file_has_the_verdict_of_its_log() {
    let [log, drawn] = ["jacobi16.clog2", "jacobi16.slog2"].map(|it| report_of(&public_trace(it)));
    assert_eq!(verdicts(&drawn), verdicts(&log));
}

fn report_of_case(name: &str) -> Value {
    report_of(&fixture(&format!("cases/{name}.clog2.zst")))
}

#[test]
fn mpes_runs_end_where_they_finalize_and_meet_across_an_intercommunicator() {
    for (case, rank) in [("mpe-finalize", 1), ("mpe-intercommunicator", 3)] {
        assert_eq!(verdicts(&report_of_case(case))[0], json!(["slow_rank", [rank]]), "{case}");
    }
}

#[test]
fn a_receive_behind_some_that_mpe_did_not_log_waits_for_its_own_send() {
    for case in ["mpe-mrecv", "mpe-imrecv", "mpe-waitall-1025"] {
        let report = report_of_case(case);
        assert_eq!(verdicts(&report)[0][1], json!([0]), "{case}");
        let waited = report["ranks"][1]["wait_s"].as_f64().unwrap();
        assert!((0.29..0.31).contains(&waited), "{case}: {waited}");
    }
}

#[test]
fn no_state_takes_longer_than_the_run() {
    let report = report_of_case("unfinished-states");
    assert!(
        (9.9..10.001).contains(&report["states"][0]["total_s"].as_f64().unwrap()),
        "{}",
        report["states"]
    );
    assert!(report["findings"][0].to_string().contains("10 never end"));
    assert!(
        report["warnings"][0].to_string().contains("from 0.000000 s"),
        "{}",
        report["warnings"]
    );
    let finding = &report_of_case("threads-summed")["findings"][0];
    assert!(finding.as_str().unwrap().contains("\"work\" took the most time: 10.0 s"), "{finding}");
}
