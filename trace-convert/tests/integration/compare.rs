//! `compare`, on simulated runs whose differences are planted.

use crate::common::simulation::{Exchange, Job};
use crate::common::{Sandbox, fixture, mpe_ranks};
use serde_json::{Value, json};

const NONE: &[&str] = &[];

/// Writes a run of ten steps into the folder `name`.
fn simulate(sandbox: &Sandbox, name: &str, ranks: u32, step: impl Fn(&mut Job)) {
    let mut job = Job::new(&sandbox.path(name), ranks);
    (0..10).for_each(|_| step(&mut job));
    job.finish();
}

/// A step with two phases, whose calls are at `lines`. Rank 2 takes `slow` seconds to solve.
fn step(slow: f64, lines: [u32; 2]) -> impl Fn(&mut Job) {
    move |job| {
        for (name, slow, line) in [("assemble", 0.01, lines[0]), ("solve", slow, lines[1])] {
            job.phase(name, |job| {
                job.work(|rank| if rank == 2 { slow } else { 0.01 });
                job.exchange(Exchange::Allreduce, line);
            });
        }
    }
}

fn changes<'a>(comparison: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    comparison["changes"].as_array().unwrap().iter().filter(move |change| change["kind"] == kind)
}

fn hundredths(value: &Value) -> i64 {
    (100.0 * value.as_f64().unwrap()).round() as i64
}

/// The changes of a kind, each as one of its keys and its hundredths of a second.
fn sizes(comparison: &Value, kind: &str, key: &str) -> Value {
    changes(comparison, kind).map(|it| json!([it[key], hundredths(&it["change_s"])])).collect()
}

fn first_finding(comparison: &Value) -> &str {
    comparison["findings"][0].as_str().unwrap()
}

#[test]
fn a_cured_slow_rank_leads_although_the_fix_moved_the_lines() {
    let sandbox = Sandbox::new();
    simulate(&sandbox, "before", 4, step(0.05, [20, 30]));
    simulate(&sandbox, "after", 4, step(0.01, [30, 42]));
    let comparison = sandbox.json("compare before after", NONE);
    assert_eq!(
        first_finding(&comparison),
        "before takes 600.1 ms and after takes 200.1 ms, which is 3.00 times as fast. Load balance rose \
         from 50% to 100%. Gone is the extra work of rank 2 between solver.c:20 and solver.c:30 in \
         \"solve\", which cost 50% of before. An average rank's waiting fell from 300.0 ms to 0 s. An \
         average rank's work outside MPI fell from 300.0 ms to 200.0 ms."
    );
    assert_eq!(
        comparison["findings"][1],
        "The report of before predicted a gain of 300.0 ms from its first diagnosis, and the measured gain is 400.0 ms."
    );
    assert_eq!(sizes(&comparison, "site", "line"), json!([[42, -30], [30, 0]]));
    assert_eq!(sizes(&comparison, "phase", "name"), json!([["solve", -40], ["assemble", 0]]));
    assert_eq!(sizes(&comparison, "call", "name"), json!([["MPI_Allreduce", -30]]));
    assert_eq!(sizes(&comparison, "wait", "pattern")[0], json!(["all_to_all", -30]));
    assert_eq!(sizes(&comparison, "critical_path", "state")[0], json!(["solve", -40]));
    assert_eq!(changes(&comparison, "site").next().unwrap()["counts"], json!([40, 40]));

    let backwards = sandbox.json("compare after before", NONE);
    assert!(first_finding(&backwards).contains("3.00 times as long"), "{backwards}");
    assert!(first_finding(&backwards).contains("New is the extra work of rank 2"), "{backwards}");
}

#[test]
fn sites_that_cannot_be_told_apart_are_summed_and_never_mispaired() {
    let sandbox = Sandbox::new();
    for (name, lines) in
        [("two", &[20, 30][..]), ("added", &[20, 25, 30]), ("moved", &[21, 26, 30])]
    {
        simulate(&sandbox, name, 2, |job| {
            lines.iter().for_each(|&line| job.exchange(Exchange::Barrier, line));
        });
    }
    let counts = |words| {
        let comparison = sandbox.json(words, NONE);
        let sites =
            changes(&comparison, "site").map(|it| format!("{} {}", it["line"], it["counts"]));
        let mut sites: Vec<_> = sites.collect();
        sites.sort();
        sites
    };
    assert_eq!(counts("compare two added"), ["20 [20,20]", "25 [0,20]", "30 [20,20]"]);
    assert_eq!(counts("compare two moved"), ["null [40,60]"]);
}

#[test]
fn faster_work_is_not_put_down_to_a_diagnosis() {
    let sandbox = Sandbox::new();
    for (name, seconds) in [("before", 0.1), ("after", 0.02)] {
        simulate(&sandbox, name, 4, |job| {
            job.work(|_| seconds);
            step(0.02, [20, 30])(job);
        });
    }
    let comparison = sandbox.json("compare before after", NONE);
    assert!(
        first_finding(&comparison).ends_with(
            "times as fast. An average rank's work outside MPI fell from 1.23 s to 425.0 ms."
        ),
        "{}",
        first_finding(&comparison)
    );
}

/// That happens when ranks share cores, and the one that was slow had a core to itself.
#[test]
fn a_better_balance_leads_even_if_the_run_is_no_faster() {
    let sandbox = Sandbox::new();
    for (name, seconds) in [("uneven", [0.01, 0.04]), ("even", [0.04, 0.04])] {
        simulate(&sandbox, name, 4, |job| {
            job.work(|rank| seconds[usize::from(rank == 1)]);
            job.exchange(Exchange::Allreduce, 20);
        });
    }
    let comparison = sandbox.json("compare uneven even", NONE);
    for part in [
        "the same within",
        "Load balance rose from 44% to 100%",
        "extra work of rank 1",
        "work outside MPI rose",
    ] {
        assert!(first_finding(&comparison).contains(part), "{}", first_finding(&comparison));
    }
}

#[test]
fn runs_that_differ_by_noise_are_called_the_same() {
    let sandbox = Sandbox::new();
    simulate(&sandbox, "a", 4, step(0.0100, [20, 30]));
    simulate(&sandbox, "b", 4, step(0.0105, [20, 30]));
    let comparison = sandbox.json("compare a b", NONE);
    assert_eq!(comparison["findings"].as_array().unwrap().len(), 1, "{comparison}");
    assert!(first_finding(&comparison).contains("the same within"));
}

#[test]
fn a_serial_part_gives_amdahls_speedup_and_is_what_grows() {
    let sandbox = Sandbox::new();
    for ranks in [2, 8, 32] {
        simulate(&sandbox, &format!("p{ranks}"), ranks, |job| {
            job.work(|_| 0.32 / f64::from(ranks));
            job.exchange(Exchange::Allreduce, 20);
            job.work_on(0, 0.04);
            job.exchange(Exchange::Barrier, 30);
        });
    }
    let comparison = sandbox.json("compare p32 p2 p8", NONE);
    let figures = |run: &Value| {
        let [speedup, global] =
            ["speedup", "global_efficiency"].map(|key| hundredths(&run["scaling"][key]));
        json!([run["ranks"], hundredths(&run["duration_s"]), speedup, global])
    };
    let runs: Value = comparison["runs"].as_array().unwrap().iter().map(figures).collect();
    assert_eq!(runs, json!([[32, 50, 400, 22], [2, 200, 100, 90], [8, 80, 250, 56]]));
    assert!(first_finding(&comparison).contains("Most is lost in load balance"), "{comparison}");
    assert_eq!(sizes(&comparison, "site", "line")[0], json!([30, 38]));
    let next = &comparison["forecasts"][0];
    assert_eq!(
        json!([next["ranks"], (1e3 * next["runtime_s"].as_f64().unwrap()) as u32]),
        json!([128, 425])
    );
    assert!(comparison["findings"][1].to_string().contains("A forecast, not a measurement"));
    let work = changes(&comparison, "part").find(|it| it["name"] == "work").unwrap();
    assert_eq!(hundredths(&work["exponent"]), -100);

    sandbox.ok("compare p2 p8 p32 -o scaling.html", NONE);
    let page = String::from_utf8(sandbox.read("scaling.html")).unwrap();
    assert_eq!(page.matches("<polyline").count(), 6);
    assert!(page.contains("8 ranks, measured: 2.50") && !page.contains("NaN"));
}

#[test]
fn weak_scaling_is_suggested_and_then_measured() {
    let sandbox = Sandbox::new();
    simulate(&sandbox, "p4", 4, step(0.01, [20, 30]));
    simulate(&sandbox, "p16", 16, step(0.01, [20, 30]));
    assert!(sandbox.ok("compare p4 p16", NONE).text().contains("--weak"));
    let comparison = sandbox.json("compare p4 p16 --weak", NONE);
    assert!(
        first_finding(&comparison).ends_with("scaled speed-up of 4.00, or 100% of the ideal 4.00.")
    );
}

#[test]
fn a_run_that_crashed_is_not_called_faster() {
    let comparison =
        Sandbox::new().json("compare", &[fixture("mpe/stencil"), fixture("mpe/crash")]);
    assert!(first_finding(&comparison).contains("did not finish"), "{comparison}");
    assert_eq!(comparison["runs"][1]["scaling"], Value::Null);
}

#[test]
fn runs_of_any_formats_compare_and_a_run_equals_its_merge() {
    let sandbox = Sandbox::new();
    let inputs = [fixture("mpe/comms"), fixture("mpe/comms/mpe.clog2")];
    let comparison = sandbox.json("compare --clock recorded", &inputs);
    assert!(changes(&comparison, "call").count() > 3);
    assert!(changes(&comparison, "call").all(|it| it["change_s"] == 0.0), "{comparison}");

    simulate(&sandbox, "sited", 4, step(0.01, [20, 30]));
    for other in ["mpe/stencil", "rlog/nested4", "otf2/handmade-chain", "mpip/dwarfcode"] {
        let comparison = sandbox.json("compare sited", &[fixture(other)]);
        assert!(changes(&comparison, "part").count() > 0, "{other}");
    }
}

#[test]
fn a_saved_report_stands_for_its_run() {
    let sandbox = Sandbox::new();
    simulate(&sandbox, "before", 4, step(0.05, [20, 30]));
    simulate(&sandbox, "after", 4, step(0.01, [30, 42]));
    sandbox.ok("report before -o before.json", NONE);
    let [live, saved] = ["before", "before.json"].map(|it| sandbox.json("compare", &[it, "after"]));
    assert_eq!(saved["changes"], live["changes"]);
    assert_eq!(first_finding(&saved).replace(".json", ""), first_finding(&live));

    std::fs::write(sandbox.path("cut.json"), &sandbox.read("before.json")[..2000]).unwrap();
    let cut = sandbox.run("compare cut.json after", NONE);
    assert!(cut.code == Some(1) && cut.stderr.contains("run cut.json"), "{}", cut.stderr);
}

#[test]
fn a_slowdown_fails_the_gate_unless_repeats_differ_by_as_much() {
    let sandbox = Sandbox::new();
    for (name, seconds) in [
        ("old-1", 0.10),
        ("old-2", 0.13),
        ("old-3", 0.11),
        ("new-1", 0.125),
        ("new-2", 0.135),
        ("bad", 0.2),
    ] {
        simulate(&sandbox, name, 2, |job| {
            job.work(|_| seconds);
            job.exchange(Exchange::Allreduce, 20);
        });
    }
    for (runs, limit, code) in [
        ("old-1 new-1", "10", 3),
        ("old-1 new-1", "30%", 0),
        ("new-1 old-1", "0", 0),
        ("old-1 old-2 old-3 new-1 new-2", "10", 0),
        ("old-1 old-2 old-3 bad", "10", 3),
        ("old-1 old-2", "10", 3),
        ("old-1 bad", "much", 2),
    ] {
        assert_eq!(
            sandbox.run(&format!("compare {runs} --fail-above {limit}"), NONE).code,
            Some(code),
            "{runs}"
        );
    }
    let pooled = sandbox.json("compare old-1 old-2 old-3 new-1 new-2", NONE);
    assert_eq!(json!([pooled["baseline"], pooled["runs"][0]["repeats"]]), json!([2, [0, 2, 1]]));
    assert!(
        first_finding(&pooled).ends_with("the same within noise."),
        "{}",
        first_finding(&pooled)
    );
    let crashed =
        sandbox.run("compare --fail-above 10", &[fixture("mpe/stencil"), fixture("mpe/crash")]);
    assert_eq!(crashed.code, Some(1));
}

#[test]
fn names_stay_text_on_the_page() {
    let sandbox = Sandbox::new();
    simulate(&sandbox, "<b>", 2, step(0.01, [20, 30]));
    sandbox.ok("compare -o page.html <b>", &[fixture("mpe/user")]);
    let page = String::from_utf8(sandbox.read("page.html")).unwrap();
    assert!(page.contains("&lt;b&gt;") && !page.contains("<b>"));
}

#[test]
fn one_run_and_the_files_of_one_run_are_refused() {
    let sandbox = Sandbox::new();
    let alone = sandbox.run("compare", &[fixture("mpe/stencil")]);
    assert!(alone.code == Some(2) && alone.stderr.contains("use report"), "{}", alone.stderr);
    let files = sandbox.run("compare", &mpe_ranks("stencil"));
    assert!(
        files.code == Some(1) && files.stderr.contains("each run's folder"),
        "{}",
        files.stderr
    );
}
