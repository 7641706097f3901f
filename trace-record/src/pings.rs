//! Ping-pongs between the clocks of a run, at its start and at its end.
//!
//! A round trip bounds the offset between two clocks, as in Cristian's algorithm, and two sets of
//! them bound the drift. The lowest rank on each clock takes part. They pair off along a binomial
//! tree, so the time taken grows with the logarithm of the number of hosts. The recorder only logs
//! the pings: clock repair reads them as it reads the program's messages.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use trace_format::Direction;
use trace_format::log::Logger;

use crate::abi::{Handle, abi};
use crate::argument::Arg;
use crate::function::pmpi;
use crate::mpi;

/// The first round trip may set up a connection, and any may be interrupted. The quickest counts.
const ROUND_TRIPS: usize = 16;

/// One rank's part in the exchange.
pub struct Pings {
    /// The ranks that take part. The program's messages cannot be matched on it.
    comm: Handle,
    /// This rank's neighbours in the tree, in the order of their turns.
    partners: Vec<Partner>,
    is_finished: AtomicBool,
}

struct Partner {
    rank: c_int,
    world_rank: u32,
    is_child: bool,
}

impl Pings {
    /// Makes the first exchange, unless all ranks read one clock. It is collective over the world,
    /// and a rank without a log takes no further part.
    pub unsafe fn start(log: Option<&Logger>) -> Option<Self> {
        let world = abi().comm_world;
        let own = || u64::from(mpi::rank(world));
        let clock = log.map(|log| log.clock_id().unwrap_or_else(own) as i64);
        let [highest, not_lowest] = mpi::largest(clock.map_or([i64::MIN; 2], |id| [id, !id]));
        if highest <= !not_lowest {
            return None;
        }
        // If two clocks get one colour, one of them is compared by the program's messages alone.
        let peers = mpi::split(world, clock.map(|id| (id ^ id >> 32) as c_int & c_int::MAX));
        let leads = peers.is_some_and(|peers| mpi::rank(peers) == 0);
        if let Some(peers) = peers {
            mpi::free(peers);
        }
        let pings = mpi::split(world, leads.then_some(0)).map(|comm| Self::new(comm));
        if let Some((pings, log)) = pings.as_ref().zip(log) {
            pings.exchange(log);
        }
        // Otherwise the ranks that pinged would seem to start late.
        pmpi!(MPI_Barrier(world));
        pings
    }

    unsafe fn new(comm: Handle) -> Self {
        let own = mpi::rank(comm) as c_int;
        let ranks: Vec<_> = tree_neighbors(own, mpi::size(comm) as c_int).collect();
        let world_ranks = mpi::world_ranks_of(comm, &ranks);
        let partner = |(rank, world_rank)| Partner {
            rank,
            world_rank: world_rank as u32,
            is_child: rank > own,
        };
        let partners = ranks.into_iter().zip(world_ranks).map(partner).collect();
        Self { comm, partners, is_finished: AtomicBool::new(false) }
    }

    /// Makes the last exchange, before MPI is finalised.
    pub unsafe fn finish(&self, log: &Logger) {
        if !self.is_finished.swap(true, Ordering::Relaxed) {
            self.exchange(log);
            mpi::free(self.comm);
        }
    }

    unsafe fn exchange(&self, log: &Logger) {
        let (mut nothing, byte, ignore) = (0_u8, abi().byte, Arg(abi().status_ignore));
        for &Partner { rank, world_rank, is_child } in &self.partners {
            for step in 0..2 * ROUND_TRIPS {
                if (step % 2 == 0) == is_child {
                    log.now().ping(Direction::Send, world_rank);
                    pmpi!(MPI_Send(&nothing, 0, byte, rank, 0, self.comm));
                } else {
                    pmpi!(MPI_Recv(&mut nothing, 0, byte, rank, 0, self.comm, ignore));
                    log.now().ping(Direction::Receive, world_rank);
                }
            }
        }
    }
}

/// In round `k`, each multiple of `2^(k+1)` meets the rank that is `2^k` above it.
fn tree_neighbors(rank: c_int, size: c_int) -> impl Iterator<Item = c_int> {
    let rounds = 0..=rank.trailing_zeros().min(c_int::BITS - 2);
    rounds.map(move |round| rank ^ 1 << round).filter(move |&other| other < size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_neighbors_form_one_tree() {
        for size in 1..70 {
            for rank in 0..size {
                let neighbors = || tree_neighbors(rank, size);
                assert_eq!(
                    neighbors().filter(|&other| other < rank).count(),
                    usize::from(rank > 0)
                );
                assert!(neighbors().all(|other| tree_neighbors(other, size).any(|it| it == rank)));
            }
        }
    }
}
