//! The records of collective and one-sided calls.
//!
//! OTF2 names a call's communicator inside the call, and a collective's only at its end. Events
//! place the start of the call on it, so the records up to there are read ahead.

use super::catalog::Call;
use super::communicators::{Side, Subject};
use super::events::{AnyOut, Out, Sink, Translator};
use super::locations::Kind;
use super::notes::Keys;
use super::requests::{Handle, Hindsight};
use super::survey::Pass;
use crate::otf2::Body;
use crate::otf2::note::Key;
use crate::otf2::usual::Usual;
use crate::{CategoryId, Collective, EventKind, Mark, Partner, Relation, Request, RequestId};

/// The most records that are read ahead. Samples, metrics and nested calls may lie in between.
const LOOK_AHEAD: usize = 1 << 12;

/// What the end of a collective operation says.
#[derive(Clone, Copy)]
pub(super) struct Details {
    operation: u8,
    root: u32,
    sizes: [u64; 2],
    /// The bytes of this rank, if a note gives them. They are negative if they are not known.
    own_part: Option<i64>,
}

impl Details {
    fn foreseen(hindsight: &Hindsight) -> (Subject, Self) {
        let [comm, root, operation] = hindsight.channel;
        (
            Subject::Comm(comm),
            Self { operation: operation as u8, root, sizes: hindsight.sizes, own_part: None },
        )
    }

    /// The event of a call of `category`, unless the operation only creates or frees something.
    #[inline(always)]
    fn event(
        self,
        pass: &Pass<'_, '_>,
        side: &Side,
        category: CategoryId,
    ) -> Option<EventKind<'static>> {
        let [sent, received] = self.sizes.map(|size| if size >> 60 == 0 { size } else { 0 });
        let peers = u64::from(side.size.max(1));
        let others = (peers - 1).max(1);
        // Score-P counts a block once for each rank that it goes to or comes from. With
        // `MPI_IN_PLACE`, a rank leaves itself out.
        let bytes = match (self.operation, self.own_part) {
            (17.., _) => return None,
            (_, Some(bytes)) => u64::try_from(bytes).ok()?,
            _ if !pass.catalog().counts_partners => sent,
            _ if pass.catalog().among_neighbors.contains(&category) => sent,
            (4, _) if received == 0 => sent / others,
            (1 | 4 | 5, _) => received,
            (2 | 12, _) if sent == 0 => received / others,
            (6..=8 | 11, _) if sent % peers != 0 && sent % others == 0 => sent / others,
            (6..=8 | 11, _) => sent / peers,
            (14, _) => (sent + received) / (peers + 1),
            (15, _) => (sent + received) / others,
            _ => sent,
        };
        let root = pass.catalog().subjects.peer(side, self.root).1.max(-1);
        let intercommunicator = side.intercommunicator;
        Some(EventKind::Collective(Collective {
            intercommunicator,
            ..Collective::new(root, bytes as i64)
        }))
    }
}

impl<'a> Translator<'a> {
    /// The local communicator id and the details of a collective operation whose Begin and End are
    /// the next two records, as they are unless something is logged inside the call.
    #[inline(always)]
    pub fn prompt_end(mut records: Usual<'_>) -> Option<(u32, Details)> {
        let Body::MpiCollectiveBegin {} = records.take_event()? else { return None };
        let Body::MpiCollectiveEnd { operation, comm, root, sent, received } =
            records.take_event()?
        else {
            return None;
        };
        Some((comm, Details { operation, root, sizes: [sent, received], own_part: None }))
    }

    /// Starts a call with what [`Self::prompt_end`] found.
    pub fn enter_collective(
        &mut self,
        pass: &mut Pass<'_, '_>,
        mark: Mark<'a>,
        (comm, details): (u32, Details),
        out: &mut Out<'_, impl Sink<'a>>,
    ) {
        let side = self.comm(pass, comm).map(|(_, &side)| side);
        self.enter_on(pass, side, mark, Some(details), out);
    }

    /// Starts a call on its communicator, window or file, which a note may have `named`.
    #[inline(never)]
    pub fn enter_placed_call(
        &mut self,
        pass: &mut Pass<'_, '_>,
        call: Call,
        named: Option<Side>,
        mark: Mark<'a>,
        out: &mut AnyOut<'_, 'a>,
    ) {
        let (subject, details) = self.look_ahead(pass, call);
        let side = named.or_else(|| pass.side(subject?, self.rank));
        self.enter_on(pass, side, mark, details, out);
    }

    #[inline(always)]
    fn enter_on(
        &mut self,
        pass: &Pass<'_, '_>,
        side: Option<Side>,
        mark: Mark<'a>,
        details: Option<Details>,
        out: &mut Out<'_, impl Sink<'a> + ?Sized>,
    ) {
        let place = side.map_or(self.lane.place, |side| side.place(self.lane.place));
        self.lane.call = Some((mark.category, place));
        out.push(place, EventKind::Enter(mark));
        if let Some(kind) =
            side.zip(details).and_then(|(side, it)| it.event(pass, &side, mark.category))
        {
            out.push(place, kind);
        }
    }

    /// What the call that has just started is on. A non-blocking collective stays on the world, and
    /// its request is placed instead.
    fn look_ahead(&self, pass: &Pass<'_, '_>, call: Call) -> (Option<Subject>, Option<Details>) {
        let global = |kind, id| self.lane.location.global(kind, id);
        let mut depth = 0;
        for record in self.lane.records.clone().take(LOOK_AHEAD).map_while(Result::ok) {
            let subject = match record.body {
                Body::Enter { .. } | Body::CallingContextEnter { .. } => {
                    depth += 1;
                    continue;
                }
                Body::Leave { .. } | Body::CallingContextLeave { .. } if depth == 0 => break,
                Body::Leave { .. } | Body::CallingContextLeave { .. } => {
                    depth -= 1;
                    continue;
                }
                _ if depth > 0 => continue,
                Body::NonBlockingCollectiveRequest { .. } => return (None, None),
                Body::MpiCollectiveEnd { operation, comm, root, sent, received } => {
                    let own_part = Keys::of(pass, &record).get(Key::Bytes);
                    let details = Details { operation, root, sizes: [sent, received], own_part };
                    return (Some(Subject::Comm(global(Kind::Comm, comm))), Some(details));
                }
                Body::RmaWinCreate { window }
                | Body::RmaCollectiveEnd { operation: 17 | 19 | 21, window, .. } => {
                    Subject::WindowParent(global(Kind::Window, window))
                }
                Body::IoCreateHandle { handle, .. } => {
                    Subject::FileParent(global(Kind::Handle, handle))
                }
                Body::IoOperationBegin { handle, .. }
                | Body::IoOperationComplete { handle, .. }
                | Body::IoSeek { handle, .. }
                | Body::IoDestroyHandle { handle } => Subject::File(global(Kind::Handle, handle)),
                body => match window_of(&body) {
                    Some(window) => Subject::Window(global(Kind::Window, window)),
                    None => continue,
                },
            };
            return (Some(subject), None);
        }
        (
            Some(if call == Call::OnCommunicator { Subject::Unstated } else { Subject::Unknown }),
            None,
        )
    }

    /// Translates a record of this kind, and returns whether it was one.
    pub fn call_record(
        &mut self,
        pass: &mut Pass<'_, '_>,
        body: &Body<'_>,
        out: &mut AnyOut<'_, 'a>,
    ) -> bool {
        let (window, target, relation, bytes) = match *body {
            Body::RmaPut { window, target, bytes, .. } => (window, target, Relation::Put, bytes),
            Body::RmaGet { window, target, bytes, .. } => (window, target, Relation::Get, bytes),
            Body::RmaAtomic { window, target, sent, received, .. } => {
                (window, target, Relation::Accumulate, sent.max(received))
            }
            Body::RmaRequestLock { window, target, shared: 0, .. }
            | Body::RmaAcquireLock { window, target, shared: 0, .. } => {
                (window, target, Relation::ExclusiveLock, 0)
            }
            Body::RmaRequestLock { window, target, .. }
            | Body::RmaAcquireLock { window, target, .. }
            | Body::RmaReleaseLock { window, target, .. }
            | Body::RmaSync { window, target, .. } => (window, target, Relation::Epoch, 0),
            _ => return self.collective_record(pass, body, out),
        };
        let Some(side) = self.window(pass, window) else { return false };
        if let (Some(rank), _) = pass.catalog().subjects.peer(&side, target) {
            let partner = Partner { rank, relation, bytes: bytes.try_into().unwrap_or(0) };
            out.push(side.place(self.lane.place), EventKind::Partner(partner));
            return true;
        }
        // `MPI_Win_lock_all` and its like have no one target.
        target == u32::MAX
    }

    fn window(&self, pass: &mut Pass<'_, '_>, local: u32) -> Option<Side> {
        pass.side(Subject::Window(self.lane.location.global(Kind::Window, local)), self.rank)
    }

    fn collective_record(
        &mut self,
        pass: &mut Pass<'_, '_>,
        body: &Body<'_>,
        out: &mut AnyOut<'_, 'a>,
    ) -> bool {
        match *body {
            Body::RmaGroupSync { window, group, .. } => {
                let Some(side) = self.window(pass, window) else { return false };
                for &rank in pass.group(self.lane.location.global(Kind::Group, group)) {
                    let partner = Partner { rank, relation: Relation::Epoch, bytes: 0 };
                    out.push(side.place(self.lane.place), EventKind::Partner(partner));
                }
            }
            Body::NonBlockingCollectiveRequest { request } => {
                return self.start_collective(pass, request, out);
            }
            Body::NonBlockingCollectiveComplete {
                operation,
                comm,
                root,
                sent,
                received,
                request,
            } => {
                let comm = self.lane.location.global(Kind::Comm, comm);
                let posting = self.postings.close(Handle::Request(request));
                // Later passes look the communicator up when the operation starts.
                pass.side(Subject::Comm(comm), self.rank);
                if let Some((survey, posting)) = pass.survey().zip(posting) {
                    let (channel, sizes) = ([comm, root, operation.into()], [sent, received]);
                    survey.remember(Hindsight { rank: self.rank, channel, posting, sizes });
                }
                self.complete(pass, request, out);
            }
            // The start of the call has taken what this says. Those of `MPI_Init` and
            // `MPI_Finalize` say no more than their names.
            Body::MpiCollectiveEnd { operation, .. } => {
                return self.lane.call.is_some() || operation >= 17;
            }
            // These only bracket what other records say.
            Body::MpiCollectiveBegin {}
            | Body::CommCreate { .. }
            | Body::CommDestroy { .. }
            | Body::RmaCollectiveBegin {}
            | Body::RmaCollectiveEnd { .. }
            | Body::RmaWinCreate { .. }
            | Body::RmaWinDestroy { .. } => {}
            _ => return false,
        }
        true
    }

    /// It always makes two events, since the survey counts them before it knows what they will say.
    fn start_collective(
        &mut self,
        pass: &mut Pass<'_, '_>,
        request: u64,
        out: &mut AnyOut<'_, 'a>,
    ) -> bool {
        let foreseen = self.postings.post(Handle::Request(request)).map(Details::foreseen);
        let Some((category, _)) = self.lane.call else { return false };
        let side = foreseen.and_then(|(subject, _)| pass.side(subject, self.rank));
        let place = side.map_or(self.lane.place, |side| side.place(self.lane.place));
        let start = side.map(|_| Request::Collective(RequestId(request), category));
        let details =
            side.zip(foreseen).and_then(|(side, (_, it))| it.event(pass, &side, category));
        for kind in [start.map(EventKind::Request), details] {
            out.push(place, kind.unwrap_or(EventKind::Alive));
        }
        true
    }
}

/// The local id of the window that a one-sided record is about.
fn window_of(body: &Body<'_>) -> Option<u32> {
    match *body {
        Body::RmaWinDestroy { window }
        | Body::RmaCollectiveEnd { window, .. }
        | Body::RmaGroupSync { window, .. }
        | Body::RmaRequestLock { window, .. }
        | Body::RmaAcquireLock { window, .. }
        | Body::RmaReleaseLock { window, .. }
        | Body::RmaSync { window, .. }
        | Body::RmaPut { window, .. }
        | Body::RmaGet { window, .. }
        | Body::RmaAtomic { window, .. }
        | Body::RmaOpCompleteBlocking { window, .. }
        | Body::RmaOpCompleteNonBlocking { window, .. }
        | Body::RmaOpCompleteRemote { window, .. } => Some(window),
        _ => None,
    }
}
