//! Watching the folder that a job records into: which runs are new, and whether they get anywhere.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use trace_convert::reruns::{logs_in, subfolders};
use trace_convert::text::duration;
use trace_format::log::Status;
use trace_format::{Ending, Time};

use crate::console::Console;

/// How often the logs are looked at, in the time after which a job counts as hung.
const LOOKS: f64 = 8.0;

pub struct Watch<'a> {
    folder: &'a Path,
    /// The runs that were there before.
    old_runs: Vec<(u64, PathBuf)>,
    hang_after: Option<f64>,
    last_look: Instant,
    /// For each log, its rank's last sign of life, and when that was first seen.
    pulses: HashMap<PathBuf, (Time, Instant)>,
}

impl<'a> Watch<'a> {
    pub fn new(folder: &'a Path, hang_after: Option<f64>) -> Self {
        Self {
            folder,
            old_runs: runs(folder),
            hang_after,
            last_look: Instant::now(),
            pulses: HashMap::new(),
        }
    }

    /// The folders of the runs that have been recorded since, the oldest first.
    pub fn new_runs(&self) -> Vec<PathBuf> {
        let new = runs(self.folder).into_iter().filter(|run| !self.old_runs.contains(run));
        new.map(|(_, folder)| folder).collect()
    }

    /// If no rank has got anywhere for the time given, says so, and returns the folder of the run
    /// and that time. It may be asked often.
    pub fn hung_run(&mut self, console: &Console) -> Option<(PathBuf, f64)> {
        let limit = self.hang_after?;
        if self.last_look.elapsed() < Duration::from_secs_f64((limit / LOOKS).clamp(0.05, 5.0)) {
            return None;
        }
        self.last_look = Instant::now();
        let (mut stuck, mut is_any_moving) = (None, false);
        for run in self.new_runs() {
            for log in logs_in(&run) {
                // A log that is being created has no status yet.
                let status = Status::read(&log).ok().filter(|status| {
                    status.ending != Ending::Cut || status.alive > Time::default()
                })?;
                match status.ending {
                    Ending::Finished => {}
                    // The rank's own clock says so, however late its file system shows us the log.
                    Ending::Alive if status.alive - status.progressed >= limit => {
                        stuck = Some(run.clone())
                    }
                    Ending::Alive => is_any_moving |= self.silence(log, status.alive) < limit,
                    _ => {
                        let log = log.display();
                        console.tell(&format!(
                            "warning: {log} has stopped, so --hang-after can no longer tell a hang"
                        ));
                        self.hang_after = None;
                        return None;
                    }
                }
            }
        }
        let run = stuck.filter(|_| !is_any_moving)?;
        console.tell(&format!("no rank has got anywhere for {}; ending the job", duration(limit)));
        Some((run, limit))
    }

    /// The seconds for which a rank has shown no sign of life.
    fn silence(&mut self, log: PathBuf, alive: Time) -> f64 {
        let pulse = self.pulses.entry(log).or_insert((alive, Instant::now()));
        if pulse.0 != alive {
            *pulse = (alive, Instant::now());
        }
        pulse.1.elapsed().as_secs_f64()
    }
}

/// The runs in a folder and in its subfolders, each with its id, the oldest first.
fn runs(folder: &Path) -> Vec<(u64, PathBuf)> {
    let mut runs = subfolders(folder);
    // Logs of an earlier and larger run may lie beside those that have replaced the others.
    let first = Status::read(folder.join("rank0.clog2")).ok();
    let own = first.or_else(|| logs_in(folder).find_map(|log| Status::read(log).ok()));
    if let Some(Status { run_id, .. }) = own {
        runs.insert(runs.partition_point(|run| run.0 < run_id), (run_id, folder.to_owned()));
    }
    runs
}
