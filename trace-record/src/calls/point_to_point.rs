//! Sends and receives.
//!
//! A send is logged before it starts and a receive after it ends, so that with right clocks no
//! message arrives before it left.

use std::ffi::c_int;
use std::sync::Once;

use smallvec::SmallVec;
use trace_format::log::Guard;

use super::{Call, Data, FEW};
use crate::abi::{SUCCESS, abi};
use crate::argument::{Arg, Handles};
use crate::communicators::Comm;
use crate::mpi;
use crate::notices::warn;
use crate::operation::{Incoming, Outgoing, Persistent};
use crate::requests::{Receive, Tracked};

/// A send's count, datatype, destination and tag.
#[derive(Clone, Copy)]
pub struct To(pub Arg, pub Arg, pub Arg, pub Arg);

/// A receive's source and tag, and its count and datatype. A probe has a count of 0.
#[derive(Clone, Copy)]
pub struct Source(pub Arg, pub Arg, pub Data);

impl Call<'_> {
    pub fn send(&self, comm: Arg, to: To) -> c_int {
        let comm = self.comm(comm);
        let outgoing = self.outgoing(comm, to);
        let (mut inside, _) = self.enter_with(comm, |now| outgoing.map(|it| it.send(now)));
        self.real_or_refused(&mut inside)
    }

    pub fn receive(&self, comm: Arg, from: Source) -> c_int {
        self.exchange(comm, None, from)
    }

    /// A blocking receive, perhaps with a send.
    pub fn exchange(&self, comm: Arg, to: Option<To>, from: Source) -> c_int {
        let comm = self.comm(comm);
        let (outgoing, incoming) =
            (to.and_then(|to| self.outgoing(comm, to)), self.incoming(comm, from));
        let (mut inside, ()) = self.enter_with(comm, |now| {
            if let Some(outgoing) = outgoing {
                outgoing.send(now);
            }
            if let Some(incoming) = incoming {
                incoming.expect(now);
            }
        });
        let Some(incoming) = incoming else { return self.real_or_refused(&mut inside) };
        let ticket = self.recorder.requests.lock().posted.ticket();
        self.block(inside, Receive { incoming, ticket, request: None })
    }

    pub fn start_send(&self, comm: Arg, to: To) -> c_int {
        let comm = self.comm(comm);
        let outgoing = self.outgoing(comm, to);
        let (mut inside, request) = self.enter_with(comm, |now| outgoing.map(|it| it.start(now)));
        self.track(self.real_or_refused(&mut inside), Tracked::started(request))
    }

    pub fn post(&self, comm: Arg, from: Source) -> c_int {
        self.post_with(comm, None, from, None)
    }

    /// Where the status will tell nothing, the message is taken to be all that was asked for.
    pub fn start_exchange(&self, comm: Arg, to: To, from: Source) -> c_int {
        let assumed_bytes = (!abi().has_isendrecv_status).then(|| self.bytes(from.2).unwrap_or(0));
        if assumed_bytes.is_some()
            && self.incoming(self.comm(comm), from).is_some_and(|it| it.assume(0).is_none())
        {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| {
                warn(
                    "this MPI does not say which message MPI_Isendrecv takes for a wildcard, \
                      so those receives are left out, and later ones may pair with the wrong sends",
                )
            });
        }
        self.post_with(comm, Some(to), from, assumed_bytes)
    }

    /// A non-blocking receive, perhaps with a send.
    #[inline(always)]
    fn post_with(
        &self,
        comm: Arg,
        to: Option<To>,
        from: Source,
        assumed_bytes: Option<u64>,
    ) -> c_int {
        let comm = self.comm(comm);
        let (outgoing, incoming) =
            (to.and_then(|to| self.outgoing(comm, to)), self.incoming(comm, from));
        let (mut inside, (started, posted)) = self.enter_with(comm, |now| {
            (outgoing.map(|it| it.start(now)), incoming.map(|it| it.post(now)))
        });
        let code = self.real_or_refused(&mut inside);
        let mut tracked = Tracked { started, assumed_bytes, ..Tracked::default() };
        match (incoming, posted) {
            (Some(incoming), _) if code == SUCCESS => {
                tracked.receive = Some(self.recorder.requests.lock().post(incoming, posted));
            }
            (_, Some(refused)) => _ = self.log().now().drop_request(refused),
            _ => {}
        }
        self.track(code, tracked)
    }

    pub fn prepare_send(&self, comm: Arg, to: To) -> c_int {
        let comm = self.comm(comm);
        self.prepare(comm, self.outgoing(comm, to).map(Persistent::Send))
    }

    pub fn prepare_receive(&self, comm: Arg, from: Source) -> c_int {
        let (handle, comm) = (Some(comm.handle()), self.comm(comm));
        self.prepare(comm, self.incoming(comm, from).map(|it| Persistent::Receive(it, handle)))
    }

    /// The requests are detached during the call, since Open MPI may give them new handles.
    pub fn start(&self, handles: Handles) -> c_int {
        let (state, mut started) = (self.state(), SmallVec::<[_; FEW]>::new());
        let _inside = {
            let mut requests = self.recorder.requests.lock();
            let mut now = self.log().now();
            let inside = now.called_from(self.site).open(state);
            for handle in handles.iter() {
                let slot = requests.detach(handle);
                if let Some(slot) = slot {
                    requests.start(slot, &mut now);
                }
                started.push(slot);
            }
            inside
        };
        let code = self.real();
        let mut requests = self.recorder.requests.lock();
        for (handle, slot) in handles.iter().zip(started) {
            if let Some(slot) = slot {
                requests.attach(handle, slot, self.log());
            }
        }
        code
    }

    /// There is none if the arguments name no peer, or MPI will refuse them.
    #[inline]
    fn outgoing(&self, comm: Comm, To(count, datatype, to, tag): To) -> Option<Outgoing> {
        let to = comm.peer(to.int()).filter(|_| tag.int() >= 0)?;
        let bytes = self.bytes(Data(count, datatype))?;
        let signature = self.signature_of(Data(count, datatype));
        Some(Outgoing { comm: comm.logged, to, tag: tag.int(), bytes, signature })
    }

    #[inline]
    pub(super) fn incoming(&self, comm: Comm, Source(from, tag, room): Source) -> Option<Incoming> {
        Incoming::new(comm, from.int(), tag.int(), self.signature_of(room))
    }

    /// Makes a call that ends a receive.
    #[inline(always)]
    pub(super) fn block(&self, mut inside: Guard<'_>, receive: Receive) -> c_int {
        let (code, arrival) = self.real_arrival();
        if !mpi::took_message(code) {
            self.log().now().refused(&mut inside);
        }
        let mut requests = self.recorder.requests.lock();
        let mut now = self.log().now();
        let overtakers = requests.end(receive, arrival, &mut now);
        now.close(inside, &[]);
        drop(now);
        self.amend(overtakers);
        code
    }
}
