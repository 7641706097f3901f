//! Generates the benchmark workloads and times `trace-convert` on them.

mod bench;
mod clocks;
mod otf2;
mod pytorch;
mod reader;
mod scaling;
mod timing;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};
use trace_bench::{Pattern, Workload};

use bench::Bench;

/// The name and the arguments of each job, apart from its input. The last is its output.
const JOBS: [(&str, &str); 7] = [
    ("merge, --clock recorded", "merge --clock recorded -o out.clog2"),
    ("merge with clock repair", "merge -o out.clog2"),
    ("to SLOG2", "convert -o out.slog2"),
    ("to .pftrace", "convert -o out.pftrace"),
    ("to JSON", "convert -o out.json"),
    ("to Parquet", "convert -o out.parquet"),
    ("report", "report -o out.txt"),
];

/// The outputs that only `scale` runs.
const FURTHER_JOBS: [(&str, &str); 3] = [
    ("to RLOG", "convert -o out.rlog"),
    ("to DLOG", "convert -o out.dlog"),
    ("to CSV", "convert -o out.csv"),
];

/// `scale` runs this on the longest run and on the widest.
const OVERVIEW: (&str, &str) = ("--overview", "convert --overview -o out.pftrace");

/// The steps of all ranks together that make 9.9 M records.
const STEPS: u32 = 819_200;

/// A login node's limits: 256 MB of data, and 1,024 open files.
const LIMITS: &str = "ulimit -d 262144 && ulimit -n 1024";

/// Times trace-convert on generated runs, as multiples of md5sum over the same files.
#[derive(Parser)]
struct Args {
    #[command(subcommand)]
    instead: Option<Instead>,
    /// Time only halo runs, of so many ranks [default: 64,1024 and the backlog]
    #[arg(long, value_delimiter = ',')]
    ranks: Option<Vec<u32>>,
    /// Runs of each job, of which the fastest counts
    #[arg(long, default_value_t = 5)]
    runs: u32,
    /// The program to time [default: a release build of this workspace]
    #[arg(long, value_parser = existing_file)]
    program: Option<PathBuf>,
    /// Another build of the program, such as the last release's, to time in turns with it
    #[arg(long, value_parser = existing_file)]
    baseline: Option<PathBuf>,
    /// MPE's clog2_join, to time beside ours
    #[arg(long, value_parser = existing_file)]
    clog2_join: Option<PathBuf>,
    /// MPE's clog2TOslog2.jar, to time beside ours
    #[arg(long, value_parser = existing_file)]
    clog2_to_slog2: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Instead {
    /// Run every job at ten times the length, and on 16,384 ranks, under a login node's limits
    Scale,
    /// Show the busiest of 32 threads' share of the processor time, at 64 and 16,384 ranks
    Threads,
    /// Show what ten times the threads of a rank, or the messages of an all-to-all, cost
    Growth,
    /// Time merges of wide runs, and of runs with the clocks and faults of real clusters
    Clocks {
        /// How many seeded mixtures of pattern, clocks and faults to time
        #[arg(long, default_value_t = 500)]
        mixtures: u64,
    },
    /// Convert to OTF2 and back under those limits, and time reading beside otf2-print
    Otf2 {
        /// Only time reading, on this archive
        archive: Option<PathBuf>,
    },
    /// Merge the traces of a PyTorch job under those limits, beside Python's json
    Pytorch {
        /// The size of each of the eight files
        #[arg(long, default_value_t = 500)]
        megabytes: u64,
    },
    /// Only write a workload's per-rank files
    Generate { pattern: Pattern, ranks: u32, steps: u32, folder: PathBuf },
}

fn main() -> Result<()> {
    let args = Args::parse();
    let program = || args.program.clone().map_or_else(build_program, Ok);
    match &args.instead {
        None => speed(&args, &program()?),
        Some(Instead::Scale) => scale(&program()?, args.runs),
        Some(Instead::Threads) => {
            scaling::shares(&program()?, args.ranks.as_deref().unwrap_or(&[64, 16_384]), STEPS)
        }
        Some(Instead::Growth) => scaling::growth(&program()?, args.runs),
        Some(Instead::Clocks { mixtures }) => {
            clocks::mixtures(&program()?, *mixtures, args.runs)?;
            clocks::wide_runs(&program()?, LIMITS, args.runs)
        }
        Some(Instead::Otf2 { archive: Some(archive) }) => otf2::read(archive, args.runs),
        Some(Instead::Otf2 { archive: None }) => {
            let program = program()?;
            otf2::convert(|limits| under(limits, &program), LIMITS, STEPS, args.runs)
        }
        Some(Instead::Pytorch { megabytes }) => {
            let program = program()?;
            pytorch::merge(|| under(LIMITS, &program), *megabytes, args.runs)
        }
        Some(Instead::Generate { pattern, ranks, steps, folder }) => {
            Ok(Workload::new(*pattern, *ranks, *steps).write(folder)?)
        }
    }
}

/// Its absolute path, since the jobs run in another folder.
fn existing_file(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}

/// Builds the program beside this one.
fn build_program() -> Result<PathBuf> {
    ensure!(!cfg!(debug_assertions), "run this with --release");
    let status = Command::new(env!("CARGO"))
        .args(["build", "--release", "--quiet", "-p", "trace-convert"])
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
        .status()?;
    ensure!(status.success(), "the build failed");
    Ok(std::env::current_exe()?.with_file_name("trace-convert"))
}

fn speed(args: &Args, program: &Path) -> Result<()> {
    let both = || [program].into_iter().chain(args.baseline.as_deref()).map(Command::new).collect();
    for &ranks in args.ranks.as_deref().unwrap_or(&[64, 1024]) {
        let bench = Bench::new(Workload::new(Pattern::Halo, ranks, STEPS / ranks), args.runs)?;
        let rate = reader::records_a_second(&bench.paths(), args.runs)?;
        println!("  {:26} {:6.0} M records a second", "clog2::Reader", rate / 1e6);
        let mut cat = Command::new("sh");
        cat.args(["-c", r#"cat "$@" > out.cat"#, "sh"]).args(&bench.files);
        bench.report("cat", vec![cat], "out.cat")?;
        for (name, words) in JOBS {
            bench.job(name, both(), words, &bench.files)?;
        }
        if let Some(join) = &args.clog2_join {
            let mut join = Command::new(join);
            join.args(&bench.files);
            bench.report("MPE: clog2_join", vec![join], "merged.clog2")?;
        }
        if let Some(jar) = &args.clog2_to_slog2 {
            // Skewed clocks would make it several times as slow.
            bench.prepare(Command::new(program), "merge -o merged.clog2")?;
            let mut java = Command::new("java");
            java.arg("-jar").arg(jar);
            bench.job("MPE: clog2TOslog2", vec![java], "-o mpe.slog2", &["merged.clog2"])?;
        }
    }
    if args.ranks.is_some() {
        return Ok(());
    }
    let bench = Bench::new(Workload::new(Pattern::Backlog, 2, 1_000_000), args.runs)?;
    JOBS.into_iter().try_for_each(|(name, words)| bench.job(name, both(), words, &bench.files))
}

fn under(limits: &str, program: &Path) -> Command {
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!(r#"{limits} && exec "$0" "$@""#)).arg(program);
    shell
}

fn scale(program: &Path, runs: u32) -> Result<()> {
    let limited = || under(LIMITS, program);
    for length in [1, 10] {
        let bench = Bench::new(Workload::new(Pattern::Halo, 64, length * STEPS / 64), runs)?;
        for (name, words) in JOBS.into_iter().chain(FURTHER_JOBS).chain([OVERVIEW]) {
            bench.job(name, vec![limited()], words, &bench.files)?;
        }
        for merged in ["merged.clog2", "merged.clog2.zst"] {
            bench.prepare(limited(), &format!("merge -o {merged}"))?;
            bench.job(
                &format!("{merged}, .pftrace"),
                vec![limited()],
                "convert -o out.pftrace",
                &[merged],
            )?;
            bench.remove(merged)?;
        }
    }
    let bench = Bench::new(Workload::new(Pattern::Halo, 16_384, STEPS / 16_384), runs)?;
    JOBS[..2]
        .iter()
        .chain([&OVERVIEW])
        .try_for_each(|(name, words)| bench.job(name, vec![limited()], words, &bench.files))
}
