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

    /// Whether no rank has got anywhere for the time given, which it then says. It may be asked often.
    pub fn has_hung(&mut self, console: &Console) -> bool {
        let Some(limit) = self.hang_after else { return false };
        if self.last_look.elapsed() < Duration::from_secs_f64((limit / LOOKS).clamp(0.05, 5.0)) {
            return false;
        }
        self.last_look = Instant::now();
        let mut is_any_stuck = false;
        for log in self.new_runs().iter().flat_map(|run| logs_in(run)) {
            let Ok(status) = Status::read(&log) else { return false };
            match status.ending {
                Ending::Finished => {}
                // The rank's own clock says so, however late its file system shows us the log.
                Ending::Alive if status.alive - status.progressed >= limit => is_any_stuck = true,
                Ending::Alive if self.silence(log.clone(), status.alive) >= limit => {}
                Ending::Alive => return false,
                _ => {
                    let log = log.display();
                    console.tell(&format!(
                        "warning: {log} has stopped, so --hang-after can no longer tell a hang"
                    ));
                    self.hang_after = None;
                    return false;
                }
            }
        }
        if is_any_stuck {
            console
                .tell(&format!("no rank has got anywhere for {}; ending the job", duration(limit)));
        }
        is_any_stuck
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
    runs.extend(own.map(|status| (status.run_id, folder.to_owned())));
    runs.sort();
    runs
}
