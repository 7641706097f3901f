//! Pairing messages rightly behind the sends and receives that MPE does not log.
//!
//! Halves pair by their order, so one that is missing would shift every later pair of its channel.
//! The calls show when and on which communicator halves are missing, and the counts show on which
//! channels. Where that settles the pairs, receives are amended to find their own sends. Where it
//! does not, they get no arrow.

mod alignment;
mod amendment;
mod bounds;
mod calls;
mod losses;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

pub(crate) use amendment::Amended;
pub(super) use amendment::{Amendment, Change};
pub(super) use calls::UNPAIRED;
pub(crate) use losses::realign;

use super::Shared;
use crate::timeline::Channel;
use crate::{CommId, Direction, Fact, Pairing, Time, Trace, Warnings};
use bounds::Pool;
use calls::{Call, Turn, Unlogged, scan};

/// The rank and communicator of some halves, and whether they are sends.
type Side = (u32, CommId, bool);

/// The logged halves of a channel that may lack some.
#[derive(Default)]
struct Uneven {
    sends: Vec<Turn>,
    /// Each with its event's number and time.
    receives: Vec<(Turn, u64, Time)>,
    /// Whether an earlier merge has stored its amendments.
    is_amended: bool,
}

/// Gives `trace` its amendments and the warnings about them. It reads no event unless the trace has
/// a call that MPE logs wrongly, or non-blocking receives and more sends than receives, or a gap.
/// A part of a run takes the amendments that were found for the whole, which are in `shared`.
pub(crate) fn amend(trace: &mut Trace, shared: Option<&Shared>) {
    let Some(streams) = trace.clog2_mut() else { return };
    if let Some(shared) = shared {
        return streams.amendments = shared.amendments();
    }
    if streams.skipped.is_some() || streams.files.iter().any(|file| file.preamble.is_packed) {
        return;
    }
    let has_more_sends = streams.has_more_sends();
    let hides_halves = amend_unlogged(trace, has_more_sends);
    let holed = trace.ranks().iter().filter(|rank| rank.gap.is_some());
    let holed: BTreeSet<_> = holed.map(|rank| rank.number()).collect();
    if !holed.is_empty() {
        realign(trace, &|link| link.iter().any(|rank| holed.contains(rank)), hides_halves);
    }
}

/// Returns whether any half was not logged.
fn amend_unlogged(trace: &mut Trace, has_more_sends: bool) -> bool {
    let calls: Vec<_> = trace.categories().iter().map(Call::of).collect();
    let is_suspect = |call: &Call| match call {
        Call::Irecv => has_more_sends,
        call => matches!(call, Call::Ibsend | Call::Mrecv | Call::Imrecv),
    };
    if trace.knows(Fact::EveryMessage) || !calls.iter().flatten().any(is_suspect) {
        return false;
    }

    let mut unlogged = BTreeMap::<Side, Vec<Unlogged>>::new();
    for position in 0..trace.ranks().len() {
        let rank = trace.ranks()[position].number();
        let findings = scan(trace, &calls, rank, &mut |_, _, _, _| {});
        for halves in findings.unlogged.into_iter().filter(|halves| halves.count > 0) {
            let side = (rank, halves.comm, halves.direction == Direction::Send);
            unlogged.entry(side).or_default().push(halves);
        }
        add(trace, findings.amendments.into_iter().map(|amendment| (rank, amendment)));
    }
    if unlogged.is_empty() {
        return false;
    }

    let channels = uneven_channels(trace, &calls, &unlogged);
    let (amendments, warnings) = settle(trace, &unlogged, &channels);
    trace.warnings.merge(warnings);
    add(trace, amendments);
    true
}

fn add(trace: &mut Trace, amendments: impl IntoIterator<Item = (u32, Amendment)>) {
    let Some(streams) = trace.clog2_mut() else { return };
    let mut ranks = BTreeSet::new();
    for (rank, amendment) in amendments {
        streams.amendments.entry(rank).or_default().push(amendment);
        ranks.insert(rank);
    }
    for rank in ranks {
        streams.amendments.entry(rank).or_default().sort_by_key(|amendment| amendment.event);
    }
}

/// The side of a channel that has fewer halves, if it has `surplus` more sends than receives.
fn short_side(channel: &Channel, surplus: i64) -> Side {
    if surplus < 0 { (channel.from, channel.comm, true) } else { (channel.to, channel.comm, false) }
}

/// The channels that lack halves on a side that has some `unlogged`.
fn uneven_channels(
    trace: &Trace,
    calls: &[Option<Call>],
    unlogged: &BTreeMap<Side, Vec<Unlogged>>,
) -> BTreeMap<Channel, Uneven> {
    let mut surpluses = HashMap::<Channel, i64>::default();
    for rank in trace.ranks() {
        scan(trace, calls, rank.number(), &mut |event, half, _, _| {
            let has_peer = half.peer.is_some_and(|peer| trace.position(peer).is_some());
            if let Some(channel) = Channel::of(event.place, half)
                && has_peer
                && half.pairing != UNPAIRED
            {
                let surplus = surpluses.entry(channel).or_default();
                *surplus += if half.direction == Direction::Send { 1 } else { -1 };
            }
        });
    }
    // An unlogged send and an unlogged receive of one channel leave its counts equal.
    surpluses.retain(|channel, &mut surplus| {
        let has_unlogged = |surplus| unlogged.contains_key(&short_side(channel, surplus));
        if surplus == 0 { has_unlogged(-1) && has_unlogged(1) } else { has_unlogged(surplus) }
    });

    let mut channels = BTreeMap::<Channel, Uneven>::new();
    let ranks: BTreeSet<_> = surpluses.keys().flat_map(|it| [it.from, it.to]).collect();
    for rank in ranks {
        scan(trace, calls, rank, &mut |event, half, number, turn| {
            let channel = Channel::of(event.place, half).filter(|it| surpluses.contains_key(it));
            let Some(uneven) = channel.map(|it| channels.entry(it).or_default()) else { return };
            uneven.is_amended |= half.pairing != Pairing::InOrder;
            match half.direction {
                Direction::Send => uneven.sends.push(turn),
                Direction::Receive => uneven.receives.push((turn, number, event.time)),
            }
        });
    }
    channels
}

/// The amendments of the channels' receives, each with its rank, and the warnings.
fn settle(
    trace: &Trace,
    unlogged: &BTreeMap<Side, Vec<Unlogged>>,
    channels: &BTreeMap<Channel, Uneven>,
) -> (Vec<(u32, Amendment)>, Warnings) {
    let mut pools: BTreeMap<_, _> =
        unlogged.iter().map(|(&side, halves)| (side, Pool::new(halves))).collect();
    for (channel, uneven) in channels {
        let pool = pools.entry(short_side(channel, uneven.surplus()));
        pool.and_modify(|pool| pool.lacking += uneven.surplus().unsigned_abs());
    }

    // The counts of logs that stop early or have gaps say nothing of the unlogged halves.
    let is_whole = trace.ranks().iter().all(|it| it.is_complete() && it.gap.is_none());
    let what = match is_whole {
        true => "sends and receives that MPE does not log, whose messages get no arrow",
        false => "sends and receives that MPE does not log, after which arrows may be wrong",
    };
    let (mut amendments, mut warnings) = (Vec::new(), Warnings::default());
    for (side, pool) in &pools {
        warnings.warn_many("unlogged_halves", what, pool.count().min(pool.lacking), || {
            let (category, time) = unlogged[side][0].call;
            format!("{:?} on rank {} at {time:.6} s", trace.category(category).name(), side.0)
        });
    }

    for (channel, uneven) in channels.iter().filter(|(_, it)| is_whole && !it.is_amended) {
        let pool = |surplus| pools.get(&short_side(channel, surplus));
        let may_cancel = |(sends, receives): &(&Pool, &Pool)| {
            sends.has_unexplained() || receives.has_unexplained()
        };
        let pairings = match pool(-1).zip(pool(1)).filter(may_cancel) {
            Some((sends, receives)) => Err((sends.untouched(uneven.sends.iter().copied()))
                .min(receives.untouched(uneven.receives.iter().map(|it| it.0)))),
            None => uneven.pairings(&pools[&short_side(channel, uneven.surplus())]),
        };
        let pairings = pairings.unwrap_or_else(|sound| {
            let doubtful = &uneven.receives[sound..];
            let what = "receives behind unlogged halves, whose sends cannot be told";
            warnings.warn_many("untold_receives", what, doubtful.len() as u64, || {
                format!("rank {} at {:.6} s, tag {}", channel.to, doubtful[0].2, channel.tag)
            });
            [vec![Pairing::InOrder; sound], vec![UNPAIRED; doubtful.len()]].concat()
        });
        for (&(_, event, _), pairing) in uneven.receives.iter().zip(pairings) {
            if pairing != Pairing::InOrder {
                amendments.push((channel.to, Amendment { event, change: Change::Pair(pairing) }));
            }
        }
    }
    (amendments, warnings)
}

impl Uneven {
    fn surplus(&self) -> i64 {
        self.sends.len() as i64 - self.receives.len() as i64
    }

    /// The pairing of each receive. If those cannot all be told, it returns how many come before
    /// any unlogged half.
    fn pairings(&self, pool: &Pool) -> Result<Vec<Pairing>, usize> {
        let (lacks_sends, lacking) = (self.surplus() < 0, self.surplus().unsigned_abs());
        let bounds: Vec<_> = match lacks_sends {
            true => self.sends.iter().map(|&turn| pool.before(turn, lacking)).collect(),
            false => self.receives.iter().map(|it| pool.before(it.0, lacking)).collect(),
        };
        let skips = bounds.iter().map(|bounds| *bounds.end() as usize);
        if bounds.iter().any(|it| it.start() != it.end()) || !skips.clone().is_sorted() {
            return Err(skips.take_while(|&skip| skip == 0).count());
        }
        if !lacks_sends {
            let pass =
                |skip| if skip == 0 { Pairing::InOrder } else { Pairing::Overtakes(skip as u32) };
            return Ok(skips.map(pass).collect());
        }
        let mut pairings = vec![UNPAIRED; self.receives.len()];
        skips.enumerate().for_each(|(send, skip)| pairings[send + skip] = Pairing::InOrder);
        Ok(pairings)
    }
}
