//! Time and bytes for each name on each rank.

mod rows;

use std::collections::BTreeSet;

use foldhash::HashMap;
use trace_format::calls::{Call, State};
use trace_format::{Half, Measure, Place, SiteId, Summary, Sums, Trace};

use super::names::{Kind, NameId, Names};
use super::numbers::Tally;
use super::ranks::{RankRow, TaskTime};
use super::traffic::{collective_bytes, sent_bytes};
pub use rows::{CallRow, CallTime, OnRank, ProfileRows, StateRow, Volume, VolumeRow};

pub struct Profile<'a> {
    pub trace: &'a Trace,
    pub names: &'a Names<'a>,
    /// The ranks that make timed calls, in order.
    ranks: Vec<(u32, RankCalls)>,
    /// Whether any collective call named its root.
    pub knows_roots: bool,
    by_name: Tallies,
    /// The same for each call site, if the trace has any.
    by_site: Option<Tallies>,
    /// What the logs have dropped of each state that the user marked, on each rank: the seconds of
    /// work, and those in MPI.
    pub dropped_phases: Vec<(NameId, u32, [f64; 2])>,
}

/// A name with any call site, and a world rank.
type Key = ((NameId, Option<SiteId>), u32);

#[derive(Default)]
struct Tallies {
    times: HashMap<Key, Times>,
    sent: HashMap<Key, Tally>,
    io: HashMap<Key, Tally>,
}

/// One rank's use of MPI.
#[derive(Clone, Default)]
pub struct RankCalls {
    pub seconds: f64,
    pub threads: Threads,
    /// The seconds that it ran in the stretches that its log has dropped, and those of them in MPI.
    pub dropped_seconds: f64,
    pub dropped_mpi_seconds: f64,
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
            ranks: Vec::new(),
            knows_roots: false,
            by_name: Tallies::default(),
            by_site: (!trace.sites().is_empty()).then(Tallies::default),
            dropped_phases: Vec::new(),
        }
    }

    pub fn rank(&self, rank: u32) -> Option<&RankCalls> {
        Some(&self.ranks[self.ranks.binary_search_by_key(&rank, |it| it.0).ok()?].1)
    }

    /// Adds the profile of later ranks.
    pub fn merge(&mut self, other: Self) {
        self.ranks.extend(other.ranks);
        self.knows_roots |= other.knows_roots;
        self.dropped_phases.extend(other.dropped_phases);
        let by_site = self.by_site.as_mut().zip(other.by_site);
        for (sums, more) in [(&mut self.by_name, other.by_name)].into_iter().chain(by_site) {
            sums.times.extend(more.times);
            sums.sent.extend(more.sent);
            sums.io.extend(more.io);
        }
    }

    /// States must come rank by rank.
    #[inline]
    pub fn add_state(&mut self, state: &State<'_>) {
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
        let rank = self.latest_rank(state.place.rank);
        rank.seconds += seconds_in(state);
        rank.threads.insert(state.place.thread);
    }

    #[inline]
    pub fn latest_rank(&mut self, rank: u32) -> &mut RankCalls {
        if self.ranks.last().is_none_or(|last| last.0 != rank) {
            self.ranks.push((rank, RankCalls::default()));
        }
        let last = self.ranks.len() - 1;
        &mut self.ranks[last].1
    }

    /// Adds the sums of states that have no events, perhaps because they `were_dropped`.
    #[cold]
    pub fn add_summary(&mut self, place: Place, summary: &Summary<'_>, were_dropped: bool) {
        let (name, kind) = (self.names.id(summary.category), self.names.kind(summary.category));
        let (measure, sums) = (summary.measure, summary.sums());
        match measure {
            Measure::WorkInside => {
                return self.dropped_phases.push((name, place.rank, [sums.total, 0.0]));
            }
            Measure::CallsInside => {
                return self.dropped_phases.push((name, place.rank, [0.0, sums.total]));
            }
            Measure::Call => {
                let rank = self.latest_rank(place.rank);
                rank.threads.insert(place.thread);
                *if were_dropped { &mut rank.dropped_mpi_seconds } else { &mut rank.seconds } +=
                    sums.total;
            }
            _ => {}
        }
        self.by_name.add_sums(((name, None), place.rank), place.thread, kind, measure, sums);
        if let (Some(by_site), Measure::Call | Measure::Sent | Measure::Io) =
            (&mut self.by_site, measure)
        {
            let key = ((name, self.names.site(summary.site)), place.rank);
            by_site.add_sums(key, place.thread, kind, measure, sums);
        }
    }

    pub fn add_send(&mut self, place: Place, send: &Half, call: Option<Call>) {
        let Some(bytes) = sent_bytes(send) else { return };
        let (name, rank) = (self.names.of_call(call), place.rank);
        self.by_name.sent.entry(((name, None), rank)).or_default().add(bytes as f64);
        if let Some(sums) = &mut self.by_site {
            let site = self.names.site(call.and_then(|call| call.site));
            sums.sent.entry(((name, site), rank)).or_default().add(bytes as f64);
        }
    }

    /// The rows for each name, and for each call site.
    pub fn finish(self, ranks: &[RankRow], whole: &TaskTime) -> (ProfileRows, Option<ProfileRows>) {
        let rows = |sums: Tallies| sums.rows(self.names, ranks, whole);
        (rows(self.by_name), self.by_site.map(rows))
    }
}

/// The seconds of a state, less any work that was done between the polls that it stands for.
pub fn seconds_in(state: &State<'_>) -> f64 {
    let seconds = state.duration();
    state.polling.map_or(seconds, |polling| (seconds - polling.elsewhere).max(0.0))
}

impl Tallies {
    #[inline]
    fn times(&mut self, key: Key, kind: Kind) -> &mut Times {
        let (is_mpi, is_io) = (kind != Kind::User, kind == Kind::File);
        self.times.entry(key).or_insert_with(|| Times { is_mpi, is_io, ..Times::default() })
    }

    fn add_sums(&mut self, key: Key, thread: u32, kind: Kind, measure: Measure, sums: Sums) {
        let add = |tally: &mut Tally| {
            let count = tally.count.saturating_add_signed(sums.count);
            let more = Tally { count: 0, total: sums.total, min: sums.min, max: sums.max };
            *tally = Tally { count, ..tally.join(more) };
        };
        match measure {
            Measure::Sent => return add(self.sent.entry(key).or_default()),
            Measure::Io => return add(self.io.entry(key).or_default()),
            _ => {}
        }
        let times = self.times(key, kind);
        times.threads.insert(thread);
        if let Measure::Call | Measure::State = measure {
            times.count = times.count.saturating_add_signed(sums.count);
            times.total += sums.total;
        }
        if let Measure::Call | Measure::OwnTime = measure {
            times.self_time += sums.total;
        }
        if measure == Measure::Call {
            add(&mut times.calls);
        }
    }

    #[inline]
    fn add_state(
        &mut self,
        key: Key,
        state: &State<'_>,
        kind: Kind,
        is_timed: bool,
        io: Option<u64>,
    ) {
        let times = self.times(key, kind);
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
    let mut bytes = None;
    trace.category(state.category).format().visit(state.cargo, |name, value| {
        bytes = bytes.or(value.as_i64().filter(|_| name == "bytes"));
    });
    bytes?.try_into().ok()
}
