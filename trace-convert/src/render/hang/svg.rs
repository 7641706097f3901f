//! The wait-for graph of a hang: a box for each group of ranks, and an arrow to whom it waits for.

use std::collections::BTreeSet;
use std::f64::consts::{FRAC_PI_2, TAU};
use std::fmt::Write;

use foldhash::{HashMap, HashSet};

use super::groups::{self, ranks};
use crate::analysis::hang::{Absence, Hang};
use crate::render::escape::Text;

const MOST_BOXES: usize = 10;
const WIDTH: f64 = 1040.0;
/// Half of a box's width and height.
const HALF: (f64, f64) = (105.0, 30.0);
/// The characters that fit on a line of a box.
const LINE: usize = 30;

struct Group {
    ranks: Vec<u32>,
    lines: [String; 3],
}

/// An `svg` element that takes its colours from the report's page.
pub fn svg(hang: &Hang) -> String {
    let (boxes, arrows) = graph(hang);
    let height = if boxes.len() <= 2 { 130.0 } else { 200.0 + 34.0 * boxes.len() as f64 };
    let centre = |index: usize| {
        let start = if boxes.len() == 2 { TAU / 2.0 } else { -FRAC_PI_2 };
        let angle = start + TAU * index as f64 / boxes.len() as f64;
        let radius = match boxes.len() {
            1 => (0.0, 0.0),
            count => (220.0 + 18.0 * count as f64, height / 2.0 - HALF.1 - 24.0),
        };
        (WIDTH / 2.0 + radius.0 * angle.cos(), height / 2.0 + radius.1 * angle.sin())
    };
    let mut svg = format!(
        "<svg viewBox=\"0 0 {WIDTH} {height}\" role=\"img\" aria-label=\"Who waits for whom\">\
         <marker id=\"hang-head\" viewBox=\"0 0 10 10\" refX=\"9\" refY=\"5\" markerWidth=\"7\" \
         markerHeight=\"7\" orient=\"auto\"><path d=\"M0 0L10 5L0 10z\" fill=\"context-stroke\"/></marker>"
    );
    let is_cause =
        |index: usize| boxes[index].ranks.iter().any(|it| hang.ranks.binary_search(it).is_ok());
    let colour = |is_cause| if is_cause { "var(--cause)" } else { "var(--other)" };
    for &(from, to) in &arrows {
        let _ = write!(
            svg,
            "<path d=\"{}\" fill=\"none\" stroke=\"{}\" stroke-width=\"1.5\" marker-end=\"url(#hang-head)\"/>",
            arrow(centre(from), centre(to)),
            colour(is_cause(from) && is_cause(to)),
        );
    }
    for (index, group) in boxes.iter().enumerate() {
        let (x, y) = centre(index);
        let _ = write!(
            svg,
            "<g><title>{}</title><rect x=\"{:.0}\" y=\"{:.0}\" width=\"{}\" height=\"{}\" rx=\"6\" \
             style=\"fill:var(--card);stroke:{};stroke-width:2\"/>",
            Text(&group.lines.join(", ")),
            x - HALF.0,
            y - HALF.1,
            2.0 * HALF.0,
            2.0 * HALF.1,
            colour(is_cause(index)),
        );
        for (line, offset) in group.lines.iter().zip([-11.0, 4.0, 19.0]) {
            let style =
                if offset < 0.0 { " style=\"fill:var(--ink);font-weight:600\"" } else { "" };
            let (y, line) = (y + offset, shortened(line));
            let _ = write!(
                svg,
                "<text class=\"x\" x=\"{x:.0}\" y=\"{y:.0}\"{style}>{}</text>",
                Text(&line)
            );
        }
        svg += "</g>";
    }
    svg + "</svg>"
}

/// The boxes, and the pairs of them of which the first waits for the second.
fn graph(hang: &Hang) -> (Vec<Group>, BTreeSet<(usize, usize)>) {
    let group = |members: Vec<u32>, what: String, place: Option<String>| Group {
        lines: [ranks(members.iter().copied()), what, place.unwrap_or_default()],
        ranks: members,
    };
    let absent = groups::absent(hang).into_iter().map(|members| {
        let what = match members[0].reason {
            Absence::InOwnCode => "outside MPI",
            Absence::Died => "dead or stopped",
            Absence::Finished => "finished",
            Absence::Unrecorded => "not recorded",
        };
        let place = members[0].site.as_ref().map(|site| format!("after {site}"));
        group(members.iter().map(|it| it.rank).collect(), what.to_owned(), place)
    });
    let blocked = groups::blocked(hang);
    let mut boxes: Vec<_> = absent.take(MOST_BOXES / 2).collect();
    let first_blocked = boxes.len();
    boxes.extend(blocked.iter().take(MOST_BOXES - first_blocked).map(|calls| {
        let tag = calls[0].tag.filter(|&tag| calls.iter().all(|call| call.tag == Some(tag)));
        let what =
            calls[0].call.clone() + &tag.map(|tag| format!(", tag {tag}")).unwrap_or_default();
        group(
            calls.iter().map(|it| it.rank).collect(),
            what,
            calls[0].site.as_ref().map(ToString::to_string),
        )
    }));

    let members = boxes
        .iter()
        .enumerate()
        .flat_map(|(index, it)| it.ranks.iter().map(move |&rank| (rank, index)));
    let box_of: HashMap<_, _> = members.collect();
    let mut arrows = BTreeSet::new();
    for (calls, from) in blocked.iter().zip(first_blocked..boxes.len()) {
        // The calls of a collective operation share one list.
        let mut seen = HashSet::default();
        let lists =
            calls.iter().map(|call| &call.waits_for).filter(|list| seen.insert(list.as_ptr()));
        arrows.extend(
            lists.flat_map(|list| list.iter()).filter_map(|rank| Some((from, *box_of.get(rank)?))),
        );
    }
    (boxes, arrows)
}

/// A path from the edge of one box to that of another, bent so that it misses the one back.
fn arrow(from: (f64, f64), to: (f64, f64)) -> String {
    if from == to {
        let (x, y) = (from.0, from.1 - HALF.1);
        return format!("M{:.0} {y:.0}c0 -28 60 -28 60 -2", x - 30.0);
    }
    let (dx, dy) = (to.0 - from.0, to.1 - from.1);
    let bend = ((from.0 + to.0) / 2.0 + 0.08 * dy, (from.1 + to.1) / 2.0 - 0.08 * dx);
    let edge = |(x, y): (f64, f64)| {
        let (dx, dy) = (bend.0 - x, bend.1 - y);
        let scale = ((HALF.0 + 3.0) / dx.abs()).min((HALF.1 + 3.0) / dy.abs()).min(1.0);
        format!("{:.0} {:.0}", x + scale * dx, y + scale * dy)
    };
    format!("M{}Q{:.0} {:.0} {}", edge(from), bend.0, bend.1, edge(to))
}

fn shortened(line: &str) -> String {
    match line.chars().nth(LINE) {
        Some(_) => line.chars().take(LINE - 1).chain(['…']).collect(),
        None => line.to_owned(),
    }
}
