//! Taking out the messages that have an end before the window, so that the others pair as before.
//!
//! If only the early half went, its partner would take the place of a later message's.

use std::collections::VecDeque;

use foldhash::HashMap;
use trace_format::timeline::Channel;
use trace_format::{Direction, Half, Pairing, Place};

/// The halves from before the window whose partners are still to come.
#[derive(Default)]
pub struct EarlyHalves(HashMap<Channel, Waiting>);

#[derive(Default)]
struct Waiting {
    /// Early sends that no receive has taken. They are the oldest of their channel.
    sends: u64,
    /// Early receives of sends yet to come, each as the value that `free_sends` will have when its
    /// send comes. They are sorted.
    claims: VecDeque<u64>,
    /// The sends so far that no claim was waiting for.
    free_sends: u64,
}

impl EarlyHalves {
    /// Whether `half` stays: it is `inside` the window and its partner is not early. If so, it no
    /// longer counts early sends among those that it overtakes.
    pub fn keeps(&mut self, place: Place, half: &mut Half, inside: bool) -> bool {
        let Some(channel) = Channel::of(place, half) else { return inside };
        let waiting = self.0.entry(channel).or_default();
        let keep = match half.direction {
            Direction::Send => waiting.keeps_send(inside),
            Direction::Receive => waiting.keeps_receive(&mut half.pairing, inside),
        };
        if waiting.sends == 0 && waiting.claims.is_empty() {
            self.0.remove(&channel);
        }
        keep
    }
}

impl Waiting {
    fn keeps_send(&mut self, inside: bool) -> bool {
        if self.claims.front() == Some(&self.free_sends) {
            self.claims.pop_front();
            return false;
        }
        self.free_sends += 1;
        self.sends += u64::from(!inside);
        inside
    }

    fn keeps_receive(&mut self, pairing: &mut Pairing, inside: bool) -> bool {
        let Some(passes) = u64::from(pairing.overtakes()).checked_sub(self.sends) else {
            self.sends -= 1;
            return false;
        };
        if !inside {
            self.claim(self.free_sends + passes);
        } else if let Pairing::Overtakes(_) = pairing {
            *pairing =
                if passes == 0 { Pairing::InOrder } else { Pairing::Overtakes(passes as u32) };
        }
        inside
    }

    /// Claims a send, which then is not among the free ones that later claims wait behind.
    fn claim(&mut self, turn: u64) {
        let position = self.claims.partition_point(|&other| other <= turn);
        self.claims.range_mut(position..).for_each(|later| *later -= 1);
        self.claims.insert(position, turn);
    }
}
