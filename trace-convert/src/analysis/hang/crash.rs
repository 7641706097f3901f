//! Which ranks went first, in a job that has failed.
//!
//! A launcher kills the other ranks within moments, so the times of their last signs of life seldom
//! tell. But a rank that was only waiting for another cannot have been the one that failed.

use super::actors::{Actor, cast};
use super::{Absence, Scene, Want};
use crate::analysis::site::NamedSite;

/// The ranks that a failed job's end goes back to. It displays as the sentence that `record` prints.
#[derive(Clone, Debug)]
pub struct Crash {
    pub(crate) evidence: Evidence,
    pub(crate) ranks: Vec<u32>,
    /// The rest is of the first of those.
    pub(crate) host: Option<String>,
    /// The call that it was in, or else its last.
    pub(crate) call: Option<String>,
    pub(crate) is_in_call: bool,
    pub(crate) site: Option<NamedSite>,
}

/// Why ranks are named, from the surest reason to the least sure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Evidence {
    Aborted,
    DiedEarlier,
    /// All others were waiting for some rank.
    NotWaiting,
}

impl Crash {
    /// The ranks, in order.
    pub fn ranks(&self) -> &[u32] {
        &self.ranks
    }
}

pub fn find(scene: &Scene<'_>) -> Option<Crash> {
    let trace = scene.trace;
    let suspects = cast(scene, None).1.into_iter().filter_map(|(_, actor)| match actor {
        Actor::Waiter(it) if trace.category(it.call.at.category).name() == "MPI_Abort" => {
            Some((Evidence::Aborted, it.rank, Some(it.call.at), true))
        }
        Actor::Waiter(it) if it.need.want == Want::Unknown => {
            Some((Evidence::NotWaiting, it.rank, Some(it.call.at), true))
        }
        Actor::Absentee(it) if matches!(it.reason, Absence::Died | Absence::InOwnCode) => {
            let evidence = if it.reason == Absence::Died {
                Evidence::DiedEarlier
            } else {
                Evidence::NotWaiting
            };
            let open = it.thread.and_then(|thread| thread.call.as_ref()).map(|call| call.at);
            Some((evidence, it.rank, open.or(it.thread?.last_call), open.is_some()))
        }
        _ => None,
    });
    let suspects = Vec::from_iter(suspects);
    let &(evidence, first, call, is_in_call) = suspects.iter().min_by_key(|it| it.0)?;
    let mut ranks = Vec::from_iter(suspects.iter().filter(|it| it.0 == evidence).map(|it| it.1));
    ranks.dedup();
    let site = call.and_then(|call| trace.sites().get(call.site?.index()));
    (evidence == Evidence::Aborted || ranks.len() < trace.world_size() as usize).then(|| Crash {
        evidence,
        ranks,
        host: super::host(trace, first),
        call: call.map(|call| trace.category(call.category).name().to_owned()),
        is_in_call,
        site: site.map(|site| NamedSite::of(Some(site))),
    })
}
