//! The list of output formats: what each can hold, and how it is written.

use std::path::Path;

use trace_format::{Fact, Warnings};

use super::output::Output;
use super::{Format, Options};
use crate::analysis::Report;
use crate::error::{Error, ErrorKind, Result};
use crate::selection::Selection;

/// Something that only some formats can hold: see [`Format::holds`]. All have states and messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Content {
    /// Which thread of a rank did what.
    Threads,
    /// The communicator of each message.
    Communicators,
    /// Events that take no time.
    Instants,
    /// The values that were logged with a state or an instant.
    Cargo,
    /// Where in the program a call was made.
    CallSites,
    /// Which call starts and which completes each non-blocking operation.
    Requests,
    /// The stacks that were sampled between calls, and what the kernel counted.
    Samples,
    /// The values of counters.
    Counters,
    /// The analysis: see [`Options::waits`].
    Waits,
    /// A row for each send and each receive: see [`Options::halves`].
    Halves,
}

/// What an exporter is to write.
pub struct Job<'a> {
    /// What the filter of the options keeps.
    pub selection: &'a Selection,
    pub options: &'a Options,
    /// The analysis, if waits are to be shown.
    pub report: Option<&'a Report>,
}

/// How a format is written. Each function returns warnings of what it had to leave out or change.
#[derive(Clone, Copy)]
pub enum Writer {
    /// From start to end.
    Stream(fn(&Job<'_>, &mut Output<'_>) -> Result<Warnings>),
    /// It goes back to fill in a header, so a pipe or a compressor needs a scratch file.
    Seeking(fn(&Job<'_>, &mut Output<'_>) -> Result<Warnings>),
    /// As several files, beside the one that is named.
    Archive(fn(&Job<'_>, &Path) -> Result<Warnings>),
}

impl Format {
    /// Whether the format can hold `content`.
    pub fn holds(self, content: Content) -> bool {
        use Content::*;
        let held: &[Content] = match self {
            Self::Clog2 => &[Threads, Communicators, Instants, Cargo, CallSites, Requests, Samples],
            Self::Slog2 => &[Threads, Communicators, Instants, Cargo, Waits],
            Self::Json | Self::Pftrace => {
                &[Threads, Communicators, Instants, Cargo, CallSites, Samples, Counters, Waits]
            }
            Self::Rlog => &[],
            Self::Dlog => &[Instants],
            Self::Csv | Self::Parquet => {
                &[Threads, Communicators, Instants, Cargo, CallSites, Counters, Waits, Halves]
            }
            Self::Otf2 => {
                &[Threads, Communicators, Instants, Cargo, CallSites, Requests, Samples, Counters]
            }
        };
        held.contains(&content)
    }

    pub(super) fn writer(self) -> Result<Writer> {
        Ok(match self {
            Self::Clog2 => Writer::Seeking(super::clog2::write),
            Self::Csv => Writer::Stream(super::csv::write),
            #[cfg(feature = "slog2")]
            Self::Slog2 => Writer::Seeking(super::slog2::write),
            #[cfg(feature = "perfetto")]
            Self::Json => Writer::Stream(super::perfetto::write_json),
            #[cfg(feature = "perfetto")]
            Self::Pftrace => Writer::Stream(super::perfetto::write_protobuf),
            #[cfg(feature = "rlog")]
            Self::Rlog => Writer::Stream(super::rlog::write),
            #[cfg(feature = "dlog")]
            Self::Dlog => Writer::Stream(super::dlog::write),
            #[cfg(feature = "parquet")]
            Self::Parquet => Writer::Stream(super::parquet::write),
            #[cfg(feature = "otf2")]
            Self::Otf2 => Writer::Archive(super::otf2::write),
            #[allow(unreachable_patterns, reason = "a build may have every format")]
            _ => {
                let feature = if self.is_perfetto() { "perfetto" } else { self.extension() };
                let message = format!("this build of trace-convert lacks the feature `{feature}`");
                return Err(Error::new(ErrorKind::InvalidOption, message));
            }
        })
    }
}

/// Calls `write` with the job that `options` ask for, unless the format cannot hold that.
pub fn run(
    selection: &Selection,
    options: &Options,
    write: impl FnOnce(&Job<'_>) -> Result<Warnings>,
) -> Result<Warnings> {
    let (target, mut warnings) = (options.target, Warnings::default());
    let choice = options.filter.resolve(selection.trace(), &mut warnings)?;
    let refuse = |why| Err(Error::new(ErrorKind::InvalidOption, format!("{target} {why}")));
    if options.waits && !target.format.holds(Content::Waits) {
        return refuse("cannot show waits, as Perfetto's formats, SLOG2 and the tables do");
    }
    if options.halves && !target.format.holds(Content::Halves) {
        return refuse("has no rows for halves, as CSV and Parquet do");
    }
    let report = options.waits.then(|| super::waits::analyse(selection)).transpose()?;
    let narrowed = choice.map(|choice| selection.narrowed(choice)).transpose()?;
    let selection = narrowed.as_ref().unwrap_or(selection);
    warnings.merge(write(&Job { selection, options, report: report.as_ref() })?);
    if selection.trace().knows(Fact::Links) && !target.format.is_perfetto() {
        let what = "traces whose flows between states are left out";
        warnings.warn("flows_left_out", what, || "only .pftrace and .json hold them".to_owned());
    }
    let is_read_back = matches!(
        target.format,
        Format::Clog2 | Format::Otf2 | Format::Slog2 | Format::Rlog | Format::Dlog
    );
    if is_read_back {
        let (trace, format) = (selection.trace(), target.format);
        let details = [
            (!trace.sites().is_empty() && !format.holds(Content::CallSites), "call sites"),
            (!trace.stacks().is_empty() && !format.holds(Content::Samples), "samples"),
            (
                trace.knows(Fact::Requests) && !format.holds(Content::Requests),
                "requests, counts of polls, and the roots and sizes of collective calls",
            ),
        ];
        let lost: Vec<_> = details.iter().filter(|it| it.0).map(|it| it.1).collect();
        let what = "outputs that lack some of what a report needs, so keep the input for that";
        warnings.warn_many("lost_details", what, (!lost.is_empty()).into(), || lost.join(", "));
    }
    if is_read_back && selection.trace().knows(Fact::Overlap) {
        let what = "training jobs whose calls become plain states, so keep the input for a report";
        warnings.warn("lost_training", what, || target.to_string());
    }
    if !target.format.holds(Content::Counters) {
        for counter in selection.trace().counters() {
            let example = || format!("{:?}", counter.name());
            warnings.warn("counters_left_out", "counters, left out", example);
        }
    }
    Ok(warnings)
}
