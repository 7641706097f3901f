//! The analysis as the outputs draw it: each call's waits, and the critical path, within the cut.

use std::iter::Peekable;

use trace_format::timeline::State;
use trace_format::{Place, Time};

use crate::analysis::{PathSegment, Pattern, Report, Wait};
use crate::error::Result;
use crate::selection::Selection;

/// The analysis of every rank, since a rank that is kept may wait for one that is not.
pub fn analyse(selection: &Selection) -> Result<Report> {
    selection.with_all_ranks().report()
}

/// Finds the waits of each MPI call as that call ends.
pub struct Waits<'a> {
    selection: &'a Selection,
    /// By their end.
    upcoming: Peekable<Box<dyn Iterator<Item = Result<Wait>> + 'a>>,
    /// For each world rank, the waits that have ended while their call has not.
    pending: Vec<Vec<Wait>>,
    found: Vec<Wait>,
}

impl<'a> Waits<'a> {
    pub fn new(selection: &'a Selection, report: &'a Report) -> Self {
        let upcoming: Box<dyn Iterator<Item = _>> = Box::new(all(selection, report));
        let pending = vec![Vec::new(); selection.trace().world_size() as usize];
        Self { selection, upcoming: upcoming.peekable(), pending, found: Vec::new() }
    }

    /// The waits of a thread that have ended with `state`, if that is an MPI call that lies in no
    /// other. That of a polling loop may have begun in an earlier call. States must come as they end.
    #[inline]
    pub fn of(&mut self, state: &State<'_>) -> Result<&[Wait]> {
        self.found.clear();
        if state.call.is_some() || !self.selection.trace().category(state.category).is_mpi() {
            return Ok(&[]);
        }
        let has_ended = |wait: &Result<Wait>| !wait.as_ref().is_ok_and(|wait| wait.end > state.end);
        while let Some(wait) = self.upcoming.next_if(has_ended).transpose()? {
            self.pending[wait.rank as usize].push(wait);
        }
        let own = |wait: &mut Wait| wait.thread == state.place.thread;
        let waits = self.pending[state.place.rank as usize].extract_if(.., own);
        // Under a filter, the call of one that ended earlier has probably been left out.
        let is_filtered = self.selection.is_filtered();
        self.found.extend(waits.filter(|wait| !is_filtered || wait.end > state.start));
        Ok(&self.found)
    }

    /// The waits that outlast their thread's last call, as one in `MPI_Finalize` may.
    pub fn rest(&mut self) -> impl Iterator<Item = Result<Wait>> {
        let pending = self.pending.iter_mut().flat_map(std::mem::take).map(Ok);
        let is_filtered = self.selection.is_filtered();
        let is_kept = move |wait: &Wait| !is_filtered || wait.pattern == Pattern::Finalize;
        pending.chain(&mut self.upcoming).filter(move |wait| wait.as_ref().map_or(true, is_kept))
    }
}

/// The thread that waited.
pub fn place(wait: &Wait) -> Place {
    let mut place = Place::default();
    (place.rank, place.comm_rank, place.thread) = (wait.rank, wait.rank, wait.thread);
    place
}

/// A pattern's name as it would stand inside a sentence: `late sender`, `wait at NxN`.
pub fn name(pattern: Pattern) -> String {
    let (first, rest) = pattern.title().split_at(1);
    first.to_lowercase() + rest
}

/// The waits of the kept ranks, by their end, clipped to the window.
pub fn all<'a>(
    selection: &'a Selection,
    report: &'a Report,
) -> impl Iterator<Item = Result<Wait>> + 'a {
    let clip = |mut wait: Wait| {
        [wait.start, wait.end] = clipped(selection, [wait.start, wait.end])?;
        selection.keeps_rank(wait.rank).then_some(wait)
    };
    report.waits().filter_map(move |wait| wait.map(clip).transpose())
}

/// The critical path in the order of time, clipped to the window. It may pass through any rank.
pub fn critical_path<'a>(
    selection: &'a Selection,
    report: &'a Report,
) -> impl Iterator<Item = Result<PathSegment>> + 'a {
    let clip = |mut segment: PathSegment| {
        [segment.start, segment.end] = clipped(selection, [segment.start, segment.end])?;
        Some(segment)
    };
    report.critical_path().filter_map(move |segment| segment.map(clip).transpose())
}

fn clipped(selection: &Selection, [start, end]: [Time; 2]) -> Option<[Time; 2]> {
    let window = selection.window();
    let start = window.from.map_or(start, |from| from.max(start));
    let end = window.until.map_or(end, |until| until.min(end));
    (start < end).then_some([start, end])
}
