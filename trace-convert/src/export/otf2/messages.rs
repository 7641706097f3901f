//! The records of messages, requests and one-sided transfers.
//!
//! Whatever OTF2's own record would make a replay hang, or has no such record, becomes a note.

use trace_format::calls::Channel;
use trace_format::otf2::note::{Key, Note};
use trace_format::otf2::{Body, Value};
use trace_format::{Direction, Event, Half, Pairing, Partner, Place, Relation, Request, RequestId};

use super::collectives::{Kind, Outcome};
use super::definitions::keyed;
use super::events::Archiver;
use super::plan::OpenCall;
use crate::error::Result;

/// The code and the words of the warning about halves without a partner.
pub const LONE_HALVES: (&str, &str) = (
    "unmatched_halves_left_out",
    "sends and receives without their other half or with a wrong one, hidden from other readers",
);

/// How the start of a request was written.
#[derive(Clone, Copy)]
pub enum Underway {
    /// With the position of its thread.
    Send(usize),
    Receive(usize),
    Collective(OpenCall),
    Noted,
}

/// A step of a request that may be written in one record with the message that follows it. Each
/// has the request's id in the archive.
#[derive(Clone, Copy)]
pub enum Announced {
    Send(RequestId, u64),
    Complete(u64),
}

fn pairing_key(half: &Half) -> Option<(u32, Value)> {
    match half.pairing {
        Pairing::Overtakes(count) => Some(keyed(Key::Overtakes, count.into())),
        Pairing::Known(number) => Some(keyed(Key::Pair, number.into())),
        Pairing::Unlogged => Some(keyed(Key::Unlogged, 1)),
        _ => None,
    }
}

impl Archiver<'_> {
    /// Writes one half of a message.
    pub fn message(
        &mut self,
        index: usize,
        &Event { time, place, .. }: &Event<'_>,
        half: &Half,
        announced: Option<Announced>,
    ) -> Result<()> {
        let example = || format!("{place} at {time:.6} s, tag {}", half.tag);
        let is_send = half.direction == Direction::Send;
        let as_note = |archiver: &mut Self| {
            announced.map_or(Ok(()), |it| archiver.note_announced(index, place, it))?;
            archiver.note_half(index, place, if is_send { Note::Send } else { Note::Receive }, half)
        };
        if let Some(channel) = Channel::of(place, half)
            && !is_send
            && self.trace.is_realigned(channel)
            && self.realigned.insert(channel)
        {
            self.note_half(index, place, Note::Realigned, half)?;
        }
        let has_peer = self.plan.has_peer(half);
        self.halves += u64::from(has_peer);
        let is_matched = has_peer && !self.plan.unmatched.contains(&(self.halves - 1));
        let Some((comm, peer)) = is_matched.then(|| self.route(place, half)).flatten() else {
            self.lone_halves.warn(LONE_HALVES.0, LONE_HALVES.1, example);
            return as_note(self);
        };

        let size = half.size.bytes().or(half.size.elements()).and_then(|it| it.try_into().ok());
        if half.size.bytes().is_none() || size.is_none() {
            let what =
                "message sizes that are not known in bytes, written as counts of elements or 0";
            self.warnings.warn("sizes_not_in_bytes", what, example);
        }
        if half.pairing.overtakes() > 0 && announced.is_none() && self.plan.has_overtaking {
            let what = "receives that overtake others, which other readers will pair in order";
            self.warnings.warn("overtaking_lost", what, example);
        }
        let (tag, bytes) = (half.tag.cast_unsigned(), size.unwrap_or(0));
        let (name, blocking) = match is_send {
            true => ("MPI_Send", Body::MpiSend { receiver: peer, comm, tag, bytes }),
            false => ("MPI_Recv", Body::MpiRecv { sender: peer, comm, tag, bytes }),
        };
        if place.thread > 0 && self.plan.first_thread_channels.contains(&Channel::of(place, half)) {
            let what =
                "messages of further threads, shown on the first, where Scalasca looks for them";
            self.warnings.warn("messages_on_first_thread", what, example);
            let region = self.definitions.region(name, None)?;
            let first = self.locations.all()[index].rank as usize;
            let states = self.catch_up(first, index);
            let bodies = [Body::Enter { region }, blocking, Body::Leave { region }];
            bodies.into_iter().try_for_each(|body| states.add(body))?;
            return as_note(self);
        }

        let body = match announced {
            Some(Announced::Send(id, request)) if is_send => {
                self.requests.insert((place.rank, id), (Underway::Send(index), request));
                Body::MpiIsend { receiver: peer, comm, tag, bytes, request }
            }
            Some(Announced::Complete(request)) if !is_send => {
                Body::MpiIrecv { sender: peer, comm, tag, bytes, request }
            }
            Some(other) => self.note_announced(index, place, other).map(|()| blocking)?,
            None => blocking,
        };
        // Scalasca passes over a message unless the innermost region around it is MPI's.
        let (key, states) = (pairing_key(half), &mut self.threads[index].states);
        let is_mpi =
            |&depth: &usize| self.definitions.is_mpi(states.stack.open()[depth].data.region);
        if let Some(depth) = states.innermost_call().filter(is_mpi) {
            return states.put_at(depth + 1, body, key.as_slice()).map(drop);
        }
        let what = "messages outside any MPI call, put into calls of no length";
        self.warnings.warn("messages_outside_calls", what, example);
        let region = self.definitions.region(name, None)?;
        states.add(Body::Enter { region })?;
        states.put_with(body, key.as_slice())?;
        states.add(Body::Leave { region })
    }

    /// The archive's communicator for a half and its peer's rank there, if that peer is written.
    fn route(&mut self, place: Place, half: &Half) -> Option<(u32, u32)> {
        let peer = half.peer.filter(|_| self.plan.has_peer(half))?;
        let sent_on = if half.direction == Direction::Send { place.comm } else { half.peer_comm };
        self.plan.communicators.route(sent_on, place.rank, peer)
    }

    pub fn note_half(&mut self, index: usize, place: Place, note: Note, half: &Half) -> Result<()> {
        let (comm, peer) = self.route(place, half).map_or((0, -1), |it| (it.0.into(), it.1.into()));
        let bytes = half.size.bytes().or(half.size.elements()).map(|it| keyed(Key::Bytes, it));
        let keys = [keyed(Key::Comm, comm), keyed(Key::Tag, half.tag.into())];
        let keys: Vec<_> = keys.into_iter().chain(bytes).chain(pairing_key(half)).collect();
        self.note(index, Place::default(), note, peer, &keys)
    }

    /// Writes a step of a request by itself.
    pub fn note_announced(
        &mut self,
        index: usize,
        place: Place,
        announced: Announced,
    ) -> Result<()> {
        let (note, request) = match announced {
            Announced::Send(id, request) => {
                self.requests.insert((place.rank, id), (Underway::Noted, request));
                (Note::StartSend, request)
            }
            Announced::Complete(request) => (Note::Complete, request),
        };
        self.note(index, Place::default(), note, request as i64, &[])
    }

    pub fn request(&mut self, index: usize, place: Place, step: Request) -> Result<()> {
        self.request_count += 1;
        let (request, thread) = (self.request_count, &mut self.threads[index]);
        match step {
            Request::Send(id) => {
                thread.announced = Some(Announced::Send(id, request));
                Ok(())
            }
            Request::Receive(id) => {
                self.requests.insert((place.rank, id), (Underway::Receive(index), request));
                thread.states.put(Body::MpiIrecvRequest { request })
            }
            Request::Collective(id, category) => {
                let mut underway = Underway::Noted;
                if let Some(kind) = Kind::of(self.trace.category(category)) {
                    let comm = self.plan.communicators.id(place.comm);
                    let call =
                        OpenCall { category, kind, place, comm, number: u64::MAX, details: None };
                    underway = Underway::Collective(call);
                    thread.states.add(Body::NonBlockingCollectiveRequest { request })?;
                }
                self.requests.insert((place.rank, id), (underway, request));
                let region = self.definitions.region(self.trace.category(category).name(), None)?;
                let keys = [keyed(Key::Detail, region.into())];
                self.note(index, place, Note::StartCollective, request as i64, &keys)
            }
            Request::Complete(id) | Request::Drop(id) => {
                let underway = self.requests.remove(&(place.rank, id));
                self.end_request(
                    index,
                    underway.unwrap_or((Underway::Noted, request)),
                    step == Request::Drop(id),
                )
            }
            _ => Ok(()),
        }
    }

    /// A request belongs to one location, so one that ends on another thread ends in a note.
    fn end_request(
        &mut self,
        index: usize,
        (underway, request): (Underway, u64),
        is_dropped: bool,
    ) -> Result<()> {
        let thread = &mut self.threads[index];
        match underway {
            Underway::Send(start) if start == index && !is_dropped => {
                return thread.states.put(Body::MpiIsendComplete { request });
            }
            // Score-P too logs a send whose request is freed as complete.
            Underway::Send(start) if start == index => {
                thread.states.add(Body::MpiIsendComplete { request })?
            }
            Underway::Receive(start) if start == index && is_dropped => {
                return thread.states.put(Body::MpiRequestCancelled { request });
            }
            Underway::Receive(start) if start == index => {
                thread.announced = Some(Announced::Complete(request));
                return Ok(());
            }
            Underway::Collective(call) => {
                if let Some(Outcome { root, sizes: [sent, received], .. }) =
                    self.plan.outcome_of(&call)
                {
                    let (operation, comm) = (call.kind.number, call.comm);
                    thread.states.add(Body::NonBlockingCollectiveComplete {
                        operation,
                        comm,
                        root,
                        sent,
                        received,
                        request,
                    })?;
                }
            }
            _ => {}
        }
        let note = if is_dropped { Note::Drop } else { Note::Complete };
        self.note(index, Place::default(), note, request as i64, &[])
    }

    pub fn partner(&mut self, index: usize, place: Place, partner: &Partner) -> Result<()> {
        let Some(number) = self.plan.communicators.number(partner.rank) else { return Ok(()) };
        let is_transfer =
            matches!(partner.relation, Relation::Put | Relation::Get | Relation::Accumulate);
        let route = is_transfer
            .then(|| self.plan.communicators.route(place.comm, place.rank, partner.rank));
        let Some((comm, target)) = route.flatten() else {
            let keys =
                [keyed(Key::Detail, partner.relation as i64), keyed(Key::Bytes, partner.bytes)];
            return self.note(index, place, Note::Partner, number.into(), &keys);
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
        states.add(Body::RmaOpCompleteBlocking { window, matching })
    }
}
