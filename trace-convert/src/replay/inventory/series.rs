//! Lining up the ranks' collective calls, and finding from where on they may be out of step.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;
use trace_format::{Rank, Trace};

use super::count::{Count, RankCount};
use super::losses::{hides_losses, stops_cleanly};
use crate::rank_index::{PerRank, RankIndex};
use crate::replay::series::SeriesKey;

/// A series whose calls have been counted.
pub struct UnevenSeries {
    /// The numbers of the operations whose calls may be out of step.
    pub suspect: Range<u64>,
    /// Each rank with the number of its calls, most first.
    pub members: Vec<(RankIndex, u64)>,
    /// The numbers of the operations whose calls a rank has lost in its gaps.
    pub lost: HashMap<RankIndex, Range<u64>>,
}

impl UnevenSeries {
    /// The number of the operation that a rank's call is part of, if so many come before it in its log.
    pub fn number(&self, rank: RankIndex, calls: u64) -> u64 {
        let lost = self.lost.get(&rank).filter(|lost| calls >= lost.start);
        calls + lost.map_or(0, |lost| lost.end - lost.start)
    }

    /// The ranks whose logs have a call of an operation.
    pub fn ranks_in(&self, number: u64) -> Vec<RankIndex> {
        let has_call = |&&(rank, calls): &&(RankIndex, u64)| {
            number < self.number(rank, calls)
                && self.lost.get(&rank).is_none_or(|it| !it.contains(&number))
        };
        self.members.iter().filter(has_call).map(|member| member.0).collect()
    }
}

pub fn find_uneven(trace: &Trace, ranks: &PerRank<RankCount>) -> HashMap<SeriesKey, UnevenSeries> {
    let mut found = HashMap::<_, Vec<_>>::default();
    for (index, rank) in ranks.indexed() {
        for (&key, &count) in &rank.calls {
            found.entry(key).or_default().push((index, count));
        }
    }
    let series = found.into_iter().map(|(key, mut counts)| {
        counts.sort_by_key(|(_, count)| Reverse(count.all));
        let members = counts.iter().map(|&(index, count)| (index, count.all)).collect();
        let suspect = sound_calls(trace, &counts)..u64::MAX;
        let mut series = UnevenSeries { suspect, members, lost: HashMap::default() };
        let is_whole =
            |&(rank, _): &(RankIndex, _)| rank.rank(trace).is_complete() && !ranks[rank].pauses;
        if counts.iter().all(is_whole) {
            count_from_the_end(trace, &counts, &mut series);
        }
        (key, series)
    });
    series.collect()
}

/// All members make the last call together, so the calls after their last gaps line up from the end.
fn count_from_the_end(trace: &Trace, members: &[(RankIndex, Count)], series: &mut UnevenSeries) {
    let (holed, intact): (Vec<_>, Vec<_>) =
        members.iter().partition(|(rank, _)| rank.rank(trace).has_gap());
    let most =
        |of: fn(&Count) -> u64| holed.iter().map(|it: &(_, Count)| of(&it.1)).max().unwrap_or(0);
    // If every log has a gap, nothing tells whether a call before one goes with a call after another.
    let total = match intact.first() {
        None => most(|count| count.all - count.after_gap) + most(|count| count.after_gap),
        Some(_) if intact.iter().all(|it| it.1.all == members[0].1.all) => members[0].1.all,
        Some(_) => return,
    };
    series.suspect = total..0;
    for (rank, Count { all, before_gap, after_gap }) in
        holed.into_iter().filter(|it| it.1.all < total)
    {
        series.lost.insert(rank, all - after_gap..total - after_gap);
        // Its calls between two gaps may belong anywhere between the two.
        if before_gap + after_gap < all {
            series.suspect =
                series.suspect.start.min(before_gap)..series.suspect.end.max(all - after_gap);
        }
    }
}

/// How many calls of a series come before any that one of its `members`, most first, may lack.
fn sound_calls(trace: &Trace, members: &[(RankIndex, Count)]) -> u64 {
    let most = members[0].1.all;
    let ranks = members.iter().map(|&(index, count)| (index.rank(trace), count));
    let is_open = ranks.clone().any(|(rank, count)| hides_losses(trace, rank, count.all < most));
    let may_lack = |(rank, count): &(&Rank, Count)| {
        !stops_cleanly(rank) && count.all < most || is_open && rank.has_gap()
    };
    ranks.filter(may_lack).map(|(_, count)| count.before_gap).min().unwrap_or(u64::MAX)
}
