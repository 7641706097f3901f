//! Lining up the ranks' collective calls, and finding from where on they may be out of step.

use std::collections::BTreeMap;

use trace_format::{CategoryId, CommId, Rank, Role, Trace};

use super::rank::{CallCount, RankCensus};
use super::{Trust, has_gap, hides_losses, stops_cleanly};

/// The calls of one collective function on one communicator. Each rank's nth is the same call.
pub struct Series {
    pub comm: CommId,
    pub category: CategoryId,
    pub role: Role,
    trust: Trust,
    /// How many calls come before any that a rank may lack. The later ones are suspect.
    sound: u64,
    /// Each rank with the number of its calls, most first.
    pub members: Vec<(usize, u64)>,
}

impl Series {
    pub fn trust_in(&self, call: u64) -> Trust {
        if call < self.sound { self.trust } else { Trust::Suspect }
    }
}

/// Those that are evidence.
pub fn find(trace: &Trace, ranks: &[RankCensus]) -> Vec<Series> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for (position, rank) in ranks.iter().enumerate() {
        for (&key, &count) in &rank.calls.0 {
            found.entry(key).or_default().push((position, count));
        }
    }
    let usable = found.into_iter().filter_map(|((comm, category), mut members)| {
        members.sort_by_key(|(_, count)| std::cmp::Reverse(count.entered));
        let role = trace.category(category).role();
        let has_details = members.iter().any(|(_, count)| count.is_described);
        let trust = match role {
            _ if members.len() < 2 => return None,
            Role::FromRoot | Role::ToRoot if !has_details => return None,
            Role::Barrier if trace.knows_communicators() => Trust::Barrier,
            _ => Trust::Assumed,
        };
        let sound = sound_calls(trace, &members);
        let members = members.iter().map(|&(position, count)| (position, count.entered)).collect();
        Some(Series { comm, category, role, trust, sound, members })
    });
    usable.collect()
}

/// How many calls of a series come before any that one of its `members`, most first, may lack.
fn sound_calls(trace: &Trace, members: &[(usize, CallCount)]) -> u64 {
    let most = members[0].1.entered;
    let ranks = members.iter().map(|&(position, count)| (&trace.ranks()[position], count));
    let is_open =
        ranks.clone().any(|(rank, count)| hides_losses(trace, rank, count.entered < most));
    let may_lack = |(rank, count): &(&Rank, CallCount)| {
        !stops_cleanly(rank) && count.entered < most || is_open && has_gap(rank)
    };
    ranks.filter(may_lack).map(|(_, count)| count.before_gap).min().unwrap_or(u64::MAX)
}
