//! The diagnosis of real MPI programs whose problems are planted. `.ci/steps/diagnosis` runs these.
//!
//! On a machine with fewer cores than ranks, MPI's own time is large and varies. So a diagnosis
//! that names nobody may stand beside the planted ones, and none that names anybody may.
#![cfg(target_os = "linux")]

mod common;

use std::process::{Command, Stdio};
use std::{env, fs};

use common::{Sandbox, from_env};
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
        let words =
            format!("record -o {mode} --hang-after 30 -- {launcher} -n {} ./app", self.ranks);
        let mut command = self.sandbox.command(&words, &[mode]);
        let output = command
            .env("TRACE_RECORD_LIBRARY", from_env("TRACE_RECORD_LIBRARY"))
            .stdin(Stdio::null())
            .output()
            .unwrap();
        assert!(output.status.success(), "{mode}: {}", String::from_utf8_lossy(&output.stderr));
        self.sandbox.json("report", &[mode])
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
    let found: Vec<_> = report["diagnoses"].as_array().unwrap().iter().map(verdict).collect();
    let is_found =
        |truth: &Truth| found.iter().any(|(kind, ranks)| (&**kind, &ranks[..]) == *truth);
    let is_guilty = |rank: &u64| truths.iter().any(|truth| truth.1.contains(rank));
    let is_right =
        truths.iter().all(is_found) && found.iter().flat_map(|verdict| &verdict.1).all(is_guilty);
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
