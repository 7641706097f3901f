//! Merged DLOG, with each state as a pair of events, as MPICH2 logged them.

use crate::error::Result;
use foldhash::HashMap;
use trace_format::dlog::{Body, Record, Writer};

use trace_format::{
    ByteOrder, Category, Direction, Event, EventKind, Half, Mark, Place, Rank, Shape, StandIn,
    Time, Warnings,
};

use super::Job;
use super::losses::Losses;
use super::pairing::PairingCheck;
use super::stand_ins::{self, Drawn, StandIns};
use crate::export::losses::fit_text;
use crate::export::output::Output;

const NAME_WIDTH: usize = 32;
const MPICH_WORLD: i32 = 0x4400_0000;
const ANY_SOURCE: i32 = -2;

pub fn write(&Job { selection, .. }: &Job<'_>, out: &mut Output<'_>) -> Result<Warnings> {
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

    let mut pairing = PairingCheck::flat(trace);
    let (mut stand_ins, mut paused_since, mut defined) =
        (StandIns::default(), HashMap::default(), 0);
    let mut put = |writer: &mut Writer<_>, stand_ins: &StandIns, drawn: Drawn| {
        let Drawn { kind, place, start, end: time, .. } = drawn;
        let (state, rank) = ((trace.categories().len() + kind) as i32, place.rank as i32);
        if kind == defined {
            let (name, color) = (stand_ins.used[kind].to_string(), stand_ins::COLOR.0.as_bytes());
            let body = Body::IntervalDef { state, color, name: name.as_bytes() };
            writer.write(&Record { time, rank, body })?;
            defined += 1;
        }
        writer.write(&Record { time, rank, body: Body::Interval { state, start, end: time } })
    };
    stand_ins.first(selection).into_iter().try_for_each(|it| put(&mut writer, &stand_ins, it))?;
    let mut warnings = selection.events(|event| {
        if let Some((what, start)) = stand_in(event, &mut paused_since) {
            let drawn = stand_ins.draw(what, event.place, 0, [start, event.time]);
            put(&mut writer, &stand_ins, drawn)?;
        }
        pairing.check(event, &mut losses.warnings);
        let Some(body) = body(event, &mut losses) else { return Ok(()) };
        losses.place(event.place);
        Ok(writer.write(&Record { time: event.time, rank: event.place.rank as i32, body })?)
    })?;
    writer.finish()?;
    warnings.merge(losses.warnings);
    Ok(warnings)
}

/// What stands for the stretch that `event` ends, and its start. A pause is written up to each of
/// its rank's events, since it may never end.
fn stand_in(event: &Event<'_>, paused_since: &mut HashMap<u32, Time>) -> Option<(StandIn, Time)> {
    let since = paused_since.remove(&event.place.rank);
    let is_paused = match event.kind {
        EventKind::Pause => true,
        EventKind::Resume => false,
        _ => since.is_some(),
    };
    paused_since.extend(is_paused.then_some((event.place.rank, event.time)));
    match event.kind {
        EventKind::Polling(polling) if polling.elsewhere > 0.0 => Some((
            StandIn::BetweenPolls,
            Time::from_seconds(event.time.seconds() - polling.elsewhere),
        )),
        _ => since.filter(|&since| since < event.time).map(|since| (StandIn::Pause, since)),
    }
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
