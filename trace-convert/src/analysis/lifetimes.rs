//! When each rank ran, and when its log was paused.

use std::ops::Index;

use trace_format::{CommId, Event, EventKind, Time};

use super::names::{Kind, Names};
use crate::rank_index::{PerRank, RankIndex};
use crate::selection::{Selection, Window};

/// It takes the whole run, and gives what lies in the window.
pub struct Lifetimes {
    window: Window,
    ranks: PerRank<Lifetime>,
}

#[derive(Clone, Copy, Default)]
pub struct Lifetime {
    /// The times of its first and last record.
    logged: Option<(Time, Time)>,
    /// The start and the end of `MPI_Init`, and the start of `MPI_Finalize`.
    initializing: Option<Time>,
    pub initialized: Option<Time>,
    pub finalizing: Option<Time>,
    paused_since: Option<Time>,
    /// The seconds of the window in pauses that have ended.
    paused: f64,
}

impl Lifetime {
    /// The start of `MPI_Init`, or else its first record.
    pub fn start(&self) -> Time {
        self.initializing.unwrap_or(self.logged.unwrap_or_default().0)
    }

    /// The start of `MPI_Finalize`, or else its last record.
    pub fn end(&self) -> Time {
        self.finalizing.unwrap_or(self.logged.unwrap_or_default().1)
    }
}

impl Lifetimes {
    pub fn new(selection: &Selection) -> Self {
        let ranks = PerRank::new(selection.trace(), |_| Lifetime::default());
        Self { window: selection.window(), ranks }
    }

    /// Takes a rank's next event, at its repaired `time`.
    #[inline(always)]
    pub fn add(&mut self, rank: RankIndex, time: Time, event: &Event<'_>, names: &Names<'_>) {
        let rank = &mut self.ranks[rank];
        let (_, last) = rank.logged.get_or_insert((time, time));
        *last = last.max(time);
        match event.kind {
            EventKind::Enter(mark) => match names.kind(mark.category) {
                Kind::Init => rank.initializing = rank.initializing.or(Some(time)),
                Kind::Finalize => rank.finalizing = Some(time),
                _ => {}
            },
            EventKind::Leave(mark) if names.kind(mark.category) == Kind::Init => {
                rank.initialized = rank.initialized.or(Some(time));
            }
            EventKind::Instant(mark)
                if names.kind(mark.category) == Kind::Finalize
                    && event.place.comm == CommId::WORLD =>
            {
                rank.finalizing = rank.finalizing.or(Some(time));
            }
            EventKind::Pause => rank.paused_since = rank.paused_since.or(Some(time)),
            EventKind::Resume => {
                let until = rank.finalizing.map_or(time, |end| end.min(time));
                rank.paused += rank
                    .paused_since
                    .take()
                    .map_or(0.0, |since| self.window.seconds_of(since, until));
            }
            _ => {}
        }
    }

    /// The share of a span of seconds that lies in the window.
    #[inline]
    pub fn share_inside(&self, start: f64, end: f64) -> f64 {
        if self.window.is_whole() {
            return 1.0;
        }
        let inside = self.window.seconds_of(Time::from_seconds(start), Time::from_seconds(end));
        if inside > 0.0 { inside / (end - start) } else { 0.0 }
    }

    /// The seconds from the first record of any of these ranks to the last.
    pub fn duration(&self, ranks: impl Iterator<Item = RankIndex>) -> f64 {
        let logged = ranks.filter_map(|rank| self.ranks[rank].logged);
        let whole = logged.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        whole.map_or(0.0, |(first, last)| self.window.seconds_of(first, last))
    }

    pub fn paused(&self, rank: RankIndex) -> f64 {
        let rank = &self.ranks[rank];
        rank.paused
            + rank.paused_since.map_or(0.0, |since| self.window.seconds_of(since, rank.end()))
    }

    /// The seconds between `MPI_Init` and `MPI_Finalize` in which the rank was logging.
    pub fn app_time(&self, rank: RankIndex) -> f64 {
        let lifetime = &self.ranks[rank];
        let start = lifetime.initialized.unwrap_or(lifetime.logged.unwrap_or_default().0);
        (self.window.seconds_of(start, lifetime.end()) - self.paused(rank)).max(0.0)
    }
}

impl Index<RankIndex> for Lifetimes {
    type Output = Lifetime;

    fn index(&self, rank: RankIndex) -> &Lifetime {
        &self.ranks[rank]
    }
}
