//! `info`: what is in a trace, what is wrong with it, and what its clocks need.

use std::io::BufWriter;

use anyhow::Result;
use trace_convert::render::{self, Form};

use crate::cli::InfoArgs;
use crate::console::Console;
use crate::opening;
use crate::output::{Destination, Output, blame};

pub fn run(args: &InfoArgs, console: &Console) -> Result<()> {
    Destination::Stdout.check(&args.trace.inputs)?;
    let info = opening::select(&args.trace, &args.cut, None, console)?.info()?;
    let mut out = BufWriter::new(Output::create(&Destination::Stdout)?);
    render::info(&info, if args.json { Form::Json } else { Form::Text }, &mut out)
        .and_then(|()| out.into_inner()?.commit())
        .map_err(|error| blame(error, &Destination::Stdout))
}
