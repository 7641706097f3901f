//! Corrections to single message halves, and applying them as a rank is read.

use crate::{CommId, Event, EventKind, Pairing, clog2};

/// A change to the half that is a rank's event of this number.
#[derive(Clone, Copy, Debug)]
pub struct Amendment {
    pub event: u64,
    pub change: Change,
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// It was logged on another communicator than its own.
    Move {
        comm: CommId,
        comm_rank: u32,
        peer: Option<u32>,
    },
    Pair(Pairing),
}

/// The events of a rank that has amendments. Other ranks are read without this detour.
#[derive(Clone, Debug)]
pub struct Amended<'a> {
    events: clog2::Events<'a>,
    /// Those of the events to come, in order.
    amendments: &'a [Amendment],
    given: u64,
}

impl<'a> Amended<'a> {
    pub fn new(events: clog2::Events<'a>, amendments: &'a [Amendment]) -> Self {
        Self { events, amendments, given: 0 }
    }
}

impl<'a> Iterator for Amended<'a> {
    type Item = Event<'a>;

    fn next(&mut self) -> Option<Event<'a>> {
        let mut event =
            self.events.visit(|event| std::ops::ControlFlow::Break(*event)).break_value()?;
        while let [amendment, rest @ ..] = self.amendments
            && amendment.event == self.given
        {
            self.amendments = rest;
            let EventKind::Message(half) = &mut event.kind else { continue };
            match amendment.change {
                Change::Move { comm, comm_rank, peer } => {
                    (event.place.comm, event.place.comm_rank) = (comm, comm_rank);
                    (half.peer_comm, half.peer) = (comm, peer);
                }
                Change::Pair(pairing) => half.pairing = pairing,
            }
        }
        self.given += 1;
        Some(event)
    }
}
