//! The archive's ranks and communicators, which have only the ranks that are written.

use foldhash::HashMap;
use trace_format::{CommId, Trace};

use crate::selection::Selection;

/// OTF2 has no gaps between ranks, so the ranks that are written are numbered from 0.
pub struct Communicators<'a> {
    trace: &'a Trace,
    /// The world rank of each of the archive's ranks, and the reverse.
    pub world_ranks: Vec<u32>,
    numbers: Vec<Option<u32>>,
    /// In the order of their ids in the archive. The world is the first.
    pub defined: Vec<Comm>,
    /// By the trace's id, and by whether it is the stand-in for that.
    ids: HashMap<(CommId, bool), u32>,
}

pub struct Comm {
    pub name: String,
    /// The archive's ranks, in their order here, unless they are the world's.
    pub members: Option<Vec<u64>>,
    comm_ranks: HashMap<u32, u32>,
}

impl<'a> Communicators<'a> {
    pub fn new(selection: &'a Selection) -> Self {
        let world_ranks: Vec<_> = selection.ranks().map(|rank| rank.number()).collect();
        let mut numbers = vec![None; world_ranks.last().map_or(0, |&last| last as usize + 1)];
        (0..).zip(&world_ranks).for_each(|(number, &rank)| numbers[rank as usize] = Some(number));
        let name = "MPI_COMM_WORLD".to_owned();
        let defined = vec![Comm { name, members: None, comm_ranks: HashMap::default() }];
        Self { trace: selection.trace(), world_ranks, numbers, defined, ids: HashMap::default() }
    }

    /// The archive's number for a world rank, if that is written.
    #[inline]
    pub fn number(&self, world_rank: u32) -> Option<u32> {
        *self.numbers.get(world_rank as usize)?
    }

    /// The archive's id for a communicator, which is defined on first use.
    #[inline]
    pub fn id(&mut self, comm: CommId) -> u32 {
        if comm == CommId::WORLD { 0 } else { self.define(comm, false) }
    }

    pub fn size(&self, id: u32) -> u32 {
        self.defined[id as usize].members.as_ref().map_or(self.world_ranks.len(), Vec::len) as u32
    }

    /// The rank that a world rank has in one of the archive's communicators.
    #[inline]
    pub fn rank_in(&self, id: u32, world_rank: u32) -> Option<u32> {
        let (number, comm) = (self.number(world_rank)?, &self.defined[id as usize]);
        if comm.members.is_some() { comm.comm_ranks.get(&number).copied() } else { Some(number) }
    }

    /// The id on which to log a message that was sent on `comm`, and the rank of `peer` there.
    ///
    /// OTF2's Python bindings fail on any intercommunicator. So a message that leaves the sender's
    /// group is logged on a copy of the world.
    #[inline]
    pub fn route(&mut self, comm: CommId, own: u32, peer: u32) -> Option<(u32, u32)> {
        let id = self.id(comm);
        match self.rank_in(id, own).and(self.rank_in(id, peer)) {
            Some(peer) => Some((id, peer)),
            None => Some((self.define(comm, true), self.number(peer)?)),
        }
    }

    fn define(&mut self, comm: CommId, is_stand_in: bool) -> u32 {
        if let Some(&id) = self.ids.get(&(comm, is_stand_in)) {
            return id;
        }
        let (mut members, mut comm_ranks) = (Vec::new(), HashMap::default());
        for (_, world_rank) in self.trace.communicator(comm).members() {
            if let Some(number) = self.number(world_rank).filter(|it| !comm_ranks.contains_key(it))
            {
                comm_ranks.insert(number, members.len() as u32);
                members.push(number.into());
            }
        }
        let is_whole = is_stand_in || members.iter().copied().eq(0..self.world_ranks.len() as u64);
        let prefix = if is_stand_in { "intercommunicator of " } else { "" };
        let name = format!("{prefix}communicator {}", comm.index());
        self.defined.push(match is_whole {
            true => Comm { name, members: None, comm_ranks: HashMap::default() },
            false => Comm { name, members: Some(members), comm_ranks },
        });
        *self.ids.entry((comm, is_stand_in)).or_insert(self.defined.len() as u32 - 1)
    }
}
