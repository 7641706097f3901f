//! Repairing the clocks again, once the halves of a channel that has lost some are paired anew.

use foldhash::HashSet;
use trace_format::Trace;
use trace_format::calls::Channel;

use super::Mode;
use super::repair::Repair;
use crate::context::Context;
use crate::error::Result;
use crate::rank_index::RankIndex;

/// The repair of the pairs as they are logged, unless their times show that some are out of step.
pub fn repair(trace: &mut Trace, context: &Context) -> Result<Repair> {
    let mut repair = Repair::first_trial(trace, context)?;
    if repair.may_improve {
        // Wrong pairs look like jumps, and are the cheaper hypothesis. But jumps can also look like
        // wrong pairs, so the new pairs stay only if they put all in order without any.
        let is_enough = |it: &Repair| it.is_explained && it.after.backward == 0 && !it.has_jumps;
        let realigned = trace.tentatively(|trace| {
            let other = realign(trace, &repair, context);
            other.map(|it| it.filter(is_enough)).transpose()
        });
        match realigned {
            Some(repair) => return repair,
            None => repair = Repair::find(trace, Mode::Auto, &[], context)?,
        }
    }
    Ok(realign(trace, &repair, context)?.unwrap_or(repair))
}

/// Pairs anew the channels that `repair` leaves in doubt. If that changes any, it repairs again.
fn realign(trace: &mut Trace, repair: &Repair, context: &Context) -> Result<Option<Repair>> {
    let realigned = realign_doubted(trace, repair);
    // A format whose pairs cannot be amended keeps the wrong ones, which are then set aside.
    let wrong = realigned.iter().filter(|&&channel| !trace.is_realigned(channel));
    let link = |it: &Channel| Some([RankIndex::of(trace, it.from)?, RankIndex::of(trace, it.to)?]);
    let wrong = Vec::from_iter(wrong.filter_map(link));
    (!realigned.is_empty()).then(|| Repair::find(trace, Mode::Auto, &wrong, context)).transpose()
}

/// Looks into the channels whose counts differ, or whose messages no clocks have put in order.
fn realign_doubted(trace: &mut Trace, repair: &Repair) -> Vec<Channel> {
    let Repair { inventory, evidence, troubled, one_way, .. } = repair;
    let uneven = inventory.short_channels.keys().chain(&inventory.long_channels);
    let troubled = troubled.iter().map(|link| link.map(|rank| rank.rank(trace).number()));
    let links: HashSet<_> = troubled.chain(uneven.map(|it| [it.from, it.to])).collect();
    if links.is_empty() && one_way.is_none() {
        return Vec::new();
    }
    // Where messages go only one way, an offset can hide a wrong pair.
    let mut group_of = vec![0; trace.world_size() as usize];
    for (rank, &clock) in evidence.clocks.of_rank.indexed() {
        let group = one_way.as_ref().map_or(0, |groups| groups[clock as usize]);
        group_of[rank.rank(trace).number() as usize] = group;
    }
    let is_one_way = |link: [u32; 2]| group_of[link[0] as usize] != group_of[link[1] as usize];
    trace.realign(|link| links.contains(&link) || is_one_way(link))
}
