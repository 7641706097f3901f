//! An output format with its compression, written as an extension such as `json.gz`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::output::Compression;
use crate::error::{Error, ErrorKind};

const COMPRESSIONS: [(Compression, &str); 2] =
    [(Compression::Zstd, "zst"), (Compression::Gzip, "gz")];

/// A format that can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// MPE's merged log.
    Clog2,
    /// Jumpshot's tree of drawables.
    Slog2,
    /// The Trace Event format, for Perfetto.
    Json,
    /// Perfetto's own format.
    Pftrace,
    /// MPICH's merged log.
    Rlog,
    /// The log of early MPICH2.
    Dlog,
    /// A table with a row for each state, event and message.
    Csv,
    /// An archive of several files: see [`Selection::export_archive`](crate::Selection::export_archive).
    Otf2,
    /// The rows of CSV as typed columns, compressed with zstd.
    Parquet,
}

impl Format {
    const ALL: [Self; 9] = [
        Self::Clog2,
        Self::Slog2,
        Self::Json,
        Self::Pftrace,
        Self::Rlog,
        Self::Dlog,
        Self::Csv,
        Self::Parquet,
        Self::Otf2,
    ];

    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::Clog2 => "clog2",
            Self::Slog2 => "slog2",
            Self::Json => "json",
            Self::Pftrace => "pftrace",
            Self::Rlog => "rlog",
            Self::Dlog => "dlog",
            Self::Csv => "csv",
            Self::Parquet => "parquet",
            Self::Otf2 => "otf2",
        }
    }

    /// All the extensions, for messages.
    pub fn list() -> String {
        Self::ALL.map(|format| format!(".{}", format.extension())).join(" ")
    }

    /// Whether it is one of Perfetto's, in which an overview can be written.
    pub fn is_perfetto(self) -> bool {
        matches!(self, Self::Json | Self::Pftrace)
    }
}

/// A format with its compression. It parses from, and displays as, an extension such as `json.gz`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Target {
    /// The format.
    pub format: Format,
    /// The compression, if any.
    pub compression: Option<Compression>,
}

impl Target {
    /// A format, perhaps compressed.
    pub fn new(format: Format, compression: Option<Compression>) -> Self {
        Self { format, compression }
    }

    /// `path` without an extension that names a compression, and that compression.
    pub fn strip_compression(path: &Path) -> (PathBuf, Option<Compression>) {
        let extension = path.extension().unwrap_or_default();
        match COMPRESSIONS.into_iter().find(|(_, name)| extension.eq_ignore_ascii_case(name)) {
            Some((compression, _)) => (path.with_extension(""), Some(compression)),
            None => (path.to_owned(), None),
        }
    }

    /// Whether a terminal can show it.
    pub fn is_text(self) -> bool {
        self.compression.is_none() && matches!(self.format, Format::Json | Format::Csv)
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, compression) = Self::strip_compression(Path::new(text.trim_start_matches('.')));
        let format = Format::ALL
            .into_iter()
            .find(|format| name.as_os_str().eq_ignore_ascii_case(format.extension()));
        let format = format.ok_or_else(|| {
            let message =
                format!("expected one of {}, with .zst or .gz on top if wanted", Format::list());
            Error::new(ErrorKind::InvalidOption, message)
        })?;
        Ok(Self { format, compression })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.format.extension())?;
        let compression = COMPRESSIONS
            .into_iter()
            .find(|&(compression, _)| self.compression == Some(compression));
        compression.map_or(Ok(()), |(_, name)| write!(f, ".{name}"))
    }
}
