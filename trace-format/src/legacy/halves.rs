//! Message halves of the formats that log a call's arguments and no communicator.

use crate::clog2::Message;
use crate::trace::Importer;
use crate::{Direction, EventKind, Half, Place, Size, limits};

/// MPICH's number for the peer of a call that sends or receives nothing.
pub(crate) const PROC_NULL: i32 = -1;
pub(crate) const ANY_SOURCE: i32 = -2;
pub(crate) const ANY_TAG: i32 = -1;

/// The one thread of a rank. A negative rank becomes one that the importer turns down.
pub(crate) fn place(rank: i32) -> Place {
    Place::world(rank as u32, 0)
}

/// Notes that the run had this rank, so that it is missed if no file holds it.
pub(crate) fn expect_rank(rank: i32, importer: &mut Importer<'_>) {
    if (rank as u32) < limits::RANKS {
        importer.roster.claim_world_size(rank as u32 + 1);
    }
}

/// The event for a send or a receive. A wildcard gets no peer, so that it waits for no partner.
pub(crate) fn half(direction: Direction, peer: i32, tag: i32, size: Size) -> EventKind<'static> {
    if peer == PROC_NULL {
        return EventKind::Alive;
    }
    let mut half = Half::world(direction, peer, tag, size);
    if direction == Direction::Receive && tag == ANY_TAG {
        half.peer = None;
    }
    EventKind::Message(half)
}

/// The side of a message that an event number of DLOG or legacy CLOG stands for.
pub(crate) fn direction(
    event: i32,
    place: Place,
    importer: &mut Importer<'_>,
) -> Option<Direction> {
    match event {
        Message::SEND => Some(Direction::Send),
        Message::RECEIVE => Some(Direction::Receive),
        _ => {
            importer.warnings.warn(
                "undirected_messages",
                "messages that are neither sent nor received, left out",
                || format!("event {event} on {place}"),
            );
            None
        }
    }
}
