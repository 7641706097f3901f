//! Results as JSON: their data as it stands, and the sentences that are made from it.

use std::io::{self, Write};

use serde::Serialize;

use super::{diagnosis, findings};
use crate::analysis::{Diagnosis, Report};
use crate::text::PrintableJson;

#[derive(Serialize)]
struct WordedReport<'a> {
    format: String,
    duration_s: f64,
    findings: Vec<String>,
    diagnoses: Vec<WordedDiagnosis<'a>>,
    #[serde(flatten)]
    report: &'a Report,
    warning_codes: Vec<&'static str>,
}

#[derive(Serialize)]
struct WordedDiagnosis<'a> {
    #[serde(flatten)]
    diagnosis: &'a Diagnosis,
    text: String,
}

pub fn write_report(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let worded =
        |diagnosis| WordedDiagnosis { diagnosis, text: diagnosis::text(report, diagnosis) };
    let worded = WordedReport {
        format: report.run().trace().format().to_string(),
        duration_s: report.duration_s,
        findings: findings::of(report),
        diagnoses: report.diagnoses().iter().map(worded).collect(),
        report,
        warning_codes: report.warnings().iter().map(|warning| warning.code()).collect(),
    };
    write(&worded, out)
}

pub fn write(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(PrintableJson(&mut *out), value)?;
    writeln!(out)
}
