//! Each rank's time, and what follows from comparing the ranks.

use serde::{Deserialize, Serialize};

use super::numbers::{Spread, percent, ratio};

/// One rank's time.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RankRow {
    /// The world rank.
    pub rank: u32,
    /// Its host, if the trace says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// From the end of `MPI_Init` to the start of `MPI_Finalize`, without pauses.
    pub app_time_s: f64,
    /// The sum of its MPI calls.
    pub mpi_time_s: f64,
    /// The latter over the former.
    pub mpi_percent: f64,
    /// How many of its threads called MPI.
    pub mpi_threads: usize,
    /// The seconds for which it was not logging, which are no part of its other times.
    pub paused_s: f64,
    /// The seconds of its run that its log has dropped. They too are no part of its other times.
    #[serde(skip_serializing_if = "is_zero")]
    pub dropped_s: f64,
    /// The part of those in MPI calls.
    #[serde(skip_serializing_if = "is_zero")]
    pub dropped_mpi_s: f64,
    /// Its waiting.
    #[serde(flatten)]
    pub waits: RankWaits,
    /// The waiting of others that its delays caused, directly or through further ranks.
    pub caused_wait_s: f64,
    /// Its time on the critical path.
    pub critical_path_s: f64,
    /// Its time in calls for which the trace cannot tell waiting from transfer.
    pub unexplained_s: f64,
}

/// One rank's waiting.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct RankWaits {
    /// In all patterns.
    pub wait_s: f64,
    /// For late senders.
    pub late_sender_s: f64,
    /// For late receivers.
    pub late_receiver_s: f64,
    /// For partners that were outside MPI.
    pub late_progress_s: f64,
    /// At barriers and all-to-all collectives.
    pub collective_wait_s: f64,
    /// For the roots of broadcasts and scatters, if the trace has roots.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_broadcast_s: Option<f64>,
    /// As the root of reductions and gathers, if the trace has roots.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub early_reduce_s: Option<f64>,
    /// For the last rank to finish. This alone is no part of its MPI time.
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

fn is_zero(seconds: &f64) -> bool {
    *seconds == 0.0
}

impl RankRow {
    /// Its time, with what its log has dropped.
    pub(crate) fn whole_app_s(&self) -> f64 {
        self.app_time_s + self.dropped_s
    }

    /// Its time in MPI, likewise.
    pub(crate) fn whole_mpi_s(&self) -> f64 {
        self.mpi_time_s + self.dropped_mpi_s
    }

    /// The seconds outside MPI.
    pub fn useful_s(&self) -> f64 {
        (self.app_time_s - self.mpi_time_s).max(0.0)
    }

    /// Its seconds in MPI or after its end, unless it is meant to wait.
    pub(crate) fn lost_s(&self) -> f64 {
        self.mpi_time_s + self.waits.finalize_wait_s - self.waits.idle_s
    }

    /// The seconds that it had, with each thread that calls MPI as a rank.
    pub(crate) fn available_s(&self) -> f64 {
        self.app_time_s * self.mpi_threads.max(1) as f64 + self.waits.finalize_wait_s
    }
}

impl RankWaits {
    /// Its waiting in collectives with a root, and in the patterns that have no figure of their own.
    pub(crate) fn others_s(&self) -> f64 {
        let messages = self.late_sender_s + self.late_receiver_s + self.late_progress_s;
        (self.in_calls_s() - messages - self.collective_wait_s).max(0.0)
    }

    /// Its waiting in MPI time.
    pub fn in_calls_s(&self) -> f64 {
        self.wait_s - self.finalize_wait_s
    }
}

/// mpiP's Task Time Statistics. They include what the logs have dropped.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TaskTime {
    /// Of [`RankRow::app_time_s`].
    pub app_time_s: Spread,
    /// Of [`RankRow::mpi_time_s`].
    pub mpi_time_s: Spread,
    /// The total of the latter over that of the former.
    pub mpi_percent: f64,
}

impl TaskTime {
    pub(crate) fn new(ranks: &[RankRow]) -> Self {
        let app_time_s = Spread::new(ranks.iter().map(|row| (row.rank, row.whole_app_s())));
        let mpi_time_s = Spread::new(ranks.iter().map(|row| (row.rank, row.whole_mpi_s())));
        Self { app_time_s, mpi_time_s, mpi_percent: percent(mpi_time_s.total, app_time_s.total) }
    }
}

/// The POP metrics, from 0 to 1.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Efficiency {
    /// The product of the next two.
    pub parallel: f64,
    /// The mean useful time over the greatest.
    pub load_balance: f64,
    /// The greatest useful time over the longest time of any rank.
    pub communication: f64,
    /// The greatest useful time over the time that an ideal network would give, if waiting can be told
    /// from transfer.
    pub serialization: Option<f64>,
    /// That time over the longest time of any rank. With the last, it makes up `communication`.
    pub transfer: Option<f64>,
    /// Time outside MPI.
    pub useful_time_s: Spread,
}

impl Efficiency {
    /// They need MPI calls, and one thread of each rank to make them. `on_ideal_network` is the share
    /// of the run's length that such a network would leave.
    pub(crate) fn new(ranks: &[RankRow], on_ideal_network: Option<f64>) -> Option<Self> {
        let useful = |row: &RankRow| (row.rank, (row.whole_app_s() - row.whole_mpi_s()).max(0.0));
        let useful = Spread::new(ranks.iter().map(useful));
        let runtime = ranks.iter().map(RankRow::whole_app_s).fold(0.0, f64::max);
        let threads = ranks.iter().map(|row| row.mpi_threads).max();
        let ideal = on_ideal_network.map(|share| (share * runtime).max(useful.max));
        (threads == Some(1) && useful.max > 0.0).then(|| Self {
            parallel: ratio(useful.mean, runtime),
            load_balance: ratio(useful.mean, useful.max),
            communication: ratio(useful.max, runtime),
            serialization: ideal.map(|ideal| ratio(useful.max, ideal)),
            transfer: ideal.map(|ideal| ratio(ideal, runtime)),
            useful_time_s: useful,
        })
    }
}
