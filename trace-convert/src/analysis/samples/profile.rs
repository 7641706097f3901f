//! Where the time outside MPI goes, whether or not any rank is late: by function, as a tree of
//! callers, and by rank.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use trace_format::{Sight, StackId};

use super::stacks::{FunctionId, Link};
use super::{NamedFrame, Reason, Samples};
use crate::analysis::numbers::{by_key, descending, ratio};
use crate::rank_index::RankIndex;

const MOST_ROWS: usize = 1000;

/// A flame graph leaves out what has less than this share of its time.
const THINNEST: f64 = 0.004;

/// The sampled time of one function, on all threads of all ranks.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FunctionRow {
    /// The function, with the line that has the most of its time.
    #[serde(flatten)]
    pub frame: NamedFrame,
    /// The seconds in it and in the runtime's functions that it calls, such as the C library's.
    pub self_s: f64,
    /// The seconds in it and all that it calls, but for MPI.
    pub total_s: f64,
}

/// What the kernel has counted for all threads of one rank.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ResourceRow {
    /// The world rank.
    pub rank: u32,
    /// The id of its process.
    pub pid: u32,
    /// The cores that it may run on.
    pub cores: Vec<u32>,
    /// How many of its threads were usually busy.
    pub busy_threads: u32,
    /// Whether its running threads could be sampled.
    pub has_stacks: bool,
    /// Its time on a core.
    pub on_core_s: f64,
    /// The part of that in the kernel.
    pub in_kernel_s: f64,
    /// The time for which its threads were ready and had no core, in MPI too.
    pub no_core_s: f64,
    /// The time for which the threads that call MPI were blocked, in MPI too.
    pub blocked_s: f64,
    /// Its page faults.
    pub faults: u64,
    /// The bytes that it read from files and pipes.
    pub read_bytes: u64,
    /// The bytes that it wrote to those.
    pub written_bytes: u64,
    /// The most memory that it was seen to hold.
    pub resident_bytes: u64,
}

/// A function with all that it calls, as one caller's stack has it.
#[derive(Clone, Debug, Default)]
pub struct Flame {
    pub name: String,
    /// On an average one of the ranks that are shown, and of those that they are compared with.
    pub seconds: f64,
    pub others_s: f64,
    /// By their names.
    pub callees: Vec<Self>,
}

/// The same while it grows.
#[derive(Default)]
struct Branch {
    seconds: [f64; 2],
    callees: BTreeMap<FunctionId, Self>,
}

impl Samples<'_> {
    /// The seconds of each stack on some ranks, without their time off a core for want of one.
    fn by_stack(&self, ranks: impl Iterator<Item = RankIndex>) -> Vec<(StackId, f64)> {
        let mut stacks = HashMap::<_, f64>::default();
        for rank in ranks {
            self.each_share(rank, |key, reason, weight| {
                if let Some(stack) = key.stack.filter(|_| reason != Reason::NoCore) {
                    *stacks.entry(stack).or_default() += weight.seconds;
                }
            });
        }
        by_key(stacks)
    }

    /// The most time of their own first.
    pub fn function_rows(&self) -> Vec<FunctionRow> {
        #[derive(Default)]
        struct Sums<'a> {
            self_s: f64,
            total_s: f64,
            last_stack: Option<StackId>,
            lines: BTreeMap<Option<u32>, (f64, Link<'a>)>,
        }
        let mut functions = BTreeMap::<_, Sums<'_>>::new();
        for (stack, seconds) in self.by_stack(self.sampled().map(|it| it.0)) {
            for (depth, link) in self.functions.named(stack).0.into_iter().enumerate() {
                let sums = functions.entry(link.function).or_default();
                sums.self_s += if depth == 0 { seconds } else { 0.0 };
                // A function that calls itself counts once.
                if sums.last_stack.replace(stack) != Some(stack) {
                    sums.total_s += seconds;
                    sums.lines.entry(link.frame.line).or_insert((0.0, link)).0 += seconds;
                }
            }
        }
        let by_total = descending(functions.into_values(), |it| it.total_s);
        let row = |Sums { self_s, total_s, lines, .. }| {
            let (_, link) = *descending(lines.into_values(), |line| line.0).first()?;
            Some(FunctionRow { frame: self.frame(link), self_s, total_s })
        };
        descending(by_total, |it| it.self_s).into_iter().take(MOST_ROWS).filter_map(row).collect()
    }

    /// The stacks of all ranks as one tree, or those of some `late` world ranks beside the others'.
    /// There is none without a stack.
    pub fn flame(&self, late: Option<&[u32]>) -> Option<Flame> {
        let late = late.map(|ranks| HashSet::from_iter(ranks.iter().copied()));
        let is_shown = |rank: &RankIndex| {
            late.as_ref().is_none_or(|it| it.contains(&rank.rank(self.trace).number()))
        };
        let (shown, others): (Vec<_>, Vec<_>) = self.sampled().map(|it| it.0).partition(is_shown);
        let mut root = Branch::default();
        for (side, ranks) in [shown, others].into_iter().enumerate() {
            let count = ranks.len() as f64;
            for (stack, seconds) in self.by_stack(ranks.into_iter()) {
                let ((links, callee), seconds) =
                    (self.functions.named(stack), ratio(seconds, count));
                root.seconds[side] += seconds;
                let mut branch = &mut root;
                for function in links.iter().rev().map(|link| link.function).chain(callee) {
                    branch = branch.callees.entry(function).or_default();
                    branch.seconds[side] += seconds;
                }
            }
        }
        (root.seconds[0] > 0.0).then(|| self.prune("all", &root, THINNEST * root.seconds[0]))
    }

    fn prune(&self, name: &str, branch: &Branch, least: f64) -> Flame {
        let kept = branch.callees.iter().filter(|(_, callee)| callee.seconds[0] >= least);
        let kept = kept
            .map(|(&function, callee)| self.prune(self.functions.name(function), callee, least));
        let (mut callees, [seconds, others_s]) = (Vec::from_iter(kept), branch.seconds);
        callees.sort_by(|a, b| a.name.cmp(&b.name));
        Flame { name: name.to_owned(), seconds, others_s, callees }
    }

    pub fn resource_rows(&self) -> Vec<ResourceRow> {
        let row = |(rank, samples): (RankIndex, &super::RankSamples)| {
            let rank = rank.rank(self.trace);
            let (process, own, helpers) = (rank.process()?, samples.callers, samples.helpers);
            Some(ResourceRow {
                rank: rank.number(),
                pid: process.id,
                cores: process.cores.clone(),
                busy_threads: process.busy_threads,
                has_stacks: process.sight >= Sight::Running,
                on_core_s: own.on_core + helpers.on_core,
                in_kernel_s: own.in_kernel + helpers.in_kernel,
                no_core_s: own.no_core + helpers.no_core,
                blocked_s: (own.seconds - own.on_core - own.no_core).max(0.0),
                faults: (own.faults + helpers.faults) as u64,
                read_bytes: (own.read + helpers.read) as u64,
                written_bytes: (own.written + helpers.written) as u64,
                resident_bytes: own.most_resident.max(helpers.most_resident) as u64,
            })
        };
        self.sampled().filter_map(row).collect()
    }
}
