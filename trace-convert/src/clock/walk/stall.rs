//! What to do when no rank can run.

use super::{LEAD, Status, Visitor, Walk};
use crate::clock::census::Trust;

impl<V: Visitor> Walk<'_, V> {
    /// Lets some rank run again. Returns false if all are done.
    ///
    /// Following who waits for whom ends at a rank that is only parked, at one that will never
    /// come, or in a cycle, which is broken where the evidence is weakest.
    pub(super) fn resolve_stall(&mut self) -> bool {
        let Some(first) =
            self.runners.iter().position(|runner| self.trust_in(runner.status).is_some())
        else {
            let parked: Vec<_> = (0..self.runners.len())
                .filter(|&rank| self.runners[rank].status == Status::Parked)
                .collect();
            parked.iter().for_each(|&rank| self.unpark(rank));
            return !parked.is_empty();
        };
        let mut chain = vec![first];
        let mut links = foldhash::HashMap::from_iter([(first, 0)]);
        loop {
            let waiter = chain[chain.len() - 1];
            let awaited = match self.runners[waiter].status {
                Status::Receiving { from, .. } => Some(from),
                Status::Leaving(id) => self.latecomer(id),
                _ => None,
            };
            match awaited.map(|rank| (rank, self.runners[rank].status)) {
                None | Some((_, Status::Done)) => self.release(waiter, false),
                Some((rank, Status::Parked)) => self.unpark(rank),
                Some((rank, _)) => {
                    let Some(start) = links.insert(rank, chain.len()) else {
                        chain.push(rank);
                        continue;
                    };
                    let weakest = chain[start..]
                        .iter()
                        .min_by_key(|&&rank| self.trust_in(self.runners[rank].status));
                    self.release(*weakest.unwrap_or(&waiter), true);
                }
            }
            return true;
        }
    }

    /// How far the reason for which a rank waits is believed, if it waits for another.
    fn trust_in(&self, status: Status) -> Option<Trust> {
        match status {
            Status::Receiving { trust, .. } => Some(trust),
            Status::Leaving((series, call)) => {
                Some(self.walker.census.series[series].trust_in(call))
            }
            Status::Ready | Status::Parked | Status::Done => None,
        }
    }

    fn unpark(&mut self, rank: usize) {
        self.runners[rank].lead_limit = self.runners[rank].lead + LEAD;
        self.wake(rank);
    }

    fn release(&mut self, rank: usize, in_cycle: bool) {
        match self.runners[rank].status {
            Status::Leaving(id) => self.abandon_meeting(id, in_cycle),
            _ => self.wake(rank),
        }
    }
}
