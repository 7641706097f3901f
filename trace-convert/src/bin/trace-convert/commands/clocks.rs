//! `clocks`: fit a run's clocks once, for `convert --saved-clocks` to apply elsewhere.

use anyhow::Result;
use trace_convert::text::counted;

use crate::cli::{ClocksArgs, CutArgs};
use crate::console::Console;
use crate::opening;
use crate::output::{Destination, Output, blame};

pub fn run(args: &ClocksArgs, console: &Console) -> Result<()> {
    let destination = Destination::new(args.output.clone());
    destination.check(&args.trace.inputs)?;
    let whole = CutArgs { ranks: None, from: None, until: None };
    let selection = opening::select(&args.trace, &whole, destination.folder(), console)?;

    let mut output = Output::create(&destination)?;
    let saved = selection.run().save_clocks(&mut output).and_then(|()| Ok(output.commit()?));
    saved.map_err(|error| blame(error, &destination))?;

    console.warn(&selection.warnings());
    let ranks = counted(selection.ranks().count() as u64, "rank");
    console.say(&format!("wrote {destination}: {ranks}"));
    console.say(&selection.run().describe_clocks());
    console.say("apply them with `convert --saved-clocks`, to any of the ranks");
    Ok(())
}
