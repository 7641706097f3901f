//! Going through one thread's events, and telling in which path its time is spent.

use std::ops::ControlFlow;

use trace_format::{CategoryId, EventKind, RankEvents, SiteId, Time};

use super::paths::{Activity, CallId, PathId, Paths, StateId};
use super::totals::Total;
use crate::analysis::names::{Kind, Names};
use crate::analysis::numbers::ratio;
use crate::analysis::waits::{Location, Locations};
use crate::clock::{Corrector, repaired_time};
use crate::selection::{Selection, Window};

/// The open user states among which an end looks for its start.
const SEARCHED: usize = 64;

/// An event that changes what the thread does.
#[derive(Clone, Copy)]
enum Step {
    Enter(CategoryId, Option<SiteId>),
    Leave(CategoryId),
    /// The call is a run of polls, with this many seconds of work between them.
    Polling(f64),
    Pause(bool),
}

/// What cursors share.
pub struct Program<'a> {
    pub names: &'a Names<'a>,
    pub paths: Paths,
    pub window: Window,
}

pub struct Cursor<'a> {
    events: RankEvents<'a>,
    corrector: Option<Corrector<'a>>,
    thread: u32,
    /// The step that has been read and not taken, with its time.
    next: Option<(f64, Step)>,
    /// The time of the latest event that was read.
    read_until: f64,
    position: Position,
}

/// Where the thread stands.
#[derive(Default)]
struct Position {
    /// The time up to which it has been accounted for, once it has begun.
    time: Option<f64>,
    is_paused: bool,
    states: Vec<(CategoryId, StateId)>,
    call: Option<OpenCall>,
    previous_call: CallId,
    /// The work since that call, in each state. Its path is known only once the next call starts.
    work: Vec<(StateId, Total)>,
}

#[derive(Clone, Copy)]
struct OpenCall {
    category: CategoryId,
    id: CallId,
    path: PathId,
    start: f64,
    nested: u32,
}

impl<'a> Cursor<'a> {
    pub fn new(selection: &'a Selection, locations: &Locations, location: Location) -> Self {
        let (trace, rank) = (selection.trace(), locations.rank(location));
        Self {
            events: trace.rank_events(rank.rank(trace).number()),
            corrector: selection.run().clocks().corrector(rank),
            thread: locations.thread(location),
            next: None,
            read_until: f64::MIN,
            position: Position::default(),
        }
    }

    /// Takes every event up to and at `until`, and gives `sink` the time that has passed. Work is
    /// held back until the call that follows it.
    pub fn advance(
        &mut self,
        until: f64,
        program: &mut Program<'_>,
        sink: &mut dyn FnMut(PathId, Total),
    ) {
        let Self { events, corrector, thread, next, read_until, position } = self;
        if let Some((time, step)) = next.take_if(|next| next.0 <= until) {
            position.take(time, step, program, sink);
        }
        if next.is_none() {
            let _ = events.visit(
                #[inline(always)]
                |event| {
                    let time = repaired_time(corrector, event).seconds();
                    *read_until = time;
                    if position.time.is_none() && (*thread == 0 || event.place.thread == *thread) {
                        position.time = Some(time);
                    }
                    let step = match event.kind {
                        EventKind::Pause => Step::Pause(true),
                        EventKind::Resume => Step::Pause(false),
                        _ if event.place.thread != *thread => return ControlFlow::Continue(()),
                        EventKind::Enter(mark) => Step::Enter(mark.category, mark.site),
                        EventKind::Leave(mark) => Step::Leave(mark.category),
                        EventKind::Polling(polling) => Step::Polling(polling.elsewhere),
                        _ => return ControlFlow::Continue(()),
                    };
                    if time > until {
                        *next = Some((time, step));
                        return ControlFlow::Break(());
                    }
                    position.take(time, step, program, sink);
                    ControlFlow::Continue(())
                },
            );
        }
        position.pass(until.min(*read_until), program, sink);
    }

    /// Moves on to `until`, and drops the time that has passed.
    pub fn skip(&mut self, until: f64, program: &mut Program<'_>) {
        self.advance(until, program, &mut |_, _| {});
        self.position.work.clear();
    }

    /// Gives `sink` any work that is held back, as work before no call.
    pub fn flush(&mut self, program: &mut Program<'_>, sink: &mut dyn FnMut(PathId, Total)) {
        self.position.end_work(CallId::default(), program, sink);
    }

    /// The path of the call that the thread is in.
    pub fn call(&self) -> Option<PathId> {
        self.position.call.map(|call| call.path)
    }

    /// When the thread next enters or leaves anything.
    pub fn next_time(&self) -> f64 {
        self.next.map_or(self.read_until, |next| next.0)
    }
}

impl Position {
    fn state(&self) -> StateId {
        self.states.last().map_or_else(StateId::default, |open| open.1)
    }

    /// Accounts for the time up to `until`.
    #[inline(always)]
    fn pass(&mut self, until: f64, program: &Program<'_>, sink: &mut dyn FnMut(PathId, Total)) {
        let Some(total) = self.elapse(until, program) else { return };
        match self.call {
            _ if self.is_paused => sink(Paths::PAUSED, total),
            Some(call) => sink(call.path, total),
            None => {
                let state = self.state();
                match self.work.iter_mut().rev().take(SEARCHED).find(|work| work.0 == state) {
                    Some((_, work)) => *work += total,
                    None => self.work.push((state, Total { visits: 1.0, ..total })),
                }
            }
        }
    }

    #[inline(always)]
    fn elapse(&mut self, until: f64, program: &Program<'_>) -> Option<Total> {
        let since = self.time.filter(|&since| until > since)?;
        self.time = Some(until);
        let inside =
            program.window.seconds_of(Time::from_seconds(since), Time::from_seconds(until));
        Some(Total { seconds: until - since, inside, ..Total::default() })
    }

    #[inline(never)]
    fn take(
        &mut self,
        time: f64,
        step: Step,
        program: &mut Program<'_>,
        sink: &mut dyn FnMut(PathId, Total),
    ) {
        if let (Step::Polling(elsewhere), Some(call)) = (step, self.call) {
            return self.split_polling(time, elsewhere, call, program, sink);
        }
        self.pass(time, program, sink);
        match (step, &mut self.call) {
            (Step::Pause(is_paused), _) => self.is_paused = is_paused,
            (Step::Enter(category, _), Some(call)) => {
                call.nested += u32::from(call.category == category)
            }
            (Step::Leave(category), Some(call)) if call.category == category => match call.nested {
                0 => (self.previous_call, self.call) = (call.id, None),
                _ => call.nested -= 1,
            },
            (Step::Enter(category, _), None) if program.names.kind(category) == Kind::User => {
                self.states.push((category, program.paths.inner_state(self.state(), category)));
            }
            (Step::Enter(category, site), None) => {
                let id = program.paths.call_id(category, program.names.site(site));
                self.end_work(id, program, sink);
                let path = program.paths.path_id(self.state(), Activity::Call(id));
                self.call = Some(OpenCall { category, id, path, start: time, nested: 0 });
            }
            (Step::Leave(category), _) => self.leave_state(category, &mut program.paths),
            (Step::Polling(_), _) => {}
        }
    }

    #[inline(always)]
    fn end_work(
        &mut self,
        before: CallId,
        program: &mut Program<'_>,
        sink: &mut dyn FnMut(PathId, Total),
    ) {
        let activity = Activity::Work { after: self.previous_call, before };
        for (state, total) in self.work.drain(..) {
            let squares = total.seconds * total.seconds;
            sink(program.paths.path_id(state, activity), Total { squares, ..total });
        }
    }

    /// States may overlap without nesting, so the chains of any that started later are made anew.
    fn leave_state(&mut self, category: CategoryId, paths: &mut Paths) {
        let from_top = self.states.iter().rev().take(SEARCHED).position(|open| open.0 == category);
        let Some(found) = from_top.map(|from_top| self.states.len() - 1 - from_top) else { return };
        self.states.remove(found);
        for index in found..self.states.len() {
            let outer = self.states[..index].last().map_or_else(StateId::default, |open| open.1);
            self.states[index].1 = paths.inner_state(outer, self.states[index].0);
        }
    }

    /// Shares a run of polls between the call and the work that was done between its repeats.
    #[cold]
    fn split_polling(
        &mut self,
        time: f64,
        elsewhere: f64,
        call: OpenCall,
        program: &mut Program<'_>,
        sink: &mut dyn FnMut(PathId, Total),
    ) {
        let Some(total) = self.elapse(time, program) else { return };
        let part = |share: f64| Total {
            seconds: share * total.seconds,
            visits: 1.0,
            inside: share * total.inside,
            squares: (share * total.seconds).powi(2),
        };
        let working = ratio(elsewhere, time - call.start).clamp(0.0, 1.0);
        let between = Activity::Work { after: call.id, before: call.id };
        sink(program.paths.path_id(self.state(), between), part(working));
        sink(call.path, part(1.0 - working));
    }
}
