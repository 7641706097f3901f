//! Noticing pairs that would change in a format that stores halves.
//!
//! SLOG2 and RLOG say which ends belong together. CLOG2 and DLOG leave that to the usual rules,
//! and DLOG lacks the threads and communicators that those go by.

use foldhash::HashMap;
use trace_format::timeline::Matcher;
use trace_format::{CategoryId, CommId, Event, EventKind, Half, Mark, Pairing, Place, Warnings};

#[derive(Default)]
pub struct PairingCheck {
    /// Whether the output puts everything on the first thread and the world.
    is_flat: bool,
    /// By rank, thread as written, and category, what tells the open states apart as logged.
    open: HashMap<(u32, u32, CategoryId), Vec<(u32, Pairing)>>,
    /// The halves so far, whose numbers go through both matchers.
    halves: u64,
    as_logged: Matcher<u64>,
    as_written: Matcher<u64>,
}

impl PairingCheck {
    /// For an output without threads or communicators.
    pub fn flat() -> Self {
        Self { is_flat: true, ..Self::default() }
    }

    #[inline(always)]
    pub fn check(&mut self, event: &Event<'_>, warnings: &mut Warnings) {
        let pairing = match &event.kind {
            EventKind::Enter(mark) | EventKind::Leave(mark) => mark.pairing,
            EventKind::Message(half) => half.pairing,
            _ => return,
        };
        if (self.is_flat || matches!(pairing, Pairing::Known(_))) && self.would_change(event) {
            let what = "states and messages that the output's reader will pair differently";
            warnings.warn("changed_pairing", what, || {
                format!("{} at {:.6} s", event.place, event.time)
            });
        }
    }

    fn would_change(&mut self, &Event { place, kind, .. }: &Event<'_>) -> bool {
        match kind {
            EventKind::Enter(mark) => {
                self.open_like(place, mark).push((place.thread, mark.pairing));
                false
            }
            EventKind::Leave(mark) => {
                let closed = self.open_like(place, mark).pop();
                closed.is_some_and(|start| start != (place.thread, mark.pairing))
            }
            EventKind::Message(half) => half.peer.is_some() && self.changes_partner(place, half),
            _ => false,
        }
    }

    fn open_like(&mut self, place: Place, mark: Mark<'_>) -> &mut Vec<(u32, Pairing)> {
        let thread = if self.is_flat { 0 } else { place.thread };
        self.open.entry((place.rank, thread, mark.category)).or_default()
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
