//! Taking out the messages that have an end before the window, so that the others pair as before.
//!
//! If only the early half went, its partner would take the place of a later message's.

use foldhash::HashMap;
use trace_format::calls::{Channel, Matcher};
use trace_format::{Direction, Half, Pairing, Place};

#[derive(Default)]
pub struct EarlyHalves {
    /// For each half whose partner is still to come, whether it is inside the window.
    matcher: Matcher<bool>,
    /// How many early sends wait on each channel that has any. They are its oldest.
    sends: HashMap<Channel, u32>,
}

impl EarlyHalves {
    /// Whether `half` stays: it is `inside` the window and its partner is not early. If so, it no
    /// longer counts early sends among those that it overtakes.
    pub fn keeps(&mut self, place: Place, half: &mut Half, inside: bool) -> bool {
        let Some(channel) = Channel::of(place, half) else { return inside };
        let mut pair = None;
        self.matcher.push(place, half, inside, |send, receive| pair = Some((send, receive)));
        match (half.direction, pair) {
            (Direction::Send, None) if !inside => *self.sends.entry(channel).or_default() += 1,
            (Direction::Receive, Some((false, _))) => {
                if let Some(count @ 2..) = self.sends.remove(&channel) {
                    self.sends.insert(channel, count - 1);
                }
            }
            (Direction::Receive, _) if half.pairing.overtakes() > 0 => {
                let early = self.sends.get(&channel).copied().unwrap_or(0);
                let passes = half.pairing.overtakes().saturating_sub(early);
                half.pairing =
                    if passes > 0 { Pairing::Overtakes(passes) } else { Pairing::InOrder };
            }
            _ => {}
        }
        pair.map_or(inside, |(send, receive)| send && receive)
    }
}
