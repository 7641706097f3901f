//! The [`StandIn`] states that an output of whole states needs, so that it reads back as the same run.

use trace_format::timeline::Item;
use trace_format::{Place, Rank, StandIn, Time};

use crate::selection::Selection;

/// The most kinds that one output uses.
pub const KINDS: usize = 5;
/// The X11 name and the parts of their colour.
pub const COLOR: (&str, [u8; 3]) = ("gray", [190; 3]);

/// One such state.
#[derive(Clone, Copy)]
pub struct Drawn {
    /// The position of its kind in [`StandIns::used`].
    pub kind: usize,
    pub place: Place,
    pub depth: u32,
    pub start: Time,
    pub end: Time,
}

#[derive(Default)]
pub struct StandIns {
    pub used: Vec<StandIn>,
}

impl StandIns {
    /// The states that go before all others, if the selection lacks ranks or records of the run.
    pub fn first(&mut self, selection: &Selection) -> Vec<Drawn> {
        let size = selection.trace().world_size();
        let first = selection.ranks().next().filter(|_| selection.ranks().count() < size as usize);
        let gaps = selection.ranks().filter(|rank| rank.has_gap());
        let all = first.map(|rank| (StandIn::WorldSize(size), rank)).into_iter();
        let draw = |(what, rank): (_, &Rank)| {
            let (mut place, (start, _)) = (Place::default(), selection.span());
            (place.rank, place.comm_rank) = (rank.number(), rank.number());
            self.draw(what, place, 0, [start; 2])
        };
        all.chain(gaps.map(|rank| (StandIn::Gap, rank))).map(draw).collect()
    }

    /// The state that goes before `item`, or in its place.
    #[inline(always)]
    pub fn of(&mut self, item: &Item<'_>) -> Option<Drawn> {
        match item {
            Item::Pause(pause) => {
                Some(self.draw(StandIn::Pause, pause.place, pause.depth, [pause.start, pause.end]))
            }
            Item::State(state) => {
                let elsewhere = state.polling.map(|it| it.elsewhere).filter(|&it| it > 0.0)?;
                let start = Time::from_seconds(state.end.seconds() - elsewhere).max(state.start);
                Some(self.draw(
                    StandIn::BetweenPolls,
                    state.place,
                    state.depth + 1,
                    [start, state.end],
                ))
            }
            _ => None,
        }
    }

    pub fn draw(
        &mut self,
        what: StandIn,
        place: Place,
        depth: u32,
        [start, end]: [Time; 2],
    ) -> Drawn {
        let kind = self.used.iter().position(|&it| it == what).unwrap_or_else(|| {
            self.used.push(what);
            self.used.len() - 1
        });
        Drawn { kind, place, depth, start, end }
    }
}
