//! `report`.

use std::ffi::OsStr;
use std::io::{BufWriter, Write};

use anyhow::{Context, Result, bail};
use trace_convert::render::{self, Form};

use crate::cli::{ReportArgs, UsageError};
use crate::console::Console;
use crate::opening;
use crate::output::{Destination, Output};

pub fn run(args: &ReportArgs, console: &Console) -> Result<()> {
    let destination = args.output.clone().map_or(Destination::Stdout, Destination::new);
    let form = choose_form(&destination, args.json)?;
    destination.check(&args.trace.inputs)?;
    let selection = opening::select(&args.trace, &args.cut, destination.folder(), console)?;
    let report = selection.report()?;

    let mut output = Output::create(&destination)?;
    let mut buffered = BufWriter::new(&mut output);
    let written = render::report(&report, form, args.verbose, &mut buffered).and(buffered.flush());
    drop(buffered);
    written
        .and_then(|()| output.commit())
        .with_context(|| format!("cannot write {destination}"))?;

    console.warn(report.warnings());
    if destination != Destination::Stdout {
        let advice = if form == Form::Html { "; open it in a browser" } else { "" };
        console.say(&format!("wrote {destination}{advice}"));
        console.say(&selection.run().describe_clocks());
    }
    Ok(())
}

fn choose_form(destination: &Destination, json: bool) -> Result<Form> {
    let named = match destination {
        Destination::File(path) => {
            match path.extension().map(OsStr::to_ascii_lowercase).as_deref().and_then(OsStr::to_str)
            {
                Some("txt") => Some(Form::Text),
                Some("json") => Some(Form::Json),
                Some("html" | "htm") => Some(Form::Html),
                _ => None,
            }
        }
        Destination::Stdout => None,
    };
    match named {
        Some(Form::Text | Form::Html) if json => {
            bail!(UsageError(format!("--json does not go with the name {destination}")))
        }
        Some(form) => Ok(form),
        None if json => Ok(Form::Json),
        None if destination.folder().is_none() => Ok(Form::Text),
        None => bail!(UsageError(format!(
            "cannot tell a format from the name {destination}; end it in .txt, .json or .html"
        ))),
    }
}
