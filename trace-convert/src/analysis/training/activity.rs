//! What a rank is doing at each moment, with all its threads and streams taken together.

use std::iter::{Enumerate, Peekable};

use foldhash::HashMap;
use trace_format::mpi::Operation;
use trace_format::{
    CategoryId, CommId, Direction, Event, EventKind, Link, Mark, Pairing, Purpose, Time, Trace,
};

use super::ExtraKind;
use crate::clock::repaired_time;
use crate::rank_index::RankIndex;
use crate::selection::Selection;

/// The one thing that a moment is put down to. A busy device comes first, since the host then only
/// runs ahead of it. Next comes a call with no computation beside it, and then the host's latest state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Activity {
    pub kind: ExtraKind,
    pub category: Option<CategoryId>,
}

impl Activity {
    pub fn of_kind(kind: ExtraKind) -> Self {
        Self { kind, category: None }
    }
}

/// The calls that are under way.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Calls {
    None,
    /// The trace has all ranks of each.
    Whole,
    Partial,
}

/// The time between two events of a rank.
pub struct Stretch {
    pub times: [Time; 2],
    pub activity: Activity,
    pub is_computing: bool,
    pub calls: Calls,
}

/// When a rank starts, and its steps.
#[derive(Default)]
pub struct Outline {
    pub first: Time,
    pub steps: Vec<(u64, [Time; 2])>,
    /// When each call starts, and in which step the program made it.
    calls: Vec<(Time, Option<u64>)>,
}

impl Outline {
    /// That of the latest call that has started by `time`.
    pub fn step_of_call(&self, time: Time) -> Option<u64> {
        self.calls[..self.calls.partition_point(|call| call.0 <= time)].last()?.1
    }
}

/// An open state that has a purpose.
#[derive(Clone, Copy)]
struct Frame {
    key: (CategoryId, Pairing),
    purpose: Purpose,
    start: Time,
    /// Its own category, or on a device that of the operator that launched it.
    label: CategoryId,
    /// Whether it is a part of a call, or has made one, after which it may only be waiting.
    serves_call: bool,
}

struct OpenCall {
    key: (CategoryId, Pairing),
    thread: u32,
    is_collective: bool,
    extent: Calls,
    /// In [`Outline::calls`].
    position: usize,
}

struct Follower<'a> {
    trace: &'a Trace,
    has_device: bool,
    threads: Vec<Vec<Frame>>,
    calls: Vec<OpenCall>,
    step: Option<(u64, Time)>,
    /// For each link that has started, the operator and the step there.
    launches: HashMap<u64, (Option<CategoryId>, Option<u64>)>,
    whole_groups: HashMap<CommId, bool>,
    outline: Outline,
}

/// Shows `visit` all stretches of a rank in order, on its repaired clock.
pub fn follow(selection: &Selection, rank: RankIndex, mut visit: impl FnMut(&Stretch)) -> Outline {
    let (trace, mut corrector) = (selection.trace(), selection.run().clocks().corrector(rank));
    let mut follower = Follower {
        trace,
        has_device: trace.categories().iter().any(|it| it.purpose() == Some(Purpose::Kernel)),
        threads: vec![Vec::new(); rank.rank(trace).thread_count() as usize],
        calls: Vec::new(),
        step: None,
        launches: HashMap::default(),
        whole_groups: HashMap::default(),
        outline: Outline::default(),
    };
    let mut latest = None;
    for mut event in trace.rank_events(rank.rank(trace).number()) {
        event.time = repaired_time(&mut corrector, &event);
        match latest.replace(event.time) {
            None => follower.outline.first = event.time,
            Some(start) if start < event.time => visit(&follower.stretch([start, event.time])),
            Some(_) => {}
        }
        follower.push(&event);
    }
    follower.outline
}

impl Follower<'_> {
    fn stretch(&self, times: [Time; 2]) -> Stretch {
        let tops = || self.threads.iter().filter_map(|frames| frames.last());
        let is_computing = tops().any(|top| match self.has_device {
            true => top.purpose == Purpose::Kernel,
            false => top.purpose == Purpose::Operator && !top.serves_call,
        });
        let calls = self.calls.iter().map(|call| call.extent).max().unwrap_or(Calls::None);
        let is_on_device = |top: &Frame| matches!(top.purpose, Purpose::Kernel | Purpose::Copy);
        let activity = match tops().max_by_key(|top| (is_on_device(top), top.start.sort_key())) {
            Some(top) if is_on_device(top) => {
                Activity { kind: ExtraKind::Device, category: Some(top.label) }
            }
            _ if calls != Calls::None && !is_computing => {
                Activity::of_kind(ExtraKind::Communication)
            }
            Some(top) => Activity { kind: ExtraKind::Host, category: Some(top.label) },
            None => Activity::of_kind(ExtraKind::Unmarked),
        };
        Stretch { times, activity, is_computing, calls }
    }

    fn has_all_members(&mut self, comm: CommId) -> bool {
        let (trace, communicator) = (self.trace, self.trace.communicator(comm));
        *self.whole_groups.entry(comm).or_insert_with(|| match comm {
            CommId::WORLD => trace.ranks().len() == trace.world_size() as usize,
            _ => {
                !communicator.is_partial()
                    && communicator.members().all(|(_, rank)| trace.position(rank).is_some())
            }
        })
    }

    fn push(&mut self, event: &Event<'_>) {
        match event.kind {
            EventKind::Enter(mark) => self.enter(event, mark),
            EventKind::Leave(mark) => self.leave(event, mark),
            EventKind::Link(link) => self.link(event, link),
            _ => {}
        }
    }

    fn enter(&mut self, &Event { time, place, .. }: &Event<'_>, mark: Mark<'_>) {
        let (category, key, thread) =
            (self.trace.category(mark.category), (mark.category, mark.pairing), place.thread);
        match (category.operation(), category.purpose()) {
            (Some(operation), _) => {
                let is_collective = matches!(operation, Operation::Collective(_));
                let is_whole = is_collective && self.has_all_members(place.comm);
                let extent = if is_whole { Calls::Whole } else { Calls::Partial };
                self.calls.push(OpenCall {
                    key,
                    thread,
                    is_collective,
                    extent,
                    position: self.outline.calls.len(),
                });
                self.outline.calls.push((time, self.step.map(|step| step.0)));
            }
            (_, Some(Purpose::Step(number))) => self.step = Some((number, time)),
            (_, Some(purpose)) => {
                let frames = &mut self.threads[thread as usize];
                let is_in_call =
                    self.calls.iter().any(|call| call.thread == thread && call.is_collective)
                        || frames.iter().any(|frame| frame.purpose == Purpose::Handover);
                if purpose == Purpose::Handover {
                    frames.iter_mut().for_each(|frame| frame.serves_call = true);
                }
                frames.push(Frame {
                    key,
                    purpose,
                    start: time,
                    label: mark.category,
                    serves_call: is_in_call,
                });
            }
            _ => {}
        }
    }

    fn leave(&mut self, &Event { time, place, .. }: &Event<'_>, mark: Mark<'_>) {
        let (category, key) = (self.trace.category(mark.category), (mark.category, mark.pairing));
        let frames = &mut self.threads[place.thread as usize];
        match category.purpose() {
            Some(Purpose::Step(number)) => {
                let step = self.step.take_if(|step| step.0 == number);
                self.outline.steps.extend(step.map(|(_, start)| (number, [start, time])));
            }
            Some(_) => frames
                .iter()
                .rposition(|frame| frame.key == key)
                .into_iter()
                .for_each(|at| _ = frames.remove(at)),
            None => self.calls.retain(|call| (call.key, call.thread) != (key, place.thread)),
        }
    }

    /// A device runs behind the host, so its work belongs to the operator and the step of its launch.
    fn link(&mut self, event: &Event<'_>, link: Link) {
        let top = self.threads[event.place.thread as usize].last_mut();
        if link.direction == Direction::Send {
            self.launches.insert(link.id, (top.map(|top| top.label), self.step.map(|step| step.0)));
        } else if let Some((operator, step)) = self.launches.remove(&link.id) {
            match (top, self.calls.iter().rfind(|call| call.thread == event.place.thread)) {
                (Some(top), _) if matches!(top.purpose, Purpose::Kernel | Purpose::Copy) => {
                    top.label = operator.unwrap_or(top.label)
                }
                (None, Some(call)) => self.outline.calls[call.position].1 = step,
                _ => {}
            }
        }
    }
}

/// Finds the spans that stretches overlap. Both must come in the order of their starts.
pub struct Sweep<I: Iterator> {
    ahead: Peekable<Enumerate<I>>,
    begun: Vec<(usize, [Time; 2])>,
}

impl<I: Iterator<Item = [Time; 2]>> Sweep<I> {
    pub fn new(spans: I) -> Self {
        Self { ahead: spans.enumerate().peekable(), begun: Vec::new() }
    }

    /// Shows `visit` the position of each span that overlaps the stretch, and the part that does.
    pub fn visit(&mut self, [start, end]: [Time; 2], mut visit: impl FnMut(usize, [Time; 2])) {
        self.begun.extend(std::iter::from_fn(|| self.ahead.next_if(|(_, span)| span[0] < end)));
        self.begun.retain(|(_, span)| span[1] > start);
        self.begun
            .iter()
            .for_each(|&(position, span)| visit(position, [span[0].max(start), span[1].min(end)]));
    }
}
