//! One rank's sends and receives, from the calls that begin and complete them.
//!
//! MPI pairs receives in the order in which they were posted, which need not be that in which they
//! complete. So each half is numbered on its channel when it begins, and pairs by that number.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::communicators::{Communicators, Context};
use super::operation::{Operation, Requests, Transfer};
use crate::legacy::halves::{ANY_SOURCE, ANY_TAG, PROC_NULL};
use crate::trace::Importer;
use crate::{CommId, Direction, EventKind, Half, Pairing, Place, Result, Time};

/// A call that is being imported.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub context: Context,
    pub start: Time,
    pub end: Option<Time>,
    pub communicators: &'a Communicators,
}

/// A receive that has been posted.
struct Posted {
    place: Place,
    half: Half,
    time: Time,
    /// The end of the latest call that may have completed it.
    tested: Option<Time>,
}

#[derive(Default)]
pub(super) struct Messages {
    is_mpich: bool,
    /// How many halves each communicator, peer and tag have had in each direction.
    counts: HashMap<(Direction, CommId, i32, i32), u32>,
    /// The communicators, sources and tags of receives that took a message which cannot be told.
    untold: HashSet<(CommId, i32, i32)>,
    /// By the address of the request.
    posted: BTreeMap<u64, Posted>,
    persistent: BTreeMap<u64, (Context, Transfer)>,
}

impl Messages {
    pub fn new(is_mpich: bool) -> Self {
        Self { is_mpich, ..Self::default() }
    }

    /// Adds the halves that lie in a call: sends at its start, and receives at its end.
    pub fn push(
        &mut self,
        operation: Operation,
        site: Site<'_>,
        importer: &mut Importer<'_>,
    ) -> Result<()> {
        match operation {
            Operation::Blocking(transfers) => {
                for transfer in transfers.into_iter().flatten() {
                    if let Some(receive) = self.begin(transfer, site, importer)? {
                        receive.complete(site.end, importer)?;
                    }
                }
            }
            Operation::Post(transfer, address) => {
                self.persistent.remove(&address.into());
                self.post(address.into(), transfer, site, importer)?;
            }
            Operation::Prepare(transfer, address) => {
                self.persistent.insert(address.into(), (site.context, transfer));
            }
            Operation::Start(requests) => self.start(requests, site, importer)?,
            Operation::Wait(requests) => {
                for (_, receive) in self.posted.extract_if(self.addresses(requests), |_, _| true) {
                    receive.complete(site.end, importer)?;
                }
            }
            Operation::Test(requests) => {
                for (_, receive) in self.posted.range_mut(self.addresses(requests)) {
                    receive.tested = site.end.or(receive.tested);
                }
            }
            Operation::Cancel(address) => {
                if let Some(receive) = self.posted.remove(&address.into()) {
                    let Half { peer_comm, peer_comm_rank, tag, .. } = receive.half;
                    self.untold.insert((peer_comm, peer_comm_rank, tag));
                    Posted { tested: None, ..receive }.abandon(importer)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn finish(self, importer: &mut Importer<'_>) -> Result<()> {
        self.posted.into_values().try_for_each(|receive| receive.abandon(importer))
    }

    /// A request is an `int` in MPICH, and a pointer elsewhere.
    fn addresses(&self, Requests { address, count }: Requests) -> Range<u64> {
        let size = if self.is_mpich { 4 } else { 8 };
        address.into()..u64::from(address) + size * u64::from(count)
    }

    fn start(
        &mut self,
        requests: Requests,
        site: Site<'_>,
        importer: &mut Importer<'_>,
    ) -> Result<()> {
        let prepared = self.persistent.range(self.addresses(requests));
        let prepared: Vec<_> = prepared.map(|(&address, &request)| (address, request)).collect();
        let unknown = u64::from(requests.count).saturating_sub(prepared.len() as u64);
        importer.warnings.warn_many(
            "unknown_requests",
            "started requests that cannot be told, left out",
            unknown,
            || format!("{} at {:.6} s", site.context.place, site.start),
        );
        prepared.into_iter().try_for_each(|(address, (context, transfer))| {
            self.post(address, transfer, Site { context, ..site }, importer)
        })
    }

    fn post(
        &mut self,
        address: u64,
        transfer: Transfer,
        site: Site<'_>,
        importer: &mut Importer<'_>,
    ) -> Result<()> {
        if let Some(earlier) = self.posted.remove(&address) {
            earlier.abandon(importer)?;
        }
        if let Some(receive) = self.begin(transfer, site, importer)? {
            self.posted.insert(address, receive);
        }
        Ok(())
    }

    /// Adds a send, or returns a receive for the caller to complete.
    fn begin(
        &mut self,
        Transfer { direction, size, peer, tag }: Transfer,
        site: Site<'_>,
        importer: &mut Importer<'_>,
    ) -> Result<Option<Posted>> {
        let place @ Place { comm, .. } = site.context.place;
        // Open MPI has the two numbers the other way round.
        let peer = match peer {
            PROC_NULL if !self.is_mpich => ANY_SOURCE,
            ANY_SOURCE if !self.is_mpich => PROC_NULL,
            peer => peer,
        };
        if peer == PROC_NULL {
            return Ok(None);
        }
        let mut half = Half { peer_comm: comm, ..Half::world(direction, ANY_SOURCE, tag, size) };
        if let Some(world_rank) = site.communicators.world_rank(site.context, peer)
            && (direction == Direction::Send || self.can_tell(place, peer, tag, importer))
        {
            let count = self.counts.entry((direction, comm, peer, tag)).or_default();
            *count = (*count + 1) % (u32::MAX - 1);
            (half.peer, half.peer_comm_rank) = (Some(world_rank), peer);
            half.pairing = Pairing::Known(*count);
        }
        if direction == Direction::Send {
            importer.in_order(site.start, place, EventKind::Message(half))?;
            return Ok(None);
        }
        if peer == ANY_SOURCE || tag == ANY_TAG {
            self.untold.insert((comm, peer, tag));
        }
        Ok(Some(Posted { place, half, time: site.start, tested: None }))
    }

    /// Whether no earlier receive can have taken a message of this one's channel unseen.
    fn can_tell(&self, place: Place, peer: i32, tag: i32, importer: &mut Importer<'_>) -> bool {
        let is_shadowed = [(peer, tag), (ANY_SOURCE, tag), (peer, ANY_TAG), (ANY_SOURCE, ANY_TAG)]
            .iter()
            .any(|&(peer, tag)| self.untold.contains(&(place.comm, peer, tag)));
        if is_shadowed && tag != ANY_TAG {
            importer.warnings.warn(
                "receives_after_wildcard",
                "receives that follow a wildcard or cancelled one, counted as wildcards",
                || format!("{place}, tag {tag}"),
            );
        }
        !is_shadowed && tag != ANY_TAG
    }
}

impl Posted {
    /// Adds the receive at the end of the current call, if that has one.
    fn complete(self, end: Option<Time>, importer: &mut Importer<'_>) -> Result<()> {
        end.map_or(Ok(()), |end| importer.in_order(end, self.place, EventKind::Message(self.half)))
    }

    /// Deals with a receive that no wait is known to have completed.
    fn abandon(self, importer: &mut Importer<'_>) -> Result<()> {
        let Self { place, half, time, tested } = self;
        let (code, what) = match tested {
            Some(_) => (
                "guessed_receives",
                "receives placed in the last test or wait that can have completed them",
            ),
            None => {
                ("uncompleted_receives", "receives that no wait is known to complete, left out")
            }
        };
        importer.warnings.warn(code, what, || format!("{place}, posted at {time:.6} s"));
        tested.map_or(Ok(()), |end| importer.by_time(end, place, EventKind::Message(half)))
    }
}
