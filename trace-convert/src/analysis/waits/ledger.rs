//! Charging waits to the ranks that waited, and tracing them to the ranks that caused them.
//!
//! A rank is often late because it had to wait itself, so that one slow rank stalls its neighbours'
//! neighbours. If the latecomer's own waiting since it last met the waiter comes to half of the wait,
//! the wait goes to the cause of that waiting. That needs no history, only a few sums for each rank.

use foldhash::HashMap;
use serde::Serialize;

use super::{Pattern, Wait};
use crate::analysis::names::{NameId, Names};
use crate::analysis::numbers::{by_key, descending};
use crate::analysis::overview::{Layer, Overview};
use crate::clock;
use crate::rank_index::RankIndex;
use crate::selection::{Selection, Window};

pub struct Ledger {
    /// By position in the trace's ranks.
    accounts: Vec<Account>,
    clock: clock::Summary,
    by_call: HashMap<(NameId, Pattern), WaitSum>,
    /// Waiting outside it is not counted, but can explain waiting inside.
    pub(super) window: Window,
    /// Whether any collective call named its root.
    pub knows_roots: bool,
    pub overview: Option<Overview>,
}

/// One rank's seconds.
#[derive(Clone, Default)]
pub struct Account {
    by_pattern: [f64; Pattern::COUNT],
    pub uncertain: f64,
    pub waited_for: f64,
    pub caused: f64,
    total: f64,
    /// Its `total` when all ranks last met.
    settled: f64,
    /// The main cause of its recent waiting, and how much waiting for others will displace that.
    held_up_by: usize,
    weight: f64,
}

impl Account {
    pub fn waited(&self, pattern: Pattern) -> f64 {
        self.by_pattern[pattern as usize]
    }

    fn remember(&mut self, cause: usize, seconds: f64) {
        if cause == self.held_up_by {
            self.weight = self.weight.max(seconds);
        } else if seconds < self.weight {
            self.weight -= seconds;
        } else {
            (self.held_up_by, self.weight) = (cause, seconds);
        }
    }
}

/// How much a rank had waited at some moment, from which its later waiting is counted.
#[derive(Clone, Copy, Default)]
pub(super) struct Bookmark(f64);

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
    pub(super) fn new(
        selection: &Selection,
        clock: &clock::Summary,
        overview: Option<Overview>,
    ) -> Self {
        let (trace, window) = (selection.trace(), selection.window());
        let accounts = vec![Account::default(); trace.ranks().len()];
        Self {
            accounts,
            clock: clock.clone(),
            by_call: HashMap::default(),
            window,
            knows_roots: false,
            overview,
        }
    }

    pub fn account(&self, position: usize) -> &Account {
        &self.accounts[position]
    }

    pub fn rows(&self, names: &Names<'_>) -> Vec<WaitRow> {
        let sums = by_key(self.by_call.iter().map(|(&key, &sum)| (key, sum)));
        let row = |((call, pattern), sum)| WaitRow { pattern, call: names.text(call), sum };
        descending(sums.into_iter().map(row), |row| row.sum.total_s)
    }

    pub(super) fn bookmark(&self, position: usize) -> Bookmark {
        Bookmark(self.accounts[position].total)
    }

    /// Who is behind it that `latecomer`, who last met `waiter` at `met`, is `seconds` late.
    pub(super) fn cause(
        &self,
        waiter: usize,
        latecomer: usize,
        met: Bookmark,
        seconds: f64,
    ) -> usize {
        let account = &self.accounts[latecomer];
        let lost = account.total - account.settled.max(met.0);
        let passes_on = 2.0 * lost >= seconds && account.held_up_by != waiter;
        if passes_on { account.held_up_by } else { latecomer }
    }

    /// Notes that a rank has met all others, so that its waiting so far explains nothing to come.
    pub(super) fn settle(&mut self, position: usize) {
        let account = &mut self.accounts[position];
        (account.settled, account.weight) = (account.total, 0.0);
    }

    pub(super) fn charge(&mut self, wait: Wait) {
        let length = wait.until - wait.from;
        if length <= 0.0 {
            return;
        }
        let [waiter, latecomer] = [wait.waiter, wait.latecomer].map(RankIndex::new);
        let uncertainty = self.clock.uncertainty_between(waiter, latecomer).seconds();
        let is_certain = uncertainty.is_some_and(|seconds| length >= seconds);
        let account = &mut self.accounts[wait.waiter];
        account.total += length;
        account.remember(wait.cause, length);

        let seconds = self.window.seconds_of(wait.from, wait.until);
        if seconds == 0.0 {
            return;
        }
        let uncertain = if is_certain { 0.0 } else { seconds };
        account.by_pattern[wait.pattern as usize] += seconds;
        account.uncertain += uncertain;
        self.accounts[wait.latecomer].waited_for += seconds;
        self.accounts[wait.cause].caused += seconds;

        let sum = self.by_call.entry((wait.call, wait.pattern)).or_default();
        sum.count += 1;
        sum.total_s += seconds;
        sum.uncertain_s += uncertain;
        if let Some(overview) = &mut self.overview {
            overview.add(Layer::Waiting, wait.waiter, wait.from, wait.until);
        }
    }
}
