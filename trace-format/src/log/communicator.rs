//! Logging the creation and freeing of communicators.

use super::{Header, Moment, Run, field, stable_hash};
use crate::clog2::{Body, Comm, CommKind, GlobalId, TableEntry, TableKind};
use crate::{Time, limits};

/// A group of ranks, as one rank's log knows it. It means nothing to another log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Communicator {
    pub(super) id: i32,
    pub(super) rank: i32,
    is_inter: bool,
}

impl Communicator {
    /// The logging rank alone.
    pub const SELF: Self = Self { id: 1, rank: 0, is_inter: false };

    pub(super) fn world(rank: u32) -> Self {
        Self { id: 0, rank: field(rank), is_inter: false }
    }

    pub(super) fn intra(id: i32, rank: i32) -> Self {
        Self { id, rank, is_inter: false }
    }

    /// Where the details of a call are logged: for an intercommunicator, on its local side.
    #[inline]
    pub(super) fn local(self) -> Self {
        Self { id: self.id + i32::from(self.is_inter), is_inter: false, ..self }
    }

    /// The header of a record on it.
    #[inline(always)]
    pub(super) fn header(self, time: Time, thread: i32) -> Header {
        Header { time, comm: self.id, rank: self.rank, thread, body: Body::EndBlock }
    }

    /// The logging rank's rank in it.
    pub fn rank(self) -> u32 {
        self.rank as u32
    }
}

/// One of the two groups of an intercommunicator. Its ranks must agree on which they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Either group.
    First,
    /// The other.
    Second,
}

/// These are logged even during a pause, since later records depend on them.
impl Moment<'_> {
    /// Creates a communicator in which this rank is `rank`.
    ///
    /// It may also stand for the ranks that share a window or a file.
    /// All its members must give the same `key`, and no other communicator of the run may have it.
    pub fn create_communicator(&mut self, key: u64, rank: u32) -> Communicator {
        self.declare(CommKind::INTRA, global_id(key, None), member(rank))
    }

    /// Creates an intercommunicator, on which peers are the ranks of the other side.
    ///
    /// The `key` is as for [`Self::create_communicator`], and the same on both sides.
    pub fn create_intercommunicator(&mut self, key: u64, side: Side, rank: u32) -> Communicator {
        let other = if side == Side::First { Side::Second } else { Side::First };
        let created = self.declare(CommKind::INTER, global_id(key, None), member(rank));
        self.declare(CommKind::LOCAL, global_id(key, Some(side)), created.rank);
        self.declare(CommKind::REMOTE, global_id(key, Some(other)), -1);
        created
    }

    /// Frees a communicator.
    pub fn free_communicator(&mut self, communicator: Communicator) {
        let Some(entry) = self.journal.table.get(communicator.id as usize) else { return };
        let body = self.comm_record(CommKind::FREE, Comm::NULL, -1, entry.global_id);
        self.write_on(communicator, body);
    }

    /// Creates the two communicators that every log starts with.
    pub(super) fn create_predefined(&mut self, run: Run, host: &str) {
        let rank = self.logger.world().rank;
        self.declare(CommKind::WORLD, run.world_id(), rank);
        self.declare(CommKind::SELF, run.self_id(rank, host), 0);
    }

    fn declare(&mut self, kind: CommKind, global_id: GlobalId, rank: i32) -> Communicator {
        let id = field(self.journal.table.len());
        let kind_in_table = match kind {
            CommKind::INTER => TableKind::INTER,
            CommKind::LOCAL => TableKind::LOCAL,
            CommKind::REMOTE => TableKind::REMOTE,
            _ => TableKind::INTRA,
        };
        self.journal.table.push(TableEntry { global_id, id, kind: kind_in_table });
        self.write_on(self.communicator, self.comm_record(kind, id, rank, global_id));
        Communicator { id, rank, is_inter: kind == CommKind::INTER }
    }

    fn comm_record(
        &self,
        kind: CommKind,
        id: i32,
        rank: i32,
        global_id: GlobalId,
    ) -> Body<'static> {
        Body::Comm(Comm { kind, id, rank, world_rank: self.logger.world().rank, global_id })
    }
}

/// A rank that a record's header can hold.
fn member(rank: u32) -> i32 {
    field(rank.min(limits::RANKS - 1))
}

/// A hash of the key, spread over the two numbers of an id.
fn global_id(key: u64, side: Option<Side>) -> GlobalId {
    let hash = stable_hash(key.to_le_bytes().into_iter().chain(side.map(|side| side as u8)));
    GlobalId::new(hash as i32, Time::from_seconds((hash >> 32) as f64), b"")
}
