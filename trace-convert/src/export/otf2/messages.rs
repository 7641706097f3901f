//! The records of messages, requests and one-sided transfers.

use trace_format::otf2::Body;
use trace_format::{Direction, Event, Half, Partner, Place, Relation, Request, RequestId};

use super::collectives::Kind;
use super::events::{Archiver, Underway};
use super::plan::OpenCall;
use crate::error::Result;

/// The code and the words of the warning about halves without a partner.
pub const LONE_HALVES: (&str, &str) =
    ("unmatched_halves_left_out", "sends and receives without their other half, left out");

impl Archiver<'_> {
    /// Writes one half of a message, which belongs to `request` if the event before named one.
    pub fn message(
        &mut self,
        index: usize,
        &Event { time, place, .. }: &Event<'_>,
        half: &Half,
        request: Option<(RequestId, u64)>,
    ) -> Result<()> {
        let example = || format!("{place} at {time:.6} s, tag {}", half.tag);
        let is_send = half.direction == Direction::Send;
        let Some((comm, peer)) = self.route(place, half) else {
            self.lone_halves.warn(LONE_HALVES.0, LONE_HALVES.1, example);
            return Ok(());
        };
        let size = half.size.bytes().or(half.size.elements()).and_then(|it| it.try_into().ok());
        if half.size.bytes().is_none() || size.is_none() {
            let what =
                "message sizes that are not known in bytes, written as counts of elements or 0";
            self.warnings.warn("sizes_not_in_bytes", what, example);
        }
        if half.pairing.overtakes() > 0 && request.is_none() && self.plan.has_overtaking {
            let what =
                "receives that overtake others, which the archive's readers will pair in order";
            self.warnings.warn("overtaking_lost", what, example);
        }
        let (tag, bytes) = (half.tag.cast_unsigned(), size.unwrap_or(0));
        let body = match request {
            Some((id, request)) if is_send => {
                self.requests.insert((place.rank, id), Underway::Send(request));
                Body::MpiIsend { receiver: peer, comm, tag, bytes, request }
            }
            Some((_, request)) => Body::MpiIrecv { sender: peer, comm, tag, bytes, request },
            None if is_send => Body::MpiSend { receiver: peer, comm, tag, bytes },
            None => Body::MpiRecv { sender: peer, comm, tag, bytes },
        };
        let states = &mut self.threads[index].states;
        if states.is_in_mpi() {
            return states.put(body);
        }
        let what = "messages outside any MPI call, put into calls of no length";
        self.warnings.warn("messages_outside_calls", what, example);
        let name = if is_send { "MPI_Send" } else { "MPI_Recv" };
        states.put_moment(self.definitions.region(name, None)?, Some(body))
    }

    /// The archive's communicator for a half and its peer's rank there, if it has a partner.
    fn route(&mut self, place: Place, half: &Half) -> Option<(u32, u32)> {
        let peer = half.peer.filter(|_| self.plan.has_peer(half))?;
        self.halves += 1;
        if self.plan.unmatched.contains(&(self.halves - 1)) {
            return None;
        }
        let sent_on = if half.direction == Direction::Send { place.comm } else { half.peer_comm };
        self.plan.communicators.route(sent_on, place.rank, peer)
    }

    pub fn request(&mut self, index: usize, place: Place, step: Request) -> Result<()> {
        self.request_count += 1;
        let (request, thread) = (self.request_count, &mut self.threads[index]);
        let body = match step {
            Request::Send(id) => {
                thread.request = Some((id, request));
                return Ok(());
            }
            Request::Receive(id) => {
                self.requests.insert((place.rank, id), Underway::Receive(request));
                Body::MpiIrecvRequest { request }
            }
            Request::Collective(id, category) => {
                let Some(kind) = Kind::of(self.trace.category(category)) else { return Ok(()) };
                let comm = self.plan.communicators.id(place.comm);
                let call = OpenCall { category, kind, place, comm, number: 0, details: None };
                self.requests.insert((place.rank, id), Underway::Collective(call, request));
                thread.request = Some((id, request));
                Body::NonBlockingCollectiveRequest { request }
            }
            Request::Complete(id) | Request::Drop(id) => {
                match self.requests.remove(&(place.rank, id)) {
                    // Score-P too logs a send whose request is freed as complete.
                    Some(Underway::Send(request)) => Body::MpiIsendComplete { request },
                    Some(Underway::Receive(request)) if step == Request::Drop(id) => {
                        Body::MpiRequestCancelled { request }
                    }
                    Some(Underway::Receive(request)) => {
                        thread.request = Some((id, request));
                        return Ok(());
                    }
                    Some(Underway::Collective(call, request)) => {
                        let Some((root, [sent, received])) = self.outcome_of(&call) else {
                            return Ok(());
                        };
                        let (operation, comm) = (call.kind.number, call.comm);
                        Body::NonBlockingCollectiveComplete {
                            operation,
                            comm,
                            root,
                            sent,
                            received,
                            request,
                        }
                    }
                    None => return Ok(()),
                }
            }
            _ => return Ok(()),
        };
        self.threads[index].states.put(body)
    }

    pub fn partner(&mut self, index: usize, place: Place, partner: &Partner) -> Result<()> {
        let is_transfer =
            matches!(partner.relation, Relation::Put | Relation::Get | Relation::Accumulate);
        let route = is_transfer
            .then(|| self.plan.communicators.route(place.comm, place.rank, partner.rank));
        let Some((comm, target)) = route.flatten() else {
            let what = "partners of one-sided synchronisation and of neighbourhoods, left out";
            self.warnings.warn("partners_left_out", what, || place.to_string());
            return Ok(());
        };
        self.request_count += 1;
        let (window, matching) = (self.definitions.window(comm), self.request_count);
        let bytes = partner.bytes.try_into().unwrap_or(0);
        let states = &mut self.threads[index].states;
        states.put(match partner.relation {
            Relation::Put => Body::RmaPut { window, target, bytes, matching },
            Relation::Get => Body::RmaGet { window, target, bytes, matching },
            _ => Body::RmaAtomic { window, target, kind: 0, sent: bytes, received: 0, matching },
        })?;
        states.put(Body::RmaOpCompleteBlocking { window, matching })
    }
}
