//! `compare`.

use std::path::Path;

use anyhow::{Context, Result, bail};
use trace_convert::analysis::{Comparison, Report};
use trace_convert::render;

use super::document::Document;
use crate::cli::{CompareArgs, TraceArgs, UsageError, check_exist};
use crate::console::Console;
use crate::opening;

pub fn run(args: &CompareArgs, console: &Console) -> Result<()> {
    let [first, others @ ..] = &args.runs[..] else { unreachable!("clap asks for a run") };
    if others.is_empty() {
        bail!(UsageError("compare needs two runs or more; for one, use report".to_owned()));
    }
    check_exist(&args.runs)?;
    let document = Document::new(&args.document, &args.runs)?;
    let report = |run: &Path| {
        report_of(run, args, &document, console).with_context(|| format!("run {}", run.display()))
    };
    let mut comparison = Comparison::new(first.to_string_lossy(), &report(first)?);
    for run in others {
        comparison.add(run.to_string_lossy(), &report(run)?);
    }
    comparison.weak_scaling(args.weak);

    document.write(|form, out| render::comparison(&comparison, form, args.verbose, out))?;
    for (name, warnings) in comparison.warnings() {
        warnings.iter().for_each(|warning| console.tell(&format!("warning: {name}: {warning}")));
    }
    document.announce(console);
    Ok(())
}

fn report_of(
    run: &Path,
    args: &CompareArgs,
    document: &Document,
    console: &Console,
) -> Result<Report> {
    let trace = TraceArgs {
        inputs: vec![run.to_owned()],
        clock: args.clock,
        reading: args.reading.clone(),
    };
    let selection = opening::select(&trace, &args.cut, document.folder(), console)?;
    let trace = selection.run().trace();
    // `compare run/rank*.clog2` would otherwise take each rank for a run.
    if run.is_file() && trace.ranks().len() == 1 && trace.world_size() > 1 {
        bail!("it is the log of one rank of {}; name each run's folder", trace.world_size());
    }
    Ok(selection.report()?)
}
