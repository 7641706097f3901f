//! Telling how much of a call can be transfer.
//!
//! A call that goes on after its partners have come may be moving data. It may also be waiting for
//! something that the trace hides: a wrong clock, a wrongly paired message, or a core. So the run's
//! messages and collective calls are timed by their size, wherever the clocks allow it, and a call
//! counts as transfer only for as long as one of its size can plausibly take. The rest is *overlong*.

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use trace_format::mpi::{Flow, Operation};
use trace_format::{CategoryId, Size, Time, Trace};

use super::candidate::Candidate;
use super::collectives::Part;
use super::latencies::Latencies;
use super::spans::{Moment, Span};
use crate::analysis::hosts::Hosts;
use crate::analysis::locations::{Location, Locations};
use crate::analysis::numbers::Bin;
use crate::analysis::thresholds::{LATENCY, SLOWEST_TRANSFER};
use crate::clock::{self, Uncertainty};
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::scratch::{Keyed, Sorted};
use crate::selection::Selection;

/// Transfers that should take about equally long.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
struct Class {
    /// One of the two constants for a message, or else the index of a collective call's category.
    kind: u32,
    /// How many ranks take part.
    ranks: u32,
    /// The [`Bin`] of its size, or [`Self::UNSIZED`].
    size: u32,
}

impl Class {
    const WITHIN_HOST: u32 = u32::MAX;
    const BETWEEN_HOSTS: u32 = u32::MAX - 1;
    const UNSIZED: u32 = u32::MAX;

    #[inline]
    fn new(kind: u32, ranks: usize, amount: Option<i64>) -> Self {
        let bin = amount.and_then(|amount| u64::try_from(amount).ok()).map(Bin::of);
        Self { kind, ranks: ranks as u32, size: bin.map_or(Self::UNSIZED, |bin| bin.0.into()) }
    }

    fn is_message(self) -> bool {
        self.kind >= Self::BETWEEN_HOSTS
    }

    fn operation(self, trace: &Trace) -> Option<Operation> {
        trace.categories().get(self.kind as usize)?.operation()
    }

    /// Whether each of its calls needs a message to reach every rank of the run.
    fn reaches_all(self, trace: &Trace) -> bool {
        self.ranks == trace.world_size()
            && match self.operation(trace) {
                Some(Operation::Collective(Flow::Barrier)) => true,
                Some(Operation::Collective(Flow::AllToAll)) => self.size != Self::UNSIZED,
                _ => false,
            }
    }

    /// At most how many transfers of the class `other` one of this class is worth, by their sizes.
    fn worth(self, other: Self) -> f64 {
        let [own, other] =
            [self, other].map(|it| if it.size == Self::UNSIZED { 0 } else { it.size });
        f64::from(own.saturating_sub(other)).exp2()
    }
}

/// A call that went on for more than [`LATENCY`] after a partner had come.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct LongCall {
    start: f64,
    end: f64,
    location: Location,
    density: f32,
    class: Class,
}

impl Keyed for LongCall {
    fn key(&self) -> u64 {
        Time::from_seconds(self.end).sort_key()
    }
}

/// How many transfers of each class took less than 1 ns, 2 ns, 4 ns and so on.
#[derive(Default)]
pub struct Histograms(HashMap<Class, [u64; 65]>);

impl Histograms {
    #[inline]
    fn add(&mut self, class: Class, seconds: f64) {
        let bucket = u64::BITS - ((seconds * 1e9) as u64).leading_zeros();
        self.0.entry(class).or_insert([0; _])[bucket as usize] += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        for (&class, more) in &other.0 {
            let counts = self.0.entry(class).or_insert([0; _]);
            counts.iter_mut().zip(more).for_each(|(count, more)| *count += more);
        }
    }

    /// The longest that a transfer of each class can plausibly take.
    ///
    /// Wrong pairs can slow down a whole class, so messages are also held against other classes. One
    /// takes no longer than a larger one, than its parts one after another, or than a collective
    /// call that gets as much data to every rank. Nor does a barrier outlast such a call.
    fn limits(&self, trace: &Trace) -> HashMap<Class, f64> {
        let lower_quartile = |counts: &[u64; 65]| {
            let (all, mut so_far) = (counts.iter().sum::<u64>(), 0);
            let bucket = counts.iter().take_while(|&count| {
                so_far += count;
                4 * so_far < all
            });
            1e-9 * (bucket.count() as f64).exp2()
        };
        let usual: Vec<_> =
            self.0.iter().map(|(&it, counts)| (it, lower_quartile(counts))).collect();
        let limit = |&(class, own): &(Class, f64)| {
            let is_measure = |other: Class| {
                other.kind == class.kind && other.size != Class::UNSIZED || other.reaches_all(trace)
            };
            let is_barrier = class.operation(trace) == Some(Operation::Collective(Flow::Barrier));
            let is_compared = is_barrier || class.is_message() && class.size != Class::UNSIZED;
            let compared = if is_compared { &usual[..] } else { &[] };
            let bounds =
                compared.iter().filter(|it| is_measure(it.0)).map(|it| it.1 * class.worth(it.0));
            (class, LATENCY.max(SLOWEST_TRANSFER * bounds.fold(own, f64::min)))
        };
        usual.iter().map(limit).collect()
    }
}

/// What is known of the way between any two ranks.
pub struct Links<'a> {
    clock: &'a clock::Summary,
    hosts: Hosts,
}

impl<'a> Links<'a> {
    pub fn new(trace: &Trace, clock: &'a clock::Summary) -> Self {
        Self { clock, hosts: Hosts::new(trace) }
    }

    /// The seconds that have surely passed from `start` to the end of `call`, if the clocks tell.
    #[inline]
    fn resolve(&self, start: Moment, call: Span) -> Option<f64> {
        let uncertainty =
            self.clock.uncertainty_between(start.location.rank(), call.location.rank());
        let is_bounded = self.clock.backward_after == 0 || uncertainty == Uncertainty::SharedClock;
        let error = uncertainty.seconds().filter(|_| is_bounded)?;
        Some(call.end - start.time - error)
    }

    #[inline]
    fn class_of(&self, ranks: [RankIndex; 2], size: Size) -> Class {
        let is_local = self.hosts.of(ranks[0]) == self.hosts.of(ranks[1]);
        let kind = if is_local { Class::WITHIN_HOST } else { Class::BETWEEN_HOSTS };
        Class::new(kind, 2, size.bytes().or(size.elements()))
    }
}

/// The transfers that one observer has timed.
pub struct Timings<'a> {
    links: &'a Links<'a>,
    pub histograms: Histograms,
    pub latencies: Latencies,
    /// Those since the search last took them.
    pub long_calls: Vec<LongCall>,
}

impl<'a> Timings<'a> {
    pub fn new(links: &'a Links<'a>) -> Self {
        let (histograms, latencies, long_calls) = Default::default();
        Self { links, histograms, latencies, long_calls }
    }

    /// Times a message from the start of its send to the end of its receive. That is too long if the
    /// receiver was late, which can only make other messages more plausible.
    #[inline]
    pub fn add_message(&mut self, sent: Moment, receiving: Span, size: Size) {
        let ranks = [sent.location.rank(), receiving.location.rank()];
        let class = self.links.class_of(ranks, size);
        if let Some(seconds) = self.links.resolve(sent, receiving) {
            self.histograms.add(class, seconds);
        }
        if class.kind == Class::BETWEEN_HOSTS {
            let link = ranks.map(|rank| self.links.hosts.of(rank));
            self.latencies.add(link, class.size, receiving.end - sent.time);
        }
    }

    /// Takes a call that sends, probes for or receives a message whose other side came at `partner`.
    #[inline]
    pub fn add_call(&mut self, call: Span, partner: Moment, size: Size) {
        if call.end - call.start > LATENCY {
            let ranks = [partner.location.rank(), call.location.rank()];
            self.note(call, partner, self.links.class_of(ranks, size));
        }
    }

    /// Takes a lock, a flush or an unlock, which has no size of its own.
    pub fn add_access(&mut self, call: Span) {
        let own = Moment { location: call.location, time: call.start };
        self.note(call, own, Class::new(Class::BETWEEN_HOSTS, 2, None));
    }

    /// Times a collective operation by the longest that any rank stayed after all had come.
    pub fn add_collective(&mut self, category: CategoryId, parts: &[Part], bytes: Option<i64>) {
        let class = Class::new(category.index() as u32, parts.len(), bytes);
        let mut entries: Vec<_> = parts.iter().map(|part| part.entry).collect();
        entries.sort_unstable_by(|a, b| a.time.total_cmp(&b.time));
        let mut longest = None;
        for call in parts.iter().filter_map(|part| part.call) {
            let before = &entries[..entries.partition_point(|entry| entry.time <= call.end)];
            let Some(&last) = before.last() else { continue };
            longest = longest.into_iter().chain(self.links.resolve(last, call)).reduce(f64::max);
            self.note(call, last, class);
        }
        // A call without data takes no time, and says nothing of the others.
        if let Some(seconds) = longest.filter(|_| bytes != Some(0)) {
            self.histograms.add(class, seconds);
        }
    }

    fn note(
        &mut self,
        Span { location, density, start, end }: Span,
        partner: Moment,
        class: Class,
    ) {
        // A partner that came after the call's end has held up no part of it.
        let ready = if partner.time <= end { start.max(partner.time) } else { start };
        if end - ready > LATENCY {
            self.long_calls.push(LongCall { start, end, location, density, class });
        }
    }
}

/// All that has been timed in a run.
pub struct Timed {
    pub histograms: Histograms,
    pub long_calls: Sorted<LongCall>,
}

/// A thread's latest call that waited or was long.
#[derive(Clone, Copy, Default)]
struct Account {
    start: f64,
    waited: f64,
    limit: f64,
    overlong: f64,
}

impl Account {
    fn of_call(&mut self, start: f64) -> &mut Self {
        if self.start != start {
            *self = Self { start, ..Self::default() };
        }
        self
    }
}

impl Timed {
    /// Each rank's seconds in calls beyond their `waits`, which come in the order of their ends,
    /// and beyond the limit of their slowest transfer.
    pub fn overlong(
        self,
        selection: &Selection,
        locations: &Locations,
        waits: impl Iterator<Item = Result<Candidate>>,
    ) -> Result<PerRank<f64>> {
        let limits = self.histograms.limits(selection.trace());
        let mut overlong = PerRank::new(selection.trace(), |_| 0.0);
        let mut accounts = vec![Account::default(); locations.all().len()];
        let mut waits = waits.peekable();
        for call in self.long_calls {
            let LongCall { start, end, location, density, class } = call?;
            while let Some(wait) = waits.next_if(|it| !it.as_ref().is_ok_and(|it| it.end > end)) {
                let wait = wait?;
                accounts[locations.position(wait.waiter)].of_call(wait.call_start).waited +=
                    wait.end - wait.start;
            }
            // A call comes once for each of its transfers, and the last word stands.
            let account = accounts[locations.position(location)].of_call(start);
            account.limit = account.limit.max(limits.get(&class).copied().unwrap_or(LATENCY));
            let busy = f64::from(density) * (end - start - account.waited);
            let seconds = (busy - account.limit).max(0.0) * selection.window().share_of(start, end);
            overlong[location.rank()] +=
                seconds - std::mem::replace(&mut account.overlong, seconds);
        }
        Ok(overlong)
    }
}
