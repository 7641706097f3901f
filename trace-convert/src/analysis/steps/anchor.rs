//! Finding the main loop on one thread, and where each of its steps ends.
//!
//! The loop's *anchor* is something that happens once in each step: a state that the user marked, or
//! else an MPI call. Of those that recur for about as long as any does, it is the rarest, since a
//! solver's inner loop recurs more often, and any number of times.

use foldhash::HashMap;
use trace_format::{CategoryId, Time};

use crate::analysis::delays::{Cursor, PathId, Paths, Turn};
use crate::analysis::numbers::{by_key, ratio};
use crate::error::Result;
use crate::selection::Window;

/// The fewest steps that make a loop.
const FEWEST_STEPS: u64 = 4;
/// Something is part of the main loop if it recurs for this share of the longest that anything does.
const THROUGHOUT: f64 = 0.9;
/// A call that is made fewer times than this, always after the same number of others, is taken for
/// something like a checkpoint if another is made steadily and this many times as often.
const FEW_STEPS: u64 = 10;
const STEPS_PER_CHECKPOINT: u64 = 5;
/// No step has fewer calls than this share of an average one's.
const SHORTEST_STEP: f64 = 0.03;
/// Less than this share of a step's time is next to nothing.
const LITTLE: f64 = 0.1;
/// Calls with less work between them than this many seconds, and than is usual, are one exchange.
const BURST: f64 = 100e-6;
/// The most boundaries that are kept. Past that, neighbouring steps are joined.
const MOST_BOUNDARIES: usize = 1 << 14;

/// A thread's turns within a window and its rank's run.
pub struct Walk<'a, F> {
    pub cursor: F,
    pub paths: &'a Paths,
    pub window: Window,
    pub span: [f64; 2],
}

/// What recurs: a call's path, or a marked state.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key {
    Mark(CategoryId),
    Call(PathId),
}

/// One call, or the start or the end of a marked state.
#[derive(Clone, Copy)]
struct Visit {
    key: Key,
    start: f64,
    end: f64,
    is_exit: bool,
    /// The end of the call before it.
    lead_in: f64,
    /// The thread's seconds outside MPI so far, and in pauses.
    worked: f64,
    paused: f64,
}

/// The visits to one [`Key`].
#[derive(Clone, Copy)]
struct Recurrence {
    count: u64,
    first: Visit,
    last: Visit,
    /// The start of the call after the last.
    lead_out: f64,
    /// The sum of the squares of the seconds between them.
    squares: f64,
    /// The thread's calls up to the first and the last, and the fewest and the most between two.
    calls: [u64; 2],
    between: [u64; 2],
}

impl Recurrence {
    fn span(&self) -> f64 {
        self.last.end - self.first.end
    }

    fn period(&self) -> f64 {
        ratio(self.span(), self.count as f64 - 1.0)
    }

    /// Whether it could end steps. A routine that is called a few times before the loop and a few
    /// times after it cannot.
    fn is_regular(&self) -> bool {
        let mean = ratio((self.calls[1] - self.calls[0]) as f64, self.count as f64 - 1.0);
        self.between[0] as f64 >= SHORTEST_STEP * mean
    }

    /// Whether its visits are spread over time, and do not come in bursts.
    fn is_steady(&self) -> bool {
        ratio(self.span().powi(2), self.squares) >= LITTLE * self.count as f64
    }
}

/// Where a step ends and the next starts.
#[derive(Clone, Copy)]
pub struct Boundary {
    /// How many steps lie before it.
    pub step: u64,
    pub time: f64,
    /// The seconds for which the log had been paused by then.
    pub paused: f64,
}

/// Where the anchor lies in a step.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Opens,
    /// It comes after the step's first work, and before its inner loop.
    Leads,
    Closes,
}

pub struct MainLoop {
    pub mark: Option<CategoryId>,
    /// From its start to its end.
    pub boundaries: Vec<Boundary>,
}

impl<'a, F: Fn() -> Cursor<'a>> Walk<'a, F> {
    pub fn main_loop(&self) -> Result<Option<MainLoop>> {
        let mut all = self.recurrences()?;
        let is_mark = |it: &Recurrence| matches!(it.first.key, Key::Mark(_));
        all.retain(|it| it.count >= FEWEST_STEPS && (is_mark(it) || it.is_regular()));
        let longest = all.iter().map(Recurrence::span).fold(0.0, f64::max);
        all.retain(|it| it.span() + 2.0 * it.period() >= THROUGHOUT * longest && it.span() > 0.0);
        let is_marked = all.iter().any(is_mark);
        all.retain(|it| is_mark(it) == is_marked);
        // Of equally rare ones, a mark should be the first of its step, and a call the last.
        let order = |it: &Recurrence| if is_marked { it.first.start } else { -it.first.start };
        all.sort_by(|a, b| a.count.cmp(&b.count).then(order(a).total_cmp(&order(b))));
        let Some(mut anchor) = all.first() else { return Ok(None) };
        if !is_marked && anchor.count < FEW_STEPS && anchor.between[0] == anchor.between[1] {
            let least = STEPS_PER_CHECKPOINT * (anchor.count - 1);
            anchor = all
                .iter()
                .find(|it| it.count > least)
                .filter(|it| it.is_steady())
                .unwrap_or(anchor);
        }

        let inner = || all.iter().filter(|it| it.count >= anchor.count);
        let first =
            inner().min_by(|a, b| a.first.start.total_cmp(&b.first.start)).unwrap_or(anchor);
        let last = inner().max_by(|a, b| a.last.end.total_cmp(&b.last.end)).unwrap_or(anchor);
        let (head, tail) =
            (anchor.first.start - first.first.lead_in, last.lead_out - anchor.last.end);
        // The work of a step lies before its anchor, unless there is none before the first.
        let leader = all.iter().rfind(|it| it.count == anchor.count).unwrap_or(anchor);
        let (before, after) = (
            leader.calls[0].saturating_sub(first.calls[0]),
            last.calls[1].saturating_sub(anchor.calls[1]),
        );
        let (anchor, role) = if is_marked || head < LITTLE * anchor.period() && tail > head {
            (anchor, Role::Opens)
        } else if after > before {
            (leader, Role::Leads)
        } else {
            (anchor, Role::Closes)
        };
        let (mut start, mut end) = (first.first.start, last.last.end);
        match role {
            _ if is_marked => end = inner().map(|it| it.lead_out).fold(end, f64::max),
            Role::Opens => end = end.max(anchor.last.end + anchor.period()).min(last.lead_out),
            _ => start = start.min(anchor.first.end - anchor.period()).max(first.first.lead_in),
        }
        let [start, end] = [(start, first.first.paused), (end, last.last.paused)]
            .map(|(time, paused)| Boundary { step: 0, time, paused });
        let mark = if let Key::Mark(category) = anchor.first.key { Some(category) } else { None };
        Ok(Some(MainLoop { mark, boundaries: self.boundaries(anchor, role, [start, end])? }))
    }

    /// In the order of their keys. A mark's `lead_out` is its last exit.
    fn recurrences(&self) -> Result<Vec<Recurrence>> {
        let mut all = HashMap::<Key, Recurrence>::default();
        let (mut calls, mut previous) = (0, None::<Visit>);
        self.visit(|visit| {
            if visit.is_exit {
                return all.get_mut(&visit.key).into_iter().for_each(|it| it.lead_out = visit.end);
            }
            if let Key::Call(_) = visit.key {
                calls += 1;
                let before = previous.replace(visit).and_then(|call| all.get_mut(&call.key));
                before.into_iter().for_each(|it| it.lead_out = visit.start);
            }
            let own = all.entry(visit.key).or_insert(Recurrence {
                count: 0,
                first: visit,
                last: visit,
                lead_out: 0.0,
                squares: 0.0,
                calls: [calls; 2],
                between: [u64::MAX, 0],
            });
            if own.count > 0 {
                let between = calls - own.calls[1];
                own.between = [own.between[0].min(between), own.between[1].max(between)];
            }
            own.squares += (visit.end - own.last.end).powi(2);
            (own.count, own.last, own.calls[1]) = (own.count + 1, visit, calls);
            own.lead_out = self.span[1];
        })?;
        Ok(by_key(all).into_iter().map(|it| it.1).collect())
    }

    fn boundaries(
        &self,
        anchor: &Recurrence,
        role: Role,
        [start, end]: [Boundary; 2],
    ) -> Result<Vec<Boundary>> {
        let usual_work = (anchor.last.worked - anchor.first.worked) / anchor.count as f64;
        let is_call = matches!(anchor.first.key, Key::Call(_));
        let burst = if is_call { BURST.min(LITTLE * usual_work) } else { 0.0 };
        let (mut boundaries, mut steps, mut stride) = (vec![start], 1, 1);
        let mut previous = None::<Visit>;
        self.visit(|visit| {
            if visit.key != anchor.first.key || visit.is_exit {
                return;
            }
            let earlier = previous.replace(visit).filter(|it| visit.worked - it.worked >= burst);
            let Some(earlier) = earlier else { return };
            let (time, paused) = match role {
                Role::Opens => (visit.end, visit.paused),
                Role::Leads => (visit.lead_in, visit.paused),
                Role::Closes => (earlier.end, earlier.paused),
            };
            if steps % stride == 0 {
                boundaries.push(Boundary { step: steps, time, paused });
            }
            steps += 1;
            if boundaries.len() > MOST_BOUNDARIES {
                stride *= 2;
                boundaries.retain(|it| it.step % stride == 0);
            }
        })?;
        boundaries.push(Boundary { step: steps, ..end });
        Ok(boundaries)
    }

    fn visit(&self, mut sink: impl FnMut(Visit)) -> Result<()> {
        let states = |index| {
            let mut states = self.paths.states_of(PathId::new(index));
            states.next().map(|innermost| (1 + states.count(), innermost))
        };
        let states: Vec<_> = (0..self.paths.len()).map(states).collect();
        let mut cursor = (self.cursor)();
        let Some(mut current) = cursor.turn()? else { return Ok(()) };
        let (mut worked, mut paused, mut marks) = (0.0, 0.0, states[current.path.get()]);
        let mut lead_in = self.span[0];
        while let Some(turn @ Turn { time, path, .. }) = cursor.turn()? {
            if path == current.path {
                continue;
            }
            let mut show = |key, start: f64, is_exit, [worked, paused]: [f64; 2]| {
                let [from, until] = [start, time].map(Time::from_seconds);
                let is_inside =
                    self.window.touches(from, from) && self.window.touches(until, until);
                if is_inside && start >= self.span[0] && time <= self.span[1] {
                    sink(Visit { key, start, end: time, is_exit, lead_in, worked, paused });
                    lead_in = if let Key::Call(_) = key { time } else { lead_in };
                }
            };
            match self.paths.call_of(current.path) {
                Some(_) => show(Key::Call(current.path), current.time, false, [worked, paused]),
                None if current.path == Paths::PAUSED => paused += time - current.time,
                None => worked += time - current.time,
            }
            if path != Paths::PAUSED {
                let depth = |marks: Option<(usize, _)>| marks.map_or(0, |it| it.0);
                let (old, new) = (marks, states[path.get()]);
                let changed = if depth(new) > depth(old) { new } else { old };
                if let Some((_, category)) = changed.filter(|_| depth(new) != depth(old)) {
                    show(Key::Mark(category), time, depth(new) < depth(old), [worked, paused]);
                }
                marks = new;
            }
            current = turn;
        }
        Ok(())
    }
}
