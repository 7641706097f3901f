//! The threads of one rank.

use std::collections::BTreeMap;

use super::{Stack, State, Step};
use crate::{Event, Time, Trace, Warnings};

/// A `T` for each thread of one rank. The first thread always has one, which is the quickest to find.
#[derive(Clone, Debug, Default)]
pub struct Threads<T> {
    first: T,
    others: BTreeMap<u32, T>,
}

impl<T: Default> Threads<T> {
    /// That of a thread, which starts as the default.
    #[inline(always)]
    pub fn get_mut(&mut self, thread: u32) -> &mut T {
        if thread == 0 { &mut self.first } else { self.other(thread) }
    }

    #[inline(never)]
    fn other(&mut self, thread: u32) -> &mut T {
        self.others.entry(thread).or_default()
    }

    /// Each thread's number and value, in order.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        [(0, &self.first)].into_iter().chain(self.others.iter().map(|(&thread, it)| (thread, it)))
    }

    /// The same, to change.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (u32, &mut T)> {
        let others = self.others.iter_mut().map(|(&thread, it)| (thread, it));
        [(0, &mut self.first)].into_iter().chain(others)
    }
}

/// Folds the events of one rank, with a [`Stack`] for each of its threads.
#[derive(Clone, Debug)]
pub struct Fold<'a, T = ()> {
    trace: &'a Trace,
    /// The open states of each thread.
    pub stacks: Threads<Stack<'a, T>>,
    /// The time of the latest event.
    latest: Time,
    states_started: u64,
    warnings: Warnings,
}

impl<'a, T: Default> Fold<'a, T> {
    /// A fold for a rank of `trace`, before its first event.
    pub fn new(trace: &'a Trace) -> Self {
        let (stacks, latest, warnings) = Default::default();
        Self { trace, stacks, latest, states_started: 0, warnings }
    }

    /// Takes the rank's next event. It returns what that did, and the stack of its thread.
    #[inline(always)]
    pub fn push(&mut self, event: &Event<'a>) -> (Step<'a, T>, &mut Stack<'a, T>) {
        self.latest = event.time;
        let stack = self.stacks.get_mut(event.place.thread);
        let step = stack.push_counting(self.trace, event, Some(&mut self.states_started));
        if let Step::Unstarted(category) = step {
            let (name, &Event { time, place, .. }) = (self.trace.category(category).name(), event);
            let what = "ends of states that never started, left out";
            let example = move || format!("{name:?} on {place} at {time:.6} s");
            self.warnings.warn("unstarted_states", what, example);
        }
        (step, stack)
    }

    /// The states that never end, shown up to the rank's last event. They come thread by thread, the
    /// innermost first. It warns of them, and of the ends that had no start.
    pub fn finish(
        mut self,
        warnings: &mut Warnings,
    ) -> impl Iterator<Item = (State<'a>, T)> + use<'a, T> {
        warnings.merge(self.warnings);
        let mut states = Vec::new();
        for (_, stack) in self.stacks.iter_mut() {
            if let Some(outermost) = stack.open().first() {
                let name = self.trace.category(outermost.mark.category).name();
                warnings.warn_many(
                    "unfinished_states",
                    "states that never end, shown up to their rank's last record",
                    stack.open().len() as u64,
                    || format!("{name:?} on {} from {:.6} s", outermost.place, outermost.start),
                );
            }
            states.extend(std::iter::from_fn(|| stack.abandon(self.latest)));
        }
        states.into_iter()
    }
}
