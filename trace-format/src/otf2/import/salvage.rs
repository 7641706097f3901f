//! Standing in for the definitions of a job that died before it wrote them.

use std::collections::BTreeMap;

use super::archive::Archive;
use super::clock::Timer;
use super::definitions::{Definitions, Location, LocationGroup, UNDEFINED};
use crate::Warnings;
use crate::otf2::{Body, Reader};

/// Ids that differ by less than this are not ranks of EZTrace, which spreads its ranks over 2³¹.
const LEAST_STRIDE: u64 = 1 << 11;

/// Adds the locations and the timer, if they are missing.
pub(super) fn complete(
    definitions: &mut Definitions<'_>,
    archive: &Archive<'_>,
    warnings: &mut Warnings,
) {
    let example = || archive.first.path.display().to_string();
    let is_defined = |id| definitions.locations.contains_key(id);
    if !definitions.is_whole && !archive.events.keys().all(is_defined) {
        let what = "OTF2 archives that lack their definitions, whose ranks and threads are told from the names of their files";
        warnings.add("missing_definitions", what, 1, true, example);
        definitions.rank_lists.clear();
        definitions.location_groups.clear();
        definitions.locations.clear();
        for (id, rank) in ranks_by_id(&archive.events.keys().copied().collect::<Vec<_>>()) {
            let group = LocationGroup { name: UNDEFINED, node: UNDEFINED, creator: None };
            definitions.location_groups.insert(rank, group);
            definitions.locations.insert(id, Location { name: UNDEFINED, kind: 1, group: rank });
        }
    }
    if definitions.timer.is_none() {
        let what = "OTF2 archives that do not give their timer's rate, whose ticks are taken as nanoseconds";
        warnings.add("missing_timer", what, 1, true, example);
        let first_times = archive.events.values().filter_map(|source| {
            let reader = Reader::with_chunk_size(source.bytes, archive.event_chunk_size());
            reader.records().flatten().next().map(|record| record.time)
        });
        let mut timer = Timer::default();
        timer.offset = first_times.min().unwrap_or(0);
        definitions.timer = Some(timer);
    }
}

/// The rank of each location, whose ids are sorted. Score-P's are thread × 2³² + rank, and
/// EZTrace's are rank × stride + thread, where the stride is about 2³¹ / ranks.
fn ranks_by_id(ids: &[u64]) -> BTreeMap<u64, u32> {
    let leaps = ids.windows(2).filter(|pair| pair[1] - pair[0] >= LEAST_STRIDE).map(|pair| pair[1]);
    let starts: Vec<_> = ids.first().copied().into_iter().chain(leaps).collect();
    let stride = starts.windows(2).map(|pair| pair[1] - pair[0]).min();
    let stride =
        stride.filter(|_| ids.last().is_some_and(|&last| (1 << 29..1 << 31).contains(&last)));
    let rank = |id: u64| stride.map_or(id, |stride| (id + stride / 2) / stride) as u32;
    ids.iter().map(|&id| (id, rank(id))).collect()
}

/// The ids of the communicators that are not defined, and on which some message names the last of
/// the run's ranks. Each has all the ranks, and most likely in the world's order.
pub(super) fn world_sized_comms(
    definitions: &Definitions<'_>,
    archive: &Archive<'_>,
    world_size: u32,
    warnings: &mut Warnings,
) -> Vec<u32> {
    let mut highest_peers = BTreeMap::new();
    for source in archive.events.values().filter(|_| !definitions.is_whole) {
        for record in Reader::with_chunk_size(source.bytes, archive.event_chunk_size()).records() {
            if let Ok(
                Body::MpiSend { receiver: peer, comm, .. }
                | Body::MpiIsend { receiver: peer, comm, .. }
                | Body::MpiRecv { sender: peer, comm, .. }
                | Body::MpiIrecv { sender: peer, comm, .. },
            ) = record.map(|record| record.body)
            {
                let highest = highest_peers.entry(comm).or_insert(peer);
                *highest = peer.max(*highest);
            }
        }
    }
    highest_peers.retain(|comm, highest| {
        !definitions.comms.contains_key(comm) && highest.checked_add(1) == Some(world_size)
    });
    for comm in highest_peers.keys() {
        let what = "OTF2 communicators that are not defined, taken to have the world's ranks since their messages reach the last";
        warnings.warn("guessed_communicators", what, || format!("communicator {comm}"));
    }
    highest_peers.into_keys().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranks(ids: &[u64]) -> Vec<u32> {
        ranks_by_id(ids).into_values().collect()
    }

    #[test]
    fn ranks_are_told_from_both_tracers_ids() {
        assert_eq!(ranks(&[0, 1, 3, 1 << 32, 1 << 32 | 3]), [0, 1, 3, 0, 3]);
        assert_eq!(ranks(&[0, 1, 2, 1073741823, 1073741824]), [0, 0, 0, 1, 1]);
        assert_eq!(ranks(&[0, 536870911, 1610612733]), [0, 1, 3]);
    }
}
