//! Adding up the waits that lie in the window: by rank, by call and by call site.

use foldhash::HashMap;
use serde::Serialize;
use trace_format::{SiteId, Time};

use super::delays::{Seconds, Segment, TracedWait};
use super::names::{NameId, Names};
use super::overview::{Layer, Overview};
use super::ranks::RankWaits;
use super::tracing::Traced;
use super::waits::Pattern;
use crate::clock::{self, Uncertainty};
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::selection::Selection;
use crate::sorting::{by_key, descending};

pub struct Ledger {
    pub ranks: PerRank<RankWaits>,
    pub by_path: Seconds,
    pub by_site: HashMap<(NameId, Option<SiteId>), f64>,
    pub rows: Vec<WaitRow>,
    /// The uncertain waiting between clocks that are known to have disagreed.
    pub doubtful: f64,
    /// The world rank that most of the time between polls was spent waiting for, if there is one.
    pub polled_for: Option<u32>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct WaitSum {
    pub count: u64,
    pub total_s: f64,
    pub uncertain_s: f64,
}

#[derive(Serialize)]
pub struct WaitRow {
    pub pattern: Pattern,
    #[serde(rename = "name")]
    pub call: String,
    #[serde(flatten)]
    pub sum: WaitSum,
}

impl Ledger {
    /// It also adds the waits and the critical path to `overview`.
    pub fn new(
        selection: &Selection,
        names: &Names<'_>,
        traced: &Traced,
        clock: &clock::Summary,
        overview: &mut Overview,
    ) -> Result<Self> {
        let Traced { locations, lifetimes, paths, .. } = traced;
        let mut ranks = PerRank::new(selection.trace(), |_| RankWaits::default());
        let mut polled_for = PerRank::new(selection.trace(), |_| 0.0_f64);
        let mut sums = HashMap::<_, WaitSum>::default();
        let (mut by_path, mut doubtful) = (HashMap::default(), 0.0);
        for stored in traced.waits.forwards() {
            let TracedWait { wait, path, .. } = stored?;
            let length = wait.end - wait.start;
            let inside = length * lifetimes.share_inside(wait.start, wait.end);
            let seconds = inside * wait.density();
            if inside == 0.0 {
                continue;
            }
            let [waiter, peer] = [wait.waiter, wait.peer].map(|location| locations.rank(location));
            let uncertainty = clock.uncertainty_between(waiter, peer);
            let is_certain = uncertainty.seconds().is_some_and(|it| length >= it);
            let uncertain = if is_certain { 0.0 } else { seconds };
            if !matches!(uncertainty, Uncertainty::Unviolated(_)) {
                doubtful += uncertain;
            }
            ranks[waiter].add(wait.pattern(), seconds, uncertain);
            ranks[peer].waited_for_s += seconds;
            if traced.costs.is_server[wait.waiter.get()] {
                ranks[waiter].idle_s += seconds;
            } else {
                ranks[waiter].between_polls_s += inside - seconds;
                polled_for[peer] += inside - seconds;
            }
            *by_path.entry((wait.waiter, path)).or_default() += seconds;
            let sum = sums
                .entry((paths.call_of(path).map(|call| names.id(call.0)), wait.pattern()))
                .or_default();
            sum.count += 1;
            sum.total_s += seconds;
            sum.uncertain_s += uncertain;
            let start = Time::from_seconds(wait.start);
            overview.add(Layer::Waiting, waiter, start, start + length * wait.density());
        }
        for segment in traced.costs.critical_path.forwards() {
            let Segment { start, end, location, .. } = segment?;
            let [start, end] = [start, end].map(Time::from_seconds);
            overview.add(Layer::CriticalPath, locations.rank(location), start, end);
        }

        let mut by_site = HashMap::default();
        for (&(_, path), seconds) in by_key(&by_path) {
            if let Some((category, site)) = paths.call_of(path) {
                *by_site.entry((names.id(category), site)).or_default() += seconds;
            }
        }
        let row = |((call, pattern), sum): ((Option<NameId>, _), _)| {
            let call = call.map_or_else(|| "MPI_Finalize".to_owned(), |call| names.text(call));
            WaitRow { pattern, call, sum }
        };
        let rows = descending(by_key(sums).into_iter().map(row), |row| row.sum.total_s);
        let most_polled_for = polled_for
            .indexed()
            .max_by(|a, b| a.1.total_cmp(b.1))
            .unwrap_or((RankIndex::default(), &0.0));
        let is_clear = 2.0 * most_polled_for.1 > polled_for.iter().sum();
        let polled_for = is_clear.then(|| most_polled_for.0.rank(selection.trace()).number());
        Ok(Self { polled_for, ranks, by_path, by_site, rows, doubtful })
    }
}

impl RankWaits {
    fn add(&mut self, pattern: Pattern, seconds: f64, uncertain: f64) {
        self.wait_s += seconds;
        self.uncertain_wait_s += uncertain;
        *match pattern {
            Pattern::LateSender => &mut self.late_sender_s,
            Pattern::LateReceiver => &mut self.late_receiver_s,
            Pattern::LateProgress => &mut self.late_progress_s,
            Pattern::Barrier | Pattern::AllToAll => &mut self.collective_wait_s,
            Pattern::LateBroadcast => self.late_broadcast_s.get_or_insert(0.0),
            Pattern::EarlyReduce => self.early_reduce_s.get_or_insert(0.0),
            Pattern::Finalize => &mut self.finalize_wait_s,
            _ => return,
        } += seconds;
    }
}
