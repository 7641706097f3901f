//! Handing the cost of each wait back to its delays, and walking the critical path.

use std::collections::BinaryHeap;

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;

use super::comparison::{Delay, TracedWait};
use super::forward::Delays;
use super::paths::{PathId, Paths};
use super::totals::Totals;
use crate::analysis::lifetimes::Lifetimes;
use crate::analysis::locations::{Location, Locations};
use crate::analysis::numbers::ratio;
use crate::analysis::waits::Pattern;
use crate::error::Result;
use crate::scratch::Tape;
use crate::selection::Selection;

/// The seconds of waiting that go back to one thread's delays in one path.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// Those of the ranks that waited for it, and those of the ranks that they held up in turn.
    pub short_term: f64,
    pub long_term: f64,
    /// The short-term part for which they waited for progress on a message.
    pub progress: f64,
    /// The seconds of delay in each visit, times the cost that they had.
    weighted_delay: f64,
}

impl Cost {
    pub fn total(&self) -> f64 {
        self.short_term + self.long_term
    }

    /// The seconds by which a typical costly visit was too long.
    pub fn delay_per_visit(&self) -> f64 {
        self.weighted_delay / self.total()
    }

    pub fn add(&mut self, other: &Self) {
        self.short_term += other.short_term;
        self.long_term += other.long_term;
        self.progress += other.progress;
        self.weighted_delay += other.weighted_delay;
    }

    /// The cost of `delay`, of which each second has these short-term and long-term costs.
    fn of(delay: &Delay, [short, long]: [f64; 2], pattern: Pattern) -> Self {
        let cost = (short + long) * delay.seconds;
        Self {
            short_term: short * delay.seconds,
            long_term: long * delay.seconds,
            progress: if pattern == Pattern::LateProgress { short * delay.seconds } else { 0.0 },
            weighted_delay: cost * delay.seconds / f64::from(delay.long_visits.max(1)),
        }
    }
}

/// A stretch of the critical path on one thread, in seconds.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Segment {
    pub start: f64,
    pub end: f64,
    pub location: Location,
}

pub struct Costs {
    pub by_path: HashMap<(Location, PathId), Cost>,
    /// From the last segment to the first.
    pub critical_path: Tape<Segment>,
    /// The wait that cost the most, counting the later waiting that it caused.
    pub worst: Option<TracedWait>,
}

/// The cost that each second of one thread's earlier waits has caused.
#[derive(Default)]
struct Propagation {
    /// The number of its wait that was taken last.
    next: u64,
    factor: f64,
    /// The parts of that factor, as bits, each with the first wait that it applies to.
    parts: BinaryHeap<(u64, u64)>,
}

impl Propagation {
    fn factor_of_next_wait(&mut self) -> f64 {
        self.next -= 1;
        while let Some(&(_, part)) = self.parts.peek().filter(|part| part.0 > self.next) {
            self.parts.pop();
            self.factor =
                if self.parts.is_empty() { 0.0 } else { self.factor - f64::from_bits(part) };
        }
        self.factor.max(0.0)
    }

    fn add(&mut self, first_wait: u64, factor: f64) {
        self.factor += factor;
        if let Some(mut top) = self.parts.peek_mut().filter(|top| top.0 == first_wait) {
            return top.1 = (f64::from_bits(top.1) + factor).to_bits();
        }
        self.parts.push((first_wait, factor.to_bits()));
    }
}

/// The waiting of a location that `is_server` is idle time, which is charged to nobody.
pub fn backward(
    selection: &Selection,
    locations: &Locations,
    lifetimes: &Lifetimes,
    (found, paths): (&Delays, &Paths),
    is_server: &[bool],
) -> Result<Costs> {
    let mut threads: Vec<_> = found
        .wait_counts
        .iter()
        .map(|&next| Propagation { next, ..Propagation::default() })
        .collect();
    let mut costs = Costs {
        by_path: HashMap::default(),
        critical_path: Tape::new(&selection.context().temp_dir),
        worst: None,
    };
    let last = selection
        .indices()
        .max_by_key(|&rank| lifetimes[rank].end().sort_key())
        .unwrap_or_default();
    let end = lifetimes[last].end().seconds();
    let mut segment = Segment { start: end, end, location: Location::new(last, 0) };
    let (mut delays, mut worst_cost) = (found.delays.backwards(), 0.0);

    let (mut of_wait, mut all_threads) = (Vec::new(), Totals::default());
    for totals in &found.totals {
        totals.for_each(|path, total| *all_threads.get_mut(path) += total);
    }

    for traced in found.waits.backwards() {
        let traced @ TracedWait { wait, lateness, first_wait, passed_on, .. } = traced?;
        let [waiter, peer] = [wait.waiter, wait.peer].map(|it| locations.position(it));
        let length = wait.end - wait.start;
        let counted = if is_server[waiter] { 0.0 } else { length * wait.density() };
        let own = counted * lifetimes.window.share_of(wait.start, wait.end);
        let caused = length * threads[waiter].factor_of_next_wait();
        // If the interval does not explain all of the wait, the rest is nobody's.
        let factors = [own, caused].map(|cost| cost / lateness.max(length));
        let is_costly = own + caused > 0.0;
        if is_costly && passed_on > 0.0 {
            threads[peer].add(first_wait, f64::from(passed_on) * (factors[0] + factors[1]));
        }
        of_wait.clear();
        for delay in delays.by_ref().take(traced.delays as usize) {
            of_wait.push(delay?);
        }
        let call_path = |delay: &Delay| paths.call_path(delay.path);
        for parts in of_wait.chunk_by_mut(|a, b| call_path(a) == call_path(b)).filter(|_| is_costly)
        {
            favour_the_unusual(parts, &all_threads);
            for delay in parts.iter().filter(|delay| delay.seconds > 0.0) {
                let cost = Cost::of(delay, factors, wait.pattern());
                costs.by_path.entry((wait.peer, delay.path)).or_default().add(&cost);
            }
        }
        if own > 0.0 && own + caused > worst_cost {
            (costs.worst, worst_cost) = (Some(traced), own + caused);
        }
        if wait.waiter == segment.location && wait.end <= segment.end {
            costs.critical_path.push(Segment { start: wait.end, ..segment })?;
            (segment.location, segment.end) = (wait.peer, wait.end);
        }
    }
    let start = lifetimes[segment.location.rank()].start().seconds();
    costs.critical_path.push(Segment { start: start.min(segment.end), ..segment })?;
    Ok(costs)
}

/// Shares the delay of one call path anew among its stretches of code.
///
/// Ranks with different roles run different stretches, all of which then look like a delay. So as
/// far as some took longer than they do on average, the delay goes to those.
fn favour_the_unusual(parts: &mut [Delay], all_threads: &Totals) {
    let unusual = |part: &Delay| {
        let all = all_threads.get(part.path);
        (f64::from(part.spent) - f64::from(part.visits) * ratio(all.seconds, all.visits)).max(0.0)
    };
    if parts.len() > 1 {
        let delayed: f64 = parts.iter().map(|part| part.seconds).sum();
        let excess: f64 = parts.iter().map(unusual).sum();
        let explained = excess.min(delayed);
        for part in parts {
            part.seconds = explained * ratio(unusual(part), excess)
                + (1.0 - explained / delayed) * part.seconds;
        }
    }
}
