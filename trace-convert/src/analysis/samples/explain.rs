//! Why some ranks take longer than others in the same code, and in which functions.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;
use trace_format::StackId;

use super::gather::{Key, Weight};
use super::stacks::{FunctionId, Link, Owner};
use super::{ByReason, Crowding, NamedFrame, Reason, Samples, Stretch};
use crate::analysis::numbers::{by_key, descending, ratio};
use crate::rank_index::RankIndex;
use crate::symbols;

/// A difference counts if it is this many standard errors. From nothing, that takes five samples.
const SIGNIFICANT: f64 = 2.2;

/// A reason counts if it has this many seconds, and this share of the time by which its ranks are late.
const LEAST_SECONDS: f64 = 0.03;
const LEAST_SHARE: f64 = 0.2;

/// A function is named if it has this share of the extra time, and no more are named than this.
const NOTABLE: f64 = 0.1;
const MOST_FUNCTIONS: usize = 5;

/// A function's callers are named in its place if this share of its extra time comes through other
/// callers than its usual time does.
const UNEVEN: f64 = 0.4;

/// A function in which a diagnosis has some of its extra time.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FunctionTime {
    /// The function, with the line that has the most of that time.
    #[serde(flatten)]
    pub frame: NamedFrame,
    /// The seconds, on an average one of the ranks.
    pub seconds: f64,
    /// The function of a library that it calls for most of that time, such as `write`.
    pub callee: Option<String>,
    /// What it does in that time.
    pub reason: Reason,
    /// Whether it is off the core for most of it.
    #[serde(skip)]
    pub(crate) is_blocked: bool,
    /// The text of its line, if the file is at hand.
    #[serde(skip)]
    pub(crate) source: Option<String>,
}

/// What the samples say of some extra time.
#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    pub reason: Reason,
    /// The largest first. There are none if the samples are too few.
    pub functions: Vec<FunctionTime>,
    /// Why there is no core, if that is the reason.
    pub crowding: Option<Crowding>,
}

impl Explanation {
    /// The same with the functions of another.
    pub fn with(mut self, other: Self) -> Self {
        self.functions = largest([self.functions, other.functions].concat());
        self
    }
}

/// Joins the entries of each function, and keeps the largest.
fn largest(all: Vec<FunctionTime>) -> Vec<FunctionTime> {
    let mut functions = Vec::<FunctionTime>::new();
    for time in descending(all, |it| it.seconds) {
        let is_same = |it: &&mut FunctionTime| {
            (&it.frame.function, it.reason) == (&time.frame.function, time.reason)
        };
        match functions.iter_mut().find(is_same) {
            Some(known) => known.seconds += time.seconds,
            None => functions.push(time),
        }
    }
    descending(functions, |it| it.seconds).into_iter().take(MOST_FUNCTIONS).collect()
}

/// The time of an average late rank, and of an average other one.
#[derive(Clone, Copy, Default)]
struct Contrast {
    late: Weight,
    others: Weight,
}

impl Contrast {
    fn add(&mut self, other: Self) {
        self.late.add(other.late);
        self.others.add(other.others);
    }

    fn extra(&self) -> f64 {
        self.late.seconds - self.others.seconds
    }

    fn is_significant(&self) -> bool {
        self.extra() > SIGNIFICANT * (self.late.variance + self.others.variance).sqrt()
    }
}

/// The samples of one stack.
struct Context<'a> {
    /// From the innermost frame that may be named.
    links: Vec<Link<'a>>,
    /// What that frame has called.
    callee: Option<FunctionId>,
    reason: Reason,
    is_blocked: bool,
    time: Contrast,
}

fn sum(contexts: &[&Context<'_>]) -> Contrast {
    let mut sum = Contrast::default();
    contexts.iter().for_each(|context| sum.add(context.time));
    sum
}

/// Which stretches of code count.
type Within<'f> = &'f dyn Fn(Option<Stretch>) -> bool;

impl<'a> Samples<'a> {
    /// What a rank's calling threads spent their time outside MPI on, in each stretch of code.
    pub fn by_stretch(&self, rank: RankIndex) -> BTreeMap<Stretch, ByReason<Weight>> {
        let mut stretches = BTreeMap::<_, ByReason<Weight>>::new();
        self.each_share(rank, |key, reason, weight| {
            if let Some(stretch) = key.stretch.filter(|_| !key.is_helper) {
                stretches.entry(stretch).or_default()[reason].add(weight);
            }
        });
        stretches
    }

    /// Why some late ranks take `lead` seconds longer than some others, if the samples tell.
    pub fn explain(
        &self,
        sides: [&[RankIndex]; 2],
        within: Within<'_>,
        lead: f64,
    ) -> Option<Explanation> {
        let (mut late, mut others, mut helpers) =
            (<ByReason>::default(), <ByReason>::default(), 0.0);
        let mut on_core = Contrast::default();
        self.each_contrast(sides, within, |key, reason, time| {
            if !key.is_helper {
                if reason != Reason::NoCore && !key.state.is_blocked() {
                    on_core.add(time);
                }
                late[reason] += time.late.seconds;
                others[reason] += time.others.seconds;
            } else if reason == Reason::Computing {
                helpers += time.extra();
            }
        });
        let mut extra = <ByReason>::default();
        Reason::ALL.into_iter().for_each(|it| extra[it] = late[it] - others[it]);
        // Where all ranks lack a core alike, more work takes more time without one.
        let usual = ratio(others[Reason::NoCore], on_core.others.seconds) * on_core.late.seconds;
        let starved = extra[Reason::NoCore].min(late[Reason::NoCore] - usual);
        let lead = lead - std::mem::take(&mut extra[Reason::NoCore]).max(0.0) + starved.max(0.0);
        // A thread that is blocked while others of its rank compute has joined them.
        if helpers > extra[Reason::Blocked] / 2.0 {
            let joined = std::mem::take(&mut extra[Reason::Blocked]).max(0.0);
            extra[Reason::Computing] += joined;
        }
        // A rank that runs longer is passed over more, so its want of a core must clearly lead.
        let sampled: f64 = Reason::ALL.into_iter().map(|it| extra[it].max(0.0)).sum();
        extra[Reason::NoCore] = if starved > 2.0 * sampled { starved } else { 0.0 };
        let counts = |&reason: &Reason| extra[reason] >= LEAST_SECONDS.max(LEAST_SHARE * lead);
        let reasons = descending(Reason::ALL.into_iter().filter(counts), |&it| extra[it]);
        let explanations =
            reasons.into_iter().map(|it| self.explanation(it, sides, within, extra[it]));
        explanations.reduce(Explanation::with)
    }

    /// Where `ranks` spend their time for one reason. The first has the most of it.
    pub fn locate(&self, reason: Reason, ranks: &[RankIndex]) -> Explanation {
        self.explanation(reason, [ranks, &[]], &|_| true, f64::INFINITY)
    }

    /// The functions are given no more than `most` seconds, although several threads may run them.
    fn explanation(
        &self,
        reason: Reason,
        sides: [&[RankIndex]; 2],
        within: Within<'_>,
        most: f64,
    ) -> Explanation {
        if reason == Reason::NoCore {
            let crowding = sides[0].first().and_then(|&rank| self.crowding(rank));
            return Explanation { reason, functions: Vec::new(), crowding };
        }
        let (mut stacks, mut all) = (HashMap::<_, Contrast>::default(), 0.0);
        self.each_contrast(sides, within, |key, found, time| {
            if found == reason && !self.functions.waits_for_team(key) {
                all += time.extra();
                let alike = key.stack.map(|stack| (stack, key.state.is_blocked()));
                alike.into_iter().for_each(|alike| stacks.entry(alike).or_default().add(time));
            }
        });
        let contexts =
            Vec::from_iter(by_key(stacks).into_iter().map(|it| self.context(reason, it)));
        let mut found = Vec::new();
        self.name(&Vec::from_iter(&contexts), 0, NOTABLE * all.max(0.0), &mut found);
        found.iter_mut().filter(|_| all > most).for_each(|it| it.seconds *= most / all);
        Explanation { reason, functions: largest(found), crowding: None }
    }

    /// Ranks without samples are left out, and with all of one side nothing is shown.
    fn each_contrast(
        &self,
        sides: [&[RankIndex]; 2],
        within: Within<'_>,
        mut visit: impl FnMut(&Key, Reason, Contrast),
    ) {
        let sampled = sides.map(|ranks| ranks.iter().filter(|&&rank| self.ranks[rank].is_some()));
        let counts = sampled.clone().map(Iterator::count);
        if counts[1] == 0 && !sides[1].is_empty() {
            return;
        }
        for (side, ranks) in sampled.into_iter().enumerate() {
            for &rank in ranks {
                self.each_share(rank, |key, reason, weight| {
                    let mut both = [Weight::default(); 2];
                    both[side] = weight.times(1.0 / counts[side] as f64);
                    if within(key.stretch) {
                        visit(key, reason, Contrast { late: both[0], others: both[1] });
                    }
                });
            }
        }
    }

    /// A stack that has any of the user's own code is named from there.
    fn context(
        &self,
        reason: Reason,
        ((stack, is_blocked), time): ((StackId, bool), Contrast),
    ) -> Context<'a> {
        let (mut links, callee) = self.functions.named(stack);
        let first = links.iter().position(|link| link.owner == Owner::User).unwrap_or(0);
        let callee = links.drain(..first).next_back().map(|link| link.function).or(callee);
        Context { links, callee, reason, is_blocked, time }
    }

    /// Adds to `found` the functions at `depth` that have at least `least` seconds of extra time.
    fn name(
        &self,
        contexts: &[&Context<'_>],
        depth: usize,
        least: f64,
        found: &mut Vec<FunctionTime>,
    ) {
        for group in by_function(contexts, depth) {
            let (time, before) = (sum(&group), found.len());
            if time.extra() < least {
                continue;
            }
            // A routine that all code uses is not to blame if only one caller uses it more.
            let branch = (depth + 1..)
                .map(|depth| (depth, by_function(&group, depth)))
                .find(|it| it.1.len() != 1);
            if let Some((outer, _)) = branch.filter(|(_, callers)| is_uneven(callers, time)) {
                self.name(&group, outer, least, found);
            }
            if found.len() == before && time.is_significant() {
                found.extend(self.describe(&group, depth, time.extra()));
            }
        }
    }

    fn describe(&self, group: &[&Context<'_>], depth: usize, seconds: f64) -> Option<FunctionTime> {
        let (mut lines, mut callees) = (BTreeMap::new(), BTreeMap::<_, f64>::new());
        for Context { links, callee, time, .. } in group {
            let link = links[depth];
            // A routine that is passed over is of no more interest than its caller's line.
            let callee = callee.filter(|_| depth == 0);
            lines.entry((&link.frame.file, link.frame.line)).or_insert((0.0, link)).0 +=
                time.extra();
            *callees.entry(callee).or_default() += time.extra();
        }
        let blocked: f64 = group.iter().filter(|it| it.is_blocked).map(|it| it.time.extra()).sum();
        let (_, link) = *descending(lines.into_values(), |line| line.0).first()?;
        let callee =
            callees.into_iter().find(|callee| 2.0 * callee.1 > seconds).and_then(|it| it.0);
        // A template of the C++ library that cannot be demangled tells nothing.
        let callee = callee.map(|callee| self.functions.name(callee));
        Some(FunctionTime {
            frame: self.frame(link),
            seconds,
            callee: callee.filter(|name| !name.starts_with("ZS")).map(str::to_owned),
            reason: group[0].reason,
            is_blocked: 2.0 * blocked > seconds,
            source: symbols::quote(self.trace, link.frame),
        })
    }
}

/// Those that are too short to have a frame at `depth` are left out.
fn by_function<'c, 'a>(contexts: &[&'c Context<'a>], depth: usize) -> Vec<Vec<&'c Context<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &context in contexts {
        context
            .links
            .get(depth)
            .into_iter()
            .for_each(|it| groups.entry(it.function).or_default().push(context));
    }
    groups.into_values().collect()
}

/// Whether the extra time comes through other `callers` than the other ranks' time does.
fn is_uneven(callers: &[Vec<&Context<'_>>], all: Contrast) -> bool {
    let has_baseline = Contrast { late: all.others, others: Weight::default() }.is_significant();
    let surplus = |caller: Contrast| {
        (ratio(caller.extra(), all.extra()) - ratio(caller.others.seconds, all.others.seconds))
            .max(0.0)
    };
    has_baseline && callers.iter().map(|caller| surplus(sum(caller))).sum::<f64>() >= UNEVEN
}
