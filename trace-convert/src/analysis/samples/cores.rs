//! Time without a core: where a rank lost it.
//!
//! The kernel counts how long a thread waited for a core, but not where. Outside MPI it is what the
//! samples leave of the time. The rest was in calls, and there it is lost only in part: a rank that
//! yields its core while it waits for another has lost nothing.

use super::gather::RankSamples;
use crate::analysis::numbers::ratio;

/// The kernel's counts are logged this many seconds apart, so the last interval of a log lacks them.
const INTERVAL: f64 = 0.2;

impl RankSamples {
    /// The seconds for which its calling threads had no core.
    fn no_core_s(&self) -> f64 {
        let all = (self.outside_s + self.inside_s).min(self.callers.seconds + INTERVAL);
        self.callers.no_core * ratio(all, self.callers.seconds)
    }

    /// The part of those that lay outside MPI.
    pub fn no_core_outside_s(&self) -> f64 {
        let own = self.cells.iter().filter(|(key, _)| !key.is_helper);
        let unsampled = self.outside_s - own.map(|(_, weight)| weight.seconds).sum::<f64>();
        let all = self.no_core_s();
        unsampled.max(all - self.inside_s).min(all).min(self.outside_s).max(0.0)
    }

    /// Of the `busy` seconds that its calls took once their partners had come, those without a core:
    /// within what a transfer may take, and among the `overlong` ones. The latter are taken to come
    /// first, and the rest to be spread evenly over all time in calls.
    pub fn no_core_in_calls_s(&self, busy: f64, overlong: f64) -> [f64; 2] {
        let all = self.no_core_s() - self.no_core_outside_s();
        let in_overlong = all.min(overlong).min(busy);
        let share = ratio(all - in_overlong, self.inside_s - in_overlong).min(1.0);
        [share * (busy - overlong).max(0.0), in_overlong]
    }

    /// The share of their time on a core or ready for one that its other threads went without.
    pub fn no_core_share_of_helpers(&self) -> f64 {
        ratio(self.helpers.no_core, self.helpers.no_core + self.helpers.on_core)
    }
}
