//! The page's list of the delays that cost the most, by rank and source line.

use std::fmt::{self, Formatter};

use crate::analysis::Report;
use crate::analysis::numbers::{percent, ratio};
use crate::render::escape::Text;
use crate::render::{place, subject};
use crate::text::{duration, share};

const MOST_ROWS: usize = 8;

pub fn write(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    let delays = place::merged(report.delays.iter());
    let Some(top) = delays.first() else { return Ok(()) };
    writeln!(f, "<section><h2>Where the waiting begins</h2>")?;
    writeln!(
        f,
        "<p>Each second of waiting, traced back to the rank and the code that made others late.</p>"
    )?;
    writeln!(f, r#"<table class="delays">"#)?;
    for row in delays.iter().take(MOST_ROWS).filter(|row| row.cost_s >= 0.01 * top.cost_s) {
        writeln!(
            f,
            r#"<tr><td>rank {}<td>{}<td>{} each time<td>{} of the run<td><i class="cause" style="width:{:.1}%"></i>"#,
            row.rank,
            Text(&row.place),
            duration(row.delay_s),
            share(ratio(row.cost_s, report.available_s())),
            percent(row.cost_s, top.cost_s),
        )?;
    }
    writeln!(f, "</table>")?;
    if let Some(command) = subject::worst_moment_command(report) {
        writeln!(f, "<p>To see the worst moment in Perfetto: <code>{}</code></p>", Text(&command))?;
    }
    writeln!(f, "</section>")
}
