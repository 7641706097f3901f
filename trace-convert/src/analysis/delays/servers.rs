//! Finding the threads whose job it is to wait, such as a farm's master, an I/O server or a listener.
//!
//! Their waiting would otherwise be charged to whichever worker happens to send next, though nobody
//! is late. A wait that passes through such a thread to a worker is still traced.

use super::paths::{Activity, PathId, Paths};
use super::totals::Totals;
use crate::analysis::locations::{Location, Locations};
use crate::analysis::numbers::descending;
use crate::analysis::waits::Candidate;

/// A server works less than this share of what a typical rank does, or the rest of its own rank.
const LITTLE: f64 = 0.2;

/// A server has waited for at least this many messages.
const REQUESTS: u64 = 3;

/// What one thread waits for.
#[derive(Clone, Copy, Default)]
pub struct Awaited {
    messages: u64,
    /// Its seconds of waiting for those, less the seconds of its other waiting.
    lead_of_messages: f64,
}

impl Awaited {
    pub fn add(&mut self, wait: &Candidate) {
        let (is_message, seconds) = (wait.pattern().is_point_to_point(), wait.end - wait.start);
        self.messages += u64::from(is_message);
        self.lead_of_messages += if is_message { seconds } else { -seconds };
    }

    fn is_requests(self) -> bool {
        self.messages >= REQUESTS && self.lead_of_messages > 0.0
    }
}

/// For each location, whether it is a server. It waits for one message after another, works little,
/// and never works in the code where the others do the most. A whole rank is one only if such ranks
/// are at most a third of all.
pub fn find_servers(
    locations: &Locations,
    totals: &[Totals],
    awaited: &[Awaited],
    paths: &Paths,
) -> Vec<bool> {
    let (mut of_all, mut worked) = (Totals::default(), vec![0.0; totals.len()]);
    for (totals, worked) in totals.iter().zip(&mut worked) {
        totals.for_each(|path, total| {
            if matches!(paths.activity(path), Activity::Work { .. }) {
                *of_all.get_mut(path) += total;
                *worked += total.seconds;
            }
        });
    }
    let mut main_work = (PathId::default(), 0.0);
    of_all.for_each(|path, total| {
        if total.seconds > main_work.1 {
            main_work = (path, total.seconds);
        }
    });

    let mut of_rank = vec![0.0_f64; locations.ranks()];
    for (location, &worked) in locations.all().iter().zip(&worked) {
        let most = &mut of_rank[location.rank().get()];
        *most = most.max(worked);
    }
    // Ranks that are not selected have no work.
    let working = descending(of_rank.iter().copied().filter(|&seconds| seconds > 0.0), |&it| it);
    let typical = working.get(working.len() / 2).copied().unwrap_or(0.0);
    let are_few =
        3 * working.iter().filter(|&&seconds| seconds < LITTLE * typical).count() <= working.len();
    let is_server = |(position, location): (usize, &Location)| {
        let own_rank = of_rank[location.rank().get()];
        let others = if are_few { typical.max(own_rank) } else { own_rank };
        awaited[position].is_requests()
            && worked[position] < LITTLE * others
            && totals[position].get(main_work.0).visits == 0.0
    };
    locations.all().iter().enumerate().map(is_server).collect()
}
