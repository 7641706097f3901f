//! Counting one rank's halves and collective calls, where they are in doubt.

use foldhash::HashMap;
use trace_format::calls::Channel;
use trace_format::mpi::{Form, Operation};
use trace_format::{Direction, EventKind, Fact, Trace};

use super::Doubts;
use super::losses::may_lack_sends;
use crate::rank_index::RankIndex;
use crate::replay::caller::{Caller, Step, blocking_collectives};
use crate::replay::series::SeriesKey;

#[derive(Default)]
pub struct RankCount {
    pub sends: HashMap<Channel, Count>,
    /// With whether any of them passes over a send.
    pub receives: HashMap<Channel, (u64, bool)>,
    pub calls: HashMap<SeriesKey, Count>,
    /// Whether it makes a call whose send the tracer may not have logged.
    pub hides_sends: bool,
    pub pauses: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Count {
    pub all: u64,
    /// Those that come before the first gap in the rank's log, or none if it has no gap.
    pub before_gap: u64,
    /// Those that are known to come after the last.
    pub after_gap: u64,
}

impl RankCount {
    /// If any log `has_gaps`, every series is counted.
    pub fn take(trace: &Trace, rank: RankIndex, doubts: &Doubts, has_gaps: bool) -> Self {
        let (log, is_collective) = (rank.rank(trace), blocking_collectives(trace));
        let (mut count, mut caller, mut steps) = (Self::default(), Caller::new(rank), Vec::new());
        let is_doubted = |link @ [from, to]: [RankIndex; 2]| {
            doubts.links.contains(&link) || may_lack_sends(trace, from, to, false)
        };
        let last_gap = trace.gaps(log.number()).pop();
        for (event, index) in trace.rank_events(log.number()).zip(0..) {
            let add = |count: &mut Count| {
                count.all += 1;
                count.before_gap += u64::from(log.events_before_gap().is_some_and(|it| index < it));
                count.after_gap += u64::from(last_gap.is_some_and(|it| index >= it));
            };
            if caller.heeds(&is_collective, &event) {
                caller.push((trace, &is_collective, event), &mut |_| (), &mut steps);
                for (_, step) in steps.drain(..) {
                    if let Step::Enter(key, ..) = step
                        && (has_gaps || doubts.series.contains(&key))
                    {
                        add(count.calls.entry(key).or_default());
                    }
                }
            }
            match event.kind {
                EventKind::Message(half) => {
                    let peer = half.peer.and_then(|peer| RankIndex::of(trace, peer));
                    let Some((peer, channel)) = peer.zip(Channel::of(event.place, &half)) else {
                        continue;
                    };
                    if half.direction == Direction::Send && is_doubted([rank, peer]) {
                        add(count.sends.entry(channel).or_default());
                    } else if half.direction == Direction::Receive && is_doubted([peer, rank]) {
                        let (receives, overtakes) = count.receives.entry(channel).or_default();
                        *receives += 1;
                        *overtakes |= half.pairing.overtakes() > 0;
                    }
                }
                EventKind::Enter(mark) if !trace.knows(Fact::EveryMessage) => {
                    let function = trace.category(mark.category).function();
                    count.hides_sends |= function.map(|it| (it.operation(), it.form()))
                        == Some((Operation::BufferedSend, Form::Nonblocking));
                }
                EventKind::Pause => count.pauses = true,
                _ => {}
            }
        }
        count
    }
}
