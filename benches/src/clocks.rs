//! What clock repair costs on wide runs, and on clocks whose drift is not constant.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use trace_bench::{Faults, Hosts, Pattern, Skew, Workload};

use crate::timing::Timing;

/// The pattern, the ranks and the steps of each run. The first is the yardstick.
const WIDE_RUNS: [(Pattern, u32, u32); 7] = [
    (Pattern::Halo, 64, 4000),
    (Pattern::Alltoall, 1024, 1),
    (Pattern::Halo26, 4096, 5),
    (Pattern::Gossip, 1024, 60),
    (Pattern::Rowcol, 4096, 50),
    (Pattern::Halo6, 16_384, 20),
    (Pattern::Churn, 64, 6200),
];

/// Prints the processor time that a merge takes for each byte, against that of a ring. Hosts of
/// several ranks get the `limits` of a login node.
pub fn wide_runs(program: &Path, limits: &str, runs: u32) -> Result<()> {
    for (ranks_of_a_host, limits) in [(32, limits), (1, "true")] {
        println!("\nRanks on a host: {ranks_of_a_host}");
        let mut yardstick = None;
        for (pattern, ranks, steps) in WIDE_RUNS {
            let hosts = Some(Hosts::of(ranks_of_a_host));
            let workload = Workload { hosts, ..Workload::new(pattern, ranks, steps) };
            let (seconds, megabytes) = merge(program, limits, workload, runs)?;
            let ratio = seconds / megabytes / *yardstick.get_or_insert(seconds / megabytes);
            let name = format!("{pattern:?} {ranks} {steps}");
            println!("  {name:18} {megabytes:5.0} MB {seconds:6.2} s CPU {ratio:5.1} x a byte");
        }
    }
    Ok(())
}

/// Prints how much more processor time mixtures take than the same runs with a constant drift.
pub fn mixtures(program: &Path, count: u64, runs: u32) -> Result<()> {
    let mut ratios = Vec::new();
    for seed in 0..count {
        let mixture = Workload::mixture(seed);
        let constant = Workload { skew: Skew::USUAL, faults: Faults::default(), ..mixture.truth() };
        let [mixed, usual] = [mixture, constant].map(|run| merge(program, "true", run, runs));
        ratios.push((mixed?.0 / usual?.0, seed));
    }
    ratios.sort_by(|a, b| b.0.total_cmp(&a.0));
    if let Some((median, _)) = ratios.get(ratios.len() / 2) {
        println!("\n{count} mixtures take a median of {median:.2} x the time of constant drift");
    }
    ratios.iter().take(5).for_each(|(ratio, seed)| println!("  seed {seed}: {ratio:.2} x"));
    Ok(())
}

/// The least processor seconds that a merge takes, and the megabytes that it reads.
fn merge(program: &Path, limits: &str, workload: Workload, runs: u32) -> Result<(f64, f64)> {
    let folder = tempfile::tempdir()?;
    let logs = folder.path().join("logs");
    workload.write(&logs)?;
    let sizes = logs.read_dir()?.map(|file| Ok(file?.metadata()?.len()));
    let bytes = sizes.sum::<Result<u64>>()?;
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!(r#"{limits} && exec "$0" merge -o out.clog2 logs"#));
    shell.arg(program).current_dir(&folder);
    let least = (0..runs)
        .try_fold(Timing::NEVER, |least, _| Timing::of(&mut shell).map(|it| it.min(least)))?;
    Ok((least.processor, bytes as f64 / 1e6))
}
