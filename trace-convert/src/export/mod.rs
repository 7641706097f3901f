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
mod dlog;
mod losses;
mod options;
mod otf2;
mod output;
mod pairing;
mod parquet;
mod perfetto;
mod rlog;
mod slog2;
#[doc(hidden)]
pub mod table;
mod target;
mod waits;

use std::io::{self, BufReader, Seek, Write};
use std::path::Path;

use trace_format::Warnings;

use crate::analysis::Report;
use crate::error::{Error, ErrorKind, Result};
use crate::selection::Selection;
pub use options::Options;
pub use otf2::PendingArchive;
pub use output::Compression;
use output::{Encoder, Output, Sink, Unseekable};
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
    pub fn export_archive(&self, options: &Options, anchor: impl AsRef<Path>) -> Result<Warnings> {
        if options.target != Target::new(Format::Otf2, None) {
            let message = format!("{} is no archive; `export` writes it", options.target);
            return Err(Error::new(ErrorKind::InvalidOption, message));
        }
        let pending = PendingArchive::new(self, anchor)?;
        let staged = pending.staged_anchor();
        let warnings =
            filtered(self, options, |selection, _| otf2::write(selection, options, &staged))?;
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
    let write_to =
        |encoder: Encoder<'_>| Output::to(encoder, context, |out| write(selection, options, out));
    if !format.seeks() || is_seekable && compression.is_none() {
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

/// The registry of output formats.
fn write(selection: &Selection, options: &Options, out: &mut Output<'_>) -> Result<Warnings> {
    let format = options.target.format;
    let mut warnings = filtered(selection, options, |selection, report| match format {
        Format::Clog2 => clog2::write(selection, out),
        Format::Slog2 => slog2::write(selection, options, report, out),
        Format::Json => perfetto::write_json(selection, report, out),
        Format::Pftrace => perfetto::write_protobuf(selection, report, out),
        Format::Rlog => rlog::write(selection, out),
        Format::Dlog => dlog::write(selection, out),
        Format::Csv => csv::write(selection, options, report, out),
        Format::Parquet => parquet::write(selection, options, report, out),
        Format::Otf2 => Err(Error::new(
            ErrorKind::InvalidOption,
            "an OTF2 archive is several files, which `export_archive` writes",
        )),
    })?;
    if matches!(format, Format::Clog2 | Format::Slog2 | Format::Rlog | Format::Dlog) {
        for counter in selection.trace().counters() {
            warnings.warn("counters_left_out", "counters, left out", || {
                format!("{:?}", counter.name())
            });
        }
    }
    Ok(warnings)
}

/// Calls `write` with what the filter of `options` keeps of the selection, and with the report of
/// all of it if waits are to be shown.
fn filtered(
    selection: &Selection,
    options: &Options,
    write: impl FnOnce(&Selection, Option<&Report>) -> Result<Warnings>,
) -> Result<Warnings> {
    let mut warnings = Warnings::default();
    let choice = options.filter.resolve(selection.trace(), &mut warnings)?;
    if options.waits && !options.target.format.shows_waits() {
        let message = format!(
            "{} cannot show waits, as Perfetto's formats, SLOG2 and the tables do",
            options.target
        );
        return Err(Error::new(ErrorKind::InvalidOption, message));
    }
    if options.halves && !options.target.format.is_table() {
        let message = format!("{} has no rows for halves, as CSV and Parquet do", options.target);
        return Err(Error::new(ErrorKind::InvalidOption, message));
    }
    let report = options.waits.then(|| waits::analyse(selection)).transpose()?;
    let narrowed = choice.map(|choice| selection.narrowed(choice)).transpose()?;
    warnings.merge(write(narrowed.as_ref().unwrap_or(selection), report.as_ref())?);
    Ok(warnings)
}
