//! Deciding whether a job hangs, and because of which ranks.
//!
//! A deadlock is proven if some calls stay blocked even though every rank that might still act
//! does. Anything less is a hang only once it has lasted far longer than it ever has before.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use trace_format::SiteId;

use super::actors::{Absentee, Actor, Waiter, cast};
use super::collectives::{Arrival, Turn};
use super::graph::Node;
use super::{Absence, Absent, Blocked, Hang, HangKind, Scene, Variant};
use crate::analysis::site::SiteKeys;
use crate::sorting::sort_by_key;

/// The hang, if there is one. With `patience`, whatever has lasted that many seconds is overdue.
pub fn reach(scene: &Scene<'_>, patience: Option<f64>) -> Option<Hang> {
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
    ranks.dedup();
    // A thread that may only be idle, beside one that is blocked, is no culprit.
    absent.retain(|absent| blocked.binary_search_by_key(&absent.rank, |call| call.rank).is_err());
    absent.dedup_by_key(|absent| absent.rank);

    let outside = absent.iter().filter(|absent| absent.reason != Absence::Unrecorded);
    let outside: Vec<_> = outside.map(|absent| absent.rank).collect();
    let (mut cycle, mut differing) = (Vec::new(), Vec::new());
    let kind = if let Some(turn) = mismatch(scene, &hung, outside.is_empty()) {
        differing = rows.variants(turn);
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
    Some(Hang { kind, ranks, cycle, blocked, absent, differing })
}

/// An operation in which calls differed, and that a hung call is part of. Such calls can also
/// return and upset later ones, so an earlier one on the same communicator may be allowed.
fn mismatch(
    scene: &Scene<'_>,
    hung: &[(Node, &Waiter<'_, '_>)],
    allows_earlier: bool,
) -> Option<Turn> {
    let found = hung.iter().flat_map(|(_, waiter)| &waiter.need.turns).filter_map(|&turn| {
        let first = scene.collectives.mismatch(turn.0)?;
        (first == turn || first < turn && allows_earlier).then_some((first != turn, first))
    });
    found.min().map(|(_, turn)| turn)
}

/// Makes the rows of a hang, which share their sites.
struct Rows<'s, 't> {
    scene: &'s Scene<'t>,
    sites: HashMap<SiteId, Arc<SiteKeys>>,
}

impl Rows<'_, '_> {
    fn variants(&mut self, turn: Turn) -> Vec<Variant> {
        let mut groups: Vec<(Arrival<'_>, Vec<u32>)> = Vec::new();
        let mut arrivals = self.scene.collectives.arrivals(turn).unwrap_or_default().to_vec();
        sort_by_key(&mut arrivals, |arrival| arrival.rank);
        for arrival in arrivals {
            match groups.iter_mut().find(|(first, _)| first.signature == arrival.signature) {
                Some((_, ranks)) => ranks.push(arrival.rank),
                None => groups.push((arrival, vec![arrival.rank])),
            }
        }
        sort_by_key(&mut groups, |(_, ranks)| Reverse(ranks.len()));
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
            operation: need.operation.map(str::to_owned),
        }
    }

    fn absent(&mut self, absentee: &Absentee<'_, '_>) -> Absent {
        let Absentee { rank, reason, thread, seconds: outside_s, .. } = *absentee;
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
