//! Choosing states and events by their name and their duration.
//!
//! It works on events, after the cut, so that it applies to every output.

use std::sync::Arc;

use foldhash::HashMap;
use glob::Pattern;
use trace_format::calls::{Fold, State, Step};
use trace_format::{CategoryId, Event, EventKind, Trace, Warnings};

use crate::error::{Error, ErrorKind, Result};

/// The pattern that leaves out messages. No wildcard does, since most outputs give them no name.
const MESSAGES: &str = "message";

/// Which states and events an export keeps: see [`Options::filter`](crate::export::Options::filter).
///
/// A pattern is a name, or a shell's glob with `*`, `?` and `[...]`. The default keeps everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    include: Vec<String>,
    exclude: Vec<String>,
    min_duration: f64,
}

impl Filter {
    /// A filter that keeps everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps only the states and events whose name matches this pattern, or another that is included.
    pub fn include(&mut self, pattern: impl Into<String>) -> &mut Self {
        self.include.push(pattern.into());
        self
    }

    /// Leaves out those whose name matches, even if they are included. `message` leaves out messages.
    pub fn exclude(&mut self, pattern: impl Into<String>) -> &mut Self {
        self.exclude.push(pattern.into());
        self
    }

    /// Leaves out the states that end in less than this many seconds. Events and messages stay.
    pub fn min_duration(&mut self, seconds: f64) -> &mut Self {
        self.min_duration = seconds;
        self
    }

    /// Whether it may keep a call on one rank and leave out the same call on another.
    pub(crate) fn drops_short_states(&self) -> bool {
        self.min_duration > 0.0
    }

    /// What the filter keeps of `trace`, or nothing if it is the default.
    pub(crate) fn resolve(&self, trace: &Trace, warnings: &mut Warnings) -> Result<Option<Choice>> {
        if *self == Self::default() {
            return Ok(None);
        }
        let mut matching = |patterns: &[String]| -> Result<Vec<bool>> {
            let mut matched = vec![false; trace.categories().len()];
            for pattern in patterns {
                if !mark_matches(pattern, trace, &mut matched)? && pattern != MESSAGES {
                    let what = "patterns in --include or --exclude that match no name";
                    warnings.warn("unmatched_patterns", what, || format!("{pattern:?}"));
                }
            }
            Ok(matched)
        };
        let (included, excluded) = (matching(&self.include)?, matching(&self.exclude)?);
        let keeps =
            |(included, excluded): (bool, bool)| (included || self.include.is_empty()) && !excluded;
        Ok(Some(Choice {
            categories: included.into_iter().zip(excluded).map(keeps).collect(),
            messages: self.exclude.iter().all(|pattern| pattern != MESSAGES),
            min_duration: self.min_duration,
            short: Arc::default(),
        }))
    }
}

/// Marks the categories that `pattern` matches, and says whether there were any.
fn mark_matches(pattern: &str, trace: &Trace, matched: &mut [bool]) -> Result<bool> {
    let (glob, mut is_used) = (Pattern::new(pattern), false);
    for (category, matched) in trace.categories().iter().zip(matched) {
        // Some tracers pad their names, and a name with brackets should not need escapes.
        let name = category.name().trim_end();
        if name == pattern.trim_end() || glob.as_ref().is_ok_and(|glob| glob.matches(name)) {
            (*matched, is_used) = (true, true);
        }
    }
    match glob {
        Err(error) if !is_used => Err(Error::new(
            ErrorKind::InvalidOption,
            format!("{pattern:?} is no glob: {}", error.msg),
        )),
        _ => Ok(is_used),
    }
}

/// What a [`Filter`] keeps of one selection.
#[derive(Clone, Debug)]
pub struct Choice {
    categories: Arc<[bool]>,
    pub messages: bool,
    pub min_duration: f64,
    /// A bit for each event of the selection, in order, which is set if it starts or ends a state
    /// that is too short. When a state starts, only an earlier pass can tell that.
    short: Arc<Vec<u64>>,
}

impl Choice {
    #[inline]
    pub fn keeps(&self, category: CategoryId) -> bool {
        self.categories[category.index()]
    }

    /// A state that never ends is not short, however soon its rank's log stops.
    #[inline]
    pub fn keeps_state(&self, state: &State<'_>) -> bool {
        self.keeps(state.category) && (!state.finished || !self.is_short(state.duration()))
    }

    /// A state that a clock's step gave a negative duration is short, if any is.
    fn is_short(&self, duration: f64) -> bool {
        duration.max(0.0) < self.min_duration
    }

    /// Finds the short states among the events that `pass` shows to its argument.
    pub(super) fn find_short<'a>(
        &mut self,
        trace: &'a Trace,
        pass: impl FnOnce(&mut dyn FnMut(&[Event<'a>])) -> Result<()>,
    ) -> Result<()> {
        let mut folds = vec![Fold::<usize>::new(trace); trace.ranks().len()];
        let (mut short, mut count) = (Vec::new(), 0_usize);
        pass(&mut |events| {
            short.resize((count + events.len()).div_ceil(64), 0);
            for (number, event) in (count..).zip(events) {
                let Some(position) = trace.position(event.place.rank) else { continue };
                match folds[position].push(event) {
                    (Step::Enter, stack) => {
                        stack.open_mut().last_mut().into_iter().for_each(|open| open.data = number);
                    }
                    (Step::Leave(state, first), _) if self.is_short(state.duration()) => {
                        [first, number].into_iter().for_each(|at| short[at / 64] |= 1 << (at % 64));
                    }
                    _ => {}
                }
            }
            count += events.len();
        })?;
        self.short = Arc::new(short);
        Ok(())
    }
}

/// Applies a [`Choice`] in one pass over the events.
pub(super) struct Sieve<'a> {
    trace: &'a Trace,
    choice: &'a Choice,
    count: usize,
    /// For each rank and thread, whether its latest MPI call was left out.
    lost_calls: HashMap<(u32, u32), bool>,
    kept: Vec<Event<'a>>,
}

impl<'a> Sieve<'a> {
    pub fn new(trace: &'a Trace, choice: &'a Choice) -> Self {
        Self { trace, choice, count: 0, lost_calls: HashMap::default(), kept: Vec::new() }
    }

    /// What the next `events` become. One that is left out still says that its rank was logging,
    /// which gives the states that never end their length.
    pub fn keep(&mut self, events: &[Event<'a>]) -> &[Event<'a>] {
        self.kept.clear();
        for mut event in events.iter().copied() {
            if !self.keeps(&event) {
                event.kind = EventKind::Alive;
            }
            self.kept.push(event);
            self.count += 1;
        }
        &self.kept
    }

    fn keeps(&mut self, event: &Event<'_>) -> bool {
        let thread = (event.place.rank, event.place.thread);
        let word = self.choice.short.get(self.count / 64);
        let is_short = word.is_some_and(|word| word >> (self.count % 64) & 1 == 1);
        match event.kind {
            EventKind::Enter(mark) => {
                let keeps = self.choice.keeps(mark.category) && !is_short;
                if self.trace.category(mark.category).is_mpi() {
                    self.lost_calls.insert(thread, !keeps);
                }
                keeps
            }
            EventKind::Leave(mark) | EventKind::Instant(mark) => {
                self.choice.keeps(mark.category) && !is_short
            }
            EventKind::Collective(_) | EventKind::Polling(_) | EventKind::Partner(_) => {
                self.lost_calls.get(&thread) != Some(&true)
            }
            EventKind::Summary(summary) => self.choice.keeps(summary.category),
            EventKind::Message(_)
            | EventKind::Request(_)
            | EventKind::Expect(_)
            | EventKind::Found(_) => self.choice.messages,
            _ => true,
        }
    }
}
