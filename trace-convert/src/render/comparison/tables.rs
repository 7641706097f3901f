//! A comparison as tables, for both the text and the page.

use super::rows::{CALLS, CRITICAL_PATH, Kind, PARTS, PHASES, Row, Rows, SITES, WAITS};
use crate::analysis::Comparison;
use crate::analysis::comparison::summary::Summary;
use crate::render::tables::table::{Table, cells, digits, fixed, ms, optional};

/// The most rows of a concise table, and the least change in it as a share of its largest.
const TOP: usize = 10;
const MINOR: f64 = 0.01;

/// The tables that have any rows.
pub fn of(rows: &Rows<'_>, verbose: bool) -> Vec<Table> {
    let mut tables = vec![runs(rows.comparison)];
    for (kind, title, name) in [
        (PARTS, "Parts (milliseconds on an average rank)", "Part"),
        (PHASES, "Phases (milliseconds on an average rank)", "Phase"),
        (CRITICAL_PATH, "Critical Path (milliseconds)", "Where"),
        (WAITS, "Wait States (milliseconds on an average rank)", "Wait"),
        (CALLS, "Calls (milliseconds on an average rank)", "Call"),
        (SITES, "Call Sites (milliseconds on an average rank)", "Site"),
    ] {
        tables.push(changes(rows, kind, title, name, verbose));
    }
    tables.retain(|table| !table.rows.is_empty());
    tables
}

fn runs(comparison: &Comparison) -> Table {
    let columns = [
        "Run",
        "Ranks",
        "Seconds",
        "Speedup",
        "Global%",
        "Parallel%",
        "Balance%",
        "Comm%",
        "Comp%",
        "Name",
    ];
    let row = |(run, number): (&Summary, usize)| {
        let (scaling, efficiency) = (comparison.scaling(run), run.efficiency.as_ref());
        let percent = |share: Option<f64>| optional(share.map(|share| fixed(100.0 * share)));
        cells![
            number,
            run.ranks,
            digits(run.runtime_s),
            optional(scaling.map(|it| fixed(it.speedup))),
            percent(scaling.and_then(|it| it.global_efficiency)),
            percent(efficiency.map(|it| it.parallel)),
            percent(efficiency.map(|it| it.load_balance)),
            percent(efficiency.map(|it| it.communication)),
            percent(scaling.and_then(|it| it.computation_scalability)),
            run.name
        ]
    };
    let rows = comparison.runs.iter().zip(1..).map(row).collect();
    Table { ends_in_words: true, ..Table::new("Runs", &columns, rows) }
}

fn changes(rows: &Rows<'_>, kind: Kind, title: &str, name: &str, verbose: bool) -> Table {
    let comparison = rows.comparison;
    let is_scaling = comparison.has_several_sizes();
    let runs: Vec<_> = (1..=comparison.runs.len()).map(|number| format!("Run{number}")).collect();
    let mut columns = vec![if is_scaling { "OverIdeal" } else { "Change" }];
    columns.extend(runs.iter().map(String::as_str));
    columns.extend([if is_scaling { "Growth" } else { "Count" }, name]);

    let cells = |Row { name, change }: &Row| {
        let sign = if change.change_s < 0.0 { '-' } else { '+' };
        let mut cells = cells![format!("{sign}{}", ms(change.change_s.abs()))];
        cells.extend(change.times_s.iter().map(|&seconds| ms(seconds)));
        cells.push(match comparison.ends().map(|run| change.counts.get(run)) {
            _ if is_scaling => {
                optional(change.exponent(&comparison.runs).map(|it| format!("p^{it:.2}")))
            }
            [Some(before), Some(after)] if before != after => format!("{before} -> {after}"),
            [count, _] => optional(count),
        });
        cells.push(name.clone());
        cells
    };
    let size = |row: &Row| row.change.change_s.abs();
    let least = MINOR * rows.of(kind).next().map_or(0.0, size);
    let shown =
        rows.of(kind).enumerate().filter(|(at, row)| verbose || *at < TOP && size(row) >= least);
    let shown: Vec<_> = shown.map(|(_, row)| cells(row)).collect();
    let left_out = rows.of(kind).count() - shown.len();
    Table { labels: 0, ends_in_words: true, left_out, ..Table::new(title, &columns, shown) }
}
