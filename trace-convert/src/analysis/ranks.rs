//! Each rank's time, and what follows from comparing the ranks.

use serde::Serialize;
use trace_format::timeline::State;
use trace_format::{Event, Place, Rank, Time};

use super::names::{Kind, Names};
use super::numbers::{Spread, percent, ratio};
use super::profile::Profile;
use super::waits::{Ledger, Pattern};
use crate::selection::Selection;

/// When each rank ran. It takes the whole run, and gives what lies in the window.
pub struct Lifetimes<'a> {
    selection: &'a Selection,
    names: &'a Names<'a>,
    by_position: Vec<Lifetime>,
}

#[derive(Clone, Copy, Default)]
struct Lifetime {
    /// The times of its first and last record.
    logged: Option<(Time, Time)>,
    initialized: Option<Time>,
    finalizing: Option<Time>,
}

impl<'a> Lifetimes<'a> {
    pub fn new(selection: &'a Selection, names: &'a Names<'a>) -> Self {
        Self {
            selection,
            names,
            by_position: vec![Lifetime::default(); selection.trace().ranks().len()],
        }
    }

    pub fn add_event(&mut self, event: &Event<'_>) {
        if let Some(lifetime) = self.of(event.place) {
            let (_, last) = lifetime.logged.get_or_insert((event.time, event.time));
            *last = last.max(event.time);
        }
    }

    pub fn add_state(&mut self, state: &State<'_>) {
        match (self.names.kind(state.category), self.of(state.place)) {
            (Kind::Init, Some(rank)) => rank.initialized = rank.initialized.or(Some(state.end)),
            (Kind::Finalize, Some(rank)) => rank.finalizing = Some(state.start),
            _ => {}
        }
    }

    /// The seconds from the first record of any rank to the last.
    pub fn duration(&self) -> f64 {
        let logged = self.by_position.iter().filter_map(|lifetime| lifetime.logged);
        let whole = logged.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        whole.map_or(0.0, |(first, last)| self.selection.window().seconds_of(first, last))
    }

    fn app_time(&self, position: usize) -> f64 {
        let Lifetime { logged, initialized, finalizing } = self.by_position[position];
        let (first, last) = logged.unwrap_or_default();
        self.selection.window().seconds_of(initialized.unwrap_or(first), finalizing.unwrap_or(last))
    }

    fn of(&mut self, place: Place) -> Option<&mut Lifetime> {
        self.by_position.get_mut(self.selection.trace().position(place.rank)?)
    }
}

#[derive(Serialize)]
pub struct RankRow {
    pub rank: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    pub app_time_s: f64,
    pub mpi_time_s: f64,
    pub mpi_percent: f64,
    /// How many of its threads called MPI.
    pub mpi_threads: usize,
    pub late_sender_s: f64,
    /// At barriers and all-to-all collectives.
    pub collective_wait_s: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_broadcast_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub early_reduce_s: Option<f64>,
    /// The part of its waiting that an error of the clocks could explain.
    pub uncertain_wait_s: f64,
    /// How long others waited for it to arrive.
    pub waited_for_s: f64,
    /// The waiting of others that goes back to it, through any ranks that it held up.
    pub caused_wait_s: f64,
}

impl RankRow {
    pub fn all(
        selection: &Selection,
        lifetimes: &Lifetimes<'_>,
        profile: &Profile<'_>,
        ledger: &Ledger,
    ) -> Vec<Self> {
        let row = |rank: &Rank| {
            let position = selection.trace().position(rank.number())?;
            let (calls, account) = (profile.rank(position), ledger.account(position));
            let app_time_s = lifetimes.app_time(position);
            let rooted = |pattern| ledger.knows_roots.then(|| account.waited(pattern));
            Some(Self {
                rank: rank.number(),
                host: rank.host().map(str::to_owned),
                app_time_s,
                mpi_time_s: calls.seconds,
                mpi_percent: percent(calls.seconds, app_time_s),
                mpi_threads: calls.threads(),
                late_sender_s: account.waited(Pattern::LateSender),
                collective_wait_s: account.waited(Pattern::Barrier)
                    + account.waited(Pattern::AllToAll),
                late_broadcast_s: rooted(Pattern::LateBroadcast),
                early_reduce_s: rooted(Pattern::EarlyReduce),
                uncertain_wait_s: account.uncertain,
                waited_for_s: account.waited_for,
                caused_wait_s: account.caused,
            })
        };
        selection.ranks().filter_map(row).collect()
    }

    /// The seconds outside MPI.
    pub fn useful_s(&self) -> f64 {
        (self.app_time_s - self.mpi_time_s).max(0.0)
    }

    /// Its waiting at collectives with a root.
    pub fn rooted_wait_s(&self) -> f64 {
        self.late_broadcast_s.unwrap_or(0.0) + self.early_reduce_s.unwrap_or(0.0)
    }

    /// All of its waiting.
    pub fn wait_s(&self) -> f64 {
        self.late_sender_s + self.collective_wait_s + self.rooted_wait_s()
    }
}

/// mpiP's Task Time Statistics.
#[derive(Serialize)]
pub struct TaskTime {
    pub app_time_s: Spread,
    pub mpi_time_s: Spread,
    pub mpi_percent: f64,
}

impl TaskTime {
    pub fn new(ranks: &[RankRow]) -> Self {
        let app_time_s = Spread::new(ranks.iter().map(|row| (row.rank, row.app_time_s)));
        let mpi_time_s = Spread::new(ranks.iter().map(|row| (row.rank, row.mpi_time_s)));
        Self { app_time_s, mpi_time_s, mpi_percent: percent(mpi_time_s.total, app_time_s.total) }
    }
}

/// The POP metrics, from 0 to 1.
#[derive(Serialize)]
pub struct Efficiency {
    pub parallel: f64,
    pub load_balance: f64,
    pub communication: f64,
    /// Time outside MPI.
    pub useful_time_s: Spread,
}

impl Efficiency {
    /// They need MPI calls, and one thread of each rank to make them.
    pub fn new(ranks: &[RankRow]) -> Option<Self> {
        let useful = Spread::new(ranks.iter().map(|row| (row.rank, row.useful_s())));
        let runtime = ranks.iter().map(|row| row.app_time_s).fold(0.0, f64::max);
        let threads = ranks.iter().map(|row| row.mpi_threads).max();
        (threads == Some(1) && useful.max > 0.0).then(|| Self {
            parallel: ratio(useful.mean, runtime),
            load_balance: ratio(useful.mean, useful.max),
            communication: ratio(useful.max, runtime),
            useful_time_s: useful,
        })
    }
}
