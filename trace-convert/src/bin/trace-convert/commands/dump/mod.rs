//! `dump`: the records of one file, or of an OTF2 archive, as they are stored.

mod chrome;
mod clog;
mod clog2;
mod dlog;
mod irlog;
mod mpip;
mod otf2;
mod paraver;
mod rlog;
mod slog2;

use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use trace_format::otf2::{FileKind, archive_files};
use trace_format::{Format, Input, OpenOptions, Warnings};

use crate::cli::{DumpArgs, UsageError, check_exist};
use crate::console::Console;
use crate::output::{Destination, Output};
use trace_convert::text::{PrintableJson, printable};

pub fn run(args: &DumpArgs, console: &Console) -> Result<()> {
    check_exist(&[&args.file])?;
    Destination::Stdout.check(std::slice::from_ref(&args.file))?;
    let mut options = OpenOptions::new();
    options.temp_dir(args.reading.temp_dir(None)?).mmap(!args.reading.no_mmap);
    let input = (!args.file.is_dir()).then(|| options.open_input(&args.file)).transpose()?;
    // An OTF2 anchor, or its folder, stands for all the files of its archive.
    let is_anchor = |input: &Input| FileKind::of(input.bytes()) == Some(FileKind::Anchor);
    let archive =
        if input.as_ref().is_none_or(is_anchor) { archive_files(&args.file)? } else { None };
    let print_to = |out: &mut dyn Write| -> Result<Warnings> {
        let mut printer =
            Printer { out, json: args.json, path: &args.file, warnings: Warnings::default() };
        match (&archive, &input) {
            (Some(files), _) => files.iter().try_for_each(|path| {
                printer.path = path;
                let input = printer.undamaged(options.open_input(path));
                input.map_or(Ok(()), |input| printer.file(&input))
            })?,
            (None, Some(input)) => printer.file(input)?,
            (None, None) => bail!(UsageError(format!(
                "{} is a folder; dump takes one file, or an OTF2 archive",
                args.file.display()
            ))),
        }
        printer.out.flush().context("standard output")?;
        Ok(printer.warnings)
    };
    if args.reading.strict {
        args.reading.check(&print_to(&mut io::sink())?)?;
    }
    console.warn(&trace_convert::reruns::warnings(std::slice::from_ref(&args.file)));
    let mut output = Output::create(&Destination::Stdout)?;
    console.warn(&print_to(&mut BufWriter::new(&mut output))?);
    output.commit().context("standard output")
}

/// Says whether it was the input's reader that failed, or the output.
fn locate(error: anyhow::Error, input: &Path) -> anyhow::Error {
    match error.downcast::<trace_format::Error>() {
        Ok(error) => error.in_file(input).into(),
        Err(error) => error.context("standard output"),
    }
}

/// Where a format sends its records.
struct Printer<'a> {
    out: &'a mut dyn Write,
    json: bool,
    path: &'a Path,
    warnings: Warnings,
}

impl Printer<'_> {
    /// Prints all the records of the file at `self.path`.
    fn file(&mut self, input: &Input) -> Result<()> {
        let dump = match input.format() {
            Format::Clog2 => clog2::dump,
            Format::Slog2 => slog2::dump,
            Format::Irlog => irlog::dump,
            Format::Rlog => rlog::dump,
            Format::Dlog => dlog::dump,
            Format::Clog => clog::dump,
            Format::Mpip => mpip::dump,
            Format::Otf2 => otf2::dump,
            Format::Paraver => paraver::dump,
            Format::Pytorch | Format::Chrome => chrome::dump,
            other => bail!("{}: {other} files cannot be dumped", self.path.display()),
        };
        self.warnings.merge(input.warnings().clone());
        dump(input.bytes(), self).map_err(|error| locate(error, self.path))
    }

    /// Prints each record that `show` gives an object for, and notes the damage between them.
    fn records<T, V: Into<Option<Value>>>(
        &mut self,
        records: impl Iterator<Item = trace_format::Result<T>>,
        show: impl Fn(T) -> V,
    ) -> Result<()> {
        for record in records {
            if let Some(object) = self.undamaged(record).and_then(|record| show(record).into()) {
                self.record(&object)?;
            }
        }
        Ok(())
    }

    /// Prints a record, given as an object whose first key is `type`: as JSON, or as `key=value`s.
    fn record(&mut self, record: &Value) -> Result<()> {
        if self.json {
            return Ok(writeln!(PrintableJson(&mut self.out), "{record}")?);
        }
        let fields = record.as_object().into_iter().flatten().map(|(key, value)| {
            match (key.as_str(), value) {
                ("type", Value::String(name)) => name.clone(),
                _ => format!("{key}={value}"),
            }
        });
        self.line(&fields.collect::<Vec<_>>().join(" "))
    }

    fn line(&mut self, line: &str) -> Result<()> {
        Ok(writeln!(self.out, "{}", printable(line))?)
    }

    /// The record, or nothing if the reader met damage, which is then noted.
    fn undamaged<T>(&mut self, record: trace_format::Result<T>) -> Option<T> {
        record.map_err(|error| self.warnings.note_damage(&error.in_file(self.path))).ok()
    }
}

/// One object with the keys of a record's header, and then those of its body.
fn joined(mut header: Value, body: Value) -> Value {
    if let (Value::Object(header), Value::Object(body)) = (&mut header, body) {
        header.extend(body);
    }
    header
}

/// A string of a record, which declares no encoding.
fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}
