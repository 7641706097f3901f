//! The clock of a log.

use std::sync::atomic::{AtomicU64, Ordering};

use super::run::wall_clock;
use super::system::{clock_identity, steady_clock};
use super::{Options, Run, stable_hash};
use crate::Time;

/// Seconds since the start of a run.
#[derive(Debug)]
pub(super) struct Clock {
    pub id: Option<u64>,
    source: Source,
}

#[derive(Debug)]
enum Source {
    /// The steady clock, which showed this when the run started. The wall clock tells that once,
    /// so that ranks agree as well as their hosts do.
    Steady { origin: i64 },
    /// The bits of a time.
    Simulated(AtomicU64),
}

impl Clock {
    pub fn new(run: Run, options: &Options) -> Self {
        if options.is_simulated {
            return Self { id: options.clock_id, source: Source::Simulated(AtomicU64::new(0)) };
        }
        // The process can be held up between two readings, so the closest of a few pairs is taken.
        let read = || {
            let (before, wall) = (steady_clock(), wall_clock());
            (steady_clock() - before, before, wall)
        };
        let (gap, before, wall) = (0..8).map(|_| read()).fold(read(), Ord::min);
        let origin = (before + gap / 2).wrapping_sub(wall.wrapping_sub(run.id()) as i64);
        let id = options.clock_id.or_else(|| clock_identity().map(stable_hash));
        Self { id, source: Source::Steady { origin } }
    }

    #[inline(always)]
    pub fn now(&self) -> Time {
        Time::from_seconds(match &self.source {
            Source::Steady { origin } => steady_clock().wrapping_sub(*origin) as f64 * 1e-9,
            Source::Simulated(bits) => f64::from_bits(bits.load(Ordering::Relaxed)),
        })
    }

    /// The time at which the steady clock showed so many nanoseconds.
    pub fn time_at(&self, nanoseconds: i64) -> Time {
        Time::from_seconds(nanoseconds.wrapping_sub(self.origin()) as f64 * 1e-9)
    }

    /// What the clock showed at time zero, in nanoseconds.
    pub fn origin(&self) -> i64 {
        if let Source::Steady { origin } = self.source { origin } else { 0 }
    }

    pub fn set(&self, time: Time) {
        if let Source::Simulated(bits) = &self.source
            && time.is_plausible()
        {
            bits.store(time.seconds().to_bits(), Ordering::Relaxed);
        }
    }
}
