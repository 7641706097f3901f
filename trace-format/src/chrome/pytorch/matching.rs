//! Matching the calls of all ranks, and saying so in the terms of MPI.
//!
//! Later stages take the nth call of a function on a communicator to be one operation on all its
//! members. So each operation is placed on a communicator of just the ranks whose files have it, and a
//! call that matches no other is alone on its own.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::align;
use super::calls::{Backend, Call, Calls, Operation};
use super::groups::{self, GroupId, Groups, Lane, Membership, WORLD};
use crate::chrome::events::Details;
use crate::chrome::open::Catalog;
use crate::chrome::scan::File;
use crate::trace::Contents;
use crate::{CategoryId, Collective, CommId, Communicator, Direction, Fact, Half, Pairing, Size};

/// The fewest calls by whose times a lane can be told to be on a group.
const TELLING: usize = 3;

/// One rank of the job.
pub struct Member<'a> {
    pub rank: u32,
    pub file: &'a File<'a>,
    pub calls: &'a Calls,
}

/// A member's position, and that of one of its calls.
type CallId = (usize, usize);

/// The details of each call of each member. The `members` are in the order of their ranks. Unless
/// those `are_stated`, roots and peers mean nothing.
pub fn match_calls(
    members: &[Member<'_>],
    are_stated: bool,
    catalog: &mut Catalog,
    contents: &mut Contents,
) -> Vec<Vec<Details>> {
    let claimed = members
        .iter()
        .filter_map(|member| groups::world_size(member.file.distribution))
        .max()
        .unwrap_or(0);
    contents.roster.claim_world_size(claimed);
    [Fact::Overlap, Fact::Communicators, Fact::IntercommunicatorCalls, Fact::EveryMessage]
        .into_iter()
        .for_each(|fact| contents.knowledge.declare(fact));
    let mut groups = Groups::new(members.last().map_or(0, |last| last.rank + 1).max(claimed));
    let memberships: Vec<_> = members.iter().map(|member| groups.join(member)).collect();
    let mut job = Job {
        members,
        groups: groups.list,
        are_stated,
        catalog,
        contents,
        details: Vec::new(),
        communicators: HashMap::default(),
        latest: HashMap::default(),
        messages: 0,
    };
    job.leave_all_alone();

    let lanes = memberships
        .iter()
        .zip(members)
        .enumerate()
        .flat_map(|(at, (it, member))| it.lanes(at, member));
    job.match_lanes(&lanes.collect::<Vec<_>>());
    if are_stated {
        job.match_messages(&memberships);
    }
    job.details
}

/// Lanes of different ranks that are on one group.
struct Set {
    group: GroupId,
    /// The position of each, and a number for each of its calls.
    lanes: Vec<(usize, Vec<Option<i64>>)>,
    /// Whether only the times of their calls say so.
    is_guess: bool,
}

struct Job<'a> {
    members: &'a [Member<'a>],
    /// The world ranks of each group.
    groups: Vec<Vec<u32>>,
    are_stated: bool,
    catalog: &'a mut Catalog,
    contents: &'a mut Contents,
    details: Vec<Vec<Details>>,
    /// By group, the number of its set of lanes, and the members that take part.
    communicators: HashMap<(GroupId, usize, Vec<usize>), CommId>,
    /// The latest call of each member with each category on each communicator.
    latest: HashMap<(usize, CategoryId, CommId), usize>,
    messages: u32,
}

impl<'a> Job<'a> {
    fn call(&self, (member, call): CallId) -> &'a Call {
        &self.members[member].calls.list[call]
    }

    fn calls(&self, member: usize, positions: &[usize]) -> Vec<&'a Call> {
        positions.iter().map(|&call| self.call((member, call))).collect()
    }

    fn position(&self, rank: u32) -> Option<usize> {
        self.members.binary_search_by_key(&rank, |member| member.rank).ok()
    }

    fn share_host(&self, one: usize, other: usize) -> bool {
        let [one, other] = [one, other].map(|member| &self.members[member].file.host);
        one.is_some() && one == other
    }

    /// The positions of the group's members whose files are given.
    fn present(&self, group: GroupId) -> Vec<usize> {
        let mut present: Vec<_> =
            self.groups[group].iter().filter_map(|&rank| self.position(rank)).collect();
        present.sort_unstable();
        present.dedup();
        present
    }

    fn category(&mut self, id: CallId, operation: Operation) -> CategoryId {
        let label = &self.members[id.0].file.labels[self.call(id).label as usize];
        self.catalog.category(
            label,
            operation.function().filter(|_| !self.members[id.0].calls.list[id.1].is_operator),
        )
    }

    fn add_communicator(
        &mut self,
        members: impl IntoIterator<Item = (u32, u32)>,
        is_partial: bool,
    ) -> CommId {
        let mut communicator = Communicator::default();
        communicator.is_partial = is_partial;
        members.into_iter().for_each(|(comm_rank, rank)| communicator.admit(comm_rank, rank));
        communicator.seal();
        self.contents.communicators.push(communicator);
        CommId(self.contents.communicators.len() as u32 - 1)
    }

    /// Gives every call the details of one that matches no other.
    fn leave_all_alone(&mut self) {
        for (position, member) in self.members.iter().enumerate() {
            let is_needed = member.calls.list.iter().any(|call| call.operation.is_collective());
            let own = if is_needed {
                self.add_communicator([(0, member.rank)], true)
            } else {
                CommId::WORLD
            };
            let details = member.calls.list.iter().enumerate().map(|(at, call)| {
                let is_collective = call.operation.is_collective();
                let (comm, comm_rank) =
                    if is_collective { (own, 0) } else { (CommId::WORLD, member.rank) };
                let collective =
                    call.bytes.filter(|_| is_collective).map(|bytes| Collective::new(-1, bytes));
                Details {
                    category: self.category((position, at), call.operation),
                    comm,
                    comm_rank,
                    collective,
                    half: None,
                }
            });
            let details = details.collect();
            self.details.push(details);
        }
    }

    fn match_lanes(&mut self, lanes: &[Lane]) {
        let (mut is_settled, mut counts) = (vec![false; lanes.len()], HashMap::default());
        for Set { group, lanes: numbered, is_guess } in self.choose_sets(lanes) {
            numbered.iter().for_each(|(lane, _)| is_settled[*lane] = true);
            let number = *counts.entry(group).and_modify(|count| *count += 1).or_insert(0);
            // Among some of the ranks, another group could have fitted as well.
            let knows_roots =
                self.are_stated && (!is_guess || self.members.len() == self.groups[WORLD].len());
            self.place_operations(
                (group, number),
                lanes,
                &numbered,
                &self.present(group),
                knows_roots,
            );
        }
        for (lane, _) in lanes.iter().zip(is_settled).filter(|(_, is_settled)| !is_settled) {
            if lane.groups.iter().all(|&group| self.present(group).len() > 1) {
                self.warn_unaligned(lane.member, &lane.calls);
            }
        }
    }

    /// The lanes of a large group also fit its parts, and those of small groups that keep in step can
    /// fit a larger one by chance. So both orders are tried, and the one that leaves fewer lanes over
    /// wins. On a tie, a large group stands only if it rests on many calls.
    fn choose_sets(&self, lanes: &[Lane]) -> Vec<Set> {
        let mut large = self.find_sets(lanes, true);
        if lanes.iter().all(|lane| lane.is_certain) {
            return large;
        }
        let small = self.find_sets(lanes, false);
        let settled = |sets: &[Set]| sets.iter().map(|set| set.lanes.len()).sum::<usize>();
        if settled(&small) > settled(&large) {
            return small;
        }
        if settled(&small) == settled(&large) {
            let ids = |set: &Set| BTreeSet::from_iter(set.lanes.iter().map(|lane| lane.0));
            let in_both: BTreeSet<_> = small.iter().map(ids).collect();
            large.retain(|set| {
                in_both.contains(&ids(set))
                    || set.lanes.iter().all(|lane| lane.1.len() >= align::MANY)
            });
        }
        large
    }

    /// Gives each group the lanes that line up on it. The groups of which some rank is certain choose
    /// first, and the others by their size. A guess must find a lane on every member.
    fn find_sets(&self, lanes: &[Lane], is_largest_first: bool) -> Vec<Set> {
        let mut by_group = BTreeMap::<_, Vec<_>>::new();
        for (at, lane) in lanes.iter().enumerate() {
            lane.groups
                .iter()
                .for_each(|&group| by_group.entry((group, lane.backend)).or_default().push(at));
        }
        let mut by_group = Vec::from_iter(by_group);
        by_group.sort_by_key(|((group, _), candidates)| {
            let size = self.groups[*group].len() as isize;
            (
                candidates.iter().all(|&at| !lanes[at].is_certain),
                if is_largest_first { -size } else { size },
            )
        });
        let (mut is_settled, mut sets) = (vec![false; lanes.len()], Vec::new());
        for ((group, _), mut candidates) in by_group {
            let (present, is_guess) =
                (self.present(group).len(), candidates.iter().any(|&at| !lanes[at].is_certain));
            candidates.sort_by_key(|&at| (!lanes[at].is_certain, Reverse(lanes[at].calls.len())));
            let mut references = candidates.clone();
            references.retain(|&at| lanes[at].member == lanes[candidates[0]].member);
            for reference in references {
                candidates.retain(|&at| !is_settled[at]);
                if is_settled[reference] || is_guess && present < 2 {
                    continue;
                }
                let numbered = self.number_calls(lanes, reference, &candidates, is_guess);
                if numbered.len() >= if is_guess { present } else { present.min(2) } {
                    numbered.iter().for_each(|(lane, _)| is_settled[*lane] = true);
                    sets.push(Set { group, lanes: numbered, is_guess });
                }
            }
        }
        sets
    }

    /// The lanes among `candidates` that go with `reference`, at most one of each rank. Each comes
    /// with numbers for its calls, which are the same for the calls of one operation.
    fn number_calls(
        &self,
        lanes: &[Lane],
        reference: usize,
        candidates: &[usize],
        is_guess: bool,
    ) -> Vec<(usize, Vec<Option<i64>>)> {
        let calls_of = |at: usize| self.calls(lanes[at].member, &lanes[at].calls);
        let has_numbers = |&at: &usize| calls_of(at).iter().any(|call| call.sequence.is_some());
        if !is_guess && candidates.iter().all(has_numbers) {
            return candidates
                .iter()
                .map(|&at| (at, calls_of(at).iter().map(|call| call.sequence).collect()))
                .collect();
        }
        let (first, mut found) = (calls_of(reference), BTreeMap::<_, Vec<_>>::new());
        found.insert(lanes[reference].member, vec![(reference, 0)]);
        for &at in candidates.iter().filter(|&&at| lanes[at].member != lanes[reference].member) {
            let is_telling = !is_guess || first.len().min(lanes[at].calls.len()) >= TELLING;
            if let Some(shift) = align::shift(
                &first,
                &calls_of(at),
                self.share_host(lanes[reference].member, lanes[at].member),
            )
            .filter(|_| is_telling)
            {
                found.entry(lanes[at].member).or_default().push((at, shift as i64));
            }
        }
        let only = found.into_values().filter(|lanes| lanes.len() == 1).flatten();
        only.map(|(at, shift)| (at, (shift..).take(lanes[at].calls.len()).map(Some).collect()))
            .collect()
    }

    fn place_operations(
        &mut self,
        set: (GroupId, usize),
        lanes: &[Lane],
        numbered: &[(usize, Vec<Option<i64>>)],
        present: &[usize],
        knows_roots: bool,
    ) {
        let mut operations = BTreeMap::<i64, Vec<CallId>>::new();
        for (lane, numbers) in numbered {
            let Lane { member, calls, .. } = &lanes[*lane];
            for (&call, number) in calls.iter().zip(numbers) {
                number.iter().for_each(|&number| {
                    operations.entry(number).or_default().push((*member, call))
                });
            }
        }
        let comm_ranks: HashMap<_, _> = self.groups[set.0].iter().copied().zip(0..).collect();
        for mut calls in operations.into_values() {
            calls.sort_unstable();
            calls.dedup_by_key(|id| id.0);
            let is_sparse =
                calls.iter().any(|&id| self.call(id).operation == Operation::SparseAllToAll);
            let operation =
                if is_sparse { Operation::SparseAllToAll } else { self.call(calls[0]).operation };
            let (first, category) = (*self.call(calls[0]), self.category(calls[0], operation));
            calls.retain(|&id| {
                align::may_be_partners(&Call { step: None, ..first }, self.call(id))
                    && self.category(id, operation) == category
            });
            let members: Vec<_> = calls.iter().map(|id| id.0).collect();
            let comm = self.communicator(set, members, present);
            // Two workers of gloo can start two calls in the wrong order. The later stays alone.
            if calls
                .iter()
                .any(|&(member, call)| self.latest.get(&(member, category, comm)) > Some(&call))
            {
                continue;
            }
            let mut roots = calls.iter().filter_map(|&id| self.call(id).partner);
            let root = roots.next().filter(|&root| knows_roots && roots.all(|other| other == root));
            for (member, call) in calls {
                self.latest.insert((member, category, comm), call);
                let (comm_rank, details) =
                    (comm_ranks[&self.members[member].rank], &mut self.details[member][call]);
                let collective = details
                    .collective
                    .map(|it| Collective { root: root.map_or(-1, |root| root as i32), ..it });
                *details = Details { category, comm, comm_rank, collective, half: None };
            }
        }
    }

    /// The communicator of these `members` of a group. If they are all that are `present`, it also has
    /// those whose files are missing.
    fn communicator(
        &mut self,
        (group, set): (GroupId, usize),
        members: Vec<usize>,
        present: &[usize],
    ) -> CommId {
        let is_whole = members == present;
        if is_whole && (group, set) == (WORLD, 0) {
            return CommId::WORLD;
        }
        let key = (group, set, members);
        if let Some(&comm) = self.communicators.get(&key) {
            return comm;
        }
        let takes_part = |rank| {
            is_whole || self.position(rank).is_some_and(|it| key.2.binary_search(&it).is_ok())
        };
        let ranks: Vec<_> =
            (0..).zip(self.groups[group].iter().copied()).filter(|it| takes_part(it.1)).collect();
        let comm = self.add_communicator(ranks, !is_whole);
        self.communicators.insert(key, comm);
        comm
    }

    /// A call names its peer by a rank in a group that it may not name. The group is the one in which
    /// the peer's calls answer it.
    fn match_messages(&mut self, memberships: &[Membership]) {
        // By member, operation, peer in the group, tag, and the groups that the calls may be on.
        let mut channels = BTreeMap::<_, BTreeMap<Vec<GroupId>, Vec<usize>>>::new();
        for (position, (member, membership)) in self.members.iter().zip(memberships).enumerate() {
            let is_late = |call: &Call| {
                (call.backend, call.operation, call.is_operator)
                    == (Backend::Gloo, Operation::Send, false)
            };
            for (at, call) in
                member.calls.list.iter().enumerate().filter(|(_, call)| !is_late(call))
            {
                let peer =
                    call.partner.or((self.groups[WORLD].len() == 2).then(|| 1 - member.rank));
                if let (Operation::Send | Operation::Receive, Some(peer)) = (call.operation, peer) {
                    let channel =
                        channels.entry((position, call.operation, peer, call.tag)).or_default();
                    channel.entry(membership.groups_of(call)).or_default().push(at);
                }
            }
        }
        for (&(sender, _, peer, tag), lists) in
            channels.iter().filter(|(key, _)| key.1 == Operation::Send)
        {
            for (groups, sends) in lists {
                let answer = |&group: &GroupId| {
                    let own = self.groups[group]
                        .iter()
                        .position(|&rank| rank == self.members[sender].rank)?;
                    let receiver = self.position(*self.groups[group].get(peer as usize)?)?;
                    let lists = channels.get(&(receiver, Operation::Receive, own as u32, tag))?;
                    lists
                        .iter()
                        .find(|(groups, _)| groups.contains(&group))
                        .map(|(_, receives)| (receiver, receives))
                };
                let mut answers: Vec<_> = groups.iter().filter_map(answer).collect();
                answers.sort_unstable();
                answers.dedup();
                let shift = |&(receiver, receives): &(usize, &Vec<usize>)| {
                    align::shift(
                        &self.calls(sender, sends),
                        &self.calls(receiver, receives),
                        self.share_host(sender, receiver),
                    )
                };
                match (&answers[..], answers.first().and_then(shift)) {
                    ([], _) => {}
                    (&[(receiver, receives)], Some(shift)) => {
                        let (sends, receives) = (
                            &sends[shift.max(0) as usize..],
                            &receives[(-shift).max(0) as usize..],
                        );
                        sends.iter().zip(receives).for_each(|(&send, &receive)| {
                            self.pair((sender, send), (receiver, receive), tag)
                        });
                    }
                    _ => self.warn_unaligned(sender, sends),
                }
            }
        }
    }

    fn pair(&mut self, send: CallId, receive: CallId, tag: i32) {
        if self.details[receive.0][receive.1].half.is_some() {
            return;
        }
        self.messages += 1;
        for (direction, own, peer) in
            [(Direction::Send, send, receive), (Direction::Receive, receive, send)]
        {
            let size = self.call(own).bytes.map_or(Size::UNKNOWN, Size::from_bytes);
            let half = Half::world(direction, self.members[peer.0].rank as i32, tag, size);
            self.details[own.0][own.1].half =
                Some(Half { pairing: Pairing::Known(self.messages), ..half });
        }
    }

    fn warn_unaligned(&mut self, member: usize, calls: &[usize]) {
        let (Member { rank, file, .. }, first) =
            (&self.members[member], self.call((member, calls[0])));
        self.contents.warnings.warn_many(
            "unaligned_calls",
            "calls whose partners on other ranks cannot be told, which show neither clocks nor waits",
            calls.len() as u64,
            || format!("{:?} on rank {rank}; record with record_shapes=True, and call the profiler's step()", file.labels[first.label as usize].name),
        );
    }
}
