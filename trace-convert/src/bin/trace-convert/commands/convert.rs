//! `merge` and `convert`, which differ only in their default output.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use trace_convert::Selection;
use trace_convert::export::{self, Compression, Content, Format, Target};
use trace_convert::text::{counted, decimal_bytes, shell_word};

use crate::cli::{ConvertArgs, UsageError};
use crate::console::Console;
use crate::opening;
use crate::output::{self, Destination, Output};

const STEM_OF_SEVERAL: &str = "merged";

pub fn merge(args: &ConvertArgs, console: &Console) -> Result<()> {
    run(args, STEM_OF_SEVERAL.into(), Format::Clog2, console)
}

pub fn convert(args: &ConvertArgs, console: &Console) -> Result<()> {
    let stem = match &args.trace.inputs[..] {
        [input] if !input.is_dir() => {
            Target::strip_compression(input).0.file_stem().map(OsString::from)
        }
        _ => None,
    };
    run(args, stem.unwrap_or(STEM_OF_SEVERAL.into()), Format::Json, console)
}

fn run(args: &ConvertArgs, stem: OsString, format: Format, console: &Console) -> Result<()> {
    let (destination, target) = choose_output(args, stem, format)?;
    check_options_fit(args, target)?;
    if target.format == Format::Otf2 {
        return write_archive(args, &destination, target, console);
    }
    if destination == Destination::Stdout && !target.is_text() && io::stdout().is_terminal() {
        bail!(UsageError(format!(
            "{target} is not text; redirect standard output, or name a file with -o"
        )));
    }
    destination.check(&args.trace.inputs)?;
    destination.check_is_not(args.saved_clocks.as_deref())?;
    let selection = select(args, destination.folder(), console)?;

    let mut output = Output::create(&destination)?;
    let mut options = export::Options::new(target);
    options.leaf_size(args.tree.leaf_size).children(args.tree.children).waits(args.waits);
    options.halves(args.halves).filter(args.filter.filter()).for_terminal(output.is_terminal());
    let mut warnings = selection.warnings();
    let mut description = None;
    let written = match output.is_seekable() {
        _ if args.overview => selection.export_overview(&options, &mut output).map(|overview| {
            description = Some(overview.describe().to_owned());
            overview.warnings().clone()
        }),
        true => selection.export_seekable(&options, &mut output),
        false => selection.export(&options, &mut output),
    };
    let written = written.and_then(|found| {
        warnings.merge(found);
        Ok(output.commit()?)
    });
    written.map_err(|error| output::blame(error, &destination))?;

    console.warn(&warnings);
    let size = match &destination {
        Destination::File(path) if destination.folder().is_some() => {
            format!(", {}", decimal_bytes(path.metadata()?.len()))
        }
        _ => String::new(),
    };
    console.say(&format!(
        "wrote {destination}: {}{size}",
        counted(selection.ranks().count() as u64, "rank")
    ));
    console.say(&selection.run().describe_clocks());
    description.iter().for_each(|description| console.say(description));
    if let (Destination::File(path), Some(_)) = (&destination, destination.folder()) {
        console.say(&advice(target, &shell_word(path)));
    }
    if warnings.iter().any(|warning| warning.code() == "large_for_perfetto") {
        let inputs = shell_words(&args.trace.inputs);
        console.say(&format!(
            "for a view that opens at once: trace-convert convert {inputs} --overview"
        ));
    }
    Ok(())
}

fn select(args: &ConvertArgs, folder: Option<&Path>, console: &Console) -> Result<Selection> {
    opening::select_with(&args.trace, &args.cut, args.saved_clocks.as_deref(), folder, console)
}

/// Refuses the options that the output's format has no use for, before any work is done.
fn check_options_fit(args: &ConvertArgs, target: Target) -> Result<()> {
    let shapes_tree = args.tree.leaf_size.is_some() || args.tree.children.is_some();
    let misfit = if shapes_tree && target.format != Format::Slog2 {
        "--leaf-size and --children shape SLOG2 output"
    } else if args.overview && !target.format.is_perfetto() {
        "--overview writes .pftrace or .json"
    } else if args.waits && !target.format.holds(Content::Waits) {
        "--waits goes with .pftrace, .json, .slog2, .csv or .parquet"
    } else if args.halves && !target.format.holds(Content::Halves) {
        "--halves goes with .csv or .parquet"
    } else {
        return Ok(());
    };
    bail!(UsageError(format!("{misfit}, but the output is {target}")))
}

/// The inputs as one would type them. Many become a glob, such as `logs/rank*.clog2`.
fn shell_words(inputs: &[PathBuf]) -> String {
    let quoted =
        |text: &str| if text.is_empty() { String::new() } else { shell_word(text.as_ref()) };
    let names: Vec<_> = inputs.iter().map(|path| path.to_string_lossy()).collect();
    let [first, _, _, _, ..] = &names[..] else {
        return names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(" ");
    };
    let edges = || (0..=first.len()).filter(|&at| first.is_char_boundary(at));
    let start = edges().rfind(|&at| names.iter().all(|name| name.starts_with(&first[..at])));
    let end = edges()
        .find(|&at| Some(at) >= start && names.iter().all(|name| name.ends_with(&first[at..])));
    let ending = quoted(&first[end.unwrap_or(0)..]);
    format!("{}*{}", quoted(&first[..start.unwrap_or(0)]), ending.trim_start_matches("./"))
}

/// An OTF2 archive is several files, so it cannot go to a stream or through a compressor.
fn write_archive(
    args: &ConvertArgs,
    destination: &Destination,
    target: Target,
    console: &Console,
) -> Result<()> {
    let anchor = match (destination, target.compression) {
        (Destination::File(path), None) if path.extension() == Some("otf2".as_ref()) => path,
        _ => bail!(UsageError(
            "an OTF2 archive is several plain files; name its anchor, as in -o run/traces.otf2"
                .to_owned()
        )),
    };
    let folder = destination.folder().filter(|folder| folder.exists());
    if folder.is_some() {
        destination.check_for_archive(&args.trace.inputs)?;
        destination.check_is_not(args.saved_clocks.as_deref())?;
    }
    let selection = select(args, folder, console)?;
    let mut warnings = selection.warnings();
    let mut options = export::Options::new(target);
    let written = output::write_archive(&selection, options.filter(args.filter.filter()), anchor);
    warnings.merge(written.map_err(|error| output::blame(error, destination))?);

    console.warn(&warnings);
    let ranks = counted(selection.ranks().count() as u64, "rank");
    let [definitions, events] = ["def", ""].map(|extension| anchor.with_extension(extension));
    let (definitions, events) = (definitions.display(), events.display());
    console.say(&format!("wrote {destination}, {definitions} and {events}/: {ranks}"));
    console.say(&selection.run().describe_clocks());
    console.say("open it in Vampir or ViTE, or analyse it with Scalasca or pipit");
    Ok(())
}

fn choose_output(
    args: &ConvertArgs,
    mut stem: OsString,
    format: Format,
) -> Result<(Destination, Target)> {
    let (format, kind) = if args.overview { (Format::Pftrace, ".overview") } else { (format, "") };
    let default = args.to.unwrap_or(Target::new(format, None));
    match args.output.clone().map(Destination::new) {
        None => {
            stem.push(format!("{kind}.{default}"));
            Ok((Destination::File(PathBuf::from(stem)), default))
        }
        Some(Destination::Stdout) => Ok((Destination::Stdout, default)),
        Some(Destination::File(path)) => {
            let target = target_of(&path, args.to)?;
            Ok((Destination::File(path), target))
        }
    }
}

/// `--to` overrides the extension, but a name that promises compression gets it.
fn target_of(path: &Path, to: Option<Target>) -> Result<Target> {
    let (bare, compression) = Target::strip_compression(path);
    let named = bare.extension().and_then(|extension| extension.to_str()?.parse().ok());
    let target: Target = to.or(named).ok_or_else(|| {
        UsageError(format!(
            "cannot tell a format from the name {}; end it in one of {}, or use --to (for a page or a summary, use `report`)",
            path.display(),
            Format::list()
        ))
    })?;
    if target.compression.zip(compression).is_some_and(|(asked, promised)| asked != promised) {
        bail!(UsageError(format!(
            "--to {target} and the name {} differ in their compression",
            path.display()
        )));
    }
    Ok(Target::new(target.format, target.compression.or(compression)))
}

/// What to do next with a file of this kind.
fn advice(target: Target, name: &str) -> String {
    match (target.format, target.compression) {
        (Format::Json | Format::Pftrace, Some(Compression::Zstd)) => {
            "open it at https://ui.perfetto.dev (zstd needs Perfetto v58)".to_owned()
        }
        (Format::Json | Format::Pftrace, _) => "open it at https://ui.perfetto.dev".to_owned(),
        (Format::Slog2, None) => format!("open it with: jumpshot {name}"),
        (Format::Slog2, Some(_)) => "decompress it to open it in Jumpshot".to_owned(),
        (Format::Csv, _) => "read it with read_csv in pandas or DuckDB".to_owned(),
        (Format::Parquet, None) => {
            "read it with read_parquet in pandas, Polars or DuckDB".to_owned()
        }
        (Format::Parquet, Some(_)) => {
            "decompress it to read it; plain .parquet is compressed already".to_owned()
        }
        _ => {
            format!("to see it in Perfetto: trace-convert convert {name}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inputs_are_quoted_and_many_become_a_glob() {
        let words =
            |names: &[&str]| shell_words(&names.iter().map(PathBuf::from).collect::<Vec<_>>());
        assert_eq!(words(&["logs/", "it's"]), "logs/ \"it's\"");
        assert_eq!(words(&["-x", "$(id)"]), "./-x '$(id)'");
        let ranks = ["a b/rank0.clog2", "a b/rank1.clog2", "a b/rank10.clog2", "a b/rank2.clog2"];
        assert_eq!(words(&ranks), "'a b/rank'*.clog2");
    }
}
