//! Each rank's time, and what follows from comparing the ranks.

use serde::Serialize;
use trace_format::{Event, Rank, Time, Trace};

use super::numbers::{Spread, percent, ratio};
use super::profile::Profile;
use super::waits::{Ledger, Pattern};
use crate::pipeline::Pipeline;

/// The times of each rank's first and last record.
pub struct Lifetimes<'a> {
    trace: &'a Trace,
    by_position: Vec<Option<(Time, Time)>>,
}

impl<'a> Lifetimes<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self { trace, by_position: vec![None; trace.ranks().len()] }
    }

    pub fn add(&mut self, event: &Event<'_>) {
        if let Some(position) = self.trace.position(event.place.rank) {
            let (_, last) = self.by_position[position].get_or_insert((event.time, event.time));
            *last = last.max(event.time);
        }
    }

    /// Lets ranks live to the edges of the window, however far from those they logged.
    pub fn fill_window(&mut self, pipeline: &Pipeline) {
        for (position, lifetime) in self.by_position.iter_mut().enumerate() {
            *lifetime = pipeline.lifetime(position);
        }
    }

    /// The seconds from the first record of any rank to the last.
    pub fn duration(&self) -> f64 {
        let lifetimes = self.by_position.iter().flatten().copied();
        let whole = lifetimes.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        whole.map_or(0.0, |(first, last)| last - first)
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
        pipeline: &Pipeline,
        lifetimes: &Lifetimes<'_>,
        profile: &Profile<'_>,
        ledger: &Ledger,
    ) -> Vec<Self> {
        let row = |rank: &Rank| {
            let position = pipeline.trace.position(rank.number())?;
            let (first, last) = lifetimes.by_position[position].unwrap_or_default();
            let (calls, account) = (profile.rank(position), ledger.account(position));
            let app_time_s =
                (calls.finalizing.unwrap_or(last) - calls.initialized.unwrap_or(first)).max(0.0);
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
        pipeline.ranks().filter_map(row).collect()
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
