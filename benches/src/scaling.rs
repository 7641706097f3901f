//! How the work divides among threads, and how it grows with a run. Both are in processor time,
//! so they can be measured on a small machine.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;
use trace_bench::{Pattern, Workload};

use crate::timing::{self, Timing};

const MERGE: &str = "merge -o out.clog2";
const REPORT: &str = "report -o out.txt";
const DIVIDED: [&str; 5] =
    [MERGE, "convert -o out.pftrace", "convert -o out.parquet", "clocks -o out.clocks", REPORT];

/// Prints the share of the busiest of 32 threads, on halo runs that have `steps` on all ranks together.
pub fn shares(program: &Path, widths: &[u32], steps: u32) -> Result<()> {
    for &ranks in widths {
        println!("\nHalo, {ranks} ranks, --threads 32");
        let folder = written(Workload::new(Pattern::Halo, ranks, steps / ranks))?;
        for words in DIVIDED {
            let mut command = job(program, words, &folder);
            let (busiest, all) = timing::busiest_thread(command.args(["--threads", "32"]))?;
            let percent = 100.0 * busiest / all;
            println!(
                "  {words:24} the busiest has {percent:3.0}%: {busiest:5.2} of {all:5.2} s CPU"
            );
        }
    }
    Ok(())
}

/// Prints the processor time of a run, and of one that has ten times as much of something.
pub fn growth(program: &Path, runs: u32) -> Result<()> {
    let threads = [4000, 40_000].map(|steps| Workload::new(Pattern::Threads, 4, steps));
    let messages = [648, 2048].map(|ranks| Workload::new(Pattern::Alltoall, ranks, 1));
    for (what, [small, large]) in [
        ("200 and 2,000 threads of a rank", threads),
        ("An all-to-all of 648 and 2,048 ranks", messages),
    ] {
        println!("\n{what}");
        let folders = [written(small)?, written(large)?];
        for words in [MERGE, REPORT] {
            let mut least = [f64::INFINITY; 2];
            for _ in 0..runs {
                for (least, folder) in least.iter_mut().zip(&folders) {
                    *least = least.min(Timing::of(&mut job(program, words, folder))?.processor);
                }
            }
            let [small, large] = least;
            println!("  {words:24} {:4.1} x: {small:5.2} and {large:5.2} s CPU", large / small);
        }
    }
    Ok(())
}

fn written(workload: Workload) -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    workload.write(&folder.path().join("logs"))?;
    Ok(folder)
}

fn job(program: &Path, words: &str, folder: &TempDir) -> Command {
    let mut command = Command::new(program);
    command.args(words.split(' ')).args(["--quiet", "logs"]).current_dir(folder);
    command
}
