//! What a replay shows, and to whom.

use trace_format::{Event, Half};

use super::collectives::Instance;
use super::series::{Series, Trust};
use crate::rank_index::RankIndex;

/// A send and its receive.
pub struct Message<End> {
    pub send: End,
    pub receive: End,
    pub trust: Trust,
    /// Whether the send depends on the receive, so that no clocks could put them in order.
    /// Otherwise the receive is the latest event of its rank.
    pub in_cycle: bool,
    /// Whether the tracer sent it, to compare clocks.
    pub is_ping: bool,
}

/// Someone who watches a replay. Each rank's events come in their order, and a receive is not
/// passed before its send, nor the exit from a collective call before the entries that it needs.
pub trait Observer<'a> {
    /// What it keeps of one end of a message.
    type End: Copy;
    /// What it keeps of a rank's entry into a collective operation, or of its exit.
    type Point: Copy;

    /// Whether messages are paired, which is half of a replay's work.
    const SEES_MESSAGES: bool = true;

    /// Whether the calls of a series are to be matched.
    fn follows(&self, series: &Series) -> bool;

    /// Shows the next event of a rank, before anything is asked about it.
    fn event(&mut self, rank: RankIndex, event: &Event<'a>);

    /// Asks for the rank's latest event as the end of a message.
    fn end(&mut self, rank: RankIndex, event: &Event<'a>, half: &Half) -> Self::End;

    /// Asks for the rank's latest event as an entry or an exit.
    fn point(&mut self, rank: RankIndex, event: &Event<'a>) -> Self::Point;

    /// Shows a message, once both of its ends have come.
    fn message(&mut self, message: Message<Self::End>);

    /// Lets the observer change an exit, which is its rank's latest event, now that all the entries
    /// that it needs have come. The controlled logical clock delays it here.
    fn release(&mut self, _exit: &mut Self::Point, _instance: &Instance<Self::Point>) {}

    /// Shows a collective operation, once all of its ranks have left it or the trace has ended.
    fn collective(&mut self, instance: &Instance<Self::Point>);

    /// Whether it has seen enough, which ends the replay.
    fn is_done(&self) -> bool {
        false
    }
}
