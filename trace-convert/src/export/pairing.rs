//! Noticing pairs that would change in a format that stores halves.
//!
//! SLOG2 and RLOG say which ends belong together. CLOG2 and DLOG leave that to the usual rules,
//! and DLOG lacks the threads and communicators that those go by.

use foldhash::HashMap;
use trace_format::calls::{Matcher, Stack, Step};
use trace_format::{CommId, Event, EventKind, Half, Pairing, Place, Trace, Warnings};

/// What tells an open state from others of its category, as logged: its thread and its pairing.
type Identity = Option<(u32, Pairing)>;

pub struct PairingCheck<'a> {
    trace: &'a Trace,
    /// Whether the output puts everything on the first thread and the world.
    is_flat: bool,
    /// The states as the output's reader will pair them, by rank and thread as written.
    states: HashMap<(u32, u32), Stack<'a, Identity>>,
    /// The halves so far, whose numbers go through both matchers.
    halves: u64,
    as_logged: Matcher<u64>,
    as_written: Matcher<u64>,
}

impl<'a> PairingCheck<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let (states, as_logged, as_written) = Default::default();
        Self { trace, is_flat: false, states, halves: 0, as_logged, as_written }
    }

    /// For an output without threads or communicators.
    pub fn flat(trace: &'a Trace) -> Self {
        Self { is_flat: true, ..Self::new(trace) }
    }

    #[inline(always)]
    pub fn check(&mut self, event: &Event<'a>, warnings: &mut Warnings) {
        let pairing = match &event.kind {
            EventKind::Enter(mark) | EventKind::Leave(mark) => mark.pairing,
            EventKind::Message(half) => half.pairing,
            _ => return,
        };
        let is_unwritten = matches!(pairing, Pairing::Known(_)) && pairing != Pairing::NONE;
        if (self.is_flat || is_unwritten) && self.would_change(event) {
            let what = "states and messages that the output's reader will pair differently";
            warnings.warn("changed_pairing", what, || {
                format!("{} at {:.6} s", event.place, event.time)
            });
        }
    }

    fn would_change(&mut self, event: &Event<'a>) -> bool {
        let (place, mut written) = (event.place, *event);
        let identity = match &mut written.kind {
            EventKind::Enter(mark) | EventKind::Leave(mark) => {
                Some((place.thread, std::mem::replace(&mut mark.pairing, Pairing::InOrder)))
            }
            EventKind::Message(half) => {
                return half.peer.is_some() && self.changes_partner(place, *half);
            }
            _ => return false,
        };
        let thread = if self.is_flat { 0 } else { place.thread };
        let stack = self.states.entry((place.rank, thread)).or_default();
        match stack.push(self.trace, &written) {
            Step::Leave(_, start) => return start != identity,
            Step::Enter => {
                stack.open_mut().last_mut().into_iter().for_each(|it| it.data = identity)
            }
            _ => {}
        }
        false
    }

    fn changes_partner(&mut self, mut place: Place, mut half: Half) -> bool {
        self.halves += 1;
        let (mut logged, mut written) = (None, None);
        self.as_logged
            .push(place, &half, self.halves, |send, receive| logged = Some((send, receive)));
        half.pairing = Pairing::InOrder;
        if self.is_flat {
            (place.comm, half.peer_comm) = (CommId::WORLD, CommId::WORLD);
        }
        self.as_written
            .push(place, &half, self.halves, |send, receive| written = Some((send, receive)));
        written.is_some() && written != logged
    }
}
