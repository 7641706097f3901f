//! What the processes of the command have reported of themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tempfile::TempDir;
use trace_format::log::job::{self, Inbox, Notice};

use super::run::RecordedRun;

/// How long ranks get to close their logs after the command has ended.
const CLOSING: Duration = Duration::from_secs(10);

pub struct Job {
    /// Ranks on other hosts must reach it, so it is among the logs.
    folder: TempDir,
    _output: NewFolder,
    inbox: Inbox,
    /// The runs that the command has started, the oldest first.
    pub runs: Vec<RecordedRun>,
    /// The hosts that launchers were given, if any launcher was seen.
    pub launched_on: Option<BTreeSet<String>>,
    pub was_submitted: bool,
    /// Whether any process has called `MPI_Init`.
    pub has_started_mpi: bool,
    /// The processes on each host that are in `MPI_Init`, and when one last entered or left it.
    pub starting: BTreeMap<String, BTreeSet<u32>>,
    pub last_start: Option<Instant>,
    /// Whether one of those has just said that it is stuck there.
    pub is_stuck_starting: bool,
    /// How many processes were each alone in their world, though a launcher started several.
    pub isolated: u32,
    pub first_warning: Option<String>,
}

/// The output folder, if `record` has made it. It is removed again if it stays empty.
struct NewFolder(Option<PathBuf>);

impl Drop for NewFolder {
    fn drop(&mut self) {
        self.0.as_ref().map(fs::remove_dir);
    }
}

impl Job {
    pub fn new(output: &Path) -> Result<Self> {
        let _output = NewFolder((!output.exists()).then(|| output.to_owned()));
        let folder = std::path::absolute(output)
            .and_then(|output| fs::create_dir_all(&output).map(|()| output))
            .and_then(|output| tempfile::Builder::new().prefix(".job-").tempdir_in(output))
            .with_context(|| format!("cannot record into {}", output.display()))?;
        Ok(Self {
            inbox: Inbox::new(folder.path()),
            folder,
            _output,
            runs: Vec::new(),
            launched_on: None,
            was_submitted: false,
            has_started_mpi: false,
            starting: BTreeMap::new(),
            last_start: None,
            is_stuck_starting: false,
            isolated: 0,
            first_warning: None,
        })
    }

    /// The variable that tells a process where to report, and so marks it as one of this job's.
    pub fn variable(&self) -> (&'static str, &Path) {
        (job::FOLDER, self.folder.path())
    }

    /// Why its processes cannot have reported anything, if the disk is to blame.
    pub fn obstacle(&self) -> Option<std::io::Error> {
        fs::write(self.folder.path().join("probe"), [0; 4096]).err()
    }

    pub fn files_read(&self) -> usize {
        self.runs.iter().map(RecordedRun::files_read).sum()
    }

    /// Takes in what has been reported since the last time, and starts another look at the logs.
    pub fn update(&mut self) {
        self.runs.iter_mut().for_each(RecordedRun::look_again);
        self.is_stuck_starting = false;
        for (host, notice) in self.inbox.take() {
            match notice {
                Notice::Launching(hosts) => self.launched_on.get_or_insert_default().extend(hosts),
                Notice::Submitting => self.was_submitted = true,
                Notice::Starting(process) => {
                    self.starting.entry(host).or_default().insert(process);
                    (self.has_started_mpi, self.last_start) = (true, Some(Instant::now()));
                }
                Notice::StuckStarting => self.is_stuck_starting = true,
                Notice::Started(process) => {
                    self.starting.entry(host).or_default().remove(&process);
                    self.last_start = Some(Instant::now());
                }
                Notice::Joined { run_id, ranks, folder } => {
                    let position = self.runs.binary_search_by_key(&run_id, |run| run.id);
                    let position = position.unwrap_or_else(|position| {
                        self.runs.insert(position, RecordedRun::new(run_id, ranks, folder));
                        position
                    });
                    self.runs[position].hosts.insert(host);
                }
                Notice::Isolated(_) => self.isolated += 1,
                Notice::Warning(text) => _ = self.first_warning.get_or_insert(text),
            }
        }
        self.starting.retain(|_, processes| !processes.is_empty());
    }

    /// Waits a little for ranks that outlive the command, as the others do under `srun record`.
    pub fn wait_for_logs(&mut self) {
        self.update();
        let start = Instant::now();
        while start.elapsed() < CLOSING && self.runs.last_mut().is_some_and(RecordedRun::is_live) {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}
