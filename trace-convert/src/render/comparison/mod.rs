//! A comparison of runs as text, as JSON and as a page.

mod findings;
mod page;
mod rows;
mod tables;

use std::io::{self, Write};

use serde::Serialize;

use super::{Form, json, text};
use crate::analysis::Comparison;
use crate::analysis::comparison::Scaling;
use crate::analysis::comparison::changes::Change;
use crate::analysis::comparison::forecast::Forecast;
use crate::analysis::comparison::repeats::Repeats;
use crate::analysis::comparison::summary::Summary;
use rows::Rows;

pub fn write(
    comparison: &Comparison,
    form: Form,
    verbose: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let changes = comparison.changes();
    let rows = Rows::new(comparison, &changes);
    let (findings, tables) = (findings::of(&rows), tables::of(&rows, verbose));
    match form {
        Form::Text => {
            findings.iter().try_for_each(|finding| text::write_wrapped(finding, out))?;
            tables.iter().try_for_each(|table| text::write_table(table, out))
        }
        Form::Html => write!(out, "{}", page::Page { rows: &rows, findings, tables }),
        Form::Json => write_json(comparison, findings, &changes, out),
    }
}

#[derive(Serialize)]
struct Json<'a> {
    findings: Vec<String>,
    baseline: usize,
    compared: usize,
    weak_scaling: bool,
    runs: Vec<RunJson<'a>>,
    slowdown: Option<f64>,
    forecasts: Vec<Forecast>,
    changes: Vec<ChangeJson<'a>>,
}

#[derive(Serialize)]
struct RunJson<'a> {
    #[serde(flatten)]
    run: &'a Summary,
    repeats: Vec<usize>,
    scaling: Option<Scaling>,
    warnings: Vec<String>,
    warning_codes: Vec<&'static str>,
}

#[derive(Serialize)]
struct ChangeJson<'a> {
    #[serde(flatten)]
    change: &'a Change,
    exponent: Option<f64>,
}

fn write_json(
    comparison: &Comparison,
    findings: Vec<String>,
    changes: &[Change],
    out: &mut dyn Write,
) -> io::Result<()> {
    let [baseline, compared] = comparison.ends();
    let runs = comparison.runs.iter().enumerate().map(|(position, run)| RunJson {
        run,
        repeats: Repeats::of(&comparison.runs, position).0,
        scaling: comparison.scaling(run),
        warnings: run.warnings.iter().map(ToString::to_string).collect(),
        warning_codes: run.warnings.iter().map(|warning| warning.code()).collect(),
    });
    let changes = changes
        .iter()
        .map(|change| ChangeJson { change, exponent: change.exponent(&comparison.runs) });
    let (weak_scaling, runs, changes) = (comparison.is_weak, runs.collect(), changes.collect());
    let (slowdown, forecasts) = (comparison.slowdown(), comparison.forecasts());
    json::write(
        &Json { findings, baseline, compared, weak_scaling, runs, slowdown, forecasts, changes },
        out,
    )
}
