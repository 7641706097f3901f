//! The results of [`analysis`](crate::analysis) as text, as JSON and as a page.

mod check;
mod comparison;
mod diagnosis;
mod escape;
mod findings;
mod hang;
mod html;
mod info;
mod json;
mod place;
mod reasons;
mod sketches;
mod steps;
mod subject;
mod tables;
mod text;
mod training;

use std::io::{self, Write};

use crate::analysis::{Check, Comparison, Diagnosis, Info, Report};

/// A way to write a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// For a terminal.
    Text,
    /// For programs. Its keys stay the same from release to release.
    Json,
    /// One page, which has no script and loads nothing.
    Html,
}

/// Writes a report. `verbose` adds each rank's figures to the text and the page; JSON always has them.
///
/// # Errors
///
/// Those of `out`.
pub fn report(report: &Report, form: Form, verbose: bool, mut out: impl Write) -> io::Result<()> {
    match form {
        Form::Text => text::write(report, verbose, &mut out),
        Form::Html => write!(out, "{}", html::Page { report, verbose }),
        Form::Json => json::write_report(report, &mut out),
    }
}

/// Writes a comparison. `verbose` adds the small changes to the text and the page; JSON has all.
///
/// # Errors
///
/// Those of `out`.
pub fn comparison(
    comparison: &Comparison,
    form: Form,
    verbose: bool,
    mut out: impl Write,
) -> io::Result<()> {
    comparison::write(comparison, form, verbose, &mut out)
}

/// Writes what is in a trace. It has no page, so any form but JSON gives text.
///
/// # Errors
///
/// Those of `out`.
pub fn info(info: &Info, form: Form, mut out: impl Write) -> io::Result<()> {
    match form {
        Form::Json => json::write(info, &mut out),
        Form::Text | Form::Html => info::write(info, &mut out),
    }
}

/// Writes the errors of a run. It has no page, so any form but JSON gives text.
///
/// # Errors
///
/// Those of `out`.
pub fn check(check: &Check, form: Form, mut out: impl Write) -> io::Result<()> {
    match form {
        Form::Json => json::write(&check::json(check), &mut out),
        Form::Text | Form::Html => check::write(check, &mut out),
    }
}

/// The few things that a reader of a report should know first, each as a sentence or two.
pub fn findings(report: &Report) -> Vec<String> {
    findings::of(report)
}

/// One of a report's diagnoses, in a few sentences.
pub fn diagnosis(report: &Report, diagnosis: &Diagnosis) -> String {
    diagnosis::text(report, diagnosis)
}
