//! The diagnosis of real MPI programs whose problems are planted. `.ci/steps/diagnosis` runs these.
//!
//! On a machine with fewer cores than ranks, MPI's own time is large and varies. So a diagnosis
//! that names nobody may stand beside the planted ones, and none that names anybody may, but
//! for want of a core.
#![cfg(target_os = "linux")]

use std::process::{Command, Stdio};
use std::{env, fs};

use crate::common::{Sandbox, from_env};
use serde_json::Value;

/// A kind of diagnosis, and the ranks that it must name.
type Truth = (&'static str, &'static [u64]);

struct Program {
    sandbox: Sandbox,
    source: String,
    ranks: u32,
}

impl Program {
    fn build(name: &str, ranks: u32) -> Self {
        let (sandbox, source) =
            (Sandbox::new(), format!("{}/tests/programs/{name}.c", env!("CARGO_MANIFEST_DIR")));
        let mut compiler = Command::new(env::var_os("MPICC").expect("set MPICC"));
        compiler
            .args(["-g", "-Wall", "-Wextra", "-Werror", &source, "-o"])
            .arg(sandbox.path("app"));
        assert!(compiler.status().unwrap().success());
        Self { sandbox, source, ranks }
    }

    fn report(&self, mode: &str) -> Value {
        let launcher = env::var("MPIEXEC").expect("set MPIEXEC");
        let (folder, ranks) = (mode.replace(' ', "-"), self.ranks);
        let words = format!(
            "record -o {folder} --no-report --hang-after 30 -- {launcher} -n {ranks} ./app {mode}"
        );
        let mut command = self.sandbox.command(&words, &[""; 0]);
        let output = command
            .env("TRACE_RECORD_LIBRARY", from_env("TRACE_RECORD_LIBRARY"))
            .stdin(Stdio::null())
            .output()
            .unwrap();
        assert!(output.status.success(), "{mode}: {}", String::from_utf8_lossy(&output.stderr));
        self.sandbox.json("report", &[folder])
    }

    /// Fails with all the modes whose diagnoses are not their truths.
    fn check(&self, cases: &[(&str, &[Truth])]) {
        let modes = cases
            .iter()
            .flat_map(|&(modes, truths)| modes.split_whitespace().map(move |mode| (mode, truths)));
        let faults: Vec<_> = modes
            .filter_map(|(mode, truths)| {
                Some(format!("{mode}: {}", fault(&self.report(mode), truths)?))
            })
            .collect();
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}

fn fault(report: &Value, truths: &[Truth]) -> Option<String> {
    let verdict = |diagnosis: &Value| {
        let mut ranks: Vec<_> =
            diagnosis["ranks"].as_array().unwrap().iter().filter_map(Value::as_u64).collect();
        ranks.sort_unstable();
        (diagnosis["kind"].as_str().unwrap().to_owned(), ranks)
    };
    let diagnoses = report["diagnoses"].as_array().unwrap();
    let found: Vec<_> = diagnoses.iter().map(verdict).collect();
    let blamed =
        diagnoses.iter().filter(|it| it["reason"] != "no_core").flat_map(|it| verdict(it).1);
    let is_found =
        |truth: &Truth| found.iter().any(|(kind, ranks)| (&**kind, &ranks[..]) == *truth);
    let is_guilty = |rank: &u64| truths.iter().any(|truth| truth.1.contains(rank));
    let is_right = truths.iter().all(is_found) && blamed.into_iter().all(|rank| is_guilty(&rank));
    (!is_right).then(|| format!("{found:?}"))
}

#[test]
#[ignore = "needs MPICC, MPIEXEC and TRACE_RECORD_LIBRARY"]
fn with_real_ranks_one_slow_rank_is_found_through_every_way_of_waiting() {
    Program::build("planted", 4).check(&[
        (
            "allreduce recv send isend probe iprobe mprobe test reduce gatherv scatterv alltoallv iallreduce \
             fence finalize paused",
            &[("slow_rank", &[3])],
        ),
        ("balanced", &[]),
        ("moving", &[("moving_imbalance", &[])]),
        ("serial", &[("serialization", &[])]),
    ]);
}

#[test]
#[ignore = "needs MPICC, MPIEXEC and TRACE_RECORD_LIBRARY"]
fn with_real_ranks_the_delay_lies_between_the_calls_on_either_side_of_it() {
    let program = Program::build("planted", 4);
    let source = fs::read_to_string(&program.source).unwrap();
    let line = source.lines().position(|line| line.contains("the cause lies between")).unwrap() + 1;
    let delay = &program.report("phases")["delays"][0];
    assert_eq!(
        [&delay["rank"], &delay["after"]["line"], &delay["before"]["line"]],
        [3, line - 1, line + 1].map(Value::from).each_ref()
    );
}

#[test]
#[ignore = "needs MPICC, MPIEXEC and TRACE_RECORD_LIBRARY"]
fn with_real_ranks_other_shapes_and_two_causes_at_once_are_told_apart() {
    const SLOW: Truth = ("slow_rank", &[2]);
    Program::build("shapes", 6).check(&[
        (
            "persistent waitany sleepy-poll sendrecv ssend scan neighbor subcomm intercomm dup ibcast file epoch once",
            &[SLOW],
        ),
        ("two-ranks", &[SLOW, ("slow_rank", &[4])]),
        ("slow-and-moving", &[SLOW, ("moving_imbalance", &[])]),
        ("slow-and-serial", &[SLOW, ("serialization", &[])]),
        ("most-ranks", &[("imbalance", &[0, 1, 2, 3])]),
        ("master", &[("saturated_master", &[0])]),
        ("stall", &[("late_progress", &[0, 2, 4])]),
        ("moving-halo", &[("moving_imbalance", &[])]),
        ("even-halo", &[]),
    ]);
}

/// Starting a job varies by more than a cure is allowed to, so this compares the main loops. On a busy
/// machine some runs are disturbed, so it asks only for the typical error to be small.
#[test]
#[ignore = "needs MPICC, MPIEXEC and TRACE_RECORD_LIBRARY"]
fn with_real_ranks_a_cure_gains_what_was_predicted() {
    let program = Program::build("cured", 4);
    let seconds = |report: &Value| {
        report["steps"]["end_s"].as_f64().unwrap() - report["steps"]["start_s"].as_f64().unwrap()
    };
    let error = |mode: &str| {
        let [slow, cured] = [mode, &format!("{mode} cured")].map(|it| program.report(it));
        let mut diagnoses = slow["diagnoses"].as_array().unwrap().iter();
        let planted = diagnoses.find(|it| it["kind"] != "no_core").unwrap();
        let gain = planted["gain_s"].as_f64().unwrap();
        ((seconds(&slow) - gain) / seconds(&cured) - 1.0).abs()
    };
    let mut errors = ["sum", "hub", "red-black", "moving", "hidden"].map(error);
    errors.sort_by(f64::total_cmp);
    assert!(errors[errors.len() / 2] < 0.2, "{errors:?}");
}
