//! The library's one error type.

use std::path::Path;
use std::{fmt, io};

/// A result whose error is this library's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, as a [kind](Self::kind) for programs and a sentence for people.
pub struct Error(Box<(ErrorKind, String)>);

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The trace cannot be read, or holds what the output's format cannot.
    Trace(trace_format::ErrorKind),
    /// The operating system or the writer refused a read or a write.
    Io(io::ErrorKind),
    /// A scratch file cannot be kept in the temporary folder.
    Scratch,
    /// An option makes no sense, by itself or for this trace.
    InvalidOption,
    /// The progress callback, or the consumer of events or items, asked to stop.
    Cancelled,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    /// The error that a consumer of events or items returns in order to stop early.
    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "the work was cancelled")
    }

    pub(crate) fn scratch(folder: &Path, cause: &io::Error) -> Self {
        let folder = folder.display();
        let message =
            format!("cannot keep a scratch file in {folder}; choose another --temp-dir: {cause}");
        Self::new(ErrorKind::Scratch, message)
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

/// This is what a `main` that returns the error prints, so it leads with the sentence.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.kind())
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    #[cold]
    fn from(error: io::Error) -> Self {
        Self::new(ErrorKind::Io(error.kind()), error.to_string())
    }
}

impl From<trace_format::Error> for Error {
    #[cold]
    fn from(error: trace_format::Error) -> Self {
        let kind = match error.kind() {
            trace_format::ErrorKind::Io(kind) => ErrorKind::Io(kind),
            kind => ErrorKind::Trace(kind),
        };
        Self::new(kind, error.to_string())
    }
}
