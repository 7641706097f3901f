//! Noticing pairs that would change in a format that stores halves.
//!
//! SLOG2 and RLOG say which ends belong together. CLOG2 and DLOG leave that to the usual rules.

use foldhash::HashMap;
use trace_format::timeline::Matcher;
use trace_format::{CategoryId, CommId, Event, EventKind, Half, Pairing, Place, Warnings};

#[derive(Default)]
pub struct PairingCheck {
    /// The known numbers of the open states, by rank, thread and category.
    open: HashMap<(u32, u32, CategoryId), Vec<u32>>,
    in_flight: Matcher<u32>,
}

impl PairingCheck {
    #[inline(always)]
    pub fn check(&mut self, event: &Event<'_>, warnings: &mut Warnings) {
        let pairing = match &event.kind {
            EventKind::Enter(mark) | EventKind::Leave(mark) => mark.pairing,
            EventKind::Message(half) => half.pairing,
            _ => return,
        };
        if let Pairing::Known(number) = pairing {
            self.check_known(event, number, warnings);
        }
    }

    fn check_known(&mut self, event: &Event<'_>, number: u32, warnings: &mut Warnings) {
        if self.would_change(event, number) {
            warnings
                .note("states and messages that the output's reader will pair differently", || {
                    format!("{} at {:.6} s", event.place, event.time)
                });
        }
    }

    fn would_change(&mut self, event: &Event<'_>, number: u32) -> bool {
        let key = |category| (event.place.rank, event.place.thread, category);
        let mut changes = false;
        match event.kind {
            EventKind::Enter(mark) => self.open.entry(key(mark.category)).or_default().push(number),
            EventKind::Leave(mark) => {
                changes = self.open.get_mut(&key(mark.category)).and_then(Vec::pop) != Some(number)
            }
            EventKind::Message(mut half) => {
                half.pairing = Pairing::InOrder;
                self.in_flight
                    .push(event.place, &half, number, |send, receive| changes |= send != receive);
            }
            _ => {}
        }
        changes
    }
}

/// Notices messages that pair differently once their ranks, tag and order are all that is left.
#[derive(Default)]
pub struct MessageCheck {
    halves: u64,
    as_logged: Matcher<u64>,
    as_written: Matcher<u64>,
}

impl MessageCheck {
    pub fn check(&mut self, mut place: Place, mut half: Half, warnings: &mut Warnings) {
        if half.peer.is_none() {
            return;
        }
        self.halves += 1;
        let (mut logged, mut written) = (None, None);
        self.as_logged
            .push(place, &half, self.halves, |send, receive| logged = Some((send, receive)));
        (place.comm, half.peer_comm, half.pairing) =
            (CommId::WORLD, CommId::WORLD, Pairing::InOrder);
        self.as_written
            .push(place, &half, self.halves, |send, receive| written = Some((send, receive)));
        if written.is_some() && written != logged {
            let what = "messages that the output's reader will pair differently";
            warnings.note(what, || format!("{place}, tag {}", half.tag));
        }
    }
}
