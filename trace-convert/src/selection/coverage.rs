//! Whether an excerpt of packed logs has all that a window of time needs.

use trace_format::{EventKind, Time};

use super::Selection;
use crate::clock::repaired_time;

impl Selection {
    /// Whether no record that it would keep can have been skipped by an [`Excerpt`](trace_format::Excerpt).
    ///
    /// An excerpt goes by each log's own clock, and a cut by the repaired ones.
    pub fn is_covered(&self) -> bool {
        let trace = self.trace();
        self.indices().filter(|index| index.rank(trace).is_excerpt()).all(|index| {
            let (mut corrector, mut since) = (self.run().clocks().corrector(index), None::<Time>);
            trace.rank_events(index.rank(trace).number()).all(|event| {
                let time = repaired_time(&mut corrector, &event);
                match event.kind {
                    EventKind::Dropped(_) => since = since.or(Some(time)),
                    EventKind::Resume => {
                        return !since.take().is_some_and(|it| self.window.touches(it, time));
                    }
                    _ => {}
                }
                true
            }) && since.is_none()
        })
    }
}
