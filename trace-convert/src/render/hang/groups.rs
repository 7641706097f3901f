//! Putting together the ranks that are in the same state, so that any number fit on a screen.

use std::collections::BTreeMap;

use crate::analysis::hang::{Absent, Blocked, Hang};
use crate::analysis::site::NamedSite;

/// Up to this many groups, calls that wait for different ranks or tags are kept apart.
const MOST_DETAILED: usize = 10;

/// The most frames of a call path that are shown.
const FRAMES: usize = 3;

/// The most runs of consecutive ranks that a list shows.
const RUNS: usize = 6;

/// The groups of blocked calls, those of the ranks to look at first.
pub fn blocked(hang: &Hang) -> Vec<Vec<&Blocked>> {
    let is_cause = |call: &Blocked| hang.ranks.binary_search(&call.rank).is_ok();
    let grouped = |is_detailed: bool| {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for call in &hang.blocked {
            let waits_for = (call.waits_for.len(), call.waits_for.first(), call.waits_for.last());
            let detail = is_detailed.then_some((waits_for, call.tag, call.communicator));
            let has_miss = call.near_miss.map(|miss| miss.differs_in);
            let key = (
                is_cause(call),
                &call.call,
                path(call.site.as_deref()),
                call.want,
                has_miss,
                detail,
            );
            groups.entry(key).or_default().push(call);
        }
        groups.into_values().collect::<Vec<_>>()
    };
    let mut groups = grouped(true);
    if groups.len() > MOST_DETAILED {
        groups = grouped(false);
    }
    let in_cycle: BTreeMap<_, _> = hang.cycle.iter().zip(0..).collect();
    groups.sort_by_key(|group| {
        let first = group[0];
        let place = in_cycle.get(&first.rank).copied().unwrap_or(usize::MAX);
        (!is_cause(first), position(group, place), first.rank)
    });
    groups
}

/// A cycle reads best in its own order. In a long one, a near miss matters most.
fn position(group: &[&Blocked], place_in_cycle: usize) -> (bool, usize) {
    (place_in_cycle >= MOST_DETAILED && group[0].near_miss.is_none(), place_in_cycle)
}

/// The groups of ranks that are in no call.
pub fn absent(hang: &Hang) -> Vec<Vec<&Absent>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for absent in &hang.absent {
        let key = (absent.reason, &absent.after, path(absent.site.as_deref()), &absent.state);
        let key = (key, super::stacks::outline(&absent.seen));
        groups.entry(key).or_default().push(absent);
    }
    groups.into_values().collect()
}

/// Where a call was made, as ` at halo.c:17 (from main.c:74)`, or nothing if that is not known.
pub fn path(site: Option<&NamedSite>) -> String {
    let Some(site) = site else { return String::new() };
    let shown = site.callers.iter().skip(site.depth_of_user());
    let callers: Vec<_> = shown.take(FRAMES - 1).map(ToString::to_string).collect();
    match &callers[..] {
        [] => format!(" at {site}"),
        _ => format!(" at {site} (from {})", callers.join(", ")),
    }
}

/// Ranks in order, as `rank 3` or `ranks 0-2, 8`.
pub fn ranks(ranks: impl IntoIterator<Item = u32>) -> String {
    let mut ranks: Vec<_> = ranks.into_iter().collect();
    ranks.dedup();
    let runs: Vec<_> = ranks.chunk_by(|&low, &high| low + 1 == high).collect();
    let shown = runs.iter().take(RUNS).map(|run| match run {
        [first, second] => format!("{first}, {second}"),
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let list = shown.collect::<Vec<_>>().join(", ");
    match runs.iter().skip(RUNS).map(|run| run.len()).sum() {
        0 if ranks.len() == 1 => format!("rank {list}"),
        0 => format!("ranks {list}"),
        more => format!("ranks {list} and {} more", crate::text::grouped(more as u64)),
    }
}
