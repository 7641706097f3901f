//! Keeping some ranks and a window of time.
//!
//! It works on events, so that every output can be cut. A state that crosses an edge of the window
//! has its start or end moved there.

use std::ops::Range;

use trace_format::calls::{Fold, Step};
use trace_format::{Event, EventKind, Time, Warnings};

use super::Selection;
use super::early::EarlyHalves;
use super::window::{Window, warn_if_empty};
use crate::rank_index::RankIndex;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Before,
    Inside,
    After,
}

/// What is kept with each open state.
#[derive(Clone, Copy, Default)]
struct Showing<'a> {
    is_shown: bool,
    /// The event with its root and size, if it is a collective call.
    details: Option<Event<'a>>,
}

struct RankCut<'a> {
    fold: Fold<'a, Showing<'a>>,
    /// Whether it is known to outlast the window.
    outlasts: bool,
    /// Whether it is in a stretch that its log has dropped.
    is_dropping: bool,
}

pub struct Cutter<'a> {
    selection: &'a Selection,
    window: Window,
    stage: Stage,
    /// The position of the first rank that it is shown, and all from there on.
    first: usize,
    ranks: Vec<RankCut<'a>>,
    shown_open: usize,
    /// A cutter that is shown only one rank cannot tell which of its partners were early.
    early: Option<EarlyHalves>,
    kept: Vec<Event<'a>>,
}

impl<'a> Cutter<'a> {
    /// A cutter for the events of all kept ranks, in the order of time.
    pub fn new(selection: &'a Selection, window: Window) -> Self {
        let all = 0..selection.trace().ranks().len();
        Self { early: Some(EarlyHalves::default()), ..Self::of_ranks(selection, window, all) }
    }

    /// A cutter for one rank, which keeps each half that lies in the window.
    pub fn of_rank(selection: &'a Selection, rank: RankIndex) -> Self {
        Self::of_ranks(selection, selection.window, rank.get()..rank.get() + 1)
    }

    fn of_ranks(selection: &'a Selection, window: Window, ranks: Range<usize>) -> Self {
        let rank =
            |_| RankCut { fold: Fold::new(selection.trace()), outlasts: false, is_dropping: false };
        Self {
            selection,
            window,
            stage: if window.from.is_some() { Stage::Before } else { Stage::Inside },
            first: ranks.start,
            ranks: ranks.map(rank).collect(),
            shown_open: 0,
            early: None,
            kept: Vec::new(),
        }
    }

    /// Whether no later event can matter.
    pub fn is_done(&self) -> bool {
        self.stage == Stage::After && self.shown_open == 0
    }

    pub fn finish(self) -> Warnings {
        warn_if_empty(self.stage == Stage::Before)
    }

    /// What the next `events` become.
    pub fn keep(&mut self, events: &[Event<'a>]) -> &[Event<'a>] {
        self.kept.clear();
        events.iter().for_each(|&event| self.push(event));
        &self.kept
    }

    fn push(&mut self, mut event: Event<'a>) {
        let Some(position) = self.selection.trace().position(event.place.rank) else { return };
        let Window { from, until } = self.window;
        if let Some(from) = from.filter(|&from| self.stage == Stage::Before && event.time >= from) {
            self.open_window(from, event);
        }
        if until.is_some_and(|until| event.time > until) {
            self.stage = Stage::After;
        }
        let rank = &mut self.ranks[position - self.first];
        let (step, stack) = rank.fold.push(&event);
        event.time = match self.stage {
            Stage::Before => from,
            Stage::Inside => from.map(|from| from.max(event.time)),
            Stage::After => until,
        }
        .unwrap_or(event.time);

        let (inside, after) = (self.stage == Stage::Inside, self.stage == Stage::After);
        let keep = match (step, &mut event.kind) {
            (Step::Enter, _) => {
                self.shown_open += usize::from(inside);
                stack.open_mut().last_mut().into_iter().for_each(|it| it.data.is_shown = inside);
                inside
            }
            (Step::Leave(_, Showing { is_shown, .. }), _) => {
                self.shown_open -= usize::from(is_shown);
                is_shown
            }
            (Step::Collective(..), _) => stack.innermost_call().map_or(inside, |call| {
                call.data.details = Some(event);
                call.data.is_shown
            }),
            (_, EventKind::Message(half)) if !after => {
                half.peer = half.peer.filter(|&peer| self.selection.keeps_rank(peer));
                self.early.as_mut().map_or(inside, |early| early.keeps(event.place, half, inside))
            }
            // The sums of a dropped stretch cannot be cut, so a window of time has none.
            (_, EventKind::Dropped(_)) => {
                rank.is_dropping = !self.window.is_whole();
                !rank.is_dropping
            }
            (_, EventKind::Summary(_)) => inside && !rank.is_dropping,
            (_, EventKind::Resume) => {
                rank.is_dropping = false;
                inside
            }
            // Communicators and definitions are still needed.
            (
                _,
                EventKind::Communicator(_)
                | EventKind::Native(_)
                | EventKind::Alive
                | EventKind::Shift(_),
            ) => !after,
            _ => inside,
        };
        if keep {
            self.kept.push(event);
        } else if after && !std::mem::replace(&mut rank.outlasts, true) {
            // This shows that a state without an end lasts to the end of the window.
            event.kind = EventKind::Alive;
            self.kept.push(event);
        }
    }

    /// Starts the states that are open, except on ranks whose log has already stopped. `first` is
    /// the first event in the window.
    fn open_window(&mut self, from: Time, first: Event<'a>) {
        self.stage = Stage::Inside;
        let is_alone = self.ranks.len() == 1;
        let is_alive = |position| {
            is_alone || self.selection.last_times()[RankIndex::new(position)] >= Some(from)
        };
        let alive = self.ranks.iter_mut().zip(self.first..).filter(|(_, at)| is_alive(*at));
        let stacks = alive.flat_map(|(rank, _)| rank.fold.stacks.iter_mut());
        let mut states = Vec::new();
        for (_, stack) in stacks {
            // A thread's states keep their order, even if its clock stepped back between them.
            let mut latest = 0;
            for open in stack.open_mut() {
                latest = open.start.sort_key().max(latest);
                open.data.is_shown = true;
                states.push(((latest, open.place.rank, open.number), *open));
            }
        }
        states.sort_by_key(|&(order, _)| order);
        self.shown_open = states.len();
        for (_, open) in states {
            let mut start = first;
            (start.time, start.place, start.kind) = (from, open.place, EventKind::Enter(open.mark));
            self.kept.push(start);
            self.kept.extend(open.data.details);
        }
    }
}
