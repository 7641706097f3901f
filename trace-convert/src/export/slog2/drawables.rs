//! Turning the timeline's items into drawables.

use std::io::{Seek, Write};

use crate::error::Result;
use trace_format::slog2::{Drawable, Shape, Vertex, Writer};
use trace_format::timeline::{Item, Message};
use trace_format::{CategoryId, Place, Size, Time, Trace, Warnings};

use super::legend;
use super::lines::Lines;
use crate::export::stand_ins::{Drawn, StandIns};
use crate::relay::Sender;

/// A drawable on its way to the writer.
pub enum Drawing<'a> {
    /// A state or an event, with the seconds that it spends outside those nested in it.
    Mark(Drawable<'a>, f64),
    /// Its cargo has yet to be made.
    Arrow { vertices: [Vertex; 2], tag: i32, size: Size },
    /// A wait, with the rank that it waits for and the one that causes it, or else a part of the
    /// critical path or a stand-in.
    Analysed { category: i32, vertices: [Vertex; 2], ranks: Option<[u32; 2]> },
}

impl Drawing<'_> {
    #[inline(always)]
    pub fn write(&self, writer: &mut Writer<impl Write + Seek>) -> trace_format::Result<()> {
        match *self {
            Self::Mark(drawable, exclusive) => writer.write(&drawable, exclusive),
            Self::Arrow { vertices, tag, size } => {
                let mut room = [0; legend::ARROW_CARGO];
                let (category, cargo) = legend::arrow(tag, size, &mut room);
                writer.write(&Drawable { shape: Shape::Arrow, category, cargo, vertices }, 0.0)
            }
            Self::Analysed { category, vertices, ranks } => {
                let ranks = ranks.map(|ranks| ranks.map(u32::to_be_bytes));
                let cargo = ranks.as_ref().map_or(&[][..], |ranks| ranks.as_flattened());
                let seconds = vertices[1].time - vertices[0].time;
                writer.write(&Drawable { shape: Shape::State, category, cargo, vertices }, seconds)
            }
        }
    }
}

pub struct Translator<'a> {
    pub trace: &'a Trace,
    pub lines: Lines,
    pub stand_ins: StandIns,
    pub warnings: Warnings,
}

impl Translator<'_> {
    #[inline(always)]
    pub fn translate<'a>(
        &mut self,
        item: &Item<'a>,
        sender: &mut Sender<'_, Drawing<'a>>,
    ) -> Result<()> {
        let stand_in = self.stand_ins.of(item);
        stand_in.map_or(Ok(()), |it| self.draw_stand_in(it, sender))?;
        match item {
            Item::State(state) => {
                let start = self.vertex(state.start, state.place);
                let drawable = Drawable {
                    shape: Shape::State,
                    category: legend::index(state.category.index(), state.finished),
                    cargo: self.safe_cargo(state.category, state.cargo),
                    vertices: [start, Vertex { time: state.end, ..start }],
                };
                let inner = stand_in.map_or(0.0, |it| it.end - it.start);
                sender.send(Drawing::Mark(drawable, state.self_time - inner))
            }
            Item::Instant(instant) => {
                let drawable = Drawable {
                    shape: Shape::Event,
                    category: legend::index(instant.category.index(), true),
                    cargo: self.safe_cargo(instant.category, instant.cargo),
                    vertices: [self.vertex(instant.time, instant.place); 2],
                };
                sender.send(Drawing::Mark(drawable, 0.0))
            }
            Item::Message(Message { send, receive, .. }) => {
                let vertices =
                    [self.vertex(send.time, send.place), self.vertex(receive.time, receive.place)];
                sender.send(Drawing::Arrow { vertices, tag: send.half.tag, size: send.half.size })
            }
            _ => Ok(()),
        }
    }

    #[cold]
    pub fn draw_stand_in(
        &mut self,
        drawn: Drawn,
        sender: &mut Sender<'_, Drawing<'_>>,
    ) -> Result<()> {
        let category = legend::stand_in_index(self.trace, drawn.kind);
        let vertices = [drawn.start, drawn.end].map(|time| self.vertex(time, drawn.place));
        sender.send(Drawing::Analysed { category, vertices, ranks: None })
    }

    #[inline(always)]
    fn vertex(&mut self, time: Time, place: Place) -> Vertex {
        Vertex { time, line: self.lines.number(place) }
    }

    /// `cargo`, or none if Jumpshot would exit on it.
    #[inline(always)]
    fn safe_cargo<'c>(&mut self, category: CategoryId, cargo: &'c [u8]) -> &'c [u8] {
        if cargo.is_empty() || self.accepts(category, cargo) { cargo } else { &[] }
    }

    fn accepts(&mut self, category: CategoryId, cargo: &[u8]) -> bool {
        let category = self.trace.category(category);
        let format = category.format();
        if format.is_json() {
            let example = || format!("{:?}", category.name());
            self.warnings.warn("lost_cargoes", "arguments of JSON events, left out", example);
            return false;
        }
        let fits =
            cargo.len() <= legend::LONGEST && format.decode(cargo).count() == format.fields().len();
        let what = "cargoes too short for their format or too long for SLOG2, left out";
        self.warnings
            .warn_many("lost_cargoes", what, (!fits).into(), || format!("{:?}", category.name()));
        fits
    }
}
