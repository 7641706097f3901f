//! Deciding whether a job hangs, and because of which ranks.
//!
//! A deadlock is proven if some calls stay blocked even though every rank that might still act
//! does. Anything less is a hang only once it has lasted far longer than it ever has before.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use trace_format::SiteId;
use trace_format::mpi::Operation;

use super::actors::{Absentee, Actor, Waiter, cast};
use super::collectives::{OperationId, members, variants};
use super::graph::Node;
use super::{Absence, Absent, Blocked, Hang, HangKind, Scene, Variant, host};
use crate::analysis::site::NamedSite;

/// The hang, if there is one. With `patience`, whatever has lasted that many seconds is overdue.
pub(super) fn reach(scene: &Scene<'_>, patience: Option<f64>) -> Option<Hang> {
    let (graph, actors) = cast(scene, patience);
    let stuck_unless = |goes_on: fn(&Actor<'_, '_>) -> bool| {
        let free: HashSet<_> = actors.iter().filter(|(_, it)| goes_on(it)).map(|it| it.0).collect();
        graph.reduce(|node| free.contains(&node))
    };
    let deadlocked = stuck_unless(|actor| !matches!(actor, Actor::Waiter(it) if it.is_certain));
    let stuck = stuck_unless(|actor| !actor.is_stuck());

    let hung: Vec<_> = (actors.iter())
        .filter_map(|&(node, ref actor)| match actor {
            Actor::Waiter(it) if deadlocked[node] || stuck[node] && it.is_overdue => {
                Some((node, it))
            }
            _ => None,
        })
        .collect();
    let mut starts: Vec<_> = hung.iter().map(|&(node, _)| node).collect();
    if starts.is_empty() {
        // If the caller knows that it is a hang, ranks that nobody waits for are to blame too.
        patience.filter(|_| actors.iter().all(|&(node, _)| stuck[node]))?;
        starts = actors.iter().map(|&(node, _)| node).collect();
    }
    let is_deadlock = starts.iter().any(|&node| deadlocked[node]);
    let holding = if is_deadlock { &deadlocked } else { &stuck };
    let (awaited, knots) = (graph.search(&starts, &stuck), graph.knots(holding));

    let mut rows = Rows { scene, sites: HashMap::default() };
    let (mut ranks, mut blocked, mut absent) = (Vec::new(), Vec::new(), Vec::new());
    for &(node, ref actor) in &actors {
        let (Actor::Waiter(Waiter { rank, .. }) | Actor::Absentee(Absentee { rank, .. })) = actor;
        ranks.extend((awaited[node].is_some() && knots[node]).then_some(*rank));
        match actor {
            Actor::Waiter(it) if stuck[node] => blocked.push(rows.blocked(it)),
            Actor::Absentee(it) if awaited[node].is_some() => absent.push(rows.absent(it)),
            _ => {}
        }
    }
    if let Some((waiter, hosts)) = stranded(scene, &hung)
        && let Some(row) =
            blocked.iter_mut().find(|it| (it.rank, it.thread) == (waiter.rank, waiter.thread))
    {
        row.undelivered = Some(hosts);
    }
    ranks.dedup();
    // A thread that may only be idle, beside one that is blocked, is no culprit.
    absent.retain(|absent| blocked.binary_search_by_key(&absent.rank, |call| call.rank).is_err());
    absent.dedup_by_key(|absent| absent.rank);

    let outside = absent.iter().filter(|absent| absent.reason != Absence::Unrecorded);
    let outside: Vec<_> = outside.map(|absent| absent.rank).collect();
    let (mut cycle, mut differing) = (Vec::new(), Vec::new());
    let kind = if let Some(id) = mismatch(scene, &hung, outside.is_empty()) {
        let arrivals = scene.collectives.arrivals(id).unwrap_or_default();
        differing = variants(scene.trace, arrivals, |it| it.signature);
        ranks = odd_ranks(&differing);
        HangKind::Mismatch
    } else if !is_deadlock && !outside.is_empty() {
        ranks = outside;
        HangKind::OutsideMpi
    } else {
        let is_rank = |node| node < scene.trace.world_size() as Node;
        let nodes = ranks.first().map(|&rank| graph.cycle(rank as Node, holding, is_rank));
        cycle.extend(nodes.into_iter().flatten().map(|node| node as u32));
        if is_deadlock { HangKind::Deadlock } else { HangKind::Unknown }
    };
    let mut groups = hung.iter().flat_map(|(_, waiter)| &waiter.need.ids).map(|id| id.0);
    let origin = groups
        .find_map(|group| scene.collectives.origin(group))
        .filter(|_| kind != HangKind::OutsideMpi);
    let origin = variants(scene.trace, origin.unwrap_or_default(), |it| it.site);
    Some(Hang { kind, ranks, cycle, blocked, absent, differing, origin })
}

/// An operation in which calls differed, and that a hung call is part of. Such calls can also
/// return and upset later ones, so an earlier one on the same communicator may be allowed.
fn mismatch(
    scene: &Scene<'_>,
    hung: &[(Node, &Waiter<'_, '_>)],
    allows_earlier: bool,
) -> Option<OperationId> {
    let found = hung.iter().flat_map(|(_, waiter)| &waiter.need.ids).filter_map(|&id| {
        let first = scene.collectives.mismatch(id.0)?;
        (first == id || first < id && allows_earlier).then_some((first != id, first))
    });
    found.min().map(|(_, id)| id)
}

/// A call that is stuck in a collective operation which all members have entered, and which one on
/// another host has left. So what that host sent has not arrived. It comes with the two hosts.
fn stranded<'a, 's, 't>(
    scene: &Scene<'_>,
    hung: &[(Node, &'a Waiter<'s, 't>)],
) -> Option<(&'a Waiter<'s, 't>, [String; 2])> {
    let (trace, waiters) = (scene.trace, hung.iter().map(|it| it.1));
    let lacks_nobody = |it: &&Waiter<'_, '_>| {
        let operation = trace.category(it.call.at.category).operation();
        matches!(operation, Some(Operation::Collective(_))) && it.need.ranks.is_empty()
    };
    let waiter = waiters.clone().find(lacks_nobody)?;
    let (id, to) = (waiter.need.ids.first()?, host(trace, waiter.rank)?);
    let members = id.0.members(trace);
    let ahead =
        waiters.filter(|it| !it.need.ids.contains(id) && members.binary_search(&it.rank).is_ok());
    let from = ahead.filter_map(|it| host(trace, it.rank)).find(|from| *from != to)?;
    Some((waiter, [from, to]))
}

/// Makes the rows of a hang, which share their sites.
struct Rows<'s, 't> {
    scene: &'s Scene<'t>,
    sites: HashMap<SiteId, Arc<NamedSite>>,
}

impl Rows<'_, '_> {
    fn blocked(&mut self, waiter: &Waiter<'_, '_>) -> Blocked {
        let Waiter { rank, thread, call, ref need, seconds, .. } = *waiter;
        let trace = self.scene.trace;
        // A small set is worth a copy without the rank itself, which a wildcard includes.
        let is_itself_listed = (2..=super::MOST_LISTED).contains(&need.ranks.len()) && need.is_any;
        let others = need.ranks.iter().copied().filter(|&other| other != rank);
        Blocked {
            rank,
            thread,
            call: self.scene.trace.category(call.at.category).name().to_owned(),
            waits_for: if is_itself_listed { others.collect() } else { Arc::clone(&need.ranks) },
            waits_for_any: need.is_any,
            tag: need.tag,
            site: self.site(call.at.site),
            communicator: need.comm.index(),
            created_at: self.site(self.scene.ranks.created_at.get(&need.comm).copied()),
            peer_as_named: match need.ranks[..] {
                [peer] if need.tag.is_some() => {
                    let position = members(trace, need.comm).iter().position(|&it| it == peer);
                    position.map(|it| it as u32).filter(|&it| it != peer)
                }
                _ => None,
            },
            undelivered: (need
                .sent_by
                .and_then(|sender| Some([host(trace, sender)?, host(trace, rank)?])))
            .filter(|[from, to]| from != to),
            blocked_s: seconds,
            polling: call.polling.is_some(),
            near_miss: need.near_miss,
            want: need.want,
            operation: need.operation.map(str::to_owned),
        }
    }

    fn absent(&mut self, absentee: &Absentee<'_, '_>) -> Absent {
        let Absentee { rank, reason, thread, seconds: outside_s, .. } = *absentee;
        let name = |category| self.scene.trace.category(category).name().to_owned();
        let last = thread.and_then(|it| it.call.as_ref().map(|call| call.at).or(it.last_call));
        let (trace, position) = (self.scene.trace, self.scene.trace.position(rank));
        let state = position
            .filter(|_| reason == Absence::InOwnCode)
            .map(|it| &self.scene.ranks.states[it]);
        let seen = state
            .zip(thread)
            .map(|(state, it)| state.sightings.of_thread(trace, it.number, it.last_seen));
        Absent {
            rank,
            pid: position.and_then(|it| trace.ranks()[it].process()).map(|process| process.id),
            seen: seen.unwrap_or_default(),
            other_threads: state
                .map(|it| it.sightings.of_helpers(trace, it.last_time))
                .unwrap_or_default(),
            host: host(self.scene.trace, rank),
            reason,
            outside_s,
            after: last.map(|call| name(call.category)),
            state: thread.and_then(|thread| thread.state()).map(name),
            site: self.site(last.and_then(|call| call.site)),
        }
    }

    fn site(&mut self, id: Option<SiteId>) -> Option<Arc<NamedSite>> {
        let site = self.scene.trace.sites().get(id?.index())?;
        Some(Arc::clone(
            self.sites.entry(id?).or_insert_with(|| Arc::new(NamedSite::of(Some(site)))),
        ))
    }
}

/// The ranks outside the commonest variant or, if none is the commonest, all.
pub(in crate::analysis) fn odd_ranks(variants: &[Variant]) -> Vec<u32> {
    let has_commonest =
        matches!(variants, [first, second, ..] if first.ranks.len() > second.ranks.len());
    let odd = variants.iter().skip(has_commonest.into());
    let mut ranks: Vec<_> = odd.flat_map(|variant| variant.ranks.iter().copied()).collect();
    ranks.sort_unstable();
    ranks
}
