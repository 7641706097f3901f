//! Ping-pongs between the clocks of a run, at its start and at its end.
//!
//! A round trip bounds the offset between two clocks, as in Cristian's algorithm, and two sets of
//! them bound the drift. The lowest rank on each clock takes part. They pair off along a binomial
//! tree, so the time taken grows with the logarithm of the number of hosts. The recorder only logs
//! the pings: clock repair reads them as it reads the program's messages.
//!
//! This is all the communication that the recorder adds. It takes place only once every rank is
//! known to have the recorder.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::time::Duration;

use trace_format::Direction;
use trace_format::log::Logger;

use crate::abi::{Handle, SUCCESS, UNDEFINED, abi};
use crate::argument::Arg;
use crate::function::pmpi;
use crate::mpi::Group;
use crate::thread::Thread;

/// The first round trip may set up a connection, and any may be interrupted. The quickest counts.
const ROUND_TRIPS: usize = 16;

/// How long all ranks keep out of MPI after the last pings. Over TCP, MPICH 4.0 hangs in
/// `MPI_Finalize` if one rank closes its connections while another is still in an earlier call.
const QUIET: Duration = Duration::from_millis(30);

static PINGS: OnceLock<Pings> = OnceLock::new();

/// A copy of the world, on which the ranks wait for the last pings.
static EVERYONE: OnceLock<Handle> = OnceLock::new();

/// One rank's part in the exchange.
struct Pings {
    log: &'static Logger,
    /// The ranks that take part. The program's messages cannot be matched on it.
    comm: Handle,
    /// This rank's neighbours in the tree, in the order of their turns.
    partners: Vec<Partner>,
}

struct Partner {
    rank: c_int,
    world_rank: u32,
    is_child: bool,
}

/// Makes the first exchange and arranges the last, unless all ranks read one clock. It is
/// collective over the world, and a rank without a log takes no further part.
pub fn start(log: Option<&'static Logger>) {
    let world = abi().comm_world;
    let clock = log.map(|log| log.clock_id().unwrap_or(log.world().rank().into()) as i64);
    let [highest, not_lowest] = largest(clock.map_or([i64::MIN; 2], |id| [id, !id]));
    if highest <= !not_lowest {
        return;
    }
    // If two clocks get one colour, one of them is compared by the program's messages alone.
    let peers = split(world, clock.map(|id| (id ^ id >> 32) as c_int & c_int::MAX));
    let leads = peers.and_then(Group::of_communicator).is_some_and(|peers| peers.rank() == 0);
    peers.into_iter().for_each(free);
    if let Some((comm, log)) = split(world, leads.then_some(0)).zip(log) {
        PINGS.get_or_init(|| Pings::new(comm, log)).exchange();
    }
    if let Some(everyone) = split(world, Some(0)) {
        EVERYONE.get_or_init(|| everyone);
        exchange_at_the_end();
    }
    // Otherwise the ranks that pinged would seem to start late.
    // SAFETY: the world is a communicator.
    unsafe { pmpi!(MPI_Barrier(world)) };
}

/// A library may still communicate inside `MPI_Finalize`, from the callback that deletes one of its
/// attributes, and its partner may not get to `MPI_Finalize` until it has. MPI deletes attributes
/// last first. So the last pings are made by the callback of one that is set before any other.
fn exchange_at_the_end() {
    extern "C" fn copy(_: Arg, _: Arg, _: Arg, _: Arg, _: Arg, is_copied: &mut c_int) -> c_int {
        *is_copied = 0;
        SUCCESS
    }
    extern "C" fn delete(_: Arg, _: Arg, _: Arg, _: Arg) -> c_int {
        if let Some(pings) = PINGS.get() {
            pings.exchange();
            free(pings.comm);
        }
        if let Some(&everyone) = EVERYONE.get() {
            // SAFETY: it is a communicator, and every rank has it.
            unsafe { pmpi!(MPI_Barrier(everyone)) };
            free(everyone);
            std::thread::sleep(QUIET);
        }
        SUCCESS
    }
    let [copy, delete] = [copy as *const (), delete as *const ()].map(|it| Arg(it as isize));
    let mut key: c_int = 0;
    // SAFETY: the callbacks have the parameters that MPI passes, and the key is an `int`.
    unsafe {
        pmpi!(MPI_Comm_create_keyval(copy, delete, &mut key, 0));
        pmpi!(MPI_Comm_set_attr(abi().last_to_lose_attributes, key, 0));
        pmpi!(MPI_Comm_free_keyval(&mut key));
    }
}

impl Pings {
    fn new(comm: Handle, log: &'static Logger) -> Self {
        let partners = Group::of_communicator(comm).map(|group| {
            let own = group.rank() as c_int;
            let ranks: Vec<_> = tree_neighbors(own, group.size() as c_int).collect();
            let partner = |(&rank, world_rank)| Partner {
                rank,
                world_rank: world_rank as u32,
                is_child: rank > own,
            };
            ranks.iter().zip(group.world_ranks(&ranks)).map(partner).collect()
        });
        Self { log, comm, partners: partners.unwrap_or_default() }
    }

    /// The partners wait for this even if the recorder has stopped, or fails to log a ping.
    fn exchange(&self) {
        let (mut nothing, byte, ignore) = (0_u8, abi().byte, Arg(abi().status_ignore));
        for &Partner { rank, world_rank, is_child } in &self.partners {
            let log = |direction| {
                Thread::current().as_recorder(|| _ = self.log.now().ping(direction, world_rank))
            };
            for step in 0..2 * ROUND_TRIPS {
                if (step % 2 == 0) == is_child {
                    log(Direction::Send);
                    // SAFETY: the message is empty, and `rank` is a rank of the communicator.
                    unsafe { pmpi!(MPI_Send(&nothing, 0, byte, rank, 0, self.comm)) };
                } else {
                    // SAFETY: likewise.
                    unsafe { pmpi!(MPI_Recv(&mut nothing, 0, byte, rank, 0, self.comm, ignore)) };
                    log(Direction::Receive);
                }
            }
        }
    }
}

/// The largest of each value on any rank of the world.
fn largest(own: [i64; 2]) -> [i64; 2] {
    let mut all = own;
    // SAFETY: both arrays have two elements of that datatype.
    unsafe {
        pmpi!(MPI_Allreduce(&own, &mut all, 2, abi().int64_t, abi().operators[0], abi().comm_world))
    };
    all
}

/// The part of `comm` that gives the same colour, in the same order, if this rank gives one.
fn split(comm: Handle, color: Option<c_int>) -> Option<Handle> {
    let mut part = Arg::from(abi().comm_null);
    // SAFETY: an `Arg` has room for any handle.
    unsafe { pmpi!(MPI_Comm_split(comm, color.unwrap_or(UNDEFINED), 0, &mut part)) };
    Some(part.handle()).filter(|&part| part != abi().comm_null)
}

fn free(comm: Handle) {
    // SAFETY: the communicator is the recorder's own, and the call overwrites a handle.
    unsafe { pmpi!(MPI_Comm_free(&mut Arg::from(comm))) };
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
