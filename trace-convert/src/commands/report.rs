//! `report`.

use std::ffi::OsStr;

use anyhow::{Context, Result, bail};

use crate::cli::{ReportArgs, UsageError};
use crate::console::Console;
use crate::output::{Access, Destination, Output};
use crate::pipeline::Pipeline;
use crate::report::{Form, Report};

pub fn run(args: &ReportArgs, console: &Console) -> Result<()> {
    let destination = args.output.clone().map_or(Destination::Stdout, Destination::new);
    let form = choose_form(&destination, args.json)?;
    destination.check(&args.trace.inputs)?;
    let pipeline = Pipeline::open(&args.trace, &args.cut, destination.folder(), console)?;
    let report = Report::new(&pipeline, form)?;

    let mut output = Output::create(&destination, None, Access::Forward, &pipeline.temp_dir)?;
    let written = report.write(form, args.verbose, &mut output);
    written
        .and_then(|()| output.commit())
        .with_context(|| format!("cannot write {destination}"))?;

    console.warn(report.warnings());
    if destination != Destination::Stdout {
        let advice = if form == Form::Html { "; open it in a browser" } else { "" };
        console.say(&format!("wrote {destination}{advice}"));
        console.say(&pipeline.clocks.describe());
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
