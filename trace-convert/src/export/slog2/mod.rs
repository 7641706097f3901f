//! SLOG2, for Jumpshot.

mod legend;
mod lines;
mod painter;

use anyhow::Result;
use trace_format::Warnings;
use trace_format::slog2::Writer;

use super::losses;
use crate::cli::TreeArgs;
use crate::output::Output;
use crate::pipeline::{Pipeline, relay};
use legend::Legend;
use lines::Lines;
use painter::Painter;

const DEFAULT_CHILDREN: u16 = 2;

pub fn write(pipeline: &Pipeline, tree: &TreeArgs, out: &mut Output) -> Result<Warnings> {
    let trace = &pipeline.trace;
    let threads = pipeline.ranks().map(|rank| u64::from(rank.thread_count())).sum();
    let leaf_size = tree.leaf_size.unwrap_or_else(|| default_leaf_size(threads));
    let mut warnings = losses::of_hosts(pipeline);
    let legend = Legend::new(trace, &mut warnings);
    let mut writer = Writer::new(out, leaf_size, tree.children.unwrap_or(DEFAULT_CHILDREN))?;
    let mut painter = Painter { trace, lines: Lines::new(trace), warnings };
    // Filling the tree is half of the work, so it has a thread to itself.
    let found = relay(
        |belt| {
            pipeline.items_here(
                #[inline(always)]
                |item| painter.paint(item, belt),
            )
        },
        |stroke| Ok(stroke.write(&mut writer)?),
    )?;

    let Painter { lines, mut warnings, .. } = painter;
    if lines.is_empty() {
        warnings.warn("empty_output", "outputs with nothing to draw", || {
            "no state, event or message".to_owned()
        });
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
