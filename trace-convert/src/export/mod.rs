//! Writing a selection in another format: see [`Selection::export`].
//!
//! ```
//! use trace_convert::{Run, export::Options};
//!
//! # let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/mpe/skew");
//! let mut json = Vec::new();
//! Run::open([folder])?.whole().export(&Options::new("json".parse()?), &mut json)?;
//! assert!(json.starts_with(b"{"));
//! # Ok::<(), trace_convert::Error>(())
//! ```

mod arguments;
mod clog2;
mod csv;
#[cfg(feature = "dlog")]
mod dlog;
mod exporter;
mod losses;
mod options;
#[cfg(feature = "otf2")]
mod otf2;
mod output;
mod pairing;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "perfetto")]
mod perfetto;
#[cfg(feature = "rlog")]
mod rlog;
#[cfg(feature = "slog2")]
mod slog2;
#[cfg(any(feature = "slog2", feature = "rlog", feature = "dlog"))]
#[cfg_attr(not(feature = "all-formats"), allow(dead_code))]
mod stand_ins;
pub mod table;
mod target;
mod waits;

use std::io::{self, BufReader, Seek, Write};
use std::path::Path;

use trace_format::Warnings;

use crate::error::{Error, ErrorKind, Result};
use crate::selection::Selection;
pub use exporter::Content;
use exporter::{Job, Writer};
pub use options::Options;
#[cfg(feature = "otf2")]
pub use otf2::PendingArchive;
pub use output::Compression;
use output::{Encoder, Output, Sink, Unseekable};
#[cfg(feature = "perfetto")]
pub use perfetto::overview::Overview;
pub use target::{Format, Target};

impl Selection {
    /// Writes the selection to any writer, and returns warnings of what the format could not hold.
    ///
    /// CLOG2 and SLOG2 go back to fill in a header, so they are first written to a scratch file.
    /// [`Self::export_seekable`] spares that.
    ///
    /// # Errors
    ///
    /// If the writer or a scratch file fails, the format cannot hold the trace, or the work is
    /// cancelled. Part of the output may have been written by then.
    pub fn export(&self, options: &Options, writer: impl Write + Send) -> Result<Warnings> {
        export(self, options, &mut Unseekable(writer), false)
    }

    /// Like [`Self::export`], to a writer that can go back, such as a file.
    ///
    /// # Errors
    ///
    /// As for [`Self::export`].
    pub fn export_seekable(
        &self,
        options: &Options,
        mut writer: impl Write + Seek + Send,
    ) -> Result<Warnings> {
        export(self, options, &mut writer, true)
    }

    /// Writes the selection as the OTF2 archive `NAME.otf2`, `NAME.def` and `NAME/`, and returns
    /// warnings of what it left out. The archive appears whole or not at all.
    ///
    /// # Errors
    ///
    /// As for [`PendingArchive::new`], or if the target of `options` is not plain OTF2, a file
    /// cannot be written or the work is cancelled.
    #[cfg(feature = "otf2")]
    pub fn export_archive(&self, options: &Options, anchor: impl AsRef<Path>) -> Result<Warnings> {
        let (Writer::Archive(write), None) =
            (options.target.format.writer()?, options.target.compression)
        else {
            let message = format!("{} is no archive; `export` writes it", options.target);
            return Err(Error::new(ErrorKind::InvalidOption, message));
        };
        let pending = PendingArchive::new(self, anchor)?;
        let staged = pending.staged_anchor();
        let warnings = exporter::run(self, options, |job| write(job, &staged))?;
        pending.commit().map(|()| warnings)
    }

    /// Writes an overview for Perfetto, which has under 25 MB however long and wide the run is.
    ///
    /// Long states and the costliest waits are drawn as they are, and the rest is summed up. It
    /// shows the analysis whatever [`Options::waits`] says.
    ///
    /// # Errors
    ///
    /// As for [`Self::export`], or if the format is not one of Perfetto's.
    #[cfg(feature = "perfetto")]
    pub fn export_overview(
        &self,
        options: &Options,
        writer: impl Write + Send,
    ) -> Result<Overview> {
        let (Target { format, compression }, mut warnings) = (options.target, Warnings::default());
        let choice = options.filter.resolve(self.trace(), &mut warnings)?;
        let (bytes, overview) = perfetto::overview::write(self, choice.as_ref(), format, warnings)?;
        let mut sink = Unseekable(writer);
        Output::to(Encoder::new(&mut sink, compression)?, self.context(), |out| {
            Ok(out.write_all(&bytes)?)
        })?;
        Ok(overview)
    }
}

fn export(
    selection: &Selection,
    options: &Options,
    sink: &mut dyn Sink,
    is_seekable: bool,
) -> Result<Warnings> {
    let (context, Target { format, compression }) = (selection.context(), options.target);
    let (write, seeks) = match format.writer()? {
        Writer::Stream(write) => (write, false),
        Writer::Seeking(write) => (write, true),
        Writer::Archive(_) => {
            let message = "an OTF2 archive is several files, which `export_archive` writes";
            return Err(Error::new(ErrorKind::InvalidOption, message));
        }
    };
    let write_to = |encoder: Encoder<'_>| {
        Output::to(encoder, context, |out| exporter::run(selection, options, |job| write(job, out)))
    };
    if !seeks || is_seekable && compression.is_none() {
        return write_to(Encoder::new(sink, compression)?);
    }
    let mut scratch = context.scratch_file()?;
    let warnings =
        write_to(Encoder::new(&mut scratch, None)?).map_err(|error| match error.kind() {
            ErrorKind::Io(kind) => Error::scratch(&context.temp_dir, &kind.into()),
            _ => error,
        })?;
    scratch.rewind()?;
    Output::to(Encoder::new(sink, compression)?, context, |out| {
        Ok(io::copy(&mut BufReader::with_capacity(1 << 20, scratch), out)?)
    })?;
    Ok(warnings)
}
