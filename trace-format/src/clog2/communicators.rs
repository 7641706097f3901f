//! Matching the communicator ids of each file to one list for the whole trace.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::survey::{Survey, valid_rank};
use super::{CommKind, GlobalId};
use crate::{CommId, Communicator, Warnings};

/// What one of a file's communicator ids stands for.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Slot {
    /// The communicator itself.
    pub comm: CommId,
    /// Where its events are placed: for an intercommunicator, the local side.
    pub local: CommId,
    /// Where its peers are: for an intercommunicator, the remote side.
    pub remote: CommId,
    /// For a local side, its intercommunicator and the remote side. Our logs put the details of a
    /// call there, since MPE's merge moves only events and messages off an intercommunicator.
    pub across: Option<(CommId, CommId)>,
}

impl Slot {
    fn plain(comm: CommId) -> Self {
        Self { comm, local: comm, remote: comm, across: None }
    }
}

/// What each id of a file stands for. A program may make and free a communicator in every step, so
/// the usual id takes only four bytes.
#[derive(Debug, Default)]
pub(super) struct Slots {
    /// By id, as far as the ids count up from 0.
    plain: Vec<CommId>,
    /// The ids beyond those, and any that has to do with an intercommunicator.
    others: HashMap<i32, Slot>,
}

impl Slots {
    #[inline]
    pub fn get(&self, id: i32) -> Option<Slot> {
        let plain = || self.plain.get(id as usize).copied().map(Slot::plain);
        self.others.get(&id).copied().or_else(plain)
    }

    /// The same, with the world for an id that the file does not have.
    #[inline]
    pub fn of(&self, id: i32) -> Slot {
        self.get(id).unwrap_or_default()
    }

    fn add(&mut self, id: i32, comm: CommId) {
        if id as usize == self.plain.len() {
            self.plain.push(comm);
        } else {
            self.others.insert(id, Slot::plain(comm));
        }
    }

    fn change(&mut self, id: i32) -> &mut Slot {
        let slot = self.of(id);
        self.others.entry(id).or_insert(slot)
    }
}

/// What makes ids of different files one communicator.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Identity {
    World,
    Global(GlobalId),
    /// No record created it, so only the id itself is left to go by.
    Local(i32),
}

/// The trace's communicators, and the slots of each file. `surveys` are in rank order.
///
/// As in MPE's merge, the first file keeps its ids and the others' new communicators follow. Those
/// that are `known` already, the world first, keep theirs.
pub(super) fn resolve(
    surveys: &[Survey<'_>],
    known: Vec<Communicator>,
    warnings: &mut Warnings,
) -> (Vec<Communicator>, Vec<Slots>) {
    let mut communicators = known;
    let mut ids = HashMap::from_iter([(Identity::World, CommId::WORLD)]);
    for (index, known) in (0..).zip(&communicators).skip(1) {
        let identity =
            known.global_id.map(Identity::Global).or(known.local_id.map(Identity::Local));
        ids.extend(identity.map(|identity| (identity, CommId(index))));
    }
    let mut all_slots = Vec::new();
    for survey in surveys {
        let identities = identities(survey);
        let mut slots = Slots::default();
        for (&id, &identity) in &identities {
            let comm = *ids.entry(identity).or_insert_with(|| {
                let kept = (all_slots.is_empty() && (id as usize) < 2 * identities.len())
                    .then_some(id as usize);
                let index = kept.unwrap_or(0).max(communicators.len());
                communicators.resize_with(index + 1, Communicator::default);
                CommId(index as u32)
            });
            if let Identity::Local(id) = identity {
                communicators[comm.index()].local_id = Some(id);
            }
            match identity {
                Identity::World => {
                    communicators[0].global_id =
                        communicators[0].global_id.or(survey.world().map(|world| world.global_id))
                }
                Identity::Global(global_id) => {
                    communicators[comm.index()].global_id = Some(global_id)
                }
                // In a merged file nothing else says whose records those are.
                Identity::Local(_) if survey.preamble.merged => {
                    let first = survey.lines.partition_point(|line| line.0 < id);
                    let lines = survey.lines[first..].iter().take_while(|line| line.0 == id);
                    lines.for_each(|&(_, rank)| communicators[comm.index()].admit(rank, rank));
                    warnings.warn(
                        "uncreated_communicators",
                        "communicators that no record creates, whose ranks are taken as world ranks",
                        || format!("{}, communicator {id}", survey.path().display()),
                    );
                }
                Identity::Local(_) => warnings.warn(
                    "uncreated_communicators",
                    "communicators that no record creates, matched by their id",
                    || format!("{}, communicator {id}", survey.path().display()),
                ),
            }
            slots.add(id, comm);
        }
        link_sides(survey, &mut slots, &mut communicators);
        link_across(survey, &mut slots);
        admit_members(survey, &slots, &mut communicators);
        all_slots.push(slots);
    }
    Communicator::seal_all(&mut communicators);
    (communicators, all_slots)
}

/// Every id that the file uses or declares.
fn identities(survey: &Survey<'_>) -> BTreeMap<i32, Identity> {
    let world = survey.world().map(|world| world.global_id);
    let declared = |id, global_id| match global_id {
        _ if Some(global_id) == world => (id, Identity::World),
        _ if global_id == GlobalId::default() => (id, Identity::Local(id)),
        _ => (id, Identity::Global(global_id)),
    };
    let used = survey.lines.iter().map(|&(id, _)| (id, Identity::Local(id)));
    let in_table = survey.table().filter(|entry| entry.global_id != GlobalId::default());
    let in_table = in_table.map(|entry| declared(entry.id, entry.global_id));
    let in_records = survey.comms().map(|comm| declared(comm.id, comm.global_id));
    // Later sources replace earlier ones.
    let mut identities = BTreeMap::new();
    identities.extend(used.chain(in_table).chain(in_records).chain([(0, Identity::World)]));
    identities
}

/// Points each intercommunicator of a per-rank file at its sides. Merging has done so already.
fn link_sides(survey: &Survey<'_>, slots: &mut Slots, communicators: &mut [Communicator]) {
    let mut inter = None;
    for comm in survey.comms() {
        let side = slots.of(comm.id).comm;
        match (comm.kind, inter.filter(|_| !survey.preamble.merged)) {
            (CommKind::INTER, _) if side != CommId::WORLD => {
                communicators[side.index()].inter = true;
                inter = Some(comm.id);
            }
            (CommKind::LOCAL, Some(inter)) => slots.change(inter).local = side,
            (CommKind::REMOTE, Some(inter)) => slots.change(inter).remote = side,
            _ => {}
        }
    }
}

fn link_across(survey: &Survey<'_>, slots: &mut Slots) {
    // The ids of each rank's latest intercommunicator and local side.
    let mut latest = HashMap::<i32, (Option<i32>, Option<i32>)>::default();
    for comm in survey.comms() {
        match comm.kind {
            CommKind::INTER => drop(latest.insert(comm.world_rank, (Some(comm.id), None))),
            CommKind::LOCAL => latest.entry(comm.world_rank).or_default().1 = Some(comm.id),
            CommKind::REMOTE => {
                // The sides in MPE's logs are the communicators that they came from. Ours are
                // their own, and have no host in their ids.
                let is_ours = comm.global_id.host().is_empty();
                if let Some((Some(inter), Some(local))) = latest.remove(&comm.world_rank)
                    && is_ours
                {
                    let across = Some((slots.of(inter).comm, slots.of(comm.id).comm));
                    slots.change(local).across = across;
                }
            }
            _ => {}
        }
    }
}

fn admit_members(survey: &Survey<'_>, slots: &Slots, communicators: &mut [Communicator]) {
    let own_rank = survey.first_rank().filter(|_| !survey.preamble.merged);
    let declared = survey.comms().filter_map(|comm| {
        Some((
            slots.of(comm.id).comm,
            valid_rank(comm.rank)?,
            own_rank.or(valid_rank(comm.world_rank))?,
        ))
    });
    // A per-rank file shows its rank in a communicator by logging on it.
    let shown =
        survey.lines.iter().filter_map(|&(id, rank)| Some((slots.of(id).local, rank, own_rank?)));
    for (comm, comm_rank, world_rank) in
        declared.chain(shown).filter(|member| member.0 != CommId::WORLD)
    {
        communicators[comm.index()].admit(comm_rank, world_rank);
    }
}
