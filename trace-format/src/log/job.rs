//! What the processes of a recorded job tell the program that supervises it.
//!
//! The supervisor makes a folder, and names it in the variable [`FOLDER`]. Each process appends its
//! [`Notice`]s to the file of its host there, since appending from several hosts loses data on NFS.
//! The folder is removed when the job ends, so the encoding may change with any release.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, iter};

/// The variable that names the job's folder.
pub const FOLDER: &str = "TRACE_RECORD_JOB";

/// The variable that has the seconds after which the supervisor ends a job that stands still.
pub const HANG_AFTER: &str = "TRACE_RECORD_HANG_AFTER";

/// The ending of a host's file.
const EXTENSION: &str = ".notices";

/// The file whose existence tells the ranks of a run, in its folder, to end themselves.
pub fn order_to_end(folder: &Path, run_id: u64) -> PathBuf {
    folder.join(format!(".end-{run_id}"))
}

/// The rank that a launcher gave this process, and how many processes it started if it says.
pub fn launched_as() -> Option<(u32, Option<u32>)> {
    let number = |name| env::var(name).ok()?.parse().ok();
    // A launcher that runs inside a batch job inherits the batch system's variables, so it is first.
    [
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("PMI_RANK", "PMI_SIZE"),
        ("PALS_RANKID", "PMI_SIZE"),
        ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ]
    .into_iter()
    .find_map(|(rank, count)| Some((number(rank)?, number(count))))
}

/// Something that a process of the job has to tell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// It is a launcher of MPI programs, and was given these hosts, which may be none.
    Launching(Vec<String>),
    /// It hands a script to a batch system, which may run that after the command has ended.
    Submitting,
    /// The process with this id has entered `MPI_Init`, or has started a session.
    Starting(u32),
    /// It has now been in `MPI_Init` for the time in [`HANG_AFTER`].
    StuckStarting,
    /// The process with this id has left that call.
    Started(u32),
    /// It is one of the `ranks` ranks of a run.
    Joined {
        /// The id of the run.
        run_id: u64,
        /// How many ranks the run has.
        ranks: u32,
        /// Where its logs go.
        folder: PathBuf,
    },
    /// It is one of this many processes that a launcher started, but alone in its world.
    Isolated(u32),
    /// The recorder has printed this warning.
    Warning(String),
}

impl Notice {
    /// Adds it to the file of `host` in the job's `folder`, in one write.
    ///
    /// # Errors
    ///
    /// If the folder is gone or out of this host's reach, or its disk is full.
    pub fn post(&self, folder: &Path, host: &str) -> io::Result<()> {
        let mut bytes = self.encode();
        bytes.push(0);
        let path = folder.join(format!("{host}{EXTENSION}"));
        File::options().append(true).create(true).open(path)?.write_all(&bytes)
    }

    fn encode(&self) -> Vec<u8> {
        match self {
            Self::Launching(hosts) => format!("launching {}", hosts.join(" ")).into(),
            Self::Submitting => "submitting".into(),
            Self::Starting(process) => format!("starting {process}").into(),
            Self::StuckStarting => "stuck".into(),
            Self::Started(process) => format!("started {process}").into(),
            Self::Joined { run_id, ranks, folder } => {
                [format!("joined {run_id} {ranks} ").as_bytes(), folder.as_os_str().as_bytes()]
                    .concat()
            }
            Self::Isolated(count) => format!("isolated {count}").into(),
            Self::Warning(text) => format!("warning {text}").into(),
        }
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(bytes);
        let (kind, rest) = text.split_once(' ').unwrap_or((&text, ""));
        let mut words = rest.split_whitespace();
        Some(match kind {
            "launching" => Self::Launching(words.map(str::to_owned).collect()),
            "submitting" => Self::Submitting,
            "starting" => Self::Starting(rest.parse().ok()?),
            "stuck" => Self::StuckStarting,
            "started" => Self::Started(rest.parse().ok()?),
            "joined" => Self::Joined {
                run_id: words.next()?.parse().ok()?,
                ranks: words.next()?.parse().ok()?,
                folder: OsStr::from_bytes(bytes.splitn(4, |&byte| byte == b' ').nth(3)?).into(),
            },
            "isolated" => Self::Isolated(rest.parse().ok()?),
            "warning" => Self::Warning(rest.to_owned()),
            _ => return None,
        })
    }
}

/// Reads a job's notices as they come.
#[derive(Debug)]
pub struct Inbox {
    folder: PathBuf,
    /// The bytes that have been read of each host's file.
    read: HashMap<OsString, u64>,
}

impl Inbox {
    /// Starts at the first notice in `folder`.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), read: HashMap::new() }
    }

    /// The notices that have come since the last call, each with its host.
    pub fn take(&mut self) -> Vec<(String, Notice)> {
        let mut notices = Vec::new();
        for entry in self.folder.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name();
            let Some(host) = name.to_str().and_then(|it| it.strip_suffix(EXTENSION)) else {
                continue;
            };
            let read = self.read.entry(name.clone()).or_default();
            let bytes = read_from(&entry.path(), *read).unwrap_or_default();
            // The last notice may still be on its way.
            let whole = bytes.iter().rposition(|&byte| byte == 0).map_or(0, |last| last + 1);
            *read += whole as u64;
            let decoded = bytes[..whole].split(|&byte| byte == 0).filter_map(Notice::decode);
            notices.extend(iter::repeat(host.to_owned()).zip(decoded));
        }
        notices
    }
}

fn read_from(path: &Path, offset: u64) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(offset))?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_notice_is_read_once_and_whole() {
        let folder = tempfile::tempdir().unwrap();
        let odd_path = OsStr::from_bytes(b"/a b/\xff\n").into();
        let notices = [
            Notice::Launching(vec![]),
            Notice::Launching(vec!["h1".into(), "h2".into()]),
            Notice::Submitting,
            Notice::Starting(7),
            Notice::StuckStarting,
            Notice::Started(7),
            Notice::Joined { run_id: u64::MAX, ranks: 4, folder: odd_path },
            Notice::Isolated(3),
            Notice::Warning("two\nlines".into()),
        ];
        let mut inbox = Inbox::new(folder.path());
        for notice in notices {
            notice.post(folder.path(), "h1").unwrap();
            assert_eq!(inbox.take(), [("h1".to_owned(), notice)]);
        }
        let mut file = File::create(folder.path().join("h2.notices")).unwrap();
        file.write_all(b"started 1").unwrap();
        assert_eq!(inbox.take(), []);
        file.write_all(b"2\0").unwrap();
        assert_eq!(inbox.take(), [("h2".to_owned(), Notice::Started(12))]);
    }
}
