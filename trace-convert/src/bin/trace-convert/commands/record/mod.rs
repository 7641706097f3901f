//! `record`: running a program under the recorder, and saying what its logs show.

mod launch;
mod supervise;
mod watch;

use std::borrow::Cow;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Context, Result, anyhow};
use trace_convert::analysis::Hang;
use trace_convert::text::{counted, duration};
use trace_convert::{Options, render};

use crate::cli::RecordArgs;
use crate::console::Console;
use watch::Watch;

/// The exit statuses of `timeout` and of shells.
const HUNG: u8 = 124;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn run(args: &RecordArgs, console: &Console) -> Result<ExitCode> {
    let library = launch::find_library()?;
    let is_new = !args.output.exists();
    // Ranks on other hosts must reach the notes, so they go where the logs do.
    let notes = fs::create_dir_all(&args.output)
        .and_then(|()| tempfile::Builder::new().prefix(".notes").tempfile_in(&args.output))
        .with_context(|| format!("cannot record into {}", args.output.display()))?;
    let [folder, notes_path] = [&args.output, notes.path()].map(std::path::absolute);
    let settings = [("TRACE_RECORD_DIR", &*folder?), ("TRACE_RECORD_NOTES", &*notes_path?)];

    let mut watch = Watch::new(&args.output, args.hang_after);
    let mut hang = None;
    // The hang is looked into first, since ranks may do all sorts of things as they are ended.
    let has_hung = || {
        let Some((folder, seconds)) = watch.hung_run(console) else { return false };
        hang = reading().open([folder]).and_then(|run| run.hang_after(seconds)).ok().flatten();
        true
    };
    let outcome = match launch::command(&args.command, &library, &settings)?.spawn() {
        Ok(child) => Ok(supervise::wait(child, has_hung)?),
        Err(error) => Err(error),
    };
    let reasons = fs::read_to_string(notes.path()).unwrap_or_default();
    drop(notes);
    let runs = watch.new_runs();
    if is_new && runs.is_empty() {
        fs::remove_dir(&args.output).ok();
    }
    let (status, has_hung) = match outcome {
        Ok(outcome) => outcome,
        Err(error) => {
            let code =
                if error.kind() == std::io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN };
            console.error(
                &anyhow!(error).context(format!("cannot run {}", args.command[0].display())),
            );
            return Ok(code.into());
        }
    };

    let code = if has_hung { HUNG } else { exit_code(status) };
    let summary = match runs.split_last() {
        None => Err(anyhow!("nothing was recorded: {}", why_nothing(&reasons, status))),
        Some((last, earlier)) => {
            for run in earlier {
                console.say(&format!("an earlier MPI job of this command is in {}", run.display()));
            }
            summarise(last, hang, console)
        }
    };
    // The program's own failure says more than ours.
    Ok(summary.inspect_err(|error| console.error(error)).map_or(code.max(1), |()| code).into())
}

/// Whether the recorder has been told that its folder's files cannot be mapped.
fn is_unmapped() -> bool {
    std::env::var_os("TRACE_RECORD_MMAP").is_some_and(|value| value == "0")
}

fn reading() -> Options {
    Options::new().mmap(!is_unmapped()).clone()
}

fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}

fn why_nothing(reasons: &str, status: ExitStatus) -> String {
    match reasons.lines().next() {
        Some(reason) => reason.to_owned(),
        None if !status.success() => {
            format!("the command failed ({status}) before any process had called MPI_Init through the recorder")
        }
        None => "no process called MPI_Init through the recorder. The program may not use MPI, be linked \
                 statically, or use only MPI sessions; a script or a container may have dropped LD_PRELOAD; \
                 or the ranks' hosts may not share this folder"
            .to_owned(),
    }
}

/// Says what the logs in `folder` show, and what to run next.
fn summarise(folder: &Path, hang: Option<Hang>, console: &Console) -> Result<()> {
    let run = reading().progress(console.progress()).open([folder])?;
    let (whole, name) = (run.whole(), quoted(folder));
    let (start, end) = whole.span();
    let ranks = counted(run.trace().ranks().len() as u64, "rank");
    console.say(&format!("recorded {ranks} for {} in {name}", duration(end - start)));
    match hang.map_or_else(|| run.hang(), |hang| Ok(Some(hang)))? {
        Some(hang) => {
            // That the logs stop early is no news.
            for warning in whole.warnings().iter().filter(|warning| warning.code() != "cut_files") {
                console.tell(&format!("warning: {warning}"));
            }
            hang.to_string().lines().for_each(|line| console.tell(line));
        }
        None => {
            let report = whole.report()?;
            console.warn(report.warnings());
            render::findings(&report)
                .iter()
                .for_each(|finding| console.say(&format!("- {finding}")));
        }
    }
    console.say("next:");
    let name = if is_unmapped() { format!("{name} --no-mmap").into() } else { name };
    for (command, purpose) in [
        (format!("report {name} -o report.html"), "the whole report, as a page"),
        (format!("convert {name} -o run.pftrace"), "the timeline, for ui.perfetto.dev"),
        (format!("merge {name} -o run.clog2.zst"), "one file that keeps the source lines"),
    ] {
        console
            .say(&format!("  trace-convert {command:0$}  # {purpose}", name.chars().count() + 23));
    }
    Ok(())
}

/// A path as a shell would need it.
fn quoted(path: &Path) -> Cow<'_, str> {
    let text = path.to_string_lossy();
    match text.chars().all(|c| c.is_alphanumeric() || "/._-+,=@:".contains(c)) {
        true => text,
        false => format!("'{}'", text.replace('\'', r"'\''")).into(),
    }
}
