//! Merged DLOG, with each state as a pair of events, as MPICH2 logged them.

use crate::error::Result;
use trace_format::dlog::{Body, Record, Writer};

use trace_format::{
    ByteOrder, Category, Direction, Event, EventKind, Half, Mark, Place, Rank, Shape, Warnings,
};

use super::losses::Losses;
use super::pairing::PairingCheck;
use crate::export::losses::fit_text;
use crate::export::output::Output;
use crate::selection::Selection;

const NAME_WIDTH: usize = 32;
const MPICH_WORLD: i32 = 0x4400_0000;
const ANY_SOURCE: i32 = -2;

pub fn write(selection: &Selection, out: &mut Output<'_>) -> Result<Warnings> {
    let trace = selection.trace();
    let mut writer = Writer::new(out, ByteOrder::Little);
    let mut losses = Losses::new(selection);
    let time = selection.run().origin();

    // The highest rank with such a record gives the size of the run.
    let highest = trace.world_size() - 1;
    for rank in selection.ranks().map(Rank::number).filter(|&rank| rank < highest).chain([highest])
    {
        let body = Body::Comm { kind: 0, handle: MPICH_WORLD };
        writer.write(&Record { time, rank: rank as i32, body })?;
    }
    for (index, category) in trace.categories().iter().enumerate() {
        let body = definition(index, category, &mut losses.warnings);
        writer.write(&Record { time, rank: 0, body })?;
    }

    let mut pairing = PairingCheck::flat();
    let mut warnings = selection.events(|event| {
        pairing.check(event, &mut losses.warnings);
        let Some(body) = body(event, &mut losses) else { return Ok(()) };
        losses.place(event.place);
        Ok(writer.write(&Record { time: event.time, rank: event.place.rank as i32, body })?)
    })?;
    writer.finish()?;
    warnings.merge(losses.warnings);
    Ok(warnings)
}

/// The event that starts the states of a category. The next one ends them.
fn start_event(category: usize) -> i32 {
    2 * category as i32
}

/// DLOG cannot name a single event, so an instant is given as a pair with one event twice.
fn definition<'a>(index: usize, category: &'a Category, warnings: &mut Warnings) -> Body<'a> {
    let start = start_event(index);
    Body::PairDef {
        state: index as i32,
        start,
        end: start + i32::from(category.shape() == Shape::State),
        color: category.color().nearest_name().as_bytes(),
        name: fit_text(category.name(), NAME_WIDTH, warnings).as_bytes(),
    }
}

fn body(event: &Event<'_>, losses: &mut Losses<'_>) -> Option<Body<'static>> {
    let mut point = |mark: &Mark<'_>, side| {
        losses.cargo(mark.category, event.place, mark.cargo);
        Body::Point { event: start_event(mark.category.index()) + side, data: 0 }
    };
    match &event.kind {
        EventKind::Enter(mark) | EventKind::Instant(mark) => Some(point(mark, 0)),
        EventKind::Leave(mark) => Some(point(mark, 1)),
        EventKind::Message(half) => Some(half_arrow(event.place, half, losses)),
        _ => None,
    }
}

fn half_arrow(place: Place, half: &Half, losses: &mut Losses<'_>) -> Body<'static> {
    Body::HalfArrow {
        event: if half.direction == Direction::Send { Body::SEND } else { Body::RECEIVE },
        peer: half.peer.map_or(ANY_SOURCE, |peer| peer as i32),
        tag: half.tag,
        elements: losses.elements(place, half.size),
    }
}
