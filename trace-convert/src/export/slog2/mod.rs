//! SLOG2, for Jumpshot.

mod legend;
mod lines;

use anyhow::Result;
use trace_format::slog2::{Drawable, Shape, Vertex, Writer};
use trace_format::timeline::{Item, Message};
use trace_format::{CategoryId, Place, Time, Trace, Warnings};

use crate::cli::TreeArgs;
use crate::output::Output;
use crate::pipeline::Pipeline;
use legend::Legend;
use lines::Lines;

const DEFAULT_CHILDREN: u16 = 2;

pub fn write(pipeline: &Pipeline, tree: &TreeArgs, out: &mut Output) -> Result<Warnings> {
    let trace = &pipeline.trace;
    let threads = pipeline.ranks().map(|rank| u64::from(rank.thread_count())).sum();
    let leaf_size = tree.leaf_size.unwrap_or_else(|| default_leaf_size(threads));
    let mut warnings = Warnings::default();
    let legend = Legend::new(trace, &mut warnings);
    let writer = Writer::new(out, leaf_size, tree.children.unwrap_or(DEFAULT_CHILDREN))?;
    let mut painter = Painter { trace, writer, lines: Lines::new(trace), warnings };
    let found = pipeline.items(
        #[inline(always)]
        |item| Ok(painter.paint(item)?),
    )?;

    let Painter { writer, lines, mut warnings, .. } = painter;
    if lines.is_empty() {
        warnings.note("outputs with nothing to draw", || "no state, event or message".to_owned());
    }
    writer.finish(&legend.categories(), &lines.maps())?;
    warnings.merge(found);
    Ok(warnings)
}

struct Painter<'a> {
    trace: &'a Trace,
    writer: Writer<&'a mut Output>,
    lines: Lines,
    warnings: Warnings,
}

impl Painter<'_> {
    #[inline(always)]
    fn paint(&mut self, item: &Item<'_>) -> trace_format::Result<()> {
        match item {
            Item::State(state) => {
                if state.collective.is_some() {
                    let (name, place) = (self.trace.category(state.category).name(), state.place);
                    let what = "roots and sizes of collective calls, which SLOG2 does not hold";
                    self.warnings.note(what, move || format!("{name:?} on {place}"));
                }
                let start = self.vertex(state.start, state.place);
                let drawable = Drawable {
                    shape: Shape::State,
                    category: legend::index(state.category.index(), state.finished),
                    cargo: self.safe_cargo(state.category, state.cargo),
                    vertices: [start, Vertex { time: state.end, ..start }],
                };
                self.writer.write(&drawable, state.self_time)
            }
            Item::Instant(instant) => {
                let drawable = Drawable {
                    shape: Shape::Event,
                    category: legend::index(instant.category.index(), true),
                    cargo: self.safe_cargo(instant.category, instant.cargo),
                    vertices: [self.vertex(instant.time, instant.place); 2],
                };
                self.writer.write(&drawable, 0.0)
            }
            Item::Message(Message { send, receive, .. }) => {
                let mut room = [0; legend::ARROW_CARGO];
                let (category, cargo) = legend::arrow(&send.half, &mut room);
                let vertices =
                    [self.vertex(send.time, send.place), self.vertex(receive.time, receive.place)];
                self.writer.write(&Drawable { shape: Shape::Arrow, category, cargo, vertices }, 0.0)
            }
            _ => Ok(()),
        }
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
        let fits =
            cargo.len() <= legend::LONGEST && format.decode(cargo).count() == format.fields().len();
        let what = "cargoes too short for their format or too long for SLOG2, left out";
        self.warnings.note_many(what, (!fits).into(), || format!("{:?}", category.name()));
        fits
    }
}

/// A node's previews take some 300 bytes for each thread, and there are two nodes for each leaf,
/// so 2 KiB a thread keeps them to a third of the data. The least is what MPE uses. The most bounds
/// memory, Jumpshot's too.
fn default_leaf_size(threads: u64) -> u32 {
    (threads * 2048).clamp(64 << 10, 16 << 20) as u32
}
