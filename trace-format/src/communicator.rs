//! Communicators and their members.

use std::sync::Arc;

use crate::clog2::GlobalId;

/// A communicator's position in [`Trace::communicators`](crate::Trace::communicators), which is
/// the same on every rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommId(pub(crate) u32);

impl CommId {
    /// `MPI_COMM_WORLD`, which every trace has.
    pub const WORLD: Self = Self(0);

    /// The position, which is also the number that outputs show.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A group of ranks that communicate.
///
/// What happens on an intercommunicator is placed on the communicators of its two sides, as in
/// MPE's merged files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Communicator {
    /// Pairs of a rank in the communicator and a world rank, sorted.
    members: Arc<Vec<(u32, u32)>>,
    pub(crate) global_id: Option<GlobalId>,
    /// The id by which CLOG2 files match it, if it has no global one.
    pub(crate) local_id: Option<i32>,
    pub(crate) inter: bool,
    pub(crate) is_partial: bool,
}

impl Communicator {
    /// The members that the trace knows, each as its rank here and its world rank, in order.
    pub fn members(&self) -> impl ExactSizeIterator<Item = (u32, u32)> + '_ {
        self.members.iter().copied()
    }

    /// The world rank of the member whose rank here is `comm_rank`.
    #[inline]
    pub fn world_rank(&self, comm_rank: u32) -> Option<u32> {
        match self.members.get(comm_rank as usize) {
            Some(&(found, world_rank)) if found == comm_rank => Some(world_rank),
            _ => {
                let index = self.members.binary_search_by_key(&comm_rank, |member| member.0);
                Some(self.members[index.ok()?].1)
            }
        }
    }

    /// In a CLOG2 trace, the id by which ranks recognise the communicator.
    pub fn global_id(&self) -> Option<GlobalId> {
        self.global_id
    }

    /// Whether this is an intercommunicator.
    pub fn is_inter(&self) -> bool {
        self.inter
    }

    /// Whether it has only those members of a larger group whose files hold its calls.
    pub fn is_partial(&self) -> bool {
        self.is_partial
    }

    /// Adds a member. [`Self::seal`] must follow before any look-up.
    pub(crate) fn admit(&mut self, comm_rank: u32, world_rank: u32) {
        if self.members.last() != Some(&(comm_rank, world_rank)) {
            Arc::make_mut(&mut self.members).push((comm_rank, world_rank));
        }
    }

    /// Sorts the members. Of two with one rank, the first admitted stays.
    pub(crate) fn seal(&mut self) {
        let members = Arc::make_mut(&mut self.members);
        members.sort_by_key(|member| member.0);
        members.dedup_by_key(|member| member.0);
    }

    /// Seals each, and lets those with the same members share one list. A communicator that is made
    /// anew in every step then costs no memory for each of its ranks.
    pub(crate) fn seal_all(communicators: &mut [Self]) {
        let mut lists = foldhash::HashSet::default();
        for communicator in communicators {
            communicator.seal();
            match lists.get(&communicator.members) {
                Some(list) => communicator.members = Arc::clone(list),
                None => drop(lists.insert(Arc::clone(&communicator.members))),
            }
        }
    }
}
