//! A comparison as one page.

use std::fmt::{self, Display, Formatter};

use super::rows::{PARTS, Rows, part_name};
use crate::analysis::Comparison;
use crate::analysis::comparison::summary::{Part, Subject, Summary};
use crate::render::html::card::{Card, FULL, HALF};
use crate::render::html::page;
use crate::render::html::plot::{Series, Unit, slot_ticks};
use crate::render::tables::table::Table;
use crate::text::counted;

pub struct Page<'a> {
    pub rows: &'a Rows<'a>,
    pub findings: Vec<String>,
    pub tables: Vec<Table>,
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let comparison = self.rows.comparison;
        let names: Vec<_> = comparison.runs.iter().map(|run| run.name.as_str()).collect();
        page::open("What changed", &names.join(", "), f)?;
        page::list("findings", &self.findings, f)?;
        writeln!(f, r#"<div class="charts">"#)?;
        if comparison.has_several_sizes() {
            scaling(comparison, f)?;
        }
        parts(self.rows, f)?;
        writeln!(f, "</div>")?;
        page::tables(&self.tables, true, f)?;
        let warnings = comparison
            .warnings()
            .flat_map(|(name, warnings)| warnings.iter().map(move |it| format!("{name}: {it}")));
        page::close(&warnings.collect::<Vec<_>>(), f)
    }
}

/// The speed-up and the POP efficiencies, over the runs in the order of their sizes.
fn scaling(comparison: &Comparison, f: &mut Formatter<'_>) -> fmt::Result {
    let mut runs = Vec::from_iter(&comparison.runs);
    runs.sort_by_key(|run| run.ranks);
    let names: Vec<_> = runs.iter().map(|run| counted(run.ranks as u64, "rank")).collect();
    let series = |name, class, value: &dyn Fn(&Summary) -> Option<f64>| Series {
        name,
        class,
        values: runs.iter().map(|run| value(run).unwrap_or(f64::NAN)).collect(),
    };
    let mut chart = |title, note, series: &[Series<'_>], unit| {
        let legend = series.iter().map(|series| (series.class, series.name));
        Card { title, note, width: HALF, height: 220.0 }.write(f, legend, |plot| {
            let across = slot_ticks(runs.len(), 8, |slot| runs[slot].ranks.to_string());
            Ok([across, plot.lines(&names, series, unit)?])
        })
    };
    let speedups = [
        series("ideal", "other", &|run| Some(comparison.size_of(run))),
        series("measured", "mpi", &|run| Some(comparison.scaling(run)?.speedup)),
    ];
    let title = if comparison.is_weak { "Scaled speed-up" } else { "Speed-up" };
    chart(title, "By the number of ranks, against the smallest run.", &speedups, Unit::Factor)?;
    let efficiencies = [
        series("load balance", "wait", &|run| Some(run.efficiency.as_ref()?.load_balance)),
        series("communication", "mpi", &|run| Some(run.efficiency.as_ref()?.communication)),
        series("computation", "second", &|run| comparison.scaling(run)?.computation_scalability),
        series("global", "path", &|run| comparison.scaling(run)?.global_efficiency),
    ];
    let note = "By the number of ranks. The global efficiency is the product of the others.";
    chart("POP efficiencies", note, &efficiencies, Unit::Share)
}

fn parts(rows: &Rows<'_>, f: &mut Formatter<'_>) -> fmt::Result {
    let runs = &rows.comparison.runs;
    let classes = [
        (Part::Work, "second"),
        (Part::Waiting, "wait"),
        (Part::Transfer, "mpi"),
        (Part::Io, "third"),
        (Part::Unexplained, "other"),
    ];
    let series = |(name, class)| {
        let row = rows.of(PARTS).find(|row| row.change.subject == Subject::Part { name })?;
        Some(Series { name: part_name(name), class, values: row.change.times_s.clone() })
    };
    let series: Vec<_> = classes.into_iter().filter_map(series).collect();
    let names: Vec<_> = runs.iter().map(|run| run.name.clone()).collect();
    let legend = series.iter().map(|series| (series.class, series.name));
    let (title, note) = ("An average rank's time", "A column is a run.");
    Card { title, note, width: FULL, height: 200.0 }.write(f, legend, |plot| {
        let across = slot_ticks(runs.len(), 8, |slot| names[slot].clone());
        Ok([across, plot.columns(&names, &series, Unit::Seconds)?])
    })
}
