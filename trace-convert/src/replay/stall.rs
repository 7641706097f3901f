//! Choosing which rank to let go when none can run.

use foldhash::HashMap;

use super::instance::{InstanceId, Instances};
use super::series::Trust;
use crate::rank_index::RankIndex;

/// Whether a rank can run, and if not, what it waits for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Ready,
    /// It has run too far ahead of the others.
    Parked,
    Receiving {
        from: RankIndex,
        trust: Trust,
    },
    Leaving(InstanceId),
    Done,
}

pub enum Remedy {
    /// These ranks may run further ahead. If there are none, all ranks are done.
    Unpark(Vec<RankIndex>),
    /// This rank goes on without what it waits for.
    Release { rank: RankIndex, in_cycle: bool },
}

/// Follows who waits for whom. That ends at a rank that is only parked, at one that will never
/// come, or in a cycle, which is broken where the pairing is least believed.
pub fn remedy<Point: Copy>(
    ranks: impl Iterator<Item = RankIndex> + Clone,
    status: impl Fn(RankIndex) -> Status,
    instances: &Instances<'_, Point>,
) -> Remedy {
    let trust_in_wait = |rank| match status(rank) {
        Status::Receiving { trust, .. } => Some(trust),
        Status::Leaving(id) => instances.open.get(id).map(|instance| instance.trust),
        Status::Ready | Status::Parked | Status::Done => None,
    };
    let Some(mut waiter) = ranks.clone().find(|&rank| trust_in_wait(rank).is_some()) else {
        return Remedy::Unpark(ranks.filter(|&rank| status(rank) == Status::Parked).collect());
    };
    let (mut chain, mut places) = (Vec::new(), HashMap::default());
    loop {
        if let Some(start) = places.insert(waiter, chain.len()) {
            let weakest = chain[start..].iter().copied().min_by_key(|&rank| trust_in_wait(rank));
            return Remedy::Release { rank: weakest.unwrap_or(waiter), in_cycle: true };
        }
        chain.push(waiter);
        let awaited = match status(waiter) {
            Status::Receiving { from, .. } => Some(from),
            Status::Leaving(id) => instances.latecomer(id),
            _ => None,
        };
        match awaited.map(|rank| (rank, status(rank))) {
            None | Some((_, Status::Done)) => {
                return Remedy::Release { rank: waiter, in_cycle: false };
            }
            Some((rank, Status::Parked)) => return Remedy::Unpark(vec![rank]),
            Some((rank, _)) => waiter = rank,
        }
    }
}
