//! What a call needs from another rank, whether or not it had to wait for that.
//!
//! The waits say what held a run up. A replay with other durations also needs what might have.

use bytemuck::{Pod, Zeroable};
use trace_format::Time;

use super::spans::{Moment, Span};
use crate::analysis::locations::Location;
use crate::scratch::Keyed;

/// A call that cannot end before a peer has come to some point, or one rank's part in a meeting.
/// Times are in seconds on the repaired clocks.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Dependency {
    /// When the peer came there.
    pub time: f64,
    /// The start of the call, or of its polling loop. It is NaN for a member that waits for nobody.
    pub call_start: f64,
    pub waiter: Location,
    pub peer: Location,
    /// In a collective operation, its number and how many ranks enter it. The peer is then the
    /// waiter's own rank, and the call needs all of them. Otherwise both are 0.
    pub meeting: u32,
    pub members: u32,
}

impl Dependency {
    /// No call needs anything that came after its end.
    #[inline]
    pub fn new(call: Span, needed: Moment) -> Option<Self> {
        (call.location != needed.location).then_some(Self {
            time: needed.time.min(call.end),
            call_start: call.start,
            waiter: call.location,
            peer: needed.location,
            meeting: 0,
            members: 0,
        })
    }

    /// An `entry` into a meeting, and any `call` that needs all of its entries.
    pub fn in_meeting(meeting: u32, members: usize, entry: Moment, call: Option<Span>) -> Self {
        Self {
            time: entry.time,
            call_start: call.map_or(f64::NAN, |call| call.start),
            waiter: call.map_or(entry.location, |call| call.location),
            peer: entry.location,
            meeting,
            members: members as u32,
        }
    }
}

impl Keyed for Dependency {
    #[inline]
    fn key(&self) -> u64 {
        Time::from_seconds(self.time).sort_key()
    }
}
