//! SLOG2, for Jumpshot.

mod legend;
mod lines;

use anyhow::Result;
use trace_format::slog2::{Drawable, Shape, Vertex, Writer};
use trace_format::timeline::{Item, Message};
use trace_format::{Category, Warnings};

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
    let mut writer = Writer::new(out, leaf_size, tree.children.unwrap_or(DEFAULT_CHILDREN))?;
    let mut warnings = Warnings::default();
    let legend = Legend::new(trace, &mut warnings);
    let mut lines = Lines::new(trace);
    let mut arrow_cargo = [0; legend::ARROW_CARGO];

    let found = pipeline.items(|item| {
        let mut vertex = |time, place| Vertex { time, line: lines.number(place) };
        let (shape, (category, cargo), vertices, exclusive) = match item {
            Item::State(state) => {
                let kind = trace.category(state.category);
                if state.collective.is_some() {
                    let what = "roots and sizes of collective calls, which SLOG2 does not hold";
                    warnings.note(what, || format!("{:?} on {}", kind.name(), state.place));
                }
                let index = legend::index(state.category.index(), state.finished);
                let start = vertex(state.start, state.place);
                let vertices = [start, Vertex { time: state.end, ..start }];
                let cargo = safe_cargo(kind, state.cargo, &mut warnings);
                (Shape::State, (index, cargo), vertices, state.self_time)
            }
            Item::Instant(instant) => {
                let index = legend::index(instant.category.index(), true);
                let kind = trace.category(instant.category);
                let cargo = safe_cargo(kind, instant.cargo, &mut warnings);
                (Shape::Event, (index, cargo), [vertex(instant.time, instant.place); 2], 0.0)
            }
            Item::Message(Message { send, receive, .. }) => {
                let vertices = [vertex(send.time, send.place), vertex(receive.time, receive.place)];
                (Shape::Arrow, legend::arrow(&send.half, &mut arrow_cargo), vertices, 0.0)
            }
            _ => return Ok(()),
        };
        Ok(writer.write(&Drawable { shape, category, cargo, vertices }, exclusive)?)
    })?;
    if lines.is_empty() {
        warnings.note("outputs with nothing to draw", || "no state, event or message".to_owned());
    }
    writer.finish(&legend.categories(), &lines.maps())?;
    warnings.merge(found);
    Ok(warnings)
}

/// A node's previews take some 300 bytes for each thread, and there are two nodes for each leaf,
/// so 2 KiB a thread keeps them to a third of the data. The least is what MPE uses. The most bounds
/// memory, Jumpshot's too.
fn default_leaf_size(threads: u64) -> u32 {
    (threads * 2048).clamp(64 << 10, 16 << 20) as u32
}

/// `cargo`, or none if Jumpshot would exit on it.
#[inline]
fn safe_cargo<'a>(category: &Category, cargo: &'a [u8], warnings: &mut Warnings) -> &'a [u8] {
    let format = category.format();
    if cargo.is_empty()
        || (cargo.len() <= legend::LONGEST && format.decode(cargo).count() == format.fields().len())
    {
        return cargo;
    }
    warnings.note("cargoes too short for their format or too long for SLOG2, left out", || {
        format!("{:?}", category.name())
    });
    &[]
}
