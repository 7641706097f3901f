//! Collectives in their three forms, with their roots and the bytes that each rank puts in.

use std::ffi::c_int;

use trace_format::mpi::Form;

use super::{Call, Data};
use crate::abi::abi;
use crate::argument::Arg;
use crate::communicators::Comm;
use crate::mpi;
use crate::operation::{Collective, Persistent};
use crate::requests::Tracked;

/// The arguments that describe a rank's part in a collective.
#[derive(Clone, Copy)]
pub enum Share {
    /// A count and a datatype.
    One(Arg, Arg),
    /// This rank's entry of an array of counts, and a datatype.
    Own(Arg, Arg),
    /// A count for each peer, and a datatype.
    Each(Arg, Arg),
    /// A count and a datatype for each peer.
    Mixed(Arg, Arg),
    /// A count for each rank of the rank's own group, and a datatype, as a reduction scatters them.
    Scattered(Arg, Arg),
}

impl Share {
    /// These send arguments, or the receive arguments if `buffer` says that they stand in.
    pub fn or_in_place(self, buffer: Arg, received: Self) -> Self {
        if buffer.0 == abi().in_place { received } else { self }
    }
}

/// Which end of a rooted collective a rank is.
#[derive(PartialEq)]
enum Part {
    Root,
    Leaf,
    /// In the root's group of an intercommunicator, where no other argument means anything.
    Idle,
}

impl Call<'_> {
    /// A barrier. Only its details would say that it is on an intercommunicator.
    pub unsafe fn synchronize(&self, comm: Arg) -> c_int {
        let comm = self.comm(comm);
        self.collective(comm, comm.is_inter.then_some((None, 0)))
    }

    /// A collective without a root.
    pub unsafe fn all(&self, comm: Arg, share: Share) -> c_int {
        self.moving(self.comm(comm), None, Some(share))
    }

    /// A neighbourhood collective, whose arrays have an entry for each neighbour.
    pub unsafe fn neighbors(&self, comm: Arg, share: Share) -> c_int {
        let peers = self.session.communicators.neighborhood(self.log(), comm.handle());
        self.moving(Comm { peers: peers.unwrap_or(0), ..self.comm(comm) }, None, Some(share))
    }

    /// A broadcast or a reduction, which all that take part describe alike.
    pub unsafe fn rooted(&self, comm: Arg, root: Arg, share: Share) -> c_int {
        self.scatter(comm, root, share, share)
    }

    pub unsafe fn gather(&self, comm: Arg, root: Arg, sent: Share) -> c_int {
        let comm = self.comm(comm);
        let sends = !comm.is_inter || part(comm, root) == Part::Leaf;
        self.moving(comm, Some(root), sends.then_some(sent))
    }

    /// The send arguments mean something only at the root, so the others go by what they get.
    pub unsafe fn scatter(&self, comm: Arg, root: Arg, sent: Share, received: Share) -> c_int {
        let comm = self.comm(comm);
        let share = match part(comm, root) {
            Part::Root => Some(sent),
            Part::Leaf => Some(received),
            Part::Idle => None,
        };
        self.moving(comm, Some(root), share)
    }

    /// A collective that moves data. On an intercommunicator, only the root says who the root is.
    unsafe fn moving(&self, comm: Comm, root: Option<Arg>, share: Option<Share>) -> c_int {
        // On an unknown communicator there is no telling which arguments are valid.
        let share = share.filter(|_| comm != Comm::UNKNOWN);
        let bytes = share.and_then(|share| self.share_bytes(comm, share)).unwrap_or(0);
        let root = root.and_then(|root| match comm.is_inter {
            true => (part(comm, root) == Part::Root).then(|| comm.logged.rank()),
            false => comm.peer(root.int()),
        });
        self.collective(comm, Some((root, bytes)))
    }

    #[inline(always)]
    unsafe fn collective(&self, comm: Comm, details: Option<(Option<u32>, u64)>) -> c_int {
        let collective = Collective { comm: comm.logged, state: self.state(), details };
        match self.row.form {
            Form::Persistent => self.prepare(comm, Some(Persistent::Collective(collective))),
            Form::Nonblocking => {
                let (_inside, request) = self.enter_with(comm, |now| collective.start(now));
                self.track(self.real(), Tracked::started(Some(request)))
            }
            _ => {
                let _inside = self.enter_with(comm, |now| collective.describe(now));
                self.real()
            }
        }
    }

    unsafe fn share_bytes(&self, comm: Comm, share: Share) -> Option<u64> {
        let count = |counts: Arg, rank: u32| match self.row.is_large {
            true => counts.at::<i64>(rank as usize),
            false => counts.at::<c_int>(rank as usize).map(i64::from),
        };
        let total = |counts, ranks| {
            (0..ranks).try_fold(0, |sum: i64, rank| sum.checked_add(count(counts, rank)?))
        };
        let own = |counts| count(counts, comm.logged.rank());
        match share {
            Share::One(count, datatype) => self.bytes(Data(count, datatype)),
            Share::Own(counts, datatype) => mpi::bytes(own(counts)?, datatype.handle()),
            Share::Each(counts, datatype) => {
                mpi::bytes(total(counts, comm.peers)?, datatype.handle())
            }
            // A rank that gets no result need wait for nobody, so its call counts as empty.
            Share::Scattered(counts, _) if own(counts)? == 0 => Some(0),
            Share::Scattered(counts, datatype) => {
                mpi::bytes(total(counts, comm.size)?, datatype.handle())
            }
            Share::Mixed(counts, datatypes) => (0..comm.peers).try_fold(0, |sum: u64, peer| {
                let datatype = datatypes.handle_at(peer as usize)?;
                sum.checked_add(mpi::bytes(count(counts, peer)?, datatype)?)
            }),
        }
    }
}

fn part(comm: Comm, root: Arg) -> Part {
    match comm.peer(root.int()) {
        Some(root) if !comm.is_inter && root == comm.logged.rank() => Part::Root,
        Some(_) => Part::Leaf,
        None if comm.is_inter && root.int() == abi().root => Part::Root,
        None => Part::Idle,
    }
}
