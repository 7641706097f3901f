//! Halves that have no partner.

use crate::{Direction, Half, Pairing, Place, Time, Trace, Warnings};

/// Why a half is in no message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Lone {
    /// It is a receive whose sender or tag was not logged.
    Wildcard,
    /// The trace lacks the log of its peer.
    AbsentPeer,
    /// It is a send that no receive takes.
    Send,
    /// It is a receive of a send that is not there.
    Receive,
}

impl Lone {
    /// What is wrong if `half` finds no partner. Nothing is if a choice of ranks, such as `--ranks`,
    /// removed that partner, or it lies in a pause.
    #[inline]
    pub fn of(trace: &Trace, half: &Half) -> Option<Self> {
        let &Half { direction, peer, peer_comm, peer_comm_rank, tag, .. } = half;
        let is_present = |rank: Option<u32>| rank.is_some_and(|it| trace.position(it).is_some());
        let logged = || {
            trace
                .communicators()
                .get(peer_comm.index())?
                .world_rank(peer_comm_rank.try_into().ok()?)
        };
        match direction {
            _ if half.pairing == Pairing::Unlogged => None,
            _ if peer.is_none() && tag >= 0 && is_present(logged()) => None,
            Direction::Receive if peer_comm_rank < 0 || tag < 0 => Some(Self::Wildcard),
            _ if !is_present(peer) && peer_comm_rank >= 0 => Some(Self::AbsentPeer),
            Direction::Send => Some(Self::Send),
            Direction::Receive => Some(Self::Receive),
        }
    }

    /// Warns of `count` such halves, given the time, the place and the tag of the first.
    pub fn warn(self, warnings: &mut Warnings, count: u64, (time, place, tag): (Time, Place, i32)) {
        let (code, what) = match self {
            Self::Wildcard => (
                "wildcard_receives",
                "wildcard receives whose sender was not logged, which get no arrow",
            ),
            Self::AbsentPeer => (
                "messages_of_absent_ranks",
                "messages to or from ranks that are missing, which get no arrow",
            ),
            Self::Send => ("unmatched_sends", "sends without a receive, which get no arrow"),
            Self::Receive => ("unmatched_receives", "receives without a send, which get no arrow"),
        };
        warnings.warn_many(code, what, count, || format!("{place} at {time:.6} s, tag {tag}"));
    }
}
