//! Checking, on all threads, that corrected clocks leave nothing for the controlled logical clock.

use std::ops::Range;

use trace_format::Event;

use super::correction::{Correction, Corrector};
use super::survey::{Stamp, StampObserver, Survey};
use super::violations::lateness;
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::replay::{Instance, Message};

/// Whether `corrections` put every message and collective call in order. It stops at one that is not.
pub fn is_in_order(survey: &Survey<'_>, corrections: &PerRank<Correction>) -> Result<bool> {
    let corrections: &[_] = corrections;
    let new = |ranks: Range<usize>| Check {
        first: ranks.start,
        correctors: corrections[ranks].iter().map(Corrector::new).collect(),
        latest: 0.0,
        is_violated: false,
    };
    let (checks, _) =
        survey.sweep(new, |checks| checks.filter(|it| it.is_violated).count() == 0)?;
    Ok(!checks.iter().any(|check| check.is_violated))
}

struct Check<'a> {
    /// The index of its first rank, and the corrector of each.
    first: usize,
    correctors: Vec<Corrector<'a>>,
    /// The repaired time of the latest event.
    latest: f64,
    is_violated: bool,
}

impl StampObserver for Check<'_> {
    #[inline(always)]
    fn advance(&mut self, rank: RankIndex, event: &Event<'_>) {
        self.latest = self.correctors[rank.get() - self.first].time_of(event).seconds();
    }

    #[inline(always)]
    fn stamp(&self, rank: RankIndex, _: &Event<'_>) -> Stamp {
        Stamp { rank, clock: 0, continuous: self.latest, time: self.latest }
    }

    fn message(&mut self, message: Message<Stamp>) {
        self.is_violated |= message.receive.time < message.send.time;
    }

    fn collective(&mut self, call: &Instance<Stamp>) {
        self.is_violated |= lateness(call, |stamp| stamp.time) > 0.0;
    }
}
