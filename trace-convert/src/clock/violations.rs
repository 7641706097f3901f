//! Counting the messages and collective calls that a replay finds out of order.

use std::ops::AddAssign;

use trace_format::{Trace, Warnings};

use super::hypothesis::{self, EMPTY_CALL};
use super::survey::Stamp;
use crate::replay::{Instance, Message, Trust};

/// How many of some constraints are violated.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    pub violated: u64,
    pub total: u64,
}

impl Share {
    #[inline]
    pub fn count(&mut self, is_violated: bool) {
        self.violated += u64::from(is_violated);
        self.total += 1;
    }
}

impl AddAssign for Share {
    fn add_assign(&mut self, other: Self) {
        self.violated += other.violated;
        self.total += other.total;
    }
}

/// What one replay found out of order.
#[derive(Clone, Default)]
pub struct Violations {
    /// All messages of the program that are received before they are sent.
    pub backward: u64,
    /// Messages, pings and barriers that are surely paired rightly, and are in no cycle.
    pub certain: Share,
    /// The same for the collective calls that need not synchronise.
    pub assumed: Share,
    /// What those of both kinds add to the score, and the seconds by which they are violated in all.
    pub cost: f64,
    pub seconds: f64,
    /// The most seconds by which one of the certain ones is violated.
    pub worst: f64,
    /// Whether any message or call is in a cycle.
    pub has_cycles: bool,
    cyclic_messages: Tally,
    mispaired_messages: Tally,
    violated_collectives: Tally,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    count: u64,
    first: Option<Stamp>,
}

impl Tally {
    fn add(&mut self, example: Option<Stamp>) {
        self.append(Self { count: 1, first: example });
    }

    fn append(&mut self, other: Self) {
        self.count += other.count;
        self.first = self.first.or(other.first);
    }
}

impl Violations {
    #[inline]
    pub fn add_message(&mut self, message: &Message<Stamp>) {
        let seconds = message.send.time - message.receive.time;
        self.backward += u64::from(seconds > 0.0 && !message.is_ping);
        self.has_cycles |= message.in_cycle;
        match message.trust {
            Trust::Suspect if seconds > 0.0 => self.mispaired_messages.add(Some(message.receive)),
            Trust::Suspect => {}
            _ if message.in_cycle => self.cyclic_messages.add(Some(message.receive)),
            trust => self.add(trust, seconds),
        }
    }

    pub fn add_call(&mut self, call: &Instance<Stamp>) {
        let seconds = lateness(call, |stamp| stamp.time);
        self.has_cycles |= call.in_cycle;
        if call.in_cycle || seconds > 0.0 {
            self.violated_collectives.add(call.entries().next());
        }
        if !call.in_cycle && seconds.is_finite() {
            self.add(trust_in(call), seconds);
        }
    }

    /// Counts a constraint of this trust that is violated by so many seconds, if they are positive.
    #[inline]
    pub fn add(&mut self, trust: Trust, seconds: f64) {
        match trust {
            Trust::Suspect => return,
            Trust::Assumed => self.assumed.count(seconds > 0.0),
            Trust::Barrier | Trust::Message => self.certain.count(seconds > 0.0),
        }
        if seconds > 0.0 {
            self.cost += cost(trust, seconds);
            self.seconds += seconds;
            if trust > Trust::Assumed && seconds > self.worst {
                self.worst = seconds;
            }
        }
    }

    /// Adds what another group of ranks had.
    pub fn append(&mut self, other: &Self) {
        self.backward += other.backward;
        self.certain += other.certain;
        self.assumed += other.assumed;
        self.cost += other.cost;
        self.seconds += other.seconds;
        self.has_cycles |= other.has_cycles;
        self.worst = self.worst.max(other.worst);
        self.cyclic_messages.append(other.cyclic_messages);
        self.mispaired_messages.append(other.mispaired_messages);
        self.violated_collectives.append(other.violated_collectives);
    }

    /// Whether anything that is believed is violated.
    pub fn is_any(&self) -> bool {
        self.certain.violated + self.assumed.violated > 0
    }

    /// How many constraints are believed.
    pub fn total(&self) -> u64 {
        self.certain.total + self.assumed.total
    }

    /// Whether stray records and empty calls explain them better than a wrong clock does. Calls
    /// cannot just have been empty if they are most of all the constraints.
    pub fn are_strays(&self) -> bool {
        let Self { certain, assumed, .. } = self;
        let are_empty = assumed.violated <= 2 || 2 * assumed.violated <= self.total();
        certain.violated as f64 <= hypothesis::strays(certain.total) && are_empty
    }

    /// The collective calls that are violated or in a cycle.
    pub fn violated_collectives(&self) -> u64 {
        self.violated_collectives.count
    }

    /// Warns of what is out of order, if this is the replay of the final times.
    pub fn warn(&self, trace: &Trace, warnings: &mut Warnings) {
        for (code, what, Tally { count, first }) in [
            (
                "cyclic_messages",
                "messages whose pairing forms a cycle, which no clocks could put in order",
                self.cyclic_messages,
            ),
            (
                "mispaired_messages",
                "messages left backward, since their channel is probably mispaired",
                self.mispaired_messages,
            ),
            (
                "dropped_collectives",
                "collective calls that contradict better evidence, dropped from clock repair",
                self.violated_collectives,
            ),
        ] {
            let example =
                |at: Stamp| format!("rank {} at {:.6} s", at.rank.rank(trace).number(), at.time);
            warnings.warn_many(code, what, count, || first.map(example).unwrap_or_default());
        }
    }
}

/// What a believed constraint adds to the score if it is violated by so many seconds.
#[inline]
pub fn cost(trust: Trust, seconds: f64) -> f64 {
    if trust == Trust::Assumed { EMPTY_CALL } else { hypothesis::violation(seconds) }
}

/// How far a call is believed. One whose sizes are logged is known not to be empty.
pub fn trust_in(call: &Instance<Stamp>) -> Trust {
    let has_sizes = call.members[0].details.is_some();
    if call.trust == Trust::Assumed && has_sizes { Trust::Barrier } else { call.trust }
}

/// The seconds by which the last entry into a call seems to follow the first exit that needs it.
/// They are minus infinity if the call orders nothing.
pub fn lateness(call: &Instance<Stamp>, time: impl Fn(Stamp) -> f64) -> f64 {
    call.entries().map(&time).fold(f64::NEG_INFINITY, f64::max)
        - call.exits().map(&time).fold(f64::INFINITY, f64::min)
}
