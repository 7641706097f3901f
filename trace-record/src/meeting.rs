//! How the ranks of a run agree without a message: they meet in their folder.
//!
//! Some ranks may lack the recorder, and a message of ours would then be taken for the program's.
//! So each question is settled by a file that only one process can create.
//!
//! | file | holds | settles |
//! |---|---|---|
//! | `.meeting-KEY-N` | a [`Venue`] | the run's id, and where its logs go |
//! | `.owner` | a key | which of two runs that start at once gets the folder itself |
//! | `.meeting-KEY-N.roll` | nothing; it is a folder for yes and a file for no | whether all ranks are here |
//!
//! The key comes from the [launcher](crate::launcher::Launch). Should two runs have the same one, a
//! rank that finds its seat taken goes on to the next N.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use trace_format::log::{Run, Status};

use crate::settings::Settings;

/// How long the ranks wait for each other: this, and this much more for each rank of the run.
const PATIENCE: (Duration, Duration) = (Duration::from_secs(2), Duration::from_millis(1));

/// What the first rank to come decides for all.
#[derive(Clone, Copy)]
pub struct Venue {
    pub run: Run,
    /// Whether the folder holds another run, so that this one goes into a subfolder.
    pub is_subfolder: bool,
    /// The bytes that were free on the disk.
    pub free: u64,
}

impl Venue {
    /// The venue of a run that starts now. It gets the folder itself if it `may`, and that is free.
    pub fn propose(settings: &Settings, ranks: u32, may: bool) -> Self {
        let is_free = settings.overwrite || may && logs_in(&settings.folder).next().is_none();
        let free = fs4::available_space(&settings.folder).unwrap_or(u64::MAX);
        Self { run: Run::start(ranks), is_subfolder: !is_free, free }
    }

    pub fn folder(&self, settings: &Settings) -> PathBuf {
        match self.is_subfolder {
            true => settings.folder.join(format!("run-{}", self.run.id())),
            false => settings.folder.clone(),
        }
    }

    pub fn log_of(&self, rank: u32, settings: &Settings) -> PathBuf {
        self.folder(settings).join(format!("rank{rank}.clog2"))
    }

    fn encode(&self) -> String {
        format!("{} {} {}", self.run.id(), u8::from(self.is_subfolder), self.free)
    }

    fn decode(line: &str, ranks: u32) -> io::Result<Self> {
        let numbers: Vec<u64> = line.split(' ').map_while(|word| word.parse().ok()).collect();
        let [id, is_subfolder, free] = numbers[..] else {
            return Err(ErrorKind::InvalidData.into());
        };
        Ok(Self { run: Run::join(ranks, id), is_subfolder: is_subfolder == 1, free })
    }

    /// Whether a log in the run's folder is the run's. Only one that overwrites finds others there.
    fn owns(&self, log: &Path, settings: &Settings) -> bool {
        !settings.overwrite || Status::read(log).is_ok_and(|it| it.run_id == self.run.id())
    }
}

pub struct Meeting {
    pub venue: Venue,
    /// The file that holds the venue.
    path: PathBuf,
    /// The file by which this process has kept the folder for its run.
    claim: Option<PathBuf>,
}

impl Meeting {
    /// Finds the meeting of the run that has `key`, or opens it.
    pub fn attend(settings: &Settings, key: u64, rank: u32, ranks: u32) -> io::Result<Self> {
        fs::create_dir_all(&settings.folder)?;
        let (key, mut claim, mut number) = (format!("{key:016x}"), None, 0);
        loop {
            let path = settings.folder.join(format!(".meeting-{key}-{number}"));
            let line = first_line(&path, || {
                // The claim comes before the look for logs, since logs are what it gives way to.
                let owner = settings.folder.join(".owner");
                claim = (first_line(&owner, || Ok(key.clone()))? == key).then_some(owner);
                Ok(Venue::propose(settings, ranks, claim.is_some()).encode())
            });
            let venue = line.and_then(|line| Venue::decode(&line, ranks));
            let venue =
                venue.inspect_err(|_| claim.iter().for_each(|it| _ = fs::remove_file(it)))?;
            let seat = venue.log_of(rank, settings);
            if !(seat.exists() && venue.owns(&seat, settings)) {
                return Ok(Self { venue, path, claim });
            }
            number += 1;
        }
    }

    /// Gives up the claim to the folder, once this rank's log is there to keep other runs out.
    pub fn sit_down(&mut self) {
        self.claim.take().map(fs::remove_file);
    }

    /// Whether every rank has the recorder. All that ask get the same answer, and if that is yes,
    /// all do ask: a rank has a log only if it will, or has [refused](Self::refuse_roll_call).
    pub fn call_the_roll(&self, settings: &Settings, rank: u32) -> bool {
        let (roll, ranks) = (self.roll(), self.venue.run.ranks());
        let mut pauses = Pauses::until(PATIENCE.0 + PATIENCE.1 * ranks);
        loop {
            // Opening the folder makes an NFS client forget that it had no such file.
            File::open(&settings.folder).ok();
            if let Ok(answer) = fs::symlink_metadata(&roll) {
                return answer.is_dir();
            }
            if rank == 0
                && self.count_logs(settings) == ranks as usize
                && fs::create_dir(&roll).is_ok()
            {
                return true;
            }
            if !pauses.pause() {
                match File::create_new(&roll) {
                    Ok(_) => return false,
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                        thread::sleep(Pauses::LONGEST)
                    }
                    // This rank cannot say no, so it leaves, and then rank 0 cannot count it.
                    Err(_) => {
                        fs::remove_file(self.venue.log_of(rank, settings)).ok();
                        return roll.is_dir();
                    }
                }
            }
        }
    }

    /// Answers no for all, before a rank that cannot wait for the others creates its log.
    pub fn refuse_roll_call(&self) -> io::Result<()> {
        File::options().append(true).create(true).open(self.roll()).map(drop)
    }

    /// Removes the meeting's files, once every rank is known to have left it.
    pub fn close(&self) {
        fs::remove_file(&self.path).ok();
        fs::remove_dir(self.roll()).or_else(|_| fs::remove_file(self.roll())).ok();
    }

    fn roll(&self) -> PathBuf {
        self.path.with_added_extension("roll")
    }

    fn count_logs(&self, settings: &Settings) -> usize {
        logs_in(&self.venue.folder(settings)).filter(|log| self.venue.owns(log, settings)).count()
    }
}

fn logs_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| {
        let name = path.file_name().and_then(|name| name.to_str());
        let rank = name.and_then(|name| name.strip_prefix("rank")?.strip_suffix(".clog2"));
        rank.is_some_and(|rank| rank.parse::<u32>().is_ok())
    })
}

/// The line that the first process to come has written to `path`, which may be this one's `own`.
fn first_line(path: &Path, mut own: impl FnMut() -> io::Result<String>) -> io::Result<String> {
    let mut pauses = Pauses::until(PATIENCE.0);
    loop {
        match fs::read_to_string(path) {
            Ok(text) if text.ends_with('\n') => return Ok(text.trim_end().into()),
            Ok(_) => {}
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            Err(_) => {
                let line = own()?;
                match File::create_new(path) {
                    Ok(mut file) => {
                        let written = file.write_all(format!("{line}\n").as_bytes());
                        return written.map(|()| line).inspect_err(|_| _ = fs::remove_file(path));
                    }
                    Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                    Err(_) => {}
                }
            }
        }
        if !pauses.pause() {
            return Err(ErrorKind::TimedOut.into());
        }
    }
}

/// Pauses that grow with the time waited, so that many ranks do not swamp the file system.
struct Pauses {
    start: Instant,
    limit: Duration,
}

impl Pauses {
    const SHORTEST: Duration = Duration::from_micros(200);
    const LONGEST: Duration = Duration::from_millis(200);

    fn until(limit: Duration) -> Self {
        Self { start: Instant::now(), limit }
    }

    /// Sleeps, unless the time is up.
    fn pause(&mut self) -> bool {
        let waited = self.start.elapsed();
        if waited < self.limit {
            thread::sleep((waited / 4).clamp(Self::SHORTEST, Self::LONGEST));
        }
        waited < self.limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(folder: &Path) -> Settings {
        let folder = folder.to_owned();
        Settings {
            folder,
            overwrite: false,
            size_limit: None,
            is_packed: true,
            depth: 0,
            is_mapped: true,
            is_sampled: false,
        }
    }

    /// What each of `present` ranks learns: its run's id and folder, and whether all are here.
    fn meet(
        settings: &Settings,
        key: u64,
        present: &[u32],
        ranks: u32,
    ) -> Vec<(u64, PathBuf, bool)> {
        let attend = |rank| {
            let mut meeting = Meeting::attend(settings, key, rank, ranks).unwrap();
            let venue = meeting.venue;
            fs::create_dir_all(venue.folder(settings)).unwrap();
            File::create_new(venue.log_of(rank, settings)).unwrap();
            meeting.sit_down();
            (venue.run.id(), venue.folder(settings), meeting.call_the_roll(settings, rank))
        };
        thread::scope(|scope| {
            let threads: Vec<_> =
                present.iter().map(|&it| scope.spawn(move || attend(it))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        })
    }

    #[test]
    fn runs_that_start_at_once_each_agree_on_a_folder_of_their_own() {
        for _ in 0..10 {
            let folder = tempfile::tempdir().unwrap();
            let settings = &settings(folder.path());
            let mut runs = thread::scope(|scope| {
                [1, 2, 3]
                    .map(|key| scope.spawn(move || meet(settings, key, &[0, 1, 2, 3], 4)))
                    .map(|run| run.join().unwrap())
            });
            runs.iter_mut().for_each(Vec::dedup);
            assert!(runs.iter().all(|answers| answers.len() == 1), "{runs:?}");
            assert_eq!(runs.iter().filter(|run| run[0].1 == folder.path()).count(), 1);
        }
    }

    #[test]
    fn all_learn_that_a_rank_is_missing_and_a_rerun_with_the_same_key_starts_afresh() {
        let folder = tempfile::tempdir().unwrap();
        let settings = settings(folder.path());
        let first = meet(&settings, 7, &[0, 2], 3);
        assert!(first[0] == first[1] && !first[0].2, "{first:?}");
        let second = meet(&settings, 7, &[0], 1);
        assert!(second[0].0 != first[0].0 && second[0].1 != first[0].1 && second[0].2);
    }
}
