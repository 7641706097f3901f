//! Adding up the waits that lie in the window: by rank, by call and by call site.

use foldhash::HashMap;
use serde::Serialize;
use trace_format::{SiteId, Time};

use super::delays::{Paths, Seconds, TracedWait};
use super::locations::Location;
use super::names::{CallSite, NameId, Names};
use super::numbers::{by_key, descending};
use super::overview::{Layer, Overview};
use super::ranks::RankWaits;
use super::waits::Pattern;
use crate::clock::{self, Uncertainty};
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::scratch::Tape;
use crate::selection::Selection;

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

/// Some waits, added up.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct WaitSum {
    /// How many there are.
    pub count: u64,
    /// Their time.
    pub total_s: f64,
    /// The part of that which an error of the clocks could explain.
    pub uncertain_s: f64,
}

/// The waits of one pattern in one function.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WaitRow {
    /// What they waited for.
    pub pattern: Pattern,
    /// The MPI function.
    #[serde(rename = "name")]
    pub call: String,
    /// Their number and their time.
    #[serde(flatten)]
    pub sum: WaitSum,
}

impl Ledger {
    /// It also adds the waits to `overview`.
    pub fn new(
        selection: &Selection,
        names: &Names<'_>,
        (waits, paths): (&Tape<TracedWait>, &Paths),
        is_idle: impl Fn(Location) -> bool,
        clock: &clock::Summary,
        overview: &mut Overview,
    ) -> Result<Self> {
        let mut ranks = PerRank::new(selection.trace(), |_| RankWaits::default());
        let mut polled_for = PerRank::new(selection.trace(), |_| 0.0_f64);
        let mut sums = HashMap::<_, WaitSum>::default();
        let (mut by_path, mut doubtful) = (HashMap::default(), 0.0);
        for stored in waits.forwards() {
            let TracedWait { wait, path, .. } = stored?;
            let length = wait.end - wait.start;
            let inside = length * selection.window().share_of(wait.start, wait.end);
            let seconds = inside * wait.density();
            if inside == 0.0 {
                continue;
            }
            let [waiter, peer] = [wait.waiter, wait.peer].map(Location::rank);
            let uncertainty = clock.uncertainty_between(waiter, peer);
            let is_certain = uncertainty.seconds().is_some_and(|it| length >= it);
            let uncertain = if is_certain { 0.0 } else { seconds };
            if !matches!(uncertainty, Uncertainty::Unviolated(_)) {
                doubtful += uncertain;
            }
            ranks[waiter].add(wait.pattern(), seconds, uncertain);
            ranks[peer].waited_for_s += seconds;
            if is_idle(wait.waiter) {
                ranks[waiter].idle_s += seconds;
            } else {
                ranks[waiter].between_polls_s += inside - seconds;
                polled_for[peer] += inside - seconds;
            }
            *by_path.entry((wait.waiter, path)).or_default() += seconds;
            let sum = sums
                .entry((paths.call_of(path).map(|call| names.id(call.category)), wait.pattern()))
                .or_default();
            sum.count += 1;
            sum.total_s += seconds;
            sum.uncertain_s += uncertain;
            let start = Time::from_seconds(wait.start);
            overview.row(waiter).add(Layer::Waiting, start, start + length * wait.density());
        }

        let mut by_site = HashMap::default();
        for (&(_, path), seconds) in by_key(&by_path) {
            if let Some(CallSite { category, site }) = paths.call_of(path) {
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
