//! Keeping some ranks and a window of time.
//!
//! It works on events, so that every output can be cut. A state that crosses an edge of the window
//! has its start or end moved there.

use foldhash::HashMap;
use trace_format::{CategoryId, Event, EventKind, Mark, Other, Pairing, Time, Trace, Warnings};

use super::cut::Cut;
use super::early::EarlyHalves;
use super::window::Window;
use crate::rank_index::{PerRank, RankIndex};
use crate::sorting::sort_by_key;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Before,
    Inside,
    After,
}

/// The rank, thread, category and pairing that an end must have to close a start.
type StateKey = (u32, u32, CategoryId, Pairing);

struct Open<'a> {
    start: Event<'a>,
    /// Its root and size, if it is a collective call.
    details: Option<Event<'a>>,
    order: u64,
    shown: bool,
}

pub struct Cutter<'a> {
    trace: &'a Trace,
    cut: &'a Cut,
    /// The time of each rank's last record. It is needed only if the window has a start.
    last_times: Option<&'a PerRank<Option<Time>>>,
    window: Window,
    stage: Stage,
    open: HashMap<StateKey, Vec<Open<'a>>>,
    /// The MPI call that each rank and thread entered last.
    latest_calls: HashMap<(u32, u32), StateKey>,
    started: u64,
    shown_open: usize,
    early: EarlyHalves,
    /// The ranks that are known to outlast the window.
    outlasting: Vec<bool>,
    kept: Vec<Event<'a>>,
}

impl<'a> Cutter<'a> {
    pub fn new(
        trace: &'a Trace,
        cut: &'a Cut,
        window: Window,
        last_times: Option<&'a PerRank<Option<Time>>>,
    ) -> Self {
        Self {
            trace,
            cut,
            last_times,
            window,
            stage: if window.from.is_some() { Stage::Before } else { Stage::Inside },
            open: HashMap::default(),
            latest_calls: HashMap::default(),
            started: 0,
            shown_open: 0,
            early: EarlyHalves::default(),
            outlasting: vec![false; trace.ranks().len()],
            kept: Vec::new(),
        }
    }

    /// Whether no later event can matter.
    pub fn is_done(&self) -> bool {
        self.stage == Stage::After && self.shown_open == 0
    }

    pub fn finish(self) -> Warnings {
        let (is_empty, mut warnings) = (self.stage == Stage::Before, Warnings::default());
        warnings.warn_many("empty_cut", "cuts that keep nothing", is_empty.into(), || {
            "the trace ends before --from".to_owned()
        });
        warnings
    }

    /// What the next `events` become.
    pub fn keep(&mut self, events: &[Event<'a>]) -> &[Event<'a>] {
        self.kept.clear();
        events.iter().for_each(|&event| self.push(event));
        &self.kept
    }

    fn push(&mut self, mut event: Event<'a>) {
        let Window { from, until } = self.window;
        if let Some(from) = from.filter(|&from| self.stage == Stage::Before && event.time >= from) {
            self.open_window(from);
        }
        if until.is_some_and(|until| event.time > until) {
            self.stage = Stage::After;
        }
        event.time = match self.stage {
            Stage::Before => from,
            Stage::Inside => from.map(|from| from.max(event.time)),
            Stage::After => until,
        }
        .unwrap_or(event.time);

        let inside = self.stage == Stage::Inside;
        let keep = match event.kind {
            EventKind::Enter(mark) => {
                self.started += 1;
                self.shown_open += usize::from(inside);
                self.open.entry(key(&event, &mark)).or_default().push(Open {
                    start: event,
                    details: None,
                    order: self.started,
                    shown: inside,
                });
                if self.trace.category(mark.category).role().is_mpi() {
                    self.latest_calls
                        .insert((event.place.rank, event.place.thread), key(&event, &mark));
                }
                inside
            }
            EventKind::Leave(mark) => self.close(key(&event, &mark)).unwrap_or(inside),
            EventKind::Collective(_) => self.describe_call(event).unwrap_or(inside),
            EventKind::Message(_) => self.stage != Stage::After && self.keeps_half(&mut event),
            // Communicators and definitions are still needed.
            EventKind::Other(_) | EventKind::Shift(_) => self.stage != Stage::After,
            _ => inside,
        };
        if keep {
            self.kept.push(event);
        } else if self.stage == Stage::After {
            self.note_outlasting(event);
        }
    }

    /// Starts the states that are open, except on ranks whose log has already stopped.
    fn open_window(&mut self, from: Time) {
        self.stage = Stage::Inside;
        let is_alive = |rank| {
            let found = self.last_times.zip(RankIndex::of(self.trace, rank));
            found.is_some_and(|(last_times, rank)| last_times[rank] >= Some(from))
        };
        let mut open: Vec<_> = self
            .open
            .values_mut()
            .flatten()
            .filter(|open| is_alive(open.start.place.rank))
            .collect();
        sort_by_key(&mut open, |open| open.order);
        self.shown_open = open.len();
        for open in open {
            open.shown = true;
            self.kept.push(open.start);
            self.kept.extend(open.details);
        }
    }

    /// Whether the call that `details` belong to is shown, if it is open.
    fn describe_call(&mut self, details: Event<'a>) -> Option<bool> {
        let key = self.latest_calls.get(&(details.place.rank, details.place.thread))?;
        let call = self.open.get_mut(key)?.last_mut()?;
        call.details = Some(details);
        Some(call.shown)
    }

    /// Whether the state that ends was shown, if any was open.
    fn close(&mut self, key: StateKey) -> Option<bool> {
        let starts = self.open.get_mut(&key)?;
        let shown = starts.pop()?.shown;
        if starts.is_empty() {
            self.open.remove(&key);
        }
        self.shown_open -= usize::from(shown);
        Some(shown)
    }

    fn keeps_half(&mut self, event: &mut Event<'a>) -> bool {
        let inside = self.stage == Stage::Inside;
        let EventKind::Message(half) = &mut event.kind else { return inside };
        half.peer = half.peer.filter(|&peer| self.cut.keeps(peer));
        self.early.keeps(event.place, half, inside)
    }

    /// Shows, once for each rank, that a state without an end lasts to the end of the window.
    fn note_outlasting(&mut self, mut event: Event<'a>) {
        let position = self.trace.position(event.place.rank);
        if position.is_some_and(|position| !std::mem::replace(&mut self.outlasting[position], true))
        {
            event.kind = EventKind::Other(Other::default());
            self.kept.push(event);
        }
    }
}

fn key(event: &Event<'_>, mark: &Mark<'_>) -> StateKey {
    (event.place.rank, event.place.thread, mark.category, mark.pairing)
}
