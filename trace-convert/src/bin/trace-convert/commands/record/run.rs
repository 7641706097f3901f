//! One MPI run of the job, as the starts of its logs show it while it goes on.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Instant;

use trace_format::log::{Status, job};
use trace_format::{Ending, Time};

use super::budget::{Budget, Size};

/// A rank shows ten signs of life a second. After this many seconds without one it counts as gone.
const SILENCE: f64 = 0.5;

pub struct RecordedRun {
    pub id: u64,
    pub ranks: u32,
    pub folder: PathBuf,
    /// The hosts on which a rank has started its log.
    pub hosts: BTreeSet<String>,
    /// Each rank's last sign of life, and when that was first seen.
    pulses: HashMap<u32, (Time, Instant)>,
    /// What the present look has seen of each log. It reads none twice.
    seen: HashMap<u32, Option<(Status, Sighting)>>,
    /// A rank that was getting on at the last look. While it does, no other log needs reading.
    witness: u32,
    is_finished: bool,
    has_order_to_end: bool,
}

/// How a run stands. Of several runs, the one that comes last in this order decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// Each rank has finished or died.
    Over,
    /// No rank has got anywhere in the time that was asked about.
    Still,
    /// The same goes for all that can be seen, but some logs are missing or have stopped.
    Unknown,
    Moving,
}

/// What one look at a log shows.
#[derive(Clone, Copy)]
struct Sighting {
    /// The seconds for which the rank has got nowhere, by its own clock.
    standstill: f64,
    /// The seconds since its last sign of life, unless it has not been seen before.
    silence: Option<f64>,
}

impl RecordedRun {
    pub fn new(id: u64, ranks: u32, folder: PathBuf) -> Self {
        let (hosts, pulses, seen) = Default::default();
        let (is_finished, has_order_to_end) = (false, false);
        Self { id, ranks, folder, hosts, pulses, seen, witness: 0, is_finished, has_order_to_end }
    }

    pub fn look_again(&mut self) {
        if !self.is_finished {
            self.seen.clear();
        }
    }

    /// How many files the latest look has read: logs, and the notices of each host.
    pub fn files_read(&self) -> usize {
        if self.is_finished { 0 } else { self.seen.len() + self.hosts.len() }
    }

    /// Whether any rank has got anywhere in the last `seconds`.
    pub fn standing(&mut self, seconds: f64) -> Standing {
        if self.is_finished {
            return Standing::Over;
        }
        let (mut standing, mut finished, mut is_whole) = (Standing::Over, 0, true);
        for rank in (self.witness..self.ranks).chain(0..self.witness) {
            match self.see(rank) {
                Some((Status { ending: Ending::Finished, .. }, _)) => finished += 1,
                Some((Status { ending: Ending::Alive, .. }, Sighting { standstill, silence })) => {
                    match silence {
                        Some(silence) if silence < SILENCE && standstill + silence < seconds => {
                            self.witness = rank;
                            return Standing::Moving;
                        }
                        // A dead rank gets nowhere either, but only a live one shows a hang.
                        Some(silence) if silence >= seconds => {}
                        Some(_) if standstill >= seconds => {
                            standing = standing.max(Standing::Still)
                        }
                        _ => standing = Standing::Moving,
                    }
                }
                _ => is_whole = false,
            }
        }
        self.is_finished = finished == self.ranks;
        if standing == Standing::Still && !is_whole { Standing::Unknown } else { standing }
    }

    /// Whether some rank may still be writing its log.
    pub fn is_live(&mut self) -> bool {
        // A log that has ended stays so.
        self.seen.retain(|_, seen| seen.is_some_and(|(it, _)| it.ending != Ending::Alive));
        let ranks = 0..self.ranks;
        let is_live = |&rank: &u32| {
            let seen = self.see(rank).filter(|(status, _)| status.ending == Ending::Alive);
            seen.is_some_and(|(_, sighting)| sighting.silence.is_none_or(|it| it < SILENCE))
        };
        // Each is looked at, so that all their silences are timed together.
        ranks.filter(is_live).count() > 0
    }

    fn see(&mut self, rank: u32) -> Option<(Status, Sighting)> {
        if !self.seen.contains_key(&rank) {
            let seen = self.status(rank).map(|status| (status, self.sight(rank, status)));
            self.seen.insert(rank, seen);
        }
        self.seen[&rank]
    }

    fn sight(&mut self, rank: u32, status: Status) -> Sighting {
        let now = (status.alive, Instant::now());
        let silence = match self.pulses.get(&rank) {
            Some(&(alive, since)) if alive == status.alive => Some(since.elapsed().as_secs_f64()),
            _ => self.pulses.insert(rank, now).map(|_| 0.0),
        };
        Sighting { standstill: status.alive - status.progressed, silence }
    }

    fn log(&self, rank: u32) -> PathBuf {
        log_in(&self.folder, rank)
    }

    fn status(&self, rank: u32) -> Option<Status> {
        Status::read(self.log(rank)).ok().filter(|status| status.run_id == self.id)
    }

    pub fn missing_ranks(&self) -> Vec<u32> {
        (0..self.ranks).filter(|&rank| !self.log(rank).exists()).collect()
    }

    /// The size of each rank's log, and the seconds that the run has taken, as the latest look shows.
    pub fn sizes(&self) -> (Vec<Size>, f64) {
        let status = |rank| Some((*self.seen.get(&rank)?)?.0);
        let size = |rank| Size {
            bytes: fs::metadata(self.log(rank)).map_or(0, |file| file.len()),
            is_packed: status(rank).is_some_and(|it| it.is_packed),
        };
        let ends = (0..self.ranks).filter_map(status).map(|it| it.alive.seconds());
        ((0..self.ranks).map(size).collect(), ends.fold(0.0, f64::max))
    }

    pub fn budget(&self) -> Budget {
        let (sizes, seconds) = self.sizes();
        Budget::new(&sizes, seconds)
    }

    /// Tells its ranks to end themselves, on whichever host they are.
    pub fn order_to_end(&mut self) {
        self.has_order_to_end = File::create(job::order_to_end(&self.folder, self.id)).is_ok();
    }
}

pub fn log_in(folder: &Path, rank: u32) -> PathBuf {
    folder.join(format!("rank{rank}.clog2"))
}

impl Drop for RecordedRun {
    fn drop(&mut self) {
        if self.has_order_to_end {
            fs::remove_file(job::order_to_end(&self.folder, self.id)).ok();
        }
    }
}
