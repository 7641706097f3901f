//! Folding the short states of one thread into runs, which nest among the states that are kept.
//!
//! States come as they end, so a short state cannot know whether the state around it will be kept
//! or be folded too. Runs therefore wait on a stack. A short state swallows the runs inside it, and
//! joins the run of its earlier siblings. Once anything must be drawn, every state that is still
//! open contains it and will be kept as well, so that all the runs on the stack are final.

use trace_format::timeline::Item;

use super::summary::{Load, Tally};
use crate::export::perfetto::pace::Nanos;

/// Short states and events that follow each other inside one state, with all that is nested in them.
pub struct Run<'a> {
    pub start: Nanos,
    pub end: Nanos,
    /// When the state around them started.
    pub parent_start: Option<Nanos>,
    pub tally: Tally,
    /// Its time in MPI and its waiting, and as `logged` the negative of the time that was paused.
    pub load: Load,
    /// The time that has been paused since its end, which counts once it grows.
    paused_after: f64,
    /// Its one state or event, if it has no other. That is then drawn as it is.
    pub only: Option<Item<'a>>,
}

/// A short state or an event.
pub struct Short<'i, 'a> {
    pub item: &'i Item<'a>,
    pub name: u32,
    pub start: Nanos,
    pub end: Nanos,
    pub parent_start: Option<Nanos>,
    /// Only its time in MPI and its waiting count.
    pub load: Load,
}

impl<'a> Short<'_, 'a> {
    fn new_run(&self, start: Nanos) -> Run<'a> {
        let (end, parent_start) = (self.end, self.parent_start);
        let (tally, load) = (Tally::default(), Load::default());
        Run { start, end, parent_start, tally, load, paused_after: 0.0, only: Some(*self.item) }
    }

    #[inline]
    fn add_to(&self, run: &mut Run<'a>) {
        run.tally.add(self.name, 1, self.end - self.start);
        run.load.in_mpi += self.load.in_mpi;
        run.load.waiting += self.load.waiting;
        // A wait shows only in a summary's colour, or in a call that is kept.
        if self.load.waiting > 0.0 {
            run.only = None;
        }
    }
}

#[derive(Default)]
pub struct Folding<'a> {
    /// In the order of time.
    open: Vec<Run<'a>>,
    /// The runs that are final, which the caller draws and removes.
    pub done: Vec<Run<'a>>,
    /// The end of the latest run or state that is final.
    drawn_until: Nanos,
}

impl<'a> Folding<'a> {
    /// Whether a state that started then contains something that is drawn, and so must be kept.
    #[inline]
    pub fn is_around_drawn(&self, start: Nanos) -> bool {
        start < self.drawn_until
    }

    /// Makes all runs final, since something that ends at `end` is about to be drawn.
    pub fn close(&mut self, end: Nanos) {
        self.done.append(&mut self.open);
        self.drawn_until = self.drawn_until.max(end);
    }

    /// Folds a short state that nests. No run grows longer than `width`.
    #[inline]
    pub fn fold(&mut self, state: &Short<'_, 'a>, width: Nanos) {
        let nested = self.open.iter().rev().take_while(|run| run.start >= state.start).count();
        let first_nested = self.open.len() - nested;
        let sibling = self.open[..first_nested].last();
        let sibling = sibling.filter(|run| state.parent_start.is_none_or(|at| at <= run.start));
        let (has_sibling, joins) =
            (sibling.is_some(), sibling.is_some_and(|run| state.end - run.start <= width));
        let target = first_nested - usize::from(joins);
        if !joins {
            self.open.insert(target, state.new_run(state.start));
        }
        let (run, nested) = self.open[target..].split_first_mut().expect("the run is there");
        if joins || !nested.is_empty() {
            (run.end, run.parent_start, run.only) = (state.end, state.parent_start, None);
            run.load.logged -= std::mem::take(&mut run.paused_after);
        }
        for inner in nested {
            run.tally.merge(&inner.tally);
            run.load.logged += inner.load.logged - inner.paused_after;
            run.load.in_mpi += inner.load.in_mpi;
            run.load.waiting += inner.load.waiting;
        }
        state.add_to(run);
        self.open.truncate(target + 1);
        if has_sibling && !joins {
            self.drawn_until = self.drawn_until.max(self.open[target - 1].end).max(state.start);
            self.done.extend(self.open.drain(..target));
        }
    }

    /// Notes a short pause of the log, which is no work.
    pub fn pause(&mut self, length: Nanos) {
        if let Some(run) = self.open.last_mut() {
            run.paused_after += length as f64;
        }
    }

    /// Counts an event, or a state that no run can contain, without making any run longer.
    pub fn count(&mut self, short: &Short<'_, 'a>, width: Nanos) {
        match self.open.last_mut().filter(|run| short.end - run.start <= width) {
            Some(run) => {
                short.add_to(run);
                run.only = None;
            }
            None => {
                let mut run = short.new_run(short.end);
                short.add_to(&mut run);
                self.open.push(run);
            }
        }
    }
}
