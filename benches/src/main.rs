//! Generates the benchmark workloads and times `trace-convert` on them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};
use trace_bench::{Pattern, Workload};
use trace_format::{Input, clog2};

/// The arguments of each job, apart from its input, and the name of its output.
const JOBS: [(&str, &str, &str); 6] = [
    ("merge, --clock recorded", "merge --clock recorded", "out.clog2"),
    ("merge with clock repair", "merge", "out.clog2"),
    ("to SLOG2", "convert", "out.slog2"),
    ("to .pftrace", "convert", "out.pftrace"),
    ("to JSON", "convert", "out.json"),
    ("report", "report", "out.txt"),
];

/// Times trace-convert on generated runs, as multiples of md5sum over the same files.
#[derive(Parser)]
struct Args {
    #[command(subcommand)]
    generate: Option<Generate>,
    /// The ranks of each halo run
    #[arg(long, value_delimiter = ',', default_value = "64,1024")]
    ranks: Vec<u32>,
    /// How many times 9.9 M records each run has
    #[arg(long, default_value_t = 1.0)]
    length: f64,
    /// Runs of each job, of which the fastest counts
    #[arg(long, default_value_t = 5)]
    runs: u32,
    /// The program to time [default: a release build of this workspace]
    #[arg(long)]
    program: Option<PathBuf>,
    /// MPE's clog2_join, to time beside ours
    #[arg(long)]
    clog2_join: Option<PathBuf>,
    /// MPE's clog2TOslog2.jar, to time beside ours
    #[arg(long)]
    clog2_to_slog2: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Generate {
    /// Only write a workload's per-rank files
    Generate { pattern: Pattern, ranks: u32, steps: u32, folder: PathBuf },
}

fn main() -> Result<()> {
    let args = Args::parse();
    if let Some(Generate::Generate { pattern, ranks, steps, folder }) = &args.generate {
        return Ok(Workload::new(*pattern, *ranks, *steps).write(folder)?);
    }
    let program =
        args.program.as_ref().map_or_else(build_program, |path| Ok(path.canonicalize()?))?;
    for &ranks in &args.ranks {
        let bench = Bench::new(
            Workload::new(Pattern::Halo, ranks, (args.length * 819_200.0) as u32 / ranks),
            args.runs,
        )?;
        bench.read_records()?;
        for (name, words, output) in JOBS {
            bench.job(
                name,
                Command::new(&program)
                    .args(words.split(' '))
                    .args(["-q", "-o", output])
                    .args(&bench.files),
                output,
            )?;
        }
        bench.mpe(&args, &program)?;
    }
    let bench = Bench::new(Workload::new(Pattern::Backlog, 2, 1_000_000), args.runs)?;
    bench.job(
        "to .pftrace",
        Command::new(&program).args(["convert", "-q", "-o", "out.pftrace"]).args(&bench.files),
        "out.pftrace",
    )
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

/// One workload's files, and the yardstick for them.
struct Bench {
    folder: tempfile::TempDir,
    files: Vec<PathBuf>,
    runs: u32,
    md5sum: f64,
}

impl Bench {
    fn new(workload: Workload, runs: u32) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        workload.write(folder.path())?;
        let files: Vec<_> = (0..workload.ranks)
            .map(|rank| folder.path().join(format!("rank{rank}.clog2")))
            .collect();
        let mut bench = Self { folder, files, runs, md5sum: 0.0 };
        bench.md5sum = bench.fastest(Command::new("md5sum").args(&bench.files), "none")?;
        let size: f64 = bench.files.iter().map(|file| megabytes(file)).sum();
        println!(
            "\n{:?}, {} ranks, {size:.0} MB: md5sum takes {:.2} s",
            workload.pattern, workload.ranks, bench.md5sum
        );
        Ok(bench)
    }

    fn job(&self, name: &str, command: &mut Command, output: &str) -> Result<()> {
        let seconds = self.fastest(command, output)?;
        let path = self.folder.path().join(output);
        println!(
            "  {name:26} {seconds:6.2} s {:6.2} x {:6.0} MB",
            seconds / self.md5sum,
            megabytes(&path)
        );
        Ok(std::fs::remove_file(path)?)
    }

    fn fastest(&self, command: &mut Command, output: &str) -> Result<f64> {
        command.current_dir(&self.folder).stdout(Stdio::null());
        (0..self.runs).try_fold(f64::INFINITY, |best, _| {
            let path = self.folder.path().join(output);
            if path.exists() {
                std::fs::remove_file(path)?;
            }
            let start = Instant::now();
            let result = command
                .output()
                .with_context(|| format!("cannot run {}", command.get_program().display()))?;
            ensure!(result.status.success(), "{}", String::from_utf8_lossy(&result.stderr));
            Ok(best.min(start.elapsed().as_secs_f64()))
        })
    }

    /// The library's reader alone, on one core.
    fn read_records(&self) -> Result<()> {
        let inputs = self.files.iter().map(Input::open).collect::<Result<Vec<_>, _>>()?;
        let mut best: f64 = 0.0;
        for _ in 0..self.runs {
            let (start, mut records, mut digest) = (Instant::now(), 0_u32, 0);
            for input in &inputs {
                for record in clog2::Reader::new(input.bytes())?.records() {
                    digest ^= digest_of(&record?);
                    records += 1;
                }
            }
            std::hint::black_box(digest);
            best = best.max(f64::from(records) / start.elapsed().as_secs_f64());
        }
        println!("  {:26} {:6.0} M records a second", "clog2::Reader", best / 1e6);
        Ok(())
    }

    fn mpe(&self, args: &Args, program: &Path) -> Result<()> {
        if let Some(join) = &args.clog2_join {
            self.job(
                "MPE: clog2_join",
                Command::new(join.canonicalize()?).args(["-o", "mpe.clog2"]).args(&self.files),
                "mpe.clog2",
            )?;
        }
        if let Some(jar) = &args.clog2_to_slog2 {
            self.fastest(
                Command::new(program).args(["merge", "--clock", "recorded"]).args(&self.files),
                "merged.clog2",
            )?;
            let words = ["-o", "mpe.slog2", "merged.clog2"].map(OsStr::new);
            self.job(
                "MPE: clog2TOslog2",
                Command::new("java").arg("-jar").arg(jar.canonicalize()?).args(words),
                "mpe.slog2",
            )?;
        }
        Ok(())
    }
}

/// Uses every field of a record's header, and those of an event or a message.
#[inline]
fn digest_of(record: &clog2::Record<'_>) -> i32 {
    let body = match record.body {
        clog2::Body::Event(event) => event,
        clog2::Body::Message(half) => half.event ^ half.peer ^ half.tag ^ half.bytes,
        _ => 0,
    };
    record.time.seconds().to_bits() as i32 ^ record.comm ^ record.rank ^ record.thread ^ body
}

fn megabytes(path: &Path) -> f64 {
    path.metadata().map_or(0.0, |metadata| metadata.len() as f64 / 1e6)
}
