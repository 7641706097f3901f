//! Small pictures for a terminal: the time of each step, and the ranks over time.

use crate::analysis::numbers::ratio;
use crate::analysis::overview::Layer;
use crate::analysis::{RankRow, Report};
use crate::text::duration;

const COLUMNS: usize = 72;
const MOST_ROWS: usize = 8;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const SHADES: [char; 5] = ['·', '░', '▒', '▓', '█'];

/// A picture's title and its lines.
pub type Sketch = (String, Vec<String>);

/// At most `columns` values, each the largest of a few neighbours, and how many those are.
pub fn thinned(values: &[f64], columns: usize) -> (Vec<f64>, usize) {
    let group = values.len().div_ceil(columns).max(1);
    (values.chunks(group).map(|all| all.iter().copied().fold(0.0, f64::max)).collect(), group)
}

pub fn steps(report: &Report) -> Option<Sketch> {
    let steps = report.steps.as_ref()?;
    let (seconds, _) = thinned(&steps.seconds, COLUMNS);
    let most = seconds.iter().copied().fold(0.0, f64::max);
    let bars: String = seconds.iter().map(|&it| mark(&BARS, ratio(it, most))).collect();
    let title = format!("Time of Each Step (up to {})", duration(most));
    Some((title, vec![format!("0 {bars} {}", steps.count - 1)]))
}

/// It leaves out `MPI_Init` and `MPI_Finalize`.
pub fn ranks(report: &Report) -> Option<Sketch> {
    let overview = &report.overview;
    let [start, end] = report.program_s;
    let scale = ratio(overview.columns as f64, overview.window.end - overview.window.start);
    let [first, last] = [start, end].map(|time| (time - overview.window.start) * scale);
    let (first, last) = (first.round() as usize, (last.round() as usize).min(overview.columns));
    if report.calls.is_empty() || last <= first {
        return None;
    }
    let mut lost = overview.shares(Layer::Mpi);
    lost.iter_mut().zip(overview.shares(Layer::Waiting)).for_each(|(mpi, it)| *mpi = mpi.max(it));
    let rows: Vec<_> = lost.chunks(overview.columns).collect();
    let (group, columns) = (rows.len().div_ceil(MOST_ROWS), COLUMNS.min(last - first));
    let line = |(rows, ranks): (&[&[f64]], &[RankRow])| {
        let shade = |column: usize| {
            let [from, to] = [column, column + 1].map(|it| first + it * (last - first) / columns);
            let lost: f64 = rows.iter().flat_map(|row| &row[from..to]).sum();
            mark(&SHADES, 1.0 - lost / (rows.len() * (to - from)) as f64)
        };
        let name = match ranks {
            [first, .., last] => format!("{}-{}", first.rank, last.rank),
            _ => ranks[0].rank.to_string(),
        };
        (name, (0..columns).map(shade).collect::<String>())
    };
    let bands = rows.chunks(group).zip(report.ranks.chunks(group * overview.ranks_per_row));
    let lines: Vec<_> = bands.map(line).collect();
    let width = lines.iter().map(|line| line.0.len()).max().unwrap_or(0);
    let title = format!("Ranks over {} (█ works, · is in MPI)", duration(end - start));
    Some((title, lines.iter().map(|(name, shades)| format!("{name:>width$} {shades}")).collect()))
}

/// The mark for a share from 0 to 1.
fn mark(marks: &[char], share: f64) -> char {
    marks[(share.clamp(0.0, 1.0) * (marks.len() - 1) as f64).round() as usize]
}
