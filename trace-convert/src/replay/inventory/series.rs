//! Lining up the ranks' collective calls, and finding from where on they may be out of step.

use std::collections::BTreeMap;

use trace_format::{Fact, Rank, Role, Trace};

use super::losses::{has_gap, hides_losses, stops_cleanly};
use super::rank::RankCount;
use crate::rank_index::{PerRank, RankIndex};
use crate::replay::segments::CallCount;
use crate::replay::series::{Series, Trust};
use crate::sorting::sort_by_key;

/// The series that have at least two members.
pub fn find(trace: &Trace, ranks: &PerRank<RankCount>) -> Vec<Series> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for (index, rank) in ranks.indexed() {
        for (&key, &count) in &rank.calls.0 {
            found.entry(key).or_default().push((index, count));
        }
    }
    let shared = found.into_iter().filter(|(_, members)| members.len() > 1);
    let series = shared.filter_map(|(key, mut members)| {
        sort_by_key(&mut members, |(_, count)| std::cmp::Reverse(count.entered));
        let category = trace.category(key.category);
        let has_details = members.iter().any(|(_, count)| count.is_described);
        let role = match category.role() {
            Role::FromRoot | Role::ToRoot if !has_details => Role::Call,
            _ if key.is_inter => Role::Call,
            role => role,
        };
        let is_barrier = role == Role::Barrier && trace.knows(Fact::Communicators);
        Some(Series {
            key,
            function: category.function()?,
            role,
            trust: if is_barrier { Trust::Barrier } else { Trust::Assumed },
            sound: sound_calls(trace, &members),
            members: members.iter().map(|&(index, count)| (index, count.entered)).collect(),
        })
    });
    series.collect()
}

/// How many calls of a series come before any that one of its `members`, most first, may lack.
fn sound_calls(trace: &Trace, members: &[(RankIndex, CallCount)]) -> u64 {
    let most = members[0].1.entered;
    let ranks = members.iter().map(|&(index, count)| (index.rank(trace), count));
    let is_open =
        ranks.clone().any(|(rank, count)| hides_losses(trace, rank, count.entered < most));
    let may_lack = |(rank, count): &(&Rank, CallCount)| {
        !stops_cleanly(rank) && count.entered < most || is_open && has_gap(rank)
    };
    ranks.filter(may_lack).map(|(_, count)| count.before_gap).min().unwrap_or(u64::MAX)
}
