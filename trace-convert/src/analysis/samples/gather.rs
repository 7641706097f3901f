//! Summing one rank's samples by the stretch of code that each fell in.
//!
//! A sample is logged a moment after it is taken, so each thread's latest calls are remembered.

use std::collections::VecDeque;

use foldhash::HashMap;
use trace_format::calls::{Stack, Step, Threads};
use trace_format::mpi::Operation;
use trace_format::{
    Event, EventKind, Rank, Sight, StackId, StackSample, ThreadState, Time, Trace, Usage,
};

use super::Stretch;
use crate::analysis::names::{CallSite, Kind, Names};
use crate::analysis::numbers::by_key;
use crate::selection::Window;

/// A thread's calls are remembered for this many seconds, up to this many.
const HISTORY: f64 = 2.0;
const MOST_CALLS: usize = 1 << 17;

/// A sample of more seconds than this is a measured stay off the core, and is no more in doubt.
const MOST_DOUBT: f64 = 0.01;

/// What makes samples alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// There is none for a helper that works during a call, and for a sample that came too late.
    pub stretch: Option<Stretch>,
    pub is_helper: bool,
    pub state: ThreadState,
    pub stack: Option<StackId>,
}

/// The seconds that some samples stand for, and the variance of that estimate.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weight {
    pub seconds: f64,
    pub variance: f64,
    /// The sum of each one's seconds times the length of the visit to its stretch that it fell in.
    pub by_length: f64,
}

impl Weight {
    pub fn add(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.variance += other.variance;
        self.by_length += other.by_length;
    }

    pub fn times(self, factor: f64) -> Self {
        Self {
            seconds: self.seconds * factor,
            variance: self.variance * factor * factor,
            by_length: self.by_length * factor,
        }
    }
}

/// The sums of the kernel's counts for some threads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub seconds: f64,
    pub on_core: f64,
    pub in_kernel: f64,
    pub no_core: f64,
    pub faults: f64,
    pub read: f64,
    pub written: f64,
    pub most_resident: f64,
}

impl Counts {
    fn add(&mut self, usage: &Usage) {
        self.seconds += f64::from(usage.seconds);
        self.on_core += f64::from(usage.on_core);
        self.in_kernel += f64::from(usage.in_kernel);
        self.no_core += f64::from(usage.no_core);
        self.faults += f64::from(usage.faults);
        self.read += f64::from(usage.read);
        self.written += f64::from(usage.written);
        self.most_resident = self.most_resident.max(usage.resident.into());
    }
}

/// What lies in the window, of one rank.
#[derive(Default)]
pub struct RankSamples {
    /// In the order of their keys.
    pub cells: Vec<(Key, Weight)>,
    /// The seconds of the threads that call MPI: outside their calls, and in them.
    pub outside_s: f64,
    pub inside_s: f64,
    /// The counts of those threads, and of all others.
    pub callers: Counts,
    pub helpers: Counts,
}

#[derive(Clone, Copy)]
struct Call {
    site: CallSite,
    start: Time,
    end: Option<Time>,
}

#[derive(Default)]
struct Thread {
    calls: VecDeque<Call>,
    /// Whether any were made before those.
    has_forgotten: bool,
    /// The samples since its last call, which lack the call that they come before.
    open: HashMap<Key, Weight>,
    /// Up to when its time has been counted.
    counted: Option<Time>,
}

pub struct Gatherer<'a> {
    trace: &'a Trace,
    names: &'a Names<'a>,
    window: Window,
    /// Whether its tracer gives no stack to a sample in a call, as the recorder does not.
    is_recorded: bool,
    is_paused: bool,
    threads: Threads<Thread>,
    cells: HashMap<Key, Weight>,
    sums: RankSamples,
}

impl<'a> Gatherer<'a> {
    /// There is none for a rank that cannot have samples.
    pub fn new(
        trace: &'a Trace,
        rank: &Rank,
        names: &'a Names<'a>,
        window: Window,
    ) -> Option<Self> {
        let sight = rank.process().map(|process| process.sight);
        let (is_recorded, is_paused) = (sight.is_some(), false);
        let (threads, cells, sums) = Default::default();
        sight.map_or(!trace.stacks().is_empty(), |sight| sight > Sight::Nothing).then_some(Self {
            trace,
            names,
            window,
            is_recorded,
            is_paused,
            threads,
            cells,
            sums,
        })
    }

    /// Takes the rank's next event, with what it did to the `stack` of its thread.
    #[inline(always)]
    pub fn add<T: Default>(&mut self, event: &Event<'_>, step: &Step<'_, T>, stack: &Stack<'_, T>) {
        let (thread, time) = (event.place.thread, event.time);
        match (step, &event.kind) {
            (Step::Enter, EventKind::Enter(mark)) if stack.is_call_on_top() => {
                self.enter(thread, time, self.names.call_site(mark.category, mark.site))
            }
            (Step::Leave(state, _), _)
                if state.call.is_none() && self.names.kind(state.category) != Kind::User =>
            {
                self.leave(thread, time, state.polling.map_or(0.0, |polling| polling.elsewhere))
            }
            (Step::Other, EventKind::Request(_) | EventKind::Datatype(_)) => {}
            (Step::Other, _) => self.add_other(*event),
            _ => {}
        }
    }

    pub fn finish(mut self) -> RankSamples {
        for (_, thread) in self.threads.iter_mut() {
            thread.close(None, &mut self.cells);
        }
        RankSamples { cells: by_key(self.cells), ..self.sums }
    }

    fn enter(&mut self, number: u32, time: Time, site: CallSite) {
        let thread = self.count_time(number, time);
        while thread.calls.len() >= MOST_CALLS
            || thread.calls.get(1).is_some_and(|second| time - second.start > HISTORY)
        {
            thread.calls.pop_front();
            thread.has_forgotten = true;
        }
        let thread = self.threads.get_mut(number);
        if !thread.open.is_empty() {
            thread.close(Some(site), &mut self.cells);
        }
        thread.calls.push_back(Call { site, start: time, end: None });
    }

    /// `elsewhere` is the part of a run of polls in which the thread was outside MPI.
    fn leave(&mut self, thread: u32, time: Time, elsewhere: f64) {
        let before = self.sums.inside_s;
        if let Some(call) = self.count_time(thread, time).calls.back_mut() {
            call.end = Some(time);
        }
        let elsewhere = elsewhere.min(self.sums.inside_s - before);
        self.sums.inside_s -= elsewhere;
        self.sums.outside_s += elsewhere;
    }

    /// Counts a thread's seconds up to `time`.
    #[inline]
    fn count_time(&mut self, thread: u32, time: Time) -> &mut Thread {
        let thread = self.threads.get_mut(thread);
        if let Some(since) = thread.counted.replace(time).filter(|_| !self.is_paused) {
            let is_inside = thread.calls.back().is_some_and(|call| call.end.is_none());
            let sum = if is_inside { &mut self.sums.inside_s } else { &mut self.sums.outside_s };
            *sum += self.window.seconds_of(since, time);
        }
        thread
    }

    #[inline(never)]
    fn add_other(&mut self, event: Event<'_>) {
        let (thread, time) = (event.place.thread, event.time);
        match &event.kind {
            EventKind::Stack(sample) => self.add_sample(&event, sample),
            EventKind::Usage(usage) if self.is_in_window(time) => match usage.helper {
                Some(_) => self.sums.helpers.add(usage),
                None => {
                    self.count_time(thread, time);
                    self.sums.callers.add(usage);
                }
            },
            EventKind::Pause => {
                self.count_time(thread, time);
                self.is_paused = true;
            }
            EventKind::Resume => {
                self.is_paused = false;
                self.threads.iter_mut().for_each(|(_, thread)| thread.counted = Some(time));
            }
            _ if thread == 0 => _ = self.count_time(thread, time),
            _ => {}
        }
    }

    fn is_in_window(&self, time: Time) -> bool {
        let Window { from, until } = self.window;
        from.is_none_or(|from| from <= time) && until.is_none_or(|until| time <= until)
    }

    fn add_sample(&mut self, event: &Event<'_>, sample: &StackSample) {
        let (time, seconds) = (sample.time(event.time), f64::from(sample.seconds));
        if !self.is_in_window(time) {
            return;
        }
        let doubt = if sample.state.is_blocked() { seconds.min(MOST_DOUBT) } else { seconds };
        let mut weight = Weight { seconds, variance: doubt * doubt, by_length: 0.0 };
        let (is_helper, state, stack) = (sample.helper.is_some(), sample.state, sample.stack);
        let key = |stretch| Key { stretch, is_helper, state, stack };

        let thread = self.threads.get_mut(event.place.thread);
        let later = thread.calls.partition_point(|call| call.start <= time);
        let earlier = later.checked_sub(1).map(|position| thread.calls[position]);
        let (after, before) =
            (earlier.map(|it| it.site), thread.calls.get(later).map(|it| it.site));
        let is_outside = self.is_recorded && stack.is_some();
        let may_poll = |call: CallSite| {
            let operation = self.trace.category(call.category).operation();
            matches!(operation, Some(Operation::Test | Operation::Probe | Operation::MatchedProbe))
        };
        let stretch = match earlier {
            None if thread.has_forgotten && (is_outside || is_helper) => None,
            None if thread.has_forgotten => return,
            Some(call) if call.end.is_none_or(|end| time < end) => match is_helper {
                true => None,
                false if is_outside && may_poll(call.site) => {
                    Some(Stretch { after, before: after })
                }
                false => return,
            },
            _ if before.is_none() => return thread.open.entry(key(None)).or_default().add(weight),
            _ => {
                let visit = earlier.and_then(|it| it.end).zip(thread.calls.get(later));
                weight.by_length =
                    visit.map_or(0.0, |(start, next)| seconds * (next.start - start));
                Some(Stretch { after, before })
            }
        };
        self.cells.entry(key(stretch)).or_default().add(weight);
    }
}

impl Thread {
    #[cold]
    fn close(&mut self, before: Option<CallSite>, cells: &mut HashMap<Key, Weight>) {
        let stretch = Some(Stretch { after: self.calls.back().map(|call| call.site), before });
        let visit = self.calls.back().and_then(|call| call.end).zip(self.counted);
        for (key, mut weight) in std::mem::take(&mut self.open) {
            weight.by_length = visit.map_or(0.0, |(start, end)| weight.seconds * (end - start));
            cells.entry(Key { stretch, ..key }).or_default().add(weight);
        }
    }
}
