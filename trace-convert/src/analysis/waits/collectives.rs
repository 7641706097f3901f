//! Waiting in collective operations.
//!
//! A rank waits for the last of the ranks that it needs. One that entered only after the rank had
//! left was evidently not needed, as in a call that moves no data, and is passed over.

use foldhash::HashMap;
use trace_format::CommId;
use trace_format::mpi::{Flow, Form, Function, Operation};

use super::candidate::Candidate;
use super::dependency::Dependency;
use super::pattern::Pattern;
use super::spans::{Moment, Span};

/// One rank's part in an operation.
#[derive(Clone, Copy)]
pub struct Part {
    pub world_rank: u32,
    /// On an intercommunicator, this is its side.
    pub comm: CommId,
    pub comm_rank: u32,
    pub is_root: bool,
    pub entry: Moment,
    /// The call that completed it, if any did.
    pub call: Option<Span>,
}

/// In a communicator with a topology, the world ranks that each world rank receives from.
pub type Neighbors = HashMap<u32, Vec<u32>>;

/// Whether no rank left before all had entered.
pub fn overlap(parts: &[Part]) -> bool {
    let last_entry = latest(parts.iter().map(|part| part.entry)).unwrap_or_default();
    parts.iter().filter_map(|part| part.call).all(|call| last_entry.time <= call.end)
}

/// Proposes the waits of one operation.
pub fn propose(
    function: Function,
    parts: &mut [Part],
    neighbors: Option<&Neighbors>,
    found: &mut Vec<Candidate>,
) {
    let pattern = pattern_of(function.operation());
    let times = parts.iter().filter_map(|part| Some(part.call?.end));
    let first_exit = times.fold(f64::MAX, f64::min);
    let root = parts.iter().find(|part| part.is_root).map(|part| part.entry);
    let entries = Entries::new(parts, first_exit);
    let group = parts.iter().map(|part| part.comm).min().unwrap_or_default();
    // A non-blocking operation may move only while its ranks are in MPI.
    let returns =
        parts.iter().filter_map(|it| it.call).filter(|_| function.form() != Form::Blocking);
    let last_back = latest(returns.map(|it| Moment { location: it.location, time: it.start }));
    let mut add = |call: Span, needed: Option<Moment>| {
        let wait = needed.and_then(|needed| Candidate::new(pattern, call, needed));
        // Trees and rings pass data through other ranks, so any rank may hold up any other.
        let relay = entries.last_until(call.end).and_then(|last| {
            Candidate::new(Pattern::LateRelay, call, last)?
                .inferred_after(wait.map_or(f64::MIN, |it| it.end))
        });
        let stall = last_back.filter(|back| back.time <= call.end).and_then(|back| {
            Candidate::new(Pattern::LateProgress, call, back)?.inferred_after(entries.last.time)
        });
        found.extend(stall);
        let is_group = function.form() == Form::Blocking && entries.last.time <= first_exit;
        let synchronised = |wait: Candidate| match is_group && wait.end == entries.last.time {
            true => wait.in_group(group, first_exit),
            false => wait,
        };
        found.extend(wait.into_iter().chain(relay).map(synchronised));
    };

    match pattern {
        Pattern::EarlyScan => {
            parts.sort_by_key(|part| part.comm_rank);
            let mut last = None;
            for part in parts.iter() {
                part.call
                    .into_iter()
                    .for_each(|call| add(call, last.filter(|it: &Moment| it.time <= call.end)));
                last = latest(last.into_iter().chain([part.entry]));
            }
        }
        Pattern::LateNeighbor => {
            let by_rank: HashMap<_, _> =
                parts.iter().map(|part| (part.world_rank, part.entry)).collect();
            for (part, call) in parts.iter().filter_map(|part| Some((part, part.call?))) {
                let sources =
                    neighbors.and_then(|all| all.get(&part.world_rank)).into_iter().flatten();
                let entries = sources.filter_map(|source| by_rank.get(source).copied());
                add(call, latest(entries.filter(|entry| entry.time <= call.end)));
            }
        }
        _ => {
            for (part, call) in parts.iter().filter_map(|part| Some((part, part.call?))) {
                let needed = match (pattern, root) {
                    (Pattern::LateBroadcast, Some(root)) => {
                        Some(root).filter(|it| it.time <= call.end)
                    }
                    (Pattern::EarlyReduce, Some(_)) if !part.is_root => None,
                    _ => entries.last_until(call.end),
                };
                add(call, needed);
            }
        }
    }
}

/// Adds what the calls of one operation need of each other, as `meeting` if they need all entries.
pub fn add_dependencies(
    function: Function,
    parts: &[Part],
    neighbors: Option<&Neighbors>,
    meeting: u32,
    all: &mut Vec<Dependency>,
) {
    let root = parts.iter().find(|part| part.is_root).map(|part| part.entry);
    let needs = |part: &Part, entry: Moment| {
        Dependency::new(part.call.filter(|call| entry.time <= call.end)?, entry)
    };
    match (pattern_of(function.operation()), root) {
        (Pattern::LateBroadcast, Some(root)) => {
            all.extend(parts.iter().filter_map(|part| needs(part, root)));
        }
        // The proposal of their waits has put the parts in order.
        (Pattern::EarlyScan, _) => {
            all.extend(parts.windows(2).filter_map(|pair| needs(&pair[1], pair[0].entry)));
        }
        (Pattern::LateNeighbor, _) => {
            let position = |rank: &u32| parts.binary_search_by_key(rank, |it| it.world_rank).ok();
            for part in parts {
                let sources = neighbors.and_then(|all| all.get(&part.world_rank));
                let sources = sources.into_iter().flatten().filter_map(position);
                all.extend(sources.filter_map(|source| needs(part, parts[source].entry)));
            }
        }
        (pattern, root) => {
            let last = latest(parts.iter().map(|part| part.entry)).unwrap_or_default();
            let is_for_root = pattern == Pattern::EarlyReduce && root.is_some();
            all.extend(parts.iter().map(|part| {
                let call =
                    part.call.filter(|it| last.time <= it.end && (part.is_root || !is_for_root));
                Dependency::in_meeting(meeting, parts.len(), part.entry, call)
            }));
        }
    }
}

fn pattern_of(operation: Operation) -> Pattern {
    match operation {
        Operation::Collective(Flow::Barrier) => Pattern::Barrier,
        Operation::Collective(Flow::FromRoot) => Pattern::LateBroadcast,
        Operation::Collective(Flow::ToRoot) => Pattern::EarlyReduce,
        Operation::Collective(Flow::Prefix) => Pattern::EarlyScan,
        Operation::Collective(Flow::Neighbors) => Pattern::LateNeighbor,
        Operation::Collective(_) => Pattern::AllToAll,
        Operation::Fence => Pattern::Fence,
        Operation::CollectiveFile => Pattern::CollectiveIo,
        _ => Pattern::Management,
    }
}

fn latest(moments: impl Iterator<Item = Moment>) -> Option<Moment> {
    moments.max_by(|a, b| a.time.total_cmp(&b.time))
}

/// The entries of an operation.
struct Entries {
    last: Moment,
    /// All of them by time, but only if some rank left before the last.
    sorted: Vec<Moment>,
}

impl Entries {
    fn new(parts: &[Part], first_exit: f64) -> Self {
        let entries = || parts.iter().map(|part| part.entry);
        let last = latest(entries()).unwrap_or_default();
        let mut sorted = if last.time > first_exit { entries().collect() } else { Vec::new() };
        sorted.sort_by(|a, b| a.time.total_cmp(&b.time));
        Self { last, sorted }
    }

    /// The last that is no later than `time`.
    fn last_until(&self, time: f64) -> Option<Moment> {
        if self.last.time <= time {
            return Some(self.last);
        }
        self.sorted[..self.sorted.partition_point(|entry| entry.time <= time)].last().copied()
    }
}
