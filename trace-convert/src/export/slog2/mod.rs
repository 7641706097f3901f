//! SLOG2, for Jumpshot.

mod analysis;
mod drawables;
mod legend;
mod lines;

use crate::error::Result;
use trace_format::slog2::{Category, Shape, Writer};
use trace_format::timeline::Item;
use trace_format::{Color, Warnings};

use super::Job;
use super::stand_ins::{self, StandIns};
use crate::export::output::Output;
use crate::relay::relay;
use analysis::Analysis;
use drawables::Translator;
use legend::Legend;
use lines::Lines;

const DEFAULT_CHILDREN: u16 = 2;

pub fn write(
    &Job { selection, options, report }: &Job<'_>,
    out: &mut Output<'_>,
) -> Result<Warnings> {
    let trace = selection.trace();
    let threads = selection.ranks().map(|rank| u64::from(rank.thread_count())).sum();
    let leaf_size = options.leaf_size.unwrap_or_else(|| default_leaf_size(threads));
    let mut warnings = Warnings::default();
    let legend = Legend::new(trace, &mut warnings);
    let mut writer = Writer::new(out, leaf_size, options.children.unwrap_or(DEFAULT_CHILDREN))?;
    let mut translator =
        Translator { trace, lines: Lines::new(trace), stand_ins: StandIns::default(), warnings };
    // Filling the tree is half of the work, so it has a thread to itself.
    let (found, used) = relay(
        selection.context(),
        |sender| {
            let first = translator.stand_ins.first(selection);
            first.into_iter().try_for_each(|it| translator.draw_stand_in(it, sender))?;
            let first_free = legend::stand_in_index(trace, stand_ins::KINDS);
            let mut analysis = report.map(|report| {
                Analysis::new(selection, report, first_free, translator.lines.add_beyond_ranks())
            });
            let found = selection.items_here(
                #[inline(always)]
                |item| match (item, &mut analysis) {
                    (Item::State(state), Some(analysis)) => {
                        let mut state = *state;
                        analysis.draw_path(Some(state.end), sender)?;
                        let line = translator.lines.number(state.place);
                        state.self_time -= analysis.draw_waits(&state, line, sender)?;
                        translator.translate(&Item::State(state), sender)
                    }
                    _ => translator.translate(item, sender),
                },
            )?;
            let used = analysis.map(|analysis| analysis.finish(&mut translator.lines, sender));
            Ok((found, used.transpose()?.unwrap_or_default().entries()))
        },
        |drawing| Ok(drawing.write(&mut writer)?),
    )?;

    let Translator { lines, stand_ins, mut warnings, .. } = translator;
    if lines.is_empty() {
        warnings.warn("empty_output", "outputs with nothing to draw", || {
            "no state, event or message".to_owned()
        });
    }
    let names: Vec<_> = stand_ins.used.iter().map(ToString::to_string).collect();
    let mut categories = legend.categories();
    categories.extend(names.iter().enumerate().map(|(kind, name)| {
        let color = Color::from_rgb(stand_ins::COLOR.1);
        Category::new(legend::stand_in_index(trace, kind), name.as_bytes(), Shape::State, color)
    }));
    categories.extend(used.iter().map(analysis::category));
    writer.finish(&categories, &lines.maps())?;
    warnings.merge(found);
    Ok(warnings)
}

/// A node's previews take some 300 bytes for each thread, and there are two nodes for each leaf,
/// so 2 KiB a thread keeps them to a third of the data. The least is what MPE uses. The most bounds
/// memory, Jumpshot's too.
fn default_leaf_size(threads: u64) -> u32 {
    (threads * 2048).clamp(64 << 10, 16 << 20) as u32
}
