//! `report`.

use anyhow::Result;
use trace_convert::render;

use super::document::Document;
use crate::cli::ReportArgs;
use crate::console::Console;
use crate::opening;

pub fn run(args: &ReportArgs, console: &Console) -> Result<()> {
    let document = Document::new(&args.document, &args.trace.inputs)?;
    let selection = opening::select(&args.trace, &args.cut, document.folder(), console)?;
    let report = selection.report()?;
    document.write(|form, out| render::report(&report, form, args.verbose, out))?;
    console.warn(report.warnings());
    if document.announce(console) {
        console.say(&selection.run().describe_clocks());
    }
    Ok(())
}
