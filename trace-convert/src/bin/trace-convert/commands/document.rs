//! The text, JSON or page that `report` and `compare` write.

use std::ffi::OsStr;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use trace_convert::render::Form;

use crate::cli::{DocumentArgs, UsageError};
use crate::console::Console;
use crate::output::{Destination, Output};

pub struct Document {
    destination: Destination,
    form: Form,
}

impl Document {
    /// Refuses, before any work is done, a name that has no form or that must not be written.
    pub fn new(args: &DocumentArgs, inputs: &[PathBuf]) -> Result<Self> {
        let destination = args.output.clone().map_or(Destination::Stdout, Destination::new);
        let form = choose_form(&destination, args.json)?;
        destination.check(inputs)?;
        Ok(Self { destination, form })
    }

    pub fn folder(&self) -> Option<&Path> {
        self.destination.folder()
    }

    pub fn write(&self, render: impl FnOnce(Form, &mut dyn Write) -> io::Result<()>) -> Result<()> {
        let mut output = Output::create(&self.destination)?;
        let mut buffered = BufWriter::new(&mut output);
        let written = render(self.form, &mut buffered).and(buffered.flush());
        drop(buffered);
        written
            .and_then(|()| output.commit())
            .with_context(|| format!("cannot write {}", self.destination))
    }

    /// Says where it went, unless that is standard output. Returns whether it said so.
    pub fn announce(&self, console: &Console) -> bool {
        let is_named = self.destination != Destination::Stdout;
        if is_named {
            let advice = if self.form == Form::Html { "; open it in a browser" } else { "" };
            console.say(&format!("wrote {}{advice}", self.destination));
        }
        is_named
    }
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
