//! The choices that shape an export.

use super::target::Target;
use crate::selection::Filter;

/// What to write: see [`Selection::export`](crate::Selection::export).
#[derive(Clone, Debug)]
pub struct Options {
    pub(super) target: Target,
    pub(super) filter: Filter,
    pub(super) waits: bool,
    pub(super) halves: bool,
    pub(super) leaf_size: Option<u32>,
    pub(super) children: Option<u16>,
    pub(super) is_for_terminal: bool,
}

impl Options {
    /// The defaults for a format.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            filter: Filter::new(),
            waits: false,
            halves: false,
            leaf_size: None,
            children: None,
            is_for_terminal: false,
        }
    }

    /// Chooses the states and events to write. By default all are.
    pub fn filter(&mut self, filter: Filter) -> &mut Self {
        self.filter = filter;
        self
    }

    /// Has Perfetto's formats and SLOG2 show each wait inside its call, and the critical path.
    /// A table gets columns for the waiting time of each call and its cause.
    pub fn waits(&mut self, waits: bool) -> &mut Self {
        self.waits = waits;
        self
    }

    /// Has a table give each send and each receive a row of its own, with a key that the two share.
    /// Tables of different ranks can then be joined.
    pub fn halves(&mut self, halves: bool) -> &mut Self {
        self.halves = halves;
        self
    }

    /// Sets the bytes in a leaf of an SLOG2 tree. By default that follows the number of ranks.
    pub fn leaf_size(&mut self, bytes: impl Into<Option<u32>>) -> &mut Self {
        self.leaf_size = bytes.into();
        self
    }

    /// Sets the children of each node of an SLOG2 tree, which are 2 by default.
    pub fn children(&mut self, count: impl Into<Option<u16>>) -> &mut Self {
        self.children = count.into();
        self
    }

    /// Says that the output goes to a terminal, so that control characters in names are escaped.
    pub fn for_terminal(&mut self, is_for_terminal: bool) -> &mut Self {
        self.is_for_terminal = is_for_terminal;
        self
    }
}
