//! The profile of the critical path: what each thread did while the path was on it.

use foldhash::HashMap;

use super::backward::Segment;
use super::cursor::{Cursor, Program};
use super::paths::{PathId, Paths};
use super::totals::Total;
use crate::analysis::names::Names;
use crate::analysis::waits::{Location, Locations};
use crate::error::Result;
use crate::scratch::Tape;
use crate::selection::Selection;

/// Some seconds for each thread and path.
pub type Seconds = HashMap<(Location, PathId), f64>;

/// The seconds of the window that lie on the critical path. `segments` are last first.
pub fn profile_critical_path(
    selection: &Selection,
    names: &Names<'_>,
    locations: &Locations,
    segments: &Tape<Segment>,
    paths: Paths,
) -> Result<(Seconds, Paths)> {
    let mut program = Program { names, paths, window: selection.window() };
    let (mut cursors, mut seconds) = (HashMap::default(), HashMap::default());
    for segment in segments.backwards() {
        let Segment { start, end, location, .. } = segment?;
        let cursor =
            cursors.entry(location).or_insert_with(|| Cursor::new(selection, locations, location));
        let mut add =
            |path, total: Total| *seconds.entry((location, path)).or_default() += total.inside;
        cursor.skip(start, &mut program);
        cursor.advance(end, &mut program, &mut add);
        cursor.flush(&mut program, &mut add);
    }
    Ok((seconds, program.paths))
}
