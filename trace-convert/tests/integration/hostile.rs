//! Small files that claim huge counts, sizes or times, under a login node's limit on memory.

use crate::common::{Sandbox, fixture};
use fastrand::Rng;

const SEEDS: [&str; 9] = [
    "released/31b38fc/recorder-requests/rank0.clog2.zst",
    "mpe/user/mpe.clog2",
    "mpe/comms/mpe.clog2",
    "mpe/resync/mpe.clog2",
    "mpe/threads/mpe.clog2",
    "mpe/user/mpe.slog2",
    "rlog/legacyA/log0.irlog",
    "rlog/legacyB/legacyB.rlog",
    "rlog/fanin3/fanin3.rlog",
];

const JOBS: [&str; 16] = [
    "convert -o out.clog2",
    "convert -o out.slog2",
    "convert -o out.json",
    "convert -o out.pftrace",
    "convert -o out.rlog",
    "convert -o out.dlog",
    "convert -o out.csv --from 0.001",
    "convert -o out.parquet --waits",
    "convert -o out.otf2",
    "convert -o out.pftrace --overview",
    "clocks -o out.clocks",
    "report -o out.html",
    "report --json",
    "check",
    "info",
    "dump",
];

const COUNTS: [i32; 9] = [0, 1, 11, -1, 65_535, 1_048_575, 999_999_999, i32::MAX, i32::MIN];
const TIMES: [f64; 7] = [f64::NAN, f64::INFINITY, 3.9e9, -3.9e9, 1e300, 5e-324, 1000.0];

/// The start of a real file, with extreme numbers written over a few of its fields.
fn hostile(name: &str, random: &mut Rng) -> Vec<u8> {
    let mut bytes = trace_format::Input::open(fixture(name)).unwrap().bytes().to_vec();
    bytes.truncate(random.usize(4_000..30_000));
    for _ in 0..random.usize(1..12) {
        let mut number = match random.bool() {
            true => random.choice(COUNTS).unwrap().to_be_bytes().to_vec(),
            false => random.choice(TIMES).unwrap().to_be_bytes().to_vec(),
        };
        if name.ends_with("rlog") || name.starts_with("released") {
            number.reverse();
        }
        let at = random.usize(..bytes.len() / 4 - 2) * 4;
        bytes[at..at + number.len()].copy_from_slice(&number);
    }
    bytes
}

/// Runs `job` on `bytes`, and says whether it gave a result. If not, its error must name the file.
fn gives_a_result(job: &str, bytes: &[u8], name: &str) -> bool {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("input"), bytes).unwrap();
    let outcome = sandbox.after("ulimit -d 262144", &format!("{job} input")).output().unwrap();
    let stderr = String::from_utf8_lossy(&outcome.stderr);
    // `check` has a status of its own for its findings.
    if !matches!(outcome.status.code(), Some(0 | 3)) {
        let is_refused = outcome.status.code() == Some(1) && stderr.contains("error: input");
        assert!(is_refused, "{job} on {name}: {stderr}");
        return false;
    }
    let output = job.split(' ').find(|word| word.starts_with("out."));
    let result = output.map_or(outcome.stdout, |name| sandbox.read(name));
    assert!(!result.is_empty(), "{job} on {name} wrote nothing");
    true
}

#[test]
fn every_job_ends_with_a_result_or_an_error_that_names_the_file() {
    let mut random = Rng::with_seed(1);
    let results =
        SEEDS.map(|name| JOBS.map(|job| gives_a_result(job, &hostile(name, &mut random), name)));

    // Damage is normal, so refusing every file is no way to pass, for any format or any job.
    for (name, by_job) in SEEDS.iter().zip(&results) {
        let count = by_job.iter().filter(|&&has_result| has_result).count();
        assert!(count >= JOBS.len() / 2, "only {count} jobs got anything from {name}");
    }
    for (index, job) in JOBS.iter().enumerate() {
        let count = results.iter().filter(|by_job| by_job[index]).count();
        assert!(count >= SEEDS.len() / 2, "`{job}` got something from only {count} files");
    }
}
