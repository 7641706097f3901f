//! Deciding whether a job hangs, and because of which ranks.
//!
//! A deadlock is proven if some calls stay blocked even though every rank that might still act
//! does. Anything less is a hang only once it has lasted far longer than it ever has before.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use trace_format::{Ending, SiteId, Time};

use super::collectives::{Arrival, Turn};
use super::graph::{Gate, Graph, Node};
use super::needs::{Need, Needs};
use super::threads::{Call, RankState, Thread};
use super::{Absence, Absent, Blocked, Hang, HangKind, Scene, Variant, Want};
use crate::analysis::site::SiteKeys;

/// The seconds for which a call must have been blocked to count. In less, MPI may just not have
/// buffered a send yet.
const SETTLED: f64 = 0.25;

/// Something is overdue after this many seconds, this many times the longest that it has taken
/// before, and this share of the run so far, up to a limit.
const LEAST_PATIENCE: f64 = 1.0;
const TIMES_LONGEST: f64 = 3.0;
const SHARE_OF_RUN: f64 = 0.05;
const MOST_FOR_SHARE: f64 = 60.0;

/// The seconds by which a rank's last sign of life must precede another's for it to count as dead.
const DEAD_AFTER: f64 = 1.0;

/// The most seconds from one call to the next in a loop that is taken to do nothing but poll.
const TIGHT_PERIOD: f64 = 50e-6;

/// What a node of the graph stands for, if it is a thread or a rank without a log.
enum Actor<'s, 't> {
    Blocked(Waiter<'s, 't>),
    Absent {
        rank: u32,
        reason: Absence,
        thread: Option<&'s Thread<'t>>,
        seconds: f64,
        is_overdue: bool,
    },
}

impl Actor<'_, '_> {
    /// Whether it will not go on of its own accord, as far as can be told.
    fn is_stuck(&self) -> bool {
        match self {
            Self::Blocked(waiter) => waiter.is_certain || waiter.is_overdue,
            Self::Absent { is_overdue, .. } => *is_overdue,
        }
    }
}

struct Waiter<'s, 't> {
    rank: u32,
    thread: u32,
    call: &'s Call<'t>,
    need: Need,
    seconds: f64,
    is_overdue: bool,
    /// Whether it surely cannot go on without what it needs.
    is_certain: bool,
}

struct Judge<'s, 't> {
    scene: &'s Scene<'t>,
    patience: Option<f64>,
    graph: Graph,
    actors: Vec<(Node, Actor<'s, 't>)>,
    sites: HashMap<SiteId, Arc<SiteKeys>>,
}

/// The hang, if there is one. With `patience`, whatever has lasted that many seconds is overdue.
pub fn reach(scene: &Scene<'_>, patience: Option<f64>) -> Option<Hang> {
    let mut judge = Judge {
        scene,
        patience,
        graph: Graph::default(),
        actors: Vec::new(),
        sites: HashMap::default(),
    };
    judge.build();
    judge.decide()
}

impl<'s, 't> Judge<'s, 't> {
    fn build(&mut self) {
        let Scene { trace, ranks, ends, .. } = self.scene;
        let mut needs = Needs::new(self.scene);
        let end = ends.iter().copied().reduce(Time::max).unwrap_or_default();
        for rank in 0..trace.world_size() {
            let absent = |reason, thread| {
                vec![Actor::Absent { rank, reason, thread, seconds: 0.0, is_overdue: true }]
            };
            let log = trace
                .position(rank)
                .map(|at| (trace.ranks()[at].ending(), &ranks.states[at], ends[at]));
            let actors = match log {
                Some((Ending::Finished, ..)) => absent(Absence::Finished, None),
                Some((Ending::Alive, state, last))
                    if !state.is_paused && !state.threads.is_empty() =>
                {
                    let actors: Vec<_> = (state.threads.iter())
                        .map(|(&number, it)| self.actor((rank, number), it, state, &mut needs))
                        .collect();
                    // If it was stuck before it died, its death is not the cause.
                    if end - last > DEAD_AFTER && !actors.iter().all(Actor::is_stuck) {
                        absent(Absence::Died, state.threads.values().next())
                    } else {
                        actors
                    }
                }
                _ => absent(Absence::Unrecorded, None),
            };
            let mut nodes = Vec::new();
            for actor in actors {
                let node = needs.graph.add(match &actor {
                    Actor::Blocked(waiter) => waiter.need.gate.clone(),
                    Actor::Absent { .. } => Gate::Leaf,
                });
                nodes.push(node);
                self.actors.push((node, actor));
            }
            needs.graph.set(rank as Node, Gate::Any(nodes));
        }
        self.graph = needs.graph;
    }

    fn actor(
        &self,
        (rank, number): (u32, u32),
        thread: &'s Thread<'t>,
        state: &'s RankState<'t>,
        needs: &mut Needs<'_, 't>,
    ) -> Actor<'s, 't> {
        let now = state.last_time;
        let is_overdue = |seconds: f64, longest: f64| match self.patience {
            Some(patience) => seconds >= patience,
            None => {
                let run = state.first_time.map_or(0.0, |first| now - first);
                let least = (SHARE_OF_RUN * run).clamp(LEAST_PATIENCE, MOST_FOR_SHARE);
                seconds >= least.max(TIMES_LONGEST * longest)
            }
        };
        // A loop is still polling if it has not been silent for much longer than between its calls.
        let polls = thread.polls.as_ref().filter(|polls| {
            polls.polling.is_some_and(|(sum, end)| {
                let period = (end - polls.start) / sum.calls.saturating_sub(1).max(1) as f64;
                now - end < SETTLED.max(TIMES_LONGEST * period)
            })
        });
        let Some(call) = thread.call.as_ref().or(polls) else {
            let seconds = now - thread.last_seen;
            let is_overdue = is_overdue(seconds, state.own_code.at(thread.last_call));
            return Actor::Absent {
                rank,
                reason: Absence::InOwnCode,
                thread: Some(thread),
                seconds,
                is_overdue,
            };
        };
        let (need, seconds) = (needs.of(call, state), now - call.start);
        // A loop that does other things between its calls may end of its own accord.
        let only_waits = call.polling.is_none_or(|(sum, end)| {
            sum.elsewhere < (end - call.start) / 2.0
                || end - call.start < TIGHT_PERIOD * sum.calls as f64
        });
        let is_overdue = is_overdue(seconds, state.calls.at(Some(call.spot)));
        // Even one that only polls may have a time limit, so it must be overdue too.
        let is_certain = need.want != Want::Unknown
            && only_waits
            && seconds >= SETTLED
            && (is_overdue || call.polling.is_none());
        Actor::Blocked(Waiter { rank, thread: number, call, need, seconds, is_overdue, is_certain })
    }

    /// For each node, whether it stays stuck if the actors that `goes_on` picks go on.
    fn reduce(&self, goes_on: impl Fn(&Actor<'_, '_>) -> bool) -> Vec<bool> {
        let free: foldhash::HashSet<_> =
            self.actors.iter().filter(|(_, actor)| goes_on(actor)).map(|&(node, _)| node).collect();
        self.graph.reduce(|node| free.contains(&node))
    }

    fn waiters(&self) -> impl Iterator<Item = (Node, &Waiter<'s, 't>)> {
        self.actors.iter().filter_map(|(node, actor)| match actor {
            Actor::Blocked(waiter) => Some((*node, waiter)),
            Actor::Absent { .. } => None,
        })
    }

    fn decide(&mut self) -> Option<Hang> {
        let deadlocked = self.reduce(|actor| !matches!(actor, Actor::Blocked(it) if it.is_certain));
        let stuck = self.reduce(|actor| !actor.is_stuck());
        let is_deadlock = self.waiters().any(|(node, _)| deadlocked[node]);
        let is_witness =
            |node: Node, it: &Waiter<'_, '_>| deadlocked[node] || stuck[node] && it.is_overdue;
        let mut witnesses: Vec<_> = self
            .waiters()
            .filter(|&(node, it)| is_witness(node, it))
            .map(|(node, _)| node)
            .collect();
        let mismatch = self.mismatch(&stuck, &deadlocked);
        if witnesses.is_empty() && mismatch.is_none() {
            // If the caller knows that it is a hang, ranks that nobody waits for are to blame too.
            let all_are_stuck = self.actors.iter().all(|&(node, _)| stuck[node]);
            self.patience.filter(|_| all_are_stuck)?;
            witnesses = self.actors.iter().map(|&(node, _)| node).collect();
        }

        let holding = if is_deadlock { &deadlocked } else { &stuck };
        let (reached, knots) = (self.graph.search(&witnesses, holding), self.graph.knots(holding));
        let is_cause = |node: Node| reached[node].is_some() && knots[node];
        let reached_at_all = self.graph.search(&witnesses, &stuck);
        let mut hang = Hang {
            kind: HangKind::Unknown,
            ranks: Vec::new(),
            cycle: Vec::new(),
            blocked: Vec::new(),
            absent: Vec::new(),
            differing: Vec::new(),
        };
        let mut is_in_call = vec![false; self.scene.trace.world_size() as usize];
        for (node, actor) in std::mem::take(&mut self.actors) {
            match actor {
                Actor::Blocked(waiter) if stuck[node] => {
                    is_in_call[waiter.rank as usize] = true;
                    hang.ranks.extend(is_cause(node).then_some(waiter.rank));
                    hang.blocked.push(self.blocked(&waiter));
                }
                Actor::Absent { rank, reason, thread, seconds, .. }
                    if reached_at_all[node].is_some() =>
                {
                    hang.ranks.extend(is_cause(node).then_some(rank));
                    hang.absent.push(self.absent(rank, reason, thread, seconds));
                }
                _ => {}
            }
        }
        hang.ranks.dedup();
        // A thread that waits for work beside one that is blocked is no culprit.
        hang.absent.retain(|absent| !is_in_call[absent.rank as usize]);
        hang.absent.dedup_by_key(|absent| absent.rank);

        let outside = hang.absent.iter().filter(|absent| absent.reason != Absence::Unrecorded);
        let outside: Vec<_> = outside.map(|absent| absent.rank).collect();
        if let Some((turn, _)) =
            mismatch.filter(|&(_, is_current)| is_current || outside.is_empty())
        {
            hang.differing = self.variants(turn);
            (hang.kind, hang.ranks) = (HangKind::Mismatch, odd_ranks(&hang.differing));
        } else if !is_deadlock && !outside.is_empty() {
            (hang.kind, hang.ranks) = (HangKind::OutsideMpi, outside);
        } else {
            hang.kind = if is_deadlock { HangKind::Deadlock } else { HangKind::Unknown };
            let nodes = hang.ranks.first().map(|&rank| self.graph.cycle(rank as Node, holding));
            let ranks = nodes.into_iter().flatten().filter(|&node| node < is_in_call.len());
            hang.cycle = ranks.map(|node| node as u32).collect();
        }
        Some(hang)
    }

    /// The first operation in which calls differed, on a communicator on which a call is stuck, and
    /// whether that call is part of it.
    fn mismatch(&self, stuck: &[bool], deadlocked: &[bool]) -> Option<(Turn, bool)> {
        let turns = self
            .waiters()
            .flat_map(|(node, it)| it.need.turns.iter().map(move |turn| (node, it, turn)));
        let found = turns.filter_map(|(node, waiter, turn)| {
            let first = self.scene.collectives.mismatch(turn.0).filter(|first| first <= turn)?;
            let is_hung = deadlocked[node] || stuck[node] && waiter.is_overdue;
            is_hung.then_some((first, first == *turn))
        });
        found.min_by_key(|&(turn, is_current)| (!is_current, turn))
    }

    fn variants(&mut self, turn: Turn) -> Vec<Variant> {
        let mut groups: Vec<(Arrival<'_>, Vec<u32>)> = Vec::new();
        let mut arrivals = self.scene.collectives.arrivals(turn).unwrap_or_default().to_vec();
        arrivals.sort_by_key(|arrival| arrival.rank);
        for arrival in arrivals {
            match groups.iter_mut().find(|(first, _)| first.signature == arrival.signature) {
                Some((_, ranks)) => ranks.push(arrival.rank),
                None => groups.push((arrival, vec![arrival.rank])),
            }
        }
        groups.sort_by_key(|(_, ranks)| Reverse(ranks.len()));
        let variant = |(Arrival { signature, site, .. }, ranks): (Arrival<'_>, _)| Variant {
            ranks,
            call: signature.name.to_owned(),
            root: signature.root,
            bytes: signature.bytes,
            site: self.site(site),
        };
        groups.into_iter().map(variant).collect()
    }

    fn blocked(&mut self, waiter: &Waiter<'_, '_>) -> Blocked {
        let Waiter { rank, thread, call, ref need, seconds, .. } = *waiter;
        // A small set is worth a copy without the rank itself, which a wildcard includes.
        let is_itself_listed = (2..=super::MOST_LISTED).contains(&need.ranks.len()) && need.is_any;
        let others = need.ranks.iter().copied().filter(|&other| other != rank);
        Blocked {
            rank,
            thread,
            call: self.scene.trace.category(call.spot.0).name().to_owned(),
            waits_for: if is_itself_listed { others.collect() } else { Arc::clone(&need.ranks) },
            waits_for_any: need.is_any,
            tag: need.tag,
            site: self.site(call.spot.1),
            communicator: need.comm.index(),
            blocked_s: seconds,
            polling: call.polling.is_some(),
            near_miss: need.near_miss,
            want: need.want,
        }
    }

    fn absent(
        &mut self,
        rank: u32,
        reason: Absence,
        thread: Option<&Thread<'_>>,
        outside_s: f64,
    ) -> Absent {
        let name = |category| self.scene.trace.category(category).name().to_owned();
        let last = thread.and_then(|it| it.call.as_ref().map(|call| call.spot).or(it.last_call));
        Absent {
            rank,
            reason,
            outside_s,
            after: last.map(|(category, _)| name(category)),
            state: thread.and_then(|thread| thread.states.last().copied()).map(name),
            site: self.site(last.and_then(|(_, site)| site)),
        }
    }

    fn site(&mut self, id: Option<SiteId>) -> Option<Arc<SiteKeys>> {
        let site = self.scene.trace.sites().get(id?.index())?;
        Some(Arc::clone(
            self.sites.entry(id?).or_insert_with(|| Arc::new(SiteKeys::of(Some(site)))),
        ))
    }
}

/// The ranks outside the commonest variant or, if none is the commonest, all.
fn odd_ranks(variants: &[Variant]) -> Vec<u32> {
    let has_commonest =
        matches!(variants, [first, second, ..] if first.ranks.len() > second.ranks.len());
    let odd = variants.iter().skip(has_commonest.into());
    let mut ranks: Vec<_> = odd.flat_map(|variant| variant.ranks.iter().copied()).collect();
    ranks.sort_unstable();
    ranks
}
