//! Results as JSON: their data as it stands, and the sentences that are made from it.

use std::io::{self, Write};

use serde::Serialize;

use super::findings;
use crate::analysis::Report;
use crate::text::PrintableJson;

#[derive(Serialize)]
struct Worded<'a> {
    format: &'a str,
    duration_s: f64,
    findings: Vec<String>,
    #[serde(flatten)]
    report: &'a Report,
}

pub fn write_report(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let (format, duration_s) = (&report.format, report.duration_s);
    write(&Worded { format, duration_s, findings: findings::of(report), report }, out)
}

pub fn write(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(PrintableJson(&mut *out), value)?;
    writeln!(out)
}
