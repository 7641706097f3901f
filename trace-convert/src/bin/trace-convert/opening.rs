//! From the arguments that name a trace to the library's selection of it.

use std::path::Path;

use anyhow::{Result, bail};
use trace_convert::{Cut, Options, Selection, clock};
use trace_format::{Excerpt, Time};

use crate::cli::{CutArgs, TraceArgs, UsageError, check_exist};
use crate::console::Console;
use crate::signals::retry_if_cut;

/// Opens the inputs and repairs their clocks. `output_folder` is the default place for scratch files.
pub fn select(
    args: &TraceArgs,
    cut: &CutArgs,
    output_folder: Option<&Path>,
    console: &Console,
) -> Result<Selection> {
    select_with(args, cut, None, output_folder, console)
}

/// Like [`select`], with the clocks that are saved in a file, if one is named.
pub fn select_with(
    args: &TraceArgs,
    cut: &CutArgs,
    saved_clocks: Option<&Path>,
    output_folder: Option<&Path>,
    console: &Console,
) -> Result<Selection> {
    if cut.until.is_some_and(|until| until <= cut.from.unwrap_or(0.0)) {
        bail!(UsageError("--until must be greater than --from, which is 0 by default".to_owned()));
    }
    check_exist(&args.inputs)?;
    let mut options = Options::new();
    options.clock(args.clock.into()).progress(console.progress());
    options.temp_dir(args.reading.temp_dir(output_folder)?).mmap(!args.reading.no_mmap);
    if let Some(threads) = args.reading.threads {
        options.threads(threads.get());
    }
    if let Some(path) = saved_clocks {
        options.saved_clocks(clock::Saved::read(path)?, cut.ranks.clone());
    }
    let mut open = |excerpt| -> Result<_> {
        options.excerpt(excerpt);
        let trace = retry_if_cut(|| options.read(&args.inputs))?;
        // What can be refused is refused before the clocks are repaired, which may take a while.
        args.reading.check(trace.warnings())?;
        let mut kept = Cut::new();
        kept.ranks(cut.ranks.clone()).from(cut.from).until(cut.until).check(&trace)?;
        Ok(options.repair(trace)?.select(&kept)?)
    };
    // Saved clocks fit only the events that they were made for.
    let selection = open(if saved_clocks.is_some() { Excerpt::Whole } else { excerpt_for(cut) })?;
    if selection.is_covered() { Ok(selection) } else { open(Excerpt::Whole) }
}

/// What a cut needs of packed logs, unless their clocks are far off.
fn excerpt_for(cut: &CutArgs) -> Excerpt {
    const MARGIN: f64 = 0.1;
    let edge = |seconds: Option<f64>, margin: f64| {
        Time::from_seconds(seconds.map_or(margin * f64::INFINITY, |it| it + margin))
    };
    Excerpt::Between(edge(cut.from, -MARGIN), edge(cut.until, MARGIN))
}
