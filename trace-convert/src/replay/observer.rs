//! What a sweep or a replay shows, and to whom.

use trace_format::{Event, EventKind, Half};

use super::instance::Instance;
use super::series::{Series, Trust};
use crate::rank_index::RankIndex;

/// Pings get a tag that no program may use, so that they never pair with its messages.
pub(super) const PING_TAG: i32 = i32::MIN;

/// A send and its receive.
#[derive(Clone, Copy)]
pub struct Message<End> {
    pub send: End,
    pub receive: End,
    pub trust: Trust,
    /// Whether the send depends on the receive, so that no clocks could put them in order. Only a
    /// replay can tell. There the receive is otherwise the latest event of its rank.
    pub in_cycle: bool,
    /// Whether the tracer sent it, to compare clocks.
    pub is_ping: bool,
}

/// Someone who watches some ranks. Each rank's events come in their order.
///
/// In a replay one observer sees everything. A receive is not passed there before its send, nor the
/// exit from a collective call before the entries that it needs.
pub trait Observer<'a> {
    /// What it keeps of one end of a message.
    type End: Copy + Send;
    /// What it keeps of a rank's entry into a collective operation, or of its exit.
    type Point: Copy + Send;

    /// Whether a sweep is to call [`Self::delivered`].
    const TELLS_SENDER: bool = false;

    /// Whether the calls of a series are to be shown.
    fn follows(&self, series: &Series) -> bool;

    /// Shows the next event of a rank, before anything is asked about it.
    fn event(&mut self, rank: RankIndex, event: &Event<'a>);

    /// Asks for the rank's latest event as the end of a message, if its peer is in the trace.
    fn end(&mut self, rank: RankIndex, event: &Event<'a>, half: &Half) -> Self::End;

    /// Whether a replay is to hold a rank at this receive until its send has come.
    fn awaits(&self, _sender: RankIndex, _receive: &Self::End) -> bool {
        true
    }

    /// Asks for the rank's latest event as an entry or an exit.
    fn point(&mut self, rank: RankIndex, event: &Event<'a>) -> Self::Point;

    /// Shows a message to the observer of its receiver, once both of its ends have come.
    fn message(&mut self, message: Message<Self::End>);

    /// In a sweep, shows a message to the observer of its sender, at most a round later.
    fn delivered(&mut self, _message: Message<Self::End>) {}

    /// In a sweep, shows an end that has no partner to the observer of the receiving rank.
    fn unmatched(&mut self, _end: Self::End) {}

    /// In a sweep, says that it has seen all of a round.
    fn end_round(&mut self) {}

    /// In a replay, lets the observer change an exit, which is its rank's latest event, now that all
    /// the entries that it needs have come. The controlled logical clock delays it here.
    fn release(&mut self, _exit: &mut Self::Point, _instance: &Instance<Self::Point>) {}

    /// Shows a collective operation, once all of its ranks have left it or the trace has ended.
    fn collective(&mut self, instance: &Instance<Self::Point>);

    /// Whether it has seen enough, which ends the sweep or the replay.
    fn is_done(&self) -> bool {
        false
    }
}

/// The half of a message or of a ping that an event is.
#[inline(always)]
pub(super) fn half_of(event: &Event<'_>) -> Option<Half> {
    match event.kind {
        EventKind::Message(half) => Some(half),
        EventKind::Ping(mut half) => {
            half.tag = PING_TAG;
            Some(half)
        }
        _ => None,
    }
}
