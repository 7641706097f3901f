//! Watching a log from another process.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::clog2::note::Note;
use crate::clog2::{Body, CommKind, Preamble, Reader};
use crate::{Ending, Error, ErrorKind, Result, Time};

/// The preamble and the records that every log starts with take less than this.
const HEAD: u64 = 2048;

/// A log counts as open for this long after its last sign of life, which NFS may show late.
const SILENCE: Duration = Duration::from_secs(120);

/// What the start of a log says of its rank. Reading it costs the same however long the log is.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// The id of its [`Run`](super::Run).
    pub run_id: u64,
    /// How the log ends. For one of format version 1, which does not say, it is [`Ending::Cut`].
    pub ending: Ending,
    /// The time of the last [`Logger::still_alive`](super::Logger::still_alive).
    pub alive: Time,
    /// When, before that, any thread had last logged anything but a failed test or probe, or a
    /// [query](super::Logger::query).
    pub progressed: Time,
    /// Whether the log is [packed](super::Options::packed) by now.
    pub is_packed: bool,
}

impl Status {
    /// Reads the status of a log, which may be open.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or does not start as a log does.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let head = File::open(path).and_then(|file| head_of(&file));
        head.map_err(Error::from).and_then(|head| Self::parse(&head)).map_err(|it| it.in_file(path))
    }

    fn parse(head: &[u8]) -> Result<Self> {
        let reader = Reader::with_preamble(head, Preamble::parse(head)?);
        let world = match reader.records().next().transpose()?.map(|record| record.body) {
            Some(Body::Comm(comm)) if comm.kind == CommKind::WORLD => comm.global_id,
            _ => {
                return Err(Error::new(ErrorKind::NotATrace, "the logger did not write this file"));
            }
        };
        let run_id = world.as_run_id();
        let noted = reader.first_notes().find_map(|note| match note {
            Note::Status { ending, alive, progressed } => Some((ending, alive, progressed)),
            _ => None,
        });
        let (ending, alive, progressed) =
            noted.unwrap_or((Ending::Cut, Time::default(), Time::default()));
        Ok(Self { run_id, ending, alive, progressed, is_packed: reader.preamble().is_packed })
    }
}

fn head_of(mut file: &File) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(HEAD as usize);
    file.rewind()?;
    file.take(HEAD).read_to_end(&mut head)?;
    file.rewind().map(|()| head)
}

/// Whether a file is a log whose rank may yet write over some of it, or shorten it.
///
/// A large plain log is never packed, and is read in place up to where it then ends.
pub(crate) fn may_be_rewritten(file: &File) -> bool {
    let Ok((head, metadata)) = head_of(file).and_then(|head| Ok((head, file.metadata()?))) else {
        return false;
    };
    let Ok(status @ Status { ending: Ending::Alive, .. }) = Status::parse(&head) else {
        return false;
    };
    let since_start = Duration::try_from_secs_f64(status.alive.seconds()).unwrap_or_default();
    let alive = SystemTime::UNIX_EPOCH
        .checked_add(Duration::from_nanos(status.run_id).saturating_add(since_start));
    let is_recent = |time: SystemTime| time.elapsed().unwrap_or_default() < SILENCE;
    let may_be_packed = status.is_packed || metadata.len() <= super::ring::MOST_BYTES;
    may_be_packed && alive.into_iter().chain(metadata.modified()).any(is_recent)
}
