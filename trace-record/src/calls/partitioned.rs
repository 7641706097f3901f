//! Partitioned messages.
//!
//! MPI pairs a partitioned send with its receive once, when the two requests are made, and never
//! with any other message. So the log gives each such pair a communicator of its own. A message
//! leaves when its last partition is marked ready.

use std::ffi::c_int;

use trace_format::log::Communicator;
use trace_format::{Direction, Signature};

use super::{Call, Data, created};
use crate::abi::Handle;
use crate::argument::Arg;
use crate::communicators::Comm;
use crate::mpi;
use crate::operation::{Incoming, Outgoing, Persistent};
use crate::requests::Tracked;

/// A number of partitions, and what each holds. Its count is an `MPI_Count` in every interface.
#[derive(Clone, Copy)]
pub struct Parts(pub Arg, pub Data);

/// One side of a pair of partitioned requests.
pub struct Partitioned {
    pair: Communicator,
    /// The receiver has none.
    send: Option<Outgoing>,
    partitions: i64,
    /// How many of them are ready, for the message that is to leave next.
    ready: i64,
}

impl Call<'_> {
    pub fn prepare_partitioned(
        &self,
        direction: Direction,
        comm: Arg,
        Parts(partitions, Data(count, datatype)): Parts,
        [peer, tag]: [Arg; 2],
    ) -> c_int {
        let (comm, tag, partitions) = (self.comm(comm), tag.int(), i64::from(partitions.int()));
        let (_inside, code) = (self.enter_on(comm), self.real());
        // SAFETY: the place for the request is the last parameter.
        let handle = created(code, unsafe { self.real.last().one_handle() });
        let follow = || {
            let (handle, peer) = (handle?, comm.peer(peer.int())?);
            let bytes = mpi::bytes(partitions.checked_mul(count.0 as i64)?, datatype.handle());
            // The two sides agree on the size, and an empty message may have no partition to mark.
            let bytes = bytes.filter(|&bytes| bytes > 0)?;
            let pair = self.recorder.communicators.pair(self.log(), comm, direction, peer, tag)?;
            let signature = self.signature_of(Data(Arg(1), datatype));
            let send = match direction {
                Direction::Send => {
                    Some(Outgoing { comm: pair.logged, to: Comm::RECEIVER, tag, bytes, signature })
                }
                Direction::Receive => {
                    self.track_partitioned_receive(code, pair, tag, bytes, signature);
                    None
                }
            };
            let side = Partitioned { pair: pair.logged, send, partitions, ready: 0 };
            self.recorder.requests.lock().partitioned.insert(handle, side)
        };
        follow();
        code
    }

    fn track_partitioned_receive(
        &self,
        code: c_int,
        pair: Comm,
        tag: c_int,
        bytes: u64,
        signature: &'static Signature,
    ) {
        let incoming = Incoming::new(pair, Comm::SENDER as c_int, tag, signature);
        let persistent = incoming.map(|it| Box::new(Persistent::Receive(it, None)));
        self.track(code, Tracked { persistent, assumed_bytes: Some(bytes), ..Tracked::default() });
    }

    /// Marks so many partitions of a send as ready.
    pub fn mark_ready(&self, count: i64, request: Arg) -> c_int {
        let _inside = self.enter();
        let mut requests = self.recorder.requests.lock();
        if let Some(side) = requests.partitioned.get_mut(&request.handle())
            && let Some(send) = side.send
        {
            side.ready += count.max(0);
            if side.ready >= side.partitions {
                side.ready = 0;
                // Another thread may already be waiting for the request, so no wait is tied to it.
                let mut now = self.log().now();
                let request = send.start(&mut now);
                now.drop_request(request);
            }
        }
        drop(requests);
        self.real()
    }

    /// Frees the communicator of a request, if it is a partitioned one.
    pub(super) fn free_partitioned(&self, request: Handle) {
        let side = self.recorder.requests.lock().partitioned.remove(&request);
        if let Some(side) = side {
            self.log().now().free_communicator(side.pair);
        }
    }
}
