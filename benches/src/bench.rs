//! Timing commands on one workload's files.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use trace_bench::Workload;

use crate::timing::Timing;

/// One workload's files, and the yardstick for them.
pub struct Bench {
    folder: tempfile::TempDir,
    /// Their names in the folder, where every command runs.
    pub files: Vec<String>,
    runs: u32,
    md5sum: f64,
}

impl Bench {
    pub fn new(workload: Workload, runs: u32) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        workload.write(folder.path())?;
        let files = (0..workload.ranks).map(|rank| format!("rank{rank}.clog2")).collect();
        let mut bench = Self { folder, files, runs, md5sum: 0.0 };
        let paths = bench.paths();
        // Writing them back to disk would take a core from the first jobs.
        paths.iter().try_for_each(|path| std::fs::File::open(path)?.sync_all())?;
        bench.md5sum = {
            let mut md5sum = Command::new("md5sum");
            md5sum.args(&bench.files);
            bench.fastest(&mut [md5sum], "none")?[0].wall
        };
        let size: f64 = paths.iter().map(|path| megabytes(path)).sum();
        println!(
            "\n{:?}, {} ranks, {size:.0} MB: md5sum takes {:.2} s",
            workload.pattern, workload.ranks, bench.md5sum
        );
        Ok(bench)
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.files.iter().map(|name| self.folder.path().join(name)).collect()
    }

    /// Prints how long `programs` take with `words`, of which the last is their output, and `inputs`.
    pub fn job(
        &self,
        name: &str,
        mut programs: Vec<Command>,
        words: &str,
        inputs: &[impl AsRef<str>],
    ) -> Result<()> {
        for program in &mut programs {
            program.args(words.split(' ')).args(inputs.iter().map(AsRef::as_ref));
        }
        self.report(name, programs, words.rsplit(' ').next().unwrap_or_default())
    }

    /// Prints how long the first of `commands` takes, and the size of the `output` that it writes.
    /// Any other is a baseline, whose times are shown with the ratio of the first's to them.
    pub fn report(&self, name: &str, mut commands: Vec<Command>, output: &str) -> Result<()> {
        // The first runs last, so that the output which remains is its own.
        commands.reverse();
        let mut timings = self.fastest(&mut commands, output)?;
        let Some(Timing { wall, processor }) = timings.pop() else { return Ok(()) };
        let (multiple, size) = (wall / self.md5sum, megabytes(&self.folder.path().join(output)));
        print!("  {name:26} {wall:6.2} s {multiple:6.2} x {processor:6.2} s CPU {size:6.0} MB");
        for baseline in timings {
            print!(
                "   {:4.2} x the baseline's {:5.2} s, {:4.2} x its {:5.2} s CPU",
                wall / baseline.wall,
                baseline.wall,
                processor / baseline.processor,
                baseline.processor
            );
        }
        println!();
        self.remove(output)
    }

    /// Runs `command` once, with `words` and the workload's files, and keeps what it writes.
    pub fn prepare(&self, mut command: Command, words: &str) -> Result<()> {
        Timing::of(command.args(words.split(' ')).args(&self.files).current_dir(&self.folder))
            .map(drop)
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.folder.path().join(name);
        if path.exists() { Ok(std::fs::remove_file(path)?) } else { Ok(()) }
    }

    /// The least times of each command. They run in turns, so that a busy minute slows them alike.
    fn fastest(&self, commands: &mut [Command], output: &str) -> Result<Vec<Timing>> {
        let mut least = vec![Timing::NEVER; commands.len()];
        for _ in 0..self.runs {
            for (command, least) in commands.iter_mut().zip(&mut least) {
                self.remove(output)?;
                *least = least.min(Timing::of(command.current_dir(&self.folder))?);
            }
        }
        Ok(least)
    }
}

fn megabytes(path: &Path) -> f64 {
    path.metadata().map_or(0.0, |metadata| metadata.len() as f64 / 1e6)
}
