//! Drawing the analysis: the diagnosis and the critical path at the top, and waits in their calls.

use trace_format::Time;

use super::canvas::Canvas;
use super::colors::Color;
use super::encoder::{Encoder, Slice, Span};
use super::pace::Nanos;
use super::tracks::{Parent, TrackId};
use crate::analysis::{Report, Wait};
use crate::error::Result;
use crate::export::arguments::Argument;
use crate::export::waits;
use crate::render;
use crate::selection::Selection;

/// The most diagnoses that are shown, each of which takes a row.
const DIAGNOSES: usize = 3;
/// About how many slices across a screen have room for their names.
const LEGIBLE: usize = 8;

/// A wait's times and its slice, whose name says whom to blame without a click.
pub fn wait(wait: &Wait) -> ([Time; 2], Slice<'static>) {
    let pattern = waits::name(wait.pattern);
    let mut slice =
        Slice::new("wait", format!("{pattern}, due to rank {}", wait.cause), Color::Red);
    slice.add("pattern", Argument::Text(pattern));
    slice.add("waited_for", Argument::Integer(wait.peer.into()));
    slice.add("cause", Argument::Integer(wait.cause.into()));
    ([wait.start, wait.end], slice)
}

/// Draws the top track, with the diagnoses as slices across the run, and the critical path under
/// it. Stretches of the path that are shorter than `width` are summed up.
pub fn draw_top(
    canvas: &mut Canvas<'_, impl Encoder>,
    selection: &Selection,
    report: &Report,
    width: Nanos,
) -> Result<TrackId> {
    let top = canvas.add_track(Parent::None, "diagnosis", None)?;
    let (start, end) = selection.span();
    let whole = Span::new(canvas.nanos(start), canvas.nanos(end));
    for (depth, diagnosis) in report.diagnoses().iter().take(DIAGNOSES).enumerate().rev() {
        let slice = Slice::new("diagnosis", render::diagnosis(report, diagnosis), Color::Yellow);
        canvas.slice(top, Span { shares_start: depth > 0, ..whole }, &slice)?;
    }
    if report.diagnoses().is_empty() {
        let text =
            "The analysis names no cause of lost time. `trace-convert report` has its figures.";
        canvas.slice(top, whole, &Slice::new("diagnosis", text, Color::Lime))?;
    }

    // Perfetto shows a name only where it has room.
    if waits::critical_path(selection, report).nth(2 * LEGIBLE).is_some() {
        let track = canvas.add_track(Parent::Top(top), "critical path, in brief", None)?;
        let width = (whole.end - whole.start) / LEGIBLE as u64;
        draw_path(canvas, (track, "critical_path_brief"), selection, report, width)?;
    }
    let track = canvas.add_track(Parent::Top(top), "critical path", None)?;
    draw_path(canvas, (track, "critical_path"), selection, report, width).map(|()| top)
}

/// Draws the critical path on a track, as slices of a category.
fn draw_path(
    canvas: &mut Canvas<'_, impl Encoder>,
    (track, category): (TrackId, &'static str),
    selection: &Selection,
    report: &Report,
    width: Nanos,
) -> Result<()> {
    let mut stretch = Stretch::default();
    let draw = |canvas: &mut Canvas<'_, _>, stretch: &mut Stretch| {
        let span = Span::new(stretch.start, stretch.end);
        stretch.take(category).map_or(Ok(()), |slice| canvas.slice(track, span, &slice))
    };
    for segment in waits::critical_path(selection, report) {
        let segment = segment?;
        let start = canvas.nanos(segment.start).max(stretch.end);
        let end = canvas.nanos(segment.end).max(start);
        let goes_on = matches!(stretch.ranks[..], [(rank, _)] if rank == segment.rank);
        if !(goes_on && start - stretch.end <= width) && end - stretch.start > width {
            draw(canvas, &mut stretch)?;
        }
        stretch.add(segment.rank, [start, end]);
    }
    Ok(draw(canvas, &mut stretch)?)
}

/// A part of the critical path that is drawn as one slice.
#[derive(Default)]
struct Stretch {
    start: Nanos,
    end: Nanos,
    /// The ranks that it passes through, in order of their numbers, each with its time.
    ranks: Vec<(u32, Nanos)>,
}

impl Stretch {
    fn add(&mut self, rank: u32, [start, end]: [Nanos; 2]) {
        if self.ranks.is_empty() {
            self.start = start;
        }
        self.end = end;
        match self.ranks.binary_search_by_key(&rank, |entry| entry.0) {
            Ok(at) => self.ranks[at].1 += end - start,
            Err(at) => self.ranks.insert(at, (rank, end - start)),
        }
    }

    /// Its slice, which is named after a rank that has over half of it. It is left empty.
    fn take(&mut self, category: &'static str) -> Option<Slice<'static>> {
        let &(rank, time) = self.ranks.iter().max_by_key(|entry| entry.1)?;
        let share = time as f64 / (self.end - self.start).max(1) as f64;
        let (name, color) = match self.ranks.len() {
            count if count == 1 || share > 0.99 => (format!("rank {rank}"), Color::of_rank(rank)),
            _ if share > 0.5 => {
                (format!("rank {rank}: {:.0}%", 100.0 * share), Color::of_rank(rank))
            }
            count => (format!("{count} ranks"), Color::Pink),
        };
        let mut slice = Slice::new(category, name, color);
        slice.add("rank", Argument::Integer(rank.into()));
        slice.add("rank_s", Argument::Real(time as f64 / 1e9));
        self.ranks.clear();
        Some(slice)
    }
}
