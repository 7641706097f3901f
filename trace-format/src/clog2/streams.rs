//! The surveyed files of a trace, and which of them holds each rank.

use foldhash::HashMap;

use super::Preamble;
use super::communicators::Slots;
use super::declarations::Declared;
use super::definitions::Meanings;
use super::index::Index;
use super::packed::layout::Piece;
use super::padding::Convention;
use super::skipped::Skipped;
use super::unlogged::Amendment;
use crate::CommId;

/// A surveyed file.
#[derive(Debug)]
pub(super) struct File {
    pub source: usize,
    pub preamble: Preamble,
    pub padding: Convention,
    pub counts_elements: bool,
    /// How many more sends than receives it has.
    pub surplus: i64,
    /// The offsets at which something is lost.
    pub gaps: Vec<usize>,
    /// By rank, those at which an earlier merge has noted that something was.
    pub noted_gaps: HashMap<u32, Vec<usize>>,
    pub slots: Slots,
    pub declared: Declared,
    /// Those of a packed log, which is not in the index.
    pub pieces: Vec<Piece>,
    pub amendments: Vec<(u64, u32)>,
    /// Whether it counts halves or calls that it leaves out.
    pub has_skips: bool,
    /// Each rank's `MPI_COMM_SELF`, if any file of the trace does that.
    pub own_communicators: HashMap<u32, CommId>,
    pub ranks: Vec<u32>,
}

/// All that is needed to read any rank of a CLOG2 trace.
#[derive(Debug)]
pub(crate) struct Streams {
    pub(super) files: Vec<File>,
    file_of_rank: HashMap<u32, usize>,
    pub(super) meanings: Meanings,
    pub(super) index: Index,
    /// By world rank, for the few ranks that have any.
    pub(crate) amendments: HashMap<u32, Vec<Amendment>>,
    /// What the logs have left out, if anything.
    pub(super) skipped: Option<Skipped>,
}

impl Streams {
    pub(super) fn new(files: Vec<File>, meanings: Meanings, index: Index) -> Self {
        let mut file_of_rank = HashMap::default();
        for (position, file) in files.iter().enumerate() {
            file_of_rank.extend(file.ranks.iter().map(|&rank| (rank, position)));
        }
        Self { files, file_of_rank, meanings, index, amendments: HashMap::default(), skipped: None }
    }

    /// Whether the trace has more sends than receives.
    pub fn has_more_sends(&self) -> bool {
        self.files.iter().map(|file| file.surplus).sum::<i64>() > 0
    }

    /// Whether any file is a merge of logs that had gaps.
    pub fn has_noted_gaps(&self) -> bool {
        self.files.iter().any(|file| !file.noted_gaps.is_empty())
    }

    pub fn amendments(&self, rank: u32) -> &[Amendment] {
        self.amendments.get(&rank).map_or(&[], Vec::as_slice)
    }

    /// Whether ranks are read [`Stepwise`](super::Stepwise).
    pub fn is_stepwise(&self, rank: u32) -> bool {
        self.skipped.is_some() || self.file_of(rank).is_some_and(|file| file.preamble.is_packed)
    }

    pub(super) fn file_of(&self, rank: u32) -> Option<&File> {
        Some(&self.files[*self.file_of_rank.get(&rank)?])
    }
}
