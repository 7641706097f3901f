//! The part of a sweep that matches the collective calls of all ranks.

use foldhash::HashSet;

use super::{Inbox, Outbox, Plan};
use crate::rank_index::RankIndex;
use crate::replay::caller::Step;
use crate::replay::instance::{InstanceId, Instances};
use crate::replay::observer::Observer;
use crate::replay::series::{Series, SeriesKey};

pub struct Collector<'a, 'p, O: Observer<'a>> {
    plan: &'p Plan<'a>,
    instances: Instances<'a, O::Point>,
    /// How many members the open instances have.
    members: u64,
    /// With more of them than a round has events, some rank is taken not to make its calls.
    most_members: u64,
    /// The series that cannot be matched until their calls have been counted.
    uncounted: HashSet<SeriesKey>,
}

impl<'a, 'p, O: Observer<'a>> Collector<'a, 'p, O> {
    pub fn new(plan: &'p Plan<'a>) -> Self {
        Self {
            plan,
            instances: Instances::new(plan.trace, plan.inventory),
            members: 0,
            most_members: plan.trace.ranks().iter().map(|rank| plan.stride(rank)).sum(),
            uncounted: HashSet::default(),
        }
    }

    /// Takes its mail. It reads no events, and so returns 0.
    pub fn round(
        &mut self,
        observer: &mut O,
        inbox: Inbox<O::End, O::Point>,
        outbox: &mut Outbox<O::End, O::Point>,
    ) -> u64 {
        let plan = self.plan;
        let mut receipt = |rank| outbox.to(plan.group_of(rank)).receipts.push(rank);
        for (call, step) in inbox.into_iter().flat_map(|mail| mail.steps) {
            match step {
                Step::Enter(key, place, entry) => {
                    let series =
                        Series::of(plan.trace, key).filter(|it| self.matches(it, observer));
                    match series.and_then(|it| self.instances.enter(call, it, place, entry)) {
                        Some(_) => self.members += 1,
                        None => receipt(call.0),
                    }
                }
                Step::Describe(details) => _ = self.instances.describe(call, details),
                Step::Leave(exit) => {
                    if let Some((id, member)) = self.instances.end(call)
                        && self.instances.open.get_mut(id).is_some_and(|it| it.leave(member, exit))
                    {
                        self.close(id, observer, &mut receipt);
                    }
                }
            }
        }
        if !plan.inventory.is_taken && self.members > self.most_members {
            self.close_all(observer, &mut receipt);
        }
        0
    }

    /// Returns the series that had calls left unmatched.
    pub fn finish(mut self, observer: &mut O) -> HashSet<SeriesKey> {
        self.close_all(observer, &mut drop);
        self.uncounted
    }

    /// Until the inventory is taken, every series is matched, to see whether it comes out even.
    fn matches(&mut self, series: &Series, observer: &O) -> bool {
        if self.plan.inventory.is_taken {
            return observer.follows(series);
        }
        self.uncounted.extend(series.key.is_inter.then_some(series.key));
        !self.uncounted.contains(&series.key)
    }

    fn close_all(&mut self, observer: &mut O, receipt: &mut impl FnMut(RankIndex)) {
        for id in self.instances.open.still_open() {
            self.uncounted.insert(id.0);
            self.close(id, observer, receipt);
        }
    }

    fn close(&mut self, id: InstanceId, observer: &mut O, receipt: &mut impl FnMut(RankIndex)) {
        let Some(instance) = self.instances.close(id) else { return };
        self.members -= instance.members.len() as u64;
        instance.members.iter().for_each(|member| receipt(member.rank));
        if observer.follows(&instance.series) {
            observer.collective(&instance);
        }
    }
}
