//! The number of threads changes no output, and breaks no limit.
#![cfg(target_os = "linux")]

use trace_bench::{Pattern, Workload};

use crate::common::Sandbox;

/// The run is wide enough for dozens of groups of ranks, and for a fit in several parts.
#[test]
fn a_hundred_threads_in_256_mb_write_the_bytes_of_one() {
    let sandbox = Sandbox::new();
    Workload::new(Pattern::Halo, 130, 20).write(&sandbox.path("logs")).unwrap();
    let converted =
        ["clog2", "pftrace", "parquet"].map(|format| format!("convert -o - --to {format}"));
    for words in converted.iter().map(String::as_str).chain(["clocks -o -", "report --json"]) {
        let [one, many] = [1, 100].map(|threads| {
            let words = format!("{words} logs --threads {threads}");
            let outcome = sandbox.after("ulimit -d 262144", &words).output().unwrap();
            assert!(outcome.status.success(), "{}", String::from_utf8_lossy(&outcome.stderr));
            outcome.stdout
        });
        assert!(!one.is_empty() && one == many, "{words}");
    }
}
