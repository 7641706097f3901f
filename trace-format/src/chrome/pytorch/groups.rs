//! The process groups of a job, and which of them a rank's calls are on.
//!
//! NCCL's calls name their group from 2024 on. Otherwise the only hint is the thread or stream.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Member;
use super::calls::{Backend, Call};
use crate::chrome::Json;
use crate::chrome::naming::natural;
use crate::limits;

/// A position in [`Groups::list`].
pub type GroupId = usize;

/// The default group is first.
pub const WORLD: GroupId = 0;

pub struct Groups {
    /// The world ranks of each.
    pub list: Vec<Vec<u32>>,
    ids: HashMap<(String, Vec<u32>), GroupId>,
}

/// What one rank knows of the groups.
pub struct Membership {
    /// Its groups in the order of their creation, each with its `backend_config`.
    declared: Vec<(GroupId, String)>,
    /// For each group that its calls name, which that is, if its ranks can be told.
    named: Vec<Option<GroupId>>,
}

/// Collective calls of one rank that are all on one group, in the order in which they were made.
pub struct Lane {
    pub member: usize,
    pub backend: Backend,
    /// The groups that it may be.
    pub groups: Vec<GroupId>,
    /// Whether it can only be the first of those.
    pub is_certain: bool,
    /// Positions among the rank's calls.
    pub calls: Vec<usize>,
}

impl Groups {
    pub fn new(world_size: u32) -> Self {
        let world = Vec::from_iter(0..world_size);
        Self {
            ids: HashMap::from_iter([(("0".to_owned(), world.clone()), WORLD)]),
            list: vec![world],
        }
    }

    /// Takes note of the groups that a rank declares or names.
    pub fn join(&mut self, member: &Member<'_>) -> Membership {
        let (mut declared, mut by_name) = (Vec::new(), HashMap::default());
        for group in member.file.distribution.get("pg_config").items() {
            let name = group.get("pg_name").text();
            if let Some(id) = self.id(&name, &group.get("ranks").text(), member.rank) {
                declared.push((id, group.get("backend_config").text().into()));
                by_name.insert(name, id);
            }
        }
        let named = member.calls.groups.iter().map(|(name, ranks)| {
            by_name.get(&**name).copied().or_else(|| self.id(name, ranks, member.rank))
        });
        Membership { named: named.collect(), declared }
    }

    /// The group of this name and these `ranks`, if they can be read and include `own`.
    fn id(&mut self, name: &str, ranks: &str, own: u32) -> Option<GroupId> {
        let ranks = match parse_ranks(ranks) {
            Some(ranks) if !ranks.is_empty() => ranks,
            // The default group's list may be left empty.
            _ if name == "0" => return Some(WORLD),
            _ => return None,
        };
        ranks.contains(&own).then(|| {
            *self.ids.entry((name.to_owned(), ranks)).or_insert_with_key(|(_, ranks)| {
                self.list.push(ranks.clone());
                self.list.len() - 1
            })
        })
    }
}

/// A list such as `[0, 2, 4]`. A long one has `...` before its last rank, and is taken to keep its stride.
fn parse_ranks(text: &str) -> Option<Vec<u32>> {
    let mut ranks = Vec::<u32>::new();
    let mut words = text.split([',', '[', ']']).map(str::trim).filter(|word| !word.is_empty());
    let rank =
        |word: &str| Json::new(word.as_bytes()).whole().filter(|&rank: &u32| rank < limits::RANKS);
    while let Some(word) = words.next() {
        if word != "..." {
            ranks.push(rank(word)?);
            continue;
        }
        let (&[first, second, ..], last) = (&ranks[..], rank(words.next()?)?) else { return None };
        let whole = Vec::from_iter(
            (first..=last).step_by(second.checked_sub(first).filter(|&it| it > 0)? as usize),
        );
        ranks =
            Some(whole).filter(|whole| whole.starts_with(&ranks) && whole.last() == Some(&last))?;
    }
    Some(ranks)
}

pub fn world_size(distribution: Json<'_>) -> Option<u32> {
    distribution.get("world_size").whole().filter(|&size| size <= limits::RANKS)
}

impl Membership {
    /// The groups that a call may be on. A rank that declares none is taken to have only the world.
    pub fn groups_of(&self, call: &Call) -> Vec<GroupId> {
        self.named(call).map_or_else(|| self.with_backend(call.backend), |group| vec![group])
    }

    fn named(&self, call: &Call) -> Option<GroupId> {
        self.named[call.group? as usize]
    }

    fn with_backend(&self, backend: Backend) -> Vec<GroupId> {
        let word = if backend == Backend::Gloo { "gloo" } else { "nccl" };
        let fitting =
            self.declared.iter().filter(|(_, config)| config.is_empty() || config.contains(word));
        let groups: Vec<_> = fitting.map(|(group, _)| *group).collect();
        if groups.is_empty() { vec![WORLD] } else { groups }
    }

    /// Sorts the collective calls of the `member` at this position into lanes.
    pub fn lanes(&self, position: usize, member: &Member<'_>) -> Vec<Lane> {
        let list = &member.calls.list;
        let (mut named, mut threads) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for (at, call) in list.iter().enumerate().filter(|(_, call)| call.operation.is_collective())
        {
            let id = natural(&member.file.threads[call.thread as usize].id);
            match self.named(call) {
                Some(group) => named.entry((call.backend, group)).or_default().push(at),
                None => threads.entry((call.backend, id, call.thread)).or_default().push(at),
            }
        }
        let lane = |backend, groups, is_certain, mut calls: Vec<usize>| {
            calls.sort_by_key(|&at| {
                (list[at].made.filter(|_| backend == Backend::Gloo).unwrap_or(list[at].start), at)
            });
            Lane { member: position, backend, groups, is_certain, calls }
        };
        let mut lanes: Vec<_> = named
            .into_iter()
            .map(|((backend, group), calls)| lane(backend, vec![group], true, calls))
            .collect();
        for backend in [Backend::Gloo, Backend::Nccl] {
            // Where calls name their group, the few that do not were launched before the recording.
            if lanes.iter().any(|lane| lane.backend == backend) {
                continue;
            }
            let own: Vec<_> = threads
                .iter()
                .filter(|(key, _)| key.0 == backend)
                .map(|(_, calls)| calls.clone())
                .collect();
            let groups = self.with_backend(backend);
            let sets = match backend {
                _ if groups.len() == 1 && !self.declared.is_empty() && !own.is_empty() => {
                    vec![own.concat()]
                }
                Backend::Gloo => pair_workers(own),
                Backend::Nccl => own,
            };
            // Gloo starts its workers as each group is made, so their ids are in the groups' order.
            let unused = groups
                .len()
                .checked_sub(sets.len())
                .filter(|_| backend == Backend::Gloo || sets.len() == 1);
            for (at, calls) in sets.into_iter().enumerate() {
                let possible = unused.map_or(&groups[..], |unused| &groups[at..=at + unused]);
                lanes.push(lane(backend, possible.to_vec(), unused == Some(0), calls));
            }
        }
        lanes
    }
}

/// Joins the calls of each group's two workers, which have neighbouring ids and take turns. A group
/// that made a single call shows only one of them.
fn pair_workers(threads: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
    let (mut threads, mut sets) = (threads.into_iter().peekable(), Vec::new());
    while let Some(mut calls) = threads.next() {
        let is_partner =
            |next: &Vec<usize>| calls.len().min(next.len()) > 1 || calls.len().max(next.len()) <= 2;
        calls.extend(threads.next_if(is_partner).into_iter().flatten());
        sets.push(calls);
    }
    sets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortened_list_of_ranks_is_filled_in_only_if_it_keeps_its_stride() {
        assert_eq!(parse_ranks("[1, 3, 5, ..., 11]"), Some(vec![1, 3, 5, 7, 9, 11]));
        assert_eq!(parse_ranks("[4, 0]"), Some(vec![4, 0]));
        assert_eq!(parse_ranks("[0, 1, 8, ..., 25]"), None);
        assert_eq!(parse_ranks("[0, 2, ..., 7]"), None);
    }
}
