//! The records of messages, probes and requests.

use super::communicators::{Side, Subject};
use super::events::{AnyOut, Out, Sink, Translator};
use super::locations::Kind;
use super::requests::{Channel, Handle, Hindsight};
use super::survey::Pass;
use crate::otf2::Body;
use crate::{Direction, EventKind, Half, Pairing, Place, Request, RequestId, Size};

#[inline(always)]
fn step(step: fn(RequestId) -> Request, id: u64) -> EventKind<'static> {
    EventKind::Request(step(RequestId(id)))
}

impl<'a> Translator<'a> {
    /// Translates one of the usual records of messages, and returns whether it was one.
    #[inline(always)]
    pub fn message_record(
        &mut self,
        pass: &mut Pass<'_, '_>,
        body: Body<'_>,
        out: &mut Out<'_, impl Sink<'a> + ?Sized>,
    ) -> bool {
        let place = self.lane.place;
        match body {
            Body::MpiSend { receiver, comm, tag, bytes } => {
                self.send(pass, [comm, receiver, tag], bytes, None, out);
            }
            Body::MpiIsend { receiver, comm, tag, bytes, request } => {
                self.send(pass, [comm, receiver, tag], bytes, Some(request), out);
            }
            Body::MpiRecv { sender, comm, tag, bytes } => {
                self.receive(pass, [comm, sender, tag], bytes, None, out);
            }
            Body::MpiIrecv { sender, comm, tag, bytes, request } => {
                let handle = Some(Handle::Request(request));
                self.receive(pass, [comm, sender, tag], bytes, handle, out);
            }
            Body::MpiIrecvRequest { request } => {
                if self.numbers_postings(pass) {
                    self.postings.post_receive(Handle::Request(request));
                }
                out.push(place, step(Request::Receive, request));
            }
            Body::MpiIsendComplete { request } => self.complete(pass, request, out),
            _ => return false,
        }
        true
    }

    /// The same for the rarer records of requests and probes.
    pub fn request_record(
        &mut self,
        pass: &mut Pass<'_, '_>,
        body: &Body<'_>,
        out: &mut AnyOut<'_, 'a>,
    ) -> bool {
        let place = self.lane.place;
        match *body {
            Body::MpiRequestTest { request } => out.push(place, step(Request::Await, request)),
            Body::MpiRequestCancelled { request } => {
                self.postings.close(Handle::Request(request));
                out.push(place, step(Request::Drop, request));
            }
            Body::MpiProbe { sender, comm, tag, message } => {
                self.probe(pass, [comm, sender, tag], message, out);
            }
            Body::MpiImrecvRequest { message, request } => {
                let (old, new) = (Handle::Message(message), Handle::Request(request));
                self.postings.rename(old, new);
                if let Some(channel) = self.probed.remove(&old) {
                    self.probed.insert(new, channel);
                }
                out.push(place, step(Request::Receive, request));
            }
            Body::MpiMrecv { message, bytes } => {
                return self.receive_probed(pass, Handle::Message(message), bytes, out);
            }
            Body::MpiImrecv { request, bytes } => {
                return self.receive_probed(pass, Handle::Request(request), bytes, out);
            }
            _ => return false,
        }
        true
    }

    /// Once no more hindsight is to come, a later pass has no use for the numbers.
    #[inline(always)]
    fn numbers_postings(&self, pass: &mut Pass<'_, '_>) -> bool {
        // In an archive with notes, each receive says how it pairs.
        (pass.survey().is_some() || !self.postings.is_orderly()) && pass.catalog().legend.is_none()
    }

    #[inline(always)]
    pub fn complete(
        &self,
        pass: &mut Pass<'_, '_>,
        request: u64,
        out: &mut Out<'_, impl Sink<'a> + ?Sized>,
    ) {
        if let Some(survey) = pass.survey() {
            survey.completed_requests += 1;
        }
        out.push(self.lane.place, EventKind::Request(Request::Complete(RequestId(request))));
    }

    /// The global id of a local communicator id, and the rank's side of it.
    #[inline(always)]
    pub fn comm(&mut self, pass: &mut Pass<'_, '_>, local: u32) -> Option<(u32, &Side)> {
        let slot = local as usize % self.lane.comms.len();
        if self.lane.comms[slot].as_ref().is_none_or(|known| known.0 != local) {
            self.look_up_comm(pass, local, slot);
        }
        self.lane.comms[slot].as_ref().map(|(_, id, side)| (*id, side))
    }

    #[inline(never)]
    fn look_up_comm(&mut self, pass: &mut Pass<'_, '_>, local: u32, slot: usize) {
        let id = self.lane.location.global(Kind::Comm, local);
        self.lane.comms[slot] =
            pass.side(Subject::Comm(id), self.rank).map(|side| (local, id, side));
    }

    /// One side of a message on a channel whose communicator id is local, and the global id.
    #[inline(always)]
    pub fn half(
        &mut self,
        pass: &mut Pass<'_, '_>,
        direction: Direction,
        [comm, peer, tag]: Channel,
        bytes: u64,
    ) -> Option<(Place, Half, u32)> {
        let (place, pairing) = (self.lane.place, self.pairing);
        let (id, side) = self.comm(pass, comm)?;
        let (peer, peer_comm_rank) = pass.catalog().subjects.peer(side, peer);
        let size = if bytes >> 60 == 0 { Size::from_bytes(bytes as i64) } else { Size::UNKNOWN };
        let (peer_comm, tag) = (side.peer_comm, tag.cast_signed());
        let half = Half { direction, peer, peer_comm, peer_comm_rank, tag, size, pairing };
        Some((side.place(place), half, id))
    }

    #[inline(always)]
    fn send(
        &mut self,
        pass: &mut Pass<'_, '_>,
        channel: Channel,
        bytes: u64,
        request: Option<u64>,
        out: &mut Out<'_, impl Sink<'a> + ?Sized>,
    ) {
        let Some((place, half, _)) = self.half(pass, Direction::Send, channel, bytes) else {
            return;
        };
        if let Some(request) = request {
            out.push(place, EventKind::Request(Request::Send(RequestId(request))));
        }
        out.push(place, EventKind::Message(half));
    }

    fn receive(
        &mut self,
        pass: &mut Pass<'_, '_>,
        channel: Channel,
        bytes: u64,
        handle: Option<Handle>,
        out: &mut Out<'_, impl Sink<'a> + ?Sized>,
    ) {
        let Some((place, mut half, comm)) = self.half(pass, Direction::Receive, channel, bytes)
        else {
            return;
        };
        if self.numbers_postings(pass) && self.postings.has_open() {
            let (rank, channel) = (self.rank, [comm, channel[1], channel[2]]);
            let posted = handle.and_then(|handle| self.postings.close(handle));
            let posting = posted.unwrap_or_else(|| self.postings.post_late());
            if let Some(survey) = pass.survey() {
                if survey.completions.is_overtaken(rank, channel, posting) {
                    survey.remember(Hindsight { rank, channel, posting, sizes: [0; 2] });
                }
            } else if let count @ 1.. = self.postings.overtakes(channel, posting) {
                half.pairing = Pairing::Overtakes(count);
            }
        }
        if let Some(Handle::Request(request)) = handle {
            self.complete(pass, request, out);
        }
        out.push(place, EventKind::Message(half));
    }

    /// A matched probe takes its message, which settles the order as posting a receive does.
    fn probe(
        &mut self,
        pass: &mut Pass<'_, '_>,
        channel: Channel,
        message: u64,
        out: &mut Out<'_, impl Sink<'a> + ?Sized>,
    ) {
        if message != u64::MAX {
            if self.numbers_postings(pass) {
                self.postings.post_receive(Handle::Message(message));
            }
            self.probed.insert(Handle::Message(message), channel);
        }
        if let Some((place, half, _)) = self.half(pass, Direction::Receive, channel, u64::MAX) {
            out.push(place, EventKind::Found(half));
        }
    }

    fn receive_probed(
        &mut self,
        pass: &mut Pass<'_, '_>,
        handle: Handle,
        bytes: u64,
        out: &mut Out<'_, impl Sink<'a> + ?Sized>,
    ) -> bool {
        pass.survey().into_iter().for_each(|survey| survey.logs_matched_receives = true);
        let channel = self.probed.remove(&handle);
        channel.map(|channel| self.receive(pass, channel, bytes, Some(handle), out)).is_some()
    }
}
