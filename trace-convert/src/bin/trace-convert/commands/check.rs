//! `check`: errors in the use of MPI that a run has survived.

use std::io::BufWriter;
use std::process::ExitCode;

use anyhow::Result;
use trace_convert::render::{self, Form};

use crate::cli::{CheckArgs, CutArgs};
use crate::console::Console;
use crate::opening;
use crate::output::{Destination, Output, blame};

/// The exit status if there are any.
const FOUND: u8 = 3;

pub fn run(args: &CheckArgs, console: &Console) -> Result<ExitCode> {
    Destination::Stdout.check(&args.trace.inputs)?;
    let selection = opening::select(&args.trace, &CutArgs::default(), None, console)?;
    console.warn(selection.run().trace().warnings());
    let check = selection.run().check()?;
    let mut out = BufWriter::new(Output::create(&Destination::Stdout)?);
    render::check(&check, if args.json { Form::Json } else { Form::Text }, &mut out)
        .and_then(|()| out.into_inner()?.commit())
        .map_err(|error| blame(error, &Destination::Stdout))?;
    Ok(if check.errors().is_empty() { ExitCode::SUCCESS } else { FOUND.into() })
}
