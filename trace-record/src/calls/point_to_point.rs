//! Sends, receives and matched probes.
//!
//! A send is logged before it starts and a receive after it ends, so that with right clocks no
//! message arrives before it left.

use std::ffi::c_int;

use smallvec::SmallVec;
use trace_format::log::Guard;

use super::{Call, Data, FEW, created};
use crate::argument::{Arg, Status};
use crate::communicators::Comm;
use crate::requests::{Arrival, Incoming, Outgoing, Receive, Request};

/// A send's count, datatype, destination and tag.
#[derive(Clone, Copy)]
pub struct To(pub Arg, pub Arg, pub Arg, pub Arg);

/// A receive's source and tag.
#[derive(Clone, Copy)]
pub struct Source(pub Arg, pub Arg);

impl Source {
    #[inline]
    fn on(self, comm: Comm) -> Option<Incoming> {
        Incoming::new(comm, self.0.int(), self.1.int())
    }
}

impl Call {
    #[inline]
    pub unsafe fn send(&self, comm: Arg, to: To) -> c_int {
        let _inside = self.enter_sending(self.comm(comm), to);
        self.real()
    }

    #[inline]
    pub unsafe fn receive(&self, comm: Arg, from: Source, status: Arg) -> c_int {
        let comm = self.comm(comm);
        self.block(self.enter_on(comm), self.blocking(from.on(comm)), status)
    }

    #[inline]
    pub unsafe fn exchange(&self, comm: Arg, to: To, from: Source, status: Arg) -> c_int {
        let comm = self.comm(comm);
        self.block(self.enter_sending(comm, to), self.blocking(from.on(comm)), status)
    }

    #[inline]
    pub unsafe fn post(&self, comm: Arg, from: Source, request: Arg) -> c_int {
        let comm = self.comm(comm);
        let _inside = self.enter_on(comm);
        let code = self.real();
        if let Some((handle, incoming)) = created(code, request).zip(from.on(comm)) {
            let mut requests = self.session.requests.lock();
            let receive = requests.post(incoming);
            requests.by_handle.insert(handle, Request::Receive(receive));
        }
        code
    }

    pub unsafe fn prepare_send(&self, comm: Arg, to: To, request: Arg) -> c_int {
        let code = self.on(comm);
        let outgoing = self.outgoing(self.comm(comm), to);
        self.track(code, request, outgoing.map(Request::PersistentSend))
    }

    pub unsafe fn prepare_receive(&self, comm: Arg, from: Source, request: Arg) -> c_int {
        let code = self.on(comm);
        let incoming = from.on(self.comm(comm));
        self.track(code, request, incoming.map(|it| Request::PersistentReceive(it, None)))
    }

    /// The requests leave the table during the call, since Open MPI may give them new handles.
    pub unsafe fn start(&self, count: Arg, handles: Arg) -> c_int {
        let (state, mut started) = (self.state(), SmallVec::<[_; FEW]>::new());
        let _inside = {
            let mut requests = self.session.requests.lock();
            let mut now = self.session.log.now();
            let inside = now.open(state);
            let given = (0..count.int()).map_while(|index| handles.handle_at(index as usize));
            for (index, handle) in given.enumerate() {
                started.extend(requests.start(handle, &mut now).map(|request| (index, request)));
            }
            inside
        };
        let code = self.real();
        let renamed =
            started.into_iter().filter_map(|(index, it)| Some((handles.handle_at(index)?, it)));
        self.session.requests.lock().by_handle.extend(renamed);
        code
    }

    /// A matched probe takes its message's place in the channel, as posting a receive does.
    pub unsafe fn probe(&self, comm: Arg, flag: Option<Arg>, message: Arg, status: Arg) -> c_int {
        let comm = self.comm(comm);
        let _inside = self.enter_on(comm);
        let (code, status) = Status::of(status, |status| self.real_with(status));
        if flag.is_none_or(|flag| flag.is_set())
            && let Some(handle) = created(code, message)
            && let Some(incoming) = Incoming::new(comm, status.source(), status.tag())
        {
            let mut requests = self.session.requests.lock();
            let receive = requests.post(incoming);
            requests.probed.insert(handle, receive);
        }
        code
    }

    pub unsafe fn receive_probed(&self, message: Arg, status: Arg) -> c_int {
        self.block(self.enter(), self.take_probed(message), status)
    }

    pub unsafe fn post_probed(&self, message: Arg, request: Arg) -> c_int {
        let receive = self.take_probed(message);
        self.track(self.plain(), request, receive.map(Request::Receive))
    }

    unsafe fn take_probed(&self, message: Arg) -> Option<Receive> {
        self.session.requests.lock().probed.remove(&message.handle_at(0)?)
    }

    /// There is none if the arguments name no peer, or MPI will refuse them.
    #[inline]
    unsafe fn outgoing(&self, comm: Comm, To(count, datatype, to, tag): To) -> Option<Outgoing> {
        let to = comm.peer(to.int()).filter(|_| tag.int() >= 0)?;
        let bytes = self.bytes(Data(count, datatype))?;
        Some(Outgoing { comm: comm.logged, to, tag: tag.int(), bytes })
    }

    #[inline]
    unsafe fn enter_sending(&self, comm: Comm, to: To) -> Guard<'static> {
        let (state, outgoing) = (self.state(), self.outgoing(comm, to));
        let mut now = self.session.log.now();
        let inside = now.on(comm.logged).open(state);
        if let Some(outgoing) = outgoing {
            outgoing.log(&mut now);
        }
        inside
    }

    #[inline]
    unsafe fn blocking(&self, incoming: Option<Incoming>) -> Option<Receive> {
        Some(Receive { incoming: incoming?, ticket: self.session.requests.lock().posted.ticket() })
    }

    /// Makes a call that ends a receive.
    #[inline]
    unsafe fn block(&self, inside: Guard<'_>, receive: Option<Receive>, status: Arg) -> c_int {
        let Some(receive) = receive else { return self.real_with(status) };
        let (code, status) = Status::of(status, |status| self.real_with(status));
        let arrival = Arrival::of(code, &status);
        self.leave_receiving(inside, |requests, now| requests.end(receive, arrival, now));
        code
    }

    /// Remembers what a new request stands for, and passes `code` on.
    unsafe fn track(&self, code: c_int, handle: Arg, request: Option<Request>) -> c_int {
        self.session.requests.lock().by_handle.extend(created(code, handle).zip(request));
        code
    }
}
