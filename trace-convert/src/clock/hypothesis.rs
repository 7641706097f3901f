//! What may be wrong with a trace, and the one score by which the possibilities are weighed.
//!
//! The unit of the score is one stray record. A hypothesis has a price for each thing that it
//! assumes, and pays for each violation that it leaves. The lowest sum wins, as in the principle of
//! minimum description length.

use std::collections::{BTreeMap, BTreeSet};

use super::continuous::{Jump, SMALLEST_JUMP};
use super::fit::Shape;
use crate::rank_index::{PerRank, RankIndex};

/// The price of the first jump, and of each further one: a clock that was set is often set again.
/// Any less, and two jumps around each wrong pair would be cheaper than to set its channel aside.
pub const JUMP: f64 = 3.0;
const FURTHER_JUMP: f64 = 1.0;
/// The price of a channel whose halves are paired wrongly.
pub const MISPAIRING: f64 = 4.0;
/// The price of ranks that have one host name and several clocks.
pub const SPLIT: f64 = 8.0;
/// The price of a log that is of another run than the rest.
pub const FOREIGN_LOG: f64 = 12.0;
/// Evidence that is set aside still has this share of its cost, since that would explain anything.
pub const SET_ASIDE: f64 = 0.25;
/// A collective call that need not synchronise costs so much if it is violated, by any amount.
pub const EMPTY_CALL: f64 = 0.5;

/// A sender and a receiver.
pub type Link = [RankIndex; 2];

/// What is assumed besides offsets and drift. [`Self::new`] assumes nothing.
#[derive(Clone)]
pub struct Hypothesis {
    pub jumps: PerRank<Vec<Jump>>,
    /// Whether ranks with one host name have clocks of their own, though they do not show it.
    pub splits_hosts: bool,
    /// The links whose messages are paired wrongly, each with its price.
    pub mispaired: BTreeMap<Link, f64>,
    /// The ranks whose logs are of another run, and the price of them all.
    pub foreign: BTreeSet<RankIndex>,
    pub foreign_price: f64,
}

impl Hypothesis {
    pub fn new(trace: &trace_format::Trace) -> Self {
        let (mispaired, foreign) = Default::default();
        let jumps = PerRank::new(trace, |_| Vec::new());
        Self { jumps, splits_hosts: false, mispaired, foreign, foreign_price: 0.0 }
    }

    /// Whether the messages of a link are no evidence.
    #[inline]
    pub fn sets_aside(&self, link: Link) -> bool {
        !self.mispaired.is_empty() && self.mispaired.contains_key(&link)
            || !self.foreign.is_empty() && link.iter().any(|rank| self.foreign.contains(rank))
    }

    pub fn has_jumps(&self) -> bool {
        self.jumps.iter().any(|jumps| !jumps.is_empty())
    }

    pub fn price(&self) -> f64 {
        let jumps = match self.jumps.iter().map(Vec::len).sum() {
            0_usize => 0.0,
            count => JUMP + FURTHER_JUMP * (count - 1) as f64,
        };
        jumps + self.mispaired.values().sum::<f64>() + self.foreign_price
    }
}

/// The cost of a message or a barrier that is violated by so many seconds. It grows by one for
/// each factor of eight beyond jitter.
#[inline]
pub fn violation(seconds: f64) -> f64 {
    1.0 + f64::from(((seconds * (1.0 / SMALLEST_JUMP)) as u64 | 1).ilog2()) / 3.0
}

/// How many of so many constraints may be stray records. A wrong clock would show in more.
pub fn strays(constraints: u64) -> f64 {
    (2.0 + constraints as f64 / 10_000.0).min(constraints as f64 / 20.0)
}

/// The price of clocks of this shape, in a trace that has so many constraints.
pub fn clocks(shape: Shape, constraints: u64) -> f64 {
    match shape {
        Shape::Recorded => 0.0,
        Shape::Straight => strays(constraints),
        Shape::Piecewise => 2.0 * strays(constraints),
    }
}
