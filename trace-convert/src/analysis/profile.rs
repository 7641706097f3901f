//! Time and bytes for each name on each rank.

use std::collections::BTreeSet;

use foldhash::HashMap;
use serde::Serialize;
use trace_format::timeline::{Endpoint, State};
use trace_format::{SiteId, Trace};

use super::names::{Kind, NameId, Names};
use super::numbers::{Spread, Tally, percent, ratio};
use super::ranks::{RankRow, TaskTime};
use super::traffic::{collective_bytes, sent_bytes};
use crate::rank_index::{PerRank, RankIndex};
use crate::sorting::{by_key, descending};

pub struct Profile<'a> {
    trace: &'a Trace,
    names: &'a Names<'a>,
    ranks: PerRank<RankCalls>,
    /// Whether any collective call named its root.
    pub knows_roots: bool,
    by_name: Sums,
    /// The same for each call site, if the trace has any.
    by_site: Option<Sums>,
}

/// A name with any call site, and a world rank.
type Key = ((NameId, Option<SiteId>), u32);

#[derive(Default)]
struct Sums {
    times: HashMap<Key, Times>,
    sent: HashMap<Key, Tally>,
    io: HashMap<Key, Tally>,
}

/// One rank's use of MPI.
#[derive(Clone, Default)]
pub struct RankCalls {
    pub seconds: f64,
    pub threads: Threads,
}

/// Some threads of one rank.
#[derive(Clone, Default)]
pub struct Threads {
    has_first: bool,
    others: BTreeSet<u32>,
}

impl Threads {
    #[inline]
    fn insert(&mut self, thread: u32) {
        match thread {
            0 => self.has_first = true,
            _ => drop(self.others.insert(thread)),
        }
    }

    pub fn count(&self) -> usize {
        usize::from(self.has_first) + self.others.len()
    }
}

#[derive(Default)]
struct Times {
    is_mpi: bool,
    is_io: bool,
    threads: Threads,
    count: u64,
    unfinished: u64,
    /// The thread and the seconds of the latest of those.
    last_unfinished: Option<(u32, f64)>,
    total: f64,
    self_time: f64,
    /// Those that count as MPI time.
    calls: Tally,
}

impl<'a> Profile<'a> {
    pub fn new(trace: &'a Trace, names: &'a Names<'a>) -> Self {
        Self {
            trace,
            names,
            ranks: PerRank::new(trace, |_| RankCalls::default()),
            knows_roots: false,
            by_name: Sums::default(),
            by_site: (!trace.sites().is_empty()).then(Sums::default),
        }
    }

    pub fn rank(&self, rank: RankIndex) -> &RankCalls {
        &self.ranks[rank]
    }

    pub fn add_state(&mut self, state: &State<'_>) {
        let Some(rank) = RankIndex::of(self.trace, state.place.rank) else { return };
        let (name, kind) = (self.names.id(state.category), self.names.kind(state.category));
        self.knows_roots |= state.collective.is_some_and(|details| details.root >= 0);
        let is_timed = self.names.is_timed_call(state);
        let io = (kind == Kind::File).then(|| file_bytes(self.trace, state)).flatten();
        self.by_name.add_state(((name, None), state.place.rank), state, kind, is_timed, io);
        if !is_timed {
            return;
        }
        if let Some(sums) = &mut self.by_site {
            sums.add_state(
                ((name, self.names.site(state.site)), state.place.rank),
                state,
                kind,
                true,
                io,
            );
        }
        let rank = &mut self.ranks[rank];
        rank.seconds += seconds_in(state);
        rank.threads.insert(state.place.thread);
    }

    pub fn add_send(&mut self, send: &Endpoint) {
        let Some(bytes) = sent_bytes(send) else { return };
        let (name, rank) = (self.names.of_call(send.call), send.place.rank);
        self.by_name.sent.entry(((name, None), rank)).or_default().add(bytes as f64);
        if let Some(sums) = &mut self.by_site {
            let site = self.names.site(send.call.and_then(|call| call.site));
            sums.sent.entry(((name, site), rank)).or_default().add(bytes as f64);
        }
    }

    /// The rows for each name, and for each call site.
    pub fn finish(self, ranks: &[RankRow], whole: &TaskTime) -> (Rows, Option<Rows>) {
        let rows = |sums: Sums| sums.rows(self.names, ranks, whole);
        (rows(self.by_name), self.by_site.map(rows))
    }
}

/// The seconds of a state, less any work that was done between the polls that it stands for.
pub fn seconds_in(state: &State<'_>) -> f64 {
    let seconds = state.duration();
    state.polling.map_or(seconds, |polling| (seconds - polling.elsewhere).max(0.0))
}

impl Sums {
    #[inline]
    fn add_state(
        &mut self,
        key: Key,
        state: &State<'_>,
        kind: Kind,
        is_timed: bool,
        io: Option<u64>,
    ) {
        let times = self.times.entry(key).or_insert_with(|| Times {
            is_mpi: kind != Kind::User,
            is_io: kind == Kind::File,
            ..Times::default()
        });
        let count = state.polling.map_or(1, |polling| polling.calls.clamp(1, u32::MAX.into()));
        times.threads.insert(state.place.thread);
        times.count += count;
        times.total += state.duration();
        times.self_time += state.self_time;
        if !state.finished {
            times.add_unfinished(state);
        }
        if !is_timed {
            return;
        }
        let (total, each) = (seconds_in(state), seconds_in(state) / count as f64);
        times.calls = times.calls.join(Tally { count, total, min: each, max: each });
        if let Some(bytes) = collective_bytes(state).filter(|&bytes| bytes > 0) {
            self.sent.entry(key).or_default().add(bytes as f64);
        }
        if let Some(bytes) = io {
            self.io.entry(key).or_default().add(bytes as f64);
        }
    }

    fn rows(self, names: &Names<'_>, ranks: &[RankRow], whole: &TaskTime) -> Rows {
        let times = by_key(self.times);
        let of_each_name = || times.chunk_by(same_name).map(|all| (names.text(all[0].0.0.0), all));
        let states = of_each_name().map(|(name, all)| StateRow::new(name, all));
        let calls = of_each_name().filter_map(|(name, all)| CallRow::new(name, all, ranks, whole));
        Rows {
            states: descending(states, |row| row.total_s),
            calls: descending(calls, |row| row.time.total_s),
            sent: VolumeRow::all(self.sent, names),
            io: VolumeRow::all(self.io, names),
        }
    }
}

impl Times {
    /// Starts that never end pile up inside each other, and all last to the end of the log. They
    /// come thread by thread and innermost first, and only the outermost counts.
    fn add_unfinished(&mut self, state: &State<'_>) {
        self.unfinished += 1;
        let inner = self.last_unfinished.replace((state.place.thread, state.duration()));
        self.total -=
            inner.filter(|inner| inner.0 == state.place.thread).map_or(0.0, |inner| inner.1);
    }
}

/// What a call read or wrote, if its cargo says.
fn file_bytes(trace: &Trace, state: &State<'_>) -> Option<u64> {
    let mut values = trace.category(state.category).format().decode(state.cargo);
    values.find(|(field, _)| field.name() == "bytes")?.1.as_i64()?.try_into().ok()
}

fn same_name<T>(a: &(Key, T), b: &(Key, T)) -> bool {
    a.0.0 == b.0.0
}

pub struct Rows {
    pub states: Vec<StateRow>,
    pub calls: Vec<CallRow>,
    pub sent: Vec<VolumeRow>,
    pub io: Vec<VolumeRow>,
}

/// Every state of one name, wherever it lies.
#[derive(Serialize)]
pub struct StateRow {
    pub name: String,
    pub mpi: bool,
    pub count: u64,
    pub unfinished: u64,
    pub total_s: f64,
    pub self_s: f64,
    /// How many ranks have it, and how many threads.
    #[serde(skip)]
    pub ranks: usize,
    #[serde(skip)]
    pub threads: usize,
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
#[derive(Serialize)]
pub struct CallRow {
    pub name: String,
    #[serde(skip)]
    pub key: (NameId, Option<SiteId>),
    pub io: bool,
    #[serde(flatten)]
    pub time: CallTime,
    pub cov: f64,
    pub rank_total_s: Spread,
    pub ranks: Vec<OnRank<CallTime>>,
}

#[derive(Serialize)]
pub struct CallTime {
    pub count: u64,
    pub total_s: f64,
    pub min_s: f64,
    pub mean_s: f64,
    pub max_s: f64,
    pub app_percent: f64,
    pub mpi_percent: f64,
}

#[derive(Serialize)]
pub struct OnRank<T> {
    pub rank: u32,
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
            Some(OnRank { rank, figures: CallTime::new(tally, row.app_time_s, row.mpi_time_s) })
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
#[derive(Serialize)]
pub struct VolumeRow {
    pub name: String,
    #[serde(skip)]
    pub site: Option<SiteId>,
    #[serde(flatten)]
    pub volume: Volume,
    /// Of the bytes of all functions.
    pub percent: f64,
    pub rank_bytes: Spread,
    pub ranks: Vec<OnRank<Volume>>,
}

#[derive(Serialize)]
pub struct Volume {
    pub count: u64,
    pub bytes: u64,
    pub min_bytes: u64,
    pub mean_bytes: f64,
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
