//! Probes, and the receives of what matched probes found.

use std::ffi::c_int;

use trace_format::log::Guard;

use super::{Call, Data, Source, created};
use crate::abi::SUCCESS;
use crate::argument::{Arg, Handles, Ints};
use crate::operation::{Arrival, Incoming};
use crate::requests::{Receive, Tracked};

impl Call<'_> {
    /// A blocking probe. A matched one has a `message` to fill in.
    pub fn probe(&self, comm: Arg, from: Source, message: Option<Handles>) -> c_int {
        let comm = self.comm(comm);
        let incoming = self.incoming(comm, from);
        let (inside, _) = self.enter_with(comm, |now| incoming.map(|it| it.expect(now)));
        self.found(inside, incoming, message, self.real_arrival())
    }

    /// A probe that does not block.
    pub fn try_probe(
        &self,
        comm: Arg,
        from: Source,
        flag: Ints,
        message: Option<Handles>,
    ) -> c_int {
        let comm = self.comm(comm);
        let (incoming, poll) = (self.incoming(comm, from), self.poll());
        let result @ (code, _) =
            self.real_reading(|code, status| flag.is_set().then(|| Arrival::of(code, status))?);
        if code != SUCCESS || flag.is_set() {
            return self.found(self.enter_since(poll.start, Some(comm)), incoming, message, result);
        }
        match incoming {
            Some(Incoming { comm, pattern, .. }) => {
                self.log().failed_probe(poll, comm, pattern.source, pattern.tag)
            }
            None => self.log().failed_test(poll, []),
        }
        code
    }

    /// A matched probe takes its message's place in the channel, as posting a receive does.
    fn found(
        &self,
        inside: Guard<'_>,
        incoming: Option<Incoming>,
        message: Option<Handles>,
        (code, arrival): (c_int, Option<Arrival>),
    ) -> c_int {
        let Some((incoming, arrival)) = incoming.zip(arrival) else {
            return code;
        };
        if let Some(handle) = message.and_then(|message| created(code, message)) {
            let mut requests = self.recorder.requests.lock();
            let receive = requests.post(incoming.channel_of(arrival), None);
            requests.probed.insert(handle, receive);
        }
        let mut now = self.log().now();
        now.on(incoming.comm).found(arrival.from, arrival.tag, arrival.bytes);
        now.close(inside, &[]);
        code
    }

    pub fn receive_probed(&self, message: Handles, room: Data) -> c_int {
        match self.take_probed(message, room) {
            Some(receive) => self.block(self.enter(), receive),
            None => self.plain(),
        }
    }

    pub fn post_probed(&self, message: Handles, room: Data) -> c_int {
        let Some(mut receive) = self.take_probed(message, room) else { return self.plain() };
        let _inside = self.enter();
        receive.request = Some(receive.incoming.post(&mut self.log().now()));
        self.track(self.real(), Tracked { receive: Some(receive), ..Tracked::default() })
    }

    fn take_probed(&self, message: Handles, room: Data) -> Option<Receive> {
        let mut receive = self.recorder.requests.lock().probed.remove(&message.get(0)?)?;
        receive.incoming.signature = self.signature_of(room);
        Some(receive)
    }
}
