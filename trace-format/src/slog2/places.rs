//! What a file's lines stand for, as told by the columns of its line maps.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::LineMap;
use crate::trace::Importer;
use crate::{CommId, Place, Warnings, limits};

/// The names that MPE and TAU give to columns.
const RANK: &[&str] = &["world_rank", "NodeID"];
const THREAD: &[&str] = &["thread", "ThreadID"];
const COMM: &[&str] = &["commID"];
const COMM_RANK: &[&str] = &["comm_rank"];

/// Communicators keep their numbers up to this one, and any above it follow without gaps.
const KEPT_NUMBERS: u32 = 1 << 16;

/// The places of one file's lines.
pub(super) struct Places {
    /// Until [`add_communicators`], these have the file's numbers for communicators.
    by_line: HashMap<i32, Place>,
    /// Whether the file has maps and none gives ranks, as when TAU writes one line for each rank.
    lines_are_ranks: bool,
}

impl Places {
    pub fn new(maps: &[LineMap<'_>]) -> Self {
        let [ranks, threads, comms, comm_ranks] =
            [RANK, THREAD, COMM, COMM_RANK].map(|names| column(maps, names));
        let place = |(&line, &rank)| {
            let world = Place::world(rank, threads.get(&line).copied().unwrap_or(0));
            match comms.get(&line).zip(comm_ranks.get(&line)) {
                Some((&comm @ 1.., &comm_rank)) => {
                    (line, Place { comm: CommId(comm), comm_rank, ..world })
                }
                _ => (line, world),
            }
        };
        Self {
            by_line: ranks.iter().map(place).collect(),
            lines_are_ranks: ranks.is_empty() && !maps.is_empty(),
        }
    }

    #[inline]
    pub fn get(&self, line: i32, warnings: &mut Warnings) -> Place {
        self.by_line.get(&line).copied().unwrap_or_else(|| {
            if !self.lines_are_ranks {
                warnings.warn(
                    "unexplained_ranks",
                    "drawable ends on lines that no map explains, taken as ranks",
                    || format!("line {line}"),
                );
            }
            Place::world(line as u32, 0)
        })
    }

    /// `last` is the latest communicator that any file has added.
    fn add_communicators(&mut self, last: &mut CommId, importer: &mut Importer<'_>) {
        let mut members: BTreeMap<CommId, Vec<(u32, u32)>> = BTreeMap::new();
        for place in self.by_line.values() {
            if place.comm != CommId::WORLD && place.rank.max(place.comm_rank) < limits::RANKS {
                members.entry(place.comm).or_default().push((place.comm_rank, place.rank));
            }
        }
        let mut ids = HashMap::default();
        for (number, mut members) in members {
            while number.0 <= KEPT_NUMBERS && last.0 + 1 < number.0 {
                *last = importer.add_communicator([]);
            }
            members.sort_unstable();
            *last = importer.add_communicator(members);
            ids.insert(number, *last);
        }
        for place in self.by_line.values_mut() {
            place.comm = ids.get(&place.comm).copied().unwrap_or(CommId::WORLD);
        }
    }
}

/// Each line's value in the first column that has one of `names`. A negative value becomes one
/// beyond the limits.
fn column(maps: &[LineMap<'_>], names: &[&str]) -> HashMap<i32, u32> {
    let is_wanted = |column: &&[u8]| names.iter().any(|name| name.as_bytes() == *column);
    let found = maps.iter().find_map(|map| Some((map, map.columns().iter().position(is_wanted)?)));
    let values = found.into_iter().flat_map(|(map, position)| {
        map.rows().map(move |(line, values)| (line, values[position] as u32))
    });
    values.collect()
}

/// Defines the communicators that the files' lines are on, and gives the places their ids. A file's
/// numbers mean nothing to another, so only the world is shared.
pub(super) fn add_communicators(files: &mut [Places], importer: &mut Importer<'_>) {
    let mut by_rank: Vec<_> = files.iter_mut().collect();
    by_rank.sort_by_cached_key(|places| places.by_line.values().map(|place| place.rank).min());
    let mut last = CommId::WORLD;
    by_rank.into_iter().for_each(|places| places.add_communicators(&mut last, importer));
}
