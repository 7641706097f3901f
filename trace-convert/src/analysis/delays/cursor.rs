//! Following one thread's itinerary, and telling in which path its time is spent.

use std::ops::Range;

use trace_format::Time;

use super::itinerary::{Itineraries, SEARCHED, Turn};
use super::paths::{Activity, PathId, Paths};
use super::totals::Total;
use crate::error::Result;
use crate::selection::Window;

/// The turns that all cursors hold between them, and the fewest and the most that one reads at once.
const HELD: usize = 1 << 19;
const READ: (usize, usize) = (1 << 5, 1 << 11);

pub struct Cursor<'a> {
    all: &'a Itineraries,
    renumbering: &'a [PathId],
    window: Window,
    /// The turns that have been read and not taken, and the positions of those that follow.
    turns: std::vec::IntoIter<Turn>,
    unread: Range<usize>,
    later: &'a [Range<usize>],
    /// The time up to which the thread has been accounted for, and the path that it is in there.
    time: f64,
    path: Option<PathId>,
    /// Its work since its last call. The paths of that are known only once the next call starts.
    work: Vec<(PathId, Total)>,
}

impl<'a> Cursor<'a> {
    /// A cursor before the first event of the location at `position`.
    pub fn new(all: &'a Itineraries, position: usize, window: Window) -> Self {
        let (later, renumbering) = &all.threads[position];
        let renumbering = all.renumberings.get(*renumbering).map_or(&[][..], Vec::as_slice);
        let (turns, work) = Default::default();
        Self {
            all,
            renumbering,
            window,
            turns,
            unread: 0..0,
            later,
            time: f64::MIN,
            path: None,
            work,
        }
    }

    /// Takes every turn up to and at `until`, and gives `sink` the time that has passed. That ends a
    /// stretch of work even if the trace shows no call there.
    #[inline(always)]
    pub fn advance(&mut self, until: f64, mut sink: impl FnMut(PathId, Total)) -> Result<()> {
        let paths = &self.all.paths;
        while let Some(turn) = self.next_turn(until)? {
            self.pass(turn.time, turn.working, &mut sink);
            let left = self.path.replace(turn.path);
            if let Some(call) = paths.call_of(turn.path) {
                // Code that takes no time on this rank may be where another does its work.
                if self.work.is_empty() {
                    let is_work =
                        |&it: &PathId| matches!(paths.activity(it), Activity::Work { .. });
                    let visit = Total { visits: 1.0, ..Total::default() };
                    self.work.extend(left.filter(is_work).map(|work| (work, visit)));
                }
                let ended = |work| paths.find(paths.ended_by(work, call)).unwrap_or(work);
                self.end_work(ended, &mut sink);
            }
        }
        if self.turns.len() > 0 {
            self.pass(until, -1.0, &mut sink);
        }
        self.end_work(|work| work, &mut sink);
        Ok(())
    }

    /// Moves on to `until`, and drops the time that has passed.
    pub fn skip(&mut self, until: f64) -> Result<()> {
        while let Some(turn) = self.next_turn(until)? {
            (self.time, self.path) = (self.time.max(turn.time), Some(turn.path));
        }
        if self.turns.len() > 0 && self.path.is_some() {
            self.time = self.time.max(until);
        }
        Ok(())
    }

    /// Takes the next turn as it is, and accounts for no time.
    pub fn turn(&mut self) -> Result<Option<Turn>> {
        self.next_turn(f64::INFINITY)
    }

    /// The path of the call that the thread is in.
    pub fn call(&self) -> Option<PathId> {
        self.path.filter(|&path| self.all.paths.call_of(path).is_some())
    }

    /// When the thread next enters or leaves anything.
    pub fn next_time(&self) -> f64 {
        self.turns.as_slice().first().map_or(self.time, |turn| turn.time)
    }

    #[inline(always)]
    fn next_turn(&mut self, until: f64) -> Result<Option<Turn>> {
        if self.turns.len() == 0 {
            self.read()?;
        }
        let is_due = self.turns.as_slice().first().is_some_and(|turn| turn.time <= until);
        let turn = if is_due { self.turns.next() } else { None };
        Ok(turn.map(|turn| Turn { path: self.renumbering[turn.path.get()], ..turn }))
    }

    #[cold]
    fn read(&mut self) -> Result<()> {
        if self.unread.is_empty() {
            self.unread = self.later.split_off_first().cloned().unwrap_or_default();
        }
        let Range { start, end } = self.unread;
        self.unread.start = end.min(start + (HELD / self.all.threads.len()).clamp(READ.0, READ.1));
        self.turns = self.all.tape.read(start..self.unread.start)?.into_iter();
        Ok(())
    }

    /// Accounts for the time up to `until`. See [`Turn::working`] for `working`.
    #[inline(always)]
    fn pass(&mut self, until: f64, working: f32, sink: &mut impl FnMut(PathId, Total)) {
        let since = self.time;
        self.time = until.max(since);
        let Some(path) = self.path.filter(|_| until > since) else { return };
        let inside = self.window.seconds_of(Time::from_seconds(since), Time::from_seconds(until));
        let total = Total { seconds: until - since, inside, ..Total::default() };
        match self.all.paths.activity(path) {
            Activity::Work { .. } => {
                match self.work.iter_mut().rev().take(SEARCHED).find(|work| work.0 == path) {
                    Some((_, work)) => *work += total,
                    None => self.work.push((path, Total { visits: 1.0, ..total })),
                }
            }
            Activity::Call(_) if working >= 0.0 => {
                for (path, part) in split_polls(&self.all.paths, path, total, working.into()) {
                    sink(path, part);
                }
            }
            _ => sink(path, total),
        }
    }

    #[inline(always)]
    fn end_work(&mut self, path: impl Fn(PathId) -> PathId, sink: &mut impl FnMut(PathId, Total)) {
        let now = Time::from_seconds(self.time);
        for (work, total) in self.work.drain(..) {
            let visits_inside = match total.seconds > 0.0 {
                true => total.inside / total.seconds,
                false => self.window.touches(now, now).into(),
            };
            let squares = total.seconds * total.seconds;
            sink(path(work), Total { squares, visits_inside, ..total });
        }
    }
}

/// Shares a run of polls between the call and the work that was done between its repeats.
#[cold]
fn split_polls(paths: &Paths, call: PathId, total: Total, working: f64) -> [(PathId, Total); 2] {
    let part = |share: f64| Total {
        seconds: share * total.seconds,
        visits: 1.0,
        inside: share * total.inside,
        visits_inside: total.inside / total.seconds,
        squares: (share * total.seconds).powi(2),
    };
    let between = paths.find(paths.between_polls(call)).unwrap_or(call);
    [(between, part(working)), (call, part(1.0 - working))]
}
