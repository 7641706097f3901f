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
use crate::argument::Arg;
use crate::communicators::Comm;
use crate::operation::{Incoming, Outgoing, Persistent};
use crate::requests::{Receive, Tracked};
use crate::warning::warn;

/// A send's count, datatype, destination and tag.
#[derive(Clone, Copy)]
pub struct To(pub Arg, pub Arg, pub Arg, pub Arg);

/// A receive's source and tag.
#[derive(Clone, Copy)]
pub struct Source(pub Arg, pub Arg);

impl Source {
    #[inline]
    pub(super) fn on(self, comm: Comm) -> Option<Incoming> {
        Incoming::new(comm, self.0.int(), self.1.int())
    }
}

impl Call<'_> {
    pub unsafe fn send(&self, comm: Arg, to: To) -> c_int {
        let comm = self.comm(comm);
        let outgoing = self.outgoing(comm, to);
        let (_inside, _) = self.enter_with(comm, |now| outgoing.map(|it| it.send(now)));
        self.real()
    }

    pub unsafe fn receive(&self, comm: Arg, from: Source) -> c_int {
        self.exchange(comm, None, from)
    }

    /// A blocking receive, perhaps with a send.
    pub unsafe fn exchange(&self, comm: Arg, to: Option<To>, from: Source) -> c_int {
        let comm = self.comm(comm);
        let (outgoing, incoming) = (to.and_then(|to| self.outgoing(comm, to)), from.on(comm));
        let (inside, ()) = self.enter_with(comm, |now| {
            if let Some(outgoing) = outgoing {
                outgoing.send(now);
            }
            if let Some(incoming) = incoming {
                incoming.expect(now);
            }
        });
        let Some(incoming) = incoming else { return self.real() };
        let ticket = self.session.requests.lock().posted.ticket();
        self.block(inside, Receive { incoming, ticket, request: None })
    }

    pub unsafe fn start_send(&self, comm: Arg, to: To) -> c_int {
        let comm = self.comm(comm);
        let outgoing = self.outgoing(comm, to);
        let (_inside, request) = self.enter_with(comm, |now| outgoing.map(|it| it.start(now)));
        self.track(self.real(), Tracked::started(request))
    }

    pub unsafe fn post(&self, comm: Arg, from: Source) -> c_int {
        self.post_with(comm, None, from, None)
    }

    /// Where the status will tell nothing, the message is taken to be all that was asked for.
    pub unsafe fn start_exchange(&self, comm: Arg, to: To, room: Data, from: Source) -> c_int {
        let assumed_bytes = (!abi().has_isendrecv_status).then(|| self.bytes(room).unwrap_or(0));
        if assumed_bytes.is_some()
            && from.on(self.comm(comm)).is_some_and(|it| it.assume(0).is_none())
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
    unsafe fn post_with(
        &self,
        comm: Arg,
        to: Option<To>,
        from: Source,
        assumed_bytes: Option<u64>,
    ) -> c_int {
        let comm = self.comm(comm);
        let (outgoing, incoming) = (to.and_then(|to| self.outgoing(comm, to)), from.on(comm));
        let (_inside, (started, posted)) = self.enter_with(comm, |now| {
            (outgoing.map(|it| it.start(now)), incoming.map(|it| it.post(now)))
        });
        let code = self.real();
        let mut tracked = Tracked { started, assumed_bytes, ..Tracked::default() };
        match (incoming, posted) {
            (Some(incoming), _) if code == SUCCESS => {
                tracked.receive = Some(self.session.requests.lock().post(incoming, posted));
            }
            (_, Some(refused)) => _ = self.log().now().drop_request(refused),
            _ => {}
        }
        self.track(code, tracked)
    }

    pub unsafe fn prepare_send(&self, comm: Arg, to: To) -> c_int {
        let comm = self.comm(comm);
        self.prepare(comm, self.outgoing(comm, to).map(Persistent::Send))
    }

    pub unsafe fn prepare_receive(&self, comm: Arg, from: Source) -> c_int {
        let comm = self.comm(comm);
        self.prepare(comm, from.on(comm).map(Persistent::Receive))
    }

    /// The requests are detached during the call, since Open MPI may give them new handles.
    pub unsafe fn start(&self, count: Arg, handles: Arg) -> c_int {
        let (state, mut started) = (self.state(), SmallVec::<[_; FEW]>::new());
        let given = || (0..count.int().max(0) as usize).map_while(|index| handles.handle_at(index));
        let _inside = {
            let mut requests = self.session.requests.lock();
            let mut now = self.log().now();
            let inside = now.called_from(self.site).open(state);
            for handle in given() {
                let slot = requests.detach(handle);
                if let Some(slot) = slot {
                    requests.start(slot, &mut now);
                }
                started.push(slot);
            }
            inside
        };
        let code = self.real();
        let mut requests = self.session.requests.lock();
        for (handle, slot) in given().zip(started) {
            if let Some(slot) = slot {
                requests.attach(handle, slot, self.log());
            }
        }
        code
    }

    /// There is none if the arguments name no peer, or MPI will refuse them.
    #[inline]
    unsafe fn outgoing(&self, comm: Comm, To(count, datatype, to, tag): To) -> Option<Outgoing> {
        let to = comm.peer(to.int()).filter(|_| tag.int() >= 0)?;
        let bytes = self.bytes(Data(count, datatype))?;
        Some(Outgoing { comm: comm.logged, to, tag: tag.int(), bytes })
    }

    /// Makes a call that ends a receive.
    #[inline(always)]
    pub(super) unsafe fn block(&self, inside: Guard<'_>, receive: Receive) -> c_int {
        let (code, arrival) = self.real_arrival();
        let mut requests = self.session.requests.lock();
        let mut now = self.log().now();
        let overtakers = requests.end(receive, arrival, &mut now);
        now.close(inside, &[]);
        drop(now);
        self.amend(overtakers);
        code
    }
}
