//! Errors in the use of MPI that a run has survived. These are the main checks of MUST (Hilbrich,
//! Schulz, de Supinski and Müller, 2009), made on the logs afterwards.
//!
//! The ranks are replayed as if MPI buffered nothing, which finds the [`unbuffered`] deadlocks. That
//! order also keeps few messages in flight for the [`audit`], which makes the other checks.

mod audit;
mod unbuffered;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use trace_format::{Ending, Fact, Rank, Trace};

use super::hang::Variant;
use super::names::CallSite;
use super::site::NamedSite;
use crate::context::{Stage, Task};
use crate::error::Result;
use crate::run::Run;
use audit::Audit;

/// The most kinds of fault that are told apart by their call sites. Later ones are left out.
const MOST_FAULTS: usize = 1000;

/// What [`Run::check`] finds. [`render::check`](crate::render::check) writes it.
#[derive(Clone, Debug, Default)]
pub struct Check {
    pub(crate) errors: Vec<Misuse>,
    pub(crate) unchecked: Vec<Unchecked>,
}

/// One error, however often and on however many ranks it was made. It displays as a few sentences.
#[derive(Clone, Debug)]
pub struct Misuse {
    pub(crate) kind: MisuseKind,
    pub(crate) ranks: Vec<u32>,
    pub(crate) count: u64,
    /// The calls of its first occurrence.
    pub(crate) calls: Vec<Variant>,
    /// Its tag, or the ranks that never made a collective call.
    pub(crate) tag: Option<i32>,
    pub(crate) absent: Vec<u32>,
}

/// A kind of error in the use of MPI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MisuseKind {
    /// The members of a communicator made different collective calls, or some made none.
    CollectiveMismatch,
    /// The type signatures of two sides disagree.
    TypeMismatch,
    /// The run went on only because a send was buffered, or a collective call did not synchronise.
    PotentialDeadlock,
    /// A message was sent and never received.
    LostMessage,
    /// A request was neither completed nor freed.
    LeakedRequest,
}

/// Why some checks were not made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unchecked {
    Tracer,
    Damage,
    Gaps,
    Unfinished,
    Threads,
}

impl Misuse {
    /// Its kind.
    pub fn kind(&self) -> MisuseKind {
        self.kind
    }

    /// The ranks that take part, in order.
    pub fn ranks(&self) -> &[u32] {
        &self.ranks
    }

    /// How often it was made.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Where the calls of its first occurrence were made.
    pub fn sites(&self) -> impl Iterator<Item = &NamedSite> {
        self.calls.iter().filter_map(|call| call.site.as_deref())
    }
}

impl Run {
    /// Looks for errors in the use of MPI, in the whole run.
    ///
    /// # Errors
    ///
    /// If the work is cancelled.
    pub fn check(&self) -> Result<Check> {
        let trace = self.trace();
        Check::new(trace, &self.context().task(Stage::Analysing, Check::steps(trace))?)
    }
}

impl Check {
    /// By how much checking a trace advances its task.
    pub(crate) fn steps(trace: &Trace) -> u64 {
        obstacle(trace).map_or(trace.ranks().iter().map(Rank::event_count).sum(), |_| 0)
    }

    pub(crate) fn new(trace: &Trace, task: &Task<'_>) -> Result<Self> {
        if let Some(why) = obstacle(trace) {
            return Ok(Self { errors: Vec::new(), unchecked: vec![why] });
        }
        let mut audit = Audit::new(trace);
        let deadlocks = unbuffered::replay(trace, task, &mut audit)?;

        let is_finished = trace.ranks().len() == trace.world_size() as usize
            && trace.ranks().iter().all(|rank| rank.ending() == Ending::Finished);
        let (has_gaps, has_threads) = (audit.has_gaps, audit.has_threads);
        let mut errors = audit.finish();
        // Calls that differ have no order to replay, and nor has a log with a gap.
        if !has_gaps && errors.iter().all(|it| it.kind != MisuseKind::CollectiveMismatch) {
            errors.extend(deadlocks.finish());
        }
        errors.sort_by_key(|error| error.kind);
        let reasons = [
            (Unchecked::Gaps, has_gaps),
            (Unchecked::Unfinished, !is_finished),
            (Unchecked::Threads, has_threads),
        ];
        let unchecked =
            reasons.into_iter().filter_map(|(why, holds)| holds.then_some(why)).collect();
        Ok(Self { errors, unchecked })
    }

    /// The errors, by kind.
    pub fn errors(&self) -> &[Misuse] {
        &self.errors
    }
}

/// Why nothing of a trace can be checked, if that is so.
fn obstacle(trace: &Trace) -> Option<Unchecked> {
    let needed = [Fact::Requests, Fact::EveryMessage, Fact::SkippedCalls];
    match needed.into_iter().all(|it| trace.knows(it)) {
        true => trace.ranks().iter().any(Rank::has_gap).then_some(Unchecked::Damage),
        false => Some(Unchecked::Tracer),
    }
}

/// Errors so far. Those of one kind at the same call sites are one.
#[derive(Default)]
struct Faults(BTreeMap<(MisuseKind, Vec<CallSite>), (Misuse, BTreeSet<u32>)>);

impl Faults {
    /// Counts an error of `ranks` at `sites`. `first` describes it, if it is the first of those.
    fn add(
        &mut self,
        kind: MisuseKind,
        sites: impl IntoIterator<Item = CallSite>,
        ranks: impl IntoIterator<Item = u32>,
        first: impl FnOnce(&mut Misuse),
    ) {
        let key = (kind, Vec::from_iter(BTreeSet::from_iter(sites)));
        if self.0.len() < MOST_FAULTS || self.0.contains_key(&key) {
            let (misuse, all) = self.0.entry(key).or_insert_with(|| {
                let (ranks, calls, absent) = Default::default();
                let mut misuse = Misuse { kind, ranks, count: 0, calls, tag: None, absent };
                first(&mut misuse);
                (misuse, BTreeSet::new())
            });
            misuse.count += 1;
            all.extend(ranks);
        }
    }

    fn finish(self) -> impl Iterator<Item = Misuse> {
        self.0
            .into_values()
            .map(|(misuse, ranks)| Misuse { ranks: Vec::from_iter(ranks), ..misuse })
    }
}

/// One rank's call, as an error names it.
fn call(trace: &Trace, rank: u32, at: CallSite) -> Variant {
    Variant {
        ranks: vec![rank],
        call: trace.category(at.category).name().to_owned(),
        root: None,
        bytes: None,
        operator: None,
        datatype: None,
        site: at.site.map(|site| NamedSite::of(trace.sites().get(site.index())).into()),
    }
}
