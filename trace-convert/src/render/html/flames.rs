//! Flame graphs of the time outside MPI: a bar for each function, above those that it calls.

use std::fmt::{self, Formatter};

use super::card::FULL;
use crate::analysis::Report;
use crate::analysis::numbers::ratio;
use crate::analysis::samples::Flame;
use crate::render::diagnosis::ranks;
use crate::render::escape::Text;
use crate::render::place::short_name;
use crate::text::duration;

/// The height of a row, and the width of a character of its labels.
const ROW: f64 = 20.0;
const CHARACTER: f64 = 7.0;

const MOST_ROWS: usize = 40;

pub fn write(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    if let Some((late, flame)) = &report.late_flame {
        let title = format!("What {} spent more time on", ranks(late));
        let note = "Their time outside MPI. The red part of a function is what an average other rank did not spend there.";
        Graph { is_compared: true, whole: flame.seconds }.write(&title, note, flame, f)?;
    }
    let Some(flame) = &report.flame else { return Ok(()) };
    let note = "The sampled time of an average rank, on all its threads. Each function is above those that it calls.";
    Graph { is_compared: false, whole: flame.seconds }.write(
        "Time outside MPI, by function",
        note,
        flame,
        f,
    )
}

struct Graph {
    is_compared: bool,
    /// The seconds that fill a row.
    whole: f64,
}

fn depth(flame: &Flame) -> usize {
    1 + flame.callees.iter().map(depth).max().unwrap_or(0)
}

impl Graph {
    fn write(&self, title: &str, note: &str, root: &Flame, f: &mut Formatter<'_>) -> fmt::Result {
        let height = depth(root).min(MOST_ROWS) as f64 * ROW;
        writeln!(f, r#"<section class="full"><h2>{title}</h2><p>{note}</p>"#)?;
        writeln!(
            f,
            r#"<svg class="flames" viewBox="0 0 {FULL} {height}" role="img" aria-label="{title}">"#
        )?;
        self.bar(root, 0.0, 0, f)?;
        writeln!(f, "</svg></section>")
    }

    fn bar(&self, flame: &Flame, x: f64, row: usize, f: &mut Formatter<'_>) -> fmt::Result {
        let scale = |seconds| FULL * ratio(seconds, self.whole);
        let (y, width) = (row as f64 * ROW, scale(flame.seconds));
        let others = format!(", and {} on the others", duration(flame.others_s));
        let others = if self.is_compared { &others } else { "" };
        write!(f, "<g><title>{}: {}{others}</title>", Text(&flame.name), duration(flame.seconds))?;
        let extra = scale(flame.seconds - flame.others_s).max(0.0);
        let parts = if self.is_compared {
            &[("other", width), ("cause", extra)][..]
        } else {
            &[("second", width)]
        };
        for (class, width) in parts {
            write!(
                f,
                r#"<rect class="{class}" x="{x:.1}" y="{y}" width="{width:.1}" height="{ROW}"/>"#
            )?;
        }
        let (name, room) = (short_name(&flame.name), (width / CHARACTER) as usize);
        if room > 3 {
            let cut = if name.chars().count() < room { "" } else { "…" };
            let label: String = name.chars().take(room - 1 - cut.chars().count()).collect();
            write!(f, r#"<text x="{:.1}" y="{}">{}{cut}</text>"#, x + 4.0, y + 14.0, Text(&label))?;
        }
        writeln!(f, "</g>")?;
        let mut callees = flame.callees.iter().filter(|_| row + 1 < MOST_ROWS);
        let next =
            |x, callee: &Flame| self.bar(callee, x, row + 1, f).map(|()| x + scale(callee.seconds));
        callees.try_fold(x, next).map(drop)
    }
}
