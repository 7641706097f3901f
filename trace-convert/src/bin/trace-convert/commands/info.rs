//! `info`: what is in a trace, what is wrong with it, and what its clocks need.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use trace_convert::render::{self, Form};

use crate::cli::InfoArgs;
use crate::console::Console;
use crate::opening;

pub fn run(args: &InfoArgs, console: &Console) -> Result<()> {
    let info = opening::select(&args.trace, &args.cut, None, console)?.info()?;
    let mut out = BufWriter::new(io::stdout().lock());
    render::info(&info, if args.json { Form::Json } else { Form::Text }, &mut out)?;
    Ok(out.flush()?)
}
