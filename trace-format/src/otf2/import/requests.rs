//! What only the end of a non-blocking operation tells about its start.
//!
//! OTF2 logs a receive's sender and tag, and a non-blocking collective's communicator, when the
//! operation completes. But MPI pairs both in the order in which they were posted. So the survey
//! numbers a rank's postings, and keeps a [`Hindsight`] for each one that later passes need to know
//! in advance: every collective, and every receive that another one may have overtaken.

use std::hash::BuildHasher;

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use foldhash::fast::FixedState;

/// The slots in which the survey remembers the latest completed receive of each channel.
const SLOTS: usize = 1 << 12;

/// A receive's global communicator id, sender and tag, as logged.
pub(super) type Channel = [u32; 3];

/// What a posted operation is known by until it completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Handle {
    Request(u64),
    /// A message that a matched probe has taken.
    Message(u64),
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Hindsight {
    pub rank: u32,
    /// For a collective: the global communicator id, the root and the operation.
    pub channel: Channel,
    pub posting: u64,
    /// The bytes that a collective sent and received.
    pub sizes: [u64; 2],
}

impl Hindsight {
    /// The part of a sorted list that is about one rank.
    pub fn of_rank(all: &[Self], rank: u32) -> &[Self] {
        &all[all.partition_point(|it| it.rank < rank)..all.partition_point(|it| it.rank <= rank)]
    }
}

/// One rank's postings.
#[derive(Clone, Debug, Default)]
pub(super) struct Postings<'a> {
    count: u64,
    /// Those that are still to come. There are none in the survey.
    hindsight: &'a [Hindsight],
    /// The number of each one that has yet to complete.
    open: HashMap<Handle, u64>,
    /// For each channel, the open receives that may be overtaken, in order.
    overtaken: HashMap<Channel, Vec<u64>>,
}

impl<'a> Postings<'a> {
    pub fn new(hindsight: &'a [Hindsight]) -> Self {
        Self { hindsight, ..Self::default() }
    }

    /// Whether no receive from here on overtakes another, as far as the survey found.
    #[inline(always)]
    pub fn is_orderly(&self) -> bool {
        self.hindsight.is_empty() && self.overtaken.is_empty()
    }

    pub fn has_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// Starts an operation, and returns what the survey found out about it.
    pub fn post(&mut self, handle: Handle) -> Option<&'a Hindsight> {
        let is_known = self.hindsight.first().is_some_and(|it| it.posting == self.count);
        let known = if is_known { self.hindsight.split_off_first() } else { None };
        self.open.insert(handle, self.count);
        self.count += 1;
        known
    }

    pub fn post_receive(&mut self, handle: Handle) {
        if let Some(known) = self.post(handle) {
            self.overtaken.entry(known.channel).or_default().push(known.posting);
        }
    }

    pub fn rename(&mut self, old: Handle, new: Handle) {
        if let Some(posting) = self.open.remove(&old) {
            self.open.insert(new, posting);
        }
    }

    /// Ends an operation, and returns the number of its posting if that was logged.
    pub fn close(&mut self, handle: Handle) -> Option<u64> {
        self.open.remove(&handle)
    }

    /// The number of a receive that is posted only now, as it completes.
    pub fn post_late(&mut self) -> u64 {
        self.count += 1;
        self.count - 1
    }

    /// Ends a receive, and returns how many earlier ones of its channel are still open.
    pub fn overtakes(&mut self, channel: Channel, posting: u64) -> u32 {
        let Some(open) = self.overtaken.get_mut(&channel) else { return 0 };
        let position = open.binary_search(&posting).inspect(|&own| _ = open.remove(own));
        if open.is_empty() {
            self.overtaken.remove(&channel);
        }
        position.unwrap_or_else(|earlier| earlier) as u32
    }
}

/// Finds the receives that were overtaken, in fixed memory. Channels that share a slot only make it
/// report some that were not, which does no harm.
pub(super) struct Completions(Vec<(u32, u64)>);

impl Completions {
    pub fn new() -> Self {
        Self(vec![(0, 0); SLOTS])
    }

    /// Notes a completed receive, and returns whether one that was posted later came before it.
    /// Ranks must come in order.
    pub fn is_overtaken(&mut self, rank: u32, channel: Channel, posting: u64) -> bool {
        let latest = &mut self.0[FixedState::default().hash_one(channel) as usize % SLOTS];
        *latest = (rank, posting).max(*latest);
        *latest != (rank, posting)
    }
}
