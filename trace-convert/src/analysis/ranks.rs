//! Each rank's time, and what follows from comparing the ranks.

use serde::Serialize;

use super::numbers::{Spread, percent, ratio};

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
    /// The seconds for which it was not logging, which are no part of its other times.
    pub paused_s: f64,
    #[serde(flatten)]
    pub waits: RankWaits,
    /// The waiting of others that its delays caused, directly or through further ranks.
    pub caused_wait_s: f64,
    pub critical_path_s: f64,
    /// Its time in calls for which the trace cannot tell waiting from transfer.
    pub unexplained_s: f64,
}

/// One rank's waiting.
#[derive(Clone, Default, Serialize)]
pub struct RankWaits {
    /// In all patterns.
    pub wait_s: f64,
    pub late_sender_s: f64,
    pub late_receiver_s: f64,
    pub late_progress_s: f64,
    /// At barriers and all-to-all collectives.
    pub collective_wait_s: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_broadcast_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub early_reduce_s: Option<f64>,
    /// This alone is no part of its MPI time.
    pub finalize_wait_s: f64,
    /// The part of its waiting on threads whose job it is to wait for others' requests.
    pub idle_s: f64,
    /// The seconds between the polls of its waits, in which it may have slept or worked. They are
    /// no part of its waiting.
    pub between_polls_s: f64,
    /// The part of its waiting that an error of the clocks could explain.
    pub uncertain_wait_s: f64,
    /// How long others waited for it to arrive.
    pub waited_for_s: f64,
}

impl RankRow {
    /// The seconds outside MPI.
    pub fn useful_s(&self) -> f64 {
        (self.app_time_s - self.mpi_time_s).max(0.0)
    }

    /// The seconds that it had, with each thread that calls MPI as a rank.
    pub fn available_s(&self) -> f64 {
        self.app_time_s * self.mpi_threads.max(1) as f64 + self.waits.finalize_wait_s
    }
}

impl RankWaits {
    /// Its waiting in collectives with a root, and in the patterns that have no figure of their own.
    pub fn others_s(&self) -> f64 {
        let messages = self.late_sender_s + self.late_receiver_s + self.late_progress_s;
        (self.in_calls_s() - messages - self.collective_wait_s).max(0.0)
    }

    /// Its waiting in MPI time.
    pub fn in_calls_s(&self) -> f64 {
        self.wait_s - self.finalize_wait_s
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
#[derive(Clone, Serialize)]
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
