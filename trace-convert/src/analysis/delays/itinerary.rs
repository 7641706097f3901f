//! Each thread's itinerary: the times at which it turns from one path to another.
//!
//! The pass that folds a rank's events writes these to scratch. The later passes then follow one
//! thread at a time, and need not decode the trace again, nor the rank's other threads.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use bytemuck::{Pod, Zeroable};
use trace_format::calls::{Stack, Step};
use trace_format::{Event, EventKind};

use super::paths::{Activity, ChainId, PathId, Paths};
use crate::analysis::locations::Location;
use crate::analysis::names::{CallSite, Names};
use crate::analysis::numbers::ratio;
use crate::error::Result;
use crate::scratch::Tape;

/// The turns that the threads of a rank hold between them before they go to scratch, and the
/// fewest that one of them holds.
const HELD: usize = 1 << 13;
const FEWEST_HELD: usize = 1 << 7;

/// How far back a stretch of work is looked for among those since the last call.
pub const SEARCHED: usize = 64;

/// From `time` on, a thread is in `path`. Work is named as still under way, with no call after it.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Turn {
    pub time: f64,
    pub path: PathId,
    /// If a run of polls ends here, the share of it that was work. Otherwise it is negative.
    pub working: f32,
}

/// Where one thread's turns are on the tape, in order. Its last turn only says when its log ends.
pub type Itinerary = Vec<Range<usize>>;

/// What is kept with each open state: the user states that it is in or is, and a call's path.
#[derive(Clone, Copy, Default)]
pub struct Position {
    chain: ChainId,
    call: PathId,
}

/// Writes the itineraries of one rank's threads.
pub struct Writer<'a> {
    names: &'a Names<'a>,
    paths: &'a mut Paths,
    tape: &'a Mutex<Tape<Turn>>,
    locations: &'a [Location],
    threads: Vec<Thread>,
    most_held: usize,
    is_paused: bool,
    /// The time of the rank's latest event, once it has had one.
    latest: Option<f64>,
}

#[derive(Clone, Default)]
struct Thread {
    itinerary: Itinerary,
    held: Vec<Turn>,
    /// Its path but for any pause, once it has begun.
    path: Option<PathId>,
    previous_call: Option<CallSite>,
    /// The paths of its work since that call.
    work: Vec<PathId>,
}

impl<'a> Writer<'a> {
    pub fn new(
        names: &'a Names<'a>,
        paths: &'a mut Paths,
        tape: &'a Mutex<Tape<Turn>>,
        locations: &'a [Location],
    ) -> Self {
        let threads = vec![Thread::default(); locations.len()];
        let most_held = FEWEST_HELD.max(HELD / locations.len());
        Self { names, paths, tape, locations, threads, most_held, is_paused: false, latest: None }
    }

    /// Takes the rank's next event, with what it did to the `stack` of its thread.
    #[inline(always)]
    pub fn add(
        &mut self,
        event: &Event<'_>,
        step: &Step<'_, Position>,
        stack: &mut Stack<'_, Position>,
    ) -> Result<()> {
        let time = event.time.seconds();
        if self.latest.replace(time).is_none() {
            self.begin(0, time)?;
        }
        if let EventKind::Pause | EventKind::Resume = event.kind {
            self.is_paused = matches!(event.kind, EventKind::Pause);
            self.mark_all(time)?;
        }
        let index = match event.place.thread {
            0 => 0,
            thread => match self.locations.binary_search_by_key(&thread, |it| it.thread) {
                Ok(index) => index,
                Err(_) => return Ok(()),
            },
        };
        if self.threads[index].path.is_none() {
            self.begin(index, time)?;
        }
        match (step, &event.kind) {
            (Step::Enter, _) => self.turn(index, time, stack, stack.open().len() - 1),
            (Step::Leave(state, position), _) => {
                if state.call.is_none() && position.call != Paths::PAUSED {
                    self.threads[index].previous_call = self.paths.call_of(position.call);
                }
                self.turn(index, time, stack, state.depth as usize)
            }
            (_, EventKind::Polling(polling)) => {
                let Some(call) = stack.call() else { return Ok(()) };
                self.paths.path_id(self.paths.between_polls(call.data.call));
                let working = ratio(polling.elsewhere, event.time - call.start).clamp(0.0, 1.0);
                self.mark(index, time, working as f32)
            }
            _ => Ok(()),
        }
    }

    /// The itinerary of each location.
    pub fn finish(mut self) -> Result<Vec<Itinerary>> {
        self.latest.map_or(Ok(()), |time| self.mark_all(time))?;
        (0..self.threads.len()).try_for_each(|index| self.spill(index))?;
        Ok(self.threads.into_iter().map(|thread| thread.itinerary).collect())
    }

    #[cold]
    fn begin(&mut self, index: usize, time: f64) -> Result<()> {
        self.turn(index, time, &mut Stack::default(), 0)
    }

    /// Turns to where `stack` stands. Its states from `changed` on are new, or have lost one that
    /// they lay in, since states may overlap without nesting.
    #[inline(never)]
    fn turn(
        &mut self,
        index: usize,
        time: f64,
        stack: &mut Stack<'_, Position>,
        changed: usize,
    ) -> Result<()> {
        let (paths, thread) = (&mut *self.paths, &mut self.threads[index]);
        let (kept, changed) = stack.open_mut().split_at_mut(changed);
        let mut chain = kept.last().map_or_else(ChainId::default, |open| open.data.chain);
        for open in changed {
            if open.function.is_none() {
                chain = paths.inner_chain(chain, open.mark.category);
            } else if open.data.call == Paths::PAUSED {
                let call = self.names.call_site(open.mark.category, open.mark.site);
                open.data.call = paths.path_id((chain, Activity::Call(call)));
                thread
                    .work
                    .drain(..)
                    .for_each(|work| _ = paths.path_id(paths.ended_by(work, call)));
            }
            open.data.chain = chain;
        }
        thread.path = Some(stack.call().map(|call| call.data.call).unwrap_or_else(|| {
            let activity = Activity::Work { after: thread.previous_call, before: None };
            let work = paths.path_id((chain, activity));
            if !thread.work.iter().rev().take(SEARCHED).any(|&other| other == work) {
                thread.work.push(work);
            }
            work
        }));
        self.mark(index, time, -1.0)
    }

    #[cold]
    fn mark_all(&mut self, time: f64) -> Result<()> {
        (0..self.threads.len()).try_for_each(|index| self.mark(index, time, -1.0))
    }

    #[inline(always)]
    fn mark(&mut self, index: usize, time: f64, working: f32) -> Result<()> {
        let thread = &mut self.threads[index];
        let path = thread.path.map(|path| if self.is_paused { Paths::PAUSED } else { path });
        thread.held.extend(path.map(|path| Turn { time, path, working }));
        if thread.held.len() < self.most_held { Ok(()) } else { self.spill(index) }
    }

    #[cold]
    fn spill(&mut self, index: usize) -> Result<()> {
        let Thread { itinerary, held, .. } = &mut self.threads[index];
        let mut tape = self.tape.lock().unwrap_or_else(PoisonError::into_inner);
        itinerary.extend(Some(tape.len()..tape.len() + held.len()).filter(|it| !it.is_empty()));
        held.drain(..).try_for_each(|turn| tape.push(turn))
    }
}

/// The itineraries of all locations.
pub struct Itineraries {
    pub tape: Tape<Turn>,
    pub paths: Paths,
    /// By location, its itinerary, and which of `renumberings` applies to that.
    pub threads: Vec<(Itinerary, usize)>,
    /// Each group of ranks has numbered its own paths. This has their numbers in `paths`.
    pub renumberings: Vec<Vec<PathId>>,
}
