//! Watching a log from another process.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::clog2::note::Note;
use crate::clog2::{Body, CommKind, Reader};
use crate::{Ending, Error, ErrorKind, Result, Time};

/// The preamble and the records that every log starts with take less than this.
const HEAD: u64 = 2048;

/// What the start of a log says of its rank. Reading it costs the same however long the log is.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// The id of its [`Run`](super::Run).
    pub run_id: u64,
    /// How the log ends. For one of the first release, which does not say, it is [`Ending::Cut`].
    pub ending: Ending,
    /// The time of the last [`Logger::still_alive`](super::Logger::still_alive).
    pub alive: Time,
    /// When, before that, any thread had last logged anything but a failed test or probe.
    pub progressed: Time,
}

impl Status {
    /// Reads the status of a log, which may be open.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or does not start as a log does.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut head = Vec::new();
        let read = File::open(path).and_then(|file| file.take(HEAD).read_to_end(&mut head));
        read.map_err(Error::from).and_then(|_| Self::parse(&head)).map_err(|it| it.in_file(path))
    }

    fn parse(head: &[u8]) -> Result<Self> {
        let reader = Reader::new(head)?;
        let world = match reader.records().next().transpose()?.map(|record| record.body) {
            Some(Body::Comm(comm)) if comm.kind == CommKind::WORLD => comm.global_id,
            _ => {
                return Err(Error::new(ErrorKind::NotATrace, "the logger did not write this file"));
            }
        };
        let whole_seconds = (world.time().seconds() as u64).saturating_mul(1_000_000_000);
        let run_id = whole_seconds.saturating_add(world.random().unsigned_abs().into());
        let noted = reader.first_notes().find_map(|note| match note {
            Note::Status { ending, alive, progressed } => Some((ending, alive, progressed)),
            _ => None,
        });
        let (ending, alive, progressed) =
            noted.unwrap_or((Ending::Cut, Time::default(), Time::default()));
        Ok(Self { run_id, ending, alive, progressed })
    }
}
