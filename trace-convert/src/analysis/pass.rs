//! The pass over the timeline, which needs no rank's times to be compared with another's.

use trace_format::timeline::{Item, State};
use trace_format::{Direction, Warnings};

use super::names::Names;
use super::overview::{Layer, Overview};
use super::profile::{Profile, seconds_in};
use super::traffic::Traffic;
use crate::error::Result;
use crate::rank_index::RankIndex;
use crate::selection::Selection;

pub struct Sums<'a> {
    pub profile: Profile<'a>,
    pub traffic: Traffic<'a>,
    /// With the time in MPI.
    pub overview: Overview,
    pub warnings: Warnings,
}

pub fn sum_up<'a>(selection: &'a Selection, names: &'a Names<'a>) -> Result<Sums<'a>> {
    let trace = selection.trace();
    let (mut profile, mut traffic) = (Profile::new(trace, names), Traffic::new(trace, names));
    let mut overview = Overview::new(selection);
    let mut shade = |state: &State<'_>| {
        if let Some(rank) =
            RankIndex::of(trace, state.place.rank).filter(|_| names.is_timed_call(state))
        {
            overview.add(Layer::Mpi, rank, state.start, state.start + seconds_in(state));
        }
    };
    let warnings = selection.items_here(|item| {
        let send = match item {
            Item::State(state) => {
                profile.add_state(state);
                traffic.add_state(state);
                shade(state);
                return Ok(());
            }
            Item::Message(message) => &message.send,
            Item::Unmatched(send) if send.half.direction == Direction::Send => send,
            _ => return Ok(()),
        };
        profile.add_send(send);
        traffic.add_send(send);
        Ok(())
    })?;
    Ok(Sums { profile, traffic, overview, warnings })
}
