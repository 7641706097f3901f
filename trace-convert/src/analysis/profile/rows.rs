//! The profile as rows: a name's sums over the ranks, with their spread.

use foldhash::HashMap;
use serde::Serialize;
use trace_format::SiteId;

use super::{Key, Tallies, Times};
use crate::analysis::names::{NameId, Names};
use crate::analysis::numbers::{Spread, Tally, by_key, descending, percent, ratio};
use crate::analysis::ranks::{RankRow, TaskTime};

impl Tallies {
    pub(super) fn rows(
        self,
        names: &Names<'_>,
        ranks: &[RankRow],
        whole: &TaskTime,
    ) -> ProfileRows {
        let times = by_key(self.times);
        let of_each_name = || times.chunk_by(same_name).map(|all| (names.text(all[0].0.0.0), all));
        let states = of_each_name().map(|(name, all)| StateRow::new(name, all));
        let calls = of_each_name().filter_map(|(name, all)| CallRow::new(name, all, ranks, whole));
        ProfileRows {
            states: descending(states, |row| row.total_s),
            calls: descending(calls, |row| row.time.total_s),
            sent: VolumeRow::all(self.sent, names),
            io: VolumeRow::all(self.io, names),
        }
    }
}

fn same_name<T>(a: &(Key, T), b: &(Key, T)) -> bool {
    a.0.0 == b.0.0
}

pub struct ProfileRows {
    pub states: Vec<StateRow>,
    pub calls: Vec<CallRow>,
    pub sent: Vec<VolumeRow>,
    pub io: Vec<VolumeRow>,
}

/// Every state of one name, wherever it lies.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StateRow {
    /// The name.
    pub name: String,
    /// Whether it is an MPI call.
    pub mpi: bool,
    /// How many there are.
    pub count: u64,
    /// How many of those never end.
    pub unfinished: u64,
    /// Their time. One that lies inside another counts at each level.
    pub total_s: f64,
    /// The time for which one was the latest open state of its thread.
    pub self_s: f64,
    /// How many ranks have it.
    #[serde(skip)]
    pub ranks: usize,
    /// How many threads have it.
    #[serde(skip)]
    pub threads: usize,
    /// How its time varies over those ranks.
    pub rank_total_s: Spread,
}

impl StateRow {
    fn new(name: String, all: &[(Key, Times)]) -> Self {
        let times = || all.iter().map(|(_, times)| times);
        let rank_total_s = Spread::new(all.iter().map(|(key, times)| (key.1, times.total)));
        Self {
            name,
            mpi: all[0].1.is_mpi,
            count: times().map(|times| times.count).sum(),
            unfinished: times().map(|times| times.unfinished).sum(),
            total_s: rank_total_s.total,
            self_s: times().map(|times| times.self_time).sum(),
            ranks: all.len(),
            threads: times().map(|times| times.threads.count()).sum(),
            rank_total_s,
        }
    }
}

/// The calls of one MPI function that count as MPI time.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CallRow {
    /// The MPI function.
    pub name: String,
    #[serde(skip)]
    pub(crate) key: (NameId, Option<SiteId>),
    /// Whether it is a call on a file.
    pub io: bool,
    /// Its time on all ranks.
    #[serde(flatten)]
    pub time: CallTime,
    /// The deviation of the ranks' totals over their mean.
    pub cov: f64,
    /// How those totals vary.
    pub rank_total_s: Spread,
    /// Its time on each rank that calls it.
    pub ranks: Vec<OnRank<CallTime>>,
}

/// The time of some calls.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CallTime {
    /// How many there are.
    pub count: u64,
    /// Their sum.
    pub total_s: f64,
    /// The shortest.
    pub min_s: f64,
    /// Their mean.
    pub mean_s: f64,
    /// The longest.
    pub max_s: f64,
    /// Their share of the time of their ranks.
    pub app_percent: f64,
    /// Their share of the MPI time of their ranks.
    pub mpi_percent: f64,
}

/// The figures of one rank.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OnRank<T> {
    /// The world rank.
    pub rank: u32,
    /// Its figures.
    #[serde(flatten)]
    pub figures: T,
}

impl CallRow {
    fn new(
        name: String,
        all: &[(Key, Times)],
        ranks: &[RankRow],
        whole: &TaskTime,
    ) -> Option<Self> {
        let tallies = all.iter().map(|(key, times)| (key.1, times.calls));
        let tallies = tallies.filter(|(_, tally)| tally.count > 0);
        let joined = tallies.clone().map(|(_, tally)| tally).reduce(Tally::join)?;
        let spread = Spread::new(tallies.clone().map(|(rank, tally)| (rank, tally.total)));
        let on_rank = |(rank, tally)| {
            let row = &ranks[ranks.binary_search_by_key(&rank, |row| row.rank).ok()?];
            Some(OnRank {
                rank,
                figures: CallTime::new(tally, row.whole_app_s(), row.whole_mpi_s()),
            })
        };
        Some(Self {
            name,
            key: all[0].0.0,
            io: all[0].1.is_io,
            time: CallTime::new(joined, whole.app_time_s.total, whole.mpi_time_s.total),
            cov: ratio(spread.stddev, spread.mean),
            rank_total_s: spread,
            ranks: tallies.filter_map(on_rank).collect(),
        })
    }
}

impl CallTime {
    fn new(tally: Tally, app_time_s: f64, mpi_time_s: f64) -> Self {
        Self {
            count: tally.count,
            total_s: tally.total,
            min_s: tally.min,
            mean_s: tally.mean(),
            max_s: tally.max,
            app_percent: percent(tally.total, app_time_s),
            mpi_percent: percent(tally.total, mpi_time_s),
        }
    }
}

/// The bytes that one MPI function sent, or read or wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct VolumeRow {
    /// The MPI function.
    pub name: String,
    #[serde(skip)]
    pub(crate) site: Option<SiteId>,
    /// Its bytes on all ranks.
    #[serde(flatten)]
    pub volume: Volume,
    /// Of the bytes of all functions.
    pub percent: f64,
    /// How they vary over the ranks that have any.
    pub rank_bytes: Spread,
    /// Its bytes on each of those.
    pub ranks: Vec<OnRank<Volume>>,
}

/// The bytes of some messages or calls.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Volume {
    /// How many there are.
    pub count: u64,
    /// Their sum.
    pub bytes: u64,
    /// The smallest.
    pub min_bytes: u64,
    /// Their mean.
    pub mean_bytes: f64,
    /// The largest.
    pub max_bytes: u64,
}

impl VolumeRow {
    fn all(tallies: HashMap<Key, Tally>, names: &Names<'_>) -> Vec<Self> {
        let tallies = by_key(tallies);
        let whole = tallies.iter().map(|(_, tally)| tally.total).sum();
        let row = |all: &[(Key, Tally)]| {
            let joined = all.iter().map(|(_, tally)| *tally).fold(Tally::default(), Tally::join);
            let on_rank =
                |&(key, tally): &(Key, Tally)| OnRank { rank: key.1, figures: tally.into() };
            Self {
                name: names.text(all[0].0.0.0),
                site: all[0].0.0.1,
                volume: joined.into(),
                percent: percent(joined.total, whole),
                rank_bytes: Spread::new(all.iter().map(|(key, tally)| (key.1, tally.total))),
                ranks: all.iter().map(on_rank).collect(),
            }
        };
        descending(tallies.chunk_by(same_name).map(row), |row| row.percent)
    }
}

impl From<Tally> for Volume {
    fn from(tally: Tally) -> Self {
        Self {
            count: tally.count,
            bytes: tally.total as u64,
            min_bytes: tally.min as u64,
            mean_bytes: tally.mean(),
            max_bytes: tally.max as u64,
        }
    }
}
