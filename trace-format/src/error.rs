//! The library's one error type.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// A result whose error is this library's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and where.
#[derive(thiserror::Error)]
#[error("{0}")]
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    path: Option<PathBuf>,
    offset: Option<u64>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operating system refused a read or a write.
    Io(io::ErrorKind),
    /// The bytes are not a trace of the expected format.
    NotATrace,
    /// The trace is of a version, or compressed in a way, that is not read.
    Unsupported,
    /// The file stops before its end, as after a crash.
    Cut,
    /// Part of the file makes no sense.
    Corrupt,
    /// Something exceeds one of the [`limits`](crate::limits), or what a format can hold.
    Limit,
    /// The files do not belong together.
    Mismatch,
    /// A writer was given what its documentation rules out.
    InvalidInput,
    /// A file system refuses to map files: see [`OpenOptions::mmap`](crate::OpenOptions::mmap).
    CannotMap,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details { kind, message, path: None, offset: None }))
    }

    /// Says at which byte of the file the trouble is.
    pub(crate) fn at(mut self, offset: usize) -> Self {
        self.0.offset = Some(offset as u64);
        self
    }

    /// Says in which file the trouble is, unless that is known already.
    #[must_use]
    pub fn in_file(mut self, path: &Path) -> Self {
        self.0.path.get_or_insert_with(|| path.to_owned());
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file concerned, if known.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The byte offset concerned, counted after decompression, if known.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }
}

/// This is what a `main` that returns the error prints, so it leads with the sentence.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.kind())
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, self.offset) {
            (Some(path), Some(offset)) => write!(f, "{}, byte {offset}: ", path.display())?,
            (Some(path), None) => write!(f, "{}: ", path.display())?,
            (None, Some(offset)) => write!(f, "byte {offset}: ")?,
            (None, None) => {}
        }
        f.write_str(&self.message)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::new(ErrorKind::Io(error.kind()), error.to_string())
    }
}
