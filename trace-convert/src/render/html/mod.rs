//! The report as one page.

pub mod card;
mod causes;
mod charts;
mod flames;
pub mod page;
pub mod plot;

use std::fmt::{self, Display, Formatter};

use super::{findings, hang, subject, tables};
use crate::analysis::Report;
use crate::analysis::numbers::ratio;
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
        page::open("Where the time went", &subject::of(report), f)?;
        page::list("findings", &findings::of(report), f)?;
        if let Some(hang) = report.hang() {
            writeln!(f, "<section><h2>Who waits for whom</h2>{}", hang::svg(hang))?;
            page::list("warnings", &hang::lines(hang), f)?;
            writeln!(f, "</section>")?;
        }
        if report.training.is_none() {
            tiles(report, f)?;
            causes::write(report, f)?;
            writeln!(f, r#"<div class="charts">"#)?;
            flames::write(report, f)?;
            charts::write(report, f)?;
            writeln!(f, "</div>")?;
        }
        let verbose = self.verbose || report.ranks.len() <= FEW_RANKS;
        page::tables(&tables::of(report, verbose), report.training.is_some(), f)?;
        page::close(&report.warnings.iter().map(ToString::to_string).collect::<Vec<_>>(), f)
    }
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
