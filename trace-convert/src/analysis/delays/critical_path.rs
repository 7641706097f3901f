//! The profile of the critical path: what each thread did while the path was on it.

use foldhash::HashMap;

use super::backward::Segment;
use super::cursor::Cursor;
use super::itinerary::Itineraries;
use super::paths::PathId;
use crate::analysis::locations::{Location, Locations};
use crate::error::Result;
use crate::scratch::Tape;
use crate::selection::Selection;

/// The jobs among which the threads are shared. Each goes through all segments.
const JOBS: usize = 8;

/// Some seconds for each thread and path.
pub type Seconds = HashMap<(Location, PathId), f64>;

/// The seconds of the window that lie on the critical path. `segments` are last first.
pub fn profile_critical_path(
    selection: &Selection,
    locations: &Locations,
    itineraries: &Itineraries,
    segments: &Tape<Segment>,
) -> Result<Seconds> {
    let profile = |job| -> Result<Seconds> {
        let (mut cursors, mut seconds) = (HashMap::default(), Seconds::default());
        for segment in segments.backwards() {
            let Segment { start, end, location } = segment?;
            let position = locations.position(location);
            if position % JOBS != job {
                continue;
            }
            let new = || Cursor::new(itineraries, position, selection.window());
            let cursor = cursors.entry(location).or_insert_with(new);
            cursor.skip(start)?;
            cursor.advance(end, |path, total| {
                *seconds.entry((location, path)).or_default() += total.inside;
            })?;
        }
        Ok(seconds)
    };
    let parts: Result<Vec<_>> = selection.context().map(0..JOBS, profile).into_iter().collect();
    Ok(parts?.into_iter().flatten().collect())
}
