//! Telling the halves whose partner comes after the window from those that have none.

use foldhash::HashMap;
use trace_format::calls::Channel;
use trace_format::timeline::{Item, Timeline};
use trace_format::{Direction, EventKind, Pairing, Warnings};

use super::Selection;
use crate::error::{Error, Result};

impl Selection {
    /// Like [`Timeline::finish`], but with no warning about the halves that the end of the window
    /// has parted from their partners. It reads on until it has found those.
    pub(crate) fn finish_timeline<'a>(
        &'a self,
        timeline: Timeline<'a>,
        sink: &mut dyn FnMut(&Item<'a>) -> Result<()>,
    ) -> Result<Warnings> {
        let Some(until) = self.window.until else { return timeline.finish(sink) };
        let mut continued = timeline.clone();
        let mut waiting = HashMap::<(Channel, Direction), u64>::default();
        timeline.finish(|item| {
            if let Item::Unmatched(end) = item
                && let Some(channel) = Channel::of(end.place, &end.half)
            {
                let wanted = match end.half.direction {
                    Direction::Send => Direction::Receive,
                    Direction::Receive => Direction::Send,
                };
                *waiting.entry((channel, wanted)).or_default() += 1;
            }
            sink(item)
        })?;

        let (mut order, mut is_after) = (self.in_time_order(), false);
        while !waiting.is_empty()
            && let Some(burst) = order.next_burst()
        {
            for &(mut event) in burst {
                is_after |= event.time > until;
                if is_after
                    && let EventKind::Message(half) = &mut event.kind
                    && let Some(key) = Channel::of(event.place, half).zip(Some(half.direction))
                    && let Some(count) = waiting.get_mut(&key)
                {
                    *count -= 1;
                    if *count == 0 {
                        waiting.remove(&key);
                    }
                    // The sends that it passes over may be after the window too.
                    if half.pairing.overtakes() > 0 {
                        half.pairing = Pairing::InOrder;
                    }
                    continued.push(&event, |_| Ok::<_, Error>(()))?;
                }
            }
        }
        continued.finish(|_| Ok(()))
    }
}
