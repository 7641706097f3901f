//! Where a rank that is in its own code was last seen by the sampler.

use std::collections::BTreeMap;

use serde::Serialize;
use trace_format::{Event, Frame, Helper, StackId, StackSample, Time, Trace};

use crate::analysis::samples::NamedFrame;
use crate::analysis::samples::stacks::{Owner, usual_name};
use crate::symbols;

/// A thread that lives is sampled at least this often, in seconds, even if it is blocked.
const SILENCE: f64 = 2.0;

/// What a thread does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Activity {
    Spinning,
    Blocked,
}

/// One thread as it was last seen.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Sighting {
    pub activity: Option<Activity>,
    /// From the innermost frame. It is empty if the sampler could not see it.
    pub stack: Vec<NamedFrame>,
    /// How many of those lie below the program's own code, in a runtime or a library.
    #[serde(skip)]
    pub below_program: usize,
    /// The line of source that the next is at.
    #[serde(skip)]
    pub source: Option<String>,
}

#[derive(Clone, Copy)]
struct Latest {
    time: Time,
    is_blocked: bool,
    /// The latest stack that could be seen, and when that was.
    stack: Option<(StackId, Time)>,
}

/// The latest sample of each thread of a rank.
#[derive(Default)]
pub struct Sightings(BTreeMap<(u32, Option<Helper>), Latest>);

impl Sightings {
    pub fn add(&mut self, event: &Event<'_>, sample: StackSample) {
        let (key, time) = ((event.place.thread, sample.helper), sample.time(event.time));
        let before = self.0.get(&key).copied();
        if before.is_none_or(|it| it.time <= time) {
            let stack = sample.stack.map(|it| (it, time)).or(before.and_then(|it| it.stack));
            self.0.insert(key, Latest { time, is_blocked: sample.state.is_blocked(), stack });
        }
    }

    /// Where a thread that logs has been seen `since` it last did.
    pub fn of_thread(&self, trace: &Trace, thread: u32, since: Time) -> Sighting {
        self.0.get(&(thread, None)).and_then(|it| it.sighting(trace, since)).unwrap_or_default()
    }

    /// The rank's other threads that are in the program's code when its log ends at `end`, each stack once.
    pub fn of_helpers(&self, trace: &Trace, end: Time) -> Vec<Sighting> {
        let is_at_work = |latest: &&Latest| {
            let frames = latest.stack.iter().flat_map(|it| trace.stacks().frames(it.0));
            let first = frames.map(Owner::of).find(|&owner| owner != Owner::Runtime);
            // Libraries keep threads of their own that do nothing but wait.
            first.is_some_and(|it| it == Owner::User || it != Owner::OpenMp && !latest.is_blocked)
        };
        let helpers = self.0.iter().filter(|(key, _)| key.1.is_some()).map(|it| it.1);
        let mut found = Vec::from_iter(
            helpers.filter(is_at_work).filter_map(|it| it.sighting(trace, end + -SILENCE)),
        );
        found.sort();
        found.dedup();
        found
    }
}

impl Latest {
    fn sighting(&self, trace: &Trace, since: Time) -> Option<Sighting> {
        let stack = self.stack.filter(|it| it.1 >= since).map(|it| it.0);
        let mut frames = Vec::from_iter(stack.into_iter().flat_map(|it| trace.stacks().frames(it)));
        let owners = Vec::from_iter(frames.iter().copied().map(Owner::of));
        // The frames that start a process or a thread say nothing.
        frames.truncate(
            owners.iter().rposition(|&it| it > Owner::Runtime).map_or(usize::MAX, |it| it + 1),
        );
        let most_telling = owners.iter().max();
        let below_program = owners.iter().position(|it| Some(it) == most_telling).unwrap_or(0);
        let named = |(frame, owner): (&&Frame, &Owner)| match (&frame.function, owner) {
            (Some(name), Owner::Runtime) => {
                NamedFrame { function: Some(usual_name(name).to_owned()), ..NamedFrame::of(frame) }
            }
            _ => NamedFrame::of(frame),
        };
        (self.time >= since).then(|| Sighting {
            activity: Some(if self.is_blocked { Activity::Blocked } else { Activity::Spinning }),
            stack: frames.iter().zip(&owners).map(named).collect(),
            below_program,
            source: frames.get(below_program).and_then(|frame| symbols::quote(trace, frame)),
        })
    }
}
