//! The report for a terminal: the findings, two small pictures, and tables like mpiP's.

use std::io::{self, Write};

use super::tables::{self, Table};
use super::{findings, hang, sketches, subject};
use crate::analysis::Report;
use crate::analysis::verdict::Health;
use crate::text::{counted, printable};

const WIDTH: usize = 88;

pub fn write(report: &Report, verbose: bool, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}\n", subject::of(report))?;
    let mut details = report.hang().map(hang::lines);
    for finding in &findings::of(report) {
        write_wrapped(finding, out)?;
        // A hang is the first finding.
        details
            .take()
            .iter()
            .flatten()
            .try_for_each(|line| writeln!(out, "    {}", printable(line)))?;
    }
    if let Some(command) = subject::worst_moment_command(report) {
        writeln!(out, "\nTo see the worst moment in Perfetto:\n  {}", printable(&command))?;
    }
    let is_drawn = report.training.is_none() && report.verdict.health != Health::TooShort;
    let sketches = [sketches::steps, sketches::ranks].into_iter().filter(|_| is_drawn);
    for (title, lines) in sketches.filter_map(|sketch| sketch(report)) {
        write_title(&title, out)?;
        lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
    }
    let tables = if verbose { tables::of(report, true) } else { tables::brief(report) };
    tables.iter().try_for_each(|table| write_table(table, out))
}

fn write_title(title: &str, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\n{:-<WIDTH$}", format!("@--- {title} "))
}

pub fn write_wrapped(sentence: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut column = 1;
    write!(out, "*")?;
    for word in printable(sentence).split(' ') {
        let width = 1 + word.chars().count();
        if column > 1 && column + width > WIDTH {
            write!(out, "\n ")?;
            column = 1;
        }
        write!(out, " {word}")?;
        column += width;
    }
    writeln!(out)
}

pub fn write_table(table: &Table, out: &mut dyn Write) -> io::Result<()> {
    write_title(&table.title, out)?;
    let rows = || [&table.columns].into_iter().chain(&table.rows);
    // One very long name does not push all other rows aside.
    let width_of = |column: usize| {
        rows().map(|row| printable(&row[column]).chars().count().min(WIDTH / 2)).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..table.columns.len()).map(width_of).collect();
    for row in rows() {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            let cell = printable(cell);
            if column < table.labels || table.ends_in_words && column + 1 == row.len() {
                format!("{cell:<width$}")
            } else {
                format!("{cell:>width$}")
            }
        });
        writeln!(out, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    if table.left_out > 0 {
        writeln!(out, "({} with --verbose)", counted(table.left_out as u64, "more row"))?;
    }
    Ok(())
}
