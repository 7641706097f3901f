//! Collectives in their three forms, with their roots and the bytes that each rank puts in.

use std::ffi::c_int;

use trace_format::mpi::Form;
use trace_format::{Elements, Operator};

use super::{Call, Data};
use crate::abi::abi;
use crate::argument::{Arg, PerRank};
use crate::communicators::Comm;
use crate::mpi;
use crate::operation::{Collective, Details, Persistent};
use crate::requests::Tracked;

/// The arguments that describe a rank's part in a collective.
#[derive(Clone, Copy)]
pub enum Share {
    /// A count and a datatype.
    One(Arg, Arg),
    /// The same with an operator.
    Reduced(Arg, Arg, Arg),
    /// This rank's entry of an array of counts, and a datatype.
    Own(PerRank, Arg),
    /// A count for each peer, and a datatype.
    Each(PerRank, Arg),
    /// A count and a datatype for each peer.
    Mixed(PerRank, PerRank),
    /// A count for each rank of the rank's own group, and a datatype, as a reduction scatters them.
    Scattered(PerRank, Arg),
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
    pub fn synchronize(&self, comm: Arg) -> c_int {
        let comm = self.comm(comm);
        self.collective(comm, comm.is_inter.then(Details::default))
    }

    /// A collective without a root.
    pub fn all(&self, comm: Arg, share: Share) -> c_int {
        self.moving(self.comm(comm), None, Some(share))
    }

    /// A neighbourhood collective, whose arrays have an entry for each neighbour.
    pub fn neighbors(&self, comm: Arg, share: Share) -> c_int {
        let peers = self.recorder.communicators.neighborhood(self.log(), comm.handle());
        self.moving(Comm { peers: peers.unwrap_or(0), ..self.comm(comm) }, None, Some(share))
    }

    /// A broadcast or a reduction, which all that take part describe alike.
    pub fn rooted(&self, comm: Arg, root: Arg, share: Share) -> c_int {
        self.scatter(comm, root, share, share)
    }

    /// The root goes by what it receives from each rank, so that the two sides can be compared.
    pub fn gather(&self, comm: Arg, root: Arg, sent: Share, received: Share) -> c_int {
        let comm = self.comm(comm);
        let share = match part(comm, root) {
            Part::Leaf => Some(sent),
            _ => Some(received).filter(|_| !comm.is_inter),
        };
        self.moving(comm, Some(root), share)
    }

    /// The send arguments mean something only at the root, so the others go by what they get.
    pub fn scatter(&self, comm: Arg, root: Arg, sent: Share, received: Share) -> c_int {
        let comm = self.comm(comm);
        let share = match part(comm, root) {
            Part::Root => Some(sent),
            Part::Leaf => Some(received),
            Part::Idle => None,
        };
        self.moving(comm, Some(root), share)
    }

    /// A collective that moves data. On an intercommunicator, only the root says who the root is.
    fn moving(&self, comm: Comm, root: Option<Arg>, share: Option<Share>) -> c_int {
        // On an unknown communicator there is no telling which arguments are valid.
        let share = share.filter(|_| comm != Comm::UNKNOWN);
        let bytes = share.and_then(|share| self.share_bytes(comm, share)).unwrap_or(0);
        let root = root.and_then(|root| match comm.is_inter {
            true => (part(comm, root) == Part::Root).then(|| comm.logged.rank()),
            false => comm.peer(root.int()),
        });
        let elements = share.map_or_else(Elements::default, |share| self.elements(share));
        self.collective(comm, Some(Details { root, bytes, elements }))
    }

    #[inline]
    fn elements(&self, share: Share) -> Elements {
        let (Share::One(count, datatype) | Share::Reduced(count, datatype, _)) = share else {
            return Elements::default();
        };
        let position =
            |operator: Arg| abi().operators.iter().position(|&it| it == operator.handle());
        Elements {
            basic: self.signature_of(Data(count, datatype)).basic(),
            operator: if let Share::Reduced(.., it) = share {
                Some(Operator::new(position(it)))
            } else {
                None
            },
        }
    }

    #[inline(always)]
    fn collective(&self, comm: Comm, details: Option<Details>) -> c_int {
        let collective = Collective { comm: comm.logged, state: self.state(), details };
        match self.row.form {
            Form::Persistent => self.prepare(comm, Some(Persistent::Collective(collective))),
            Form::Nonblocking => {
                let (mut inside, request) = self.enter_with(comm, |now| collective.start(now));
                self.track(self.real_or_refused(&mut inside), Tracked::started(Some(request)))
            }
            _ => {
                let (mut inside, ()) = self.enter_with(comm, |now| collective.describe(now));
                self.real_or_refused(&mut inside)
            }
        }
    }

    fn share_bytes(&self, comm: Comm, share: Share) -> Option<u64> {
        // SAFETY: the handlers above pass on only a share that means something on this rank, and
        // each kind of share has an entry for the ranks that are asked for below.
        let count = |counts: PerRank, rank| unsafe { counts.count(rank, self.row.is_large) };
        let total = |counts, ranks| {
            (0..ranks).try_fold(0, |sum: i64, rank| sum.checked_add(count(counts, rank)?))
        };
        let own = |counts| count(counts, comm.logged.rank());
        match share {
            Share::One(count, datatype) | Share::Reduced(count, datatype, _) => {
                self.bytes(Data(count, datatype))
            }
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
                // SAFETY: there is a datatype beside each count.
                let datatype = unsafe { datatypes.datatype(peer) }?;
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
