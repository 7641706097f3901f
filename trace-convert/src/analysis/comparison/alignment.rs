//! Finding the same call site in several runs, although an edit or a rebuild has moved its lines.
//!
//! Sites can only be the same if they have one *outline*: the same MPI function, called through the
//! same functions. Within an outline they are matched by their lines if those have stayed, and in
//! the order of their lines if each run has equally many. Otherwise nothing tells which is which,
//! and the outline stands for all of them.

use foldhash::HashMap;

use super::summary::Amount;
use crate::analysis::places::CallAt;

/// Gives each site the one name that it has in all runs, which is that in the last run to have it.
pub fn align(runs: &mut [Vec<Amount>]) {
    // For each outline and each run, its sites in the order of their lines.
    let mut outlines = HashMap::<CallAt, Vec<Vec<CallAt>>>::default();
    let count = runs.len();
    for (run, amounts) in runs.iter_mut().enumerate() {
        for call in amounts.iter_mut().flat_map(|amount| amount.subject.calls_mut()) {
            let known = &mut outlines.entry(outline(call)).or_insert(vec![Vec::new(); count])[run];
            if !known.contains(call) {
                known.push(call.clone());
            }
        }
    }
    for sites in outlines.values_mut().flatten() {
        sites.sort_by_cached_key(|call| call.site.positions());
    }
    for (run, amounts) in runs.iter_mut().enumerate() {
        for call in amounts.iter_mut().flat_map(|amount| amount.subject.calls_mut()) {
            let outline = outline(call);
            *call = counterpart(call, run, &outlines[&outline]).cloned().unwrap_or(outline);
        }
    }
}

fn outline(call: &CallAt) -> CallAt {
    CallAt { call: call.call.clone(), site: call.site.outline() }
}

/// The site that stands for `call`, which is one of `sites[run]`, if its outline's can be told apart.
fn counterpart<'a>(call: &CallAt, run: usize, sites: &'a [Vec<CallAt>]) -> Option<&'a CallAt> {
    let at = |sites: &'a [CallAt], call: &CallAt| {
        sites.iter().find(|other| other.site.positions() == call.site.positions())
    };
    let fullest = sites.iter().max_by_key(|sites| sites.len())?;
    if sites.iter().flatten().all(|call| at(fullest, call).is_some()) {
        return at(fullest, call);
    }
    let are_as_many = sites.iter().all(|sites| sites.is_empty() || sites.len() == fullest.len());
    fullest.get(sites[run].iter().position(|other| other == call)?).filter(|_| are_as_many)
}
