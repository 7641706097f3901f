//! An output format with its compression, written as an extension such as `json.gz`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::Format;
use crate::output::Compression;

const COMPRESSIONS: [(Compression, &str); 2] =
    [(Compression::Zstd, "zst"), (Compression::Gzip, "gz")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub format: Format,
    pub compression: Option<Compression>,
}

impl Target {
    /// `path` without an extension that names a compression, and that compression.
    pub fn strip_compression(path: &Path) -> (PathBuf, Option<Compression>) {
        let extension = path.extension().unwrap_or_default();
        match COMPRESSIONS.into_iter().find(|(_, name)| extension.eq_ignore_ascii_case(name)) {
            Some((compression, _)) => (path.with_extension(""), Some(compression)),
            None => (path.to_owned(), None),
        }
    }

    pub fn is_text(self) -> bool {
        self.compression.is_none() && matches!(self.format, Format::Json | Format::Csv)
    }

    /// What to do next with a file of this kind.
    pub fn advice(self, name: &str) -> String {
        match (self.format, self.compression) {
            (Format::Json | Format::Pftrace, Some(Compression::Zstd)) => {
                "open it at https://ui.perfetto.dev (zstd needs Perfetto v58)".to_owned()
            }
            (Format::Json | Format::Pftrace, _) => "open it at https://ui.perfetto.dev".to_owned(),
            (Format::Slog2, None) => format!("open it with: jumpshot {name}"),
            (Format::Slog2, Some(_)) => "decompress it to open it in Jumpshot".to_owned(),
            (Format::Csv, _) => "read it with read_csv in pandas or DuckDB".to_owned(),
            (Format::Clog2 | Format::Rlog | Format::Dlog, _) => {
                format!("to see it in Perfetto: trace-convert convert {name}")
            }
        }
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, compression) = Self::strip_compression(Path::new(text.trim_start_matches('.')));
        let format = Format::ALL
            .into_iter()
            .find(|format| name.as_os_str().eq_ignore_ascii_case(format.extension()));
        let format = format.ok_or_else(|| {
            format!("expected one of {}, with .zst or .gz on top if wanted", Format::list())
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
