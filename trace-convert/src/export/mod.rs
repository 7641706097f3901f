//! The output formats. Each runs the pipeline and returns warnings of what it could not hold.

mod arguments;
mod clog2;
mod csv;
mod dlog;
mod losses;
mod pairing;
mod perfetto;
mod rlog;
mod slog2;
mod target;

use anyhow::Result;
use trace_format::Warnings;

use crate::cli::TreeArgs;
use crate::output::{Access, Output};
use crate::pipeline::Pipeline;
pub use arguments::hex;
pub use target::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Clog2,
    Slog2,
    Json,
    Pftrace,
    Rlog,
    Dlog,
    Csv,
}

impl Format {
    const ALL: [Self; 7] =
        [Self::Clog2, Self::Slog2, Self::Json, Self::Pftrace, Self::Rlog, Self::Dlog, Self::Csv];

    fn extension(self) -> &'static str {
        match self {
            Self::Clog2 => "clog2",
            Self::Slog2 => "slog2",
            Self::Json => "json",
            Self::Pftrace => "pftrace",
            Self::Rlog => "rlog",
            Self::Dlog => "dlog",
            Self::Csv => "csv",
        }
    }

    /// All the extensions, for messages.
    pub fn list() -> String {
        Self::ALL.map(|format| format!(".{}", format.extension())).join(" ")
    }

    pub fn access(self) -> Access {
        match self {
            Self::Clog2 | Self::Slog2 => Access::Seeking,
            Self::Json | Self::Pftrace | Self::Rlog | Self::Dlog | Self::Csv => Access::Forward,
        }
    }

    pub fn write(self, pipeline: &Pipeline, tree: &TreeArgs, out: &mut Output) -> Result<Warnings> {
        match self {
            Self::Clog2 => clog2::write(pipeline, out),
            Self::Slog2 => slog2::write(pipeline, tree, out),
            Self::Json => perfetto::write_json(pipeline, out),
            Self::Pftrace => perfetto::write_protobuf(pipeline, out),
            Self::Rlog => rlog::write(pipeline, out),
            Self::Dlog => dlog::write(pipeline, out),
            Self::Csv => csv::write(pipeline, out),
        }
    }
}

/// As much of `text` as leaves room for a NUL in a field of `width` bytes, with a warning if that
/// is not all of it.
fn fit_text<'a>(text: &'a str, width: usize, warnings: &mut Warnings) -> &'a str {
    if text.len() >= width {
        warnings.warn("cut_names", "names and formats too long for the output, cut", || {
            format!("{text:?}")
        });
    }
    &text[..text.floor_char_boundary(width - 1)]
}
