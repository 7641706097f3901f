//! The report as one page, which has no script and loads nothing.

mod causes;
mod charts;
mod plot;

use std::fmt::{self, Display, Formatter};

use super::escape::Text;
use super::tables::{self, Table};
use super::{findings, hang, subject};
use crate::analysis::Report;
use crate::analysis::numbers::ratio;
use crate::text::counted;
use crate::text::share;

/// Up to this many ranks, the page has the figures of each without `--verbose`.
const FEW_RANKS: usize = 16;

pub struct Page<'a> {
    pub report: &'a Report,
    pub verbose: bool,
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = self.report;
        let (subject, style) = (subject::of(report), include_str!("style.css"));
        write!(
            f,
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>Where the time went: {subject}</title>
<style>
{style}</style>
<main>
<header><h1>Where the time went</h1><p>{subject}</p></header>
"#
        )?;
        list("findings", findings::of(report), f)?;
        if let Some(hang) = report.hang() {
            writeln!(f, "<section><h2>Who waits for whom</h2>{}", hang::svg(hang))?;
            list("warnings", hang::lines(hang), f)?;
            writeln!(f, "</section>")?;
        }
        tiles(report, f)?;
        causes::write(report, f)?;
        writeln!(f, r#"<div class="charts">"#)?;
        charts::write(report, f)?;
        writeln!(f, "</div>\n<section><h2>Tables</h2>")?;
        for table in tables::of(report, self.verbose || report.ranks.len() <= FEW_RANKS) {
            write_table(&table, f)?;
        }
        writeln!(f, "</section>")?;
        if !report.warnings.is_empty() {
            writeln!(f, "<section><h2>Warnings</h2>")?;
            list("warnings", &report.warnings, f)?;
            writeln!(f, "</section>")?;
        }
        writeln!(
            f,
            "<footer>trace-convert {}</footer>\n</main>\n</html>",
            env!("CARGO_PKG_VERSION")
        )
    }
}

fn list(
    class: &str,
    items: impl IntoIterator<Item: Display>,
    f: &mut Formatter<'_>,
) -> fmt::Result {
    writeln!(f, r#"<ul class="{class}">"#)?;
    for item in items {
        writeln!(f, "<li>{}</li>", Text(&item.to_string()))?;
    }
    writeln!(f, "</ul>")
}

fn tiles(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    if report.calls.is_empty() {
        return Ok(());
    }
    let mut tiles = vec![
        ("in MPI", ratio(report.task_time.mpi_time_s.total, report.available_s())),
        ("waiting for others", ratio(report.wait_s(), report.available_s())),
    ];
    if let Some(efficiency) = &report.efficiency {
        tiles.extend([
            ("load balance", efficiency.load_balance),
            ("comm. efficiency", efficiency.communication),
            ("parallel efficiency", efficiency.parallel),
        ]);
    }
    writeln!(f, r#"<dl class="tiles">"#)?;
    for (label, fraction) in tiles {
        writeln!(f, "<div><dt>{label}</dt><dd>{}</dd></div>", share(fraction))?;
    }
    writeln!(f, "</dl>")
}

fn write_table(table: &Table, f: &mut Formatter<'_>) -> fmt::Result {
    writeln!(f, "<details><summary>{}</summary>", table.title)?;
    let words = if table.ends_in_words { " words" } else { "" };
    write!(f, r#"<table class="labels{}{words}"><tr>"#, table.labels.min(2))?;
    table.columns.iter().try_for_each(|column| write!(f, "<th>{column}"))?;
    for row in &table.rows {
        write!(f, "\n<tr>")?;
        row.iter().try_for_each(|cell| write!(f, "<td>{}", Text(cell)))?;
    }
    writeln!(f, "</table>")?;
    if table.left_out > 0 {
        writeln!(f, "<p>{} with --verbose</p>", counted(table.left_out as u64, "more row"))?;
    }
    writeln!(f, "</details>")
}
