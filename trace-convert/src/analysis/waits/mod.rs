//! Wait states, as Scalasca defines them.
//!
//! [`senders`] and [`collectives`] find the waits. The [`ledger`] charges each to the rank that
//! waited, and traces it to the rank that caused it.

mod collectives;
mod ledger;
mod senders;

use serde::Serialize;
use trace_format::timeline::{Message, State};
use trace_format::{Time, Trace, Warnings};

use super::names::{NameId, Names};
use super::overview::{Layer, Overview};
use crate::clock;
use crate::selection::Selection;
use collectives::Collectives;
pub use ledger::{Ledger, WaitRow};
use senders::Senders;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    LateSender,
    Barrier,
    AllToAll,
    LateBroadcast,
    EarlyReduce,
}

impl Pattern {
    const COUNT: usize = Self::EarlyReduce as usize + 1;

    /// Scalasca's name for it.
    pub fn title(self) -> &'static str {
        match self {
            Self::LateSender => "Late sender",
            Self::Barrier => "Wait at barrier",
            Self::AllToAll => "Wait at NxN",
            Self::LateBroadcast => "Late broadcast",
            Self::EarlyReduce => "Early reduce",
        }
    }
}

/// One rank's wait for another. Ranks are positions in the trace's list.
#[derive(Clone, Copy)]
struct Wait {
    pattern: Pattern,
    call: NameId,
    from: Time,
    until: Time,
    waiter: usize,
    latecomer: usize,
    /// The latecomer, or the rank that held it up.
    cause: usize,
}

/// It takes the items of the whole run, and counts the waiting that lies in the window.
pub struct Waits<'a> {
    trace: &'a Trace,
    names: &'a Names<'a>,
    senders: Senders<'a>,
    collectives: Collectives<'a>,
    ledger: Ledger,
}

impl<'a> Waits<'a> {
    /// An `overview` is filled in with the calls and the waits.
    pub fn new(
        selection: &'a Selection,
        names: &'a Names<'a>,
        clock: &clock::Summary,
        overview: Option<Overview>,
    ) -> Self {
        let trace = selection.trace();
        Self {
            trace,
            names,
            senders: Senders::new(trace, names),
            collectives: Collectives::new(selection, names),
            ledger: Ledger::new(selection, clock, overview),
        }
    }

    pub fn add_message(&mut self, message: &Message) {
        self.senders.add(message, &mut self.ledger);
    }

    pub fn add_state(&mut self, state: &State<'_>) {
        let Some(position) = self.trace.position(state.place.rank) else { return };
        if self.names.is_timed_call(state) {
            self.senders.end_call(position, state.place.thread, &mut self.ledger);
            if let Some(overview) = &mut self.ledger.overview {
                overview.add(Layer::Mpi, position, state.start, state.end);
            }
        }
        self.collectives.add(position, state, &mut self.ledger);
    }

    pub fn finish(mut self, warnings: &mut Warnings) -> Ledger {
        self.senders.finish(&mut self.ledger);
        warnings.merge(self.collectives.finish(&mut self.ledger));
        self.ledger
    }
}
