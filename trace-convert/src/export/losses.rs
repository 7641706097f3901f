//! Warnings of what an output has no field for.

use trace_format::timeline::Instant;
use trace_format::{CategoryId, CommId, Place, Rank, Size, Trace, Warnings};

use crate::selection::Selection;

/// What RLOG and DLOG lose.
pub struct Losses<'a> {
    trace: &'a Trace,
    pub warnings: Warnings,
}

impl<'a> Losses<'a> {
    pub fn new(selection: &'a Selection) -> Self {
        Self { trace: selection.trace(), warnings: Warnings::default() }
    }

    #[inline]
    pub fn place(&mut self, place: Place) {
        if place.thread != 0 {
            let what = "records of further threads, put on their rank's first";
            self.warnings.warn("lost_threads", what, || place.to_string());
        }
        if place.comm != CommId::WORLD {
            self.warnings.warn(
                "lost_communicators",
                "records on other communicators, put on the world",
                || format!("communicator {} on {place}", place.comm.index()),
            );
        }
    }

    #[inline]
    pub fn cargo(&mut self, category: CategoryId, place: Place, cargo: &[u8]) {
        if !cargo.is_empty() {
            self.warn_of("lost_cargoes", "cargoes, left out", category, place);
        }
    }

    pub fn instant(&mut self, instant: &Instant<'_>) {
        self.warn_of(
            "lost_instants",
            "events that take no time, left out",
            instant.category,
            instant.place,
        );
    }

    /// A message's size as the count of elements that the output holds.
    #[inline]
    pub fn elements(&mut self, place: Place, size: Size) -> i32 {
        let example = || format!("{size:?} on {place}");
        let Some(Ok(count)) = size.elements().or(size.bytes()).map(i32::try_from) else {
            self.warnings.warn(
                "unwritable_sizes",
                "message sizes that the output cannot hold, written as 0",
                example,
            );
            return 0;
        };
        if size.bytes().is_some() {
            self.warnings.warn(
                "bytes_as_elements",
                "message sizes in bytes, written as counts of elements",
                example,
            );
        }
        count
    }

    fn warn_of(
        &mut self,
        code: &'static str,
        what: &'static str,
        category: CategoryId,
        place: Place,
    ) {
        self.warnings
            .warn(code, what, || format!("{:?} on {place}", self.trace.category(category).name()));
    }
}

/// As much of `text` as leaves room for a NUL in a field of `width` bytes, with a warning if that
/// is not all of it.
pub fn fit_text<'a>(text: &'a str, width: usize, warnings: &mut Warnings) -> &'a str {
    if text.len() >= width {
        warnings.warn("cut_names", "names and formats too long for the output, cut", || {
            format!("{text:?}")
        });
    }
    &text[..text.floor_char_boundary(width - 1)]
}

/// For each gap in a rank's log, the last first, how many of its selected events come before it.
/// Where that is not known, gaps at both ends say that records may be lost anywhere between.
pub fn gaps_of(selection: &Selection, rank: &Rank) -> Vec<u64> {
    let Some(first) = rank.events_before_gap() else { return Vec::new() };
    if !selection.window().is_whole() || selection.is_filtered() {
        return vec![u64::MAX, 0];
    }
    match selection.trace().gaps(rank.number()) {
        gaps if gaps.is_empty() => vec![u64::MAX, first],
        gaps => gaps.into_iter().rev().collect(),
    }
}
