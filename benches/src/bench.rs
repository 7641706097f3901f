//! Timing commands on one workload's files.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use trace_bench::Workload;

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
        bench.md5sum = bench.fastest(Command::new("md5sum").args(&bench.files), "none")?;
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

    /// Prints how long `command` takes with `words`, of which the last is its output, and `inputs`.
    pub fn job(
        &self,
        name: &str,
        mut command: Command,
        words: &str,
        inputs: &[impl AsRef<str>],
    ) -> Result<()> {
        let output = words.rsplit(' ').next().unwrap_or_default();
        command.args(words.split(' ')).args(inputs.iter().map(AsRef::as_ref));
        self.report(name, &mut command, output)
    }

    /// Prints how long `command` takes, and the size of the `output` that it writes.
    pub fn report(&self, name: &str, command: &mut Command, output: &str) -> Result<()> {
        let seconds = self.fastest(command, output)?;
        let size = megabytes(&self.folder.path().join(output));
        println!("  {name:26} {seconds:6.2} s {:6.2} x {size:6.0} MB", seconds / self.md5sum);
        self.remove(output)
    }

    /// Runs `command` once, with `words` and the workload's files, and keeps what it writes.
    pub fn prepare(&self, mut command: Command, words: &str) -> Result<()> {
        self.time(command.args(words.split(' ')).args(&self.files)).map(drop)
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.folder.path().join(name);
        if path.exists() { Ok(std::fs::remove_file(path)?) } else { Ok(()) }
    }

    fn fastest(&self, command: &mut Command, output: &str) -> Result<f64> {
        (0..self.runs).try_fold(f64::INFINITY, |best, _| {
            self.remove(output)?;
            Ok(best.min(self.time(command)?))
        })
    }

    fn time(&self, command: &mut Command) -> Result<f64> {
        let start = Instant::now();
        let result = command.current_dir(&self.folder).stdout(Stdio::null()).output();
        let result =
            result.with_context(|| format!("cannot run {}", command.get_program().display()))?;
        ensure!(result.status.success(), "{}", String::from_utf8_lossy(&result.stderr));
        Ok(start.elapsed().as_secs_f64())
    }
}

fn megabytes(path: &Path) -> f64 {
    path.metadata().map_or(0.0, |metadata| metadata.len() as f64 / 1e6)
}
