//! When each rank ran, and when its log was paused.

use std::ops::Index;

use trace_format::{CommId, Event, EventKind, Time};

use super::names::{Kind, Names};
use crate::rank_index::{PerRank, RankIndex};
use crate::selection::Window;

/// It takes the whole run, and gives what lies in the window.
pub struct Lifetimes {
    pub window: Window,
    pub ranks: PerRank<Lifetime>,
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

    /// The end of `MPI_Init`, or else its first record.
    pub fn begun(&self) -> Time {
        self.initialized.unwrap_or(self.logged.unwrap_or_default().0)
    }

    /// The start of `MPI_Finalize`, or else its last record.
    pub fn end(&self) -> Time {
        self.finalizing.unwrap_or(self.logged.unwrap_or_default().1)
    }

    /// Takes the rank's next event, on its repaired clock.
    #[inline(always)]
    pub fn add(&mut self, event: &Event<'_>, names: &Names<'_>, window: Window) {
        let time = event.time;
        let (_, last) = self.logged.get_or_insert((time, time));
        *last = last.max(time);
        match event.kind {
            EventKind::Enter(mark) => match names.kind(mark.category) {
                Kind::Init => self.initializing = self.initializing.or(Some(time)),
                Kind::Finalize => self.finalizing = Some(time),
                _ => {}
            },
            EventKind::Leave(mark) | EventKind::Instant(mark)
                if names.kind(mark.category) == Kind::Init =>
            {
                self.initialized = self.initialized.or(Some(time));
            }
            EventKind::Instant(mark)
                if names.kind(mark.category) == Kind::Finalize
                    && event.place.comm == CommId::WORLD =>
            {
                self.finalizing = self.finalizing.or(Some(time));
            }
            EventKind::Pause => self.paused_since = self.paused_since.or(Some(time)),
            EventKind::Resume => {
                let until = self.finalizing.map_or(time, |end| end.min(time));
                self.paused +=
                    self.paused_since.take().map_or(0.0, |since| window.seconds_of(since, until));
            }
            _ => {}
        }
    }
}

impl Lifetimes {
    /// The times of the first record of any of these ranks and of the last.
    pub fn logged(&self, ranks: impl Iterator<Item = RankIndex>) -> (Time, Time) {
        let logged = ranks.filter_map(|rank| self.ranks[rank].logged);
        logged.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default()
    }

    /// When, within the window, the first of these ranks leaves `MPI_Init` and the last enters
    /// `MPI_Finalize`.
    pub fn program(&self, ranks: impl Iterator<Item = RankIndex>) -> [Time; 2] {
        let spans = ranks.map(|rank| (self[rank].begun(), self[rank].end()));
        let (first, last) = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
        let (start, end) = self.window.span_of(first, last);
        [start.max(first), end]
    }

    /// The fewest seconds of the window that any of these ranks has before the end of `MPI_Init` and
    /// from the start of `MPI_Finalize`. The others also wait there.
    pub fn in_start_up_and_shutdown(&self, ranks: impl Iterator<Item = RankIndex>) -> f64 {
        let seconds = ranks.map(|rank| {
            let (rank, (first, last)) = (&self[rank], self[rank].logged.unwrap_or_default());
            self.window.seconds_of(first, rank.begun()) + self.window.seconds_of(rank.end(), last)
        });
        seconds.reduce(f64::min).unwrap_or(0.0)
    }

    /// The most seconds of the window that these ranks can wait for the last to leave `MPI_Init`.
    pub fn waiting_for_init(&self, ranks: impl Iterator<Item = RankIndex>) -> f64 {
        let ends: Vec<_> = ranks.filter_map(|rank| self[rank].initialized).collect();
        let last = ends.iter().copied().reduce(|a, b| a.max(b)).unwrap_or_default();
        ends.iter().map(|&end| self.window.seconds_of(end, last)).sum()
    }

    pub fn paused(&self, rank: RankIndex) -> f64 {
        let rank = &self.ranks[rank];
        rank.paused
            + rank.paused_since.map_or(0.0, |since| self.window.seconds_of(since, rank.end()))
    }

    /// The seconds between `MPI_Init` and `MPI_Finalize` in which the rank was logging.
    pub fn app_time(&self, rank: RankIndex) -> f64 {
        let lifetime = &self.ranks[rank];
        (self.window.seconds_of(lifetime.begun(), lifetime.end()) - self.paused(rank)).max(0.0)
    }
}

impl Index<RankIndex> for Lifetimes {
    type Output = Lifetime;

    fn index(&self, rank: RankIndex) -> &Lifetime {
        &self.ranks[rank]
    }
}
