//! What a log remembers of the runs of failed tests and probes that can still grow.

use std::ops::Range;

use foldhash::HashSet;

use super::Header;
use crate::Polling;
use crate::clog2::note::Pattern;

/// The runs, in the order of their ends.
#[derive(Debug, Default)]
pub(super) struct Polls {
    pub runs: Vec<Run>,
    /// The offsets of their counts and ends.
    pub records: Range<u64>,
    /// What the latest call polled for, and the calls before it in its run did not.
    pub new_objects: Vec<Object>,
}

/// One thread's run.
#[derive(Debug)]
pub(super) struct Run {
    /// The record that ends its state.
    pub end: Header,
    /// The id of the communicator that its count is noted on.
    pub count_comm: i32,
    pub polling: Polling,
    pub objects: HashSet<Object>,
}

impl Run {
    pub fn count_header(&self) -> Header {
        Header { comm: self.count_comm, ..self.end }
    }
}

/// Something that is polled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Object {
    Request(u32),
    /// A message on the communicator with this id.
    Message(i32, Pattern),
}
