//! `compare`.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use trace_convert::analysis::{Comparison, Report};
use trace_convert::render;

use super::document::Document;
use crate::cli::{CompareArgs, TraceArgs, UsageError, check_exist};
use crate::console::Console;
use crate::opening;

/// The exit status if the last run is too slow.
const SLOWER: u8 = 3;
/// The bytes at the start of a file that tell a saved report from a trace.
const HEAD: u64 = 4096;

pub fn run(args: &CompareArgs, console: &Console) -> Result<ExitCode> {
    let [first, others @ ..] = &args.runs[..] else { unreachable!("clap asks for a run") };
    if others.is_empty() {
        bail!(UsageError("compare needs two runs or more; for one, use report".to_owned()));
    }
    check_exist(&args.runs)?;
    let document = Document::new(&args.document, &args.runs)?;
    let report = |run: &Path| report_of(run, args, &document, console);
    let start = |run: &Path| match is_saved_report(run) {
        true => Ok(Comparison::of_saved(run.to_string_lossy(), File::open(run)?)?),
        false => report(run).map(|report| Comparison::new(run.to_string_lossy(), &report)),
    };
    let mut comparison = start(first).with_context(|| format!("run {}", first.display()))?;
    for run in others {
        let mut add = || -> Result<()> {
            match is_saved_report(run) {
                true => comparison.add_saved(run.to_string_lossy(), File::open(run)?)?,
                false => comparison.add(run.to_string_lossy(), &report(run)?),
            };
            Ok(())
        };
        add().with_context(|| format!("run {}", run.display()))?;
    }
    comparison.weak_scaling(args.weak);

    document.write(|form, out| render::comparison(&comparison, form, args.verbose, out))?;
    for (name, warnings) in comparison.warnings() {
        warnings.iter().for_each(|warning| console.tell(&format!("warning: {name}: {warning}")));
    }
    document.announce(console);

    let Some(limit) = args.fail_above else { return Ok(ExitCode::SUCCESS) };
    let slowdown =
        comparison.slowdown().context("a run did not finish, so --fail-above cannot be judged")?;
    if 100.0 * slowdown <= limit {
        return Ok(ExitCode::SUCCESS);
    }
    console.tell(&format!(
        "the last run is {:.1}% slower than the first, which is over {limit}%",
        100.0 * slowdown
    ));
    Ok(SLOWER.into())
}

/// Traces in JSON have neither of these keys, one of which comes early in any order.
fn is_saved_report(run: &Path) -> bool {
    let mut head = Vec::new();
    let is_read = run.is_file()
        && File::open(run).and_then(|it| it.take(HEAD).read_to_end(&mut head)).is_ok();
    let head = String::from_utf8_lossy(&head);
    is_read
        && head.trim_start().starts_with('{')
        && !head.contains("\"traceEvents\"")
        && ["\"duration_s\"", "\"breakdown\""].iter().any(|key| head.contains(key))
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
