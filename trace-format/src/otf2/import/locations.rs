//! Which locations make up each rank, and what their own definition files say.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::archive::Archive;
use super::clock::Segment;
use super::definitions::{Definitions, Node, group_kind, paradigm};
use crate::otf2::{IdMap, LocalDefinition, Reader};
use crate::{Error, ErrorKind, Result, Warnings, limits};

const METRICS_ONLY: u8 = 3;

/// The deepest that a system tree is searched, since a damaged one may have a cycle.
const TREE_DEPTH: usize = 16;

/// The kinds of id that are looked up, with the numbers of their mapping tables.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    String = 0,
    Attribute = 1,
    Region = 3,
    Group = 4,
    Metric = 5,
    Comm = 6,
    Parameter = 7,
    Window = 8,
    Source = 9,
    Context = 10,
    File = 12,
    Handle = 13,
}

/// One rank.
#[derive(Default)]
pub(super) struct Process {
    /// Those that have an event file, with the main thread first.
    pub locations: Vec<Location>,
    pub thread_names: Vec<Option<String>>,
    pub host: Option<String>,
}

/// The ranks that communicators are made of.
#[derive(Clone, Copy)]
pub(super) struct World {
    pub size: u32,
    /// The paradigm whose ranks they are.
    pub paradigm: u8,
}

#[derive(Debug)]
pub(super) struct Location {
    /// The position of its event file among the sources.
    pub source: usize,
    pub chunk_size: u64,
    pub thread: u32,
    /// The greatest raw time that it can have.
    pub latest: u64,
    pub clock: Vec<Segment>,
    /// By kind. Most locations of a run have the same tables, and share them.
    mappings: Vec<Option<Arc<Mapping>>>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Mapping {
    Dense(Vec<u32>),
    /// Sorted.
    Sparse(Vec<(u32, u32)>),
}

impl Location {
    /// The global id of one of its local ids.
    #[inline(always)]
    pub fn global(&self, kind: Kind, id: u32) -> u32 {
        match self.mappings.get(kind as usize).and_then(Option::as_deref) {
            None => id,
            Some(Mapping::Dense(ids)) => ids.get(id as usize).copied().unwrap_or(id),
            Some(Mapping::Sparse(pairs)) => {
                pairs.binary_search_by_key(&id, |pair| pair.0).map_or(id, |found| pairs[found].1)
            }
        }
    }
}

/// The processes in rank order.
pub(super) fn arrange(
    definitions: &Definitions<'_>,
    archive: &Archive<'_>,
    warnings: &mut Warnings,
) -> Result<(Vec<Process>, World)> {
    let (ranks, main_threads, world) = number_ranks(definitions)?;
    let mut processes: Vec<_> = (0..world.size).map(|_| Process::default()).collect();
    for (group, &rank) in &ranks {
        let node = definitions.location_groups.get(group).map(|group| group.node);
        processes[rank as usize].host = node.and_then(|node| host(definitions, node));
    }

    let mut locations: Vec<_> = definitions.locations.iter().collect();
    locations.sort_by_key(|&(id, location)| (!main_threads.contains(id), location.kind));
    let mut shared = HashSet::default();
    for (id, location) in locations {
        let process = &mut processes[ranks[&process_of(definitions, location.group)] as usize];
        let thread = if location.kind == METRICS_ONLY { 0 } else { process.thread_names.len() };
        if thread >= limits::THREADS as usize {
            let message = format!("a process has more than the limit of {thread} threads");
            return Err(Error::new(ErrorKind::Limit, message).in_file(archive.first.path));
        }
        if location.kind != METRICS_ONLY {
            process.thread_names.push(definitions.text(location.name));
        }
        let Some(source) = archive.events.get(id) else {
            let what = "OTF2 locations whose event file is missing";
            warnings.add("missing_locations", what, 1, true, || format!("{id}.evt"));
            continue;
        };
        let mut location = Location {
            source: source.index,
            chunk_size: archive.event_chunk_size(),
            thread: thread as u32,
            latest: latest_time(source.bytes, archive.event_chunk_size()),
            clock: Segment::between(&[]),
            mappings: Vec::new(),
        };
        location.read_definitions(*id, archive, &mut shared, warnings);
        process.locations.push(location);
    }

    for (id, source) in &archive.events {
        let example = || source.path.display().to_string();
        if !definitions.locations.contains_key(id) {
            let what = "OTF2 event files of no location in the definitions, skipped";
            warnings.add("stray_locations", what, 1, true, example);
        } else if !shared.is_empty() && !archive.local_definitions.contains_key(id) {
            let what = "OTF2 locations whose own definitions are missing, so that their names, partners and times may be wrong";
            warnings.add("missing_local_definitions", what, 1, true, example);
        }
    }
    Ok((processes, world))
}

/// No run lasts for 2⁶³ ticks. So if a location starts in the lower half of the timer's range, a time
/// in the upper half is a negative one that has wrapped around.
fn latest_time(events: &[u8], chunk_size: u64) -> u64 {
    let first = Reader::with_chunk_size(events, chunk_size).records().flatten().next();
    if first.is_some_and(|record| record.time >> 63 == 0) { u64::MAX >> 1 } else { u64::MAX }
}

/// The location group of the process that `group` is, or that created it.
fn process_of(definitions: &Definitions<'_>, group: u32) -> u32 {
    definitions.location_groups.get(&group).and_then(|group| group.creator).unwrap_or(group)
}

/// The rank of each process's location group, and the locations that are main threads.
///
/// Processes that MPI or SHMEM does not list come after those that it does, in the order of their
/// ids. Where definitions were lost, those ids are taken as ranks, as both tracers make them.
fn number_ranks(definitions: &Definitions<'_>) -> Result<(HashMap<u32, u32>, HashSet<u64>, World)> {
    let list =
        [paradigm::MPI, paradigm::SHMEM].iter().find_map(|it| definitions.rank_lists.get(it));
    let (mut ranks, mut main_threads) = (HashMap::default(), HashSet::default());
    let mut size = 0_u64;
    for member in list.map(|list| list.members).unwrap_or_default() {
        let group = if list.is_some_and(|list| list.kind == group_kind::LOCATION_GROUPS) {
            u32::try_from(member).ok()
        } else {
            main_threads.insert(member);
            definitions.locations.get(&member).map(|location| location.group)
        };
        if let Some(group) = group {
            ranks.entry(process_of(definitions, group)).or_insert(size as u32);
        }
        size += 1;
    }
    let groups = definitions.locations.values().map(|it| process_of(definitions, it.group));
    let mut unlisted: Vec<_> = groups.filter(|group| !ranks.contains_key(group)).collect();
    unlisted.sort_unstable();
    unlisted.dedup();
    for group in unlisted {
        if !definitions.is_whole && list.is_none() {
            size = group.into();
        }
        ranks.insert(group, size as u32);
        size += 1;
    }
    if size > limits::RANKS.into() {
        let message = format!("the archive has more than the limit of {} ranks", limits::RANKS);
        return Err(Error::new(ErrorKind::Limit, message));
    }
    let paradigm = list.map_or(paradigm::MPI, |list| list.paradigm);
    Ok((ranks, main_threads, World { size: size as u32, paradigm }))
}

/// The host at or above a node of the system tree. EZTrace's only node is named after the program.
fn host(definitions: &Definitions<'_>, node: u32) -> Option<String> {
    let parent = |node: &&Node| definitions.nodes.get(&node.parent);
    let is_host = |node: &&Node| {
        let class = definitions.bytes(node.class).to_ascii_lowercase();
        class.ends_with(b"node") && !class.starts_with(b"numa") || class == b"host"
    };
    let path = std::iter::successors(definitions.nodes.get(&node), parent);
    definitions.text(path.take(TREE_DEPTH).find(is_host)?.name)
}

impl Location {
    fn read_definitions(
        &mut self,
        id: u64,
        archive: &Archive<'_>,
        shared: &mut HashSet<Arc<Mapping>>,
        warnings: &mut Warnings,
    ) {
        let Some(&source) = archive.local_definitions.get(&id) else { return };
        let mut offsets = Vec::<(u64, i64)>::new();
        for record in archive.definition_reader(source).local_definitions() {
            match record {
                Ok(LocalDefinition::MappingTable { kind, map }) if kind <= Kind::Handle as u8 => {
                    let mapping = Arc::new(Mapping::from(map));
                    let mapping = shared.get(&mapping).cloned().unwrap_or(mapping);
                    shared.insert(Arc::clone(&mapping));
                    self.mappings.resize(self.mappings.len().max(usize::from(kind) + 1), None);
                    self.mappings[usize::from(kind)].get_or_insert(mapping);
                }
                Ok(LocalDefinition::ClockOffset { time, offset, .. })
                    if offsets.last().is_none_or(|last| last.0 < time) =>
                {
                    offsets.push((time, offset));
                }
                Ok(_) => {}
                Err(error) => warnings.note_damage(&error.in_file(source.path)),
            }
        }
        self.clock = Segment::between(&offsets);
    }
}

impl From<IdMap<'_>> for Mapping {
    fn from(map: IdMap<'_>) -> Self {
        match map {
            IdMap::Dense(ids) => Self::Dense(ids.map(|id| id as u32).collect()),
            IdMap::Sparse(pairs) => {
                let mut pairs: Vec<_> = pairs.map(|(from, to)| (from as u32, to as u32)).collect();
                pairs.sort_unstable();
                Self::Sparse(pairs)
            }
        }
    }
}
